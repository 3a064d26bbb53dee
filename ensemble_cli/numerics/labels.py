"""Renumbering and matching of cluster labels.

Labels are *compact* if they are 0, 1, ..., k - 1 and each occurs. There are two orders of renumbering, by
value and by first occurrence. For each, a `rank_*` function returns the lookup table from old to new labels,
and another function renumbers a vector of any type.

This module must not import numba: scoring and reports use it.
"""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ensemble_cli.numerics.arrays import Floats, Ints, Labels

# The labels that are searched at a time. The first such chunk usually has them all.
_SEARCH_CHUNK_SIZE = 65_536


def rank_nonempty_clusters(sizes: Ints, dtype: DTypeLike = np.intp) -> Labels:
    """Return each cluster's label once those of size 0 are removed. Their own entries are meaningless."""
    return np.cumsum(sizes > 0, dtype=dtype) - 1


def compact_labels(labels: ArrayLike) -> tuple[Labels, Ints]:
    """Renumber `labels` 0, 1, ... in order of value. Return the new labels and the cluster sizes."""
    values = np.asarray(labels)
    if values.size and values.dtype.kind in "iu" and values.min() >= 0 and values.max() < len(values):
        indices = values.astype(np.intp)  # small integers can be counted without a sort
        sizes = np.bincount(indices)
        if sizes.all():
            return indices, sizes
        return rank_nonempty_clusters(sizes)[indices], sizes[sizes > 0]
    return np.unique(values, return_inverse=True, return_counts=True)[1:]


def rank_by_first_occurrence(labels: Labels, n_labels: int) -> Labels:
    """Return the new number of each label in 0..n_labels - 1. Labels that do not occur come last."""
    first_rows = np.full(n_labels, len(labels))
    for start in range(0, len(labels), _SEARCH_CHUNK_SIZE):
        chunk = labels[start : start + _SEARCH_CHUNK_SIZE]
        np.minimum.at(first_rows, chunk, np.arange(start, start + len(chunk)))
        if first_rows.max() < len(labels):
            break
    return np.argsort(np.argsort(first_rows, kind="stable")).astype(np.int32)


def relabel_by_first_occurrence(labels: ArrayLike) -> Labels:
    """Renumber `labels` 0, 1, ... in order of first occurrence."""
    compact, sizes = compact_labels(labels)
    return rank_by_first_occurrence(compact, len(sizes))[compact]


def match_clusters(overlaps: Floats) -> Ints:
    """Return each row's column in the maximum-weight matching of a square matrix (Hungarian method)."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(overlaps, maximize=True)[1]
