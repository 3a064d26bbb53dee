"""Fuzzy-rough lower approximations of the clusters of several labelings."""

import math

import numpy as np

from ensemble_cli.methods.fuzzy.frec.fuzzy_rough_kernels import (
    QUERY_BATCH_SIZE,
    T_NORM_CODES,
    find_max_enemy_similarities,
)
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.simd.points import pack_blocks
from ensemble_cli.numerics.simd.vector import SINGLE_WIDTH
from ensemble_cli.numerics.threads import map_in_threads
from ensemble_cli.preprocessing.scaling import scale_features

T_NORMS = tuple(T_NORM_CODES)
SIMILARITIES = ("gaussian", "triangular")

# Empirical. The number of query rows in one task of a thread.
_CHUNK_SIZE = 128 * QUERY_BATCH_SIZE
# About ten times the rounding error of single precision.
_SINGLE_PRECISION_TOLERANCE = 1e-6


def standardize_features(values: Floats) -> Floats:
    """Compute z-scores by the sample standard deviation (divisor n − 1).

    A constant feature becomes 0. Its similarity is then 1, the identity of every t-norm.
    """
    points = scale_features(values, "zscore")
    points *= np.sqrt(1 - 1 / len(values))
    return points


class LowerApproximations:
    """An index for the membership of objects in the lower approximations of their own clusters.

    In one labeling, that membership is 1 minus the fuzzy similarity to the nearest enemy: the most similar
    object with another label.

    Parameters
    ----------
    points : ndarray of shape (n, d)
        Standardized features. The search is fastest if similar rows are adjacent.
    labels : ndarray of shape (n, m)
        The labelings.
    t_norm : str
        One of `T_NORMS`.
    similarity : str
        One of `SIMILARITIES`.
    """

    def __init__(self, points: Floats, labels: Ints, t_norm: str, similarity: str) -> None:
        self._t_norm_code = T_NORM_CODES[t_norm]
        self._is_triangular = similarity == "triangular"
        self._points = points
        self._labels = np.ascontiguousarray(labels, dtype=np.float32)
        self._point_blocks = pack_blocks(points)
        self._label_blocks = pack_blocks(self._labels)
        # The bounding boxes of the blocks, themselves packed in blocks.
        block_starts = np.arange(0, len(points), SINGLE_WIDTH)
        self._box_minima = pack_blocks(np.minimum.reduceat(points, block_starts))
        self._box_maxima = pack_blocks(np.maximum.reduceat(points, block_starts))
        # The upper bounds are in single precision, with an error that grows with the coordinates.
        max_coordinate = float(np.abs(points).max(initial=0))
        self._bound_tolerance = _SINGLE_PRECISION_TOLERANCE * (1 + max_coordinate) * (1 + points.shape[1])

    def compute_memberships(self, rows: Ints) -> Floats:
        """Compute the memberships of the objects `rows` in each labeling, len(rows) × m."""

        def search_chunk(chunk: Ints) -> Floats:
            return find_max_enemy_similarities(
                chunk,
                self._points,
                self._labels,
                self._point_blocks,
                self._label_blocks,
                self._box_minima,
                self._box_maxima,
                self._t_norm_code,
                self._is_triangular,
                self._bound_tolerance,
            )

        chunks = np.array_split(rows.astype(np.int64), math.ceil(len(rows) / _CHUNK_SIZE))
        return 1 - np.concatenate(map_in_threads(search_chunk, chunks))
