"""Detection of undeclared non-response codes, such as 8 and 9 beside answers from 1 to 5.

A value is a code only if it is conventional, and lies outside the scale of several columns.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.rows import REDUCTION_BLOCK_CELLS, Rows, RowSource, iter_block_results, to_dense
from ensemble_cli.preprocessing.column_summary import ColumnSummary
from ensemble_cli.preprocessing.feature_types import MAX_SCALE_RANGE

_POSITIVE_CODES = [7, 8, 9, 66, 77, 88, 666, 777, 888, 6666, 7777, 8888] + [
    10**n_digits - offset for n_digits in range(2, 8) for offset in (1, 2, 3)
]
# As in the codebooks of ESS, BRFSS, NHANES and ANES, and in instruments' logs.
CONVENTIONAL_CODES = np.array([-1, *_POSITIVE_CODES, *(-code for code in _POSITIVE_CODES)])
# A far value in one or two columns is data.
_MIN_COLUMNS = 3
# The largest probability that the tails of the columns would hit the code, and skip the values before it.
_MAX_CHANCE = 1e-3
# Above this overlap between columns, the rows with 7, 8 or 9 are a cluster of high ratings. Empirical.
_MAX_ROW_OVERLAP = 0.9
# So are they above this fraction of the cells, if other columns have such ratings. Empirical.
_MAX_RATING_CODE_FRACTION = 0.15
# A scale with twice this many values is no rating scale, whichever they are, so its middle is not kept.
_N_END_VALUES = MAX_SCALE_RANGE // 2 + 1


class _ValueCounts(NamedTuple):
    """A column's sorted distinct values: the conventional ones, and `_N_END_VALUES` others at each end."""

    values: Floats
    counts: Ints


class _SplitColumn(NamedTuple):
    """A column's distinct values: its scale, and the conventional values that a gap separates from it."""

    scale: Floats  # sorted; abridged as in `_ValueCounts`
    counts_by_code: dict[int, int]

    @property
    def scale_range(self) -> float:
        """The distance between the ends of the scale."""
        return float(self.scale[-1] - self.scale[0])

    @property
    def is_integer(self) -> bool:
        """Whether the scale has only integers."""
        return bool((self.scale % 1 == 0).all())

    @property
    def is_rating(self) -> bool:
        """Whether the scale has only integers in a short range."""
        return self.scale_range <= MAX_SCALE_RANGE and self.is_integer

    def get_distance(self, code: int) -> float:
        """Return the distance of `code` from the scale."""
        return float(max(self.scale[0] - code, code - self.scale[-1]))

    def supports_code(self, code: int) -> bool:
        """Return whether `code` is outside a scale that shows its ends, unlike the tiers 9, 14, 19 and 99."""
        n_values = len(self.scale)
        if self.get_distance(code) > max(self.scale_range, MAX_SCALE_RANGE):
            return n_values > MAX_SCALE_RANGE or (self.is_integer and n_values > max(self.scale_range / 2, 1))
        return self.is_rating and n_values == self.scale_range + 1 > 1 and 1 in self.scale


def detect_missing_codes(
    values: RowSource, summary: ColumnSummary, searched_indices: Ints
) -> dict[int, list[int]]:
    """Return the non-response codes by column index, for the columns at `searched_indices`.

    `summary` is that of `values`. The order of rows and columns does not matter.
    """
    n_columns = len(searched_indices)
    extremes = [summary.minima[searched_indices], summary.maxima[searched_indices]]
    candidates = searched_indices[np.isin(extremes, CONVENTIONAL_CODES).any(axis=0)]
    if len(candidates) < _MIN_COLUMNS:
        return {}
    columns = dict(
        zip(candidates.tolist(), map(_split_column, _count_values(values, candidates)), strict=True)
    )
    indices_by_code = {
        code: indices
        for code in sorted({code for column in columns.values() for code in column.counts_by_code})
        if (indices := _find_coded_columns(code, columns, n_columns))
    }
    rating_codes = [code for code in indices_by_code if 0 < code <= MAX_SCALE_RANGE]
    coded_columns = {index: columns[index] for code in rating_codes for index in indices_by_code[code]}
    other_maxima = summary.maxima[np.setdiff1d(searched_indices, list(coded_columns))]
    if rating_codes and _are_high_ratings(rating_codes, coded_columns, values, other_maxima):
        indices_by_code = {code: each for code, each in indices_by_code.items() if code not in rating_codes}
    codes_by_index: dict[int, list[int]] = {}
    for code, indices in indices_by_code.items():
        for index in indices:
            codes_by_index.setdefault(index, []).append(code)
    return dict(sorted(codes_by_index.items()))


