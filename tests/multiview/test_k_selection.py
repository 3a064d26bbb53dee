"""The steps of selecting k."""

import numpy as np
import pytest
from scipy.special import ndtri
from sklearn.datasets import make_circles

from ensemble_cli.multiview import (
    MultiViewEnsemble,
    ValidityIndices,
    density,
    k_selection,
    select_k,
)
from ensemble_cli.numerics.graphs.tomato import Tomato, compute_persistence_gap_ratios
from ensemble_cli.numerics.neighbours import find_nearest_neighbours
from tests.clustering.tables import make_separated_blobs
from tests.partitions import make_blobs


def test_refinement_reaches_the_last_of_many_separated_clusters():
    multiview = MultiViewEnsemble(make_separated_blobs([12] * 34, 16)[0], 0)
    start = {31: multiview.evaluate_partition(31)}
    k, validity_by_k = k_selection.refine_to_separated_k(multiview, 31, start, max_k=100)
    assert k == 34
    assert {31, 34} <= set(validity_by_k)
    assert select_k(multiview).k == 34


def test_a_partition_similar_to_a_better_one_is_not_a_candidate():
    truth = np.arange(400) % 4
    labels_by_k = {4: truth, 5: np.where(np.arange(400) < 8, 4, truth), 2: truth // 2}
    assert k_selection.select_distinct_partitions([4, 5, 2], labels_by_k) == [4, 2]


def test_select_k_takes_the_best_score_if_neither_density_modes_nor_separation_decide():
    selection = select_k(
        MultiViewEnsemble(make_blobs([30] * 8, 5, centre_scale=1.6, seed=0)[0], 0), n_resamples=0
    )
    scores = {k: validity.score for k, validity in selection.validity_by_k.items()}
    assert (selection.k, selection.reason) == (max(scores, key=scores.get), "score")


def test_the_conductance_ratio_helps_to_find_two_thin_rings(monkeypatch):
    tables = [make_circles(300, noise=0.085, factor=0.4, random_state=seed)[0] for seed in range(12)]

    def count_successes():
        return sum(MultiViewEnsemble(points, 0).select_k_by_persistence(50) == 2 for points in tables)

    n_successes = count_successes()
    monkeypatch.setattr(density, "_CONDUCTANCE_EXPONENT", 0)  # the ablation
    assert n_successes >= max(9, count_successes() + 2)


def fit_tomato_to_separated_modes(n_modes):
    """Fit noise-free Gaussian quantiles, whose modes are disconnected and so reach the cap of 5."""
    quantiles = ndtri((np.arange(100) + 0.5) / 100)
    points = (100.0 * np.arange(n_modes)[:, None] + quantiles).reshape(-1, 1)
    return Tomato(points, find_nearest_neighbours(points, points, 21), 20, 20)


def test_persistence_gap_ratios_use_the_mean_persistence_of_several_fits():
    three_modes, two_modes = fit_tomato_to_separated_modes(3), fit_tomato_to_separated_modes(2)
    # With the floor of 1, the persistences at k = 2 to 5 are (5, 5, 1, 1), and their means (5, 5/4, 1, 1).
    assert compute_persistence_gap_ratios([three_modes], 4) == pytest.approx([1, 5, 1])
    mean_ratios = compute_persistence_gap_ratios([three_modes, two_modes, two_modes, two_modes], 4)
    assert mean_ratios == pytest.approx([4, 5 / 4, 1], rel=1e-3)
    # A mode that only one of eight fits finds falls below the floor.
    assert compute_persistence_gap_ratios([three_modes, *[two_modes] * 7], 4) == pytest.approx([5, 1, 1])


@pytest.mark.parametrize(
    ("coarse", "fine", "expected_k"),
    [
        ((1.0, 2.8), (0.98, 3.0), 5),
        ((1.0, 2.8), (0.98, 2.4), 2),
        ((0.6, 2.8), (0.98, 2.4), 5),
        ((1.0, 0.0), (0.98, 2.1), 2),
        ((0.6, 2.8), (0.85, 3.0), 2),
    ],
)
def test_a_finer_partition_dominates_only_if_its_base_clusterings_are_unanimous(coarse, fine, expected_k):
    validity_by_k = {
        k: ValidityIndices(k, agreement, agreement, modularity=1 - 1 / k, separation=separation)
        for k, (agreement, separation) in {2: coarse, 5: fine}.items()
    }
    assert k_selection.find_dominating_k(validity_by_k, 2) == expected_k
