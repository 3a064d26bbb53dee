"""Base clusterings that the user supplies: a table with one row per sample and one column per labeling."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.errors import InputError
from ensemble_cli.formula_guard import unescape_spreadsheet_formula
from ensemble_cli.io.cells import MISSING_MARKERS, is_text_token, parse_number, select_missing_markers
from ensemble_cli.io.column_names import NameRole, infer_role_from_name
from ensemble_cli.io.columns import format_cell_location, is_numeric_dtype
from ensemble_cli.io.formats.in_memory import convert_to_raw_table, to_pandas_if_frame
from ensemble_cli.io.raw_table import RawTable, prefix_errors_with_path
from ensemble_cli.io.reader import read_raw_table
from ensemble_cli.messages import IfAvailable, Message, MessageLike, Parameter
from ensemble_cli.preprocessing.column_types import MIN_ROWS_FOR_UNNAMED_IDS, ColumnType, are_mostly_distinct
from ensemble_cli.preprocessing.noise_labels import NoiseLabel, advise_on_noise_label, mask_noise_labels
from ensemble_cli.preprocessing.schema_inference import (
    UserRole,
    describe_excluded_columns,
    get_declared_types,
)
from ensemble_cli.preprocessing.table import ColumnRoles
from ensemble_cli.preprocessing.type_options import Column
from ensemble_cli.preprocessing.values import factorize_text, parse_ground_truth
from ensemble_cli.text import format_count, format_list, format_value

# From this magnitude on, float64 cannot represent every integer, so distinct labels could merge.
_FLOAT_INTEGER_LIMIT = 2**53
# Empirical. This many distinct numbers are labels however few rows there are.
_MAX_UNCHECKED_LABELS = 10
# Empirical. One text in this many rows is a comment, whereas programs number a single cluster 0 or 1.
_MIN_ROWS_FOR_CONSTANT_TEXT = 11
# Empirical. The fewest labels among which a single text cell is an error.
_MIN_LABELS_FOR_TEXT_CHECK = 5
# Empirical. With fewer columns, a table counts as transposed only on stronger evidence.
_MIN_COLUMNS_FOR_TRANSPOSED = 10
# The test for a transposed table inspects this many rows and columns, each up to this length.
_N_ORIENTATION_VECTORS = 50
_MAX_ORIENTATION_LENGTH = 2000


@dataclass(frozen=True, eq=False)
class Labelings:
    """Base clusterings, with the other columns of their table kept apart.

    Attributes
    ----------
    values : pandas.DataFrame of shape (n_rows, n_labelings)
        Labels of any type, null where missing.
    ids : pandas.DataFrame or None
        The id columns, as strings.
    notes : list of str or Message
        What was skipped, excluded or assumed. The consumer renders them with its front.
    ground_truth : ndarray of shape (n_rows,) or None
        The classes that the file declares, numbered in order of first occurrence.
    excluded_columns : dict of str to ColumnType
        The columns that were excluded without the user's request.
    noise_advice : list of str or Message
        Those of `notes` that question the noise label.
    """

    values: pd.DataFrame
    ids: pd.DataFrame | None
    notes: list[MessageLike]
    ground_truth: np.ndarray | None = None
    excluded_columns: dict[str, ColumnType] = field(default_factory=dict)
    noise_advice: list[MessageLike] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        """The name of each labeling."""
        return list(self.values.columns)


def read_labelings(
    path: str | Path,
    *,
    ids: Sequence[Column] = (),
    ignore: Sequence[Column] = (),
    noise_label: NoiseLabel | None = None,
    **options: Any,
) -> Labelings:
    """Read a file of base clusterings, in which `noise_label` is a missing label.

    `ids` and `ignore` are as in `ColumnRoles`, and `options` are fields of `ReadOptions`.
    """
    with prefix_errors_with_path(path):
        table = read_raw_table(path, ignore=ignore, expects_labelings=True, **options)
        if table.matrix is not None:
            raise InputError("it contains a feature matrix. Save the labelings as a separate table.")
        table = _unescape_column_names(table, [*ids, *ignore])
        roles = ColumnRoles(ids=ids, ignore=ignore).resolve_columns(table)
        frame = table.frame.drop(columns=list(roles))
        has_known_orientation = table.has_header or table.label_column or options.get("transpose")
        if _is_wide(frame) and not has_known_orientation and _is_transposed(frame, has_header=False):
            remedy = IfAvailable(t"give {Parameter('transpose', True)}", "transpose the file")
            raise _build_transposed_error(frame, remedy, "give the columns a header")

        columns = _parse_label_columns(table, frame)
        excluded = _find_non_labelings(columns, first_column=table.frame.columns[0])
        excluded |= {
            name: declared for name, declared in get_declared_types(table).items() if name in columns
        }
        _reject_fractional_labels(columns, excluded)
        labelings = _collect_labelings(columns, excluded, noise_label)
        for _, column in labelings.values.set_axis(frame.index).items():
            _reject_single_text_cell(column)

        ground_truth = None
        if table.label_column in columns and columns[table.label_column].notna().all():
            ground_truth = parse_ground_truth(table.frame[table.label_column]).codes
        id_columns = [name for name in roles if UserRole.IDS in roles[name]] + _get_id_columns(excluded)
        return replace(
            labelings,
            ids=table.build_id_frame(id_columns),
            notes=[*table.notes, *labelings.notes, *_describe_marker_labels(labelings.values)],
            ground_truth=ground_truth,
        )


def convert_labelings(data: Any, noise_label: NoiseLabel | None = None) -> Labelings:
    """Convert an array, nested lists or a data frame of shape (n_rows, n_labelings).

    Any hashable value is a label, and None, NaN and `noise_label` are missing labels.
    """
    data = to_pandas_if_frame(data)
    is_frame = isinstance(data, pd.DataFrame)
    cells = data if is_frame or isinstance(data, np.ndarray) else np.array(data, dtype=object)
    if cells.ndim != 2 or 0 in cells.shape:
        raise InputError(
            f"labelings must have one row per sample and one column per labeling, got shape {cells.shape}."
        )
    table = convert_to_raw_table(pd.DataFrame(cells))
    # The categories of a column may be numbers, including the noise label.
    frame = table.frame.astype(dict.fromkeys(table.frame.select_dtypes("category"), object)).infer_objects()
    for _, column in frame.loc[:, frame.dtypes == "object"].items():
        factorize_text(column)  # raises an InputError for unhashable cells

    n_rows, n_columns = frame.shape
    is_list_of_arrays = isinstance(data, list | tuple) and hasattr(data[0], "shape")
    if (is_list_of_arrays and n_columns > n_rows) or _is_transposed(
        frame, has_header=is_frame, accept_tie=n_columns >= _MIN_COLUMNS_FOR_TRANSPOSED
    ):
        raise _build_transposed_error(frame, "pass np.column_stack(labelings)", "pass them as a DataFrame")
    columns = dict(frame.items())
    excluded = _find_non_labelings(columns) if is_frame else {}
    labelings = _collect_labelings(columns, excluded, noise_label)
    return replace(labelings, ids=table.build_id_frame(_get_id_columns(excluded)))


def _unescape_column_names(table: RawTable, requested_columns: list[Column]) -> RawTable:
    """Remove the formula guard from the header of one of our own files, unless the user has typed it."""
    renaming = {
        name: unescaped
        for name in table.column_names
        if (unescaped := unescape_spreadsheet_formula(name)) != name and name not in requested_columns
    }
    return table.rename_columns(renaming) if renaming else table


def _get_id_columns(excluded: dict[str, ColumnType]) -> list[str]:
    return [name for name, column_type in excluded.items() if column_type is ColumnType.ID]


def _is_wide(frame: pd.DataFrame) -> bool:
    return frame.shape[1] > 2 * len(frame)


def _is_transposed(frame: pd.DataFrame, *, has_header: bool, accept_tie: bool = False) -> bool:
    """Return whether the rows have consecutive labels, as labelings do, more often than the columns."""
    sample = frame.iloc[:_MAX_ORIENTATION_LENGTH, :_MAX_ORIENTATION_LENGTH]
    numbers = sample.select_dtypes("number").to_numpy(dtype=float, na_value=np.nan)
    row_fraction = _compute_consecutive_fraction(numbers)
    column_fraction = _compute_consecutive_fraction(numbers.T)
    if _is_wide(frame) and not has_header:
        return row_fraction >= column_fraction if accept_tie else row_fraction > column_fraction
    n_rows, n_columns = frame.shape
    is_large_enough = n_columns >= _MIN_COLUMNS_FOR_TRANSPOSED and n_rows > 2
    return is_large_enough and row_fraction == 1 and column_fraction < 0.5


def _compute_consecutive_fraction(vectors: np.ndarray) -> float:
    """Return the fraction of the first rows of `vectors` that have consecutive labels."""
    sample = vectors[:_N_ORIENTATION_VECTORS]
    return sum(map(_is_consecutive, sample)) / max(len(sample), 1)


def _is_consecutive(values: np.ndarray) -> bool:
    """Return whether the non-negative labels are 0, 1, 2, ... or 1, 2, 3, ..., as programs number them."""
    labels = np.unique(values[values >= 0])
    return bool(len(labels) > 1 and labels[0] <= 1 and (np.diff(labels) == 1).all())


def _build_transposed_error(frame: pd.DataFrame, remedy: MessageLike, confirmation: str) -> InputError:
    n_rows, n_columns = frame.shape
    return InputError(
        t"these would be {n_columns:,} labelings of {n_rows:,} samples, but they look like {n_rows:,} "
        t"labelings of {n_columns:,}. Each labeling must be a column: {remedy}. If the orientation is "
        t"correct, {confirmation}."
    )


def _parse_label_columns(table: RawTable, frame: pd.DataFrame) -> dict[str, pd.Series]:
    """Parse the columns of `frame`, a part of `table`. Integers too large for a float are read as text."""
    inexact_names = [
        name
        for name, column in frame.items()
        if is_numeric_dtype(column.dtype) and _FLOAT_INTEGER_LIMIT <= column.abs().max() < np.inf
    ]
    columns = dict(frame.items()) | dict(table.read_raw_columns(inexact_names).items())
    return {name: _parse_labels(column) for name, column in columns.items()}


def _parse_labels(column: pd.Series) -> pd.Series:
    """Return labels as floats if all are exactly representable numbers, or else as text. Missing is null."""
    if is_numeric_dtype(column.dtype):
        return column
    codes, texts = factorize_text(column)
    missing_markers = select_missing_markers(texts)
    numbers = [np.nan if text in missing_markers else parse_number(text, ".") for text in texts]
    if any(number is None or abs(number) >= _FLOAT_INTEGER_LIMIT for number in numbers):
        labels = np.array([None if text in missing_markers else text for text in texts], dtype=object)
    else:
        labels = np.array(numbers)  # so that 1 and 1.0 are one label
    return pd.Series(labels[codes], index=column.index, name=column.name, dtype=labels.dtype)


def _find_non_labelings(
    columns: dict[str, pd.Series], first_column: str | None = None
) -> dict[str, ColumnType]:
    """Return the types of the columns that do not group the rows. A file's `first_column` may be its ids."""
    types = {
        name: _infer_non_labeling_type(name, column, is_first_column=name == first_column)
        for name, column in columns.items()
    }
    return {name: column_type for name, column_type in types.items() if column_type is not None}


