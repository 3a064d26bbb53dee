"""The spectral embedding of Ng, Jordan and Weiss (2002).

For an affinity matrix W with positive row sums D, it is the k leading eigenvectors of D^(-1/2) W D^(-1/2),
with each row scaled to unit norm.
"""

import math
from collections.abc import Callable
from functools import partial

from scipy.sparse import csr_array, diags_array, eye_array

from ensemble_cli.numerics.arrays import Floats, normalize_rows
from ensemble_cli.numerics.eigen import compute_leading_eigenpairs
from ensemble_cli.numerics.simd.sparse import multiply_csr_dense

# The residual at which the eigensolver stops.
_TOLERANCE = 1e-10
# Empirical. From this many vertices, the matrix products dominate the cost.
_LARGE_GRAPH_SIZE = 1_000
# Sufficient for the subsequent k-means, which works in single precision.
_LARGE_GRAPH_TOLERANCE = 1e-7


def embed_operator(matmat: Callable[[Floats], Floats], size: int, k: int) -> Floats:
    """Return the embedding, of shape (size, k). `matmat` applies the normalized, semidefinite matrix."""
    tolerance = _TOLERANCE if size < _LARGE_GRAPH_SIZE else _LARGE_GRAPH_TOLERANCE
    _, eigenvectors = compute_leading_eigenpairs(matmat, size, k, tolerance)
    return normalize_rows(eigenvectors * math.sqrt(size))  # at this scale the norms' epsilon is negligible


def embed_graph(affinity: csr_array, k: int) -> Floats:
    """Return the embedding of a symmetric, non-negative sparse matrix. Shape (n_vertices, k)."""
    size = affinity.shape[0]
    scale = diags_array(affinity.sum(axis=1) ** -0.5)
    # Adding I makes the matrix semidefinite, and leaves its eigenvectors unchanged.
    shifted = csr_array(scale @ affinity @ scale + eye_array(size))
    return embed_operator(partial(multiply_csr_dense, shifted), size, k)
