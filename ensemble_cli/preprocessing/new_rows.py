"""New rows: matching their columns to those of a fitted table, and encoding them in the same way."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ensemble_cli.errors import InputError
from ensemble_cli.io.batched_table import BatchedTable
from ensemble_cli.io.column_names import NameRole, infer_role_from_name
from ensemble_cli.io.formats.in_memory import convert_to_raw_table, expand_vectors
from ensemble_cli.io.raw_table import Matrix, RawTable, prefix_errors_with_path
from ensemble_cli.io.reader import open_raw_table, read_raw_table
from ensemble_cli.messages import MessageLike
from ensemble_cli.preprocessing.alignment import normalize_id_name
from ensemble_cli.preprocessing.column_types import (
    ColumnType,
    compute_column_statistics,
    infer_numeric_column_type,
    infer_text_column_type,
)
from ensemble_cli.preprocessing.encoder import TableEncoder
from ensemble_cli.preprocessing.type_options import Column
from ensemble_cli.text import format_count, format_list

# The leading rows that show whether a column that the fitted table lacked holds ids.
_N_INSPECTED_ROWS = 100_000


class NewRows(NamedTuple):
    """Rows that a fitted `TableEncoder` has encoded."""

    features: Matrix  # shape (n_rows, n_features), NaN where missing
    ids: pd.DataFrame | None
    has_unseen_category: np.ndarray  # shape (n_rows,): whether a row has a category that was not fitted
    notes: Sequence[MessageLike] = ()  # on how several tables were joined


class ColumnMatch(NamedTuple):
    """How the columns of new rows correspond to the fitted ones. It holds for every batch of a table."""

    renaming: dict[str, str]  # for every column that is a feature or holds ids
    id_columns: list[str]  # by their new names

    @classmethod
    def from_table(
        cls, table: BatchedTable, encoder: TableEncoder, extra_ids: Sequence[Column] = ()
    ) -> ColumnMatch:
        """Match by name, or by position if either table has no header. `extra_ids` adds id columns."""
        if not table.n_rows:
            raise InputError("there are no new rows.")
        head = table.head
        renamed = head.rename_columns(_match_columns(head, encoder))
        new_names = dict(zip(head.column_names, renamed.column_names, strict=True))
        id_columns = [new_names[head.resolve_column(column)] for column in extra_ids]
        id_columns += [
            name for name in [*encoder.id_columns, *renamed.id_columns] if name in renamed.column_names
        ]
        if not id_columns or (not extra_ids and not set(encoder.id_columns) <= set(id_columns)):
            fitted_names = set(encoder.columns)
            unfitted_names = [name for name in head.frame if new_names[name] not in fitted_names]
            id_columns += [new_names[name] for name in _detect_new_id_columns(table, unfitted_names)]
        used_names = {*encoder.feature_columns, *id_columns}
        renaming = {name: new_name for name, new_name in new_names.items() if new_name in used_names}
        return cls(renaming, list(dict.fromkeys(id_columns)))

    def iter_new_rows(self, table: BatchedTable, encoder: TableEncoder) -> Iterator[NewRows]:
        """Yield each batch of `table`, encoded."""
        for batch in table.iter_batches(list(self.renaming)):
            renamed = batch.rename_columns(self.renaming)
            features, has_unseen_category = encoder.transform(renamed)
            ids = renamed.copy_to_frame(self.id_columns).build_id_frame(self.id_columns)
            yield NewRows(features, ids, has_unseen_category)


def iter_new_rows(
    path: Path, encoder: TableEncoder, ids: Sequence[Column] = (), **options: Any
) -> Iterator[NewRows]:
    """Yield the result of `read_new_rows` in consecutive parts, of which a large file has several."""
    with prefix_errors_with_path(path):
        table = open_raw_table(
            path, ignore=encoder.dropped_columns, fitted_schema=encoder.fitted_schema, **options
        )
        yield from ColumnMatch.from_table(table, encoder, ids).iter_new_rows(table, encoder)


def read_new_rows(
    path: str | Path, encoder: TableEncoder, ids: Sequence[Column] = (), **options: Any
) -> NewRows:
    """Read a file and encode it with a fitted `encoder`.

    `ids` adds to the id columns of the fitted table. `options` are fields of `ReadOptions`.
    """
    with prefix_errors_with_path(path):
        table = read_raw_table(
            path, ignore=encoder.dropped_columns, fitted_schema=encoder.fitted_schema, **options
        )
        return encode_new_rows(table, encoder, ids)


def convert_new_rows(data: Any, encoder: TableEncoder) -> NewRows:
    """Encode a DataFrame, an array or a sparse matrix with a fitted `encoder`."""
    table = convert_to_raw_table(data, allow_non_numeric=encoder.has_typed_columns)
    frame = expand_vectors(table.frame, set(encoder.columns), encoder.fitted_schema)
    return encode_new_rows(replace(table, frame=frame), encoder)


def encode_new_rows(table: RawTable, encoder: TableEncoder, extra_ids: Sequence[Column] = ()) -> NewRows:
    """Match the columns of a table in memory to the fitted ones, and encode the rows."""
    batches = BatchedTable.from_table(table)
    [rows] = ColumnMatch.from_table(batches, encoder, extra_ids).iter_new_rows(batches, encoder)
    return rows


def _detect_new_id_columns(table: BatchedTable, names: list[str]) -> list[str]:
    """Return those of `names` that hold ids, by their names or their leading values."""
    if not names:
        return []
    row_indices = np.arange(_N_INSPECTED_ROWS) if table.n_rows > _N_INSPECTED_ROWS else None
    frame = table.load_columns(names, row_indices).frame
    first_name = table.head.frame.columns[0]
    return [name for name in names if _is_id_column(frame[name], is_first_column=name == first_name)]


def _is_id_column(column: pd.Series, *, is_first_column: bool) -> bool:
    """Return whether the column's name suggests ids, which decides for a few rows, or its values do."""
    name = str(column.name)
    if infer_role_from_name(name) in (NameRole.ID, NameRole.ROW_NAME):
        return True
    if column.dtype.kind not in "iuf":
        return infer_text_column_type(column) is ColumnType.ID
    values = column.to_numpy(float, na_value=np.nan)
    [statistics] = compute_column_statistics(values[:, None])
    return (
        infer_numeric_column_type(name, values, statistics, is_first_column=is_first_column) is ColumnType.ID
    )


