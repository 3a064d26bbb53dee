"""EC-CMS: ensemble clustering by co-association matrix self-enhancement."""

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.coassociation.lwea import compute_eci
from ensemble_cli.methods.diagnostics import Diagnostics
from ensemble_cli.methods.matrix_learning.ec_cms_kernels import update_admm_variables
from ensemble_cli.methods.matrix_learning.packed_matrices import (
    compute_weighted_coassociation,
    find_confident_pairs,
    get_confident_laplacian,
    get_packed_layout,
    select_packed_submatrix,
)
from ensemble_cli.methods.parameters import PositiveFloat, PositiveFraction
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.numerics.graphs.grouped_laplacian import PackedLayout
from ensemble_cli.numerics.linkage import agglomerate

# LWEA's θ, as the authors' code fixes it.
_ECI_THETA = 0.4
# As in the authors' code.
_MAX_ITERATIONS = 100
# Y₂ can be 0 up to rounding error. Its relative change is then noise, which must not prevent convergence.
_ABSOLUTE_TOLERANCE = 1e-12


@register_method("ec-cms", quadratic_bytes=60, on_microclusters=True)
def ec_cms(
    ensemble: Ensemble, k: int, *, alpha: PositiveFraction = 0.75, lam: PositiveFloat = 0.01
) -> ConsensusResult:
    """Average linkage on LWEA's co-association matrix, smoothed along its high-confidence pairs.

    Let W be the locally weighted co-association matrix of LWEA, Ω the pairs whose co-association is at least
    `alpha`, and L the Laplacian of the co-association matrix on Ω. The enhanced matrix C minimizes::

        tr(Cᵀ L C) + (λ / 2) ‖W − C‖²,   C symmetric, 0 ≤ C ≤ 1, C = W on Ω.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        The number of clusters.
    alpha : float in (0, 1], default=0.75
        The smallest co-association of a high-confidence pair.
    lam : float > 0, default=0.01
        λ. A larger value keeps C closer to W.

    Returns
    -------
    result : ConsensusResult
        The labels.

    Notes
    -----
    The solver is the ADMM of the authors' code, and the defaults are those of their demo. It stops at a
    relative change of 0.01, where C is not yet symmetric. The authors read one triangle of C; we use
    (C + Cᵀ) / 2, so that the order of the objects does not matter.

    Memory is O(Ñ²) for Ñ microclusters. Each of at most 100 iterations solves one sparse linear system with
    Ñ right-hand sides. A solve takes Ñ times the size of the LU factors, so its time grows from Ñ² towards Ñ³
    as the graph of high-confidence pairs gets denser. A higher `alpha` makes that graph sparser.

    References
    ----------
    Jia, Tao, Wang and Wang (2023), IEEE Transactions on Neural Networks and Learning Systems.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="ec-cms").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    microclusters = ensemble.microclusters
    symmetrized = compute_enhanced_matrix(ensemble, alpha, lam).mean(axis=0)
    similarity = get_packed_layout(ensemble).unpack(symmetrized, symmetrized)
    labels = agglomerate(similarity, k, sizes=microclusters.sizes, overwrite=True)

    def compute_objectives() -> Floats:
        objectives: list[float] = []
        compute_enhanced_matrix(ensemble, alpha, lam, objectives)
        return np.array(objectives)

    diagnostics = Diagnostics(
        compute_objectives,
        lambda rows: select_packed_submatrix(ensemble, symmetrized, rows),
        is_expensive=True,
    )
    return ConsensusResult(labels[microclusters.assignment], diagnostics=diagnostics)


def compute_enhanced_matrix(
    ensemble: Ensemble, alpha: float, lam: float, objectives: list[float] | None = None
) -> Floats:
    """Compute both packed sides of C by the authors' ADMM, with both penalty parameters at 1.

    If `objectives` is given, the objective at each iterate C is appended to it.
    """
    layout = get_packed_layout(ensemble)
    coassociation = ensemble.get_or_compute(
        "packed LWEA matrix",
        lambda: compute_weighted_coassociation(ensemble, compute_eci(ensemble, _ECI_THETA)),
    )
    is_free = ~find_confident_pairs(ensemble, alpha)
    is_free[layout.diagonal] = True
    solve = get_confident_laplacian(ensemble, alpha).factorize(1.0)

    # `current` holds the right-hand side before each solve, and C after it.
    current = layout.allocate(2, coassociation)
    previous = layout.allocate(2, 0.0)
    first_dual = layout.allocate(2, coassociation)
    unprojected = layout.allocate(2, 0.0)
    right_hand_side = np.empty(0 if objectives is None else current.shape)
    squared_tolerance = _ABSOLUTE_TOLERANCE**2 * ensemble.n_objects
    for _ in range(_MAX_ITERATIONS):
        if objectives is None:
            solve(current)
        else:
            np.copyto(right_hand_side, current)
            solve(current)
            objectives.append(_compute_objective(layout, current, right_hand_side, coassociation, lam))
        matrices = current, previous, first_dual, unprojected, coassociation, is_free.view(np.uint8)
        excess_changes = layout.sum_over_chunks(update_admm_variables, matrices, lam)
        current, previous = previous, current
        if excess_changes.max() <= squared_tolerance:
            break
    return previous


def _compute_objective(
    layout: PackedLayout, enhanced: Floats, right_hand_side: Floats, coassociation: Floats, lam: float
) -> float:
    """Compute tr(Cᵀ L C) + (λ / 2) ‖W − C‖² for the C that solves (L + I) C = `right_hand_side`.

    `right_hand_side` is overwritten: first with L C, and then with W − C.
    """
    work = np.subtract(right_hand_side, enhanced, out=right_hand_side)
    smoothness = np.einsum("i,si,si", layout.multiplicities, enhanced, work)
    np.subtract(coassociation, enhanced, out=work)
    return float(smoothness + lam / 2 * np.einsum("i,si,si", layout.multiplicities, work, work))
