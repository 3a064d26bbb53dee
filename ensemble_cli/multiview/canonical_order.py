"""An order of a table's rows and columns that depends only on its values, by permutation-invariant hashing.

All later steps are seeded, so shuffling the input, adding a constant column or recoding a binary feature
leaves the clusters unchanged.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.multiview.duplicates import get_copy_period
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.rows import (
    Rows,
    RowSource,
    find_observed_rows,
    iter_block_results,
    mix_splitmix64,
    replace_csr_data,
    to_dense,
)
from ensemble_cli.numerics.table_hashing import hash_rows_and_columns
from ensemble_cli.preprocessing.column_summary import ColumnSummary, summarize_columns
from ensemble_cli.preprocessing.feature_types import FeatureSchema, FeatureType

# No step samples more rows, so the others need not be sorted.
_MAX_ORDERED_ROWS = 200_000


@dataclass(frozen=True, eq=False)
class ColumnNormalizer:
    """The non-constant columns in canonical order, as (x - origin) / unit.

    A binary or ordinal column starts from 0 at its commoner end. Others are unchanged.
    """

    column_indices: Ints
    origin: Floats
    unit: Floats
    value_range: Floats  # (2, n_columns): the minimum and maximum after the transform

    def transform(self, rows: Rows) -> Rows:
        """Select, reorder and recode the columns of `rows`. Sparse rows stay sparse."""
        if not isinstance(rows, csr_array):
            values = rows.take(self.column_indices, axis=1).astype(np.float64, copy=False)
            if self.origin.any() or (self.unit != 1).any():
                values -= self.origin
                values /= self.unit
            return values
        shifted = rows[:, self.column_indices].astype(np.float64)
        if self.origin.any():
            shifted = shifted - csr_array(np.ones((rows.shape[0], 1))) @ csr_array(self.origin[None])
        return replace_csr_data(shifted, shifted.data / self.unit[shifted.indices])


class CanonicalOrder(NamedTuple):
    """A table's canonical columns, and its rows that have an observed value in a seeded random order."""

    normalizer: ColumnNormalizer
    schema: FeatureSchema  # of the canonical columns
    row_indices: Ints  # the first `_MAX_ORDERED_ROWS`
    row_hashes: Ints  # in input order; equal rows have equal hashes
    n_observed_rows: int


class _Hashes(NamedTuple):
    columns: Ints
    rows: Ints


def compute_canonical_order(
    table: RowSource,
    schema: FeatureSchema,
    seed: int,
    *,
    keep_binary_scale: bool = False,
    summary: ColumnSummary | None = None,
) -> CanonicalOrder:
    """Order the columns by their hashes, and shuffle the rows by theirs.

    Binary columns are recoded to 0 and 1, unless `keep_binary_scale` keeps the distance between their values.
    The `summary` of `table`, if the caller has it, saves a pass.
    """
    summary = summary or summarize_columns(table)
    is_binary = summary.is_binary & ~schema.has_type(FeatureType.COUNT, FeatureType.NOMINAL)
    schema = replace(schema, types=np.where(is_binary, FeatureType.BINARY, schema.types))
    is_reversible = schema.has_type(FeatureType.BINARY, FeatureType.ORDINAL) & summary.is_varying
    minima, maxima = summary.minima, summary.maxima
    step = np.subtract(maxima, minima, out=np.ones(len(minima)), where=is_binary & (not keep_binary_scale))

    def build_normalizer(is_flipped: np.ndarray, columns: Ints) -> ColumnNormalizer:
        origin = np.where(is_flipped, maxima, np.where(is_reversible, minima, 0))
        unit = np.where(is_flipped, -step, step)
        value_range = np.sort(([minima, maxima] - origin) / unit, axis=0)
        return ColumnNormalizer(columns, origin[columns], unit[columns], value_range[:, columns])

    is_flipped = is_reversible & (summary.n_at_maximum > summary.n_at_minimum)
    is_balanced = is_reversible & (summary.n_at_maximum == summary.n_at_minimum)
    if is_balanced.any():  # neither end is the commoner, so the other columns select a row that is nearer 0
        other_columns = build_normalizer(is_flipped, np.flatnonzero(summary.is_varying & ~is_balanced))
        reference_row = int(_hash_table(table, other_columns).rows.argmin())
        is_flipped |= is_balanced & (to_dense(table[[reference_row]])[0] > minima / 2 + maxima / 2)
    columns = summary.clustered_columns
    hashes = _hash_table(table, build_normalizer(is_flipped, columns))
    columns = columns[np.argsort(hashes.columns, kind="stable")]
    if (summary.n_observed[columns] < table.shape[0]).all():
        observed_rows = find_observed_rows(table, columns)
        rows, n_observed_rows = (
            observed_rows[_shuffle_rows(hashes.rows[observed_rows], seed)],
            len(observed_rows),
        )
    else:
        rows, n_observed_rows = _shuffle_rows(hashes.rows, seed), table.shape[0]
    normalizer = build_normalizer(is_flipped, columns)
    return CanonicalOrder(normalizer, schema.select_features(columns), rows, hashes.rows, n_observed_rows)


