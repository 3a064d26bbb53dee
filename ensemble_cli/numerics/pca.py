"""Principal component analysis (PCA) of dense or sparse rows."""

import numpy as np
from scipy.sparse import issparse

from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.numerics.rows import Rows, to_dense

# Empirical. The decomposition is exact if the smaller dimension of the table is at most this.
MAX_EXACT_SIZE = 400
# Empirical. Extra columns in the randomized subspace iteration.
_N_OVERSAMPLES = 15
# Empirical. Iterations of it.
_N_POWER_ITERATIONS = 4
# An axis with less than this fraction of the largest variance is rounding error.
_MIN_RELATIVE_VARIANCE = 1e-10


def compute_principal_axes(
    rows: Rows, n_components: int, max_exact_size: int = MAX_EXACT_SIZE
) -> tuple[Floats, Floats]:
    """Return the axes, of shape (n_features, <= n_components), and the standard deviation along each.

    Axes without variance are omitted. Beyond `max_exact_size`, randomized subspace iteration (Halko,
    Martinsson and Tropp, 2011) leaves the last axes slightly mixed with the following ones.
    """
    n_samples, n_features = rows.shape
    mean = np.asarray(rows.mean(axis=0))
    if not issparse(rows):  # sparse rows are centred implicitly, in the two products below
        rows = rows - mean
        mean = np.zeros(n_features)

    def multiply_centred(axes: Floats) -> Floats:
        return rows @ axes - mean @ axes

    def multiply_centred_transposed(scores: Floats) -> Floats:
        return rows.T @ (scores - scores.mean(axis=0))

    if n_features <= min(n_samples, max_exact_size):
        # The identity basis, which a dense table need not be multiplied by.
        basis, scores = None, to_dense(rows) - mean if issparse(rows) else rows
    else:
        if n_samples <= max_exact_size:
            basis = _compute_orthonormal_basis(multiply_centred_transposed(np.eye(n_samples)))
        else:
            basis = np.random.default_rng(0).normal(size=(n_features, n_components + _N_OVERSAMPLES))
            for _ in range(_N_POWER_ITERATIONS):
                left_basis = _compute_orthonormal_basis(multiply_centred(basis))
                basis = _compute_orthonormal_basis(multiply_centred_transposed(left_basis))
        scores = multiply_centred(basis)
    variances, rotation = np.linalg.eigh(scores.T @ scores / n_samples)
    kept = np.flatnonzero(variances > _MIN_RELATIVE_VARIANCE * variances.max(initial=0))[::-1][:n_components]
    # An eigenvector's sign depends on the LAPACK build, so choose the one with non-negative skewness.
    rotated = scores @ rotation[:, kept]
    axes = rotation[:, kept] * np.where(np.einsum("ij,ij,ij->j", rotated, rotated, rotated) < 0, -1, 1)
    return axes if basis is None else basis @ axes, np.sqrt(variances[kept])


def compute_pca_scores(rows: Floats, n_components: int) -> Floats:
    """Project the centred `rows` onto their first `n_components` principal axes."""
    return (rows - rows.mean(axis=0)) @ compute_principal_axes(rows, n_components)[0]


def _compute_orthonormal_basis(block: Floats) -> Floats:
    """Return an orthonormal basis of the numerical column space of `block`, from its Gram matrix."""
    eigenvalues, eigenvectors = np.linalg.eigh(block.T @ block)
    is_nonzero = eigenvalues > 1e-12 * eigenvalues.max(initial=0)
    return block @ (eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero]))
