"""The commands `ensemble datasets list` and `ensemble datasets fetch`."""

from pathlib import Path

import click

from ensemble_cli.cli.options import add_data_options, render_message
from ensemble_cli.errors import InputError
from ensemble_cli.text import suggest_choice


@click.group("datasets")
def command() -> None:
    """List or download the datasets of the catalogue."""


@command.command("list")
@add_data_options
def list_datasets(data_dir: Path | None, offline: bool) -> None:
    """Show each dataset's shape, source, licence and credit."""
    from tabulate import tabulate

    from ensemble_cli.datasets.catalogue import CATALOGUE, find_supplied_file, get_cache_path

    rows = []
    for name, entry in CATALOGUE.items():
        if find_supplied_file(name, data_dir):
            source = "data directory"
        elif entry.bundled_file:
            source = "bundled"
        elif get_cache_path(name).is_file():
            source = "cached"
        else:
            source = "missing" if offline else "to download"
        shape = entry.n_rows, entry.n_features, entry.n_classes
        rows.append([name, entry.group, *shape, source, entry.licence, entry.credit])
    headers = ["Name", "Used by", "Rows", "Features", "Classes", "Source", "Licence", "Credit"]
    click.echo(tabulate(rows, headers))


@command.command("fetch")
@click.argument("names", nargs=-1)
@add_data_options
def fetch_datasets(names: tuple[str, ...], data_dir: Path | None, offline: bool) -> None:
    """Download and verify datasets, for later use offline.

    NAMES are catalogue names or UCI ids. The default is the whole catalogue.
    """
    from ensemble_cli.datasets.catalogue import CATALOGUE
    from ensemble_cli.datasets.lookup import load_dataset

    unknown_names = [name for name in names if name not in CATALOGUE and not name.isdecimal()]
    if unknown_names:
        problems = [
            f"there is no dataset {name!r}. {suggest_choice(name, CATALOGUE)}" for name in unknown_names
        ]
        raise InputError("\n".join(problems))
    has_failures = False
    for name in names or CATALOGUE:
        uci_id = int(name) if name.isdecimal() else None
        try:
            dataset = load_dataset(name, uci=uci_id, data_dir=data_dir, offline=offline)
        except InputError as error:
            click.echo(render_message(error.message), err=True)
            has_failures = True
            continue
        n_rows, n_features = dataset.features.shape
        click.echo(f"{name}: {n_rows} rows, {n_features} features")
        for note in dataset.notes:
            click.echo(f"{name}: {render_message(note)}", err=True)
    if has_failures:
        raise SystemExit(1)
