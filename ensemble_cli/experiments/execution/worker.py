"""A process that runs work units, and the handle through which its parent controls it."""

import gc
import importlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil
from threadpoolctl import threadpool_limits

from ensemble_cli.experiments.execution import fork_server
from ensemble_cli.experiments.execution.run_result import build_failure
from ensemble_cli.experiments.execution.unit_runner import UnitEvent, UnitRunner
from ensemble_cli.experiments.execution.user_code import import_user_code
from ensemble_cli.experiments.execution.warm_up import WarmUpPlan, use_compilation_lock, warm_up
from ensemble_cli.experiments.plan import WorkUnit
from ensemble_cli.experiments.plugins.command import remove_temporary_directories, set_parent_death_signal
from ensemble_cli.experiments.plugins.file_tracking import install_audit_hook
from ensemble_cli.experiments.plugins.python_code import describe_exception
from ensemble_cli.experiments.prepared_datasets import PreparedDataset
from ensemble_cli.numerics.threads import limit_threads

# Guards the temporary change of the calling process's daemon flag.
_start_lock = threading.RLock()


@dataclass(frozen=True)
class WorkerSetup:
    """What a worker needs before its first unit."""

    serialized_config: bytes  # pickled once for all workers
    warm_up_plan: WarmUpPlan
    lock_directory: Path  # absolute; shared by the workers that take turns to compile


class Worker:
    """The parent's handle of a worker process, which the fork server forks, or else a fresh interpreter."""

    def __init__(self, setup: WorkerSetup) -> None:
        self.connection, child_connection = multiprocessing.Pipe()
        self._dataset_name: str | None = None
        self._process: Any
        with child_connection:
            if fork_server.IS_SUPPORTED:
                prepare = partial(warm_up, setup.warm_up_plan, setup.lock_directory)
                self._process = fork_server.ForkedProcess(prepare, _run_worker, child_connection)
            else:
                self._process = _spawn_worker(child_connection)
        self._os_process = psutil.Process(self._process.pid)
        self._send_message(setup)

    def _send_message(self, message: object) -> None:
        """Send `message`. A dead worker is detected at the next read."""
        with suppress(OSError):
            self.connection.send(message)

    def send_unit(self, unit: WorkUnit, dataset: PreparedDataset) -> None:
        """Send `unit`, with its dataset unless the worker already has it."""
        self._send_message((unit, None if unit.dataset == self._dataset_name else dataset))
        self._dataset_name = unit.dataset

    def is_alive(self) -> bool:
        """Return whether the process is running."""
        with suppress(psutil.NoSuchProcess):
            return self._os_process.status() != psutil.STATUS_ZOMBIE
        return False

    def terminate(self) -> str:
        """Kill the process and its descendants. Return its exit status or signal, for a message."""
        descendants = []
        with suppress(psutil.Error):
            descendants = self._os_process.children(recursive=True)
        for process in [self._os_process, *descendants]:
            with suppress(psutil.Error):
                process.kill()
        self._process.join()
        self.connection.close()
        remove_temporary_directories(self._process.pid)
        exit_code = self._process.exitcode or 0
        if exit_code >= 0:
            return f"exit status {exit_code}"
        return f"signal {-exit_code}, {signal.strsignal(-exit_code)}"


def _spawn_worker(connection: Connection) -> Any:
    """Start a worker in a fresh interpreter by loky, which unlike multiprocessing runs no calling script."""
    from joblib.externals.loky.backend import get_context

    process = get_context("loky").Process(target=_run_worker, args=(connection, os.getpid()), daemon=False)
    # A daemon, such as a worker of Dask, is denied children lest they outlive it. Ours exit with it.
    with _start_lock:
        parent = multiprocessing.current_process()
        was_daemon = parent.daemon
        parent.daemon = False
        try:
            process.start()
        finally:
            parent.daemon = was_daemon
    return process


def _run_worker(connection: Connection, parent_pid: int) -> None:
    """Set this process up as a worker, and serve `connection` until it closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the process group; the parent handles it
    _exit_with_parent(parent_pid)
    # Whatever a method prints must not end up among the tables on stdout.
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    importlib.invalidate_caches()  # the fork server may be older than a module
    _limit_library_threads()
    with suppress(EOFError, ConnectionError):
        setup: WorkerSetup = connection.recv()
        warm_up(setup.warm_up_plan, setup.lock_directory)
        install_audit_hook()
        with limit_threads(1), use_compilation_lock(setup.lock_directory):
            _serve_units(connection, setup.serialized_config)


def _serve_units(connection: Connection, serialized_config: bytes) -> None:
    """Run the units that arrive on `connection`, and send back their events and results."""
    config = None
    imported_labels: set[str] = set()
    while True:
        # The parent blocks until a large dataset is read, so that comes before any import of user code.
        unit, dataset = connection.recv()
        try:
            config = config or pickle.loads(serialized_config)
        except (Exception, SystemExit) as error:
            cause = f"a worker could not load the config's code: {describe_exception(error)}"
            for task in unit.tasks:
                connection.send(build_failure(unit, task, cause))
            continue
        if new_labels := {task.method for task in unit.tasks} - imported_labels:
            import_user_code(config, new_labels)
            imported_labels |= new_labels
            gc.freeze()  # otherwise collections over all imported objects would add to the reported times
        connection.send(UnitEvent.STARTED)
        if dataset is not None:
            runner = UnitRunner(config, dataset)
        for message in runner.run_unit(unit):
            connection.send(message)


def _limit_library_threads() -> None:
    """Limit numerical libraries to one thread: those that are loaded, and those that a method loads later."""
    os.environ.update(fork_server.SINGLE_THREAD_VARIABLES)
    threadpool_limits(1)


def _exit_with_parent(parent_pid: int) -> None:
    """Make this process exit when its parent is killed. On Linux that holds even inside compiled code."""
    if sys.platform == "linux":
        set_parent_death_signal()
        if os.getppid() != parent_pid:  # the parent exited before the signal was set
            os._exit(1)
    else:

        def wait_for_parent() -> None:
            with suppress(psutil.NoSuchProcess):
                psutil.Process(parent_pid).wait()
            os._exit(1)

        threading.Thread(target=wait_for_parent, daemon=True).start()
