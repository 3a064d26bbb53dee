"""Detection of what is not data in a table that people laid out: further header rows, notes and totals."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby

import numpy as np
import pandas as pd

from ensemble_cli.io.cells import MISSING_MARKERS, is_text_token
from ensemble_cli.io.formats.delimited.header import estimate_unseen_probability, to_pattern, to_shape
from ensemble_cli.io.formats.delimited.records import MAX_SAMPLE_COLUMNS
from ensemble_cli.io.formats.delimited.summary_rows import find_summary_rows
from ensemble_cli.io.quantities import infer_unit, parse_any_quantity, parse_quantity

# Bounds the cells from which the form of a column's values is learnt.
_MAX_SAMPLE_ROWS = 300
# Empirical. The most lines of notes below a table.
_MAX_FOOTNOTE_ROWS = 50
# Empirical. Below the table, text of an unseen shape is a note if new shapes are less probable than this.
_FOOTNOTE_SIGNIFICANCE_LEVEL = 0.25
# The columns that are searched for summary rows. A long table has fewer, down to the minimum.
_MAX_SUMMARY_COLUMNS = 20
_MIN_SUMMARY_COLUMNS = 3
_MAX_SUMMARY_CELLS = 10_000
# In a longer table one column is searched, since a total of so many rows is never a coincidence.
_MAX_MULTI_COLUMN_ROWS = 200_000
# Numbers that are text, such as `$5`, are slow to parse. A longer table uses them only if it has no others.
_MAX_PARSED_TEXT_ROWS = 10_000


def find_side_columns(frame: pd.DataFrame, raw_names: Sequence[str]) -> list[int]:
    """Return the indices of the notes beside the table.

    These columns are mostly empty, and either an empty column separates them from the table, or they follow
    its last named column.
    """
    if all(raw_names) or frame.shape[1] > MAX_SAMPLE_COLUMNS:
        return []
    sample = frame.iloc[:: len(frame) // (10 * _MAX_SAMPLE_ROWS) + 1]
    filled_fractions = [_is_filled(column.to_numpy()).mean() for _, column in sample.items()]
    is_sparse = [fraction < 1 / 2 for fraction in filled_fractions]
    is_gap = [not (name or fraction) for name, fraction in zip(raw_names, filled_fractions, strict=True)]
    blocks = [list(indices) for _, indices in groupby(range(len(raw_names)), key=is_gap.__getitem__)]
    side_indices = {index for block in blocks if all(is_sparse[each] for each in block) for index in block}
    if any(raw_names):
        last_index = max(index for index, name in enumerate(raw_names) if name or not is_sparse[index])
        side_indices.update(range(last_index + 1, len(raw_names)))
    # Without a filled block, the table itself is sparse. A sparse column between two blocks is a part of it.
    table_indices = [index for index in range(len(raw_names)) if index not in side_indices]
    if all(is_sparse):
        return []
    return sorted(index for index in side_indices if not table_indices[0] < index < table_indices[-1])


def find_side_note_lines(frame: pd.DataFrame, side_indices: list[int]) -> list[int]:
    """Return the lines that have cells only beside the table."""
    rows = np.flatnonzero(np.any([_is_filled(frame[index].to_numpy()) for index in side_indices], axis=0))
    for index in frame.columns.difference(side_indices):
        rows = rows[~_is_filled(frame[index].to_numpy()[rows])]
    return frame.index[rows].tolist()


def _is_filled(cells: np.ndarray) -> np.ndarray:
    return np.asarray(~np.isnan(cells) if cells.dtype.kind == "f" else cells != "")


class _Column:
    """A column of the frame, with the form of its values in `sample_rows`."""

    def __init__(self, cells: np.ndarray, sample_rows: np.ndarray) -> None:
        self.cells = cells
        self.is_text = cells.dtype.kind != "f"
        texts = map(str.strip, cells[sample_rows]) if self.is_text else []
        self.texts = [text for text in texts if text not in MISSING_MARKERS]

    @cached_property
    def unit(self) -> str:
        """The unit of the values, as `infer_unit` returns it."""
        return infer_unit(self.texts)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether most values are numbers, perhaps with a unit."""
        n_numbers = sum(parse_any_quantity(text, self.unit) is not None for text in self.texts)
        return not self.is_text or 2 * n_numbers > len(self.texts)

    @cached_property
    def shape_counts(self) -> Counter[str]:
        """The number of values of each shape."""
        return Counter(map(to_shape, self.texts))

    @cached_property
    def pattern_counts(self) -> Counter[str]:
        """The number of values of each pattern."""
        return Counter(map(to_pattern, self.texts))

    def get_text(self, row: int) -> str:
        """Return the cell of `row` if it is text that is not a number, and otherwise ""."""
        text: str = self.cells[row].strip() if self.is_text else ""
        return text if is_text_token(text) and parse_any_quantity(text, self.unit) is None else ""

    def parse_values(self, decimal_separator: str) -> np.ndarray:
        """Return the cells as floats, with NaN for any that is not a number."""
        if not self.is_text:
            return self.cells
        codes, texts = pd.factorize(self.cells)
        separators = sorted(".,", key=lambda separator: separator != decimal_separator)
        best_separator = min(
            separators,
            key=lambda each: [parse_quantity(text, self.unit, each) for text in self.texts].count(None),
        )
        numbers = [parse_quantity(text.strip(), self.unit, best_separator) for text in texts]
        return np.array(numbers, np.float64)[codes]


