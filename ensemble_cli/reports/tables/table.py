"""Tables and documents, independent of any output format. All text is raw, and each format escapes it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np


class TableKind(StrEnum):
    """The kinds of table that a user can select. The values are public, and are part of LaTeX labels."""

    DATASETS = "datasets"
    SCORES = "scores"
    BEST = "best"
    RANKS = "ranks"
    SWEEPS = "sweeps"
    SETTINGS = "settings"


class Axis(StrEnum):
    """A direction in a table."""

    ROW = "row"
    COLUMN = "column"


class Cell(NamedTuple):
    """A value with its annotations, which follow it in the order of the fields."""

    text: str
    std: str = ""  # printed after ±
    marker: str = ""  # the outcome of a test or a comparison
    note: str = ""
    rank: int = 0  # 1 for the best value, 2 for the second best, and otherwise 0


class Row(NamedTuple):
    """A row heading and its cells."""

    name: str
    cells: list[Cell]
    group: str = ""  # an outer heading that consecutive rows share


# A cell for which there is no value.
ABSENT_CELL = Cell("–")


@dataclass(frozen=True)
class Table:
    """A titled table with notes. Without rows it is a section of notes."""

    title: str
    header: list[str] = field(default_factory=list)  # the heading of the row names, then one for each column
    rows: list[Row] = field(default_factory=list)
    footer: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    kind: TableKind | None = None
    label_parts: tuple[str, ...] = ()  # distinguish its LaTeX label from the others of its kind
    rank_axis: Axis = Axis.ROW  # `Cell.rank` compares the cells within each row, or within each column
    reference_column: int | None = None  # repeated in each part of a table that is split
    reference_row: int | None = None
    n_summary_columns: int = 0  # the last columns, which become the footer of the transposed table
    group_heading: str = ""  # the heading of `Row.group`, if the rows have groups
    column_groups: list[str] = field(default_factory=list)  # if not empty, an outer heading for each column

    @property
    def columns(self) -> list[tuple[Cell, ...]]:
        """The cells of each column, including the footer's."""
        return list(zip(*(row.cells for row in self.rows + self.footer), strict=True))

    @property
    def row_names(self) -> list[str]:
        """The name of each row, including the footer's."""
        return [row.name for row in self.rows + self.footer]

    @property
    def has_method_columns(self) -> bool:
        kinds = (TableKind.SCORES, TableKind.BEST, TableKind.SWEEPS, TableKind.SETTINGS)
        return bool(self.rows) and self.kind in kinds

    @property
    def has_ranked_cells(self) -> bool:
        return any(cell.rank for row in self.rows for cell in row.cells)

    def flatten_groups(self) -> Table:
        """Join each outer heading to its inner ones, as in "iris, NMI", for a format without merged cells."""
        header = list(self.header)
        if self.group_heading:
            header[0] = f"{self.group_heading}, {header[0].lower()}"
        for index, group in enumerate(self.column_groups, 1):
            header[index] = f"{group}, {header[index]}"
        rows, footer = (
            [Row(f"{row.group}, {row.name}", row.cells) if row.group else row for row in part]
            for part in (self.rows, self.footer)
        )
        return replace(self, header=header, rows=rows, footer=footer, group_heading="", column_groups=[])

    def transpose(self) -> Table:
        """Convert a table with a column for each method to one with a row for each method."""
        rows = [Row(name, list(cells)) for name, cells in zip(self.header[1:], self.columns, strict=True)]
        n_body_rows = len(rows) - self.n_summary_columns
        has_dataset_rows = "Dataset" in (self.header[0], self.group_heading)
        return replace(
            self,
            header=["Method" if has_dataset_rows else self.header[0], *self.row_names],
            group_heading="",
            column_groups=[row.group for row in self.rows + self.footer] if self.group_heading else [],
            rows=rows[:n_body_rows],
            footer=rows[n_body_rows:],
            rank_axis=Axis.COLUMN,
            reference_column=None,
            reference_row=self.reference_column,
            n_summary_columns=len(self.footer),
        )


@dataclass(frozen=True)
class Document:
    """A title, an introductory paragraph and tables."""

    title: str
    introduction: str
    tables: list[Table]
    label: str = ""  # part of the LaTeX label of each table
    math_headings: list[str] = field(default_factory=list)  # the only texts in which `$...$` is mathematics


def split_to_fit(
    sizes: Sequence[float], max_size: float, repeated_index: int | None = None
) -> list[list[int]]:
    """Split columns or rows into the fewest consecutive groups of even length that each fit `max_size`.

    Return the indices of each group. If there are several, each starts with `repeated_index` where that fits.
    """
    if sum(sizes) <= max_size or len(sizes) == 1:
        return [list(range(len(sizes)))]
    prefix = [] if repeated_index is None else [repeated_index]
    other_indices = [index for index in range(len(sizes)) if index != repeated_index]
    for n_groups in range(2, len(other_indices) + 1):
        groups = [prefix + part.tolist() for part in np.array_split(other_indices, n_groups)]
        if all(sum(sizes[index] for index in group) <= max_size for group in groups):
            return groups
    if repeated_index is not None:
        return split_to_fit(sizes, max_size)
    return [[index] for index in range(len(sizes))]
