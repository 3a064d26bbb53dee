"""The table of mean ranks, with the Friedman test and Holm-corrected post-hoc tests."""

from ensemble_cli.experiments.analysis.score_matrix import Outcome, Ranking, ScoreMatrix
from ensemble_cli.reports.formatting import (
    build_marker_notes,
    describe_friedman_test,
    format_dataset_names,
    format_matrix_title,
    format_method_names,
    format_metric_value,
    format_p_value,
    join_selected,
)
from ensemble_cli.reports.tables.score_tables import get_label_parts
from ensemble_cli.reports.tables.table import Cell, Row, Table, TableKind
from ensemble_cli.text import format_count

# An outcome is the control's, and these texts describe the other method.
_OUTCOME_TEXTS = {Outcome.WIN: "worse", Outcome.TIE: "not significant", Outcome.LOSS: "better"}


def build_rank_table(matrix: ScoreMatrix) -> Table:
    """Tabulate the ranked methods, best first, or say why they cannot be ranked."""
    title = f"{format_matrix_title(matrix)}: mean ranks (1 is best)"
    ranking = matrix.ranking
    if ranking is None:
        reason = (
            "No Friedman test: it needs 2 methods with scores on the same 2 datasets, and has "
            f"{format_count(len(matrix.ranked_indices), 'method')} and "
            f"{format_count(matrix.is_complete.sum(), 'dataset')}."
        )
        return Table(title, notes=[reason], kind=TableKind.RANKS)

    names = format_method_names(matrix)
    return Table(
        title=title,
        header=["Method", "Mean rank", "Average", "p", "Holm p", f"Against {names[ranking.control_index]}"],
        rows=[Row(names[index], _build_method_cells(matrix, ranking, index)) for index in ranking.order],
        notes=[
            describe_friedman_test(ranking.friedman, matrix.alpha),
            _describe_post_hoc_tests(matrix, ranking),
            _describe_ranked_datasets(matrix),
            *build_marker_notes(matrix.methods),
        ],
        kind=TableKind.RANKS,
        label_parts=get_label_parts(matrix),
    )


def _build_method_cells(matrix: ScoreMatrix, ranking: Ranking, method_index: int) -> list[Cell]:
    """Format one method's mean rank, average score and post-hoc test."""
    is_control = method_index == ranking.control_index
    return [
        Cell(f"{ranking.mean_ranks[method_index]:.2f}"),
        Cell(format_metric_value(matrix, matrix.average[method_index])),
        Cell(format_p_value(ranking.p_values[method_index])),
        Cell(format_p_value(ranking.holm_p[method_index])),
        Cell("" if is_control else _OUTCOME_TEXTS[ranking.outcomes[method_index]]),
    ]


def _describe_post_hoc_tests(matrix: ScoreMatrix, ranking: Ranking) -> str:
    """Name the post-hoc test and its control method."""
    if matrix.test == "wilcoxon":
        tests = "Wilcoxon signed-rank tests of the per-dataset means"
    elif ranking.friedman.small_sample_ranks:
        tests = "exact tests of mean ranks"
    else:
        tests = "z-tests of mean ranks"
    control = format_method_names(matrix)[ranking.control_index]
    if ranking.control_index != matrix.reference_index:
        control += " (the best mean rank)"
    return f"Post-hoc: {tests} against {control}, with Holm's correction."


def _describe_ranked_datasets(matrix: ScoreMatrix) -> str:
    """List the datasets that the ranks use, and the datasets and methods that they exclude."""
    dataset_names = format_dataset_names(matrix)
    complete_datasets = join_selected(dataset_names, matrix.is_complete)
    note = f"Ranked on {format_count(matrix.is_complete.sum(), 'dataset')}: {complete_datasets}."
    if incomplete_datasets := join_selected(dataset_names, ~matrix.is_complete):
        note += f" Excluded as incomplete: {incomplete_datasets}."
    is_unscored = matrix.is_ranked & ~matrix.n_scores.any(axis=0)
    if unscored_methods := join_selected(format_method_names(matrix), is_unscored):
        note += f" Excluded for having no score: {unscored_methods}."
    return note
