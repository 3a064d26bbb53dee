"""Finding the implementation of a config's method, and validating hyperparameters against it."""

from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.config.method_spec import BASE_METHOD, MethodSpec
from ensemble_cli.experiments.plugins.callable_code import create_code
from ensemble_cli.experiments.plugins.clusterer import Clusterer
from ensemble_cli.experiments.plugins.command import Command, validate_command_parameters
from ensemble_cli.experiments.plugins.python_code import PythonCode, UserCode
from ensemble_cli.methods.method import Method
from ensemble_cli.methods.parameters import REQUIRED, get_signature, validate_hyperparameters
from ensemble_cli.methods.registry import ENTRY_POINT_GROUP, get_method


def resolve_implementation(spec: MethodSpec, source: Any, config_directory: Path) -> MethodSpec:
    """Return `spec` with its code, its version and the metadata that planning needs.

    `source` is the value of the entry's `function`, `estimator` or `command`, or None.
    """
    if spec.entry_fields and (spec.name == BASE_METHOD or _is_builtin(spec.name)):
        raise InputError(f"{spec.name!r} is a built-in method. Give your own another `name`.")
    if spec.name == BASE_METHOD:
        return spec
    if not spec.entry_fields and (method := get_method(spec.name)).is_builtin:
        method.check_installed()
        return replace(
            spec,
            info=replace(spec.info, reconstruction=method.reconstruction),
            version=method.version,
            needs_features=method.needs_features,
            prefers_features=not method.uses_ensemble or method.ensemble_generator is not None,
            quadratic_bytes=method.quadratic_bytes,
            quadratic_bytes_per_member=method.quadratic_bytes_per_member,
        )
    try:
        code = _find_code(spec, source, config_directory)
    except InputError as error:
        error.add_prefix(f"{spec.name}: ")
        raise
    return replace(
        spec,
        code=code,
        version=code.identity,
        needs_features=spec.is_clusterer,
        prefers_features=spec.is_clusterer,
    )


def _is_builtin(name: str) -> bool:
    """Return whether this package registers a method `name`."""
    try:
        return get_method(name).is_builtin
    except InputError:
        return False


def _find_code(spec: MethodSpec, source: Any, config_directory: Path) -> UserCode | Command:
    """Find the code that the entry gives or, if it gives none, the entry point with its name."""
    if source is None:
        entry_point = entry_points(group=ENTRY_POINT_GROUP)[spec.name]
        return PythonCode(entry_point.module, entry_point.attr or "", config_directory, {})
    if spec.info.is_command:
        return Command(source, config_directory)
    return create_code(source, config_directory)


def check_consensus_signature(name: str, function: Any) -> None:
    """Raise an InputError unless the method `name` can be called as `function(ensemble, k)`."""
    if hasattr(function, "fit_predict"):
        raise InputError(f"{name} is a clusterer: write `estimator` in place of `function`.")
    try:
        get_signature(function).bind_partial("ensemble", "k")
    except TypeError, ValueError:
        raise InputError(f"{name}: the function must take two arguments, the ensemble and k.") from None


def validate_method_parameters(
    spec: MethodSpec, implementation: Any, parameters: dict[str, Any], is_complete: bool
) -> dict[str, Any]:
    """Validate hyperparameters, and return the values to store.

    `implementation` is the imported function or class, if `spec` has Python code. Unless `is_complete`,
    a required hyperparameter may be absent. Only a built-in method's defaults are filled in, because those
    of user code can be any object.
    """
    if spec.info.is_command:
        validate_command_parameters(parameters)
    elif spec.is_clusterer and is_complete:
        Clusterer(implementation, parameters).validate_parameters()
    elif spec.is_clusterer:
        Clusterer(implementation, parameters).validate_parameter_names()
    elif spec.name == BASE_METHOD:
        validate_hyperparameters(BASE_METHOD, {}, parameters)
    else:
        method = Method.from_function(spec.name, implementation) if spec.code else get_method(spec.name)
        validated = (
            method.validate_parameters(parameters) if is_complete else _validate_subset(method, parameters)
        )
        if method.is_builtin:
            return validated
    return parameters


def _validate_subset(method: Method, parameters: dict[str, Any]) -> dict[str, Any]:
    """Validate `parameters` as if every hyperparameter of `method` had a default."""
    declared = {
        name: hyperparameter._replace(default=...) if hyperparameter.default is REQUIRED else hyperparameter
        for name, hyperparameter in method.parameters.items()
    }
    return validate_hyperparameters(method.name, declared, parameters)
