"""Excel workbooks, read with openpyxl and then parsed as delimited text."""

import io
import re
import zipfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import iterparse

from ensemble_cli.errors import InputError
from ensemble_cli.io.cells import UNCALCULATED_MARKER, is_number
from ensemble_cli.io.columns import format_cell_location
from ensemble_cli.io.files import open_input_file
from ensemble_cli.io.formats.delimited.reader import parse_delimited
from ensemble_cli.io.formats.delimited.records import DelimitedText
from ensemble_cli.io.limits import validate_shape, validate_zip_size
from ensemble_cli.io.line_ranges import format_line_ranges
from ensemble_cli.io.options import ReadOptions
from ensemble_cli.io.raw_table import RawTable
from ensemble_cli.messages import IfAvailable, MessageLike, Parameter
from ensemble_cli.text import format_count, format_list, format_value

# Empirical. The largest sheet is selected only if it has this many times the cells of every other.
_MIN_SHEET_SIZE_RATIO = 4
# A sheet without a match has neither formulas nor merged cells, and its XML is not parsed a second time.
_MARKUP_PATTERN = re.compile(rb"[<:](?:f[ />]|mergeCell )")
# With more rows of formulas, they are a column and not a few totals that the user could skip.
_MAX_ADVISED_ROWS = 3


class _SheetMarkup(NamedTuple):
    """What openpyxl's streaming mode does not report, as references such as `B2` and `A2:A21`."""

    uncalculated_cells: list[str]
    merged_ranges: list[str]


def read_workbook(path: Path, options: ReadOptions) -> RawTable:
    """Read the sheet that `options.sheet` names, or else the visible one that is by far the largest."""
    from openpyxl import load_workbook

    with open_input_file(path, "an XLSX workbook") as file:
        validate_zip_size(file)
        workbook = load_workbook(file, read_only=True, data_only=True)
        sheets = {sheet.title: sheet for sheet in workbook.worksheets}
        visible_titles = [title for title, sheet in sheets.items() if sheet.sheet_state == "visible"]
        titles = [options.sheet] if options.validate_sheet(list(sheets)) else visible_titles or list(sheets)
        rows_by_title = {str(title): _read_rows(sheets[title]) for title in titles}
        title = _select_largest_sheet(rows_by_title)
        rows = rows_by_title[title]
        markup = _read_markup(sheets[title], file)
        _mark_uncalculated_cells(rows, markup.uncalculated_cells)
        _fill_merged_ranges(rows, markup.merged_ranges)

    notes: list[MessageLike] = []
    if len(titles) > 1:
        notes.append(f"Read the largest sheet, {format_value(title)}.")
    if hidden_titles := [each for each in sheets if each not in titles and not options.sheet]:
        notes.append(f"Skipped the hidden sheets: {format_list(hidden_titles)}.")
    n_columns = max(map(len, rows), default=0)
    padded_rows = (row + [""] * (n_columns - len(row)) if row else [] for row in rows)
    text = replace(DelimitedText.from_rows(padded_rows, line_noun="row"), is_free_form=True)
    table = parse_delimited(text, options)
    if markup.uncalculated_cells:
        _reject_uncalculated_cells(table, options)
    return replace(table, notes=[*notes, *table.notes])


def _select_largest_sheet(rows_by_title: dict[str, list[list[str]]]) -> str:
    """Return the title of the sheet with the most cells. Rows of one cell, such as notes, only break ties."""
    sizes = {title: sum(len(row) for row in rows if len(row) > 1) for title, rows in rows_by_title.items()}
    largest = max(sizes, key=lambda title: (sizes[title], len(rows_by_title[title])))
    candidates = [title for title, size in sizes.items() if _MIN_SHEET_SIZE_RATIO * size > sizes[largest]]
    if len(candidates) > 1:
        advice = IfAvailable(t"Select one with {Parameter('sheet')}.", "Save one of them as a separate file.")
        raise InputError(t"the sheets {format_list(candidates)} all contain tables. {advice}")
    return largest


def _read_rows(sheet: Any) -> list[list[str]]:
    """Return the cells of each row as single-line strings, without trailing empty cells."""
    sheet.reset_dimensions()  # some programs store wrong dimensions
    rows: list[list[str]] = []
    n_columns = 0
    for values in sheet.iter_rows(values_only=True):
        cells = ["" if value is None else " ".join(str(value).splitlines()) for value in values]
        while cells and not cells[-1]:
            cells.pop()
        rows.append(cells)
        n_columns = max(n_columns, len(cells))
        validate_shape(len(rows), n_columns)
    return rows


