"""Several metrics in one table, in which each dataset is a group of rows, one for each metric."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from ensemble_cli.experiments.analysis.score_matrix import ScoreMatrix
from ensemble_cli.reports.formatting import append_ensemble_size, get_metric_name, get_metric_title
from ensemble_cli.reports.tables.score_tables import build_best_run_table, build_mean_table, get_label_parts
from ensemble_cli.reports.tables.table import Cell, Row, Table


def build_combined_tables(matrices: Sequence[ScoreMatrix]) -> list[Table]:
    """Build the tables of means and of best runs from the `matrices` of one ensemble size."""
    tables = [_combine_tables(matrices, build_mean_table, "mean ± s.d.")]
    if with_best_runs := [matrix for matrix in matrices if matrix.has_best_runs]:
        tables.append(_combine_tables(with_best_runs, build_best_run_table, "best run"))
    return tables


def _combine_tables(
    matrices: Sequence[ScoreMatrix], build_table: Callable[[ScoreMatrix], Table], statistic: str
) -> Table:
    """Interleave the rows of the table that `build_table` gives for each of `matrices`."""
    tables = list(map(build_table, matrices))
    results = matrices[0].results
    metric_names = [get_metric_name(results, matrix.metric) for matrix in matrices]
    # A table without paired tests, such as that of run times, lacks the last column.
    widest_table = max(tables, key=lambda table: len(table.header))

    def convert_row(row: Row, metric_name: str) -> Row:
        padding = [Cell("")] * (len(widest_table.header) - 1 - len(row.cells))
        return Row(metric_name, row.cells + padding, group=row.name)

    rows = [
        convert_row(row, name)
        for dataset_rows in zip(*(table.rows for table in tables), strict=True)
        for row, name in zip(dataset_rows, metric_names, strict=True)
    ]
    footer_groups = defaultdict(list)
    for table, name in zip(tables, metric_names, strict=True):
        for row in table.footer:
            footer_groups[row.name].append(convert_row(row, name))
    metric_titles = ", ".join(get_metric_title(results, matrix.metric) for matrix in matrices)
    title = append_ensemble_size(results, metric_titles, matrices[0].ensemble_size)
    return replace(
        widest_table,
        title=f"{title}: {statistic}",
        header=["Metric", *widest_table.header[1:]],
        group_heading=widest_table.header[0],
        rows=rows,
        footer=[row for group in footer_groups.values() for row in group],
        notes=_merge_notes(tables, metric_names),
        label_parts=("-".join(matrix.metric for matrix in matrices), *get_label_parts(matrices[0])[1:]),
    )


def _merge_notes(tables: list[Table], metric_names: list[str]) -> list[str]:
    """Return each distinct note once, preceded by its metrics unless all `tables` have it."""
    names_by_note = defaultdict(list)
    for table, name in zip(tables, metric_names, strict=True):
        for note in table.notes:
            names_by_note[note].append(name)
    return [
        note if len(names) == len(tables) else f"{', '.join(names)}: {note}"
        for note, names in names_by_note.items()
    ]
