"""A feature matrix that stays on disk, and is read in batches of rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from ensemble_cli.numerics.arrays import Floats, Ints

type _Rows = Floats | csr_array

# Each selection of rows costs a pass over the file, and most select from one random sample. This many of
# its values are kept: 20,000 rows of 1,500 columns.
_MAX_CACHED_CELLS = 30_000_000


class BatchedRows:
    """A read-only matrix that supports `shape`, `size`, `rows[row_indices]` and `iter_blocks`.

    Parameters
    ----------
    read_batches : callable
        Yields consecutive dense or sparse parts of the rows at the given ascending indices, or of all rows
        for None. Each call is one pass over the file.
    shape : tuple of int
    is_sparse : bool
        Whether the parts are CSR matrices.
    """

    def __init__(
        self, read_batches: Callable[[Ints | None], Iterable[_Rows]], shape: tuple[int, int], is_sparse: bool
    ) -> None:
        self._read_batches = read_batches
        self.shape = shape
        self.is_sparse = is_sparse
        self._cache: tuple[Ints, list[_Rows]] = np.zeros(0, int), []

    @cached_property
    def size(self) -> int:
        """The number of stored values, as in NumPy and SciPy."""
        if self.is_sparse:
            return sum(batch.size for batch in self._read_batches(None))
        return self.shape[0] * self.shape[1]

    def __getitem__(self, selection: Ints | Sequence[int] | slice) -> _Rows:
        """Return a copy of the selected rows, of which there must be at least one. No index is negative."""
        row_indices = (
            np.arange(*selection.indices(self.shape[0]))
            if isinstance(selection, slice)
            else np.asarray(selection)
        )
        cached_indices, parts = self._cache
        if len(absent_indices := np.setdiff1d(row_indices, cached_indices)):
            parts = [_stack_rows([*parts, *self._read_batches(absent_indices)])]
            cached_indices = np.concatenate([cached_indices, absent_indices])
            if parts[0].size <= _MAX_CACHED_CELLS:
                self._cache = cached_indices, parts
        order = np.argsort(cached_indices)
        return parts[0][order[np.searchsorted(cached_indices, row_indices, sorter=order)]]

    def convert_batches(self, convert: Callable[[_Rows], _Rows], *, is_sparse: bool) -> BatchedRows:
        """Return the matrix with `convert`, which keeps the shape, applied to each batch as it is read."""
        return BatchedRows(lambda indices: map(convert, self._read_batches(indices)), self.shape, is_sparse)

    def iter_blocks(self, block_size: int) -> Iterator[_Rows]:
        """Yield `block_size` rows at a time, so that no result depends on how the file is divided."""
        parts, n_pending_rows = [], 0
        for batch in self._read_batches(None):
            start = 0
            while start < batch.shape[0]:
                parts.append(batch[start : start + block_size - n_pending_rows])
                start += parts[-1].shape[0]
                n_pending_rows += parts[-1].shape[0]
                if n_pending_rows == block_size:
                    yield _stack_rows(parts)
                    parts, n_pending_rows = [], 0
        if parts:
            yield _stack_rows(parts)


def _stack_rows(parts: list[_Rows]) -> _Rows:
    if len(parts) == 1:
        return parts[0]
    return vstack(parts, format="csr") if issparse(parts[0]) else np.concatenate(parts)
