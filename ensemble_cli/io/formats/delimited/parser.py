"""Parsing of the data rows of delimited text, in parallel chunks so that the numbers are stored only once."""

import io
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ensemble_cli.errors import InputError
from ensemble_cli.io.cells import MISSING_MARKERS, is_text_token, parse_number
from ensemble_cli.io.columns import iter_numeric_blocks
from ensemble_cli.io.formats.delimited.records import MAX_SAMPLE_COLUMNS, DelimitedText
from ensemble_cli.io.limits import validate_shape
from ensemble_cli.numerics.threads import map_in_threads

# Empirical. The number of characters that one call of `pandas.read_csv` parses.
CHUNK_SIZE = 1_500_000
# Each chunk has a fixed cost per column, so a wide table gets larger chunks.
_MIN_CHARACTERS_PER_COLUMN = 2000
# The rows from which text columns are predicted. A column that is missed costs a second pass.
_N_TYPE_SAMPLE_ROWS = 3
# Counting stops after this many cells that determine the decimal separator.
_MAX_DECIMAL_VOTES = 200


class _Chunk(NamedTuple):
    """Consecutive whole records."""

    span: slice  # into `DelimitedText.content`
    line_numbers: np.ndarray  # the first line of each record
    empty_lines: dict[int, bool]  # for each record without content, whether it has all its separators


class _LineScan(NamedTuple):
    """The result of the vectorized scan of a chunk."""

    n_lines: int
    is_regular: bool  # whether each line is one non-empty record of the expected width


