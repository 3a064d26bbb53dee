"""Execution of work units on a Dask cluster. Its workers need this package, but no data or shared disk."""

import logging
import pickle
import threading
import uuid
import warnings
from collections import Counter, deque
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, NamedTuple

from ensemble_cli import __version__
from ensemble_cli.errors import InputError
from ensemble_cli.experiments.config.settings import Config
from ensemble_cli.experiments.execution.run_result import RunResult, TimeoutTracker, build_failure
from ensemble_cli.experiments.execution.warm_up import WarmUpPlan
from ensemble_cli.experiments.execution.worker import WorkerSetup
from ensemble_cli.experiments.execution.worker_pool import POLL_INTERVAL, WorkerPool
from ensemble_cli.experiments.plan import WorkUnit
from ensemble_cli.experiments.plugins.python_code import describe_exception
from ensemble_cli.experiments.prepared_datasets import PreparedDataset
from ensemble_cli.messages import Parameter
from ensemble_cli.progress import ProgressListener, get_progress_listener, report_note, use_progress_listener
from ensemble_cli.resources import require_module

# Seconds to wait for the scheduler.
CONNECT_TIMEOUT = 10
# More than a cluster has cores, and fewer than would slow its scheduler down.
MAX_SUBMITTED_UNITS = 2_000
# Results and progress are handled between batches of submissions.
SUBMISSION_BATCH_SIZE = 100
# A unit that has lost its worker this often is taken to be the cause.
MAX_ATTEMPTS = 10
# Seconds between a worker's progress events, to keep the scheduler's load low.
EVENT_INTERVAL = 2

# On a Dask worker: each thread's WorkerPool, and the token of the experiment that it serves.
_thread_state = threading.local()


@contextmanager
def connect_to_scheduler(address: str) -> Iterator[Any]:
    """Yield a Dask client for the scheduler at `address`."""
    require_module("distributed", Parameter("scheduler"))
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            t"no Dask scheduler answers at {address} ({error}). "
            t"Give {Parameter('scheduler')} the address that `dask scheduler` prints as it starts.",
            parameter="scheduler",
            value=address,
        ) from error
    logger = logging.getLogger("distributed.client")
    previous_level = logger.level
    logger.setLevel(logging.CRITICAL)  # it would log a lost scheduler with a traceback; we report that
    try:
        with client:
            yield client
    finally:
        logger.setLevel(previous_level)


class _Submission(NamedTuple):
    """A unit on the cluster."""

    unit_index: int  # in the plan; a lower index has a higher priority
    unit: WorkUnit
    future: Any


