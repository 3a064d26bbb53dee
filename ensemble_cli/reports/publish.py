"""Writing an experiment's tables, figures and HTML report, so that they never disagree.

A report is one transaction of ``report.html``, ``figures/`` and ``tables/``. When a later run replaces the
tables, the same transaction removes the page and the figures.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path

import pandas as pd

from ensemble_cli.citations import format_bibtex
from ensemble_cli.experiments.analysis.sweeps import compute_metric_scores
from ensemble_cli.experiments.analysis.tuning import select_tuned_settings
from ensemble_cli.experiments.analysis.view import select_metrics
from ensemble_cli.experiments.store.results import Results
from ensemble_cli.outputs import check_output, write_output_set
from ensemble_cli.progress import report_note
from ensemble_cli.reports.tables.documents import (
    FORMAT_SUFFIXES,
    Layout,
    render_tables,
    select_combined_scores,
)
from ensemble_cli.reports.tables.formats.text import FILE_WIDTH
from ensemble_cli.transaction import recover_directory

_PAGE_FILE = "report.html"
# Holds the digest of the results that the report shows, so that a run which changes nothing keeps the report.
_DIGEST_FILE = ".ensemble-report"
_TABLE_FILES = {format: f"tables/tables{suffix}" for format, suffix in FORMAT_SUFFIXES.items()}
_REFERENCES_FILE = "tables/references.bib"
# The files of one figure. Another command's CSV file in ``figures/`` has no image beside it.
_IMAGE_SUFFIXES = (".pdf", ".png")


def write_tables(results: Results) -> list[Path]:
    """Write ``tables/tables.*`` in each format and ``tables/references.bib``, and return the paths.

    A report of the same results is kept, with its tables. A report of other results is removed.
    """
    directory = results.directory
    recover_directory(directory)
    paths = _list_table_paths(directory)
    if all(path.is_file() for path in paths) and _has_current_report(results):
        return paths
    page_path = directory / _PAGE_FILE
    had_page = page_path.exists()
    write_output_set(directory, _render_table_files(results, directory), stale=_iter_report_paths(directory))
    if had_page and not page_path.exists():
        report_note(f"Removed {page_path} and its figures as out of date. `ensemble report` writes new ones.")
    return paths


def format_references(results: Results) -> str:
    """Return BibTeX for the built-in methods and catalogue datasets, but not for a namesake's `path`."""
    catalogue_names = {
        entry["name"] for entry in results.config["datasets"] if not entry.keys() & {"path", "X"}
    }
    dataset_names = [dataset.name for dataset in results.datasets if dataset.name in catalogue_names]
    return format_bibtex([method.name for method in results.methods], dataset_names)


def write_report(
    results: Results,
    output_directory: Path | None = None,
    *,
    metrics: Sequence[str] = (),
    combine_metrics: bool = False,
    stored_results: Results | None = None,
) -> Path:
    """Write ``report.html``, its figures to ``figures/`` and its tables to ``tables/``.

    Parameters
    ----------
    results : Results
        The stored results, or a view of them.
    output_directory : Path, optional
        By default the results directory. The figures of an earlier report are removed from it.
    metrics : sequence of str, optional
        Show only these, in this order. By default all metrics and the run time.
    combine_metrics : bool
        Whether the metrics share one table.
    stored_results : Results, optional
        The results from which the view `results` was created.

    Returns
    -------
    page_path : Path
    """
    # Matplotlib and Jinja are slow to import, and `write_tables` needs neither.
    from ensemble_cli.reports.figures.selection import render_diagnostic_figures, render_metric_figures
    from ensemble_cli.reports.pages.experiment_page import render_experiment_page

    directory = output_directory or results.directory
    page_path = directory / _PAGE_FILE
    recover_directory(directory)
    for path in [page_path, *_list_table_paths(directory)]:
        check_output(path)

    view = select_tuned_settings(results)
    layout = Layout(combine_metrics=combine_metrics)
    metric_scores = [compute_metric_scores(view, metric) for metric in select_metrics(view, metrics)]
    metric_figures = [render_metric_figures(view, scores) for scores in metric_scores]
    diagnostic_figures = render_diagnostic_figures(view)
    page = render_experiment_page(
        view,
        metric_scores,
        metric_figures,
        diagnostic_figures,
        combined_scores=select_combined_scores(metric_scores, metrics, layout),
    )
    figure_files = {
        directory / "figures" / f"{figure.name}.{suffix}": content
        for figures in [*metric_figures, diagnostic_figures]
        for figure in figures
        for suffix, content in figure.files.items()
    }
    # The page comes last, so that it is never visible without its files.
    files: dict[Path, str | bytes] = {
        **figure_files,
        **_render_table_files(view, directory, metrics, layout),
        directory / _DIGEST_FILE: _compute_digest(stored_results or results),
        page_path: page,
    }
    write_output_set(directory, files, stale=_iter_report_paths(directory))
    return page_path


def _list_table_paths(directory: Path) -> list[Path]:
    return [directory / name for name in [*_TABLE_FILES.values(), _REFERENCES_FILE]]


def _render_table_files(
    results: Results, directory: Path, metrics: Sequence[str] = (), layout: Layout | None = None
) -> dict[Path, str]:
    """Render the content of each file in ``tables/``."""
    view = select_tuned_settings(results)
    files = {
        directory / name: render_tables(view, format, metrics, FILE_WIDTH, layout)
        for format, name in _TABLE_FILES.items()
    }
    return files | {directory / _REFERENCES_FILE: format_references(view)}


def _iter_report_paths(directory: Path) -> Iterator[Path]:
    """Yield the paths that an earlier report may have, except its tables."""
    yield directory / _PAGE_FILE
    yield directory / _DIGEST_FILE
    for path in sorted(directory.glob("figures/*")):
        if path.suffix in _IMAGE_SUFFIXES:
            yield from (path, path.with_suffix(".csv"))


def _has_current_report(results: Results) -> bool:
    """Return whether the results directory has a report of exactly these `results`, with any options."""
    digest_path = results.directory / _DIGEST_FILE
    return digest_path.is_file() and digest_path.read_bytes() == _compute_digest(results)


def _compute_digest(results: Results) -> bytes:
    """Hash the content of `results`, which does not depend on their location."""
    values = [getattr(results, field.name) for field in fields(Results) if field.name != "directory"]
    content = ascii([value.to_dict("list") if isinstance(value, pd.DataFrame) else value for value in values])
    return hashlib.sha256(content.encode()).hexdigest().encode() + b"\n"
