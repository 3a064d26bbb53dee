"""Inference of the type of one column. Its values decide, and its name only resolves ambiguous cases.

The thresholds of these heuristics are empirical unless a comment derives them.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from itertools import batched, compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble_cli.errors import InputError
from ensemble_cli.io.batched_table import BatchedTable
from ensemble_cli.io.cells import MISSING_MARKERS, is_datetime, is_number
from ensemble_cli.io.column_names import NameRole, infer_role_from_name
from ensemble_cli.io.columns import iter_numeric_blocks
from ensemble_cli.io.quantities import DURATION_UNIT, infer_unit, is_symbol, parse_any_quantity
from ensemble_cli.preprocessing.values import factorize_text
from ensemble_cli.text import format_value


class ColumnType(Enum):
    """What a column contains. Every type but the first two is a reason to exclude the column by default."""

    NUMERIC = auto()
    CATEGORICAL = auto()
    ID = auto()
    GROUND_TRUTH = auto()
    CLUSTER_LABELS = auto()  # the output of an earlier clustering
    DATETIME = auto()
    TIME_OF_DAY = auto()  # it could also be a duration
    FREE_TEXT = auto()
    EMPTY = auto()
    CONSTANT = auto()
    ANNOTATION = auto()  # stored apart from the file's feature matrix
    MEASUREMENT = auto()  # in a table of labelings: numbers that cannot be cluster labels


# Text with more distinct values is free text, which would need too many one-hot columns.
MAX_CATEGORIES = 50
# This many distinct texts are categories however few rows there are.
_MAX_UNREPEATED_CATEGORIES = 5
# A column with at most this many distinct values is discrete: labels or grades.
_MAX_DISCRETE_VALUES = 10
# Above this ratio of distinct values to rows, a column can identify the rows.
MIN_DISTINCT_FRACTION_FOR_IDS = 0.9
# The fewest rows from which distinct values alone, without a hint from the name, indicate ids.
MIN_ROWS_FOR_UNNAMED_IDS = 11
# Above this fraction of dates, a text column is dates.
_MIN_DATETIME_FRACTION = 0.8
# From this fraction of numbers with one unit, the other cells of a text column are errors.
_MIN_QUANTITY_FRACTION = 0.8
# A time of day as clocks show it, and the hour that some time of a day's records is likely to reach.
_TIME_OF_DAY_PATTERN = re.compile(r"([01]?\d|2[0-3]):\d\d(:\d\d([.,]\d+)?)?|24:00(:00)?")
_MIN_LATEST_HOUR = 8
# Without a hint from the name, integers of the form YYYYMMDD are dates only with this many distinct values.
_MIN_DISTINCT_COMPACT_DATES = 6
# From 1954 to 2064 as a spreadsheet's day count, and a similar period in Unix seconds and milliseconds.
_TIMESTAMP_RANGES = ((2e4, 6e4), (3e8, 3e9), (3e11, 3e12))
# Every large float has no fractional part. From this magnitude on, that does not make it an integer.
_MAX_INTEGER_MAGNITUDE = 1e30

# A column longer than `_MAX_UNSAMPLED_ROWS` is first classified from `_N_SAMPLE_ROWS` random rows.
_N_SAMPLE_ROWS = 10_000
_MAX_UNSAMPLED_ROWS = 10 * _N_SAMPLE_ROWS
# Bounds the memory for whole columns of a batched table. Each group of them takes a pass over its file.
_MAX_LOADED_CELLS = 50_000_000
# Bounds the number of distinct texts that are parsed as numbers and dates.
_MAX_PARSED_TEXTS = 500

_LABEL_TYPES_BY_ROLE: dict[NameRole | None, ColumnType] = {
    NameRole.CLASS: ColumnType.GROUND_TRUTH,
    NameRole.CLUSTER: ColumnType.CLUSTER_LABELS,
}


class ColumnStatistics(NamedTuple):
    """Statistics of the non-missing values of a numeric column."""

    n_values: int
    n_distinct: int
    minimum: float
    median: float
    maximum: float
    is_integer: bool

    @property
    def range_size(self) -> float:
        """The number of integers from `minimum` to `maximum`."""
        return self.maximum - self.minimum + 1


def sample_long_table(table: BatchedTable, names: list[str]) -> pd.DataFrame | None:
    """Return random rows of the columns `names`, or None if the table is short enough to inspect whole."""
    if table.n_rows <= _MAX_UNSAMPLED_ROWS or not names:
        return None
    row_indices = _sample_row_indices(table.n_rows)
    sorted_indices, ranks = np.unique(row_indices, return_inverse=True)
    return table.load_columns(names, sorted_indices).frame.iloc[ranks]


def iter_column_statistics(
    table: BatchedTable, names: list[str], sample: pd.DataFrame | None
) -> Iterator[tuple[ColumnStatistics, np.ndarray | None]]:
    """Yield the statistics and the values of each of the numeric columns `names`, given in the table's order.

    A continuous column without missing or infinite values has estimates from any `sample`, and no values.
    """
    estimates = {} if sample is None else _estimate_statistics(table, names, sample)
    exact_names = [name for name in names if name not in estimates]
    exact_results = (
        (statistics, values)
        for group in batched(exact_names, _MAX_LOADED_CELLS // table.n_rows or 1, strict=False)
        for block in _iter_column_blocks(table.load_columns(list(group)).frame, list(group))
        for statistics, values in zip(compute_column_statistics(block), block.T, strict=True)
    )
    for name in names:
        yield (estimates[name], None) if name in estimates else next(exact_results)


def _estimate_statistics(
    table: BatchedTable, names: list[str], sample: pd.DataFrame
) -> dict[str, ColumnStatistics]:
    sampled = (
        each for block in _iter_column_blocks(sample, names) for each in compute_column_statistics(block)
    )
    estimates = {
        name: each._replace(n_values=table.n_rows)
        for name, each in zip(names, sampled, strict=True)
        if each.n_values == len(sample) and not each.is_integer and each.n_distinct > _MAX_DISCRETE_VALUES
    }
    names, is_finite = list(estimates), np.ones(len(estimates), bool)
    for batch in table.iter_batches(names) if names else ():
        sums = [np.einsum("ij->j", block) for block in _iter_column_blocks(batch.frame, names)]
        is_finite &= np.isfinite(np.concatenate(sums))
    return {name: estimates[name] for name in compress(names, is_finite)}


def _iter_column_blocks(frame: pd.DataFrame, names: list[str]) -> Iterator[np.ndarray]:
    return (block for _, block in iter_numeric_blocks(frame, frame.columns.get_indexer(names).tolist()))


def _sample_row_indices(n_rows: int) -> np.ndarray:
    """Draw `_N_SAMPLE_ROWS` indices with a fixed seed, so that the schema depends on the data alone."""
    return np.random.default_rng(0).choice(n_rows, _N_SAMPLE_ROWS, replace=False)


def compute_column_statistics(block: np.ndarray) -> list[ColumnStatistics]:
    """Compute the statistics of each column of `block`, of shape (n_rows, n_columns), NaN where missing."""
    sorted_columns = np.array(block.T, order="C")
    sorted_columns.sort()  # NaN sorts last
    n_values = len(block) - np.isnan(sorted_columns).sum(axis=1)
    minimum, lower_median, upper_median, maximum = (
        sorted_columns[np.arange(len(sorted_columns)), rank]
        for rank in (0, (n_values - 1) // 2, n_values // 2, n_values - 1)
    )
    n_distinct = (sorted_columns[:, 1:] > sorted_columns[:, :-1]).sum(axis=1) + (n_values > 0)
    # Only the columns whose extremes are integers are checked in full.
    is_integer = (np.rint(minimum) == minimum) & (np.rint(maximum) == maximum)
    is_integer &= np.maximum(-minimum, maximum) < _MAX_INTEGER_MAGNITUDE
    is_integer[is_integer] = ~(np.floor(sorted_columns[is_integer]) < sorted_columns[is_integer]).any(axis=1)
    median = lower_median / 2 + upper_median / 2  # the sum of two huge values would overflow
    fields = n_values, n_distinct, minimum, median, maximum, is_integer
    return list(map(ColumnStatistics, *(field.tolist() for field in fields), strict=True))


def infer_numeric_column_type(
    name: str, values: np.ndarray | None, statistics: ColumnStatistics, *, is_first_column: bool
) -> ColumnType:
    """Classify a column of numbers as a feature, labels, dates or ids. Only integers need `values`."""
    if not statistics.n_values:
        return ColumnType.EMPTY
    role = infer_role_from_name(name)
    if role in _LABEL_TYPES_BY_ROLE and _can_be_labels(statistics):
        return _LABEL_TYPES_BY_ROLE[role]
    if role is NameRole.DATE and any(
        start <= statistics.minimum and statistics.maximum <= end for start, end in _TIMESTAMP_RANGES
    ):
        return ColumnType.DATETIME
    if values is None or not statistics.is_integer:
        return ColumnType.NUMERIC
    if role is NameRole.ID or (
        role is NameRole.ROW_NAME and are_mostly_distinct(statistics.n_distinct, statistics.n_values)
    ):
        return ColumnType.ID
    has_date_evidence = role is NameRole.DATE or statistics.n_distinct >= _MIN_DISTINCT_COMPACT_DATES
    if has_date_evidence and _are_compact_dates(values, statistics):
        return ColumnType.DATETIME
    if _are_serial_numbers(values, statistics, is_first_column):
        return ColumnType.ID
    return ColumnType.NUMERIC


def are_mostly_distinct(n_distinct: int, n_values: int) -> bool:
    """Return whether there are at least three values, and so few duplicates that they can be ids."""
    return n_values > 2 and n_distinct > MIN_DISTINCT_FRACTION_FOR_IDS * n_values


def _can_be_labels(statistics: ColumnStatistics) -> bool:
    """Return whether the values are few, or are repeated integers that fill much of their range."""
    are_repeated = statistics.n_distinct <= statistics.n_values / 2
    if statistics.n_distinct <= _MAX_DISCRETE_VALUES:
        return statistics.is_integer or are_repeated
    return statistics.is_integer and are_repeated and statistics.range_size <= 100 + 2 * statistics.n_distinct


def _are_compact_dates(integers: np.ndarray, statistics: ColumnStatistics) -> bool:
    """Return whether all values are valid dates of the form YYYYMMDD, from 1900 to 2099."""
    if statistics.minimum < 1900_01_01 or statistics.maximum > 2099_12_31:
        return False
    texts = pd.unique(integers[~np.isnan(integers)]).astype(int).astype(str)
    return bool(pd.to_datetime(texts, format="%Y%m%d", errors="coerce").notna().all())


def _are_serial_numbers(integers: np.ndarray, statistics: ColumnStatistics, is_first_column: bool) -> bool:
    """Return whether the values are distinct in an improbably narrow range, or number the rows in order."""
    n_values = statistics.n_values
    # By the birthday problem, measurements would collide about n² / (2 range_size) times: here over 10.
    if statistics.n_distinct == n_values and n_values * n_values > 20 * statistics.range_size:
        return True
    if n_values <= 2 or statistics.range_size != n_values:
        return False
    can_be_row_numbers = is_first_column or (n_values > 3 and statistics.minimum in (0, 1))
    return can_be_row_numbers and bool((np.diff(integers) == 1).all())


def infer_text_column_type(column: pd.Series) -> ColumnType:
    """Classify a column of text, booleans or dates. It is NUMERIC if most cells parse, as `$5` does."""
    if column.dtype.kind == "m":
        return ColumnType.NUMERIC
    if column.dtype.kind == "M":
        return ColumnType.DATETIME
    if column.dtype.kind == "c":
        raise InputError(
            f"column {format_value(column.name)} contains complex numbers. Split it into two real columns."
        )
    if len(column) > _MAX_UNSAMPLED_ROWS and (
        sample_type := infer_type_from_sample(column.iloc[_sample_row_indices(len(column))])
    ):
        return sample_type
    codes, texts = factorize_text(column)
    text_counts = [
        (text, count)
        for text, count in zip(texts, np.bincount(codes).tolist(), strict=True)
        if text not in MISSING_MARKERS
    ]
    if not text_counts:
        return ColumnType.EMPTY
    is_declared_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    return _classify_texts(text_counts, infer_role_from_name(str(column.name)), is_declared_categorical)


def infer_type_from_sample(sample: pd.Series) -> ColumnType | None:
    """Return a long text column's type if `sample` shows ids or dates, which take seconds to factorize."""
    if isinstance(sample.dtype, pd.CategoricalDtype):
        return None
    sample_type = infer_text_column_type(sample)
    return (
        sample_type if sample_type in (ColumnType.ID, ColumnType.DATETIME, ColumnType.TIME_OF_DAY) else None
    )


