"""A partition at a given k from the cluster tree, for tables whose small clusters a flat partition misses."""

import numpy as np
from scipy.spatial.distance import cdist

from ensemble_cli.metrics.stability import compute_ari
from ensemble_cli.multiview.splits import find_leaves
from ensemble_cli.multiview.subclusters import grow_subtrees
from ensemble_cli.multiview.subsample import Subsample
from ensemble_cli.numerics.arrays import Floats, Labels, compute_squared_norms
from ensemble_cli.numerics.groups import compute_group_means
from ensemble_cli.numerics.kmeans import run_kmeans
from ensemble_cli.numerics.labels import relabel_by_first_occurrence
from ensemble_cli.numerics.linkage import agglomerate
from ensemble_cli.seeds import derive_seed

# The tree is used only if it has at least this many leaves per requested cluster. Empirical.
_MIN_LEAVES_PER_CLUSTER = 0.8
# The trees, with different seeds. The others are the base clusterings of the first one's partition.
_N_TREES = 3
# On real tables, trees that agree less give worse partitions than the consensus. Empirical.
_MIN_TREE_ARI = 0.85


def cut_cluster_tree(subsample: Subsample, k: int, max_depth: int, seed: int) -> list[Labels] | None:
    """Return partitions of the subsample into k clusters, with the result first, or None to keep a flat one.

    The tree is grown from one root, so that it does not depend on a selected k. It is used if its first level
    is too coarse, its leaves are about enough, and trees with other seeds give nearly the same partition.
    """
    if min(k - 1, max_depth) < 2 or subsample.n_distinct_rows < 2 * k:
        return None
    leaves, n_top_nodes = _grow_leaves(subsample, max_depth, seed)
    if n_top_nodes >= k or leaves.max() + 1 < _MIN_LEAVES_PER_CLUSTER * k:
        return None
    points = subsample.embeddings[0]
    cuts = [_resize_partition(points, leaves, k, seed)]
    for index in range(1, _N_TREES):
        other_leaves, _ = _grow_leaves(subsample, max_depth, derive_seed(seed, index))
        cuts.append(_resize_partition(points, other_leaves, k, seed))
        if compute_ari(cuts[0], cuts[-1]) < _MIN_TREE_ARI:
            return None
    return cuts


def _grow_leaves(subsample: Subsample, max_depth: int, seed: int) -> tuple[Labels, int]:
    """Return the compact leaf labels of the subsample's rows, and the number of the root's children."""
    [root] = grow_subtrees(
        subsample, np.zeros(len(subsample.ordered_rows), int), 1, max_depth, seed, n_resamples=0
    )
    labels = np.zeros(len(subsample.row_indices), np.int32)
    if root.split is None:
        return labels, 1
    scaled = subsample.plan.primary_scaler.transform(subsample.get_values(subsample.row_indices))
    return relabel_by_first_occurrence(find_leaves([root.split], labels, scaled)), len(root.children)


def _resize_partition(points: Floats, labels: Labels, k: int, seed: int) -> Labels:
    """Merge clusters by average linkage of their centroids, or bisect the most dispersed, to get k."""
    centres = compute_group_means(points, labels)
    if len(centres) >= k:
        return agglomerate(-cdist(centres, centres), k)[labels]
    labels = labels.copy()
    for new_label in range(len(centres), k):
        squared_distances = compute_squared_norms(points - compute_group_means(points, labels)[labels])
        dispersions = np.bincount(labels, squared_distances) / np.bincount(labels)
        rows = np.flatnonzero(labels == dispersions.argmax())
        labels[rows[run_kmeans(points[rows], 2, seed).labels == 1]] = new_label
    return labels
