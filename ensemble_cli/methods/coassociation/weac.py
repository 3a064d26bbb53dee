"""Ensemble clustering by crowd agreement estimation (WEAC and GP-MGLA; Huang, Lai and Wang, 2015)."""

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.coassociation.linkage import agglomerate_coassociation
from ensemble_cli.methods.coassociation.weac_kernels import sum_pairwise_minima
from ensemble_cli.methods.diagnostics import compute_coassociation_submatrix
from ensemble_cli.methods.graph.cluster_graph import ClusterSimilarity, find_distinct_clusters
from ensemble_cli.methods.graph.cuts import build_biadjacency, build_cut_result
from ensemble_cli.methods.parameters import Linkage, NonNegativeFloat, PositiveFloat
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.numerics.graphs.transfer_cut import compute_transfer_embedding
from ensemble_cli.numerics.kmeans import run_lloyd
from ensemble_cli.numerics.rows import replace_csr_data

# A smaller mutual information, in bits, is the rounding error of two independent base clusterings.
_MIN_MUTUAL_INFORMATION = 1e-12
# Avoids 0 / 0 in the NMI of two base clusterings that each have a single cluster.
_ENTROPY_FLOOR = 1e-300


def _compute_weac_matrix(ensemble: Ensemble, rows: Ints, *, beta: float) -> Floats:
    """Compute WEAC's co-association matrix between the objects `rows`."""
    weights = compute_cluster_weights(ensemble, beta)
    return compute_coassociation_submatrix(ensemble, rows, weights / weights[ensemble.offsets[:-1]].mean())


@register_method("weac", min_members=2, similarity=_compute_weac_matrix)
def weac(ensemble: Ensemble, k: int, *, beta: NonNegativeFloat = 2.0, linkage: Linkage = "average") -> Labels:
    """Weighted evidence accumulation: linkage on a co-association matrix with weighted base clusterings.

    The crowd agreement index CAI(p) of base clustering p is its mean NMI with the others. Then::

        w(p)    = (CAI(p) / max CAI) ** beta
        A(i, j) = (sum of w(p) over the base clusterings p that put i and j in one cluster) / (sum of w)

    As in the authors' code, the NMI is normalized by the larger of the two entropies.

    For m base clusterings, average linkage needs O(n m) memory. Single and complete linkage need memory
    quadratic in the number of microclusters.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings, at least two.
    k : int
        Number of consensus clusters.
    beta : float, default=2.0
        Exponent of the weights. With 0, the method is `eac`.
    linkage : {"average", "single", "complete"}, default="average"
        Linkage criterion.

    Returns
    -------
    labels : ndarray of shape (n_objects,)
        The cluster of each object.

    References
    ----------
    Huang, Lai and Wang (2015), "Combining multiple clusterings via crowd agreement estimation and
    multi-granularity link analysis", Neurocomputing 170.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="weac").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    return agglomerate_coassociation(ensemble, k, compute_cluster_weights(ensemble, beta), linkage)


@register_method("gpmgla", min_members=2)
def gpmgla(
    ensemble: Ensemble, k: int, *, alpha: PositiveFloat = 0.5, beta: NonNegativeFloat = 2.0
) -> ConsensusResult:
    """Graph partitioning with multi-granularity link analysis: a transfer cut with links between clusters.

    A base cluster l has the weight w(l) of its base clustering, as defined for `weac`. An object is linked
    to each cluster l that contains it with the weight alpha w(l). With J the Jaccard index, two clusters are
    linked by their source-aware connected-triple similarity (SACT)::

        R(a, b) = sum over the clusters l of w(l) min(J(a, l), J(b, l)),    SACT(a, b) = R(a, b) / max R

    As in the authors' code, the maximum includes the diagonal of R, and the final k-means is initialized
    from the first object, so the row order can matter. Memory is O(n m + c²) for m base clusterings with c
    clusters in all.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings, at least two.
    k : int
        Number of consensus clusters.
    alpha : float, default=0.5
        Weight of the links from objects to clusters, relative to the links between clusters.
    beta : float, default=2.0
        Exponent of the weights of the base clusterings.

    Returns
    -------
    result : ConsensusResult
        The labels. They are marked as unreliable if the graph has more than k connected components.

    References
    ----------
    Huang, Lai and Wang (2015), "Combining multiple clusterings via crowd agreement estimation and
    multi-granularity link analysis", Neurocomputing 170.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="gpmgla").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    microclusters = ensemble.microclusters
    row_order = np.argsort(microclusters.representatives)
    embedding = compute_gpmgla_embedding(ensemble, k, alpha, beta)[row_order]
    initial_centres = _select_farthest_first(embedding, k)
    labels = np.empty(len(embedding), np.int32)
    labels[row_order] = run_lloyd(
        embedding, initial_centres, sample_weight=microclusters.sizes[row_order]
    ).labels
    return build_cut_result(ensemble, k, labels)


