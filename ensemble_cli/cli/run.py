"""`ensemble run`: run or resume an experiment."""

from pathlib import Path
from typing import Any

import click

from ensemble_cli.cli.options import add_data_options
from ensemble_cli.cli.progress import ProgressDisplay
from ensemble_cli.errors import InputError


@click.command("run")
@click.argument("config")
@click.option(
    "--out", type=click.Path(path_type=Path), help="The results directory.  [default: results/<name>]"
)
@click.option("--jobs", "-j", type=click.IntRange(min=1), help="Worker processes.  [default: one per core]")
@click.option("--repeats", type=click.IntRange(min=1), help="Run this many repeats, the first of a full run.")
@click.option(
    "--dataset", "datasets", multiple=True, metavar="NAME", help="Run only this dataset; repeatable."
)
@click.option("--method", "methods", multiple=True, metavar="NAME", help="Run only this method; repeatable.")
@click.option(
    "--redo", multiple=True, metavar="METHOD", help="Rerun this method despite its stored runs; repeatable."
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
@add_data_options
def command(config: str, **options: Any) -> None:
    """Run or resume an experiment, and write its tables.

    CONFIG is a YAML file, or the name of a shipped config such as quickstart.
    """
    from ensemble_cli.experiments.execution.fork_server import start_fork_server

    if not options["scheduler"]:
        start_fork_server()  # its imports overlap with those below

    from ensemble_cli.experiments.execution.run import run_experiment
    from ensemble_cli.reports.publish import write_tables
    from ensemble_cli.reports.tables.run_summary import format_run_summary

    display = ProgressDisplay()
    try:
        with display.activate():
            results = run_experiment(config, **options)
    except KeyboardInterrupt:
        click.echo("Stopped. Finished runs are stored; the same command resumes.", err=True)
        raise SystemExit(130) from None

    try:
        with display.activate():
            write_tables(results)
    except InputError as error:
        display.on_problem(t"The runs are stored, but the tables were not saved: {error.message}")
    click.echo(format_run_summary(results), nl=False)
    click.echo(f"Results are in {results.directory}.", err=True)
    if display.n_problems:
        click.echo("Finished with the problems listed above. The same command retries those parts.", err=True)
        raise SystemExit(1)
