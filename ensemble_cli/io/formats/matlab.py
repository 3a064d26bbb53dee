"""MATLAB's .mat files: version 7.3 with h5py, and earlier versions with SciPy."""

from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy import sparse

from ensemble_cli.errors import InputError
from ensemble_cli.io.files import open_input_file
from ensemble_cli.io.formats.named_arrays import Unreadable, convert_named_arrays
from ensemble_cli.io.limits import validate_unoriented_shape
from ensemble_cli.io.options import ReadOptions
from ensemble_cli.io.raw_table import RawTable
from ensemble_cli.resources import require_module

_MAT_7_3_SIGNATURE = b"MATLAB 7.3"
_HDF5_SIGNATURE = b"\x89HDF"
_STRUCT = Unreadable("a struct")
_OBJECT = Unreadable("an object such as a string, categorical or table")


def read_matlab(path: Path, options: ReadOptions) -> RawTable:
    """Read the matrices, vectors and cell arrays of a MAT file, whatever other variables it has."""
    with open_input_file(path, "a MAT file") as file:
        is_hdf5 = file.read(len(_MAT_7_3_SIGNATURE)).startswith((_MAT_7_3_SIGNATURE, _HDF5_SIGNATURE))
        file.seek(0)
        variables = _load_hdf5_variables(file) if is_hdf5 else _load_classic_variables(file)
        return convert_named_arrays(variables, options)


def _load_classic_variables(file: IO[bytes]) -> dict[str, Any]:
    """Load a file of a version before 7.3, after checking the shapes that it lists."""
    from scipy.io.matlab import loadmat, matfile_version, varmats_from_mat, whosmat

    # One object makes `whosmat` fail for the whole file, so each variable is listed by itself.
    # Version 4 has no objects.
    parts = varmats_from_mat(file) if matfile_version(file)[0] else [(None, file)]
    variables: dict[str, Any] = {}
    for part_name, part in parts:
        if part_name == "":  # the data of all the objects
            continue
        try:
            listing = whosmat(part)
        except TypeError:  # an object has no shape
            variables[str(part_name)] = _OBJECT
            continue
        for name, shape, matlab_class in listing:
            if matlab_class in ("struct", "object", "function"):
                variables[name] = _STRUCT if matlab_class == "struct" else _OBJECT
            elif len(shape) > 2:
                variables[name] = Unreadable(f"an array of shape {shape}")
            else:
                # The listing does not give the number of stored values of a sparse matrix.
                validate_unoriented_shape(shape, n_stored=0 if matlab_class == "sparse" else None)
                variables[name] = loadmat(part, variable_names=[name], spmatrix=False)[name]
    return variables


def _load_hdf5_variables(file: IO[bytes]) -> dict[str, Any]:
    """Load a file of version 7.3, without MATLAB's internal groups such as `#refs#`."""
    require_module("h5py", "a MAT file of version 7.3")
    import h5py

    with h5py.File(file) as root:
        if any("OCTAVE_NEW_FORMAT" in node.attrs for node in root.values()):
            raise InputError(
                "it is in Octave's HDF5 format, which is not supported. In Octave, save it with `save -v7`."
            )
        return {name: _read_hdf5_variable(node) for name, node in root.items() if name[0] != "#"}


def _read_hdf5_variable(node: Any) -> Any:
    """Read a variable, whose axes HDF5 stores reversed."""
    if "MATLAB_sparse" in node.attrs and "data" in node:
        shape = int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
        validate_unoriented_shape(shape, len(node["data"]))
        return sparse.csc_array((node["data"][()], node["ir"][()], node["jc"][()]), shape=shape)
    if "MATLAB_empty" in node.attrs or "MATLAB_sparse" in node.attrs:
        return np.empty((0, 0))
    if "MATLAB_object_decode" in node.attrs:
        return _OBJECT
    if not hasattr(node, "ndim"):
        return _STRUCT
    if node.ndim != 2:
        return Unreadable(f"an array of shape {node.shape[::-1]}")
    validate_unoriented_shape(node.shape)
    values = node[()].T
    if node.attrs.get("MATLAB_class") == b"char":
        return np.array(["".join(map(chr, row)) for row in values])
    if values.dtype == object:  # a cell array, which stores references
        return np.frompyfunc(lambda reference: _read_hdf5_variable(node.file[reference]), 1, 1)(values)
    return values
