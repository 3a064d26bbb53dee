"""One round of the colour refinement of a matrix: row hashes from column hashes, and the reverse."""

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.numerics.arrays import Ints
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.rows import Rows, mix_splitmix64

_ONE = np.uint64(1)
_ZERO = np.uint64(0)
# The bits of float64 values, by which -0.0 and every NaN hash as in `hash_cells`.
_INFINITY_BITS = np.float64(np.inf).view(np.uint64)
_NAN_BITS = np.float64(np.nan).view(np.uint64)

_mix_bits = jit(mix_splitmix64)


def hash_rows_and_columns(rows: Rows, column_hashes: Ints) -> tuple[Ints, Ints]:
    """Return a uint64 hash of each row, and of each column a sum that can be added across blocks of rows.

    With H = hash_cells(rows), they are mix_splitmix64(H @ (column_hashes | 1)) and (row_hashes | 1) @ H.
    """
    n_rows, n_columns = rows.shape
    if isinstance(rows, csr_array):
        values, column_indices, row_starts = (
            rows.data,
            rows.indices.astype(np.intp),
            rows.indptr.astype(np.intp),
        )
    else:
        values, column_indices, row_starts = rows.ravel(), None, np.arange(n_rows + 1) * n_columns
    bits = np.require(values, np.float64, ["C", "W"]).view(np.uint64)
    row_hashes, column_sums = np.empty(n_rows, np.uint64), np.zeros(n_columns, np.uint64)
    cell_hashes = np.empty(np.diff(row_starts).max(initial=0), np.uint64)
    _accumulate_hashes(
        bits, column_indices, row_starts, column_hashes | _ONE, cell_hashes, row_hashes, column_sums
    )
    return row_hashes, column_sums


@jit
def _accumulate_hashes(
    bits: Ints,
    column_indices: Ints | None,
    row_starts: Ints,
    column_keys: Ints,
    cell_hashes: Ints,
    row_hashes: Ints,
    column_sums: Ints,
) -> None:
    """Fill `row_hashes` and add to `column_sums`. The layout is CSR, or dense without `column_indices`."""
    for row in range(len(row_hashes)):
        start, stop = row_starts[row], row_starts[row + 1]
        row_bits, total = bits[start:stop], _ZERO
        for offset in range(stop - start):
            column = offset if column_indices is None else column_indices[start + offset]
            unsigned = row_bits[offset] << _ONE
            value = _NAN_BITS if unsigned > _INFINITY_BITS << _ONE else row_bits[offset]
            cell_hashes[offset] = _mix_bits(value if unsigned else _ZERO)
            total += cell_hashes[offset] * column_keys[column]
        row_hashes[row] = _mix_bits(total)
        row_key = row_hashes[row] | _ONE
        for offset in range(stop - start):
            column = offset if column_indices is None else column_indices[start + offset]
            column_sums[column] += row_key * cell_hashes[offset]
