"""The GCT format of gene expression, whose second line declares which rows and columns are data."""

import re
from typing import NamedTuple

from ensemble_cli.errors import InputError
from ensemble_cli.io.formats.delimited.records import DelimitedText
from ensemble_cli.messages import IfAvailable, Parameter

# The version, then the numbers of data rows and columns and, from 1.3, of annotation columns and rows.
# A spreadsheet pads both lines with separators.
_PREAMBLE_PATTERN = re.compile(
    r"#1\.[23][\t,; ]*\n(\d{1,9})[\t,; ]+(\d{1,9})(?:[\t,; ]+(\d{1,9})[\t,; ]+(\d{1,9}))?[\t,; ]*\n"
)
_FILLED_LINE_PATTERN = re.compile(r"(?m)^[\t,; ]*[^\t,; \n].*")
# The version, the dimensions and the header.
_N_LEADING_LINES = 3


class GctLayout(NamedTuple):
    """What a GCT file declares. The annotations follow the id column and the header."""

    n_samples: int
    n_annotation_columns: int | None  # None for version 1.2, whose only one is `Description`
    annotation_lines: range

    def count_annotation_columns(self, text: DelimitedText) -> int:
        """Return the number of annotation columns, or raise an InputError if `text` has another width."""
        n_found = text.n_columns - 1 - self.n_samples
        n_declared = self.n_annotation_columns
        if n_declared is None:  # some programs omit the column
            n_declared = int(n_found != 0 or "description" in map(str.lower, text.head[0].cells[1:2]))
        if n_found != n_declared:
            raise _build_mismatch_error(self.n_samples, text.n_columns - 1 - n_declared, "columns")
        return n_declared


def parse_gct_layout(content: str) -> GctLayout | None:
    """Return the layout if `content` is GCT. Raise an InputError if it lacks the declared number of rows."""
    if not (match := _PREAMBLE_PATTERN.match(content)):
        return None
    n_rows, n_samples, n_annotation_columns, n_annotation_rows = map(int, match.groups("0"))
    n_found = sum(1 for _ in _FILLED_LINE_PATTERN.finditer(content)) - _N_LEADING_LINES - n_annotation_rows
    if n_found != n_rows:
        raise _build_mismatch_error(n_rows, max(n_found, 0), "rows")
    annotation_lines = range(_N_LEADING_LINES + 1, _N_LEADING_LINES + 1 + n_annotation_rows)
    return GctLayout(n_samples, n_annotation_columns if match[3] else None, annotation_lines)


def _build_mismatch_error(n_declared: int, n_found: int, noun: str) -> InputError:
    advice = IfAvailable(t", or read it as a plain table with {Parameter('skip_lines', '1,2')}")
    return InputError(
        t"line 2 of this GCT file declares {n_declared:,} {noun} of data, but it has {n_found:,}. Check that "
        t"the file is complete, and correct line 2{advice}."
    )
