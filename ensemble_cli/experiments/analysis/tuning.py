"""Hyperparameter selection for tuned methods, and the sensitivity of their scores to the hyperparameters.

A tuned method is run with every *setting* (combination of hyperparameter values) of its grid. Selecting one
setting for each dataset reduces these runs to one column.
"""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.experiments.analysis.score_matrix import ScoreMatrix
from ensemble_cli.experiments.store.results import MethodInfo, Results
from ensemble_cli.numerics.arrays import Floats, Ints

# Totals that are equal to this many decimals are tied, so that rounding error selects no setting.
_TIE_DECIMALS = 12
# A curve shows one hyperparameter and a heat map two.
_MAX_SENSITIVITY_AXES = 2


class TuningRule(StrEnum):
    """The datasets whose scores select the setting for a dataset. The values are the public names."""

    LEAVE_ONE_DATASET_OUT = "other-datasets"
    ALL_DATASETS = "single"
    SAME_DATASET = "per-dataset"


@dataclass(frozen=True, kw_only=True)
class TunedMethod(MethodInfo):
    """The single column of a method that was run with several settings."""

    rule: TuningRule
    selected: dict[str, MethodInfo]  # the selected setting, by dataset
    is_fallback: bool  # leave-one-dataset-out had no other dataset, and selected the first setting

    @property
    def uses_ground_truth(self) -> bool:
        """Whether the ground truth that scores a dataset also helped to select its setting."""
        return self.rule is not TuningRule.LEAVE_ONE_DATASET_OUT


@dataclass(frozen=True)
class TuningLoss:
    """A method that scores worse with leave-one-dataset-out tuning than with most fixed settings."""

    method: TunedMethod
    matrix: ScoreMatrix  # of the metric that selects the settings, with a column for each setting
    n_settings: int
    n_better_settings: int
    tuned_average: float
    median_average: float  # over the settings that have a score wherever the tuned method has


@dataclass(frozen=True, kw_only=True)
class TunedResults(Results):
    """Results in which each tuned method is a `TunedMethod`, with the runs of its selected settings."""

    all_settings: Results  # the results before selection

    @cached_property
    def tuning_losses(self) -> list[TuningLoss]:
        """The methods whose average by the first metric is below that of most of their fixed settings."""
        methods = [
            method
            for method in self.methods
            if isinstance(method, TunedMethod) and not (method.uses_ground_truth or method.is_fallback)
        ]
        if not methods:
            return []
        matrix = ScoreMatrix(self.all_settings, self.metrics[0])
        return [loss for method in methods if (loss := _find_tuning_loss(matrix, method))]


@dataclass(frozen=True)
class Sensitivity:
    """The mean score of a tuned method as a function of one or two hyperparameters."""

    matrix: ScoreMatrix  # with a column for each setting
    tuned_label: str
    method_indices: list[int]  # the method's columns in `matrix`
    dataset_indices: Ints  # the rows in which it has a score
    axes: dict[str, list[str]]  # the first two hyperparameters that vary, with their values as text
    fixed_values: dict[str, Any]  # any others that vary, at their values in the best single setting
    means: Floats  # shape (len(dataset_indices), *lengths of `axes`)

    @property
    def average(self) -> Floats:
        """`means` averaged over the datasets."""
        return self.means.mean(axis=0)


def select_tuned_settings(
    results: Results, rule: TuningRule = TuningRule.LEAVE_ONE_DATASET_OUT
) -> TunedResults:
    """Select a setting of each tuned method for each dataset. A `TunedResults` is returned unchanged.

    The first metric at the largest ensemble size decides, and the selection holds for all metrics and sweeps.
    """
    if isinstance(results, TunedResults):
        return results
    if not any(method.tuned_label for method in results.methods):
        return TunedResults(**vars(results), all_settings=results)

    matrix = ScoreMatrix(results, results.metrics[0])
    columns: dict[str, MethodInfo] = {}
    for method in results.methods:
        if (column_label := get_column_label(method)) not in columns:
            columns[column_label] = _tune_method(matrix, method, rule) if method.tuned_label else method
    column_labels = {
        (dataset, (column.selected[dataset] if isinstance(column, TunedMethod) else column).label): label
        for label, column in columns.items()
        for dataset in matrix.datasets
    }

    def select_runs(runs: pd.DataFrame) -> pd.DataFrame:
        """Keep the runs of the selected settings, under the labels of their columns."""
        labels = [column_labels.get(cell) for cell in zip(runs["dataset"], runs["method"], strict=True)]
        return runs.assign(method=labels).dropna(subset="method")

    selected = replace(
        results,
        methods=list(columns.values()),
        runs=select_runs(results.runs),
        sweep_runs=None if results.sweep_runs is None else select_runs(results.sweep_runs),
    )
    return TunedResults(**vars(selected), all_settings=results)


def get_column_label(method: MethodInfo) -> str:
    """Return the label of `method` after selection, which all settings of a tuned method share."""
    return method.tuned_label or method.label


def get_dataset_setting(method: MethodInfo, dataset: str) -> dict[str, Any]:
    """Return the hyperparameters that are specific to `dataset`: those selected and those configured."""
    selected = method.selected[dataset].setting if isinstance(method, TunedMethod) else {}
    return selected | method.per_dataset.get(dataset, {})


