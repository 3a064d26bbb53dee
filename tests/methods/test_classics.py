"""CSPA, HGPA, MCLA, HBGF and NMF against exhaustive search and dense reference implementations."""

from importlib import import_module
from importlib.util import find_spec
from itertools import combinations
from unittest.mock import Mock

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.median_partition.nmf import factorize_coassociation
from ensemble_cli.methods.registry import get_method
from ensemble_cli.numerics.graphs.balanced_cut import clip_vertex_weights
from tests.methods.noisy_pools import encode_members, make_noisy_ensemble, make_synthetic_ensemble
from tests.partitions import is_same_partition

needs_partitioners = pytest.mark.skipif(
    not (find_spec("pymetis") and find_spec("mtkahypar")), reason="needs the extra `graph`"
)


def list_bisections(n_vertices):
    """List every cut into two equal parts, as the mask of the part that contains vertex 0."""
    return [
        np.isin(range(n_vertices), (0, *others))
        for others in combinations(range(1, n_vertices), n_vertices // 2 - 1)
    ]


def list_bisections_of_whole_microclusters(ensemble):
    microclusters = ensemble.microclusters
    return [
        mask
        for mask in list_bisections(ensemble.n_objects)
        if (mask == mask[microclusters.representatives][microclusters.assignment]).all()
    ]


def compute_cut_weight(graph, mask):
    return graph[np.ix_(mask, ~mask)].sum()


@pytest.fixture(params=range(3))
def tiny_ensemble(request):
    """Ten objects, some of them identical, in six base clusters: small enough for exhaustive search."""
    ensemble = make_noisy_ensemble(np.repeat([0, 1], 5), request.param, m=3, noise=0.3)
    assert 2 < len(ensemble.microclusters.sizes) < 10
    return ensemble


@pytest.fixture
def incidence(tiny_ensemble):
    return np.hstack(encode_members(tiny_ensemble))


@needs_partitioners
def test_hgpa_finds_the_bisection_that_splits_the_fewest_clusters(tiny_ensemble, incidence):
    def count_split_clusters(mask):
        return (incidence[mask].any(axis=0) & incidence[~mask].any(axis=0)).sum()

    mask = get_method("hgpa").run(tiny_ensemble, 2).labels == 0

    assert mask.sum() == 5
    bisections = list_bisections_of_whole_microclusters(tiny_ensemble)
    assert count_split_clusters(mask) == min(map(count_split_clusters, bisections))


@needs_partitioners
def test_mcla_votes_on_the_minimum_bisection_of_the_clusters(tiny_ensemble, incidence):
    intersections = incidence.T @ incidence
    sizes = incidence.sum(axis=0)
    jaccard = intersections / (sizes[:, None] + sizes - intersections)
    mask = min(list_bisections(6), key=lambda mask: compute_cut_weight(jaccard, mask))

    labels = get_method("mcla").run(tiny_ensemble, 2).labels

    assert is_same_partition(labels, incidence[:, mask].mean(axis=1) > incidence[:, ~mask].mean(axis=1))


@needs_partitioners
@pytest.mark.parametrize("name", ["cspa", "hbgf"])
def test_labels_are_the_metis_cut_of_the_graph_with_identical_rows_contracted(
    name, tiny_ensemble, incidence, monkeypatch
):
    microclusters = tiny_ensemble.microclusters
    graph = incidence @ incidence.T
    contraction = np.eye(len(microclusters.sizes))[microclusters.assignment]
    if name == "hbgf":
        graph = np.block([[np.zeros((10, 10)), incidence], [incidence.T, np.zeros((6, 6))]])
        contraction = block_diag(contraction, np.eye(6))
    expected_graph = contraction.T @ graph @ contraction
    np.fill_diagonal(expected_graph, 0)
    part_graph = import_module("pymetis").part_graph
    spy = Mock(wraps=part_graph)
    monkeypatch.setattr("pymetis.part_graph", spy)

    labels = get_method(name).run(tiny_ensemble, 2).labels

    (n_parts, adjacency), keywords = spy.call_args
    actual_graph = csr_array((keywords["eweights"], adjacency.adjacent, adjacency.adj_starts))
    assert n_parts == 2
    np.testing.assert_array_equal(actual_graph.toarray(), expected_graph)
    np.testing.assert_array_equal(keywords["vweights"], contraction.sum(axis=0))
    _, vertex_parts = part_graph(n_parts, adjacency, **keywords)
    assert is_same_partition(labels, np.asarray(vertex_parts)[microclusters.assignment])


@needs_partitioners
def test_hgpa_objective_is_no_worse_than_that_of_the_ground_truth():
    truth = np.arange(120) % 4
    ensemble = make_noisy_ensemble(truth, 0)

    def compute_connectivity(labels):
        return np.count_nonzero(ensemble.incidence.T @ np.eye(4)[labels])

    labels = get_method("hgpa").run(ensemble, 4).labels

    assert np.bincount(labels).max() <= 31
    assert compute_connectivity(labels) <= compute_connectivity(truth)


@pytest.mark.parametrize(
    "name", [*(pytest.param(name, marks=needs_partitioners) for name in ("cspa", "mcla", "hbgf")), "nmf"]
)
def test_balanced_ground_truth_is_recovered(name):
    truth = np.arange(120) % 4
    assert is_same_partition(get_method(name).run(make_noisy_ensemble(truth, 0), 4).labels, truth)


@needs_partitioners
@pytest.mark.parametrize("name", ["cspa", "hgpa", "mcla", "hbgf"])
def test_partitioners_are_reproducible_and_silent_even_with_a_dominant_microcluster(name, capfd):
    rows = np.r_[np.arange(90), np.zeros(900, int)]
    ensemble = Ensemble(make_synthetic_ensemble(0, n=90, m=10).labels[rows])

    first, _, repeated = (get_method(name).run(ensemble, 8, seed).labels for seed in (1, 2, 1))

    np.testing.assert_array_equal(first, repeated)
    assert capfd.readouterr() == ("", "")


def test_only_vertices_heavier_than_a_part_are_clipped():
    assert clip_vertex_weights(np.array([2, 90, 3, 40, 1]), 3).tolist() == [2, 6, 3, 6, 1]
    assert clip_vertex_weights(np.array([4, 3, 3, 2]), 3).tolist() == [4, 3, 3, 2]


def test_nmf_matches_the_updates_on_the_dense_coassociation_matrix():
    ensemble = make_synthetic_ensemble(0)
    assignment = ensemble.microclusters.assignment
    rng = np.random.default_rng(0)
    initial_factor = rng.random((assignment.max() + 1, 3))
    initial_scales = rng.random(3)
    a = sum(h @ h.T for h in encode_members(ensemble)) / ensemble.n_members
    q = initial_factor[assignment]
    s = np.diag(initial_scales)
    for _ in range(200):
        q = q * np.sqrt(a @ q @ s / (q @ q.T @ a @ q @ s + 1e-8))
        s = s * np.sqrt(q.T @ a @ q / (q.T @ q @ s @ q.T @ q + 1e-8))

    factor, scales = factorize_coassociation(ensemble, initial_factor, initial_scales, 200)

    np.testing.assert_allclose(factor[assignment], q, atol=1e-9)
    np.testing.assert_allclose(scales, s.diagonal(), rtol=1e-9)
