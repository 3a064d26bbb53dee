"""Ensemble clustering by probability trajectories (PTA and PTGP; Huang, Lai and Wang, 2016)."""

import math

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack
from scipy.sparse.csgraph import connected_components

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.diagnostics import select_submatrix
from ensemble_cli.methods.parameters import Linkage, PositiveInt
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.graphs.trajectory import compute_trajectory_similarity
from ensemble_cli.numerics.graphs.transfer_cut import compute_transfer_cut
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.linkage import agglomerate
from ensemble_cli.numerics.threads import map_in_threads

# Empirical. The peak memory per pair of microclusters.
_BYTES_PER_PAIR = 9
# As in the authors' code: the similarity of a microcluster that has no edge in the elite-neighbour graph.
_ISOLATED_SIMILARITY = 1e-20
# Rows of the co-association matrix that a thread holds densely at a time.
_CHUNK_ROWS = 256


def _select_pts(ensemble: Ensemble, rows: Ints, *, neighbours: int | None, steps: int | None) -> Floats:
    """Return the probability trajectory similarity between the objects `rows`."""
    return select_submatrix(compute_pts(ensemble, neighbours, steps), ensemble.microclusters.assignment[rows])


@register_method("pta", similarity=_select_pts, quadratic_bytes=_BYTES_PER_PAIR, on_microclusters=True)
def pta(
    ensemble: Ensemble,
    k: int,
    *,
    neighbours: PositiveInt | None = None,
    steps: PositiveInt | None = None,
    linkage: Linkage = "average",
) -> ConsensusResult:
    """Probability trajectory accumulation: linkage on the similarity of random walks among microclusters.

    The elite-neighbour graph keeps the K largest co-associations of each of the Ñ microclusters. With P its
    transition matrix, in which an edge is weighted by the size of its target, the probability trajectory
    similarity (PTS) over T steps is::

        G = sum over t = 1, ..., T of Pᵗ (Pᵗ)ᵀ,    PTS(u, v) = G(u, v) / √(G(u, u) G(v, v))

    In average linkage each microcluster counts once, whatever its size. Memory is O(Ñ²).

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        Number of consensus clusters.
    neighbours : int, optional
        K, the number of elite neighbours. The default is ⌊√Ñ / 2⌋, without the cap of 20 in the authors'
        demo.
    steps : int, optional
        T, the length of the random walks. It has the same default.
    linkage : {"average", "single", "complete"}, default="average"
        Linkage criterion.

    Returns
    -------
    result : ConsensusResult
        The labels. They are marked as unreliable if the elite-neighbour graph has more than k connected
        components.

    References
    ----------
    Huang, Lai and Wang (2016), "Robust ensemble clustering using probability trajectories", IEEE TKDE 28(5).

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 1], [0, 1, 0], [1, 2, 2], [1, 2, 3], [1, 3, 2]]
    >>> consensus(labelings, k=2, method="pta", neighbours=2).tolist()
    [0, 0, 0, 1, 1, 1]
    """
    labels = agglomerate(compute_pts(ensemble, neighbours, steps), k, linkage)
    graph = build_elite_graph(ensemble, neighbours or compute_default_walk_size(ensemble))
    n_components, _ = connected_components(graph, directed=False)
    unreliable_reason = None
    if n_components > k:
        unreliable_reason = (
            f"the elite-neighbour graph has {n_components} connected components, more than k = {k}, so the "
            "last merges are arbitrary. Increase `neighbours` or k, or use lwea."
        )
    return ConsensusResult(labels[ensemble.microclusters.assignment], unreliable_reason=unreliable_reason)


