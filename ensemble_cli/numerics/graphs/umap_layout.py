"""A two-dimensional layout of a neighbour graph by the forces of UMAP (McInnes, Healy and Melville, 2018).

The kernel parameters are a = b = 1. Unlike in UMAP, all vertices move simultaneously, which vectorizes.
"""

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.numerics.arrays import Floats, Ints

# All values are empirical.
_N_EPOCHS = 400
# In this first fraction of the epochs, repulsion is ten times weaker, so that clusters can form.
_EARLY_PHASE_FRACTION = 0.15
# Neighbours that are drawn for each vertex in advance, and then used cyclically.
_N_PRESAMPLED_NEIGHBOURS = 48
# Neighbours that attract a vertex in one epoch.
_N_POSITIVE_SAMPLES = 6
# Random vertices that repel a vertex in one epoch.
_N_NEGATIVE_SAMPLES = 12
# The largest absolute coordinate of the initial layout.
_INITIAL_EXTENT = 10.0
# The standard deviation of the noise that separates coincident vertices.
_INITIAL_JITTER = 0.01
# The weight of repulsion relative to attraction.
_REPULSION_STRENGTH = 2.0
# Bounds the repulsion at small distances.
_REPULSION_EPSILON = 0.05
# The learning rate decays linearly from this to 0.
_INITIAL_LEARNING_RATE = 0.35


def compute_umap_layout(adjacency: csr_array, initial_layout: Floats, seed: int) -> Floats:
    """Return coordinates of shape (n_vertices, 2). Every vertex of `adjacency` needs an edge."""
    rng = np.random.default_rng(seed)
    n_vertices = len(initial_layout)
    # As complex numbers, both coordinates are updated in one operation.
    scale = _INITIAL_EXTENT / (np.abs(initial_layout).max() or 1)
    positions = (initial_layout[:, 0] + 1j * initial_layout[:, 1]) * scale
    jitter = _INITIAL_JITTER * (rng.normal(size=n_vertices) + 1j * rng.normal(size=n_vertices))
    positions = (positions + jitter).astype(np.complex64)

    positive_samples = _sample_neighbours(adjacency, rng)
    # Each epoch takes a random window of one pool, which is cheaper than new draws.
    window_size = _N_NEGATIVE_SAMPLES * n_vertices
    negative_pool = rng.integers(0, n_vertices, 4 * window_size)
    for epoch in range(_N_EPOCHS):
        start = epoch * _N_POSITIVE_SAMPLES % _N_PRESAMPLED_NEIGHBOURS
        attraction = _compute_attraction(positions, positive_samples[start : start + _N_POSITIVE_SAMPLES])
        start = int(rng.integers(3 * window_size))
        negative_samples = negative_pool[start : start + window_size].reshape(_N_NEGATIVE_SAMPLES, n_vertices)
        repulsion = _compute_repulsion(positions, negative_samples)
        progress = epoch / _N_EPOCHS
        strength = _REPULSION_STRENGTH if progress > _EARLY_PHASE_FRACTION else _REPULSION_STRENGTH / 10
        positions += _INITIAL_LEARNING_RATE * (1 - progress) * (attraction + repulsion * strength)
    return np.column_stack([positions.real, positions.imag]).astype(float)


def _compute_attraction(positions: np.ndarray, samples: Ints) -> np.ndarray:
    """Sum the forces of size d / (1 + d²) towards `samples`, of shape (n_samples, n_vertices)."""
    offsets = positions.take(samples) - positions
    return (offsets * (1 / (1 + _compute_squared_moduli(offsets)))).sum(axis=0)


def _compute_repulsion(positions: np.ndarray, samples: Ints) -> np.ndarray:
    """Sum the forces of size d / ((ε + d²) (1 + d²)) away from `samples`."""
    offsets = positions - positions.take(samples)
    squared_distances = _compute_squared_moduli(offsets)
    return (offsets * (1 / ((_REPULSION_EPSILON + squared_distances) * (1 + squared_distances)))).sum(axis=0)


def _compute_squared_moduli(offsets: np.ndarray) -> Floats:
    """Return |z|² for each complex offset z."""
    return np.square(offsets.real) + np.square(offsets.imag)


def _sample_neighbours(adjacency: csr_array, rng: np.random.Generator) -> Ints:
    """Draw each vertex's neighbours in proportion to the edge weights, by systematic sampling.

    The result has shape (_N_PRESAMPLED_NEIGHBOURS, n_vertices), with each column in random order.
    """
    n_draws = _N_PRESAMPLED_NEIGHBOURS
    cumulative = np.r_[0, np.cumsum(adjacency.data)]
    low, high = cumulative[adjacency.indptr[:-1], None], cumulative[adjacency.indptr[1:], None]
    edges = np.searchsorted(cumulative, low + (high - low) * (np.arange(n_draws) + 0.5) / n_draws) - 1
    return np.ascontiguousarray(rng.permuted(adjacency.indices[edges], axis=1).T, np.intp)
