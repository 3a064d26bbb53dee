"""The k-nearest-neighbour graph with UMAP weights, and community detection on it by Louvain local moving.

McInnes, Healy and Melville (2018), "UMAP: Uniform manifold approximation and projection for dimension
reduction". Blondel, Guillaume, Lambiotte and Lefebvre (2008), "Fast unfolding of communities in large
networks".
"""

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.numerics.groups import compute_group_means
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.labels import rank_nonempty_clusters
from ensemble_cli.numerics.linkage import compute_linkage, cut_tree
from ensemble_cli.numerics.neighbours import find_nearest_neighbours

# Bounds the cost of local moving. A pass visits only the vertices whose neighbours have moved.
_MAX_LOCAL_MOVING_PASSES = 20


class KnnGraph:
    """The undirected graph from each of the `points` to its `n_neighbours` nearest, with UMAP weights.

    Attributes
    ----------
    points : ndarray of shape (n_samples, n_features)
    adjacency : csr_array of shape (n_samples, n_samples)
        The symmetric edge weights.
    degrees : ndarray of shape (n_samples,)
        The row sums of `adjacency`. A community's volume is the sum of its degrees.
    """

    def __init__(self, points: Floats, n_neighbours: int) -> None:
        indices, distances = find_nearest_neighbours(points, points, n_neighbours + 1)
        self.points = points
        self.adjacency = symmetrize_fuzzy_union(
            np.ascontiguousarray(indices[:, 1:]), _compute_umap_weights(distances)
        )
        self.degrees = np.add.reduceat(self.adjacency.data, self.adjacency.indptr[:-1])
        # numba checks signed indices for negative values, so the kernels run faster on unsigned ones.
        self._csr_arrays = (
            self.adjacency.indptr.view(np.uint32),
            self.adjacency.indices.view(np.uint32),
            self.adjacency.data,
        )

    def aggregate_edge_weights(self, labels: Labels) -> Floats:
        """Return the total edge weight between each two communities, as a dense square matrix."""
        totals = np.zeros((labels.max() + 1,) * 2)
        _accumulate_edge_weights(*self._csr_arrays, labels.astype(np.uint32), totals)
        return totals

    def detect_communities(self, min_communities: int) -> Labels:
        """Find at least `min_communities` communities by local moving from singletons.

        The modularity resolution is 1, 4 or 16 times `min_communities`, the first that gives enough. If none
        does, each vertex is a community.
        """
        n_vertices = len(self.degrees)
        for resolution in min_communities * 4.0 ** np.arange(3):
            labels = self._refine_communities(np.arange(n_vertices), resolution / self.degrees.sum(), 0)
            if labels.max() + 1 >= min_communities:
                return labels
        return np.arange(n_vertices, dtype=np.int32)

    def merge_communities(self, labels: Labels, k: int) -> Labels:
        """Merge the communities `labels` into k by average linkage, and refine those by local moving.

        The similarity of two communities is weight(A, B) / (volume(A) volume(B)). Local moving uses the
        resolution at which the dendrogram is cut.
        """
        if int(labels.max()) + 1 <= k:
            return labels
        weights = self.aggregate_edge_weights(labels)
        volumes = weights.sum(axis=1)
        centres = compute_group_means(self.points, labels, self.degrees)
        squared_norms = np.square(centres).sum(axis=1)
        squared_distances = squared_norms[:, None] + squared_norms - 2 * centres @ centres.T
        # The distance between centroids orders the pairs of communities that no edge connects.
        tie_breaker = 1e-9 * (squared_distances + squared_distances.T) / volumes.sum()
        similarity = weights / np.outer(volumes, volumes) - tie_breaker
        pairs, merge_similarities = compute_linkage(similarity, sizes=volumes, overwrite=True)
        resolution = max(0.0, float(np.sort(merge_similarities)[max(0, k - 2) : k].mean()))
        return self._refine_communities(cut_tree(pairs, merge_similarities, k)[labels], resolution, 2)

    def _refine_communities(self, labels: Labels, resolution: float, min_size: int) -> Labels:
        """Return compact labels after local moving. No community shrinks below `min_size`.

        `resolution` is the modularity resolution divided by the volume of the graph.
        """
        n_vertices = len(labels)
        labels = labels.astype(np.uint32)
        sizes = np.bincount(labels, minlength=n_vertices)
        volumes = np.bincount(labels, self.degrees, n_vertices)
        weight_to_community = np.zeros(n_vertices)
        is_pending = np.ones(n_vertices, np.int64)
        state = labels, sizes, volumes, weight_to_community, is_pending
        _run_local_moving(*self._csr_arrays, self.degrees, *state, resolution, min_size)
        return rank_nonempty_clusters(sizes, np.int32)[labels]


