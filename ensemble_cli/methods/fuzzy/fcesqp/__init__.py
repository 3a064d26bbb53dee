"""FCESQP: consensus fuzzy clustering by sequential quadratic programming.

Equation and table numbers are those of the paper.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist, squareform
from scipy.special import entr

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.diagnostics import Diagnostics
from ensemble_cli.methods.fuzzy.fcesqp.initialization import fit_memberships
from ensemble_cli.methods.fuzzy.fcesqp.simplex_sqp import MatrixOperator, Solution
from ensemble_cli.methods.parameters import PositiveFloat
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.cooccurrence import compute_cooccurrence
from ensemble_cli.numerics.memory import require_memory
from ensemble_cli.numerics.simd.sparse import multiply_csr_dense

# Empirical. The number of objects in one call of `pdist`.
_DISTANCE_CHUNK_SIZE = 512


@register_method("fcesqp", fuzzy=True)
def fcesqp(
    ensemble: Ensemble,
    k: int,
    *,
    seed: int,
    phi: PositiveFloat = 0.4,
    composition: Literal["product", "minmax"] = "product",
) -> ConsensusResult:
    """Fuzzy memberships P whose P Pᵀ is closest to a dependability-weighted fuzzy co-association matrix.

    The ensemble matrix E has a column of memberships for each cluster of the m base clusterings. For two
    clusters C and C' whose columns have the city-block distance δ, Algorithm 2 computes::

        a(C, C') = (n − δ) / (n + δ), the acceptability                                  (Eq. 10)
        p(C, C') = a(C, C') / Σ a(C, ·) over the base clustering of C'                   (Eq. 12)
        UnR(C)   = Σ over the other base clusterings of the mean of −p ln p              (Eq. 11 and 13)
        DDCI(C)  = exp(−UnR(C) / (m φ)), the dependability                               (Eq. 14)
        WFCo     = E diag(DDCI) Eᵀ / m                                                   (Eq. 17)

    P then minimizes ‖WFCo − P Pᵀ‖² (Eq. 18) with each row on the probability simplex.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings, hard or fuzzy.
    k : int
        The number of clusters.
    seed : int
        The seed of the solver's initialization.
    phi : float > 0, default=0.4
        φ. A smaller value discounts undependable clusters more.
    composition : {"product", "minmax"}, default="product"
        The meaning of inf and sup in Eq. 17. "product" takes products and sums, which reproduces Table 8.
        "minmax" takes minima and maxima, as printed.

    Returns
    -------
    result : ConsensusResult
        The n_objects × k memberships P, and their hardening as labels. It is flagged ``unconverged`` if the
        solver does not reach a KKT residual of 1e-6, or of 1e-3 above 5,000 objects.

    Notes
    -----
    We read Eq. 10 as a ratio of sums and Eq. 11 with natural logarithms, as Tables 3 and 5 require. The
    objective is invariant to rotations of P about the all-ones direction, so the solver starts from a
    spectral solution that is rotated to be nearly crisp.

    Memory is linear in the number of objects for "product" and quadratic for "minmax". It is quadratic in
    the number of base clusters.

    References
    ----------
    "Consensus fuzzy clustering by sequential quadratic programming approach", Journal of Intelligent & Fuzzy
    Systems, doi:10.3233/JIFS-201950.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="fcesqp").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    build_wfco = build_product_wfco if composition == "product" else build_minmax_wfco
    cluster_weights = compute_dependability(ensemble, phi)
    wfco = build_wfco(ensemble, cluster_weights)
    solution = fit_memberships(wfco, ensemble.n_objects, k, seed)
    flags = {}
    if not solution.converged:
        flags["unconverged"] = f"the solver stopped at a KKT residual of {solution.kkt_residual:.1e}."
    memberships = solution.memberships
    if not ensemble.is_fuzzy:
        # Rounding errors must not give different labels to the objects of a microcluster.
        microclusters = ensemble.microclusters
        memberships = memberships[microclusters.representatives[microclusters.assignment]]
    diagnostics = _build_diagnostics(ensemble, cluster_weights, composition, solution)
    return ConsensusResult(memberships.argmax(axis=1), memberships, flags, diagnostics=diagnostics)


