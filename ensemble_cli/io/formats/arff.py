"""Weka's ARFF format, and KEEL's dialect of it."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from ensemble_cli.errors import InputError
from ensemble_cli.io.cells import normalize_text, parse_number, select_missing_markers
from ensemble_cli.io.column_names import NameRole, deduplicate_names, infer_role_from_name
from ensemble_cli.io.formats.delimited.reader import parse_delimited
from ensemble_cli.io.formats.delimited.records import DelimitedText
from ensemble_cli.io.limits import validate_shape
from ensemble_cli.io.line_ranges import parse_line_ranges
from ensemble_cli.io.options import ReadOptions
from ensemble_cli.io.raw_table import RawTable
from ensemble_cli.text import format_count, format_value

_RELATION_PATTERN = re.compile(r"\s*+(?:%.*\n\s*+)*+@relation\b", re.IGNORECASE)
_DATA_PATTERN = re.compile(r"^[ \t]*@data\b.*", re.IGNORECASE | re.MULTILINE)
_OUTPUT_PATTERN = re.compile(r"^@outputs?[ \t]+(\S+)", re.IGNORECASE | re.MULTILINE)
_QUOTED = r"""'(?:\\.|[^'\\\n])*+'|"(?:\\.|[^"\\\n])*+\""""
# Captures an attribute's name, the keyword of its type or "{" if it is nominal, and the rest of the line.
_ATTRIBUTE_PATTERN = re.compile(
    rf"^[ \t]*@attribute\s+({_QUOTED}|[^\s{{]+)[ \t]*(\{{|\w*)(.*)", re.IGNORECASE | re.MULTILINE
)
# Values are separated by commas, or else by whitespace. A comment runs from % to the end of the line.
_VALUE_PATTERNS = [re.compile(rf"{_QUOTED}|%.*|{unquoted}") for unquoted in (r"[^\s,%][^,%]*", r"[^\s,%]+")]
_NOMINAL_VALUE_PATTERN = re.compile(rf"{_QUOTED}|\}}.*|[^\s,}}][^,}}]*")
_MISSING_VALUES = ("?", "<null>")
_ESCAPED_CHARACTERS = {"t": "\t", "n": "\n", "r": "\r"}
# The fields of Java's SimpleDateFormat, as directives of `strptime`. The longest match wins.
_DATE_DIRECTIVES = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d"},
    **{"HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "SSS": "%f", "a": "%p"},
}


class _Attribute(NamedTuple):
    """The declaration of a column."""

    type_keyword: str  # in lower case: "{" if nominal, "numeric", "string", "date" and so on
    arguments: str  # the nominal values or the date format


def is_arff(content: str) -> bool:
    """Return whether `content` starts with `@relation`, after any comments."""
    return _RELATION_PATTERN.match(content) is not None


def parse_arff(content: str, options: ReadOptions) -> RawTable:
    """Parse dense ARFF with the declared types. String attributes of digits are categorical."""
    header, *data_sections = _DATA_PATTERN.split(content, maxsplit=1)
    attributes = _parse_attributes(header)
    if not data_sections or not attributes:
        raise InputError("an ARFF or KEEL file must have @attribute lines followed by a @data line.")
    names = list(attributes)
    validate_shape(data_sections[0].count("\n"), len(names))
    skipped_ranges = parse_line_ranges(options.skip_lines, "skip_lines")
    rows = {
        line_number: values
        for line_number, line in enumerate(data_sections[0].split("\n")[1:], header.count("\n") + 2)
        if not any(line_number in each for each in skipped_ranges)
        and (values := _split_values(line, line_number, len(names)))
    }
    if not rows:
        raise InputError("it has no data.")
    if options.transpose:
        text = DelimitedText.from_rows([names, *(list(map(_unquote, values)) for values in rows.values())])
        return parse_delimited(text, replace(options, header=True, skip_lines=None))

    tokens = pd.DataFrame(list(rows.values()), pd.Index(rows, name="line"), names, dtype=object)
    nominal_names = [name for name in names if attributes[name].type_keyword == "{"]
    return RawTable(
        pd.DataFrame({name: _convert_column(tokens[name], attributes[name]) for name in names}),
        decimal_separator=options.decimal or ".",
        label_column=_find_label_column(header, names, nominal_names),
        raw_text_reader=lambda indices: tokens.iloc[:, indices].apply(_to_text),
    )


