"""Detection of the separator of delimited text, and normalization of the dialects of GEO and R."""

import re
from itertools import compress, islice
from typing import NamedTuple

from ensemble_cli.errors import InputError
from ensemble_cli.io.cells import MISSING_MARKERS, is_number, is_text_token
from ensemble_cli.io.formats.delimited.records import MAX_SAMPLE_COLUMNS, DelimitedText
from ensemble_cli.io.quantities import infer_unit, parse_any_quantity, split_unit

# The candidates besides whitespace. An earlier one wins a tie.
_SEPARATORS = "\t;,|"
# The sample on which each separator is scored. These bound the cost for a long or wide file.
_MAX_SAMPLE_CHARACTERS = 500_000
_MAX_SAMPLE_LINES = 60
_MAX_PARSED_ROWS = 10
# Empirical. Whitespace is rejected if cells contain other separators and fewer than this are numbers.
_MIN_NUMERIC_FRACTION_FOR_WHITESPACE = 0.6
# Empirical. The fraction of the lines that must be one value each in a single column. The rest may be notes.
_MIN_SINGLE_VALUE_FRACTION = 0.9
# The separator splits a number into at most this many parts, as in `1,234,567,890,000`.
_MAX_SINGLE_VALUE_PARTS = 5

_QUOTED_CELL_PATTERN = re.compile(r'(?<![^\s,;|])"(?:[^"]|"")*+"(?![^\s,;|])')
# A vector such as `[0.1, 2]`, whose commas and spaces do not separate cells.
_VECTOR_PATTERN = re.compile(r"[\[({][\d.eE+\- ]++,[\d.eE+\-, ]++[\])}]|\[[\d.eE+\- ]++\]")
# A separator before digits with a leading zero, which no program writes for an integer of its own.
_PADDED_DIGITS_PATTERN = re.compile(r"\d[, ]0\d")


class _SeparatorScore(NamedTuple):
    """How well a separator splits a sample. Scores are compared lexicographically."""

    full_row_fraction: float  # of the rows, those with the most common number of cells
    numeric_fraction: float  # of the cells of those rows


_ZERO_SCORE = _SeparatorScore(0, 0)


def detect_dialect(source: str) -> DelimitedText:
    """Select the separator that splits the first lines most evenly and, on a tie, into the most numbers."""
    content = _normalize_dialect(source)
    sample = _VECTOR_PATTERN.sub("vector", "\n".join(_sample_lines(content, _MAX_SAMPLE_LINES)))
    scores = {separator: _score_separator(DelimitedText(sample, separator)) for separator in _SEPARATORS}
    max_fraction = max(score.full_row_fraction for score in scores.values())
    candidates = [separator for separator, score in scores.items() if score.full_row_fraction == max_fraction]
    # Decimal commas split rows as evenly as the separator does, but they do not split the header.
    if max_fraction and len(candidates) > 1:
        candidates = [
            each for each in candidates if _has_row_of_names(DelimitedText(sample, each))
        ] or candidates
    separator = max(candidates, key=scores.__getitem__)
    if _score_separator(DelimitedText(_normalize_whitespace(sample), " ")) > scores[separator]:
        content, separator = _normalize_whitespace(content), " "
    elif scores[separator] == _ZERO_SCORE:
        separator = ","
    return DelimitedText(content, separator, is_free_form=True, source=source)


def _has_row_of_names(text: DelimitedText) -> bool:
    """Return whether the first full row is only text, and the last one has a number."""
    rows = text.select_full_rows(text.head)
    return not any(map(is_number, rows[0])) and any(map(is_number, rows[-1]))


def _sample_lines(content: str, n_lines: int) -> list[str]:
    prefix = content[: content.find("\n", _MAX_SAMPLE_CHARACTERS) + 1 or None]
    return list(islice(filter(str.strip, prefix.split("\n")), n_lines))


def is_single_column(text: DelimitedText, *, is_expected: bool) -> bool:
    """Return whether the separator is a part of the only value on each line, as in `18,66` or `12 kg`.

    Such lines could also be two columns of integers. They are one if a single name is above them, if most
    lack the separator, if digits after it have leading zeros, or if one column `is_expected`.
    """
    records = text.head
    lines = [text.content[record.span].strip() for record in records]
    is_too_wide = text.n_columns > _MAX_SINGLE_VALUE_PARTS and not _VECTOR_PATTERN.fullmatch(lines[-1])
    if text.separator not in ", " or is_too_wide:
        return False
    unit = infer_unit(lines)
    is_value = [
        line in MISSING_MARKERS
        or parse_any_quantity(line, unit) is not None
        or _VECTOR_PATTERN.fullmatch(line) is not None
        for line in lines
    ]
    if True not in is_value:
        return False
    start = is_value.index(True)
    rows = [record.cells for record in compress(records, is_value)]
    if len(rows) < _MIN_SINGLE_VALUE_FRACTION * (len(lines) - start) or max(map(len, rows)) == 1:
        return False
    if start:
        has_row_numbers = len(rows) > 1 and all(row[0] == str(number) for number, row in enumerate(rows, 1))
        return len(records[start - 1].cells) == 1 and (is_expected or not has_row_numbers)
    has_padded_digits = any(map(_PADDED_DIGITS_PATTERN.search, lines))
    return is_expected or has_padded_digits or text.n_columns == 1 or bool(_VECTOR_PATTERN.match(lines[0]))


def _normalize_dialect(content: str) -> str:
    """Blank the metadata lines of a GEO series matrix, and convert R's escaped quotes to those of CSV."""
    if content.startswith("!Series_"):
        content = re.sub(r"(?m)^!.*", "", content)
    # The search for one character is the fastest. In valid CSV, no quote remains outside quoted cells.
    if "\\" in content and '\\"' in content and '"' in _QUOTED_CELL_PATTERN.sub("", content):
        content = content.replace('\\"', '""')
    return content


def _normalize_whitespace(content: str) -> str:
    """Strip each line and replace tabs by spaces, for columns that are aligned with both."""
    return "\n".join(map(str.strip, content.replace("\t", " ").split("\n")))


def _score_separator(text: DelimitedText) -> _SeparatorScore:
    """Score `text.separator` on the second half of the sample, which is unlikely to be a preamble."""
    try:
        if text.n_columns < 2:
            return _ZERO_SCORE
    except InputError:
        return _ZERO_SCORE
    records = text.head[len(text.head) // 2 :]
    full_rows = text.select_full_rows(records)
    cells = [
        cell
        for row in full_rows[:_MAX_PARSED_ROWS]
        for cell in row[:MAX_SAMPLE_COLUMNS]
        if cell not in MISSING_MARKERS
    ]
    numeric_fraction = sum(is_number(split_unit(cell)[0]) for cell in cells) / max(len(cells), 1)
    if text.separator == " ":  # spaces occur in any text, so they need stronger evidence
        has_other_separator = any(is_text_token(cell) and set(cell) & set(",;|") for cell in cells)
        if has_other_separator and numeric_fraction < _MIN_NUMERIC_FRACTION_FOR_WHITESPACE:
            return _ZERO_SCORE
        if numeric_fraction < 1:
            numeric_fraction /= 2
    return _SeparatorScore(len(full_rows) / len(records), numeric_fraction)
