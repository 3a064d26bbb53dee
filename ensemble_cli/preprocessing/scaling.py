"""Column-wise scaling of features: z-scores, min-max scaling and the rank transform."""

from dataclasses import dataclass

import numpy as np

from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.validation import validate_choice

# The affine scalings, which a `Scaler` can apply to new rows.
SCALINGS = ("zscore", "minmax", "none")

# Relative to the column's magnitude. A range this small is rounding error, as between 0.3 and 0.1 + 0.2.
_MAX_CONSTANT_RANGE = 2 * np.finfo(np.float64).eps


@dataclass(frozen=True, eq=False)
class Scaler:
    """The fitted map (x / 2**exponent - centre) / scale. Each attribute has shape (n_features,).

    Division by a power of two is exact, and keeps the sums and squares of 1e300 or 1e-300 within range.
    """

    exponent: np.ndarray
    centre: np.ndarray
    scale: np.ndarray  # infinite for a constant column

    def transform(self, features: np.ndarray) -> np.ndarray:
        """Return a scaled, C-contiguous float64 copy of `features`, of shape (n_rows, n_features)."""
        scaled = np.ldexp(np.asarray(features, dtype=np.float64), -self.exponent, order="C")
        scaled -= self.centre
        scaled /= self.scale
        return scaled


def fit_scaler(features: np.ndarray, scaling: str) -> Scaler:
    """Fit one of `SCALINGS` to `features`, of shape (n_rows, n_features).

    z-scores use the population standard deviation. A constant column is scaled to 0, in new rows too.
    """
    validate_choice("scaling", scaling, SCALINGS)
    features = np.asarray(features, dtype=np.float64)
    if scaling == "none":
        n_features = features.shape[1]
        return Scaler(np.zeros(n_features, dtype=np.intc), np.zeros(n_features), np.ones(n_features))

    minimum, maximum = features.min(axis=0), features.max(axis=0)
    _, exponent = np.frexp(np.maximum(-minimum, maximum))
    minimum, maximum = np.ldexp(minimum, -exponent), np.ldexp(maximum, -exponent)
    value_range = maximum - minimum
    if scaling == "minmax":
        centre = minimum
        scale = value_range
    else:
        deviations = np.ldexp(features, -exponent, order="C")
        centre = deviations.mean(axis=0)
        deviations -= centre
        scale = np.sqrt(np.square(deviations, out=deviations).mean(axis=0))
    return Scaler(exponent, centre, np.where(value_range <= _MAX_CONSTANT_RANGE, np.inf, scale))


def scale_features(features: np.ndarray, scaling: str) -> np.ndarray:
    """Fit one of `SCALINGS` to `features`, and return them scaled."""
    return fit_scaler(features, scaling).transform(features)


def transform_to_ranks(values: Floats) -> Floats:
    """Replace each value by (its average rank in its column - 1/2) / n_rows, which lies in (0, 1).

    The result is insensitive to skew and outliers. Unlike a `Scaler`, it does not extend to new rows.
    """
    ranks = np.empty(values.shape)
    for index, column in enumerate(values.T):
        _, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
        ranks[:, index] = ((np.cumsum(counts) - counts / 2) / len(values))[inverse]
    return ranks