@register_method("ptgp", similarity=_select_pts, quadratic_bytes=_BYTES_PER_PAIR, on_microclusters=True)
def ptgp(
    ensemble: Ensemble,
    k: int,
    *,
    seed: int,
    neighbours: PositiveInt | None = None,
    steps: PositiveInt | None = None,
) -> ConsensusResult:
    """Probability trajectory graph partitioning: a transfer cut of microclusters and base clusters.

    With the similarity PTS defined for `pta`, the edge between a microcluster u and a base cluster C has the
    weight::

        B(u, C) = mean of PTS(u, v) over the microclusters v in C

    Neither this mean nor the final k-means is weighted by the sizes of the Ñ microclusters. Memory is O(Ñ²).

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        Number of consensus clusters.
    seed : int
        Seed of the k-means on the spectral embedding.
    neighbours : int, optional
        Number of elite neighbours. The default is ⌊√Ñ / 2⌋, without the cap of 20 in the authors' demo.
    steps : int, optional
        Length of the random walks. It has the same default.

    Returns
    -------
    result : ConsensusResult
        The labels.

    References
    ----------
    Huang, Lai and Wang (2016), "Robust ensemble clustering using probability trajectories", IEEE TKDE 28(5).

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="ptgp").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    affinity = compute_cluster_affinity(ensemble, compute_pts(ensemble, neighbours, steps))
    labels = compute_transfer_cut(affinity, k, seed)
    return ConsensusResult(labels[ensemble.microclusters.assignment])


def compute_default_walk_size(ensemble: Ensemble) -> int:
    """Compute the paper's default for both `neighbours` and `steps`: ⌊√Ñ / 2⌋, and at least 1."""
    return max(1, math.isqrt(len(ensemble.microclusters.sizes)) // 2)


def compute_pts(ensemble: Ensemble, neighbours: int | None = None, steps: int | None = None) -> Floats:
    """Compute the (Ñ, Ñ) probability trajectory similarity of the microclusters. It is cached."""
    n_neighbours = neighbours or compute_default_walk_size(ensemble)
    n_steps = steps or compute_default_walk_size(ensemble)

    def compute_similarity() -> Floats:
        target_sizes = diags_array(ensemble.microclusters.sizes.astype(np.float64))
        weights = build_elite_graph(ensemble, n_neighbours) @ target_sizes
        return compute_trajectory_similarity(weights, n_steps, isolated_similarity=_ISOLATED_SIMILARITY)

    return ensemble.get_or_compute(("pts", n_neighbours, n_steps), compute_similarity)


def compute_cluster_affinity(ensemble: Ensemble, similarity: Floats) -> Floats:
    """Compute each microcluster's mean `similarity` to the microclusters of each base cluster: (Ñ, c)."""
    cluster_contents = ensemble.microclusters.incidence.T.tocsr().astype(similarity.dtype)
    return (cluster_contents @ similarity).T / np.diff(cluster_contents.indptr)


def build_elite_graph(ensemble: Ensemble, n_neighbours: int) -> csr_array:
    """Build the (Ñ, Ñ) elite-neighbour graph, weighted by co-association counts. It is cached.

    An edge is kept if it is among the `n_neighbours` heaviest of either endpoint, ties included.
    """

    def build_graph() -> csr_array:
        ids_by_member = np.ascontiguousarray(ensemble.microclusters.cluster_ids.T)
        n_microclusters = ids_by_member.shape[1]

        def build_chunk(start: int) -> csr_array:
            stop = min(start + _CHUNK_ROWS, n_microclusters)
            return csr_array(_count_elite_coassociations(ids_by_member, start, stop, n_neighbours))

        graph = vstack(map_in_threads(build_chunk, range(0, n_microclusters, _CHUNK_ROWS)), format="csr")
        return graph.maximum(graph.T).astype(np.float64)

    return ensemble.get_or_compute(("elite graph", n_neighbours), build_graph)


@jit
def _count_elite_coassociations(ids_by_member: Ints, start: int, stop: int, n_neighbours: int) -> Ints:
    """Return rows `start` to `stop` of the co-association counts, zeroed below each row's elite threshold.

    `ids_by_member` has shape (m, Ñ). Integer counts keep ties exact, and let a histogram find the threshold.
    """
    n_members, n_microclusters = ids_by_member.shape
    result = np.zeros((stop - start, n_microclusters), np.int32)
    for u in range(start, stop):
        counts = result[u - start]
        for member in range(n_members):
            cluster_ids = ids_by_member[member]
            cluster_of_u = cluster_ids[u]
            for v in range(n_microclusters):
                counts[v] += np.int32(cluster_ids[v] == cluster_of_u)
        counts[u] = 0

        histogram = np.zeros(n_members + 1, np.int64)
        for v in range(n_microclusters):
            if counts[v]:
                histogram[counts[v]] += 1
        threshold = n_members
        n_kept = histogram[threshold]
        while threshold > 1 and n_kept < n_neighbours:
            threshold -= 1
            n_kept += histogram[threshold]
        for v in range(n_microclusters):
            counts[v] *= counts[v] >= threshold  # branch-free, so that the loop vectorizes
    return result
