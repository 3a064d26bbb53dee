"""Operations on the rows of a dense, sparse or batched table: conversion, blockwise mapping and hashing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched, starmap

import numpy as np
from scipy.sparse import csr_array, issparse, sparray

from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.batched_rows import BatchedRows
from ensemble_cli.numerics.threads import get_thread_count, map_in_threads

type Rows = Floats | csr_array
# A whole table. Read it only by `shape`, `table[row_indices]` and the functions of this module that take one.
type RowSource = Rows | BatchedRows

# Column reductions allocate little, so they take larger blocks than the default.
REDUCTION_BLOCK_CELLS = 2_000_000
# Empirical. A block's float64 temporaries are then 2 MB each.
_CELLS_PER_BLOCK = 250_000
# Empirical. Bounds the number of calls on a wide table.
_MIN_ROWS_PER_BLOCK = 64
# Empirical. Bounds the number of rows in a block of a narrow table.
_MIN_CELLS_PER_ROW = 32
# Bounds the blocks and results that are in memory together, unless there are more threads than blocks.
_MAX_PENDING_CELLS = 16_000_000


def map_blocks[Result](
    function: Callable[[Rows], Result], rows: RowSource, cells_per_block: int = _CELLS_PER_BLOCK
) -> list[Result]:
    """Apply `function`, in threads, to consecutive blocks of rows with about `cells_per_block` values."""
    return list(iter_block_results(function, rows, cells_per_block))


def iter_block_results[Result](
    function: Callable[..., Result],
    rows: RowSource,
    cells_per_block: int = _CELLS_PER_BLOCK,
    *,
    aligned: np.ndarray | None = None,
) -> Iterator[Result]:
    """Yield the results of `map_blocks` as they are computed, so that few are in memory at a time.

    If an array is `aligned` with the rows, `function` also gets each block's part of it.
    """
    n_rows, n_columns = rows.shape
    # A sparse row counts as at least a tenth of its length, because `function` may densify it.
    cells_per_row = max(rows.size // max(n_rows, 1), n_columns // 10, _MIN_CELLS_PER_ROW)
    block_size = max(_MIN_ROWS_PER_BLOCK, cells_per_block // cells_per_row)
    sources = [rows] if aligned is None else [rows, aligned]
    arguments = zip(*(iter_blocks(source, block_size) for source in sources), strict=True)
    if n_rows <= block_size:
        yield from starmap(function, arguments)
        return
    n_pending_blocks = max(_MAX_PENDING_CELLS // (block_size * cells_per_row), get_thread_count())
    for blocks in batched(arguments, n_pending_blocks, strict=False):
        yield from map_in_threads(lambda each: function(*each), blocks)


def iter_blocks(rows: RowSource, block_size: int) -> Iterator[Rows]:
    """Yield `block_size` consecutive rows at a time. A table without rows is one block."""
    if isinstance(rows, BatchedRows):
        return rows.iter_blocks(block_size)
    return (rows[start : start + block_size] for start in range(0, max(rows.shape[0], 1), block_size))


def concatenate_results(results: Iterable[Sequence[np.ndarray]], n_rows: int) -> list[np.ndarray]:
    """Concatenate each array of the blocks' `results` along its last axis, without holding it twice."""
    outputs: list[np.ndarray] = []
    stop = 0
    for arrays in results:
        outputs = outputs or [np.empty((*array.shape[:-1], n_rows), array.dtype) for array in arrays]
        start, stop = stop, stop + arrays[0].shape[-1]
        for output, array in zip(outputs, arrays, strict=True):
            output[..., start:stop] = array
    return outputs


def is_sparse_table(rows: RowSource) -> bool:
    """Return whether the blocks of `rows` are sparse."""
    return rows.is_sparse if isinstance(rows, BatchedRows) else issparse(rows)


def to_dense(rows: Rows) -> Floats:
    """Return `rows` as a dense float64 array, without a copy if they are one."""
    return np.asarray(rows.toarray() if isinstance(rows, sparray) else rows, dtype=np.float64)


def to_sparse(rows: RowSource) -> csr_array:
    """Return `csr_array(rows)`, several times faster than SciPy's constructor. Batched rows stay batched."""
    if isinstance(rows, BatchedRows):
        return rows if rows.is_sparse else rows.convert_batches(to_sparse, is_sparse=True)
    if isinstance(rows, csr_array):
        return rows
    n_rows, n_columns = rows.shape
    row_indices, column_indices = np.divmod(np.flatnonzero(rows != 0), n_columns)
    indptr = np.searchsorted(row_indices, np.arange(n_rows + 1))
    return csr_array((rows[row_indices, column_indices], column_indices, indptr), rows.shape)


def find_observed_rows(rows: RowSource, column_indices: Ints) -> Ints:
    """Return the indices of the rows that have a value other than NaN in any of the given columns."""
    masks = map_blocks(lambda block: ~np.isnan(to_dense(block[:, column_indices])).all(axis=1), rows)
    return np.flatnonzero(np.concatenate(masks))


def replace_csr_data(pattern: csr_array, data: np.ndarray) -> csr_array:
    """Return a matrix that shares the sparsity pattern of `pattern` and stores `data`."""
    return csr_array((data, pattern.indices, pattern.indptr), shape=pattern.shape)


def mix_splitmix64(bits: Ints) -> Ints:
    """Apply the SplitMix64 finalizer to a uint64 array, or to a scalar in a kernel. It maps 0 to 0."""
    bits = bits ^ (bits >> np.uint64(30))
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> np.uint64(27)
    bits *= np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return bits


def hash_cells(rows: Rows) -> Rows:
    """Return a uint64 hash of each value. Zero hashes to 0, so sparse rows stay sparse."""
    if issparse(rows):
        return replace_csr_data(rows, hash_cells(rows.data))
    canonical = np.add(rows, 0.0, dtype=np.float64)  # adding 0.0 converts -0.0 to 0.0
    if canonical.size and np.isnan(canonical.min()):  # arithmetic can change the sign bit of NaN
        canonical[np.isnan(canonical)] = np.nan
    return mix_splitmix64(canonical.view(np.uint64))


def hash_rows(rows: RowSource, column_keys: Ints | None = None) -> Ints:
    """Return a uint64 hash of each row, which is the same for dense and sparse storage.

    `column_keys` identify the columns. By default they derive from the column positions.
    """
    if column_keys is None:
        column_keys = mix_splitmix64(np.arange(1, rows.shape[1] + 1, dtype=np.uint64))
    odd_keys = column_keys | np.uint64(1)  # multiplication by an odd number is a bijection modulo 2⁶⁴
    return np.concatenate(map_blocks(lambda block: hash_cells(block) @ odd_keys, rows))
