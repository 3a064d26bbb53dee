"""Header detection: a row is a header if its cells are unlike the values below them."""

import re
from collections import Counter
from functools import cached_property
from itertools import pairwise
from math import prod

import numpy as np

from ensemble_cli.io.cells import MISSING_MARKERS, is_number, is_text_token, parse_any_number
from ensemble_cli.io.column_names import NameRole, infer_role_from_name
from ensemble_cli.io.formats.delimited.records import MAX_SAMPLE_COLUMNS
from ensemble_cli.io.quantities import infer_unit, is_symbol, parse_any_quantity

# Empirical. With fewer rows below it, a number that does not recur is weak evidence of a header.
_MIN_ROWS_FOR_NUMERIC_HEADER = 10
# Empirical. A row 0, 1, 2, ... of this length is a header however few rows follow, unless all of it recurs.
_MIN_COLUMNS_FOR_INDEX_HEADER = 6
# A row of text is a header if a data row would have only unseen values with less than this probability.
_SIGNIFICANCE_LEVEL = 0.05
# Empirical. The same for a row below the header, which is far more often data.
_SUBHEADER_SIGNIFICANCE_LEVEL = 0.002
# Empirical. The most header rows after the first. Qualtrics writes two.
_MAX_SUBHEADER_ROWS = 6
# Empirical. A first row that recurs more often is data.
_MAX_REPEATED_HEADER_FRACTION = 0.2
# Bounds the cost of testing each column for a unit.
_N_UNIT_SAMPLE_CELLS = 10
# Integers that can name a column as its year.
_YEARS = range(1900, 2101)


class _ColumnSample:
    """One cell of the candidate header, and the non-missing values below it."""

    def __init__(self, index: int, first_cell: str, cells_below: list[str]) -> None:
        unit = infer_unit(cells_below[-_N_UNIT_SAMPLE_CELLS:])
        if not is_symbol(unit):  # `12 kg` and `1:49:17` count as numbers
            first_cell, *cells_below = (_strip_unit(cell, unit) for cell in [first_cell, *cells_below])
        self.index = index
        self.first_cell = first_cell
        self.value_counts = Counter(cell for cell in cells_below if cell not in MISSING_MARKERS)
        self.numbers = [
            number for cell in self.value_counts.elements() if (number := parse_any_number(cell)) is not None
        ]
        self.is_numeric = 2 * len(self.numbers) > self.value_counts.total()
        self.first_cell_recurs = (
            first_cell in self.value_counts or parse_any_number(first_cell) in self.numbers
        )

    @property
    def has_duplicates(self) -> bool:
        """Whether a value occurs more than once below the first cell."""
        return max(self.value_counts.values()) > 1

    @cached_property
    def first_cell_matches_pattern(self) -> bool:
        """Whether the first cell has the form of a value below it, as `c7` of `c1`, or `Z` of `A`."""
        return to_pattern(self.first_cell) in map(to_pattern, self.value_counts)


def _strip_unit(cell: str, unit: str) -> str:
    value = parse_any_quantity(cell, unit)
    return cell if value is None else str(value)


def _sample_columns(row: list[str], rows_below: list[list[str]]) -> list[_ColumnSample]:
    """Return the samples of the first columns that have values below `row`."""
    samples = [
        _ColumnSample(index, cell, [cells[index] for cells in rows_below])
        for index, cell in enumerate(row[:MAX_SAMPLE_COLUMNS])
    ]
    return [column for column in samples if column.value_counts]


def to_shape(cell: str) -> str:
    """Return the kinds of characters in `cell` other than letters: " 0:" for `Source: survey 2024`."""
    return "".join(sorted({"0" if each.isdigit() else each for each in cell if not each.isalpha()}))


def to_pattern(cell: str) -> str:
    """Replace each run of digits by `0`, and a cell of one letter by `a`."""
    return re.sub(r"^[^\W\d]$", "a", re.sub(r"\d+", "0", cell))


