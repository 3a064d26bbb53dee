"""The result of parsing: named columns from any source, before their types are inferred."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ensemble_cli.errors import InputError
from ensemble_cli.io.columns import is_numeric_dtype, to_text_array
from ensemble_cli.messages import MessageLike
from ensemble_cli.text import format_value, suggest_choice

Matrix = Any  # an ndarray or a scipy.sparse.csr_array, of floats

# Bounds the search for a similar name, and the length of the message, in a wide table.
MAX_SUGGESTED_COLUMNS = 200


@dataclass(frozen=True, eq=False)
class RawTable:
    """Parsed columns, with what their source declares about them.

    Attributes
    ----------
    frame : pandas.DataFrame
        Indexed by the line or row numbers that messages show. A column has a categorical dtype only if the
        source declares it categorical.
    notes : list of str or Message
        What the reader skipped or assumed.
    has_header : bool
        Whether the column names come from the source.
    decimal_separator : {".", ","} or None
        None if the file does not determine it.
    label_column : str or None
        The column that the source declares as the ground truth.
    label_problem : str or None
        Why the source's ground truth is not a column, if it has one that cannot be used.
    id_columns : tuple of str
        The columns that the source declares as row identifiers.
    annotation_columns : tuple of str
        The columns that the source stores apart from its features.
    dropped_columns : tuple of str
        The file's columns that were dropped before transposing.
    raw_text_reader : callable or None
        For a text file, reads the columns of `frame` at the given indices again, as strings.
    matrix : ndarray or csr_array of shape (n_rows, len(matrix_names)), or None
        Features to use without type inference. `frame` then annotates its rows.
    matrix_names : list of str
        The names of the columns of `matrix`.
    views : dict of str to RawTable
        With `ReadOptions.separate_views`, the tables of a file that holds several for the same rows.
    """

    frame: pd.DataFrame
    notes: list[MessageLike] = field(default_factory=list)
    has_header: bool = True
    decimal_separator: str | None = "."
    label_column: str | None = None
    label_problem: str | None = None
    id_columns: tuple[str, ...] = ()
    annotation_columns: tuple[str, ...] = ()
    dropped_columns: tuple[str, ...] = ()
    raw_text_reader: Callable[[list[int]], pd.DataFrame] | None = None
    matrix: Matrix | None = None
    matrix_names: list[str] = field(default_factory=list)
    views: dict[str, RawTable] = field(default_factory=dict)

    @cached_property
    def column_names(self) -> list[str]:
        """The names of all columns: those of `matrix`, then the others of `frame`."""
        return list(dict.fromkeys([*self.matrix_names, *self.frame.columns]))

    def resolve_column(self, column: str | int) -> str:
        """Return the name of `column`: a name in any letter case, a 0-based int, or a 1-based string."""
        names = self.column_names
        query = " ".join(str(column).split())
        matches = [query] if query in names else [name for name in names if name.lower() == query.lower()]
        if len(matches) > 1 or (matches and f"{matches[0]} (2)" in names):
            raise InputError(
                f"several columns are named {format_value(query)}. Rename them, or give a column number."
            )
        if matches:
            return matches[0]
        first_number = 1 if isinstance(column, str) else 0
        if re.fullmatch(r"[0-9]{1,9}", query) and 0 <= int(query) - first_number < len(names):
            return names[int(query) - first_number]
        if self.has_header:
            advice = suggest_choice(query, names[:MAX_SUGGESTED_COLUMNS])
        else:
            last_number = first_number + len(names) - 1
            advice = f"The columns have no names: give a number from {first_number} to {last_number}."
        raise InputError(f"there is no column {format_value(query)}. {advice}")

    def read_raw_columns(self, names: list[str]) -> pd.DataFrame:
        """Return columns of `frame` with a text file's numbers and dates unparsed, so 007 stays "007"."""
        columns = self.frame[names]
        parsed_names = [
            name for name, dtype in columns.dtypes.items() if is_numeric_dtype(dtype) or dtype.kind == "M"
        ]
        if self.raw_text_reader and parsed_names:
            indices = self.frame.columns.get_indexer(parsed_names).tolist()
            columns[parsed_names] = self.raw_text_reader(indices)
        return columns

    def build_id_frame(self, names: list[str]) -> pd.DataFrame | None:
        """Return these columns as strings with a default index, or None if `names` is empty."""
        if not names:
            return None
        columns = {name: to_text_array(column) for name, column in self.read_raw_columns(names).items()}
        return pd.DataFrame(columns, dtype=object)

    def select_matrix_columns(self, names: list[str]) -> Matrix:
        """Return columns of `matrix`, without a copy if `names` is all of them."""
        assert self.matrix is not None
        if names == self.matrix_names:
            return self.matrix
        return self.matrix[:, pd.Index(self.matrix_names).get_indexer(names)]

    def mark_id_columns(self, names: Sequence[str]) -> RawTable:
        """Declare as ids the columns that are named like another file's id columns, whatever their values."""
        id_names = {name.casefold() for name in names if not re.fullmatch(r"column \d+", name)}
        matches = [name for name in self.frame if name.casefold() in id_names]
        return replace(self, id_columns=(*self.id_columns, *matches))

    def copy_to_frame(self, names: list[str]) -> RawTable:
        """Return a table whose `frame` has these columns, copied from `matrix` where necessary."""
        absent_names = [name for name in dict.fromkeys(names) if name not in self.frame.columns]
        if not absent_names:
            return self
        values = self.select_matrix_columns(absent_names)
        if sparse.issparse(values):
            values = values.toarray()
        copied_columns = pd.DataFrame(values, self.frame.index, absent_names)
        return replace(self, frame=pd.concat([self.frame, copied_columns], axis=1))

    def rename_columns(self, renaming: dict[str, str]) -> RawTable:
        """Rename columns. Any other column that has one of the new names gets the suffix " (2)"."""
        reserved_names = set(renaming.values())
        new_names = {
            name: renaming.get(name, f"{name} (2)" if name in reserved_names else name)
            for name in self.column_names
        }
        return replace(
            self,
            frame=self.frame.set_axis([new_names[name] for name in self.frame.columns], axis=1),
            matrix_names=[new_names[name] for name in self.matrix_names],
            id_columns=tuple(new_names[name] for name in self.id_columns),
        )