def _infer_non_labeling_type(name: str, column: pd.Series, *, is_first_column: bool) -> ColumnType | None:
    """Return None for a labeling. The name alone cannot decide, since `cluster_id` is one."""
    labels = column.dropna().unique()
    n_labels = len(labels)
    n_rows = len(column)
    if not n_labels:
        return ColumnType.EMPTY
    has_id_name = infer_role_from_name(name) in (NameRole.ID, NameRole.ROW_NAME, NameRole.CODE)
    is_mostly_distinct = are_mostly_distinct(n_labels, n_rows)
    if not is_numeric_dtype(column.dtype):
        if is_mostly_distinct and (n_rows >= MIN_ROWS_FOR_UNNAMED_IDS or has_id_name or is_first_column):
            return ColumnType.ID
        if n_labels == 1 and column.count() == n_rows >= _MIN_ROWS_FOR_CONSTANT_TEXT:
            return ColumnType.CONSTANT
        return None
    if is_mostly_distinct and (has_id_name or (is_first_column and n_labels == n_rows)):
        return ColumnType.MEASUREMENT if _find_fractional_cells(column).any() else ColumnType.ID
    # Empirical. A finer partition than this is a labeling only if its labels are consecutive.
    max_labels = max(_MAX_UNCHECKED_LABELS, min(n_rows / 2, 5 * n_rows**0.5))
    if n_labels > max_labels and (n_labels == n_rows or not _is_consecutive(np.array(labels))):
        return ColumnType.MEASUREMENT
    return None


