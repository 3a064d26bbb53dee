"""SIMD kernels of `grouped_laplacian`, which describes the packed storage. They do not check bounds."""

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.simd.sparse import CsrArrays, multiply_row
from ensemble_cli.numerics.simd.vector import DOUBLE_WIDTH, load, load_half, prefetch, store, transpose

# Columns per block, so that a row of a block is one float64 SIMD vector.
BLOCK_WIDTH = DOUBLE_WIDTH


@jit
def fill_packed_product(
    left: CsrArrays, right: CsrArrays, block_starts: Ints, tile: Floats, packed: Floats
) -> None:
    """Write the lower triangle of left rightᵀ to `packed[0]`. `tile` is work space for a block of rightᵀ."""
    right_indptr, right_indices, right_data = right
    n_rows = len(left[0]) - 1
    for first in range(0, n_rows, BLOCK_WIDTH):
        tile[:] = 0
        for row in range(first, min(first + BLOCK_WIDTH, n_rows)):
            for entry in range(right_indptr[row], right_indptr[row + 1]):
                tile[right_indices[entry], row - first] = right_data[entry]
        for row in range(first, n_rows):
            offset = block_starts[first // BLOCK_WIDTH] + (row - first) * BLOCK_WIDTH
            store(packed, 0, offset, multiply_row(left, row, tile, 0))


@jit
def factorize_lu(system: CsrArrays, shift: float, lower: CsrArrays, upper: CsrArrays) -> Floats:
    """Fill the data of system + shift I = (lower + D)(I + upper), and return the diagonal of D⁻¹."""
    system_indptr, system_indices, system_data = system
    lower_indptr, lower_indices, lower_data = lower
    upper_indptr, upper_indices, upper_data = upper
    dense_row = np.zeros(len(system_indptr) - 1)
    inverse_pivots = np.empty(len(system_indptr) - 1)
    for row in range(len(dense_row)):
        for entry in range(system_indptr[row], system_indptr[row + 1]):
            dense_row[system_indices[entry]] = system_data[entry]
        for entry in range(lower_indptr[row], lower_indptr[row + 1]):
            pivot = lower_indices[entry]
            lower_data[entry] = dense_row[pivot]
            dense_row[pivot] = 0.0
            if lower_data[entry] == 0:  # in the pattern only for the other row of the pair
                continue
            for update in range(np.uint64(upper_indptr[pivot]), np.uint64(upper_indptr[pivot + 1])):
                dense_row[np.uint32(upper_indices[update])] -= lower_data[entry] * upper_data[update]
        inverse_pivots[row] = 1 / (dense_row[row] + shift)
        dense_row[row] = 0.0
        for entry in range(upper_indptr[row], upper_indptr[row + 1]):
            upper_data[entry] = dense_row[upper_indices[entry]] * inverse_pivots[row]
            dense_row[upper_indices[entry]] = 0.0
    return inverse_pivots


@jit
def solve_column_blocks(
    first_block: int,
    stop_block: int,
    lower: CsrArrays,
    upper: CsrArrays,
    inverse_pivots: Floats,
    inverse_order: Ints,
    block_starts: Ints,
    sizes: Floats,
    shifted_degrees: Floats,
    flat: Floats,
) -> None:
    """Solve in place for the columns of a range of blocks, by forward and back substitution.

    `flat` has shape (1, 2 × length) and holds both triangles. The part of a block above the diagonal is in
    the second triangle, as transposed tiles.
    """
    lower_indptr, _, lower_data = lower
    upper_indptr, _, upper_data = upper
    length = flat.shape[1] // 2
    n_rows = len(inverse_order)
    offsets = np.empty(n_rows, np.int64)  # of the block's rows in `flat`, in elimination order
    for block in range(first_block, stop_block):
        # The excess of the true diagonal splits into a part that is constant in the group and a part that
        # sums to zero there. On the second, L is a multiplication by the degree.
        groups = range(block * BLOCK_WIDTH, min((block + 1) * BLOCK_WIDTH, len(sizes)))
        within_group = flat[0, block_starts[block] :: BLOCK_WIDTH + 1]
        diagonal = flat[0, block_starts[-1] :]
        for lane, group in enumerate(groups):
            excess = diagonal[group] - within_group[lane]
            within_group[lane], diagonal[group] = (
                within_group[lane] + excess / sizes[group],
                excess / shifted_degrees[group],
            )
        for row in range(n_rows):
            offsets[inverse_order[row]] = _get_row_offset(block_starts, length, block, row)
        for row in range(0, block * BLOCK_WIDTH, BLOCK_WIDTH):
            transpose(flat[0, _get_row_offset(block_starts, length, block, row) :])

        # Each half of the columns is solved separately, so that a pair of rows stays in registers.
        next_block = min(block + 1, stop_block - 1)
        for first_column in range(0, BLOCK_WIDTH, BLOCK_WIDTH // 2):
            # Forward substitution.
            for row in range(0, n_rows, 2):
                first, second = _subtract_solved_rows(
                    lower, row, lower_indptr[row], lower_indptr[row + 1], offsets, flat
                )
                first = first * inverse_pivots[row]
                store(flat, 0, offsets[row], first)
                second = second - first * lower_data[lower_indptr[row + 2] - 1]
                store(flat, 0, offsets[row + 1], second * inverse_pivots[row + 1])

            # Back substitution, during which half of the next block is fetched from memory.
            for row in range(n_rows - 2, -1, -2):
                prefetch(flat, 0, _get_row_offset(block_starts, length, next_block, row + (first_column > 0)))
                first, second = _subtract_solved_rows(
                    upper, row, upper_indptr[row] + 1, upper_indptr[row + 1], offsets, flat
                )
                store(flat, 0, offsets[row], first - second * upper_data[upper_indptr[row]])
                store(flat, 0, offsets[row + 1], second)
            for row in range(n_rows):
                offsets[row] += BLOCK_WIDTH // 2

        # Recombine the diagonal, copy the diagonal tile to the second triangle, and transpose back.
        for lane, group in enumerate(groups):
            within_group[lane] -= diagonal[group] / sizes[group]
            diagonal[group] = diagonal[length + group] = within_group[lane] + diagonal[group]
        for offset in range(block_starts[block], block_starts[block] + BLOCK_WIDTH**2, BLOCK_WIDTH):
            store(flat, 0, length + offset, load(flat, 0, offset))
        for tile in range(block + 1):
            transpose(flat[0, length + block_starts[tile] + (block - tile) * BLOCK_WIDTH**2 :])


@jit
def _get_row_offset(block_starts: Ints, length: int, block: int, row: int) -> int:
    """Return the offset in `flat` of a row of a column block, once its upper tiles are transposed."""
    tile = row // BLOCK_WIDTH
    if tile >= block:
        return block_starts[block] + (row - block * BLOCK_WIDTH) * BLOCK_WIDTH
    return length + block_starts[tile] + ((block - tile) * BLOCK_WIDTH + row % BLOCK_WIDTH) * BLOCK_WIDTH


@jit
def _subtract_solved_rows(
    factor: CsrArrays, row: int, start: int, stop: int, offsets: Ints, flat: Floats
) -> tuple[Floats, Floats]:
    """Return half vectors of `row` and `row + 1`, minus the contributions of the rows already solved.

    The first row's coefficients are the entries `start:stop` of `factor`. The second row's follow them.
    """
    _, indices, data = factor
    first, second = load_half(flat, 0, offsets[row]), load_half(flat, 0, offsets[row + 1])
    n_entries = np.uint64(stop - start)
    for entry in range(np.uint64(start), np.uint64(stop)):
        solved = load_half(flat, 0, offsets[np.uint32(indices[entry])])
        first, second = first - solved * data[entry], second - solved * data[entry + n_entries]
    return first, second
