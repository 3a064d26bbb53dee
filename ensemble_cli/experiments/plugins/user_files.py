"""User files: resolving their paths, distinguishing them from installed files, and hashing them."""

import hashlib
import os
import sys
import sysconfig
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.store.sources import FileFingerprint

# Files that are copied into the results directory. Of other files only the checksum is stored.
CODE_SUFFIXES = (".py", ".m", ".r", ".jl", ".sh")

# This package, the standard library and the operating system.
_SYSTEM_DIRECTORIES = [
    Path(__file__).resolve().parents[2],
    *(Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "platstdlib")),
    *map(Path, ["/proc", "/sys", "/dev", "/etc", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/share"]),
]
# Installed packages and bytecode, wherever they are.
_GENERATED_DIRECTORY_NAMES = {"site-packages", "dist-packages", "__pycache__"}
_NUMBA_CACHE_SUFFIXES = (".nbi", ".nbc")


def find_user_file(path: str, config_directory: Path, *, allow_directory: bool = False) -> Path:
    """Resolve a `path` from a config, or raise an InputError if it is not a file or an allowed directory."""
    # Unlike pathlib, os.path does not raise for an unknown ~user or an overlong name.
    file = config_directory / os.path.expanduser(path)  # noqa: PTH111
    if not os.path.isfile(file) and not (allow_directory and os.path.isdir(file)):  # noqa: PTH112, PTH113
        raise build_missing_file_error(file)
    return file


def build_missing_file_error(file: Path) -> InputError:
    """Build the error for a file that a config names and that does not exist."""
    return InputError(f"there is no file {file}. Paths are relative to the config.")


@cache
def is_user_file(file: str) -> bool:
    """Return whether a file or directory belongs to neither the system nor an installed package."""
    path = Path(os.path.realpath(file))
    if _GENERATED_DIRECTORY_NAMES & set(path.parts) or path.suffix in _NUMBA_CACHE_SUFFIXES:
        return False
    return not any(part in _SYSTEM_DIRECTORIES or _is_installed(part) for part in [path, *path.parents])


def _is_installed(path: Path) -> bool:
    """Return whether `pip install --target` has put `path` into a directory of `sys.path`."""
    return str(path.parent) in sys.path and path.name in _list_installed_names(path.parent)


@cache
def _list_installed_names(directory: Path) -> set[str]:
    """Return the top-level names in the RECORD files of the distributions in `directory`."""
    records = (record.read_text("utf-8").splitlines() for record in directory.glob("*.dist-info/RECORD"))
    return {line.partition(",")[0].partition("/")[0] for lines in records for line in lines}


def fingerprint_file(file: str | Path) -> FileFingerprint | None:
    """Return the current fingerprint of `file`, or None if it is not a readable file."""
    with suppress(OSError, ValueError):
        if (path := Path(file)).is_file():
            status = path.stat()
            return _read_fingerprint(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return None


@lru_cache(maxsize=1024)
def _read_fingerprint(path: Path, *_cache_key: int) -> FileFingerprint:
    """Hash a file. The further arguments make the cache miss once the file has changed."""
    if path.suffix.lower() in CODE_SUFFIXES:
        return FileFingerprint.from_source(path.read_bytes())
    with path.open("rb") as file:
        return FileFingerprint(hashlib.file_digest(file, "sha256").hexdigest())
