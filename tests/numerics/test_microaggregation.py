"""Groups of nearby points with a minimum size."""

import numpy as np
import pytest

from ensemble_cli.numerics.microaggregation import group_nearby_points


@pytest.mark.parametrize("shape", [(10, 1), (203, 2), (300, 40)])
@pytest.mark.parametrize("min_size", [1, 3, 5])
def test_groups_have_the_minimum_size_and_are_not_much_larger(shape, min_size):
    sizes = np.bincount(group_nearby_points(np.random.default_rng(0).normal(size=shape), min_size))
    assert sizes.min() >= min_size
    assert sizes.mean() <= 2 * min_size


def test_no_group_spans_two_distant_clusters():
    clusters = np.repeat(np.arange(4), [5, 7, 13, 24])
    points = 100.0 * clusters[:, None] + np.random.default_rng(0).normal(size=(49, 3))
    groups = group_nearby_points(points, 5)
    assert len(set(zip(groups, clusters, strict=True))) == groups.max() + 1


@pytest.mark.parametrize("n_points", [1, 4, 9])
def test_too_few_points_for_two_groups_form_one(n_points):
    assert group_nearby_points(np.arange(n_points)[:, None] * 1.0, 5).tolist() == [0] * n_points


def test_equal_points_are_grouped():
    assert np.bincount(group_nearby_points(np.ones((40, 2)), 5)).min() >= 5
