"""Documents as plain text. A wide table continues below, with its row names and reference column repeated."""

import shutil
import sys
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence

from ensemble_cli.reports.escaping import escape_control_characters
from ensemble_cli.reports.tables.table import Cell, Document, Table, split_to_fit

# The line length of text that does not go to a terminal.
FILE_WIDTH = 120
# The emphasis of a value, by `Cell.rank`. All have the same width, so that digits align.
_RANK_TEMPLATES = {0: " {} ", 1: "[{}]", 2: "({})"}
_COLUMN_SEPARATOR = "  "


def render_text(documents: list[Document], width: int | None = None) -> str:
    """Render `documents` in lines of `width` characters, by default the terminal's."""
    if width is None:
        width = shutil.get_terminal_size((FILE_WIDTH, 0)).columns if sys.stdout.isatty() else FILE_WIDTH
    return "\n\n".join(block for document in documents for block in _iter_blocks(document, width)) + "\n"


def _iter_blocks(document: Document, width: int) -> Iterator[str]:
    """Yield the heading of `document`, and then each table. A repeated note is printed only once."""
    title = escape_control_characters(document.title)
    yield f"{title}\n{'=' * _measure_width(title)}\n{_wrap_paragraph(document.introduction, width)}"
    printed_notes: set[str] = set()
    for table in map(Table.flatten_groups, document.tables):
        lines = [escape_control_characters(table.title)]
        notes = table.notes
        if table.has_ranked_cells:
            notes = [f"[Best] and (second best) in each {table.rank_axis}.", *notes]
        if table.rows:
            lines += _iter_table_lines(table, width)
            notes = [note for note in notes if note not in printed_notes]
        printed_notes.update(notes)
        yield "\n".join(lines + [_wrap_paragraph(note, width) for note in notes])


def _iter_table_lines(table: Table, width: int) -> Iterator[str]:
    """Yield the header, rows and footer of each group of columns that fits `width`."""
    name_heading, *headings = map(escape_control_characters, table.header)
    name_column = _pad_to_equal_width([name_heading, *map(escape_control_characters, table.row_names)])
    columns = [_format_column(heading, cells) for heading, cells in zip(headings, table.columns, strict=True)]
    column_widths = [_measure_width(column[0] + _COLUMN_SEPARATOR) for column in columns]
    available_width = width - _measure_width(name_column[0])
    for indices in split_to_fit(column_widths, available_width, table.reference_column):
        rows = zip(name_column, *(columns[index] for index in indices), strict=True)
        header_line, *row_lines = map(_COLUMN_SEPARATOR.join, rows)
        rule = "-" * _measure_width(header_line)
        if table.footer:
            row_lines.insert(len(table.rows), rule)
        yield from (line.rstrip() for line in ["", header_line, rule, *row_lines])
    yield ""


def _format_column(heading: str, cells: Sequence[Cell]) -> list[str]:
    """Format the heading and the cells at one width, with the last digits of the values aligned."""
    values = [_RANK_TEMPLATES[cell.rank].format(escape_control_characters(cell.text)) for cell in cells]
    aligned_values = _pad_to_equal_width(values, align_right=True)
    texts = [value + _format_annotations(cell) for value, cell in zip(aligned_values, cells, strict=True)]
    return _pad_to_equal_width([" " + heading, *texts])


def _format_annotations(cell: Cell) -> str:
    """Join the standard deviation, the marker and the note of `cell`."""
    return " ".join(filter(None, (f"±{cell.std}" if cell.std else "", cell.marker, cell.note)))


def _pad_to_equal_width(texts: list[str], *, align_right: bool = False) -> list[str]:
    widths = [_measure_width(text) for text in texts]
    max_width = max(widths)
    paddings = [" " * (max_width - width) for width in widths]
    return [
        padding + text if align_right else text + padding
        for text, padding in zip(texts, paddings, strict=True)
    ]


def _measure_width(text: str) -> int:
    """Return the number of terminal columns of `text`. A wide East Asian character takes two."""
    if text.isascii():
        return len(text)
    return len(text) + sum(unicodedata.east_asian_width(character) in ("W", "F") for character in text)


def _wrap_paragraph(text: str, width: int) -> str:
    return textwrap.fill(
        escape_control_characters(text), width, subsequent_indent="  ", break_on_hyphens=False
    )