def _read_markup(sheet: Any, file: IO[bytes]) -> _SheetMarkup:
    """Find the merged ranges and the formulas without values, without building an object per cell."""
    with sheet._get_source() as source:
        content = source.read()
    merged_ranges = []
    values_by_formula_cell: dict[str, str | None] = {}
    for _, element in iterparse(io.BytesIO(content)) if _MARKUP_PATTERN.search(content) else []:
        tag = element.tag.rpartition("}")[2]
        if tag == "mergeCell":
            merged_ranges.append(element.attrib["ref"])
        elif tag == "c" and element.find("{*}f") is not None and "r" in element.attrib:
            value = element.findtext("{*}v")
            # Only a formula of type `str` may have the empty string as its value.
            values_by_formula_cell[element.attrib["r"]] = (
                value if element.get("t") == "str" else value or None
            )
        elif tag == "row":
            element.clear()
    # XlsxWriter stores 0 for every formula, and asks the spreadsheet to calculate them.
    if set(values_by_formula_cell.values()) == {"0"} and _is_calculation_requested(file):
        return _SheetMarkup(list(values_by_formula_cell), merged_ranges)
    return _SheetMarkup(
        [cell for cell, value in values_by_formula_cell.items() if value is None], merged_ranges
    )


def _is_calculation_requested(file: IO[bytes]) -> bool:
    """Return whether the workbook sets `fullCalcOnLoad`, which openpyxl reports as true even if absent."""
    with zipfile.ZipFile(file) as archive:
        return "xl/workbook.xml" in archive.namelist() and b'fullCalcOnLoad="1"' in archive.read(
            "xl/workbook.xml"
        )


def _set_cell(rows: list[list[str]], row_number: int, column_number: int, value: str) -> None:
    row = rows[row_number - 1]
    row += [""] * (column_number - len(row))
    row[column_number - 1] = value


def _mark_uncalculated_cells(rows: list[list[str]], references: list[str]) -> None:
    from openpyxl.utils.cell import coordinate_to_tuple

    for reference in references:
        row_number, column_number = coordinate_to_tuple(reference)
        _set_cell(rows, row_number, column_number, UNCALCULATED_MARKER)


def _fill_merged_ranges(rows: list[list[str]], references: list[str]) -> None:
    """Copy the value of each merged range to its other cells, in the rows that have any cell.

    Text across several columns is a title or a note, and so is a number in a row without other numbers.
    """
    from openpyxl.utils.cell import range_boundaries

    bounds = [range_boundaries(reference) for reference in references]
    wide_range_counts = Counter(top for left, top, right, _ in bounds if right > left)
    for left, top, right, bottom in bounds:
        first_row = rows[top - 1] if top <= len(rows) else []
        value = first_row[left - 1] if left <= len(first_row) else ""
        if not value:
            continue
        if right > left and not (
            is_number(value) and sum(map(is_number, first_row)) > wide_range_counts[top]
        ):
            continue
        validate_shape(len(rows), right)
        for row_number in range(top, min(bottom, len(rows)) + 1):
            if rows[row_number - 1]:
                for column_number in range(left, right + 1):
                    _set_cell(rows, row_number, column_number, value)


def _reject_uncalculated_cells(table: RawTable, options: ReadOptions) -> None:
    """Raise an InputError for a formula without a value, unless its column is not used."""
    dropped_names = {name.casefold() for name in table.dropped_columns}
    ignored = [column for column in options.ignore if str(column).casefold() not in dropped_names]
    schema = options.fitted_schema
    if schema and schema.has_header and table.has_header:
        fitted_names = {name.casefold() for name in schema.feature_columns}
        names = [name for name in table.frame if name.casefold() in fitted_names]
    else:
        unused_names = {*table.annotation_columns, *map(table.resolve_column, ignored)}
        names = [name for name in table.frame if name not in unused_names]
    is_uncalculated = table.read_raw_columns(names) == UNCALCULATED_MARKER
    if not is_uncalculated.any(axis=None):
        return
    names = is_uncalculated.columns[is_uncalculated.any()].tolist()
    lines = is_uncalculated.index[is_uncalculated.any(axis=1)].tolist()
    parameter = Parameter("ignore", tuple(names))
    if len(lines) <= _MAX_ADVISED_ROWS and not options.transpose:
        parameter = Parameter("skip_lines", format_line_ranges(lines))
    first_column = is_uncalculated[names[0]]
    location = format_cell_location(first_column, int(first_column.argmax()))
    count = format_count(is_uncalculated.sum().sum(), "such cell")
    advice = IfAvailable(t", or exclude them with {parameter}")
    raise InputError(
        t"{location} is a formula without a stored value ({count} in total). Open the workbook in Excel or "
        t"LibreOffice, recalculate it and save it{advice}."
    )
