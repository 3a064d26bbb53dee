"""The scaling of a table's features before any method sees them."""

import numpy as np
from scipy.sparse import issparse

from ensemble_cli.clustering.settings import AUTO
from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.numerics.memory import require_memory
from ensemble_cli.numerics.rows import Rows, to_dense, to_sparse
from ensemble_cli.preprocessing.scaling import Scaler, fit_scaler
from ensemble_cli.preprocessing.table import FeatureTable

# With a smaller fraction of nonzero cells, a sparse matrix is faster.
_MAX_SPARSE_DENSITY = 0.1
# Densifying, sorting and scaling a table hold up to four float64 copies of it.
_SCALING_BYTES_PER_CELL = 32.0


def scale_table(table: FeatureTable, scaling: str) -> tuple[Scaler | None, Rows]:
    """Return the fitted scaler and the scaled features. With "auto" there is no scaler: the views scale.

    One-hot columns are not scaled, because as z-scores they would outweigh the continuous features.
    Missing values stay NaN.
    """
    n_rows, n_features = table.features.shape
    if scaling == AUTO:
        inspected = table.features[:: n_rows // 100 + 1]
        is_mostly_zeros = (inspected != 0).sum() < _MAX_SPARSE_DENSITY * inspected.shape[0] * n_features
        return None, to_sparse(table.features) if is_mostly_zeros else table.features
    if issparse(table.features):
        purpose = f"the scaling {scaling!r}, which densifies a sparse table (the default method's does not)"
        require_memory(_SCALING_BYTES_PER_CELL * n_rows * n_features, purpose)
    values = to_dense(table.features)
    fitted = _fit_scaler_on_observed_values(values, scaling)
    scaler = Scaler(
        exponent=np.where(table.is_indicator, 0, fitted.exponent),
        centre=np.where(table.is_indicator, 0, fitted.centre),
        scale=np.where(table.is_indicator, 1, fitted.scale),
    )
    return scaler, scaler.transform(values)


def _fit_scaler_on_observed_values(values: Floats, scaling: str) -> Scaler:
    sorted_values = np.sort(values, axis=0)  # so that rounding ignores the row order, and NaN comes last
    incomplete_columns = np.flatnonzero(np.isnan(sorted_values[-1]))
    scaler = fit_scaler(sorted_values, scaling)
    for index in incomplete_columns:
        observed = sorted_values[~np.isnan(sorted_values[:, index]), index]
        fitted = fit_scaler(observed[:, None] if len(observed) else np.zeros((1, 1)), scaling)
        scaler.exponent[index], scaler.centre[index], scaler.scale[index] = (
            fitted.exponent[0],
            fitted.centre[0],
            fitted.scale[0],
        )
    return scaler
