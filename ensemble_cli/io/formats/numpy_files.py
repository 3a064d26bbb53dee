"""NumPy's .npy and .npz files, including SciPy's sparse matrices. Pickled objects are never loaded."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from scipy import sparse

from ensemble_cli.errors import InputError
from ensemble_cli.io.batched_table import BatchedTable, iter_batch_selections
from ensemble_cli.io.files import open_input_file, report_corrupt_file
from ensemble_cli.io.formats.named_arrays import Unreadable, attach_matrix, convert_named_arrays
from ensemble_cli.io.limits import select_batch_size, validate_zip_size
from ensemble_cli.io.options import ReadOptions
from ensemble_cli.io.raw_table import RawTable
from ensemble_cli.numerics.arrays import Ints

_ZIP_SIGNATURE = b"PK"
_FORMAT_DESCRIPTION = "a NumPy file of numbers or text"
# The variable that an NPY file's only array counts as.
_ARRAY_NAME = "array"


def read_numpy(path: Path, options: ReadOptions) -> RawTable:
    """Read a single array or an archive of arrays, whichever the content is."""
    with open_input_file(path, _FORMAT_DESCRIPTION) as file:
        is_archive = file.read(len(_ZIP_SIGNATURE)) == _ZIP_SIGNATURE
        file.seek(0)
        arrays = _load_archive(file) if is_archive else {_ARRAY_NAME: _load_array(file)}
        return convert_named_arrays(arrays, options)


def open_numpy_batches(path: Path, options: ReadOptions) -> BatchedTable | None:
    """Open a large NPY matrix of numbers. Return None for any other file."""
    with path.open("rb") as file, report_corrupt_file(_FORMAT_DESCRIPTION):
        if file.read(len(np.lib.format.MAGIC_PREFIX)) != np.lib.format.MAGIC_PREFIX:
            return None
        file.seek(0)
        shape, dtype = _read_header(file)
    if len(shape) != 2 or dtype.kind not in "biuf":
        return None
    options.validate_sheet([_ARRAY_NAME])
    n_rows, n_columns = shape
    if not (
        batch_size := select_batch_size(
            (n_rows, n_columns), path.stat().st_size, has_new_rows=options.has_new_rows
        )
    ):
        return None

    def read_batches(_names: list[str], row_indices: Ints | None) -> Iterator[RawTable]:
        for batch in iter_batch_selections(n_rows, batch_size, row_indices):
            # Mapped anew for each batch, because a page counts as used memory while it stays mapped.
            with report_corrupt_file(_FORMAT_DESCRIPTION):
                values = np.asarray(np.load(path, mmap_mode="r"))[batch.rows][batch.selected]
            yield attach_matrix(RawTable(pd.DataFrame(index=batch.row_numbers), has_header=False), values)

    return BatchedTable.from_reader(read_batches, next(read_batches([], np.array([0]))), n_rows, [path])


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    header_readers = {(1, 0): np.lib.format.read_array_header_1_0}
    shape, _, dtype = header_readers.get(np.lib.format.read_magic(file), np.lib.format.read_array_header_2_0)(
        file
    )
    return shape, dtype


def _load_array(file: IO[bytes]) -> np.ndarray | Unreadable:
    """Load an array in the NPY format, unless its header declares Python objects."""
    _, dtype = _read_header(file)
    if dtype.hasobject:
        return Unreadable("an array of pickled objects")
    file.seek(0)
    return np.lib.format.read_array(file)


def _load_archive(file: IO[bytes]) -> dict[str, Any]:
    """Load the arrays of `numpy.savez`, or the matrix of `scipy.sparse.save_npz`."""
    validate_zip_size(file)
    archive = np.load(file)
    is_sparse = "indptr" in archive or "offsets" in archive or {"data", "shape"} <= set(archive)
    if not is_sparse:
        arrays = {}
        for name in archive.zip.namelist():
            if name.endswith(".npy"):
                with archive.zip.open(name) as member:
                    arrays[name.removesuffix(".npy")] = _load_array(member)
        return arrays
    if "format" not in archive:
        raise InputError(
            "it contains the components of a sparse matrix. Save the matrix with scipy.sparse.save_npz."
        )
    file.seek(0)
    return {"matrix": sparse.load_npz(file)}
