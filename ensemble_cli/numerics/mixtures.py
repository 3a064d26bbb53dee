"""Gaussian mixtures with full or tied covariances, fitted by expectation maximization (EM).

Both start from a hard partition. Internally, responsibilities have shape (k, n_samples).
"""

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Labels, compute_squared_norms
from ensemble_cli.numerics.labels import rank_nonempty_clusters

# Floors on a log density relative to the largest. Arithmetic on subnormal numbers would be slow.
_MIN_LOG_RATIO_FLOAT64 = -200
_MIN_LOG_RATIO_FLOAT32 = -50


def fit_full_gaussian_mixture(
    points: Floats, initial_labels: Labels, ridge: float, max_iter: int = 30, tolerance: float = 1e-3
) -> Floats:
    """Fit one covariance matrix per component, and return the responsibilities, of shape (n_samples, k).

    `ridge` is added to the diagonal of each covariance matrix. EM stops when the mean log-likelihood changes
    by less than `tolerance`.
    """
    n_samples, n_features = points.shape
    responsibilities = (np.unique(initial_labels)[:, None] == initial_labels).astype(np.float64)
    previous_log_likelihood = -np.inf
    for _ in range(max_iter):
        sizes = responsibilities.sum(axis=1) + 1e-12
        means = responsibilities @ points / sizes[:, None]
        moments = np.array([(points.T * row) @ points for row in responsibilities]) / sizes[:, None, None]
        covariances = moments - means[:, :, None] * means[:, None, :] + ridge * np.eye(n_features)

        cholesky = np.linalg.cholesky(covariances)
        half_log_determinants = np.log(np.diagonal(cholesky, axis1=1, axis2=2)).sum(axis=1)
        log_coefficients = np.log(sizes / n_samples) - half_log_determinants
        components = zip(means, np.linalg.inv(cholesky).transpose(0, 2, 1), strict=True)
        squared_mahalanobis = np.array(
            [compute_squared_norms((points - mean) @ whitening) for mean, whitening in components]
        )
        log_densities = log_coefficients[:, None] - squared_mahalanobis / 2
        responsibilities, log_likelihood = _normalize_log_densities(log_densities)
        if abs(log_likelihood - previous_log_likelihood) < tolerance:
            break
        previous_log_likelihood = log_likelihood
    return responsibilities.T


def _normalize_log_densities(log_densities: Floats) -> tuple[Floats, float]:
    """Return the softmax over the components (axis 0), and the mean log-likelihood up to a constant."""
    maxima = log_densities.max(axis=0)
    densities = np.exp(np.maximum(log_densities - maxima, _MIN_LOG_RATIO_FLOAT64))
    totals = densities.sum(axis=0)
    return densities / totals, float(np.mean(np.log(totals) + maxima))


class TiedGaussianMixture:
    """Mixtures of `points` whose components share one covariance matrix, with `ridge` on its diagonal.

    The points are whitened once for all fits. The tied covariance is then I minus the between-cluster
    scatter, and an EM iteration is two thin matrix products, for which single precision suffices.
    """

    def __init__(self, points: Floats, ridge: float) -> None:
        self._identity = np.eye(points.shape[1])
        centred = points - points.mean(axis=0)
        cholesky = np.linalg.cholesky(centred.T @ centred / len(points) + ridge * self._identity)
        whitened = centred @ np.linalg.inv(cholesky).T
        # The column of ones yields the cluster sizes in the M-step, and adds the intercepts in the E-step.
        self._design = np.column_stack([whitened, np.ones(len(points))]).astype(np.float32)
        self._design_transposed = np.ascontiguousarray(self._design.T)

    def fit_predict(self, initial_labels: Labels, max_iter: int, tolerance: float = 3e-3) -> Labels:
        """Return compact labels, once Fisher's ratio changes by at most the fraction `tolerance`."""
        clusters = np.flatnonzero(np.bincount(initial_labels))
        # Responsibilities before an M-step, and their logarithms up to a constant after it.
        scores = (clusters[:, None] == initial_labels).astype(np.float32)
        previous_ratio = 0.0
        for _ in range(max_iter):
            sums = (scores @ self._design).astype(np.float64)
            sizes = sums[:, -1] + 1e-6
            means = sums[:, :-1] / sizes[:, None]
            priors = sizes / len(initial_labels)
            slopes = np.linalg.solve(self._identity - means.T * priors @ means, means.T).T
            squared_mahalanobis = (slopes * means).sum(axis=1)
            discriminants = sums  # reuses the array
            discriminants[:, :-1] = slopes
            discriminants[:, -1] = np.log(priors) - squared_mahalanobis / 2
            scores = discriminants.astype(np.float32) @ self._design_transposed

            fisher_ratio = squared_mahalanobis @ priors
            if abs(fisher_ratio - previous_ratio) <= tolerance * fisher_ratio:
                break
            previous_ratio = fisher_ratio
            scores -= scores.max(axis=0)
            np.exp(np.maximum(scores, _MIN_LOG_RATIO_FLOAT32, out=scores), out=scores)
            scores /= scores.sum(axis=0)
        labels = scores.argmax(axis=0)
        return rank_nonempty_clusters(np.bincount(labels))[labels]
