"""The SIMD kernel of SEC: weighted k-means on the rows of the sparse incidence matrix.

`numerics.kmeans` would make these rows dense, with a column for each base cluster.
"""

from typing import NamedTuple

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.simd.vector import DOUBLE_WIDTH, allocate_padded, broadcast, load, store

# The label of a microcluster that belongs to no cluster yet.
UNASSIGNED = -1
# A safeguard: the iterations stop as soon as no label changes.
_MAX_ITERATIONS = 1000
# The weight of a cluster is a sum of integers, so a cluster below this weight is empty.
_MIN_CLUSTER_WEIGHT = 0.5


class WeightedKMeansResult(NamedTuple):
    """A local optimum of SEC's objective."""

    labels: Labels  # (Ñ,)
    association: float  # the normalized association: larger is better
    association_history: Floats  # after each assignment step that changed a label


def run_weighted_kmeans(
    cluster_ids: Ints, sizes: Ints, degrees: Floats, initial_labels: Labels, n_base_clusters: int, k: int
) -> WeightedKMeansResult:
    """Run Lloyd's algorithm on the points H[u] / degrees[u], with the weights sizes[u] * degrees[u].

    Row u of `cluster_ids`, of shape (Ñ, m), lists the non-zero columns of H[u]. `initial_labels` may contain
    `UNASSIGNED`.
    """
    labels = initial_labels.astype(np.int64)
    # The kernel loads whole vectors without bounds checks, so the rows must be padded.
    contingency = allocate_padded((n_base_clusters, k), np.float64)
    history = np.empty(_MAX_ITERATIONS)
    association, n_updates = _iterate_lloyd(cluster_ids, sizes, degrees, labels, contingency, history, k)
    return WeightedKMeansResult(labels, association, history[1:n_updates])


@jit
def _iterate_lloyd(
    cluster_ids: Ints,
    sizes: Ints,
    degrees: Floats,
    labels: Ints,
    contingency: Floats,
    history: Floats,
    k: int,
) -> tuple[float, int]:
    """Update `labels` in place until they converge. Return their normalized association and a count t.

    The centres were updated t times, and `history[:t]` has the association at each of those updates.

    `contingency`, initially 0, counts the objects in each base cluster and consensus cluster. A cluster's
    centre is its column of `contingency` divided by its weight. The centre of an empty cluster is the origin.
    """
    n_microclusters, n_members = cluster_ids.shape
    n_base_clusters = len(contingency)
    cluster_weights = np.zeros(k)
    inverse_weights = np.empty(k)
    squared_norms = np.empty(k)
    dot_products = np.empty((1, contingency.shape[1]))
    previous_labels = np.full(n_microclusters, UNASSIGNED)
    n_updates = 0
    for _ in range(_MAX_ITERATIONS):
        # Update the counts incrementally, for the microclusters that moved.
        has_changed = False
        for u in range(n_microclusters):
            if labels[u] != previous_labels[u]:
                has_changed = True
                for cluster, size_change in ((previous_labels[u], -sizes[u]), (labels[u], sizes[u])):
                    if cluster >= 0:
                        cluster_weights[cluster] += size_change * degrees[u]
                        for member in range(n_members):
                            contingency[cluster_ids[u, member], cluster] += size_change
                previous_labels[u] = labels[u]
        if not has_changed:
            break

        # Compute the squared norms of the centres.
        history[n_updates] = 0.0
        for cluster in range(k):
            weight = cluster_weights[cluster]
            inverse_weights[cluster] = 1 / weight if weight > _MIN_CLUSTER_WEIGHT else 0.0
            squared_norms[cluster] = 0.0
            for base_cluster in range(n_base_clusters):
                squared_norms[cluster] += (contingency[base_cluster, cluster] * inverse_weights[cluster]) ** 2
            history[n_updates] += squared_norms[cluster] * weight
        n_updates += 1

        # Assign each microcluster to the nearest centre.
        for u in range(n_microclusters):
            for column in range(0, k, DOUBLE_WIDTH):
                accumulator = broadcast(contingency, 0)
                for member in range(n_members):
                    accumulator += load(contingency, cluster_ids[u, member], column)
                store(dot_products, 0, column, accumulator)
            min_distance = np.inf
            nearest_cluster = 0
            for cluster in range(k):
                # The squared distance times degrees[u], without the term that is equal for all centres.
                distance = (
                    squared_norms[cluster] * degrees[u]
                    - 2 * dot_products[0, cluster] * inverse_weights[cluster]
                )
                if distance < min_distance:
                    min_distance = distance
                    nearest_cluster = cluster
            labels[u] = nearest_cluster

    association = 0.0
    for cluster in range(k):
        association += squared_norms[cluster] * cluster_weights[cluster]
    return association, n_updates
