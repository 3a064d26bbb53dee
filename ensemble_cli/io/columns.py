"""Conversion of the columns of a raw data frame to arrays, and the location of a cell."""

import re
from collections import Counter
from collections.abc import Container, Iterator
from numbers import Real

import numpy as np
import pandas as pd

from ensemble_cli.errors import InputError
from ensemble_cli.io.cells import MISSING_MARKERS, is_number
from ensemble_cli.io.limits import validate_shape
from ensemble_cli.messages import IfAvailable, MessageLike, Parameter
from ensemble_cli.text import format_value

# Bounds the memory of one copy, and keeps the number of iterations small for a wide table.
_CELLS_PER_BLOCK = 2_000_000
# A column is scanned for vectors only if one of this many evenly spaced cells holds one.
_N_VECTOR_PROBE_CELLS = 200
# Empirical. With fewer cells of one length, the cells are lists of varying length, such as tags.
_MIN_EQUAL_LENGTH_FRACTION = 0.9
# As JSON, Python, NumPy and PostgreSQL write a vector. It captures the entries.
_VECTOR_PATTERN = re.compile(r"\s*(?:array\(|tensor\()?[\[({]+([^\[\](){}]*)[\])}]+(?:, dtype=[\w.]+\))?\s*")


def format_cell_location(column: pd.Series, row_index: int) -> str:
    """Return a location such as "line 4, column 'b'", with the row numbering of the input."""
    return f"{column.index.name or 'row'} {column.index[row_index]}, column {format_value(column.name)}"


def build_skip_advice(column: pd.Series, row_index: int) -> MessageLike:
    """Return a sentence that advises `skip_lines`, if the column is indexed by the lines of a file."""
    noun = column.index.name
    if noun not in ("line", "row") or isinstance(column.index, pd.RangeIndex):
        return ""
    parameter = Parameter("skip_lines", str(column.index[row_index]))
    return IfAvailable(t" If the {noun} is not data, add {parameter}.")


def is_numeric_dtype(dtype: object) -> bool:
    """Return whether `dtype` is a boolean, integer or real type of NumPy or pandas."""
    return getattr(dtype, "kind", "O") in "biuf"


def to_float_array(frame: pd.DataFrame) -> np.ndarray:
    """Convert numeric columns to one array, without a copy where possible. float32 is preserved."""
    dtypes = set(frame.dtypes)
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return frame.to_numpy(np.float32 if dtypes == {np.dtype("f4")} else np.float64)
    return frame.to_numpy(np.float64, na_value=np.nan)


def to_text_array(column: pd.Series) -> np.ndarray:
    """Convert a column to an object array of strings. A null becomes "", and 7.0 becomes "7"."""
    if column.dtype == object and pd.api.types.infer_dtype(column, skipna=False) == "string":
        return column.to_numpy()
    texts = np.array(list(map(str, column.tolist())), dtype=object)
    if column.dtype.kind == "f":
        texts[:] = [text.removesuffix(".0") for text in texts]
    texts[column.isna().to_numpy()] = ""
    return texts


