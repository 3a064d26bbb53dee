"""Sums and means of rows by group. Groups are numbered from 0."""

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.numerics.arrays import Floats, Labels
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.rows import Rows


def encode_one_hot(groups: Labels, n_groups: int, value: float = 1.0) -> csr_array:
    """Return the indicator matrix of shape (n_rows, n_groups), with `value` for each row's group."""
    n_rows = len(groups)
    return csr_array((np.full(n_rows, value), groups, np.arange(n_rows + 1)), (n_rows, n_groups))


def sum_by_group(rows: Rows, groups: Labels, n_groups: int, weight: float = 1.0) -> Rows:
    """Return the sums of `weight` × `rows`, of shape (n_groups, n_columns). They are sparse if `rows` is."""
    indicators = encode_one_hot(groups, n_groups, weight).T
    return indicators.tocsr() @ rows if isinstance(rows, csr_array) else indicators @ rows


def compute_group_means(points: Floats, groups: Labels, weights: Floats | None = None) -> Floats:
    """Return the weighted means of dense `points`, of shape (n_groups, n_features). No group may be empty."""
    weights = np.ones(len(groups)) if weights is None else weights
    total_weights = np.bincount(groups, weights)
    sums = np.zeros((len(total_weights), points.shape[1]))
    # Not `sum_by_group`: this runs often on small inputs, where building a sparse matrix is the main cost.
    _accumulate_weighted_rows(
        np.require(points, np.float64, ["C", "W"]), groups.astype(np.int32), weights, sums
    )
    return sums / total_weights[:, None]


@jit
def _accumulate_weighted_rows(points: Floats, groups: Labels, weights: Floats, sums: Floats) -> None:
    """Add each weighted row to its group's row of `sums`."""
    for row in range(len(groups)):
        group, weight = groups[row], weights[row]
        for column in range(points.shape[1]):
            sums[group, column] += weight * points[row, column]
