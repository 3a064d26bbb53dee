"""Delimited text and its records. Workbooks and ARFF files are converted to this form too."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

from ensemble_cli.errors import InputError
from ensemble_cli.io.line_ranges import format_line_ranges
from ensemble_cli.messages import IfAvailable, MessageLike, Parameter
from ensemble_cli.text import format_count, format_value

# The heuristics inspect only the first columns, which bounds their cost on a wide table.
MAX_SAMPLE_COLUMNS = 200
# The sample of records for the heuristics. For a wide table it ends early, at `_MAX_HEAD_CELLS`.
_MAX_HEAD_RECORDS = 300
_MIN_HEAD_RECORDS = 20
_MAX_HEAD_CELLS = 20_000
# After a record of the wrong width, this many are searched for others, so that one error names them all.
_MAX_SEARCHED_RECORDS = 1000

_LINE_PATTERN = re.compile(r".*\n|.+")


class Record(NamedTuple):
    """One row of delimited text. It spans several lines if a quoted cell contains a newline."""

    line_number: int  # of its first line, from 1
    cells: list[str]
    span: slice  # into `DelimitedText.content`

    @property
    def n_filled_cells(self) -> int:
        """The number of non-empty cells."""
        return sum(map(bool, self.cells))


@dataclass(frozen=True)
class DelimitedText:
    """Text with a known separator."""

    content: str  # with "\n" as the line terminator
    separator: str = ","
    line_noun: str = "line"  # what a line is in the user's file, for messages: "line", "row" or "column"
    # Whether people laid it out, so that it may contain notes and totals. Some formats exclude that.
    is_free_form: bool = False
    # The file's text, if the separator was detected from it.
    source: str | None = field(default=None, repr=False)
    # The lines that are blank because the user skipped them.
    skipped_lines: Sequence[range] = ()

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[object]], line_noun: str = "line") -> DelimitedText:
        """Serialize `rows` as CSV."""
        buffer = io.StringIO()
        csv.writer(buffer, lineterminator="\n").writerows(rows)
        return cls(buffer.getvalue(), line_noun=line_noun)

    @cached_property
    def head(self) -> list[Record]:
        """The first non-blank records, with stripped cells. The layout is inferred from this sample."""
        records = []
        n_cells = 0
        for record in self.iter_records(strict=False):
            if any(cells := list(map(str.strip, record.cells))):
                records.append(record._replace(cells=cells))
                n_cells += len(cells)
            if len(records) == _MAX_HEAD_RECORDS:
                break
            if len(records) >= _MIN_HEAD_RECORDS and n_cells > _MAX_HEAD_CELLS:
                break
        return records

    @cached_property
    def n_columns(self) -> int:
        """The most common number of cells in `head`. Later records win a tie, as a preamble comes first."""
        records = [record for record in self.head if not record.cells[0].startswith("#")] or self.head
        if not records:
            return 0
        return Counter(len(record.cells) for record in reversed(records)).most_common(1)[0][0]

    def select_full_rows(self, records: Iterable[Record]) -> list[list[str]]:
        """Return the cells of the records that have `n_columns` cells."""
        return [record.cells for record in records if len(record.cells) == self.n_columns]

    def iter_records(
        self, offset: int = 0, first_line_number: int = 1, *, strict: bool = True
    ) -> Iterator[Record]:
        """Yield every record, even a blank one, from character `offset`, which starts `first_line_number`."""
        line_number = first_line_number
        start = stop = offset

        def iter_lines() -> Iterator[str]:
            nonlocal stop
            for match in _LINE_PATTERN.finditer(self.content, offset):
                stop = match.end()
                yield match[0]

        reader = csv.reader(iter_lines(), delimiter=self.separator, skipinitialspace=True, strict=strict)
        try:
            for cells in reader:
                yield Record(line_number, cells, slice(start, stop))
                line_number = first_line_number + reader.line_num
                start = stop
        except csv.Error as error:
            raise self._build_quote_error(line_number) from error

    def iter_validated_records(self, offset: int, first_line_number: int) -> Iterator[Record]:
        """Yield as `iter_records` does, but raise an InputError for a wrong width or unbalanced quotes."""
        for record in self.iter_records(offset, first_line_number):
            joined_cells = "".join(record.cells)
            if joined_cells.strip():
                self.validate_width(record)
            # Two unbalanced quotes would merge the rows between them into one cell.
            if "\n" in joined_cells and any(
                "\n" in cell and cell.count(self.separator) >= self.n_columns - 1 for cell in record.cells
            ):
                raise self._build_quote_error(record.line_number)
            yield record

    def read_records(self, line_numbers: Iterable[int]) -> list[Record]:
        """Return the records that start at `line_numbers`."""
        offsets = [match.start() for match in _LINE_PATTERN.finditer(self.content)]
        return [next(self.iter_records(offsets[line - 1], line, strict=False)) for line in line_numbers]

    def list_lines(self, records: Iterable[Record]) -> list[int]:
        """Return the numbers of all lines that `records` span."""
        return [
            record.line_number + index
            for record in records
            for index in range(self.content[record.span].removesuffix("\n").count("\n") + 1)
        ]

    def build_skip_parameter(self, records: Iterable[Record]) -> Parameter:
        """Return the value of `skip_lines` that skips `records` as well as the lines skipped already."""
        return Parameter(
            "skip_lines", format_line_ranges(chain(self.list_lines(records), *self.skipped_lines))
        )

    def validate_width(self, record: Record) -> None:
        """Raise an InputError unless `record` has `n_columns` cells."""
        if len(record.cells) == self.n_columns:
            return
        advice: MessageLike = ""
        if self.is_free_form:
            records = self.iter_records(record.span.start, record.line_number, strict=False)
            irregular_records = [
                other
                for other in islice(records, _MAX_SEARCHED_RECORDS)
                if len(other.cells) != self.n_columns and "".join(other.cells).strip()
            ]
            parameter = self.build_skip_parameter([record, *irregular_records])
            advice = IfAvailable(t" If such lines are not data, give {parameter}.")
        raise InputError(
            t"{self.line_noun} {record.line_number}, which starts with {format_value(record.cells[0])}, "
            t"has {format_count(len(record.cells), 'cell')} where most have {self.n_columns:,}. Write a "
            t"missing value as '?', and quote text that contains the separator.{advice}"
        )

    def _build_quote_error(self, line_number: int) -> InputError:
        advice = IfAvailable(t" {Parameter('skip_lines')} skips lines that are not data.")
        return InputError(
            t"{self.line_noun} {line_number} has a quote that is not closed at the end of its cell, or a "
            t'cell of over {csv.field_size_limit():,} characters. Escape a quote inside quoted text as "".'
            t"{advice if self.is_free_form else ''}"
        )
