"""Laplacian systems on n × n matrices whose objects fall into Ñ groups of interchangeable objects.

Such a matrix is determined by one value for each pair of groups, which holds for two *different* objects,
and one value per group on the true diagonal. Entrywise operations, transposition and the solve below all
preserve this form, so computing on it is exact.

The matrix is held in packed triangular storage. A *triangle* is a vector of the lower triangle followed by
the true diagonal. A symmetric matrix is one triangle, and any other is two, the second for its transpose.
Each entry then has the same index as its mirror image, so the entrywise steps of a solver are one sequential
pass through memory.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import block_diag, coo_array, csc_array, csr_array, diags_array, eye_array, kron, tril, triu

from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.graphs.grouped_laplacian_kernels import (
    BLOCK_WIDTH,
    factorize_lu,
    fill_packed_product,
    solve_column_blocks,
)
from ensemble_cli.numerics.simd.sparse import get_csr_arrays
from ensemble_cli.numerics.simd.vector import allocate_padded
from ensemble_cli.numerics.threads import get_thread_count, map_in_threads

# Entries per task. Fixed, so that the order of summation does not depend on the number of threads.
_CHUNK_SIZE = 2**18


class PackedLayout:
    """The indexing of a packed triangle, for groups of the given `sizes`.

    The triangle is stored as blocks of BLOCK_WIDTH columns. Each block is row-major, and starts with its
    whole square tile on the diagonal.

    Attributes
    ----------
    sizes : ndarray of shape (Ñ,)
        The group sizes, as float64.
    block_starts : ndarray of shape (n_blocks + 1,)
        The index at which each block starts, and then that of the true diagonal.
    diagonal : ndarray of shape (Ñ,)
        The index of each group's value on the true diagonal.
    length : int
        The length of a triangle, with padding.
    multiplicities : ndarray of shape (length,)
        The number of entries of the n × n matrix that each entry represents. It is halved in the diagonal
        tiles and on the true diagonal, which both triangles hold, and is 0 in the padding.
    """

    def __init__(self, sizes: Ints) -> None:
        self.sizes = sizes.astype(np.float64)
        groups = np.arange(len(sizes))
        block_heights = np.arange(-(-len(sizes) // BLOCK_WIDTH), 0, -1) * BLOCK_WIDTH
        self.block_starts = np.cumsum([0, *block_heights]) * BLOCK_WIDTH
        self.diagonal = self.block_starts[-1] + groups
        self.length = int(self.block_starts[-1] + 2 * block_heights[0])  # whole float32 vectors too
        self._chunks = [
            slice(start, min(start + _CHUNK_SIZE, self.length))
            for start in range(0, self.length, _CHUNK_SIZE)
        ]

        self.multiplicities = self.allocate(1, dtype=np.float32)[0]
        for first, block in self._iter_blocks(self.multiplicities):
            block[:] = np.outer(self.sizes[first:], self.sizes[first : first + BLOCK_WIDTH])
            block[:BLOCK_WIDTH] /= 2
        within_group = self.block_starts[groups // BLOCK_WIDTH] + groups % BLOCK_WIDTH * (BLOCK_WIDTH + 1)
        self.multiplicities[within_group] = self.sizes * (sizes - 1) / 2
        self.multiplicities[self.diagonal] = sizes / 2

    def allocate(
        self, n_triangles: int, values: Floats | float = 0.0, dtype: DTypeLike = np.float64
    ) -> Floats:
        """Return an array of shape (n_triangles, length), with `values` in each triangle.

        Even zeros are written, and by all threads, because the page faults of new memory are slow.
        """
        packed = allocate_padded((n_triangles, self.length), dtype)
        triangle = np.broadcast_to(values, self.length)
        map_in_threads(lambda chunk: np.copyto(packed[:, chunk], triangle[chunk]), self._chunks)
        return packed

    def multiply_symmetric(self, left: csr_array, right: csr_array) -> Floats:
        """Return the triangle of left rightᵀ, which must be symmetric, with 0 on the true diagonal."""
        packed = self.allocate(1)
        tile = allocate_padded((right.shape[1], BLOCK_WIDTH), np.float64)
        fill_packed_product(get_csr_arrays(left), get_csr_arrays(right), self.block_starts, tile, packed)
        return packed[0]

    def unpack(self, lower: Floats, upper: Floats) -> Floats:
        """Return the Ñ × Ñ matrix of values for two different objects, from its two triangles."""
        matrix = np.empty((len(self.sizes), len(self.sizes)))
        blocks = zip(self._iter_blocks(lower), self._iter_blocks(upper), strict=True)
        for (first, lower_block), (_, upper_block) in blocks:
            matrix[first:, first : first + BLOCK_WIDTH] = lower_block
            matrix[first : first + BLOCK_WIDTH, first:] = upper_block.T
        return matrix

    def to_sparse(self, triangle: Floats, mask: np.ndarray) -> csc_array:
        """Return the symmetric Ñ × Ñ matrix of the entries of `triangle` in `mask`, without a diagonal."""
        indices = np.flatnonzero(mask[: self.block_starts[-1]])
        blocks = np.searchsorted(self.block_starts, indices, side="right") - 1
        rows, columns = np.divmod(indices - self.block_starts[blocks], BLOCK_WIDTH) + blocks * BLOCK_WIDTH
        lower = tril(csc_array((triangle[indices], (rows, columns)), shape=(len(self.sizes),) * 2), -1)
        return csc_array(lower + lower.T)

    def sum_over_chunks(
        self, kernel: Callable[..., Any], matrices: Sequence[np.ndarray], *scalars: float
    ) -> Floats:
        """Sum `kernel(start, stop, multiplicities, *matrices, *scalars)` over chunks of whole SIMD vectors.

        The kernel receives each array with two dimensions, and runs in threads.
        """
        arrays = np.atleast_2d(self.multiplicities, *matrices)
        sums = map_in_threads(lambda chunk: kernel(chunk.start, chunk.stop, *arrays, *scalars), self._chunks)
        return np.sum(sums, axis=0)

    def _iter_blocks(self, triangle: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the first column of each block, and a view of the block without its padding."""
        n_groups = len(self.sizes)
        for first, start in zip(range(0, n_groups, BLOCK_WIDTH), self.block_starts, strict=False):
            yield first, triangle[start:].reshape(-1, BLOCK_WIDTH)[: n_groups - first, : n_groups - first]