def detect_header(row: list[str], rows_below: list[list[str]]) -> bool | None:
    """Return whether `row` is a header, or None if that is ambiguous."""
    columns = _sample_columns(row, _drop_repeated_headers(row, rows_below))
    if not columns:
        return any(map(is_text_token, row))
    numeric_columns = [column for column in columns if column.is_numeric]
    text_above_numbers = [
        column
        for column in numeric_columns
        if is_text_token(column.first_cell) and not column.first_cell_recurs
    ]
    number_above_numbers = [column for column in numeric_columns if is_number(column.first_cell)]
    text_columns = [
        column for column in columns if not column.is_numeric and column.first_cell not in MISSING_MARKERS
    ]
    has_recurring_text = any(column.first_cell_recurs for column in text_columns)

    if len(text_above_numbers) > len(number_above_numbers):
        return None if len(text_above_numbers) == 1 and has_recurring_text else True
    if any(map(_has_conventional_name, text_above_numbers + text_columns)):
        return True
    if _has_empty_index_header(columns):
        return True
    has_text_token = any(is_text_token(column.first_cell) for column in columns)
    if len(columns) > 1 and not has_text_token and any(not column.numbers for column in text_columns):
        return True  # a row of numbers above a column of text
    if text_above_numbers:
        return True if len(number_above_numbers) > 1 and _are_column_indices(number_above_numbers) else None
    if number_above_numbers:
        if has_recurring_text or any(column.first_cell in MISSING_MARKERS for column in columns[1:]):
            return False
        return _detect_numeric_header(number_above_numbers, len(rows_below))
    return _detect_text_header(text_columns)


def _drop_repeated_headers(row: list[str], rows_below: list[list[str]]) -> list[list[str]]:
    """Drop the copies of `row` if it has distinct names that occur nowhere else, as in concatenated files."""
    other_rows = [other for other in rows_below if other != row]
    n_copies = len(rows_below) - len(other_rows)
    if not 0 < n_copies <= _MAX_REPEATED_HEADER_FRACTION * len(rows_below) or rows_below[0] == row:
        return rows_below
    names = set(filter(is_text_token, row))
    are_names = len(names) >= max(2, len(row) - 1) and all(map(names.isdisjoint, other_rows))
    return other_rows if are_names else rows_below


def count_subheader_rows(header: list[str], rows: list[list[str]]) -> int:
    """Count the first `rows` that continue `header`, with units, questions or years."""
    for index, row in enumerate(rows[: min(_MAX_SUBHEADER_ROWS, len(rows) - 1)]):
        is_placeholder = set(row) <= {"", "-"}  # a row of units for columns that have none
        if not (is_placeholder or _is_subheader(header, _sample_columns(row, rows[index + 1 :]))):
            return index
    return max(0, min(_MAX_SUBHEADER_ROWS, len(rows) - 1))


def _is_subheader(header: list[str], samples: list[_ColumnSample]) -> bool:
    """Return whether most first cells are unlike their columns. Numeric columns decide, if there are any."""
    columns = [column for column in samples if column.first_cell not in MISSING_MARKERS]
    text_columns = [column for column in columns if not column.is_numeric]
    n_ordinary_texts = sum(column.first_cell_matches_pattern for column in text_columns)
    number_columns = [
        column
        for column in columns
        if column.is_numeric and (is_number(column.first_cell) or column.value_counts[column.first_cell] > 1)
    ]
    n_texts_above_numbers = len(columns) - len(text_columns) - len(number_columns)
    if n_texts_above_numbers > 1:
        return n_texts_above_numbers > len(number_columns)
    if number_columns:
        return not n_ordinary_texts and _are_numeric_labels(header, number_columns)
    if n_texts_above_numbers and not n_ordinary_texts:
        return True
    p_values = [p_value for column in text_columns if (p_value := _estimate_text_probability(column)) < 1 / 2]
    return (
        len(p_values) > max(1, n_ordinary_texts)
        and 2 * len(p_values) >= len(text_columns)
        and prod(p_values) < _SUBHEADER_SIGNIFICANCE_LEVEL
    )


def _estimate_text_probability(column: _ColumnSample) -> float:
    """Estimate the probability that a value is as new to its column as the first cell, or its shape."""
    if column.first_cell_matches_pattern:
        return 1.0
    shape_counts = Counter(map(to_shape, column.value_counts.elements()))
    is_new_shape = to_shape(column.first_cell) not in shape_counts
    return estimate_unseen_probability(shape_counts if is_new_shape else column.value_counts)


def _are_numeric_labels(header: list[str], columns: list[_ColumnSample]) -> bool:
    """Return whether the first cells are unlike their columns and, unlike an outlier, can name them.

    They can if they are years or column numbers, or if the names in `header` are missing or repeated.
    """
    values = [parse_any_number(column.first_cell) or 0.0 for column in columns]
    n_unlike = sum(
        not column.first_cell_recurs
        and len(column.numbers) >= _MIN_ROWS_FOR_NUMERIC_HEADER
        and (
            not _is_near_range(value, column.numbers)
            or (value.is_integer() and 2 * sum(map(float.is_integer, column.numbers)) < len(column.numbers))
        )
        for value, column in zip(values, columns, strict=True)
    )
    if n_unlike < 2 or 2 * n_unlike <= len(columns):
        return False
    names = [header[column.index] for column in columns]
    lacks_names = 2 * len(set(filter(None, names))) <= len(names) and len(set(values)) > 1
    are_column_numbers = len(values) > 2 and set(np.diff(np.abs(values))) == {1}  # (1) parses as -1
    return lacks_names or are_column_numbers or all(value in _YEARS for value in values)