def has_fitted_columns(table: RawTable, encoder: TableEncoder) -> bool:
    """Return whether `table` has the columns that `encoder` needs."""
    try:
        _match_columns(table, encoder)
    except InputError:
        return False
    return True


def _match_columns(table: RawTable, encoder: TableEncoder) -> dict[str, str]:
    match = _match_columns_by_name if table.has_header and encoder.has_header else _match_columns_by_position
    return match(table, encoder)


def _match_columns_by_name(table: RawTable, encoder: TableEncoder) -> dict[str, str]:
    """Map names that differ in letter case, or for ids in separators, to the fitted names.

    Raise an InputError for an absent feature.
    """
    present_names = set(table.column_names)
    fitted_names = set(encoder.columns)
    unmatched = {name.casefold(): name for name in table.column_names if name not in fitted_names}
    renaming = {
        unmatched[name.casefold()]: name
        for name in encoder.feature_columns + encoder.id_columns
        if name not in present_names and name.casefold() in unmatched
    }
    present_names.update(renaming.values())
    absent_id_names = {
        normalize_id_name(name): name for name in encoder.id_columns if name not in present_names
    }
    for name in unmatched.values():
        if name not in renaming and normalize_id_name(name) in absent_id_names:
            renaming[name] = absent_id_names.pop(normalize_id_name(name))
    if absent_names := [name for name in encoder.feature_columns if name not in present_names]:
        unused_names = [name for name in unmatched.values() if name not in renaming]
        advice = f"Add them, or rename one of {format_list(unused_names)}." if unused_names else "Add them."
        raise InputError(
            f"the new rows lack columns that the model was fitted on: {format_list(absent_names)}. {advice}"
        )
    return renaming


def _match_columns_by_position(table: RawTable, encoder: TableEncoder) -> dict[str, str]:
    """Map the columns in order to the fitted ones, of which labels, ids and non-features may be absent."""
    names = [name for name in table.column_names if name not in table.annotation_columns + table.id_columns]
    without_labels = [name for name in encoder.columns if name not in encoder.label_columns]
    without_labels_and_ids = [name for name in without_labels if name not in encoder.id_columns]
    for fitted_names in encoder.columns, without_labels, without_labels_and_ids, encoder.feature_columns:
        if len(fitted_names) == len(names):
            return dict(zip(names, fitted_names, strict=True))
    raise InputError(
        f"the new rows have {format_count(len(names), 'column')}, where the fitted table had "
        f"{len(without_labels):,}. Unless both have a header, columns are matched by position."
    )
