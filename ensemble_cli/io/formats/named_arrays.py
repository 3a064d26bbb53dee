"""Conversion of a file's named arrays to a table, shared by the NumPy, MATLAB and Matrix Market readers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ensemble_cli.errors import InputError
from ensemble_cli.io.column_names import NameRole, infer_role_from_name
from ensemble_cli.io.formats.views import join_views, list_views, orient_views, validate_views
from ensemble_cli.io.limits import validate_shape
from ensemble_cli.io.options import ReadOptions
from ensemble_cli.io.raw_table import RawTable, build_row_index, validate_matrix
from ensemble_cli.messages import MessageLike, OneOf, Parameter
from ensemble_cli.text import MAX_LISTED_VALUES, format_value

# Conventional variable names, in lower case. Of the first two kinds, an earlier name is preferred.
_FEATURE_NAMES = ("fea", "x", "data", "features")
_LABELING_NAMES = ("members", "basecls", "labelings", "clusterings", "partitions")
_GROUND_TRUTH_NAMES = ("gt", "gnd", "y", "truth", "y_true")


@dataclass(frozen=True)
class Unreadable:
    """A variable that cannot be part of a table. Only its name and `description` appear, in messages."""

    description: str  # a noun phrase, such as "a struct"


def convert_named_arrays(variables: dict[str, Any], options: ReadOptions) -> RawTable:
    """Build a table from the main matrix, annotated with each vector that has one entry per row.

    A value is an array, a sparse matrix, a MATLAB cell array or an `Unreadable`.
    """
    variables = {name: _unwrap_cell_array(value) for name, value in variables.items()}
    label_names = [name for name in variables if _is_label_name(name)] if len(variables) > 1 else []
    views: dict[str, Any] = {}
    for name, value in variables.items():
        if cell_views := list_views(name, value):
            views |= cell_views if options.transpose else orient_views(cell_views, ()) or cell_views
    matrix_name = options.validate_sheet([*variables, *views])
    matrix_name = matrix_name or _select_matrix_name(variables, label_names, options)
    label_names = [name for name in label_names if name != matrix_name]
    label_counts = {
        name: _get_length(variables[name]) for name in label_names if _has_classes(name, variables[name])
    }
    matrices, notes = _orient_matrices(matrix_name, (variables | views)[matrix_name], label_counts, options)
    for matrix in matrices.values():
        validate_shape(matrix.shape[0], matrix.shape[1], matrix.nnz if sparse.issparse(matrix) else None)
    first_matrix, *other_matrices = matrices.values()
    n_rows = first_matrix.shape[0]

    annotations = {
        name: _to_column(array)
        for name, array in variables.items()
        if name != matrix_name and _is_column(array) and _get_length(array) == n_rows
    }
    label_name = next((name for name in label_names if name in annotations), None)
    label_problem = None
    if label_names and not label_name:
        label_problem = (
            f"{format_value(label_names[0])} cannot be the ground truth, which needs a number or text for "
            f"each of the {n_rows:,} rows: it is {_describe_variable(variables[label_names[0]])}."
        )
        notes.append(label_problem)
    table = RawTable(
        pd.DataFrame(annotations, build_row_index(n_rows)),
        notes,
        has_header=False,
        label_column=label_name,
        label_problem=label_problem,
        id_columns=tuple(filter(_is_id_name, annotations)),
        annotation_columns=tuple(annotations),
    )
    if not other_matrices:
        return attach_matrix(table, first_matrix)
    # The first view has the annotations, and the others only the ids.
    id_table = RawTable(table.frame[list(table.id_columns)], has_header=False, id_columns=table.id_columns)
    id_table = replace(id_table, annotation_columns=table.id_columns)
    view_tables = [
        attach_matrix(table, first_matrix),
        *(attach_matrix(id_table, each) for each in other_matrices),
    ]
    return replace(table, views=dict(zip(matrices, view_tables, strict=True)))


def _orient_matrices(
    name: str, value: Any, label_counts: dict[str, int], options: ReadOptions
) -> tuple[dict[str, Any], list[MessageLike]]:
    """Return the matrix or its views by name, with one row per sample, and notes on what was assumed."""
    if views := list_views(name, value):
        views = validate_views(name, views, label_counts.values(), transpose=options.transpose)
        if options.separate_views:
            return views, []
        joined, notes = join_views(name, views)
        return {name: joined}, notes
    matrix = _to_2d(value, name)
    if options.transpose:
        return {name: matrix.T}, []
    n_rows, n_columns = matrix.shape
    for label_name, n_labels in label_counts.items():
        if n_labels == n_columns and n_rows not in label_counts.values():
            note = f"Transposed {format_value(name)}, which has one column per entry of {label_name!r}."
            return {name: matrix.T}, [note]
    return {name: matrix}, []


def attach_matrix(table: RawTable, matrix: Any) -> RawTable:
    """Add a sparse matrix as `RawTable.matrix`, or a dense one as the first columns of the frame."""
    names = [f"column {index + 1}" for index in range(matrix.shape[1])]
    if sparse.issparse(matrix):
        return replace(table, matrix=validate_matrix(matrix, index_base=1), matrix_names=names)
    values = matrix.astype(matrix.dtype.newbyteorder("="), copy=False)  # pandas needs native byte order
    frame = pd.DataFrame(values, table.frame.index, names, copy=False)
    if table.annotation_columns:
        frame = pd.concat([frame, table.frame], axis=1)
    return replace(table, frame=frame)


def _unwrap_cell_array(value: Any) -> Any:
    """Return the content of a cell array that holds one array, or the same labels once for each view."""
    if not (_is_cell_array(value) and value.size and _is_numeric(first := value.flat[0])):
        return value
    is_repeated = _is_vector(first) and _get_length(first) > 1
    is_repeated = is_repeated and all(np.array_equal(first, entry) for entry in value.flat)
    return first if value.size == 1 or is_repeated else value


def _select_matrix_name(variables: dict[str, Any], label_names: list[str], options: ReadOptions) -> str:
    """Return the variable with a conventional name, or else the only candidate of the most suitable kind."""
    expected_names = _LABELING_NAMES if options.expects_labelings else _FEATURE_NAMES
    excluded_names = _FEATURE_NAMES if options.expects_labelings else _LABELING_NAMES
    tabular_names = [name for name, value in variables.items() if _is_tabular(value)]
    matrices = [name for name in tabular_names if not _is_vector(variables[name])]
    view_sets = [name for name, value in variables.items() if list_views(name, value)]
    vectors = [name for name in tabular_names if name not in matrices and _get_length(variables[name]) > 1]
    numeric_vectors = [name for name in vectors if _is_numeric(variables[name])]
    for expected_name in expected_names:
        for name in *matrices, *view_sets, *numeric_vectors:
            if name.lower() == expected_name:
                return name
    # If the features are a struct, for example, no other array stands in for them.
    has_unreadable_features = any(
        isinstance(value, Unreadable) and name.lower() in expected_names for name, value in variables.items()
    )
    kinds = [] if has_unreadable_features else [matrices, view_sets, vectors]
    candidates = next(
        filter(None, ([name for name in kind if name not in label_names] for kind in kinds)), []
    )
    if len(candidates) == 1:
        if candidates[0].lower() not in excluded_names:
            return candidates[0]
        if not options.expects_labelings:
            remedy = OneOf(t"give the file as {Parameter('pool')}", "run `ensemble consensus`")
            raise InputError(
                t"{format_value(candidates[0])} contains base clusterings, whose labels are not features. "
                t"To combine them, {remedy}."
            )
    descriptions = [f"{name!r} ({_describe_variable(value)})" for name, value in variables.items()]
    contents = ", ".join(descriptions[:MAX_LISTED_VALUES]) or "no arrays"
    if len(descriptions) > MAX_LISTED_VALUES:
        contents += f" and {len(descriptions) - MAX_LISTED_VALUES:,} more"
    remedy = OneOf(t"give {Parameter('sheet')}", f"save a numeric matrix as {expected_names[0]!r}")
    raise InputError(t"it contains {contents}. To select an array, {remedy}.")


def _to_2d(array: Any, name: str) -> Any:
    """Return a vector as one column and a matrix as it is. Raise an InputError for any other variable."""
    if not _is_tabular(array):
        raise InputError(
            f"{format_value(name)} is {_describe_variable(array)}. A table must have rows and columns of "
            "real numbers or text."
        )
    return array.reshape(-1, 1) if array.ndim == 1 else array


def _to_column(vector: Any) -> Any:
    """Flatten a vector to an array of numbers or a list of strings."""
    values = (vector.toarray() if sparse.issparse(vector) else vector).ravel()
    if values.dtype.kind in "biuf":
        return values.astype(values.dtype.newbyteorder("="))
    entries = values.astype("U" if values.dtype.kind == "S" else object)
    # The entries of a MATLAB cell array are arrays themselves.
    return [" ".join(map(str, np.ravel(entry))) for entry in entries]


def _describe_variable(value: Any) -> str:
    if isinstance(value, Unreadable):
        return value.description
    if _is_cell_array(value):
        return f"a cell array of shape {value.shape}"
    return f"{value.dtype} of shape {value.shape}"


def _is_label_name(name: str) -> bool:
    return name.lower() in _GROUND_TRUTH_NAMES or infer_role_from_name(name) is NameRole.CLASS


def _is_id_name(name: str) -> bool:
    return infer_role_from_name(name.removesuffix("s")) in (NameRole.ID, NameRole.ROW_NAME)


def _is_tabular(value: Any) -> bool:
    """Return whether `value` is a non-empty vector or matrix of real numbers or text."""
    if isinstance(value, Unreadable):
        return False
    return value.ndim in (1, 2) and value.dtype.kind in "biufU" and 0 not in value.shape


def _is_numeric(value: Any) -> bool:
    return _is_tabular(value) and value.dtype.kind != "U"


def _is_cell_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object


def _is_column(value: Any) -> bool:
    """Return whether `value` is a vector with at most one number or text in each entry."""
    if isinstance(value, Unreadable) or not _is_vector(value):
        return False
    if _is_cell_array(value):
        return all(isinstance(entry, np.ndarray) and entry.size <= 1 for entry in value.flat)
    return value.dtype.kind in "biufUSM"


def _has_classes(name: str, value: Any) -> bool:
    """Return whether `value` has a class per sample. Without repeats, `labels` may name the columns."""
    if not _is_column(value):
        return False
    return name.lower() in _GROUND_TRUTH_NAMES or not pd.Series(_to_column(value)).is_unique


def _is_vector(array: Any) -> bool:
    return array.ndim == 1 or (array.ndim == 2 and min(array.shape) == 1)


def _get_length(array: Any) -> int:
    """Return the length of the longest axis, or 0 for a scalar."""
    return max(array.shape, default=0)
