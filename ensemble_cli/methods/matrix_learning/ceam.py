"""CEAM: clustering ensemble via diffusion on an adaptive multiplex."""

from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.diagnostics import Diagnostics, select_submatrix
from ensemble_cli.methods.parameters import PositiveFraction, PositiveInt
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats, Ints, Labels, normalize_rows
from ensemble_cli.numerics.graphs.njw import embed_graph
from ensemble_cli.numerics.groups import sum_by_group
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.memory import require_memory
from ensemble_cli.numerics.rows import replace_csr_data
from ensemble_cli.numerics.simd.sparse import CsrArrays, get_csr_arrays
from ensemble_cli.numerics.threads import MIN_ROWS_FOR_THREADS, map_in_threads

# The authors' number of neighbours below `_LARGE_ROW_COUNT` rows, and from there on.
_SMALL_N_NEIGHBOURS = 10
_LARGE_N_NEIGHBOURS = 20
_LARGE_ROW_COUNT = 1_000
# As in the paper and the authors' code.
_N_EPOCHS = 5
# These do not converge, so their number is part of the definition.
_N_JACOBI_ITERATIONS = 20
# Squared distances are rounded to these decimals, so that rounding error does not decide exact ties.
_DISTANCE_DECIMALS = 12
# As in the authors' code.
_MAX_ROTATION_ITERATIONS = 21
# Distances per block of the neighbour search (1 MB), which keeps its memory linear.
_DISTANCES_PER_BLOCK = 2**17
# Clusters that are diffused together, in one SIMD register. `_multiply_panel` is unrolled for this value.
_PANEL_WIDTH = 4
# Empirical. An upper bound on the memory of the layers, per row, member and neighbour.
_BYTES_PER_NEIGHBOUR = 150


class _Layer(NamedTuple):
    """One layer's rows of the normalized adjacency matrix N = D (W − I + B Bᵀ) D of the multiplex.

    W is block diagonal, with the nearest-neighbour graphs. The 0/1 matrix B links each vertex to its object
    and, until its layer is rebuilt, to its base cluster. B Bᵀ thus has all edges that form cliques.
    """

    graph: csr_array  # (n, n): D W D
    operator: csr_array  # (n, m n + n + c): D (W − I) D beside D B


