"""A private set of user modules, imported from their source whatever the process has already loaded."""

import importlib
import inspect
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from ensemble_cli.experiments.plugins.file_tracking import FileAccessTracker
from ensemble_cli.experiments.plugins.user_files import fingerprint_file, is_user_file
from ensemble_cli.experiments.store.sources import FileFingerprint


class SourceSnapshot(NamedTuple):
    """The absolute path and the source code of a module."""

    path: str
    source: bytes

    @classmethod
    def from_file(cls, file: str | Path) -> SourceSnapshot:
        """Read the current content of `file`."""
        return cls(os.path.abspath(file), Path(file).read_bytes())  # noqa: PTH100


class ImportSandbox:
    """A meta path finder with its own `sys.path` and its own user modules.

    Parameters
    ----------
    directory : Path
        Searched first for imports, like the directory of a script.
    snapshots : dict of str to SourceSnapshot
        By module name; extended with each user module that is imported. A module is run from its snapshot,
        so an edit during a run changes nothing and another machine needs no copy of the file.
    """

    def __init__(self, directory: Path, snapshots: dict[str, SourceSnapshot]) -> None:
        self.tracker = FileAccessTracker()
        self._directory = directory
        self._snapshots = snapshots
        self._modules: dict[str, ModuleType] = {}
        self._search_paths = [str(directory), *sys.path]
        importlib.invalidate_caches()

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Swap the sandbox's modules and search paths in for the block, and track the files that it uses."""
        loaded_modules = _find_user_modules()
        shared_names = self._select_shared_modules(loaded_modules)
        for name in shared_names:
            self._track_shared_file(loaded_modules[name])
        hidden_modules = {name: sys.modules.pop(name) for name in loaded_modules.keys() - shared_names}
        sys.modules.update(self._modules)
        outer_search_paths = sys.path
        sys.path = self._search_paths
        sys.meta_path.insert(0, self)
        try:
            with self.tracker.activate():
                yield
        finally:
            sys.meta_path.remove(self)
            for name, file in _find_user_modules().items():
                if _is_extension_module(file) and _fingerprint_once(file):
                    self._track_shared_file(file)
                elif name not in shared_names:
                    self._modules[name] = sys.modules.pop(name)
            self._search_paths = sys.path
            sys.path = outer_search_paths
            sys.modules.update(hidden_modules)

    def _select_shared_modules(self, loaded_modules: dict[str, str]) -> set[str]:
        """Return the names of the loaded user modules that are not imported again."""
        # An extension module cannot be imported twice, so its whole package stays as first imported.
        compiled_packages = {
            name.partition(".")[0] for name, file in loaded_modules.items() if _is_extension_module(file)
        }
        return {name for name in loaded_modules if name.partition(".")[0] in compiled_packages}

    def _track_shared_file(self, file: str) -> None:
        """Record the file of a module that is not imported again, as this process first saw it."""
        if fingerprint := _fingerprint_once(file):
            self.tracker.input_files[file] = fingerprint

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        """Find a module with the other finders, and load a user module from its snapshot."""
        if name in sys.stdlib_module_names:  # a user file must not shadow the standard library
            return PathFinder.find_spec(name, [entry for entry in sys.path if entry != str(self._directory)])
        other_finders = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in other_finders)), None)
        snapshot = self._snapshots.get(name)
        if spec and (file := spec.origin) and file.endswith(".py") and is_user_file(file):
            if not snapshot or snapshot.path != os.path.abspath(file):  # noqa: PTH100
                snapshot = self._snapshots[name] = SourceSnapshot.from_file(file)
        elif not spec and not snapshot and any(module.startswith(f"{name}.") for module in self._snapshots):
            spec = ModuleSpec(name, None, is_package=True)  # a namespace package, on another machine
            spec.submodule_search_locations = [str(self._directory / name)]
        if not snapshot:
            return spec
        loader = _SnapshotLoader(name, snapshot, self.tracker)
        return spec_from_file_location(name, snapshot.path, loader=loader)


class _SnapshotLoader(SourceFileLoader):
    """A loader that never uses cached bytecode, which misses an edit of equal size within one second."""

    def __init__(self, name: str, snapshot: SourceSnapshot, tracker: FileAccessTracker) -> None:
        super().__init__(name, snapshot.path)
        self._source = snapshot.source
        self._tracker = tracker

    def get_code(self, _: str) -> CodeType:
        """Compile the snapshot, and record it as an input file."""
        self._tracker.input_files[self.path] = FileFingerprint.from_source(self._source)
        return compile(self._source, self.path, "exec", dont_inherit=True)


_fingerprint_once = cache(fingerprint_file)
# Spares `_find_user_modules` the inspection of every library module on each call.
_known_library_modules: dict[str, Any] = {}


def _is_extension_module(file: str) -> bool:
    """Return whether `file` is a compiled module."""
    return file.endswith(tuple(EXTENSION_SUFFIXES))


def _find_user_modules() -> dict[str, str]:
    """Return the file of each loaded user module by name, or the directory of a namespace package."""
    location_by_name = {}
    for name, module in sys.modules.copy().items():
        if _known_library_modules.get(name) is module or name in ("__main__", "__mp_main__"):
            continue
        spec: Any = inspect.getattr_static(module, "__spec__", None)  # which triggers no lazy import
        locations = []
        with suppress(AttributeError, KeyError):
            locations = [spec.origin] if spec.has_location else list(spec.submodule_search_locations or [])
        if locations and (isinstance(spec.loader, _SnapshotLoader) or all(map(is_user_file, locations))):
            location_by_name[name] = locations[0]
        else:
            _known_library_modules[name] = module
    return location_by_name
