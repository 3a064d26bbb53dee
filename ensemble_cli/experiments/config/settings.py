"""An experiment's config, validated in full before any work starts."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from annotated_types import Gt, Lt

from ensemble_cli.datasets.catalogue import CATALOGUE
from ensemble_cli.errors import InputError
from ensemble_cli.experiments.config.dataset_entries import DatasetEntry, read_dataset_entry
from ensemble_cli.experiments.config.document import (
    MAX_CONFIG_BYTES,
    add_default_name,
    convert_python_value,
    parse_yaml,
)
from ensemble_cli.experiments.config.ensemble_spec import EnsembleSpec, read_ensemble_spec
from ensemble_cli.experiments.config.method_entries import MethodList, read_methods
from ensemble_cli.experiments.config.method_spec import BASE_METHOD, MethodSpec
from ensemble_cli.experiments.config.validator import ConfigNode, ConfigValidator
from ensemble_cli.experiments.plugins.metric import CustomMetric
from ensemble_cli.experiments.store.results import RUN_COLUMNS, SWEEPS
from ensemble_cli.experiments.store.schema import METRIC_SCHEMA
from ensemble_cli.messages import Parameter
from ensemble_cli.metrics.scorer import METRICS
from ensemble_cli.resources import CONFIG_DIRECTORY
from ensemble_cli.text import suggest_choice

type ConfigSource = str | PathLike[str] | Mapping[str, Any]

# The plan and the run journal are held in memory.
MAX_RUNS = 1_000_000
# The largest int64.
MAX_SEED = 2**63 - 1
# Two classes need a third row to be scored.
MIN_ROWS = 3
# These three only reject absurd values.
MAX_ROWS = 10**9
MAX_TIME_LIMIT = 10**8
MAX_DESCRIPTION_LENGTH = 2000

_DEFAULTS = {
    "description": "",
    "seed": 0,
    "repeats": 20,
    "datasets": [],
    "scaling": "zscore",
    "ensemble": {},
    "methods": [],
    "headings": {},
    "metrics": ["nmi", "ari"],
    "test": "t",
    "correction": "none",
    "alpha": 0.05,
    "time_limit": 4 * 3600,
}
_KEYS = ["name", "reference", "rows", *_DEFAULTS]
_SignificanceLevel = Annotated[float, Gt(0), Lt(1)]
_TimeLimit = Annotated[float, Gt(0), Lt(MAX_TIME_LIMIT)]


class SweepPoint(NamedTuple):
    """One value of each swept quantity."""

    ensemble_size: int
    random_fraction: float = 0.0
    n_rows: int | None = None  # None means all rows


@dataclass(frozen=True)
class Config:
    """A validated config. Attributes that are named after a key hold its value."""

    name: str
    description: str
    seed: int
    repeats: int
    datasets: list[DatasetEntry]
    row_counts: list[int]  # the key `rows`: the numbers of rows to sweep
    ensemble: EnsembleSpec
    methods: list[MethodSpec]
    metrics: list[str]
    custom_metrics: dict[str, CustomMetric]
    reference: str | None
    headings: dict[str, str]  # what tables and figures show in place of a name
    test: str
    correction: str
    alpha: float
    time_limit: float  # seconds
    directory: Path  # the base of the config's relative paths

    def to_dict(self) -> dict[str, Any]:
        """Return an equivalent config of JSON values, with every default filled in."""
        custom_metric_entries = {
            name: {"name": name, **METRIC_SCHEMA.serialize(metric.info)}
            for name, metric in self.custom_metrics.items()
        }
        method_entries = {method.heading: method.to_config() for method in self.methods}
        fields = {
            "name": self.name,
            "description": self.description,
            "seed": self.seed,
            "repeats": self.repeats,
            "datasets": [entry.fields for entry in self.datasets],
            "rows": self.row_counts,
            "ensemble": self.ensemble.to_config(
                is_generated=not all(entry.pool_path for entry in self.datasets)
            ),
            "methods": list(method_entries.values()),
            "metrics": [custom_metric_entries.get(name, name) for name in self.metrics],
            "reference": self.reference,
            "headings": self.headings,
            "test": self.test,
            "correction": self.correction,
            "alpha": self.alpha,
            "time_limit": self.time_limit,
            "scaling": self.ensemble.scaling,
        }
        return {key: value for key, value in fields.items() if value not in ([], {})}

    def list_sweep_points(self, n_dataset_rows: float = math.inf) -> list[SweepPoint]:
        """Return the points for a dataset of that size. The other sweeps use the largest ensemble."""
        points = [SweepPoint(size) for size in self.ensemble.sizes]
        if points:  # an invalid config has none
            size = self.ensemble.sizes[-1]
            points += [SweepPoint(size, random_fraction=value) for value in self.ensemble.random_fractions]
            points += [SweepPoint(size, n_rows=value) for value in self.row_counts if value < n_dataset_rows]
        return points

    def check_run_count(self, n_repeats: int) -> None:
        """Raise an InputError if `n_repeats` repeats would exceed `MAX_RUNS`."""
        n_runs = len(self.datasets) * len(self.list_sweep_points()) * len(self.methods) * n_repeats
        if n_runs > MAX_RUNS:
            raise InputError(
                t"this makes {n_runs:,} runs, and an experiment may have {MAX_RUNS:,} at most. "
                t"Lower {Parameter('repeats')}, or split it into several experiments.",
                parameter="repeats",
                value=n_repeats,
            )


def read_config(source: ConfigSource, data_dir: Path | None = None) -> Config:
    """Read a config from a path, the name of a shipped config, or a dict, and import the code that it names.

    The CSV files in `data_dir` are datasets that the config may give by name alone.
    """
    supplied_names = sorted(file.stem for file in data_dir.glob("*.csv")) if data_dir else []
    known_datasets = [*CATALOGUE, *supplied_names]
    if isinstance(source, Mapping):
        validator = ConfigValidator("the config")
        root = convert_python_value(source, validator)
        return _build_config(validator, root, "experiment", Path.cwd(), known_datasets)
    path = _find_config_file(source)
    validator = ConfigValidator(str(source))
    with path.open("rb") as file:
        root = parse_yaml(file.read(MAX_CONFIG_BYTES + 1), validator)
    return _build_config(validator, root, path.stem, path.absolute().parent, known_datasets)


def _find_config_file(source: str | PathLike[str]) -> Path:
    """Return `source` if it is a file, or else the shipped config of that name."""
    path = Path(source)
    if path.exists() and not path.is_dir():  # a pipe is no regular file
        return path
    shipped_configs = {file.stem: file for file in sorted(CONFIG_DIRECTORY.glob("*.yaml"))}
    if str(source) in shipped_configs:
        return shipped_configs[str(source)]
    advice = suggest_choice(path.stem, shipped_configs)
    raise InputError(f"{source} is neither a config file nor the name of a shipped config. {advice}")


def _build_config(
    validator: ConfigValidator,
    root: ConfigNode,
    default_name: str,
    directory: Path,
    known_datasets: Collection[str],
) -> Config:
    """Validate the tree `root`. Raise a ConfigError that lists all of its problems."""
    if not isinstance(root.value, dict):
        message = f"a config is a mapping with `datasets` and `methods`, got {root}."
        raise validator.build_fatal_error(root.line, message)
    defaults = convert_python_value({"name": default_name, **_DEFAULTS}, validator).value
    nodes = defaults | validator.read_mapping(root, "a config", _KEYS)

    datasets = _read_datasets(validator, nodes["datasets"], directory, known_datasets)
    dataset_names = [entry.name for entry in datasets]
    ensemble_spec = read_ensemble_spec(validator, nodes["ensemble"], nodes["scaling"], directory)
    methods = read_methods(validator, nodes["methods"], ensemble_spec, dataset_names, directory)
    reference = _read_reference(validator, nodes.get("reference"), methods)
    metrics, custom_metrics = _read_metrics(validator, nodes["metrics"], directory)
    all_names = [*(method.heading for method in methods.specs), *dataset_names, *metrics]

    config = Config(
        name=validator.read_text(nodes["name"], "name"),
        description=_read_description(validator, nodes["description"]),
        seed=validator.read_int(nodes["seed"], "seed", 0, MAX_SEED),
        repeats=validator.read_int(nodes["repeats"], "repeats", 1, MAX_RUNS),
        datasets=datasets,
        row_counts=validator.read_distinct_ints(nodes["rows"], "rows", MIN_ROWS, MAX_ROWS)
        if "rows" in nodes
        else [],
        ensemble=ensemble_spec,
        methods=methods.specs,
        metrics=metrics,
        custom_metrics=custom_metrics,
        reference=reference,
        headings=_read_headings(validator, nodes["headings"], all_names if methods.is_complete else None),
        test=validator.read_choice(nodes["test"], "test", ["t", "wilcoxon"]),
        correction=validator.read_choice(nodes["correction"], "correction", ["none", "holm"]),
        alpha=validator.read_scalar(nodes["alpha"], "alpha", _SignificanceLevel, placeholder=0.0),
        time_limit=validator.read_scalar(nodes["time_limit"], "time_limit", _TimeLimit, placeholder=0.0),
        directory=directory,
    )
    with validator.collect_errors(nodes["repeats"].line):
        config.check_run_count(config.repeats)
    validator.raise_if_invalid()
    return config


def _read_datasets(
    validator: ConfigValidator, node: ConfigNode, directory: Path, known_datasets: Collection[str]
) -> list[DatasetEntry]:
    """Read `datasets`, whose names must be distinct."""
    items = validator.read_list(node, "datasets")
    entries = [read_dataset_entry(validator, item, directory, known_datasets) for item in items]
    names_with_lines = [(entry.name, item.line) for entry, item in zip(entries, items, strict=True)]
    validator.check_distinct(names_with_lines, "the dataset")
    return entries


def _read_description(validator: ConfigValidator, node: ConfigNode) -> str:
    """Read `description`, which may be empty, as one line."""
    if text := " ".join((node.text or "").split()):
        return validator.read_text(ConfigNode(text, node.line, text), "description", MAX_DESCRIPTION_LENGTH)
    return ""


def _read_reference(validator: ConfigValidator, node: ConfigNode | None, methods: MethodList) -> str | None:
    """Read `reference`. The default is the first method other than the mean base clustering."""
    headings = [method.heading for method in methods.specs if method.name != BASE_METHOD]
    if node is None or not methods.is_complete:
        return headings[0] if headings else None
    if reference := validator.read_text(node, "reference"):
        validator.check_reference(reference, node.line, "reference", "method", headings)
    return reference


def _read_headings(
    validator: ConfigValidator, node: ConfigNode, valid_names: list[str] | None
) -> dict[str, str]:
    """Read `headings`. Its keys are checked against `valid_names`, if those are known."""
    headings = {}
    for name, item in validator.read_mapping(node, "`headings`").items():
        if valid_names:
            validator.check_reference(name, item.line, "headings", "method, dataset or metric", valid_names)
        headings[name] = validator.read_text(item, "headings")
        if headings[name].count("$") % 2:
            message = f"the heading of {name} has an unpaired $. Enclose mathematics in a pair."
            validator.add_problem(item.line, message)
    return headings


def _read_metrics(
    validator: ConfigValidator, node: ConfigNode, directory: Path
) -> tuple[list[str], dict[str, CustomMetric]]:
    """Read `metrics`. Return all their names, and the user-defined ones by name."""
    names_with_lines = []
    custom_metrics = {}
    for item in validator.read_list(node, "metrics"):
        if isinstance(item.value, dict):
            name, metric = _read_custom_metric(validator, item, directory)
            if metric:
                custom_metrics[name] = metric
        else:
            name = validator.read_choice(item, "metrics", METRICS)
        names_with_lines.append((name, item.line))
    validator.check_distinct(names_with_lines, "the metric")
    return [name for name, _ in names_with_lines], custom_metrics


def _read_custom_metric(
    validator: ConfigValidator, node: ConfigNode, directory: Path
) -> tuple[str, CustomMetric | None]:
    """Read a user-defined metric. Return its name and, if it is valid, the metric."""
    nodes = add_default_name(
        validator.read_mapping(node, "a metric", ["name", "function", "lower_is_better"])
    )
    if not {"name", "function"} <= nodes.keys():
        message = "a user-defined metric is written {name: mine, function: 'mine.py:score'}."
        validator.add_problem(node.line, message)
        return "", None
    name = validator.read_text(nodes["name"], "name")
    source = validator.read_code(nodes["function"], "function")
    direction_node = nodes.get("lower_is_better", ConfigNode(False))
    lower_is_better = validator.read_scalar(direction_node, "lower_is_better", bool, placeholder=False)
    if name in [*METRICS, *RUN_COLUMNS, *SWEEPS, "flags", "error"]:
        message = f"{name!r} is taken, by a built-in metric or a column. Choose another `name`."
        validator.add_problem(node.line, message)
    elif name and source != "":
        with validator.collect_errors(node.line, subject=name):
            return name, CustomMetric.from_source(source, directory, lower_is_better=lower_is_better)
    return name, None
