"""Balanced, adaptively weighted ensemble clustering (CDEC; Zhang et al., 2025)."""

from typing import NamedTuple

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.diagnostics import Diagnostics, compute_coassociation_submatrix
from ensemble_cli.methods.median_partition.kcc import (
    find_majority_labels,
    get_transposed_incidence,
    kcc,
    require_table_memory,
)
from ensemble_cli.methods.parameters import NonNegativeFloat, PositiveFloat
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.numerics.groups import sum_by_group
from ensemble_cli.numerics.hartigan import count_labels_by_row, run_hartigan
from ensemble_cli.numerics.kmeans import run_kmeans
from ensemble_cli.numerics.memory import require_memory
from ensemble_cli.numerics.rows import replace_csr_data

# The iteration limit of the authors' code.
_MAX_ITERATIONS = 50
# The change of the objective below which the authors' code stops.
_TOLERANCE = 1e-5
# Two matrices of float64: the overlaps of the base clusters, and their squares.
_BYTES_PER_CLUSTER_PAIR = 16
# Bounds the condition number of the quadratic programme if members are identical and `gamma` is tiny.
_MIN_RELATIVE_RIDGE = 1e-12


class CdecRun(NamedTuple):
    """A local optimum of CDEC's objective."""

    labels: Labels  # (n,), in the order in which the objects were visited
    member_weights: Floats  # (m,)
    objectives: Floats  # after each iteration


@register_method("cdec")
def cdec(
    ensemble: Ensemble, k: int, *, seed: int, lam: NonNegativeFloat = 1e-4, gamma: PositiveFloat = 0.1
) -> ConsensusResult:
    """CDEC: learns weights for the base clusterings, and a partition with a penalty on unequal cluster sizes.

    Entry (i, j) of a partition's matrix P is 1 / (cluster size) if it joins objects i and j, and else 0. The
    consensus z and the weights α, which lie on the simplex, minimize::

        ‖sum over the base clusterings p of α(p) P(p) - P(z)‖² + lam Σ (cluster size)² + gamma ‖α‖²

    Coordinate descent on z alternates with a quadratic programme for α. z starts from one k-means run on the
    features or, without features, from `kcc`. For m base clusterings with c clusters in all, a pass takes
    O(n m k) time, and memory is O(n (m + k) + c²).

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        Number of consensus clusters.
    seed : int
        Seed of the initialization, and of the order in which the objects are visited.
    lam : float, default=1e-4
        Weight of the balance penalty. That grows as n² while the first term is bounded, so on thousands of
        objects the default gives clusters of nearly equal size. 0 removes it.
    gamma : float, default=0.1
        Weight of the penalty on unequal α.

    Returns
    -------
    result : ConsensusResult
        The labels. If the balance penalty separates identical objects, they all get their majority label.

    References
    ----------
    Zhang, Wu, Chen, He, Wang, Wang and Nie (2025), "Towards balance adaptive weighted ensemble clustering",
    IEEE TCSVT, doi:10.1109/TCSVT.2025.3531199.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="cdec").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    require_table_memory(ensemble, k)
    require_memory(
        _BYTES_PER_CLUSTER_PAIR * ensemble.n_clusters**2,
        f"the overlaps of {ensemble.n_clusters:,} base clusters",
    )
    if ensemble.feature_cache is None:
        initial_labels = kcc(ensemble, k, seed=seed).labels
    else:
        initial_labels = run_kmeans(ensemble.feature_cache.points, k, seed).labels
    assignment = ensemble.microclusters.assignment
    order = np.random.default_rng(seed).permutation(ensemble.n_objects)
    run = run_cdec(ensemble, assignment[order], initial_labels[order], k, lam, gamma)

    def compute_similarity(rows: Ints) -> Floats:
        weights = ensemble.n_members * _compute_cluster_weights(ensemble, run.member_weights)
        return compute_coassociation_submatrix(ensemble, rows, weights)

    labels = find_majority_labels(ensemble, assignment[order], run.labels, k)[assignment]
    return ConsensusResult(labels, diagnostics=Diagnostics(lambda: run.objectives, compute_similarity))


def run_cdec(
    ensemble: Ensemble, row_indices: Ints, labels: Labels, k: int, lam: float, gamma: float
) -> CdecRun:
    """Run CDEC from `labels`. `row_indices` are the objects' microclusters, in the order of the visits."""
    incidence = ensemble.microclusters.incidence
    inner_products = _compute_member_inner_products(ensemble)
    ridge = max(gamma, _MIN_RELATIVE_RIDGE * float(inner_products.max()))
    hessian = inner_products + ridge * np.eye(ensemble.n_members)
    weights = np.full(ensemble.n_members, 1 / ensemble.n_members)
    objectives: list[float] = []
    for _ in range(_MAX_ITERATIONS):
        # The inner products of these points are the weighted mean of the members' matrices P.
        column_scales = np.sqrt(_compute_cluster_weights(ensemble, weights))
        points = replace_csr_data(incidence, column_scales[incidence.indices])
        labels, pass_objectives = run_hartigan(points, row_indices, labels, k, lam)
        objectives.append(weights @ hessian @ weights - 2 * pass_objectives[-1] + k)
        if len(objectives) > 1 and abs(objectives[-1] - objectives[-2]) < _TOLERANCE:
            break
        weights = _minimize_on_simplex(hessian, _compute_agreements(ensemble, row_indices, labels, k))
    return CdecRun(labels, weights, np.array(objectives))


def _compute_cluster_weights(ensemble: Ensemble, member_weights: Floats) -> Floats:
    """Compute the weights w for which H diag(w) Hᵀ is the weighted mean of the members' matrices P."""
    return member_weights[ensemble.cluster_member] / ensemble.cluster_sizes


def _compute_member_inner_products(ensemble: Ensemble) -> Floats:
    """Compute the Frobenius inner products of the members' matrices P. Shape (m, m)."""
    inverse_sizes = 1 / ensemble.cluster_sizes[:, None]
    terms = ensemble.overlaps**2
    terms *= inverse_sizes
    sums = sum_by_group(terms, ensemble.cluster_member, ensemble.n_members)
    return sum_by_group(sums.T * inverse_sizes, ensemble.cluster_member, ensemble.n_members)


def _compute_agreements(ensemble: Ensemble, row_indices: Ints, labels: Labels, k: int) -> Floats:
    """Compute the inner product of each member's matrix P with that of `labels`. Shape (m,)."""
    counts = count_labels_by_row(row_indices, labels, len(ensemble.microclusters.sizes), k)
    contingency = get_transposed_incidence(ensemble) @ counts
    terms = contingency**2 @ (1 / np.maximum(counts.sum(axis=0), 1)) / ensemble.cluster_sizes
    return np.bincount(ensemble.cluster_member, terms)


def _minimize_on_simplex(hessian: Floats, linear_term: Floats) -> Floats:
    """Minimize xᵀ `hessian` x - 2 `linear_term`ᵀ x over the probability simplex.

    There the objective is a constant plus ‖A x‖² for some A. The minimizer is proportional to the solution
    of the non-negative least-squares problem ‖A u‖² + (Σ u - 1)².
    """
    from scipy.optimize import nnls

    scale = hessian.max()  # balances the two terms
    cholesky = np.linalg.cholesky(hessian / scale)
    design = cholesky.T - np.linalg.solve(cholesky, linear_term / scale)[:, None]
    solution, _ = nnls(np.vstack([design, np.ones(len(design))]), np.append(np.zeros(len(design)), 1))
    return solution / solution.sum()
