"""Partitions of a k-NN graph into any number of clusters, by merging its Louvain communities."""

from functools import cached_property

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Labels, normalize_rows
from ensemble_cli.numerics.graphs.knn_graph import KnnGraph
from ensemble_cli.numerics.graphs.laplacian import compute_laplacian_eigenmap
from ensemble_cli.numerics.kmeans import run_kmeans

# Empirical. The number of eigenvectors that are computed, and so the largest k of a spectral cut.
MAX_SPECTRAL_CLUSTERS = 4
# Empirical. Vertices of the coarse graph, whose eigenproblem is solved densely.
N_COARSE_COMMUNITIES = 60
# Empirical. Random-walk steps that smooth the coarse eigenvectors on the full graph.
_SMOOTHING_STEPS = 5
# Uniform edges between all pairs add this fraction to the mean degree. Without this regularization, small
# disconnected components would take the leading eigenvectors.
_TELEPORT_WEIGHT = 0.01


class CommunityHierarchy:
    """Cached partitions of `graph`, each merged from the partition at the next larger value in `k_grid`.

    A partition therefore depends on k and the grid, but not on the order of the requests.
    """

    def __init__(self, graph: KnnGraph, k_grid: list[int]) -> None:
        self.graph = graph
        self._k_grid = k_grid
        self._communities = graph.detect_communities(max(k_grid))
        self._partitions: dict[int, Labels] = {}

    def get_partition(self, k: int) -> Labels:
        """Return the partition into k clusters, computing it on first use."""
        if k not in self._partitions:
            if larger_ks := [grid_k for grid_k in self._k_grid if grid_k > k]:
                finer_labels = self.get_partition(min(larger_ks))
            elif k in self._k_grid:
                finer_labels = self._communities
            else:
                finer_labels = self.graph.detect_communities(k)
            self._partitions[k] = self.graph.merge_communities(finer_labels, k)
        return self._partitions[k]

    def cut_spectrally(self, k: int, seed: int) -> Labels:
        """Partition by regularized spectral clustering, for k up to `MAX_SPECTRAL_CLUSTERS`."""
        return run_kmeans(normalize_rows(self._eigenvectors[:, :k]), k, seed, n_init=3).labels

    @cached_property
    def _eigenvectors(self) -> Floats:
        """The Laplacian eigenmap of a coarsened graph, smoothed by a short random walk on the full graph."""
        graph = self.graph
        n_vertices = len(self._communities)
        coarse_labels: Labels
        if n_vertices <= N_COARSE_COMMUNITIES:
            coarse_labels = np.arange(n_vertices)
        else:
            coarse_labels = graph.merge_communities(self._communities, N_COARSE_COMMUNITIES)
        sizes = np.bincount(coarse_labels)
        teleport = _TELEPORT_WEIGHT * graph.degrees.mean() / n_vertices
        coarse_weights = graph.aggregate_edge_weights(coarse_labels) + teleport * np.outer(sizes, sizes)
        vectors = compute_laplacian_eigenmap(coarse_weights, MAX_SPECTRAL_CLUSTERS)[coarse_labels]
        degrees = graph.degrees[:, None] + teleport * n_vertices
        for _ in range(_SMOOTHING_STEPS):
            vectors = (graph.adjacency @ vectors + np.full(n_vertices, teleport) @ vectors) / degrees
        return vectors
