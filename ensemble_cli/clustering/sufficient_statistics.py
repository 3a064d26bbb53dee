"""Sufficient statistics for the mean and standard deviation of each column, in groups of rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.numerics.groups import sum_by_group
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.rows import (
    Rows,
    RowSource,
    is_sparse_table,
    iter_blocks,
    replace_csr_data,
    to_dense,
)

# The cells in one block of a dense table, which may be copied.
_DENSE_BLOCK_CELLS = 250_000
# Empirical. Adding the sums of a sparse block to the totals costs as much as reading many rows.
_SPARSE_BLOCK_ROWS = 3000


class SufficientStatistics(NamedTuple):
    """Counts, sums and sums of squares of the observed values. Matrices have shape (n_groups, n_columns)."""

    sizes: Ints  # the rows in each group
    missing_counts: Rows | None  # None if no value is missing
    scaled_sums: Rows  # divided by `n_rows`, so that they cannot overflow
    sums_of_squares: Rows  # of (x - origin) / unit, which avoids overflow and cancellation
    origin: Floats
    unit: Floats
    n_rows: int

    @classmethod
    def from_categories(
        cls, codes: Ints, n_categories: int, groups: Labels, sizes: Ints
    ) -> SufficientStatistics:
        """Return the statistics of the one-hot encoding of `codes`, in `groups` of the given `sizes`."""
        keys = (groups.astype(np.intp) + 1) * n_categories + codes
        counts = np.bincount(keys, minlength=(len(sizes) + 1) * n_categories).reshape(-1, n_categories)[1:]
        origin, unit = np.zeros(n_categories), np.ones(n_categories)
        return cls(sizes, None, counts / len(codes), counts.astype(float), origin, unit, len(codes))

    def merge_groups(self, new_groups: Labels, n_groups: int) -> SufficientStatistics:
        """Return dense statistics for coarser groups. `new_groups` has each group's, or -1 to omit it."""
        kept = np.flatnonzero(new_groups >= 0)

        def merge_rows(matrix: Rows) -> Floats:
            return to_dense(sum_by_group(matrix[kept], new_groups[kept], n_groups))

        return self._replace(
            sizes=np.bincount(new_groups[kept], self.sizes[kept], n_groups).astype(int),
            missing_counts=None if self.missing_counts is None else merge_rows(self.missing_counts),
            scaled_sums=merge_rows(self.scaled_sums),
            sums_of_squares=merge_rows(self.sums_of_squares),
        )

    def count_observed(self, group: int, columns: Ints | slice = slice(None)) -> Ints:
        """Count the observed values of the given columns in one group."""
        if self.missing_counts is None:
            return np.full(len(self.origin[columns]), self.sizes[group])
        return np.asarray(self.sizes[group] - self.missing_counts[group, columns].astype(int))

    def compute_std(self, group: int) -> Floats:
        """Return the population standard deviation of each column in one group, or 0 without a value."""
        counts = self.count_observed(group).clip(min=1)
        mean = (self.scaled_sums[group] * (self.n_rows / counts) - self.origin) / self.unit
        return np.asarray(self.unit * np.sqrt((self.sums_of_squares[group] / counts - mean**2).clip(min=0)))


def accumulate_statistics(
    rows: RowSource, groups: Labels, sizes: Ints, transforms: Sequence[Callable[[Rows], Rows]] = ()
) -> list[SufficientStatistics]:
    """Return the statistics of `rows`, and of each of their `transforms`, from one pass over the table.

    `sizes` counts the rows in each group. NaN is a missing value, and a row in the group -1 is skipped.
    """
    n_rows, n_columns = rows.shape
    is_sparse = is_sparse_table(rows)
    accumulator_type = _SparseAccumulator if is_sparse else _DenseAccumulator
    accumulators = [accumulator_type(sizes, n_rows, n_columns) for _ in range(1 + len(transforms))]
    block_size = _SPARSE_BLOCK_ROWS if is_sparse else _DENSE_BLOCK_CELLS // n_columns + 1
    for start, block in zip(range(0, n_rows, block_size), iter_blocks(rows, block_size), strict=True):
        versions = [block, *(transform(block) for transform in transforms)]
        for accumulator, version in zip(accumulators, versions, strict=True):
            accumulator.add_block(version, groups[start : start + block_size])
    return [accumulator.build_statistics() for accumulator in accumulators]


