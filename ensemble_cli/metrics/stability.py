"""Agreement between a consensus partition and its base clusterings: per sample, cluster, member and pair.

`base_labels` has shape (n_samples, n_members), with -1 for a missing label. `labels`, the consensus
partition, has shape (n_samples,) and is numbered from 0.
"""

import numpy as np

from ensemble_cli.metrics.external import ContingencyTable, compute_ari_from_pair_counts
from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.numerics.contingency import summarize_contingency_tables
from ensemble_cli.numerics.labels import compact_labels, match_clusters

# Empirical. A high power gives almost no weight to a member that merges a cluster with others.
_MEMBER_WEIGHT_EXPONENT = 4


def compute_confidence(base_labels: Ints, labels: Labels) -> Floats:
    """Return each sample's confidence in [0, 1], in O(n_samples × n_members) time.

    A sample's *agreement* in a member is the fraction of the other samples in its base cluster that share its
    consensus label. Its confidence is a weighted mean of this over the members in which it has such samples,
    or 0 if there are none.

    A member that splits a consensus cluster lowers no agreement. One that is too coarse to resolve a cluster
    would lower that of all its samples alike. So within each cluster, a member's weight is its mean agreement
    there, to the power `_MEMBER_WEIGHT_EXPONENT`.
    """
    k = int(labels.max()) + 1
    weighted_sums, total_weights = np.zeros(len(labels)), np.zeros(len(labels))
    for member in base_labels.T:
        # Each sample's cell in the table of base clusters × consensus clusters. Row 0 is for missing labels.
        cells = (member.astype(np.intp) + 1) * k + labels
        counts = np.bincount(cells, minlength=(member.max() + 2) * k).reshape(-1, k)
        counts[0] = 0
        n_others = counts.sum(axis=1, keepdims=True) - 1
        has_others = n_others > 0
        agreement = (counts - 1) / np.maximum(n_others, 1) * has_others
        mean_agreement = (agreement * counts).sum(axis=0) / np.maximum((has_others * counts).sum(axis=0), 1)
        weights = has_others * mean_agreement**_MEMBER_WEIGHT_EXPONENT
        weighted_sums += (weights * agreement).ravel()[cells]
        total_weights += weights.ravel()[cells]
    return np.divide(weighted_sums, total_weights, out=np.zeros(len(labels)), where=total_weights > 0)


def compute_cluster_stability(base_labels: Ints, labels: Labels) -> Floats:
    """Return each cluster's Jaccard similarity to its most similar base cluster, averaged over the members.

    This is the cluster-wise Jaccard stability of Hennig (2007), "Cluster-wise assessment of cluster
    stability".
    """
    return np.asarray(compute_jaccard_indices(base_labels, labels, int(labels.max()) + 1).mean(axis=0))


def compute_jaccard_indices(base_labels: Ints, labels: Labels, k: int) -> Floats:
    """Return the Jaccard index of each of the k clusters with its best match, of shape (n_members, k).

    Each member is compared on the samples that it labels.
    """
    return summarize_contingency_tables(base_labels, labels, k).max_jaccard


def compute_retention(base_labels: Ints, labels: Labels) -> Floats:
    """Return the fraction of the members that keep each sample in its cluster, of those that label it.

    Clusters are matched one to one, so a member that merges two clusters keeps only one of them.
    """
    n_retained = np.zeros(len(labels))
    for member in base_labels.T:
        size = int(max(labels.max(), member.max())) + 1
        intersections = _count_intersections(labels, member, size)
        square = np.pad(intersections, [(0, 0), (0, size - intersections.shape[1])])
        n_retained += match_clusters(square.astype(float))[labels] == member
    n_labelled = (base_labels >= 0).sum(axis=1)
    return np.asarray(n_retained / np.where(n_labelled, n_labelled, np.nan))


def compute_ari(labels: Labels, other_labels: Labels) -> float:
    """Return the adjusted Rand index on the samples that `other_labels` labels, or 0 for fewer than two."""
    if other_labels.min() < 0:
        is_labelled = other_labels >= 0
        labels, _ = compact_labels(labels[is_labelled])
        other_labels, _ = compact_labels(other_labels[is_labelled])
    if len(labels) < 2:
        return 0.0
    sizes, other_sizes = np.bincount(labels), np.bincount(other_labels)
    if not (sizes.all() and other_sizes.all()):  # a subsample may miss a cluster
        return compute_ari(compact_labels(labels)[0], compact_labels(other_labels)[0])
    return ContingencyTable(labels.astype(np.intp), sizes, other_labels, other_sizes).compute_ari()


def compute_member_aris(base_labels: Ints, labels: Labels) -> Floats:
    """Return `compute_ari` of `labels` and each base clustering."""
    return _compute_aris(summarize_contingency_tables(base_labels, labels).pair_counts)


def compute_agreement_and_stability(base_labels: Ints, labels: Labels) -> tuple[float, float]:
    """Return the mean of `compute_member_aris` and the minimum of `compute_cluster_stability`."""
    max_jaccard, pair_counts = summarize_contingency_tables(base_labels, labels)
    return float(_compute_aris(pair_counts).mean()), float(max_jaccard.mean(axis=0).min())


def compute_consensus_matrix(
    base_labels: Ints, column_labels: Ints | None = None, fill_value: float = 0.0
) -> Floats:
    """Return the consensus matrix of Monti et al. (2003), of shape (n_samples, n_samples).

    Entry (i, j) is the fraction of the members that label both samples in which they share a cluster, or
    `fill_value` if none labels both. With `column_labels`, the columns are those samples instead.
    """
    column_labels = base_labels if column_labels is None else column_labels
    cooccurrences = np.zeros((len(base_labels), len(column_labels)), np.int32)
    for rows, columns in zip(base_labels.T, np.ascontiguousarray(column_labels.T), strict=True):
        cooccurrences += rows[:, None] == np.where(columns < 0, -2, columns)  # missing labels never match
    counts = (base_labels >= 0).astype(np.float64) @ (column_labels >= 0).T.astype(np.float64)
    return np.divide(cooccurrences, counts, out=np.full(counts.shape, fill_value), where=counts > 0)


def _compute_aris(pair_counts: Ints) -> Floats:
    """Return the adjusted Rand index for each row of `pair_counts`, or 0 if it has no pairs."""
    return np.array([compute_ari_from_pair_counts(*row) if row[-1] else 0.0 for row in pair_counts.tolist()])


def _count_intersections(labels: Labels, member: Labels, k: int) -> Ints:
    """Return the contingency table of k clusters against a member's clusters, without missing labels."""
    n_columns = int(member.max()) + 2  # column 0 is for missing labels
    counts = np.bincount(labels * n_columns + member + 1, minlength=k * n_columns)
    return counts.reshape(k, n_columns)[:, 1:]
