"""Tables with a column for each method: mean scores, best runs, run times and sweeps."""

from dataclasses import replace

import numpy as np

from ensemble_cli.experiments.analysis.score_matrix import (
    CellStatus,
    Outcome,
    ScoreMatrix,
    count_wins_ties_losses,
)
from ensemble_cli.experiments.analysis.sweeps import Sweep
from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.reports.formatting import (
    SWEEP_AXIS_TITLES,
    build_marker_notes,
    build_tuning_notes,
    format_dataset_names,
    format_matrix_title,
    format_method_names,
    format_metric_value,
    get_metric_title,
    join_selected,
)
from ensemble_cli.reports.tables.table import ABSENT_CELL, Cell, Row, Table, TableKind
from ensemble_cli.text import format_count

# The markers in a method's cell where the reference is significantly better or worse.
_OUTCOME_MARKERS: dict[Outcome | None, str] = {Outcome.WIN: "v", Outcome.LOSS: "*"}
_TEST_TITLES = {"t": "Paired t-test", "wilcoxon": "Wilcoxon signed-rank test"}


def build_mean_table(matrix: ScoreMatrix) -> Table:
    """Tabulate mean scores, with standard deviations, paired tests and mean ranks where there are any."""
    rows = _build_dataset_rows(matrix, matrix.mean)
    if matrix.is_time:
        statistic = "mean per run"
        notes = [_describe_timing(matrix)]
    else:
        statistic = "mean ± s.d."
        notes = [_describe_paired_tests(matrix)]
        if matrix.results.repeats > 1:
            notes.append("The s.d. is the sample standard deviation over the repeats.")
        _annotate_means(matrix, rows)
    footer = [Row("Average", build_score_cells(matrix, matrix.average))]
    if matrix.ranking:
        footer.append(Row("Mean rank", build_mean_rank_cells(matrix, matrix.ranking.mean_ranks)))
    table = _build_dataset_table(matrix, TableKind.SCORES, statistic, rows, footer, notes)
    if matrix.paired_tests.is_empty:
        return table
    return _add_win_tie_loss_counts(table, matrix)


def build_best_run_table(matrix: ScoreMatrix) -> Table:
    """Tabulate the best score over the repeats."""
    rows = _build_dataset_rows(matrix, matrix.best)
    footer = [Row("Average", build_score_cells(matrix, matrix.average_best))]
    return _build_dataset_table(matrix, TableKind.BEST, "best run", rows, footer, notes=[])


def build_sweep_table(sweep: Sweep) -> Table:
    """Tabulate the average over datasets at each value. A sweep of rows is listed dataset by dataset."""
    first_matrix = sweep.matrices[0]
    metric_title = get_metric_title(first_matrix.results, first_matrix.metric)
    axis_title = SWEEP_AXIS_TITLES[sweep.axis]
    dataset_names = format_dataset_names(first_matrix)
    notes = []
    if sweep.axis == "rows":
        statistic = "mean"
        rows = [
            Row(f"{name}, {n_rows:,}", build_score_cells(matrix, matrix.mean[dataset_index]))
            for dataset_index, name in enumerate(dataset_names)
            for n_rows, matrix in zip(sweep.values, sweep.matrices, strict=True)
            if matrix.n_scores[dataset_index].any()
        ]
    else:
        statistic = "average"
        rows = [
            Row(f"{value:g}", build_score_cells(matrix, averages))
            for value, matrix, averages in zip(sweep.values, sweep.matrices, sweep.averages, strict=True)
        ]
        if complete_datasets := join_selected(dataset_names, sweep.is_complete):
            notes.append(f"Averaged over: {complete_datasets}.")
        else:
            notes.append("No average: no dataset has a score from every method at every value.")
    return Table(
        title=f"{metric_title}: {statistic} by {axis_title.lower()}",
        header=[axis_title, *format_method_names(first_matrix)],
        rows=rows,
        notes=notes + build_marker_notes(first_matrix.methods),
        kind=TableKind.SWEEPS,
        label_parts=(first_matrix.metric, sweep.axis),
        reference_column=first_matrix.reference_index,
    )


