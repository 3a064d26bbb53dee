"""Products of a CSR matrix with a thin dense block, one SIMD vector of columns at a time."""

from functools import reduce

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.simd.vector import DOUBLE_WIDTH, allocate_padded, broadcast, load, store
from ensemble_cli.numerics.threads import map_in_threads

CsrArrays = tuple[Ints, Ints, Floats]  # indptr, indices, data

# Fixed, so that the order of summation does not depend on the number of threads.
_ROWS_PER_CHUNK = 125_000
# The 160 SIMD vectors (40 kB) of the dense block that one panel reads stay in the fastest cache.
_COLUMNS_PER_PANEL = 160
# With fewer entries per row of a panel, the extra passes cost more than they save.
_MIN_ENTRIES_PER_PANEL_ROW = 12


def get_csr_arrays(matrix: csr_array) -> CsrArrays:
    """Return the three arrays of `matrix`, for compiled code."""
    return matrix.indptr, matrix.indices, matrix.data


def split_into_panels(matrix: csr_array) -> CsrArrays:
    """Split `matrix` into panels of columns and stack them vertically, for cache blocking.

    Row `panel * n_rows + row` of the result holds that panel's entries of `row`, with their original column
    indices. A matrix that is too sparse to benefit is returned as one panel.
    """
    n_rows = matrix.shape[0]
    n_panels = -(-matrix.shape[1] // _COLUMNS_PER_PANEL)
    if matrix.nnz < _MIN_ENTRIES_PER_PANEL_ROW * n_rows * n_panels:
        return get_csr_arrays(matrix)
    panels = (matrix.indices // _COLUMNS_PER_PANEL).astype(np.uint16)
    stacked_rows = np.repeat(np.arange(n_rows), np.diff(matrix.indptr)) + panels * np.int64(n_rows)
    indptr = np.zeros(n_rows * n_panels + 1, matrix.indptr.dtype)
    np.cumsum(np.bincount(stacked_rows, minlength=n_rows * n_panels), out=indptr[1:])
    order = np.argsort(panels, kind="stable")
    return indptr, matrix.indices[order], matrix.data[order]


@jit
def copy_rows(matrix: CsrArrays, first_row: int, tile: Floats) -> None:
    """Copy rows of a square `matrix`, from `first_row` on, into the columns (lanes) of `tile`.

    `matrix` may come from `split_into_panels`.
    """
    indptr, indices, data = matrix
    for column in range(len(tile)):
        store(tile, column, 0, broadcast(tile, 0))
    for panel_start in range(0, len(indptr) - 1, len(tile)):
        for lane in range(min(tile.shape[1], len(tile) - first_row)):
            row = panel_start + first_row + lane
            for entry in range(indptr[row], indptr[row + 1]):
                tile[indices[entry], lane] = data[entry]


def compress_to_csr(dense: Floats) -> csr_array:
    """Return `csr_array(dense)`, without SciPy's intermediate COO format."""
    nnz = np.count_nonzero(dense != 0)
    index_dtype = np.int32 if nnz < 2**31 else np.int64
    indptr = np.zeros(len(dense) + 1, index_dtype)
    indices = np.empty(nnz + 1, index_dtype)
    data = np.empty(nnz + 1)
    _gather_nonzeros(dense, (indptr, indices, data))
    return csr_array((data[:-1], indices[:-1], indptr), shape=dense.shape)


def multiply_csr_dense(matrix: csr_array, block: Floats) -> Floats:
    """Return `matrix @ block`. On an ensemble's incidence matrix, SciPy takes up to five times as long."""
    product = np.empty((matrix.shape[0], block.shape[1]))
    _fill_product(get_csr_arrays(matrix), _pad_columns(block), product)
    return product


def multiply_gram(matrix: csr_array, row_weights: Floats, block: Floats) -> Floats:
    """Return matrixᵀ diag(row_weights) matrix block, without an intermediate of n_rows rows."""
    padded = _pad_columns(block)

    def multiply_chunk(start: int) -> Floats:
        stop = start + _ROWS_PER_CHUNK
        product = allocate_padded(block.shape, np.float64)
        chunk = matrix.indptr[start : stop + 1], matrix.indices, matrix.data
        _accumulate_gram_product(chunk, row_weights[start:stop], padded, product)
        return product[:, : block.shape[1]]

    return reduce(np.add, map_in_threads(multiply_chunk, range(0, matrix.shape[0], _ROWS_PER_CHUNK)))


def _pad_columns(block: Floats) -> Floats:
    """Return a float64 copy of `block` whose rows are padded with zeros to whole SIMD vectors."""
    padded = allocate_padded(block.shape, np.float64)
    padded[:, : block.shape[1]] = block
    return padded


@jit
def _gather_nonzeros(dense: Floats, matrix: CsrArrays) -> None:
    """Fill `matrix`, whose `indices` and `data` need one spare entry, with the nonzeros of `dense`."""
    indptr, indices, data = matrix
    nnz = 0
    for row in range(len(dense)):
        for column in range(dense.shape[1]):  # writing every entry avoids an unpredictable branch
            indices[nnz], data[nnz] = column, dense[row, column]
            nnz += dense[row, column] != 0
        indptr[row + 1] = nnz


@jit
def multiply_row(matrix: CsrArrays, row: int, block: Floats, column: int) -> Floats:
    """Return the SIMD vector that starts at `(matrix @ block)[row, column]`. `block` must be padded."""
    indptr, indices, data = matrix
    total = broadcast(block, 0)
    for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
        total += load(block, indices[entry], column) * data[entry]
    return total


@jit
def _fill_product(matrix: CsrArrays, block: Floats, product: Floats) -> None:
    """Write `matrix @ block` to `product`, which need not be padded."""
    buffer = np.empty((1, DOUBLE_WIDTH))
    for column in range(0, product.shape[1], DOUBLE_WIDTH):
        for row in range(len(product)):
            store(buffer, 0, 0, multiply_row(matrix, row, block, column))
            for lane in range(min(DOUBLE_WIDTH, product.shape[1] - column)):
                product[row, column + lane] = buffer[0, lane]


@jit
def _accumulate_gram_product(matrix: CsrArrays, row_weights: Floats, block: Floats, product: Floats) -> None:
    """Add matrixᵀ diag(row_weights) matrix block to the padded `product`."""
    indptr, indices, data = matrix
    for column in range(0, block.shape[1], DOUBLE_WIDTH):
        for row in range(len(row_weights)):
            weighted = multiply_row(matrix, row, block, column) * row_weights[row]
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                target = indices[entry]
                store(product, target, column, load(product, target, column) + weighted * data[entry])
