"""Nearest-neighbour graphs under a scaled exponential kernel, whose bandwidth adapts to each pair of points.

The kernels are those of Huang, Wang, Lai and Kwoh (2022), "Toward multidiversified ensemble clustering of
high-dimensional data". For a dissimilarity Δ, let ρ(i) be its mean over the nearest neighbours of point i:

    σ(i, j) = mu (ρ(i) + ρ(j) + Δ(i, j)) / 3

Both take O(n² d) time. They work on blocks of rows, so memory is linear in n.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.numerics.arrays import Floats, Ints, compute_squared_norms

# Keeps the bandwidth of duplicate points positive. The value is that of the authors' code.
_EPSILON = float(np.finfo(np.float64).eps)
# Empirical. A block of distances and its temporaries then stay in the cache.
_CELLS_PER_BLOCK = 50_000
# Empirical. With fewer rows, the matrix product is limited by memory bandwidth.
_MIN_ROWS_PER_BLOCK = 16


def build_normal_density_graph(points: Floats, n_neighbours: int, mu: float) -> csr_array:
    """Build the graph of the authors' code, in which Δ is the squared Euclidean distance.

    The weight is the normal density of Δ with standard deviation σ. Each point keeps its `n_neighbours`
    largest weights, which need not be those of its nearest neighbours.
    """
    mean_distances = np.concatenate(
        [
            np.partition(distances, n_neighbours - 1, axis=1)[:, :n_neighbours].mean(axis=1)
            for _, distances in _iter_squared_distances(points, diagonal=np.inf)
        ]
    )
    offsets = mean_distances + 2.5 * _EPSILON  # the code adds ε to each ρ, and to σ / mu
    neighbours, log_weights = [], []
    for rows, distances in _iter_squared_distances(points, diagonal=0):
        bandwidths = distances + offsets  # 3 σ / mu
        bandwidths += offsets[rows, None]
        costs = np.square(np.divide(distances, bandwidths, out=distances), out=distances)
        costs *= 4.5 / mu**2
        costs += np.log(bandwidths, out=bandwidths)
        np.fill_diagonal(costs[:, rows], np.inf)
        columns, selected_costs = _select_smallest(costs, n_neighbours)
        neighbours.append(columns)
        log_weights.append(-selected_costs)
    weights = np.exp(np.concatenate(log_weights)) * 3 / (mu * math.sqrt(2 * math.pi))
    return _build_symmetric_graph(np.concatenate(neighbours), weights)


def build_exponential_graph(points: Floats, n_neighbours: int, mu: float) -> csr_array:
    """Build the graph of the paper: Δ is the Euclidean distance, and nearest neighbours get exp(-Δ / σ)."""
    blocks = [_select_smallest(block, n_neighbours) for _, block in _iter_squared_distances(points, np.inf)]
    neighbours = np.concatenate([columns for columns, _ in blocks])
    distances = np.sqrt(np.concatenate([values for _, values in blocks]))
    mean_distances = distances.mean(axis=1) + _EPSILON
    bandwidths = mu * (mean_distances[:, None] + mean_distances[neighbours] + distances) / 3
    return _build_symmetric_graph(neighbours, np.exp(-distances / bandwidths))


def _iter_squared_distances(points: Floats, diagonal: float) -> Iterator[tuple[slice, Floats]]:
    """Yield the rows and the values of each block of the matrix of squared distances."""
    n_points, n_features = points.shape
    centred = points - np.median(points, axis=0)
    # Reducing the norms by a bound on the rounding error gives duplicates a distance of exactly 0.
    norms = compute_squared_norms(centred) * (1 - 2 * (n_features + 2) * _EPSILON)
    left = np.column_stack([-2 * centred, norms, np.ones(n_points)])
    right = np.vstack([centred.T, np.ones(n_points), norms])
    block_size = max(_MIN_ROWS_PER_BLOCK, _CELLS_PER_BLOCK // n_points)
    for start in range(0, n_points, block_size):
        rows = slice(start, start + block_size)
        distances = left[rows] @ right
        distances[distances < 0] = 0
        np.fill_diagonal(distances[:, rows], diagonal)
        yield rows, distances


def _select_smallest(costs: Floats, count: int) -> tuple[Ints, Floats]:
    """Return the columns and the values of the `count` smallest entries of each row."""
    columns = np.argpartition(costs, count - 1, axis=1)[:, :count].copy()  # a view would keep the block alive
    return columns, np.take_along_axis(costs, columns, axis=1)


def _build_symmetric_graph(neighbours: Ints, weights: Floats) -> csr_array:
    """Return the graph with an edge wherever either point is among the other's `neighbours`."""
    n_points, n_neighbours = neighbours.shape
    indptr = np.arange(n_points + 1, dtype=np.int32) * n_neighbours
    directed = csr_array((weights.ravel(), neighbours.ravel().astype(np.int32), indptr), (n_points, n_points))
    return directed.maximum(directed.T).tocsr()
