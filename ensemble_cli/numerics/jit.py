"""Just-in-time compilation by numba: the project's one decorator, and a notification of compilations."""

import hashlib
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from ensemble_cli import __version__

# Sums may be reordered so that they vectorize; infinities and NaN keep their meaning.
_FAST_MATH_FLAGS = {"reassoc", "contract", "nsz"}
# A source file with one of these defines kernels, or what is compiled into them.
_KERNEL_SOURCE_MARKERS = (b"numerics.jit import jit", b"from numba", b"import numba")
# Hexadecimal digits of a checksum in a directory name. Paths on Windows must stay short.
_CHECKSUM_LENGTH = 12
_CACHE_PREFIX = "numba-"
_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]

# Guards the temporary change of numba's setting.
_cache_setting_lock = threading.Lock()


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, cache the machine code on disk, and release the GIL in calls.

    Each array type that a function allocates adds about 0.1 s to its compilation. The kernels that
    `ensemble cluster` needs therefore take their work arrays as arguments.
    """
    options = {"nogil": True, "fastmath": _FAST_MATH_FLAGS, "error_model": "numpy", "no_cfunc_wrapper": True}
    kernel = numba.njit(**options)(function)
    with _cache_setting_lock:
        if (cache_directory := _prepare_cache_directory()) is None:
            return kernel
        # numba reads the setting when it creates a cache, so the user's own functions are not affected.
        user_setting = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(cache_directory)
        try:
            with suppress(RuntimeError):  # the directory is no longer writable
                kernel._cache = _KernelCache(function)  # what `cache=True` does with `FunctionCache`
        finally:
            numba.config.CACHE_DIR = user_setting
    return kernel


class _KernelCache(FunctionCache):
    """numba's cache, except that loading machine code does not initialize the compiler, which takes 0.3 s.

    A kernel must not hash strings: only that needs a symbol that the compiler's modules define.
    """

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)


def read_kernel_sources() -> dict[str, bytes]:
    """Return the source files that determine the machine code, by path within the package."""
    sources = {path: path.read_bytes() for path in sorted(_PACKAGE_DIRECTORY.rglob("*.py"))}
    return {
        path.relative_to(_PACKAGE_DIRECTORY).as_posix(): source
        for path, source in sources.items()
        if any(marker in source for marker in _KERNEL_SOURCE_MARKERS)
    }


@cache
def _prepare_cache_directory() -> Path | None:
    """Return a writable directory that is named after all kernels, and remove those of other kernels.

    numba validates a cached function against its own file only, although the machine code includes its
    callees. pip leaves the cache behind on an upgrade.
    """
    name = _CACHE_PREFIX + _compute_checksum(__version__.encode(), *read_kernel_sources().values())
    for parent in _iter_cache_parents():
        directory = parent / name
        with suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=directory).close()
            for stale_directory in set(parent.glob(f"{_CACHE_PREFIX}*")) - {directory}:
                shutil.rmtree(stale_directory, ignore_errors=True)
            return directory
    return None


def _iter_cache_parents() -> Iterator[Path]:
    """Yield the directories of this installation alone that may hold its cache, in numba's order."""
    installation = f"ensemble-cli-{_compute_checksum(bytes(_PACKAGE_DIRECTORY))}"
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR, installation).absolute()
    yield _PACKAGE_DIRECTORY / "__pycache__"
    from platformdirs import user_cache_path

    yield user_cache_path("numba", appauthor=False) / installation


def _compute_checksum(*parts: bytes) -> str:
    """Return a short checksum of `parts`."""
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:_CHECKSUM_LENGTH]


def on_compiling(callback: Callable[[], None]) -> AbstractContextManager[object]:
    """Return a context manager that calls `callback` once, when the first compilation in it starts."""
    return event.install_listener("numba:compile", _FirstEventListener(callback))


class _FirstEventListener(event.Listener):
    """A numba event listener that calls `callback` at the start of the first event only."""

    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback
        self._has_fired = False

    def on_start(self, _: Any) -> None:
        if not self._has_fired:
            self._has_fired = True
            self._callback()

    def on_end(self, _: Any) -> None:
        pass
