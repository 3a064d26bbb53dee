"""Co-occurrence statistics of the columns of a sparse binary matrix.

Only the sparsity pattern is read, never the stored values.
"""

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.threads import MIN_ROWS_FOR_THREADS, get_thread_count, map_in_threads

# The rows that are transposed together, so that each cache line is used whole.
_TRANSPOSED_ROWS = 32


def compute_cooccurrence(pattern: csr_array, row_weights: np.ndarray) -> Floats:
    """Return the dense matrix patternᵀ diag(row_weights) pattern, of shape (n_columns, n_columns)."""
    cooccurrence = np.zeros((pattern.shape[1], pattern.shape[1]))
    arrays = _build_csr_and_csc(pattern if pattern.has_sorted_indices else pattern.sorted_indices())
    row_stops = pattern.indptr[:-1].copy()
    _fill_cooccurrence(*arrays, np.array(row_weights, dtype=np.float64), row_stops, cooccurrence)
    return cooccurrence


def compute_split_entropy(
    pattern: csr_array, row_weights: np.ndarray, column_groups: Ints, splitting_columns: Ints | None = None
) -> Floats:
    """Return the entropy in bits of each column's rows over each group of columns, (n_columns, n_groups).

    With C the co-occurrence matrix and p = C[a, b] / C[a, a], entry (a, g) is -Σ p log₂ p over the columns
    b of group g. With `splitting_columns`, b ranges only over those, and `column_groups` has an entry for
    each of them. It must be ascending. `row_weights` must be integers, so that their sums are exact.
    Only one row of C is in memory per thread.
    """
    entropy = np.zeros((pattern.shape[1], column_groups[-1] + 1))
    weights = np.array(row_weights, dtype=np.float64)
    splitting = pattern if splitting_columns is None else pattern[:, splitting_columns]
    csc_arrays = _build_csr_and_csc(pattern)[2:]
    arrays = splitting.indptr, splitting.indices, *csc_arrays, weights, column_groups.copy(), entropy
    n_workers = get_thread_count() if pattern.shape[0] >= MIN_ROWS_FOR_THREADS else 1
    map_in_threads(lambda worker: _fill_split_entropy(worker, n_workers, *arrays), range(n_workers))
    return entropy


def _build_csr_and_csc(pattern: csr_array) -> tuple[Ints, Ints, Ints, Ints]:
    """Return `indptr` and `indices` of the pattern in CSR format, followed by those in CSC format."""
    ones = np.ones(pattern.nnz, np.int8)
    csc = csr_array((ones, pattern.indices, pattern.indptr), shape=pattern.shape).tocsc()
    return pattern.indptr, pattern.indices, csc.indptr, csc.indices


@jit
def _accumulate_rows(
    starts: Ints, stops: Ints, csr_indices: Ints, rows: Ints, weights: Floats, sums: Floats
) -> None:
    """Add the weighted `rows` of the pattern to `sums`: of each, the entries from its start to its stop."""
    for row in rows:
        weight = weights[row]
        for column in csr_indices[starts[row] : stops[row]]:
            sums[np.uint32(column)] += weight


@jit
def _fill_cooccurrence(
    csr_indptr: Ints,
    csr_indices: Ints,
    csc_indptr: Ints,
    csc_indices: Ints,
    weights: Floats,
    row_stops: Ints,
    cooccurrence: Floats,
) -> None:
    """Accumulate the co-occurrence matrix, which must start as zeros: its lower triangle, then the mirror.

    `csr_indices` must be sorted. `row_stops` starts at each row's first entry, and advances with the column.
    """
    for column in range(len(cooccurrence)):
        rows = csc_indices[csc_indptr[column] : csc_indptr[column + 1]]
        for row in rows:
            row_stops[row] += 1
        _accumulate_rows(csr_indptr, row_stops, csr_indices, rows, weights, cooccurrence[column])
    for start in range(0, len(cooccurrence), _TRANSPOSED_ROWS):
        stop = min(start + _TRANSPOSED_ROWS, len(cooccurrence))
        for column in range(stop):
            for row in range(max(start, column + 1), stop):
                cooccurrence[column, row] = cooccurrence[row, column]


@jit
def _fill_split_entropy(
    worker: int,
    n_workers: int,
    csr_indptr: Ints,
    csr_indices: Ints,
    csc_indptr: Ints,
    csc_indices: Ints,
    weights: Floats,
    column_groups: Ints,
    entropy: Floats,
) -> None:
    """Accumulate the rows `worker::n_workers` of `entropy`."""
    overlaps = np.zeros(len(column_groups))
    for column in range(worker, len(entropy), n_workers):
        rows = csc_indices[csc_indptr[column] : csc_indptr[column + 1]]
        _accumulate_rows(csr_indptr, csr_indptr[1:], csr_indices, rows, weights, overlaps)
        size = 0.0
        for row in rows:
            size += weights[row]
        for other in range(len(overlaps)):
            if 0 < overlaps[other] < size:
                fraction = overlaps[other] / size
                entropy[column, column_groups[other]] -= fraction * np.log2(fraction)
            overlaps[other] = 0.0
