"""The contract of every registered consensus function, on the ensembles that break naive implementations.

The guards and the trivial cases that `Method.run` handles for all methods are in `test_method.py`.
"""

from dataclasses import replace
from functools import wraps

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.errors import MethodError
from ensemble_cli.methods.registry import get_method, list_methods
from ensemble_cli.numerics import memory
from tests.methods.noisy_pools import SLOW_METHODS, encode_members, make_noisy_ensemble
from tests.partitions import is_same_partition, make_blobs, make_ensemble

CONSENSUS_METHODS = {name: method for name, method in list_methods().items() if method.uses_ensemble}

# By their own definition, these methods can miss the partition of a unanimous ensemble. For them, only the
# trivial case of `Method.run` guarantees it.
MAY_MISS_UNANIMOUS_PARTITION = {
    "berikov",  # pairs that are always apart have variance 0, like pairs that are always together
    "nmf",  # a random initialization can spend two factors on one cluster
    "ptgp",  # microclusters that share no cluster have no trajectories to compare
    "sec",  # its random initial centres can share a cluster
}
# The low-rank penalty blurs clusters of a few rows, in the transcription too.
MAY_MISS_SMALL_CLUSTERS = {"gtlec"}


def mark_slow_methods(names):
    return [pytest.param(name, marks=pytest.mark.slow if name in SLOW_METHODS else ()) for name in names]


def select_methods(predicate):
    """Restrict a test's `method` fixture to the methods that satisfy `predicate`."""
    names = [name for name, method in CONSENSUS_METHODS.items() if predicate(method)]
    return pytest.mark.parametrize("method", mark_slow_methods(names), indirect=True)


@pytest.fixture(params=mark_slow_methods(CONSENSUS_METHODS))
def method(request):
    """Each consensus method. The test fails unless it reaches the method's own function."""
    registered = CONSENSUS_METHODS[request.param]
    if registered.requires:
        pytest.importorskip(registered.requires)
    n_calls = 0

    @wraps(registered.function)
    def count_and_call(*args, **kwargs):
        nonlocal n_calls
        n_calls += 1
        return registered.function(*args, **kwargs)

    yield replace(registered, function=count_and_call)
    assert n_calls > 0, f"the test returned from Method.run without calling {registered.name}"


def make_ensemble_with_features(labelings):
    """Use the label codes as features, for the methods that need some."""
    codes = Ensemble.from_labelings(labelings).labels
    return Ensemble.from_labelings(labelings, Features(codes))


def make_unanimous_labels(cluster_sizes):
    """Return five relabelled copies of one partition, and that partition."""
    k = len(cluster_sizes)
    truth = np.random.default_rng(0).permutation(np.repeat(np.arange(k), cluster_sizes))
    return np.array([(truth + shift) % k for shift in range(5)]).T, truth


def make_kmeans_ensemble():
    """Make eight k-means clusterings of 45 points in overlapping clusters."""
    return make_ensemble(make_blobs([20, 15, 10], centre_scale=1.5, seed=0)[0], 8, (2, 6), seed=0)


def assert_valid_result(result, ensemble, k):
    n_clusters = len(set(result.labels))
    assert sorted(set(result.labels)) == list(range(n_clusters))
    assert n_clusters <= k
    assert ("fewer_clusters" in result.flags) == (n_clusters < k)
    microclusters = ensemble.microclusters
    representative_labels = result.labels[microclusters.representatives]
    assert np.array_equal(result.labels, representative_labels[microclusters.assignment]), (
        "identical rows have different labels"
    )
    if result.memberships is not None:
        assert result.memberships.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("cluster_sizes", [[20, 20, 20], [50, 5, 5]])
@select_methods(lambda method: method.name not in MAY_MISS_UNANIMOUS_PARTITION | MAY_MISS_SMALL_CLUSTERS)
def test_unanimous_ensemble_is_recovered(method, cluster_sizes):
    labels, truth = make_unanimous_labels(cluster_sizes)
    without_trivial_cases = replace(method, is_builtin=False)
    assert is_same_partition(without_trivial_cases.run(make_ensemble_with_features(labels), 3).labels, truth)


@select_methods(lambda method: method.name not in MAY_MISS_UNANIMOUS_PARTITION)
def test_nearly_unanimous_ensemble_of_balanced_clusters_is_recovered(method):
    truth = np.arange(60) % 3
    ensemble = Ensemble(make_noisy_ensemble(truth, 0, noise=0.03).labels, features=Features(truth[:, None]))
    assert is_same_partition(method.run(ensemble, 3).labels, truth)


def test_more_base_clusters_than_rows(method):
    ensemble = make_ensemble_with_features(np.random.default_rng(0).integers(0, 4, (8, 12)))
    assert_valid_result(method.run(ensemble, 3), ensemble, 3)


