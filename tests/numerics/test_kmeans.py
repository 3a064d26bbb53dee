"""k-means, fuzzy c-means, Gaussian mixtures and nearest neighbours, against independent references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

from ensemble_cli.numerics.fuzzy_cmeans import run_fuzzy_cmeans
from ensemble_cli.numerics.kmeans import find_nearest_centres, run_kmeans, run_lloyd
from ensemble_cli.numerics.mixtures import fit_full_gaussian_mixture
from ensemble_cli.numerics.neighbours import find_nearest_neighbours
from tests.partitions import is_same_partition, make_blobs

SEEDS = st.integers(0, 10**6)


@given(SEEDS, st.integers(9, 200), st.integers(1, 9), st.integers(1, 8))
def test_kmeans_ends_at_a_fixed_point_of_weighted_lloyd(seed, n_samples, n_features, k):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(n_samples, n_features))
    weights = rng.integers(1, 5, n_samples)
    labels, centres, inertia = run_kmeans(points, k, seed, sample_weight=weights, tolerance=0)
    squared_distances = cdist(points, centres, "sqeuclidean")
    assert np.array_equal(labels, squared_distances.argmin(axis=1))
    assert np.array_equal(find_nearest_centres(points, centres), labels)
    means = [np.average(points[labels == j], axis=0, weights=weights[labels == j]) for j in range(k)]
    np.testing.assert_allclose(centres, means, atol=1e-5)
    assert inertia == pytest.approx(weights @ squared_distances.min(axis=1), rel=1e-4)


def test_mean_inertia_is_within_two_percent_of_scikit_learns():
    points, _ = make_blobs([40] * 12, 6)
    inertia = np.mean([run_kmeans(points, 15, seed).inertia for seed in range(60)])
    expected = np.mean([KMeans(15, n_init=1, random_state=seed).fit(points).inertia_ for seed in range(60)])
    assert inertia == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(("scale", "shift"), [(1e298, 0), (1e-300, 0), (1, 1e12)])
def test_kmeans_is_invariant_to_extreme_scales_and_shifts(scale, shift):
    points, ground_truth = make_blobs([30] * 3, centre_scale=10)
    assert is_same_partition(run_kmeans(points * scale + shift, 3, 0).labels, ground_truth)


def test_kmeans_with_fewer_distinct_points_than_clusters_separates_them():
    assert is_same_partition(run_kmeans(np.array([[0.0], [5], [0], [5]]), 3, 0).labels, [0, 1, 0, 1])


def test_empty_cluster_is_relocated_to_the_farthest_point():
    assert run_lloyd(np.array([[0.0], [1], [10]]), np.array([[0.0], [99]])).labels.tolist() == [0, 0, 1]


@given(SEEDS, st.integers(2, 5))
def test_fuzzy_cmeans_equals_the_reference_implementation(seed, k):
    points, _ = make_blobs([100] * 3, seed=seed)
    u = np.random.default_rng(seed).random((len(points), k))
    u /= u.sum(axis=1, keepdims=True)
    previous_objective = np.inf
    for _ in range(100):
        squared_distances = cdist(points, (u**2).T @ points / (u**2).sum(axis=0)[:, None], "sqeuclidean")
        objective = (u**2 * squared_distances).sum()
        u = 1 / squared_distances / (1 / squared_distances).sum(axis=1, keepdims=True)
        if abs(objective - previous_objective) < 1e-5:
            break
        previous_objective = objective
    np.testing.assert_allclose(run_fuzzy_cmeans(points, k, seed), u, atol=1e-7)


def test_point_on_several_centres_gets_equal_memberships():
    assert run_fuzzy_cmeans(np.ones((4, 2)), 2, 0) == pytest.approx(0.5)


def test_full_gaussian_mixture_reaches_scikit_learns_optimum():
    points, ground_truth = make_blobs([150, 100, 80], 3, centre_scale=2)
    means = [points[ground_truth == j].mean(axis=0) for j in range(3)]
    reference = GaussianMixture(3, reg_covar=0.01, tol=1e-12, max_iter=999, means_init=means, random_state=0)
    memberships = fit_full_gaussian_mixture(points, ground_truth, 0.01, max_iter=999, tolerance=1e-12)
    np.testing.assert_allclose(memberships, reference.fit(points).predict_proba(points), atol=1e-5)


@given(SEEDS, st.integers(1, 300), st.integers(1, 80))
def test_nearest_neighbours_equal_those_of_a_full_sort(seed, n_targets, n_neighbours):
    points = np.random.default_rng(seed).normal(size=(n_targets + 21, 3)).round(1)
    indices, distances = find_nearest_neighbours(points[:21], points[21:], n_neighbours)
    all_distances = cdist(points[:21], points[21:])
    np.testing.assert_allclose(distances, np.sort(all_distances)[:, :n_neighbours], atol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(all_distances, indices, axis=1), distances, atol=1e-5)
    assert all(len(set(row)) == len(row) for row in indices)
