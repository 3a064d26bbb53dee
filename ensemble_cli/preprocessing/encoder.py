"""The fitted encoding of a table's columns as features, which a model stores and applies to new rows."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ensemble_cli.errors import InputError
from ensemble_cli.io.cells import CATEGORY_MISSING_MARKERS, MISSING_MARKERS
from ensemble_cli.io.columns import format_cell_location, is_numeric_dtype, to_float_array
from ensemble_cli.io.limits import validate_shape
from ensemble_cli.io.options import FittedSchema
from ensemble_cli.io.raw_table import Matrix, RawTable, has_infinity
from ensemble_cli.preprocessing.column_types import MAX_CATEGORIES
from ensemble_cli.preprocessing.missing_values import mask_missing_values
from ensemble_cli.preprocessing.ordinal import OrdinalEncoder
from ensemble_cli.preprocessing.values import factorize_text, normalize_category, parse_numbers
from ensemble_cli.text import format_value

# Numbers are copied and checked in chunks that stay in the CPU cache.
_CELLS_PER_CHUNK = 250_000
# Each chunk has a fixed cost per column, so a wide table gets larger chunks.
_MIN_ROWS_PER_CHUNK = 2000


class EncodedRows(NamedTuple):
    """The result of `TableEncoder.transform`."""

    features: Matrix  # shape (n_rows, n_features), NaN where missing
    has_unseen_category: np.ndarray  # shape (n_rows,)


class _NumericBlock(NamedTuple):
    """Numeric features, and their column indices in the result."""

    feature_indices: np.ndarray
    values: Matrix


class _Cells(NamedTuple):
    """The coordinates of the cells that a categorical column sets to `value`, which is 1 or NaN."""

    row_indices: np.ndarray
    feature_indices: np.ndarray
    value: float


class EncodedCategories(NamedTuple):
    """The result of `CategoryEncoder.encode`. Each array has one entry per row."""

    indices: np.ndarray  # into `encoded_categories`, or -1
    is_missing: np.ndarray  # true for an unseen category too
    is_unseen: np.ndarray


@dataclass(frozen=True)
class CategoryEncoder:
    """The one-hot encoding of a categorical column."""

    categories: list[str]
    case_sensitive: bool

    @property
    def encoded_categories(self) -> list[str]:
        """The categories that have an indicator column. Of exactly two, the first is redundant."""
        return self.categories[1:] if len(self.categories) == 2 else self.categories

    def encode(self, column: pd.Series) -> EncodedCategories:
        """Look up the category of each row."""
        codes, texts = factorize_text(column)
        missing_markers = CATEGORY_MISSING_MARKERS.difference(
            self.categories
        )  # `NA` is not a variant of `Na`
        keys = ["" if text in missing_markers else self._to_key(text) for text in texts]
        index_by_key = {self._to_key(category): -1 for category in self.categories}
        index_by_key |= {self._to_key(name): index for index, name in enumerate(self.encoded_categories)}
        indices = np.array([index_by_key.get(key, -1) for key in keys], dtype=np.int32)
        is_missing = np.array([key not in index_by_key for key in keys])
        is_unseen = is_missing & [text not in MISSING_MARKERS for text in texts]
        return EncodedCategories(indices[codes], is_missing[codes], is_unseen[codes])

    def _to_key(self, text: str) -> str:
        return normalize_category(text, self.case_sensitive)


@dataclass(frozen=True)
class TableEncoder:
    """The encoding of a table: numbers as they are, ordinal levels as ranks, and categories one-hot.

    Attributes
    ----------
    columns : list of str
        All columns of the fitted table. New rows without a header are matched to them by position.
    has_header : bool
        Whether those names come from the input.
    feature_columns : list of str
        The columns that become features, in order.
    medians : dict of str to float
        The median of each numeric column, for `fill_missing`. The columns of a matrix have none.
    categories : dict of str to CategoryEncoder
        The encoder of each categorical column.
    id_columns, label_columns : list of str
        The columns of row identifiers and of ground truth.
    decimal_separator : {".", ","} or None
        That of the fitted table, if known.
    number_formats : dict of str to str
        For the columns that have a unit or the other decimal separator: the separator, then any unit, as in
        ".kg". Model format 1 has one entry for both.
    is_sparse : bool
        Whether the features are a CSR matrix.
    dropped_columns : list of str
        The file's columns that were dropped before transposing.
    ordinals : dict of str to OrdinalEncoder
        The encoder of each ordinal column whose levels are not plain numbers.
    missing_values : dict of str to list of str
        The declared and detected missing values, as in `mask_missing_values`.
    tables : dict of str to TableEncoder
        If several tables were joined, the encoder of each by its name. Only those can `transform`, and the
        other attributes describe the joined table.
    """

    columns: list[str]
    has_header: bool
    feature_columns: list[str]
    medians: dict[str, float] = field(default_factory=dict)
    categories: dict[str, CategoryEncoder] = field(default_factory=dict)
    id_columns: list[str] = field(default_factory=list)
    label_columns: list[str] = field(default_factory=list)
    decimal_separator: str | None = None
    number_formats: dict[str, str] = field(default_factory=dict)
    is_sparse: bool = False
    dropped_columns: list[str] = field(default_factory=list)
    ordinals: dict[str, OrdinalEncoder] = field(default_factory=dict)
    missing_values: dict[str, list[str]] = field(default_factory=dict)
    tables: dict[str, TableEncoder] = field(default_factory=dict)

    @property
    def has_typed_columns(self) -> bool:
        """Whether the columns were typed one by one, as in a data frame, so that new rows may hold text."""
        return bool(self.medians or self.categories or self.ordinals)

    @property
    def fitted_schema(self) -> FittedSchema:
        """What the reader needs to know for a file of new rows."""
        return FittedSchema(len(self.columns), self.has_header, self.feature_columns, self.decimal_separator)

    @property
    def feature_names(self) -> list[str]:
        """The name of each feature: that of its column, or `column=category` for an indicator."""
        indicator_names = {
            name: [f"{name}={category}" for category in encoder.encoded_categories]
            for name, encoder in self.categories.items()
        }
        return [feature for name in self.feature_columns for feature in indicator_names.get(name, [name])]

    @cached_property
    def feature_counts(self) -> np.ndarray:
        """The number of features that each of `feature_columns` produces."""
        counts = {name: len(encoder.encoded_categories) for name, encoder in self.categories.items()}
        return np.array([counts.get(name, 1) for name in self.feature_columns], int)

    @cached_property
    def is_indicator(self) -> np.ndarray:
        """Whether each feature is a one-hot indicator."""
        return np.repeat(
            np.array([name in self.categories for name in self.feature_columns], bool), self.feature_counts
        )

    @property
    def source_column_indices(self) -> np.ndarray:
        """The index into `columns` of each feature's column."""
        return np.repeat(pd.Index(self.columns).get_indexer(self.feature_columns), self.feature_counts)

    def transform(self, table: RawTable) -> EncodedRows:
        """Encode a table that has all `feature_columns`. The features may share memory with it."""
        text_names = [*self.categories, *self.ordinals]
        table = mask_missing_values(
            table.copy_to_frame(text_names), self.missing_values, self.feature_columns
        )
        feature_counts = self.feature_counts
        shape = len(table.frame), int(feature_counts.sum())
        if not self.is_sparse:
            validate_shape(*shape)
        has_unseen_category = np.zeros(len(table.frame), dtype=bool)
        numeric_parts = self._read_numeric_parts(table)
        text_columns = table.read_raw_columns(text_names)
        if self.ordinals:
            ranks, is_unseen = zip(
                *(encoder.encode(text_columns[name]) for name, encoder in self.ordinals.items()), strict=True
            )
            numeric_parts.append((list(self.ordinals), np.column_stack(ranks)))
            has_unseen_category |= np.any(is_unseen, axis=0)
        if len(numeric_parts) == 1 and not text_names:
            [(_, values)] = numeric_parts
            if sparse.issparse(values) == self.is_sparse:
                return EncodedRows(values, has_unseen_category)

        offsets = (np.cumsum(feature_counts) - feature_counts).tolist()
        offset_by_name = dict(zip(self.feature_columns, offsets, strict=True))
        blocks = [
            _NumericBlock(np.array([offset_by_name[name] for name in names], np.int32), values)
            for names, values in numeric_parts
        ]
        encoded = {name: encoder.encode(text_columns[name]) for name, encoder in self.categories.items()}
        cells = []
        for name, missing_rows in self._find_missing_rows(encoded, blocks).items():
            indices, _, is_unseen = encoded[name]
            has_unseen_category |= is_unseen
            rows = np.flatnonzero(indices >= 0).astype(np.int32)
            cells.append(_Cells(rows, offset_by_name[name] + indices[rows], 1))
            width = len(self.categories[name].encoded_categories)
            validate_shape(*shape, n_stored=len(missing_rows) * width)
            indicators = offset_by_name[name] + np.arange(width, dtype=np.int32)
            cells.append(_Cells(missing_rows.repeat(width), np.tile(indicators, len(missing_rows)), np.nan))
        # Each value is written directly to its final index: stacking the parts takes more time and memory.
        assemble = _assemble_sparse if self.is_sparse else _assemble_dense
        return EncodedRows(assemble(blocks, cells, shape), has_unseen_category)

    def _find_missing_rows(
        self, encoded: dict[str, EncodedCategories], blocks: list[_NumericBlock]
    ) -> dict[str, np.ndarray]:
        """Return the rows in which each categorical column is NaN.

        A blank is 0 in a checkbox, which has one category, and in a sparse column of very many, where NaN
        would fill the matrix. A row without any value is NaN there too, unless there are no other columns.
        """
        masks = {name: each.is_missing for name, each in encoded.items()}
        zero_filled_names = [
            name
            for name, encoder in self.categories.items()
            if len(encoder.categories) == 1 or (self.is_sparse and len(encoder.categories) > MAX_CATEGORIES)
        ]
        if zero_filled_names:
            is_blank = np.all(list(masks.values()), axis=0) & (
                len(zero_filled_names) < len(self.feature_columns)
            )
            for _, values in blocks:
                is_blank[is_blank] = not sparse.issparse(values) and np.isnan(values[is_blank]).all(axis=1)
            masks |= dict.fromkeys(zero_filled_names, is_blank)
        return {name: np.flatnonzero(mask).astype(np.int32) for name, mask in masks.items()}

    def fill_missing(self, features: Matrix) -> Matrix:
        """Replace NaN by the column's median, or by 0 in an indicator. The result may be `features` itself.

        Datasets of experiments and models of format 1 need these values.
        """
        values = features.data if sparse.issparse(features) else features
        if not values.size or not np.isnan(values.min()):
            return features
        column_fills = [
            0 if name in self.categories else self.medians.get(name, np.nan) for name in self.feature_columns
        ]
        is_missing = np.isnan(values)
        feature_indices = (
            features.indices[is_missing] if sparse.issparse(features) else is_missing.nonzero()[1]
        )
        fills = np.repeat(column_fills, self.feature_counts)[feature_indices]
        if np.isnan(fills).any():
            name = self.feature_names[feature_indices[np.isnan(fills).argmax()]]
            raise InputError(
                f"column {format_value(name)} has missing values (NaN), and no median to impute them with. "
                "Fill them in or remove the rows."
            )
        filled = features.copy()
        if sparse.issparse(filled):
            filled.data[is_missing] = fills
            filled.eliminate_zeros()
        else:
            filled[is_missing] = fills
        return filled

    def _read_numeric_parts(self, table: RawTable) -> list[tuple[list[str], Matrix]]:
        """Return the names and values of the numeric features in the table's matrix, then in its frame."""
        matrix_names = set(table.matrix_names)
        numeric_names = [
            name for name in self.feature_columns if name not in self.categories and name not in self.ordinals
        ]
        parts = []
        if names := [name for name in numeric_names if name in matrix_names]:
            parts.append((names, table.select_matrix_columns(names)))
        if names := [name for name in numeric_names if name not in matrix_names]:
            parts.append((names, _to_contiguous_array(self._parse_numeric_columns(table, names))))
        return parts

    def _parse_numeric_columns(self, table: RawTable, names: list[str]) -> pd.DataFrame:
        """Select these columns of the frame, and parse those that are text."""
        frame = table.frame if names == list(table.frame.columns) else table.frame[names]
        parsed = {}
        for name, dtype in zip(names, frame.dtypes, strict=True):
            if not is_numeric_dtype(dtype):
                number_format = self.number_formats.get(name, "")
                decimal_separator = number_format[:1] or table.decimal_separator
                parsed[name] = parse_numbers(frame[name], decimal_separator, number_format[1:]).values
        if not parsed:
            return frame
        return pd.concat([frame.drop(columns=list(parsed)), pd.DataFrame(parsed, frame.index)], axis=1)[names]


