"""Documents as GitHub-flavoured Markdown."""

from collections.abc import Iterator

from tabulate import tabulate

from ensemble_cli.reports.escaping import escape_markdown
from ensemble_cli.reports.tables.table import Cell, Document, Table

# The emphasis of a value, by `Cell.rank`.
_RANK_TEMPLATES = {0: "{}", 1: "**{}**", 2: "_{}_"}


def render_markdown(documents: list[Document]) -> str:
    """Render each document under a top-level heading."""
    return "\n\n".join(block for document in documents for block in _iter_blocks(document)) + "\n"


def _iter_blocks(document: Document) -> Iterator[str]:
    """Yield the headings, paragraphs, tables and lists of `document`."""
    yield f"# {escape_markdown(document.title)}"
    yield escape_markdown(document.introduction)
    for table in map(Table.flatten_groups, document.tables):
        yield f"## {escape_markdown(table.title)}"
        if table.rows:
            header = list(map(escape_markdown, table.header))
            rows = [
                [escape_markdown(row.name), *map(_format_cell, row.cells)]
                for row in table.rows + table.footer
            ]
            # Number parsing would turn 0.900 into 0.9.
            yield tabulate(rows, header, "pipe", disable_numparse=True)
        notes = list(map(escape_markdown, table.notes))
        if table.has_ranked_cells:
            notes.insert(0, f"**Best** and _second best_ in each {table.rank_axis}.")
        if notes:
            yield "\n".join(f"- {note}" for note in notes)


def _format_cell(cell: Cell) -> str:
    parts = [
        _RANK_TEMPLATES[cell.rank].format(escape_markdown(cell.text)),
        f"± {cell.std}" if cell.std else "",
        escape_markdown(cell.marker),
        escape_markdown(cell.note),
    ]
    return " ".join(filter(None, parts))