def build_row_index(n_rows: int) -> pd.RangeIndex:
    """Build the index of a binary file's rows, which messages number from 1."""
    return pd.RangeIndex(1, n_rows + 1, name="row")


def validate_matrix(data: Any, index_base: int = 0, first_row: int = 0) -> Matrix:
    """Return a 2-D array or sparse matrix as floats, dense or CSR, without a copy where possible.

    NaN is a missing value, and an infinity is an error. Messages number rows and columns from `index_base`.
    `first_row` is the index of the first row, if `data` is a batch of a larger matrix.
    """
    try:
        if data.dtype.kind in "cmM":
            raise TypeError(f"its dtype is {data.dtype}")
        if data.dtype not in (np.float32, np.float64):
            data = data.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"an array must contain real numbers ({error}). Use a DataFrame for text columns."
        ) from error
    if sparse.issparse(data):
        data = _to_canonical_csr(data)
    values = data.data if sparse.issparse(data) else data
    if has_infinity(values):
        flat_index = int(np.isinf(values).argmax())
        if sparse.issparse(data):
            row, column = (coordinates[flat_index] for coordinates in data.tocoo().coords)
        else:
            row, column = divmod(flat_index, data.shape[1])
        raise InputError(
            f"row {first_row + row + index_base}, column {column + index_base} is {values.flat[flat_index]}. "
            "A matrix must contain finite numbers, or NaN for a missing value."
        )
    return data


def has_infinity(values: np.ndarray) -> bool:
    """Return whether an array of floats, which may hold NaN, has an infinite value. It allocates nothing."""
    return bool(np.isinf([ufunc.reduce(values, axis=None, initial=0) for ufunc in (np.fmin, np.fmax)]).any())


def _to_canonical_csr(matrix: Any) -> sparse.csr_array:
    """Convert to CSR with sorted indices and no duplicate entries, leaving `matrix` unchanged."""
    if matrix.format in ("csr", "csc", "bsr"):
        matrix.check_format()  # SciPy does not check indices when it uses them, and crashes on invalid ones
    matrix = sparse.csr_array(matrix)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


@contextmanager
def prefix_errors_with_path(path: str | Path) -> Iterator[None]:
    """Prefix an InputError that leaves the block with `path`, and convert an OSError to such an error."""
    try:
        yield
    except InputError as error:
        error.add_prefix(f"{path}: ")
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}.") from error
