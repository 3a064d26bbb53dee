"""The id columns of a table that is read in batches. As strings, they could outweigh its features."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ensemble_cli.io.batched_table import BatchedTable
from ensemble_cli.numerics.arrays import Ints


@dataclass(frozen=True, eq=False)
class BatchedIds:
    """Id columns that are read when they are needed."""

    table: BatchedTable
    columns: list[str]

    def __getitem__(self, name: str) -> BatchedIds:
        """Select one column."""
        return replace(self, columns=[name])

    def take(self, row_indices: Ints) -> pd.Series:
        """Return the first column in the given rows, as `pandas.Series.take` would."""
        if not len(row_indices):
            return pd.Series(dtype=object)
        sorted_indices, ranks = np.unique(row_indices, return_inverse=True)
        return pd.concat(self.iter_frames(sorted_indices)).iloc[ranks, 0]

    def iter_frames(self, row_indices: Ints | None = None) -> Iterator[pd.DataFrame]:
        """Yield consecutive parts of the rows at the ascending `row_indices`, or of all, as strings."""
        for batch in self.table.iter_batches(self.columns, row_indices):
            yield batch.copy_to_frame(self.columns).build_id_frame(self.columns)


def build_ids(table: BatchedTable, names: list[str]) -> pd.DataFrame | BatchedIds | None:
    """Return the columns `names` as strings, or None if there are none. A batched table's stay on disk."""
    if table.is_in_memory or not names:
        return table.head.build_id_frame(names)
    return BatchedIds(table, names)
