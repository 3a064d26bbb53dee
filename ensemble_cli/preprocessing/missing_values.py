"""Replacement of the values that stand for a missing value by nulls, before types are inferred."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from ensemble_cli.io.cells import parse_any_number
from ensemble_cli.io.columns import to_float_array
from ensemble_cli.io.limits import validate_shape
from ensemble_cli.io.raw_table import Matrix, RawTable
from ensemble_cli.preprocessing.ordinal import split_numbered_level
from ensemble_cli.preprocessing.rating_scales import normalize_level
from ensemble_cli.preprocessing.type_options import ALL_COLUMNS
from ensemble_cli.preprocessing.values import factorize_text


def mask_missing_values(
    table: RawTable, missing_values: Mapping[str, Sequence[str]], names: Iterable[str]
) -> RawTable:
    """Return `table` with nulls in place of `missing_values`, in the columns `names`. It is not modified.

    `missing_values` has the texts for each column, and under `ALL_COLUMNS` those for every column.
    """
    if not missing_values:
        return table
    names_by_values = defaultdict(list)
    for name in names:
        if values := (*missing_values.get(ALL_COLUMNS, ()), *missing_values.get(name, ())):
            names_by_values[values].append(name)
    frame, matrix, matrix_names = table.frame, table.matrix, pd.Index(table.matrix_names)
    for values, group in names_by_values.items():
        numbers = [number for number in map(parse_any_number, values) if number is not None]
        frame = _mask_frame(frame, frame.columns.intersection(group), values, numbers)
        if numbers and (is_selected := matrix_names.isin(group)).any():
            matrix = _mask_matrix(matrix, is_selected, numbers, can_overwrite=matrix is not table.matrix)

    def read_masked_text(indices: list[int]) -> pd.DataFrame:
        assert table.raw_text_reader is not None
        is_masked = frame.iloc[:, indices].isna() & table.frame.iloc[:, indices].notna()
        return table.raw_text_reader(indices).mask(is_masked.to_numpy())

    raw_text_reader = read_masked_text if table.raw_text_reader else None
    return replace(table, frame=frame, matrix=matrix, raw_text_reader=raw_text_reader)


def _mask_frame(
    frame: pd.DataFrame, names: pd.Index, values: Sequence[str], numbers: list[float]
) -> pd.DataFrame:
    kinds = np.array([dtype.kind for dtype in frame.dtypes[names]], str)
    is_numeric = np.isin(kinds, list("iuf"))
    masked = {}
    for name in names[~is_numeric & ~np.isin(kinds, list("mM"))]:
        masked[name] = _mask_text_column(frame[name], values, numbers)
    for name in names[is_numeric] if numbers else ():
        cells = to_float_array(frame[[name]])[:, 0]
        if (is_missing := _is_among(cells, numbers)).any():
            masked[name] = frame[name].mask(is_missing)
    if not masked:
        return frame
    parts = [frame.drop(columns=list(masked)), *masked.values()]
    return pd.concat(parts, axis=1)[frame.columns]


def _is_among(values: np.ndarray, numbers: list[float]) -> np.ndarray:
    """Compare in the precision of `values`, so that 0.1 matches a float32."""
    representable = [
        number for number in numbers if np.isinf(number) or abs(number) <= float(np.finfo(values.dtype).max)
    ]
    return np.isin(values, np.array(representable, values.dtype))


def _mask_text_column(column: pd.Series, values: Sequence[str], numbers: list[float]) -> pd.Series:
    """Mask the cells that equal a value whatever their letter case, or that have one of `numbers`."""
    keys = set(map(normalize_level, values))

    def find_missing(cells: pd.Series) -> np.ndarray:
        codes, texts = factorize_text(cells)
        is_missing = [
            normalize_level(text) in keys
            or parse_any_number(text) in numbers
            or split_numbered_level(text)[0] in numbers
            for text in texts
        ]
        return np.array(is_missing, bool)[codes]

    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = column.cat.categories
        return column.cat.remove_categories(categories[find_missing(pd.Series(categories))])
    return column.mask(is_missing) if (is_missing := find_missing(column)).any() else column


def _mask_matrix(
    matrix: Matrix, is_selected: np.ndarray, numbers: list[float], *, can_overwrite: bool
) -> Matrix:
    if sparse.issparse(matrix) and 0 in numbers:  # the implicit zeros become NaN
        validate_shape(*matrix.shape)
        matrix = matrix.toarray()
    elif not can_overwrite:
        matrix = matrix.copy()
    if sparse.issparse(matrix):
        matrix.data[is_selected[matrix.indices] & _is_among(matrix.data, numbers)] = np.nan
    else:
        values = matrix[:, is_selected]
        matrix[:, is_selected] = np.where(_is_among(values, numbers), np.nan, values)
    return matrix
