"""Prototypes, and the votes that they cast."""

import numpy as np
import pytest
from sklearn.cluster import KMeans

from ensemble_cli.multiview.prototypes import fit_prototypes
from ensemble_cli.multiview.votes import N_VOTING_PROTOTYPES, build_weight_matrix, predict_clusters
from ensemble_cli.numerics.neighbours import find_nearest_neighbours


def fit_and_predict(points, labels, copy_counts=None):
    copy_counts = np.ones(len(points), int) if copy_counts is None else copy_counts
    prototypes = fit_prototypes(points, labels, copy_counts, np.random.default_rng(0))
    nearest = find_nearest_neighbours(points, prototypes.centres, N_VOTING_PROTOTYPES)
    weights = build_weight_matrix(*nearest, len(prototypes.centres))
    return prototypes, predict_clusters(weights, prototypes.logits)


def test_prototypes_average_five_rows_of_one_cluster_and_keep_their_labels():
    points = np.random.default_rng(0).normal(size=(600, 6))
    labels = (points[:, 0] > 0).astype(int)
    prototypes, predicted = fit_and_predict(points, labels)
    members = prototypes.members.toarray() > 0
    assert members.sum(axis=1).min() >= 5
    assert members.sum(axis=0).tolist() == [1] * 600
    assert all(len(set(labels[rows])) == 1 for rows in members)
    assert np.mean(predicted == labels) > 0.98  # 0.96 with the initial logits


@pytest.mark.parametrize(("n_rows", "n_features"), [(2, 1), (3, 2), (5, 1), (9, 3), (14, 2), (30, 10)])
def test_every_cluster_keeps_a_row(n_rows, n_features):
    points = np.random.default_rng(n_rows).normal(size=(n_rows, n_features))
    for k in {1, 2, n_rows // 2, n_rows - 1, n_rows}:
        labels = KMeans(k, n_init=1, random_state=0).fit_predict(points)
        assert len(set(fit_and_predict(points, labels)[1])) == k


def test_a_row_with_many_copies_keeps_its_label():
    points, labels = np.r_[np.arange(20.0), 2.5][:, None], np.r_[np.arange(20) // 10, 1]
    assert fit_and_predict(points, labels)[1][-1] == 0
    assert fit_and_predict(points, labels, np.r_[np.ones(20, int), 5])[1][-1] == 1
