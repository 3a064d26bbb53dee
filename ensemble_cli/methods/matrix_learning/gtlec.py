"""GTLEC: ensemble clustering by graph tensor learning."""

from functools import partial

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.diagnostics import Diagnostics, select_submatrix
from ensemble_cli.methods.matrix_learning.affinity import cluster_affinity
from ensemble_cli.methods.parameters import PositiveFloat
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats, Labels
from ensemble_cli.numerics.fantope import project_onto_fantope
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.tensor import TensorThresholder

# The ADMM penalty parameters of the authors' code: the initial μ and ρ, and the growth of both.
_INITIAL_SPARSE_PENALTY = 1e-5
_INITIAL_TENSOR_PENALTY = 0.01
_PENALTY_GROWTH = 3
# As in the authors' code.
_MAX_ITERATIONS = 32
# The authors' bound on the L1 norm of every row of the primal residuals.
_TOLERANCE = 1e-8
# As in the authors' code.
_KMEANS_N_INIT = 20
# Keeps the weight of a base clustering finite when S_l reproduces it exactly.
_MIN_MEMBER_ERROR = 1e-12


@register_method("gtlec", quadratic_bytes=90, quadratic_bytes_per_member=40, depends_on_row_order=True)
def gtlec(
    ensemble: Ensemble, k: int, *, seed: int, alpha: PositiveFloat = 0.05, beta: PositiveFloat = 7.0
) -> ConsensusResult:
    """Spectral clustering of sparse approximations of the base clusterings, coupled as a low-rank tensor.

    With A_l the 0/1 connectivity matrix of base clustering l and ‖·‖_T the tensor nuclear norm, GTLEC
    minimizes::

        Σ_l (w_l ‖A_l − S_l‖² + α ‖S_l‖₁) + β ‖(S_1, ..., S_m)‖_T,   w_l = 1 / (2 ‖A_l − S_l‖),

    over symmetric S_l with eigenvalues in [0, 1] and trace k. The affinity is the sum of the |S_l|.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        The number of clusters.
    seed : int
        The seed of the row order and of k-means.
    alpha : float > 0, default=0.05
        α, the weight of the sparsity penalty.
    beta : float > 0, default=7.0
        β, the weight of the low-rank penalty.

    Returns
    -------
    result : ConsensusResult
        The labels.

    Notes
    -----
    The tensor nuclear norm takes a Fourier transform along the row index, so on rows sorted by class the
    authors' program reads the classes from their order. We shuffle the rows first.

    The solver is the ADMM of the authors' code, and the defaults are those of their demo. For odd n, that
    code thresholds the highest frequency twice, and we once.

    Memory is 40 m n² bytes. Each of 20 to 32 iterations takes O(m n³).

    References
    ----------
    Chen, Lin, Wang, Xi and Huang (2023), "On regularizing multiple clusterings for ensemble clustering by
    graph tensor learning", ACM Multimedia, doi:10.1145/3581783.3612313.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="gtlec").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    affinity, objectives = compute_tensor_affinity(ensemble, k, alpha, beta)
    diagnostics = Diagnostics(lambda: objectives, partial(select_submatrix, affinity))
    return ConsensusResult(cluster_affinity(affinity, k, seed, _KMEANS_N_INIT), diagnostics=diagnostics)


def compute_tensor_affinity(ensemble: Ensemble, k: int, alpha: float, beta: float) -> tuple[Floats, Floats]:
    """Return W from the authors' ADMM, and the objective after each iteration.

    The constraints are S_l = Z_l, which has the L1 penalty, and S_l = G_l, which has the tensor nuclear norm.
    Their multipliers are Y_l and U_l.
    """
    n_rows, n_members = ensemble.labels.shape
    max_low_ranks = np.diff(ensemble.offsets) + k  # in the first iterations, S_l has about the rank of A_l
    thresholder = TensorThresholder(n_members, n_rows)
    low_rank = np.tile(np.eye(n_rows), (n_members, 1, 1))  # G
    tensor_duals = np.zeros_like(low_rank)  # U / ρ
    tensor_input = np.empty_like(low_rank)  # S + U / ρ
    # The last S + Y / μ. Its part within ± `sparse_threshold` is the updated Y / μ, and the rest is Z.
    sparse_input = low_rank.copy()
    sparse_threshold = 0.0
    member_weights = np.full(n_members, 1 / n_members)  # w
    sparse_penalty, tensor_penalty = _INITIAL_SPARSE_PENALTY, _INITIAL_TENSOR_PENALTY  # μ, ρ
    target = np.empty((n_rows, n_rows))
    objectives = []
    for _ in range(_MAX_ITERATIONS):
        previous_threshold, sparse_threshold = sparse_threshold, alpha / sparse_penalty
        objective = 0.0
        is_converged = True
        for member, labels in enumerate(np.ascontiguousarray(ensemble.labels.T)):
            _update_target(
                labels,
                low_rank[member],
                tensor_duals[member],
                sparse_input[member],
                previous_threshold,
                (2 * member_weights[member], sparse_penalty, tensor_penalty),
                target,
            )
            projection = project_onto_fantope(target, k, max_low_ranks[member])  # S_l
            np.add(projection, tensor_duals[member], out=tensor_input[member])
            error, sparse_norm, residual = _update_sparse_input(
                labels, projection, sparse_input[member], sparse_threshold
            )
            is_converged = is_converged and residual <= _TOLERANCE
            error = max(error, _MIN_MEMBER_ERROR)
            member_weights[member] = 1 / (2 * error)
            objective += error / 2 + alpha * sparse_norm

        objectives.append(objective + beta * thresholder.apply(tensor_input, beta / tensor_penalty, low_rank))
        tensor_input -= low_rank  # now the updated U / ρ, which differs from the last by S − G
        residuals = map(np.subtract, tensor_input, tensor_duals, strict=True)
        if is_converged and all(map(_is_within_tolerance, residuals)):
            break
        np.divide(tensor_input, _PENALTY_GROWTH, out=tensor_duals)
        sparse_penalty *= _PENALTY_GROWTH
        tensor_penalty *= _PENALTY_GROWTH
    affinity = np.zeros((n_rows, n_rows))
    for matrix in sparse_input:
        affinity += 2 * np.maximum(np.abs(matrix) - sparse_threshold, 0)  # |Z_l|, which is symmetric
    np.fill_diagonal(affinity, 0)
    return affinity, np.array(objectives)


@jit
def _update_target(
    labels: Labels,
    low_rank: Floats,
    tensor_dual: Floats,
    sparse_input: Floats,
    previous_threshold: float,
    weights: tuple[float, float, float],
    target: Floats,
) -> None:
    """Write the matrix whose projection is S_l to `target`, and replace `sparse_input` by Y_l / μ.

    That matrix is the mean of A_l, Z_l − Y_l / μ and the symmetric part of G_l − U_l / ρ, with `weights`.
    """
    total = weights[0] + weights[1] + weights[2]
    member_weight, sparse_weight, tensor_weight = weights[0] / total, weights[1] / total, weights[2] / total
    for i in range(len(labels)):
        for j in range(len(labels)):
            clipped = min(max(sparse_input[i, j], -previous_threshold), previous_threshold)
            sparse_dual = clipped / _PENALTY_GROWTH
            target[i, j] = (
                member_weight * (labels[i] == labels[j])
                + sparse_weight * (sparse_input[i, j] - clipped - sparse_dual)
                + tensor_weight * (low_rank[i, j] - tensor_dual[i, j])
            )
            sparse_input[i, j] = sparse_dual
    for i in range(len(labels)):
        for j in range(i):
            target[i, j] = target[j, i] = (target[i, j] + target[j, i]) / 2


@jit
def _update_sparse_input(
    labels: Labels, projection: Floats, sparse_input: Floats, threshold: float
) -> tuple[float, float, float]:
    """Add S_l to `sparse_input`. Return ‖A_l − S_l‖, ‖Z_l‖₁ and the largest L1 norm of a row of S_l − Z_l."""
    squared_error = sparse_norm = residual = 0.0
    for i in range(len(labels)):
        row_residual = 0.0
        for j in range(len(labels)):
            value = sparse_input[i, j] + projection[i, j]
            sparse_input[i, j] = value
            sparse = value - min(max(value, -threshold), threshold)
            squared_error += ((labels[i] == labels[j]) - projection[i, j]) ** 2
            sparse_norm += abs(sparse)
            row_residual += abs(projection[i, j] - sparse)
        residual = max(residual, row_residual)
    return np.sqrt(squared_error), sparse_norm, residual


def _is_within_tolerance(residual: Floats) -> bool:
    """Return whether each row of a primal residual meets the stopping criterion."""
    return bool(np.linalg.norm(residual, np.inf) <= _TOLERANCE)
