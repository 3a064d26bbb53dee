"""`ensemble export`: print the runs of stored results as CSV."""

from pathlib import Path

import click

from ensemble_cli.cli.view_options import EXISTING_DIRECTORY
from ensemble_cli.errors import InputError


@click.command("export")
@click.argument("directory", metavar="DIR", type=EXISTING_DIRECTORY)
def command(directory: Path) -> None:
    """Print an experiment's runs as CSV, a row per run."""
    from ensemble_cli.experiments.store.reader import find_experiments, load_results
    from ensemble_cli.experiments.store.results import RUN_COLUMNS
    from ensemble_cli.reports.escaping import format_csv

    experiment_directories = find_experiments(directory) or [directory]
    if len(experiment_directories) > 1:
        choices = ", ".join(map(str, experiment_directories))
        raise InputError(f"{directory} contains several experiments. Give one of: {choices}.")
    results = load_results(experiment_directories[0])
    columns = [*RUN_COLUMNS, *results.metrics]
    if results.sweep_runs is not None:
        columns += ["random", "rows"]
    click.echo(format_csv([columns, *results.all_runs[columns].itertuples(index=False)]).encode(), nl=False)
