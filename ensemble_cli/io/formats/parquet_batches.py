"""Parquet files and datasets that are too large to load, as the same columns that `parquet` reads."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ensemble_cli.io.batched_table import BatchedTable, BatchSelection
from ensemble_cli.io.column_names import deduplicate_names
from ensemble_cli.io.columns import find_vector_length, stack_vectors
from ensemble_cli.io.files import report_corrupt_file
from ensemble_cli.io.formats.in_memory import to_pandas_if_frame
from ensemble_cli.io.formats.parquet import (
    concatenate_parts,
    list_categorical_columns,
    list_dataset_parts,
    parse_partition_keys,
)
from ensemble_cli.io.formats.signatures import is_parquet_file
from ensemble_cli.io.limits import compute_batch_size, select_batch_size
from ensemble_cli.io.options import ReadOptions
from ensemble_cli.io.raw_table import RawTable, prefix_errors_with_path
from ensemble_cli.numerics.arrays import Ints
from ensemble_cli.numerics.threads import get_thread_count
from ensemble_cli.resources import require_module

# The leading rows that show whether a column holds vectors, and of what length.
_N_PROBE_ROWS = 1000
# The read buffer of each column. Without one, pyarrow reads a whole row group, which can be the whole file.
_BUFFER_BYTES = 65_536
# Stands for a RangeIndex, which pandas stores as metadata instead of as a field.
_RANGE_INDEX = "__range_index__"


class ParquetPart(NamedTuple):
    """One file of a dataset."""

    path: Path
    relative_path: Path | None  # in the dataset's directory; None if the file is the whole table
    n_rows: int
    keys: dict[str, Any]  # the value of each partition key
    index_values: range | None = None  # of a named RangeIndex

    @contextmanager
    def open_file(self) -> Iterator[Any]:
        """Yield pyarrow's reader. An error in the block names this part."""
        from pyarrow.parquet import ParquetFile

        with (
            prefix_errors_with_path(self.relative_path) if self.relative_path else nullcontext(),
            report_corrupt_file("a Parquet file"),
            ParquetFile(self.path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file,
        ):
            yield file


@dataclass(frozen=True, eq=False)
class ParquetDataset:
    """The files and the columns of a table. It is picklable, and holds no data.

    Attributes
    ----------
    parts : list of ParquetPart
    schema : pyarrow.Schema
        The types to which every part is cast.
    names_by_source : dict of str to list of str
        For each index level, field and partition key, in this order, the names of its columns in the table.
    vector_fields : set of str
        The fields that have a column for each entry.
    id_columns : tuple of str
    """

    parts: list[ParquetPart]
    schema: Any
    names_by_source: dict[str, list[str]]
    vector_fields: set[str]
    id_columns: tuple[str, ...]

    @classmethod
    def from_path(cls, path: Path, options: ReadOptions) -> ParquetDataset:
        """Read the metadata of a file, or of the files in a directory."""
        options.validate_sheet([])
        require_module("pyarrow", "the Parquet format")
        parts, schema = _read_parts(path)
        parts, index_names = _locate_index(parts, schema)
        fields = [name for name in schema.names if name not in index_names]
        ignored_names = set(map(str, options.ignore))
        lengths = _find_vector_lengths(parts, schema, [name for name in fields if name not in ignored_names])
        raw_names = {source: [name] for source, name in index_names.items()}
        for source in [*fields, *parts[0].keys]:
            raw_names[source] = [f"{source} {index}" for index in range(lengths.get(source, 0))] or [source]
        names = iter(deduplicate_names(name for each in raw_names.values() for name in each))
        names_by_source = {source: list(islice(names, len(each))) for source, each in raw_names.items()}
        id_columns = tuple(names_by_source[source][0] for source in index_names)
        return cls(parts, schema, names_by_source, set(lengths), id_columns)

    @property
    def column_names(self) -> list[str]:
        """The names of the table's columns."""
        return [name for names in self.names_by_source.values() for name in names]

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and of columns."""
        return sum(part.n_rows for part in self.parts), len(self.column_names)

    def select_part(self, index: int) -> ParquetDataset:
        """Return the table of one file, with the dataset's columns and types. Errors do not name the file."""
        return replace(self, parts=[self.parts[index]._replace(relative_path=None)])

    def open_table(self) -> BatchedTable:
        """Return the table, which must have a row."""
        head = replace(next(self._read_batches(self.column_names, np.array([0]))), id_columns=self.id_columns)
        return BatchedTable.from_reader(
            self._read_batches, head, self.shape[0], [part.path for part in self.parts]
        )

    def read_stored_columns(self, names: list[str]) -> dict[str, Any]:
        """Return `names`, except partition keys and vector entries, as Arrow arrays of their stored types."""
        import pyarrow

        columns = {}
        for source, (name, *_) in self.names_by_source.items():
            if name in names and source == _RANGE_INDEX:
                columns[name] = pyarrow.chunked_array([np.asarray(part.index_values) for part in self.parts])
            elif name in names and source in self.schema.names and source not in self.vector_fields:
                data_type = self.schema.field(source).type
                batches = (
                    each for part in self.parts for each in _iter_record_batches(part, [source], part.n_rows)
                )
                columns[name] = pyarrow.chunked_array(
                    [batch[0].cast(data_type) for batch in batches], data_type
                )
        return {name: columns[name] for name in names if name in columns}

    def _read_batches(self, names: list[str], row_indices: Ints | None) -> Iterator[RawTable]:
        requested_names = set(names)
        sources = [
            source for source, each in self.names_by_source.items() if requested_names.intersection(each)
        ]
        n_rows, n_columns = self.shape
        batch_size = compute_batch_size(n_rows, n_rows * n_columns)
        fields = pd.Index(sources).intersection(self.schema.names).tolist()
        categorical_sources = set(list_categorical_columns(self.schema)).intersection(sources)
        part_starts = accumulate((part.n_rows for part in self.parts), initial=0)
        for part, part_start in zip(self.parts, part_starts, strict=False):
            if not BatchSelection.from_range(part_start, part_start + part.n_rows, row_indices):
                continue
            stop = part_start
            for batch in _iter_record_batches(part, fields, batch_size):
                start, stop = stop, stop + batch.num_rows
                if selection := BatchSelection.from_range(start, stop, row_indices):
                    with report_corrupt_file("a Parquet file"):
                        frame = _convert_record_batch(batch, self.schema)
                    # Selected in pandas, because pyarrow cannot `take` from every type, such as string views.
                    frame = frame.iloc[selection.selected].set_axis(selection.row_numbers)
                    frame = _add_unstored_columns(frame, sources, part, part_start)
                    if categorical_sources:
                        frame = frame.astype(dict.fromkeys(categorical_sources, "category"))
                    yield RawTable(self._name_columns(frame, sources))
                if row_indices is not None and stop > row_indices[-1]:
                    return

    def _name_columns(self, frame: pd.DataFrame, sources: list[str]) -> pd.DataFrame:
        """Turn a frame with a column for each of `sources` into the table's columns, in the table's order."""
        scalars = (
            frame.drop(columns=list(self.vector_fields), errors="ignore") if self.vector_fields else frame
        )
        parts = [scalars.set_axis([self.names_by_source[source][0] for source in scalars.columns], axis=1)]
        for field in self.vector_fields.intersection(sources):
            names = self.names_by_source[field]
            parts.append(
                pd.DataFrame(stack_vectors(frame[field], len(names)), frame.index, names, copy=False)
            )
        named = pd.concat(parts, axis=1) if len(parts) > 1 else parts[0]
        names = [name for source in sources for name in self.names_by_source[source]]
        return named if names == named.columns.tolist() else named[names]


def open_parquet_batches(path: Path, options: ReadOptions) -> BatchedTable | None:
    """Open a large file or dataset. Return None for a small one, or for a file that is compressed whole."""
    if not (path.is_dir() or is_parquet_file(path)):
        return None
    dataset = ParquetDataset.from_path(path, options)
    n_bytes = sum(part.path.stat().st_size for part in dataset.parts)
    is_large = select_batch_size(dataset.shape, n_bytes, has_new_rows=options.has_new_rows)
    has_distinct_fields = len(set(dataset.schema.names)) == len(dataset.schema.names)
    return dataset.open_table() if is_large and has_distinct_fields else None


def _read_parts(path: Path) -> tuple[list[ParquetPart], Any]:
    """Return the files of a table, and the schema that has a type for the values of all."""
    if path.is_dir():
        parts = [ParquetPart(path.absolute() / each, each, 0, {}) for each in list_dataset_parts(path)]
    else:
        parts = [ParquetPart(path.absolute(), None, 0, {})]
    row_counts, empty_tables = [], {}
    for part in parts:
        with part.open_file() as file:
            row_counts.append(file.metadata.num_rows)
            empty_tables[part.relative_path or Path(path.name)] = file.schema_arrow.empty_table()
    schema = concatenate_parts(empty_tables).schema
    keys = parse_partition_keys(list(empty_tables), schema.names)
    return [
        part._replace(n_rows=n_rows, keys=dict(zip(keys, values, strict=True)))
        for part, n_rows, values in zip(parts, row_counts, keys.to_numpy(object), strict=True)
    ], schema


def _locate_index(parts: list[ParquetPart], schema: Any) -> tuple[list[ParquetPart], dict[str, str]]:
    """Return the parts with any `index_values`, and the name of each level of pandas' index by its source."""
    metadata = schema.pandas_metadata or {}
    names = {column.get("field_name"): column["name"] for column in metadata.get("columns", [])}
    index_names = {}
    for level in metadata.get("index_columns", []):
        if isinstance(level, str) and level in schema.names:
            index_names[level] = names.get(level) or "index"
        elif isinstance(level, dict) and level["name"] is not None:
            values = range(level["start"], level["stop"], level["step"])
            starts = list(accumulate((part.n_rows for part in parts), initial=0))
            if len(values) == starts[-1]:
                index_names[_RANGE_INDEX] = level["name"]
                parts = [
                    part._replace(index_values=values[start : start + part.n_rows])
                    for part, start in zip(parts, starts, strict=False)
                ]
    return parts, index_names


def _find_vector_lengths(parts: list[ParquetPart], schema: Any, fields: list[str]) -> dict[str, int]:
    """Return the length of each field whose first values are vectors, as lists or as text."""
    import pyarrow

    def iter_probes(probed_fields: list[str]) -> Iterator[Any]:
        return (batch for part in parts for batch in _iter_record_batches(part, probed_fields, _N_PROBE_ROWS))

    types_by_field = {field.name: field.type for field in schema if schema.get_field_index(field.name) >= 0}
    lists = [name for name in fields if hasattr(types_by_field.get(name), "value_field")]
    text_types = pyarrow.string(), pyarrow.large_string(), pyarrow.string_view()
    texts = [name for name in fields if name in types_by_field and types_by_field[name] in text_types]
    probes = list(islice(iter_probes(texts), 1)) if texts else []
    for name in lists:
        probes += islice(filter(len, (batch.drop_null() for batch in iter_probes([name]))), 1)
    columns = (column for batch in probes for _, column in batch.to_pandas(ignore_metadata=True).items())
    return {str(column.name): length for column in columns if (length := find_vector_length(column))}


def _iter_record_batches(part: ParquetPart, fields: list[str], batch_size: int) -> Iterator[Any]:
    with part.open_file() as file:
        for batch in file.iter_batches(batch_size, columns=fields, use_threads=get_thread_count() > 1):
            yield batch.select(fields)


def _convert_record_batch(batch: Any, schema: Any) -> pd.DataFrame:
    """Cast to `schema`, and convert without pandas' metadata, so that an index stays a column."""
    import pyarrow

    if not batch.num_columns:
        return pd.DataFrame(index=range(batch.num_rows))
    target = pyarrow.schema(map(schema.field, batch.schema.names))
    table = pyarrow.Table.from_batches([batch]).replace_schema_metadata()
    return to_pandas_if_frame(table if table.schema.equals(target) else table.cast(target))


def _add_unstored_columns(
    frame: pd.DataFrame, sources: list[str], part: ParquetPart, part_start: int
) -> pd.DataFrame:
    """Add those of the partition keys and the RangeIndex that are among `sources`."""
    columns = {
        key: pd.Series(value, frame.index, "str") for key, value in part.keys.items() if key in sources
    }
    if (values := part.index_values) is not None and _RANGE_INDEX in sources:
        columns[_RANGE_INDEX] = (values.start + values.step * (frame.index - 1 - part_start)).to_series(
            frame.index
        )
    return frame.assign(**columns) if columns else frame
