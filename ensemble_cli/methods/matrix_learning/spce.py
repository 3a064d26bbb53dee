"""SPCE: self-paced clustering ensemble."""

from typing import Annotated, NamedTuple

import numpy as np
from annotated_types import Ge, Le

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.diagnostics import Diagnostics, select_submatrix
from ensemble_cli.methods.matrix_learning.rank_constraint import RankConstraint, label_learned_graph
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats

# The (r, maximum number of iterations) of each stage in the authors' code. A pair on which the fraction r of
# the base clusterings agree gets weight 1.
_STAGES = (0.9, 5), (0.8, 5), (0.7, 5), (0.6, 5), (0.5, 20)
# Keeps the weight of a base clustering finite when S reproduces it exactly.
_MIN_MEMBER_ERROR = 1e-12


class SelfPacedGraph(NamedTuple):
    """The result of SPCE's alternating minimization, with a row for each microcluster."""

    graph: Floats  # S, Ñ × Ñ
    embedding: Floats  # F, Ñ × k: eigenvectors of the Laplacian of S
    objectives: Floats  # after each iteration


@register_method("spce", quadratic_bytes=80, on_microclusters=True)
def spce(
    ensemble: Ensemble, k: int, *, seed: int, theta: Annotated[float, Ge(0), Le(1)] = 0.2
) -> ConsensusResult:
    """A sparse consensus matrix with k components, learned from the least disputed pairs first.

    With A_l the 0/1 connectivity matrix of base clustering l, SPCE minimizes::

        Σ_l ‖(S − A_l) ∘ V‖² / a_l − λ Σ_ij V_ij + m² θ² ‖S‖₀,

    over a consensus matrix S and self-paced pair weights V with entries in [0, 1], and positive a_l that sum
    to 1. S is fixed on the pairs on which all base clusterings agree, and must have k connected components,
    which are the clusters. λ grows over five stages.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        The number of clusters.
    seed : int
        The seed of the k-means fallback.
    theta : float in [0, 1], default=0.2
        θ, about the smallest nonzero entry of S. A large value gives more than k components. The authors tune
        it from 0 to 0.9. The default is ours, and was chosen after seeing scores on Iris and Wine.

    Returns
    -------
    result : ConsensusResult
        The labels, flagged ``kmeans_fallback`` if S does not have k components.

    Notes
    -----
    The updates follow the authors' code. Where they do not reach k components, the authors keep the
    components, and we run k-means on the eigenvectors of S's Laplacian.

    Memory is O(Ñ²) for Ñ microclusters. Each of at most 40 iterations solves one eigenproblem of size Ñ.

    References
    ----------
    Zhou, Du, Liu, Shen, Fan and Li (2021), "Self-paced clustering ensemble", IEEE Transactions on Neural
    Networks and Learning Systems, doi:10.1109/TNNLS.2020.2984814.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="spce").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    graph, embedding, objectives = fit_self_paced_graph(ensemble, k, theta)
    microclusters = ensemble.microclusters
    diagnostics = Diagnostics(
        lambda: objectives, lambda rows: select_submatrix(graph, microclusters.assignment[rows])
    )
    return label_learned_graph(graph, embedding, microclusters, k, seed, diagnostics)


def fit_self_paced_graph(ensemble: Ensemble, k: int, theta: float) -> SelfPacedGraph:
    """Minimize SPCE's objective by alternating updates of V, S, a and F."""
    from scipy.spatial.distance import cdist

    n_members = ensemble.n_members
    sizes = ensemble.microclusters.sizes.astype(np.float64)

    def sum_connectivity(member_weights: Floats) -> Floats:
        return ensemble.compute_microcluster_coassociation(
            n_members * member_weights[ensemble.cluster_member]
        )

    graph = ensemble.compute_microcluster_coassociation()
    # The diagonal is fixed at 1, and pairs that are never together at 0. No other pair is unanimous.
    is_disputed = (graph > 0) & (graph < 1)
    constraint = RankConstraint(graph, ensemble.microclusters.sizes, k)
    member_weights = np.full(n_members, float(n_members))  # 1 / a
    objectives = []
    for agreement, max_iterations in _STAGES:
        pace = 2 * agreement * (1 - agreement) * n_members**2  # λ
        pair_losses = member_weights.sum() * graph**2 + (1 - 2 * graph) * sum_connectivity(member_weights)
        squared_pair_weights = (pace / np.maximum(2 * pair_losses, pace)) ** 2  # V²
        del pair_losses
        pace_term = pace * (sizes @ np.sqrt(squared_pair_weights) @ sizes)
        for iteration in range(max_iterations):
            total_weight = member_weights.sum()
            half_penalties = cdist(constraint.embedding, constraint.embedding, "sqeuclidean")
            half_penalties *= constraint.penalty / 2
            graph = sum_connectivity(member_weights)
            graph -= half_penalties / squared_pair_weights
            graph /= total_weight
            graph.clip(0, 1, out=graph)
            graph *= graph**2 * squared_pair_weights >= (n_members * theta) ** 2 / total_weight
            np.fill_diagonal(graph, 1)

            errors = _compute_member_errors(ensemble, graph, squared_pair_weights * is_disputed)
            member_weights = errors.sum() / errors
            penalties = (n_members * theta) ** 2 * (graph > 0) + 2 * half_penalties * graph
            objectives.append(errors.sum() ** 2 - pace_term + sizes @ penalties @ sizes)
            del half_penalties, penalties
            if constraint.update(graph) and iteration > 0:
                break
    return SelfPacedGraph(graph, constraint.embedding, np.array(objectives))


def _compute_member_errors(ensemble: Ensemble, graph: Floats, squared_pair_weights: Floats) -> Floats:
    """Compute ‖(S − A_l) ∘ V‖ for each member l, without forming A_l. `squared_pair_weights` is overwritten.

    Its square is Σ V² S² over all pairs, plus Σ V² (1 − 2 S) over the pairs that l puts together.
    """
    microclusters = ensemble.microclusters
    weights = squared_pair_weights
    weights *= microclusters.sizes
    weights *= microclusters.sizes[:, None]
    common_term = np.einsum("ij,ij,ij", weights, graph, graph)
    weights *= 1 - 2 * graph
    sums_by_cluster = microclusters.incidence.T.tocsr() @ weights
    member_terms = np.take_along_axis(sums_by_cluster.T, microclusters.cluster_ids, axis=1).sum(axis=0)
    return np.sqrt(np.maximum(common_term + member_terms, _MIN_MEMBER_ERROR**2))
