"""A consensus function with its metadata, and the validation that surrounds every call of it."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.errors import InputError, MethodError
from ensemble_cli.messages import IfAvailable, Parameter
from ensemble_cli.methods.diagnostics import Diagnostics, are_diagnostics_requested
from ensemble_cli.methods.parameters import (
    Hyperparameter,
    get_signature,
    read_hyperparameters,
    validate_hyperparameters,
)
from ensemble_cli.methods.result import (
    ConsensusResult,
    add_cluster_count_flag,
    add_convergence_flag,
    validate_result,
)
from ensemble_cli.methods.row_order import run_on_shuffled_rows
from ensemble_cli.numerics.arrays import Floats, Labels
from ensemble_cli.numerics.eigen import collect_unconverged_residuals
from ensemble_cli.numerics.memory import TooLargeError, require_memory
from ensemble_cli.resources import require_module
from ensemble_cli.text import format_count
from ensemble_cli.validation import validate_integer

# Filled by `register_method` as the modules of the methods are imported.
BUILTIN_METHODS: dict[str, Method] = {}
# Suggested when a method with quadratic memory does not fit.
_LINEAR_MEMORY_METHODS = ("auto", "spectral", "lwgp", "sec")


@dataclass(frozen=True)
class Method:
    """A named consensus function with its metadata.

    `register_method` documents the fields. `is_builtin` is False for a user-defined function, which is
    called even where k admits only one partition.
    """

    name: str
    function: Callable[..., Any]
    version: int = 1
    reconstruction: str | None = None
    needs_features: bool = False
    uses_ensemble: bool = True
    accepts_missing_labels: bool = False
    fuzzy: bool = False
    min_members: int = 1
    ensemble_generator: Callable[..., Ensemble] | None = None
    similarity: Callable[..., Floats] | None = None
    quadratic_bytes: float = 0
    quadratic_bytes_per_member: float = 0
    on_microclusters: bool = False
    depends_on_row_order: bool = False
    requires: str | None = None
    is_builtin: bool = True

    @classmethod
    def from_function(cls, name: str, function: Callable[..., Any]) -> Method:
        """Wrap a user-defined `function(ensemble, k)`."""
        return cls(name, function, accepts_missing_labels=True, is_builtin=False)

    @property
    def summary(self) -> str:
        """The first line of the function's docstring."""
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    @cached_property
    def parameters(self) -> dict[str, Hyperparameter]:
        """The hyperparameters of the ensemble generator, if there is one, and of the function."""
        generator_parameters = (
            read_hyperparameters(self.ensemble_generator) if self.ensemble_generator else {}
        )
        return generator_parameters | read_hyperparameters(self.function)

    def validate_parameters(self, params: Mapping[str, Any] | None) -> dict[str, Any]:
        """Return `params` with the defaults filled in, or raise an InputError that lists every problem."""
        return validate_hyperparameters(self.name, self.parameters, params or {})

    def check_installed(self) -> None:
        """Raise an InputError if the method requires an optional module that is not installed."""
        if self.requires:
            require_module(self.requires, self.name)

    def generate_ensemble(
        self, features: Features, k: int, seed: int = 0, params: Mapping[str, Any] | None = None
    ) -> Ensemble | None:
        """Generate the method's own base clusterings. Return None if it has no ensemble generator."""
        if self.ensemble_generator is None:
            return None
        k = validate_k(k, len(features))
        keywords = {**self.validate_parameters(params), "seed": seed}
        return self.ensemble_generator(features, k, **_select_keywords(self.ensemble_generator, keywords))

    def run(
        self, ensemble: Ensemble, k: int, seed: int = 0, params: Mapping[str, Any] | None = None
    ) -> ConsensusResult:
        """Validate the arguments, compute the consensus partition, and validate and flag the result.

        The labels are numbered by first occurrence, and the membership columns are in the same order.
        The result has diagnostics only inside `request_diagnostics`.
        """
        keywords = {**self.validate_parameters(params), "seed": seed}
        k = validate_k(k, ensemble.n_objects)
        self.check_installed()
        self._validate_ensemble(ensemble)
        result = self._get_trivial_partition(ensemble, k) if self.is_builtin else None
        if result is None:
            call = partial(self._call_function, k=k, keywords=keywords)
            result = (
                run_on_shuffled_rows(call, ensemble, seed) if self.depends_on_row_order else call(ensemble)
            )
        return add_cluster_count_flag(result, k)

    def _validate_ensemble(self, ensemble: Ensemble) -> None:
        """Raise a MethodError if `ensemble` lacks what the method needs."""
        if self.needs_features and ensemble.features is None:
            advice = IfAvailable(t" Give {Parameter('data')}.")
            raise MethodError(t"{self.name} needs the features as well as the base clusterings.{advice}")
        if not self.uses_ensemble:
            return
        if ensemble.n_members < self.min_members:
            raise MethodError(
                f"{self.name} needs at least {format_count(self.min_members, 'base clustering')}, "
                f"got {ensemble.n_members}."
            )
        if not ensemble.has_missing_labels:
            return
        if not self.accepts_missing_labels:
            alternatives = [name for name, method in BUILTIN_METHODS.items() if method.accepts_missing_labels]
            raise MethodError(
                f"{self.name} does not accept base clusterings with missing labels. "
                f"These methods do: {', '.join(sorted(alternatives))}."
            )
        unlabelled_rows = np.flatnonzero(ensemble.labels.max(axis=1) < 0)
        if len(unlabelled_rows):
            raise MethodError(
                f"row {unlabelled_rows[0] + 1} has no label in any base clustering "
                f"({format_count(len(unlabelled_rows), 'such row')} in all). Label or remove those rows."
            )

    def _get_trivial_partition(self, ensemble: Ensemble, k: int) -> ConsensusResult | None:
        """Return the only partition that k admits, or None if there are several.

        That is one cluster for k = 1, and the microclusters of a hard ensemble for k >= Ñ.
        """
        if k == 1:
            labels: Labels = np.zeros(ensemble.n_objects, np.int32)
        elif self.uses_ensemble and not ensemble.is_fuzzy and k >= len(ensemble.microclusters.sizes):
            labels = ensemble.microclusters.assignment
        else:
            return None
        memberships = np.eye(k)[labels] if self.fuzzy else None
        return validate_result(self.name, ConsensusResult(labels, memberships), ensemble.n_objects)

    def _call_function(self, ensemble: Ensemble, k: int, keywords: Mapping[str, Any]) -> ConsensusResult:
        """Call the function if its matrices fit in memory, and validate what it returns."""
        try:
            if self.quadratic_bytes:
                n_rows = len(ensemble.microclusters.sizes) if self.on_microclusters else ensemble.n_objects
                bytes_per_pair = self.quadratic_bytes + self.quadratic_bytes_per_member * ensemble.n_members
                require_memory(bytes_per_pair * n_rows**2, f"{n_rows:,} × {n_rows:,} matrices")
            with collect_unconverged_residuals() as residuals:
                output = self.function(ensemble, k, **_select_keywords(self.function, keywords))
        except TooLargeError as error:
            raise TooLargeError(
                t"{self.name} cannot run on this input: {error.message} "
                t"These methods need only linear memory: {', '.join(_LINEAR_MEMORY_METHODS)}."
            ) from None
        result = add_convergence_flag(validate_result(self.name, output, ensemble.n_objects), residuals)
        if not are_diagnostics_requested():
            return replace(result, diagnostics=None)
        if self.similarity is None:
            return result
        compute_similarity = partial(self.similarity, ensemble, **_select_keywords(self.similarity, keywords))
        return replace(result, diagnostics=Diagnostics(compute_similarity=compute_similarity))


def validate_k(k: int, n_rows: int) -> int:
    """Return `k` as an int from 1 to `n_rows`, or raise an InputError."""
    try:
        return validate_integer("k", k, 1, n_rows)
    except InputError:
        expected = f"an integer from 1 to the number of rows ({n_rows:,})"
        raise InputError.from_invalid_value("k", k, expected) from None


def _select_keywords(function: Callable[..., Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the items of `keywords` that `function` declares as parameters."""
    declared = get_signature(function).parameters
    return {name: value for name, value in keywords.items() if name in declared}
