"""Static discovery of the files that a command may use, by following names from script to script."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import product
from pathlib import Path

from ensemble_cli.experiments.plugins.user_files import CODE_SUFFIXES, is_user_file
from ensemble_cli.experiments.store.reader import RUNS_FILE

# Bounds the walk below one search path, which may be as large as a home directory.
MAX_WALKED_DIRECTORIES = 2_000

_PYTHON = ".py"
_MATLAB = ".m"
# Python and MATLAB scripts refer to a code file by its stem. This gives the language for each such file.
_LANGUAGE_BY_SUFFIX = {".py": _PYTHON} | dict.fromkeys(
    [".m", ".p", ".oct", ".mex", ".mexa64", ".mexw64", ".mexmaci64", ".mexmaca64"], _MATLAB
)
_NAME_PATTERNS = [
    r"\w+",  # an identifier
    r"(?<![\w./\\-])[./\\-]*\w[\w./\\-]*",  # a path
    r"(?<=')[^'\n]+(?=')",  # a single-quoted string
    r'(?<=")[^"\n]+(?=")',  # a double-quoted string
]


def find_referenced_files(arguments: list[str], directory: Path) -> list[Path]:
    """Return the user files that `arguments` name, those that the scripts among them name, and so on.

    A name is looked up in `directory`, beside each script, and in each directory that is named. Code is
    also looked up below these, as with MATLAB's `addpath(genpath(...))`. The result may have extra files.
    """
    return _ReferenceSearch(arguments, directory).find_files()


class _ReferenceSearch:
    """A fixed-point iteration over the names that are seen and the directories that are searched."""

    def __init__(self, arguments: list[str], directory: Path) -> None:
        self._working_directory = directory
        self._names = {*arguments, *_extract_names(" ".join(arguments))}
        self._stems = set(product([_PYTHON, _MATLAB], self._names))  # (language, stem)
        self._explicit_paths = _resolve_paths(self._names, directory)
        self._search_paths = {directory}
        self._indexed_directories: set[Path] = set()
        self._code_by_stem: dict[tuple[str, str], list[Path]] = defaultdict(list)
        self._entries_by_directory: dict[Path, set[str]] = {}

    def find_files(self) -> list[Path]:
        """Iterate until no file and no search path is added."""
        files: set[Path] = set()
        while True:
            candidates = self._list_candidates()
            # Unlike pathlib, os.path does not raise for text that cannot be a path.
            new_files = {
                path
                for path in candidates - files
                if os.path.isfile(path) and is_user_file(str(path))  # noqa: PTH113
            }
            directories = set(filter(self._is_search_path, candidates))
            if not new_files and directories <= self._search_paths:
                return sorted(files)
            files |= new_files
            self._search_paths |= directories
            for script in filter(_is_script, new_files):
                self._scan_script(script)

    def _list_candidates(self) -> set[Path]:
        """Return every path to which a name may refer."""
        for directory in sorted(self._search_paths - self._indexed_directories):
            self._index_code(directory)
        candidates = set(self._explicit_paths)
        for directory in self._search_paths:
            candidates.update(directory / name for name in self._names & self._list_entries(directory))
        for stem in self._stems & self._code_by_stem.keys():
            candidates.update(self._code_by_stem[stem])
        return candidates

    def _is_search_path(self, path: Path) -> bool:
        """Return whether `path` is a directory, but neither the root nor results, which copy the scripts."""
        is_directory = os.path.isdir(path)  # noqa: PTH112
        return is_directory and path != path.parent and RUNS_FILE not in self._list_entries(path)

    def _list_entries(self, directory: Path) -> set[str]:
        """Return the names in `directory`."""
        if directory not in self._entries_by_directory:
            self._entries_by_directory[directory] = {path.name for path in directory.glob("*")}
        return self._entries_by_directory[directory]

    def _scan_script(self, script: Path) -> None:
        """Add the names in `script`, and its directory as a search path."""
        names = _extract_names(script.read_text("utf-8", "replace"))
        self._search_paths.add(script.parent)
        self._names |= names
        for directory in (self._working_directory, script.parent):
            self._explicit_paths |= _resolve_paths(names, directory)
        suffix = script.suffix.lower()
        is_shell_script = suffix in ("", ".sh")  # which may start any language
        self._stems.update(product([_PYTHON, _MATLAB] if is_shell_script else [suffix], names))

    def _index_code(self, root: Path) -> None:
        """Index the code files below `root` by language and stem."""
        for n_walked, (directory, subdirectories, file_names) in enumerate(os.walk(root)):
            is_indexed = Path(directory) in self._indexed_directories
            if is_indexed or n_walked > MAX_WALKED_DIRECTORIES or not is_user_file(directory):
                subdirectories.clear()
                continue
            self._indexed_directories.add(Path(directory))
            if RUNS_FILE in file_names:
                subdirectories.clear()
            subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
            for path in (Path(directory, name) for name in file_names):
                if path.suffix in _LANGUAGE_BY_SUFFIX:
                    self._code_by_stem[_LANGUAGE_BY_SUFFIX[path.suffix], path.stem].append(path)


def _is_script(path: Path) -> bool:
    """Return whether the file has the suffix of code or a shebang line."""
    with path.open("rb") as file:
        return path.suffix.lower() in CODE_SUFFIXES or file.read(2) == b"#!"


def _extract_names(text: str) -> set[str]:
    """Return the identifiers, paths and quoted strings in `text`."""
    return {name for pattern in _NAME_PATTERNS for name in re.findall(pattern, text)}


def _resolve_paths(names: Iterable[str], directory: Path) -> set[Path]:
    """Resolve, from `directory`, those names that are ".." or contain a path separator."""
    return {Path(os.path.normpath(directory / name)) for name in names if re.search(r"[/\\]|^\.\.$", name)}
