"""Tables of our mean scores beside the published ones."""

from collections import Counter

from ensemble_cli.experiments.analysis.published import PublishedComparison, Verdict
from ensemble_cli.reports.formatting import (
    build_marker_notes,
    format_dataset_names,
    format_matrix_title,
    format_method_names,
    format_metric_value,
)
from ensemble_cli.reports.tables.table import ABSENT_CELL, Cell, Row, Table
from ensemble_cli.text import format_count

_VERDICT_MARKERS = {Verdict.AGREES: "=", Verdict.NEAR: "~", Verdict.HIGHER: ">", Verdict.LOWER: "<"}
_AVERAGE_NOTE = "Each average is over the cells shown above it."


def build_published_table(comparison: PublishedComparison) -> Table:
    """Tabulate the datasets and methods that have a published counterpart, which is in parentheses."""
    matrix = comparison.matrix
    dataset_indices = sorted({dataset_index for dataset_index, _ in comparison.cells})
    method_indices = sorted({method_index for _, method_index in comparison.cells})
    dataset_names = format_dataset_names(matrix)
    method_names = format_method_names(matrix)
    rows = [
        Row(
            dataset_names[dataset_index],
            [_build_cell(comparison, dataset_index, method_index) for method_index in method_indices],
        )
        for dataset_index in dataset_indices
    ]
    average_cells = [
        Cell(format_metric_value(matrix, ours), note=f"({format_metric_value(matrix, published)})")
        for ours, published in comparison.averages.values()
    ]
    source = f"{comparison.paper.name}'s Table {comparison.table_number}"
    return Table(
        title=f"{format_matrix_title(matrix)}: ours (and {source})",
        header=["Dataset", *(method_names[index] for index in method_indices)],
        rows=rows,
        footer=[Row("Average", average_cells)],
        notes=_build_notes(comparison)
        + build_marker_notes([matrix.methods[index] for index in method_indices]),
    )


def _build_cell(comparison: PublishedComparison, dataset_index: int, method_index: int) -> Cell:
    """Format our mean and standard deviation, the verdict and the published mean."""
    published = comparison.cells.get((dataset_index, method_index))
    if published is None:
        return ABSENT_CELL
    matrix = comparison.matrix
    statistics = matrix.get_cell_statistics(dataset_index, method_index)
    return Cell(
        format_metric_value(matrix, statistics.mean),
        std="" if matrix.is_time else format_metric_value(matrix, statistics.std),
        marker=_VERDICT_MARKERS[published.verdict] if published.verdict else "",
        note=f"({published.printed_mean})",
    )


def _build_notes(comparison: PublishedComparison) -> list[str]:
    """Count the verdicts and explain their markers, or say why there are none."""
    matrix = comparison.matrix
    paper = comparison.paper
    if matrix.is_time:
        return ["The published times are from another machine and another language: shown, not compared."]
    counts = Counter(cell.verdict for cell in comparison.cells.values())
    requirement = f"a verdict needs {paper.min_repeats} repeats, half of the paper's"
    if counts[None] == counts.total():
        return [f"Shown, not compared: {requirement}. {_AVERAGE_NOTE}"]
    summary = (
        f"{format_matrix_title(matrix)}, {format_count(matrix.results.repeats, 'repeat')}: "
        f"{counts[Verdict.AGREES]} of {format_count(counts.total(), 'cell')} agree and "
        f"{counts[Verdict.NEAR]} are near; ours is higher in {counts[Verdict.HIGHER]} and lower in "
        f"{counts[Verdict.LOWER]}."
    )
    if counts[None]:
        summary += f" Not compared, as {requirement}: {counts[None]}."
    legend = (
        f"{_VERDICT_MARKERS[Verdict.AGREES]} The means agree within the sampling error (95%) of "
        f"{paper.repeats} repeats. {_VERDICT_MARKERS[Verdict.NEAR]} They do not, but the published one is "
        "near: within two of our sample standard deviations, as a single run could be. Otherwise ours is "
        f"higher ({_VERDICT_MARKERS[Verdict.HIGHER]}) or lower ({_VERDICT_MARKERS[Verdict.LOWER]}). "
        f"{_AVERAGE_NOTE}"
    )
    return [summary, legend]
