"""Permutation null distributions for the Friedman test.

Under the null hypothesis, each dataset's ranks are permuted uniformly among the methods. The test statistic
is the sum of the methods' squared rank sums, which increases with Friedman's χ².
"""

from functools import lru_cache
from itertools import permutations
from typing import NamedTuple

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Ints

# The Monte Carlo standard error of a p-value of 0.05 is then 0.001.
N_PERMUTATIONS = 50_000
# Bounds the cost of enumeration: a dataset has up to 7! = 5,040 permutations.
_MAX_ENUMERATED_METHODS = 7
# Bounds it too: vectors of rank sums that are formed, over all datasets.
_MAX_ENUMERATED_VECTORS = 500_000

# One row per dataset. Doubling makes the midranks of ties integers.
DoubledRanks = tuple[tuple[int, ...], ...]


class NullDistribution(NamedTuple):
    """A discrete distribution of the test statistic. A value may occur more than once."""

    statistics: Ints
    probabilities: Floats


@lru_cache(maxsize=16)
def enumerate_null_distribution(ranks: DoubledRanks) -> NullDistribution | None:
    """Return the exact null distribution, or None if there are too many permutations."""
    n_methods = len(ranks[0])
    if n_methods > _MAX_ENUMERATED_METHODS:
        return None
    rank_sums = np.zeros((1, n_methods), dtype=np.int64)
    probabilities = np.ones(1)
    n_vectors = 0
    for row in ranks:
        permuted = np.array(sorted(set(permutations(row))))
        n_vectors += len(rank_sums) * len(permuted)
        if n_vectors > _MAX_ENUMERATED_VECTORS:
            return None
        # The statistic is symmetric in the methods, so vectors that are equal after sorting are merged.
        extended = np.sort((rank_sums[:, None] + permuted).reshape(-1, n_methods))
        digits = (extended - extended.min(axis=0)).T[:-1]  # the last sum follows from the others
        codes = np.ravel_multi_index(tuple(digits), digits.max(axis=1) + 1)
        _, first_indices, inverse = np.unique(codes, return_index=True, return_inverse=True)
        rank_sums = extended[first_indices]
        probabilities = np.bincount(inverse, probabilities.repeat(len(permuted))) / len(permuted)
    return NullDistribution(np.square(rank_sums).sum(axis=1), probabilities)


@lru_cache(maxsize=16)
def sample_null_distribution(ranks: DoubledRanks) -> Ints:
    """Return the statistic for `N_PERMUTATIONS` random permutations, from a fixed seed."""
    rng = np.random.default_rng(0)
    n_methods = len(ranks[0])
    orders = rng.permuted(np.tile(np.arange(n_methods), (N_PERMUTATIONS, 1)), axis=1)
    rank_sums = np.zeros((N_PERMUTATIONS, n_methods), dtype=np.int64)
    for row in ranks:
        rank_sums += rng.permutation(row)[orders[rng.permutation(N_PERMUTATIONS)]]
    return np.square(rank_sums).sum(axis=1)


def compute_rank_sum_p_values(ranks: DoubledRanks, differences: Ints) -> Floats:
    """Return the exact null probability that two methods' rank sums differ by at least each difference."""
    k = len(ranks[0])
    probabilities = np.ones(1)  # of each signed difference, with 0 in the middle
    for row in ranks:
        row_differences = np.subtract.outer(row, row)[~np.eye(k, dtype=bool)]
        row_probabilities = np.bincount(row_differences + 2 * k, minlength=4 * k + 1) / len(row_differences)
        probabilities = np.convolve(probabilities, row_probabilities)
    magnitudes = np.abs(np.arange(len(probabilities)) - len(probabilities) // 2)
    return ((magnitudes >= differences[:, None]) @ probabilities).clip(max=1)
