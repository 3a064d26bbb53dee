"""TRCE: tri-level robust clustering ensemble."""

from typing import Literal, NamedTuple

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.diagnostics import Diagnostics, select_submatrix
from ensemble_cli.methods.matrix_learning.rank_constraint import RankConstraint, label_learned_graph
from ensemble_cli.methods.parameters import PositiveFloat
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.simplex import project_row_onto_simplex

Difficulty = Literal["code", "paper"]

# As in the authors' code.
_MAX_ITERATIONS = 10
# The floor under logarithms and divisors: the machine epsilon, as in the authors' code.
_EPSILON = 2.0**-52
# The authors' factor on the self-paced learning parameter γ in each iteration.
_PACE_GROWTH = 1.1
# A sample loss up to this is 0 but for rounding error.
_ZERO_LOSS_TOLERANCE = 1e-9
# Keeps the weight of a base clustering finite when B reproduces it exactly.
_MIN_MEMBER_LOSS = 1e-12
# Newton's method stops when a row of B sums to 1 within rounding error.
_NEWTON_TOLERANCE = 1e-14
# A safeguard only, as the convergence is monotonic.
_MAX_NEWTON_ITERATIONS = 100


class LearnedGraph(NamedTuple):
    """The result of TRCE's alternating minimization, with a row for each microcluster."""

    graph: Floats  # S, Ñ × Ñ
    embedding: Floats  # F, Ñ × k: eigenvectors of the Laplacian of S


