"""The entries of a config's `datasets`."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ensemble_cli.datasets.catalogue import CATALOGUE
from ensemble_cli.experiments.config.validator import (
    MAX_PATH_LENGTH,
    ConfigNode,
    ConfigValidator,
    PythonObject,
)
from ensemble_cli.experiments.plugins.user_files import find_user_file
from ensemble_cli.io.line_ranges import parse_line_ranges
from ensemble_cli.messages import Front, Syntax
from ensemble_cli.text import suggest_choice

# Far above the ids of the UCI repository.
MAX_UCI_ID = 10**6

# The features and the ground truth themselves, in a config that is a dict.
_DATA_KEYS = ["X", "y"]
_SOURCE_KEYS = ["name", "uci", "path", *_DATA_KEYS, "label", "pool"]
# How to parse a file, and the roles of columns. They are named after the options of `ensemble cluster`.
_PARSING_KEYS = ["transpose", "header", "decimal", "sheet", "skip_lines", "keep_lines", "encoding"]
_READ_OPTION_KEYS = [*_PARSING_KEYS, "id_column", "ignore", "feature", "categorical"]
_KEYS = _SOURCE_KEYS + _READ_OPTION_KEYS
# Read options without a meaning for base clusterings.
_FEATURE_KEYS = {"decimal", "feature", "categorical"}
_SEPARATOR_BY_NAME = {"point": ".", "comma": ","}

# The keys that the reader's messages may advise: for a file, for `X`, and for a pool-only dataset.
_KEY_BY_PARAMETER = {key: key for key in _KEYS} | {"label_column": "label"}
DATASET_FRONT = Front(Syntax.CONFIG_KEY, _KEY_BY_PARAMETER)
IN_MEMORY_FRONT = Front(
    Syntax.CONFIG_KEY, {name: key for name, key in _KEY_BY_PARAMETER.items() if key not in _PARSING_KEYS}
)
STANDALONE_POOL_FRONT = Front(
    Syntax.CONFIG_KEY, {name: key for name, key in _KEY_BY_PARAMETER.items() if key not in _FEATURE_KEYS}
)


@dataclass(frozen=True)
class DatasetEntry:
    """A validated entry of `datasets`."""

    name: str
    fields: dict[str, Any]  # the entry as written, with its name filled in and placeholders for `data`
    path: Path | None = None
    pool_path: Path | None = None
    is_pool_only: bool = False  # there is no source of features
    data: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)  # `X` and `y`

    def __getstate__(self) -> dict[str, Any]:
        """Omit `data`: a worker receives each dataset separately, prepared and only if it needs it."""
        return vars(self) | {"data": {}}

    @property
    def label_column(self) -> str | None:
        """The column of the ground truth, if the entry names one."""
        return self.fields.get("label")

    @property
    def read_options(self) -> dict[str, Any]:
        """The entry's read options, as keywords of the reader."""
        options = {key: value for key, value in self.fields.items() if key in _READ_OPTION_KEYS}
        if "id_column" in options:
            options["ids"] = options.pop("id_column")
        if "decimal" in options:
            options["decimal"] = _SEPARATOR_BY_NAME[options["decimal"]]
        return options


