"""The initial points of the solver of min ‖W − P Pᵀ‖², which select among its equivalent and local optima."""

import numpy as np

from ensemble_cli.methods.fuzzy.fcesqp.simplex_sqp import (
    DEFAULT_TOLERANCE,
    MatrixOperator,
    Solution,
    solve_sqp,
)
from ensemble_cli.numerics.arrays import Floats, normalize_rows
from ensemble_cli.numerics.eigen import compute_leading_eigenpairs
from ensemble_cli.numerics.kmeans import run_kmeans

# With more objects, the default tolerance takes thousands of steps that only rotate P for a few extreme rows.
_MAX_OBJECTS_AT_DEFAULT_TOLERANCE = 5_000
# The KKT residual at which the solver stops above that size.
_LOOSE_TOLERANCE = 1e-3
# Empirical. Random restarts are tried if P has at most this many entries.
_MAX_VARIABLES_FOR_RESTARTS = 1_000
# Empirical.
_N_RESTARTS = 4
# A restart with a smaller relative gain has found the same optimum in an arbitrary rotation.
_MIN_RELATIVE_IMPROVEMENT = 1e-6
# The solver refines the initial point, so its eigenvectors need little precision.
_EIGENVECTOR_TOLERANCE = 1e-3


def fit_memberships(multiply_w: MatrixOperator, n: int, k: int, seed: int) -> Solution:
    """Solve for the n × k memberships from the spectral initialization, with restarts on a small problem."""
    tolerance = DEFAULT_TOLERANCE if n <= _MAX_OBJECTS_AT_DEFAULT_TOLERANCE else _LOOSE_TOLERANCE
    best = solve_sqp(multiply_w, compute_spectral_initialization(multiply_w, n, k, seed), tolerance)
    # Local optima arise only from active bounds.
    has_active_bounds = not best.memberships.all()
    if n * k <= _MAX_VARIABLES_FOR_RESTARTS and has_active_bounds:
        for initial in np.random.default_rng(seed).dirichlet(np.ones(k), (_N_RESTARTS, n)):
            candidate = solve_sqp(multiply_w, initial)
            if candidate.objective < best.objective - _MIN_RELATIVE_IMPROVEMENT * abs(best.objective):
                best = candidate
    return best


def compute_spectral_initialization(multiply_w: MatrixOperator, n: int, k: int, seed: int) -> Floats:
    """Approximate the optimum without bounds, n × k, rotated towards the vertices of the simplex.

    With P = 1/k + Z and rows of Z that sum to 0, P Pᵀ = 1/k + Z Zᵀ, so the best Z comes from the k − 1
    leading eigenpairs of W − 1/k. That matrix is indefinite, so they are found by the Rayleigh-Ritz method
    on the span of the constant vector and the leading eigenvectors of the double-centred W.
    """

    def multiply_centred_w(block: Floats) -> Floats:
        product = multiply_w(block - block.mean(axis=0))
        product -= product.mean(axis=0)
        return product

    _, centred_eigenvectors = compute_leading_eigenpairs(
        multiply_centred_w, n, k - 1, tolerance=_EIGENVECTOR_TOLERANCE, must_converge=False
    )
    basis = np.linalg.qr(np.c_[np.ones(n), centred_eigenvectors])[0]
    column_sums = basis.sum(axis=0)
    ritz_values, ritz_vectors = np.linalg.eigh(
        basis.T @ multiply_w(basis) - np.outer(column_sums, column_sums) / k
    )
    embedding = basis @ (ritz_vectors[:, 1:] * np.sqrt(np.maximum(ritz_values[1:], 0)))

    # Orthogonal Procrustes: rotate the k-means clusters of the embedding onto the centred vertices.
    vertices = np.eye(k) - 1 / k
    labels = run_kmeans(normalize_rows(embedding), k, seed, n_init=3).labels
    u, _, vt = np.linalg.svd(embedding.T @ vertices[labels], full_matrices=False)
    return 1 / k + embedding @ (u @ vt)