def _build_diagnostics(
    ensemble: Ensemble, cluster_weights: Floats, composition: str, solution: Solution
) -> Diagnostics:
    """Provide WFCo, and the objective of Eq. 18 along the path that led to `solution`."""
    is_product = composition == "product"
    compute_wfco = _compute_product_wfco if is_product else _compute_minmax_wfco

    def compute_objectives() -> Floats:
        if is_product:
            squared_norm = _compute_product_squared_norm(ensemble, cluster_weights)
        else:
            wfco = compute_wfco(ensemble, cluster_weights, np.arange(ensemble.n_objects))
            squared_norm = float(np.vdot(wfco, wfco))
        total_changes = np.cumsum([0.0, *solution.objective_changes])
        return squared_norm + solution.objective + (total_changes - total_changes[-1])

    return Diagnostics(
        compute_objectives,
        lambda rows: compute_wfco(ensemble, cluster_weights, rows),
        first_iteration=0,
        is_expensive=not is_product,
    )


class EnsembleMatrix(NamedTuple):
    """The n × c matrix E of Eq. 7: the columns of the hard base clusterings, then those of the fuzzy ones."""

    hard: csr_array
    fuzzy: Floats
    column_member: Ints  # for each column, the index of its base clustering


def get_ensemble_matrix(ensemble: Ensemble) -> EnsembleMatrix:
    """Return the cached ensemble matrix E. Its column order is that of all arrays over base clusters here."""

    def build_matrix() -> EnsembleMatrix:
        fuzzy_members = {
            member: memberships
            for member, memberships in enumerate(ensemble.fuzzy_memberships)
            if memberships is not None
        }
        is_hard = ~np.isin(ensemble.cluster_member, list(fuzzy_members))
        fuzzy_column_members = [np.full(matrix.shape[1], member) for member, matrix in fuzzy_members.items()]
        return EnsembleMatrix(
            hard=ensemble.incidence[:, is_hard] if fuzzy_members else ensemble.incidence,
            fuzzy=np.hstack([np.empty((ensemble.n_objects, 0)), *fuzzy_members.values()]),
            column_member=np.concatenate([ensemble.cluster_member[is_hard], *fuzzy_column_members]),
        )

    return ensemble.get_or_compute("ensemble matrix", build_matrix)


def compute_acceptability(ensemble: Ensemble) -> Floats:
    """Compute Eq. 10 as a ratio of sums, c × c: (n − δ) / (n + δ) for columns at city-block distance δ."""
    hard, fuzzy, column_member = get_ensemble_matrix(ensemble)
    n = ensemble.n_objects
    n_columns = len(column_member)
    n_hard = hard.shape[1]
    require_memory(32.0 * n_columns**2, f"the acceptabilities of {n_columns:,} base clusters")
    # For x in {0, 1} and y in [0, 1], |x − y| = x + y − 2 x y.
    inner_products = np.hstack([compute_cooccurrence(hard, np.ones(n)), hard.T @ fuzzy])
    column_sums = np.concatenate([inner_products.diagonal(), fuzzy.sum(axis=0)])
    distances = np.zeros((n_columns, n_columns))
    distances[:n_hard] = column_sums[:n_hard, None] + column_sums - 2 * inner_products
    distances[n_hard:, :n_hard] = distances[:n_hard, n_hard:].T
    if fuzzy.shape[1]:
        for start in range(0, n, _DISTANCE_CHUNK_SIZE):
            chunk = fuzzy[start : start + _DISTANCE_CHUNK_SIZE]
            distances[n_hard:, n_hard:] += squareform(pdist(chunk.T.copy(), "cityblock"))
    return np.maximum(n - distances, 0) / (n + distances)


