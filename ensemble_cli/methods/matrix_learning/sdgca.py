"""SDGCA: similarity- and dissimilarity-guided co-association matrix construction."""

from typing import NamedTuple

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.coassociation.ecpcs import compute_propagated_similarity, extract_member_blocks
from ensemble_cli.methods.diagnostics import Diagnostics
from ensemble_cli.methods.matrix_learning.packed_matrices import (
    compute_weighted_coassociation,
    find_confident_pairs,
    get_confident_laplacian,
    get_packed_layout,
    select_packed_submatrix,
)
from ensemble_cli.methods.matrix_learning.sdgca_kernels import update_admm_variables
from ensemble_cli.methods.parameters import PositiveFloat
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.numerics.graphs.grouped_laplacian import GroupedLaplacian, PackedLayout
from ensemble_cli.numerics.linkage import agglomerate

# All these values are those of the authors' code.
# The length of the random walks between base clusters.
_N_WALK_STEPS = 20
# The nonzero entries of S₀ and D₀ lie between this and 1.
_MIN_CONSTRAINT_VALUE = 0.8
_MAX_ITERATIONS = 300
# On the Frobenius norms of the changes of S and D, and of their primal residuals.
_TOLERANCE = 1e-3
# The ADMM penalty μ starts at 1 and grows by this factor in each iteration, up to the maximum.
_PENALTY_GROWTH = 1.1
_MAX_PENALTY = 1e6


class GuidedMatrix(NamedTuple):
    """The result of SDGCA's ADMM."""

    packed: Floats  # W*
    squared_residuals: list[
        float
    ]  # max(‖ΔS‖², ‖ΔD‖², ‖S − F‖²) for each iteration, with F the projection of S


@register_method("sdgca", quadratic_bytes=75, on_microclusters=True)
def sdgca(
    ensemble: Ensemble,
    k: int,
    *,
    lam: PositiveFloat = 0.09,
    eta: PositiveFloat = 0.75,
    theta: PositiveFloat = 0.65,
) -> ConsensusResult:
    """Average linkage on a weighted co-association matrix, corrected by propagated pairwise constraints.

    In the weighted co-association matrix W, a cluster of entropy H in a base clustering with c clusters has
    the weight exp(−H / (λ m log₂ c)). High-confidence similar pairs S₀ (co-association at least `theta`) and
    dissimilar pairs D₀ (from random walks between base clusters) are propagated over the graph of the pairs
    with co-association at least `eta`. With L its Laplacian, S and D minimize::

        tr(S D) + tr(S L Sᵀ) + tr(D L Dᵀ),   S and D symmetric and in [0, 1],
                                             S = S₀ where S₀ > 0,  D = D₀ where D₀ > 0.

    With X = S − D, the corrected matrix W* is 1 − (1 − X)(1 − W) where X ≥ 0, and (1 + X) W elsewhere.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        The number of clusters.
    lam : float > 0, default=0.09
        λ. A smaller value discounts uncertain clusters more.
    eta : float > 0, default=0.75
        The smallest co-association of an edge. Above 1, W is not corrected, which the authors call NWCA.
    theta : float > 0, default=0.65
        The smallest co-association of a similar pair. Above 1, S₀ is zero. The authors set both `eta` and
        `theta` to 1.01 on some datasets.

    Returns
    -------
    result : ConsensusResult
        The labels.

    Notes
    -----
    The solver is the ADMM of the authors' code, and the defaults are those of their demo. For a base
    clustering with one cluster we replace log₂ c by 1.

    Memory is O(Ñ²) for Ñ microclusters. Each of at most 300 iterations solves two sparse linear systems with
    Ñ right-hand sides. A solve takes Ñ times the size of the LU factors, so its time grows from Ñ² towards Ñ³
    as the graph of high-confidence pairs gets denser. A higher `eta` makes that graph sparser.

    References
    ----------
    Zhang, Jia, Song and Wang (2025), IEEE TKDE, arXiv:2411.00904.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="sdgca").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    microclusters = ensemble.microclusters
    guided, squared_residuals = compute_guided_matrix(ensemble, lam, eta, theta)
    similarity = get_packed_layout(ensemble).unpack(guided, guided)
    labels = agglomerate(similarity, k, sizes=microclusters.sizes, overwrite=True)
    diagnostics = Diagnostics(
        lambda: np.sqrt(squared_residuals),
        lambda rows: select_packed_submatrix(ensemble, guided, rows),
        quantity="ADMM residual",
    )
    return ConsensusResult(labels[microclusters.assignment], diagnostics=diagnostics)


def compute_guided_matrix(ensemble: Ensemble, lam: float, eta: float, theta: float) -> GuidedMatrix:
    """Compute W* between the microclusters."""
    layout = get_packed_layout(ensemble)
    nwca = _compute_nwca(ensemble, lam)
    if eta > 1:
        return GuidedMatrix(nwca, [])
    d0 = ensemble.get_or_compute(
        "dissimilarity constraints", lambda: _compute_dissimilarity_constraints(ensemble, layout)
    )
    s0 = _rescale_similarity_constraints(nwca * find_confident_pairs(ensemble, theta), layout)
    s0[d0 > 0] = 0
    laplacian = get_confident_laplacian(ensemble, eta)
    similarity, dissimilarity, squared_residuals = _propagate_constraints(laplacian, layout, s0, d0)
    similarity.clip(0, 1, out=similarity)
    similarity -= dissimilarity.clip(0, 1, out=dissimilarity)
    correction = similarity.mean(axis=0)  # the mean of the two sides symmetrizes S − D
    guided = (nwca + correction * np.where(correction >= 0, 1 - nwca, nwca)).clip(0, 1)
    return GuidedMatrix(guided, squared_residuals)


def _compute_nwca(ensemble: Ensemble, lam: float) -> Floats:
    """Compute the packed W: the co-association matrix weighted by normalized cluster entropy."""
    max_entropy = np.log2(np.maximum(np.diff(ensemble.offsets), 2))[ensemble.cluster_member]
    uncertainty = ensemble.cluster_entropy / (lam * ensemble.n_members * max_entropy)
    # The shift by the minimum prevents underflow, and cancels in the rescaling.
    return compute_weighted_coassociation(ensemble, np.exp(uncertainty.min() - uncertainty), rescale=True)


def _compute_dissimilarity_constraints(ensemble: Ensemble, layout: PackedLayout) -> Floats:
    """Compute the packed D₀: 1 − the mean random-walk similarity of two objects' clusters, thresholded."""
    cluster_similarity = extract_member_blocks(
        ensemble, compute_propagated_similarity(ensemble, _N_WALK_STEPS)
    )
    incidence = ensemble.microclusters.incidence
    constraints = layout.multiply_symmetric(incidence, incidence @ cluster_similarity)
    constraints[layout.diagonal] = ensemble.n_members
    constraints /= -ensemble.n_members
    constraints += 1
    constraints[(constraints < _MIN_CONSTRAINT_VALUE) | (layout.multiplicities == 0)] = 0
    return constraints


