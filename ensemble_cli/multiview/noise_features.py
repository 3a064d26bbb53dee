"""Unsupervised feature screening: a noise feature is unimodal and independent of every other feature.

Standardization shrinks the within-cluster scale of exactly the features that hold clusters, so noise
features can dominate the distances.
"""

import numpy as np
from scipy.special import ndtri

from ensemble_cli.multiview.base_clusterers import N_NEIGHBOURS
from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.numerics.neighbours import find_nearest_neighbours
from ensemble_cli.preprocessing.scaling import scale_features

# With fewer rows, nothing is tested.
_MIN_ROWS = 50
# Bounds the cost of the correlation matrix.
_MAX_FEATURES = 1000
# The probability of taking any noise feature for a correlated one, by a Bonferroni correction over pairs.
_FAMILY_WISE_ERROR_RATE = 0.05
# The drop in log density between two modes, in standard errors. Empirical.
_ANTIMODE_Z_SCORE = 7.0
# The width of an empty interval, in multiples of that of the densest five values on either side. Empirical.
_EMPTY_INTERVAL_RATIO = 10.0


def detect_noise_features(points: Floats, dequantized_points: Floats, is_binary: np.ndarray) -> np.ndarray:
    """Return a boolean mask of the noise features among the columns of `points`.

    If every feature looks like noise, no continuous one is marked. Nothing is marked if the candidates
    share a signal that is too weak to show in any one pair.
    """
    n_rows, n_features = points.shape
    no_features = np.zeros(n_features, bool)
    if n_rows < _MIN_ROWS or not 2 <= n_features <= _MAX_FEATURES:
        return no_features
    z_scores = scale_features(points, "zscore")
    correlations = z_scores.T @ z_scores / n_rows - np.eye(n_features)
    # The one-hot columns of one categorical feature never co-occur, and their correlation is no signal.
    indicators = (points[:, is_binary] > 0.5).astype(np.float32)
    correlations[np.ix_(is_binary, is_binary)] *= indicators.T @ indicators > 0
    critical_value = -ndtri(_FAMILY_WISE_ERROR_RATE / max(n_features, 10) ** 2)
    is_correlated = np.abs(correlations).max(axis=1) * n_rows**0.5 > critical_value
    has_modes = is_multimodal(np.sort(dequantized_points, axis=0)) & ~is_binary
    is_noise = _exclude_dependent_features(
        ~(is_correlated | has_modes), z_scores, dequantized_points, critical_value
    )
    if is_noise.sum() > 1 and _has_common_factor(correlations[np.ix_(is_noise, is_noise)], n_rows):
        return no_features
    if is_noise.all():  # beside continuous noise, the values of binary features must not pass for clusters
        return no_features if is_binary.all() else is_binary
    return is_noise


def _exclude_dependent_features(
    is_noise: np.ndarray, z_scores: Floats, dequantized_points: Floats, critical_value: float
) -> np.ndarray:
    """Unmark the features that depend nonlinearly on the informative ones, as a ring's coordinates do.

    The statistic is the autocorrelation of a feature, or of its absolute value, between nearest neighbours
    in the informative features.
    """
    is_noise = is_noise.copy()
    signals = np.stack([z_scores, scale_features(np.abs(z_scores), "zscore")])
    n_pairs = len(z_scores) * N_NEIGHBOURS / 2
    while is_noise.any() and not is_noise.all():
        informative = dequantized_points[:, ~is_noise]
        neighbours = find_nearest_neighbours(informative, informative, N_NEIGHBOURS + 1)[0]
        candidates = signals[:, :, is_noise]
        autocorrelations = np.mean(
            [(candidates * candidates[:, indices]).mean(axis=1) for indices in neighbours.T[1:]], axis=0
        )
        is_dependent = autocorrelations.max(axis=0) * n_pairs**0.5 > critical_value
        if not is_dependent.any():
            break
        is_noise[is_noise] = ~is_dependent
    return is_noise


def _has_common_factor(off_diagonal_correlations: Floats, n_rows: int) -> bool:
    """Test the largest eigenvalue against the Marchenko-Pastur upper edge for independent features."""
    upper_edge = (1 + (len(off_diagonal_correlations) / n_rows) ** 0.5) ** 2
    return bool(1 + np.linalg.eigvalsh(off_diagonal_correlations)[-1] > upper_edge + 2 / n_rows**0.5)


def is_multimodal(sorted_values: Floats) -> np.ndarray:
    """Test each sorted column for an interval that is much less dense than one on either side of it.

    Density is estimated by the spacings of the order statistics.
    """
    if len(sorted_values) < _MIN_ROWS:
        return np.zeros(sorted_values.shape[1], bool)

    def compute_flanking_spacing(window: int, interval_size: int) -> Floats:
        """For each interval, take the smallest spacing on each side, and return the larger of the two."""
        spacings = sorted_values[window:] - sorted_values[:-window]
        left = np.minimum.accumulate(spacings)
        right = np.minimum.accumulate(spacings[::-1])[::-1]
        return np.maximum(left[: -window - interval_size], right[window + interval_size :])

    window = max(12, len(sorted_values) // 20)
    spacings = sorted_values[2 * window : -window] - sorted_values[window : -2 * window]
    # The logarithm of a spacing has a standard error of 1 / sqrt(window).
    is_antimode = spacings > np.exp(_ANTIMODE_Z_SCORE / np.sqrt(window)) * compute_flanking_spacing(
        window, window
    )
    # A wide empty interval reveals a cluster that is too small to fill a window.
    min_empty_width = np.maximum(
        sorted_values.std(axis=0), _EMPTY_INTERVAL_RATIO * compute_flanking_spacing(4, 1)
    )
    is_empty_interval = np.diff(sorted_values, axis=0)[4:-4] > min_empty_width
    return is_antimode.any(axis=0) | is_empty_interval.any(axis=0)