def compute_normalized_acceptability(ensemble: Ensemble) -> Floats:
    """Compute Eq. 12, c × c. A row sums to 1 over each other base clustering, and is 0 over its own."""
    column_member = get_ensemble_matrix(ensemble).column_member
    acceptability = compute_acceptability(ensemble)
    acceptability[column_member[:, None] == column_member] = 0
    member_sums = acceptability @ np.eye(ensemble.n_members)[column_member]
    return acceptability / np.where(member_sums > 0, member_sums, 1)[:, column_member]


def compute_dependability(ensemble: Ensemble, phi: float) -> Floats:
    """Compute the DDCI of Eq. 14 for each base cluster, with natural logarithms in Eq. 11 as in Table 5."""
    column_member = get_ensemble_matrix(ensemble).column_member
    cluster_counts = np.bincount(column_member)[column_member]
    undependability = entr(compute_normalized_acceptability(ensemble)) @ (1 / cluster_counts)
    return np.exp(-undependability / (ensemble.n_members * phi))


def build_product_wfco(ensemble: Ensemble, cluster_weights: Floats) -> MatrixOperator:
    """Build the multiplication by WFCo = E diag(cluster_weights) Eᵀ / m, without forming that matrix."""
    hard, fuzzy, _ = get_ensemble_matrix(ensemble)
    hard_weights, fuzzy_weights = np.split(cluster_weights[:, None] / ensemble.n_members, [hard.shape[1]])

    def multiply_wfco(block: Floats) -> Floats:
        product = multiply_csr_dense(hard, hard_weights * (hard.T @ block))
        if fuzzy.shape[1]:
            product += fuzzy @ (fuzzy_weights * (fuzzy.T @ block))
        return product

    return multiply_wfco


def build_minmax_wfco(ensemble: Ensemble, cluster_weights: Floats) -> MatrixOperator:
    """Build the multiplication by the dense WFCo, the mean over the members of max_t w_t min(U_it, U_jt)."""
    return _compute_minmax_wfco(ensemble, cluster_weights, np.arange(ensemble.n_objects)).dot


def _compute_product_wfco(ensemble: Ensemble, cluster_weights: Floats, rows: Ints) -> Floats:
    """Compute E diag(cluster_weights) Eᵀ / m between the objects `rows`."""
    hard, fuzzy, _ = get_ensemble_matrix(ensemble)
    matrix = np.hstack([hard[rows].toarray(), fuzzy[rows]])
    return matrix * cluster_weights @ matrix.T / ensemble.n_members


def _compute_product_squared_norm(ensemble: Ensemble, cluster_weights: Floats) -> float:
    """Compute ‖E diag(cluster_weights) Eᵀ / m‖² from the c × c matrix EᵀE."""
    hard, fuzzy, _ = get_ensemble_matrix(ensemble)
    mixed = hard.T @ fuzzy
    gram = np.block([[compute_cooccurrence(hard, np.ones(len(fuzzy))), mixed], [mixed.T, fuzzy.T @ fuzzy]])
    return float(cluster_weights @ gram**2 @ cluster_weights) / ensemble.n_members**2


def _compute_minmax_wfco(ensemble: Ensemble, cluster_weights: Floats, rows: Ints) -> Floats:
    """Compute the WFCo of `build_minmax_wfco` between the objects `rows`."""
    n = len(rows)
    column_member = get_ensemble_matrix(ensemble).column_member
    require_memory(24.0 * n**2, f"{n:,} × {n:,} matrices")
    wfco = np.zeros((n, n))
    for member in range(ensemble.n_members):
        maximum = np.zeros((n, n))
        for column in (ensemble.memberships(member)[rows] * cluster_weights[column_member == member]).T:
            np.maximum(maximum, np.minimum.outer(column, column), out=maximum)
        wfco += maximum / ensemble.n_members
    return wfco
