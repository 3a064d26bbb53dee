"""The base clusterers of one view, and the graph and mixture routines behind them."""

import numpy as np
import pytest
from sklearn.cluster import SpectralClustering
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from ensemble_cli.multiview.base_clusterers import ViewClusterers
from ensemble_cli.numerics.graphs.communities import CommunityHierarchy
from ensemble_cli.numerics.graphs.knn_graph import KnnGraph, symmetrize_fuzzy_union
from ensemble_cli.numerics.mixtures import TiedGaussianMixture
from tests.partitions import make_blobs


def test_the_learned_mahalanobis_metric_separates_elongated_clusters():
    # Parallel elongated clusters: Euclidean neighbours cross between them, and Mahalanobis ones do not.
    rng, truth = np.random.default_rng(0), np.arange(400) % 8
    points = np.hstack([np.eye(8)[truth] * 0.8, rng.normal(size=(400, 6))])
    points += 0.03 * rng.normal(size=points.shape)
    euclidean, _, *mahalanobis = ViewClusterers(points, 12, 0).generate_base_clusterings(8)
    assert adjusted_rand_score(truth, mahalanobis[0]) > max(0.9, adjusted_rand_score(truth, euclidean) + 0.1)


def test_aggregated_edge_weights_equal_the_block_sums_of_the_dense_adjacency():
    points, truth = make_blobs([20, 30, 25], centre_scale=1)
    graph, indicators = KnnGraph(points, 6), np.eye(3)[truth]
    np.testing.assert_allclose(
        graph.aggregate_edge_weights(truth), indicators.T @ graph.adjacency.toarray() @ indicators
    )


@pytest.mark.parametrize("seed", range(3))
def test_an_edge_weight_is_the_fuzzy_union_of_its_two_directions(seed):
    rng, directed = np.random.default_rng(seed), np.zeros((30, 30))
    neighbours = np.array([rng.choice(30, 8, replace=False) for _ in directed], np.int32)
    np.put_along_axis(directed, neighbours, weights := rng.uniform(0.1, 1, neighbours.shape), axis=1)
    np.testing.assert_allclose(
        symmetrize_fuzzy_union(neighbours, weights).toarray(), directed + directed.T - directed * directed.T
    )


def test_the_tied_mixture_gives_the_labels_of_scikit_learn():
    points, truth = make_blobs([300, 100, 40], 3, centre_scale=1.2)
    points = points @ np.random.default_rng(0).normal(size=(3, 3))
    means = [points[truth == j].mean(axis=0) for j in range(3)]
    reference = GaussianMixture(3, covariance_type="tied", reg_covar=0.01, tol=1e-12, max_iter=999)
    expected = reference.set_params(means_init=means, random_state=0).fit_predict(points)
    assert (expected != truth).sum() > 10
    assert (TiedGaussianMixture(points, 0.01).fit_predict(truth, 999, tolerance=0) == expected).all()


def test_the_coarse_spectral_cut_approximates_the_exact_one():
    points = np.random.default_rng(0).uniform(size=(600, 2)) * [3, 1]
    graph = KnnGraph(points, 12)
    exact = SpectralClustering(2, affinity="precomputed", random_state=0).fit_predict(
        graph.adjacency.toarray()
    )
    assert adjusted_rand_score(exact, CommunityHierarchy(graph, [20]).cut_spectrally(2, 0)) > 0.85
