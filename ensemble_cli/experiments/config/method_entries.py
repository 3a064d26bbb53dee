"""The entries of a config's `methods`. Each expands to a MethodSpec for every variant and tuned setting.

A variant is one combination of the hyperparameters that an entry gives as lists, and has a column in tables.
A setting is one point of the grid under `tune`; the settings of a variant share its column.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.config.document import add_default_name
from ensemble_cli.experiments.config.ensemble_spec import EnsembleSpec, read_ensemble_overrides
from ensemble_cli.experiments.config.method_resolution import (
    check_consensus_signature,
    resolve_implementation,
    validate_method_parameters,
)
from ensemble_cli.experiments.config.method_spec import BASE_METHOD, MethodSpec
from ensemble_cli.experiments.config.validator import ConfigNode, ConfigValidator
from ensemble_cli.experiments.plugins.callable_code import format_reference
from ensemble_cli.experiments.plugins.command import EXAMPLE_COMMAND
from ensemble_cli.experiments.plugins.python_code import UserCode
from ensemble_cli.experiments.store.results import MethodInfo

# Checked before expansion, because a product of lists grows exponentially.
MAX_METHODS = 1_000
# Empirical. Stricter than difflib's 0.6, because any other key may well be a hyperparameter.
_MISSPELLING_CUTOFF = 0.75

_CODE_KEYS = ("function", "estimator", "command")
# Every other key of an entry is a hyperparameter.
_RESERVED_KEYS = ("name", "label", "tune", "per_dataset", "ensemble", *_CODE_KEYS)

type _Parameters = dict[str, Any]
# `validate_method_parameters` for one method: (parameters, is_complete) -> the values to store.
type _ParameterValidator = Callable[[_Parameters, bool], _Parameters]


class MethodList(NamedTuple):
    """The expanded `methods` of a config."""

    specs: list[MethodSpec]
    is_complete: bool  # False if an entry was invalid, and references to methods cannot be checked


def read_methods(
    validator: ConfigValidator,
    node: ConfigNode,
    ensemble_spec: EnsembleSpec,
    dataset_names: list[str],
    config_directory: Path,
) -> MethodList:
    """Read `methods`, import the code that they name, and expand their variants and settings."""
    entries = [_MethodEntry(validator, item, dataset_names) for item in validator.read_list(node, "methods")]
    if sum(entry.n_combinations for entry in entries) > MAX_METHODS:
        message = f"a config may have {MAX_METHODS:,} methods at most, variants and tuned settings included."
        validator.add_problem(node.line, message)
        return MethodList([], is_complete=False)
    label_counts = Counter(label for entry in entries for label, _ in entry.list_variants())
    specs_by_entry = [entry.expand_specs(ensemble_spec, label_counts, config_directory) for entry in entries]
    labels_with_lines = []
    for entry, specs in zip(entries, specs_by_entry, strict=True):
        labels = [*dict.fromkeys(spec.info.tuned_label for spec in specs), *(spec.label for spec in specs)]
        labels_with_lines += [(label, entry.line) for label in labels]
    validator.check_distinct(labels_with_lines, "the method", advice="Keep one, or give each a `label`.")
    return MethodList(
        list(itertools.chain(*specs_by_entry)), is_complete=bool(entries) and all(specs_by_entry)
    )


class _MethodEntry:
    """One entry of `methods`: a name, or a mapping."""

    def __init__(self, validator: ConfigValidator, node: ConfigNode, dataset_names: list[str]) -> None:
        self.line = node.line
        self._validator = validator
        self._dataset_names = dataset_names
        self._nodes = add_default_name(node.value) if isinstance(node.value, dict) else {"name": node}
        self._name = validator.read_text(self._nodes["name"], "name") if "name" in self._nodes else ""
        self._label = (
            validator.read_text(self._nodes["label"], "label") if "label" in self._nodes else self._name
        )
        self._variant_values = {
            key: validator.read_list(item, key) if isinstance(item.value, list) else [item]
            for key, item in self._nodes.items()
            if key not in _RESERVED_KEYS
        }
        self._grid = self._read_grid()
        self._per_dataset = self._read_per_dataset()

    def _read_grid(self) -> dict[str, list[ConfigNode]]:
        """Read `tune`: the values of each tuned hyperparameter."""
        validator = self._validator
        grid: dict[str, list[ConfigNode]] = {}
        for key, node in self._read_optional_mapping("tune", "{alpha: [0.7, 0.9]}").items():
            if not isinstance(node.value, list):
                validator.add_problem(node.line, f"to be tuned, `{key}` needs a list of values, got {node}.")
                grid[key] = []
                continue
            if key in self._variant_values:
                validator.add_problem(self._nodes[key].line, f"`{key}` is both given and tuned. Keep one.")
            grid[key] = validator.read_list(node, key)
            values_with_lines = [(_format_grid_value(item), item.line) for item in grid[key]]
            validator.check_distinct(values_with_lines, f"in the grid of `{key}`, the value")
        return grid

    def _read_per_dataset(self) -> dict[str, dict[str, ConfigNode]]:
        """Read `per_dataset`: the overrides of hyperparameters for each dataset."""
        validator = self._validator
        overrides = {}
        for dataset, node in self._read_optional_mapping("per_dataset", "{iris: {eta: 0.95}}").items():
            validator.check_reference(dataset, node.line, "per_dataset", "dataset", self._dataset_names)
            overrides[dataset] = validator.read_mapping(node, f"{dataset!r} under `per_dataset`")
            for key in sorted(overrides[dataset].keys() & self._grid.keys()):
                validator.add_problem(node.line, f"`{key}` is both tuned and given for {dataset}. Keep one.")
        return overrides

    def _read_optional_mapping(self, key: str, example: str) -> dict[str, ConfigNode]:
        """Read a key that, if present, must hold a non-empty mapping."""
        if (node := self._nodes.get(key)) is None:
            return {}
        if isinstance(node.value, dict) and node.value:
            return node.value
        self._validator.add_invalid_value(node, key, f"a mapping such as {example}")
        return {}

    @property
    def _all_values(self) -> dict[str, list[ConfigNode]]:
        """The values of each hyperparameter, whether given or tuned."""
        return self._variant_values | self._grid

    @property
    def n_combinations(self) -> int:
        """The number of specs to which it expands. An invalid empty list counts as one value."""
        return math.prod(len(values) or 1 for values in self._all_values.values())

    def list_variants(self) -> list[tuple[str, _Parameters]]:
        """Return the label and the hyperparameters of each variant."""
        varied_keys = [key for key in self._variant_values if isinstance(self._nodes[key].value, list)]
        return [
            (_format_label(self._label, {key: parameters[key] for key in varied_keys}), parameters)
            for parameters in _list_combinations(self._variant_values)
        ]

    def expand_specs(
        self, ensemble_spec: EnsembleSpec, label_counts: Counter[str], config_directory: Path
    ) -> list[MethodSpec]:
        """Return a spec for each variant and setting, or none if the entry is invalid.

        `label_counts` counts the variants' labels in the whole config. A repeated one is disambiguated.
        """
        if not (template := self._build_template(ensemble_spec, config_directory)):
            return []
        loading = template.code.load() if isinstance(template.code, UserCode) else nullcontext()
        with self._validator.collect_errors(self.line), loading as implementation:
            if implementation is not None and not template.is_clusterer:
                check_consensus_signature(template.name, implementation)
            validate = partial(validate_method_parameters, template, implementation)
            if not self._check_each_value(validate):
                return []
            infos: list[MethodInfo] = []
            for heading, parameters in self.list_variants():
                if label_counts[heading] > 1:
                    suffixes = ["tuned"] if self._grid else []
                    heading = _format_label(heading, parameters | template.info.ensemble_overrides, suffixes)
                self._validator.read_text(ConfigNode(heading, self.line, heading), "label")
                infos += self._iter_settings(template.info, heading, parameters, validate)
            return [replace(template, info=info) for info in infos]
        return []

    def _build_template(self, shared_spec: EnsembleSpec, config_directory: Path) -> MethodSpec | None:
        """Return the entry's spec without hyperparameters, or None if it is invalid."""
        validator = self._validator
        code_keys = [key for key in _CODE_KEYS if key in self._nodes]
        if len(code_keys) > 1 or "name" not in self._nodes:
            validator.add_problem(
                self.line,
                "a method needs a `name`, and at most one of `function`, `estimator` and `command`: "
                "{name: lwea, theta: 0.4} or {name: mine, function: 'mine.py:consensus'}.",
            )
            return None
        source = self._read_code_field(code_keys[0]) if code_keys else None
        code_fields = {key: source if key == "command" else format_reference(source) for key in code_keys}
        ensemble_node = self._nodes.get("ensemble", ConfigNode({}))
        ensemble_spec, overrides = read_ensemble_overrides(
            validator, ensemble_node, shared_spec, config_directory
        )
        if not all([self._name, self._label, *code_fields.values()]):
            return None
        info = MethodInfo(
            label=self._name,
            name=self._name,
            parameters={},
            is_ranked=self._name != BASE_METHOD,
            ensemble_overrides=overrides,
            is_command="command" in code_keys,
        )
        advice = "" if code_keys else _suggest_reserved_key(self._variant_values, _CODE_KEYS)
        with validator.collect_errors(self.line, advice=advice):
            spec = MethodSpec(info, ensemble_spec, entry_fields=code_fields)
            spec = resolve_implementation(spec, source, config_directory)
            if spec.prefers_features and spec.overrides_generation:
                raise InputError(
                    f"{self._name} takes no shared ensemble, so its `ensemble` may give only `scaling`."
                )
            grid = {key: [item.to_python() for item in values] for key, values in self._grid.items()}
            return replace(spec, entry_fields=code_fields | {"tune": grid}) if grid else spec
        return None

    def _read_code_field(self, key: str) -> Any:
        """Read `function`, `estimator` or `command`. The placeholder is empty."""
        node = self._nodes[key]
        if key != "command":
            return self._validator.read_code(node, key)
        arguments = list(map(_get_command_argument, node.value)) if isinstance(node.value, list) else []
        if arguments and all(argument and "\0" not in argument for argument in arguments):
            return arguments
        message = f"`command` must be a list of arguments, never a shell line: {EXAMPLE_COMMAND}."
        self._validator.add_problem(node.line, message)
        return []

    def _check_each_value(self, validate: _ParameterValidator) -> bool:
        """Return whether all values are valid. Each is checked alone, to be reported once and at its line."""
        values = [(key, node) for key, nodes in self._all_values.items() for node in nodes]
        values += [item for overrides in self._per_dataset.values() for item in overrides.items()]
        n_valid = 0
        for key, node in values:
            advice = _suggest_reserved_key([key], _RESERVED_KEYS) if key in self._variant_values else ""
            with self._validator.collect_errors(node.line, advice=advice):
                validate({key: node.to_python()}, False)
                n_valid += 1
        return n_valid == len(values) and all(self._all_values.values())

    def _iter_settings(
        self, template: MethodInfo, heading: str, parameters: _Parameters, validate: _ParameterValidator
    ) -> Iterator[MethodInfo]:
        """Yield the settings of one variant: a single one, unless it is tuned."""
        # A required hyperparameter may be given under `per_dataset` alone, if that covers every dataset.
        must_be_complete = not set(self._dataset_names) <= self._per_dataset.keys()
        for setting in _list_combinations(self._grid):
            per_dataset = {}
            for dataset, overrides in self._per_dataset.items():
                validated = validate(parameters | setting | ConfigNode(overrides).to_python(), True)
                per_dataset[dataset] = {key: validated[key] for key in overrides}
            yield replace(
                template,
                label=_format_label(heading, setting, brackets="[]"),
                parameters=validate(parameters | setting, must_be_complete),
                tuned_label=heading if self._grid else None,
                setting=setting,
                per_dataset=per_dataset,
            )


