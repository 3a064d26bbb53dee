"""Data that a Python caller passes: a data frame, an array, a sparse matrix, an AnnData or nested lists."""

import re
import sys
from collections.abc import Container
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from ensemble_cli.errors import InputError
from ensemble_cli.io.column_names import deduplicate_names
from ensemble_cli.io.columns import expand_vector_columns
from ensemble_cli.io.formats.anndata import annotate_rows
from ensemble_cli.io.options import FittedSchema
from ensemble_cli.io.raw_table import RawTable, validate_matrix

# From this magnitude on, float64 cannot represent every integer.
_FLOAT_INTEGER_LIMIT = 2**53


def to_pandas_if_frame(data: Any) -> Any:
    """Convert a polars, Arrow or other narwhals frame to pandas. Return any other object unchanged.

    A lazy frame is collected. Integer columns with nulls stay integers, because floats would round large ids.
    """
    if isinstance(data, pd.DataFrame | np.ndarray | list | None) or sparse.issparse(data):
        return data  # without the cost of importing narwhals
    import narwhals.stable.v2 as nw

    pyarrow = nw.dependencies.get_pyarrow()
    if pyarrow and isinstance(data, pyarrow.Table | pyarrow.RecordBatch):
        return _convert_arrow_table(data)
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        return data
    # `frame.to_pandas()` would require pyarrow, which is optional.
    return pd.DataFrame({column.name: _convert_column(column) for column in frame.iter_columns()}, copy=False)


def is_anndata(data: Any) -> bool:
    """Return whether `data` is an AnnData, without importing the optional package."""
    return isinstance(data, getattr(sys.modules.get("anndata"), "AnnData", ()))


def fill_masked_cells(data: Any) -> Any:
    """Convert a masked array to one with NaN in its masked cells. Return any other object unchanged."""
    if not (isinstance(data, np.ndarray) and np.ma.is_masked(data)):
        return data
    dtype = data.dtype if data.dtype.kind in "fc" else np.float64 if data.dtype.kind in "biu" else object
    return np.ma.filled(data.astype(dtype), np.nan)


def _convert_arrow_table(table: Any) -> pd.DataFrame:
    """Convert with pyarrow, which restores the index and the dtypes of a table that came from pandas."""
    import pyarrow

    nullable_dtypes = {pyarrow.int64(): pd.Int64Dtype(), pyarrow.uint64(): pd.UInt64Dtype()}
    dtypes = {column.type: nullable_dtypes.get(column.type) for column in table.columns if column.null_count}
    return table.to_pandas(types_mapper=dtypes.get)


def _convert_column(column: Any) -> Any:
    """Convert a narwhals Series to a 1-D array of NumPy or pandas."""
    import narwhals.stable.v2 as nw

    dtype = column.dtype
    if dtype in (nw.Categorical, nw.Enum):
        categories = dtype.categories if dtype == nw.Enum else None
        return pd.Categorical(column.cast(nw.String).to_numpy(), categories)
    if dtype in (nw.Int128, nw.UInt128, nw.Struct):  # NumPy has no equivalent
        return pd.Series(column.to_list(), dtype=object)
    if dtype == nw.Array:  # `to_numpy` would give a 2-D array
        return pd.Series(column.cast(nw.List(dtype.inner)).to_numpy())
    if dtype.is_integer() and column.null_count():
        return pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    return column.to_numpy()


def expand_vectors(
    frame: pd.DataFrame, excluded_names: Container[str], fitted_schema: FittedSchema | None = None
) -> pd.DataFrame:
    """Apply `expand_vector_columns`. Where all vectors are null, `fitted_schema` gives their length."""
    frame = expand_vector_columns(frame, excluded_names)
    null_entry_names = [
        name
        for name in (fitted_schema.feature_columns if fitted_schema else ())
        if name not in frame
        and (match := re.fullmatch(r"(.+) \d+", name))
        and match[1] in frame
        and frame[[match[1]]].isna().all(axis=None)
    ]
    if not null_entry_names:
        return frame
    return pd.concat([frame, pd.DataFrame(np.nan, frame.index, null_entry_names)], axis=1)


def convert_frame_with_vectors(data: Any) -> Any:
    """Convert any data frame to pandas and expand its vector columns. Return other data unchanged."""
    data = to_pandas_if_frame(data)
    return expand_vectors(data, ()) if isinstance(data, pd.DataFrame) else data


def convert_to_raw_table(data: Any, *, allow_non_numeric: bool = False) -> RawTable:
    """Wrap `data`, of shape (n_rows, n_columns), without a copy where possible.

    A DataFrame may contain text. Dense data of another type may do so only with `allow_non_numeric`.
    Otherwise it must be numbers, and becomes `RawTable.matrix`. NaN and masked cells are missing values.
    """
    if is_anndata(data):
        return _convert_anndata(data)
    data = fill_masked_cells(to_pandas_if_frame(data))
    if isinstance(data, pd.DataFrame):
        return RawTable(_infer_dtypes(data.set_axis(deduplicate_names(data.columns), axis=1)))
    if not sparse.issparse(data):
        try:
            data = np.asarray(data, dtype=object if allow_non_numeric and isinstance(data, list) else None)
        except ValueError as error:
            raise InputError("the rows must all have the same length.") from error
    if data.ndim != 2 or not data.shape[1]:
        raise InputError(f"the data must be 2-D, with rows and columns, got shape {data.shape}.")
    names = [f"x{index}" for index in range(data.shape[1])]
    if allow_non_numeric and not sparse.issparse(data):
        return RawTable(_infer_dtypes(pd.DataFrame(data, columns=names, copy=False)), has_header=False)
    return RawTable(
        pd.DataFrame(index=range(data.shape[0])),
        has_header=False,
        matrix=validate_matrix(data),
        matrix_names=names,
    )


def _convert_anndata(data: Any) -> RawTable:
    """Return the table that `read_anndata` gives for the file that `data.write_h5ad` writes."""
    if (matrix := data.X) is None:
        raise InputError("the AnnData has no matrix X. Set X, or pass one of its layers or entries of obsm.")
    if hasattr(matrix, "to_memory"):  # a backed sparse matrix, which NumPy cannot convert
        matrix = matrix.to_memory()
    features = replace(
        convert_to_raw_table(matrix), has_header=True, matrix_names=deduplicate_names(data.var_names)
    )
    obs = data.obs.reset_index(drop=True)
    data.strings_to_categoricals(obs)  # as `write_h5ad` does, so that the batches "1" and "2" are no numbers
    columns = [(name, column.array) for name, column in obs.items()]
    return annotate_rows(features, data.obs_names.name or "", data.obs_names.to_numpy(), columns)


def _infer_dtypes(frame: pd.DataFrame) -> pd.DataFrame:
    """Apply `infer_objects`, but keep large integers with nulls exact: it would round them to floats."""
    inferred = frame.infer_objects()
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.ArrowDtype) and dtype.type in (list, dict):  # pyarrow cannot factorize these
            inferred[name] = frame[name].astype(object)
        elif isinstance(dtype, pd.ArrowDtype) and getattr(dtype.pyarrow_dtype, "ordered", False):
            inferred[name] = frame[name].array.__arrow_array__().to_pandas().array
    for name in frame.columns[(frame.dtypes == "object") & (inferred.dtypes == "float64")]:
        if inferred[name].abs().max() >= _FLOAT_INTEGER_LIMIT and infer_dtype(frame[name]) == "integer":
            inferred[name] = frame[name]
    return inferred