def _build_columns(frame: pd.DataFrame, is_data: np.ndarray) -> list[_Column]:
    rows = np.flatnonzero(is_data)
    sample_rows = rows[:: len(rows) // _MAX_SAMPLE_ROWS + 1]
    return [
        _Column(column.to_numpy(), sample_rows) for _, column in frame.iloc[:, :MAX_SAMPLE_COLUMNS].items()
    ]


def find_repeated_header_lines(frame: pd.DataFrame, header: Sequence[str]) -> list[int]:
    """Return the lines that repeat `header`, as in concatenated files."""
    named_indices = [index for index, name in enumerate(header[:MAX_SAMPLE_COLUMNS]) if is_text_token(name)]
    if len(named_indices) < 2 or any(frame.dtypes.iloc[index].kind == "f" for index in named_indices):
        return []
    rows = np.arange(len(frame))
    for index in reversed(named_indices):  # the first name may have a byte-order mark
        if index or len(named_indices) == 2:
            rows = rows[frame.iloc[:, index].to_numpy()[rows] == header[index]]
    # Among answers such as yes and no, a row can equal a header that is itself an answer.
    is_ordinary = len(rows) and (frame.iloc[:, named_indices[-1]] == header[named_indices[-1]]).sum() > len(
        rows
    )
    return [] if is_ordinary else frame.index[rows].tolist()


def find_note_lines(frame: pd.DataFrame, empty_lines: Sequence[int]) -> list[int]:
    """Return the lines of footnotes and section headings: nearly empty rows of text unlike their columns."""
    if frame.shape[1] < 2:
        return []
    cells = [column.to_numpy() for _, column in frame.iloc[:, :MAX_SAMPLE_COLUMNS].items()]
    # The final rows that are at least half empty, and all rows with only their first cell.
    is_sparse = 2 * sum(_is_filled(column[-_MAX_FOOTNOTE_ROWS:]).astype(int) for column in cells) <= len(
        cells
    )
    n_final_rows = int(np.cumprod(np.flip(is_sparse)).sum())
    final_rows = np.arange(len(frame) - n_final_rows, len(frame))
    heading_rows = np.arange(len(frame) - n_final_rows) if cells[0].dtype.kind != "f" else np.arange(0)
    for column in sorted(cells[1:], key=lambda column: column.dtype.kind != "f"):
        heading_rows = heading_rows[~_is_filled(column[heading_rows])]
    is_data = np.ones(len(frame), bool)
    is_data[final_rows] = is_data[heading_rows] = False
    if is_data.all() or not is_data.any():
        return []

    columns = _build_columns(frame, is_data)
    rows = [row for row in heading_rows.tolist() if _is_heading(columns[0], row)]
    is_below_note = False
    for row in final_rows.tolist():
        is_detached = frame.index[row] - 1 in empty_lines[-_MAX_FOOTNOTE_ROWS:]
        if is_below_note := _is_footnote(columns, row, is_detached=is_detached or is_below_note):
            rows.append(row)
    return frame.index[rows].tolist()


def _is_heading(column: _Column, row: int) -> bool:
    """Return whether the cell is text among numbers, or among codes of one shape such as `S12`."""
    if not (text := column.get_text(row)):
        return False
    shapes = column.shape_counts
    return column.is_numeric or (
        len(shapes) == 1 and to_shape(text) not in shapes and "0" in next(iter(shapes))
    )


def _is_footnote(columns: list[_Column], row: int, *, is_detached: bool) -> bool:
    """Return whether the row starts with text unlike its column. Less evidence is needed if `is_detached`."""
    filled_columns = [column for column in columns if _is_filled(column.cells[row : row + 1])[0]]
    if not filled_columns:
        return False
    first = filled_columns[0]
    text = first.get_text(row)
    if not text or to_pattern(text) in first.pattern_counts:
        return False
    if is_detached:
        return True
    if any(not column.get_text(row) for column in filled_columns):  # it has a number
        return False
    if any(column.is_numeric for column in filled_columns):
        return True
    # Free text, such as a comment in the last column, has no typical shape.
    return (
        first is columns[0]
        and to_shape(text) not in first.shape_counts
        and estimate_unseen_probability(first.shape_counts) < _FOOTNOTE_SIGNIFICANCE_LEVEL
    )


def find_summary_lines(frame: pd.DataFrame, decimal_separator: str | None) -> list[int]:
    """Return the lines whose numbers are totals or other statistics of other rows."""
    columns = _build_columns(frame, np.ones(len(frame), bool))
    numeric_columns = [column for column in columns if not column.is_text]
    n_columns = int(np.clip(_MAX_SUMMARY_CELLS // len(frame), _MIN_SUMMARY_COLUMNS, _MAX_SUMMARY_COLUMNS))
    if len(frame) > _MAX_MULTI_COLUMN_ROWS:
        n_columns = 1
    if len(numeric_columns) < n_columns and (len(frame) <= _MAX_PARSED_TEXT_ROWS or not numeric_columns):
        numeric_columns = [column for column in columns if column.is_numeric]
    # A total leaves ids and years empty, so the columns that are filled at both ends come first.
    numeric_columns.sort(key=lambda column: not _is_filled(column.cells[[0, -1]]).all())
    values = [column.parse_values(decimal_separator or ".") for column in numeric_columns[:n_columns]]

    def get_label(row: int) -> str:
        for column in columns:
            text = column.get_text(row)
            if text and column.pattern_counts[to_pattern(text)] <= 1:
                return re.sub(r"\s+", " ", text)
        return ""

    return frame.index[find_summary_rows(np.transpose(values), get_label) if values else []].tolist()