@register_method("trce", quadratic_bytes=64, on_microclusters=True)
def trce(
    ensemble: Ensemble, k: int, *, seed: int, lam: PositiveFloat = 1.0, difficulty: Difficulty = "code"
) -> ConsensusResult:
    """A learned graph with k components, robust to poor base clusterings, noisy edges and hard objects.

    Base clustering l defines a transition matrix P_l, which is uniform within each cluster. With d_l(i) the
    Kullback-Leibler divergence KL(row i of P_l ‖ row i of B), TRCE minimizes::

        Σ_l α_l Σ_i w_i² d_l(i) + λ ‖B − S‖² − γ Σ_i w_i,

    over row-stochastic B and S, weights of the base clusterings with Σ_l 1 / α_l = 1, and self-paced sample
    weights 0 ≤ w_i ≤ 1. S must have k connected components, which are the clusters.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        The number of clusters.
    seed : int
        The seed of the k-means fallback.
    lam : float > 0, default=1.0
        λ. A larger value keeps S closer to B. The authors tune it from 1e-5 to 1e5; the default is ours.
    difficulty : {"code", "paper"}, default="code"
        The sample loss that sets w_i. The authors' code uses the last base clustering alone, and the paper
        the weighted sum over all of them.

    Returns
    -------
    result : ConsensusResult
        The labels, flagged ``kmeans_fallback`` if S does not have k components.

    Notes
    -----
    The updates follow the authors' code, whose ten iterations do not guarantee k components. Where they do
    not reach k, the authors keep the components, and we run k-means on the eigenvectors of S's Laplacian.

    Memory is O(Ñ²) for Ñ microclusters. Each iteration solves one eigenproblem of size Ñ.

    References
    ----------
    Zhou, Du, Shen and Li (2021), "Tri-level robust clustering ensemble with multiple graph learning", AAAI.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="trce").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    graph, embedding = fit_graph(ensemble, k, lam, difficulty)
    microclusters = ensemble.microclusters

    def compute_objectives() -> Floats:
        objectives: list[float] = []
        fit_graph(ensemble, k, lam, difficulty, objectives)
        return np.array(objectives)

    diagnostics = Diagnostics(
        compute_objectives,
        lambda rows: select_submatrix(graph, microclusters.assignment[rows]),
        is_expensive=True,
    )
    return label_learned_graph(graph, embedding, microclusters, k, seed, diagnostics)


def fit_graph(
    ensemble: Ensemble, k: int, lam: float, difficulty: Difficulty, objectives: list[float] | None = None
) -> LearnedGraph:
    """Minimize TRCE's objective by alternating updates of w, B, S, α and F.

    If `objectives` is given, the objective after each iteration is appended to it.
    """
    microclusters = ensemble.microclusters
    n_members = ensemble.n_members
    sizes = microclusters.sizes.astype(np.float64)
    incidence = microclusters.incidence.tocsc()

    def compute_divergences(transitions: Floats) -> Floats:
        return _compute_divergences(
            transitions,
            microclusters.cluster_ids,
            incidence.indptr,
            incidence.indices,
            sizes,
            ensemble.cluster_sizes,
        )

    graph = ensemble.compute_microcluster_coassociation(1 / ensemble.cluster_sizes)
    divergences = compute_divergences(graph)
    constraint = RankConstraint(graph, microclusters.sizes, k)
    member_weights = np.full(n_members, float(n_members))  # α
    for iteration in range(_MAX_ITERATIONS):
        if difficulty == "code":
            sample_losses = n_members * member_weights[-1] * divergences[:, -1]
        else:
            sample_losses = divergences @ member_weights
        if iteration == 0:
            pace = _compute_initial_pace(sample_losses[microclusters.assignment])  # γ
        else:
            pace *= _PACE_GROWTH
        sample_weights = np.minimum(1, pace / np.maximum(2 * sample_losses, _EPSILON)) ** 2  # w²

        transitions = ensemble.compute_microcluster_coassociation(
            n_members * member_weights[ensemble.cluster_member] / ensemble.cluster_sizes
        )
        coordinates = np.sqrt(constraint.penalty) * constraint.embedding.T.copy()
        _update_transitions_and_graph(transitions, graph, sample_weights, coordinates, sizes, lam)
        graph = (graph + graph.T) / 2
        divergences = compute_divergences(transitions)
        root_losses = np.sqrt(np.maximum((sizes * sample_weights) @ divergences, _MIN_MEMBER_LOSS))
        member_weights = root_losses.sum() / root_losses
        if objectives is not None:
            loss = (sizes * sample_weights) @ divergences @ member_weights
            squared_distance = sizes @ (transitions - graph) ** 2 @ sizes
            objectives.append(loss + lam * squared_distance - pace * (sizes @ np.sqrt(sample_weights)))

        if constraint.update(graph) and iteration > 0:
            break
    return LearnedGraph(graph, constraint.embedding)


def _compute_initial_pace(sample_losses: Floats) -> float:
    """Compute the γ that gives weight 1 to the tenth of the objects with the smallest losses.

    If all base clusterings agree on those objects, γ and the weights of all others would be 0. The smallest
    positive loss then sets γ.
    """
    sorted_losses = np.sort(sample_losses)
    candidates = sorted_losses[max(len(sorted_losses) // 10, 1) - 1 :]
    candidates = candidates[candidates > _ZERO_LOSS_TOLERANCE]
    return 2 * candidates[0] if len(candidates) else 1.0


@jit
def _compute_divergences(
    transitions: Floats, cluster_ids: Ints, indptr: Ints, indices: Ints, sizes: Floats, cluster_sizes: Ints
) -> Floats:
    """Compute d_l(u) = −ln |a| − mean of ln B_uv over v in a, Ñ × m, where a is u's cluster in member l.

    `transitions` is B. `indptr` and `indices` are those of the Ñ × c incidence matrix in CSC format.
    """
    divergences = np.zeros(cluster_ids.shape)
    weighted_logs = np.zeros(len(transitions))
    for u in range(len(transitions)):
        for v in range(len(transitions)):
            probability = transitions[u, v]
            weighted_logs[v] = sizes[v] * (
                np.log(probability) if probability > _EPSILON else np.log(_EPSILON)
            )
        for member in range(cluster_ids.shape[1]):
            cluster = cluster_ids[u, member]
            total = 0.0
            for v in indices[indptr[cluster] : indptr[cluster + 1]]:
                total += weighted_logs[np.uint32(v)]
            divergences[u, member] = max(
                0.0, -np.log(cluster_sizes[cluster]) - total / cluster_sizes[cluster]
            )
    return divergences


@jit
def _update_transitions_and_graph(
    transitions: Floats, graph: Floats, sample_weights: Floats, coordinates: Floats, sizes: Floats, lam: float
) -> None:
    """Overwrite `transitions`, which holds Σ_l α_l P_l, with B, and `graph` with the unsymmetrized S.

    The squared distances between the columns of the k × Ñ `coordinates` are ρ G. The updates are::

        B_uv = w_u² Σ_l α_l P_l(u, v) / (ρ G_uv + t_u),   with t_u such that row u sums to 1
        S_u  = the projection of B_u − ρ G_u / (2 λ) onto the simplex
    """
    n = len(sizes)
    for u in range(n):
        distances = np.zeros(n)
        for axis in range(len(coordinates)):
            for v in range(n):
                distances[v] += (coordinates[axis, v] - coordinates[axis, u]) ** 2
        for v in range(n):
            transitions[u, v] *= sample_weights[u]
        multiplier = _find_lagrange_multiplier(transitions[u], distances, sizes, sizes[u] * transitions[u, u])
        for v in range(n):
            transitions[u, v] /= distances[v] + multiplier
            graph[u, v] = transitions[u, v] - distances[v] / (2 * lam)
        project_row_onto_simplex(graph[u], sizes)


@jit
def _find_lagrange_multiplier(
    numerators: Floats, distances: Floats, sizes: Floats, lower_bound: float
) -> float:
    """Solve Σ_v sizes[v] numerators[v] / (distances[v] + t) = 1 for t, starting from `lower_bound`.

    The reciprocal of the sum is concave in t, so Newton's method on it converges monotonically from below.
    """
    multiplier = lower_bound
    for _ in range(_MAX_NEWTON_ITERATIONS):
        total = slope = 0.0
        for v in range(len(sizes)):
            inverse = 1 / (distances[v] + multiplier)
            total += sizes[v] * numerators[v] * inverse
            slope += sizes[v] * numerators[v] * inverse * inverse
        if total - 1 < _NEWTON_TOLERANCE:
            break
        multiplier += total * (total - 1) / slope
    return multiplier