def _get_command_argument(node: ConfigNode) -> str:
    """Return an item of `command` as written. YAML reads {input} without quotes as a mapping."""
    if isinstance(node.value, dict) and len(node.value) == 1:
        return f"{{{next(iter(node.value))}}}"
    return node.text or ""


def _format_grid_value(node: ConfigNode) -> str:
    """Return a text by which grid values are compared, so that 1 equals 1.0 but not true."""
    return str(float(node.value) if type(node.value) is int else node.to_python())


def _format_label(
    label: str, parameters: _Parameters, suffixes: Iterable[str] = (), brackets: str = "()"
) -> str:
    """Return a label such as "lwea(theta=0.4, tuned)", or `label` if there is nothing to add."""
    parts = [*(f"{name}={value}" for name, value in parameters.items()), *suffixes]
    return f"{label}{brackets[0]}{', '.join(parts)}{brackets[1]}" if parts else label


def _suggest_reserved_key(keys: Iterable[str], reserved_keys: Collection[str]) -> str:
    """Return advice to append to a problem if one of `keys` looks like a misspelt reserved key."""
    for key in keys:
        if matches := get_close_matches(key.lower(), reserved_keys, n=1, cutoff=_MISSPELLING_CUTOFF):
            return f" {key!r} is read as a hyperparameter. Did you mean {matches[0]!r}?"
    return ""


def _list_combinations(nodes_by_key: dict[str, list[ConfigNode]]) -> list[_Parameters]:
    """Return the Cartesian product of the values, each combination as a dict."""
    value_lists = [[node.to_python() for node in nodes] for nodes in nodes_by_key.values()]
    return [dict(zip(nodes_by_key, values, strict=True)) for values in itertools.product(*value_lists)]
