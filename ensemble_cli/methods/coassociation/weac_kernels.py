"""The SIMD kernel of GP-MGLA's connected-triple similarity."""

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.simd.sparse import CsrArrays, copy_rows, get_csr_arrays
from ensemble_cli.numerics.simd.vector import (
    DOUBLE_WIDTH,
    allocate_padded,
    broadcast,
    load,
    store,
    take_minimum,
)


def sum_pairwise_minima(matrix: csr_array) -> Floats:
    """Compute R(a, b) = Σ_l min(matrix[a, l], matrix[b, l]) for a non-negative square matrix."""
    n_rows = matrix.shape[0]
    # The kernel loads and stores whole vectors without bounds checks, so both arrays must be padded.
    sums = allocate_padded((n_rows, n_rows), np.float64)
    tile = allocate_padded((n_rows, 1), np.float64)
    _fill_sums_of_minima(get_csr_arrays(matrix), tile, sums)
    return sums[:, :n_rows]


@jit
def _fill_sums_of_minima(matrix: CsrArrays, tile: Floats, sums: Floats) -> None:
    """Fill the upper triangle of `sums`, one vector of columns at a time, and mirror it.

    `tile` is scratch space that holds one dense row of `matrix` in each lane.
    """
    indptr, indices, values = matrix
    for first_column in range(0, len(tile), DOUBLE_WIDTH):
        n_lanes = min(DOUBLE_WIDTH, len(tile) - first_column)
        copy_rows(matrix, first_column, tile)
        for row in range(first_column + n_lanes):
            accumulator = broadcast(tile, 0)
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                accumulator += take_minimum(load(tile, indices[entry], 0), values[entry])
            store(sums, row, first_column, accumulator)
        for lane in range(n_lanes):
            for row in range(first_column):
                sums[first_column + lane, row] = sums[row, first_column + lane]
