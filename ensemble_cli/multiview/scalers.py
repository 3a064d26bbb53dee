"""Feature scalers that are fitted on the subsample and applied to any rows.

`sorted_values` always has shape (n_rows, n_features), with each column sorted independently.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.rows import Rows, replace_csr_data, to_dense, to_sparse
from ensemble_cli.preprocessing.feature_types import FeatureSchema, FeatureType

# The fraction of rows at each end that is winsorized for the scale and the skewness. Empirical.
_WINSORIZED_FRACTION = 0.025
# Standardized values beyond this grow logarithmically. Empirical.
_SOFT_CLIP_THRESHOLD = 5
# A feature with a larger absolute skewness gets the asinh transform. Empirical.
_SKEWNESS_THRESHOLD = 1.0
# Where asinh becomes logarithmic, in median distances from the end of the short tail. Empirical.
_ASINH_UNIT_FACTOR = 1.5


@dataclass(frozen=True, eq=False)
class RobustScaler:
    """An asinh transform, standardization and soft clipping, in that order.

    1. The `asinh_columns` become asinh((x - `asinh_origin`) / `asinh_unit`).
    2. Each column becomes z = (x - `centre`) / `scale`.
    3. Beyond t = `soft_clip_threshold`, |z| becomes t + log(1 + |z| - t).

    In a model of format 1, values outside [`lower_limit`, `upper_limit`] first become the `median`.
    """

    asinh_columns: Ints
    asinh_origin: Floats
    asinh_unit: Floats
    centre: Floats
    scale: Floats
    soft_clip_threshold: float
    lower_limit: Floats | None = None
    upper_limit: Floats | None = None
    median: Floats | None = None

    def transform(self, rows: Rows) -> Floats:
        """Return the scaled rows as a new dense array."""
        values = to_dense(rows)
        if self.lower_limit is not None and self.upper_limit is not None and self.median is not None:
            values = np.where((values < self.lower_limit) | (values > self.upper_limit), self.median, values)
        if len(columns := self.asinh_columns):
            values = values.copy()
            values[:, columns] = np.arcsinh((values[:, columns] - self.asinh_origin) / self.asinh_unit)
        values = values - self.centre
        values /= self.scale
        threshold = self.soft_clip_threshold
        indices = np.flatnonzero((values > threshold) | (values < -threshold))
        extremes = values.flat[indices]
        values.flat[indices] = np.copysign(threshold + np.log1p(np.abs(extremes) - threshold), extremes)
        return values


@dataclass(frozen=True, eq=False)
class TfidfScaler:
    """TF-IDF: sign(x) log(1 + |x| / `count_unit`) times `idf_weights`, with L2-normalized rows.

    Each row is first rescaled to the sum `row_total`, if that is given.
    """

    count_unit: float
    idf_weights: Floats
    row_total: float | None = None

    def transform(self, rows: Rows) -> csr_array:
        """Return the scaled rows as a sparse matrix."""
        counts = to_sparse(rows)
        magnitudes = np.abs(counts.data) / self.count_unit
        if self.row_total is not None:
            magnitudes *= np.repeat(
                self.row_total / (_sum_magnitudes(counts) + 1e-300), np.diff(counts.indptr)
            )
        values = np.copysign(np.log1p(magnitudes), counts.data)
        values *= self.idf_weights[counts.indices]
        norms = np.sqrt(replace_csr_data(counts, values * values).sum(axis=1))
        return replace_csr_data(counts, values / np.repeat(norms + 1e-12, np.diff(counts.indptr)))


def fit_tfidf(counts: csr_array, idf_exponent: float, *, normalize_totals: bool) -> TfidfScaler:
    """Fit the weights log((n_rows + 1) / document frequency) ** `idf_exponent`.

    The unit is the median nonzero count. Without IDF weights it is the larger root mean square: the logarithm
    of a small count depends on the row's total even after normalization, and a large unit keeps it linear.
    """
    is_nonzero = counts.data != 0
    magnitudes = np.abs(counts.data[is_nonzero])
    document_frequencies = np.bincount(counts.indices[is_nonzero], minlength=counts.shape[1])
    idf = np.log((counts.shape[0] + 1) / np.maximum(document_frequencies, 1))
    totals = _sum_magnitudes(counts)
    row_total = float(np.median(totals[totals > 0])) if normalize_totals else None
    unit = np.median(magnitudes) if idf_exponent else np.linalg.norm(magnitudes) / len(magnitudes) ** 0.5
    return TfidfScaler(float(unit), idf**idf_exponent, row_total)


def fit_isotropic_scaler(sorted_values: Floats) -> RobustScaler:
    """Centre the features, and divide all by one number, so that squares neither overflow nor underflow."""
    n_features = sorted_values.shape[1]
    median = _get_quantile(sorted_values, 0.5)
    return RobustScaler(
        asinh_columns=np.zeros(0, int),
        asinh_origin=np.zeros(0),
        asinh_unit=np.zeros(0),
        centre=median,
        # A power of two, so that a stored model does not hold the most extreme value.
        scale=np.full(n_features, np.ldexp(0.5, np.frexp(np.abs(sorted_values[[0, -1]] - median).max())[1])),
        soft_clip_threshold=np.inf,
    )


def add_shared_asinh(scaler: RobustScaler, values: Floats) -> RobustScaler:
    """Add one asinh transform for all features, which share a unit, if their pooled values are skewed."""
    pooled = np.sort(values.ravel()[:: values.size // 100_000 + 1])[:, None]
    if _compute_winsorized_skewness(pooled)[0] < _SKEWNESS_THRESHOLD or not pooled.any():
        return scaler
    n_features = values.shape[1]
    return replace(
        scaler,
        asinh_columns=np.arange(n_features),
        asinh_origin=np.zeros(n_features),
        asinh_unit=np.full(n_features, np.median(np.abs(pooled[pooled != 0])) / 2),
    )


def add_columnwise_asinh(
    scaler: RobustScaler, sorted_values: Floats, steps: Floats, schema: FeatureSchema
) -> RobustScaler:
    """Add an asinh transform for each skewed feature, with its origin at the end of the short tail.

    The unit is at least two quantization `steps`, so that the first step does not look like a cluster border.
    """
    skewness = _compute_winsorized_skewness(sorted_values)
    is_skewed = (np.abs(skewness) > _SKEWNESS_THRESHOLD) & schema.has_type(FeatureType.CONTINUOUS)
    columns = np.flatnonzero(is_skewed | schema.has_type(FeatureType.COUNT))
    skewed_values = sorted_values[:, columns]
    # The mean of a few values, because a stored model must not hold the minimum or maximum.
    start = round(_WINSORIZED_FRACTION / 5 * (len(skewed_values) - 1))
    from_short_tail = np.where(skewness[columns] > 0, skewed_values, skewed_values[::-1])
    origin = from_short_tail[start : start + 5].mean(axis=0)
    distances = np.abs(skewed_values - origin)
    unit = np.max(
        [_ASINH_UNIT_FACTOR * np.median(distances, axis=0), distances.mean(axis=0) / 10, 2 * steps[columns]],
        axis=0,
    )
    return replace(scaler, asinh_columns=columns, asinh_origin=origin, asinh_unit=unit)


def add_standardization(
    scaler: RobustScaler, sorted_values: Floats, is_binary: np.ndarray, *, shared_unit: bool = False
) -> RobustScaler:
    """Add standardization by the median and the winsorized standard deviation, and soft clipping.

    A binary feature keeps a scale of 1. With `shared_unit` it does not, and no scale is below the median one.
    """
    unscaled = replace(scaler, centre=np.zeros_like(scaler.centre), scale=np.ones_like(scaler.scale))
    transformed = unscaled.transform(sorted_values)
    stds = _compute_std(_winsorize(transformed))
    stds[stds == 0] = _compute_std(transformed[:, stds == 0])
    scale = np.where(stds == 0, 1, stds)
    if shared_unit:
        scale = np.maximum(scale, np.median(scale))
    else:
        scale[is_binary] = 1
    return replace(
        scaler, centre=_get_quantile(transformed, 0.5), scale=scale, soft_clip_threshold=_SOFT_CLIP_THRESHOLD
    )


def estimate_quantization_steps(sorted_values: Floats) -> Floats:
    """Estimate the resolution of each discrete or rounded feature. That of a continuous one is tiny.

    It is the median distance from a value to the nearest different one, which one odd value cannot shrink.
    """
    n_features = sorted_values.shape[1]
    spacings = np.diff(sorted_values, axis=0)
    indices, columns = np.arange(len(spacings))[:, None], np.arange(n_features)
    previous_jump = np.maximum.accumulate(np.where(spacings > 0, indices, -1))
    next_jump = np.minimum.accumulate(np.where(spacings > 0, indices, len(indices))[::-1])[::-1]
    padded = np.vstack([spacings, np.full(n_features, np.inf)])  # both -1 and len(indices) index the padding
    distances = np.minimum(padded[previous_jump[:-1], columns], padded[next_jump[1:], columns])
    steps = _get_quantile(np.sort(distances, axis=0), 0.5) if len(distances) else np.zeros(n_features)
    return np.where(np.isfinite(steps), steps, 0)


def estimate_local_scales(sorted_values: Floats) -> Floats:
    """Return each feature's median distance between adjacent vigintiles: its scale within clusters."""
    quantiles = sorted_values[np.linspace(0, len(sorted_values) - 1, 21).round().astype(int)]
    return np.median(np.diff(quantiles, axis=0), axis=0)