def get_label_parts(matrix: ScoreMatrix) -> tuple[str, ...]:
    """Return the metric and, if the experiment has several, the ensemble size."""
    if len(matrix.results.ensemble_sizes) > 1:
        return matrix.metric, str(matrix.ensemble_size)
    return (matrix.metric,)


def build_score_cells(matrix: ScoreMatrix, scores: Floats) -> list[Cell]:
    """Format one score for each method, and mark the best two."""
    texts = [format_metric_value(matrix, score) for score in scores.tolist()]
    return _build_ranked_cells(matrix, texts, matrix.sign)


def build_mean_rank_cells(matrix: ScoreMatrix, mean_ranks: Floats) -> list[Cell]:
    """Format one mean rank for each method, and mark the lowest two."""
    texts = ["" if np.isnan(rank) else f"{rank:.2f}" for rank in mean_ranks]
    return _build_ranked_cells(matrix, texts, sign=-1)


def build_win_tie_loss_cell(outcomes: Floats) -> Cell:
    """Format the counts of `outcomes` as "wins/ties/losses". The cell is empty if there is no test."""
    counts = count_wins_ties_losses(outcomes)
    return Cell("/".join(map(str, counts)) if any(counts) else "")


def format_win_tie_loss_heading(matrix: ScoreMatrix) -> str:
    """Return "W/T/L of" and the reference, whose wins, ties and losses are counted."""
    return f"W/T/L of {format_method_names(matrix)[matrix.reference_index or 0]}"


def _build_ranked_cells(matrix: ScoreMatrix, texts: list[str], sign: int) -> list[Cell]:
    """Rank the methods by their printed values, so that numbers which look equal are marked alike."""
    values = {index: sign * float(texts[index]) for index in matrix.ranked_indices.tolist() if texts[index]}
    # Of two methods only the better is marked, and a single method is not.
    n_marked = min(2, len(values) - 1)
    top_values = sorted(set(values.values()), reverse=True)[:n_marked]
    ranks = {index: top_values.index(value) + 1 for index, value in values.items() if value in top_values}
    return [Cell(text, rank=ranks.get(index, 0)) if text else ABSENT_CELL for index, text in enumerate(texts)]


def _build_dataset_table(
    matrix: ScoreMatrix, kind: TableKind, statistic: str, rows: list[Row], footer: list[Row], notes: list[str]
) -> Table:
    """Assemble a table of datasets by methods. The notes on its cells follow `notes`."""
    return Table(
        title=f"{format_matrix_title(matrix)}: {statistic}",
        header=["Dataset", *format_method_names(matrix)],
        rows=rows,
        footer=footer,
        notes=notes + _build_cell_notes(matrix),
        kind=kind,
        label_parts=get_label_parts(matrix),
        reference_column=matrix.reference_index,
    )


def _build_dataset_rows(matrix: ScoreMatrix, values: Floats) -> list[Row]:
    """Format `values` (n_datasets, n_methods). A cell without a score shows its status."""
    rows = []
    for dataset_index, name in enumerate(format_dataset_names(matrix)):
        cells = build_score_cells(matrix, values[dataset_index])
        for method_index, n_scores in enumerate(matrix.n_scores[dataset_index].tolist()):
            status = matrix.get_cell_status(dataset_index, method_index)
            if status is not CellStatus.OK:
                cells[method_index] = Cell(status.value)
                continue
            note = "" if n_scores == matrix.results.repeats else f"n={n_scores}"
            if matrix.n_flagged[dataset_index, method_index]:
                note += "!"
            cells[method_index] = cells[method_index]._replace(note=note)
        rows.append(Row(name, cells))
    return rows


def _annotate_means(matrix: ScoreMatrix, rows: list[Row]) -> None:
    """Add the standard deviation and the significance marker to each cell with a score, in place."""
    for dataset_index, method_index in np.argwhere(matrix.n_scores).tolist():
        outcome = Outcome.from_value(matrix.paired_tests.outcomes[dataset_index, method_index])
        cells = rows[dataset_index].cells
        cells[method_index] = cells[method_index]._replace(
            std=format_metric_value(matrix, matrix.std[dataset_index, method_index]),
            marker=_OUTCOME_MARKERS.get(outcome, ""),
        )


