"""AWEC: ensemble clustering with adaptive high-order topological weights."""

from functools import partial
from typing import Literal

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.diagnostics import Diagnostics, select_submatrix
from ensemble_cli.methods.matrix_learning.affinity import cluster_affinity
from ensemble_cli.methods.parameters import PositiveFloat
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats, normalize_rows
from ensemble_cli.numerics.graphs.laplacian import compute_lowest_eigenpairs
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.linkage import agglomerate
from ensemble_cli.numerics.simplex import project_row_onto_simplex

# The authors' outer ADMM penalty parameter μ: its initial value and its growth.
_INITIAL_PENALTY = 0.1
_PENALTY_GROWTH = 1.2
# The authors' divisor in the update of C. It is 4 + 2 μ for the initial μ, and does not grow with μ.
_DENOISING_DIVISOR = 4.2
# The authors allow 100 iterations, but with that divisor the updates diverge from about here on.
_MAX_ITERATIONS = 20
# The authors' bound on every entry of the primal residuals.
_TOLERANCE = 0.01
# The authors' weight of the term that pushes Z towards k components.
_RANK_PENALTY = 1.1
# The authors' inner iterations for Z: their number, and the initial value and growth of their penalty y.
_N_INNER_ITERATIONS = 10
_INITIAL_INNER_PENALTY = 10.0
_INNER_PENALTY_GROWTH = 1.5
# Empirical. Enough columns of Z for an efficient matrix product, and few enough to stay in the cache.
_COLUMNS_PER_BLOCK = 200
# Empirical. With a larger fraction of non-zero entries in Z, a dense product is faster than a sparse one.
_MAX_SPARSE_DENSITY = 0.15
# The centred matrix is rounded to these decimals, so that rounding error does not decide exact ties.
_RANKING_DECIMALS = 10
# The floor under a row sum, as in the authors' code.
_MIN_DEGREE = 1e-10
# The authors' cut-off for the singular values of Z, relative to the largest.
_MIN_RELATIVE_SINGULAR_VALUE = 1e-4
# The authors use one initialization.
_KMEANS_N_INIT = 10


