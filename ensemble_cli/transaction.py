"""Replacing several files as one transaction, with a rollback journal.

1. The journal lists the paths, and each new file is staged beside its path under a hidden name.
2. The journal is renamed to `_ROLLBACK_JOURNAL`. Every old file is renamed to a hidden backup, and only then
   is every new file renamed to its path, so old and new files are never visible together.
3. The journal is renamed back, which is the commit. The backups and the journal are deleted.

Only step 1 needs disk space. `_recover` undoes step 2 and finishes step 3. It is idempotent, and runs after
an exception, or in the next command if the process was killed.
"""

import json
import os
import secrets
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ensemble_cli.file_content import FileContent, compute_file_checksum

# The journal's name while the visible files are consistent, and only hidden files are left to delete.
_CLEANUP_JOURNAL = ".ensemble-cleanup"
# The journal's name while some of the visible files may be missing.
_ROLLBACK_JOURNAL = ".ensemble-rollback"


class _Entry(NamedTuple):
    """One path of a transaction. `checksum` is that of the new content, and None for a removal."""

    path: Path
    token: str
    checksum: str | None

    @property
    def staged_path(self) -> Path:
        return self.path.with_name(f".ensemble-{self.token}.new")

    @property
    def backup_path(self) -> Path:
        return self.path.with_name(f".ensemble-{self.token}.old")


def apply_changes(directory: Path, changes: Mapping[Path, FileContent | None]) -> None:
    """Give every path its content, or remove it for None. Call it within `lock_and_recover(directory)`."""
    if not changes:
        return
    entries = [
        _Entry(path, secrets.token_hex(6), None if data is None else data.checksum)
        for path, data in changes.items()
    ]
    cleanup_journal, rollback_journal = directory / _CLEANUP_JOURNAL, directory / _ROLLBACK_JOURNAL
    try:
        with attribute_os_errors(directory):
            create_synced_file(cleanup_journal, [_serialize_journal(entries, directory)])
        for entry, data in zip(entries, changes.values(), strict=True):
            if data is not None:
                with attribute_os_errors(entry.path):
                    create_synced_file(entry.staged_path, data.iter_chunks())
        cleanup_journal.replace(rollback_journal)
        for entry in entries:
            if entry.path.exists():
                with attribute_os_errors(entry.path):
                    entry.path.replace(entry.backup_path)
        for entry in entries:
            if entry.checksum is not None:
                with attribute_os_errors(entry.path):
                    entry.staged_path.replace(entry.path)
        rollback_journal.replace(cleanup_journal)
    finally:
        _recover(directory)


def recover_directory(directory: Path) -> None:
    """Roll back the transaction of a killed process in `directory`, if any, or wait for a running one."""
    if any(os.path.lexists(directory / name) for name in (_CLEANUP_JOURNAL, _ROLLBACK_JOURNAL)):
        with lock_and_recover(directory):
            pass


@contextmanager
def lock_and_recover(directory: Path) -> Iterator[None]:
    """Exclude other processes' transactions from `directory`, and roll back that of a killed process."""
    with ExitStack() as stack:
        # Windows and some network file systems cannot lock a directory. Only concurrent commands need it.
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                descriptor = os.open(directory, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        _recover(directory)
        yield


def create_synced_file(path: Path, chunks: Iterable[bytes]) -> None:
    """Create the file `path` and flush `chunks` to the disk, so that a full disk raises here."""
    with path.open("xb") as file:
        file.writelines(chunks)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def attribute_os_errors(path: Path) -> Iterator[None]:
    """Make an OSError that leaves the block name `path` instead of a hidden file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def _recover(directory: Path) -> None:
    """Restore the old files of an uncommitted transaction, and delete the hidden files of any."""
    cleanup_journal, rollback_journal = directory / _CLEANUP_JOURNAL, directory / _ROLLBACK_JOURNAL
    if rollback_journal.exists():
        entries = _read_journal(rollback_journal)
        # A file that the user has created or edited since the process was killed has another checksum.
        for entry in entries:
            if entry.path.is_file() and compute_file_checksum(entry.path) == entry.checksum:
                entry.path.unlink()
        for entry in entries:
            if entry.backup_path.exists() and not os.path.lexists(entry.path):
                entry.backup_path.replace(entry.path)
        rollback_journal.replace(cleanup_journal)
    if cleanup_journal.exists():
        for entry in _read_journal(cleanup_journal):
            entry.staged_path.unlink(missing_ok=True)
            entry.backup_path.unlink(missing_ok=True)
        cleanup_journal.unlink()


def _serialize_journal(entries: list[_Entry], directory: Path) -> bytes:
    """Serialize `entries` with relative paths, which stay valid if `directory` is moved or copied."""
    root = directory.resolve()
    records = [
        [os.path.relpath(entry.path.resolve(), root), entry.token, entry.checksum] for entry in entries
    ]
    return json.dumps(records).encode()


def _read_journal(journal: Path) -> list[_Entry]:
    try:
        records = json.loads(journal.read_bytes())
    except ValueError:
        return []  # The journal is truncated, so nothing was staged.
    return [_Entry(journal.parent / name, token, checksum) for name, token, checksum in records]
