"""Probability trajectory similarity: the cosine similarity of the random walks from two nodes of a graph.

Huang, Lai and Wang (2016), "Robust ensemble clustering using probability trajectories".

With P the transition matrix, the trajectories of T steps have the Gram matrix G = Σ Pᵗ (Pᵗ)ᵀ, t = 1..T.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.graphs.trajectory_kernels import (
    advance_tiles,
    multiply_tile,
    normalize_gram,
    scatter_tile,
    sum_walk_products,
)
from ensemble_cli.numerics.memory import require_memory
from ensemble_cli.numerics.rows import replace_csr_data
from ensemble_cli.numerics.simd.sparse import CsrArrays, copy_rows, split_into_panels
from ensemble_cli.numerics.simd.vector import allocate_padded, get_lane_count
from ensemble_cli.numerics.threads import get_thread_count, map_in_threads

# Beyond this many multiplications, the walks use float32: many times faster, and accurate to 1e-5.
_MAX_FLOAT64_MULTIPLICATIONS = 2e9
# The relative residual at which a low-rank basis is accepted. The Nyström approximation squares it.
_BASIS_TOLERANCE = 1e-3
# Empirical. Random columns on which that residual is estimated.
_N_PROBE_COLUMNS = 16
# Empirical. A thread is worth its work arrays for about this many tiles.
_TILES_PER_WORKER = 4


class _RandomWalk(NamedTuple):
    """The transition matrix of a connected graph, in the format of `split_into_panels`."""

    transition: CsrArrays  # P
    transposed: CsrArrays  # Pᵀ
    n_nodes: int


def compute_trajectory_similarity(
    weights: Floats | csr_array,
    n_steps: int,
    isolated_similarity: float = 0.0,
    multiplicities: Ints | None = None,
) -> Floats:
    """Return G scaled to a unit diagonal, of shape (n_nodes, n_nodes).

    Parameters
    ----------
    weights : ndarray or csr_array of shape (n_nodes, n_nodes)
        Edge weights with a symmetric sparsity pattern. P is their row normalization.
    n_steps : int
        The length T of the walks.
    isolated_similarity : float
        The value in the row and column of a node without edges.
    multiplicities : ndarray of shape (n_nodes,), optional
        The number of interchangeable copies that each node represents. The diagonals of `weights` and of the
        result then refer to two different copies.
    """
    graph = csr_array(weights)
    n_nodes = graph.shape[0]
    copy_weights = graph.diagonal()
    n_copies = np.ones(n_nodes) if multiplicities is None else multiplicities
    graph = replace_csr_data(graph, graph.data * n_copies[graph.indices]) - diags_array(copy_weights)
    degrees = graph.sum(axis=1)
    n_multiplications = 2.0 * n_steps * graph.nnz * n_nodes
    dtype = np.float64 if n_multiplications <= _MAX_FLOAT64_MULTIPLICATIONS else np.float32
    require_memory(np.dtype(dtype).itemsize * n_nodes**2, f"the trajectory similarity of {n_nodes:,} nodes")

    # On vectors that are constant among copies, P acts as `transition` in an orthonormal basis.
    inverse_degrees = 1 / np.where(degrees > 0, degrees, 1)
    sqrt_copies = np.sqrt(n_copies)
    row_scales = np.repeat(inverse_degrees * sqrt_copies, np.diff(graph.indptr))
    transition = replace_csr_data(graph, (graph.data * row_scales / sqrt_copies[graph.indices]).astype(dtype))
    gram: Floats = np.zeros((n_nodes, n_nodes), dtype)
    for nodes in _split_components(graph):
        if degrees[nodes[0]] > 0:
            _fill_component_gram(transition[nodes][:, nodes], nodes, n_steps, gram)

    # On vectors that sum to zero among copies, P is a multiplication by -copy_weight / degree.
    zero_sum_terms = sum((copy_weights * inverse_degrees) ** (2 * step) for step in range(1, n_steps + 1))
    squared_norms = np.where(degrees > 0, gram.diagonal() + zero_sum_terms * (n_copies - 1), np.inf)
    gram[np.diag_indices(n_nodes)] -= zero_sum_terms
    normalize_gram(gram, 1 / np.sqrt(squared_norms))
    gram[degrees == 0] = isolated_similarity
    gram[:, degrees == 0] = isolated_similarity
    return gram


def _split_components(graph: csr_array) -> list[Ints]:
    """Return the nodes of each connected component, in an order that keeps neighbours close in memory."""
    components = connected_components(graph, directed=False)[1]
    order = reverse_cuthill_mckee(graph, symmetric_mode=True)
    order = order[np.argsort(components[order], kind="stable")].astype(np.int64)
    return np.split(order, np.flatnonzero(np.diff(components[order])) + 1)


def _fill_component_gram(transition: csr_array, nodes: Ints, n_steps: int, gram: Floats) -> None:
    """Write at least one of G[i, j] and G[j, i] for each pair of `nodes`, which form one component."""
    transposed = transition.T.tocsr()  # transposing also sorts the indices of each row
    walk = _RandomWalk(split_into_panels(transposed.T.tocsr()), split_into_panels(transposed), len(nodes))
    tile_width = get_lane_count(gram.dtype)
    n_exact_steps, basis = (
        _find_low_rank_basis(walk, n_steps) if gram.dtype == np.float32 else (n_steps, None)
    )
    factor: Floats
    if basis is None:
        factor = np.zeros((len(nodes), 0), gram.dtype)
    else:
        factor = _compute_nystroem_factor(walk, basis, n_exact_steps, n_steps)

    def write_tile(first: int, tile: Floats) -> None:
        lower_part = factor[first:] @ factor[first : first + tile_width].T
        lower_part += tile[first:, : lower_part.shape[1]]
        scatter_tile(lower_part, nodes[first:], gram)

    _multiply_gram_by_tiles(walk, None, 0, n_exact_steps, write_tile)


def _find_low_rank_basis(walk: _RandomWalk, n_steps: int) -> tuple[int, Floats | None]:
    """Return (s, Q) such that the few orthonormal columns of Q nearly span Pᵗ for all t > s.

    This is a randomized range finder: random columns are multiplied by P until the last ones add almost
    nothing to the span of the others. If the walk mixes too slowly or the graph is small, return
    (n_steps, None).
    """
    tile_width = get_lane_count(np.float32)
    n_tiles = min(max(walk.n_nodes // (10 * tile_width), 2), 12)  # a rank of about n_nodes / 10
    if walk.n_nodes < 3 * n_tiles * tile_width:
        return n_steps, None
    sketch = np.random.default_rng(0).standard_normal((n_tiles, walk.n_nodes, tile_width), np.float32)
    sketch = advance_tiles(walk.transition, sketch, 1)
    step = 1
    max_residual = _BASIS_TOLERANCE * np.linalg.norm(sketch[-1, :, -_N_PROBE_COLUMNS:])
    while (next_step := max(3, step * 3 // 2)) <= n_steps * 2 // 3:
        sketch = advance_tiles(walk.transition, sketch, next_step - step)
        step = next_step
        basis, triangular = qr(np.hstack(sketch), mode="economic", check_finite=False)
        if np.linalg.norm(triangular[-_N_PROBE_COLUMNS:, -_N_PROBE_COLUMNS:]) <= max_residual:
            return step - 1, basis
    return n_steps, None


def _compute_nystroem_factor(walk: _RandomWalk, basis: Floats, n_exact_steps: int, n_steps: int) -> Floats:
    """Return F such that F Fᵀ is the Nyström approximation of the terms t > `n_exact_steps` of G."""
    product = np.empty(basis.shape, basis.dtype)
    tile_width = get_lane_count(basis.dtype)

    def write_tile(first: int, tile: Floats) -> None:
        product[:, first : first + tile_width] = tile

    _multiply_gram_by_tiles(walk, basis, n_exact_steps, n_steps, write_tile)
    eigenvalues, eigenvectors = np.linalg.eigh((basis.T @ product).astype(np.float64))
    is_nonzero = eigenvalues > 1e-7 * eigenvalues[-1]  # above the rounding error of float32
    return product @ (eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero])).astype(basis.dtype)


def _multiply_gram_by_tiles(
    walk: _RandomWalk,
    block: Floats | None,
    n_skipped_steps: int,
    n_steps: int,
    write_tile: Callable[[int, Floats], None],
) -> None:
    """Compute Σ Pᵗ (Pᵗ)ᵀ block over n_skipped_steps < t <= n_steps, in cache-sized tiles of columns.

    `write_tile(first_column, tile)` receives each tile. None stands for the identity matrix, and then only
    the rows from `first_column` on are valid.
    """
    dtype = walk.transition[2].dtype
    tile_width = get_lane_count(dtype)
    first_columns = range(0, walk.n_nodes if block is None else block.shape[1], tile_width)
    n_workers = min(get_thread_count(), -(-len(first_columns) // _TILES_PER_WORKER))

    def process_tiles(worker: int) -> None:
        states = allocate_padded((n_steps + 1, walk.n_nodes, tile_width), dtype)
        for first in first_columns[worker::n_workers]:
            if block is None:
                copy_rows(walk.transition, first, states[1])
            else:
                states[0] = block[:, first : first + tile_width]
                multiply_tile(walk.transposed, states[0], states[1], 0, 0)
            first_row = first if block is None else 0
            sum_walk_products(walk.transition, walk.transposed, n_skipped_steps, first_row, states)
            write_tile(first, states[0])

    map_in_threads(process_tiles, range(n_workers))
