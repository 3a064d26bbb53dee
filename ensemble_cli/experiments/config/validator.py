"""Typed reading of a config's tree, which collects all problems with their line numbers."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from ensemble_cli.errors import InputError
from ensemble_cli.messages import Front, MessageLike, Parameter, Syntax
from ensemble_cli.text import format_count, format_value, suggest_choice, truncate_text
from ensemble_cli.validation import validate_choice, validate_integer, validate_value

# Names go into tables and file names.
MAX_NAME_LENGTH = 200
# PATH_MAX of Linux.
MAX_PATH_LENGTH = 4096
# A file with more problems is probably not a config, and a longer list would not be read.
MAX_PROBLEMS = 50
# A number in a message, as written.
_MAX_LITERAL_LENGTH = 60

_CONFIG_FRONT = Front(Syntax.CONFIG_KEY)


@dataclass(frozen=True, eq=False)
class PythonObject:
    """A callable, an estimator or data in a config that is a dict. It is neither converted nor compared."""

    content: Any


@dataclass(frozen=True)
class ConfigNode:
    """A value in a config.

    Attributes
    ----------
    value : scalar, PythonObject, list of ConfigNode or dict of str to ConfigNode
    line : int or None
        From 1. None for a default, or if the config is a Python dict.
    text : str or None
        A scalar as written, so that `no` or `007` can be a name.
    """

    value: Any
    line: int | None = None
    text: str | None = None

    def to_python(self) -> Any:
        """Convert the tree to plain dicts, lists and scalars."""
        if isinstance(self.value, dict):
            return {key: node.to_python() for key, node in self.value.items()}
        return [node.to_python() for node in self.value] if isinstance(self.value, list) else self.value

    def __repr__(self) -> str:
        """Describe the value briefly, for "got ..." in a message."""
        match self.value:
            case dict():
                return "a mapping" if self.value else "an empty mapping"
            case list():
                return "a list"
            case PythonObject():
                return "a Python object"
            case None:
                return "nothing"
            case str():
                return format_value(self.value)
        return truncate_text(str(self.text), _MAX_LITERAL_LENGTH)


class ConfigError(InputError):
    """The report of all problems in a config."""


class ConfigValidator:
    """A collector of the problems in the config that messages call `source_name`.

    Each `read_*` method takes a node and the key to name in a message. It returns the node's value, or
    records a problem and returns a placeholder, so that validation can continue.
    """

    def __init__(self, source_name: str) -> None:
        self._source_name = source_name
        self._problems: dict[tuple[int, str], None] = {}  # an ordered set of (line or 0, text)

    def add_problem(self, line: int | None, message: MessageLike) -> None:
        """Record a problem. Raise a ConfigError once there are `MAX_PROBLEMS`."""
        self._problems[line or 0, _CONFIG_FRONT.render(message)] = None
        if len(self._problems) >= MAX_PROBLEMS:
            raise self._build_error(is_incomplete=True)

    @contextmanager
    def collect_errors(self, line: int | None, subject: str = "", advice: str = "") -> Iterator[None]:
        """Suppress an InputError from the block, and record each line of it as a problem at `line`."""
        try:
            yield
        except ConfigError:
            raise
        except InputError as error:
            prefix = f"{subject}: " if subject else ""
            for text in _CONFIG_FRONT.render(error.message).splitlines():
                self.add_problem(line, prefix + text + advice)

    def raise_if_invalid(self) -> None:
        """Raise a ConfigError if any problem is recorded."""
        if self._problems:
            raise self._build_error()

    def build_fatal_error(self, line: int | None, message: str) -> ConfigError:
        """Record a problem that prevents further reading, and return the error to raise."""
        self._problems[line or 0, message] = None
        return self._build_error()

    def _build_error(self, *, is_incomplete: bool = False) -> ConfigError:
        """List the problems by line."""
        problems = sorted(self._problems, key=lambda problem: problem[0])
        qualifier = "at least " if is_incomplete else ""
        summary = (
            f"{self._source_name} has {qualifier}{format_count(len(problems), 'problem')}; nothing was run."
        )
        details = [f"  line {line}: {text}" if line else f"  {text}" for line, text in problems]
        return ConfigError("\n".join([summary, *details]))

    def read_mapping(
        self, node: ConfigNode, description: str, valid_keys: Collection[str] | None = None
    ) -> dict[str, ConfigNode]:
        """Read a mapping, which messages call `description`. Without `valid_keys`, any key is valid."""
        if not isinstance(node.value, dict):
            self.add_problem(node.line, f"{description} must be a mapping of `key: value` pairs, got {node}.")
            return {}
        for key, item in node.value.items():
            if valid_keys and key not in valid_keys:
                self.add_problem(
                    item.line, f"{description} has no key {key!r}. {suggest_choice(key, valid_keys)}"
                )
        return node.value

    def read_list(self, node: ConfigNode, key: str) -> list[ConfigNode]:
        """Read a non-empty list. A single value stands for a list of one."""
        if node.value is None or node.value == []:
            self.add_problem(node.line, t"{Parameter(key)} needs at least one entry.")
            return []
        return node.value if isinstance(node.value, list) else [node]

    def read_text(self, node: ConfigNode, key: str, max_length: int = MAX_NAME_LENGTH) -> str:
        """Read any scalar as written, as one printable line. The placeholder is ""."""
        if node.text and node.text.strip() and node.text.isprintable() and len(node.text) <= max_length:
            return node.text
        self.add_invalid_value(node, key, f"one line of at most {max_length:,} characters")
        return ""

    def read_code(self, node: ConfigNode, key: str) -> Any:
        """Read a reference to code, or the callable or estimator itself. The placeholder is ""."""
        if isinstance(node.value, PythonObject):
            return node.value.content
        return self.read_text(node, key, MAX_PATH_LENGTH)

    def read_choice(self, node: ConfigNode, key: str, choices: Collection[str]) -> str:
        """Read one of `choices`. The placeholder is ""."""
        if text := self.read_text(node, key):
            with self.collect_errors(node.line):
                return validate_choice(key, text, choices)
        return ""

    def read_int(self, node: ConfigNode, key: str, minimum: int, maximum: int) -> int:
        """Read an integer in a closed range. The placeholder is `minimum`."""
        is_valid = self._check_value(node, partial(validate_integer, key, minimum=minimum, maximum=maximum))
        return node.value if is_valid else minimum

    def read_distinct_ints(self, node: ConfigNode, key: str, minimum: int, maximum: int) -> list[int]:
        """Read a list of distinct integers in a closed range, and sort it."""
        values = [(self.read_int(item, key, minimum, maximum), item) for item in self.read_list(node, key)]
        valid_values = [(value, item.line) for value, item in values if value == item.value]
        self.check_distinct(valid_values, f"in `{key}`, the value")
        return sorted(value for value, _ in values)

    def read_scalar[Value](self, node: ConfigNode, key: str, annotation: Any, placeholder: Value) -> Value:
        """Read a number or a boolean of the type `annotation`. An integer is not made a float."""
        is_valid = self._check_value(node, partial(validate_value, key, annotation=annotation))
        return node.value if is_valid else placeholder

    def _check_value(self, node: ConfigNode, validate: Callable[[Any], object]) -> bool:
        """Return whether `validate` accepts the node's number or boolean, and record its error if not."""
        with self.collect_errors(node.line):
            # Any other value is invalid. The node takes its place, so that the message is brief.
            validate(node.value if isinstance(node.value, int | float) else node)
            return True
        return False

    def add_invalid_value(self, node: ConfigNode, key: str, expected: str) -> None:
        """Record the problem "`key` must be `expected`, got ..."."""
        self.add_problem(node.line, InputError.from_invalid_value(key, node, expected).message)

    def check_reference(
        self, name: str, line: int | None, key: str, noun: str, names: Collection[str]
    ) -> None:
        """Record a problem if `key` refers to a `name` that is not among the config's `names` of a `noun`."""
        if name not in names:
            self.add_problem(
                line,
                t"{Parameter(key)} names {format_value(name)}, which is not a {noun} of this config. "
                t"{suggest_choice(name, names)}",
            )

    def check_distinct(
        self, values_with_lines: Iterable[tuple[Any, int | None]], description: str, advice: str = "Keep one."
    ) -> None:
        """Record a problem for each repeated value. Empty placeholders are ignored."""
        seen = set()
        for value, line in values_with_lines:
            if value and value in seen:
                self.add_problem(line, f"{description} {value!r} is listed twice. {advice}")
            seen.add(value)
