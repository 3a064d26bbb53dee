"""Voting consensus (Sevillano, Alías and Socoró, 2012): align the base clusterings, then vote on each object.

The Hungarian method aligns the clusters of each base clustering with a reference. The aligned clusters are
the candidates of the vote. The sources assume that every base clustering has k clusters; the hyperparameter
`bridge` is our extension to other numbers.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.methods.ties import build_tie_flags
from ensemble_cli.numerics.arrays import Floats, normalize_rows
from ensemble_cli.numerics.labels import match_clusters
from ensemble_cli.numerics.linkage import agglomerate
from ensemble_cli.numerics.memory import require_memory

Bridge = Literal["padding", "merging"]

# Without a floor, one membership of 0 would veto a candidate in product voting.
_PRODUCT_FLOOR = 1e-12
# Empirical. The peak memory per object and candidate.
_BYTES_PER_VOTE = 80.0
# The reconstructed part that the four rules share.
_UNEQUAL_COUNTS_NOTE = "The handling of base clusterings with different numbers of clusters is ours."


@register_method("svc", fuzzy=True, reconstruction=_UNEQUAL_COUNTS_NOTE)
def svc(ensemble: Ensemble, k: int, *, bridge: Bridge = "padding") -> ConsensusResult:
    """Sum voting: a cluster's score is the sum of the aligned memberships.

    With U_p the memberships of base clustering p, aligned with the first by the Hungarian method::

        score(i, j) = sum over p of U_p(i, j)

    The result depends on the order of the base clusterings. Memory is O(n q), where q is the largest number
    of clusters in a base clustering.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings, hard or fuzzy.
    k : int
        Number of consensus clusters.
    bridge : {"padding", "merging"}, default="padding"
        Our handling of base clusterings that do not have k clusters. "padding" adds empty clusters up to q,
        votes, and keeps the k clusters with the largest total membership. "merging" first reduces each base
        clustering to k clusters by average linkage.

    Returns
    -------
    result : ConsensusResult
        The labels and the normalized scores as memberships. The flag ``tied_votes`` counts the objects on
        which all clusters tie.

    References
    ----------
    Sevillano, Alías and Socoró (2012), "Positional and confidence voting-based consensus functions for fuzzy
    cluster ensembles", Fuzzy Sets and Systems 193, doi:10.1016/j.fss.2011.09.007.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 1, 0], [0, 1, 0], [0, 1, 1], [1, 0, 1], [1, 0, 1], [0, 0, 1]]
    >>> consensus(labelings, k=2, method="svc").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    return _build_result(_sum_aligned_votes(ensemble, k, bridge, lambda memberships: memberships), k)


@register_method(
    "pvc", fuzzy=True, reconstruction=f"{_UNEQUAL_COUNTS_NOTE} So is the floor of 1e-12 under each factor."
)
def pvc(ensemble: Ensemble, k: int, *, bridge: Bridge = "padding") -> ConsensusResult:
    """Product voting: a cluster's score is the product of the aligned memberships.

    With U_p the memberships of base clustering p, aligned with the first by the Hungarian method, and our
    floor to keep a single zero from vetoing a cluster::

        score(i, j) = product over p of max(U_p(i, j), 1e-12)

    The result depends on the order of the base clusterings. Memory is O(n q), where q is the largest number
    of clusters in a base clustering.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings, hard or fuzzy.
    k : int
        Number of consensus clusters.
    bridge : {"padding", "merging"}, default="padding"
        Our handling of base clusterings that do not have k clusters. "padding" adds empty clusters up to q,
        votes, and keeps the k clusters with the largest total membership. "merging" first reduces each base
        clustering to k clusters by average linkage.

    Returns
    -------
    result : ConsensusResult
        The labels and the normalized scores as memberships. The flag ``tied_votes`` counts the objects on
        which all clusters tie.

    References
    ----------
    Sevillano, Alías and Socoró (2012), "Positional and confidence voting-based consensus functions for fuzzy
    cluster ensembles", Fuzzy Sets and Systems 193, doi:10.1016/j.fss.2011.09.007.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 1, 0], [0, 1, 0], [0, 1, 1], [1, 0, 1], [1, 0, 1], [0, 0, 1]]
    >>> consensus(labelings, k=2, method="pvc").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    from scipy.special import softmax

    def compute_log_votes(memberships: Floats) -> Floats:
        return np.log(np.maximum(memberships, _PRODUCT_FLOOR))

    log_scores = _sum_aligned_votes(ensemble, k, bridge, compute_log_votes)
    return _build_result(log_scores, k, normalize_scores=partial(softmax, axis=1))


@register_method(
    "bvc", fuzzy=True, reconstruction=f"{_UNEQUAL_COUNTS_NOTE} So is the mean rank for tied memberships."
)
def bvc(ensemble: Ensemble, k: int, *, bridge: Bridge = "padding") -> ConsensusResult:
    """Borda voting: a cluster's score is the sum of the ranks of the aligned memberships.

    With U_p the memberships of base clustering p, aligned with the first by the Hungarian method::

        score(i, j) = sum over p of the rank of U_p(i, j) in row i of U_p

    The smallest membership has rank 1. Giving tied memberships their mean rank is our choice.

    The result depends on the order of the base clusterings. Memory is O(n q), where q is the largest number
    of clusters in a base clustering.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings, hard or fuzzy.
    k : int
        Number of consensus clusters.
    bridge : {"padding", "merging"}, default="padding"
        Our handling of base clusterings that do not have k clusters. "padding" adds empty clusters up to q,
        votes, and keeps the k clusters with the largest total membership. "merging" first reduces each base
        clustering to k clusters by average linkage.

    Returns
    -------
    result : ConsensusResult
        The labels and the normalized scores as memberships. The flag ``tied_votes`` counts the objects on
        which all clusters tie.

    References
    ----------
    Sevillano, Alías and Socoró (2012), "Positional and confidence voting-based consensus functions for fuzzy
    cluster ensembles", Fuzzy Sets and Systems 193, doi:10.1016/j.fss.2011.09.007.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 1, 0], [0, 1, 0], [0, 1, 1], [1, 0, 1], [1, 0, 1], [0, 0, 1]]
    >>> consensus(labelings, k=2, method="bvc").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    from scipy.stats import rankdata

    return _build_result(_sum_aligned_votes(ensemble, k, bridge, partial(rankdata, axis=1)), k)


