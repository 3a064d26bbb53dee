"""A raw table that is read in batches of rows. A table in memory is the case of a single batch."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble_cli.errors import InputError
from ensemble_cli.io.raw_table import RawTable
from ensemble_cli.numerics.arrays import Ints

# Takes column names, and ascending row indices or None for all. A batch may have further columns.
type BatchReader = Callable[[list[str], Ints | None], Iterator[RawTable]]


@dataclass(frozen=True, eq=False)
class BatchedTable:
    """A table of which any columns and rows can be read, in one pass over its file each time.

    Attributes
    ----------
    head : RawTable
        The first row, which shows the columns and their dtypes, or the whole table if it is in memory.
    n_rows : int
    reader : callable or None
        None if the table is in memory.
    """

    head: RawTable
    n_rows: int
    reader: BatchReader | None = None

    @classmethod
    def from_table(cls, table: RawTable | BatchedTable) -> BatchedTable:
        """Wrap a table in memory. Return a batched one unchanged."""
        return table if isinstance(table, BatchedTable) else cls(table, len(table.frame))

    @classmethod
    def from_reader(cls, reader: BatchReader, head: RawTable, n_rows: int, paths: list[Path]) -> BatchedTable:
        """Build a table whose passes raise an InputError if any of its files has changed."""
        versions = list(map(_get_file_version, paths))

        def validate_versions() -> None:
            for path, version in zip(paths, versions, strict=True):
                if _get_file_version(path) != version:
                    raise InputError(f"{path} changed while it was being read. Run the command again.")

        def read_unchanged_batches(names: list[str], row_indices: Ints | None) -> Iterator[RawTable]:
            validate_versions()
            yield from reader(names, row_indices)
            validate_versions()

        return cls(head, n_rows, read_unchanged_batches)

    @property
    def is_in_memory(self) -> bool:
        """Whether `head` is the whole table."""
        return self.reader is None

    def iter_batches(self, names: list[str], row_indices: Ints | None = None) -> Iterator[RawTable]:
        """Yield at least the columns `names`, in the rows at the ascending `row_indices`, or in all."""
        if self.reader is not None:
            return self.reader(names, row_indices)
        if row_indices is None:
            return iter([self.head])
        return iter([RawTable(self.head.copy_to_frame(names).frame[names].iloc[row_indices])])

    def convert_batches(self, convert: Callable[[RawTable], RawTable]) -> BatchedTable:
        """Return the table with `convert` applied to each batch. It must keep the rows and the names."""
        if self.is_in_memory:
            return replace(self, head=convert(self.head))
        return BatchedTable(
            convert(self.head), self.n_rows, lambda *selection: map(convert, self.iter_batches(*selection))
        )

    def load_columns(self, names: list[str], row_indices: Ints | None = None) -> RawTable:
        """Return a table in memory whose frame has at least the columns `names`, in the selected rows."""
        batches = (batch.copy_to_frame(names) for batch in self.iter_batches(names, row_indices))
        if self.is_in_memory:
            return next(batches)
        # A view would keep the whole batch in memory.
        frame = _concatenate_frames(batch.frame[names].copy() for batch in batches)
        return RawTable(frame, decimal_separator=self.head.decimal_separator)

    def load_column(self, name: str, *, is_raw: bool = False) -> pd.Series:
        """Return one column. With `is_raw`, it is as in `RawTable.read_raw_columns`."""
        table = self.load_columns([name])
        return (table.read_raw_columns([name]) if is_raw else table.frame)[name]


class BatchSelection(NamedTuple):
    """The rows to read from one batch of a file."""

    rows: slice  # the whole batch, in the table
    selected: slice | Ints  # within the batch
    row_numbers: pd.Index  # of the selected rows, from 1

    @classmethod
    def from_range(cls, start: int, stop: int, row_indices: Ints | None) -> BatchSelection | None:
        """Select the ascending `row_indices` in the range, or all its rows. Return None for no rows."""
        if row_indices is None:
            selection = cls(slice(start, stop), slice(None), pd.RangeIndex(start + 1, stop + 1, name="row"))
        else:
            indices = row_indices[slice(*np.searchsorted(row_indices, [start, stop]))]
            selection = cls(slice(start, stop), indices - start, pd.Index(indices + 1, name="row"))
        return selection if len(selection.row_numbers) else None


def iter_batch_selections(n_rows: int, batch_size: int, row_indices: Ints | None) -> Iterator[BatchSelection]:
    """Yield the batches that have any of the ascending `row_indices`, for a file with random access."""
    for start in range(0, n_rows, batch_size):
        if selection := BatchSelection.from_range(start, min(start + batch_size, n_rows), row_indices):
            yield selection


def _get_file_version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _concatenate_frames(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `frames`. pandas would turn a column whose categories differ between them into text."""
    parts = list(frames)
    dtypes = {}
    for name, dtype in parts[0].dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype):
            categories = dtype.categories.append([part[name].cat.categories for part in parts[1:]])
            dtypes[name] = pd.CategoricalDtype(categories.unique(), dtype.ordered)
    return pd.concat([part.astype(dtypes) for part in parts] if dtypes else parts)