class ChunkedParser:
    """A parser of the records of `text` from character `offset` on.

    Its frames are indexed by line number, and their columns are named by index. Empty records are skipped.
    With `keep_empty_rows`, those that have all their separators are rows of missing values, unless last.

    Attributes
    ----------
    line_numbers : pandas.Index
        The first line of each row.
    skipped_lines : list of int
        The empty lines that were skipped before the last row.
    """

    def __init__(self, text: DelimitedText, offset: int, *, keep_empty_rows: bool) -> None:
        self._text = text
        self._chunks = list(_split_chunks(text, offset))
        self._sample_rows = text.select_full_rows(
            record for record in text.head if record.span.start >= offset
        )
        empty_lines = {line: is_full for chunk in self._chunks for line, is_full in chunk.empty_lines.items()}
        lines = np.concatenate([chunk.line_numbers for chunk in self._chunks])
        last_line = lines.max(initial=0, where=~np.isin(lines, list(empty_lines)))
        self.skipped_lines = [
            line
            for line, is_full in empty_lines.items()
            if line < last_line and not (keep_empty_rows and is_full)
        ]
        is_row = (lines <= last_line) & ~np.isin(lines, self.skipped_lines)
        self.line_numbers = pd.Index(lines[is_row], name=text.line_noun)

    def parse_table(
        self, decimal: str | None, file_separator: str, fitted_decimal: str | None
    ) -> tuple[pd.DataFrame, str | None]:
        """Parse all rows, and determine the decimal separator.

        Parameters
        ----------
        decimal : {".", ","} or None
            The decimal separator that the user gave.
        file_separator : str
            The separator of cells in the user's file, before any transposition.
        fitted_decimal : {".", ","} or None
            The decimal separator of the fitted table, if these are new rows.

        Returns
        -------
        frame : pandas.DataFrame
            Floats in the columns of plain numbers, and the raw text in the others.
        decimal : {".", ","} or None
            None if it is neither given, nor evident from a cell, nor implied by `file_separator`.
        """
        sample_cells = (cell for row in self._sample_rows for cell in row[:MAX_SAMPLE_COLUMNS])
        decimal = decimal or _detect_decimal_separator(sample_cells)
        if decimal is None and file_separator == ",":
            decimal = "."
        if decimal:
            return self._parse_columns(decimal), decimal

        conventional_decimal = "," if file_separator == ";" else "."
        assumed_decimal = fitted_decimal or conventional_decimal
        frame = self._parse_columns(assumed_decimal)
        # Evidence beyond the sample is in the columns that did not parse as numbers.
        text_columns = frame.select_dtypes(object)
        text_cells = (cell for _, column in text_columns.items() for cell in column.unique())
        if decimal := _detect_decimal_separator(text_cells):
            return frame if decimal == assumed_decimal else self._parse_columns(decimal), decimal
        numeric_indices = [index for index in frame.columns if index not in text_columns.columns]
        is_confirmed = fitted_decimal == conventional_decimal or any(
            (np.floor(block) < block).any() for _, block in iter_numeric_blocks(frame, numeric_indices)
        )
        return frame, assumed_decimal if is_confirmed else None

    def read_raw_text(self, column_indices: list[int]) -> pd.DataFrame:
        """Return these columns as unparsed strings."""
        parts = self._map_chunks(lambda part, _: part, usecols=column_indices, dtype=object, na_filter=False)
        return pd.concat(parts).set_axis(self.line_numbers)[column_indices]

    def _parse_columns(self, decimal: str) -> pd.DataFrame:
        """Return floats where a whole column is plain numbers, and the raw text elsewhere."""
        all_indices = range(self._text.n_columns)
        text_indices = [
            index
            for index in all_indices[:MAX_SAMPLE_COLUMNS]
            if any(is_text_token(row[index]) for row in self._sample_rows[:_N_TYPE_SAMPLE_ROWS])
        ]
        numeric_indices = sorted(set(all_indices) - set(text_indices))
        late_text_indices: set[int] = set()  # numeric in the sample, but not in some chunk
        numbers = np.empty((len(self.line_numbers), len(numeric_indices)))

        def store_numbers(part: pd.DataFrame, rows: slice) -> pd.DataFrame:
            """Copy a chunk's numeric columns into `numbers`, and return its text columns."""
            unparsed = [
                index
                for index, dtype in enumerate(part.dtypes)
                if dtype.kind not in "iuf" and index not in text_indices
            ]
            late_text_indices.update(unparsed)
            block = part.drop(columns=text_indices + unparsed) if text_indices or unparsed else part
            numbers[rows, np.searchsorted(numeric_indices, block.columns) if unparsed else slice(None)] = (
                block
            )
            return part[text_indices]

        # NA may be a name, so text columns get no markers. Markers per column are slow for a wide table,
        # whose text columns are read again below if a marker matched.
        na_values: Any = MISSING_MARKERS
        if text_indices and len(all_indices) <= MAX_SAMPLE_COLUMNS:
            na_values = {index: [] if index in text_indices else MISSING_MARKERS for index in all_indices}
        dtypes = dict.fromkeys(text_indices, object) or None
        text_frame = pd.concat(
            self._map_chunks(store_numbers, decimal=decimal, na_values=na_values, dtype=dtypes)
        )
        numeric_frame = pd.DataFrame(numbers, self.line_numbers, numeric_indices, copy=False)
        if not (text_indices or late_text_indices):
            return numeric_frame
        if late_text_indices or text_frame.isna().any(axis=None):
            text_frame = self.read_raw_text([*text_indices, *late_text_indices])
        parts = numeric_frame.drop(columns=list(late_text_indices)), text_frame.set_axis(self.line_numbers)
        return pd.concat([part for part in parts if part.shape[1]], axis=1)[list(all_indices)]

    def _map_chunks(
        self, process: Callable[[pd.DataFrame, slice], pd.DataFrame], **read_csv_options: Any
    ) -> list[pd.DataFrame]:
        """Parse the chunks in threads, and return `process(frame, slice of its rows)` for each."""

        def parse_chunk(chunk: _Chunk) -> pd.DataFrame:
            data = self._text.content[chunk.span].encode()
            rows = slice(*self.line_numbers.searchsorted([chunk.line_numbers[0], chunk.line_numbers[-1] + 1]))
            skipped_records = None
            if chunk.empty_lines:
                skipped_records = np.flatnonzero(~np.isin(chunk.line_numbers, self.line_numbers[rows]))
            part = pd.read_csv(
                io.BytesIO(data),
                sep=self._text.separator,
                names=range(self._text.n_columns),
                index_col=False,
                skiprows=skipped_records,
                skipinitialspace=b" " in data,  # this option costs a quarter of the parsing time
                skip_blank_lines=False,
                keep_default_na=False,
                low_memory=False,
                **read_csv_options,
            )
            if len(part) != rows.stop - rows.start:
                raise pd.errors.ParserError("the boundaries of its rows are ambiguous")
            return process(part, rows)

        try:
            return map_in_threads(parse_chunk, self._chunks)
        except (pd.errors.ParserError, OverflowError) as error:
            raise InputError(
                f"it cannot be parsed ({str(error).strip()}). Check its quotes, or save it again."
            ) from error