def _collect_labelings(
    columns: dict[str, pd.Series], excluded: dict[str, ColumnType], noise_label: NoiseLabel | None
) -> Labelings:
    """Return the columns that are not excluded, with noise as missing labels, and without ids."""
    labelings = {name: column for name, column in columns.items() if name not in excluded}
    notes = describe_excluded_columns(excluded)
    if not labelings:
        raise InputError(Message.join(" ", ["it contains no labelings.", *notes]))
    masked, noise_notes = mask_noise_labels(labelings, noise_label)
    notes += noise_notes
    values = pd.DataFrame({name: column.array for name, column in masked.items() if column.notna().any()})
    if values.empty:
        raise InputError("all labels are missing.")
    if n_missing := int(values.isna().to_numpy().sum()):
        notes.append(f"The labelings have {format_count(n_missing, 'missing label')}.")
    advice = advise_on_noise_label(labelings, noise_label)
    return Labelings(values, None, notes + advice, excluded_columns=excluded, noise_advice=advice)


def _describe_marker_labels(values: pd.DataFrame) -> list[str]:
    """Return a note if text such as `NA` is used as a label."""
    text_labels = {
        label for _, column in values.items() if column.dtype.kind == "O" for label in column.unique()
    }
    if markers := sorted(text_labels & MISSING_MARKERS):
        return [f"Among text labels, {format_list(markers)} is a label too. Leave a missing label empty."]
    return []


