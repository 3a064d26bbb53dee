"""LTA: clustering ensemble by low-rank tensor approximation."""

from typing import Literal

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.diagnostics import Diagnostics, select_submatrix
from ensemble_cli.methods.matrix_learning.affinity import cluster_affinity
from ensemble_cli.methods.parameters import PositiveFloat
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.linkage import agglomerate
from ensemble_cli.numerics.tensor import SlicePairThresholder

# The default λ from 150 rows on. The authors' 0.002 removes all structure from a few hundred rows.
_DEFAULT_LAMBDA = 0.02
# With fewer rows the default is this over n, because the singular values that λ must retain grow with n.
_MIN_LAMBDA_TIMES_ROWS = 3.0
# The ADMM penalty parameter μ of the authors' code: its initial value, its growth and its limit.
_INITIAL_PENALTY = 1e-4
_PENALTY_GROWTH = 1.1
_MAX_PENALTY = 1e10
# As in the authors' code.
_MAX_ITERATIONS = 500
# The authors' bound on every entry of the primal residuals.
_TOLERANCE = 1e-8
# As in the authors' code.
_KMEANS_N_INIT = 20
# A column of Q with a smaller range is constant.
_CONSTANT_COLUMN_TOLERANCE = 1e-6


@register_method("lta", quadratic_bytes=90, depends_on_row_order=True)
def lta(
    ensemble: Ensemble,
    k: int,
    *,
    seed: int,
    lam: PositiveFloat | None = None,
    variant: Literal["spectral", "average"] = "spectral",
) -> ConsensusResult:
    """A co-association matrix refined by a low-rank approximation of its tensor with the unanimous pairs.

    With A the co-association matrix and ‖·‖_T the tensor nuclear norm, LTA minimizes::

        ‖(P, Q)‖_T + λ ‖A − Q‖²,   P and Q symmetric with entries in [0, 1], P = 1 wherever A = 1,

    and clusters Q.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        The number of clusters.
    seed : int
        The seed of the row order and of k-means.
    lam : float > 0, optional
        λ. A larger value keeps Q closer to A. The default is max(0.02, 3 / n). It is ours, and was chosen
        after seeing scores on Iris and Wine, where the authors' 0.002 fails.
    variant : {"spectral", "average"}, default="spectral"
        Spectral clustering of Q (LTA-SC), or average linkage (LTA-AL).

    Returns
    -------
    result : ConsensusResult
        The labels. They are marked as unreliable if `lam` is so small that the columns of Q are constant.

    Notes
    -----
    The tensor nuclear norm takes a Fourier transform along the row index, so on rows sorted by class the
    authors' program reads the classes from their order. We shuffle the rows first.

    The solver is the ADMM of the authors' code. For odd n, that code thresholds the highest frequency twice,
    and we once.

    Memory is O(n²). Each of 100 to 200 iterations takes O(n² log n).

    References
    ----------
    Jia, Liu, Hou and Zhang (2021), "Clustering ensemble meets low-rank tensor approximation", AAAI,
    doi:10.1609/aaai.v35i9.16972.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="lta").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    lam = lam or max(_DEFAULT_LAMBDA, _MIN_LAMBDA_TIMES_ROWS / ensemble.n_objects)
    refined, objectives = compute_refined_matrix(ensemble, lam)
    similarity = (refined + refined.T) / 2
    diagnostics = Diagnostics(lambda: objectives, lambda rows: select_submatrix(similarity, rows))
    if np.ptp(refined, axis=0).max() < _CONSTANT_COLUMN_TOLERANCE:
        reason = f"with lam = {lam:g}, the low-rank approximation is the same for all rows. Increase lam."
        labels = np.zeros(ensemble.n_objects, np.int32)
        return ConsensusResult(labels, unreliable_reason=reason, diagnostics=diagnostics)
    if variant == "average":
        return ConsensusResult(agglomerate(similarity, k), diagnostics=diagnostics)
    return ConsensusResult(cluster_affinity(similarity, k, seed, _KMEANS_N_INIT), diagnostics=diagnostics)


def compute_refined_matrix(ensemble: Ensemble, lam: float) -> tuple[Floats, Floats]:
    """Return Q from the authors' ADMM, and the objective ‖(P, Q)‖_T + λ ‖E‖² after each iteration.

    The constraints are (P, Q) = (B, C), which are symmetric and bounded, and Q + E = A. The multiplier of the
    second always equals −2 λ E, so it is not stored. The arrays hold the transposes, because the thresholder
    transforms along the column index.
    """
    n_rows = ensemble.n_objects
    coassociation = ensemble.coassociation()
    thresholder = SlicePairThresholder(n_rows)
    low_rank = np.empty((2, n_rows, n_rows))  # (P, Q)
    target = np.stack([np.zeros_like(coassociation), coassociation / 2])  # the input of the next t-SVT
    duals = np.zeros_like(low_rank)  # (Y₁, Y₃) / μ
    error = np.zeros_like(coassociation)  # E
    penalty = _INITIAL_PENALTY
    objectives = []
    for _ in range(_MAX_ITERATIONS):
        nuclear_norm = thresholder.apply(target, 1 / penalty, out=low_rank)
        next_penalty = min(_PENALTY_GROWTH * penalty, _MAX_PENALTY)
        duals += low_rank
        np.add(duals, duals.mT, out=target)
        residual = _update_admm_variables(
            coassociation, low_rank, target, duals, error, lam, penalty, next_penalty
        )
        objectives.append(nuclear_norm + lam * np.vdot(error, error))
        if residual < _TOLERANCE:
            break
        penalty = next_penalty
    return low_rank[1].T, np.array(objectives)


@jit
def _update_admm_variables(
    coassociation: Floats,
    low_rank: Floats,
    target: Floats,
    duals: Floats,
    error: Floats,
    lam: float,
    penalty: float,
    next_penalty: float,
) -> float:
    """Update E, (B, C) and the multipliers in one pass, and return the largest entry of the primal residuals.

    `duals` holds (P, Q) + (Y₁, Y₃) / μ, and `target` its sum with its transpose. They receive the scaled
    multipliers and the input of the t-SVT for `next_penalty`.
    """
    step_size = penalty / (2 * lam + penalty)
    dual_scale = penalty / next_penalty
    error_scale = 1 - 2 * lam / next_penalty
    residual = 0.0
    for i in range(len(error)):
        for j in range(len(error)):
            a, p, q = coassociation[i, j], low_rank[0, i, j], low_rank[1, i, j]
            b = 1.0 if a == 1 else min(max(target[0, i, j] / 2, 0.0), 1.0)
            c = min(max(target[1, i, j] / 2, 0.0), 1.0)
            e = error[i, j] + step_size * (a - q - error[i, j])
            error[i, j] = e
            residual = max(residual, max(abs(p - b), abs(q + e - a), abs(q - c)))
            duals[0, i, j] = (duals[0, i, j] - b) * dual_scale
            duals[1, i, j] = (duals[1, i, j] - c) * dual_scale
            target[0, i, j] = b - duals[0, i, j]
            target[1, i, j] = (c - duals[1, i, j] + a - error_scale * e) / 2
    return residual