def _classify_texts(
    text_counts: list[tuple[str, int]], role: NameRole | None, is_declared_categorical: bool
) -> ColumnType:
    """Classify a column from its distinct non-missing texts, each with its number of occurrences."""
    n_values = sum(count for _, count in text_counts)
    is_mostly_distinct = are_mostly_distinct(len(text_counts), n_values)
    has_id_values = is_mostly_distinct and n_values >= MIN_ROWS_FOR_UNNAMED_IDS
    if is_declared_categorical:
        if role in _LABEL_TYPES_BY_ROLE:
            return _LABEL_TYPES_BY_ROLE[role]
        return ColumnType.ID if role is NameRole.ID or has_id_values else ColumnType.CATEGORICAL

    sample = text_counts[:: len(text_counts) // _MAX_PARSED_TEXTS + 1]
    n_sampled = sum(count for _, count in sample)
    non_numeric_counts = [count for text, count in sample if not is_number(text)]
    if non_numeric_counts:
        if role in _LABEL_TYPES_BY_ROLE:
            return ColumnType.ID if has_id_values else _LABEL_TYPES_BY_ROLE[role]
        if role is NameRole.ID or (is_mostly_distinct and role in (NameRole.ROW_NAME, NameRole.CODE)):
            return ColumnType.ID
    n_categories = len({text.casefold() for text, _ in text_counts})
    max_categories = min(MAX_CATEGORIES, max(n_values / 2, _MAX_UNREPEATED_CATEGORIES))
    if not is_symbol(unit := infer_unit([text for text, _ in sample])):
        quantities = {text: parse_any_quantity(text, unit) for text, _ in sample}
        fraction = sum(count for text, count in sample if quantities[text] is not None) / n_sampled
        # Few values such as `2 years` and `10+ years` are categories.
        if fraction == 1 or (fraction >= _MIN_QUANTITY_FRACTION and n_categories > max_categories):
            is_time = unit == DURATION_UNIT and _are_times_of_day(quantities, role)
            return ColumnType.TIME_OF_DAY if is_time else ColumnType.NUMERIC
    if sum(count for text, count in sample if is_datetime(text)) > _MIN_DATETIME_FRACTION * n_sampled:
        return ColumnType.DATETIME
    # Repeated text among a few numbers is an ordinal scale, such as 2, 3, 4 and "5 or more".
    is_ordinal = min(non_numeric_counts, default=0) > 1 and len(text_counts) <= _MAX_DISCRETE_VALUES
    if 2 * sum(non_numeric_counts) <= n_sampled and not is_ordinal:
        return ColumnType.NUMERIC
    if is_mostly_distinct:
        return ColumnType.ID
    return ColumnType.CATEGORICAL if n_categories <= max_categories else ColumnType.FREE_TEXT


def _are_times_of_day(seconds_by_text: dict[str, float | None], role: NameRole | None) -> bool:
    """Return whether texts such as `09:15` are times of day and not durations.

    Durations exceed 24 hours, stay small, or lack the leading zero of a clock. The name decides otherwise.
    """
    seconds = {text: value for text, value in seconds_by_text.items() if value is not None}
    if role is NameRole.DURATION or not all(map(_TIME_OF_DAY_PATTERN.fullmatch, seconds)):
        return False
    is_time_axis = len(seconds) > _MAX_DISCRETE_VALUES and np.ptp(np.diff(list(seconds.values()))) < 1e-6
    if role in (NameRole.TIME_OF_DAY, NameRole.DATE) or is_time_axis:
        return True
    hours = [text.partition(":")[0] for text in seconds]
    return min(map(len, hours)) == 2 and max(map(int, hours)) >= _MIN_LATEST_HOUR
