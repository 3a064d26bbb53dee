"""Hyperparameters: their types, their declaration in a function's signature, and their validation."""

import inspect
from annotationlib import Format, ForwardRef
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from annotated_types import Ge, Gt, Le

from ensemble_cli.errors import InputError, translate_errors
from ensemble_cli.messages import Front, Message, Syntax
from ensemble_cli.text import suggest_choice
from ensemble_cli.validation import validate_value

PositiveFloat = Annotated[float, Gt(0)]
NonNegativeFloat = Annotated[float, Ge(0)]
PositiveFraction = Annotated[float, Gt(0), Le(1)]
PositiveInt = Annotated[int, Ge(1)]
Linkage = Literal["average", "single", "complete"]

# The `default` of a hyperparameter that has none.
REQUIRED = inspect.Parameter.empty

# A hyperparameter has the same name in every front. Without this one, Monti's `resamples` would be shown as
# the unrelated option --resamples.
_HYPERPARAMETER_FRONT = Front(Syntax.KEYWORD)


class Hyperparameter(NamedTuple):
    """The default value and the type of a hyperparameter."""

    default: Any
    annotation: Any


def get_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Return the signature of `function`, even if its annotations use names imported only for type checks."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def read_hyperparameters(function: Callable[..., Any]) -> dict[str, Hyperparameter]:
    """Return the named parameters of `function(ensemble, k, ...)` after the first two, except `seed`."""
    parameters = list(get_signature(function).parameters.values())[2:]
    return {
        parameter.name: Hyperparameter(parameter.default, _resolve_annotation(parameter))
        for parameter in parameters
        if parameter.name != "seed"
        and parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    }


def _resolve_annotation(parameter: inspect.Parameter) -> Any:
    """Return the annotation of `parameter`, or `Any` if it is absent or cannot be evaluated."""
    annotation = parameter.annotation
    if annotation is parameter.empty or isinstance(annotation, str) or _has_forward_reference(annotation):
        return Any
    return annotation


def _has_forward_reference(annotation: Any) -> bool:
    """Return whether `annotation` or one of its type arguments is an undefined name."""
    return isinstance(annotation, ForwardRef) or any(map(_has_forward_reference, get_args(annotation)))


def format_hyperparameter(name: str, parameter: Hyperparameter) -> str:
    """Format the default and the other choices, as in ``linkage=average (or single, complete)``."""
    choices = get_args(parameter.annotation) if get_origin(parameter.annotation) is Literal else ()
    alternatives = ", ".join(str(choice) for choice in choices if choice != parameter.default)
    text = name if parameter.default is REQUIRED else f"{name}={parameter.default}"
    return f"{text} (or {alternatives})" if alternatives else text


def validate_hyperparameters(
    method_name: str, declared: Mapping[str, Hyperparameter], provided: Mapping[str, Any]
) -> dict[str, Any]:
    """Return `provided` with the defaults of `declared` filled in.

    Raises
    ------
    InputError
        With one line for each problem. Its `parameter` and `value` are those of the first problem.
    """
    values = {name: parameter.default for name, parameter in declared.items()}
    errors = [
        InputError(f"{method_name} needs a value for {name!r}.", parameter=name)
        for name, default in values.items()
        if default is REQUIRED and name not in provided
    ]
    for name, value in provided.items():
        if name not in declared:
            message = f"{method_name} has no parameter {name!r}. {suggest_choice(str(name), declared)}"
            errors.append(InputError(message, parameter=name, value=value))
        elif value is not declared[name].default:  # a default needs no validation, which imports pydantic
            try:
                with translate_errors(_HYPERPARAMETER_FRONT):
                    values[name] = validate_value(name, value, declared[name].annotation)
            except InputError as error:
                error.add_prefix(f"{method_name}: ")
                errors.append(error)
    if errors:
        all_messages = Message.join("\n", [error.message for error in errors])
        raise InputError(all_messages, parameter=errors[0].parameter, value=errors[0].value)
    return values
