"""FREC against the worked example of its paper, and a direct implementation of its equations."""

from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.methods.fuzzy import frec
from ensemble_cli.methods.fuzzy.frec.fuzzy_rough import (
    SIMILARITIES,
    T_NORMS,
    LowerApproximations,
    standardize_features,
)
from ensemble_cli.methods.graph.cuts import compute_spectral_embedding
from ensemble_cli.methods.registry import get_method
from tests.partitions import build_reference_incidence, make_blobs, make_ensemble

# The paper's Tables 1 and 2.
X = [1.0, 1.0, 1.5, 2.2, 1.8, 1.9, 2.5, 1.5, 2.5, 3.0, 5.8, 5.1, 5.5, 6.2, 6.5, 8.2, 9.0, 8.7, 8.5, 9.0]
Y = [4.5, 4.8, 4.1, 3.4, 3.5, 4.7, 4.7, 5.5, 5.5, 3.8, 5.3, 5.0, 6.0, 5.0, 5.5, 1.0, 2.0, 1.5, 0.5, 1.0]
EXAMPLE = Ensemble(np.c_[np.arange(20) // 10, np.arange(20) // 5], features=Features(np.c_[X, Y]))


def compute_example_approximations(rows):
    """Return the lower approximations in the second base clustering, with Eq. 12 restricted to `rows`."""
    points = standardize_features(EXAMPLE.features)[rows]
    approximations = LowerApproximations(points, EXAMPLE.labels[rows], "product", "gaussian")
    return approximations.compute_memberships(np.arange(len(points)))[:, 1]


def test_equation_12_restricted_to_one_cluster_reproduces_table_3():
    first_cluster = [0.05, 0.05, 0.07, 0.06, 0.10, 0.05, 0.11, 0.10, 0.19, 0.07]
    second_cluster = [0.91, 0.90, 0.96, 0.86, 0.91, 0.94, 0.86, 0.91, 0.97, 0.95]
    assert compute_example_approximations(slice(0, 10)) == pytest.approx(first_cluster, abs=0.01)
    assert compute_example_approximations(slice(10, 20)) == pytest.approx(second_cluster, abs=0.01)
    degrees = frec.compute_within_cluster_degrees(EXAMPLE, "product", "gaussian")
    assert degrees == pytest.approx([0.09, 0.92, 0, 0, 0, 0], abs=0.01)


def test_equation_12_as_printed_differs_from_table_3():
    lower = compute_example_approximations(slice(None))
    assert lower[10:15] == pytest.approx([0.46, 0.33, 0.42, 0.54, 0.59], abs=0.01)


def compute_reference_degrees(values, labels, t_norm, similarity, within_cluster):
    """Compute the unacceptable degrees of Eq. 15 from the dense n × n similarity matrix."""
    values = values[:, values.std(axis=0) > 1e-12]
    distances = np.abs(values[:, None] - values) / values.std(axis=0, ddof=1)
    per_feature = np.exp(-(distances**2) / 2) if similarity == "gaussian" else np.maximum(1 - distances, 0)
    t_norms = {
        "lukasiewicz": lambda a, b: np.maximum(a + b - 1, 0),
        "product": np.multiply,
        "minimum": np.minimum,
    }
    similarities = reduce(t_norms[t_norm], np.moveaxis(per_feature, 2, 0))
    degrees = []
    for member, member_labels in enumerate(labels.T):
        for cluster in np.unique(member_labels):
            in_cluster = member_labels == cluster
            in_scope = in_cluster if within_cluster else np.ones_like(in_cluster)
            member_degrees = []
            for other_labels in np.delete(labels, member, axis=1).T:
                lower = [
                    1 - similarities[i, (other_labels != other_labels[i]) & in_scope].max(initial=0)
                    for i in np.flatnonzero(in_cluster)
                ]
                is_split = len(set(other_labels[in_cluster])) > 1
                member_degrees.append(np.mean(lower) if is_split else 0)
            degrees.append(np.mean(member_degrees))
    return np.array(degrees)


@given(
    seed=st.integers(0, 10**6),
    cluster_size=st.integers(6, 70),
    n_features=st.integers(1, 8),
    t_norm=st.sampled_from(T_NORMS),
    similarity=st.sampled_from(SIMILARITIES),
    is_rounded=st.booleans(),
)
def test_unacceptable_degrees_match_the_reference(
    seed, cluster_size, n_features, t_norm, similarity, is_rounded
):
    values, _ = make_blobs([cluster_size] * 3, n_features, seed=seed)
    constant_feature = np.full(len(values), 0.1)
    values = np.c_[values.round() if is_rounded else values, constant_feature]
    ensemble = make_ensemble(values, size=4, cluster_range=(1, 6), seed=seed)
    for compute_degrees, within_cluster in (
        (frec.compute_unacceptable_degrees, False),
        (frec.compute_within_cluster_degrees, True),
    ):
        expected = compute_reference_degrees(values, ensemble.labels, t_norm, similarity, within_cluster)
        assert compute_degrees(ensemble, t_norm, similarity) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("t_norm", T_NORMS)
def test_the_pruned_search_over_many_blocks_matches_brute_force(t_norm):
    values, _ = make_blobs([2000] * 3, 3)
    labels = make_ensemble(values).labels
    order = np.lexsort(labels.T)
    points = standardize_features(values)[order]
    labels = labels[order]
    rows = np.arange(0, 6000, 97)
    per_feature = np.exp(-((points[rows, None] - points) ** 2) / 2)
    similarities = {
        "lukasiewicz": np.maximum(per_feature.sum(2) - 2, 0),
        "product": per_feature.prod(2),
        "minimum": per_feature.min(2),
    }[t_norm]
    expected = 1 - (similarities[:, :, None] * (labels[rows, None] != labels)).max(axis=1)

    lower = LowerApproximations(points, labels, t_norm, "gaussian").compute_memberships(rows)

    assert lower == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("similarity", ["gaussian", "triangular"])
def test_the_pruned_search_finds_enemies_that_differ_much_in_few_features(similarity):
    # One large difference leaves a small positive similarity, where the loose bound saturates.
    rng = np.random.default_rng(0)
    points = rng.normal(size=(640, 10)) * 0.1
    points[np.arange(640), np.arange(640) // 64] += np.repeat(np.linspace(0.2, 2, 10), 64)
    labels = (np.arange(640) // 64)[:, None] // [1, 3]
    distances = np.abs(points[::7, None] - points)
    per_feature = np.exp(-(distances**2) / 2) if similarity == "gaussian" else np.maximum(1 - distances, 0)
    similarities = np.maximum(per_feature.sum(axis=2) - 9, 0)
    expected = 1 - (similarities[:, :, None] * (labels[::7, None] != labels)).max(axis=1)

    approximations = LowerApproximations(points, labels, "lukasiewicz", similarity)

    assert approximations.compute_memberships(np.arange(0, 640, 7)) == pytest.approx(expected, abs=1e-12)


@given(seed=st.integers(0, 10**6), cluster_size=st.sampled_from([20, 150]), is_weighted=st.booleans())
def test_the_embedding_spans_the_eigenvectors_of_the_normalized_laplacian(seed, cluster_size, is_weighted):
    values, _ = make_blobs([cluster_size] * 3, centre_scale=0.7, seed=seed)
    ensemble = make_ensemble(values, size=20, cluster_range=(3, 12), seed=seed)
    reliability = np.random.default_rng(seed).uniform(0.2, 1, ensemble.n_clusters) if is_weighted else None
    incidence = build_reference_incidence(ensemble.labels)
    adjacency = (incidence * (reliability if is_weighted else 1)) @ incidence.T / ensemble.n_members
    np.fill_diagonal(adjacency, 1)
    degrees = adjacency.sum(axis=1)
    expected = np.linalg.eigh((np.diag(degrees) - adjacency) / np.sqrt(np.outer(degrees, degrees)))[1][:, :3]

    embedding = compute_spectral_embedding(ensemble, 3, reliability)[ensemble.microclusters.assignment]

    np.testing.assert_allclose(embedding @ embedding.T, expected @ expected.T, atol=1e-8)


def test_sampled_reliabilities_are_flagged_and_within_four_standard_errors():
    ensemble = make_ensemble(make_blobs([3000] * 3, 6, centre_scale=1)[0], size=8)
    exact_degrees = frec.compute_unacceptable_degrees(ensemble, "lukasiewicz", "gaussian")

    estimate = frec.estimate_unacceptable_degrees(ensemble, "lukasiewicz", "gaussian", seed=0)

    assert estimate.n_sampled_objects < ensemble.n_objects / 2
    assert 0 < estimate.max_standard_error < 0.01
    assert estimate.degrees == pytest.approx(exact_degrees, abs=4 * estimate.max_standard_error)
    assert "sampled" in get_method("frec").run(ensemble, 3, params={"reliabilities": "sampled"}).flags


def test_high_dimensional_data_gives_an_unreliable_result_that_suggests_spectral():
    ensemble = make_ensemble(np.random.default_rng(0).normal(size=(150, 100)), size=4, cluster_range=(3, 5))
    assert "spectral" in get_method("frec").run(ensemble, 3).unreliable_reason
    assert get_method("spectral").run(ensemble, 3).unreliable_reason is None
