"""`ensemble report`: write the HTML report and the figures of stored results."""

from pathlib import Path
from typing import Any

import click

from ensemble_cli.cli.view_options import add_directory_argument, add_view_options, apply_view_options
from ensemble_cli.errors import InputError
from ensemble_cli.messages import Parameter


@click.command("report")
@add_directory_argument
@click.option(
    "--out",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write to this directory, not to DIR.",
)
@add_view_options
def command(
    directory: Path,
    output_directory: Path | None,
    metrics: tuple[str, ...],
    combine_metrics: bool,
    **options: Any,
) -> None:
    """Write an HTML report with its figures and tables.

    DIR/report.html is self-contained. DIR/figures holds each figure as PDF and PNG, and its numbers as CSV.
    DIR/tables is rewritten with the same options as the page. If DIR contains several experiments, each gets
    a report. The default is those in results/, except the pinned ones.
    """
    from ensemble_cli.experiments.analysis.view import load_experiments, select_experiments
    from ensemble_cli.experiments.store.reader import is_pinned
    from ensemble_cli.reports.publish import write_report

    experiments = load_experiments(directory)
    if click.get_current_context().get_parameter_source("directory") == click.core.ParameterSource.DEFAULT:
        experiments = [results for results in experiments if not is_pinned(results.directory)] or experiments
    experiments = select_experiments(experiments, metrics)
    if output_directory and len(experiments) > 1:
        raise InputError(
            t"{Parameter('out')} takes one report, but {directory} contains {len(experiments)} experiments. "
            t"Give the directory of one.",
            parameter="out",
            value=output_directory,
        )
    # Invalid options are rejected before any report is written.
    views = [apply_view_options(results, **options) for results in experiments]
    for results, view in zip(experiments, views, strict=True):
        page_path = write_report(
            view, output_directory, metrics=metrics, combine_metrics=combine_metrics, stored_results=results
        )
        click.echo(page_path)
