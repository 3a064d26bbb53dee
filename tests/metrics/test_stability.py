"""Per-sample confidence and the consensus matrix."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.ensembles.generation import generate_default_ensemble
from ensemble_cli.metrics.stability import (
    compute_agreement_and_stability,
    compute_confidence,
    compute_consensus_matrix,
    compute_jaccard_indices,
    compute_member_aris,
)
from tests.clustering.tables import make_separated_blobs


def test_confidence_equals_a_hand_calculation_with_a_missing_label_and_a_singleton():
    # Member 0 holds rows {0, 1, 2} and {3, 4}; member 1 holds {0, 1} and {2, 3}; row 5 shares no cluster.
    ensemble = Ensemble([[0, 0], [0, 0], [0, 1], [1, 1], [1, -1], [2, -1]])
    confidence = compute_confidence(ensemble.labels, np.array([0, 0, 1, 1, 1, 1]))
    first = (0.5**4 * 0.5 + 1) / (0.5**4 + 1)
    third = 1 / ((2 / 3) ** 4 + 1)
    assert confidence == pytest.approx([first, first, third, 1, 1, 0])


def test_separated_clusters_have_high_confidence_although_members_split_and_merge_them():
    points, ground_truth = make_separated_blobs((300, 100, 80, 60, 40, 30, 20, 20))
    assert (
        compute_confidence(generate_default_ensemble(Features(points), 8, 0).labels, ground_truth).min()
        > 0.95
    )


def test_rows_near_a_cluster_boundary_have_low_confidence():
    points = np.random.default_rng(0).normal(size=(1000, 2))
    points[:500, 0] += 3
    signed_distance = points[:, 0] - 1.5
    confidence = compute_confidence(
        generate_default_ensemble(Features(points), 2, 0).labels, (signed_distance > 0).astype(int)
    )
    assert confidence[np.abs(signed_distance) < 0.1].mean() < 0.7
    assert confidence[np.abs(signed_distance) > 1.5].mean() > 0.95


def test_consensus_matrix_counts_only_members_that_label_both_rows():
    matrix = compute_consensus_matrix(np.array([[0, 0, -1], [0, 1, -1], [-1, 1, 0]]))
    np.testing.assert_allclose(matrix, [[1, 0.5, 0], [0.5, 1, 1], [0, 1, 1]])


@pytest.mark.parametrize("k", [1, 3, 40])
def test_aris_and_jaccard_indices_equal_their_definitions_on_the_labelled_rows(k):
    rng = np.random.default_rng(k)
    labels = rng.permutation(np.arange(60) % k)
    members = [rng.integers(-1, 4, 60), rng.integers(0, 90, 60), labels, np.where(labels % 2, -1, labels)]
    base_labels = np.column_stack([*members, np.full(60, -1)])
    aris, indices = np.zeros(5), np.zeros((5, k + 1))  # the last cluster is empty
    for index, member in enumerate(members):
        is_labelled = member >= 0
        aris[index] = adjusted_rand_score(labels[is_labelled], member[is_labelled])
        for cluster in range(k):
            in_cluster = (labels == cluster) & is_labelled
            matches = [member == label for label in np.unique(member[is_labelled])]
            indices[index, cluster] = max(
                (in_cluster & each).sum() / (in_cluster | each).sum() for each in matches
            )

    assert compute_member_aris(base_labels, labels) == pytest.approx(aris)
    assert compute_jaccard_indices(base_labels, labels, k + 1) == pytest.approx(indices)
    expected = aris.mean(), indices[:, :k].mean(axis=0).min()
    assert compute_agreement_and_stability(base_labels, labels) == pytest.approx(expected)
