"""Documents as LaTeX, with floats that fit a two-column paper and need only booktabs and graphicx.

Widths are in points, for IEEEtran's page and 8 pt type. A wide table is fitted without shrinking its type:
first it is *stacked*, with each standard deviation below its mean, and then it is split.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from ensemble_cli.reports.escaping import convert_to_latex_glyph, escape_control_characters, escape_latex
from ensemble_cli.reports.tables.table import Cell, Document, Row, Table, TableKind, split_to_fit

# The emphasis of a value, by `Cell.rank`.
_RANK_TEMPLATES = {0: "{}", 1: r"\textbf{{{}}}", 2: r"\underline{{{}}}"}
# The text width of IEEEtran, across both columns.
_PAGE_WIDTH = 516
# A narrower table fits one column of the page.
_PAGE_COLUMN_WIDTH = 240
# The space between two columns of a table.
_COLUMN_SPACING = 8
# The least space between two columns of a stacked table.
_MIN_COLUMN_SPACING = 4
# Empirical. The lines that fit a page beside the caption, header, footer and notes.
_MAX_BODY_LINES = 54
# A heading of this many characters is hardly wider than its numbers, so a line break gains nothing.
_MAX_UNBROKEN_HEADING_LENGTH = 8
# The size of 6 pt superscripts, relative to 8 pt.
_SUPERSCRIPT_SCALE = 0.75
# The size of \scriptsize (7 pt), relative to 8 pt.
_SCRIPTSIZE_SCALE = 0.875

_PREAMBLE = r"""\documentclass{article}
\usepackage[a4paper,margin=14mm]{geometry}
\usepackage{booktabs,graphicx}
\setlength{\parindent}{0pt}
\extrafloats{1000}
\raggedbottom"""
# Scales a table down only if it overflows, as it can in a font that is wider than the estimate.
_SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


def render_latex(documents: list[Document]) -> str:
    """Render a complete LaTeX document, with a section for each of `documents`."""
    label_counts: Counter[str] = Counter()
    body = "\n".join(
        line
        for document in documents
        for line in _DocumentWriter(document, label_counts).iter_section_lines()
    )
    # Names keep their non-ASCII characters. pdflatex rejects most of them unless they are declared.
    declarations = [
        r"\ifdefined\DeclareUnicodeCharacter"
        rf"\DeclareUnicodeCharacter{{{ord(character):04X}}}{{{convert_to_latex_glyph(character)}}}\fi"
        for character in sorted(set(body))
        if not character.isascii()
    ]
    return "\n".join([_PREAMBLE, *declarations, r"\begin{document}", body, r"\end{document}", ""])


def render_latex_fragment(documents: list[Document]) -> str:
    r"""Render only the floats, for `\input`. Without a preamble, non-ASCII characters are replaced inline."""
    label_counts: Counter[str] = Counter()
    body = "\n".join(
        line for document in documents for line in _DocumentWriter(document, label_counts).iter_float_lines()
    )
    return "".join(
        character if character.isascii() else f"{{{convert_to_latex_glyph(character)}}}" for character in body
    )


@dataclass(frozen=True)
class _FloatLayout:
    """The arrangement of one float, which holds a table or a part of one."""

    environment: str  # "table" for one column of the page, or "table*" for both
    is_stacked: bool
    column_spacing: int
    column_indices: list[int]
    rows: list[Row]
    footer: list[Row]


@dataclass
class _DocumentWriter:
    """The LaTeX source of one document."""

    document: Document
    label_counts: Counter[str]  # shared by all documents of a file, so that labels are unique

    def iter_section_lines(self) -> Iterator[str]:
        """Yield a section with the floats, followed by the tables that consist of notes."""
        yield rf"\section*{{{self._escape_text(self.document.title)}}}"
        yield self._escape_text(self.document.introduction) + "\n"
        yield from self.iter_float_lines()
        yield r"\clearpage"
        for table in self.document.tables:
            if not table.rows:
                yield rf"\subsection*{{{self._escape_text(table.title)}}}"
                yield from (self._escape_text(note) + r"\par\smallskip" for note in table.notes)
        yield r"\clearpage"

    def iter_float_lines(self) -> Iterator[str]:
        """Yield the floats of each table. A table that consists of notes becomes a comment."""
        for table in self.document.tables:
            if not table.rows:
                yield "% " + escape_control_characters(" ".join([f"{table.title}.", *table.notes])) + "\n"
                continue
            layouts = _plan_floats(table)
            for number, layout in enumerate(layouts, 1):
                caption = self._escape_text(table.title)
                if len(layouts) > 1:
                    caption += f" (part {number} of {len(layouts)})"
                yield from self._format_float(table, layout, caption)

    def _format_float(self, table: Table, layout: _FloatLayout, caption: str) -> list[str]:
        """Return the lines of one float."""
        name_headings = [table.group_heading, table.header[0]] if table.group_heading else [table.header[0]]
        headings = [
            *map(self._escape_text, name_headings),
            *(self._format_heading(table.header[1 + index], layout) for index in layout.column_indices),
        ]
        row_lines = list(self._iter_row_lines(layout.rows, layout))
        if layout.footer:
            row_lines += [r"\midrule", *self._iter_row_lines(layout.footer, layout)]
        notes = list(map(self._escape_text, table.notes))
        if table.has_ranked_cells:
            notes.insert(0, rf"\textbf{{Best}} and \underline{{second best}} in each {table.rank_axis}.")
        return [
            rf"\begin{{{layout.environment}}}[!htbp]\centering\footnotesize",
            rf"\setlength{{\tabcolsep}}{{{layout.column_spacing / 2:g}pt}}",
            rf"\caption{{{caption}}}\label{{{self._allocate_label(table)}}}\smallskip",
            _SHRINK_TO_FIT,
            rf"\begin{{tabular}}{{@{{}}{'l' * len(headings)}@{{}}}}",
            r"\toprule",
            *self._format_column_groups(table, layout),
            " & ".join(headings) + r" \\",
            r"\midrule",
            *row_lines,
            r"\bottomrule",
            r"\end{tabular}}",
            rf"\par\smallskip\parbox{{\linewidth}}{{\scriptsize\raggedright {' '.join(notes)}}}",
            f"\\end{{{layout.environment}}}\n",
        ]

    def _allocate_label(self, table: Table) -> str:
        """Return "tab:<experiment>:<kind>:<metric>", with a part number from its second use on."""
        parts = ["tab", self.document.label, table.kind, *table.label_parts]
        label = ":".join(re.sub(r"[^A-Za-z0-9_.-]+", "-", part) for part in parts if part)
        self.label_counts[label] += 1
        return label if self.label_counts[label] == 1 else f"{label}:part{self.label_counts[label]}"

    def _format_column_groups(self, table: Table, layout: _FloatLayout) -> list[str]:
        """Return the lines of the outer column headings and of their rules, if `table` has any."""
        if not table.column_groups:
            return []
        headings = [""]
        rules = []
        last_column = 1
        for group, indices in groupby(layout.column_indices, key=table.column_groups.__getitem__):
            n_columns = len(list(indices))
            headings.append(rf"\multicolumn{{{n_columns}}}{{l}}{{{self._escape_text(group)}}}")
            rules.append(rf"\cmidrule(lr){{{last_column + 1}-{last_column + n_columns}}}")
            last_column += n_columns
        return [" & ".join(headings) + r" \\", "".join(rules)]

    def _iter_row_lines(self, rows: list[Row], layout: _FloatLayout) -> Iterator[str]:
        """Yield the lines of `rows`. A group's name is in its first row, and a space separates groups."""
        for group_index, (group, group_rows) in enumerate(groupby(rows, key=lambda row: row.group)):
            if group_index:
                yield r"\addlinespace[2pt]"
            for index, row in enumerate(group_rows):
                names = ["" if index else group, row.name] if group else [row.name]
                yield self._format_row(row, names, layout)

    def _format_row(self, row: Row, names: list[str], layout: _FloatLayout) -> str:
        """Format a row on one line, or on two if its standard deviations are stacked."""
        cells = [row.cells[index] for index in layout.column_indices]
        stds = [rf"{{\scriptsize$\pm${cell.std}}}" if cell.std else "" for cell in cells]
        has_second_line = layout.is_stacked and any(stds)
        texts = list(map(self._escape_text, names))
        for cell, std in zip(cells, stds, strict=True):
            value = _RANK_TEMPLATES[cell.rank].format(self._escape_text(cell.text))
            texts.append(value + ("" if has_second_line else std) + _format_superscript(cell))
        line = " & ".join(texts) + r" \\"
        if has_second_line:
            line += "[-0.5pt]\n" + " & ".join([""] * len(names) + stds) + r" \\[1.5pt]"
        return line

    def _format_heading(self, heading: str, layout: _FloatLayout) -> str:
        lines = list(map(self._escape_text, _split_heading(heading) if layout.is_stacked else [heading]))
        return lines[0] if len(lines) == 1 else r"\shortstack[l]{" + r"\\".join(lines) + "}"

    def _escape_text(self, text: str) -> str:
        """Escape `text`, except for `$...$` inside one of the user's headings."""
        for heading in sorted(self.document.math_headings, key=len, reverse=True):
            if "$" in heading and heading in text:
                return _escape_math_heading(heading).join(map(self._escape_text, text.split(heading)))
        return escape_latex(text)


