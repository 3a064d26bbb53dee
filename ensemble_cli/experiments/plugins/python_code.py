"""User-defined Python code. For that which a config names: importing it, and identifying its version."""

import ast
import hashlib
import importlib
import os
import random
import sys
import traceback
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.plugins.import_sandbox import ImportSandbox, SourceSnapshot
from ensemble_cli.experiments.plugins.user_files import find_user_file, is_user_file
from ensemble_cli.experiments.store.sources import FileFingerprint
from ensemble_cli.messages import Front, Syntax
from ensemble_cli.text import suggest_choice, truncate_text

# Starts the name of a module that a config gives by path. It must not change between releases.
FILE_MODULE_PREFIX = "_ensemble_user_"
# The message of an exception is stored with each failed run.
MAX_EXCEPTION_LENGTH = 1000

# A stored message is shown by every front, so it advises no front's parameters.
STORED_MESSAGE_FRONT = Front(Syntax.CONFIG_KEY, {})


class UserCode(ABC):
    """A user's callable, which runs in a sandbox that searches `directory` first for imports.

    Attributes
    ----------
    identity : str
        Changes with the code but not with its location. It is hashed into run keys, so its form is a
        stored format.
    """

    identity: str

    def __init__(self, directory: Path, snapshots: dict[str, SourceSnapshot]) -> None:
        self._directory = directory
        self._snapshots = snapshots
        self._sandbox_by_pid: dict[int, ImportSandbox] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_sandbox_by_pid": {}}

    @property
    def _sandbox(self) -> ImportSandbox:
        """This process's sandbox. A worker imports again, to track the files that the import reads."""
        if (pid := os.getpid()) not in self._sandbox_by_pid:
            self._sandbox_by_pid[pid] = ImportSandbox(self._directory, self._snapshots)
        return self._sandbox_by_pid[pid]

    @property
    def input_files(self) -> dict[str, FileFingerprint]:
        """The user files that the code has imported or read in this process, by absolute path."""
        return self._sandbox.tracker.input_files

    @abstractmethod
    def load(self, seed: int | None = None) -> AbstractContextManager[Any]:
        """Yield the function or class. Call it within the block, where its imports work and are tracked.

        `seed` seeds the global generators of `random` and NumPy, from which user code may draw.
        """


class PythonCode(UserCode):
    """The callable `attribute` of `module`."""

    def __init__(
        self, module: str, attribute: str, directory: Path, snapshots: dict[str, SourceSnapshot]
    ) -> None:
        super().__init__(directory, snapshots)
        self.module = module
        self.attribute = attribute
        with self.load():
            self.identity = self._compute_identity()
        imported_names = [name for each in snapshots.values() for name in _iter_imported_names(each.source)]
        add_module_snapshots(snapshots, directory, imported_names)

    @classmethod
    def from_reference(cls, reference: str, config_directory: Path) -> PythonCode:
        """Import `package.module.name`, or `file.py:name` with the file relative to `config_directory`."""
        location, _, attribute = reference.rpartition(":" if ":" in reference else ".")
        if not location or not attribute.isidentifier() or reference.endswith(".py"):
            raise InputError(f"write `file.py:name` or `package.module.name`, not {reference!r}.")
        if not location.endswith(".py"):
            return cls(location, attribute, config_directory, {})
        file = find_user_file(location, config_directory)
        module = FILE_MODULE_PREFIX + hashlib.sha256(bytes(file)).hexdigest()[:12]
        return cls(module, attribute, file.parent, {module: SourceSnapshot.from_file(file)})

    @contextmanager
    def load(self, seed: int | None = None) -> Iterator[Any]:
        """Import the module, once in each process, and yield its attribute."""
        with self._sandbox.activate():
            try:
                with redirect_stdout(sys.stderr):
                    module = importlib.import_module(self.module)
            except (Exception, SystemExit) as error:
                raise InputError(f"its code could not be imported: {describe_exception(error)}") from error
            target = get_callable(module, self.attribute)
            seed_global_generators(seed)
            yield target

    def _compute_identity(self) -> str:
        """Hash the source of user code with its imports, or the version and source of installed code."""
        qualified_name = f"{self.module}.{self.attribute}"
        checksums = sorted(file.checksum.encode() for file in self.input_files.values())
        if self.module.startswith(FILE_MODULE_PREFIX):
            return f"{self.attribute} {_hash_sources([self._snapshots[self.module].source, *checksums])}"
        if self.module in self._snapshots:
            return f"{qualified_name} {_hash_sources(checksums)}"
        if not (file := getattr(sys.modules[self.module], "__file__", None)) or not Path(file).is_file():
            return f"{qualified_name} {uuid.uuid4()}"  # without a file, a change cannot be detected
        package = sys.modules[self.module.partition(".")[0]]
        # A package can be reinstalled with other code under the same version, which scikit-learn never is.
        directories = () if package.__name__ == "sklearn" else tuple(getattr(package, "__path__", ()))
        version = getattr(package, "__version__", "")
        return f"{qualified_name} {version} {_hash_installed_code(file, directories)}"


