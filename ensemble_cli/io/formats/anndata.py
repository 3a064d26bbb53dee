"""AnnData's .h5ad files, read with h5py according to their published on-disk format.

The anndata package is not used, because installing it can hold back a user's version of pandas.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ensemble_cli.errors import InputError
from ensemble_cli.io.batched_table import BatchedTable, iter_batch_selections
from ensemble_cli.io.column_names import deduplicate_names
from ensemble_cli.io.files import open_input_file, report_corrupt_file
from ensemble_cli.io.limits import select_batch_size, validate_shape
from ensemble_cli.io.options import ReadOptions
from ensemble_cli.io.raw_table import Matrix, RawTable, build_row_index, validate_matrix
from ensemble_cli.messages import IfAvailable, Parameter
from ensemble_cli.numerics.arrays import Ints
from ensemble_cli.resources import require_module
from ensemble_cli.text import format_value

_FORMAT_DESCRIPTION = "an .h5ad file"
_ALL_ROWS = slice(None)
_FIRST_ROW = slice(0, 1)
# From anndata 0.14, a group may number its children and list their names. By encoding type and version:
# the array of names, the attribute that may replace that array, and the prefix of the children.
_INDEXED_LAYOUTS = {
    ("dataframe", "0.3.0"): ("columns", "df:columns", "column"),
    ("dict", "0.2.0"): ("keys", "dict:keys", "item"),
}


class _StoredFrame(NamedTuple):
    """The HDF5 nodes of a data frame."""

    index_name: str  # empty for an unnamed index
    index_node: Any  # None for a frame that stores no index
    column_nodes: list[tuple[str, Any]]


def read_anndata(path: Path, options: ReadOptions) -> RawTable:
    """Read `X`, or the matrix or data frame that `options.sheet` names, with `obs` as annotations."""
    if options.transpose:
        raise InputError(
            t"an .h5ad file already has one row per observation. Remove {Parameter('transpose')}.",
            parameter="transpose",
            value=True,
        )
    with open_input_file(path, _FORMAT_DESCRIPTION) as stream, _open_hdf5(stream) as file:
        name, node, var = _select_features(file, options)
        if _is_frame(node):
            features = _read_frame(node)
        else:
            validate_shape(*_measure_matrix(name, node))
            features = _read_matrix(name, node, var, _ALL_ROWS)
        return _read_annotations(features, _parse_frame_layout(file["obs"]), _ALL_ROWS)


def open_anndata_batches(path: Path, options: ReadOptions) -> BatchedTable | None:
    """Open a large matrix that is stored by row: dense or CSR. Return None for any other."""
    if path.suffix.lower() == ".gz":
        return None
    with report_corrupt_file(_FORMAT_DESCRIPTION), path.open("rb") as stream, _open_hdf5(stream) as file:
        name, node, var = _select_features(file, options)
        if _is_frame(node) or _get_encoding(node) == "csc_matrix":
            return None
        n_rows, n_columns, n_stored = _measure_matrix(name, node)
        batch_size = select_batch_size(
            (n_rows, n_columns), path.stat().st_size, n_stored, has_new_rows=options.has_new_rows
        )
        if not batch_size:
            return None
        obs = _parse_frame_layout(file["obs"])
        head = _read_annotations(_read_matrix(name, node, var, _FIRST_ROW), obs, _FIRST_ROW)
        # The paths of the nodes, because each pass opens the file again.
        matrix_key = node.name
        obs_keys = dict(zip(head.id_columns, [getattr(obs.index_node, "name", "")], strict=False))
        annotation_keys = [each.name for column, each in obs.column_nodes if column != obs.index_name]
        obs_keys |= dict(zip(head.annotation_columns, annotation_keys, strict=True))

    def read_batches(names: list[str], row_indices: Ints | None) -> Iterator[RawTable]:
        matrix_names = [] if set(names) <= set(head.frame) else head.matrix_names
        with report_corrupt_file(_FORMAT_DESCRIPTION), path.open("rb") as stream, _open_hdf5(stream) as file:
            nodes = {name: file[obs_keys[name]] for name in head.frame if name in names}
            for rows, selected, row_numbers in iter_batch_selections(n_rows, batch_size, row_indices):
                columns = {name: _read_column(node, rows)[selected] for name, node in nodes.items()}
                matrix = _read_matrix_rows(file[matrix_key], rows)[selected] if matrix_names else None
                yield RawTable(pd.DataFrame(columns, row_numbers), matrix=matrix, matrix_names=matrix_names)

    return BatchedTable.from_reader(read_batches, head, n_rows, [path])


def _open_hdf5(stream: Any) -> Any:
    require_module("h5py", "the .h5ad format")
    import h5py

    return h5py.File(stream)


def _select_features(file: Any, options: ReadOptions) -> tuple[str, Any, Any]:
    """Return the name and node of `X`, `raw`, a layer or an entry of `obsm`, and its `var` if it has one."""
    if "obs" not in file:
        raise InputError("it is an HDF5 file without AnnData's `obs`. Save it with anndata's write_h5ad.")
    if hasattr(file["obs"], "dtype"):
        raise InputError("it has the format of anndata before 0.7. Save it with a newer anndata.")
    var = file.get("var")
    nodes = {name: (node, None) for name, node in _list_children(file.get("obsm"))}
    nodes |= {name: (node, var) for name, node in _list_children(file.get("layers"))}
    for name, prefix in ("X", ""), ("raw", "raw/"):
        if f"{prefix}X" in file and _get_encoding(file[f"{prefix}X"]) != "null":
            nodes[name] = file[f"{prefix}X"], file.get(f"{prefix}var")
    name = options.validate_sheet(list(nodes)) or "X"
    if name not in nodes:
        advice = IfAvailable(t", or select one of {', '.join(nodes)} with {Parameter('sheet')}")
        raise InputError(t"it has no matrix X. Save the matrix to read as X{advice if nodes else ''}.")
    return name, *nodes[name]


def _read_annotations(features: RawTable, obs: _StoredFrame, rows: slice) -> RawTable:
    """Add these `rows` of `obs` to `features`."""
    index = None if obs.index_node is None else _read_column(obs.index_node, rows)
    columns = [(name, _read_column(node, rows)) for name, node in obs.column_nodes]
    return annotate_rows(features, obs.index_name, index, columns)


def annotate_rows(
    features: RawTable, index_name: str, index: Any, obs_columns: list[tuple[str, Any]]
) -> RawTable:
    """Add the `index` of `obs`, unless it is None, as the id column, and `obs_columns` as annotations."""
    id_columns = [] if index is None else [(index_name or "obs_names", index)]
    # A column with the name of the index has the same values.
    added = id_columns + [(name, values) for name, values in obs_columns if name != index_name]
    n_features = len(features.column_names)
    obs_names = deduplicate_names([*features.column_names, *(name for name, _ in added)])[n_features:]
    columns = {name: values for name, (_, values) in zip(obs_names, added, strict=True)}
    return RawTable(
        pd.concat([features.frame, pd.DataFrame(columns, features.frame.index)], axis=1),
        id_columns=tuple(obs_names[: len(id_columns)]),
        annotation_columns=tuple(obs_names[len(id_columns) :]),
        matrix=features.matrix,
        matrix_names=features.matrix_names,
    )


def _read_frame(group: Any) -> RawTable:
    """Read a data frame of `obsm`. Like any table, it may have text and missing values."""
    nodes = _parse_frame_layout(group).column_nodes
    names = deduplicate_names(name for name, _ in nodes)
    frame = pd.DataFrame({name: _read_column(node) for name, (_, node) in zip(names, nodes, strict=True)})
    validate_shape(*frame.shape)
    return RawTable(frame.set_axis(build_row_index(len(frame))))


def _measure_matrix(name: str, node: Any) -> tuple[int, int, int | None]:
    """Return the number of rows, of columns and, for a sparse matrix, of stored values."""
    if _get_encoding(node) in ("csr_matrix", "csc_matrix"):
        n_rows, n_columns = node.attrs["shape"].tolist()
        return n_rows, n_columns, len(node["data"])
    if getattr(node, "ndim", None) in (1, 2):
        n_rows, n_columns = (*node.shape, 1)[:2]
        return n_rows, n_columns, None
    raise InputError(f"{format_value(name)} is neither a 2-D matrix nor a data frame.")


def _read_matrix(name: str, node: Any, var: Any, rows: slice) -> RawTable:
    """Read a dense or sparse matrix. Its columns are named by the index of `var`, or else numbered."""
    matrix = _read_matrix_rows(node, rows)
    index_node = None if var is None else _parse_frame_layout(var).index_node
    numbered_names = (f"{name} {index + 1}" for index in range(matrix.shape[1]))
    return RawTable(
        pd.DataFrame(index=build_row_index(matrix.shape[0])),
        matrix=matrix,
        matrix_names=deduplicate_names(numbered_names if index_node is None else _read_column(index_node)),
    )


def _read_matrix_rows(node: Any, rows: slice) -> Matrix:
    """Read consecutive rows, which of a CSC matrix must be all."""
    n_rows, n_columns, _ = _measure_matrix(node.name, node)
    start, stop, _ = rows.indices(n_rows)
    shape = stop - start, n_columns
    if _get_encoding(node) == "csc_matrix":
        values = sparse.csc_array(
            tuple(_read_values(node[key]) for key in ("data", "indices", "indptr")), shape
        )
    elif _get_encoding(node) == "csr_matrix":
        indptr = _read_values(node["indptr"], slice(start, stop + 1))
        data, indices = (_read_values(node[key], slice(indptr[0], indptr[-1])) for key in ("data", "indices"))
        values = sparse.csr_array((data, indices, indptr - indptr[0]), shape)
    else:
        values = _read_values(node, rows).reshape(shape)
    return validate_matrix(values, index_base=1, first_row=start)


def _parse_frame_layout(group: Any) -> _StoredFrame:
    """Locate the index and the columns of a data frame, in the layout before anndata 0.14 or from it."""
    if (index_key := group.attrs.get("_index")) is not None:
        columns = [(name, group[name]) for name in group.attrs.get("column-order", ())]
        return _StoredFrame("" if index_key == "_index" else index_key, group[index_key], columns)
    if _get_layout_key(group) not in _INDEXED_LAYOUTS:
        raise InputError(
            f"{group.name} has the unknown encoding {_get_layout_key(group)}. Save the file in the format of "
            "anndata 0.14 or earlier."
        )
    columns = _list_children(group)
    index_name, index_node = columns.pop(group.attrs["df:index"]) if "df:index" in group.attrs else ("", None)
    return _StoredFrame(index_name, index_node, columns)


def _list_children(group: Any) -> list[tuple[str, Any]]:
    """Return the names and nodes of a group's children, or none if the group is None."""
    if group is None:
        return []
    if not (layout := _INDEXED_LAYOUTS.get(_get_layout_key(group))):
        return list(group.items())
    names_key, names_attribute, prefix = layout
    names = group.attrs[names_attribute] if names_attribute in group.attrs else _read_column(group[names_key])
    return [(name, group[f"{prefix}_{index}"]) for index, name in enumerate(names)]


