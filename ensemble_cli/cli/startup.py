"""Interpreter settings that shorten a command. On a small table, most of its time is start-up and exit."""

import atexit
import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import LazyLoader
from types import ModuleType

# Net allocations between collections: more than the imports make. Clustering leaves almost no cycles.
_COLLECTION_THRESHOLD = 250_000
# SciPy imports the first two and Beautiful Soup the last, in 0.15 s, for features that no command uses.
_DEFERRED_MODULES = {"numpy.f2py", "numpy.testing", "soupsieve"}


def reduce_garbage_collection() -> None:
    """Collect reference cycles less often, and not at exit, where the system frees the memory anyway."""
    gc.set_threshold(_COLLECTION_THRESHOLD)
    atexit.register(gc.freeze)


@contextmanager
def defer_unused_imports() -> Iterator[None]:
    """Make an import of `_DEFERRED_MODULES` within the block execute the module only at its first use."""
    finder = _LazyFinder()
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


class _LazyFinder:
    """A meta path finder that gives `_DEFERRED_MODULES` the standard library's lazy loader."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in _DEFERRED_MODULES else None
        if spec and spec.loader:
            spec.loader = LazyLoader(spec.loader)
        return spec