def _sum_magnitudes(counts: csr_array) -> Floats:
    """Return each row's total. `abs(counts)` would sort the stored values in place."""
    return np.asarray(replace_csr_data(counts, np.abs(counts.data)).sum(axis=1))


def _get_quantile(sorted_values: Floats, probability: float) -> Floats:
    return sorted_values[round(probability * (len(sorted_values) - 1))]


def _winsorize(sorted_values: Floats) -> Floats:
    lower = _get_quantile(sorted_values, _WINSORIZED_FRACTION)
    upper = _get_quantile(sorted_values, 1 - _WINSORIZED_FRACTION)
    return np.clip(sorted_values, lower, upper)


def _rescale_and_centre(sorted_values: Floats) -> tuple[Floats, Floats]:
    """Return the centred columns at a magnitude whose powers cannot overflow, and each column's divisor."""
    deviations = sorted_values - _get_quantile(sorted_values, 0.5)
    max_deviation = np.maximum(-deviations[0], deviations[-1])
    deviations /= np.where(max_deviation > 0, max_deviation, 1)
    return deviations - deviations.mean(axis=0), max_deviation


def _compute_std(sorted_values: Floats) -> Floats:
    centred, divisor = _rescale_and_centre(sorted_values)
    return divisor * np.sqrt(np.square(centred).mean(axis=0))


def _compute_winsorized_skewness(sorted_values: Floats) -> Floats:
    centred, _ = _rescale_and_centre(_winsorize(sorted_values))
    squares = np.square(centred)
    return (squares * centred).mean(axis=0) / (squares.mean(axis=0) ** 1.5 + 1e-300)