def _rescale_similarity_constraints(values: Floats, layout: PackedLayout) -> Floats:
    """Convert the packed `values` to S₀ in place: min-max scale them, then map (0, 1] to (0.8, 1]."""
    # The maximum is the 1 on the diagonal.
    minimum = values.min(initial=1, where=layout.multiplicities > 0)
    if minimum < 1:
        values -= minimum
        values /= 1 - minimum
    is_constrained = values > 0
    values *= 1 - _MIN_CONSTRAINT_VALUE
    values += _MIN_CONSTRAINT_VALUE
    return np.multiply(values, is_constrained, out=values)


def _propagate_constraints(
    laplacian: GroupedLaplacian, layout: PackedLayout, s0: Floats, d0: Floats
) -> tuple[Floats, Floats, list[float]]:
    """Compute both packed sides of Sᵀ and Dᵀ by the authors' ADMM, and its squared residuals.

    Transposing the authors' updates moves (L + μ I)⁻¹ to the left, where `laplacian` can apply it. The loop
    starts after their first two solves, which give 0.
    """
    # `buffer` holds the matrix that was last replaced, and then the next right-hand side.
    s, d, buffer, s_dual, d_dual = (layout.allocate(2) for _ in range(5))
    penalty = 1.0
    s_change = 0.0
    squared_residuals = []
    for _ in range(_MAX_ITERATIONS - 1):
        next_penalty = min(_PENALTY_GROWTH * penalty, _MAX_PENALTY)
        d_change, s_residual = layout.sum_over_chunks(
            update_admm_variables, (s, s_dual, s0, d, buffer), penalty, next_penalty, True
        )
        squared_residuals.append(max(s_change, d_change, s_residual))
        if squared_residuals[-1] < _TOLERANCE**2:
            # D's residual costs a further pass, so it is measured only when all else has converged.
            _, d_residual = layout.sum_over_chunks(
                update_admm_variables, (d, d_dual, d0, s, buffer), penalty, next_penalty, False
            )
            if d_residual < _TOLERANCE**2:
                break
        solve = laplacian.factorize(next_penalty)
        solve(buffer)
        s, buffer = buffer, s
        s_change, _ = layout.sum_over_chunks(
            update_admm_variables, (d, d_dual, d0, s, buffer), penalty, next_penalty, True
        )
        solve(buffer)
        d, buffer = buffer, d
        penalty = next_penalty
    return s, d, squared_residuals
