"""The statistical type of each feature, and its inference from numbers. This module avoids pandas."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ensemble_cli.numerics.arrays import Ints
from ensemble_cli.numerics.rows import Rows
from ensemble_cli.preprocessing.column_summary import ColumnSummary, summarize_columns

# A table with more features is wide. Only a wide table is inferred to hold counts. Empirical.
MAX_NARROW_FEATURES = 40
# The longest common rating scale runs from 0 to 10.
MAX_SCALE_RANGE = 10
# A wide table with a larger fraction of zeros holds counts, or values derived from them. Empirical.
COUNT_SPARSITY = 0.6
# Counts are unbounded, so the median column's maximum is below this fraction of the table's. Pixels and
# ratings share one upper limit. Empirical.
_COUNT_MAXIMUM_RATIO = 0.1


class FeatureType(IntEnum):
    """The scale of measurement of a feature. Its lower-case name is public."""

    CONTINUOUS = 0
    COUNT = 1
    ORDINAL = 2
    NOMINAL = 3  # one indicator of a variable with more than two unordered categories
    BINARY = 4


@dataclass(frozen=True, eq=False)
class FeatureSchema:
    """What the values of a feature matrix do not show. Each array has one entry per feature.

    Attributes
    ----------
    types : ndarray of int
        A `FeatureType`.
    variable_indices : ndarray of int
        The indicators of one nominal variable share an index. Every other feature has its own.
    table_indices : ndarray of int
        The input table of each feature, numbered from 0, if several describe the same rows.
    """

    types: Ints
    variable_indices: Ints
    table_indices: Ints

    @classmethod
    def from_values(cls, values: Rows) -> FeatureSchema:
        """Infer the schema of one table of numbers."""
        n_features = values.shape[1]
        return cls(infer_feature_types(values), np.arange(n_features), np.zeros(n_features, int))

    def select_features(self, indices: Ints) -> FeatureSchema:
        """Return the schema of the features at `indices`."""
        return FeatureSchema(self.types[indices], self.variable_indices[indices], self.table_indices[indices])

    @property
    def is_indicator(self) -> np.ndarray:
        """Whether each feature is binary, or one indicator of a nominal variable."""
        return self.has_type(FeatureType.BINARY, FeatureType.NOMINAL)

    def has_type(self, *types: FeatureType) -> np.ndarray:
        """Return a mask of the features that have one of `types`."""
        return np.isin(self.types, types)


def infer_feature_types(values: Rows) -> Ints:
    """Return the `FeatureType` of each numeric column of one table, in which NaN is a missing value."""
    return infer_types_from_summary(summarize_columns(values))


def infer_types_from_summary(summary: ColumnSummary) -> Ints:
    """Return the `FeatureType` of each summarized column.

    Counts are recognized for the table as a whole, because their treatment divides each row by its total.
    """
    if _is_count_table(summary):
        return np.full(len(summary.minima), FeatureType.COUNT)
    is_ordinal = summary.is_integer & (summary.maxima / 2 - summary.minima / 2 <= MAX_SCALE_RANGE / 2)
    return np.select(
        [summary.is_binary, is_ordinal], [FeatureType.BINARY, FeatureType.ORDINAL], FeatureType.CONTINUOUS
    )


def _is_count_table(summary: ColumnSummary) -> bool:
    is_varying = summary.is_varying
    is_graded = is_varying & ~summary.is_binary
    if is_varying.sum() <= MAX_NARROW_FEATURES or not is_graded.any():
        return False
    if summary.n_zeros[is_graded].sum() > COUNT_SPARSITY * summary.n_observed[is_graded].sum():
        return True
    maxima = summary.maxima[is_graded]
    return bool(
        is_graded.sum() > MAX_NARROW_FEATURES
        and (summary.is_integer & (summary.minima >= 0))[is_varying].all()
        and np.median(maxima) < _COUNT_MAXIMUM_RATIO * maxima.max()
    )