@register_method("ceam", depends_on_row_order=True)
def ceam(
    ensemble: Ensemble,
    k: int,
    *,
    seed: int,
    alpha: PositiveFraction = 0.85,
    neighbours: PositiveInt | None = None,
    eigenvectors: Literal["leading", "code"] = "leading",
) -> ConsensusResult:
    """Spectral clustering of nearest-neighbour graphs learned by diffusion across the base clusterings.

    Each base clustering is a layer of a multiplex graph, in which the m copies of an object are connected.
    With N the normalized adjacency matrix, each cluster indicator h of one base clustering is diffused over
    all layers, by Jacobi iterations towards the f that minimizes::

        α fᵀ (I − N) f + (1 − α) ‖f − h‖².

    That layer then becomes the nearest-neighbour graph of the diffused indicators. After five epochs over
    the layers, spectral rotation partitions their mean.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        The number of clusters.
    seed : int
        The seed of the row order and of the spectral rotation.
    alpha : float in (0, 1], default=0.85
        α. A larger value diffuses further.
    neighbours : int, optional
        The number of nearest neighbours. The default is 10 below 1,000 rows, and else 20.
    eigenvectors : {"leading", "code"}, default="leading"
        Eigenvectors 1 to k, or 2 to k + 1 as in the authors' code, which is undefined on a disconnected
        graph. The default is ours, and was chosen after seeing scores on Iris and Wine.

    Returns
    -------
    result : ConsensusResult
        The labels. They are marked as unreliable if the graph has more than k connected components.

    Notes
    -----
    The steps follow the authors' code where it differs from the paper. Ties between neighbours go to the
    lowest index, so we shuffle the rows first. The result also depends on the order of the base clusterings.

    With c base clusters, memory is O(m n c). Time is O(m n c × `neighbours`) for the diffusion, and O(n² c)
    for the neighbour search.

    References
    ----------
    Zhou, Hu, Yan and Du (2024), "Clustering ensemble via diffusion on adaptive multiplex", IEEE Transactions
    on Knowledge and Data Engineering, doi:10.1109/TKDE.2023.3311409.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="ceam").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    from scipy.sparse.csgraph import connected_components

    n_rows = ensemble.n_objects
    neighbours = neighbours or (_SMALL_N_NEIGHBOURS if n_rows < _LARGE_ROW_COUNT else _LARGE_N_NEIGHBOURS)
    graph, objectives = learn_multiplex_graph(ensemble, alpha, min(neighbours, n_rows - 1))
    n_skipped = int(eigenvectors == "code")
    embedding = normalize_rows(embed_graph(graph, k + n_skipped)[:, n_skipped:])
    labels = rotate_embedding(embedding, int(np.random.default_rng(seed).integers(n_rows)))
    reason = None
    if (n_components := connected_components(graph, directed=False)[0]) > k:
        reason = (
            f"the learned graph has {n_components} connected components, more than k = {k}, so their "
            "grouping is arbitrary. Increase k or neighbours."
        )
    diagnostics = Diagnostics(lambda: objectives, partial(select_submatrix, graph), "Diffusion objective")
    return ConsensusResult(labels, unreliable_reason=reason, diagnostics=diagnostics)


def learn_multiplex_graph(ensemble: Ensemble, alpha: float, n_neighbours: int) -> tuple[csr_array, Floats]:
    """Return the mean of the normalized layers, and each epoch's sum of the diffusion objectives."""
    n_rows, n_members = ensemble.labels.shape
    panel_counts = -(-np.diff(ensemble.offsets) // _PANEL_WIDTH)
    bytes_per_vertex = 8 * _PANEL_WIDTH * panel_counts.sum() + _BYTES_PER_NEIGHBOUR * (n_neighbours + 1)
    require_memory(
        float(bytes_per_vertex) * n_rows * n_members,
        f"the scores of {ensemble.n_clusters:,} base clusters in {n_members:,} layers",
    )
    layers = [_build_layer(ensemble, member, None) for member in range(n_members)]
    # The clusters of each member are padded with empty ones to whole panels.
    indicators = [
        (labels[:, None] == np.arange(n_panels * _PANEL_WIDTH).reshape(-1, 1, _PANEL_WIDTH)).astype(float)
        for labels, n_panels in zip(ensemble.labels.T, panel_counts, strict=True)
    ]
    scores = [np.repeat(panels[:, None], n_members, axis=1) for panels in indicators]
    objectives = np.zeros(_N_EPOCHS)
    for epoch in range(_N_EPOCHS):
        for member in range(n_members):
            objectives[epoch] += _diffuse_scores(scores[member], indicators[member], layers, alpha)
            graph = _build_neighbour_graph(np.hstack(list(scores[member][:, member])), n_neighbours)
            layers[member] = _build_layer(ensemble, member, graph)
    return csr_array(sum(layer.graph for layer in layers) / n_members), objectives


def rotate_embedding(embedding: Floats, first_row: int) -> Labels:
    """Discretize an embedding with unit rows by spectral rotation (Yu and Shi), starting from `first_row`."""
    k = embedding.shape[1]
    axes = [embedding[first_row]]
    overlaps = np.zeros(len(embedding))
    for _ in range(k - 1):
        overlaps += np.abs(embedding @ axes[-1])
        axes.append(embedding[overlaps.argmin()])
    labels = (embedding @ np.transpose(axes)).argmax(axis=1)
    for _ in range(_MAX_ROTATION_ITERATIONS - 1):
        left, _, right = np.linalg.svd(sum_by_group(embedding, labels, k))
        previous, labels = labels, (embedding @ (left @ right).T).argmax(axis=1)
        if np.array_equal(labels, previous):
            break
    return labels


def _build_layer(ensemble: Ensemble, member: int, graph: csr_array | None) -> _Layer:
    """Build the layer of `member` from its nearest-neighbour `graph`, or with None from its clusters."""
    n_rows, n_members = ensemble.labels.shape
    n_vertices = n_members * n_rows
    objects = np.arange(n_rows)
    links = [n_vertices + objects]  # columns of B, in the operator
    if graph is None:
        links.append(n_vertices + n_rows + ensemble.cluster_ids[:, member])
        degrees = ensemble.cluster_sizes[ensemble.cluster_ids[:, member]]
        graph = csr_array((n_rows, n_rows))
    else:
        degrees = graph.sum(axis=1)
    scale = (degrees + n_members - 1.0) ** -0.5
    sources = np.repeat(objects, np.diff(graph.indptr))
    graph = replace_csr_data(graph, graph.data * (scale[sources] * scale[graph.indices]))
    entries = [
        (graph.data, sources, member * n_rows + graph.indices.astype(np.int64)),
        (-(scale**2), objects, member * n_rows + objects),
        *((scale, objects, columns) for columns in links),
    ]
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    shape = n_rows, n_vertices + n_rows + ensemble.n_clusters
    return _Layer(graph, csr_array((values, (rows, columns)), shape))


def _diffuse_scores(scores: Floats, indicators: Floats, layers: list[_Layer], alpha: float) -> float:
    """Apply the Jacobi iterations F ← α N F + (1 − α) H to `scores`, of shape (n_panels, m, n, 4), in place.

    Return the diffusion objective at the input of the last iteration, whose product with N is then known.
    """
    operator = vstack([layer.operator for layer in layers], "csr")
    n_vertices, n_operand_rows = operator.shape
    gather = get_csr_arrays(operator[:, n_vertices:].T.tocsr())  # Bᵀ D
    operator.data *= alpha

    def diffuse_panel(panel: int) -> float:
        operand = np.empty((n_operand_rows, _PANEL_WIDTH))  # F above Bᵀ D F
        current = operand[:n_vertices].reshape(scores[panel].shape)
        current[:] = scores[panel]
        product = np.empty_like(current)
        restart = (1 - alpha) * indicators[panel]
        for iteration in range(1, _N_JACOBI_ITERATIONS + 1):
            _multiply_panel(gather, operand, operand[n_vertices:])
            _multiply_panel(get_csr_arrays(operator), operand, product.reshape(n_vertices, -1))
            np.add(product, restart, out=current if iteration < _N_JACOBI_ITERATIONS else scores[panel])
        smoothness = alpha * np.vdot(current, current) - np.vdot(current, product)
        current -= indicators[panel]
        return float(smoothness + (1 - alpha) * np.vdot(current, current))

    panels = range(len(scores))
    use_threads = n_vertices >= MIN_ROWS_FOR_THREADS
    return sum(map_in_threads(diffuse_panel, panels) if use_threads else map(diffuse_panel, panels))


@jit
def _multiply_panel(matrix: CsrArrays, panel: Floats, product: Floats) -> None:
    """Write `matrix @ panel` to `product`. On such short rows, SciPy takes 2.5 times as long per column."""
    indptr, indices, data = matrix
    for row in range(len(product)):
        first = second = third = fourth = 0.0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column, weight = np.uint64(indices[entry]), data[entry]
            first += weight * panel[column, 0]
            second += weight * panel[column, 1]
            third += weight * panel[column, 2]
            fourth += weight * panel[column, 3]
        product[row, 0], product[row, 1], product[row, 2], product[row, 3] = first, second, third, fourth


def _build_neighbour_graph(points: Floats, n_neighbours: int) -> csr_array:
    """Connect each point with its `n_neighbours` + 1 nearest, itself included, by their cosine similarity."""
    from scipy.spatial.distance import cdist

    n_rows = len(points)
    block_size = -(-_DISTANCES_PER_BLOCK // n_rows)
    # Bounds the rounded distances, so that the keys below fit int64.
    max_distance = np.iinfo(np.int64).max // (2 * n_rows)

    def search_block(start: int) -> Ints:
        distances = cdist(points[start : start + block_size], points, "sqeuclidean")
        distances *= 10.0**_DISTANCE_DECIMALS
        keys = np.minimum(np.rint(distances, out=distances), max_distance, out=distances).astype(np.int64)
        keys *= n_rows
        keys += np.arange(n_rows)  # a tie goes to the lowest index
        keys.partition(n_neighbours, axis=1)
        return keys[:, : n_neighbours + 1] % n_rows

    nearest = np.concatenate(map_in_threads(search_block, range(0, n_rows, block_size)))
    directions = points / np.linalg.norm(points, axis=1, keepdims=True)
    cosines = np.einsum("ic,ijc->ij", directions, directions[nearest])
    indptr = np.arange(n_rows + 1) * (n_neighbours + 1)
    directed = csr_array((cosines.ravel(), nearest.ravel(), indptr), (n_rows, n_rows))
    return directed.maximum(directed.T)
