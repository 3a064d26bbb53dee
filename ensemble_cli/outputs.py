"""Writing output files: atomically, and never over an input or a file that we did not write.

A hidden manifest in each output directory lists the checksum and name of every file written there. A file
may be replaced only while it still matches its entry, so one that the user has edited is safe too.
"""

import hashlib
import os
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile
from urllib.parse import quote

from ensemble_cli.errors import InputError
from ensemble_cli.file_content import FileContent, compute_file_checksum
from ensemble_cli.transaction import (
    apply_changes,
    attribute_os_errors,
    create_synced_file,
    lock_and_recover,
    recover_directory,
)

CHECKSUM_MANIFEST = ".ensemble-outputs"
# More streamed content waits in a temporary file beside the output, until its checksum is known.
_MAX_SPOOLED_BYTES = 64_000_000

# An iterator streams a file that may be too large for the memory.
type Content = str | bytes | Iterator[bytes]


def sanitize_file_stem(name: str) -> str:
    """Turn a user's name into one harmless path component. Different names give different stems."""
    if re.fullmatch(r"\w([\w.-]{0,58}\w)?", name):
        return name
    readable = re.sub(r"\W+", "_", name).strip("_")[:40]
    return f"{readable or 'name'}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}"


def check_output(path: Path, *, inputs: Iterable[Path] = ()) -> None:
    """Raise InputError if `path` may not be written. Call it before long work, to refuse early."""
    if not os.path.lexists(path):
        directory = _find_existing_parent(path)
        if not directory.is_dir():
            raise InputError(f"{directory} is a file, not a directory. Choose another output path.")
        if not os.access(directory, os.W_OK):
            raise InputError(f"{directory} is read-only. Choose another output path.")
    elif path.is_symlink() or not path.is_file():
        raise InputError(f"{path} exists and is not a regular file. Choose another output path.")
    elif any(input_path.exists() and path.samefile(input_path) for input_path in inputs):
        raise InputError(f"{path} is an input of this command. Choose another output path.")
    elif _format_manifest_entry(path, compute_file_checksum(path)) not in _read_manifest(path):
        raise InputError(
            f"{path} was not written by ensemble, or has been edited since, so it is left as it is. "
            "Move or delete it, or choose another output path."
        )


def write_output(path: Path, content: Content, *, inputs: Iterable[Path] = ()) -> None:
    """Write one file, creating its directory if necessary. Text is UTF-8, with its line ends kept."""
    recover_directory(path.parent)
    with _spool_contents({path: content}) as contents:
        for changed_path, data in _prepare_changes(contents, list(inputs)).items():
            _replace_with_chunks(changed_path, data.iter_chunks())


def write_outputs(files: Mapping[Path, Content], *, inputs: Iterable[Path] = ()) -> None:
    """Write `files` as one transaction of the innermost directory that contains them all."""
    directory = Path(os.path.commonpath([path.absolute().parent for path in files]))
    write_output_set(directory, files, inputs=inputs)


def write_output_set(
    directory: Path,
    files: Mapping[Path, Content],
    *,
    stale: Iterable[Path] = (),
    inputs: Iterable[Path] = (),
) -> None:
    """Write `files` and remove the `stale` outputs of an earlier command, as one transaction.

    Parameters
    ----------
    directory : Path
        Holds the journal, from which `recover_directory` rolls back after the process is killed.
    files : mapping of Path to str, bytes or iterator of bytes
        The content by path. A path need not be in `directory`. Missing directories are created.
    stale : iterable of Path
        Files to remove, except those in `files` or `inputs` and those that the user has written or edited.
        It is iterated after recovery, so a lazy `Path.glob` finds the files of a killed command too.
    inputs : iterable of Path
        Files that must not be replaced or removed.
    """
    input_paths = list(inputs)
    with _spool_contents(files) as contents:
        directory.mkdir(parents=True, exist_ok=True)
        with lock_and_recover(directory):
            changes: dict[Path, FileContent | None] = dict(_prepare_changes(contents, input_paths))
            written_paths = {path.resolve() for path in files}
            for path in stale:
                if path.is_file() and path.resolve() not in written_paths:
                    with suppress(InputError):
                        check_output(path, inputs=input_paths)
                        changes[path] = None
            apply_changes(directory, changes)


def replace_file(path: Path, data: bytes) -> None:
    """Write `data` to `path` atomically, replacing whatever is there."""
    _replace_with_chunks(path, [data])


def _replace_with_chunks(path: Path, chunks: Iterable[bytes]) -> None:
    temporary_path = path.with_name(f".ensemble-{secrets.token_hex(6)}.part")
    try:
        with attribute_os_errors(path):
            create_synced_file(temporary_path, chunks)
            temporary_path.replace(path)
    finally:
        if temporary_path.exists():
            temporary_path.unlink()


def _find_existing_parent(path: Path) -> Path:
    return next(parent for parent in path.absolute().parents if parent.exists())


@contextmanager
def _spool_contents(files: Mapping[Path, Content]) -> Iterator[dict[Path, FileContent]]:
    """Consume any iterators, in order. An error in one of them thus leaves every file as it is."""
    # The system's temporary directory may be in memory.
    directory = next((str(_find_existing_parent(path)) for path in files), None)
    with SpooledTemporaryFile(_MAX_SPOOLED_BYTES, dir=directory) as spool:
        contents = {}
        for path, data in files.items():
            if isinstance(data, Iterator):
                with attribute_os_errors(path):
                    contents[path] = FileContent.from_chunks(data, spool)
            else:
                contents[path] = FileContent.from_bytes(data.encode() if isinstance(data, str) else data)
        yield contents


def _prepare_changes(files: Mapping[Path, FileContent], inputs: list[Path]) -> dict[Path, FileContent]:
    """Check and return the files whose content changes, with their directories and manifest entries made."""
    changed = {path: data for path, data in files.items() if not _has_content(path, data)}
    for path in changed:
        check_output(path, inputs=inputs)
    for path, data in changed.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        # The entry precedes the file, so that a crash never leaves an output that the manifest lacks.
        if (entry := _format_manifest_entry(path, data.checksum)) not in _read_manifest(path):
            with attribute_os_errors(path), (path.parent / CHECKSUM_MANIFEST).open("ab") as manifest:
                manifest.write(entry)
    return changed


def _has_content(path: Path, data: FileContent) -> bool:
    return (
        path.is_file() and path.stat().st_size == data.size and compute_file_checksum(path) == data.checksum
    )


def _format_manifest_entry(path: Path, checksum: str) -> bytes:
    return f"{checksum}  {quote(os.fsencode(path.name))}\n".encode()


def _read_manifest(path: Path) -> bytes:
    manifest = path.parent / CHECKSUM_MANIFEST
    return manifest.read_bytes() if manifest.is_file() else b""