def iter_numeric_blocks(
    frame: pd.DataFrame, column_indices: list[int]
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Yield consecutive parts of the ascending `column_indices`, each with its columns as a float array."""
    block_width = _CELLS_PER_BLOCK // max(len(frame), 1) + 1
    for start in range(0, len(column_indices), block_width):
        indices = column_indices[start : start + block_width]
        is_contiguous = indices[-1] - indices[0] == len(indices) - 1  # then a slice avoids a copy
        block = frame.iloc[:, slice(indices[0], indices[-1] + 1) if is_contiguous else indices]
        yield indices, to_float_array(block)


def expand_vector_columns(frame: pd.DataFrame, excluded_names: Container[str] = ()) -> pd.DataFrame:
    """Replace each column of vectors, but for `excluded_names`, by the columns "name 0", "name 1", ...

    A vector is a list, a tuple or an array of numbers, or text such as "[0.1, 2]". A null vector is missing
    in every column. Without vectors, `frame` itself is returned.
    """
    parts = []
    start = 0
    for index, (name, dtype) in enumerate(zip(frame.columns, frame.dtypes, strict=True)):
        if dtype.kind not in "OU" or isinstance(dtype, pd.CategoricalDtype) or name in excluded_names:
            continue
        if (entries := _expand_vectors(frame.iloc[:, index])) is not None:
            parts += [frame.iloc[:, start:index], entries.add_prefix(f"{name} ")]
            start = index + 1
    return pd.concat([*parts, frame.iloc[:, start:]], axis=1) if parts else frame


def find_vector_length(column: pd.Series) -> int | None:
    """Return the number of columns that `expand_vector_columns` makes of `column`, if it holds vectors."""
    entries = _expand_vectors(column)
    return None if entries is None else entries.shape[1]


def stack_vectors(column: pd.Series, length: int) -> np.ndarray:
    """Return a column of vectors as a matrix, or raise an InputError for a cell of another `length`."""
    vectors, lengths, is_present = _parse_vectors(column)
    if (is_invalid := is_present & (lengths != length)).any():
        raise InputError(
            f"{format_cell_location(column, int(is_invalid.argmax()))} is not a vector of {length:,} "
            "numbers, unlike the first rows. Correct or empty the cell."
        )
    return _stack_parsed_vectors(vectors, length)


def _expand_vectors(column: pd.Series) -> pd.DataFrame | None:
    """Return one column per entry, or None unless nearly all non-missing cells are vectors of one length."""
    probe_cells = column.iloc[:: len(column) // _N_VECTOR_PROBE_CELLS + 1].tolist()
    if all(_parse_vector(cell) is None for cell in probe_cells):
        return None
    vectors, lengths, is_present = _parse_vectors(column)
    [(length, count)] = Counter(lengths[is_present].tolist()).most_common(1)
    if not length or count < _MIN_EQUAL_LENGTH_FRACTION * is_present.sum():
        return None
    validate_shape(len(column), length)
    entries = pd.DataFrame(_stack_parsed_vectors(vectors, length), column.index, copy=False)
    if (is_invalid := is_present & (lengths != length)).any():
        # Kept as text, so that the cell is reported like any other that is not a number.
        entries[0] = entries[0].astype(object).mask(is_invalid, column.map(str).to_numpy())
    return entries


def _parse_vectors(column: pd.Series) -> tuple[list[np.ndarray | None], np.ndarray, np.ndarray]:
    """Return each cell's vector or None, its length or 0, and whether the cell is not missing."""
    cells = column.to_numpy(object)
    vectors = list(map(_parse_vector, cells))
    lengths = np.array([0 if vector is None else len(vector) for vector in vectors])
    return vectors, lengths, np.array([not _is_missing_vector(cell) for cell in cells])


def _stack_parsed_vectors(vectors: list[np.ndarray | None], length: int) -> np.ndarray:
    missing_vector = np.full(length, np.nan, np.float32)  # float32 does not widen the other vectors
    return np.array([missing_vector if each is None or len(each) != length else each for each in vectors])


def _is_missing_vector(cell: object) -> bool:
    if isinstance(cell, str):
        return cell.strip() in MISSING_MARKERS or cell == "[]"
    return not len(cell) if isinstance(cell, list | tuple | np.ndarray) else pd.isna(cell) is True


def _parse_vector(cell: object) -> np.ndarray | None:
    """Return the entries of a vector, or None for any other cell. Text needs two: "(5)" is a number."""
    if isinstance(cell, str):
        match = _VECTOR_PATTERN.fullmatch(cell)
        entries = match[1].replace(",", " ").replace(";", " ").split() if match else []
        # "(1,234)" and "(1 234,50)" are negative amounts.
        if len(entries) < 2 or is_number(cell):
            return None
        try:
            return np.array([np.nan if entry in MISSING_MARKERS else entry for entry in entries], np.float64)
        except ValueError:
            return None
    if isinstance(cell, list | tuple) and all(each is None or isinstance(each, Real) for each in cell):
        cell = np.array(cell, np.float64)
    is_vector = isinstance(cell, np.ndarray) and cell.ndim == 1 and cell.size and is_numeric_dtype(cell.dtype)
    return np.asarray(cell) if is_vector else None
