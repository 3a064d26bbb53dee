"""The sparse bipartite graph between points and landmarks (representatives) on which U-SPEC clusters.

Huang, Wang, Wu, Lai and Kwoh (2020), "Ultra-scalable spectral clustering and ensemble clustering".
"""

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.numerics.kmeans import run_lloyd
from ensemble_cli.numerics.neighbours import find_nearest_neighbours

# U-SPEC's hybrid selection runs k-means on this many random points per landmark.
_CANDIDATES_PER_LANDMARK = 10
# The landmarks only have to cover the data, so k-means need not converge.
_MAX_KMEANS_ITERATIONS = 10


def select_landmarks(points: Floats, n_landmarks: int, seed: int) -> Floats:
    """Return the k-means centres of a random subsample, or all `points` if they are at most `n_landmarks`."""
    if len(points) <= n_landmarks:
        return points
    n_candidates = min(_CANDIDATES_PER_LANDMARK * n_landmarks, len(points))
    candidates = points[np.random.default_rng(seed).choice(len(points), n_candidates, replace=False)]
    return run_lloyd(candidates, candidates[:n_landmarks], max_iter=_MAX_KMEANS_ITERATIONS).centres


def build_landmark_graph(points: Floats, landmarks: Floats, n_neighbours: int) -> csr_array:
    """Return the weights from each point to its nearest landmarks, of shape (n_samples, n_landmarks).

    A weight is exp(-d² / 2σ²), where σ is the mean distance over all edges. The neighbours are exact, whereas
    the authors' code searches approximately.
    """
    indices, distances = find_nearest_neighbours(points, landmarks, n_neighbours)
    bandwidth = distances.mean() or 1
    weights = np.maximum(np.exp(-0.5 * (distances / bandwidth) ** 2), np.finfo(float).eps)
    indptr = np.arange(0, indices.size + 1, indices.shape[1], dtype=np.int32)
    return csr_array((weights.ravel(), indices.ravel(), indptr), shape=(len(points), len(landmarks)))
