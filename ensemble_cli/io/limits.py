"""Size limits of the input, checked before it is loaded so that a huge file does not exhaust the memory."""

import zipfile
from typing import IO

from ensemble_cli.errors import InputError
from ensemble_cli.numerics.memory import require_memory
from ensemble_cli.text import format_count

# These limits are public: see docs/input-files.md. The first apply to a table in memory.
MAX_BYTES = 2_000_000_000  # after decompression
MAX_ROWS = 10_000_000
MAX_COLUMNS = 100_000
MAX_SPARSE_COLUMNS = 2_000_000
MAX_CELLS = 200_000_000  # 1.6 GB as float64
# Empty rows and columns cost time and memory too, so a sparse matrix with this many of either must not be
# almost empty. A column may be much emptier than a row, as after feature hashing.
MIN_SIZE_FOR_OCCUPANCY_CHECK = 100_000
MAX_ROWS_PER_STORED_VALUE = 2
MAX_COLUMNS_PER_STORED_VALUE = 1000
# A larger table is read in batches if its format allows. Loading it takes up to three copies.
MAX_UNBATCHED_CELLS = 50_000_000
# Twice the longest table that was measured. New rows have no limit, because none is kept.
MAX_BATCHED_ROWS = 100_000_000
# Of a dense table with more than `MAX_CELLS`, because tens of thousands of its rows are held as the sample.
MAX_BATCHED_COLUMNS = 4096
# Measured: the peak of the arrays with an entry for each row, such as hashes, labels and confidences.
_BYTES_PER_BATCHED_ROW = 60
# 32 MB as float64, which makes the fixed cost of a batch negligible.
_CELLS_PER_BATCH = 4_000_000
# Bounds a batch of few columns, whose cells may be long texts.
_MAX_ROWS_PER_BATCH = 131_072

_SUBSET_ADVICE = "Use a subset."
_SIZE_ADVICE = (
    f"{_SUBSET_ADVICE} `ensemble predict`, and `ensemble cluster` with its default method and scaling, "
    "take a larger table as one NPY, Parquet or h5ad input."
)


def validate_byte_count(n_bytes: int) -> None:
    """Raise an InputError if `n_bytes` exceeds `MAX_BYTES`."""
    if n_bytes > MAX_BYTES:
        raise InputError(f"its size exceeds the limit of {MAX_BYTES / 1e9:g} GB. {_SIZE_ADVICE}")


def validate_zip_size(file: IO[bytes]) -> None:
    """Raise an InputError if the uncompressed size of a ZIP archive exceeds `MAX_BYTES`, and rewind it."""
    with zipfile.ZipFile(file) as archive:
        validate_byte_count(sum(member.file_size for member in archive.infolist()))
    file.seek(0)


def validate_shape(n_rows: int, n_columns: int, n_stored: int | None = None) -> None:
    """Raise an InputError if a table is too large. Of a sparse matrix, only `n_stored` values count."""
    _validate_count(n_rows, MAX_ROWS, "rows")
    if n_stored is None:
        _validate_count(n_columns, MAX_COLUMNS, "columns", _SUBSET_ADVICE)
        _validate_count(n_rows * n_columns, MAX_CELLS, "cells")
    else:
        _validate_count(n_columns, MAX_SPARSE_COLUMNS, "columns", _SUBSET_ADVICE)
        _validate_count(n_stored, MAX_CELLS, "stored values")


def validate_unoriented_shape(shape: tuple[int, ...], n_stored: int | None = None) -> None:
    """Apply `validate_shape` to a matrix of which either axis may become the rows."""
    validate_shape(max(shape), min(shape), n_stored)


def validate_occupancy(n_rows: int, n_columns: int, n_stored: int) -> None:
    """Raise an InputError for a large sparse matrix whose rows or columns are almost all empty."""
    if max(n_rows, n_columns) >= MIN_SIZE_FOR_OCCUPANCY_CHECK and (
        n_rows > MAX_ROWS_PER_STORED_VALUE * n_stored or n_columns > MAX_COLUMNS_PER_STORED_VALUE * n_stored
    ):
        raise InputError(
            f"it has {n_rows:,} rows and {n_columns:,} columns but only "
            f"{format_count(n_stored, 'stored value')}. Remove the empty rows and columns, or correct the "
            "declared shape."
        )


def select_batch_size(
    shape: tuple[int, int], n_bytes: int, n_stored: int | None = None, *, has_new_rows: bool
) -> int | None:
    """Return the rows per batch, or None for a table to load whole. Raise an InputError if it is too large.

    `n_bytes` is the size of its files, and `n_stored` is as in `validate_shape`.
    """
    n_rows, n_columns = shape
    n_cells = n_rows * n_columns if n_stored is None else n_stored
    # pandas has a fixed cost for each column of each batch, so a very wide table is loaded if it can be.
    is_wide = n_stored is None and n_columns > MAX_BATCHED_COLUMNS
    is_small = n_cells <= (MAX_CELLS if is_wide else MAX_UNBATCHED_CELLS)
    if not n_cells or (is_small and n_rows <= MAX_ROWS and n_bytes <= MAX_BYTES):
        return None
    _validate_count(
        n_columns, MAX_COLUMNS if n_stored is None else MAX_SPARSE_COLUMNS, "columns", _SUBSET_ADVICE
    )
    if not has_new_rows:
        advice = "Cluster a random subset, and label all rows with `ensemble predict`."
        _validate_count(n_rows, MAX_BATCHED_ROWS, "rows", advice)
        if n_stored is not None:
            validate_occupancy(n_rows, n_columns, n_stored)
        elif n_cells > MAX_CELLS:
            _validate_count(n_columns, MAX_BATCHED_COLUMNS, f"columns with over {MAX_CELLS:,} cells", advice)
        require_memory(_BYTES_PER_BATCHED_ROW * n_rows, f"the labels of its {n_rows:,} rows")
    return compute_batch_size(n_rows, n_cells)


def compute_batch_size(n_rows: int, n_cells: int) -> int:
    """Return the rows per batch of a table with `n_cells` stored values."""
    return max(1, min(_CELLS_PER_BATCH * n_rows // max(n_cells, 1), _MAX_ROWS_PER_BATCH))


def _validate_count(count: int, limit: int, unit: str, advice: str = _SIZE_ADVICE) -> None:
    if count > limit:
        raise InputError(f"it has {count:,} {unit}, and the limit is {limit:,}. {advice}")
