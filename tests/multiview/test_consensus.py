"""The default method's consensus function."""

import numpy as np
import pytest

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.coassociation.lwea import compute_eci, lwea
from ensemble_cli.metrics.stability import compute_cluster_stability
from ensemble_cli.multiview.consensus import compute_consensus, reassign_by_coassociation
from tests.partitions import is_same_partition


def test_stability_is_the_mean_jaccard_similarity_of_the_best_match():
    ensemble = Ensemble(np.array([[0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 1, 1]]).T)
    expected = [(1 + 2 / 3) / 2, (1 + 3 / 4) / 2]
    assert compute_cluster_stability(ensemble.labels, np.array([0, 0, 0, 1, 1, 1])) == pytest.approx(expected)


def test_the_consensus_dissolves_a_singleton_on_which_the_base_clusterings_disagree():
    truth = np.arange(80) % 4
    labels = np.column_stack([truth] * 3 + [np.array([0, 0, 2, 3])[truth]] * 5)
    ensemble = Ensemble(np.vstack([labels, [0, 2, 3, 0, 2, 3, 2, 3]]))
    assert np.bincount(lwea(ensemble, 4, theta=1.0)).min() == 1
    assert is_same_partition(compute_consensus(ensemble, 4)[:80], truth)


def test_each_row_is_reassigned_to_the_cluster_of_highest_mean_coassociation():
    rng, truth = np.random.default_rng(0), np.arange(200) % 3
    ensemble = Ensemble(np.where(rng.random((200, 9)) < 0.5, rng.integers(0, 3, (200, 9)), truth[:, None]))
    lwea_labels, coassociation = (
        lwea(ensemble, 3, theta=1.0),
        ensemble.coassociation(compute_eci(ensemble, 1.0)),
    )
    expected = np.argmax([coassociation[lwea_labels == cluster].mean(axis=0) for cluster in range(3)], axis=0)
    assert (expected != lwea_labels).any()
    assert (compute_consensus(ensemble, 3) == expected).all()


def test_no_row_is_reassigned_if_that_would_empty_a_cluster():
    ensemble, labels = Ensemble(np.array([[0, 0, 0, 1, 1, 1]]).T), np.array([0, 0, 2, 2, 1, 1])
    assert (reassign_by_coassociation(ensemble, labels, np.arange(3)) == labels).all()
