"""Singular vectors and connected components of a bipartite graph, given by its biadjacency matrix."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, issparse

from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.eigen import compute_leading_eigenpairs
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.simd.sparse import multiply_csr_dense, multiply_gram
from ensemble_cli.numerics.simd.vector import DOUBLE_WIDTH

type Matrix = csr_array | Floats

# Empirical. From this many rows, the matrix products dominate the eigensolver's cost.
_LARGE_ROW_COUNT = 100_000
# Empirical. So they do from this many columns, if a block is dense.
_LARGE_DENSE_COLUMN_COUNT = 1_000
# Sufficient for the subsequent k-means, which works in single precision.
_LARGE_GRAPH_TOLERANCE = 1e-7


def compute_right_singular_pairs(
    blocks: Sequence[Matrix], row_weights: Sequence[Floats], column_scale: Floats, k: int
) -> tuple[Floats, Floats]:
    """Return σ² and S V for the k leading right singular vectors V of diag(√row_weights) B S.

    B is the vertical stack of `blocks`, and S = diag(column_scale). The eigenproblem is solved on the Gram
    matrix of the columns, so no singular vector of n_rows entries is stored. Pairs with σ = 0 are omitted.
    """
    scale = column_scale[:, None]
    n_columns = len(scale)

    def multiply_scaled_gram(vectors: Floats) -> Floats:
        scaled = vectors * scale
        weighted_blocks = zip(blocks, row_weights, strict=True)
        return scale * sum(_multiply_block_gram(block, weights, scaled) for block, weights in weighted_blocks)

    has_large_dense_block = n_columns >= _LARGE_DENSE_COLUMN_COUNT and not all(map(issparse, blocks))
    if blocks[0].shape[0] >= _LARGE_ROW_COUNT or has_large_dense_block:
        # A product costs the same for any number of columns up to a whole SIMD vector.
        eigenvalues, eigenvectors = compute_leading_eigenpairs(
            multiply_scaled_gram, n_columns, k, _LARGE_GRAPH_TOLERANCE, min_block_size=DOUBLE_WIDTH
        )
    else:
        eigenvalues, eigenvectors = compute_leading_eigenpairs(multiply_scaled_gram, n_columns, k)
    is_nonzero = eigenvalues > 1e-12 * eigenvalues[0]
    return eigenvalues[is_nonzero], eigenvectors[:, is_nonzero] * scale


def _multiply_block_gram(matrix: Matrix, row_weights: Floats, vectors: Floats) -> Floats:
    """Return matrixᵀ diag(row_weights) matrix vectors."""
    if issparse(matrix):
        return multiply_gram(matrix, row_weights, vectors)
    return matrix.T @ (row_weights[:, None] * (matrix @ vectors))


def multiply_matrix(matrix: Matrix, vectors: Floats) -> Floats:
    """Return `matrix @ vectors` for a sparse or dense `matrix`."""
    return multiply_csr_dense(matrix, vectors) if issparse(matrix) else matrix @ vectors


def count_components(pattern: csr_array, column_mask: np.ndarray, row_sizes: Ints) -> int:
    """Count the connected components of the objects, which only the columns in `column_mask` connect.

    Row i represents `row_sizes[i]` objects. If it has no such column, each of them is a component.
    """
    return int(_count_components(pattern.indptr, pattern.indices, np.array(column_mask), np.array(row_sizes)))


@jit
def _count_components(indptr: Ints, indices: Ints, column_mask: np.ndarray, row_sizes: Ints) -> int:
    """Count by union-find on the columns. A column's parent is -1 until a row uses it."""
    parent = np.full(len(column_mask), -1)
    n_components = 0
    for row in range(len(row_sizes)):
        row_root = -1
        for column in indices[indptr[row] : indptr[row + 1]]:
            if not column_mask[column]:
                continue
            if parent[column] < 0:
                parent[column] = column
                n_components += 1
            root = int(column)
            while parent[root] != root:
                parent[root] = parent[parent[root]]
                root = parent[root]
            if row_root < 0:
                row_root = root
            elif root != row_root:
                parent[root] = row_root
                n_components -= 1
        if row_root < 0:
            n_components += row_sizes[row]
    return n_components
