"""Several tables for the same rows: each is encoded by itself, and all become one `FeatureTable`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.errors import InputError
from ensemble_cli.io.batched_table import BatchedTable
from ensemble_cli.io.formats.in_memory import convert_to_raw_table
from ensemble_cli.io.raw_table import RawTable, prefix_errors_with_path
from ensemble_cli.io.reader import open_raw_table, read_raw_table
from ensemble_cli.messages import Message, MessageLike
from ensemble_cli.preprocessing.alignment import normalize_id_name
from ensemble_cli.preprocessing.encoder import TableEncoder
from ensemble_cli.preprocessing.feature_types import FeatureSchema
from ensemble_cli.preprocessing.row_join import RowJoin, TableRows, join_rows
from ensemble_cli.preprocessing.table import (
    ColumnRoles,
    FeatureTable,
    build_feature_table,
    convert_table,
    expand_feature_vectors,
    pop_column_options,
)
from ensemble_cli.preprocessing.table_set import (
    TABLE_SEPARATOR,
    add_index_ids,
    find_column,
    index_data_by_name,
    index_files_by_name,
    index_views_by_name,
    is_table_mapping,
    strip_table_name,
)
from ensemble_cli.preprocessing.type_options import TypeOptions, to_list
from ensemble_cli.preprocessing.values import normalize_category
from ensemble_cli.text import format_list, format_value


def read_tables(paths: Sequence[Path], *, allow_batches: bool = False, **options: Any) -> FeatureTable:
    """Read and join files, of which a MAT file may hold several views. `options` are as in `read_table`.

    With `allow_batches`, one large file stays on disk if its format can be read in batches.
    """
    roles, type_options = pop_column_options(options)
    read_file = open_raw_table if allow_batches and len(paths) == 1 else read_raw_table
    raw_tables: dict[str, RawTable] = {}
    for name, path in index_files_by_name(paths).items():
        with prefix_errors_with_path(path):
            ignore = [strip_table_name(column, name) for column in to_list(roles.ignore)]
            table = BatchedTable.from_table(read_file(path, ignore=ignore, separate_views=True, **options))
            if len(paths) == 1 and not table.head.views:
                return build_feature_table(table, roles, type_options)
        raw_tables |= index_views_by_name(name, table.head, is_only_file=len(paths) == 1)
    return _encode_and_join(raw_tables, roles, type_options, {})


def convert_tables(
    data: Any, roles: ColumnRoles | None = None, type_options: TypeOptions | None = None
) -> FeatureTable:
    """Encode and join a mapping of tables by name, or encode one table as `convert_table` does."""
    if not is_table_mapping(data):
        return convert_table(data, roles, type_options)
    data = index_data_by_name(data)
    raw_tables = {}
    for name, each in data.items():
        with prefix_errors_with_path(name):
            raw_tables[name] = convert_to_raw_table(each)
    return _encode_and_join(raw_tables, roles or ColumnRoles(), type_options or TypeOptions(), data)


def _encode_and_join(
    raw_tables: dict[str, RawTable], roles: ColumnRoles, type_options: TypeOptions, data: Mapping[str, Any]
) -> FeatureTable:
    """Encode each table and join them. `data` has the Python objects that they came from, if any."""
    find_in_tables = cache(lambda column: find_column(column, raw_tables))
    for options in roles, type_options:  # an unknown column is no error of one table
        options.map_columns(lambda column: next(iter(find_in_tables(column).values())))

    def encode_table(name: str, table: RawTable) -> FeatureTable:
        with prefix_errors_with_path(name):
            table_roles = roles.map_columns(lambda column: find_in_tables(column).get(name))
            table_options = type_options.map_columns(lambda column: find_in_tables(column).get(name))
            if data:
                table, table_roles, table_options = expand_feature_vectors(table, table_roles, table_options)
            return build_feature_table(table, table_roles, table_options, requires_features=False)

    tables = {name: encode_table(name, table) for name, table in raw_tables.items()}
    # An id column is one in every table, although in some its values may not show that.
    id_names = {
        normalize_id_name(column)
        for table in tables.values()
        if table.encoder.has_header
        for column in table.encoder.id_columns
    }
    for name, raw_table in raw_tables.items():
        other_names = raw_table.frame.columns.difference(tables[name].encoder.id_columns).tolist()
        marked = raw_table.mark_id_columns(
            [each for each in other_names if normalize_id_name(each) in id_names]
        )
        if marked.id_columns != raw_table.id_columns:
            tables[name] = encode_table(name, marked)

    if not any(table.feature_names for table in tables.values()):
        problem = "no numeric or categorical column of any table varies between the rows."
        raise InputError(Message.join(" ", [problem, *_prefix_notes(tables)]))
    ids = add_index_ids({name: table.ids for name, table in tables.items()}, data)
    rows = {
        name: TableRows(each.features.shape[0], ids[name], bool(each.feature_names))
        for name, each in tables.items()
    }
    return _join_tables(tables, join_rows(rows))


def _prefix_notes(tables: dict[str, FeatureTable]) -> list[MessageLike]:
    return [Message(f"{name}: ", note) for name, table in tables.items() for note in table.notes]


def _join_tables(tables: dict[str, FeatureTable], rows: RowJoin) -> FeatureTable:
    encoders = {name: table.encoder for name, table in tables.items()}
    encoder, joined_names = join_encoders(encoders), _build_joined_names(encoders)
    feature_tables = {name: tables[name] for name in tables if tables[name].feature_names}
    schemas = [table.schema for table in feature_tables.values()]
    described_frames = [
        table.described_columns.reindex(rows.row_indices[name])
        .reset_index(drop=True)
        .rename(columns=joined_names[name])
        for name, table in tables.items()
        if table.described_columns is not None
    ]
    ground_truth, class_names = _join_ground_truth(tables, rows)
    return FeatureTable(
        features=rows.join_features({name: table.features for name, table in feature_tables.items()}),
        schema=FeatureSchema(
            types=np.concatenate([schema.types for schema in schemas]),
            variable_indices=np.repeat(np.arange(len(encoder.feature_columns)), encoder.feature_counts),
            table_indices=np.repeat(np.arange(len(schemas)), [len(schema.types) for schema in schemas]),
        ),
        feature_names=encoder.feature_names,
        is_indicator=encoder.is_indicator,
        source_column_indices=encoder.source_column_indices,
        ids=rows.ids,
        reportable_ids=_join_reportable_ids(tables, rows),
        ground_truth=ground_truth,
        class_names=class_names,
        described_columns=pd.concat(described_frames, axis=1) if described_frames else None,
        notes=[*_prefix_notes(tables), *rows.notes],
        excluded_columns=_merge_by_column(
            {name: each.excluded_columns for name, each in tables.items()}, joined_names
        ),
        treatment=_merge_by_column({name: each.treatment for name, each in tables.items()}, joined_names),
        encoder=encoder,
    )


def _join_columns(columns_by_table: Mapping[str, pd.Series], rows: RowJoin) -> pd.DataFrame:
    """Return one column of each table in the joined order, null where the table lacks the row."""
    columns = {
        name: each.reindex(rows.row_indices[name]).to_numpy() for name, each in columns_by_table.items()
    }
    return pd.DataFrame(columns, dtype=object)


def _join_reportable_ids(tables: dict[str, FeatureTable], rows: RowJoin) -> pd.Series | None:
    """Return each row's id from the first table that has the row and an id column that the user named."""
    columns = {
        name: each.reportable_ids
        for name, each in tables.items()
        if isinstance(each.reportable_ids, pd.Series)
    }
    if not columns:
        return None
    first_ids = _join_columns(columns, rows).bfill(axis=1).iloc[:, 0]
    return first_ids.fillna("").rename(next(iter(columns.values())).name)


