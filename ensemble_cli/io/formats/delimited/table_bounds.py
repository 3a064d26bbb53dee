"""Location of the table in delimited text: its preamble, its header and its first data row."""

from typing import NamedTuple

from ensemble_cli.errors import InputError
from ensemble_cli.io.cells import is_text_token, normalize_text
from ensemble_cli.io.formats.delimited.header import detect_header
from ensemble_cli.io.formats.delimited.records import MAX_SAMPLE_COLUMNS, DelimitedText, Record
from ensemble_cli.io.options import FittedSchema
from ensemble_cli.messages import IfAvailable, Parameter
from ensemble_cli.text import format_value

# Empirical. The number of records among which the header is searched for.
_MAX_HEADER_CANDIDATES = 30
# Empirical. The most lines that a title may have above a table of one column.
_MAX_SINGLE_COLUMN_TITLE_LINES = 5


class TableBounds(NamedTuple):
    """The parts of delimited text."""

    preamble: list[Record]  # titles and comments above the table
    header: list[str] | None  # one name per column
    data_offset: int  # the character at which the data may begin


def find_table_bounds(
    text: DelimitedText, has_header: bool | None, fitted_schema: FittedSchema | None = None
) -> TableBounds:
    """Locate the preamble, the header and the data. If `has_header` is None, detect it."""
    start = count_preamble_records(text, has_header)
    if fitted_schema and has_header is not False:
        header_index = _find_fitted_header(text.head, fitted_schema)
        if header_index is not None:
            start = header_index
            has_header = True
    preamble = text.head[:start]
    first, *records_below = text.head[start:]
    names = align_header(text, first, records_below)
    if names is not None and has_header is None:
        has_header = detect_header(names, text.select_full_rows(records_below))
        if fitted_schema and (has_header is None or not records_below):
            has_header = fitted_schema.has_header and bool(records_below)
        if has_header is None:
            raise _build_ambiguous_header_error(text, first)
    if names is None or not has_header:
        text.validate_width(first)
        return TableBounds(preamble, None, first.span.start if preamble else 0)
    if not records_below:
        raise InputError("it has a header and no rows of data.")
    return TableBounds(preamble, names, first.span.stop)


def _build_ambiguous_header_error(text: DelimitedText, record: Record) -> InputError:
    advice = IfAvailable(
        t"Give {Parameter('header', True)} or {Parameter('header', False)}, or use descriptive column names.",
        "Give the file a header with descriptive column names.",
    )
    return InputError(
        t"{text.line_noun} {record.line_number} ({format_value(', '.join(record.cells))}) could be a header "
        t"or data. {advice}"
    )


def _find_fitted_header(records: list[Record], fitted_schema: FittedSchema) -> int | None:
    """Return the index of the first record with most of the fitted names, or with all if they are numbers."""
    if not fitted_schema.has_header:
        return None
    names = {name.casefold() for name in fitted_schema.feature_columns}
    min_matches = len(names) // 2 + 1 if any(map(is_text_token, names)) else max(len(names), 1)
    for index, record in enumerate(records[:_MAX_HEADER_CANDIDATES]):
        if len(names & {normalize_text(cell).casefold() for cell in record.cells}) >= min_matches:
            return index
    return None


def count_preamble_records(text: DelimitedText, has_header: bool | None) -> int:
    """Count the records above the table: titles and comments, then short rows above an evident header."""
    records = text.head
    n_titles = next(
        (index for index, record in enumerate(records) if not _is_title(text, record, records[index + 1 :])),
        0,
    )
    if has_header is False:
        return n_titles
    max_filled = max(record.n_filled_cells for record in records if len(record.cells) == text.n_columns)
    # A header may lack the name of the index column, unless the table has three columns or fewer.
    min_filled = max(max_filled - 1, min(max_filled, 3))
    for index, record in enumerate(records[n_titles : n_titles + _MAX_HEADER_CANDIDATES], n_titles):
        names = align_header(text, record, records[index + 1 :])
        if names is not None and record.n_filled_cells >= min_filled:
            rows_above = text.select_full_rows(records[n_titles:index])
            rows_below = text.select_full_rows(records[index + 1 :])
            # A data row with missing values is short too, but it shares values with the rows below.
            if index > n_titles and not _has_common_value(rows_above, rows_below):
                return index if detect_header(names, rows_below) else n_titles
            break
        is_full = len(record.cells) == text.n_columns
        if is_full and not any(map(is_text_token, record.cells[:MAX_SAMPLE_COLUMNS])):
            break
    return n_titles


def _has_common_value(rows: list[list[str]], other_rows: list[list[str]]) -> bool:
    """Return whether some column has the same non-empty cell in `rows` and in `other_rows`."""
    return any(
        cell and cell == other_row[index]
        for row in rows
        for index, cell in enumerate(row)
        for other_row in other_rows
    )


def _is_title(text: DelimitedText, record: Record, records_below: list[Record]) -> bool:
    """Return whether `record` is Excel's `sep=` line, a comment, or a single cell of text above the table."""
    first_cell = record.cells[0]
    if first_cell.startswith("sep="):
        return True
    if first_cell.startswith("#") and (len(record.cells) != text.n_columns or text.n_columns == 1):
        return True
    if record.n_filled_cells > 1 or not is_text_token(first_cell):
        return False
    if text.n_columns == 1:
        return _is_single_column_title(text, record, records_below)
    if len(record.cells) == 1:
        return True
    # Text that is padded with separators could be a data row, unless the first column is numeric.
    return text.n_columns > 2 and not any(is_text_token(other.cells[0]) for other in records_below)


def _is_single_column_title(text: DelimitedText, record: Record, records_below: list[Record]) -> bool:
    """Return whether a blank line and an evident header follow. Otherwise `record` may name the column."""
    rows_after_blank = text.select_full_rows(
        other
        for distance, other in enumerate(records_below, 1)
        if other.line_number > record.line_number + distance
    )
    if len(rows_after_blank) <= max(1, len(records_below) - _MAX_SINGLE_COLUMN_TITLE_LINES):
        return False
    is_recurring = [record.cells[0]] in rows_after_blank
    return not is_recurring and bool(detect_header(rows_after_blank[0], rows_after_blank[1:]))


def align_header(text: DelimitedText, record: Record, records_below: list[Record]) -> list[str] | None:
    """Pad or trim a candidate header to one cell per column. Return None if it cannot be aligned."""
    n_absent = text.n_columns - len(record.cells)
    if n_absent <= 0:
        return None if any(record.cells[text.n_columns :]) else record.cells[: text.n_columns]
    rows = text.select_full_rows(records_below)
    if not any(any(row[-n_absent:]) for row in rows):  # the rows have trailing separators
        return record.cells + [""] * n_absent
    if n_absent == 1 and len({row[0] for row in rows}) == len(rows):  # R writes no name above row names
        return ["", *record.cells]
    return None