def compute_sensitivity(matrix: ScoreMatrix, tuned_label: str) -> Sensitivity | None:
    """Arrange the mean scores of a tuned method on its hyperparameter grid.

    `matrix` is computed from `TunedResults.all_settings`. Return None if no hyperparameter varies, or if the
    method has no score.
    """
    method_indices = _find_setting_indices(matrix, tuned_label)
    settings = [matrix.methods[index].setting for index in method_indices]
    grid = {name: _sort_grid_values([setting[name] for setting in settings]) for name in settings[0]}
    varying_names = [name for name, values in grid.items() if len(values) > 1]
    dataset_indices = np.flatnonzero(matrix.n_scores[:, method_indices].any(axis=1))
    if not varying_names or not len(dataset_indices):
        return None

    setting_means = matrix.mean[dataset_indices][:, method_indices]
    best_setting = settings[_find_best_setting(matrix.sign * setting_means)]
    axes = {name: grid[name] for name in varying_names[:_MAX_SENSITIVITY_AXES]}
    fixed_values = {name: best_setting[name] for name in varying_names[_MAX_SENSITIVITY_AXES:]}
    means = np.full((len(dataset_indices), *map(len, axes.values())), np.nan)
    for setting, column in zip(settings, setting_means.T, strict=True):
        if all(setting[name] == value for name, value in fixed_values.items()):
            grid_index = tuple(values.index(str(setting[name])) for name, values in axes.items())
            np.moveaxis(means, 0, -1)[grid_index] = column
    return Sensitivity(matrix, tuned_label, method_indices, dataset_indices, axes, fixed_values, means)


def _tune_method(matrix: ScoreMatrix, first_setting: MethodInfo, rule: TuningRule) -> TunedMethod:
    """Select, for each dataset, a setting of the method whose grid starts with `first_setting`."""
    tuned_label = get_column_label(first_setting)
    method_indices = _find_setting_indices(matrix, tuned_label)
    scores = matrix.sign * matrix.mean[:, method_indices]
    selected = {
        dataset: matrix.methods[method_indices[_find_best_setting(scores[mask])]]
        for dataset, mask in zip(matrix.datasets, _build_selection_masks(rule, len(scores)), strict=True)
    }
    n_scored_datasets = int(np.isfinite(scores).any(axis=1).sum())
    untuned_parameters = {
        name: value for name, value in first_setting.parameters.items() if name not in first_setting.setting
    }
    return TunedMethod(
        **vars(replace(first_setting, label=tuned_label, parameters=untuned_parameters, setting={})),
        rule=rule,
        selected=selected,
        is_fallback=rule is TuningRule.LEAVE_ONE_DATASET_OUT and n_scored_datasets == 1,
    )


def _find_tuning_loss(matrix: ScoreMatrix, method: TunedMethod) -> TuningLoss | None:
    """Compare `method` with each fixed setting, on the datasets where the selected setting has a score."""
    selected_indices = [matrix.method_labels.index(method.selected[name].label) for name in matrix.datasets]
    tuned_means = matrix.mean[np.arange(len(matrix.datasets)), selected_indices]
    has_score = np.isfinite(tuned_means)
    if not has_score.any():
        return None
    tuned_average = tuned_means[has_score].mean()
    # A setting that failed on one of these datasets has the average NaN, and is not better.
    averages = matrix.mean[has_score][:, _find_setting_indices(matrix, method.label)].mean(axis=0)
    n_better = int(((matrix.sign * (averages - tuned_average)).round(_TIE_DECIMALS) > 0).sum())
    if 2 * n_better <= len(averages):
        return None
    return TuningLoss(method, matrix, len(averages), n_better, tuned_average, float(np.nanmedian(averages)))


def _build_selection_masks(rule: TuningRule, n_datasets: int) -> np.ndarray:
    """Return a square mask whose row i marks the datasets that select the setting for dataset i."""
    match rule:
        case TuningRule.LEAVE_ONE_DATASET_OUT:
            return ~np.eye(n_datasets, dtype=bool)
        case TuningRule.ALL_DATASETS:
            return np.ones((n_datasets, n_datasets), dtype=bool)
        case TuningRule.SAME_DATASET:
            return np.eye(n_datasets, dtype=bool)


def _find_setting_indices(matrix: ScoreMatrix, tuned_label: str) -> list[int]:
    """Return the columns of `matrix` that are settings of one tuned method."""
    return [index for index, method in enumerate(matrix.methods) if method.tuned_label == tuned_label]


def _find_best_setting(scores: Floats) -> int:
    """Return the column of `scores` (n_datasets, n_settings) with the highest total, the first if tied.

    Only the columns with the most finite scores are eligible, so that no setting gains by failing.
    """
    n_scores = np.isfinite(scores).sum(axis=0)
    totals = np.nansum(scores, axis=0).round(_TIE_DECIMALS)
    return int(np.lexsort((-totals, -n_scores))[0])


def _sort_grid_values(values: list[Any]) -> list[str]:
    """Return the distinct values as text: ascending if all are numbers, and otherwise in grid order."""
    is_numeric = all(isinstance(value, int | float) for value in values)
    return list(dict.fromkeys(map(str, sorted(values) if is_numeric else values)))
