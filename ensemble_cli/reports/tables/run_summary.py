"""The one-screen summary that `ensemble run` prints: a leaderboard, any problems, and further commands."""

import shlex
from dataclasses import replace
from typing import NamedTuple

from ensemble_cli.experiments.analysis.published import AveragePair, compute_published_averages
from ensemble_cli.experiments.analysis.score_matrix import TIME_METRIC, ScoreMatrix
from ensemble_cli.experiments.analysis.tuning import TunedResults, select_tuned_settings
from ensemble_cli.experiments.store.results import Results
from ensemble_cli.reports.formatting import (
    build_marker_notes,
    build_tuning_notes,
    describe_friedman_test,
    format_dataset_names,
    format_method_names,
    format_metric_value,
    get_metric_title,
    join_selected,
)
from ensemble_cli.reports.tables.formats.text import render_text
from ensemble_cli.reports.tables.overview import describe_experiment
from ensemble_cli.reports.tables.run_problems import collapse_whitespace, describe_failed_runs
from ensemble_cli.reports.tables.score_tables import (
    build_mean_rank_cells,
    build_score_cells,
    build_win_tie_loss_cell,
    format_win_tie_loss_heading,
)
from ensemble_cli.reports.tables.table import Axis, Cell, Document, Row, Table
from ensemble_cli.text import format_count, truncate_text

# A screen of 70 lines, less the other messages of `ensemble run`.
_MAX_LINES = 66
# Further problems are only counted, so that the leaderboard keeps most of the screen.
_MAX_LISTED_PROBLEMS = 4
# Two lines of 120 characters.
_MAX_NOTE_LENGTH = 230
# Longer than a note, because it holds the config's description.
_MAX_INTRODUCTION_LENGTH = 3 * _MAX_NOTE_LENGTH


class _Column(NamedTuple):
    """A column of the leaderboard."""

    heading: str
    cells: list[Cell]  # by method index
    note: str = ""


def format_run_summary(results: Results, width: int | None = None) -> str:
    """Summarize an experiment in lines of `width` characters, by default the terminal's.

    If the methods do not fit one screen, the worst are omitted, but never the reference.
    """
    tuned_results = select_tuned_settings(results)
    introduction = truncate_text(
        collapse_whitespace(describe_experiment(tuned_results)), _MAX_INTRODUCTION_LENGTH
    )
    leaderboard = _build_leaderboard(tuned_results)
    other_tables = [*_build_problem_tables(tuned_results), _build_command_table(tuned_results)]
    for n_rows in range(min(len(leaderboard.rows), _MAX_LINES), -1, -1):
        tables = [_truncate_leaderboard(leaderboard, n_rows), *other_tables]
        text = render_text([Document(results.name, introduction, tables)], width)
        if text.count("\n") <= _MAX_LINES:
            break
    return text


def _build_leaderboard(results: TunedResults) -> Table:
    """Tabulate each method's averages. The first metric gives the order, the ranks and the tests."""
    matrices = [ScoreMatrix(results, metric) for metric in [*results.metrics, TIME_METRIC]]
    primary_matrix = matrices[0]
    columns = []
    for matrix in matrices:
        columns.append(
            _Column(get_metric_title(results, matrix.metric), build_score_cells(matrix, matrix.average))
        )
        if not matrix.is_time and (averages := compute_published_averages(matrix)):
            columns.append(_build_published_column(matrix, averages))
        if matrix is primary_matrix:
            columns += _build_test_columns(matrix)

    notes = [column.note for column in columns if column.note]
    if any(cell.note for column in columns for cell in column.cells):
        notes.append("Where the paper has other datasets, ours is the average over those in common.")
    if incomplete_datasets := join_selected(
        format_dataset_names(primary_matrix), ~primary_matrix.is_complete
    ):
        notes.append(f"Excluded as incomplete: {incomplete_datasets}.")
    notes += build_tuning_notes(results)

    title = f"Averages over {format_count(primary_matrix.is_complete.sum(), 'dataset')}"
    if len(results.ensemble_sizes) > 1:
        title += f", ensemble size {primary_matrix.ensemble_size}"
    names = format_method_names(primary_matrix)
    order = primary_matrix.method_order
    reference_index = primary_matrix.reference_index
    return Table(
        title=title,
        header=["Method", *(column.heading for column in columns)],
        rows=[Row(names[index], [column.cells[index] for column in columns]) for index in order],
        notes=[*map(_truncate_note, notes), *build_marker_notes(results.methods)],
        rank_axis=Axis.COLUMN,
        reference_row=None if reference_index is None else order.index(reference_index),
    )


