"""Conversion of delimited text to a raw table, with notes on what was skipped or assumed."""

from collections import Counter
from dataclasses import replace

import pandas as pd

from ensemble_cli.errors import InputError
from ensemble_cli.io.cells import is_number
from ensemble_cli.io.column_names import deduplicate_names
from ensemble_cli.io.columns import expand_vector_columns
from ensemble_cli.io.formats.delimited.dialect import detect_dialect, is_single_column
from ensemble_cli.io.formats.delimited.gct import GctLayout, parse_gct_layout
from ensemble_cli.io.formats.delimited.non_data import find_side_columns
from ensemble_cli.io.formats.delimited.parser import ChunkedParser
from ensemble_cli.io.formats.delimited.records import MAX_SAMPLE_COLUMNS, DelimitedText, Record
from ensemble_cli.io.formats.delimited.row_validation import reject_non_data_rows
from ensemble_cli.io.formats.delimited.table_bounds import find_table_bounds
from ensemble_cli.io.formats.delimited.transpose import transpose_text
from ensemble_cli.io.line_ranges import clear_lines, contains_line, parse_line_ranges
from ensemble_cli.io.options import ReadOptions
from ensemble_cli.io.raw_table import RawTable
from ensemble_cli.messages import IfAvailable, Message, MessageLike, Parameter
from ensemble_cli.text import format_count, format_list, format_value


def parse_delimited(text: DelimitedText, options: ReadOptions) -> RawTable:
    """Skip the requested lines, locate the table in `text`, transpose it if requested, and parse its rows."""
    line_ranges = _parse_skipped_lines(text, options)
    if text.source and not contains_line(line_ranges, 1) and (layout := parse_gct_layout(text.source)):
        table = _parse_gct(text, layout, line_ranges, options)
    else:
        table = _parse_plain_table(_skip_lines(text, line_ranges), options)
    if not line_ranges:
        return table
    return replace(
        table, notes=[f"Skipped {text.line_noun}s {options.skip_lines}, as requested.", *table.notes]
    )


def _parse_skipped_lines(text: DelimitedText, options: ReadOptions) -> list[range]:
    """Parse `options.skip_lines`. A range may extend beyond the last line, but must not start there."""
    if not (line_ranges := parse_line_ranges(options.skip_lines, "skip_lines")):
        return []
    n_lines = text.content.count("\n") + (not text.content.endswith("\n"))
    if any(line_range.start > n_lines for line_range in line_ranges):
        expected = f"within the file's {format_count(n_lines, text.line_noun)}"
        raise InputError.from_invalid_value("skip_lines", options.skip_lines, expected)
    return [range(line_range.start, min(line_range.stop, n_lines + 1)) for line_range in line_ranges]


def _skip_lines(text: DelimitedText, line_ranges: list[range]) -> DelimitedText:
    """Blank these lines. A detected separator is detected again, since they may have determined it."""
    if not line_ranges:
        return text
    if text.source is None:
        return replace(text, content=clear_lines(text.content, line_ranges), skipped_lines=line_ranges)
    return replace(detect_dialect(clear_lines(text.source, line_ranges)), skipped_lines=line_ranges)


def _parse_gct(
    text: DelimitedText, layout: GctLayout, line_ranges: list[range], options: ReadOptions
) -> RawTable:
    """Parse the declared rows and columns. The annotations of the rows that are clustered are kept apart."""
    annotation_lines = [line for line in layout.annotation_lines if not contains_line(line_ranges, line)]
    line_ranges = [range(1, 3), *line_ranges, *([] if options.transpose else [layout.annotation_lines])]
    text = replace(_skip_lines(text, line_ranges), is_free_form=False)
    if not text.head:
        raise InputError("it has no data.")
    n_annotation_columns = layout.count_annotation_columns(text)
    table = _parse_table(text, replace(options, header=options.header is not False), n_annotation_columns)
    id_column, *names = table.frame.columns
    n_annotations = len(annotation_lines) if options.transpose else n_annotation_columns
    notes = list(table.notes)
    if annotation_lines and not options.transpose:
        notes.append(f"Skipped {format_count(len(annotation_lines), 'line')} of sample annotations.")
    return replace(
        table, notes=notes, id_columns=(id_column,), annotation_columns=tuple(names[:n_annotations])
    )


