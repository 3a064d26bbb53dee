"""A function, class or estimator that a config in Python holds as an object."""

import os
import pickle
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.plugins.pickling import pickle_by_value
from ensemble_cli.experiments.plugins.python_code import (
    PythonCode,
    UserCode,
    add_module_snapshots,
    describe_exception,
    get_callable,
    seed_global_generators,
)

# Hexadecimal digits of the checksum in an identity.
_CHECKSUM_LENGTH = 20


class CallableCode(UserCode):
    """A snapshot of `target` with the code and the values that it uses, which workers receive by value."""

    def __init__(self, target: Any, directory: Path) -> None:
        super().__init__(directory, {})
        try:
            pickled = pickle_by_value(target)
        except Exception as error:
            raise InputError(
                f"it cannot be sent to a worker process: {describe_exception(error).rstrip('.')}. Create "
                "such an object inside the function, or name the code as 'file.py:name'."
            ) from error
        self.identity = f"callable {pickled.checksum[:_CHECKSUM_LENGTH]}"
        self._payload = pickled.payload
        self._target_by_pid = {os.getpid(): target}
        add_module_snapshots(self._snapshots, directory, pickled.imported_names)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_target_by_pid": {}}

    def load(self, seed: int | None = None) -> AbstractContextManager[Any]:
        """Yield the original in the caller's process, and in a worker a new copy for each run."""
        if os.getpid() in self._target_by_pid:  # unpickling here would overwrite the caller's classes
            return nullcontext(self._target_by_pid[os.getpid()])
        return self._load_copy(seed)

    @contextmanager
    def _load_copy(self, seed: int | None) -> Iterator[Any]:
        """Unpickle the snapshot, so that no run sees the state that another has left."""
        with self._sandbox.activate():
            try:
                target = pickle.loads(self._payload)
            except (Exception, SystemExit) as error:
                raise InputError(f"a worker could not unpickle it: {describe_exception(error)}") from error
            seed_global_generators(seed)
            yield target


def create_code(source: Any, config_directory: Path) -> UserCode:
    """Import the code that a string names, or take a snapshot of an object."""
    if not isinstance(source, str):
        return CallableCode(source, config_directory)
    if match := re.fullmatch(r"__main__[.:](\w+)", source):  # a worker cannot import the caller
        return CallableCode(get_callable(sys.modules["__main__"], match[1]), config_directory)
    return PythonCode.from_reference(source, config_directory)


def get_default_name(target: Any) -> str:
    """Return the name of a function or class, or of an instance's class. A lambda has none."""
    while isinstance(target, partial):
        target = target.func
    name = getattr(target, "__name__", type(target).__name__)
    return name if isinstance(name, str) and name.isidentifier() else ""


def format_reference(source: Any) -> str:
    """Return what the manifest stores for `source`: a string as it is, and of an object only its name."""
    return source if isinstance(source, str) else f"<Python object {get_default_name(source) or 'lambda'}>"