def _build_test_columns(matrix: ScoreMatrix) -> list[_Column]:
    """Build the columns of mean ranks and of win/tie/loss counts, where the tests exist."""
    metric_title = get_metric_title(matrix.results, matrix.metric)
    columns = []
    if matrix.ranking:
        note = f"Ranks are by {metric_title}. {describe_friedman_test(matrix.ranking.friedman, matrix.alpha)}"
        columns.append(_Column("Mean rank", build_mean_rank_cells(matrix, matrix.ranking.mean_ranks), note))
    if matrix.reference_index is not None and not matrix.paired_tests.is_empty:
        outcomes = matrix.paired_tests.outcomes
        cells = list(map(build_win_tie_loss_cell, outcomes.T))
        cells[matrix.reference_index] = build_win_tie_loss_cell(outcomes)
        reference = format_method_names(matrix)[matrix.reference_index]
        note = (
            f"W/T/L: the win/tie/loss count of {reference} against that method, by a paired test of "
            f"{metric_title} on each dataset. Its own row has the totals."
        )
        columns.append(_Column(format_win_tie_loss_heading(matrix), cells, note))
    return columns


def _build_published_column(matrix: ScoreMatrix, averages: dict[int, AveragePair]) -> _Column:
    """Format the published averages, with ours as a note if it differs on the datasets in common."""
    cells = [Cell("") for _ in matrix.methods]
    for method_index, average in averages.items():
        our_text = format_metric_value(matrix, average.ours)
        is_redundant = our_text == format_metric_value(matrix, matrix.average[method_index])
        note = "" if is_redundant else f"ours {our_text}"
        cells[method_index] = Cell(format_metric_value(matrix, average.published), note=note)
    return _Column("Published", cells)


def _truncate_leaderboard(table: Table, n_rows: int) -> Table:
    """Keep the first `n_rows` rows and the reference, and count the others in a note."""
    rows = [row for index, row in enumerate(table.rows) if index < n_rows or index == table.reference_row]
    n_omitted = len(table.rows) - len(rows)
    if not n_omitted:
        return table
    return replace(table, rows=rows, notes=[f"And {format_count(n_omitted, 'method')} more.", *table.notes])


def _build_problem_tables(results: TunedResults) -> list[Table]:
    """List missing datasets, failed and flagged runs, and dataset notes. The list is empty without any."""
    notes = [
        f"{dataset.name} is missing: {dataset.unavailable_reason}"
        for dataset in results.datasets
        if dataset.unavailable_reason
    ]
    notes += describe_failed_runs(results.all_settings, list_repeats=False)
    if len(notes) > _MAX_LISTED_PROBLEMS:
        notes[_MAX_LISTED_PROBLEMS:] = [f"And {len(notes) - _MAX_LISTED_PROBLEMS} more."]
    if n_flagged := results.all_settings.all_runs["flags"].to_numpy().astype(bool).sum():
        notes.append(f"Scored but flagged: {format_count(n_flagged, 'run')}.")
    if annotated_datasets := [dataset.name for dataset in results.datasets if dataset.notes]:
        notes.append(f"The tables have notes on how these were read: {', '.join(annotated_datasets)}.")
    return [Table("Failures and caveats", notes=list(map(_truncate_note, notes)))] if notes else []


def _build_command_table(results: Results) -> Table:
    """Point to the tables, and to the commands that print them and write the report."""
    quoted_directory = shlex.quote(str(results.directory))
    notes = [
        f"Tables: {results.directory / 'tables'}",
        f"Print them: ensemble table {quoted_directory}",
        f"Figures and a report: ensemble report {quoted_directory}",
    ]
    return Table("More", notes=notes)


def _truncate_note(note: str) -> str:
    return truncate_text(collapse_whitespace(note), _MAX_NOTE_LENGTH)
