"""A method with one setting of its hyperparameters: what identifies it, and how it is run."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.experiments.config.ensemble_spec import EnsembleSpec
from ensemble_cli.experiments.plugins.clusterer import Clusterer
from ensemble_cli.experiments.plugins.command import Command
from ensemble_cli.experiments.plugins.python_code import UserCode
from ensemble_cli.experiments.store.results import MethodInfo
from ensemble_cli.methods.method import Method
from ensemble_cli.methods.registry import get_method
from ensemble_cli.methods.result import ConsensusResult

# The name of the baseline that is no consensus function: the mean score of the base clusterings.
BASE_METHOD = "base"


@dataclass(frozen=True)
class MethodSpec:
    """A picklable description of a method. It can be sent to another machine.

    Attributes
    ----------
    info : MethodInfo
        What the manifest stores.
    ensemble_spec : EnsembleSpec
        The config's, with the overrides of the entry's `ensemble`.
    code : UserCode, Command or None
        None for a built-in method.
    entry_fields : dict
        The entry's `function`, `estimator` or `command`, and its `tune`, as the manifest stores them.
    version : int or str
        A built-in method's version, or the identity of `code`. It is hashed into run keys.
    needs_features : bool
        Whether it cannot run on base clusterings alone.
    prefers_features : bool
        Whether, given features, it generates its own ensemble or needs none.
    quadratic_bytes, quadratic_bytes_per_member : float
        Peak memory per pair of rows, and what each base clustering adds to it.
    """

    info: MethodInfo
    ensemble_spec: EnsembleSpec
    code: UserCode | Command | None = None
    entry_fields: dict[str, Any] = field(default_factory=dict)
    version: int | str = 1
    needs_features: bool = False
    prefers_features: bool = False
    quadratic_bytes: float = 0
    quadratic_bytes_per_member: float = 0

    @property
    def name(self) -> str:
        """The registered name, or that which the config gives to user code."""
        return self.info.name

    @property
    def label(self) -> str:
        """The identifier that is unique in the experiment."""
        return self.info.label

    @property
    def heading(self) -> str:
        """The label of its column in tables, which all settings of a tuned method share."""
        return self.info.tuned_label or self.info.label

    @property
    def is_clusterer(self) -> bool:
        """Whether the entry gives an `estimator`."""
        return "estimator" in self.entry_fields

    @property
    def overrides_generation(self) -> bool:
        """Whether the entry's `ensemble` gives `generators` or `clusters`."""
        return bool(self.info.ensemble_overrides.keys() - {"scaling"})

    def get_parameters(self, dataset: str) -> dict[str, Any]:
        """Return the hyperparameter values for `dataset`."""
        return self.info.parameters | self.info.per_dataset.get(dataset, {})

    def uses_shared_ensemble(self, *, has_features: bool) -> bool:
        """Return whether it runs on the ensemble of its work unit."""
        return not (self.prefers_features and has_features)

    def to_config(self) -> dict[str, Any]:
        """Return its entry of `methods`, which is the same for all settings of a tuned method."""
        entry = {"name": self.name, "label": self.heading, **self.entry_fields}
        for name, value in self.info.parameters.items():
            if name not in self.info.setting:
                entry[name] = [value] if isinstance(value, list) else value  # a bare list would mean variants
        if self.info.per_dataset:
            entry["per_dataset"] = self.info.per_dataset
        if self.info.ensemble_overrides:
            entry["ensemble"] = self.info.ensemble_overrides
        return entry

    @contextmanager
    def prepare_run(
        self, ensemble: Ensemble, dataset: str, k: int, seed: int
    ) -> Iterator[Callable[[], ConsensusResult]]:
        """Do all that must not be timed, and yield the run as a function to call within the block."""
        code = self.code
        parameters = copy.deepcopy(self.get_parameters(dataset))
        if code is None:
            yield partial(run_builtin_method, get_method(self.name), ensemble, k, seed, parameters)
        elif isinstance(code, Command):
            method = Method.from_function(
                self.name, lambda ensemble, k: code.compute_consensus(ensemble, k, seed, parameters)
            )
            yield partial(method.run, ensemble, k)
        elif self.is_clusterer:
            with code.load(seed) as estimator:
                clusterer = Clusterer(estimator, parameters)
                method = Method.from_function(
                    self.name, lambda ensemble, k: clusterer.cluster_features(ensemble.feature_cache, k, seed)
                )
                yield partial(replace(method, uses_ensemble=False).run, ensemble, k)
        else:
            with code.load(seed) as function:
                method = Method.from_function(self.name, function)
                yield partial(method.run, _copy_ensemble(ensemble), k, seed, parameters)


def run_builtin_method(
    method: Method, ensemble: Ensemble, k: int, seed: int, parameters: dict[str, Any]
) -> ConsensusResult:
    """Run `method` on `ensemble`, or on the one that it generates itself if there are features."""
    if method.ensemble_generator and ensemble.feature_cache is not None:
        ensemble = method.generate_ensemble(ensemble.feature_cache, k, seed, parameters) or ensemble
    return method.run(ensemble, k, seed, parameters)


def _copy_ensemble(ensemble: Ensemble) -> Ensemble:
    """Copy the ensemble for user code, which must not be able to change what other methods see."""
    return Ensemble(
        ensemble.labels,
        features=None if ensemble.features is None else Features(ensemble.features.copy()),
        memberships=[None if matrix is None else matrix.copy() for matrix in ensemble.fuzzy_memberships],
        generator_names=ensemble.generator_names,
    )
