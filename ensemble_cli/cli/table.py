"""`ensemble table`: print the tables of stored results."""

from pathlib import Path
from typing import Any

import click

from ensemble_cli.cli.view_options import add_directory_argument, add_view_options, apply_view_options
from ensemble_cli.errors import InputError
from ensemble_cli.messages import Parameter

# The fields of `Layout` that `ensemble report` lacks.
_LAYOUT_OPTIONS = ("only", "transpose", "caption", "label", "fragment")
_LATEX_OPTIONS = ("label", "fragment")


@click.command("table")
@add_directory_argument
@click.option(
    "--format", type=click.Choice(["text", "markdown", "latex", "csv"]), default="text", show_default=True
)
@add_view_options
@click.option(
    "--only",
    multiple=True,
    type=click.Choice(["datasets", "scores", "best", "ranks", "sweeps", "settings"]),
    help="Only tables of this kind; repeatable.",
)
@click.option("--transpose", is_flag=True, help="A row for each method, and a column for each dataset.")
@click.option("--caption", metavar="TEXT", help="The title of the first table.")
@click.option("--fragment", is_flag=True, help=r"LaTeX for \input: the tables with no document around them.")
@click.option("--label", metavar="NAME", help="Replaces the experiment's name in LaTeX labels.")
def command(
    directory: Path, metrics: tuple[str, ...], combine_metrics: bool, format: str, **options: Any
) -> None:
    """Print tables and significance tests.

    DIR is an experiment's results directory, or contains several. The default is results/.
    """
    from ensemble_cli.experiments.analysis.view import (
        disambiguate_names,
        load_experiments,
        select_experiments,
    )
    from ensemble_cli.reports.tables.documents import Layout, render_tables

    layout_options = {name: options.pop(name) for name in _LAYOUT_OPTIONS}
    _validate_layout_options(layout_options, format)
    experiments = disambiguate_names(load_experiments(directory), directory)
    views = [apply_view_options(results, **options) for results in select_experiments(experiments, metrics)]
    layout = Layout(**layout_options, combine_metrics=combine_metrics)
    click.echo(render_tables(views, format, metrics, layout=layout), nl=False)


def _validate_layout_options(layout_options: dict[str, Any], format: str) -> None:
    """Raise an InputError if an option was given that does not apply to `format`."""
    for name, value in layout_options.items():
        if value and name in _LATEX_OPTIONS and format != "latex":
            message = t"{Parameter(name)} applies only to LaTeX. Add {Parameter('format', 'latex')}."
            raise InputError(message, parameter=name, value=value)
        if value and format == "csv":
            message = t"{Parameter(name)} does not apply to CSV, which is one table with fixed columns."
            raise InputError(message, parameter=name, value=value)
