"""Scalers, noise features and the selection of views."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from ensemble_cli.multiview import (
    Subsample,
    scalers,
)
from ensemble_cli.multiview.noise_features import detect_noise_features
from tests.partitions import make_blobs


def test_noise_features_are_those_that_are_unimodal_and_independent():
    rng = np.random.default_rng(0)
    bimodal, uniform = rng.normal(size=600) + 8 * (np.arange(600) % 2), rng.uniform(0, 7, 600)
    dependent = rng.normal(size=600) * np.where(bimodal > 4, 3, 0.5)  # uncorrelated, but not independent
    points = np.column_stack([bimodal, dependent, uniform, rng.normal(size=600)])
    points /= points.std(axis=0)
    assert detect_noise_features(points, points, np.zeros(4, bool)).tolist() == [False, False, True, True]


def test_one_off_grid_value_does_not_shrink_the_quantization_step():
    column = np.r_[np.arange(60) % 6 * 0.5, 1.01]
    assert scalers.estimate_quantization_steps(np.sort(column)[:, None])[0] == pytest.approx(0.5, abs=0.011)


def test_only_binary_count_data_gets_a_view_without_idf_weights():
    counts = np.random.default_rng(0).poisson(np.geomspace(0.6, 0.03, 90), (80, 90))
    for table, expected in (counts * 1.0, False), ((counts > 0) * 1.0, True):
        view_scalers = Subsample(table, 0).plan.views.scalers
        assert any((scaler.idf_weights == 1).all() for scaler in view_scalers) == expected


def test_counts_are_weighted_by_idf_and_l2_normalized():
    counts = csr_array(np.array([[1.0, 1], [1, 0], [1, 0]]))
    weights = np.log([4 / 3, 4])
    np.testing.assert_allclose(
        scalers.fit_tfidf(counts, 1, normalize_totals=False).transform(counts).toarray()[0],
        weights / np.hypot(*weights),
    )
    table = np.random.default_rng(0).poisson(np.geomspace(0.6, 0.03, 90), (80, 90)) * 1.0
    subsample = Subsample(table, 0)
    document_frequencies = (table != 0).sum(axis=0)[subsample.normalizer.column_indices]
    np.testing.assert_allclose(subsample.plan.primary_scaler.idf_weights, np.log(81 / document_frequencies))


def test_extreme_values_do_not_inflate_the_scale_and_are_soft_clipped():
    values = np.r_[np.random.default_rng(0).normal(size=995), 1e6 * np.arange(1, 6)][:, None]
    sorted_values = np.sort(values, axis=0)
    scaler = scalers.fit_isotropic_scaler(sorted_values)
    scaled = scalers.add_standardization(scaler, sorted_values, np.zeros(1, bool)).transform(values)
    assert scaled[:995].std() == pytest.approx(1, abs=0.1)
    assert 5 < scaled[995, 0] < scaled[999, 0] < 25


def test_a_wide_table_gets_the_views_of_a_narrow_one_if_most_features_are_noise():
    points, _ = make_blobs([100] * 3, 6, centre_scale=4)
    plan = Subsample(np.hstack([points, np.random.default_rng(1).normal(size=(300, 60))]), 0).plan
    assert plan.description.startswith("z-scores")
    assert plan.n_dimensions < 10


def test_a_view_gets_more_components_if_many_clusters_flatten_the_spectrum():
    many, few = (
        Subsample(make_blobs([1200 // k] * k, 200, centre_scale=0.6)[0], 0).jittered_embeddings[0]
        for k in (75, 6)
    )
    assert (many.shape[1], few.shape[1]) == (100, 50)


def test_whitening_does_not_amplify_the_jitter_of_rare_binary_features():
    points, truth = make_blobs([300, 200, 8], 2, centre_scale=12)
    rare_features = np.column_stack([truth == 2, np.arange(508) == truth.argmax()])
    cluster_variance, *_, jitter_variance = (
        Subsample(np.hstack([points, rare_features]), 0).jittered_embeddings[1].var(axis=0)
    )
    assert jitter_variance < cluster_variance / 2
