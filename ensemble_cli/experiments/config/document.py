"""Conversion of YAML text or Python values to a tree of `ConfigNode`, within limits on its size."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import yaml

from ensemble_cli.experiments.config.validator import ConfigError, ConfigNode, ConfigValidator, PythonObject
from ensemble_cli.experiments.plugins.callable_code import get_default_name

# These limits are far above any real config. They bound the time and memory that a malformed one can take.
MAX_CONFIG_BYTES = 200_000
MAX_VALUES = 50_000  # after aliases are expanded
MAX_DEPTH = 20
# A long string counts as several values, so that many aliases of it cannot fill the memory.
_CHARACTERS_PER_VALUE = 20

# The paths, as keys without list indices, of the entries that may hold code as an object.
_CODE_ENTRY_PATHS = [
    ("methods",),
    ("metrics",),
    ("ensemble", "generators"),
    ("methods", "ensemble", "generators"),
]
_CODE_PATHS = {(*path, key) for path in _CODE_ENTRY_PATHS for key in ("function", "estimator")}
_DATA_PATHS = {("datasets", "X"), ("datasets", "y")}

_NO_TAG = "?"
_MERGE_KEY = "<<"
_INTEGER_PATTERN = re.compile(r"[-+]?[0-9][0-9_]{0,40}")
_FLOAT_PATTERN = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_VALUE_BY_KEYWORD: dict[str, bool | None] = {
    **dict.fromkeys(["true", "yes", "on"], True),
    **dict.fromkeys(["false", "no", "off"], False),
    **dict.fromkeys(["null", "~", ""], None),
}


def parse_yaml(source: bytes, validator: ConfigValidator) -> ConfigNode:
    """Parse a YAML document. Raise a ConfigError if it is malformed or exceeds a limit."""
    if len(source) > MAX_CONFIG_BYTES:
        message = f"a config may have {MAX_CONFIG_BYTES:,} bytes at most. Is this the right file?"
        raise validator.build_fatal_error(None, message)
    try:
        root = yaml.compose(source, _UntypedLoader)
    except yaml.MarkedYAMLError as error:
        raise _build_syntax_error(error, validator) from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        cause = str(error).splitlines()[0]
        raise validator.build_fatal_error(
            None, f"this is not UTF-8 text ({cause}). Save it as UTF-8."
        ) from None
    except RecursionError:
        raise validator.build_fatal_error(None, f"values may be nested {MAX_DEPTH} deep at most.") from None
    return ConfigNode({}) if root is None else _TreeBuilder(validator).convert_yaml(root, depth=0)


def convert_python_value(value: Any, validator: ConfigValidator) -> ConfigNode:
    """Convert a config, or a part of one, that is given as Python or NumPy values."""
    return _TreeBuilder(validator).convert_python(value, depth=0)


def add_default_name(nodes: dict[str, ConfigNode]) -> dict[str, ConfigNode]:
    """Return an entry with the name of the function or estimator that it holds, unless it has a `name`."""
    for node in nodes.values():
        if isinstance(node.value, PythonObject) and (name := get_default_name(node.value.content)):
            return {"name": ConfigNode(name, node.line, name)} | nodes
    return nodes


class _UntypedLoader(yaml.BaseLoader):
    """A loader that leaves scalars to `_parse_scalar`: PyYAML reads 1e-4 as a string and 010 as 8."""

    def resolve(self, *_: Any) -> str:  # type: ignore[override]
        return _NO_TAG


def _parse_scalar(text: str) -> Any:
    """Convert an unquoted scalar to a decimal integer, a finite float, a boolean or None, if it is one."""
    if _INTEGER_PATTERN.fullmatch(text):
        return int(text.replace("_", ""))
    if _FLOAT_PATTERN.fullmatch(text):
        return float(text) if math.isfinite(float(text)) else text
    return _VALUE_BY_KEYWORD.get(text.lower(), text)


def _build_syntax_error(error: yaml.MarkedYAMLError, validator: ConfigValidator) -> ConfigError:
    """Restate PyYAML's error in one line."""
    mark = error.problem_mark or error.context_mark
    cause = ", ".join(filter(None, [error.context, error.problem]))
    if error.context_mark and mark and error.context_mark.line != mark.line:
        cause += f" (begun on line {error.context_mark.line + 1})"
    if "'\\t'" in cause:  # PyYAML has no error type for this
        cause = "it has a tab where only spaces are allowed. Replace the tab with spaces"
    return validator.build_fatal_error(mark.line + 1 if mark else None, f"this is not valid YAML: {cause}.")