class GroupedLaplacian:
    """The Laplacian L of a sparse Ñ × Ñ `graph` between groups, with edges of weight 1 within each group.

    The constructor does the symbolic factorization, which all shifts share.
    """

    def __init__(self, graph: csc_array, layout: PackedLayout) -> None:
        from scipy.sparse.linalg import splu

        self._layout = layout
        external_degrees = graph @ layout.sizes
        self._degrees = external_degrees + layout.sizes
        padding = eye_array(-len(external_degrees) % BLOCK_WIDTH)
        # L + I, restricted to vectors that are constant in each group.
        system = block_diag([diags_array(external_degrees + 1) - graph * layout.sizes, padding], "csc")

        # Diagonal dominance makes pivoting unnecessary, so one ordering and one pattern serve every shift.
        lu = splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, relax=1, options={"SymmetricMode": True})
        postorder = _compute_postorder(tril(abs(lu.L), -1))
        order = np.argsort(lu.perm_c)[postorder]
        lower = abs(lu.L)[postorder][:, postorder]
        self._system = get_csr_arrays(system[order][:, order].tocsr())
        self._inverse_order = np.argsort(order)

        # In postorder, adjacent rows have similar patterns. With identical ones they are solved as a pair.
        row_pairs = kron(eye_array(len(order) // 2), np.ones((2, 2)), "csr")
        patterns = tril(row_pairs @ lower, -1, "csr"), triu(row_pairs @ lower.T, 1, "csr")
        self._patterns = [pattern.sorted_indices() for pattern in patterns]

    @property
    def n_factor_entries(self) -> int:
        """The entries of the LU factors: the multiplications that a solve takes for each of Ñ columns."""
        return sum(pattern.nnz for pattern in self._patterns)

    def factorize(self, shift: float) -> Callable[[Floats], None]:
        """Return a function that overwrites the two triangles of a matrix B with (L + shift I)⁻¹ B."""
        layout = self._layout
        lower, upper = (
            (pattern.indptr, pattern.indices, np.empty(pattern.nnz)) for pattern in self._patterns
        )
        inverse_pivots = factorize_lu(self._system, shift - 1.0, lower, upper)
        factors = lower, upper, inverse_pivots, self._inverse_order
        arrays = *factors, layout.block_starts, layout.sizes, self._degrees + shift
        # Each thread takes consecutive blocks: adjacent blocks are adjacent in memory (false sharing).
        n_blocks = len(layout.block_starts) - 1
        n_workers = min(get_thread_count(), -(-layout.length // _CHUNK_SIZE))
        block_ranges = list(pairwise(np.arange(n_workers + 1) * n_blocks // n_workers))

        def solve_inplace(packed: Floats) -> None:
            flat = packed.reshape(1, -1)
            map_in_threads(lambda block_range: solve_column_blocks(*block_range, *arrays, flat), block_ranges)

        return solve_inplace


def _compute_postorder(lower: coo_array) -> Ints:
    """Return the rows of a strictly lower triangular factor in postorder of its elimination tree."""
    from scipy.sparse.csgraph import depth_first_order

    root = lower.shape[0]  # an extra node that joins the trees of the forest
    parents = np.full(root, root)
    np.minimum.at(parents, lower.col, lower.row)
    tree = csc_array((np.ones(root), (parents, np.arange(root))), shape=(root + 1, root + 1))
    return depth_first_order(tree, root, return_predecessors=False)[:0:-1]
