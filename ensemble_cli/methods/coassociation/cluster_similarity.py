"""Entries of H C Hᵀ, the similarity of objects that a dense symmetric matrix C on the base clusters induces.

An entry is a sum of m² entries of C. A block of the matrix costs O(m) per entry.
"""

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.simd.sparse import multiply_csr_dense

# Empirical. Not a power of two, at which the rows of a block would compete for the same cache sets.
ROWS_PER_BLOCK = 200


def compute_similarity_block(left: csr_array, cluster_similarity: Floats, right: csr_array) -> Floats:
    """Compute `left` C `right`ᵀ for two sets of rows of H. The temporaries grow with `right` only."""
    return multiply_csr_dense(left, (right @ cluster_similarity).T)


def compute_similarity_matrix(incidence: csr_array, cluster_similarity: Floats) -> Floats:
    """Compute the square matrix H C Hᵀ for these rows of H."""
    size = incidence.shape[0]
    similarity = np.empty((size, size))
    for start in range(0, size, ROWS_PER_BLOCK):
        stop = start + ROWS_PER_BLOCK
        block = compute_similarity_block(incidence[:stop], cluster_similarity, incidence[start:stop])
        similarity[:stop, start:stop] = block
        similarity[start:stop, :stop] = block.T
    return similarity


def compute_self_similarities(cluster_ids: Ints, cluster_similarity: Floats) -> Floats:
    """Compute the diagonal of H C Hᵀ, where `cluster_ids` lists the non-zero columns of each row of H."""
    diagonal = cluster_similarity.diagonal()[cluster_ids].sum(axis=1)
    for member in range(1, cluster_ids.shape[1]):
        diagonal += 2 * cluster_similarity[cluster_ids[:, [member]], cluster_ids[:, :member]].sum(axis=1)
    return diagonal