def _has_conventional_name(column: _ColumnSample) -> bool:
    """Return whether the first cell is a name such as `id` or `class`. `no` may be an answer instead."""
    return (
        infer_role_from_name(column.first_cell) not in (None, NameRole.DURATION, NameRole.TIME_OF_DAY)
        and column.first_cell.lower() != "no"
        and not column.first_cell_matches_pattern
    )


def _has_empty_index_header(columns: list[_ColumnSample]) -> bool:
    """Return whether an empty cell above distinct row names starts the row, as pandas and R write it."""
    first, *others = columns
    names = [column.first_cell for column in others]
    if first.first_cell or not all(names) or len(set(names)) < len(names) or first.has_duplicates:
        return False
    if _are_column_indices(others):
        return all(number.is_integer() for number in first.numbers)
    if all(column.first_cell_recurs for column in others):
        return False
    return not (first.is_numeric and any(map(is_number, names)))


def _are_column_indices(columns: list[_ColumnSample]) -> bool:
    """Return whether the first cells are 0, 1, 2, ... or 1, 2, 3, ..., perhaps after an index column."""
    return any(
        all(column.first_cell == str(column.index + shift) for column in columns) for shift in (-1, 0, 1)
    )


def _detect_text_header(columns: list[_ColumnSample]) -> bool | None:
    """Decide for a row of text above text, by whether its cells recur in their columns."""
    n_recurring = sum(column.first_cell_recurs for column in columns)
    if n_recurring or not columns:
        return False if 2 * n_recurring >= sum(column.has_duplicates for column in columns) else None
    p_all_unseen = prod(
        estimate_unseen_probability(column.value_counts)
        for column in columns
        if not column.first_cell_matches_pattern
    )
    has_distinct_names = len({column.first_cell for column in columns}) == len(columns)
    return True if p_all_unseen < _SIGNIFICANCE_LEVEL and has_distinct_names else None


def estimate_unseen_probability(value_counts: Counter[str]) -> float:
    """Return the Good-Turing estimate (Good, 1953) of an unseen value, smoothed: (1 + N_1) / (1 + N)."""
    n_singletons = list(value_counts.values()).count(1)
    return (1 + n_singletons) / (1 + value_counts.total())


def _detect_numeric_header(columns: list[_ColumnSample], n_rows_below: int) -> bool | None:
    """Decide for a row of numbers above numbers, which may be column indices, years or wavelengths."""
    values = [parse_any_number(column.first_cell) or 0.0 for column in columns]
    # The first of a column of row numbers does not recur either, but it is not a name.
    n_unseen = sum(
        not (column.first_cell_recurs or _is_first_row_number(value, column.numbers))
        for value, column in zip(values, columns, strict=True)
    )
    has_enough_rows = n_rows_below >= _MIN_ROWS_FOR_NUMERIC_HEADER
    if _are_column_indices(columns):
        if len(columns) < 3 and (columns[0].first_cell == "1" or (len(columns) == 1 and not n_unseen)):
            return False
        min_unseen = 1 if len(columns) > 2 else 2
        if has_enough_rows and n_unseen >= min_unseen:
            return True
        return True if len(columns) >= _MIN_COLUMNS_FOR_INDEX_HEADER and n_unseen else None

    # Years and wavelengths increase along the row, and lie outside the values below them.
    if len(values) < 3 or n_rows_below < 3 or values != sorted(set(values)):
        return False
    are_outliers = not any(
        _is_near_range(value, column.numbers) for value, column in zip(values, columns, strict=True)
    )
    are_evenly_spaced = len({round(right - left, 6) for left, right in pairwise(values)}) == 1
    if are_outliers and are_evenly_spaced and has_enough_rows:
        return True
    return None if are_outliers or (are_evenly_spaced and n_unseen == len(columns)) else False


def _is_first_row_number(value: float, numbers_below: list[float]) -> bool:
    """Return whether `numbers_below` is value + 1, value + 2, ..."""
    return np.array_equal(numbers_below, value + 1 + np.arange(len(numbers_below)))


def _is_near_range(value: float, numbers: list[float]) -> bool:
    """Return whether `value` is within the range of `numbers`, extended on each side by its width."""
    minimum, maximum = min(numbers), max(numbers)
    return 2 * minimum - maximum <= value <= 2 * maximum - minimum
