"""The directory `sources/`: checksums and copies of the user files, in each state that a run has used."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ensemble_cli.experiments.store.results import SourceFile
from ensemble_cli.experiments.store.schema import SOURCE_FILE_SCHEMA, SourceListingRecord
from ensemble_cli.outputs import replace_file, sanitize_file_stem

SOURCES_DIRECTORY = "sources"
LISTING_FILE = "used-files.json"
# Hexadecimal digits of `Sources.name`. Part of the stored format.
NAME_LENGTH = 12


class FileFingerprint(NamedTuple):
    """The SHA-256 checksum of a file and, if it is code, its content. Data may be large or private."""

    checksum: str
    source: bytes | None = None

    @classmethod
    def from_source(cls, source: bytes) -> FileFingerprint:
        """Fingerprint the content of a code file."""
        return cls(hashlib.sha256(source).hexdigest(), source)


class SourceListing(NamedTuple):
    """A stored `Sources`."""

    code_identity: str
    files: list[SourceFile]


@dataclass(frozen=True)
class Sources:
    """The code and the user files on which a run or a user-defined metric depends."""

    code_identity: str
    files: dict[str, FileFingerprint]  # by path relative to the config, so that a project can be moved

    @classmethod
    def from_absolute_paths(
        cls, code_identity: str, files: Mapping[str, FileFingerprint], config_directory: Path
    ) -> Sources:
        """Build it from fingerprints by absolute path."""
        relative_files = {
            _make_relative(path, config_directory): file for path, file in sorted(files.items())
        }
        return cls(code_identity, relative_files)

    @property
    def name(self) -> str:
        """The content hash that names its directory. Run records store it, so it must not change."""
        checksums = {path: file.checksum for path, file in self.files.items()}
        return hashlib.sha256(json.dumps([self.code_identity, checksums]).encode()).hexdigest()[:NAME_LENGTH]

    def save(self, results_directory: Path) -> None:
        """Write the copies of the code and then the listing, unless they are already stored."""
        if read_source_listing(results_directory, self.name):
            return
        subdirectory = Path(SOURCES_DIRECTORY, self.name)
        (results_directory / subdirectory).mkdir(parents=True, exist_ok=True)
        listing = SourceListingRecord(code=self.code_identity, files=[])
        for path, file in self.files.items():
            copy_path = None
            if file.source is not None:
                parts = ("_up" if part == ".." else sanitize_file_stem(part) for part in path.split("/"))
                copy_path = subdirectory.joinpath(*parts).as_posix()
                (results_directory / copy_path).parent.mkdir(parents=True, exist_ok=True)
                replace_file(results_directory / copy_path, file.source)
            listing["files"].append(SOURCE_FILE_SCHEMA.serialize(SourceFile(path, file.checksum, copy_path)))
        content = json.dumps(listing, indent=1).encode() + b"\n"
        replace_file(results_directory / subdirectory / LISTING_FILE, content)


def read_source_listing(results_directory: Path, name: object) -> SourceListing | None:
    """Return the listing stored under `name`, or None if the name is invalid or the listing unreadable."""
    if re.fullmatch(f"[0-9a-f]{{{NAME_LENGTH}}}", str(name)):
        with suppress(OSError, ValueError, KeyError, TypeError):
            path = results_directory / SOURCES_DIRECTORY / str(name) / LISTING_FILE
            listing: SourceListingRecord = json.loads(path.read_bytes())
            return SourceListing(listing["code"], list(map(SOURCE_FILE_SCHEMA.deserialize, listing["files"])))
    return None


def _make_relative(path: str, directory: Path) -> str:
    """Return `path` relative to `directory`, with forward slashes."""
    with suppress(ValueError):  # a path on another Windows drive stays absolute
        path = os.path.relpath(path, directory)
    return Path(path).as_posix()