@register_method("awec", quadratic_bytes=200, depends_on_row_order=True)
def awec(
    ensemble: Ensemble,
    k: int,
    *,
    seed: int,
    lam: PositiveFloat = 0.1,
    gamma: PositiveFloat = 50.0,
    variant: Literal["spectral", "average"] = "spectral",
) -> ConsensusResult:
    """An affinity learned from the co-association matrix, denoised towards its high-order neighbour graphs.

    The co-association matrix is split as A = C + E. With A₁ and A₂ its first- and second-order
    nearest-neighbour graphs and L the Laplacian of C, the penalties on C, E and the affinity Z are::

        the distance of C from w₁ A₁ + w₂ A₂,   (λ / 2) ‖E‖²,   tr(Zᵀ L Z),   γ ‖Z − I‖²,

    and one that pushes Z towards k connected components. The weights w₁ and w₂ are learned too.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        The number of clusters.
    seed : int
        The seed of the row order and of k-means.
    lam : float > 0, default=0.1
        λ. A larger value keeps C closer to A. From about 0.5 on, the solver diverges.
    gamma : float > 0, default=50.0
        γ. A larger value smooths Z less.
    variant : {"spectral", "average"}, default="spectral"
        Spectral clustering (AWEC-S), or average linkage on Z (AWEC-H).

    Returns
    -------
    result : ConsensusResult
        The labels. They are marked as unreliable if the solver does not converge.

    Notes
    -----
    The updates follow the authors' code, and are not an exact minimizer of those penalties. The result is
    sensitive to `lam` and `gamma`, which the authors tune. The defaults are ours, and were chosen after
    seeing scores on Iris and Wine. The initialization singles out the first k rows, so we shuffle the rows.

    Memory is O(n²). Each of about 8 iterations takes up to 20 products of n × n matrices.

    References
    ----------
    Xu, Li and Duan (2024), "Enhancing ensemble clustering with adaptive high-order topological weights",
    AAAI, doi:10.1609/aaai.v38i14.29552.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="awec").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    affinity, residuals = learn_affinity(ensemble, k, lam, gamma)
    if variant == "average":
        labels = agglomerate(affinity, k)
    else:
        labels = cluster_affinity(_sharpen_affinity(affinity), k, seed, _KMEANS_N_INIT)
    reason = None
    if residuals[-1] >= _TOLERANCE:
        reason = f"the solver diverged with lam = {lam:g}. Decrease lam; its authors use 0.01 to 0.2."
    diagnostics = Diagnostics(lambda: residuals, partial(select_submatrix, affinity), "ADMM residual")
    return ConsensusResult(labels, unreliable_reason=reason, diagnostics=diagnostics)


def learn_affinity(ensemble: Ensemble, k: int, lam: float, gamma: float) -> tuple[Floats, Floats]:
    """Return Z from the authors' ADMM, and the largest entry of the primal residuals after each iteration.

    The constraints are A = C + E, and C = F, whose entries are in [0, 1]. All matrices are symmetric.
    """
    n_rows = ensemble.n_objects
    coassociation = ensemble.coassociation()
    graphs = _build_neighbour_graphs(coassociation, k)  # A₁, A₂
    inverse_norms = 1 / np.maximum(np.einsum("oij,oij->o", graphs, graphs), _MIN_DEGREE)
    graph_weights = np.array([0.5, 0.5])  # w
    affinity: Floats = np.eye(n_rows)  # Z
    bounded = affinity  # F
    error = np.zeros_like(affinity)  # E
    error_dual, bound_dual = np.ones((2, n_rows, n_rows))  # Y₁, Y₂
    degrees = np.ones(n_rows)  # of C
    embedding: Floats = np.eye(n_rows, k)  # V
    penalty = _INITIAL_PENALTY
    residuals = []
    for _ in range(_MAX_ITERATIONS):
        scale = np.maximum(np.abs(degrees), _MIN_DEGREE) ** -0.5
        denoised = affinity @ affinity.T * np.outer(scale, scale)  # C
        denoised += penalty * (coassociation - error + bounded) + error_dual - bound_dual
        denoised += np.tensordot(2 * graph_weights, graphs, 1)
        denoised /= _DENOISING_DIVISOR
        degrees = denoised.sum(axis=0)
        error = (penalty * (coassociation - denoised) + error_dual) / (lam + penalty)
        bounded = (denoised + bound_dual / penalty).clip(0, 1)
        affinity = _solve_affinity(np.diag(degrees + gamma) - denoised, embedding, gamma)

        error_residual, bound_residual = coassociation - denoised - error, denoised - bounded
        residuals.append(max(np.abs(error_residual).max(), np.abs(bound_residual).max()))
        if residuals[-1] < _TOLERANCE:
            break
        error_dual += penalty * error_residual
        bound_dual += penalty * bound_residual
        del error_residual, bound_residual
        penalty *= _PENALTY_GROWTH
        graph_weights = np.tensordot(graphs, denoised) * inverse_norms
        graph_weights -= (graph_weights.sum() - 1) * inverse_norms / inverse_norms.sum()
        embedding = compute_lowest_eigenpairs(affinity, np.ones(n_rows, np.int64), k)[1]
    return affinity, np.array(residuals)


def _build_neighbour_graphs(coassociation: Floats, k: int) -> Floats:
    """Return the normalized first- and second-order neighbour graphs, stacked."""
    n_rows = len(coassociation)
    centred = _winsorize(coassociation, 4)
    centred /= centred[0, 0]  # the diagonal is constant
    means = centred.mean(axis=0)
    centred = (centred - means - means[:, None] + means.mean()).round(_RANKING_DECIMALS)
    np.fill_diagonal(centred, -np.inf)
    is_neighbour = _mark_largest_entries(centred, (n_rows + k) // (2 * k))
    first_order = _winsorize(coassociation * np.add(is_neighbour, is_neighbour.T, dtype=np.int8), 3)
    np.fill_diagonal(centred, 0)
    isolated = np.flatnonzero(~first_order.any(axis=1))
    first_order[isolated] = first_order.mean() * _mark_largest_entries(centred[isolated], 2)
    first_order = _normalize_graph(first_order)

    second_order = first_order.T @ first_order
    positive = second_order[second_order > 0]
    if len(positive) > 1:
        second_order[second_order < positive.mean() - positive.std(ddof=1) / 2] = 0
    return np.stack([first_order, _normalize_graph(second_order)])


def _winsorize(matrix: Floats, n_deviations: float) -> Floats:
    """Limit the entries to their mean ± `n_deviations` standard deviations."""
    mean, radius = matrix.mean(), n_deviations * matrix.std(ddof=1)
    return matrix.clip(mean - radius, mean + radius)


def _mark_largest_entries(matrix: Floats, count: int) -> np.ndarray:
    """Return a mask of the `count` largest entries of each row. A tie goes to the lowest index."""
    cutoffs = np.partition(matrix, -count, axis=1)[:, [-count]]
    is_larger, is_tied = matrix > cutoffs, matrix == cutoffs
    return is_larger | (is_tied & (is_tied.cumsum(axis=1) <= count - is_larger.sum(axis=1, keepdims=True)))


def _normalize_graph(graph: Floats) -> Floats:
    """Zero the diagonal of `graph` in place, and return D^(-1/2) `graph` D^(-1/2)."""
    np.fill_diagonal(graph, 0)
    scale = np.maximum(graph.sum(axis=1), _MIN_DEGREE) ** -0.5
    return graph * np.outer(scale, scale)


def _solve_affinity(system: Floats, embedding: Floats, gamma: float) -> Floats:
    """Return the symmetrized Z after the authors' inner iterations, for M = `system` and V = `embedding`.

    Those are, with R = 2 γ I − 1.1 × the squared distances in V, and from Z = 1 / n and U = 1::

        P = Z − (M Z + U) / y,   Z ← Π(P − (U + M P − R) / y),   y ← 1.5 y,   U ← U + y (Z − P)

    M P follows from M Z, M² Z and M U, so only Z is ever multiplied, and it is sparse in most iterations. The
    arrays hold the transposes, so that Π projects rows.
    """
    from scipy.spatial.distance import cdist

    n_rows = len(system)
    powers = np.stack([system, system @ system.T])  # M, M²
    affinity = np.empty_like(system)
    for start in range(0, n_rows, _COLUMNS_PER_BLOCK):  # the columns of Z are independent
        rows = slice(start, start + _COLUMNS_PER_BLOCK)
        linear_term = -_RANK_PENALTY * cdist(embedding[rows], embedding, "sqeuclidean")  # R
        np.fill_diagonal(linear_term[:, rows], 2 * gamma)
        # The constant vector is an eigenvector of M, with eigenvalue γ.
        block = np.full(linear_term.shape, 1 / n_rows)  # Z
        products = np.stack([gamma * block, gamma**2 * block])  # M Z, M² Z
        duals = np.stack([np.ones_like(block), np.full_like(block, gamma)])  # U, M U
        splits = np.stack([block, products[0]])  # P, M P. With P = Z, the first update of U has no effect
        for iteration in range(_N_INNER_ITERATIONS):
            if iteration and np.count_nonzero(block) < _MAX_SPARSE_DENSITY * block.size:
                _multiply_sparse_block(block, powers, products)
            elif iteration:
                np.matmul(block, powers, out=products)
            penalty = _INITIAL_INNER_PENALTY * _INNER_PENALTY_GROWTH**iteration
            _update_inner_variables(block, products, duals, splits, linear_term, penalty)
        affinity[rows] = block
    return (affinity + affinity.T) / 2


@jit
def _multiply_sparse_block(block: Floats, matrices: Floats, products: Floats) -> None:
    """Write `block @ matrices` to `products`, skipping the zeros of `block`."""
    for index in range(len(matrices)):
        matrix, product = matrices[index], products[index]
        product[:] = 0
        for inner in range(len(matrix)):
            for row in range(len(block)):
                weight = block[row, inner]
                if weight != 0:
                    for column in range(product.shape[1]):
                        product[row, column] += weight * matrix[inner, column]


@jit
def _update_inner_variables(
    block: Floats, products: Floats, duals: Floats, splits: Floats, linear_term: Floats, penalty: float
) -> None:
    """Update U, P and Z of `_solve_affinity` in that order, in one pass over each row."""
    multiplicities = np.ones(block.shape[1])
    for i in range(len(block)):
        z, mz, mmz, r = block[i], products[0, i], products[1, i], linear_term[i]
        u, mu, p, mp = duals[0, i], duals[1, i], splits[0, i], splits[1, i]
        for j in range(len(z)):
            u[j] += penalty * (z[j] - p[j])
            p[j] = z[j] - (mz[j] + u[j]) / penalty
        for j in range(len(z)):
            mu[j] += penalty * (mz[j] - mp[j])
            mp[j] = mz[j] - (mmz[j] + mu[j]) / penalty
        for j in range(len(z)):
            z[j] = p[j] - (u[j] + mp[j] - r[j]) / penalty
        project_row_onto_simplex(z, multiplicities)


def _sharpen_affinity(affinity: Floats) -> Floats:
    """Return AWEC-S's affinity: the fourth powers of the cosines between the rows of U √Σ, for Z = U Σ Vᵀ."""
    eigenvalues, eigenvectors = np.linalg.eigh(affinity)
    singular_values = np.abs(eigenvalues)
    is_kept = singular_values > _MIN_RELATIVE_SINGULAR_VALUE * singular_values.max()
    directions = normalize_rows(eigenvectors[:, is_kept] * np.sqrt(singular_values[is_kept]))
    return np.square(np.square(directions @ directions.T))
