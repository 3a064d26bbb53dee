"""Link-based cluster ensembles (Iam-On, Boongoen and Garrett, 2008): CTS, SRS and ASRS.

Each derives a similarity C of the base clusters from the links between them. Off the diagonal, the similarity
of the objects is H C Hᵀ up to a factor, which the functions below include in C.
"""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from annotated_types import Ge

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.coassociation.cluster_similarity import (
    compute_self_similarities,
    compute_similarity_matrix,
)
from ensemble_cli.methods.coassociation.linkage import agglomerate_by_cluster_similarity
from ensemble_cli.methods.diagnostics import Diagnostics, select_incidence
from ensemble_cli.methods.parameters import Linkage, PositiveFraction
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.cooccurrence import compute_cooccurrence
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.linkage import agglomerate
from ensemble_cli.numerics.memory import TooLargeError, require_memory
from ensemble_cli.numerics.simd.sparse import compress_to_csr

# The matrix then takes 5 GB. Beyond that, or if it does not fit, average linkage works on its factors, which
# is slower.
_MAX_DENSE_MICROCLUSTERS = 25_000
# Empirical. The peak memory per pair of base clusters.
_BYTES_PER_CLUSTER_PAIR = 64
# In ASRS, values this close to the maximum count as equal to it. The authors' exact test depends on rounding.
_MAXIMUM_TOLERANCE = 1e-12


@register_method("cts")
def cts(
    ensemble: Ensemble, k: int, *, decay: PositiveFraction = 0.8, linkage: Linkage = "average"
) -> ConsensusResult:
    """Connected-triple similarity: linkage with partial credit for base clusters that share neighbours.

    With J the Jaccard index of different base clusters, two clusters of one base clustering have::

        T(a, b) = sum over all base clusters t of min(J(a, t), J(b, t))
        C(a, b) = decay T(a, b) / max T,    C(a, a) = 1

    The similarity of two objects is the mean of C for their two clusters, over the m base clusterings. For c
    base clusters, average linkage needs O(n m + c²) memory. For speed, it forms the matrix of the
    microclusters if that fits and takes at most 5 GB. Single and complete linkage always need that matrix.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        Number of consensus clusters.
    decay : float, default=0.8
        The factor by which the similarity of different clusters is discounted.
    linkage : {"average", "single", "complete"}, default="average"
        Linkage criterion.

    Returns
    -------
    result : ConsensusResult
        The labels.

    References
    ----------
    Iam-On and Garrett (2010), "LinkCluE: a MATLAB package for link-based cluster ensembles", Journal of
    Statistical Software 36(9).

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="cts").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    return _agglomerate(ensemble, k, linkage, lambda: compute_cts_similarity(ensemble, decay))


@register_method("srs")
def srs(
    ensemble: Ensemble,
    k: int,
    *,
    decay: PositiveFraction = 0.8,
    iterations: Annotated[int, Ge(2)] = 5,
    linkage: Linkage = "average",
) -> ConsensusResult:
    """SimRank similarity: linkage on SimRank in the bipartite graph of objects and base clusters.

    The similarities S of the objects and C of the base clusters start as identity matrices. Their diagonals
    stay 1, and the other entries are updated simultaneously::

        S(i, j) = decay × mean of C(a, b) over the clusters a of i and b of j
        C(a, b) = decay × mean of S(i, j) over the objects i in a and j in b

    The linkage starts from the microclusters, so identical objects stay together. For m base clusterings
    with c clusters in all, an update takes O(n m² + c³) time, and memory is that of `cts`.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        Number of consensus clusters.
    decay : float, default=0.8
        The factor by which the similarity of different clusters is discounted.
    iterations : int, default=5
        The authors' iteration count, which includes the initialization: 5 means four updates.
    linkage : {"average", "single", "complete"}, default="average"
        Linkage criterion.

    Returns
    -------
    result : ConsensusResult
        The labels.

    References
    ----------
    Iam-On and Garrett (2010), "LinkCluE: a MATLAB package for link-based cluster ensembles", Journal of
    Statistical Software 36(9).

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="srs").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    return _agglomerate(ensemble, k, linkage, lambda: compute_srs_similarity(ensemble, decay, iterations))


