"""Validation of parameter values by pydantic, for options, config keys, keywords and hyperparameters.

Validation is strict: True is not 1, "3" is not 3, and NaN is not a number. NumPy scalars count as Python's.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from pydantic_core import SchemaValidator, ValidationError, core_schema

from ensemble_cli.errors import InputError
from ensemble_cli.text import suggest_choice

_TYPE_DESCRIPTIONS = {"int": "an integer", "float": "a number", "bool": "true or false", "str": "a string"}
_BOUND_OPERATORS = {"gt": ">", "ge": ">=", "lt": "<", "le": "<="}


def validate_value(name: str, value: Any, annotation: Any) -> Any:
    """Return `value` as the type `annotation`, or raise an InputError for the parameter `name`."""
    adapter = _get_type_adapter(annotation)
    return _apply_validator(name, value, adapter.validator, adapter.core_schema)


def validate_integer(name: str, value: Any, minimum: int, maximum: int | None = None) -> int:
    """Return `value` as an int from `minimum` to `maximum`, or raise an InputError."""
    schema = core_schema.int_schema(strict=True, ge=minimum, le=maximum)
    return _apply_validator(name, value, SchemaValidator(schema), schema)


def validate_choice(name: str, value: Any, choices: Iterable[str]) -> str:
    """Return `value` if it is among `choices`, or raise an InputError that suggests the closest one."""
    schema = core_schema.literal_schema(list(choices))
    return _apply_validator(name, value, SchemaValidator(schema), schema)


@cache
def _get_type_adapter(annotation: Any) -> Any:
    # Importing pydantic takes 0.1 s, which the two functions on pydantic_core spare most commands.
    from pydantic import ConfigDict, TypeAdapter

    config = ConfigDict(strict=True, allow_inf_nan=False, arbitrary_types_allowed=True)
    return TypeAdapter(annotation, config=config)


def _apply_validator(name: str, value: Any, validator: Any, schema: Mapping[str, Any]) -> Any:
    if getattr(value, "shape", None) == ():
        value = value.item()
    try:
        return validator.validate_python(value)
    except ValidationError as error:
        first_error = error.errors()[0]
    if schema["type"] == "literal" and isinstance(value, str):
        advice = suggest_choice(value, map(str, schema["expected"]))
        raise InputError.from_invalid_value(name, value, "a valid choice", advice)
    expected = _describe_schema(schema) or f"valid ({first_error['msg']})"
    raise InputError.from_invalid_value(name, value, expected)


def _describe_schema(schema: Mapping[str, Any]) -> str | None:
    """Describe the values of a scalar schema, such as "an integer >= 1". Return None for other schemas."""
    if schema["type"] == "literal":
        return f"one of {', '.join(map(repr, schema['expected']))}"
    if schema["type"] == "nullable":
        return _describe_schema(schema["schema"])
    if schema["type"] not in _TYPE_DESCRIPTIONS or {"min_length", "max_length", "pattern"} & schema.keys():
        return None
    bounds = [f"{operator} {schema[key]:,}" for key, operator in _BOUND_OPERATORS.items() if key in schema]
    return f"{_TYPE_DESCRIPTIONS[schema['type']]} {' and '.join(bounds)}".rstrip()
