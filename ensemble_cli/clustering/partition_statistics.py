"""Statistics of one offered partition for the reports: by cluster, by base clustering and by pair of rows."""

from typing import NamedTuple

import numpy as np

from ensemble_cli.clustering.joint_partition import JointPartition
from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.metrics.stability import (
    compute_cluster_stability,
    compute_confidence,
    compute_consensus_matrix,
    compute_member_aris,
)
from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.numerics.graphs.laplacian import compute_laplacian_eigenmap

# A report has room for this many clusters. Its CSV files list all.
MAX_REPORTED_CLUSTERS = 100
# Each row of a heat map of this size is still two pixels high on a laptop's screen.
HEAT_MAP_SIZE = 240
# With more clusters, rows in proportion to their sizes leave the small ones too narrow to label.
MAX_PROPORTIONAL_CLUSTERS = 20
# Added to every similarity, so that the graph is connected and its Fiedler vector is defined.
_SERIATION_REGULARIZATION = 1e-3


class OrderedConsensusMatrix(NamedTuple):
    """The co-association matrix of a few rows, ordered by cluster and then by similarity."""

    row_indices: Ints  # in the table
    labels: Labels
    percentages: Ints  # uint8, of shape (n_rows, n_rows)


class PartitionStatistics:
    """One partition of a table, evaluated on a subsample against the base clusterings.

    Parameters
    ----------
    joint_partition : JointPartition
        All offered partitions.
    k : int
        The number of clusters of this one.
    row_indices : ndarray of shape (n_subsample,)
        The subsample, in random order.
    ensemble : Ensemble or None
        The base clusterings of the subsample, if there are any.
    table_confidence : ndarray of shape (n_samples,) or None
        The confidence of every row, which only the selected partition has.

    Attributes
    ----------
    labels : ndarray of shape (n_subsample,)
    row_confidence : ndarray of shape (n_subsample,) or None
    sizes, confidence, stability : ndarray of shape (k,)
        By cluster. The last two are NaN for a cluster without an evaluated row.
    reported_clusters : list of int
    """

    def __init__(
        self,
        joint_partition: JointPartition,
        k: int,
        row_indices: Ints,
        ensemble: Ensemble | None,
        table_confidence: Floats | None,
    ) -> None:
        table_labels = joint_partition.row_labels[k]
        self.k = k
        self.row_indices = row_indices
        self.ensemble = ensemble
        self.labels = table_labels[row_indices]
        self.sizes = joint_partition.count_cluster_sizes(k)
        self.reported_clusters = select_reported_clusters(self.sizes)

        self.row_confidence: Floats | None = None
        self.confidence: Floats = np.full(k, np.nan)
        if table_confidence is not None:
            self.row_confidence = table_confidence[row_indices]
            self.confidence = average_by_cluster(table_confidence, table_labels, k)
        elif ensemble is not None:
            self.row_confidence = compute_confidence(ensemble.labels, self.labels)
            self.confidence = average_by_cluster(self.row_confidence, self.labels, k)

        self.stability = np.full(k, np.nan)
        if ensemble is not None:
            sampled_clusters = np.unique(self.labels)
            stability = compute_cluster_stability(ensemble.labels, self.labels)
            self.stability[sampled_clusters] = stability[sampled_clusters]

    def compute_member_aris(self) -> Floats:
        """Return each base clustering's ARI with this partition, or NaN if it labels no sampled row."""
        assert self.ensemble is not None
        is_empty = self.ensemble.labels.max(axis=0) < 0
        return np.where(is_empty, np.nan, compute_member_aris(self.ensemble.labels, self.labels))

    def compute_ordered_consensus_matrix(self) -> OrderedConsensusMatrix | None:
        """Return the heat map's matrix, if there are base clusterings."""
        if self.ensemble is None:
            return None
        return order_consensus_matrix(
            self.ensemble.labels, self.labels, self.row_indices, self.reported_clusters
        )


def order_consensus_matrix(
    base_labels: Ints, labels: Labels, row_indices: Ints, clusters: list[int]
) -> OrderedConsensusMatrix | None:
    """Seriate the consensus matrix of the leading rows, with at least one from each of `clusters`.

    If there are many clusters, each has equally many rows, as far as it can.
    """
    candidates = np.flatnonzero(np.isin(labels, clusters))
    if not len(candidates):
        return None
    sampled_clusters, first_indices = np.unique(labels[candidates], return_index=True)
    if len(sampled_clusters) > MAX_PROPORTIONAL_CLUSTERS:
        quota = -(-HEAT_MAP_SIZE // len(sampled_clusters))
        indices = np.concatenate([np.flatnonzero(labels == cluster)[:quota] for cluster in sampled_clusters])
    else:
        indices = np.union1d(candidates[:HEAT_MAP_SIZE], candidates[first_indices])
    labels = labels[indices]
    matrix = compute_consensus_matrix(base_labels[indices])
    blocks = [np.flatnonzero(labels == cluster) for cluster in np.unique(labels)]
    order = np.concatenate([block[_sort_by_fiedler_vector(matrix[np.ix_(block, block)])] for block in blocks])
    percentages = (100 * matrix[np.ix_(order, order)]).round().astype(np.uint8)
    return OrderedConsensusMatrix(row_indices[indices[order]], labels[order], percentages)


def select_reported_clusters(sizes: np.ndarray) -> list[int]:
    """Return the labels of the `MAX_REPORTED_CLUSTERS` largest clusters, ascending."""
    return sorted(np.argsort(-sizes, kind="stable")[:MAX_REPORTED_CLUSTERS].tolist())


def average_by_cluster(values: Floats, labels: Labels, k: int) -> Floats:
    """Return the mean of `values` in each of k clusters, or NaN if it is empty. The label -1 is skipped."""
    counts = np.bincount(labels + 1, minlength=k + 1)
    return (np.bincount(labels + 1, values, k + 1) / np.where(counts, counts, np.nan))[1:]


def _sort_by_fiedler_vector(similarity: Floats) -> Ints:
    """Return the spectral seriation of the rows, which puts similar ones side by side."""
    eigenmap = compute_laplacian_eigenmap(similarity + _SERIATION_REGULARIZATION, 2)
    return np.argsort(eigenmap[:, -1], kind="stable")