def _plan_floats(table: Table) -> list[_FloatLayout]:
    """Stack and split `table` as needed to fit the page."""
    name_width = max(map(_estimate_width, [table.header[0], *table.row_names]))
    if table.group_heading:
        groups = [table.group_heading, *(row.group for row in table.rows + table.footer)]
        name_width += _COLUMN_SPACING + max(map(_estimate_width, groups))
    unstacked_width = name_width + sum(_estimate_column_widths(table, is_stacked=False))
    is_stacked = unstacked_width > _PAGE_WIDTH
    spans_page = unstacked_width > _PAGE_COLUMN_WIDTH or table.kind is TableKind.SCORES
    column_widths = _estimate_column_widths(table, is_stacked=is_stacked)
    row_heights = [2 if is_stacked and any(cell.std for cell in row.cells) else 1 for row in table.rows]
    # The footer of a table with groups has several rows for each statistic.
    max_lines = _MAX_BODY_LINES - (len(table.footer) if table.group_heading else 0)
    row_parts = _split_between_groups(
        row_heights, [row.group for row in table.rows], max_lines, table.reference_row
    )
    column_parts = _split_between_groups(
        column_widths, table.column_groups, _PAGE_WIDTH - name_width, table.reference_column
    )

    layouts = []
    for column_indices in column_parts:
        column_spacing = _COLUMN_SPACING
        if is_stacked:
            free_width = max(
                0, _PAGE_WIDTH - name_width - sum(column_widths[index] for index in column_indices)
            )
            column_spacing = min(_COLUMN_SPACING, _MIN_COLUMN_SPACING + int(free_width / len(column_indices)))
        layouts += [
            _FloatLayout(
                environment="table*" if spans_page else "table",
                is_stacked=is_stacked,
                column_spacing=column_spacing,
                column_indices=column_indices,
                rows=[table.rows[index] for index in row_indices],
                footer=table.footer if row_indices is row_parts[-1] else [],
            )
            for row_indices in row_parts
        ]
    return layouts


