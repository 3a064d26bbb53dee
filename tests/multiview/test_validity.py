"""Validity indices."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from ensemble_cli.metrics.internal import compute_cut_quality
from ensemble_cli.metrics.stability import compute_ari
from ensemble_cli.multiview.validity import compute_separation


def test_separation_is_the_centroid_distance_in_standard_deviations():
    values = np.random.default_rng(0).normal(size=(40_000, 1))
    halves, parity = (values[:, 0] > 0).astype(int), np.arange(40_000) % 2
    assert compute_separation(values, halves) == pytest.approx(2 * np.sqrt(2 / (np.pi - 2)), rel=0.02)
    assert compute_separation(values + 7 * parity[:, None], parity) == pytest.approx(7, rel=0.02)
    assert compute_separation(np.random.default_rng(0).normal(size=(20, 500)), np.arange(20) % 2) < 2


def test_modularity_and_cohesion_match_a_hand_calculation():
    assert compute_cut_quality(np.array([[6.0, 1], [1, 2]])) == pytest.approx(
        (0.8 - 0.49 - 0.09, (6 / 7 + 2 / 3) / 2)
    )


def test_ari_excludes_the_rows_with_a_missing_label():
    labels, partial_labels = np.array([0, 0, 1, 1, 2, 2]), np.array([0, 0, 0, 1, -1, -1])
    assert compute_ari(labels, partial_labels) == pytest.approx(
        adjusted_rand_score(labels[:4], partial_labels[:4])
    )
    assert compute_ari(labels, np.array([-1, -1, -1, -1, -1, 0])) == 0
