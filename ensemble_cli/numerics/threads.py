"""Limits on the number of Python and native (BLAS, OpenMP) threads, and a parallel map that obeys them."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from threading import RLock, local

import numpy as np
from threadpoolctl import ThreadpoolController

from ensemble_cli.errors import InputError

# Empirical. With fewer rows, dispatching to threads costs more than it saves.
MIN_ROWS_FOR_THREADS = 5_000

_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)
_native_limit_lock = RLock()
_executor_cache = local()


@cache
def count_available_cores() -> int:
    """Count the cores that this process may use, given its affinity and its container's CPU quota."""
    from joblib import cpu_count

    return cpu_count()


def get_thread_count() -> int:
    """Return the limit set by `limit_threads`, or else the available cores, capped by OMP_NUM_THREADS."""
    if limit := _thread_limit.get():
        return limit
    # The variable may list one count per nesting level.
    omp_threads = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if omp_threads.isdecimal() and int(omp_threads) > 0:
        return min(count_available_cores(), int(omp_threads))
    return count_available_cores()


def resolve_n_jobs(n_jobs: int | None) -> int | None:
    """Validate the keyword `n_jobs`, and return it as a limit for `limit_threads`.

    As in joblib, -1 means all cores, -2 all but one, and so on down to one thread.
    """
    if n_jobs is None:
        return None
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, int | np.integer) or n_jobs == 0:
        expected = "a positive integer, -1 or None for all cores, or -2 for all but one, and so on"
        raise InputError.from_invalid_value("n_jobs", n_jobs, expected)
    if n_jobs == -1:
        return None
    return int(n_jobs) if n_jobs > 0 else max(get_thread_count() + 1 + int(n_jobs), 1)


@contextmanager
def limit_threads(n_threads: int | None) -> Iterator[None]:
    """Limit BLAS and `map_in_threads` to `n_threads`, or with None to `get_thread_count()`."""
    token = _thread_limit.set(n_threads or get_thread_count())
    try:
        with _limit_native_threads(get_thread_count()):
            yield
    finally:
        _thread_limit.reset(token)


def use_serial_blas() -> AbstractContextManager[None]:
    """Limit BLAS to one thread, for many small products on which synchronization would dominate."""
    return _limit_native_threads(1)


@contextmanager
def _limit_native_threads(n_threads: int) -> Iterator[None]:
    """Lower, but never raise, the size of the native thread pools.

    The setting is process-wide, so only the first of several concurrent callers changes it. A later caller
    would save the lowered value as the original, and restore that permanently.
    """
    with ExitStack() as stack:
        if _native_limit_lock.acquire(blocking=False):
            stack.callback(_native_limit_lock.release)
            controller = _get_threadpool_controller()
            limits = {
                library.prefix: min(n_threads, library.num_threads or n_threads)
                for library in controller.lib_controllers
            }
            stack.enter_context(controller.limit(limits=limits))
        yield


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    """Return the controller of the native thread pools of NumPy and SciPy."""
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)

    return ThreadpoolController()


def map_in_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return `function(item)` for each item, in order. It is faster only if `function` releases the GIL.

    Each call sees the caller's context variables, and is itself limited to one thread. If a call raises,
    the pending calls are cancelled and the running ones awaited.
    """
    item_list = list(items)
    if len(item_list) <= 1 or (n_workers := get_thread_count()) == 1:
        return [function(item) for item in item_list]
    with limit_threads(1):
        executor = _get_executor(n_workers)
        context = copy_context()
        futures = []
        try:
            for item in item_list:
                futures.append(executor.submit(context.copy().run, function, item))
            return [future.result() for future in futures]
        finally:
            wait([future for future in futures if not future.cancel()])


def _get_executor(n_workers: int) -> ThreadPoolExecutor:
    """Return a cached executor, because a new thread takes a millisecond to reach a free core.

    Each calling thread has its own, so that none waits for another's tasks. So has a forked process.
    """
    key = n_workers, os.getpid()
    if getattr(_executor_cache, "key", None) != key:
        _executor_cache.key = key
        _executor_cache.executor = ThreadPoolExecutor(n_workers)
    return _executor_cache.executor
