"""The catalogue of named datasets, and the three local sources of a dataset's file.

In order of precedence, these are the user's data directory, the bundled files and the download cache.
This module imports no numerical library, so that configs and `ensemble datasets list` load quickly.
"""

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path

import click
from platformdirs import user_cache_path

from ensemble_cli.errors import InputError
from ensemble_cli.outputs import sanitize_file_stem
from ensemble_cli.resources import DATA_DIRECTORY

OFFLINE_VARIABLE = "ENSEMBLE_OFFLINE"


@dataclass(frozen=True)
class Entry:
    """One dataset of `data/catalogue.toml`, with the shape that every copy of it must have."""

    name: str
    group: str  # the paper that uses it ("frec" or "fcesqp"), or "extra"
    n_features: int
    class_sizes: list[int]  # in descending order
    credit: str
    licence: str
    uci: int | None = None  # its id in the UCI Machine Learning Repository
    decimals: int | None = None  # the precision of its coarsest source, to which every copy is rounded

    @property
    def n_rows(self) -> int:
        """The number of samples."""
        return sum(self.class_sizes)

    @property
    def n_classes(self) -> int:
        """The number of ground-truth classes."""
        return len(self.class_sizes)

    @property
    def bundled_file(self) -> Path | None:
        """The copy that ships with the package, if there is one."""
        path = DATA_DIRECTORY / "datasets" / f"{self.name}.csv.gz"
        return path if path.is_file() else None


def _load_catalogue() -> dict[str, Entry]:
    document = tomllib.loads((DATA_DIRECTORY / "catalogue.toml").read_text(encoding="utf-8"))
    return {name: Entry(name, **fields) for name, fields in document.items()}


CATALOGUE = _load_catalogue()


def find_supplied_file(name: str, data_dir: str | Path | None) -> Path | None:
    """Return `<data_dir>/<name>.csv` if it exists. A `name` with a directory part never matches."""
    if not data_dir or Path(name).name != name:
        return None
    path = Path(data_dir, f"{name}.csv")
    return path if path.is_file() else None


def get_cache_path(cache_key: str) -> Path:
    """Return the path of a cached download. It is gzipped, so that its checksum reveals corruption."""
    return user_cache_path("ensemble") / "datasets" / f"{sanitize_file_stem(cache_key)}.csv.gz"


def is_offline(requested: bool = False) -> bool:
    """Return whether downloads are forbidden, by the caller or by the variable ENSEMBLE_OFFLINE.

    A value that is not a boolean raises an InputError: a typing error must not allow a download.
    """
    value = os.environ.get(OFFLINE_VARIABLE, "")
    try:
        return requested or click.BOOL(value)
    except click.BadParameter:
        raise InputError(
            f"{OFFLINE_VARIABLE} must be a boolean such as 1, 0, yes or no, got {value!r}."
        ) from None
