"""All tables of one or several experiments, assembled into documents and rendered in one format."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.analysis.score_matrix import ScoreMatrix
from ensemble_cli.experiments.analysis.sweeps import MetricScores, compute_metric_scores
from ensemble_cli.experiments.analysis.tuning import TunedResults, select_tuned_settings
from ensemble_cli.experiments.analysis.view import select_experiments, select_metrics
from ensemble_cli.experiments.store.results import Results
from ensemble_cli.messages import Parameter
from ensemble_cli.reports.formatting import (
    build_marker_notes,
    format_method_names,
    get_headings,
    get_metric_name,
)
from ensemble_cli.reports.tables.combined import build_combined_tables
from ensemble_cli.reports.tables.formats.latex import render_latex, render_latex_fragment
from ensemble_cli.reports.tables.formats.text import render_text
from ensemble_cli.reports.tables.formats.tidy_csv import render_tidy_csv
from ensemble_cli.reports.tables.overview import (
    build_caveat_tables,
    build_dataset_table,
    build_hyperparameter_tables,
    describe_experiment,
)
from ensemble_cli.reports.tables.rank_table import build_rank_table
from ensemble_cli.reports.tables.score_tables import build_best_run_table, build_mean_table, build_sweep_table
from ensemble_cli.reports.tables.table import ABSENT_CELL, Cell, Document, Row, Table
from ensemble_cli.text import format_count, suggest_choice

FORMAT_SUFFIXES = {"text": ".txt", "markdown": ".md", "latex": ".tex", "csv": ".csv"}


@dataclass(frozen=True)
class Layout:
    """The selection and arrangement of tables. The fields have the names of the public options."""

    only: Collection[str] = ()  # values of `TableKind`; by default all tables
    transpose: bool = False  # a row for each method
    caption: str | None = None  # replaces the title of the first table
    label: str | None = None  # replaces the experiment's name in LaTeX labels
    fragment: bool = False  # LaTeX floats without a document around them
    combine_metrics: bool = False  # one table of scores for all metrics


def render_tables(
    results: Results | Sequence[Results],
    format: str = "text",
    metric: str | Sequence[str] | None = None,
    width: int | None = None,
    layout: Layout | None = None,
) -> str:
    """Render the tables of one or several experiments.

    Parameters
    ----------
    results : Results or sequence of Results
        Several experiments are preceded by an index.
    format : {"text", "markdown", "latex", "csv"}
    metric : str or sequence of str, optional
        Render only these metrics, in this order, and only the experiments that have one of them.
    width : int, optional
        The line length of the format "text". By default the terminal's.
    layout : Layout, optional
        It does not apply to CSV.
    """
    if format not in FORMAT_SUFFIXES:
        advice = suggest_choice(format, FORMAT_SUFFIXES)
        raise InputError.from_invalid_value("format", format, "a valid choice", advice)
    experiments = list(map(select_tuned_settings, [results] if isinstance(results, Results) else results))
    metrics = [metric] if isinstance(metric, str) else metric or []
    experiments = select_experiments(experiments, metrics)
    if format == "csv":
        return render_tidy_csv(
            matrix
            for experiment in experiments
            for scores in _compute_scores(experiment, metrics)
            for matrix in scores.matrices
        )

    layout = layout or Layout()
    documents = [_apply_layout(_build_document(each, metrics, layout), layout) for each in experiments]
    if not any(document.tables for document in documents):
        raise InputError(
            t"{Parameter('only')}: these results have no table of the kind {', '.join(layout.only)}.",
            parameter="only",
            value=layout.only,
        )
    if layout.fragment:
        return render_latex_fragment(documents)
    if len(experiments) > 1:
        documents.insert(0, _build_index(experiments, metrics))
    if format == "markdown":
        # Only Markdown needs tabulate, so the other formats do not pay for its import.
        from ensemble_cli.reports.tables.formats.markdown import render_markdown

        return render_markdown(documents)
    return render_latex(documents) if format == "latex" else render_text(documents, width)


def render_table_as_latex(results: Results, table: Table) -> str:
    """Render the floats of one table of `results`, as they are in the experiment's LaTeX document."""
    return render_latex_fragment([_create_document(results, "", [table])])


