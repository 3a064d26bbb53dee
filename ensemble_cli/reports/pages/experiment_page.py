"""The HTML report of an experiment."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import yaml

from ensemble_cli.experiments.analysis.published import compare_with_papers
from ensemble_cli.experiments.analysis.score_matrix import PERCENT_KEY
from ensemble_cli.experiments.analysis.sweeps import MetricScores
from ensemble_cli.experiments.analysis.tuning import TunedResults
from ensemble_cli.reports.figures.plot import RenderedFigure
from ensemble_cli.reports.figures.style import PAGE_WIDTH
from ensemble_cli.reports.formatting import (
    build_marker_notes,
    format_method_name,
    format_setting,
    get_metric_title,
)
from ensemble_cli.reports.pages.conclusion import build_findings
from ensemble_cli.reports.pages.html import encode_data_url, render_page
from ensemble_cli.reports.tables.combined import build_combined_tables
from ensemble_cli.reports.tables.documents import build_matrix_tables, render_table_as_latex
from ensemble_cli.reports.tables.overview import (
    build_caveat_tables,
    build_dataset_table,
    build_hyperparameter_tables,
    describe_experiment,
)
from ensemble_cli.reports.tables.published import build_published_table
from ensemble_cli.reports.tables.score_tables import build_sweep_table
from ensemble_cli.reports.tables.table import Table, split_to_fit

# In characters: about a laptop's screen. Columns behind a scroll bar would be overlooked.
_MAX_TABLE_WIDTH = 160
# In characters: the width of "± 0.123".
_MIN_COLUMN_WIDTH = 7
# In characters: the padding of a cell in page.css.
_COLUMN_PADDING = 2
# A longer word may break on paper, where otherwise one name would shrink its whole table.
_MAX_UNBROKEN_WORD_LENGTH = 20
# In ems: a digit or a small letter in bold DejaVu Sans, which is the widest of the usual system fonts.
_CHARACTER_WIDTH = 0.68
# In ems: a capital in that font.
_CAPITAL_WIDTH = 0.85
# In ems: the padding of a printed cell in experiment.css.
_PRINTED_PADDING = 0.8


@dataclass(frozen=True)
class _SizeTables:
    """The tables of one ensemble size."""

    ensemble_size: int
    scores: list[Table]  # the means, and then any best runs
    ranks: list[Table]


@dataclass(frozen=True)
class _MetricSection:
    """The tables and figures of one metric, or the tables that several metrics share."""

    title: str
    sizes: list[_SizeTables]  # from the largest ensemble size
    sweep_tables: list[Table] = field(default_factory=list)
    wide_figures: list[RenderedFigure] = field(default_factory=list)
    narrow_figures: list[RenderedFigure] = field(default_factory=list)  # shown beside the table of ranks


def render_experiment_page(
    results: TunedResults,
    metric_scores: list[MetricScores],
    metric_figures: list[list[RenderedFigure]],
    diagnostic_figures: Sequence[RenderedFigure] = (),
    combined_scores: Sequence[MetricScores] = (),
) -> str:
    """Render the report.

    `metric_scores` and `metric_figures` have one entry for each metric. `combined_scores` are those of
    `metric_scores` that share their tables of scores.
    """
    sections = [
        _build_section(results, scores, figures, is_combined=scores in combined_scores)
        for scores, figures in zip(metric_scores, metric_figures, strict=True)
    ]
    if combined_scores:
        sections.insert(0, _build_combined_section(combined_scores))
    largest_matrices = [scores.matrices[-1] for scores in metric_scores]
    # The papers print fractions, and so does the comparison with them.
    config = {key: value for key, value in results.config.items() if key != PERCENT_KEY}
    comparisons = [
        comparison
        for comparison in compare_with_papers(replace(results, config=config))
        if comparison.matrix.metric in {matrix.metric for matrix in largest_matrices}
    ]
    return render_page(
        "experiment.html",
        title=results.name,
        scripts=["experiment.js"],
        results=results,
        introduction=describe_experiment(results),
        findings=build_findings(results, largest_matrices, comparisons),
        marker_notes=build_marker_notes(results.methods),
        has_missing_runs=not all(matrix.succeeded.all() for matrix in metric_scores[0].matrices),
        sections=sections,
        diagnostic_figures=diagnostic_figures,
        published_tables=[
            replace(build_published_table(comparison), label_parts=("published", comparison.matrix.metric))
            for comparison in comparisons
        ],
        dataset_table=build_dataset_table(results),
        hyperparameter_tables=build_hyperparameter_tables(results),
        caveat_tables=build_caveat_tables(results),
        config=yaml.safe_dump(config, sort_keys=False, allow_unicode=True, default_flow_style=None),
        encode_data_url=encode_data_url,
        estimate_printed_width=_estimate_printed_width,
        has_long_word=_has_long_word,
        format_method_name=format_method_name,
        format_setting=format_setting,
        render_table_as_latex=render_table_as_latex,
        split_columns=_split_columns,
    )


def _build_section(
    results: TunedResults, scores: MetricScores, figures: list[RenderedFigure], *, is_combined: bool
) -> _MetricSection:
    sizes = []
    for matrix in reversed(scores.matrices):
        *score_tables, rank_table = build_matrix_tables(matrix)
        sizes.append(_SizeTables(matrix.ensemble_size, [] if is_combined else score_tables, [rank_table]))
    return _MetricSection(
        title=get_metric_title(results, scores.matrices[0].metric),
        sizes=sizes,
        sweep_tables=list(map(build_sweep_table, scores.sweeps)),
        wide_figures=[figure for figure in figures if figure.width >= PAGE_WIDTH],
        narrow_figures=[figure for figure in figures if figure.width < PAGE_WIDTH],
    )


def _build_combined_section(metric_scores: Sequence[MetricScores]) -> _MetricSection:
    sizes = [
        _SizeTables(matrices[0].ensemble_size, build_combined_tables(matrices), ranks=[])
        for matrices in zip(*(reversed(scores.matrices) for scores in metric_scores), strict=True)
    ]
    return _MetricSection("Scores", sizes)


def _split_columns(table: Table) -> list[list[int]]:
    """Split the columns of `table` into groups that each fit the screen."""
    widths = [
        _COLUMN_PADDING + max(_MIN_COLUMN_WIDTH, len(heading), *(len(cell.text) for cell in cells))
        for heading, cells in zip(table.header[1:], table.columns, strict=True)
    ]
    return split_to_fit(widths, _MAX_TABLE_WIDTH, table.reference_column)


def _estimate_printed_width(table: Table, column_indices: list[int]) -> float:
    """Estimate the least width in ems of these columns and the row names, from which CSS sizes the type."""
    table = table.flatten_groups()
    columns = table.columns
    texts_by_column = [[table.header[0], *table.row_names]] + [
        [table.header[1 + index], *(text for cell in columns[index] for text in (cell.text, cell.note))]
        for index in column_indices
    ]
    return sum(
        _PRINTED_PADDING + max(_estimate_word_width(word) for text in texts for word in _split_words(text))
        for texts in texts_by_column
    )


def _split_words(text: str) -> list[str]:
    """Split `text` where a browser may break the line: at spaces, and after a hyphen between letters."""
    return re.split(r" |(?<=[A-Za-z]-)(?=[A-Za-z])", text)


def _has_long_word(text: str) -> bool:
    return max(map(len, _split_words(text))) > _MAX_UNBROKEN_WORD_LENGTH


def _estimate_word_width(word: str) -> float:
    """Estimate the width in ems of the part of `word` that is kept on one line."""
    characters = word[:_MAX_UNBROKEN_WORD_LENGTH]
    return sum(_CAPITAL_WIDTH if character.isupper() else _CHARACTER_WIDTH for character in characters)