def _join_ground_truth(
    tables: dict[str, FeatureTable], rows: RowJoin
) -> tuple[np.ndarray | None, list[str] | None]:
    """Return the class codes and names. Every row needs a label, on which the tables must agree."""
    labels_by_table = {
        name: pd.Series(np.array(table.class_names, object)[table.ground_truth])
        for name, table in tables.items()
        if table.ground_truth is not None
    }
    if not labels_by_table:
        return None, None
    labels = _join_columns(labels_by_table, rows)
    merged = labels.bfill(axis=1).iloc[:, 0]

    def format_row(is_selected: pd.Series) -> str:
        index = int(is_selected.argmax())
        return f"row {index + 1}" if rows.ids is None else f"the id {format_value(rows.ids.iloc[index, 0])}"

    if (is_missing := merged.isna()).any():
        raise InputError(
            f"the ground-truth label of {format_row(is_missing)} is missing ({is_missing.sum():,} in total), "
            f"because the row is not in {format_list(labels)}. Add the label or delete the row."
        )
    keys = {
        label: normalize_category(label) for label in pd.unique(labels.to_numpy().ravel()) if pd.notna(label)
    }
    for name, column in labels.items():
        if (differs := column.notna() & (column.map(keys) != merged.map(keys))).any():
            raise InputError(
                f"the tables disagree on the ground truth of {format_row(differs)}: {format_value(name)} has "
                f"{format_value(column[differs].iloc[0])}, and another "
                f"{format_value(merged[differs].iloc[0])}. "
                "Correct the labels, or give the tables ids if their rows are in different orders."
            )
    codes, class_names = pd.factorize(merged)
    return codes, class_names.tolist()


def _build_joined_names(encoders: Mapping[str, TableEncoder]) -> dict[str, dict[str, str]]:
    """Return each table's columns with their names in the joined table.

    A name that could be another table's gets the table's name as a prefix. Ids and labels are merged instead.
    """
    counts = Counter(column for encoder in encoders.values() for column in encoder.columns)
    merged_counts = Counter(
        column for encoder in encoders.values() for column in [*encoder.id_columns, *encoder.label_columns]
    )
    return {
        name: {
            column: column
            if counts[column] == merged_counts[column] or (counts[column] == 1 and encoder.has_header)
            else f"{name}{TABLE_SEPARATOR}{column}"
            for column in encoder.columns
        }
        for name, encoder in encoders.items()
    }


def _merge_by_column[Value](
    mappings: Mapping[str, Mapping[str, Value]], joined_names: dict[str, dict[str, str]]
) -> dict[str, Value]:
    """Merge each table's mapping by column into one by joined name."""
    return {
        joined_names[name][column]: value for name in mappings for column, value in mappings[name].items()
    }


def join_encoders(encoders: Mapping[str, TableEncoder]) -> TableEncoder:
    """Return the encoder that describes the joined table, and holds those of the tables."""
    joined_names = _build_joined_names(encoders)

    def join_names(attribute: str) -> list[str]:
        columns = {name: dict.fromkeys(getattr(encoder, attribute)) for name, encoder in encoders.items()}
        return list(_merge_by_column(columns, joined_names))

    return TableEncoder(
        columns=join_names("columns"),
        has_header=True,
        feature_columns=join_names("feature_columns"),
        categories=_merge_by_column({name: each.categories for name, each in encoders.items()}, joined_names),
        id_columns=join_names("id_columns"),
        label_columns=join_names("label_columns"),
        is_sparse=any(encoder.is_sparse for encoder in encoders.values()),
        ordinals=_merge_by_column({name: each.ordinals for name, each in encoders.items()}, joined_names),
        tables=dict(encoders),
    )