def get_callable(module: ModuleType, attribute: str) -> Any:
    """Return the dotted `attribute` of `module`, or raise an InputError that suggests another name."""
    target: Any = module
    for name in attribute.split("."):
        target = getattr(target, name, None)
    if callable(target):
        return target
    names = [name for name, value in vars(module).items() if callable(value) and not name.startswith("_")]
    location = Path(module.__file__ or "").name if FILE_MODULE_PREFIX in module.__name__ else module.__name__
    raise InputError(f"{location} defines no {attribute!r}. {suggest_choice(attribute, names)}")


def seed_global_generators(seed: int | None) -> None:
    """Seed `random` and `numpy.random`, unless `seed` is None."""
    if seed is not None:
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002


def describe_exception(error: BaseException) -> str:
    """Describe `error` in one line, with the innermost location in user code of its traceback."""
    if isinstance(error, InputError):
        text = STORED_MESSAGE_FRONT.render(error.message)
    else:
        text = f"{type(error).__name__}: {error}"
    single_line = " ".join(text.encode(errors="replace").decode().split())
    description = truncate_text(single_line, MAX_EXCEPTION_LENGTH)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if Path(frame.filename).is_absolute() and is_user_file(frame.filename):
            return f"{description} ({Path(frame.filename).name}, line {frame.lineno})"
    return description


def _hash_sources(sources: list[bytes]) -> str:
    """Hash texts independently of their line endings."""
    return hashlib.sha256(repr([source.splitlines() for source in sources]).encode()).hexdigest()[:16]


def _hash_installed_code(file: str, directories: tuple[str, ...]) -> str:
    """Hash `file` and all Python files below `directories`."""
    package_files = (path for directory in directories for path in sorted(Path(directory).rglob("*.py")))
    return _hash_sources([path.read_bytes() for path in [Path(file), *package_files]])


def add_module_snapshots(snapshots: dict[str, SourceSnapshot], directory: Path, names: Iterable[str]) -> None:
    """Add the modules `names` in `directory` and those that they import, which a function may import late."""
    queue = [set(names)]
    visited_names = set(sys.stdlib_module_names) | {"ensemble_cli"}
    for imported_names in queue:
        for name in imported_names - visited_names:
            visited_names.add(name)
            for path in [*directory.glob(f"{name}.py"), *directory.glob(f"{name}/**/*.py")]:
                module = ".".join(path.relative_to(directory).with_suffix("").parts).removesuffix(".__init__")
                if module not in snapshots:
                    snapshots[module] = SourceSnapshot.from_file(path)
                    queue.append(set(_iter_imported_names(snapshots[module].source)))


def _iter_imported_names(source: bytes) -> Iterator[str]:
    """Yield the top-level package of each absolute import in `source`."""
    try:
        tree = ast.parse(source)
    except SyntaxError, ValueError:
        return  # the error is reported if the module is ever imported
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