def _split_chunks(text: DelimitedText, offset: int) -> Iterator[_Chunk]:
    """Split at record boundaries. Only a chunk with an irregular line takes the slow path of `csv.reader`."""
    # After freeing a block this large, glibc reuses one chunk's memory for the next: a quarter less time.
    np.empty(20 * CHUNK_SIZE, np.uint8)
    content = text.content
    chunk_size = max(CHUNK_SIZE, _MIN_CHARACTERS_PER_COLUMN * text.n_columns)
    boundaries = [offset]
    while boundaries[-1] < len(content):
        boundaries.append(content.find("\n", boundaries[-1] + chunk_size) + 1 or len(content))
    scans = map_in_threads(lambda span: _scan_lines(text, content[slice(*span)]), pairwise(boundaries))
    line_counts = [scan.n_lines for scan in scans]
    validate_shape(sum(line_counts), text.n_columns)
    first_lines = np.cumsum([content.count("\n", 0, offset) + 1, *line_counts]).tolist()
    index_by_boundary = {boundary: index for index, boundary in enumerate(boundaries)}

    index = 0
    while index < len(scans):
        if scans[index].is_regular:
            span = slice(boundaries[index], boundaries[index + 1])
            chunk = _Chunk(span, np.arange(first_lines[index], first_lines[index + 1]), {})
        else:
            chunk = _read_irregular_chunk(text, boundaries[index], first_lines[index], index_by_boundary)
        yield chunk
        index = index_by_boundary[chunk.span.stop]


def _read_irregular_chunk(
    text: DelimitedText, offset: int, first_line_number: int, boundaries: Container[int]
) -> _Chunk:
    """Validate records from `offset` to the next of `boundaries` that is not inside a quoted cell."""
    line_numbers = []
    empty_lines = {}
    for record in text.iter_validated_records(offset, first_line_number):
        line_numbers.append(record.line_number)
        # In a single column, "" is a missing value, unlike a blank line.
        is_single_cell = text.n_columns == len(record.cells) == 1
        record_text = text.content[record.span] if is_single_cell else "".join(record.cells)
        if not record_text.strip():
            empty_lines[record.line_number] = len(record.cells) == text.n_columns > 1
        if record.span.stop in boundaries:
            break
    return _Chunk(slice(offset, record.span.stop), np.array(line_numbers), empty_lines)


def _scan_lines(text: DelimitedText, chunk_content: str) -> _LineScan:
    """Count the lines of a chunk, and check their separators and quotes with array operations."""
    data = np.frombuffer(chunk_content.encode(), np.int8)
    line_starts = np.append(0, np.flatnonzero(data[:-1] == ord("\n")) + 1)
    is_separator = data == ord(text.separator)
    # In ASCII, all whitespace precedes the quote. The first characters of the lines usually decide.
    has_content = (data[line_starts] > ord('"')) & ~is_separator[line_starts]
    if not has_content.all():
        has_content = np.logical_or.reduceat((data > ord('"')) & ~is_separator, line_starts)
    if '"' in chunk_content:
        is_quote = data == ord('"')
        is_quoted = np.logical_xor.accumulate(is_quote)
        if is_quoted[line_starts - 1].any() or _has_literal_quote(data, is_quote & is_quoted, text.separator):
            return _LineScan(len(line_starts), is_regular=False)
        is_separator &= ~is_quoted
    # Sums in a narrow dtype are faster. The comparison with the total detects an overflow.
    counts = np.add.reduceat(
        is_separator.view(np.uint8), line_starts, dtype=np.min_scalar_type(text.n_columns)
    )
    has_equal_widths = (counts == text.n_columns - 1).all() and counts.sum() == np.count_nonzero(is_separator)
    return _LineScan(len(line_starts), bool(has_equal_widths and has_content.all()))


def _has_literal_quote(data: np.ndarray, is_opening_quote: np.ndarray, separator: str) -> bool:
    """Return whether a quote opens inside a cell, as in `5" disk`, where it does not hide any separator."""
    offsets = np.flatnonzero(is_opening_quote[1:])  # of the preceding characters
    previous = data[offsets]
    offsets = offsets[(previous != ord(separator)) & (previous != ord("\n")) & (previous != ord('"'))]
    return not ((data[offsets] == ord(" ")) & (data[offsets - 1] == ord(separator))).all()


def _detect_decimal_separator(cells: Iterable[str]) -> str | None:
    """Take a majority vote of the cells that parse with only one separator: `1.5` does, `1.500` does not."""
    votes: Counter[str] = Counter()
    for cell in cells:
        if ("." in cell or "," in cell) and not cell[0].isalpha():
            valid_separators = [decimal for decimal in ".," if parse_number(cell, decimal) is not None]
            if len(valid_separators) == 1:
                votes.update(valid_separators)
            if votes.total() > _MAX_DECIMAL_VOTES:
                break
    return max(".,", key=votes.__getitem__) if votes else None
