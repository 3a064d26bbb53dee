"""Writing a results directory: by one process at a time, and to append-only journals."""

import base64
import json
import os
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from filelock import AcquireReturnProxy, BaseFileLock, SoftFileLease, Timeout

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.store.diagnostics import DiagnosticsFile
from ensemble_cli.experiments.store.lock import create_lock
from ensemble_cli.experiments.store.reader import (
    LABELS_FILE,
    MANIFEST_FILE,
    RUNS_FILE,
    RunId,
    is_pinned,
    is_run_record,
    parse_journal_lines,
)
from ensemble_cli.experiments.store.schema import LabelsRecord, Manifest, RunRecord
from ensemble_cli.experiments.store.sources import Sources
from ensemble_cli.messages import Message, Parameter
from ensemble_cli.numerics.arrays import Labels
from ensemble_cli.outputs import replace_file
from ensemble_cli.progress import report_note

# Files that a run's record refers to by name.
type Attachment = Sources | DiagnosticsFile

LOCK_FILE = ".ensemble-lock"
# Seconds. Another run holds the lock until it ends, so a long wait is pointless.
LOCK_TIMEOUT = 0.5
# Seconds. A write survives a kill. An fsync guards against power loss, and costs more than a small run.
FSYNC_INTERVAL = 2.0

_OTHER_DIRECTORY_ADVICE = Message(t"Choose another directory with {Parameter('out')}.")


def pack_labels(labels: Labels) -> str:
    """Encode labels as base64 of zlib-compressed little-endian int32."""
    return base64.b64encode(zlib.compress(labels.astype("<i4").tobytes(), level=1)).decode()


def unpack_labels(packed_labels: str) -> Labels:
    """Decode the result of `pack_labels`."""
    return np.frombuffer(zlib.decompress(base64.b64decode(packed_labels)), dtype="<i4")


def encode_record(record: Mapping[str, Any]) -> bytes:
    """Encode one line of a journal."""
    return json.dumps(record, separators=(",", ":"), allow_nan=False).encode() + b"\n"


def encode_manifest(manifest: Manifest) -> bytes:
    """Encode the content of the manifest file."""
    return json.dumps(manifest, indent=1).encode() + b"\n"


def check_results_directory(directory: Path) -> None:
    """Raise an InputError if a run must not write to `directory`."""
    if is_pinned(directory) or ("results", "pinned") in pairwise(directory.resolve().parts):
        raise _build_directory_error(
            directory, f"{directory} is for pinned results, which a run never changes or resumes from."
        )
    if directory.exists() and not directory.is_dir():
        raise _build_directory_error(directory, f"{directory} is a file, not a directory.")
    if not (directory / MANIFEST_FILE).exists():
        for path in (directory / RUNS_FILE, directory / LABELS_FILE):
            if path.exists() and not _is_journal(path):
                raise _build_directory_error(directory, f"{path} was not written by ensemble.")


def _build_directory_error(directory: Path, problem: str) -> InputError:
    """Build the error for an unusable results directory."""
    return InputError(t"{problem} {_OTHER_DIRECTORY_ADVICE}", parameter="out", value=directory)


def _is_journal(path: Path) -> bool:
    """Return whether the file is empty or starts with a record of either journal."""
    with path.open("rb") as file:
        first_line = file.readline()
    if not first_line:
        return True
    return any(is_run_record(record) or "labels" in record for record in parse_journal_lines([first_line]))


