"""Tracking of the user files that running code reads, through an audit hook (PEP 578)."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from typing import Any

from ensemble_cli.experiments.plugins.user_files import fingerprint_file, is_user_file
from ensemble_cli.experiments.store.sources import FileFingerprint
from ensemble_cli.experiments.timing import exclude_elapsed_time


class FileAccessTracker:
    """The user files that were read while it was active, each as first read. Written files are excluded."""

    def __init__(self) -> None:
        self.input_files: dict[str, FileFingerprint] = {}
        self._seen_paths: set[str] = set()

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Record the file accesses within the block."""
        earlier_paths = set(self.input_files)
        _active_trackers.append(self)
        try:
            yield
        finally:
            _active_trackers.remove(self)
            for path in (self.input_files.keys() - earlier_paths) & self._seen_paths:
                if not Path(path).exists():  # a temporary file, such as the output of a subprocess
                    del self.input_files[path]

    def record_access(self, file: Any, is_write: bool = False) -> None:
        """Record an access to `file`. Anything but a path, such as a file descriptor, is ignored."""
        if not isinstance(file, str | bytes | os.PathLike):
            return
        path = os.path.abspath(os.fsdecode(file))  # noqa: PTH100
        if is_write:
            self._seen_paths.add(path)
            self.input_files.pop(path, None)
        elif path not in self._seen_paths and os.path.isfile(path):  # noqa: PTH113
            self._seen_paths.add(path)  # first, because hashing opens the file and re-enters this method
            start_time = perf_counter()
            if is_user_file(path) and (fingerprint := fingerprint_file(path)):
                self.input_files.setdefault(path, fingerprint)
            exclude_elapsed_time(perf_counter() - start_time)


_active_trackers: list[FileAccessTracker] = []


def install_audit_hook() -> None:
    """Enable the trackers. Call it only in a worker process, because an audit hook cannot be removed."""
    sys.addaudithook(_handle_audit_event)


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    """Pass the files that an audit event names to the active trackers."""
    for tracker in _active_trackers:
        if event == "open":
            file, _, flags = arguments[:3]
            tracker.record_access(file, is_write=bool(flags & (os.O_WRONLY | os.O_CREAT)))
        elif event == "exec":  # a module that is loaded through importlib may come from bytecode, unopened
            tracker.record_access(getattr(arguments[0], "co_filename", None))
        elif event in ("ctypes.dlopen", "sqlite3.connect"):
            tracker.record_access(arguments[0])
        elif event == "subprocess.Popen" and isinstance(arguments[1], list):
            _, command, working_directory = arguments[:3]
            for argument in command:
                tracker.record_access(Path(os.fsdecode(working_directory or "."), os.fsdecode(argument)))
