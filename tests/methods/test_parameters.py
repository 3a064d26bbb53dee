"""Every hyperparameter affects the computation."""

from typing import Literal, get_args, get_origin

import numpy as np
import pytest

from ensemble_cli.methods.registry import get_method
from tests.methods.noisy_pools import SLOW_METHODS
from tests.methods.test_pinned import BUILTIN_METHODS, OVERLAPPING_CASES, make_pinned_ensemble
from tests.partitions import build_reference_incidence

# These values keep the runs short.
FAST_PARAMS = {"epochs": 1, "members": 2, "resamples": 10, "generations": 5}
# By (method, hyperparameter): the settings that it needs to have an effect in so short a run.
ENABLING_PARAMS = {
    ("rtfn", "decay"): {"epochs": 11},
    ("dtcr", "kmeans_weight"): {"epochs": 2, "learning_rate": 0.01},
    ("trce", "difficulty"): {"lam": 100.0},
}
# By (method, hyperparameter): other values to try, where a moderate one changes the matrix but no label.
EXTREME_VALUES = {("gtlec", "alpha"): [1e12]}


def is_slow(method):
    """Return whether several runs take too long. Each run of a deep method trains a network."""
    return method.requires == "torch" or method.name in SLOW_METHODS


def list_alternative_values(parameter):
    if get_origin(parameter.annotation) is Literal:
        return [choice for choice in get_args(parameter.annotation) if choice != parameter.default]
    return [1.0, parameter.default / 10] if isinstance(parameter.default, float) else [3, 20]


def compute_outputs(method, case, params):
    """Return the base clusterings and the result of a run, in a form that `==` can compare."""
    provided = make_pinned_ensemble(*case)
    ensemble = method.generate_ensemble(provided.feature_cache, case.k, case.seed, params) or provided
    result = method.run(ensemble, case.k, case.seed, params)
    memberships = None if result.memberships is None else result.memberships.round(6).tolist()
    return ensemble.labels.tolist(), result.labels.tolist(), memberships, result.flags


@pytest.mark.parametrize(
    ("method_name", "parameter_name"),
    [
        pytest.param(method.name, name, marks=pytest.mark.slow if is_slow(method) else ())
        for method in BUILTIN_METHODS.values()
        for name in method.parameters
    ],
)
def test_changing_a_hyperparameter_changes_the_result(method_name, parameter_name):
    method = BUILTIN_METHODS[method_name]
    if method.requires:
        pytest.importorskip(method.requires)
    params = {name: value for name, value in FAST_PARAMS.items() if name in method.parameters}
    params |= ENABLING_PARAMS.get((method_name, parameter_name), {})
    values = EXTREME_VALUES.get((method_name, parameter_name))
    assert any(
        compute_outputs(method, case, params)
        != compute_outputs(method, case, params | {parameter_name: value})
        for case in OVERLAPPING_CASES
        for value in values or list_alternative_values(method.parameters[parameter_name])
    )


def test_sec_keeps_the_initialization_with_the_best_normalized_cut():
    ensemble = make_pinned_ensemble(*OVERLAPPING_CASES[1])
    incidence = build_reference_incidence(ensemble.labels)
    adjacency = incidence @ incidence.T

    def compute_normalized_association(starts):
        labels = get_method("sec").run(ensemble, 8, params={"starts": starts}).labels
        indicators = build_reference_incidence(labels[:, None])
        return np.sum(np.diag(indicators.T @ adjacency @ indicators) / (adjacency.sum(axis=0) @ indicators))

    associations = [compute_normalized_association(starts) for starts in (1, 2, 4, 8, 16)]
    assert associations == sorted(associations)
    assert associations[-1] > associations[0]
