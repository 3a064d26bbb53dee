"""Selection of scalers and views from the types of a table's features and its width."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.multiview import scalers
from ensemble_cli.multiview.noise_features import detect_noise_features
from ensemble_cli.multiview.scalers import RobustScaler
from ensemble_cli.multiview.views import (
    N_COMPONENTS,
    MultiTableScaler,
    ViewScaler,
    ViewSet,
    ViewSetBuilder,
    ViewSpec,
)
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.rows import Rows, to_dense, to_sparse
from ensemble_cli.preprocessing.feature_types import (
    COUNT_SPARSITY,
    MAX_NARROW_FEATURES,
    FeatureSchema,
    FeatureType,
)
from ensemble_cli.text import format_count

# The density is estimated in up to this many dimensions. Empirical.
MAX_DENSITY_DIMENSIONS = 3
# The jitter if all rows repeat a pattern, in binary steps or, for count data, in row norms. Empirical.
MAX_PATTERN_JITTER = 1.5
# A wider table is not densified just to inspect its features, which bounds the cost.
_MAX_INSPECTED_FEATURES = 5000
# The scalers of a wide table are fitted on about this many cells, which bounds the cost...
_SCALER_FIT_CELLS = 4_000_000
# ...but on at least this many rows.
_MIN_SCALER_FIT_ROWS = 300
# The principal components of a small view. Empirical.
N_SMALL_VIEW_COMPONENTS = 15
# The exponent of partial whitening. Empirical.
_WHITENING_EXPONENT = 0.75
# Features whose scales lie within this factor may share a unit. Empirical.
_SHARED_UNIT_SCALE_RATIO = 12
# In a wide table, this fraction of the features with the smallest scales is ignored in that test. Empirical.
_LOW_VARIANCE_FRACTION = 0.25
# The fraction of the features in the view of the highly variable ones. Empirical.
_HIGHLY_VARIABLE_FRACTION = 0.2
# A binary feature's step, in standard deviations. A larger one would make each category a cluster. Empirical.
_BINARY_FEATURE_WEIGHT = 0.5
# The Euclidean norm of the weights of all noise features together. Empirical.
_TOTAL_NOISE_WEIGHT = 0.1


class PreprocessingPlan(NamedTuple):
    """The views that were selected for a table, and what was learned about its features."""

    views: ViewSet
    description: str  # of the scaling, for the user
    quantization_steps: Floats | None = None  # None if the features are not dequantized, as for count data
    n_dimensions: int = N_COMPONENTS  # without the noise features
    noise_columns: Ints = np.zeros(0, int)

    @property
    def primary_scaler(self) -> ViewScaler:
        """The scaler of the first view."""
        return self.views.scalers[0]

    def dequantize(self, rows: Rows, rng: np.random.Generator) -> Rows:
        """Add uniform noise of one quantization step, so that discrete values do not pass for clusters."""
        if self.quantization_steps is None:
            return rows
        return _dequantize(to_dense(rows), self.quantization_steps, rng)


class _Standardization(NamedTuple):
    """The z-score scaling of a table that is not count data, with its intermediate results."""

    isotropic_scaler: RobustScaler
    sorted_values: Floats
    scaler: RobustScaler
    quantization_steps: Floats
    variance_weights: Floats  # these restore unit variance after winsorization and soft clipping
    noise_columns: Ints
    noise_weights: Floats  # 1 for the informative features


def select_views(rows: Rows, schema: FeatureSchema, *, prescaled: bool = False) -> PreprocessingPlan:
    """Select and fit the views for complete `rows`. With `prescaled`, the features keep their scales."""
    if np.ptp(schema.table_indices):
        return _select_multi_table_views(rows, schema, prescaled=prescaled)
    if prescaled:
        return _select_prescaled_views(to_dense(rows), schema)
    if uses_tfidf(schema):
        return _select_tfidf_views(to_sparse(rows), schema)
    if (~schema.is_indicator).sum() <= MAX_NARROW_FEATURES:
        return _select_narrow_views(to_dense(rows), schema)
    return _select_wide_views(to_dense(rows), schema)


def uses_tfidf(schema: FeatureSchema) -> bool:
    """Return whether the features are mostly counts, or are many and all indicators."""
    is_wide = len(schema.types) > MAX_NARROW_FEATURES
    return bool(schema.has_type(FeatureType.COUNT).mean() > 0.5 or (is_wide and schema.is_indicator.all()))


def _select_multi_table_views(rows: Rows, schema: FeatureSchema, *, prescaled: bool) -> PreprocessingPlan:
    """Select each table's views by itself, and fit three views of their concatenation.

    The third whitens each table first. Its leading components are then the canonical variates (generalized
    CCA), which show what the tables share and suppress what only one has, such as duplicates.
    """
    tables = dict.fromkeys(schema.table_indices.tolist())  # in canonical order, as the columns are
    column_indices: list[Ints] = [np.flatnonzero(schema.table_indices == table) for table in tables]
    plans = [
        select_views(rows[:, columns], schema.select_features(columns), prescaled=prescaled)
        for columns in column_indices
    ]
    n_dimensions = sum(plan.n_dimensions for plan in plans)
    is_wide = n_dimensions > MAX_NARROW_FEATURES

    def concatenate_views(index: int, *, keep_norms: bool) -> MultiTableScaler:
        view_sets = [plan.views.select_views([index % len(plan.views.views)]) for plan in plans]
        # A row that is almost empty in one table must not get a full-length vector of noise there.
        return MultiTableScaler(
            column_indices, [each.drop_normalization() if keep_norms else each for each in view_sets]
        )

    builder = ViewSetBuilder(rows)
    builder.add_views(
        concatenate_views(0, keep_norms=False), [ViewSpec(N_SMALL_VIEW_COMPONENTS, l2_normalize=is_wide)]
    )
    builder.add_views(concatenate_views(1, keep_norms=True), [ViewSpec(N_COMPONENTS, l2_normalize=is_wide)])
    if is_wide:
        scaler = concatenate_views(2, keep_norms=True)
        stds = scaler.transform(rows).std(axis=0)
        builder.add_views(
            scaler, [ViewSpec(N_SMALL_VIEW_COMPONENTS // 2, l2_normalize=True)], 1 / (stds + 1e-9)
        )

    steps = np.zeros(rows.shape[1])
    for columns, plan in zip(column_indices, plans, strict=True):
        steps[columns] = 0 if plan.quantization_steps is None else plan.quantization_steps
    descriptions = dict(zip(tables, (plan.description for plan in plans), strict=True))
    return PreprocessingPlan(
        builder.build_view_set(),
        "equal total variance for each table"
        + "".join(f"; table {table + 1}: {descriptions[table]}" for table in sorted(tables)),
        steps if steps.any() else None,
        min(n_dimensions, builder.views[0].axes.shape[1]),
        np.concatenate(
            [columns[plan.noise_columns] for columns, plan in zip(column_indices, plans, strict=True)]
        ),
    )


def _select_prescaled_views(values: Floats, schema: FeatureSchema) -> PreprocessingPlan:
    """Fit one PCA view that keeps the relative scales of the features."""
    sorted_values = np.sort(values, axis=0)
    builder = ViewSetBuilder(values)
    builder.add_views(scalers.fit_isotropic_scaler(sorted_values), [ViewSpec(N_COMPONENTS)])
    steps = None
    if values.shape[1] <= _MAX_INSPECTED_FEATURES:
        steps = _choose_quantization_steps(sorted_values, schema.is_indicator)
    return PreprocessingPlan(builder.build_view_set(), "prescaled", steps, builder.views[0].axes.shape[1])


def _select_tfidf_views(counts: csr_array, schema: FeatureSchema) -> PreprocessingPlan:
    """Fit three L2-normalized PCA views of logarithms, of different sizes and, if sparse, IDF exponents."""
    is_counts = not schema.is_indicator.all()
    description = "counts: divided by the row total, on a log scale" if is_counts else "many binary features"
    small, medium = N_SMALL_VIEW_COMPONENTS, 2 * N_SMALL_VIEW_COMPONENTS
    if not is_counts:
        # A rare category is often a data-entry error, so one view of binary features has no IDF weights.
        sizes_by_exponent = {1.0: [N_COMPONENTS], 0.5: [medium], 0.0: [small]}
    elif np.count_nonzero(counts.data) > (1 - COUNT_SPARSITY) * np.prod(counts.shape):
        sizes_by_exponent = {0.0: [small, medium, N_COMPONENTS]}  # IDF would discard what every row has
    else:
        sizes_by_exponent = {1.0: [small, N_COMPONENTS], 0.5: [medium]}
    if 1.0 in sizes_by_exponent:
        description += "; TF-IDF weights"
    builder = ViewSetBuilder(counts)
    for idf_exponent, sizes in sizes_by_exponent.items():
        specs = [ViewSpec(n_components, l2_normalize=True) for n_components in sizes]
        builder.add_views(scalers.fit_tfidf(counts, idf_exponent, normalize_totals=is_counts), specs)
    return PreprocessingPlan(builder.build_view_set(), f"{description}; cosine distance")


def _select_narrow_views(values: Floats, schema: FeatureSchema) -> PreprocessingPlan:
    """Fit plain, whitened and L2-normalized views of z-scores, and one in the original units if shared."""
    fitted, is_binary = _fit_standardization(values, schema), schema.is_indicator
    builder = ViewSetBuilder(values)
    specs = [
        ViewSpec(N_COMPONENTS),
        ViewSpec(N_COMPONENTS, _WHITENING_EXPONENT),
        ViewSpec(N_COMPONENTS, _WHITENING_EXPONENT, l2_normalize=True),
    ]
    # Uniform noise of width 1 has a variance of 1 / 12.
    jitter_std = MAX_PATTERN_JITTER * _BINARY_FEATURE_WEIGHT / 12**0.5 if is_binary.any() else 0.0
    builder.add_views(fitted.scaler, specs, fitted.variance_weights * fitted.noise_weights, jitter_std)
    n_dimensions = min(values.shape[1] - len(fitted.noise_columns), builder.views[0].axes.shape[1])
    is_low_dimensional = n_dimensions <= MAX_DENSITY_DIMENSIONS
    if is_low_dimensional:
        builder.views.pop()  # the L2-normalized view

    description = "z-scores"
    if n_skewed := len(fitted.scaler.asinh_columns):
        description += f", after an asinh transform of {format_count(n_skewed, 'skewed feature')}"
    linear_scaler = scalers.add_standardization(fitted.isotropic_scaler, fitted.sorted_values, is_binary)
    is_informative = fitted.noise_weights == 1
    scale_estimates = linear_scaler.scale, scalers.estimate_local_scales(fitted.sorted_values)
    if not is_binary.any() and any(_has_shared_unit(scales[is_informative]) for scales in scale_estimates):
        relative_scales = linear_scaler.scale / linear_scaler.scale[is_informative].max()
        if is_low_dimensional:
            linear_scaler = replace(linear_scaler, soft_clip_threshold=np.inf)
        elif not n_skewed:
            linear_scaler = fitted.scaler  # the same transform, which the views can then share
        weights = np.where(is_informative, relative_scales, fitted.noise_weights)
        builder.add_views(linear_scaler, [ViewSpec(N_COMPONENTS)], weights)
        description += "; and the original units, whose scales are similar"
    return PreprocessingPlan(
        builder.build_view_set(), description, fitted.quantization_steps, n_dimensions, fitted.noise_columns
    )


def _select_wide_views(values: Floats, schema: FeatureSchema) -> PreprocessingPlan:
    """Fit a plain and an L2-normalized view of z-scores, and three in the original units if shared."""
    n_features = values.shape[1]
    scaler_rows = values[: max(_MIN_SCALER_FIT_ROWS, _SCALER_FIT_CELLS // n_features)]
    fitted, is_binary = _fit_standardization(scaler_rows, schema), schema.is_indicator
    if n_features - len(fitted.noise_columns) <= MAX_NARROW_FEATURES:
        return _select_narrow_views(values, schema)
    builder = ViewSetBuilder(values)
    cosine_spec = ViewSpec(N_COMPONENTS, _WHITENING_EXPONENT, l2_normalize=True)
    builder.add_views(
        fitted.scaler,
        [ViewSpec(N_COMPONENTS), cosine_spec],
        fitted.variance_weights * fitted.noise_weights,
    )

    description = "high-dimensional: z-scores"
    shared_asinh = scalers.add_shared_asinh(fitted.isotropic_scaler, scaler_rows)
    scales = scalers.add_standardization(shared_asinh, fitted.sorted_values, is_binary).scale
    if _has_shared_unit(scales, _LOW_VARIANCE_FRACTION):
        scaler = scalers.add_standardization(shared_asinh, fitted.sorted_values, is_binary, shared_unit=True)
        weights = scaler.scale / scaler.scale.max() * fitted.noise_weights
        builder.add_views(
            scaler, [cosine_spec, ViewSpec(N_SMALL_VIEW_COMPONENTS, l2_normalize=True)], weights
        )
        stds = scaler.transform(fitted.sorted_values).std(axis=0) * weights
        is_highly_variable = stds >= np.quantile(stds, 1 - _HIGHLY_VARIABLE_FRACTION)
        medium_spec = cosine_spec._replace(n_components=2 * N_SMALL_VIEW_COMPONENTS)
        builder.add_views(scaler, [medium_spec], weights * is_highly_variable)
        units = (
            "an asinh transform of the original units" if len(scaler.asinh_columns) else "the original units"
        )
        description += f"; and {units}, of all features and of the most variable"
    description += ", mostly with cosine distance"
    return PreprocessingPlan(
        builder.build_view_set(), description, fitted.quantization_steps, N_COMPONENTS, fitted.noise_columns
    )


def _fit_standardization(values: Floats, schema: FeatureSchema) -> _Standardization:
    """Transform skewed features, standardize, and downweight noise features."""
    sorted_values, is_binary = np.sort(values, axis=0), schema.is_indicator
    isotropic_scaler = scalers.fit_isotropic_scaler(sorted_values)
    steps = _choose_quantization_steps(sorted_values, is_binary)
    scaler = scalers.add_columnwise_asinh(isotropic_scaler, sorted_values, steps, schema)
    scaler = scalers.add_standardization(scaler, sorted_values, is_binary)
    stds = scaler.transform(sorted_values).std(axis=0)
    variance_weights = np.where(is_binary, _BINARY_FEATURE_WEIGHT, 1 / np.where(stds > 0, stds, 1))

    dequantized = _dequantize(values, steps, np.random.default_rng(0))
    is_noise = detect_noise_features(scaler.transform(values), scaler.transform(dequantized), is_binary)
    noise_weights = np.where(is_noise, _TOTAL_NOISE_WEIGHT / max(1, is_noise.sum()) ** 0.5, 1)
    return _Standardization(
        isotropic_scaler,
        sorted_values,
        scaler,
        steps,
        variance_weights,
        np.flatnonzero(is_noise),
        noise_weights,
    )


def _choose_quantization_steps(sorted_values: Floats, is_binary: np.ndarray) -> Floats:
    # Many binary features cause no quantization artefacts, and noise on all of them would mask their signal.
    binary_step = 1.0 if is_binary.sum() <= MAX_NARROW_FEATURES else 0.0
    return np.where(is_binary, binary_step, scalers.estimate_quantization_steps(sorted_values))


def _dequantize(values: Floats, steps: Floats, rng: np.random.Generator) -> Floats:
    return values + steps * rng.uniform(-0.5, 0.5, values.shape)


def _has_shared_unit(scales: Floats, lower_quantile: float = 0.05) -> bool:
    """Return whether the features' scales are similar enough to suggest a common unit."""
    nonzero_scales = scales[scales > 0] if scales.any() else scales
    lower, upper = np.quantile(nonzero_scales, [lower_quantile, 0.95], method="nearest")
    return bool(upper / _SHARED_UNIT_SCALE_RATIO < lower)
