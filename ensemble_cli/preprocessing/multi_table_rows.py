"""New rows for a model that was fitted on one table or on several."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ensemble_cli.errors import InputError
from ensemble_cli.io.raw_table import RawTable, prefix_errors_with_path
from ensemble_cli.io.reader import read_raw_table
from ensemble_cli.preprocessing.encoder import TableEncoder
from ensemble_cli.preprocessing.new_rows import (
    NewRows,
    convert_new_rows,
    encode_new_rows,
    has_fitted_columns,
    iter_new_rows,
)
from ensemble_cli.preprocessing.row_join import TableRows, join_rows
from ensemble_cli.preprocessing.table_set import (
    add_index_ids,
    find_column,
    index_data_by_name,
    index_files_by_name,
    is_table_mapping,
)
from ensemble_cli.preprocessing.type_options import Column
from ensemble_cli.text import format_list


def iter_new_tables(
    paths: Sequence[Path], encoder: TableEncoder, ids: Sequence[Column] = (), **options: Any
) -> Iterator[NewRows]:
    """Yield the rows of one file in batches, or the joined rows of a file for each fitted table at once.

    The other arguments are as in `read_new_rows`.
    """
    if encoder.tables:
        return iter([_read_and_join(paths, encoder, ids, options)])
    if len(paths) > 1:
        raise InputError(f"the model was fitted on one table, but got {len(paths)} files. Give one.")
    return iter_new_rows(paths[0], encoder, ids, **options)


def _read_and_join(
    paths: Sequence[Path], encoder: TableEncoder, ids: Sequence[Column], options: dict[str, Any]
) -> NewRows:
    files = index_files_by_name(paths)
    # A table without features, such as one of labels, may be omitted.
    remaining = {
        name: each
        for name, each in encoder.tables.items()
        if each.feature_columns or name in files or len(files) == len(encoder.tables)
    }
    tables_by_file: dict[str, dict[str, RawTable]] = {}
    # A file with the name of a fitted table goes first, so that no other file is matched to that table.
    for file_name in sorted(files, key=lambda name: name not in remaining):
        if not remaining:
            raise _build_table_error(encoder, f"{files[file_name]} is one too many")
        with prefix_errors_with_path(files[file_name]):
            candidates = {file_name: remaining[file_name]} if file_name in remaining else remaining
            tables_by_file[file_name] = _read_matching_tables(files[file_name], candidates, options)
        remaining = {name: each for name, each in remaining.items() if name not in tables_by_file[file_name]}
    raw_tables = {name: table for file_name in files for name, table in tables_by_file[file_name].items()}
    rows = {}
    id_columns = [find_column(column, raw_tables) for column in ids]
    for name, table_encoder in _select_feature_encoders(encoder, raw_tables).items():
        with prefix_errors_with_path(name):
            table_ids = [columns[name] for columns in id_columns if name in columns]
            rows[name] = encode_new_rows(raw_tables[name], table_encoder, table_ids)
    joined = _join_new_rows(rows, [name for name in raw_tables if name in rows], {})
    notes = [
        f"Read {files[file_name].name} as the fitted {format_list(tables)}."
        for file_name, tables in tables_by_file.items()
        if file_name not in tables
    ]
    return joined._replace(notes=[*notes, *joined.notes])


def _read_matching_tables(
    path: Path, encoders: dict[str, TableEncoder], options: dict[str, Any]
) -> dict[str, RawTable]:
    """Return the file by the name of the first of `encoders` whose columns it has, or its views in order."""
    tables = {}
    for name, encoder in encoders.items():
        table = read_raw_table(
            path,
            ignore=encoder.dropped_columns,
            fitted_schema=encoder.fitted_schema,
            separate_views=True,
            **options,
        )
        if table.views:
            if len(table.views) > len(encoders):
                raise InputError(f"it has {len(table.views)} views, but the model has only {len(encoders)}.")
            return dict(zip(encoders, table.views.values(), strict=False))
        if encoder.feature_columns and has_fitted_columns(table, encoder):
            return {name: table}
        tables[name] = table
    # Without a match, encoding names the columns that the first table lacks.
    name = min(tables, key=lambda name: bool(encoders[name].feature_columns))
    return {name: tables[name]}


def convert_new_tables(data: Any, encoder: TableEncoder) -> NewRows:
    """Encode one table, or encode and join a mapping with the names of the fitted tables."""
    if not encoder.tables:
        if is_table_mapping(data):
            raise InputError("the model was fitted on one table, but got a dict. Pass the table itself.")
        return convert_new_rows(data, encoder)
    if not is_table_mapping(data):
        raise _build_table_error(encoder, "got one. Pass a dict with these keys")
    data = index_data_by_name(data)
    if unknown_names := [name for name in data if name not in encoder.tables]:
        raise _build_table_error(encoder, f"got {format_list(unknown_names)}")
    rows = {}
    for name, table_encoder in _select_feature_encoders(encoder, data).items():
        with prefix_errors_with_path(name):
            rows[name] = convert_new_rows(data[name], table_encoder)
    return _join_new_rows(rows, [name for name in data if name in rows], {name: data[name] for name in rows})


def _select_feature_encoders(encoder: TableEncoder, new_tables: Mapping[str, Any]) -> dict[str, TableEncoder]:
    """Return the encoders of the tables with features, or raise an InputError if `new_tables` lacks one."""
    encoders = {name: each for name, each in encoder.tables.items() if each.feature_columns}
    if absent_names := [name for name in encoders if name not in new_tables]:
        raise _build_table_error(encoder, f"the new rows lack {format_list(absent_names)}")
    return encoders


def _build_table_error(encoder: TableEncoder, problem: str) -> InputError:
    return InputError(f"the model was fitted on the tables {format_list(encoder.tables)}, but {problem}.")


def _join_new_rows(rows: dict[str, NewRows], input_order: list[str], data: Mapping[str, Any]) -> NewRows:
    """Join `rows`, which is in the fitted order. The rows of the first table in `input_order` come first."""
    ids = add_index_ids({name: each.ids for name, each in rows.items()}, data)
    join = join_rows({name: TableRows(rows[name].features.shape[0], ids[name]) for name in input_order})
    # The index -1, of a row that a table lacks, selects the appended False.
    masks = [
        np.append(each.has_unseen_category, False)[join.row_indices[name]] for name, each in rows.items()
    ]
    features = join.join_features({name: each.features for name, each in rows.items()})
    return NewRows(features, join.ids, np.any(masks, axis=0), join.notes)
