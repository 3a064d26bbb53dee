"""A Gaussian copula: the null distribution of a table that keeps each variable's own values."""

import numpy as np
from numpy.polynomial import hermite_e, polynomial
from scipy.special import factorial, ndtri

from ensemble_cli.numerics.arrays import Floats, Ints

# The latent variance of a discrete variable that is independent of all others. Without it, any two groups of
# identical rows would pass for answers that one trait determines without error. Empirical.
_MIN_UNIQUENESS = 0.2
# These three bound the cost of fitting the latent correlations.
_N_HERMITE_TERMS = 16
_N_FITTING_STEPS = 25
_N_PILOT_DRAWS = 8


class GaussianCopula:
    """Variables that are monotone functions of correlated Gaussian variables.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_variables)
        No column may be constant. Only the order within each column matters.
    is_discrete : ndarray of bool
    rng : Generator

    Attributes
    ----------
    correlations : ndarray of shape (n_variables, n_variables)
        Of the latent Gaussian variables.
    """

    def __init__(self, values: Floats, is_discrete: np.ndarray, rng: np.random.Generator) -> None:
        self._n_rows = len(values)
        scores = compute_normal_scores(values)
        if is_discrete.any():
            self._set_correlations(_fit_latent_correlations(scores, _MIN_UNIQUENESS * is_discrete))
            return
        # Ranking weakens correlations, in the data and again in a draw. Pilot draws measure the latter.
        observed = _compute_correlations(scores)
        self._set_correlations(observed)
        simulated = [
            _compute_correlations(ndtri((self.draw_ranks(rng) + 0.5) / self._n_rows))
            for _ in range(_N_PILOT_DRAWS)
        ]
        # To first order this is 2 × observed - simulated, but it stays positive definite.
        corrected = observed @ np.linalg.pinv(np.mean(simulated, axis=0), 1e-10, hermitian=True) @ observed
        self._set_correlations(corrected / np.sqrt(np.outer(corrected.diagonal(), corrected.diagonal())))

    def draw_ranks(self, rng: np.random.Generator) -> Ints:
        """Draw a table, and return the rank of each cell within its column."""
        latent = whiten_columns(rng.normal(size=(self._n_rows, len(self._square_root)))) @ self._square_root
        ranks = np.empty(latent.shape, int)
        np.put_along_axis(ranks, latent.argsort(axis=0), np.arange(self._n_rows)[:, None], axis=0)
        return ranks

    def _set_correlations(self, correlations: Floats) -> None:
        self.correlations = correlations
        eigenvalues, eigenvectors = np.linalg.eigh(correlations)
        # Unlike the eigenvectors, the symmetric square root does not depend on the LAPACK build.
        self._square_root = eigenvectors * np.sqrt(eigenvalues.clip(0)) @ eigenvectors.T


def whiten_columns(noise: Floats) -> Floats:
    """Make the columns of `noise` exactly uncorrelated, with unit variance, if it has enough rows."""
    centred = noise - noise.mean(axis=0)
    if noise.shape[1] >= len(noise):
        return centred
    return centred @ np.linalg.inv(np.linalg.cholesky(centred.T @ centred / len(noise))).T


def compute_normal_scores(values: Floats) -> Floats:
    """Replace each value by the Gaussian quantile of its mid-rank within its column."""
    n_rows = len(values)
    columns = np.ascontiguousarray(values.T)
    order = columns.argsort(axis=1)
    is_last = np.diff(np.take_along_axis(columns, order, axis=1), axis=1, append=np.inf) > 0
    ranks = np.arange(n_rows, dtype=np.int32)
    first_ranks = np.maximum.accumulate(np.roll(is_last, 1, axis=1) * ranks, axis=1)
    last_ranks = np.minimum.accumulate(np.where(is_last, ranks, n_rows)[:, ::-1], axis=1)[:, ::-1]
    quantiles = ndtri(np.arange(1, 2 * n_rows) / (2 * n_rows))
    scores = np.empty(columns.shape)
    np.put_along_axis(scores, order, quantiles[first_ranks + last_ranks], axis=1)
    return scores.T


def _compute_correlations(scores: Floats) -> Floats:
    return np.atleast_2d(np.corrcoef(scores, rowvar=False))


def _fit_latent_correlations(scores: Floats, uniquenesses: Floats) -> Floats:
    """Return latent correlations whose implied correlations of the `scores` are near the observed ones.

    Ties attenuate a correlation. By Mehler's formula, a latent ρ implies Σ_k a_ik a_jk ρ^k, where a_ik is the
    k-th Hermite coefficient of the step function from latent variable i to its score. Each iteration adds the
    residual to ρ and projects the result onto the correlation matrices.
    """
    n_rows = len(scores)
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    observed = _compute_correlations(scores)
    thresholds = ndtri(np.arange(1, n_rows) / n_rows)
    degrees = np.arange(1, _N_HERMITE_TERMS + 1)
    basis = hermite_e.hermevander(thresholds, _N_HERMITE_TERMS - 1) / np.sqrt(2 * np.pi * factorial(degrees))
    coefficients = basis.T * np.exp(-(thresholds**2) / 2) @ np.diff(np.sort(scores, axis=0), axis=0)
    products = coefficients[:, :, None] * coefficients[:, None]
    loadings = np.sqrt(1 - uniquenesses)
    attenuation = np.outer(loadings, loadings)
    common = observed
    for _ in range(_N_FITTING_STEPS):
        latent = common * attenuation
        residuals = observed - latent * polynomial.polyval(latent, products, tensor=False)
        np.fill_diagonal(residuals, 0)
        common = _project_to_correlations(common + residuals)
    return common * attenuation + np.diag(uniquenesses)


def _project_to_correlations(matrix: Floats) -> Floats:
    """Return a positive semidefinite matrix with a unit diagonal near the symmetric `matrix`.

    All eigenvalues are lowered by one amount, so that the positive ones keep the trace. Clipping them at 0
    instead would raise the trace, and rescaling would then weaken the strong factors.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    shift = ((np.cumsum(eigenvalues[::-1]) - len(matrix)) / np.arange(1, len(matrix) + 1)).max()
    factors = eigenvectors * np.sqrt((eigenvalues - shift).clip(0))
    factors /= np.linalg.norm(factors, axis=1, keepdims=True)
    return factors @ factors.T
