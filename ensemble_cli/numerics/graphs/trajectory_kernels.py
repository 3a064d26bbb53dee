"""SIMD kernels of `trajectory`. They do not check bounds.

A tile has shape (n_nodes, n_lanes): one SIMD vector per node. Matrices come from `split_into_panels`.
"""

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.simd.sparse import CsrArrays, multiply_row
from ensemble_cli.numerics.simd.vector import load, select_less, store, take_maximum

# Smaller magnitudes are flushed to 0 before they become subnormal, which some CPUs handle very slowly.
_FLUSH_THRESHOLD = 1e-30
# Cache blocking: rows of a tile that are transposed together.
_SCATTER_BLOCK_SIZE = 256
# Cache blocking: the side of the squares that are mirrored together.
_MIRROR_BLOCK_SIZE = 32


@jit
def sum_walk_products(
    transition: CsrArrays, transposed: CsrArrays, n_skipped_steps: int, first_row: int, states: Floats
) -> None:
    """Given the tile states[1] = Pᵀ X, write Σ Pᵗ (Pᵗ)ᵀ X to states[0], from `first_row` on.

    The sum is over n_skipped_steps < t < len(states). The powers (Pᵀ)ᵗ X are combined by Horner's rule.
    """
    for step in range(1, len(states) - 1):
        multiply_tile(transposed, states[step], states[step + 1], 0, 0)
    for step in range(len(states) - 2, -1, -1):
        accumulate = int(step > n_skipped_steps)
        multiply_tile(transition, states[step + 1], states[step], accumulate, 0 if step else first_row)


@jit
def advance_tiles(transition: CsrArrays, tiles: Floats, n_steps: int) -> Floats:
    """Return each of `tiles` multiplied by P to the power `n_steps`. The input may be overwritten."""
    buffer = np.zeros_like(tiles)
    for _ in range(n_steps):
        for tile in range(len(tiles)):
            multiply_tile(transition, tiles[tile], buffer[tile], 0, 0)
        tiles, buffer = buffer, tiles
    return tiles


@jit
def multiply_tile(matrix: CsrArrays, source: Floats, target: Floats, accumulate: int, first_row: int) -> None:
    """Write `matrix @ source` to `target` from `first_row` on, or add it if `accumulate` is nonzero."""
    for panel_start in range(0, len(matrix[0]) - 1, len(source)):
        for row in range(first_row, len(source)):
            product = multiply_row(matrix, panel_start + row, source, 0)
            if accumulate or panel_start:
                product += load(target, row, 0)
            magnitude = take_maximum(product, 0.0 - product)
            store(target, row, 0, select_less(magnitude, _FLUSH_THRESHOLD, 0.0, product))


@jit
def scatter_tile(tile: Floats, nodes: Ints, gram: Floats) -> None:
    """Set gram[nodes[lane], nodes[i]] = tile[i, lane] for every entry of `tile`."""
    for start in range(0, len(tile), _SCATTER_BLOCK_SIZE):
        for lane in range(tile.shape[1]):
            row = gram[nodes[lane]]
            for i in range(start, min(start + _SCATTER_BLOCK_SIZE, len(tile))):
                row[nodes[i]] = tile[i, lane]


@jit
def normalize_gram(gram: Floats, scale: Floats) -> None:
    """Multiply the rows and columns by `scale` in place, and fill unwritten zeros from the transpose."""
    size = len(gram)
    for top in range(0, size, _MIRROR_BLOCK_SIZE):
        for left in range(top, size, _MIRROR_BLOCK_SIZE):
            for i in range(top, min(top + _MIRROR_BLOCK_SIZE, size)):
                for j in range(max(left, i), min(left + _MIRROR_BLOCK_SIZE, size)):
                    gram[i, j] = gram[j, i] = max(gram[i, j], gram[j, i], 0) * scale[i] * scale[j]
