"""No method gains from rows that are sorted by class."""

from dataclasses import replace

import numpy as np
import pytest

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.methods.diagnostics import Diagnostics, request_diagnostics
from ensemble_cli.methods.method import Method
from ensemble_cli.methods.registry import get_method, list_methods
from ensemble_cli.methods.result import ConsensusResult
from tests.methods.test_parameters import FAST_PARAMS

N_MEMBERS = 8
GROUND_TRUTH = np.repeat([0, 1], 45)
# The labels and features of these 30 rows are independent of their class. Only their position reveals it.
IS_UNINFORMATIVE = np.arange(90) % 3 == 1
# Guessing reaches this accuracy on them with probability 0.0014.
MAX_CHANCE_ACCURACY = 0.8


def make_sorted_ensemble():
    """Make members that agree with the ground truth, but split evenly on each uninformative row."""
    labels = np.tile(GROUND_TRUTH[:, None], N_MEMBERS)
    even_splits = np.tile(np.arange(N_MEMBERS) % 2, (IS_UNINFORMATIVE.sum(), 1))
    rng = np.random.default_rng(0)
    labels[IS_UNINFORMATIVE] = rng.permuted(even_splits, axis=1)
    return Ensemble(labels, features=Features(labels + rng.normal(scale=0.1, size=labels.shape)))


def compute_uninformative_accuracy(method):
    """Return the accuracy on the uninformative rows, under the better matching of the two clusters."""
    params = {name: value for name, value in FAST_PARAMS.items() if name in method.parameters}
    provided = make_sorted_ensemble()
    ensemble = method.generate_ensemble(provided.feature_cache, 2, params=params) or provided
    accuracy = np.mean((method.run(ensemble, 2, params=params).labels == GROUND_TRUTH)[IS_UNINFORMATIVE])
    return max(accuracy, 1 - accuracy)


@pytest.mark.parametrize("name", list_methods())
def test_method_does_not_read_classes_from_the_row_order(name):
    method = get_method(name)
    if method.requires:
        pytest.importorskip(method.requires)
    assert compute_uninformative_accuracy(method) < MAX_CHANCE_ACCURACY


@pytest.mark.parametrize("name", ["lta", "gtlec"])
@pytest.mark.slow
def test_tensor_method_would_read_the_classes_without_the_shuffle(name):
    assert compute_uninformative_accuracy(replace(get_method(name), depends_on_row_order=False)) == 1


def test_labels_and_similarity_are_returned_in_the_original_order():
    received = []

    def copy_first_member(ensemble, k):
        labels = ensemble.labels[:, 0]
        received.append(labels.tolist())
        diagnostics = Diagnostics(compute_similarity=lambda rows: np.outer(labels[rows], labels[rows]))
        return ConsensusResult(labels, diagnostics=diagnostics)

    method = Method("copy", copy_first_member, depends_on_row_order=True)
    with request_diagnostics():
        results = [method.run(Ensemble(np.arange(12)[:, None]), 2, seed) for seed in (0, 0, 1)]
    assert received[0] == received[1] != received[2]
    assert results[0].labels.tolist() == list(range(12))
    assert results[0].diagnostics.compute_similarity(np.array([7, 2])).tolist() == [[49, 14], [14, 4]]


def test_identical_rows_get_their_most_frequent_label():
    def mislabel_first_row(ensemble, k):
        labels = ensemble.labels[:, 0] // 2
        labels[0] = 1 - labels[0]
        return labels

    method = Method("mislabel", mislabel_first_row, depends_on_row_order=True)
    result = method.run(Ensemble(np.repeat(np.arange(4), 3)[:, None]), 2)
    assert result.labels.tolist() == [0] * 6 + [1] * 6