class _Journal:
    """An append-only file of JSON lines."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("a+b", buffering=0)
        self._sync_time = time.monotonic()
        self._file.seek(max(0, path.stat().st_size - 1))
        if self._file.read() not in (b"", b"\n"):
            self._write_bytes(b"\n")  # terminates a truncated record, which readers then skip

    def append(self, record: Mapping[str, Any]) -> None:
        """Append one record."""
        self._write_bytes(encode_record(record))

    def _write_bytes(self, data: bytes) -> None:
        """Write all of `data`, and sync at most once in `FSYNC_INTERVAL`."""
        try:
            while data:
                data = data[self._file.write(data) :]
            if time.monotonic() - self._sync_time > FSYNC_INTERVAL:
                os.fsync(self._file.fileno())
                self._sync_time = time.monotonic()
        except OSError as error:
            raise InputError(
                f"{self._file.name} could not be written: {error.strerror}. The runs stored so far are "
                "intact; fix the cause and run the same command to resume."
            ) from error

    def close(self) -> None:
        """Sync and close the file."""
        with self._file, suppress(OSError):
            os.fsync(self._file.fileno())


class ResultsStore:
    """A results directory whose lock this process holds."""

    def __init__(
        self, directory: Path, lock: BaseFileLock, run_journal: _Journal, labels_journal: _Journal
    ) -> None:
        self.directory = directory
        self._lock = lock
        self._run_journal = run_journal
        self._labels_journal = labels_journal

    def write_manifest(self, manifest: Manifest) -> None:
        """Replace the manifest atomically."""
        replace_file(self.directory / MANIFEST_FILE, encode_manifest(manifest))

    def append_run(
        self, record: RunRecord, packed_labels: str | None = None, attachments: Iterable[Attachment] = ()
    ) -> None:
        """Store a run. Its record is written last, so that a stored run has its attachments and labels."""
        if isinstance(self._lock, SoftFileLease) and self._lock.compromise:
            raise InputError(
                f"the lock on {self.directory} was lost, as happens if this process is suspended for "
                f"{self._lock.lease_duration:g} s, so another run may be writing there. The stored runs "
                "are intact; run the same command to resume."
            )
        for attachment in attachments:
            attachment.save(self.directory)
        if packed_labels is not None:
            labels_record = LabelsRecord(key=record["key"], repeat=record["repeat"], labels=packed_labels)
            if "sources" in record:
                labels_record["sources"] = record["sources"]
            self._labels_journal.append(labels_record)
        self._run_journal.append(record)

    def read_packed_labels(self, records: Mapping[RunId, RunRecord]) -> dict[RunId, str]:
        """Return the packed labels of those of these runs whose labels are stored and intact."""
        if not records:
            return {}
        labels_by_run = {}
        with (self.directory / LABELS_FILE).open("rb") as file:
            for stored in parse_journal_lines(file):
                run_id = RunId(stored["key"], stored["repeat"])
                if run_id in records and stored.get("sources") == records[run_id].get("sources"):
                    with suppress(KeyError, TypeError, ValueError, zlib.error):
                        unpack_labels(stored["labels"])
                        labels_by_run[run_id] = stored["labels"]
        return labels_by_run


@contextmanager
def open_store(directory: Path) -> Iterator[ResultsStore]:
    """Create `directory` if necessary, lock it and open its journals."""
    with ExitStack() as stack:
        try:
            directory.mkdir(parents=True, exist_ok=True)
            lock = create_lock(directory / LOCK_FILE)
            stack.enter_context(_acquire_lock(lock, directory))
            run_journal = stack.enter_context(closing(_Journal(directory / RUNS_FILE)))
            labels_journal = stack.enter_context(closing(_Journal(directory / LABELS_FILE)))
        except Timeout:
            raise InputError(
                t"another `ensemble run` is writing to {directory}. "
                t"Wait for it, or choose another directory with {Parameter('out')}."
            ) from None
        except OSError as error:
            problem = f"{directory} cannot be written to: {error.strerror}."
            raise _build_directory_error(directory, problem) from error
        yield ResultsStore(directory, lock, run_journal, labels_journal)


def _acquire_lock(lock: BaseFileLock, directory: Path) -> AcquireReturnProxy:
    """Acquire the lock of `directory`, or raise Timeout if a live process holds it."""
    try:
        return lock.acquire(timeout=LOCK_TIMEOUT)
    except Timeout:
        if not isinstance(lock, SoftFileLease):
            raise
        report_note(
            f"{directory} is locked. Waiting {lock.lease_duration:g} s to see whether that run is alive."
        )
        return lock.acquire(timeout=lock.lease_duration + LOCK_TIMEOUT)
