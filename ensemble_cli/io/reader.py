"""The entry point for files and directories: selects the reader of a format by suffix or content."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from scipy.sparse import issparse

from ensemble_cli.errors import InputError
from ensemble_cli.io.batched_table import BatchedTable
from ensemble_cli.io.files import read_text
from ensemble_cli.io.formats.anndata import open_anndata_batches, read_anndata
from ensemble_cli.io.formats.arff import is_arff, parse_arff
from ensemble_cli.io.formats.delimited.dialect import detect_dialect
from ensemble_cli.io.formats.delimited.reader import parse_delimited
from ensemble_cli.io.formats.matlab import read_matlab
from ensemble_cli.io.formats.matrix_market import find_cell_ranger_matrix, read_matrix_market
from ensemble_cli.io.formats.numpy_files import open_numpy_batches, read_numpy
from ensemble_cli.io.formats.parquet import find_parquet_parts, read_parquet
from ensemble_cli.io.formats.parquet_batches import ParquetDataset, open_parquet_batches
from ensemble_cli.io.formats.signatures import is_parquet_file, reject_other_format
from ensemble_cli.io.formats.workbook import read_workbook
from ensemble_cli.io.limits import validate_occupancy
from ensemble_cli.io.options import ReadOptions
from ensemble_cli.io.raw_table import RawTable
from ensemble_cli.messages import Parameter

type _Reader = Callable[[Path, ReadOptions], RawTable]

# A file with any other suffix is read as text.
_READERS_BY_SUFFIX: dict[str, _Reader] = {
    ".xlsx": read_workbook,
    ".xlsm": read_workbook,
    ".npy": read_numpy,
    ".npz": read_numpy,
    ".mat": read_matlab,
    ".mtx": read_matrix_market,
    ".parquet": read_parquet,
    ".pq": read_parquet,
    ".h5ad": read_anndata,
}
# For the formats that can be read in batches. Each returns None for a file to load whole.
_BATCH_OPENERS: dict[_Reader, Callable[[Path, ReadOptions], BatchedTable | None]] = {
    read_numpy: open_numpy_batches,
    read_parquet: open_parquet_batches,
    read_anndata: open_anndata_batches,
}
# Rejected by name, because reading them as text would give a misleading error.
_UNSUPPORTED_SUFFIXES = (
    *(".xls", ".ods", ".feather", ".json", ".jsonl", ".pkl", ".rds", ".rdata", ".h5", ".hdf5", ".loom"),
    *(".sav", ".dta", ".zip", ".bz2", ".xz", ".pdf", ".zarr"),
)
# The first line of a LIBSVM file: a label, then index:value pairs.
_LIBSVM_LINE_PATTERN = re.compile(r"\S+ [01]:\S+( \d+:\S+)+ ?\n")


def read_raw_table(path: str | Path, **options: Any) -> RawTable:
    """Parse a file or directory of any supported format. `options` are the fields of `ReadOptions`."""
    read_options = ReadOptions(**options)
    reader, path = _select_reader(Path(path), read_options)
    table = reader(path, read_options)
    matrix: Any = table.matrix
    if issparse(matrix) and not read_options.has_new_rows:  # new rows may be few
        validate_occupancy(matrix.shape[0], matrix.shape[1], matrix.nnz)
    return table


def open_raw_table(path: str | Path, **options: Any) -> BatchedTable:
    """Open a large table to be read in batches if its format allows, or else apply `read_raw_table`."""
    read_options = ReadOptions(**options)
    reader, selected_path = _select_reader(Path(path), read_options)
    # A pipe has the size 0, and can be read only once.
    is_seekable = selected_path.is_dir() or (selected_path.is_file() and selected_path.stat().st_size > 0)
    can_be_batched = reader in _BATCH_OPENERS and is_seekable and not read_options.transpose
    table = _BATCH_OPENERS[reader](selected_path, read_options) if can_be_batched else None
    return table or BatchedTable.from_table(read_raw_table(path, **options))


def open_parquet_dataset(path: Path, **options: Any) -> ParquetDataset | None:
    """Return the metadata of a Parquet file or directory of any size, or None for another format."""
    read_options = ReadOptions(**options)
    reader, path = _select_reader(path, read_options)
    return ParquetDataset.from_path(path, read_options) if reader is read_parquet else None


def _select_reader(path: Path, options: ReadOptions) -> tuple[_Reader, Path]:
    """Return the reader of the format, with the path to give it."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise InputError(f"{suffix} files are not supported. Save the table as CSV, XLSX or Parquet.")
    reader: _Reader
    if path.is_dir():
        reader, path = _select_directory_reader(path)
    elif is_parquet_file(path):  # also under a name such as data.parquet.gzip or part-00000
        reader = read_parquet
    else:
        reader = _READERS_BY_SUFFIX.get(suffix, _read_text_table)
        if reader in (read_numpy, read_matlab, read_parquet, read_anndata):
            reject_other_format(path)
    _reject_inapplicable_options(reader, options)
    return reader, path


def _select_directory_reader(directory: Path) -> tuple[_Reader, Path]:
    """Return the reader of Cell Ranger's output or of a Parquet dataset, with the path to give it."""
    if matrix_path := find_cell_ranger_matrix(directory):
        return read_matrix_market, matrix_path
    if find_parquet_parts(directory):
        return read_parquet, directory
    raise InputError(
        "it is a directory with neither Cell Ranger's matrix.mtx nor Parquet files. Give the path of a file."
    )


def _reject_inapplicable_options(reader: _Reader, options: ReadOptions) -> None:
    """Raise an InputError for an option of text files that `reader` would ignore."""
    if reader is _read_text_table:
        return
    for name in ["encoding"] if reader is read_workbook else ["encoding", "skip_lines", "keep_lines"]:
        if (value := getattr(options, name)) is not None:
            raise InputError(
                t"{Parameter(name)} does not apply to this format. Remove it.", parameter=name, value=value
            )


def _read_text_table(path: Path, options: ReadOptions) -> RawTable:
    """Read ARFF or delimited text, whichever the content is."""
    options.validate_sheet([])
    content = read_text(path, options.encoding)
    if _LIBSVM_LINE_PATTERN.match(content):
        raise InputError("the LIBSVM format is not supported. Save the matrix with scipy.sparse.save_npz.")
    if is_arff(content):
        return parse_arff(content, options)
    return parse_delimited(detect_dialect(content), options)
