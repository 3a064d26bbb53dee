"""Timing of a method, including the cached intermediates that it uses, whichever method computed them."""

from collections.abc import Callable, Hashable
from time import perf_counter
from typing import Any
from weakref import WeakKeyDictionary

from ensemble_cli.ensembles.cache import Cache, cache_hook


class Timer:
    """A context manager that measures the time that its block would have taken with empty caches."""

    def __enter__(self) -> Timer:
        self.intermediate_timers: set[Timer] = set()
        self._hook_token = cache_hook.set(self)
        # The time outside cached intermediates. `__exit__` adds the end time.
        self.exclusive_seconds = -perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self.exclusive_seconds += perf_counter()
        cache_hook.reset(self._hook_token)

    def __call__(self, cache: Cache, key: Hashable, fetch: Callable[[], Any]) -> Any:
        """Fetch an intermediate as the `cache_hook`, and charge its time and that of its dependencies."""
        timers_by_key = _timers_by_cache.setdefault(cache, {})
        if key not in timers_by_key:
            start_time = perf_counter()
            with Timer() as timer:
                fetch()
            timers_by_key[key] = timer
            self.exclusive_seconds -= perf_counter() - start_time  # charged below, like any later use
        self.intermediate_timers |= {timers_by_key[key], *timers_by_key[key].intermediate_timers}
        return fetch()

    @property
    def seconds(self) -> float:
        """The block's time, with each intermediate that it used counted once."""
        return self.exclusive_seconds + sum(timer.exclusive_seconds for timer in self.intermediate_timers)


_timers_by_cache: WeakKeyDictionary[Cache, dict[Hashable, Timer]] = WeakKeyDictionary()


def exclude_elapsed_time(seconds: float) -> None:
    """Subtract overhead, such as compilation, from the running timer if there is one."""
    if isinstance(timer := cache_hook.get(), Timer):
        timer.exclusive_seconds -= seconds