class _DenseAccumulator:
    """Sums of dense blocks, which do not depend on where the blocks end."""

    def __init__(self, sizes: Ints, n_rows: int, n_columns: int) -> None:
        self._sizes, self._n_rows = sizes, n_rows
        self._matrices = np.zeros((3, len(sizes), n_columns))
        self._origin = np.full(n_columns, np.nan)
        self._unit = np.full(n_columns, np.finfo(float).tiny)

    def add_block(self, block: Floats, groups: Labels) -> None:
        block = np.require(block, np.float64, ["C", "W"])
        _accumulate_rows(
            block, groups.astype(np.int32), 1 / self._n_rows, *self._matrices, self._origin, self._unit
        )

    def build_statistics(self) -> SufficientStatistics:
        missing_counts, scaled_sums, sums_of_squares = self._matrices
        return SufficientStatistics(
            self._sizes,
            missing_counts if missing_counts.any() else None,
            scaled_sums,
            sums_of_squares,
            np.nan_to_num(self._origin),
            self._unit,
            self._n_rows,
        )


@jit
def _accumulate_rows(
    rows: Floats,
    groups: Labels,
    weight: float,
    missing_counts: Floats,
    scaled_sums: Floats,
    sums_of_squares: Floats,
    origin: Floats,
    unit: Floats,
) -> None:
    """Add `rows` to their groups. `origin` is a column's first value, and `unit` follows its magnitude."""
    for row in range(len(groups)):
        group = groups[row]
        if group < 0:
            continue
        for column in range(rows.shape[1]):
            value = rows[row, column]
            if np.isnan(value):
                missing_counts[group, column] += 1
                continue
            if np.isnan(origin[column]):
                origin[column] = value
            if abs(value) > 2 * unit[column]:
                ratio = unit[column] / abs(value)
                for other_group in range(len(sums_of_squares)):
                    sums_of_squares[other_group, column] *= ratio * ratio
                unit[column] = abs(value)
            deviation = (value - origin[column]) / unit[column]
            scaled_sums[group, column] += weight * value
            sums_of_squares[group, column] += deviation * deviation


class _SparseAccumulator:
    """Sums of sparse blocks. They stay sparse, because there can be many groups and many columns."""

    def __init__(self, sizes: Ints, n_rows: int, n_columns: int) -> None:
        self._sizes, self._n_rows = sizes, n_rows
        self._missing_counts = self._scaled_sums = self._sums_of_squares = csr_array((len(sizes), n_columns))

    def add_block(self, block: csr_array, groups: Labels) -> None:
        if groups.min() < 0:
            block, groups = block[groups >= 0], groups[groups >= 0]

        def sum_values(values: np.ndarray, weight: float = 1.0) -> csr_array:
            return sum_by_group(replace_csr_data(block, values), groups, len(self._sizes), weight)

        values = np.asarray(block.data, float)
        if (is_missing := np.isnan(values)).any():
            self._missing_counts = self._missing_counts + sum_values(is_missing.astype(float))
            values = np.where(is_missing, 0, values)
        self._scaled_sums = self._scaled_sums + sum_values(values, 1 / self._n_rows)
        self._sums_of_squares = self._sums_of_squares + sum_values(np.square(values))

    def build_statistics(self) -> SufficientStatistics:
        n_columns = self._scaled_sums.shape[1]
        return SufficientStatistics(
            self._sizes,
            self._missing_counts if self._missing_counts.nnz else None,
            self._scaled_sums,
            self._sums_of_squares,
            np.zeros(n_columns),
            np.ones(n_columns),
            self._n_rows,
        )
