"""The error for rows that are not data. It names all their lines, and the options that skip or keep them."""

from collections.abc import Sequence
from itertools import chain

import pandas as pd

from ensemble_cli.errors import InputError
from ensemble_cli.io.formats.delimited import non_data
from ensemble_cli.io.formats.delimited.header import count_subheader_rows
from ensemble_cli.io.formats.delimited.records import DelimitedText, Record
from ensemble_cli.io.formats.delimited.table_bounds import TableBounds
from ensemble_cli.io.line_ranges import contains_line, format_line_ranges, parse_line_ranges
from ensemble_cli.io.options import ReadOptions
from ensemble_cli.messages import IfAvailable, Parameter
from ensemble_cli.text import format_value


def reject_non_data_rows(
    text: DelimitedText,
    bounds: TableBounds,
    frame: pd.DataFrame,
    side_indices: list[int],
    empty_lines: Sequence[int],
    decimal_separator: str | None,
    options: ReadOptions,
) -> None:
    """Raise an InputError if rows of `frame` are headers, notes or totals, unless they are in `keep_lines`.

    `side_indices` are the columns beside the table, and `empty_lines` the lines within it that are no rows.
    """
    kept_ranges = parse_line_ranges(options.keep_lines, "keep_lines")
    lines_by_kind: dict[str, list[int]] = {}
    remaining = frame.drop(columns=side_indices) if side_indices else frame

    def remove_lines(kind: str, line_numbers: list[int]) -> None:
        nonlocal remaining
        if line_numbers := [line for line in line_numbers if not contains_line(kept_ranges, line)]:
            lines_by_kind.setdefault(kind, []).extend(line_numbers)
            remaining = remaining.drop(index=line_numbers, errors="ignore")

    if bounds.header:
        header = [bounds.header[index] for index in remaining.columns]
        # In labelings, an outlier has a label of its own in every column, as a header does.
        if not options.expects_labelings:
            records = [record for record in text.head if record.span.start >= bounds.data_offset]
            rows = [[row[index] for index in remaining.columns] for row in text.select_full_rows(records)]
            n_rows = count_subheader_rows(header, rows)
            remove_lines("further header rows or units", [record.line_number for record in records[:n_rows]])
        remove_lines("repeated headers", non_data.find_repeated_header_lines(remaining, header))
    if side_indices:
        remove_lines("notes", non_data.find_side_note_lines(frame, side_indices))
    remove_lines("notes", non_data.find_note_lines(remaining, empty_lines))
    if len(remaining) and not options.expects_labelings:
        kind = "totals or statistics of other rows"
        remove_lines(kind, non_data.find_summary_lines(remaining, decimal_separator))
    if lines_by_kind:
        raise _build_error(text, lines_by_kind, kept_ranges, is_transposed=options.transpose)


def _build_error(
    text: DelimitedText, lines_by_kind: dict[str, list[int]], kept_ranges: list[range], *, is_transposed: bool
) -> InputError:
    records_by_kind = {kind: text.read_records(sorted(set(lines))) for kind, lines in lines_by_kind.items()}
    findings = "; ".join(_describe_records(text, records, kind) for kind, records in records_by_kind.items())
    records = list(chain(*records_by_kind.values()))
    if is_transposed:
        skip_parameter = Parameter("ignore", tuple(dict.fromkeys(record.cells[0] for record in records)))
    else:
        skip_parameter = text.build_skip_parameter(records)
    n_lines = len(text.content)  # a bound, for a range that extends beyond the file
    kept_lines = chain(text.list_lines(records), *(each[:n_lines] for each in kept_ranges))
    keep_parameter = Parameter("keep_lines", format_line_ranges(kept_lines))
    pronoun, subject = ("it", "it is") if len(records) == 1 else ("them", "they are")
    skip_advice = IfAvailable(t"Exclude {pronoun} with {skip_parameter}", f"Delete {pronoun}")
    keep_advice = IfAvailable(t", or give {keep_parameter} if {subject} data")
    return InputError(t"{findings}. {skip_advice}{keep_advice}.")


def _describe_records(text: DelimitedText, records: list[Record], kind: str) -> str:
    """Return a clause such as "lines 64,65 (from 'Source: a survey') appear to hold notes"."""
    lines = format_line_ranges(text.list_lines(records))
    example = format_value(", ".join(filter(None, map(str.strip, records[0].cells))))
    if len(records) == 1 and lines.isdigit():
        return f"{text.line_noun} {lines} ({example}) appears to hold {kind}"
    return f"{text.line_noun}s {lines} (from {example}) appear to hold {kind}"