def _parse_plain_table(text: DelimitedText, options: ReadOptions) -> RawTable:
    """Parse a table, or a single column whose values contain the detected separator."""
    if not text.head:
        raise InputError("it is empty.")
    schema = options.fitted_schema
    is_expected = options.decimal == text.separator or (schema is not None and schema.n_columns == 1)
    if (
        text.source is None
        or options.expects_labelings
        or not is_single_column(text, is_expected=is_expected)
    ):
        return _parse_table(text, options)
    table = _parse_table(replace(text, separator="\t"), options, file_separator=",")
    example = format_value(text.content[text.head[len(text.head) // 2].span].strip())
    note = f"Read one column, since each line is one value, such as {example}."
    advice = IfAvailable(t" If its comma is a decimal separator, give {Parameter('decimal', 'comma')}.")
    is_assumed = text.separator == "," and table.decimal_separator == "." and options.decimal is None
    return replace(table, notes=[Message(note, advice if is_assumed else ""), *table.notes])


def _parse_table(
    text: DelimitedText,
    options: ReadOptions,
    n_annotation_columns: int | None = None,
    file_separator: str | None = None,
) -> RawTable:
    """Parse `text`. `file_separator` replaces its separator as the evidence for the decimal separator."""
    if options.transpose:
        table_text, preamble, dropped_columns = transpose_text(text, options.ignore, n_annotation_columns)
    else:
        table_text, preamble, dropped_columns = text, [], []
    if not table_text.head:
        raise InputError("it has no data.")

    schema = options.fitted_schema
    bounds = find_table_bounds(table_text, options.header, schema)
    parser = ChunkedParser(table_text, bounds.data_offset, keep_empty_rows=options.expects_labelings)
    frame, decimal_separator = parser.parse_table(
        options.decimal, file_separator or text.separator, schema.decimal_separator if schema else None
    )
    raw_names = bounds.header or [""] * table_text.n_columns
    empty_lines = [line for line in parser.skipped_lines if not contains_line(table_text.skipped_lines, line)]
    side_indices = []
    if text.is_free_form and not frame.empty:
        # Labelings of subsamples are mostly empty too.
        side_indices = [] if options.expects_labelings else find_side_columns(frame, raw_names)
        reject_non_data_rows(table_text, bounds, frame, side_indices, empty_lines, decimal_separator, options)

    if schema is None or schema.n_columns != table_text.n_columns:
        frame = _drop_padding_columns(frame, raw_names)
    if frame.empty:
        raise InputError("it has no data.")
    names = deduplicate_names(raw_names)
    has_index_column = _has_index_column(frame, [raw_names[index] for index in frame.columns])
    side_columns = [] if schema else [names[index] for index in side_indices if index in frame.columns]
    source_indices = {names[index]: index for index in frame.columns}
    frame.columns = list(source_indices)
    frame = _expand_vectors(frame, options, [*side_columns, *frame.columns[: int(has_index_column)]])

    notes = _describe_preamble([*preamble, *bounds.preamble], text.line_noun)
    if dropped_columns:
        notes.append(f"Dropped before transposing: {format_list(dropped_columns)}.")
    notes += _describe_header(table_text, bounds.header, is_detected=options.header is None)
    if empty_lines and not options.transpose:
        notes.append(
            f"Skipped {format_count(len(empty_lines), f'empty {text.line_noun}')}, "
            f"the first at {text.line_noun} {empty_lines[0]}."
        )

    def read_raw_text(frame_indices: list[int]) -> pd.DataFrame:
        columns = frame.iloc[:, frame_indices]
        # The entries of a vector have no text of their own.
        if file_names := [name for name in columns if name in source_indices]:
            columns[file_names] = parser.read_raw_text([source_indices[name] for name in file_names])
        return columns

    return RawTable(
        frame,
        notes,
        has_header=bool(bounds.header),
        decimal_separator=decimal_separator,
        id_columns=(frame.columns[0],) if has_index_column else (),
        annotation_columns=tuple(side_columns),
        dropped_columns=tuple(dropped_columns),
        raw_text_reader=read_raw_text,
    )


def _expand_vectors(frame: pd.DataFrame, options: ReadOptions, excluded_names: list[str]) -> pd.DataFrame:
    """Expand the columns of vectors that are not ignored, and in new rows those that were fitted as such."""
    if options.expects_labelings:
        return frame
    ignored = {str(column).casefold() for column in options.ignore}
    fitted_names = options.fitted_schema.feature_columns if options.fitted_schema else []
    excluded = {*excluded_names, *fitted_names, *(name for name in frame if name.casefold() in ignored)}
    expanded = expand_vector_columns(frame, excluded)
    if expanded is not frame:
        expanded.columns = deduplicate_names(expanded.columns)
    # A column of new rows may hold only missing vectors, which do not show their length.
    absent_names = [name for name in fitted_names if name not in expanded]
    entry_names = [
        name
        for name in absent_names
        for stem, _, index in [name.rpartition(" ")]
        if index.isdigit() and stem in expanded and expanded[stem].isna().all()
    ]
    return expanded.reindex(columns=[*expanded, *entry_names]) if entry_names else expanded


def _drop_padding_columns(frame: pd.DataFrame, raw_names: list[str]) -> pd.DataFrame:
    """Drop the empty, unnamed columns that trailing separators or a workbook's margins produce."""
    unnamed = frame.iloc[:, [index for index, name in enumerate(raw_names) if not name]]
    padding = unnamed.columns[unnamed.isna().all()]
    return frame.drop(columns=padding) if len(padding) else frame


def _has_index_column(frame: pd.DataFrame, raw_names: list[str]) -> bool:
    """Return whether the first column is row names under an empty header cell, as pandas and R write them."""
    if len(raw_names) < 2 or raw_names[0] or not raw_names[1]:
        return False
    column = frame.iloc[:, 0]
    has_fractions = column.dtype.kind == "f" and (column % 1 != 0).any()
    return not has_fractions and column.is_unique


def _describe_preamble(preamble: list[Record], line_noun: str) -> list[MessageLike]:
    """Return one note per skipped record."""
    return [
        f"Skipped {line_noun} {record.line_number}, above the table: "
        f"{format_value(' '.join(filter(None, record.cells)))}."
        for record in preamble
    ]


def _describe_header(
    text: DelimitedText, header: list[str] | None, *, is_detected: bool
) -> list[MessageLike]:
    """Return notes on the header. A detected header needs none if it is text above numbers."""
    notes: list[MessageLike] = []
    if not header:
        if is_detected:
            advice = IfAvailable(t" {Parameter('header', True)} overrides this.")
            notes.append(Message(t"Detected no header, so the first {text.line_noun} is data.{advice}"))
        return notes
    is_evident = any(map(is_number, text.head[-1].cells)) and not any(
        map(is_number, header[:MAX_SAMPLE_COLUMNS])
    )
    if is_detected and not is_evident:
        advice = IfAvailable(t" {Parameter('header', False)} overrides this.")
        notes.append(Message(t"Detected the header {format_list(header)}.{advice}"))
    if duplicates := [name for name, count in Counter(header).items() if name and count > 1]:
        notes.append(f"Numbered the columns with duplicate names: {format_list(duplicates)}.")
    return notes
