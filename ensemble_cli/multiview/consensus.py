"""The consensus function of the default method: LWEA (Huang, Wang and Lai, 2018), then reassignment."""

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.coassociation.lwea import compute_eci, lwea
from ensemble_cli.metrics.stability import compute_cluster_stability
from ensemble_cli.numerics.arrays import Ints, Labels

# A cluster with a lower cluster-wise Jaccard stability is dissolved. Empirical.
_MIN_CLUSTER_STABILITY = 0.2
# The dendrogram cuts that are checked for k stable clusters, before the first is used regardless.
_MAX_CUTS = 3


def compute_consensus(ensemble: Ensemble, k: int) -> Labels:
    """Run LWEA, and reassign each row to the cluster with which it has the highest mean co-association.

    Average linkage can spend a cluster on a few rows about which the base clusterings merely disagree.
    The dendrogram is then cut into more clusters, and the unstable ones are dissolved.
    """
    initial_labels = labels = lwea(ensemble, k, theta=1.0)
    for _ in range(_MAX_CUTS):
        stability = compute_cluster_stability(ensemble.labels, labels)
        stable_clusters = np.flatnonzero(stability >= _MIN_CLUSTER_STABILITY)
        if len(stable_clusters) == k:
            return reassign_by_coassociation(ensemble, labels, stable_clusters)
        if not k / 2 < len(stable_clusters) < k:
            break
        labels = lwea(ensemble, int(labels.max()) + 1 + k - len(stable_clusters), theta=1.0)
    return reassign_by_coassociation(ensemble, initial_labels, np.arange(initial_labels.max() + 1))


def reassign_by_coassociation(ensemble: Ensemble, labels: Labels, clusters: Ints) -> Labels:
    """Assign each row to that of `clusters` with which its mean ECI-weighted co-association is highest.

    Agglomeration never undoes a merge, so its own boundaries depend on the order of the merges. If the
    reassignment would empty a cluster, only the rows outside `clusters` move.
    """
    is_in_cluster = labels[:, None] == clusters
    weights = compute_eci(ensemble, theta=1.0)
    reassigned = ensemble.multiply_cooccurrence(weights, is_in_cluster / is_in_cluster.sum(axis=0)).argmax(
        axis=1
    )
    if len(np.unique(reassigned)) < len(clusters):
        return np.where(is_in_cluster.any(axis=1), is_in_cluster.argmax(axis=1), reassigned)
    return reassigned
