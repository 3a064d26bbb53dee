"""Euclidean projection onto the Fantope: the symmetric matrices with eigenvalues in [0, 1] and trace k.

The projection keeps the eigenvectors, and replaces each eigenvalue x by clip(x − δ, 0, 1), with the shift δ
that gives trace k. A few leading eigenpairs determine it if its rank is low, and also if its rank is full.
"""

from functools import partial

import numpy as np
from scipy.linalg import eigh
from scipy.linalg.blas import dsymv
from scipy.linalg.lapack import dpotrf

from ensemble_cli.numerics.arrays import Floats

# Empirical. Up to this size, a full eigendecomposition is as fast as the partial ones.
_MAX_DIRECT_SIZE = 100
# The relative residual of the eigenpairs from Lanczos iteration.
_LANCZOS_TOLERANCE = 1e-13
# Empirical. More restarts would cost as much as the full eigendecomposition.
_MAX_LANCZOS_RESTARTS = 30


def project_onto_fantope(matrix: Floats, k: int, max_low_rank: int) -> Floats:
    """Return the projection of a symmetric `matrix` of size above `k`.

    `max_low_rank` affects only the speed: a projection of lower rank needs no full eigendecomposition.
    """
    size = len(matrix)
    if size > max(_MAX_DIRECT_SIZE, 4 * k, 4 * max_low_rank):
        if (projection := _project_if_full_rank(matrix, k)) is not None:
            return projection
        first_index = size - max(max_low_rank, k + 1)
        eigenvalues, eigenvectors = eigh(matrix, subset_by_index=(first_index, size - 1), check_finite=False)
        if len(eigenvalues) > k and eigenvalues[0] <= _find_shift(eigenvalues, k):
            return _compose_projection(eigenvalues, eigenvectors, k)
    return _compose_projection(*np.linalg.eigh(matrix), k)


def _project_if_full_rank(matrix: Floats, k: int) -> Floats | None:
    """Return the projection if it is positive definite, and else None.

    It is then `matrix` − δ I, minus the excess of the fewer than k eigenvalues above 1 + δ. Of the other
    eigenvalues, δ depends only on the sum, which the trace gives.
    """
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

    size = len(matrix)
    rng = np.random.default_rng(0)
    projection = matrix.copy()
    operator = LinearOperator(matrix.shape, projection.dot, dtype=matrix.dtype)
    # SciPy's `matvec` spends longer on validating its argument than BLAS does on the product.
    operator.matvec = partial(dsymv, 1.0, projection.T)
    lower_bound = -np.linalg.norm(matrix)  # of the eigenvalues
    remaining_trace = matrix.trace()
    eigenvectors: list[Floats] = []
    # One eigenpair at a time, each from a new random vector, so that no repeated eigenvalue is missed.
    for n_deflated in range(k):
        shift = (remaining_trace - (k - n_deflated)) / (size - n_deflated)
        try:
            [eigenvalue], eigenvector = eigsh(
                operator, 1, which="LA", tol=_LANCZOS_TOLERANCE, maxiter=_MAX_LANCZOS_RESTARTS, rng=rng
            )
        except ArpackError:
            return None
        if eigenvalue <= 1 + shift:
            break
        projection -= (eigenvalue - lower_bound) * eigenvector * eigenvector.T
        remaining_trace -= eigenvalue
        eigenvectors.append(eigenvector)
    else:
        return None
    if eigenvectors:
        deflated = np.hstack(eigenvectors)
        projection += (1 + shift - lower_bound) * deflated @ deflated.T
    projection[np.diag_indices(size)] -= shift
    _, error_code = dpotrf(projection.T, lower=True, clean=False)  # Cholesky fails unless positive definite
    return None if error_code else projection


def _compose_projection(eigenvalues: Floats, eigenvectors: Floats, k: int) -> Floats:
    """Return the projection from eigenpairs that include all those above the shift."""
    clipped = (eigenvalues - _find_shift(eigenvalues, k)).clip(0, 1)
    factor = eigenvectors[:, clipped > 0] * np.sqrt(clipped[clipped > 0])
    return factor @ factor.T


def _find_shift(eigenvalues: Floats, k: int) -> float:
    """Solve Σ clip(eigenvalues − δ, 0, 1) = k for δ. The sum is piecewise linear in δ."""
    breakpoints = np.r_[eigenvalues, eigenvalues - 1]
    order = np.argsort(-breakpoints, kind="stable")
    breakpoints = breakpoints[order]
    slopes = np.cumsum(np.where(order < len(eigenvalues), 1, -1))[:-1]
    sums = np.r_[0, np.cumsum(slopes * -np.diff(breakpoints))]
    return float(np.interp(k, sums, breakpoints))