def _count_values(values: RowSource, column_indices: Ints) -> list[_ValueCounts]:
    """Count the values of each of the given columns, in one pass."""

    def count_block(block: Rows) -> list[_ValueCounts]:
        columns = to_dense(block[:, column_indices]).T
        return [_abridge_counts(*np.unique(each[~np.isnan(each)], return_counts=True)) for each in columns]

    return reduce(
        lambda first, second: list(map(_merge_counts, first, second, strict=True)),
        iter_block_results(count_block, values, REDUCTION_BLOCK_CELLS),
    )


def _merge_counts(first: _ValueCounts, second: _ValueCounts) -> _ValueCounts:
    distinct, inverse = np.unique(np.concatenate([first.values, second.values]), return_inverse=True)
    counts = np.bincount(inverse, np.concatenate([first.counts, second.counts]))
    return _abridge_counts(distinct, counts.astype(int))


def _abridge_counts(distinct: Floats, counts: Ints) -> _ValueCounts:
    if len(distinct) <= 2 * _N_END_VALUES:
        return _ValueCounts(distinct, counts)
    inner = np.flatnonzero(~np.isin(distinct, CONVENTIONAL_CODES))[_N_END_VALUES:-_N_END_VALUES]
    return _ValueCounts(np.delete(distinct, inner), np.delete(counts, inner))


def _split_column(value_counts: _ValueCounts) -> _SplitColumn:
    distinct, counts = value_counts
    ordinary = np.flatnonzero(~np.isin(distinct, CONVENTIONAL_CODES))
    if not len(ordinary):
        return _SplitColumn(distinct, {})
    # The scale extends over conventional values without a gap, as from 6 to 7, 8 and 9.
    start, stop = ordinary[0], ordinary[-1] + 1
    while start > 0 and distinct[start] - distinct[start - 1] <= 1:
        start -= 1
    while stop < len(distinct) and distinct[stop] - distinct[stop - 1] <= 1:
        stop += 1
    outside = [*range(start), *range(stop, len(distinct))]
    return _SplitColumn(distinct[start:stop], {int(distinct[index]): int(counts[index]) for index in outside})


def _find_coded_columns(code: int, columns: dict[int, _SplitColumn], n_columns: int) -> list[int]:
    """Return the indices of the columns in which `code` is a non-response, or none on weak evidence."""
    columns = {index: column for index, column in columns.items() if code in column.counts_by_code}
    supporting = {index: column for index, column in columns.items() if column.supports_code(code)}
    if len(supporting) < _MIN_COLUMNS:
        return []
    # In a decreasing tail, a value at distance d has at most 1/d of the probability up to it. The
    # Bonferroni factor allows for the selection of these columns among all.
    log_chance = math.log(math.comb(n_columns, len(supporting))) - math.fsum(
        column.counts_by_code[code] * math.log(column.get_distance(code)) for column in supporting.values()
    )
    if log_chance > math.log(_MAX_CHANCE):
        return []
    # A column in which nobody chose some level is on the same scale.
    lowest = min(column.scale[0] for column in supporting.values())
    highest = max(column.scale[-1] for column in supporting.values())
    return [
        index
        for index, column in columns.items()
        if index in supporting
        or (column.is_rating and lowest <= column.scale[0] <= column.scale[-1] <= highest)
    ]


def _are_high_ratings(
    codes: list[int], columns: dict[int, _SplitColumn], values: RowSource, other_maxima: Floats
) -> bool:
    """Return whether `codes` from 7 to 9 may be a cluster's ratings, on a scale with an unused middle."""
    scale_maxima = [column.scale[-1] for column in columns.values()]

    def count_shared_rows(block: Rows) -> Floats:
        cells = to_dense(block[:, list(columns)])
        is_coded = (cells > scale_maxima) & (cells <= MAX_SCALE_RANGE)
        marks = is_coded[is_coded.any(axis=1)].astype(np.float32)
        return (marks.T @ marks).astype(np.float64)

    overlaps = reduce(np.add, iter_block_results(count_shared_rows, values, REDUCTION_BLOCK_CELLS))
    n_coded_cells = overlaps.trace()
    np.fill_diagonal(overlaps, 0)
    # The fraction of the coded cells whose row is also coded in the most similar other column.
    if len(codes) > 1 and overlaps.max(axis=1).sum() / n_coded_cells > _MAX_ROW_OVERLAP:
        return True
    has_long_scales = ((other_maxima >= min(codes)) & (other_maxima <= MAX_SCALE_RANGE)).any()
    coded_fraction = n_coded_cells / (values.shape[0] * len(columns))
    return bool(has_long_scales and coded_fraction > _MAX_RATING_CODE_FRACTION)
