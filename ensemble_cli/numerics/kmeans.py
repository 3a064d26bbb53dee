"""k-means: greedy k-means++ initialization (Arthur and Vassilvitskii, 2007) and Lloyd's algorithm.

Distances are computed in single precision, on the normalized coordinates of `BlockedPoints`.
"""

import math
from typing import NamedTuple

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Labels
from ensemble_cli.numerics.kmeans_kernels import assign_to_centres, init_kmeans_plusplus, iterate_lloyd
from ensemble_cli.numerics.simd.points import BlockedPoints
from ensemble_cli.numerics.simd.vector import SINGLE_WIDTH
from ensemble_cli.numerics.threads import MIN_ROWS_FOR_THREADS, map_in_threads


class KMeansResult(NamedTuple):
    """A k-means solution, in the coordinates of the input."""

    labels: Labels  # (n_samples,)
    centres: Floats  # (k, n_features)
    inertia: float  # the weighted within-cluster sum of squares


def run_kmeans(
    points: Floats | BlockedPoints,
    k: int,
    seed: int,
    *,
    n_init: int = 1,
    sample_weight: np.ndarray | None = None,
    max_iter: int = 300,
    tolerance: float = 1e-4,
) -> KMeansResult:
    """Return the run of lowest inertia among `n_init`.

    The initialization (2 + ln k candidates per centre) and the stopping rule (a squared shift of the centres
    of at most `tolerance` × the mean feature variance) are those of scikit-learn. A cluster stays empty only
    if there are fewer than k distinct points.
    """
    blocked = _to_blocked_points(points)
    weights = _pack_weights(blocked, sample_weight)
    n_candidates = 2 + int(math.log(k))
    draws = np.random.default_rng(seed).random((n_init, k, n_candidates))
    max_shift = tolerance * blocked.mean_variance

    def run_once(uniforms: Floats) -> KMeansResult:
        centres = init_kmeans_plusplus(blocked.rows, blocked.blocks, weights, uniforms)
        inertia, labels = iterate_lloyd(blocked.rows, blocked.blocks, weights, centres, max_iter, max_shift)
        return KMeansResult(labels, centres, inertia)

    use_threads = blocked.n_samples >= MIN_ROWS_FOR_THREADS
    runs = map_in_threads(run_once, draws) if use_threads else map(run_once, draws)
    return _restore_coordinates(min(runs, key=lambda run: run.inertia), blocked)


def run_lloyd(
    points: Floats, centres: Floats, *, sample_weight: np.ndarray | None = None, max_iter: int = 1000
) -> KMeansResult:
    """Run Lloyd's algorithm from `centres` until no label changes. A tie goes to the earlier centre."""
    blocked = BlockedPoints(points)
    weights = _pack_weights(blocked, sample_weight)
    scaled_centres = blocked.transform(centres)
    inertia, labels = iterate_lloyd(blocked.rows, blocked.blocks, weights, scaled_centres, max_iter, 0.0)
    return _restore_coordinates(KMeansResult(labels, scaled_centres, inertia), blocked)


def find_nearest_centres(points: Floats | BlockedPoints, centres: Floats) -> Labels:
    """Return the index of each point's nearest centre."""
    blocked = _to_blocked_points(points)
    squared_distances, nearest = np.empty((2, len(blocked.blocks), SINGLE_WIDTH), np.float32)
    assign_to_centres(blocked.blocks, blocked.transform(centres), squared_distances, nearest)
    return nearest.ravel()[: blocked.n_samples].astype(np.int32)


def _to_blocked_points(points: Floats | BlockedPoints) -> BlockedPoints:
    """Return `points` in the blocked layout, converting them only if needed."""
    return points if isinstance(points, BlockedPoints) else BlockedPoints(points)


def _pack_weights(blocked: BlockedPoints, sample_weight: np.ndarray | None) -> Floats:
    """Return the weights in shape (n_blocks, SINGLE_WIDTH), with 0 for the padding."""
    weights = np.zeros((len(blocked.blocks), SINGLE_WIDTH), np.float32)
    weights.ravel()[: blocked.n_samples] = 1 if sample_weight is None else sample_weight
    return weights


def _restore_coordinates(result: KMeansResult, blocked: BlockedPoints) -> KMeansResult:
    """Convert a result from the normalized coordinates of `blocked` to those of the input."""
    inertia = result.inertia * blocked.scale * blocked.scale
    return KMeansResult(result.labels, blocked.inverse_transform(result.centres), inertia)
