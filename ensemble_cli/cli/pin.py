"""`ensemble pin`: keep an experiment's scores as the reference of `ensemble check`."""

from pathlib import Path

import click

from ensemble_cli.cli.view_options import EXISTING_DIRECTORY
from ensemble_cli.text import format_count


@click.command("pin")
@click.argument("directory", metavar="DIR", type=EXISTING_DIRECTORY)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The directory of the pinned results.  [default: results/pinned/<name>]",
)
def command(directory: Path, out: Path | None) -> None:
    """Keep results as the reference for `ensemble check`.

    DIR is the results directory of a finished experiment. Its scores are copied without labels or code, to
    be committed. They replace those that were pinned before.
    """
    from ensemble_cli.experiments.pin import pin_results
    from ensemble_cli.experiments.store.reader import load_results

    pinned = load_results(pin_results(directory, out))
    runs = pinned.all_runs
    click.echo(
        f"Pinned {format_count(len(runs), 'run')} on {format_count(len(pinned.datasets), 'dataset')} "
        f"in {pinned.directory}.",
        err=True,
    )
    if n_failed := int((runs["status"] != "ok").sum()):
        click.echo(f"Of these, {n_failed:,} failed, and have no score to check.", err=True)
