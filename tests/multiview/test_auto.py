"""The default method with k given, from features to labels."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.datasets import load_digits, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

from ensemble_cli.ensembles.features import Features
from ensemble_cli.methods.registry import get_method
from ensemble_cli.multiview import (
    Subsample,
)
from ensemble_cli.numerics.threads import limit_threads
from tests.partitions import make_blobs


def run_auto(values, k):
    method = get_method("auto")
    return method.run(method.generate_ensemble(Features(values), k), k)


def compute_auto_ari(values, truth):
    return adjusted_rand_score(truth, run_auto(values, len(set(truth))).labels)


DATASETS = {
    "moons": make_moons(500, noise=0.06, random_state=11),
    "rings": make_circles(500, noise=0.04, factor=0.5, random_state=11),
    "small beside large": datasets.make_blobs(
        [700, 30, 30], centers=[[0, 0], [9, 0], [0, 9]], random_state=11
    ),
    "more columns than rows": make_blobs([25, 15, 10], 300, centre_scale=1),
    "huge values": (make_blobs([30, 30], centre_scale=9)[0] * 1e298, make_blobs([30, 30], centre_scale=9)[1]),
    "three distinct rows": (
        np.repeat([[0.0], [1], [2]], [50, 5, 5], axis=0),
        np.repeat([0, 1, 2], [50, 5, 5]),
    ),
    "three rows": (np.array([[0.0, 0], [0.1, 0], [9, 9]]), [0, 0, 1]),
}


@pytest.mark.parametrize("name", DATASETS)
def test_auto_recovers_the_ground_truth(name):
    assert compute_auto_ari(*DATASETS[name]) > 0.98


def test_auto_labels_the_rows_outside_the_subsample():
    values, truth = make_circles(14_000, noise=0.04, factor=0.5, random_state=0)
    assert adjusted_rand_score(truth, run_auto(values, 2).labels) > 0.99


def test_auto_flags_fewer_clusters_when_all_rows_are_equal():
    assert "fewer_clusters" in run_auto(np.ones((20, 3)), 2).flags


def test_auto_does_not_depend_on_the_thread_count():
    values, _ = make_blobs([300] * 4, centre_scale=0.8)
    with limit_threads(1):
        serial_labels = run_auto(values, 4).labels
    with limit_threads(3):
        assert np.array_equal(run_auto(values, 4).labels, serial_labels)


def test_auto_outperforms_kmeans_on_handwritten_digits():
    assert compute_auto_ari(*load_digits(return_X_y=True)) > 0.8  # k-means reaches 0.67


def test_topics_are_recovered_from_counts_regardless_of_document_length():
    rng, truth = np.random.default_rng(0), np.arange(300) % 4
    rates = (
        3 / np.arange(1, 801) * np.where(np.arange(800) % 4 == truth[:, None], 3, 1) ** (np.arange(800) > 40)
    )
    counts = rng.poisson(rates * rng.lognormal(1.9, 0.5, (300, 1)))
    assert "TF-IDF" in Subsample(counts * 1.0, 0).scaling_description
    assert compute_auto_ari(counts, truth) > 0.9


def test_log_normal_clusters_are_recovered():
    log_values, truth = make_blobs([100, 100, 100], 5, centre_scale=3)
    assert compute_auto_ari(np.exp(log_values), truth) > 0.95


def test_a_few_high_variance_features_among_thousands_determine_the_clusters():
    rng, truth = np.random.default_rng(0), np.arange(80) % 2
    points = rng.normal(size=(80, 3000))
    points[:, :12] += 3.5 * truth[:, None]
    assert compute_auto_ari(points, truth) == 1


def test_a_few_bimodal_features_do_not_outweigh_many_weakly_informative_ones():
    rng, truth = np.random.default_rng(0), np.arange(120) % 2
    points = rng.normal(size=(120, 300)) + 0.45 * truth[:, None] * rng.choice([-1, 1], 300)
    points[:, :3] = rng.normal(size=(120, 3)) + 12 * (np.arange(120) % 4 < 2)[:, None]
    points /= points.std(axis=0)
    assert len(Subsample(points, 0).noise_features) == 0
    assert compute_auto_ari(points, truth) > 0.9


def test_jitter_preserves_the_signal_of_binary_features_beside_a_continuous_one():
    rng, truth = np.random.default_rng(0), np.arange(600) % 4
    answers = (np.arange(16) % 4 == truth[:, None]) ^ (rng.random((600, 16)) < 0.1)
    nearest_pattern = answers.reshape(600, 4, 4).sum(axis=1).argmax(axis=1)
    ages = (40 + 10 * rng.normal(size=600)).round()
    assert (
        compute_auto_ari(np.column_stack([answers, ages]), truth)
        > adjusted_rand_score(truth, nearest_pattern) - 0.04
    )
