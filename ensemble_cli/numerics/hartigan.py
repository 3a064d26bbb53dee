"""Hartigan's method for k-means: coordinate descent that moves one object at a time.

With s the sum of a cluster's points and n its size, it maximizes

    Φ = Σ over the clusters of ‖s‖² / n - balance n² / 2

For balance = 0 that is a constant minus the inertia. Every local optimum is then also one of Lloyd's
algorithm, but not conversely.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.numerics.arrays import Floats, Ints, Labels, compute_squared_norms
from ensemble_cli.numerics.hartigan_kernels import move_objects
from ensemble_cli.numerics.simd.sparse import get_csr_arrays
from ensemble_cli.numerics.simd.vector import allocate_padded

# A safeguard: the search stops after the first pass without a move.
_MAX_PASSES = 1000


class HartiganResult(NamedTuple):
    """A local optimum of Φ."""

    labels: Labels  # (n_objects,)
    objectives: Floats  # Φ after each pass


def run_hartigan(
    points: csr_array, row_indices: Ints, initial_labels: Labels, k: int, balance: float = 0.0
) -> HartiganResult:
    """Improve `initial_labels` of the objects `points[row_indices]`, which are visited in that order.

    No cluster becomes empty.
    """
    labels = initial_labels.astype(np.int64)
    row_indices = row_indices.astype(np.int64)
    sums = allocate_padded((points.shape[1], k), np.float64)
    sums[:, :k] = points.T @ count_labels_by_row(row_indices, labels, points.shape[0], k)
    work = allocate_padded((3, k), np.float64)
    _, sizes, squared_norms = work[:, :k]
    sizes[:] = np.bincount(labels, minlength=k)
    objectives = []
    for _ in range(_MAX_PASSES):
        squared_norms[:] = compute_squared_norms(sums[:, :k].T)  # resets the accumulated rounding error
        n_moves = move_objects(get_csr_arrays(points), row_indices, labels, sums, work, k, float(balance))
        objectives.append((squared_norms / np.maximum(sizes, 1)).sum() - balance * (sizes @ sizes) / 2)
        if n_moves == 0:
            break
    return HartiganResult(labels, np.array(objectives))


def count_labels_by_row(row_indices: Ints, labels: Labels, n_rows: int, k: int) -> Ints:
    """Return the number of objects that have each row index and label, of shape (n_rows, k)."""
    return np.bincount(row_indices * k + labels, minlength=n_rows * k).reshape(n_rows, k)
