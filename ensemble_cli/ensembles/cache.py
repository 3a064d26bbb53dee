"""Memoization of the intermediate results that several consensus functions share."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any, overload

import numpy as np

from ensemble_cli.numerics.arrays import make_read_only


class Cache:
    """A base class for objects that compute each intermediate once."""

    def __init__(self) -> None:
        self._intermediates: dict[Hashable, Any] = {}

    def get_or_compute[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return the value for `key`, calling `compute` on first use. A NumPy array is made read-only."""

        def fetch_value() -> Value:
            if key not in self._intermediates:
                value = compute()
                self._intermediates[key] = make_read_only(value) if isinstance(value, np.ndarray) else value
            return self._intermediates[key]

        hook = cache_hook.get()
        return fetch_value() if hook is None else hook(self, key, fetch_value)


# If set, every lookup is delegated to `hook(cache, key, fetch_value)`, which must return `fetch_value()`.
# Timing uses it to charge a method for the intermediates that it reads.
cache_hook: ContextVar[Callable[[Cache, Hashable, Any], Any] | None] = ContextVar("cache_hook", default=None)


class cached_intermediate[Value]:
    """A decorator like `functools.cached_property`, which stores the value by `Cache.get_or_compute`."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    @overload
    def __get__(self, instance: None, owner: type) -> cached_intermediate[Value]: ...
    @overload
    def __get__(self, instance: Cache, owner: type) -> Value: ...
    def __get__(self, instance: Cache | None, owner: type) -> Any:
        if instance is None:
            return self
        return instance.get_or_compute(self._compute.__name__, lambda: self._compute(instance))
