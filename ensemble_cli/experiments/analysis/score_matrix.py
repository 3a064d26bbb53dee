"""The scores of one metric at one ensemble size, by dataset and method, with their significance tests."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble_cli.experiments.store.results import Results
from ensemble_cli.metrics.friedman import FriedmanTest
from ensemble_cli.metrics.paired_tests import adjust_holm, run_paired_test
from ensemble_cli.metrics.scorer import METRICS
from ensemble_cli.numerics.arrays import Floats, Ints

# The column of run times, which is analysed like a metric for which lower is better.
TIME_METRIC = "seconds"
# The conventional significance level, for results whose config has no `alpha`.
DEFAULT_ALPHA = 0.05
# A view sets this key of its config to show scores as percentages. A config file has no such key.
PERCENT_KEY = "percent"


class Outcome(IntEnum):
    """The outcome of a significance test for the reference or control method.

    Arrays of outcomes hold these values as floats, with NaN where there is no test.
    """

    WIN = 1  # significantly better than the other method
    TIE = 0  # not significantly different
    LOSS = -1  # significantly worse

    @classmethod
    def from_value(cls, value: float) -> Outcome | None:
        """Convert an element of an array of outcomes. NaN gives None."""
        return None if np.isnan(value) else cls(int(value))


class CellStatus(StrEnum):
    """Whether a method has a score on a dataset, or why not. The values appear in tables and in CSV."""

    OK = "ok"
    UNDEFINED = "undefined"  # runs succeeded, but the metric is undefined for their labels
    FAILED = "failed"
    DATASET_MISSING = "missing"
    NOT_RUN = "not run"


class CellStatistics(NamedTuple):
    """The scores of one method on one dataset, summarized over the repeats."""

    n_scores: int
    mean: float
    std: float


class WinTieLoss(NamedTuple):
    """The number of tests with each `Outcome`."""

    wins: int
    ties: int
    losses: int


@dataclass(frozen=True)
class PairedTests:
    """Tests of the reference against each method within each dataset, paired by repeat.

    Both arrays have shape (n_datasets, n_methods), with NaN where there is no test.
    """

    p_values: Floats  # after any correction
    outcomes: Floats  # values of `Outcome`

    @property
    def is_empty(self) -> bool:
        return bool(np.isnan(self.outcomes).all())


@dataclass(frozen=True)
class Ranking:
    """The Friedman test over datasets, and post-hoc tests against a control method (Demšar, 2006).

    The float arrays have shape (n_methods,), with NaN for unranked methods. `friedman` omits those methods.
    """

    friedman: FriedmanTest
    order: Ints  # the indices of the ranked methods, best first
    control_index: int  # the reference if it is ranked, and otherwise the method with the best mean rank
    mean_ranks: Floats
    p_values: Floats
    holm_p: Floats  # `p_values` after Holm's correction
    outcomes: Floats  # values of `Outcome`; all are ties unless the Friedman test is significant


class ScoreMatrix:
    """The scores of one metric at one ensemble size.

    Parameters
    ----------
    results : Results
        Each of its methods is a column. `select_tuned_settings` first reduces a tuned method to one.
    metric : str
        One of ``results.metrics``, or `TIME_METRIC`.
    ensemble_size : int, optional
        By default the largest.

    Attributes
    ----------
    datasets : list of str
        The name of each row.
    methods : list of MethodInfo
        The method of each column. Unranked methods (the mean base clustering) come last.
    reference_index : int or None
        The column of the reference method.
    sign : int
        1 if a higher score is better, and -1 if a lower one is.
    is_percentage : bool
        Whether `scores` and their statistics are multiplied by 100. Ranks and tests do not depend on it.
    scores, succeeded : ndarray of shape (n_datasets, n_methods, n_repeats)
        The score of each run (NaN if it has none), and whether the run succeeded.
    n_scores, n_failed, n_flagged : ndarray of shape (n_datasets, n_methods)
        The numbers of finite scores, of failed runs and of flagged runs.
    mean, std, best : ndarray of shape (n_datasets, n_methods)
        The mean, sample standard deviation and best score over the repeats, or NaN.
    is_ranked : ndarray of shape (n_methods,)
        Whether a method takes part in ranks and tests.
    ranked_indices : ndarray
        The columns of the ranked methods that have at least one score.
    is_complete : ndarray of shape (n_datasets,)
        Whether all of `ranked_indices` have a score on a dataset. Only these datasets enter averages and
        ranks, so that methods are compared on the same data.
    average, average_best : ndarray of shape (n_methods,)
        `mean` and `best`, averaged over the complete datasets.
    """

    def __init__(self, results: Results, metric: str, ensemble_size: int | None = None) -> None:
        self.results = results
        self.metric = metric
        self.ensemble_size = ensemble_size or results.ensemble_sizes[-1]
        self.test: str = results.config.get("test", "t")
        self.correction: str = results.config.get("correction", "none")
        self.alpha: float = results.config.get("alpha", DEFAULT_ALPHA)
        self.sign = -1 if _is_lower_better(results, metric) else 1
        self.is_percentage = is_percentage(results, metric)

        self.datasets = [dataset.name for dataset in results.datasets]
        self.methods = sorted(results.methods, key=lambda method: not method.is_ranked)
        self.method_labels = [method.label for method in self.methods]
        self.is_ranked = np.array([method.is_ranked for method in self.methods], dtype=bool)
        ranked_labels = self.method_labels[: self.is_ranked.sum()]
        self.reference_index = (
            ranked_labels.index(results.reference) if results.reference in ranked_labels else None
        )

        runs = results.runs[results.runs["ensemble_size"] == self.ensemble_size]
        is_ok = (runs["status"] == "ok").to_numpy()
        run_indices = (
            pd.Index(self.datasets).get_indexer(runs["dataset"]),
            pd.Index(self.method_labels).get_indexer(runs["method"]),
            runs["repeat"].to_numpy(int),
        )

        def scatter_runs(values: np.ndarray, fill_value: float) -> np.ndarray:
            """Index `values` by dataset, method and repeat, so that a failed run shifts no pair."""
            array = np.full((len(self.datasets), len(self.methods), results.repeats), fill_value)
            array[run_indices] = values
            return array

        # The tests use unscaled scores, because their tolerance for ties is absolute.
        self._unscaled_scores = scatter_runs(np.where(is_ok, runs[metric].to_numpy(float), np.nan), np.nan)
        scale = 100 if self.is_percentage else 1
        self.scores = scale * self._unscaled_scores
        self.succeeded = scatter_runs(is_ok, False)
        self.n_failed = scatter_runs(~is_ok, False).sum(axis=2)
        self.n_flagged = scatter_runs(is_ok & runs["flags"].to_numpy().astype(bool), False).sum(axis=2)
        self.n_scores = np.isfinite(self.scores).sum(axis=2)

        totals = np.nansum(self._unscaled_scores, axis=2)
        self._unscaled_mean = totals / np.where(self.n_scores, self.n_scores, np.nan)
        self.mean = scale * self._unscaled_mean
        sum_of_squares = np.nansum(np.square(self.scores - self.mean[..., None]), axis=2)
        self.std = np.sqrt(sum_of_squares / np.where(self.n_scores > 1, self.n_scores - 1, np.nan))
        self.best = self.sign * np.fmax.reduce(self.sign * self.scores, axis=2)

        self.ranked_indices = np.flatnonzero(self.is_ranked & self.n_scores.any(axis=0))
        self.is_complete = self.n_scores[:, self.ranked_indices].all(axis=1) & (len(self.ranked_indices) > 0)
        self.average = average_over_datasets(self.mean, self.is_complete)
        self.average_best = average_over_datasets(self.best, self.is_complete)

    @property
    def is_time(self) -> bool:
        return self.metric == TIME_METRIC

    @property
    def has_best_runs(self) -> bool:
        """Whether `best` is reported: it is for a score with several repeats."""
        return not self.is_time and self.results.repeats > 1

    def get_cell_statistics(self, dataset_index: int | np.integer, method_index: int) -> CellStatistics:
        """Return the number of scores of one cell, their mean and their sample standard deviation."""
        cell = dataset_index, method_index
        return CellStatistics(self.n_scores[cell], self.mean[cell], self.std[cell])

    def get_cell_status(self, dataset_index: int, method_index: int) -> CellStatus:
        """Return `CellStatus.OK` if the cell has a score, and otherwise the reason why it has none."""
        cell = dataset_index, method_index
        if self.n_scores[cell]:
            return CellStatus.OK
        if self.succeeded[cell].any():
            return CellStatus.UNDEFINED
        if self.n_failed[cell]:
            return CellStatus.FAILED
        if self.results.datasets[dataset_index].unavailable_reason:
            return CellStatus.DATASET_MISSING
        return CellStatus.NOT_RUN

    @property
    def _baseline_indices(self) -> Ints:
        """The columns that are tested against the reference."""
        return self.ranked_indices[self.ranked_indices != self.reference_index]

    @cached_property
    def paired_tests(self) -> PairedTests:
        """The tests within each dataset. There are none without a reference, and none for run times."""
        p_values = np.full(self.mean.shape, np.nan)
        directions = np.zeros(self.mean.shape)
        if self.reference_index is not None and not self.is_time:
            for dataset_index, scores in enumerate(self._unscaled_scores):
                for method_index in self._baseline_indices:
                    cell = dataset_index, method_index
                    p_values[cell], directions[cell] = run_paired_test(
                        scores[self.reference_index], scores[method_index], self.test
                    )
                if self.correction == "holm":
                    p_values[dataset_index] = adjust_holm(p_values[dataset_index])
        outcomes = np.where(np.isnan(p_values), np.nan, self.sign * directions * (p_values < self.alpha))
        return PairedTests(p_values, outcomes)

    @property
    def n_untested_cells(self) -> int:
        """The number of cells that have a score, but fewer than two pairs with the reference."""
        is_untested = np.isnan(self.paired_tests.outcomes) & (self.n_scores > 0)
        return int(is_untested[:, self._baseline_indices].sum())

    @property
    def can_reach_significance(self) -> bool:
        """Whether a paired test can give p < alpha. Wilcoxon's smallest p-value is 2 / 2**n_repeats."""
        if self.test != "wilcoxon":
            return True
        family_size = len(self._baseline_indices) if self.correction == "holm" else 1
        return family_size * 2 * 0.5**self.results.repeats < self.alpha

    @cached_property
    def ranking(self) -> Ranking | None:
        """The tests over datasets, or None unless two methods have scores on the same two datasets."""
        scores = self.sign * self._unscaled_mean[self.is_complete][:, self.ranked_indices]
        if min(scores.shape) < 2:
            return None
        friedman = FriedmanTest.from_scores(scores)
        mean_ranks = friedman.mean_ranks
        method_indices = self.ranked_indices.tolist()
        if self.reference_index in method_indices:
            control = method_indices.index(self.reference_index)
        else:
            control = int(mean_ranks.argmin())

        if self.test == "wilcoxon":
            tests = [run_paired_test(scores[:, control], column, self.test) for column in scores.T]
            p_values, directions = np.array(tests).T
            p_values[control] = np.nan
        else:
            p_values = friedman.compare_with_control(control)
            directions = np.sign(mean_ranks - mean_ranks[control])
        holm_p = adjust_holm(p_values)
        is_significant = (holm_p < self.alpha) & friedman.is_significant(self.alpha)
        return Ranking(
            friedman=friedman,
            order=self.ranked_indices[np.argsort(mean_ranks, kind="stable")],
            control_index=method_indices[control],
            mean_ranks=self._expand_to_all_methods(mean_ranks),
            p_values=self._expand_to_all_methods(p_values),
            holm_p=self._expand_to_all_methods(holm_p),
            outcomes=self._expand_to_all_methods(directions * is_significant),
        )

    @property
    def method_order(self) -> list[int]:
        """All columns, sorted by mean rank and then by average score. Unranked methods come last."""
        primary_key = self.ranking.mean_ranks if self.ranking else ~self.is_ranked
        return np.lexsort((-self.sign * self.average, primary_key)).tolist()

    def _expand_to_all_methods(self, values: Floats) -> Floats:
        """Put one value per ranked method into an array of shape (n_methods,) that is otherwise NaN."""
        expanded = np.full(len(self.methods), np.nan)
        expanded[self.ranked_indices] = values
        return expanded


def average_over_datasets(values: Floats, dataset_mask: np.ndarray) -> Floats:
    """Average the selected rows of `values` (n_datasets, n_methods). An empty selection gives NaN."""
    return values[dataset_mask].sum(axis=0) / (dataset_mask.sum() or np.nan)


def count_wins_ties_losses(outcomes: Floats) -> WinTieLoss:
    """Count each `Outcome` in an array of any shape."""
    return WinTieLoss(
        wins=int((outcomes == Outcome.WIN.value).sum()),
        ties=int((outcomes == Outcome.TIE.value).sum()),
        losses=int((outcomes == Outcome.LOSS.value).sum()),
    )


def is_percentage(results: Results, metric: str) -> bool:
    """Return whether `metric` is shown in percent. Only the external indices are, whose maximum is 1."""
    is_external_index = metric in METRICS and not METRICS[metric].needs_features
    return is_external_index and results.config.get(PERCENT_KEY, False)


def _is_lower_better(results: Results, metric: str) -> bool:
    if metric == TIME_METRIC:
        return True
    return metric in results.custom_metrics and results.custom_metrics[metric].lower_is_better
