"""Internal validity indices, which need no ground truth: from Euclidean distances, or from a graph."""

from collections.abc import Iterator

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Ints, rescale_by_max_abs

# The distance matrix of this many samples takes 72 MB. A larger one is recomputed for each score.
_MAX_CACHED_SAMPLES = 3000
# Distances that are computed at a time: 2 MB.
_DISTANCES_PER_BLOCK = 2**18


class DistanceIndices:
    """The distance-based indices for clusterings of one dataset.

    Each method takes `labels` and `sizes` as `compact_labels` returns them, and returns None where its index
    is undefined.
    """

    def __init__(self, features: Floats) -> None:
        # Every index is a ratio of distances, so rescaling changes none.
        self._points = rescale_by_max_abs(features)
        self._cached_blocks: list[tuple[slice, Floats]] = []

    def _iter_distance_blocks(self) -> Iterator[tuple[slice, Floats]]:
        """Iterate over slices of columns, each with those columns of the distance matrix."""
        from scipy.spatial.distance import cdist

        points = self._points
        block_size = max(1, _DISTANCES_PER_BLOCK // len(points))
        slices = (slice(start, start + block_size) for start in range(0, len(points), block_size))
        blocks = ((columns, cdist(points, points[columns])) for columns in slices)
        if len(points) > _MAX_CACHED_SAMPLES:
            return blocks
        if not self._cached_blocks:
            self._cached_blocks = list(blocks)
        return iter(self._cached_blocks)

    def compute_silhouette(self, labels: Ints, sizes: Ints) -> float | None:
        """Return the mean of (b - a) / max(a, b) over the samples (Rousseeuw, 1987).

        a is a sample's mean distance within its cluster, and b its least mean distance to another cluster.
        A singleton, or a sample with a = b = 0, scores 0.
        """
        from ensemble_cli.numerics.groups import sum_by_group  # imports numba, which reports do not need

        if not 1 < len(sizes) < len(labels):
            return None
        total = 0.0
        for columns, distances in self._iter_distance_blocks():
            sums = sum_by_group(distances, labels, len(sizes))
            own_cluster = labels[columns], np.arange(distances.shape[1])
            n_others = sizes[labels[columns]] - 1
            a = sums[own_cluster] / np.maximum(n_others, 1)
            sums[own_cluster] = np.inf
            b = (sums / sizes[:, None]).min(axis=0)
            denominators = np.maximum(a, b)
            is_defined = (n_others > 0) & (denominators > 0)
            total += ((b - a)[is_defined] / denominators[is_defined]).sum()
        return float(total / len(labels))

    def compute_dunn(self, labels: Ints, sizes: Ints) -> float | None:
        """Return the least distance between samples of different clusters, over the largest diameter."""
        if len(sizes) < 2:
            return None
        separation = np.inf
        diameter = 0.0
        for columns, distances in self._iter_distance_blocks():
            # The matrix is symmetric, so earlier blocks have covered the rows above this one.
            lower_part = distances[columns.start :]
            is_same_cluster = labels[columns.start :, None] == labels[columns]
            diameter = max(diameter, (lower_part * is_same_cluster).max())
            separation = lower_part[~is_same_cluster].min(initial=separation)
        return float(separation / diameter) if diameter else None

    def compute_dunn_centroid(self, labels: Ints, sizes: Ints) -> float | None:
        """Return the least distance between centroids, over the largest mean distance to a centroid."""
        from scipy.spatial import KDTree

        from ensemble_cli.numerics.groups import sum_by_group

        if len(sizes) < 2:
            return None
        # Relative to each cluster's first point, identical points have a radius of exactly 0.
        origins = self._points[np.unique(labels, return_index=True)[1]]
        offsets = self._points - origins[labels]
        centroids = sum_by_group(offsets, labels, len(sizes)) / sizes[:, None]
        radius = (np.bincount(labels, np.linalg.norm(offsets - centroids[labels], axis=1)) / sizes).max()
        centroids += origins
        separation = KDTree(centroids).query(centroids, k=2)[0][:, 1].min()
        return float(separation / radius) if radius else None


def compute_cut_quality(cluster_weights: Floats) -> tuple[float, float]:
    """Return the modularity and the cohesion of a graph partition.

    `cluster_weights` holds the total edge weight between each two clusters. With e its normalization to sum
    1 and a the row sums of e, modularity is Σ (e[i, i] - a[i]²). Cohesion is the mean normalized association,
    the mean of e[i, i] / a[i].
    """
    fractions = cluster_weights / cluster_weights.sum()
    volumes = fractions.sum(axis=1)
    modularity = fractions.trace() - volumes @ volumes
    cohesion = np.mean(fractions.diagonal() / volumes)
    return float(modularity), float(cohesion)
