"""The search for modes, and the test of an antimode."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from ensemble_cli.multiview.modes import compute_antimode_p_value, find_modes


def draw_truncated_gaussian(rng, shape):
    points = rng.normal(size=(4 * shape[0], shape[1]))
    return points[(points[:, 0] > 0) & (points[:, 1] < points[:, 0])][: shape[0]]


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, shape: rng.normal(size=shape),
        lambda rng, shape: rng.uniform(size=shape),
        lambda rng, shape: rng.lognormal(size=shape),
        lambda rng, shape: rng.standard_t(3, shape),
        draw_truncated_gaussian,
    ],
)
def test_a_unimodal_sample_is_split_at_most_at_the_significance_level(draw):
    rng = np.random.default_rng(0)
    samples = [draw(rng, shape) for shape in [(40, 4), (150, 15), (500, 2), (500, 8)] * 10]
    assert sum(find_modes(each - each.mean(axis=0), 0.05, 0).p_value <= 0.05 for each in samples) <= 2


@pytest.mark.parametrize("seed", range(4))
def test_modes_of_half_a_percent_are_found_beside_a_large_one(seed):
    truth = np.repeat([0, 1, 2, 3], [8000, 45, 40, 35])
    points = np.random.default_rng(seed).normal(size=(len(truth), 15))
    points += 7 * np.eye(15)[truth] * (truth > 0)[:, None]
    points -= points.mean(axis=0)
    modes = find_modes(points, 0.005, 0)
    assert adjusted_rand_score(truth, modes.predict(points)) > 0.97
    assert modes.component_modes.max() == 3


def test_an_outlier_gets_no_discriminant_that_would_reveal_it():
    points = np.random.default_rng(0).normal(size=(400, 4)) + 10 * (np.arange(400) % 2)[:, None]
    points[0] = 40, -40, 0, 0
    modes = find_modes(points - points.mean(axis=0), 0.05, 0)
    assert sorted(modes.component_modes) == [0, 1]


def test_the_p_value_matches_a_hand_calculation():
    # 20 points on each mode and none between: in the square root of count / half-width, the modes are
    # sqrt(6 × 20.375) and the middle is sqrt(8 × 0.375), with variances 1.5 and 2: z = -9.325 / √2.75.
    is_second = np.arange(40) >= 20
    points = is_second[:, None] + np.tile([-1e-3, 1e-3], 20)[:, None]
    assert compute_antimode_p_value(points, is_second) == pytest.approx(9.39e-9, rel=0.01)
