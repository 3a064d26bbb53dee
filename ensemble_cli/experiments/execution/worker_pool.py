"""Execution of work units on local processes, with a time limit, crash recovery and a memory budget."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from multiprocessing.connection import wait
from time import monotonic

from ensemble_cli.experiments.config.settings import Config
from ensemble_cli.experiments.execution.run_result import (
    RunResult,
    TimeoutTracker,
    build_ensemble_failures,
    build_failure,
    remove_finished_tasks,
)
from ensemble_cli.experiments.execution.unit_runner import UnitEvent
from ensemble_cli.experiments.execution.worker import Worker, WorkerSetup
from ensemble_cli.experiments.plan import WorkUnit
from ensemble_cli.experiments.prepared_datasets import PreparedDataset
from ensemble_cli.experiments.store.reader import RunId
from ensemble_cli.numerics.memory import get_available_memory
from ensemble_cli.progress import get_progress_listener

# Seconds between checks of the time limit and updates of the progress, while no result arrives.
POLL_INTERVAL = 0.5
# The workers' fraction of the available memory. The rest is a margin for the parent and the system.
MEMORY_BUDGET_FRACTION = 0.9

# Generous empirical bounds on a worker's memory.
_BYTES_PER_WORKER = 200e6
_BYTES_PER_ROW = 1000
_BYTES_PER_FEATURE_VALUE = 64
_BYTES_PER_LABEL = 100


def estimate_memory(config: Config, dataset: PreparedDataset, unit: WorkUnit) -> float:
    """Return an upper estimate of the bytes that a worker needs for `unit`."""
    n_rows = unit.point.n_rows or dataset.n_rows
    n_columns = sum(features.shape[1] for features in dataset.features_by_scaling.values())
    labels = {task.method for task in unit.tasks if not task.is_rescoring}
    bytes_per_pair = max(
        (
            method.quadratic_bytes + method.quadratic_bytes_per_member * unit.point.ensemble_size
            for method in config.methods
            if method.label in labels
        ),
        default=0,
    )
    bytes_per_row = (
        _BYTES_PER_ROW + _BYTES_PER_FEATURE_VALUE * n_columns + _BYTES_PER_LABEL * unit.point.ensemble_size
    )
    return _BYTES_PER_WORKER + bytes_per_row * n_rows + bytes_per_pair * n_rows**2


@dataclass
class _ActiveUnit:
    """The state of a unit that a worker is running."""

    unit: WorkUnit  # with the tasks that have no result yet
    estimated_bytes: float
    is_generating_ensemble: bool
    step_start_time: float = math.inf  # infinite until the worker has started up


class WorkerPool:
    """Up to `max_workers` processes, started on demand. Use it from one thread, and `close` it."""

    def __init__(self, config: Config, max_workers: int, setup: WorkerSetup) -> None:
        self._config = config
        self._max_workers = max_workers
        self._setup = setup
        self._memory_budget = MEMORY_BUDGET_FRACTION * get_available_memory()
        self._idle_workers: list[Worker] = []
        self._active_units: dict[Worker, _ActiveUnit] = {}
        self._queue: deque[WorkUnit] = deque()
        self._crashed_runs: set[RunId] = set()
        self._timeouts = TimeoutTracker()

    def run_units(
        self, units: Iterable[WorkUnit], datasets: Mapping[str, PreparedDataset]
    ) -> Iterator[list[RunResult]]:
        """Yield batches of results as they arrive, and an empty one each `POLL_INTERVAL` while none does."""
        self._queue.extend(units)
        while self._queue or self._active_units:
            results = self._dispatch_units(datasets)
            results += self._poll_workers()
            self._report_longest_step()
            yield results

    def close(self) -> None:
        """Terminate all workers."""
        for worker in [*self._active_units, *self._idle_workers]:
            worker.terminate()
        self._active_units.clear()
        self._idle_workers.clear()

    def _dispatch_units(self, datasets: Mapping[str, PreparedDataset]) -> list[RunResult]:
        """Send queued units to workers while memory allows. Return the failures of the skipped tasks."""
        failures = []
        while self._queue and len(self._active_units) < self._max_workers:
            unit, skipped = self._timeouts.skip_timed_out_tasks(self._queue[0])
            estimated_bytes = estimate_memory(self._config, datasets[unit.dataset], unit)
            reserved_bytes = sum(active.estimated_bytes for active in self._active_units.values())
            if self._active_units and estimated_bytes + reserved_bytes > self._memory_budget:
                break
            self._queue.popleft()
            failures += skipped
            if unit.tasks:
                worker = self._acquire_worker()
                self._active_units[worker] = _ActiveUnit(unit, estimated_bytes, unit.needs_ensemble)
                worker.send_unit(unit, datasets[unit.dataset])
        return failures

    def _acquire_worker(self) -> Worker:
        """Return an idle worker, or start one."""
        if self._idle_workers:
            return self._idle_workers.pop()
        return Worker(self._setup)

    def _poll_workers(self) -> list[RunResult]:
        """Wait up to `POLL_INTERVAL` for messages, and handle them, dead workers and timeouts."""
        connections = [worker.connection for worker in self._active_units]
        ready_connections = wait(connections, POLL_INTERVAL if connections else 0)
        results = []
        for worker, active in list(self._active_units.items()):
            if worker.connection in ready_connections or (not ready_connections and not worker.is_alive()):
                results += self._receive_message(worker)
            elif monotonic() > active.step_start_time + self._config.time_limit:
                results += self._abort_step(worker, timed_out=True)
            elif self._timeouts.should_skip(active.unit.tasks[0]):
                self._queue.appendleft(self._active_units.pop(worker).unit)
                worker.terminate()
        return results

    def _report_longest_step(self) -> None:
        """Report the step that has been running longest to the progress listener."""
        oldest = min(self._active_units.values(), key=lambda active: active.step_start_time, default=None)
        if oldest and oldest.step_start_time < math.inf:
            activity = (
                "generating the ensemble" if oldest.is_generating_ensemble else oldest.unit.tasks[0].method
            )
            seconds = monotonic() - oldest.step_start_time
            get_progress_listener().on_run_active(activity, oldest.unit.dataset, seconds)

    def _receive_message(self, worker: Worker) -> list[RunResult]:
        """Read one event or result from `worker`, or handle its death."""
        active = self._active_units[worker]
        try:
            if not worker.connection.poll():  # it is dead, but a process that it started holds the pipe open
                raise EOFError
            message = worker.connection.recv()
        except EOFError, OSError:
            return self._abort_step(worker, timed_out=False)
        active.step_start_time = monotonic()
        if message is not UnitEvent.STARTED:
            active.is_generating_ensemble = False
        if isinstance(message, UnitEvent):
            return []
        active.unit = remove_finished_tasks(active.unit, [message])
        if not active.unit.tasks:
            del self._active_units[worker]
            self._idle_workers.append(worker)
        return [message]

    def _abort_step(self, worker: Worker, *, timed_out: bool) -> list[RunResult]:
        """Terminate a worker that timed out or crashed, fail its current step, and requeue the other tasks.

        A step is retried after its first crash, which may have had an outside cause.
        """
        active = self._active_units.pop(worker)
        unit = active.unit
        exit_description = worker.terminate()
        if timed_out:
            cause = f"no result within the time limit of {self._config.time_limit:g} s (`time_limit`)."
        else:
            cause = f"its process died twice ({exit_description}): a crash, or too little memory."
        if active.is_generating_ensemble:
            failures = build_ensemble_failures(unit, cause)
        else:
            failures = [build_failure(unit, unit.tasks[0], cause)]
        run_id = RunId(failures[0].record["key"], unit.repeat)
        if not timed_out and run_id not in self._crashed_runs:
            self._crashed_runs.add(run_id)
            failures = []
        if (remaining_unit := remove_finished_tasks(unit, failures)).tasks:
            self._queue.appendleft(remaining_unit)
        failures = [failure._replace(timed_out=timed_out) for failure in failures]
        self._timeouts.record_timeouts(failures)
        return failures
