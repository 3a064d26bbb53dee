"""Named raw tables for the same rows, from files or a mapping, and references to their columns."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from ensemble_cli.errors import InputError
from ensemble_cli.io.column_names import deduplicate_names
from ensemble_cli.io.formats.in_memory import to_pandas_if_frame
from ensemble_cli.io.raw_table import MAX_SUGGESTED_COLUMNS, RawTable
from ensemble_cli.preprocessing.type_options import Column
from ensemble_cli.text import format_value, suggest_choice

# Between the names of a table and of its column, as in `rna:TP53`.
TABLE_SEPARATOR = ":"


def index_files_by_name(paths: Sequence[Path]) -> dict[str, Path]:
    """Return the paths by distinct table names, which are the file names without their suffixes."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("a file is given more than once. Give each table once.")
    names = (Path(path.absolute().name.removesuffix(".gz")).stem for path in paths)
    return dict(zip(deduplicate_names(names), paths, strict=True))


def index_views_by_name(file_name: str, table: RawTable, *, is_only_file: bool) -> dict[str, RawTable]:
    """Return the tables of one file by name: the file's, or those of its views, such as `X{1}`."""
    prefix = "" if is_only_file else f"{file_name} "
    return {prefix + name: view for name, view in table.views.items()} or {file_name: table}


def is_table_mapping(data: Any) -> bool:
    """Return whether `data` maps names to tables. A sparse DOK matrix is a dict too, but one table."""
    return isinstance(data, Mapping) and not issparse(data)


def index_data_by_name(data: Mapping[Any, Any]) -> dict[str, Any]:
    """Return the tables of a mapping by distinct names, with every data frame as pandas'."""
    if not data:
        raise InputError("the dict of tables is empty.")
    return dict(zip(deduplicate_names(data), map(to_pandas_if_frame, data.values()), strict=True))


def add_index_ids(
    ids: dict[str, pd.DataFrame | None], data: Mapping[str, Any]
) -> dict[str, pd.DataFrame | None]:
    """Add the index of each data frame in `data` to its id columns, unless all indices are the default."""
    indices = {name: frame.index for name, frame in data.items() if isinstance(frame, pd.DataFrame)}
    if all(index.name is None and index.equals(pd.RangeIndex(len(index))) for index in indices.values()):
        return ids
    extended = dict(ids)
    for name, index in indices.items():
        column = pd.DataFrame(
            {str(index.name or "index"): np.asarray(index.to_flat_index(), object)}, dtype=object
        )
        table_ids = ids[name]
        extended[name] = (
            column
            if table_ids is None
            else table_ids.combine_first(column)[list(dict.fromkeys([*table_ids, *column]))]
        )
    return extended


def strip_table_name(column: Column, table_name: str) -> Column:
    """Return `column` without the prefix that names this table, if it has one."""
    return column.removeprefix(table_name + TABLE_SEPARATOR) if isinstance(column, str) else column


def find_column(column: Column, tables: Mapping[str, RawTable]) -> dict[str, Column]:
    """Return the column that a reference selects in each table, or raise an InputError if there is none.

    A name selects that column in every table that has it. `TABLE:COLUMN` takes a name, a number, or nothing
    for `ALL_COLUMNS`.
    """
    key = " ".join(str(column).split()).lower()
    matches: dict[str, Column] = {
        table_name: column
        for table_name, table in tables.items()
        if isinstance(column, str)
        and any(key == name.lower() for name in [*table.column_names, *table.dropped_columns])
    }
    matches = matches or {
        name: local for name in tables if (local := strip_table_name(column, name)) != column
    }
    if matches:
        return matches
    if key.isdecimal():
        example = f"{next(iter(tables))}{TABLE_SEPARATOR}{int(key) + isinstance(column, int)}"
        advice = f"With several tables, a column number from 1 follows the table's name, as in {example!r}."
    else:
        names = [name for table in tables.values() for name in table.column_names[:MAX_SUGGESTED_COLUMNS]]
        advice = suggest_choice(str(column), names)
    raise InputError(f"no table has a column {format_value(column)}. {advice}")
