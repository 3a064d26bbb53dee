"""Transposition of delimited text that has one column per sample, such as a gene expression matrix."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from types import SimpleNamespace
from typing import NamedTuple

from ensemble_cli.errors import InputError
from ensemble_cli.io.cells import is_number, normalize_text
from ensemble_cli.io.formats.delimited.records import DelimitedText, Record
from ensemble_cli.io.formats.delimited.table_bounds import align_header, count_preamble_records
from ensemble_cli.io.limits import validate_shape
from ensemble_cli.messages import IfAvailable, Parameter
from ensemble_cli.text import format_list

# Bounds the number of cells that exist as Python objects at one time.
_CELLS_PER_BATCH = 1_000_000
# Bounds the length of the advice in an error message.
_MAX_ADVISED_COLUMNS = 20
# Gene annotations that tools such as featureCounts write before the samples. Some of them are numeric.
_GENE_ANNOTATION_PATTERN = re.compile(r"chr(om(osome)?)?|start|end|strand|(gene.?)?length", re.IGNORECASE)


class Transposition(NamedTuple):
    """Transposed text, and what was removed from the original."""

    text: DelimitedText  # line i is column i of the original, and is blank if that was dropped
    preamble: list[Record]
    dropped_columns: list[str]


def transpose_text(
    text: DelimitedText, ignore: Sequence[str | int], n_annotation_columns: int | None = None
) -> Transposition:
    """Transpose the table in `text`, without its annotation columns and those named in `ignore`.

    The annotations follow the first column. Unless `n_annotation_columns` is given, they are detected.
    """
    validate_shape(text.n_columns - 1, text.content.count("\n") - 1)
    start = count_preamble_records(text, has_header=None)
    while text.n_columns > 2 and start + 1 < len(text.head) and _has_only_first_cell(text.head[start]):
        start += 1
    first, *records_below = text.head[start:]
    first = first._replace(cells=align_header(text, first, records_below) or first.cells)
    text.validate_width(first)
    dropped_indices = _find_ignored_columns(first.cells, ignore)
    if n_annotation_columns is None:
        sample_rows = text.select_full_rows(records_below)
        dropped_indices |= _find_annotation_columns(first.cells, sample_rows, dropped_indices)
    else:
        dropped_indices.update(range(1, 1 + n_annotation_columns))

    rows: Iterator[list[str]] = iter([first.cells])
    if records_below:
        records = text.iter_validated_records(records_below[0].span.start, records_below[0].line_number)
        rows = chain(rows, (record.cells for record in records if any(map(str.strip, record.cells))))
    return Transposition(
        DelimitedText(_write_transposed_csv(rows, text.n_columns, dropped_indices), line_noun="column"),
        text.head[:start],
        [first.cells[index] for index in sorted(dropped_indices)],
    )


def _has_only_first_cell(record: Record) -> bool:
    return record.n_filled_cells == 1 and bool(record.cells[0])


def _write_transposed_csv(rows: Iterator[list[str]], n_columns: int, dropped_indices: set[int]) -> str:
    """Serialize each column of `rows` as one line of CSV, and each dropped column as a blank line."""
    # Each batch of rows adds one newline-terminated fragment per column.
    fragments: list[str] = []
    writer = csv.writer(SimpleNamespace(write=fragments.append), lineterminator="\n")
    while batch := list(islice(rows, _CELLS_PER_BATCH // n_columns + 1)):
        writer.writerows(zip(*batch, strict=True))
    lines = (
        ""
        if index in dropped_indices
        else ",".join(fragment[:-1] for fragment in fragments[index::n_columns])
        for index in range(n_columns)
    )
    return "".join(f"{line}\n" for line in lines)


def _find_ignored_columns(names: list[str], ignore: Sequence[str | int]) -> set[int]:
    """Return the indices of the columns named in `ignore`. Column 0 names the features, and is kept."""
    ignored_names = {normalize_text(str(name)).casefold() for name in ignore}
    return {
        index for index in range(1, len(names)) if normalize_text(names[index]).casefold() in ignored_names
    }


def _find_annotation_columns(names: list[str], rows: list[list[str]], ignored: set[int]) -> set[int]:
    """Return the text columns that precede all numeric ones. Raise an InputError for other annotations."""
    remaining = [index for index in range(1, len(names)) if index not in ignored]
    text_indices = [
        index
        for index in remaining
        if names[index] and not any(is_number(row[index]) for row in rows) and any(row[index] for row in rows)
    ]
    if 2 * len(text_indices) > len(remaining):  # the samples themselves are text
        return set()
    annotations = [
        index
        for index in remaining
        if index in text_indices or _GENE_ANNOTATION_PATTERN.fullmatch(names[index])
    ]
    if annotations != text_indices or text_indices != remaining[: len(text_indices)]:
        annotation_names = tuple(names[index] for index in annotations)
        advice = IfAvailable(
            t"Exclude them with {Parameter('ignore', annotation_names[:_MAX_ADVISED_COLUMNS])}",
            "Delete them from the file.",
        )
        raise InputError(
            t"the columns {format_list(annotation_names)} appear to annotate the rows, and would be read as "
            t"samples. {advice}"
        )
    return set(text_indices)