def _shuffle_rows(row_hashes: Ints, seed: int) -> Ints:
    """Return the first indices of a random order that depends only on the hashes and the seed.

    If every row occurs a multiple of m times, only one copy in m is included.
    """
    rows, copy_numbers = _number_copies(row_hashes) if _has_duplicates(row_hashes) else (None, 0)
    sort_keys = mix_splitmix64((row_hashes if rows is None else row_hashes[rows]) + np.uint64(seed % 2**64))
    sort_keys += copy_numbers
    sort_keys = mix_splitmix64(sort_keys)
    n_ordered = min(len(sort_keys), _MAX_ORDERED_ROWS)
    # Partitioning the values is several times faster than `argpartition`.
    leading = np.flatnonzero(sort_keys <= np.partition(sort_keys, n_ordered - 1)[n_ordered - 1])
    order = leading[np.argsort(sort_keys[leading])]
    return order if rows is None else rows[order].astype(np.intp)


def _has_duplicates(row_hashes: Ints) -> bool:
    return not _mark_run_starts(np.sort(row_hashes)).all()


def _mark_run_starts(sorted_hashes: Ints) -> np.ndarray:
    return np.r_[True, sorted_hashes[1:] != sorted_hashes[:-1]]


def _number_copies(row_hashes: Ints) -> tuple[Ints, Ints]:
    """Return the rows that `_shuffle_rows` includes, and the number of each among its included copies."""
    index_type = np.min_scalar_type(len(row_hashes))  # these arrays set the peak memory of a long table
    rows = np.argsort(row_hashes).astype(index_type)
    starts = np.flatnonzero(_mark_run_starts(row_hashes[rows])).astype(index_type)
    copy_counts = np.diff(starts, append=index_type.type(len(rows)))
    period = get_copy_period(copy_counts)
    copy_numbers = np.arange(len(rows), dtype=index_type) - np.repeat(starts, copy_counts)
    return rows[::period], copy_numbers[::period] // period


def _hash_table(table: RowSource, normalizer: ColumnNormalizer) -> _Hashes:
    """Hash the columns independently of the row order, and the rows independently of the column order."""
    row_hashes = np.empty(table.shape[0], np.uint64)  # each round overwrites the last

    def refine_hashes(column_hashes: Ints) -> _Hashes:
        column_sums, stop = np.zeros_like(column_hashes), 0
        for block_hashes, block_sums in iter_block_results(
            lambda block: hash_rows_and_columns(normalizer.transform(block), column_hashes), table
        ):
            start, stop = stop, stop + len(block_hashes)
            row_hashes[start:stop] = block_hashes
            column_sums += block_sums
        return _Hashes(mix_splitmix64(column_sums), row_hashes)

    # The first pass distinguishes the columns, so that the second can distinguish the rows.
    initial_hashes = refine_hashes(np.zeros(len(normalizer.column_indices), np.uint64)).columns
    hashes = refine_hashes(initial_hashes)
    if len(np.unique(initial_hashes)) == len(initial_hashes):
        return hashes
    # Columns whose hashes still collide are symmetric, so their tie can be broken in any order.
    ranks = np.argsort(np.argsort(hashes.columns, kind="stable")).astype(np.uint64)
    return _Hashes(hashes.columns, refine_hashes(mix_splitmix64(hashes.columns + ranks)).rows)