@register_method("asrs")
def asrs(
    ensemble: Ensemble, k: int, *, decay: PositiveFraction = 0.8, linkage: Linkage = "average"
) -> ConsensusResult:
    """Approximate SimRank similarity: linkage on one step of SimRank in the graph of the base clusters.

    With J the Jaccard index of different base clusters, and g(a) the number of clusters that a intersects::

        T(a, b) = (sum over all base clusters t of J(a, t) J(b, t)) / (g(a) g(b))
        C(a, b) = decay T(a, b) / max T,    C(a, a) = 1

    As in the authors' code, the pairs that attain the maximum have C = 1. The similarity of two objects is
    the mean of C over all pairs of their clusters. The linkage starts from the microclusters, so identical
    objects stay together. For c base clusters, C takes O(c³) time, and memory is that of `cts`.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        Number of consensus clusters.
    decay : float, default=0.8
        The factor by which the similarity of different clusters is discounted.
    linkage : {"average", "single", "complete"}, default="average"
        Linkage criterion.

    Returns
    -------
    result : ConsensusResult
        The labels.

    References
    ----------
    Iam-On and Garrett (2010), "LinkCluE: a MATLAB package for link-based cluster ensembles", Journal of
    Statistical Software 36(9).

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="asrs").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    return _agglomerate(ensemble, k, linkage, lambda: compute_asrs_similarity(ensemble, decay))


def compute_cts_similarity(ensemble: Ensemble, decay: float) -> Floats:
    """Compute C / m for CTS, of shape (c, c). It is block diagonal."""
    links = _build_link_matrix(ensemble)
    triples = np.zeros(links.shape)
    _count_connected_triples(links, ensemble.offsets, triples)
    triples *= decay / (triples.max() or 1) / ensemble.n_members
    np.fill_diagonal(triples, 1 / ensemble.n_members)
    return triples


def compute_srs_similarity(ensemble: Ensemble, decay: float, iterations: int) -> Floats:
    """Compute the (c, c) matrix B for which the last S of SRS is H B Hᵀ off the diagonal."""
    microclusters = ensemble.microclusters
    factor = decay / ensemble.n_members**2
    inverse_sizes = 1 / ensemble.cluster_sizes
    # S depends on the previous C, and that on the S before it, so only every second C is needed. The initial
    # S, the identity, corresponds to C = 0.
    similarity = np.eye(ensemble.n_clusters) * (0 if iterations % 2 else factor)
    for _ in range((iterations - 1) // 2):
        # Hᵀ S H = Hᵀ H B Hᵀ H + Hᵀ diag(1 - diag(H B Hᵀ)) H
        corrections = 1 - compute_self_similarities(microclusters.cluster_ids, similarity)
        sums = compute_cooccurrence(microclusters.incidence, microclusters.sizes * corrections)
        if similarity.any():
            sums += ensemble.overlaps @ similarity @ ensemble.overlaps
        similarity = sums * np.outer(factor * decay * inverse_sizes, inverse_sizes)
        np.fill_diagonal(similarity, factor)
    return similarity


def compute_asrs_similarity(ensemble: Ensemble, decay: float) -> Floats:
    """Compute C / m² for ASRS, of shape (c, c)."""
    links = _build_link_matrix(ensemble)
    links /= np.maximum(np.count_nonzero(links, axis=1), 1)[:, None]
    similarity = links @ links.T
    np.fill_diagonal(similarity, 0)
    maximum = similarity.max() or 1
    is_undecayed = similarity >= (1 - _MAXIMUM_TOLERANCE) * maximum
    np.fill_diagonal(is_undecayed, True)
    similarity *= decay / maximum / ensemble.n_members**2
    similarity[is_undecayed] = 1 / ensemble.n_members**2
    return similarity


def _build_link_matrix(ensemble: Ensemble) -> Floats:
    """Return a new matrix of the Jaccard indices of the base clusters, with a zero diagonal."""
    links = ensemble.jaccard.copy()
    np.fill_diagonal(links, 0)
    return links


@jit
def _count_connected_triples(links: Floats, offsets: Ints, triples: Floats) -> None:
    """Fill the zeroed `triples` with T of CTS, for each pair of different clusters of one member."""
    for member in range(len(offsets) - 1):
        start = offsets[member]
        for cluster in range(start, offsets[member + 1]):
            counts = triples[cluster][start:cluster]
            for neighbour in range(len(links)):
                weight = links[cluster, neighbour]
                if weight > 0:
                    sibling_weights = links[neighbour][start:cluster]
                    for sibling in range(len(counts)):
                        counts[sibling] += min(weight, sibling_weights[sibling])
            for sibling in range(start, cluster):
                triples[sibling, cluster] = triples[cluster, sibling]


def _plan_linkage(ensemble: Ensemble, linkage: str) -> bool:
    """Return whether to work on the factors of the Ñ × Ñ matrix. Raise TooLargeError if no form fits."""
    size = len(ensemble.microclusters.sizes)
    purpose = f"{linkage} linkage on {size:,} microclusters and {ensemble.n_clusters:,} base clusters"
    cluster_bytes = _BYTES_PER_CLUSTER_PAIR * ensemble.n_clusters**2
    require_memory(cluster_bytes, purpose)
    if linkage == "average" and size > _MAX_DENSE_MICROCLUSTERS:
        return True
    try:
        require_memory(cluster_bytes + 8 * size**2, purpose)
    except TooLargeError:
        if linkage == "average":
            return True
        raise
    return False


def _agglomerate(
    ensemble: Ensemble, k: int, linkage: str, compute_cluster_similarity: Callable[[], Floats]
) -> ConsensusResult:
    """Cluster the objects by `linkage` on H C Hᵀ. C is computed only after the memory check."""
    microclusters = ensemble.microclusters
    is_factored = _plan_linkage(ensemble, linkage)
    cluster_similarity = compute_cluster_similarity()
    if is_factored:
        labels = agglomerate_by_cluster_similarity(ensemble, k, compress_to_csr(cluster_similarity))
    else:
        similarity = compute_similarity_matrix(microclusters.incidence, cluster_similarity)
        labels = agglomerate(similarity, k, linkage, microclusters.sizes, overwrite=True)[
            microclusters.assignment
        ]

    def compute_submatrix(rows: Ints) -> Floats:
        submatrix = compute_similarity_matrix(select_incidence(ensemble, rows), cluster_similarity)
        np.fill_diagonal(submatrix, 1)
        return submatrix

    return ConsensusResult(labels, diagnostics=Diagnostics(compute_similarity=compute_submatrix))
