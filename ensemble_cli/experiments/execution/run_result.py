"""The result of a task, and the skipping of tasks that repeatedly exceed the time limit."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from ensemble_cli.experiments.plan import RunTask, WorkUnit
from ensemble_cli.experiments.store.schema import RunRecord, RunStatus
from ensemble_cli.experiments.store.writer import Attachment

# One timeout can come from machine load. After two, each further repeat would probably cost `time_limit`.
MAX_TIMEOUTS_PER_KEY = 2


class RunResult(NamedTuple):
    """A run's record, and what is stored with it."""

    record: RunRecord
    packed_labels: str | None = None  # in the row order of the dataset's file
    sources: tuple[Attachment, ...] = ()  # the files that the record names
    timed_out: bool = False


def build_record(unit: WorkUnit, task: RunTask, status: RunStatus) -> RunRecord:
    """Build a record with the fields that identify the run."""
    return RunRecord(
        key=task.key, repeat=unit.repeat, dataset=unit.dataset, method=task.method, status=status
    )


def build_failure(unit: WorkUnit, task: RunTask, cause: str) -> RunResult:
    """Build the result of a failed task."""
    return RunResult({**build_record(unit, task, RunStatus.FAILED), "error": cause})


def build_ensemble_failures(unit: WorkUnit, cause: str) -> list[RunResult]:
    """Build a failure for each task that needs the unit's ensemble, whose generation has failed."""
    message = f"the ensemble could not be generated: {cause}"
    return [build_failure(unit, task, message) for task in unit.tasks if task.needs_ensemble]


def remove_finished_tasks(unit: WorkUnit, results: Iterable[RunResult]) -> WorkUnit:
    """Return `unit` without the tasks that have one of `results`."""
    finished_keys = {result.record["key"] for result in results}
    return replace(unit, tasks=tuple(task for task in unit.tasks if task.key not in finished_keys))


class TimeoutTracker:
    """A count of timeouts by run key, so that the remaining repeats can be skipped."""

    def __init__(self) -> None:
        self._timeout_counts: Counter[str] = Counter()

    def record_timeouts(self, results: Iterable[RunResult]) -> None:
        """Count those of `results` that exceeded the time limit."""
        self._timeout_counts.update(result.record["key"] for result in results if result.timed_out)

    def should_skip(self, task: RunTask) -> bool:
        """Return whether `task` would run a method that has reached `MAX_TIMEOUTS_PER_KEY`."""
        return not task.is_rescoring and self._timeout_counts[task.key] >= MAX_TIMEOUTS_PER_KEY

    def skip_timed_out_tasks(self, unit: WorkUnit) -> tuple[WorkUnit, list[RunResult]]:
        """Return `unit` without the tasks to skip, and a failure for each of those."""
        cause = (
            f"skipped, because {MAX_TIMEOUTS_PER_KEY} other repeats exceeded the time limit (`time_limit`)."
        )
        failures = [build_failure(unit, task, cause) for task in unit.tasks if self.should_skip(task)]
        return remove_finished_tasks(unit, failures), failures
