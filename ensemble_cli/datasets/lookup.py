"""Loading of a dataset from the first source that has it: data directory, bundled files, cache or network."""

import gzip
import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ensemble_cli.datasets.canonical_order import to_canonical_form
from ensemble_cli.datasets.catalogue import CATALOGUE, find_supplied_file, get_cache_path, is_offline
from ensemble_cli.datasets.dataset import Dataset, DatasetUnavailableError
from ensemble_cli.datasets.download import (
    LABEL_COLUMN,
    Download,
    download_catalogue_dataset,
    download_uci_dataset,
)
from ensemble_cli.datasets.network import DownloadError
from ensemble_cli.datasets.reader import read_dataset
from ensemble_cli.errors import InputError
from ensemble_cli.io.limits import MAX_ROWS
from ensemble_cli.io.raw_table import prefix_errors_with_path
from ensemble_cli.messages import Front, OneOf, Parameter, Syntax
from ensemble_cli.outputs import replace_file
from ensemble_cli.preprocessing.column_types import ColumnType
from ensemble_cli.preprocessing.schema_inference import describe_excluded_columns
from ensemble_cli.text import suggest_choice

# No option of the reader applies to a download, so its errors advise none.
_DOWNLOAD_FRONT = Front(Syntax.KEYWORD, names={})


def load_dataset(
    name: str,
    *,
    uci: int | None = None,
    path: str | Path | None = None,
    label: str | None = None,
    data_dir: str | Path | None = None,
    offline: bool = False,
    keep_order: bool = False,
    **options: Any,
) -> Dataset:
    """Load a dataset from a file, the catalogue or the UCI repository.

    Parameters
    ----------
    name : str
        A name from the catalogue or from `data_dir`. With `uci` or `path`, any name.
    uci : int, optional
        The id of a dataset in the UCI Machine Learning Repository.
    path : str or Path, optional
        The file to read.
    label : str, optional
        The ground-truth column.
    data_dir : str or Path, optional
        A directory that is searched first, for ``<name>.csv``.
    offline : bool
        Never download. The environment variable ``ENSEMBLE_OFFLINE`` has the same effect.
    keep_order : bool
        Keep the rows of a catalogue dataset in the order of their file, as a pool made from that file needs.
    **options
        Passed to `read_dataset`, unless the file is a download.

    Raises
    ------
    DatasetUnavailableError
        If there is no local copy and the download fails or is forbidden.
    InputError
        If the name is unknown or the file is invalid.
    """
    entry = CATALOGUE.get(name)
    if entry and (path or uci not in (None, entry.uci) or label not in (None, LABEL_COLUMN)):
        entry = None  # other data under a name from the catalogue

    def read_file(file: Path, label: str | None = LABEL_COLUMN, **options: Any) -> Dataset:
        dataset = read_dataset(name, file, entry=entry, label=label, **options)
        if entry and file != entry.bundled_file:
            return to_canonical_form(dataset, entry, keep_order=keep_order)
        return dataset

    bundled_file = entry.bundled_file if entry else None
    if local_file := path or find_supplied_file(name, data_dir) or bundled_file:
        with prefix_errors_with_path(local_file):
            return read_file(Path(local_file), label, **options)

    if entry:
        cache_path = get_cache_path(name)
        download = partial(download_catalogue_dataset, name, entry.uci)
    elif uci is not None:
        cache_path = get_cache_path(f"uci-{uci}-{label}" if label else f"uci-{uci}")
        download = partial(download_uci_dataset, uci, label)
    elif name in CATALOGUE:
        raise InputError(
            t"the ground truth of {name} is the column {LABEL_COLUMN!r}, not {label!r}. "
            t"Remove {Parameter('label_column')}, or give your file as {Parameter('path')}.",
            parameter="label_column",
            value=label,
        )
    else:
        raise InputError(f"there is no dataset {name!r}. {suggest_choice(name, CATALOGUE)}")

    with suppress(InputError, OSError, json.JSONDecodeError):  # an absent or corrupt copy is downloaded again
        column_roles = {} if entry else json.loads(_get_roles_path(cache_path).read_bytes())
        return _read_download(cache_path, column_roles, read_file)
    try:
        if is_offline(offline):
            raise DownloadError("there is no local copy, and offline mode forbids a download")
        return _download_to_cache(cache_path, download, read_file)
    except DownloadError as error:
        setting = OneOf(Parameter("data_dir"), "ENSEMBLE_DATA_DIR")
        raise DatasetUnavailableError(
            t"{name} is not available: {error}. To supply it, save it as {name}.csv (a header row, the "
            t"features, and the ground truth last), and give its directory as {setting}."
        ) from error


def _get_roles_path(cache_path: Path) -> Path:
    """Return the path that stores the `column_roles` of a cached download, which CSV cannot express."""
    return cache_path.with_suffix(".json")


def _read_download(
    path: Path, column_roles: dict[str, list[str]], read_file: Callable[..., Dataset]
) -> Dataset:
    """Read a downloaded table with the roles of its declared types."""
    # UCI serves plain tables, so no row is a note or a total.
    dataset = read_file(path, header=True, keep_lines=f"1-{MAX_ROWS}", **column_roles)
    if date_columns := column_roles.get("ignore"):
        dataset.notes += describe_excluded_columns(dict.fromkeys(date_columns, ColumnType.DATETIME))
    return dataset


def _download_to_cache(
    cache_path: Path, download: Callable[[], Download], read_file: Callable[..., Dataset]
) -> Dataset:
    """Download and read a dataset, and cache it only if it is valid."""
    frame, column_roles = download()
    content = gzip.compress(frame.to_csv(index=False).encode(), mtime=0)
    with TemporaryDirectory() as directory:
        temporary_file = Path(directory, "download.csv.gz")
        temporary_file.write_bytes(content)
        try:
            dataset = _read_download(temporary_file, column_roles, read_file)
        except InputError as error:
            cause = _DOWNLOAD_FRONT.render(error.message).rstrip(".")
            raise DownloadError(f"the downloaded content is invalid: {cause}") from error
    try:
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(cache_path, content)
        replace_file(_get_roles_path(cache_path), json.dumps(column_roles).encode())
    except OSError as error:
        dataset.notes.append(f"Could not cache the download in {cache_path.parent}: {error.strerror}.")
    return dataset
