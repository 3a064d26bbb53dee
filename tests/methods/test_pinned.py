"""A method's labels change only with its `version`. The pinned labels are our own output, not an oracle.

After incrementing a version or adding a method, run `python -m tests.methods.test_pinned`. It leaves the
pinned labels of the other methods unchanged.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.methods.registry import list_methods
from ensemble_cli.resources import EXTRA_BY_MODULE
from tests.methods.noisy_pools import SLOW_METHODS


class Case(NamedTuple):
    """The arguments of `make_pinned_ensemble`."""

    seed: int
    k: int
    separation: float


PINNED_LABELS_FILE = Path(__file__).with_name("our_pinned_labels.json")
BUILTIN_METHODS = {name: method for name, method in list_methods().items() if method.is_builtin}

# The clusters overlap, so that the methods disagree.
OVERLAPPING_CASES = [Case(0, 3, 2.0), Case(1, 4, 2.5), Case(2, 5, 2.5)]
# The external partitioners draw different random numbers on each platform, so they get a unique optimal cut.
SEPARATED_CASE = Case(3, 3, 9.0)
# At this separation, no label from `auto` depends on rounding.
AUTO_SEPARATION = 3.5


def make_pinned_ensemble(seed, k, separation):
    """Make twelve Voronoi partitions of 120 points in k Gaussian clusters. Every third one is fuzzy."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(120, 5)) + separation * np.eye(5)[np.arange(120) % k]
    member_distances = [cdist(points, points[rng.permutation(120)[: 2 + member]]) for member in range(12)]
    memberships = [
        softmax(-2 * distances, axis=1) if member % 3 == 0 else None
        for member, distances in enumerate(member_distances)
    ]
    return Ensemble(
        np.column_stack([distances.argmin(axis=1) for distances in member_distances]),
        features=Features(points),
        memberships=memberships,
        generator_names=["kmeans" if member is None else "fcm" for member in memberships],
    )


def compute_label_string(method, ensemble, k, seed):
    params = {"epochs": 1} if "epochs" in method.parameters else {}  # more would amplify rounding errors
    return "".join(map(str, method.run(ensemble, k, seed, params).labels))


def compute_pinned_outputs(method):
    cases = [SEPARATED_CASE] if EXTRA_BY_MODULE.get(method.requires) == "graph" else OVERLAPPING_CASES
    if method.name in SLOW_METHODS:
        cases = cases[:1]
    outputs = [compute_label_string(method, make_pinned_ensemble(*case), case.k, case.seed) for case in cases]
    generated = method.generate_ensemble(make_pinned_ensemble(*SEPARATED_CASE).feature_cache, 3)
    if generated is not None:  # its labels depend on rounding, but its shape does not
        outputs.append(
            f"{generated.n_members} members of up to {generated.labels.max() + 1}, "
            f"{generated.cluster_sizes.sum()} labels"
        )
    if method.name == "auto":  # its ensemble generator is most of the method
        for seed, k, _ in OVERLAPPING_CASES:
            features = make_pinned_ensemble(seed, k, AUTO_SEPARATION).feature_cache
            outputs.append(compute_label_string(method, method.generate_ensemble(features, k), k, 0))
    return outputs


def read_pins():
    return json.loads(PINNED_LABELS_FILE.read_text(encoding="utf-8"))


def update_pins():
    """Pin the labels of the methods that are new or have a new version."""
    old_pins = read_pins()
    new_pins = {}
    for name, method in BUILTIN_METHODS.items():
        if old_pins.get(name, {}).get("version") == method.version:
            new_pins[name] = old_pins[name]
        else:
            new_pins[name] = {"version": method.version, "labels": compute_pinned_outputs(method)}
    PINNED_LABELS_FILE.write_text(json.dumps(new_pins, indent=1) + "\n", encoding="utf-8")


@pytest.mark.parametrize("name", BUILTIN_METHODS)
def test_method_gives_the_labels_pinned_for_its_version(name):
    method = BUILTIN_METHODS[name]
    pin = read_pins().get(name, {})
    assert pin.get("version") == method.version, "pin this version: python -m tests.methods.test_pinned"
    if method.requires:
        pytest.importorskip(method.requires)
    assert compute_pinned_outputs(method) == pin["labels"], "if the change is intended, increment `version`"


if __name__ == "__main__":
    update_pins()