def _read_column(node: Any, rows: slice = _ALL_ROWS) -> Any:
    """Read a plain, categorical or nullable column of a data frame."""
    if "categories" in node.attrs:  # a categorical column in the format of anndata 0.7
        return pd.Categorical.from_codes(node[rows], _read_column(node.file[node.attrs["categories"]]))
    if hasattr(node, "dtype"):
        return _read_values(node, rows)
    if "codes" in node:
        codes, categories = _read_values(node["codes"], rows), _read_column(node["categories"])
        return pd.Categorical.from_codes(codes, categories, ordered=bool(node.attrs.get("ordered")))
    values, mask = _read_values(node["values"], rows), _read_values(node["mask"], rows)
    if values.dtype.kind in "iu":
        return pd.arrays.IntegerArray(values, mask)
    return np.where(mask, np.array(None), values)


def _read_values(dataset: Any, rows: slice = _ALL_ROWS) -> np.ndarray:
    """Read an HDF5 dataset, or raise an InputError if it needs a compression plugin that is not loaded."""
    from h5py import h5z

    properties = dataset.id.get_create_plist()
    for filter_id, *_ in map(properties.get_filter, range(properties.get_nfilters())):
        if not h5z.filter_avail(filter_id):
            raise InputError(
                f"{dataset.name} is compressed with the HDF5 plugin {filter_id}, such as Zstandard or Blosc. "
                "Save the file with compression='gzip'."
            )
    return dataset.asstr()[rows] if dataset.dtype.kind in "OS" else dataset[rows]


def _is_frame(node: Any) -> bool:
    return _get_encoding(node) == "dataframe" or "column-order" in node.attrs


def _get_encoding(node: Any) -> str:
    return node.attrs.get("encoding-type", "")


def _get_layout_key(group: Any) -> tuple[str, str]:
    return _get_encoding(group), group.attrs.get("encoding-version", "")