def _find_fractional_cells(column: pd.Series) -> np.ndarray:
    """Return a mask of the cells that are non-integer or infinite floats."""
    if column.dtype.kind != "f":
        return np.zeros(len(column), dtype=bool)
    values = column.to_numpy(dtype=float, na_value=np.nan)
    return (np.floor(values) < values) | np.isinf(values)


def _reject_fractional_labels(columns: dict[str, pd.Series], excluded: dict[str, ColumnType]) -> None:
    """Raise an InputError for fractions in a labeling, or in as many columns as there are labelings."""
    fractional_columns = [column for column in columns.values() if _find_fractional_cells(column).any()]
    is_feature_table = len(fractional_columns) >= len(columns) - len(excluded)
    for column in fractional_columns:
        if is_feature_table or column.name not in excluded:
            row_index = int(_find_fractional_cells(column).argmax())
            remedy = IfAvailable(t"Exclude the column with {Parameter('ignore')}", "Delete the column")
            raise InputError(
                t"{format_cell_location(column, row_index)}: {column.iloc[row_index]} is not a label, which "
                t"must be an integer or text. {remedy}, or use `ensemble cluster` for a table of features."
            )


def _reject_single_text_cell(column: pd.Series) -> None:
    """Raise an InputError for one text cell among numbers: a second header, a row of units or a typo."""
    if column.dtype.kind != "O" or column.count() < _MIN_LABELS_FOR_TEXT_CHECK:
        return
    tokens = [label for label in column.dropna().unique() if is_text_token(label)]
    if len(tokens) == 1 and (is_token := (column == tokens[0]).to_numpy()).sum() == 1:
        raise InputError(
            f"{format_cell_location(column, int(is_token.argmax()))}: {format_value(tokens[0])} is the only "
            "text among numeric labels. Replace it by a number, or delete the row if it is not a sample."
        )
