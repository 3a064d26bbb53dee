"""The Friedman test and its post-hoc tests, which compare methods by their ranks on several datasets.

Demšar (2006), "Statistical comparisons of classifiers over multiple data sets", JMLR 7, Section 3.2.2.
"""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, fdtrc, ndtr

from ensemble_cli.metrics.paired_tests import compute_midranks
from ensemble_cli.metrics.permutation_tests import (
    N_PERMUTATIONS,
    DoubledRanks,
    compute_rank_sum_p_values,
    enumerate_null_distribution,
    sample_null_distribution,
)
from ensemble_cli.numerics.arrays import Floats, Ints

# Demšar's rule: the chi-squared approximation needs more datasets than this,
_MAX_SMALL_SAMPLE_DATASETS = 10
# and more methods than this.
_MAX_SMALL_SAMPLE_METHODS = 5


class PValueMethod(StrEnum):
    """The source of a p-value. Table notes print the values."""

    APPROXIMATE = "approximate"  # the chi-squared distribution
    EXACT = "exact"  # all permutations
    MONTE_CARLO = "by permutation"  # random permutations


@dataclass(frozen=True)
class FriedmanTest:
    """The Friedman test of k methods on N datasets. The null hypothesis is that all are equally good.

    Parameters
    ----------
    mean_ranks : ndarray of shape (k,)
        The mean rank R of each method; 1 is best.
    n_datasets : int
    tie_correction : float
        The variance of the ranks, as a fraction of their variance without ties.
    small_sample_ranks : tuple of tuple of int
        Each dataset's doubled ranks if the sample is too small for the approximations, and otherwise empty.
    """

    mean_ranks: Floats
    n_datasets: int
    tie_correction: float = 1.0
    small_sample_ranks: DoubledRanks = ()

    @classmethod
    def from_scores(cls, scores: Floats) -> FriedmanTest:
        """Build the test from complete scores of shape (n_datasets, n_methods), where higher is better."""
        n_datasets, k = scores.shape
        ranks, tie_sizes = zip(*map(compute_midranks, -scores), strict=True)
        tie_sum = sum(int((sizes**3 - sizes).sum()) for sizes in tie_sizes)
        tie_correction = 1 - tie_sum / max(1, n_datasets * (k**3 - k))
        mean_ranks = np.mean(ranks, axis=0)
        # Ties reduce the effective number of datasets.
        if n_datasets * tie_correction > _MAX_SMALL_SAMPLE_DATASETS and k > _MAX_SMALL_SAMPLE_METHODS:
            return cls(mean_ranks, n_datasets, tie_correction)
        doubled_ranks = sorted(tuple(sorted(round(2 * rank) for rank in row)) for row in ranks)
        return cls(mean_ranks, n_datasets, tie_correction, tuple(doubled_ranks))

    @property
    def chi2(self) -> float:
        """The Friedman statistic χ² = 12 N Σ (R - (k + 1) / 2)² / (k (k + 1)), corrected for ties."""
        k = len(self.mean_ranks)
        sum_of_squares = float(np.square(self.mean_ranks - (k + 1) / 2).sum())
        if sum_of_squares == 0:
            return 0.0
        return 12 * self.n_datasets * sum_of_squares / (k * (k + 1) * self.tie_correction)

    @property
    def p_value(self) -> float:
        """The p-value of `chi2`."""
        return self._p_value_and_method[0]

    @property
    def p_value_method(self) -> PValueMethod:
        """The source of `p_value`."""
        return self._p_value_and_method[1]

    @cached_property
    def _p_value_and_method(self) -> tuple[float, PValueMethod]:
        """The p-value by the most accurate method that is needed and affordable."""
        asymptotic_p_value = float(chdtrc(len(self.mean_ranks) - 1, self.chi2))
        if not self.small_sample_ranks:
            return asymptotic_p_value, PValueMethod.APPROXIMATE
        observed = np.square(self._doubled_rank_sums).sum()
        if (null := enumerate_null_distribution(self.small_sample_ranks)) is not None:
            return min(1.0, float(null.probabilities[null.statistics >= observed].sum())), PValueMethod.EXACT
        n_extreme = int((sample_null_distribution(self.small_sample_ranks) >= observed).sum())
        if n_extreme == 0 and asymptotic_p_value < 1 / N_PERMUTATIONS:  # below the Monte Carlo resolution
            return asymptotic_p_value, PValueMethod.APPROXIMATE
        return (n_extreme + 1) / (N_PERMUTATIONS + 1), PValueMethod.MONTE_CARLO

    @property
    def _doubled_rank_sums(self) -> Ints:
        """Twice each method's sum of ranks, which is an integer even with ties."""
        return (2 * self.n_datasets * self.mean_ranks).round().astype(np.int64)

    @property
    def degrees_of_freedom(self) -> tuple[int, int]:
        """The degrees of freedom of `iman_davenport`: k - 1 and (k - 1) (N - 1)."""
        k = len(self.mean_ranks)
        return k - 1, (k - 1) * (self.n_datasets - 1)

    @property
    def iman_davenport(self) -> float | None:
        """The statistic F = (N - 1) χ² / (N (k - 1) - χ²), or None if all datasets give the same ranks."""
        residual = self.n_datasets * self.degrees_of_freedom[0] - self.chi2
        return (self.n_datasets - 1) * self.chi2 / residual if residual > 1e-9 else None

    @property
    def iman_davenport_p_value(self) -> float | None:
        """The p-value of `iman_davenport`, where that is defined."""
        statistic = self.iman_davenport
        return None if statistic is None else float(fdtrc(*self.degrees_of_freedom, statistic))

    def is_significant(self, alpha: float) -> bool:
        """Return whether the omnibus test rejects at level `alpha`, which any post-hoc test requires.

        The Iman-Davenport p-value replaces a chi-squared approximation, which is conservative.
        """
        if self.p_value_method is PValueMethod.APPROXIMATE and self.iman_davenport_p_value is not None:
            return self.iman_davenport_p_value < alpha
        return self.p_value < alpha

    @property
    def _standard_error(self) -> float:
        """The standard error of a difference of two mean ranks, √(k (k + 1) / 6 N)."""
        k = len(self.mean_ranks)
        return float(np.sqrt(k * (k + 1) / (6 * self.n_datasets)))

    def compare_with_control(self, control: int) -> Floats:
        """Return each method's unadjusted two-sided p-value against method `control`, and NaN for that."""
        if self.small_sample_ranks:
            differences = np.abs(self._doubled_rank_sums - self._doubled_rank_sums[control])
            p_values = compute_rank_sum_p_values(self.small_sample_ranks, differences)
        else:
            p_values = 2 * ndtr(-np.abs(self.mean_ranks - self.mean_ranks[control]) / self._standard_error)
        p_values[control] = np.nan
        return p_values

    def compute_critical_difference(self, alpha: float) -> float:
        """Return the smallest difference of mean ranks that is significant in the Nemenyi test."""
        from scipy.stats import studentized_range  # slow to import, and tables do not need it

        quantile = studentized_range.ppf(1 - alpha, len(self.mean_ranks), np.inf)
        return float(quantile / np.sqrt(2) * self._standard_error)

    def find_nonsignificant_groups(self, alpha: float) -> list[list[int]]:
        """Return the maximal groups of two or more methods without a significant difference, best first."""
        order = np.argsort(self.mean_ranks, kind="stable")
        ranks = self.mean_ranks[order]
        critical_difference = (
            self.compute_critical_difference(alpha) if self.is_significant(alpha) else np.inf
        )
        stops = np.searchsorted(ranks, ranks + critical_difference)
        return [
            order[start:stop].tolist()
            for start, stop in enumerate(stops)
            if stop - start > 1 and (start == 0 or stop > stops[start - 1])
        ]