def read_dataset_entry(
    validator: ConfigValidator, node: ConfigNode, config_directory: Path, known_names: Collection[str]
) -> DatasetEntry:
    """Read a name or a mapping. `known_names` are the datasets that need no `path` or `uci`."""
    nodes = (
        validator.read_mapping(node, "a dataset", _KEYS) if isinstance(node.value, dict) else {"name": node}
    )
    fields = {key: _read_field(validator, nodes[key], key) for key in _KEYS if key in nodes}
    if fields.get("transpose") is False:  # the default, so the entry equals one without it
        del fields["transpose"]
    files = {}
    for key in ("path", "pool"):
        if fields.get(key):
            with validator.collect_errors(nodes[key].line):
                files[key] = find_user_file(fields[key], config_directory, allow_directory=key == "path")

    file_stem = Path(fields.get("path") or fields.get("pool", "")).name.partition(".")[0]
    name = fields.get("name", file_stem)
    source_keys = {"uci", "path", "X", "pool"} & nodes.keys()
    if not name and "name" not in nodes:
        example = "{name: mine, path: mine.csv, label: class}"
        validator.add_problem(node.line, f"a dataset needs a `name`, as in {example}.")
    if len(feature_keys := [key for key in ("uci", "path", "X") if key in nodes]) > 1:
        validator.add_problem(
            node.line, f"{name} has both `{feature_keys[0]}` and `{feature_keys[1]}`. Keep one."
        )
    elif "y" in nodes and "X" not in nodes:
        validator.add_problem(
            node.line, f"{name} has `y` without `X`. For a file, name a column with `label`."
        )
    elif "X" in nodes and ("y" in nodes) == ("label" in nodes):
        validator.add_problem(
            node.line, f"{name} needs its ground truth either as `y` or as the column `label`."
        )
    elif name and not source_keys and name not in known_names:
        validator.add_problem(
            node.line,
            f"there is no dataset {name!r}. {suggest_choice(name, known_names)} "
            "For a file of your own, write {name: ..., path: ..., label: ...}.",
        )

    is_pool_only = source_keys == {"pool"} and (name not in known_names or "name" not in nodes)
    data = {key: item.value.content for key, item in nodes.items() if isinstance(item.value, PythonObject)}
    entry = DatasetEntry(
        name, {"name": name} | fields, files.get("path"), files.get("pool"), is_pool_only, data
    )
    _check_read_options_apply(validator, entry, nodes)
    return entry


def _read_field(validator: ConfigValidator, node: ConfigNode, key: str) -> Any:
    """Read the value of one key of a dataset."""
    match key:
        case "name" | "label" | "sheet" | "encoding":
            return validator.read_text(node, key)
        case "X" | "y" if isinstance(node.value, PythonObject):
            return f"<Python object {type(node.value.content).__name__}>"
        case "X" | "y":
            validator.add_problem(node.line, f"`{key}` takes an array in Python. In YAML, give a `path`.")
            return ""
        case "skip_lines" | "keep_lines":
            return _read_line_ranges(validator, node, key)
        case "path" | "pool":
            return validator.read_text(node, key, MAX_PATH_LENGTH)
        case "uci":
            return validator.read_int(node, key, 1, MAX_UCI_ID)
        case "transpose" | "header":
            return validator.read_scalar(node, key, bool, placeholder=False)
        case "decimal":
            return validator.read_choice(node, key, _SEPARATOR_BY_NAME)
    return [validator.read_text(column, key) for column in validator.read_list(node, key)]


def _read_line_ranges(validator: ConfigValidator, node: ConfigNode, key: str) -> str:
    """Read a line number, a range or a list of these as the reader's text, such as "2,3,151-153"."""
    items = [validator.read_text(item, key, MAX_PATH_LENGTH) for item in validator.read_list(node, key)]
    text = ",".join(filter(None, items))
    with validator.collect_errors(node.line):
        parse_line_ranges(text or None, key)
    return text


def _check_read_options_apply(
    validator: ConfigValidator, entry: DatasetEntry, nodes: dict[str, ConfigNode]
) -> None:
    """Record a problem for each read option that does not apply to the entry's source."""
    if entry.is_pool_only:
        invalid_keys = _FEATURE_KEYS
        description = "only a pool"
    elif "X" in nodes:
        invalid_keys = set(_PARSING_KEYS)
        description = "not a file"
    elif "path" not in nodes and ("uci" in nodes or entry.name in CATALOGUE):
        invalid_keys = set(_READ_OPTION_KEYS) - {"transpose"}
        description = "not a file given by `path`"
    else:
        return
    for key in sorted(invalid_keys & entry.fields.keys()):
        message = f"{entry.name} is {description}, so `{key}` does not apply. Remove it."
        validator.add_problem(nodes[key].line, message)