def _parse_attributes(header: str) -> dict[str, _Attribute]:
    """Return the declarations by column name."""
    matches = _ATTRIBUTE_PATTERN.findall(header)
    names = deduplicate_names(_unquote(name) for name, _, _ in matches)
    attributes = {}
    for name, (_, type_keyword, arguments) in zip(names, matches, strict=True):
        if type_keyword.lower() == "relational":
            raise InputError(
                f"the attribute {format_value(name)} is relational, which is not supported. Save the file "
                "with one value per attribute."
            )
        attributes[name] = _Attribute(type_keyword.lower(), arguments)
    return attributes


def _convert_column(tokens: pd.Series, attribute: _Attribute) -> pd.Series:
    """Convert the values of an attribute to its declared type. Invalid numbers stay text."""
    if attribute.type_keyword not in ("{", "date", "string"):
        with suppress(ValueError):  # fast path: no quotes and no missing values
            return tokens.astype(float)
    texts = _to_text(tokens)
    if attribute.type_keyword == "{":
        return texts.replace(_quote_ambiguous_nominals(attribute.arguments)).astype("category")
    if attribute.type_keyword == "date":
        return _parse_dates(texts, attribute.arguments)
    try:
        numbers = texts.astype(float)
    except ValueError:
        return texts
    return texts.astype("category") if attribute.type_keyword == "string" else numbers


def _to_text(tokens: pd.Series) -> pd.Series:
    """Unquote the values. An unquoted `?` becomes null, and a quoted one stays text."""
    return tokens.map(_unquote).mask(tokens.isin(_MISSING_VALUES))


def _quote_ambiguous_nominals(declaration: str) -> dict[str, str]:
    """Quote the declared values that as plain cells would be missing, or variants such as 1 and 01."""
    tokens = _NOMINAL_VALUE_PATTERN.findall(declaration)
    values = {_unquote(token.strip()) for token in tokens if token[0] != "}"}
    texts = {value: normalize_text(value) for value in values}
    keys = {
        value: text if (number := parse_number(text, ".")) is None else number
        for value, text in texts.items()
    }
    key_counts = Counter(keys.values())
    missing_markers = select_missing_markers(texts.values())
    return {
        value: repr(value).replace(" ", "\N{OPEN BOX}")  # runs of spaces would be collapsed
        for value, key in keys.items()
        if key_counts[key] > 1 or key in missing_markers
    }


def _parse_dates(texts: pd.Series, declaration: str) -> pd.Series:
    """Parse dates in the declared format, by default ISO 8601. They are never features, so others are NaT."""
    tokens = [token for token in _VALUE_PATTERNS[0].findall(declaration) if token[0] != "%"]
    java_format = _unquote(tokens[0].strip()) if tokens else ""
    date_format = re.sub(
        "|".join(["'(.*?)'", *_DATE_DIRECTIVES]),
        lambda match: _DATE_DIRECTIVES.get(match[0], match[1]),
        java_format,
    )
    try:
        return pd.to_datetime(texts, format=date_format or "ISO8601", errors="coerce", utc=True)
    except ValueError, re.PatternError:  # Java allows a field to occur twice
        return pd.Series(pd.NaT, texts.index)


def _find_label_column(header: str, names: list[str], nominal_names: list[str]) -> str | None:
    """Return KEEL's `@outputs`, or a nominal attribute named like a class, or the last one if nominal."""
    candidates = _OUTPUT_PATTERN.findall(header)
    candidates += [name for name in nominal_names if infer_role_from_name(name) is NameRole.CLASS]
    if names[-1] in nominal_names:
        candidates.append(names[-1])
    return next((name for name in candidates if name in names), None)


def _split_values(line: str, line_number: int, n_attributes: int) -> list[str]:
    """Return the values of a data line with their quotes, or none for a blank line or a comment."""
    for pattern in _VALUE_PATTERNS:
        values = [value.strip() for value in pattern.findall(line) if value[0] != "%"]
        if values and (values[0][0] == "{" or values[-1][0] == "{"):
            problem = "is sparse" if values[0][0] == "{" else "has an instance weight"
            raise InputError(
                f"line {line_number} {problem}, which is not supported. Save the file as plain ARFF or CSV."
            )
        if len(values) in (0, n_attributes):
            return values
    raise InputError(
        f"line {line_number} has {format_count(len(values), 'value')} for "
        f"{format_count(n_attributes, 'attribute')}. Write a missing value as '?'."
    )


def _unquote(value: str) -> str:
    """Remove the enclosing quotes, if any, and resolve the backslash escapes within them."""
    if value[0] in "'\"" and value[-1] == value[0]:
        return re.sub(r"\\(.)", lambda match: _ESCAPED_CHARACTERS.get(match[1], match[1]), value[1:-1])
    return value