@register_method(
    "isc", fuzzy=True, reconstruction=f"The name is read as iterative sum consensus. {_UNEQUAL_COUNTS_NOTE}"
)
def isc(ensemble: Ensemble, k: int, *, bridge: Bridge = "padding") -> ConsensusResult:
    """Iterative sum voting: each base clustering is aligned with the sum of those before it.

    This is our reading of the name ISC in the FCESQP paper. With U_p the memberships of base clustering p,
    the scores are the last of the sums::

        S_1 = U_1,    S_p = S_(p-1) + (U_p aligned with S_(p-1) by the Hungarian method)

    The result depends on the order of the base clusterings. Memory is O(n q), where q is the largest number
    of clusters in a base clustering.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings, hard or fuzzy.
    k : int
        Number of consensus clusters.
    bridge : {"padding", "merging"}, default="padding"
        Our handling of base clusterings that do not have k clusters. "padding" adds empty clusters up to q,
        votes, and keeps the k clusters with the largest total membership. "merging" first reduces each base
        clustering to k clusters by average linkage.

    Returns
    -------
    result : ConsensusResult
        The labels and the normalized scores as memberships. The flag ``tied_votes`` counts the objects on
        which all clusters tie.

    References
    ----------
    Sevillano, Alías and Socoró (2012), "Positional and confidence voting-based consensus functions for fuzzy
    cluster ensembles", Fuzzy Sets and Systems 193, doi:10.1016/j.fss.2011.09.007.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 1, 0], [0, 1, 0], [0, 1, 1], [1, 0, 1], [1, 0, 1], [0, 0, 1]]
    >>> consensus(labelings, k=2, method="isc").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    members = _iter_padded_memberships(ensemble, k, bridge)
    scores = next(members)
    for memberships in members:
        scores += _align_columns(memberships, scores)
    return _build_result(scores, k)


def _sum_aligned_votes(
    ensemble: Ensemble, k: int, bridge: Bridge, compute_votes: Callable[[Floats], Floats]
) -> Floats:
    """Sum `compute_votes(memberships)` over the base clusterings, each aligned with the first."""
    members = _iter_padded_memberships(ensemble, k, bridge)
    reference = next(members)
    votes = (compute_votes(_align_columns(memberships, reference)) for memberships in members)
    return sum(votes, start=compute_votes(reference))


def _align_columns(memberships: Floats, reference: Floats) -> Floats:
    """Permute the columns of `memberships` to maximize their overlap with those of `reference`."""
    return memberships[:, match_clusters(reference.T @ memberships)]


def _iter_padded_memberships(ensemble: Ensemble, k: int, bridge: Bridge) -> Iterator[Floats]:
    """Yield the memberships of each base clustering, as new arrays of one shape (n, n_candidates)."""
    fuzzy_cluster_counts = [member.shape[1] for member in ensemble.fuzzy_memberships if member is not None]
    max_clusters = max(k, int(ensemble.labels.max()) + 1, *fuzzy_cluster_counts)
    require_memory(
        _BYTES_PER_VOTE * ensemble.n_objects * max_clusters, f"the votes on {max_clusters:,} clusters"
    )
    n_candidates = max_clusters if bridge == "padding" else k
    for member in range(ensemble.n_members):
        memberships = ensemble.memberships(member)
        if bridge == "merging" and memberships.shape[1] > k:
            memberships = _merge_clusters(ensemble, memberships, k)
        padded = np.zeros((ensemble.n_objects, n_candidates))
        padded[:, : memberships.shape[1]] = memberships
        yield padded


def _merge_clusters(ensemble: Ensemble, memberships: Floats, k: int) -> Floats:
    """Sum the columns of `memberships` into k, by average linkage on their overlaps with all base clusters.

    The similarity of two columns is the cosine between their vectors of overlaps.
    """
    overlaps = [memberships.T @ ensemble.memberships(member) for member in range(ensemble.n_members)]
    profiles = normalize_rows(np.hstack(overlaps))
    return memberships @ np.eye(k)[agglomerate(profiles @ profiles.T, k)]


def _normalize_by_row_sum(scores: Floats) -> Floats:
    """Scale each row of `scores` to sum to 1. A row of zeros becomes uniform."""
    row_sums = scores.sum(axis=1, keepdims=True)
    return np.divide(scores, row_sums, out=np.full_like(scores, 1 / scores.shape[1]), where=row_sums > 0)


def _build_result(
    scores: Floats, k: int, normalize_scores: Callable[[Floats], Floats] = _normalize_by_row_sum
) -> ConsensusResult:
    """Keep the k candidates with the largest total membership, and normalize the scores among them."""
    total_memberships = normalize_scores(scores).sum(axis=0)
    kept_columns = np.sort(np.argsort(-total_memberships, kind="stable")[:k])
    memberships = normalize_scores(scores[:, kept_columns])
    return ConsensusResult(memberships.argmax(axis=1), memberships, build_tie_flags(memberships))
