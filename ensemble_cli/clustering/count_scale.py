"""The scale on which count features are compared between clusters, independently of each row's total."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.rows import Rows, replace_csr_data
from ensemble_cli.preprocessing.feature_types import FeatureSchema, FeatureType


@dataclass(frozen=True, eq=False)
class CountScale:
    """The map from a count x to log(1 + x * median total / row total). Other features are unchanged.

    A total is the sum of a row's observed counts in one input table. Derived values can be negative, so
    magnitudes are transformed and signs are kept.
    """

    is_count: np.ndarray
    table_indices: Ints
    median_totals: Floats  # of each table

    @classmethod
    def from_rows(cls, rows: Rows, schema: FeatureSchema) -> CountScale:
        """Estimate the median totals from `rows`, without those whose total is 0."""
        is_count = schema.has_type(FeatureType.COUNT)
        totals = _compute_row_totals(rows, is_count, schema.table_indices)
        medians = [np.median(column[column > 0]) if column.any() else 1 for column in totals.T]
        return cls(is_count, schema.table_indices, np.array(medians))

    def transform(self, rows: Rows) -> Rows:
        """Return the transformed `rows`. NaN stays NaN, and sparse rows stay sparse."""
        totals = _compute_row_totals(rows, self.is_count, self.table_indices)
        factors = self.median_totals / np.where(totals > 0, totals, np.inf)
        if not isinstance(rows, csr_array):
            return np.where(self.is_count, _compute_signed_log(rows, factors[:, self.table_indices]), rows)
        if self.is_count.all() and len(self.median_totals) == 1:  # the usual case needs no lookup by column
            return replace_csr_data(
                rows, _compute_signed_log(rows.data, factors.repeat(np.diff(rows.indptr)))
            )
        row_indices = np.arange(rows.shape[0]).repeat(np.diff(rows.indptr))
        logs = _compute_signed_log(rows.data, factors[row_indices, self.table_indices[rows.indices]])
        return replace_csr_data(rows, np.where(self.is_count[rows.indices], logs, rows.data))

    def invert_logarithm(self, values: Floats, features: Ints | slice) -> Floats:
        """Return transformed `values` of `features` as counts at the median total, or NaN if not counts."""
        logs = np.where(self.is_count[features], values, np.nan)
        return np.copysign(np.expm1(np.abs(logs)), logs)


def _compute_row_totals(rows: Rows, is_count: np.ndarray, table_indices: Ints) -> Floats:
    """Return the totals of shape (n_rows, n_tables)."""
    if isinstance(rows, csr_array):
        magnitudes = replace_csr_data(rows, np.fmax(np.abs(rows.data), 0))
    else:
        magnitudes = np.fmax(np.abs(rows), 0)  # fmax replaces NaN by 0
    return np.asarray(magnitudes @ (np.eye(table_indices.max() + 1)[table_indices] * is_count[:, None]))


def _compute_signed_log(values: Floats, factors: Floats) -> Floats:
    logs = np.abs(values) * factors
    return np.copysign(np.log1p(logs, out=logs), values, out=logs)