def compute_ncai(ensemble: Ensemble) -> Floats:
    """Compute the normalized crowd agreement index CAI / max CAI of each base clustering. Shape (m,).

    If all base clusterings are pairwise independent, each gets 1.
    """
    member_starts = ensemble.offsets[:-1]
    fractions = ensemble.cluster_sizes / ensemble.n_objects
    entropy = np.add.reduceat(-fractions * np.log2(fractions), member_starts)
    conditional_entropy = np.add.reduceat(fractions[:, None] * ensemble.split_entropy, member_starts)
    mutual_information = entropy - conditional_entropy
    mutual_information[mutual_information < _MIN_MUTUAL_INFORMATION] = 0
    nmi = mutual_information / np.maximum(np.maximum.outer(entropy, entropy), _ENTROPY_FLOOR)
    np.fill_diagonal(nmi, 0)
    agreement = nmi.sum(axis=1)
    return agreement / agreement.max() if agreement.any() else np.ones(ensemble.n_members)


def compute_cluster_weights(ensemble: Ensemble, beta: float) -> Floats:
    """Give each base cluster the weight NCAI ** beta of its base clustering. Shape (c,)."""
    return (compute_ncai(ensemble) ** beta)[ensemble.cluster_member]


def compute_gpmgla_embedding(ensemble: Ensemble, k: int, alpha: float, beta: float) -> Floats:
    """Compute the (Ñ, k) transfer-cut embedding of the microclusters in GP-MGLA's graph."""
    cluster_weights = compute_cluster_weights(ensemble, beta)
    object_links = build_biadjacency(ensemble, alpha * cluster_weights)
    cluster_links = compute_sact(ensemble, cluster_weights)
    return compute_transfer_embedding(
        object_links, k, sizes=ensemble.microclusters.sizes, extra_blocks=[cluster_links]
    )


def compute_sact(ensemble: Ensemble, cluster_weights: Floats) -> ClusterSimilarity:
    """Compute the (c, c) source-aware connected-triple similarity, with a unit diagonal."""
    distinct_indices, jaccard = find_distinct_clusters(ensemble)
    # As min(w x, w y) = w min(x, y), the weights are applied first, and those of duplicate clusters add up.
    distinct_weights = np.bincount(distinct_indices, cluster_weights)
    weighted_jaccard = replace_csr_data(jaccard, jaccard.data * distinct_weights[jaccard.indices])
    similarity = sum_pairwise_minima(weighted_jaccard)
    similarity /= similarity.diagonal().max()  # the largest entry is always on the diagonal
    return ClusterSimilarity(similarity, distinct_indices)


def _select_farthest_first(points: Floats, k: int) -> Floats:
    """Select k of the `points` by farthest-first traversal from the first one."""
    selected_rows = [0]
    squared_distances = np.full(len(points), np.inf)
    while len(selected_rows) < k:
        distances_to_last = ((points - points[selected_rows[-1]]) ** 2).sum(axis=1)
        squared_distances = np.minimum(squared_distances, distances_to_last)
        selected_rows.append(int(squared_distances.argmax()))
    return points[selected_rows]
