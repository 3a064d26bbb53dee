"""The statistics that ConsensusClusterPlus (Wilkerson and Hayes, 2010) derives from a consensus matrix.

`base_labels` and `labels` are as in `stability`. A pair of samples that no member labels together has no
consensus and is left out of every statistic, where that package counts it as 0.
"""

import numpy as np

from ensemble_cli.metrics.stability import compute_consensus_matrix
from ensemble_cli.numerics.arrays import Floats, Ints, Labels

# The consensus values at which the CDF is evaluated: 0, 0.01, ..., 1.
CDF_GRID = np.arange(101) / 100
# A pair is ambiguous if its consensus is above the first percentage and at most the second.
PAC_PERCENTAGES = 10, 90
# The rows of the consensus matrix that are in memory at a time.
_BLOCK_SIZE = 1000


def compute_consensus_cdf(matrix: Floats) -> Floats:
    """Return the fraction of the pairs of distinct samples whose consensus is at most each of `CDF_GRID`."""
    values = matrix[np.triu_indices(len(matrix), 1)]
    values = np.sort(values[~np.isnan(values)])
    return np.searchsorted(values, CDF_GRID, side="right") / (len(values) or np.nan)


def compute_pac(cdf: Floats) -> float:
    """Return the proportion of ambiguous clustering (Șenbabaoğlu et al., 2014), F(0.9) - F(0.1)."""
    lower, upper = PAC_PERCENTAGES
    return float(cdf[upper] - cdf[lower])


def compute_cdf_area(cdf: Floats) -> float:
    """Return the area under the CDF, as the mean of its values from 0.01 to 1."""
    return float(cdf[1:].mean())


def compute_cluster_consensus(matrix: Floats, labels: Labels, k: int) -> Floats:
    """Return the mean consensus of the pairs within each of the k clusters, or NaN if it has no pair."""
    sums, counts = _sum_by_cluster(matrix, labels, k, first_row=0)
    own_cells = np.arange(len(labels)), labels
    return _divide(np.bincount(labels, sums[own_cells], k), np.bincount(labels, counts[own_cells], k))


def compute_item_consensus(base_labels: Ints, reference_labels: Labels, k: int) -> Floats:
    """Return each sample's mean consensus with the other samples of each cluster, of shape (n_samples, k).

    The clusters are those of `reference_labels`, which may cover only the leading samples to bound the cost.
    """
    reference = base_labels[: len(reference_labels)]
    blocks = []
    for start in range(0, len(base_labels), _BLOCK_SIZE):
        matrix = compute_consensus_matrix(base_labels[start : start + _BLOCK_SIZE], reference, np.nan)
        blocks.append(_divide(*_sum_by_cluster(matrix, reference_labels, k, first_row=start)))
    return np.vstack(blocks)


def _sum_by_cluster(block: Floats, labels: Labels, k: int, first_row: int) -> tuple[Floats, Floats]:
    """Sum and count the off-diagonal entries of a block of rows, by the cluster of their column."""
    is_counted = ~np.isnan(block) & ~np.eye(len(block), len(labels), first_row, dtype=bool)
    indicators = np.eye(k)[labels]
    return np.where(is_counted, block, 0) @ indicators, is_counted @ indicators


def _divide(sums: Floats, counts: Floats) -> Floats:
    return sums / np.where(counts, counts, np.nan)
