"""Reading the labels of single runs."""

import zlib
from contextlib import suppress
from pathlib import Path

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.store.reader import (
    LABELS_FILE,
    is_pinned,
    iter_current_runs,
    parse_journal_lines,
    read_manifest,
)
from ensemble_cli.experiments.store.schema import RunStatus
from ensemble_cli.experiments.store.writer import unpack_labels
from ensemble_cli.numerics.arrays import Labels


class StoredLabels:
    """The labels of the main runs that are current in `directory` now, whatever is appended later."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._path = directory.absolute() / LABELS_FILE
        self._n_bytes = self._path.stat().st_size if self._path.is_file() else 0
        self._records = {
            (group["dataset"], group["method"], group["ensemble_size"], record["repeat"]): record
            for group, record in iter_current_runs(directory, read_manifest(directory))
            if "random" not in group and "rows" not in group
        }

    def read_labels(self, dataset: str, method: str, ensemble_size: int, repeat: int) -> Labels:
        """Return the labels of a run in the dataset's row order, or raise an InputError that says why not."""
        description = f"repeat {repeat} of {method} on {dataset}"
        if (record := self._records.get((dataset, method, ensemble_size, repeat))) is None:
            raise InputError(f"{description} has not been run.")
        if record["status"] != RunStatus.OK:
            raise InputError(f"{description} failed: {record.get('error')}")
        if is_pinned(self._directory):
            raise InputError(f"{self._directory} holds pinned results, which have scores but no labels.")
        run = record["key"], repeat, record.get("sources")
        for stored in reversed(list(parse_journal_lines(self._read_lines(record["key"])))):
            if (stored["key"], stored["repeat"], stored.get("sources")) == run:
                with suppress(KeyError, TypeError, ValueError, zlib.error):
                    return unpack_labels(stored["labels"]).copy()
        raise InputError(f"{self._path} lacks the labels of {description}. Run it again with `redo`.")

    def _read_lines(self, key: str) -> list[bytes]:
        """Return the lines that contain `key`. The journal may be too large to parse for each run."""
        lines = []
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            while file.tell() < self._n_bytes and (line := file.readline()):
                if key.encode() in line:
                    lines.append(line)
        return lines
