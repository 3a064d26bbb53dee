"""The selection of base clusterings by modularity."""

import numpy as np
import pytest

from ensemble_cli.multiview.member_selection import MemberSelector
from ensemble_cli.numerics.graphs.knn_graph import KnnGraph


def compute_reference_modularity(adjacency, labels):
    fractions = adjacency / adjacency.sum()
    degrees = fractions.sum(axis=1)
    return ((fractions - np.outer(degrees, degrees)) * (labels[:, None] == labels)).sum()


def test_the_members_with_the_higher_modularity_are_selected():
    points = np.random.default_rng(0).normal(size=(80, 2))
    graphs = [KnnGraph(points, 5), KnnGraph(points * [1, 3], 9)]
    members = np.column_stack([points[:, 0] > 1.5, points[:, 0] > 0, np.arange(80) % 2, points[:, 1] > 0]) * 1
    adjacency = sum(graph.adjacency.toarray() / graph.adjacency.sum() for graph in graphs)

    selector = MemberSelector(graphs)
    expected = [compute_reference_modularity(adjacency, labels) for labels in members.T]
    assert selector.compute_modularities(members) == pytest.approx(expected)
    np.testing.assert_array_equal(selector.select_better_half(members), members[:, [1, 3]])