def test_some_members_have_a_single_cluster(method):
    constant_labels = np.zeros(45, int)
    labels = np.c_[constant_labels, make_kmeans_ensemble().labels, constant_labels]
    ensemble = make_ensemble_with_features(labels)
    assert_valid_result(method.run(ensemble, 3), ensemble, 3)


def test_all_members_but_one_have_a_single_cluster(method):
    ensemble = make_ensemble_with_features(np.c_[np.zeros((12, 3), int), np.arange(12) % 4])
    assert_valid_result(method.run(ensemble, 2), ensemble, 2)


def test_duplicate_rows_get_one_label(method):
    ensemble = make_ensemble_with_features(np.tile(make_kmeans_ensemble().labels, (3, 1)))
    assert_valid_result(method.run(ensemble, 4), ensemble, 4)


def test_result_is_invariant_to_string_and_negative_label_values(method):
    labels = make_kmeans_ensemble().labels
    expected = method.run(make_ensemble_with_features(labels), 3).labels
    for renamed in (-7 * labels - 1, np.array(["z", "NA", "b b", "-1", "", "数"])[labels]):
        assert np.array_equal(method.run(make_ensemble_with_features(renamed), 3).labels, expected)


def test_smallest_nontrivial_k(method):
    ensemble = make_kmeans_ensemble()
    assert_valid_result(method.run(ensemble, 2), ensemble, 2)


def test_largest_nontrivial_k(method):
    ensemble = make_kmeans_ensemble()
    k = len(ensemble.microclusters.sizes) - 1
    assert_valid_result(method.run(ensemble, k), ensemble, k)


def test_k_above_the_distinct_rows_of_a_fuzzy_ensemble(method):
    # Only a hard ensemble is a trivial case, since memberships may distinguish rows with equal labels.
    hard = make_ensemble_with_features(make_unanimous_labels([4, 3, 3])[0])
    ensemble = Ensemble(hard.labels, features=hard.feature_cache, memberships=encode_members(hard))
    assert_valid_result(method.run(ensemble, 5), ensemble, 5)


def test_minimum_number_of_members(method):
    labels = np.tile(np.repeat(np.arange(5), 4)[:, None], method.min_members)
    ensemble = make_ensemble_with_features(labels)
    assert_valid_result(method.run(ensemble, 3), ensemble, 3)


@select_methods(lambda method: method.accepts_missing_labels)
def test_partition_is_recovered_despite_missing_labels(method):
    _, truth = make_unanimous_labels([30, 20, 10])
    is_missing = np.random.default_rng(1).random((60, 15)) < 0.3
    ensemble = Ensemble(np.where(is_missing, -1, truth[:, None]), features=Features(truth[:, None]))
    assert is_same_partition(method.run(ensemble, 3).labels, truth)


def test_seed_determines_the_result(method):
    first, second = (method.run(make_kmeans_ensemble(), 3, seed=5).labels for _ in range(2))
    assert np.array_equal(first, second)


@settings(max_examples=8)
@given(seed=st.integers(0, 10**6))
@pytest.mark.parametrize("name", ["weac", "lwea", "ecpcs-hc", "spectral", "frec", "lwgp", "ec-cms", "sdgca"])
def test_result_is_invariant_to_the_order_of_rows_and_members(name, seed):
    points, _ = make_blobs([30, 25, 20], centre_scale=2.5, seed=seed)
    ensemble = make_ensemble(points, 15, (2, 8), seed=seed)
    rng = np.random.default_rng(seed)
    rows = rng.permutation(75)
    shuffled = Ensemble.from_labelings(ensemble.labels[rows][:, rng.permutation(15)], Features(points[rows]))
    assert is_same_partition(
        get_method(name).run(ensemble, 3).labels[rows], get_method(name).run(shuffled, 3).labels
    )


@pytest.mark.parametrize("name", ["spectral", "lwgp", "gpmgla", "usenc", "pta"])
def test_graph_with_more_than_k_components_is_unreliable(name):
    labels, _ = make_unanimous_labels([5] * 4)
    assert "4 connected components" in get_method(name).run(Ensemble(labels), 2).unreliable_reason


@pytest.mark.parametrize(("name", "params"), [("pta", {}), ("sdgca", {}), ("eac", {"linkage": "single"})])
def test_quadratic_method_rejects_an_ensemble_that_exceeds_memory(name, params, monkeypatch):
    monkeypatch.setattr(memory, "get_available_memory", lambda: 10**8)
    ensemble = Ensemble(np.random.default_rng(0).integers(0, 9, (20_000, 8)))
    with pytest.raises(MethodError, match=r"needs about .* GB.*spectral"):
        get_method(name).run(ensemble, 3, params=params)
