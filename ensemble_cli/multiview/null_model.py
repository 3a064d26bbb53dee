"""The points that the clusterability test examines, and a distribution like theirs that has no clusters."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ensemble_cli.multiview import scalers
from ensemble_cli.multiview.copula import GaussianCopula, compute_normal_scores, whiten_columns
from ensemble_cli.multiview.subsample import Subsample
from ensemble_cli.multiview.view_selection import uses_tfidf
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.groups import compute_group_means
from ensemble_cli.numerics.labels import relabel_by_first_occurrence
from ensemble_cli.numerics.pca import compute_pca_scores
from ensemble_cli.numerics.rows import Rows, to_dense
from ensemble_cli.preprocessing.feature_types import MAX_NARROW_FEATURES, FeatureSchema, FeatureType

# The principal components in which k-means seeks clusters. Empirical.
N_LEADING_COMPONENTS = 10
# The tested features of a wide continuous table. More would dilute the highly variable ones. Empirical.
_N_VARIABLE_FEATURES = 500
# These four bound the cost of a null sample.
_MAX_ROWS = 600
_MAX_COMPONENTS = 30
_MAX_COPULA_FEATURES = 100
_N_IMPUTATION_STEPS = 4
# The excess kurtosis of a uniform distribution. That of a Gaussian is 0.
_UNIFORM_KURTOSIS = -1.2

type _Sampler = Callable[[np.random.Generator], Floats]


class NullModel(NamedTuple):
    """The observed points and a sampler of null points, both as principal component scores."""

    points: Floats
    draw_points: _Sampler
    marginals: list[Floats]  # the continuous variables that are tested for antimodes, on all observed rows


def fit_null_model(subsample: Subsample, rng: np.random.Generator) -> NullModel | None:
    """Fit a Gaussian copula to the features that are not noise. Return None if none of them varies.

    A linear mix of uniform variables is no Gaussian copula and has no clusters. It is the null instead, if
    the kurtosis of a continuous table favours it.
    """
    n_rows = subsample.n_ensemble_samples
    observed = subsample.get_observed_values(subsample.row_indices[:n_rows])
    values = subsample.imputer.transform(observed, rng)
    embedding = subsample.embeddings[0][:n_rows, :N_LEADING_COMPONENTS]
    # The rows of undersampled clusters come last, so the leading rows would omit them.
    rows = np.linspace(0, n_rows - 1, min(n_rows, _MAX_ROWS)).round().astype(int)
    sample = values[rows]
    columns: Ints = np.flatnonzero(to_dense(sample.max(axis=0)) > to_dense(sample.min(axis=0)))
    is_continuous = subsample.schema.has_type(FeatureType.CONTINUOUS)
    # Noise features count here, because screening so many keeps some that only a few outliers correlate.
    if is_continuous[columns].sum() > min(MAX_NARROW_FEATURES, len(rows) - 1):
        return _fit_uniform_model(embedding[rows], list(embedding.T)) or _fit_wide_model(
            to_dense(sample[:, columns]), np.isnan(to_dense(observed[rows][:, columns])), embedding, rng
        )

    columns = np.setdiff1d(columns, subsample.plan.noise_columns)
    if not len(columns):
        return None
    if len(columns) > _MAX_COPULA_FEATURES:
        # The square root stabilizes the variance of counts.
        stabilized = np.sqrt(abs(sample)) if uses_tfidf(subsample.schema) else sample
        columns = _select_loaded_columns(stabilized, columns, embedding[rows])
    schema, is_continuous = subsample.schema.select_features(columns), is_continuous[columns]
    is_missing = np.isnan(to_dense(observed[:, columns]))
    scaled, dequantized = _scale_columns(to_dense(values[:, columns]), schema, rng)
    marginals = [dequantized[~is_missing[:, column], column] for column in np.flatnonzero(is_continuous)]
    if is_continuous.all() and (uniform_model := _fit_uniform_model(dequantized[rows], marginals)):
        return uniform_model
    return NullModel(*_fit_copula_sampler(scaled[rows], is_missing[rows], schema, rng), marginals)


def _fit_uniform_model(values: Floats, marginals: list[Floats]) -> NullModel | None:
    """Return a null of independent uniform components, or None unless Mardia's kurtosis favours it.

    It must be nearer to the uniform's than to the Gaussian's, and two standard errors below the latter.
    """
    points = compute_pca_scores(values, _MAX_COMPONENTS)
    leading = points[:, :N_LEADING_COMPONENTS]
    n_rows, n_components = leading.shape
    kurtosis = np.square(np.square(leading / leading.std(axis=0)).sum(axis=1)).mean()
    gaussian_kurtosis = n_components * (n_components + 2)
    excess = kurtosis - gaussian_kurtosis * (n_rows - 1) / (n_rows + 1)
    if excess >= min(n_components * _UNIFORM_KURTOSIS / 2, -2 * np.sqrt(8 * gaussian_kurtosis / n_rows)):
        return None
    return NullModel(points, _build_component_sampler(points, np.random.Generator.uniform), marginals)


def _build_component_sampler(points: Floats, draw_noise: Callable[..., Floats]) -> _Sampler:
    """Return a sampler of `draw_noise` with exactly the covariance of the principal components `points`."""
    stds = points.std(axis=0)
    return lambda rng: whiten_columns(draw_noise(rng, size=points.shape)) * stds


def _fit_wide_model(
    values: Floats, is_missing: np.ndarray, embedding: Floats, rng: np.random.Generator
) -> NullModel:
    """Return a Gaussian null for the principal components of the normal scores of the most variable columns.

    Under a Gaussian copula those are Gaussian, so a null sample needs neither all columns nor their ranks.
    """
    deviations = np.abs(values - values.mean(axis=0)).mean(axis=0)
    columns = np.argsort(-deviations, kind="stable")[:_N_VARIABLE_FEATURES]
    values = values[:, columns]
    tie_breakers = scalers.estimate_quantization_steps(np.sort(values, axis=0)) * rng.random(values.shape)
    scores = np.where(is_missing[:, columns], 0, compute_normal_scores(values + tie_breakers))
    points = compute_pca_scores(scores, _MAX_COMPONENTS)
    return NullModel(points, _build_component_sampler(points, np.random.Generator.normal), list(embedding.T))


def _select_loaded_columns(values: Rows, columns: Ints, embedding: Floats) -> Ints:
    """Return the `_MAX_COPULA_FEATURES` of `columns` that have the largest covariance with `embedding`."""
    covariances = (values.T @ (embedding - embedding.mean(axis=0)))[columns]
    norms = np.hypot.reduce(covariances, axis=1, initial=0)  # squares could overflow
    return np.sort(columns[np.argsort(-norms, kind="stable")[:_MAX_COPULA_FEATURES]])


def _scale_columns(values: Floats, schema: FeatureSchema, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return robust z-scores without and with dequantization. Unlike a view, they do not mix columns."""
    sorted_values = np.sort(values, axis=0)
    steps = scalers.estimate_quantization_steps(sorted_values)
    scaler = scalers.fit_isotropic_scaler(sorted_values)
    scaler = scalers.add_columnwise_asinh(scaler, sorted_values, steps, schema)
    scaler = scalers.add_standardization(scaler, sorted_values, schema.is_indicator)
    return scaler.transform(values), scaler.transform(values + steps * rng.uniform(-0.5, 0.5, values.shape))


