"""The depth of the antimodes of one variable, in the data and in unimodal null samples."""

from functools import cache

import numpy as np
from scipy.special import ndtr

from ensemble_cli.numerics.arrays import Floats, Ints

# The order statistics that are compared, which bounds the cost. A mode needs 1 in this many rows.
_N_QUANTILES = 200
# The ratio of each window size to the next smaller one, and of all rows to the largest. Empirical.
_WINDOW_RATIO = 5
# Added to each spacing, in standard deviations, so that a few tied values form no mode. Empirical.
_SPACING_FLOOR = 0.02
# The resolution of the density estimate, and of the search for its critical bandwidth.
_N_BINS = 64
_BANDWIDTHS = np.geomspace(1, _N_BINS / 2, 24)


def simulate_antimode_depths(values: Floats, n_resamples: int, rng: np.random.Generator) -> Floats:
    """Return the antimode depths of `values` in row 0, and of `n_resamples` null samples in the other rows.

    There is one column for each window size, and none if the values are too few or all equal.
    """
    n_rows = len(values)
    if n_rows < 3 or not np.ptp(values):
        return np.zeros((n_resamples + 1, 0))
    ranks = np.linspace(0, n_rows - 1, min(n_rows, _N_QUANTILES + 1)).round().astype(int)
    null_samples = np.interp(
        _draw_uniform_order_statistics(ranks, n_resamples, rng), *_fit_unimodal_cdf(values)
    )
    samples = np.vstack([np.sort(values)[ranks], null_samples])
    samples /= samples.std(axis=1, keepdims=True)
    windows = {max(2, round(len(ranks) / _WINDOW_RATIO**power)) for power in (1, 2, 3)}
    log_spacings = [
        np.log(samples[:, window:] - samples[:, :-window] + _SPACING_FLOOR) for window in sorted(windows)
    ]
    # The square root makes the null distribution of a depth nearly symmetric.
    return np.sqrt(np.column_stack([_compute_antimode_depth(-each) for each in log_spacings]))


def _compute_antimode_depth(densities: Floats) -> Floats:
    """Return for each row how far a value lies, at most, below the maxima on both sides of it."""
    left_maxima = np.maximum.accumulate(densities, axis=1)
    right_maxima = np.maximum.accumulate(densities[:, ::-1], axis=1)[:, ::-1]
    return (np.minimum(left_maxima, right_maxima) - densities).max(axis=1)


def _draw_uniform_order_statistics(ranks: Ints, n_samples: int, rng: np.random.Generator) -> Floats:
    """Draw only the order statistics at `ranks`, which end at the maximum. Their spacings are Dirichlet."""
    return rng.dirichlet(np.r_[1, np.diff(ranks), 1], n_samples).cumsum(axis=1)[:, :-1]


def _fit_unimodal_cdf(values: Floats) -> tuple[Floats, Floats]:
    """Return probabilities and quantiles of a unimodal distribution that resembles `values`, up to scale.

    It is the Gaussian kernel density estimate at the smallest bandwidth that leaves one mode (Silverman,
    1981). That would blur sharp edges, so it is uniform if a uniform is more likely than a Gaussian.
    """
    if np.ptp(values) < np.sqrt(2 * np.pi * np.e) * values.std():
        return np.arange(2.0), np.arange(2.0)
    counts, bins = np.histogram(values, _N_BINS)[0], np.arange(_N_BINS)
    # The floor keeps one or two outliers from forming a mode.
    is_multimodal = _compute_antimode_depth(np.maximum(_get_gaussian_kernels() @ counts, 2)) > 0
    bandwidth = _BANDWIDTHS[np.r_[~is_multimodal[:-1], True].argmax()]
    quantiles = np.linspace(-4 * bandwidth, _N_BINS + 4 * bandwidth, 4 * _N_BINS)
    return ndtr((quantiles[:, None] - bins) / bandwidth) @ counts / len(values), quantiles


@cache
def _get_gaussian_kernels() -> Floats:
    """Return the kernel between each two bins, for each bandwidth."""
    bins = np.arange(_N_BINS)
    return np.exp(-np.square((bins[:, None] - bins) / _BANDWIDTHS[:, None, None]) / 2)