def _compute_umap_weights(distances: Floats) -> Floats:
    """Return exp(-(d - ρ) / σ) for each neighbour, where ρ is the distance to the nearest one.

    Column 0 of `distances` is the point itself, and has no weight. Five fixed-point iterations adapt each
    point's bandwidth σ, so that its weights sum to about log₂(n_neighbours + 1).
    """
    excess = np.array((distances[:, 1:] - distances[:, 1:2]).T, np.float32, order="C")
    bandwidths = excess.mean(axis=0) + np.float32(1e-12)
    for _ in range(5):
        bandwidths *= np.log2(distances.shape[1]) / np.exp(-excess / bandwidths).sum(axis=0)
    # The kernels take a weight of 0 for an absent edge.
    return np.exp(-excess / bandwidths).T.astype(np.float64, order="C") + 1e-6


def symmetrize_fuzzy_union(neighbours: Ints, weights: Floats) -> csr_array:
    """Return W + Wᵀ - W∘Wᵀ, where W[i, neighbours[i, j]] = weights[i, j] > 0."""
    n_vertices = len(neighbours)
    max_nnz = 2 * neighbours.size
    indptr = np.zeros(n_vertices + 2, np.int32)
    indices = np.empty(max_nnz, np.int32)
    data = np.empty(max_nnz)
    _fill_fuzzy_union(neighbours, weights, np.zeros(neighbours.shape), indptr, indices, data)
    nnz = indptr[n_vertices]
    return csr_array((data[:nnz], indices[:nnz], indptr[:-1]), (n_vertices, n_vertices))


@jit
def _fill_fuzzy_union(
    neighbours: Ints, weights: Floats, reverse_weights: Floats, indptr: Ints, indices: Ints, data: Floats
) -> None:
    """Fill the CSR arrays. `indptr[vertex + 1]` is the write position of a row, and finally its end."""
    n_vertices, n_neighbours = neighbours.shape
    for vertex in range(n_vertices):
        for rank in range(n_neighbours):
            neighbour = neighbours[vertex, rank]
            for reverse_rank in range(n_neighbours):
                is_reverse_edge = neighbours[neighbour, reverse_rank] == vertex
                reverse_weights[vertex, rank] += weights[neighbour, reverse_rank] * is_reverse_edge
            indptr[neighbour + 2] += reverse_weights[vertex, rank] == 0
    for vertex in range(n_vertices):
        indptr[vertex + 2] += indptr[vertex + 1] + n_neighbours
    for vertex in range(n_vertices):
        for rank in range(n_neighbours):
            neighbour = neighbours[vertex, rank]
            forward, reverse = weights[vertex, rank], reverse_weights[vertex, rank]
            indices[indptr[vertex + 1]] = neighbour
            data[indptr[vertex + 1]] = forward + reverse - forward * reverse
            indptr[vertex + 1] += 1
            if reverse == 0:
                indices[indptr[neighbour + 1]] = vertex
                data[indptr[neighbour + 1]] = forward
                indptr[neighbour + 1] += 1


@jit
def _accumulate_edge_weights(
    indptr: Ints, indices: Ints, weights: Floats, labels: Labels, totals: Floats
) -> None:
    """Add each edge's weight to `totals`, at the labels of its two ends."""
    for vertex in range(len(labels)):
        for edge in range(indptr[vertex], indptr[vertex + 1]):
            totals[labels[vertex], labels[indices[edge]]] += weights[edge]


@jit
def _run_local_moving(
    indptr: Ints,
    indices: Ints,
    weights: Floats,
    degrees: Floats,
    labels: Labels,
    sizes: Ints,
    volumes: Floats,
    weight_to_community: Floats,
    is_pending: Ints,
    resolution: float,
    min_size: int,
) -> None:
    """Move each vertex v, in place, to the adjacent community C with the largest modularity gain.

    The gain is weight(v, C) - resolution × degree(v) × volume(C without v). Ties keep the current community.
    """
    for _ in range(_MAX_LOCAL_MOVING_PASSES):
        for vertex in range(len(labels)):
            current = labels[vertex]
            if not is_pending[vertex] or sizes[current] <= min_size:
                continue
            is_pending[vertex] = 0
            for edge in range(indptr[vertex], indptr[vertex + 1]):
                weight_to_community[labels[indices[edge]]] += weights[edge]
            volumes[current] -= degrees[vertex]
            penalty = resolution * degrees[vertex]
            best = current
            best_gain = weight_to_community[current] - penalty * volumes[current] + 1e-12
            for edge in range(indptr[vertex], indptr[vertex + 1]):
                community = labels[indices[edge]]
                weight = weight_to_community[community]
                if weight > 0 and weight - penalty * volumes[community] > best_gain:
                    best, best_gain = community, weight - penalty * volumes[community]
                weight_to_community[community] = 0
            volumes[best] += degrees[vertex]
            if best != current:
                labels[vertex] = best
                sizes[current] -= 1
                sizes[best] += 1
                for edge in range(indptr[vertex], indptr[vertex + 1]):
                    is_pending[indices[edge]] = 1
