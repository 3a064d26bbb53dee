"""Our two reconstructions of Berikov's method, against a direct implementation of their formulas."""

import numpy as np
import pytest

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.fuzzy.berikov import compute_hellinger_statistics
from ensemble_cli.methods.registry import get_method
from tests.methods.noisy_pools import (
    is_same_partition,
    make_synthetic_ensemble,
    run_reference_average_linkage,
)


def compute_reference_statistics(memberships, groups):
    """Return the variance and the inverse-variance weighted mean of the Hellinger distances."""
    distances = np.array(
        [np.sqrt(np.maximum(0, 1 - np.sqrt(u[:, None] * u).sum(axis=2))) for u in memberships]
    )
    by_group = [distances[groups == group] for group in np.unique(groups)]
    means = [values.mean(axis=0) for values in by_group]
    weights = [len(values) / (values.var(axis=0) + 0.01) for values in by_group]
    return distances.var(axis=0), np.average(means, axis=0, weights=weights)


@pytest.mark.parametrize("seed", range(3))
def test_distances_and_labels_match_the_reference(seed):
    ensemble = make_synthetic_ensemble(seed, m=7, fuzzy=True)
    memberships = [ensemble.memberships(member) for member in range(7)]
    groups = np.arange(7) % 2
    expected_statistics = compute_reference_statistics(memberships, groups)

    statistics = compute_hellinger_statistics(memberships, groups)

    off_diagonal = ~np.eye(ensemble.n_objects, dtype=bool)
    for actual, expected in zip(statistics, expected_statistics, strict=True):
        np.testing.assert_allclose(actual[off_diagonal], expected[off_diagonal], atol=1e-10)
    for name, distances in zip(["berikov", "berikov-weighted"], expected_statistics, strict=True):
        labels = get_method(name).run(ensemble, 3).labels
        assert is_same_partition(labels, run_reference_average_linkage(distances, 3))


def test_duplicate_rows_are_weighted_by_their_multiplicity():
    original = make_synthetic_ensemble(4, fuzzy=True)
    rows = np.repeat(np.arange(45), np.random.default_rng(0).integers(1, 9, 45))
    memberships = [original.memberships(member)[rows] for member in range(6)]
    ensemble = Ensemble(
        original.labels[rows], memberships=memberships, generator_names=original.generator_names
    )
    _, distances = compute_reference_statistics(memberships, np.arange(6) % 2)

    labels = get_method("berikov").run(ensemble, 6, params={"variant": "weighted"}).labels

    assert is_same_partition(labels, run_reference_average_linkage(distances, 6))


def test_the_described_variant_is_unreliable_when_all_variances_are_zero():
    unanimous = Ensemble(np.tile(np.arange(12)[:, None] % 4, 3))

    assert get_method("berikov").run(unanimous, 2).unreliable_reason


def test_the_described_variant_flags_our_reconstruction_as_unsound():
    result = get_method("berikov").run(make_synthetic_ensemble(0), 3)

    assert "our reconstruction is unsound" in result.flags["unsound"]