def _fit_copula_sampler(
    scaled: Floats, is_missing: np.ndarray, schema: FeatureSchema, rng: np.random.Generator
) -> tuple[Floats, _Sampler]:
    """Return the observed points, and a sampler that permutes each variable of `scaled` by a Gaussian copula.

    The indicators of a nominal variable are permuted together, with its categories in the order of their
    means on the first principal component.
    """
    scaled = scaled - scaled.mean(axis=0)
    impute_cells = _fit_linear_imputer(scaled, is_missing)
    points = compute_pca_scores(impute_cells(scaled), _MAX_COMPONENTS)
    stds = points.std(axis=0)

    variables = relabel_by_first_occurrence(schema.variable_indices)  # in canonical order, as the columns are
    _, first_columns = np.unique(variables, return_index=True)
    sort_keys = scaled[:, first_columns]
    for variable in np.flatnonzero(np.bincount(variables) > 1):
        _, categories = np.unique(scaled[:, variables == variable], axis=0, return_inverse=True)
        category_means = compute_group_means(points[:, :1], categories)[:, 0]
        sort_keys[:, variable] = category_means.argsort(kind="stable").argsort()[categories]
    is_discrete = ~schema.has_type(FeatureType.CONTINUOUS)[first_columns]
    copula = GaussianCopula(sort_keys, is_discrete, rng)
    sorted_table = np.take_along_axis(scaled, sort_keys.argsort(axis=0)[:, variables], axis=0)
    # Thresholds and imputation add sampling noise to the covariance, which would cost power.
    needs_rescaling = is_discrete.any() or is_missing.any()

    def draw_points(rng: np.random.Generator) -> Floats:
        table = np.take_along_axis(sorted_table, copula.draw_ranks(rng)[:, variables], axis=0)
        null_points = compute_pca_scores(impute_cells(table), len(stds))
        return rescale_components(null_points, stds) if needs_rescaling else null_points

    return points, draw_points


def _fit_linear_imputer(centred: Floats, is_missing: np.ndarray) -> Callable[[Floats], Floats]:
    """Return a function that replaces the cells at `is_missing` by ridge regression on the rest of the row.

    Hot-deck imputation makes neighbouring rows more alike, and is too slow to repeat on every null sample.
    """
    if not is_missing.any():
        return lambda table: table
    scatter = centred.T @ centred
    smoother = np.linalg.solve(scatter + scatter.diagonal().mean() * np.eye(len(scatter)), scatter)

    def impute_cells(table: Floats) -> Floats:
        table = np.where(is_missing, 0, table)
        for _ in range(_N_IMPUTATION_STEPS):
            table = np.where(is_missing, table @ smoother, table)
        return table

    return impute_cells


def rescale_components(points: Floats, stds: Floats) -> Floats:
    """Give the principal components `points` the standard deviations `stds`, of which there may be more."""
    return points * (stds[: points.shape[1]] / points.std(axis=0))