def _split_between_groups(
    sizes: Sequence[float], groups: list[str], max_size: float, repeated_index: int | None
) -> list[list[int]]:
    """Apply `split_to_fit`, without separating consecutive rows or columns that have the same group."""
    if not any(groups):
        return split_to_fit(sizes, max_size, repeated_index)
    blocks = [list(indices) for _, indices in groupby(range(len(sizes)), key=groups.__getitem__)]
    parts = split_to_fit([sum(sizes[index] for index in block) for block in blocks], max_size)
    return [[index for block_index in part for index in blocks[block_index]] for part in parts]


def _escape_math_heading(heading: str) -> str:
    """Escape the segments of `heading` that lie outside `$...$`."""
    segments = escape_control_characters(heading).split("$")
    return "".join(
        f"${segment}$" if index % 2 and segment else escape_latex(segment)
        for index, segment in enumerate(segments)
    )


def _format_superscript(cell: Cell) -> str:
    """Format the marker and the note of `cell`."""
    text = " ".join(filter(None, (cell.marker, cell.note)))
    return rf"\textsuperscript{{{escape_latex(text)}}}" if text else ""


def _split_heading(heading: str) -> list[str]:
    """Split a long heading into two lines, at the space, hyphen, comma or bracket nearest to its middle."""
    offsets = [match.start() for match in re.finditer(r"(?<=[- ,]).|(?<=.)\[", heading)]
    if len(heading) <= _MAX_UNBROKEN_HEADING_LENGTH or "$" in heading or not offsets:
        return [heading]
    best_offset = min(offsets, key=lambda offset: abs(2 * offset - len(heading)))
    return [heading[:best_offset].rstrip(), heading[best_offset:]]


def _estimate_column_widths(table: Table, *, is_stacked: bool) -> list[float]:
    """Estimate the width of each column after the row names, including its spacing."""

    def estimate_cell_width(cell: Cell) -> float:
        value_width = _estimate_width(cell.text) + _SUPERSCRIPT_SCALE * _estimate_width(
            cell.marker + cell.note
        )
        std_width = _SCRIPTSIZE_SCALE * _estimate_width("±" + cell.std) if cell.std else 0.0
        return max(value_width, std_width) if is_stacked else value_width + std_width

    spacing = _MIN_COLUMN_SPACING if is_stacked else _COLUMN_SPACING
    widths = []
    for heading, cells in zip(table.header[1:], table.columns, strict=True):
        heading_lines = _split_heading(heading) if is_stacked else [heading]
        widths.append(spacing + max(*map(_estimate_width, heading_lines), *map(estimate_cell_width, cells)))
    return widths


def _estimate_width(text: str) -> float:
    r"""Estimate the typeset width of `text`. A command such as `\alpha` counts as one letter."""
    characters = re.sub(r"\\[a-zA-Z]+", "x", text).replace("$", "")
    return sum(map(_estimate_character_width, characters))


def _estimate_character_width(character: str) -> float:
    """Return the approximate width of a narrow, wide or ordinary character."""
    if character in " .,-/()[]fijlrt":
        return 2.4
    return 6 if character.isupper() or character in "±mw=" else 4
