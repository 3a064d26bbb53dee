"""Leading eigenpairs of a symmetric operator by Chebyshev-filtered subspace iteration.

Zhou, Saad, Tiago and Chelikowsky (2006), "Self-consistent-field calculations using Chebyshev-filtered
subspace iteration".
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from scipy.linalg import eigh, qr

from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.numerics.threads import use_serial_blas

# Empirical. An operator up to this size is formed as a matrix and decomposed by LAPACK.
_MAX_DENSE_SIZE = 128
# Empirical. The block has at least this many columns beyond the k requested.
_MIN_OVERSAMPLES = 8
# These two bound the cost on a spectrum without a gap after the k-th eigenvalue.
_MAX_ITERATIONS = 60
_MAX_FILTER_DEGREE = 40
# With more amplification per iteration, the dominant eigenvector would swamp the others in rounding error.
_MAX_LOG_AMPLIFICATION = math.log(1e8)

_unconverged_residuals: ContextVar[list[float] | None] = ContextVar("unconverged_residuals", default=None)


@contextmanager
def collect_unconverged_residuals() -> Iterator[list[float]]:
    """Yield a list that receives the relative residual of each solve that misses its tolerance."""
    residuals: list[float] = []
    token = _unconverged_residuals.set(residuals)
    try:
        yield residuals
    finally:
        _unconverged_residuals.reset(token)


def compute_leading_eigenpairs(
    matmat: Callable[[Floats], Floats],
    size: int,
    k: int,
    tolerance: float = 1e-10,
    min_block_size: int = 0,
    *,
    must_converge: bool = True,
) -> tuple[Floats, Floats]:
    """Compute the k largest eigenpairs of a symmetric operator that has no eigenvalue far below 0.

    Unlike Lanczos iteration, a block method cannot miss a repeated eigenvalue, which every well-separated
    clustering has. If `_MAX_ITERATIONS` do not suffice, the last approximation is returned.

    Parameters
    ----------
    matmat : callable
        Multiplies the operator by a block of shape (size, block_size). It must return a new array.
    size : int
        Dimension of the operator.
    k : int
        Number of eigenpairs; at most `size` are returned.
    tolerance : float
        Largest residual norm, relative to the largest eigenvalue.
    min_block_size : int
        A wider block needs fewer products.
    must_converge : bool
        Whether to report a missed tolerance to `collect_unconverged_residuals`.

    Returns
    -------
    eigenvalues : ndarray of shape (k,)
        In descending order.
    eigenvectors : ndarray of shape (size, k)
    """
    k = min(k, size)
    block_size = max(k + max(_MIN_OVERSAMPLES, k // 2), min_block_size)
    if size <= max(_MAX_DENSE_SIZE, 3 * block_size):
        eigenvalues, eigenvectors = eigh(matmat(np.eye(size)), check_finite=False, driver="evd")
        return eigenvalues[::-1][:k], eigenvectors[:, ::-1][:, :k]
    block = matmat(np.random.default_rng(0).random((size, block_size)) - 0.5)
    for _ in range(_MAX_ITERATIONS):
        ritz_values, ritz_vectors, product = _compute_ritz_pairs(matmat, block)
        residuals = product[:, :k] - ritz_vectors[:, :k] * ritz_values[:k]
        residual_norm = math.sqrt(np.einsum("ij,ij->j", residuals, residuals).max())
        if residual_norm <= tolerance * ritz_values[0]:
            break
        required_reduction = residual_norm / (tolerance * ritz_values[0])
        block = _apply_chebyshev_filter(matmat, ritz_vectors, product, ritz_values, k, required_reduction)
    else:
        if must_converge and (collected := _unconverged_residuals.get()) is not None:
            collected.append(residual_norm / ritz_values[0])
    return ritz_values[:k], np.ascontiguousarray(ritz_vectors[:, :k])


def _compute_ritz_pairs(matmat: Callable[[Floats], Floats], block: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the Ritz values (descending), the Ritz vectors V and A V on the span of `block`.

    This is the Rayleigh-Ritz step. It overwrites `block`.
    """
    with use_serial_blas():  # SciPy's BLAS threads would compete with NumPy's for the cores
        basis = np.ascontiguousarray(qr(block, mode="economic", overwrite_a=True, check_finite=False)[0])
    product = matmat(basis)
    ritz_values, rotation = np.linalg.eigh(basis.T @ product)
    rotation = np.ascontiguousarray(rotation[:, ::-1])
    return ritz_values[::-1], basis @ rotation, product @ rotation


def _apply_chebyshev_filter(
    matmat: Callable[[Floats], Floats],
    block: Floats,
    product: Floats,
    ritz_values: Floats,
    k: int,
    required_reduction: float,
) -> Floats:
    """Apply a Chebyshev polynomial that damps the eigenvalues from 0 to the smallest Ritz value.

    `product` is `matmat(block)`. The degree aims to divide the k-th residual by `required_reduction`.
    """
    half_width = max(ritz_values[-1], 1e-6 * ritz_values[0]) / 2

    def compute_growth_rate(eigenvalue: float) -> float:
        return math.acosh(max(eigenvalue / half_width - 1, 1 + 1e-9))

    degree = min(
        _MAX_FILTER_DEGREE,
        _MAX_LOG_AMPLIFICATION / compute_growth_rate(ritz_values[0]),
        math.log(4 * required_reduction) / compute_growth_rate(ritz_values[k - 1]) + 1,
    )
    # T[j + 1] = 2 (A / half_width - I) T[j] - T[j - 1]
    previous, current = block, product / half_width - block
    for _ in range(int(degree) - 1):
        following = matmat(current)
        following /= half_width
        following -= current
        following *= 2
        following -= previous
        previous, current = current, following
    return current
