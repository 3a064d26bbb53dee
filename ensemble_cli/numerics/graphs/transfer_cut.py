"""The transfer cut (Tcut): spectral clustering of a bipartite graph by an eigenproblem on its smaller side.

Li, Wu and Chang (2012), "Segmentation using superpixels: a bipartite graph partitioning approach". Where the
paper and the authors' code for ensemble clustering differ, this follows the code.
"""

from collections.abc import Sequence

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Labels, normalize_rows
from ensemble_cli.numerics.graphs.bipartite import Matrix, compute_right_singular_pairs, multiply_matrix
from ensemble_cli.numerics.kmeans import run_kmeans

# Replaces the degree of an isolated vertex, as in the authors' code.
_ISOLATED_DEGREE = 1e-10


def compute_transfer_embedding(
    biadjacency: Matrix, k: int, *, sizes: np.ndarray | None = None, extra_blocks: Sequence[Matrix] = ()
) -> Floats:
    """Embed the rows of B as the normalized rows of D_X⁻¹ B D_Y^(-1/2) V, of shape (n_rows, <= k).

    D_X and D_Y hold the row and column degrees, and V the k leading right singular vectors of
    D_X^(-1/2) B D_Y^(-1/2). Unlike in the paper, the columns are not divided by √λ.

    Parameters
    ----------
    biadjacency : ndarray or csr_array of shape (n_rows, n_columns)
        The non-negative edge weights B.
    k : int
    sizes : ndarray of shape (n_rows,), optional
        The number of identical rows that each row represents.
    extra_blocks : sequence of ndarray or csr_array
        Further rows of B, which are part of the graph but are not embedded.
    """
    blocks = [biadjacency, *extra_blocks]
    multiplicities = [np.ones(block.shape[0]) for block in blocks]
    if sizes is not None:
        multiplicities[0] *= sizes
    row_degrees = [_replace_zero_degrees(block @ np.ones(block.shape[1])) for block in blocks]
    column_sums = [counts @ block for counts, block in zip(multiplicities, blocks, strict=True)]
    column_degrees = _replace_zero_degrees(np.sum(column_sums, axis=0))
    row_weights = [counts / degrees for counts, degrees in zip(multiplicities, row_degrees, strict=True)]
    _, vectors = compute_right_singular_pairs(blocks, row_weights, column_degrees**-0.5, k)
    embedding = multiply_matrix(biadjacency, vectors)
    embedding /= row_degrees[0][:, None]
    return normalize_rows(embedding)


def compute_transfer_cut(
    biadjacency: Matrix, k: int, seed: int, *, sizes: np.ndarray | None = None
) -> Labels:
    """Partition the rows into k clusters by the best of three k-means runs on the transfer embedding."""
    embedding = compute_transfer_embedding(biadjacency, k, sizes=sizes)
    return run_kmeans(embedding, k, seed, n_init=3, sample_weight=sizes, max_iter=100).labels


def _replace_zero_degrees(degrees: Floats) -> Floats:
    """Return `degrees` with a small positive value in place of each zero."""
    return np.where(degrees > 0, degrees, _ISOLATED_DEGREE)
