"""Statistics of each feature, from one pass over the blocks of a table. This module avoids pandas."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.rows import REDUCTION_BLOCK_CELLS, Rows, RowSource, iter_block_results

# A row of this many cells makes the overhead of a reduction negligible.
_JOINED_ROW_LENGTH = 1024
# The leading rows of a block, which show most continuous columns to be neither binary nor integers.
_N_SCREENING_ROWS = 64


class ColumnSummary(NamedTuple):
    """Statistics of each column's observed values, which do not depend on the order of the rows."""

    minima: Floats  # NaN if the column has no observed value
    maxima: Floats
    n_observed: Ints
    n_at_minimum: Ints  # this and the next are 0 unless the column is binary or has only integers
    n_at_maximum: Ints
    n_zeros: Ints
    is_integer: np.ndarray

    @property
    def clustered_columns(self) -> Ints:
        """The indices of the columns that vary. If all rows are equal, one constant column is kept."""
        return np.flatnonzero(self.is_varying) if self.is_varying.any() else np.zeros(1, int)

    @property
    def is_varying(self) -> np.ndarray:
        """A column that varies only by rounding, such as 0.3 and 0.1 + 0.2, is constant."""
        return self.maxima / 2 - self.minima / 2 > 2e-16 * np.maximum(-self.minima, self.maxima)

    @property
    def is_binary(self) -> np.ndarray:
        """Whether the column has exactly two distinct values."""
        return self.is_varying & (self.n_at_minimum + self.n_at_maximum == self.n_observed)

    def select_columns(self, selection: np.ndarray) -> ColumnSummary:
        """Return the summary of some columns, given as a mask or as indices."""
        return ColumnSummary(*(statistic[selection] for statistic in self))


def summarize_columns(values: RowSource) -> ColumnSummary:
    """Summarize each column of `values`, in which NaN is a missing value."""
    summary = reduce(_merge_summaries, iter_block_results(_summarize_block, values, REDUCTION_BLOCK_CELLS))
    is_discrete = summary.is_integer | summary.is_binary
    return summary._replace(
        n_at_minimum=summary.n_at_minimum * is_discrete, n_at_maximum=summary.n_at_maximum * is_discrete
    )


def _merge_summaries(first: ColumnSummary, second: ColumnSummary) -> ColumnSummary:
    minima, maxima = np.fmin(first.minima, second.minima), np.fmax(first.maxima, second.maxima)
    return ColumnSummary(
        minima=minima,
        maxima=maxima,
        n_observed=first.n_observed + second.n_observed,
        n_at_minimum=np.add(*(each.n_at_minimum * (each.minima == minima) for each in (first, second))),
        n_at_maximum=np.add(*(each.n_at_maximum * (each.maxima == maxima) for each in (first, second))),
        n_zeros=first.n_zeros + second.n_zeros,
        is_integer=first.is_integer & second.is_integer,
    )


def _summarize_block(block: Rows) -> ColumnSummary:
    if isinstance(block, csr_array):
        return _summarize_sparse_columns(block)
    minima, maxima = (_reduce_columns(ufunc, block).astype(np.float64) for ufunc in (np.fmin, np.fmax))
    head = block[:_N_SCREENING_ROWS]
    can_be_binary = ~((head > minima) & (head < maxima)).any(axis=0)
    candidates = np.flatnonzero(can_be_binary | ~(np.floor(head) < head).any(axis=0))
    # The other columns are continuous, so their counts at the extremes are not needed.
    counts = np.repeat([[0], [0], [1]], len(minima), axis=1)
    if len(candidates):
        values = block.take(candidates, axis=1)
        masks = values == minima[candidates], values == maxima[candidates], np.floor(values) < values
        counts[:, candidates] = [_count_by_column(mask) for mask in masks]
    n_at_minimum, n_at_maximum, n_fractional = counts
    n_observed, n_zeros = len(block) - _count_by_column(np.isnan(block)), _count_by_column(block == 0)
    return ColumnSummary(minima, maxima, n_observed, n_at_minimum, n_at_maximum, n_zeros, n_fractional == 0)


def _count_by_column(mask: np.ndarray) -> Ints:
    """Count the true cells of each column. Most masks have none, which is much faster to find."""
    return _reduce_columns(np.add, mask, np.int32).astype(int) if mask.any() else np.zeros(mask.shape[1], int)


def _reduce_columns(operation: np.ufunc, block: np.ndarray, dtype: type | None = None) -> np.ndarray:
    """Reduce along axis 0. NumPy pays a fixed cost per row, so short rows are first joined into long ones."""
    n_rows, n_columns = block.shape
    n_joined = max(1, min(n_rows, _JOINED_ROW_LENGTH // max(n_columns, 1)))
    end = n_rows - n_rows % n_joined
    partial = operation.reduce(block[:end].reshape(end // n_joined, n_joined * n_columns), dtype=dtype)
    return np.asarray(operation.reduce(np.vstack([partial.reshape(n_joined, n_columns), block[end:]])))


def _summarize_sparse_columns(values: csr_array) -> ColumnSummary:
    (n_rows, n_columns), data, columns = values.shape, values.data, values.indices

    def count_stored(mask: np.ndarray) -> Ints:
        return np.bincount(columns[mask], minlength=n_columns)

    n_implicit_zeros = n_rows - np.bincount(columns, minlength=n_columns)
    minima = np.where(n_implicit_zeros > 0, 0, np.nan)
    maxima = minima.copy()
    np.fmin.at(minima, columns, data.astype(np.float64, copy=False))
    np.fmax.at(maxima, columns, data.astype(np.float64, copy=False))
    return ColumnSummary(
        minima=minima,
        maxima=maxima,
        n_observed=n_rows - count_stored(np.isnan(data)),
        n_at_minimum=count_stored(data == minima[columns]) + n_implicit_zeros * (minima == 0),
        n_at_maximum=count_stored(data == maxima[columns]) + n_implicit_zeros * (maxima == 0),
        n_zeros=count_stored(data == 0) + n_implicit_zeros,
        is_integer=count_stored(np.floor(data) < data) == 0,
    )