def _to_contiguous_array(frame: pd.DataFrame) -> np.ndarray:
    """Return numeric columns as a C-contiguous array without infinities, without a copy where possible."""
    first_rows = to_float_array(frame.iloc[:2])
    if first_rows.flags.c_contiguous and np.shares_memory(first_rows, frame.iloc[:2, 0]):
        values = to_float_array(frame)
        if not has_infinity(values):
            return values
    values = np.empty(frame.shape, first_rows.dtype)
    chunk_size = max(_MIN_ROWS_PER_CHUNK, _CELLS_PER_CHUNK // frame.shape[1])
    for start in range(0, len(frame), chunk_size):
        chunk = values[start : start + chunk_size]
        chunk[:] = to_float_array(frame.iloc[start : start + chunk_size])
        if (is_infinite := np.isinf(chunk)).any():
            row, column = np.argwhere(is_infinite)[0]
            location = format_cell_location(frame.iloc[:, column], start + row)
            raise InputError(f"{location} is infinite. Correct the cell.")
    return values


def _assemble_sparse(blocks: list[_NumericBlock], cells: list[_Cells], shape: tuple[int, int]) -> Matrix:
    triplets = [(np.full(len(rows), value, np.float64), rows, columns) for rows, columns, value in cells]
    for block in blocks:
        entries = sparse.coo_array(block.values)
        triplets.append((entries.data, entries.row, block.feature_indices[entries.col]))
    values, rows, columns = map(np.concatenate, zip(*triplets, strict=True))
    return sparse.csr_array((values, (rows, columns)), shape)


def _assemble_dense(blocks: list[_NumericBlock], cells: list[_Cells], shape: tuple[int, int]) -> Matrix:
    features = np.zeros(shape)
    for feature_indices, values in blocks:
        features[:, feature_indices] = values.toarray() if sparse.issparse(values) else values
    for rows, columns, value in cells:
        features[rows, columns] = value
    return features