def _add_win_tie_loss_counts(table: Table, matrix: ScoreMatrix) -> Table:
    """Append a column that counts the outcomes by dataset, and a footer row that counts them by method."""
    outcomes = matrix.paired_tests.outcomes
    heading = format_win_tie_loss_heading(matrix)
    rows = [
        Row(row.name, [*row.cells, build_win_tie_loss_cell(dataset_outcomes)])
        for row, dataset_outcomes in zip(table.rows, outcomes, strict=True)
    ]
    footer = [Row(row.name, [*row.cells, Cell("")]) for row in table.footer]
    footer.append(
        Row(heading, [*map(build_win_tie_loss_cell, outcomes.T), build_win_tie_loss_cell(outcomes)])
    )
    return replace(table, header=[*table.header, heading], rows=rows, footer=footer, n_summary_columns=1)


def _describe_timing(matrix: ScoreMatrix) -> str:
    """State what a run time includes."""
    note = (
        "A method's time includes the cached intermediates that it uses, but not the generation of the "
        "shared ensemble."
    )
    if any(method.tuned_label for method in matrix.methods):
        note += " For a tuned method it is the time of the selected setting alone."
    is_command = [method.is_command for method in matrix.methods]
    if command_names := join_selected(format_method_names(matrix), is_command):
        note += f" It includes process start-up for: {command_names}."
    return note


def _describe_paired_tests(matrix: ScoreMatrix) -> str:
    """State the paired test and explain its markers, or say why there is no test."""
    if matrix.reference_index is None:
        return "No paired tests: the experiment has no reference method."
    reference = format_method_names(matrix)[matrix.reference_index]
    if matrix.paired_tests.is_empty:
        return f"No paired tests: they need two repeats with a score for both {reference} and another method."
    correction = "Holm-corrected within each dataset" if matrix.correction == "holm" else "uncorrected"
    note = (
        f"{_TEST_TITLES[matrix.test]} against {reference}, paired by repeat, alpha = {matrix.alpha:g}, "
        f"{correction}: {reference} is significantly better ({_OUTCOME_MARKERS[Outcome.WIN]}) or worse "
        f"({_OUTCOME_MARKERS[Outcome.LOSS]}). W/T/L is its win/tie/loss count; a tie is not significantly "
        "different."
    )
    if matrix.n_untested_cells:
        note += f" Not tested, with fewer than two pairs: {format_count(matrix.n_untested_cells, 'cell')}."
    if not matrix.can_reach_significance:
        note += (
            f" With {matrix.results.repeats} repeats this test cannot reach significance, so all are ties."
        )
    return note


def _describe_run_counts(matrix: ScoreMatrix) -> str:
    """State how many runs a cell summarizes, and explain the annotations "n=" and "!"."""
    repeats = matrix.results.repeats
    has_partial_cells = ((matrix.n_scores > 0) & (matrix.n_scores != repeats)).any()
    note = f"Each cell is computed from {format_count(repeats, 'run')}"
    note += ", or from n runs where n is given." if has_partial_cells else "."
    if repeats == 1:
        note += " A single run has no standard deviation."
    if matrix.n_flagged.any():
        note += " ! Some of the runs are flagged."
    return note


def _build_cell_notes(matrix: ScoreMatrix) -> list[str]:
    """Build the notes that all tables of datasets by methods share."""
    notes = [_describe_run_counts(matrix)]
    if not matrix.is_complete.any():
        notes.append("No average: no dataset has a score from every method.")
    elif incomplete_datasets := join_selected(format_dataset_names(matrix), ~matrix.is_complete):
        notes.append(f"The average excludes incomplete datasets: {incomplete_datasets}.")
    if unranked_methods := join_selected(format_method_names(matrix), ~matrix.is_ranked):
        quantity = (
            "time to generate one base clustering" if matrix.is_time else "score of the base clusterings"
        )
        notes.append(f"{unranked_methods}: the mean {quantity}, excluded from ranks and tests.")
    if matrix.sign < 0 and not matrix.is_time:
        notes.append(f"Lower {get_metric_title(matrix.results, matrix.metric)} is better.")
    return notes + build_tuning_notes(matrix.results) + build_marker_notes(matrix.methods)
