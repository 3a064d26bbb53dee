"""Fuzzy c-means (Bezdek, 1981).

The defaults are those of MATLAB's fcm: exponent 2, 100 iterations and tolerance 1e-5.
"""

import numpy as np

from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.numerics.jit import jit

# Empirical. Samples that are processed together.
_CHUNK_SIZE = 256
# Added to each squared distance, so that a point on several centres is shared equally among them.
_DISTANCE_EPSILON = 1e-200


def run_fuzzy_cmeans(
    points: Floats, k: int, seed: int, *, max_iter: int = 100, tolerance: float = 1e-5
) -> Floats:
    """Return the memberships, of shape (n_samples, k), from a uniformly random initialization.

    As in MATLAB, `tolerance` bounds the absolute change of the objective.
    """
    memberships = np.random.default_rng(seed).random((len(points), k))
    memberships /= memberships.sum(axis=1, keepdims=True)
    shifted = points - points[0]
    scale = float(np.abs(shifted).max()) or 1.0
    columns = np.ascontiguousarray(shifted.T / scale)
    _optimize_memberships(columns, memberships, max_iter, tolerance / scale / scale)
    return memberships


@jit
def _optimize_memberships(columns: Floats, memberships: Floats, max_iter: int, tolerance: float) -> None:
    """Alternate between centres and `memberships`, in place. `columns` has shape (n_features, n_samples).

    The loops take a chunk of samples and one cluster at a time, so that the innermost ones vectorize.
    """
    n_features, n_samples = columns.shape
    k = memberships.shape[1]
    transposed = np.empty((k, n_samples))
    for i in range(n_samples):
        for cluster in range(k):
            transposed[cluster, i] = memberships[i, cluster]
    centres = np.zeros((k, n_features))
    squared_distances = np.empty((k, _CHUNK_SIZE))
    normalizers = np.empty(_CHUNK_SIZE)
    previous_objective = np.inf
    for _ in range(max_iter):
        # centre = Σ u² x / Σ u²
        sums, total_weights = np.zeros((k, n_features)), np.zeros(k)
        for start in range(0, n_samples, _CHUNK_SIZE):
            for cluster in range(k):
                u = transposed[cluster, start : start + _CHUNK_SIZE]
                chunk_weight = 0.0
                for i in range(len(u)):
                    chunk_weight += u[i] * u[i]
                total_weights[cluster] += chunk_weight
                for feature in range(n_features):
                    x = columns[feature, start : start + _CHUNK_SIZE]
                    chunk_sum = 0.0
                    for i in range(len(u)):
                        chunk_sum += u[i] * u[i] * x[i]
                    sums[cluster, feature] += chunk_sum
        for cluster in range(k):
            if total_weights[cluster] > 0:
                for feature in range(n_features):
                    centres[cluster, feature] = sums[cluster, feature] / total_weights[cluster]

        # u ∝ 1 / ‖x - centre‖²
        objective = 0.0
        for start in range(0, n_samples, _CHUNK_SIZE):
            for i in range(_CHUNK_SIZE):
                normalizers[i] = 0.0
            for cluster in range(k):
                u = transposed[cluster, start : start + _CHUNK_SIZE]
                squared_distance = squared_distances[cluster]
                for i in range(len(u)):
                    squared_distance[i] = _DISTANCE_EPSILON
                for feature in range(n_features):
                    x = columns[feature, start : start + _CHUNK_SIZE]
                    centre = centres[cluster, feature]
                    for i in range(len(u)):
                        squared_distance[i] += (x[i] - centre) * (x[i] - centre)
                for i in range(len(u)):
                    objective += u[i] * u[i] * squared_distance[i]
                    u[i] = 1.0 / squared_distance[i]
                    normalizers[i] += u[i]
            for cluster in range(k):
                u = transposed[cluster, start : start + _CHUNK_SIZE]
                for i in range(len(u)):
                    u[i] /= normalizers[i]
        if abs(previous_objective - objective) < tolerance:
            break
        previous_objective = objective
    for i in range(n_samples):
        for cluster in range(k):
            memberships[i, cluster] = transposed[cluster, i]