def build_matrix_tables(matrix: ScoreMatrix) -> list[Table]:
    """Build the tables of means, of best runs (for a score with several repeats) and of ranks, in order."""
    best_run_tables = [build_best_run_table(matrix)] if matrix.has_best_runs else []
    return [build_mean_table(matrix), *best_run_tables, build_rank_table(matrix)]


def select_combined_scores(
    metric_scores: list[MetricScores], requested_metrics: Collection[str], layout: Layout
) -> list[MetricScores]:
    """Return the metrics that share a table, if there are several. Run times do only if requested."""
    if not layout.combine_metrics:
        return []
    combined = [scores for scores in metric_scores if requested_metrics or not scores.matrices[0].is_time]
    return combined if len(combined) > 1 else []


def _compute_scores(results: TunedResults, metrics: Sequence[str]) -> list[MetricScores]:
    """Compute the scores of `metrics`, or by default of every metric and the run time."""
    return [compute_metric_scores(results, name) for name in select_metrics(results, metrics)]


def _build_document(results: TunedResults, metrics: Sequence[str], layout: Layout) -> Document:
    """Build all tables of one experiment."""
    metric_scores = _compute_scores(results, metrics)
    combined_scores = select_combined_scores(metric_scores, metrics, layout)
    tables = [build_dataset_table(results)]
    for matrices in zip(*(scores.matrices for scores in combined_scores), strict=True):
        tables += build_combined_tables(matrices)
    for scores in metric_scores:
        for matrix in scores.matrices:
            tables += [build_rank_table(matrix)] if scores in combined_scores else build_matrix_tables(matrix)
        tables += map(build_sweep_table, scores.sweeps)
    tables += build_hyperparameter_tables(results) + build_caveat_tables(results)
    return _create_document(results, describe_experiment(results), tables)


def _create_document(results: Results, introduction: str, tables: list[Table]) -> Document:
    """Create a document with the title, the LaTeX label and the user's headings of `results`."""
    math_headings = list(get_headings(results).values())
    return Document(results.name, introduction, tables, label=results.name, math_headings=math_headings)


def _apply_layout(document: Document, layout: Layout) -> Document:
    """Select, transpose and retitle the tables of `document`."""
    tables = [table for table in document.tables if not layout.only or table.kind in layout.only]
    if layout.transpose:
        tables = [table.transpose() if table.has_method_columns else table for table in tables]
    if layout.caption and tables:
        tables[0] = replace(tables[0], title=layout.caption)
    return replace(document, tables=tables, label=layout.label or document.label)


def _build_index(experiments: Sequence[TunedResults], metrics: Sequence[str]) -> Document:
    """List each experiment with its dimensions and its best method by the first metric."""
    rows = []
    for results in experiments:
        matrix = ScoreMatrix(results, select_metrics(results, metrics)[0])
        counts = len(results.datasets), matrix.is_ranked.sum(), results.repeats
        if matrix.is_complete.any():
            best_method = format_method_names(matrix)[matrix.method_order[0]]
            best_cell = Cell(f"{best_method} ({get_metric_name(results, matrix.metric)})")
        else:
            best_cell = ABSENT_CELL
        rows.append(Row(results.name, [*(Cell(str(count)) for count in counts), best_cell]))
    header = ["Experiment", "Datasets", "Methods", "Repeats", "Best ranked"]
    notes = build_marker_notes([method for results in experiments for method in results.methods])
    introduction = (
        f"{format_count(len(rows), 'experiment')}. Give the directory of one to see its tables alone."
    )
    return Document("Index", introduction, [Table("Experiments", header, rows, notes=notes)])
