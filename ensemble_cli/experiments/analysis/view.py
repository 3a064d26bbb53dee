"""Loading experiments, and views of them that select methods, tuning and tests without running anything."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import pandas as pd

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.analysis.score_matrix import PERCENT_KEY, TIME_METRIC
from ensemble_cli.experiments.analysis.tuning import (
    TunedResults,
    TuningRule,
    get_column_label,
    select_tuned_settings,
)
from ensemble_cli.experiments.store.reader import find_experiments, load_results
from ensemble_cli.experiments.store.results import Results
from ensemble_cli.messages import Parameter
from ensemble_cli.metrics.scorer import METRICS
from ensemble_cli.text import suggest_choice


def load_experiments(directory: Path) -> list[Results]:
    """Load the experiment in `directory`, or else each experiment below it."""
    experiments = [load_results(path) for path in find_experiments(directory) or [directory]]
    for results in experiments:
        for metric in results.metrics:
            if metric not in METRICS and metric not in results.custom_metrics:
                raise InputError(
                    f"{results.directory} has the metric {metric!r}, which this release does not know. "
                    "Install a newer ensemble-cli to use it."
                )
    return experiments


def disambiguate_names(experiments: list[Results], root: Path) -> list[Results]:
    """Rename experiments that share a name, as a run and its pinned copy do, to their paths under `root`."""
    names = [results.name for results in experiments]
    return [
        replace(results, name=results.directory.relative_to(root).as_posix())
        if names.count(results.name) > 1
        else results
        for results in experiments
    ]


def create_view(
    results: Results,
    *,
    methods: Sequence[str] = (),
    datasets: Sequence[str] = (),
    tuning: TuningRule = TuningRule.LEAVE_ONE_DATASET_OUT,
    ensemble_size: int | None = None,
    reference: str | None = None,
    test: str | None = None,
    correction: str | None = None,
    alpha: float | None = None,
    percent: bool = False,
) -> TunedResults:
    """Select the runs and the significance tests to analyse.

    Parameters
    ----------
    results : Results
    methods : sequence of str, optional
        The labels of the methods to keep, in the order of their columns. By default all.
    datasets : sequence of str, optional
        The datasets to keep, in the order of their rows. By default all. Tuning still uses all, so that a
        cell does not depend on which other rows are shown.
    tuning : TuningRule
        How the hyperparameters of tuned methods are selected.
    ensemble_size : int, optional
        Keep only this size. Tuning still uses the largest.
    reference : str, optional
        The method to test against. By default the config's, or the first if `methods` excludes that one.
    test, correction, alpha : optional
        Override these keys of the config.
    percent : bool
        Whether score matrices hold the external indices as percentages.
    """
    if alpha is not None and not 0 < alpha < 1:
        raise InputError.from_invalid_value("alpha", alpha, "strictly between 0 and 1")
    if ensemble_size is not None and ensemble_size not in results.ensemble_sizes:
        raise InputError(
            t"{Parameter('size')}: {results.directory} has no ensemble size {ensemble_size}. "
            t"Its sizes are {results.ensemble_sizes}.",
            parameter="size",
            value=ensemble_size,
        )

    overrides = {"test": test, "correction": correction, "alpha": alpha}
    config = results.config | {key: value for key, value in overrides.items() if value is not None}
    if methods:
        results = _select_methods(results, methods)
    view = _select_reference(select_tuned_settings(replace(results, config=config), tuning), reference)
    if datasets:
        view = _transform_view(view, lambda part: _select_datasets(part, datasets))
    if ensemble_size is not None:
        view = _transform_view(view, lambda part: part.select_sweep_point("ensemble_size", ensemble_size))
    if percent:
        view = _transform_view(view, lambda part: replace(part, config=config | {PERCENT_KEY: True}))
    return view


def select_metrics(results: Results, metrics: Sequence[str] = ()) -> list[str]:
    """Return those of `metrics` that `results` has, in order. By default all metrics and the run time."""
    available = [*results.metrics, TIME_METRIC]
    return [metric for metric in dict.fromkeys(metrics or available) if metric in available]


def select_experiments[Experiment: Results](
    experiments: Sequence[Experiment], metrics: Sequence[str]
) -> list[Experiment]:
    """Return the experiments that have any of `metrics`. Raise an InputError for one that none has."""
    choices = [metric for results in experiments for metric in select_metrics(results)]
    for metric in metrics:
        if metric not in choices:
            raise InputError(
                t"{Parameter('metric')}: these results have no metric {metric!r}. "
                t"{suggest_choice(metric, choices)} To add a metric, list it in the config and repeat "
                t"`ensemble run`, which scores the stored labels.",
                parameter="metric",
                value=metric,
            )
    return [results for results in experiments if select_metrics(results, metrics)]


def validate_names(
    results: Results, parameter: str, names: Iterable[str], choices: Collection[str], noun: str = "method"
) -> None:
    """Raise an InputError for `parameter` unless all `names` are among `choices`, which `noun` describes."""
    for name in names:
        if name not in choices:
            raise InputError(
                t"{Parameter(parameter)}: {results.directory} has no {noun} {name!r}. "
                t"{suggest_choice(name, choices)}",
                parameter=parameter,
                value=name,
            )


def _transform_view(view: TunedResults, transform: Callable[[Results], Results]) -> TunedResults:
    """Apply `transform` to the runs of the selected settings and to those of all settings."""
    return replace(cast(TunedResults, transform(view)), all_settings=transform(view.all_settings))


def _select_datasets(results: Results, names: Sequence[str]) -> Results:
    """Keep the datasets with these names, in this order."""
    datasets = {dataset.name: dataset for dataset in results.datasets}
    validate_names(results, "dataset", names, datasets, noun="dataset")
    selected = replace(results, datasets=[datasets[name] for name in dict.fromkeys(names)])
    return _select_runs(selected, "dataset", names)


def _select_methods(results: Results, column_labels: Sequence[str]) -> Results:
    """Keep the methods with these labels, in this order, each with all its settings."""
    validate_names(results, "method", column_labels, list(map(get_column_label, results.methods)))
    methods = [
        method
        for label in dict.fromkeys(column_labels)
        for method in results.methods
        if get_column_label(method) == label
    ]
    return _select_runs(replace(results, methods=methods), "method", [method.label for method in methods])


def _select_runs(results: Results, column: str, values: Sequence[str]) -> Results:
    """Keep the runs whose `column` has one of `values`."""

    def filter_runs(runs: pd.DataFrame) -> pd.DataFrame:
        return runs[runs[column].isin(values)]

    sweep_runs = None if results.sweep_runs is None else filter_runs(results.sweep_runs)
    return replace(results, runs=filter_runs(results.runs), sweep_runs=sweep_runs)


def _select_reference(view: TunedResults, reference: str | None) -> TunedResults:
    """Set the requested reference, or replace one that `view` excludes by its first ranked method."""
    ranked_labels = [method.label for method in view.methods if method.is_ranked]
    if reference:
        validate_names(view, "reference", [reference], ranked_labels)
        return replace(view, reference=reference)
    if view.reference and view.reference not in ranked_labels:
        return replace(view, reference=next(iter(ranked_labels), None))
    return view
