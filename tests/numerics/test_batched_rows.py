"""Blockwise passes over a table, whether it is in memory or read in batches."""

import numpy as np
import pytest
from scipy.sparse import csr_array, issparse

from ensemble_cli.multiview import canonical_order
from ensemble_cli.numerics.batched_rows import BatchedRows
from ensemble_cli.numerics.labels import rank_by_first_occurrence
from ensemble_cli.numerics.rows import (
    concatenate_results,
    hash_cells,
    iter_block_results,
    map_blocks,
    mix_splitmix64,
    to_dense,
    to_sparse,
)
from ensemble_cli.numerics.table_hashing import hash_rows_and_columns
from ensemble_cli.preprocessing import column_summary, missing_codes
from ensemble_cli.preprocessing.feature_types import FeatureSchema

VALUES = np.random.default_rng(0).poisson(0.7, (500, 6)).astype(float)
STORAGE_TYPES = pytest.mark.parametrize("convert", [np.asarray, csr_array])


def build_batched_rows(values, requests):
    """Divide `values` into uneven batches, and append the row indices of each pass to `requests`."""

    def read_batches(row_indices):
        requests.append(row_indices)
        selected = values if row_indices is None else values[row_indices]
        return (selected[start:stop] for start, stop in [(0, 1), (1, 1), (1, 30), (30, 333), (333, None)])

    return BatchedRows(read_batches, values.shape, issparse(values))


@STORAGE_TYPES
def test_blocks_do_not_depend_on_the_batches(convert):
    actual, expected = (
        map_blocks(to_dense, rows, 3000)
        for rows in (build_batched_rows(convert(VALUES), []), convert(VALUES))
    )
    assert len(expected) == 6
    np.testing.assert_equal(actual, expected)


@STORAGE_TYPES
def test_selected_rows_are_read_once_and_returned_in_the_requested_order(convert):
    requests = []
    rows = build_batched_rows(convert(VALUES), requests)
    for selection in [400, 3, 3, 31], [31, 400], [2, 400], slice(2, 4):
        np.testing.assert_array_equal(to_dense(rows[selection]), VALUES[selection])
    np.testing.assert_equal(requests, [[3, 31, 400], [2]])


def test_batched_rows_become_sparse_without_being_read():
    requests = []
    rows = to_sparse(build_batched_rows(VALUES, requests))
    assert not requests
    assert rows.size == np.count_nonzero(VALUES)
    assert issparse(rows[[1, 2]])


def test_results_are_concatenated_along_their_last_axis():
    results = iter_block_results(lambda block: (block.T, block[:, 0] > 0), VALUES, 3000)
    np.testing.assert_equal(concatenate_results(results, len(VALUES)), [VALUES.T, VALUES[:, 0] > 0])


@STORAGE_TYPES
def test_the_hashing_kernel_matches_its_matrix_formula(convert):
    values = np.r_[VALUES, [[-0.0, np.nan, -np.nan, np.inf, -np.inf, 5e-324]]]
    keys = mix_splitmix64(np.arange(6, dtype=np.uint64))
    row_hashes = mix_splitmix64(hash_cells(values) @ (keys | 1))
    expected = row_hashes, (row_hashes | 1) @ hash_cells(values)
    np.testing.assert_equal(hash_rows_and_columns(convert(values), keys), expected)


@STORAGE_TYPES
def test_the_summary_of_blocks_equals_that_of_one_block(convert, monkeypatch):
    values = np.sort(VALUES, axis=0)  # the blocks have different extremes
    values[:200, 0], values[-1, 1], values[:, 2] = np.nan, 2.5, np.arange(500) // 250 + 0.5
    expected = column_summary.summarize_columns(values)
    monkeypatch.setattr(column_summary, "REDUCTION_BLOCK_CELLS", 1)
    np.testing.assert_equal(column_summary.summarize_columns(convert(values)), expected)
    assert expected.is_binary.tolist() == [False, False, True, False, False, False]


@pytest.mark.parametrize("values", [VALUES, np.tile(VALUES, (3, 1)), VALUES + np.arange(500)[:, None] / 999])
def test_the_leading_rows_of_the_canonical_order_do_not_depend_on_how_many_are_ordered(values, monkeypatch):
    schema = FeatureSchema.from_values(values)
    full_order = canonical_order.compute_canonical_order(values, schema, 0).row_indices
    monkeypatch.setattr(canonical_order, "_MAX_ORDERED_ROWS", 70)
    assert len(set(full_order)) == 500
    np.testing.assert_array_equal(
        canonical_order.compute_canonical_order(values, schema, 0).row_indices, full_order[:70]
    )


def test_codes_are_detected_from_the_counts_of_all_blocks(monkeypatch):
    monkeypatch.setattr(missing_codes, "REDUCTION_BLOCK_CELLS", 1)
    values = np.random.default_rng(0).normal(size=(500, 4))
    values[::70, :3] = -999  # at most once in a block of 64 rows
    values[1, 3] = -1200  # so that -999 would be within this column's range
    values[::70, 3] = -999
    summary = column_summary.summarize_columns(values)
    codes = missing_codes.detect_missing_codes(build_batched_rows(values, []), summary, np.arange(4))
    assert codes == {0: [-999], 1: [-999], 2: [-999]}


def test_a_label_that_first_occurs_in_a_late_chunk_is_ranked_by_that_row():
    labels = np.r_[np.full(70_000, 3), 1, np.full(70_000, 3), 0, 1]
    assert rank_by_first_occurrence(labels, 4).tolist() == [2, 1, 3, 0]
