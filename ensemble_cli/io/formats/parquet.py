"""Parquet files and partitioned Parquet datasets, read with pyarrow."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from ensemble_cli.errors import InputError
from ensemble_cli.io.files import open_input_file
from ensemble_cli.io.formats.delimited.reader import parse_delimited
from ensemble_cli.io.formats.delimited.records import DelimitedText
from ensemble_cli.io.formats.in_memory import convert_to_raw_table, expand_vectors, to_pandas_if_frame
from ensemble_cli.io.formats.signatures import is_parquet_file
from ensemble_cli.io.limits import validate_byte_count, validate_shape
from ensemble_cli.io.options import ReadOptions
from ensemble_cli.io.raw_table import RawTable, build_row_index, prefix_errors_with_path
from ensemble_cli.resources import require_module
from ensemble_cli.text import format_list

# The name that Hive, Spark and pyarrow give a partition whose key is null.
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# These formats keep deleted and superseded rows in their Parquet files, and list the current ones in a log.
_TABLE_FORMATS_BY_LOG = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def read_parquet(path: Path, options: ReadOptions) -> RawTable:
    """Read a Parquet file or dataset. A stored pandas index, unless it is the default, gives the ids."""
    options.validate_sheet([])
    require_module("pyarrow", "the Parquet format")
    table, partition_columns = _read_dataset(path) if path.is_dir() else (_read_file(path), {})
    frame = to_pandas_if_frame(table).assign(**partition_columns)
    for name in list_categorical_columns(table.schema):
        if name in frame:
            frame[name] = frame[name].astype("category")
    del table  # frees Arrow's copy of the data
    id_columns = _extract_id_columns(frame.index)
    frame = expand_vectors(frame, [str(name) for name in options.ignore], options.fitted_schema)
    frame = pd.concat([part.reset_index(drop=True) for part in [*id_columns, frame]], axis=1)
    validate_shape(*frame.shape)
    if options.transpose:
        text = DelimitedText(frame.to_csv(index=False, lineterminator="\n"), line_noun="row")
        return parse_delimited(text, options)
    raw_table = convert_to_raw_table(frame.set_axis(build_row_index(len(frame))))
    return replace(raw_table, id_columns=tuple(raw_table.column_names[: len(id_columns)]))


def list_categorical_columns(schema: Any) -> list[str]:
    """Return the categorical columns. Only pandas' metadata says so of numbers and partition keys."""
    columns = (schema.pandas_metadata or {}).get("columns", [])
    return [column["name"] for column in columns if column["pandas_type"] == "categorical"]


def list_dataset_parts(directory: Path) -> list[Path]:
    """Return the relative paths of a dataset's files, or raise an InputError if it is not plain Parquet."""
    for log_pattern, table_format in _TABLE_FORMATS_BY_LOG.items():
        if any(directory.glob(log_pattern)):
            raise InputError(
                f"it is in the {table_format} format, whose files include deleted rows. Export the table as "
                "plain Parquet."
            )
    return [path.relative_to(directory) for path in find_parquet_parts(directory)]


def find_parquet_parts(directory: Path) -> list[Path]:
    """Return the Parquet files in `directory` and its subdirectories, with part 2 before part 10.

    Names that start with a dot or an underscore are metadata or unfinished output, as in Spark and pyarrow.
    """
    parts = []
    for path in directory.iterdir():
        if path.name.startswith((".", "_")) and "=" not in path.name:
            continue
        if path.is_dir():
            parts += find_parquet_parts(path)
        elif path.suffix.lower() in (".parquet", ".pq") or is_parquet_file(path):
            parts.append(path)
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(part)))


def _read_file(path: Path, n_previous_rows: int = 0) -> Any:
    """Read one file as an Arrow table, if it is within the limits together with `n_previous_rows`."""
    from pyarrow.parquet import ParquetFile

    with _open_parquet_file(path) as file:
        parquet_file = ParquetFile(file)
        validate_shape(n_previous_rows + parquet_file.metadata.num_rows, parquet_file.metadata.num_columns)
        return parquet_file.read()


@contextmanager
def _open_parquet_file(path: Path) -> Iterator[Any]:
    """Apply `open_input_file`, except where `.gz` names the codec of the pages, as in pandas' examples."""
    from pyarrow import ArrowException

    if path.suffix.lower() != ".gz" or not is_parquet_file(path):
        with open_input_file(path, "a Parquet file") as file:
            yield file
        return
    validate_byte_count(path.stat().st_size)
    try:
        yield path
    except ArrowException as error:
        raise InputError(f"it is corrupt ({error}). Save it again.") from error


def _read_dataset(directory: Path) -> tuple[Any, dict[str, Any]]:
    """Return the concatenated parts, and a column for each key of the directories named `key=value`."""
    paths = list_dataset_parts(directory)
    validate_byte_count(sum((directory / path).stat().st_size for path in paths))
    tables: dict[Path, Any] = {}
    n_rows = 0
    for path in paths:
        with prefix_errors_with_path(path):
            tables[path] = _read_file(directory / path, n_rows)
        n_rows += len(tables[path])
    table = concatenate_parts(tables)
    part_indices = np.repeat(np.arange(len(paths)), [len(part) for part in tables.values()])
    keys = parse_partition_keys(paths, table.column_names)
    return table, {str(key): values.array[part_indices] for key, values in keys.items()}


def concatenate_parts(tables: dict[Path, Any]) -> Any:
    """Concatenate Arrow tables, or raise an InputError if they are not parts of one table."""
    import pyarrow

    advice = "so they are not parts of one table. Give the path of one file."
    first_path, first_table = next(iter(tables.items()))
    if len(tables) == 1:
        return first_table
    for path, table in tables.items():
        if unshared_names := sorted(set(table.column_names) ^ set(first_table.column_names)):
            raise InputError(
                f"{first_path} and {path} differ in the columns {format_list(unshared_names)}, {advice}"
            )
    try:
        return pyarrow.concat_tables(tables.values(), promote_options="permissive")
    except pyarrow.ArrowException as error:
        raise InputError(f"its Parquet files differ in their column types ({error}), {advice}") from error


def parse_partition_keys(relative_paths: list[Path], stored_names: list[str]) -> pd.DataFrame:
    """Return a row for each path such as `year=2024/region=EU/part-0.parquet`, and a column for each key.

    Keys among `stored_names` are omitted: polars stores them in the files too.
    """

    def parse_path(path: Path) -> dict[str, str | None]:
        pairs = [name.split("=", 1) for name in path.parent.parts if "=" in name]
        return {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs}

    keys = pd.DataFrame(list(map(parse_path, relative_paths)), range(len(relative_paths)), dtype="str")
    return keys.drop(columns=stored_names, errors="ignore")


def _extract_id_columns(index: pd.Index) -> list[pd.Series]:
    """Return one column per level of `index`, or none for an unnamed RangeIndex."""
    if isinstance(index, pd.RangeIndex) and index.name is None:
        return []
    return [
        index.get_level_values(level).to_series(name=name or "index")
        for level, name in enumerate(index.names)
    ]