class DaskExecutor:
    """The client's side of one experiment on a cluster."""

    def __init__(
        self, client: Any, config: Config, serialized_config: bytes, datasets: Mapping[str, PreparedDataset]
    ) -> None:
        self._client = client
        self._token = uuid.uuid4().hex  # identifies the experiment, and is the topic of its events
        # Inputs by dataset name, and under None the experiment.
        self._inputs: dict[str | None, Any] = {None: (self._token, __version__, config, serialized_config)}
        self._inputs.update(datasets.items())
        self._input_futures: dict[str | None, Any] = {}
        self._queue: deque[tuple[int, WorkUnit]] = deque()
        self._submissions: dict[str, _Submission] = {}  # by the key of the future
        self._finished_futures: SimpleQueue[Any] = SimpleQueue()
        self._events: deque[Any] = deque()
        self._attempt_counts: Counter[int] = Counter()
        self._timeouts = TimeoutTracker()

    def run_units(self, units: list[WorkUnit]) -> Generator[list[RunResult]]:
        """Yield batches of results, like `WorkerPool.run_units`. The results of one unit arrive together."""
        if units and not self._client.nthreads():
            report_note("The cluster has no workers yet; waiting for them.")
        self._queue.extend(enumerate(units))
        self._client.subscribe_topic(self._token, self._events.append)
        try:
            while self._queue or self._submissions:
                results = []
                n_free_slots = MAX_SUBMITTED_UNITS - len(self._submissions)
                for _ in range(min(SUBMISSION_BATCH_SIZE, len(self._queue), n_free_slots)):
                    results += self._submit_unit(*self._queue.popleft())
                self._handle_events()
                with suppress(Empty):
                    future = self._finished_futures.get(timeout=POLL_INTERVAL if self._submissions else 0)
                    if future.key in self._submissions:
                        results += self._collect_results(self._submissions.pop(future.key))
                yield results
        finally:
            for submission in self._submissions.values():
                submission.future.release()

    def _get_input_future(self, name: str | None) -> Any:
        """Send an input once. As a task, unlike scattered data, it outlives the worker that holds it."""
        if name not in self._input_futures or self._input_futures[name].status == "error":
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                payload = pickle.dumps(self._inputs[name])
                self._input_futures[name] = self._client.submit(pickle.loads, payload, pure=False)
        return self._input_futures[name]

    def _submit_unit(self, unit_index: int, unit: WorkUnit) -> list[RunResult]:
        """Submit `unit` without the tasks to skip, and return the failures of those."""
        unit, skipped = self._timeouts.skip_timed_out_tasks(unit)
        if unit.tasks:
            inputs = [self._get_input_future(None), self._get_input_future(unit.dataset)]
            future = self._client.submit(
                _run_unit, *inputs, unit, unit_index, pure=False, priority=-unit_index
            )
            self._submissions[future.key] = _Submission(unit_index, unit, future)
            future.add_done_callback(self._finished_futures.put)
        return skipped

    def _handle_events(self) -> None:
        """Handle the events of `_DaskProgressEvents` that have arrived."""
        while self._events:
            _timestamp, (unit_index, *active_run) = self._events.popleft()
            if active_run:
                get_progress_listener().on_run_active(*active_run)
            else:
                self._attempt_counts[unit_index] += 1

    def _collect_results(self, submission: _Submission) -> list[RunResult]:
        """Return the results of a finished submission, or requeue it if it lost its worker."""
        from distributed import KilledWorker

        unit_index, unit, future = submission
        if future.status == "cancelled":
            raise InputError(
                "the Dask scheduler is gone. Finished runs are stored; the same command resumes."
            )
        try:
            results = future.result()
        except KilledWorker:  # Dask blames every task that a lost worker held, started or not
            if (n_attempts := self._attempt_counts[unit_index]) < MAX_ATTEMPTS:
                self._queue.appendleft((unit_index, unit))
                return []
            cause = f"its Dask worker was lost {n_attempts} times."
        except Exception as error:
            cause = f"on the cluster: {describe_exception(error)}"
        else:
            self._timeouts.record_timeouts(results)
            if any(result.timed_out for result in results):
                self._requeue_units_with_skipped_tasks()
            return results
        return [build_failure(unit, task, cause) for task in unit.tasks]

    def _requeue_units_with_skipped_tasks(self) -> None:
        """Cancel and requeue each unfinished submission that has a task to skip."""
        for key, (unit_index, unit, future) in list(self._submissions.items()):
            if not future.done() and any(map(self._timeouts.should_skip, unit.tasks)):
                del self._submissions[key]
                future.release()
                self._queue.append((unit_index, unit))


class _DaskProgressEvents(ProgressListener):
    """Events from a Dask worker to the client.

    They are [unit_index] when a unit starts, and [unit_index, activity, dataset, seconds] during a slow run.
    """

    def __init__(self, dask_worker: Any, topic: str, unit_index: int) -> None:
        self._dask_worker = dask_worker
        self._topic = topic
        self._unit_index = unit_index
        self._send_time = monotonic()

    def send_event(self, *fields: object) -> None:
        """Send the unit's index with `fields`."""
        self._send_time = monotonic()
        self._dask_worker.log_event(self._topic, [self._unit_index, *fields])

    def on_run_active(self, activity: str, dataset: str, seconds: float) -> None:
        if min(seconds, monotonic() - self._send_time) > EVENT_INTERVAL:
            self.send_event(activity, dataset, seconds)


def _run_unit(
    experiment: tuple[str, str, Config, bytes], dataset: PreparedDataset, unit: WorkUnit, unit_index: int
) -> list[RunResult]:
    """Run `unit` on a Dask worker. Each thread delegates to a process, which the time limit can kill."""
    from distributed import get_worker

    token, client_version, config, serialized_config = experiment
    if getattr(_thread_state, "token", None) != token:
        if client_version != __version__:
            raise InputError(
                f"a worker has ensemble-cli {__version__}, not {client_version}. Install the same release."
            )
        if hasattr(_thread_state, "pool"):
            _thread_state.pool.close()
        lock_directory = Path(get_worker().local_directory).parent  # shared by the workers of a machine
        warm_up_plan = WarmUpPlan.from_config(config, {method.label for method in config.methods})
        setup = WorkerSetup(serialized_config, warm_up_plan, lock_directory)
        _thread_state.pool = WorkerPool(config, 1, setup)
        _thread_state.token = token
    events = _DaskProgressEvents(get_worker(), token, unit_index)
    events.send_event()
    with use_progress_listener(events):
        batches = _thread_state.pool.run_units([unit], {unit.dataset: dataset})
        return [result for batch in batches for result in batch]