class _TreeBuilder:
    """The recursive conversion of one document, with a count of its values."""

    def __init__(self, validator: ConfigValidator) -> None:
        self._validator = validator
        self._n_values = 0

    def convert_yaml(self, node: yaml.Node, depth: int) -> ConfigNode:
        """Convert a PyYAML node, expanding its aliases."""
        line = node.start_mark.line + 1
        self._count_value(line, depth, len(node.value) if isinstance(node, yaml.ScalarNode) else 0)
        if node.tag != _NO_TAG:
            tag = node.tag.replace("tag:yaml.org,2002:", "!!")
            self._validator.add_problem(line, f"tags such as {tag!r} are not allowed. Write the plain value.")
        if isinstance(node, yaml.ScalarNode):
            is_quoted = bool(node.style)
            return ConfigNode(node.value if is_quoted else _parse_scalar(node.value), line, node.value)
        if isinstance(node, yaml.SequenceNode):
            return ConfigNode([self.convert_yaml(item, depth + 1) for item in node.value], line)
        return ConfigNode(self._convert_yaml_mapping(node, depth), line)

    def _convert_yaml_mapping(self, node: yaml.Node, depth: int) -> dict[str, ConfigNode]:
        """Convert the pairs of a mapping, and apply its merge key. Each value gets the line of its key."""
        fields: dict[str, ConfigNode] = {}
        for key_node, value_node in node.value:
            key = self.convert_yaml(key_node, depth + 1)
            if key.text is None:
                self._validator.add_problem(key.line, f"a key must be a string, got {key}.")
            elif key.text in fields:
                message = f"{key.text!r} is given twice, first on line {fields[key.text].line}. Keep one."
                self._validator.add_problem(key.line, message)
            else:
                fields[key.text] = replace(self.convert_yaml(value_node, depth + 1), line=key.line)
        if _MERGE_KEY in fields and isinstance(fields[_MERGE_KEY].value, dict):
            return fields.pop(_MERGE_KEY).value | fields
        return fields

    def convert_python(self, value: Any, depth: int, path: tuple[str, ...] = ()) -> ConfigNode:
        """Convert the Python value under the keys `path`. Paths and non-finite floats become strings."""
        self._count_value(None, depth)
        is_estimator = hasattr(value, "fit_predict")
        is_code = is_estimator or callable(value)
        if path in _DATA_PATHS or (is_code and path in _CODE_PATHS):
            return ConfigNode(PythonObject(value))
        if is_code and path in _CODE_ENTRY_PATHS:
            return ConfigNode({"estimator" if is_estimator else "function": ConfigNode(PythonObject(value))})
        if path == ("datasets",) and getattr(value, "ndim", 0) > 1:
            message = "data is given as a mapping: {'name': 'mine', 'X': features, 'y': ground_truth}."
            raise self._validator.build_fatal_error(None, message)
        if hasattr(value, "tolist") and not is_code:
            value = value.tolist()
        if isinstance(value, Mapping):
            return ConfigNode(
                {
                    str(key): self.convert_python(item, depth + 1, (*path, str(key)))
                    for key, item in value.items()
                }
            )
        if isinstance(value, list | tuple | range):
            return ConfigNode([self.convert_python(item, depth + 1, path) for item in value])
        if isinstance(value, PathLike) or (isinstance(value, float) and not math.isfinite(value)):
            value = str(value)
        if not isinstance(value, str | int | float | None):
            message = f"a config holds strings, numbers, lists and mappings, not {value!r}."
            if path[:1] == ("methods",) and len(path) > 1:
                message += " To pass it to a function, bind it with functools.partial."
            self._validator.add_problem(None, message)
        return ConfigNode(value, None, "" if value is None else str(value))

    def _count_value(self, line: int | None, depth: int, n_characters: int = 0) -> None:
        """Count one value, and raise a ConfigError beyond `MAX_VALUES` or `MAX_DEPTH`."""
        self._n_values += 1 + n_characters // _CHARACTERS_PER_VALUE
        if self._n_values > MAX_VALUES or depth > MAX_DEPTH:
            raise self._validator.build_fatal_error(
                line,
                f"with its aliases expanded, a config may have at most {MAX_VALUES:,} values, "
                f"nested {MAX_DEPTH} deep.",
            )
