"""The base clusterings of one view, at any k."""

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Labels
from ensemble_cli.numerics.graphs.communities import MAX_SPECTRAL_CLUSTERS, CommunityHierarchy
from ensemble_cli.numerics.graphs.knn_graph import KnnGraph
from ensemble_cli.numerics.groups import compute_group_means
from ensemble_cli.numerics.kmeans import run_kmeans
from ensemble_cli.numerics.latent_class import LatentClassModel
from ensemble_cli.numerics.mixtures import TiedGaussianMixture
from ensemble_cli.numerics.simd.points import BlockedPoints
from ensemble_cli.seeds import derive_seed

# Every k up to 10, then steps of about 20%. Communities are merged, and k is searched, along this grid.
K_GRID = [2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 19, 22, 26, 31, 37, 45, 55, 67, 82, 100]
# The neighbourhood size of a view's k-NN graph. Empirical.
N_NEIGHBOURS = 12
# The smallest mean cluster size, which bounds k in a small table. Empirical.
MIN_ROWS_PER_CLUSTER = 3
# A Gaussian mixture uses at most one principal component per this many rows. Empirical.
_ROWS_PER_COMPONENT = 10
# The fraction of a covariance's mean variance that is added to its diagonal. Empirical.
_COVARIANCE_SHRINKAGE = 0.1
# Metrics are learned only at these numbers of clusters, so that several values of k share one. Empirical.
_METRIC_K_GRID = [4, 6, 12, 24, 48, 100]


class ViewClusterers:
    """The base clusterers of one view, with the k-NN graphs that they share across k.

    `points` has shape (n_rows, n_components), with the components in order of variance. `latent_classes`
    is a model of the same rows, if their features are discrete.
    """

    def __init__(
        self, points: Floats, n_neighbours: int, seed: int, latent_classes: LatentClassModel | None = None
    ) -> None:
        n_rows = len(points)
        self._points = points
        self._seed = seed
        self._latent_classes = latent_classes
        self._max_k = max(2, n_rows // MIN_ROWS_PER_CLUSTER)
        self._blocked_points = BlockedPoints(points)
        self.graph = KnnGraph(points, max(1, min(n_neighbours, n_rows // 3)))
        self.communities = CommunityHierarchy(self.graph, [k for k in K_GRID if k <= self._max_k])
        leading_components = points[:, : max(2, n_rows // _ROWS_PER_COMPONENT)]
        regularization = _COVARIANCE_SHRINKAGE * np.vdot(points, points) / points.size + 1e-12
        self._mixture = TiedGaussianMixture(leading_components, regularization)
        self._scatter = points.T @ points
        self._whitened_communities: dict[int, CommunityHierarchy] = {}

    def generate_base_clusterings(self, k: int) -> list[Labels]:
        """Return up to five partitions into k clusters.

        They are: the merged Louvain communities of the k-NN graph (Blondel et al., 2008); a Gaussian mixture
        with tied covariance, initialized from them; a cut of the k-NN graph in each of up to two learned
        Mahalanobis metrics; and k-means. For discrete features, two latent class models replace the mixture
        and the first cut.
        """
        communities = self.communities.get_partition(k)
        hierarchies = map(self.get_whitened_communities, self.select_metric_ks(k))
        # Greedy merging bisects an elongated cluster poorly, so a small k is cut spectrally.
        cuts = [
            each.cut_spectrally(k, self._seed) if k <= MAX_SPECTRAL_CLUSTERS else each.get_partition(k)
            for each in hierarchies
        ]
        kmeans_labels = self._run_kmeans(k)
        if self._latent_classes is None:
            return [communities, self._mixture.fit_predict(communities, 10), *cuts, kmeans_labels]
        fits = (self._latent_classes.fit(labels, 20, 1e-3) for labels in (communities, kmeans_labels))
        return [communities, *(fit.responsibilities.argmax(axis=1) for fit in fits), *cuts, kmeans_labels]

    def select_metric_ks(self, k: int) -> list[int]:
        """Return the numbers of clusters whose learned metrics serve k: the next two on the grid.

        Beside latent class models, only the larger is used.
        """
        metric_ks = [max(k, min(metric_k, self._max_k)) for metric_k in _METRIC_K_GRID if metric_k >= k]
        return sorted(set(metric_ks[:2]))[-2 if self._latent_classes is None else -1 :] or [k]

    def get_whitened_communities(self, metric_k: int) -> CommunityHierarchy:
        """Return the cached communities in the Mahalanobis metric of a mixture with `metric_k` components."""
        if metric_k not in self._whitened_communities:
            whitening = self._fit_whitening(self._mixture.fit_predict(self._run_kmeans(metric_k), 20))
            n_neighbours = int(np.clip(len(self._points) // metric_k, 4, N_NEIGHBOURS))
            graph = KnnGraph(self._points @ whitening, n_neighbours)
            self._whitened_communities[metric_k] = CommunityHierarchy(graph, [metric_k])
        return self._whitened_communities[metric_k]

    def _run_kmeans(self, k: int) -> Labels:
        return run_kmeans(self._blocked_points, k, derive_seed(self._seed, k), n_init=3, max_iter=30).labels

    def _fit_whitening(self, labels: Labels) -> Floats:
        """Return the matrix that whitens the pooled within-cluster covariance, shrunk towards a sphere."""
        centres = compute_group_means(self._points, labels)
        covariance = (self._scatter - centres.T * np.bincount(labels) @ centres) / len(labels)
        covariance += np.eye(len(covariance)) * (_COVARIANCE_SHRINKAGE * covariance.diagonal().mean() + 1e-12)
        return np.linalg.inv(np.linalg.cholesky(covariance)).T
