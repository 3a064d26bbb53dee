"""The paired t-test, the Wilcoxon signed-rank test, and Holm's correction for multiple comparisons."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtr

from ensemble_cli.numerics.arrays import Floats, Ints

# Scores are rounded to this many decimals, so that 0.1 + 0.2 ties with 0.3.
_DECIMALS = 12
# As in SciPy, the signed-rank test uses the normal approximation for more pairs.
_MAX_EXACT_PAIRS = 50


class PairedTestResult(NamedTuple):
    """The result of a two-sided paired test."""

    p_value: float  # NaN with fewer than two complete pairs
    sign: int  # +1 if the first sample tends to be larger, -1 if the second does, else 0


def compute_midranks(values: Floats) -> tuple[Floats, Ints]:
    """Return ascending ranks from 1, with ties sharing their mean rank, and the size of each tied group."""
    _, inverse, tie_sizes = np.unique(values.round(_DECIMALS), return_inverse=True, return_counts=True)
    return (tie_sizes.cumsum() - (tie_sizes - 1) / 2)[inverse], tie_sizes


def run_paired_test(first: Floats, second: Floats, test: str) -> PairedTestResult:
    """Run the `test` "t" or "wilcoxon" on two paired samples. Pairs with a NaN are dropped."""
    differences = (first - second).round(_DECIMALS)
    differences = differences[~np.isnan(differences)]
    if len(differences) < 2:
        return PairedTestResult(np.nan, 0)
    if not differences.any():
        return PairedTestResult(1.0, 0)
    if test == "wilcoxon":
        p_value, effect = _run_signed_rank_test(differences[differences != 0])
    else:
        p_value, effect = _run_t_test(differences)
    return PairedTestResult(min(1.0, float(p_value)), int(np.sign(effect)))


def _run_t_test(differences: Floats) -> tuple[float, float]:
    """Return the two-sided p-value, which is 0 for constant `differences`, and their mean."""
    n_pairs = len(differences)
    mean = differences.sum() / n_pairs
    standard_error = np.sqrt(np.square(differences - mean).sum() / (n_pairs - 1) / n_pairs)
    p_value = 2 * stdtr(n_pairs - 1, -abs(mean) / standard_error) if standard_error else 0.0
    return p_value, float(mean)


def _run_signed_rank_test(differences: Floats) -> tuple[float, float]:
    """Return the two-sided p-value and the sum of the signed ranks, for nonzero `differences`."""
    ranks, _ = compute_midranks(np.abs(differences))
    signed_rank_sum = float(ranks @ np.sign(differences))
    if len(ranks) > _MAX_EXACT_PAIRS:
        return 2 * ndtr(-abs(signed_rank_sum) / np.linalg.norm(ranks)), signed_rank_sum
    # The null probability of each rank sum up to the smaller observed one. Doubled midranks are integers.
    probabilities = np.zeros(round(ranks.sum() - abs(signed_rank_sum)) + 1)
    probabilities[0] = 0.5 ** len(ranks)
    for doubled_rank in (2 * ranks).astype(int):
        probabilities[doubled_rank:] = probabilities[doubled_rank:] + probabilities[:-doubled_rank]
    return 2 * probabilities.sum(), signed_rank_sum


def adjust_holm(p_values: Floats) -> Floats:
    """Return the step-down adjusted p-values of Holm (1979). A NaN is kept, and is not in the family."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted
