"""The Ensemble, its derived matrices and its generators."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.ensembles.generators import GENERATORS
from ensemble_cli.errors import InputError
from ensemble_cli.numerics.threads import limit_threads
from tests.partitions import build_reference_incidence, is_same_partition, make_blobs, make_ensemble


@given(st.integers(0, 10**6), st.integers(1, 60), st.booleans())
def test_derived_matrices_equal_their_definitions(seed, n_members, has_missing_labels):
    rng = np.random.default_rng(seed)
    min_label = -1 if has_missing_labels else 0
    labels = (3 * rng.integers(min_label, 5, (12, n_members)))[rng.integers(0, 12, 30)]
    ensemble = Ensemble(labels)
    incidence = build_reference_incidence(labels)
    assert np.array_equal(ensemble.incidence.toarray(), incidence)
    assert np.array_equal(ensemble.overlaps, incidence.T @ incidence)
    np.testing.assert_allclose(ensemble.coassociation(), incidence @ incidence.T / n_members)
    assert np.array_equal(
        ensemble.microclusters.assignment, np.unique(labels, axis=0, return_inverse=True)[1]
    )


def test_from_labelings_treats_only_none_and_nan_as_missing():
    ensemble = Ensemble.from_labelings([["b", -1], [None, 2.5], ["a", -1], ["b", np.nan]])
    assert ensemble.labels.tolist() == [[0, 0], [-1, 1], [1, 0], [0, -1]]


@pytest.mark.parametrize("attribute", ["labels", "features", "overlaps", "cluster_entropy", "cluster_ids"])
def test_shared_arrays_are_read_only(attribute):
    with pytest.raises(ValueError, match="read-only"):
        getattr(make_ensemble(make_blobs([9, 9])[0]), attribute)[0] = 0


def test_features_with_another_row_count_raise_input_error():
    with pytest.raises(InputError, match="2 rows and the data has 3"):
        Ensemble([[0], [1]], features=Features(np.eye(3)))


def test_non_finite_feature_is_reported_with_its_position_and_value():
    with pytest.raises(InputError, match=r"row 2, column 1 .* got inf"):
        Features([[0.0, 1.0], [np.inf, 2.0]])


def test_unknown_generator_raises_input_error_with_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'kmeans'") as raised:
        make_ensemble(np.eye(3), generators=["kmean"])
    assert (raised.value.parameter, raised.value.value) == ("generators", "kmean")


@pytest.mark.parametrize("generator", GENERATORS)
def test_each_generator_recovers_well_separated_clusters(generator):
    points, ground_truth = make_blobs([40, 40, 40], 8, centre_scale=20)
    for member in make_ensemble(points, 3, (3, 3), [generator]).labels.T:
        assert is_same_partition(member, ground_truth)


def test_cluster_range_includes_both_ends():
    assert set(np.diff(make_ensemble(make_blobs([50])[0], 40, (2, 5)).offsets)) == {2, 3, 4, 5}


def test_members_are_independent_of_ensemble_size_and_thread_count():
    points, _ = make_blobs([3000, 3000], 2, centre_scale=1)
    with limit_threads(1):
        small_ensemble = make_ensemble(points, 4)
    with limit_threads(3):
        assert np.array_equal(make_ensemble(points, 7).labels[:, :4], small_ensemble.labels)
