"""What the caller specifies about a file to read."""

from collections.abc import Sequence
from dataclasses import dataclass

from ensemble_cli.errors import InputError
from ensemble_cli.io.line_ranges import parse_line_ranges
from ensemble_cli.text import suggest_choice


@dataclass(frozen=True)
class FittedSchema:
    """The layout of the table that a model was fitted on. It resolves ambiguities in a file of new rows."""

    n_columns: int
    has_header: bool
    feature_columns: Sequence[str]
    decimal_separator: str | None


@dataclass(frozen=True)
class ReadOptions:
    """Options for reading one file.

    Parameters
    ----------
    transpose : bool
        Whether the file has one column per sample.
    header : bool, optional
        Whether the first row of the table names the columns. Detected by default.
    decimal : {".", ","}, optional
        The decimal separator. Detected by default.
    sheet : str, optional
        The sheet, variable or layer to read from a file that has several.
    skip_lines : str, optional
        The lines of a text file, or rows of a sheet, that are not part of the table, such as "2,3,151-153".
    keep_lines : str, optional
        The lines that are data even if they look like a header, a note or a total, in the same syntax.
    encoding : str, optional
        The encoding of a text file. By default UTF-8, UTF-16 or Windows-1252.
    ignore : sequence of str or int
        The columns that the user ignores. With `transpose`, the file's columns of these names are dropped.
    expects_labelings : bool
        Whether the file should contain base clusterings instead of features.
    separate_views : bool
        Whether the views of a MAT file become `RawTable.views`, instead of one table side by side.
    fitted_schema : FittedSchema, optional
        Given if the file should contain new rows of a fitted table.
    """

    transpose: bool = False
    header: bool | None = None
    decimal: str | None = None
    sheet: str | None = None
    skip_lines: str | None = None
    keep_lines: str | None = None
    encoding: str | None = None
    ignore: Sequence[str | int] = ()
    expects_labelings: bool = False
    separate_views: bool = False
    fitted_schema: FittedSchema | None = None

    def __post_init__(self) -> None:
        parse_line_ranges(self.skip_lines, "skip_lines")
        parse_line_ranges(self.keep_lines, "keep_lines")

    @property
    def has_new_rows(self) -> bool:
        """Whether the file should contain new rows of a fitted table."""
        return self.fitted_schema is not None

    def validate_sheet(self, available_names: Sequence[str]) -> str | None:
        """Return `sheet`, or raise an InputError if it is given and not among `available_names`."""
        if self.sheet is not None and self.sheet not in available_names:
            advice = suggest_choice(self.sheet, available_names)
            raise InputError.from_invalid_value(
                "sheet", self.sheet, "a sheet, variable or layer of the file", advice
            )
        return self.sheet
