"""The display of progress on stderr: one status line on a terminal, an occasional line in a log."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from time import monotonic

from ensemble_cli.cli.options import render_message
from ensemble_cli.cli.startup import defer_unused_imports
from ensemble_cli.messages import MessageLike
from ensemble_cli.progress import ProgressListener, report_stage, use_progress_listener
from ensemble_cli.text import truncate_text

# Carriage return, then the ANSI code that erases to the end of the line.
CLEAR_LINE = "\r\x1b[K"
# Seconds between updates of the run status: smooth on a terminal, and few lines in a log.
TERMINAL_INTERVAL = 0.25
LOG_INTERVAL = 30.0
# A run is named once it has taken this long, until it has not been reported for as long.
SLOW_RUN_SECONDS = 3.0
# The start times that are derived from two reports of one run differ by the latency of the reports.
START_TIME_TOLERANCE = 1.0
# These leave room for the rest of the status on a line of 80 columns.
BAR_WIDTH = 24
MAX_FILE_NAME_LENGTH = 50


class ProgressDisplay(ProgressListener):
    """Progress events on stderr."""

    def __init__(self) -> None:
        self.n_problems = 0
        self._is_terminal = sys.stderr.isatty()
        self._start_time = monotonic()
        self._update_time = self._start_time
        self._runs = _RunStatistics(n_runs=0, total_work=0)

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Display the events within the block, and then erase the status line."""
        try:
            with use_progress_listener(self):
                yield
        finally:
            self._write_status_line("")

    def print_line(self, text: str) -> None:
        """Write a permanent line in place of the status line."""
        self._write_status_line("")
        print(text, file=sys.stderr, flush=True)

    def on_stage(self, text: str, fraction: float | None) -> None:
        percentage = "" if fraction is None else f" {fraction:.0%}"
        self._write_status_line(f"{text}{percentage} ({monotonic() - self._start_time:.0f} s)")

    def on_note(self, message: MessageLike) -> None:
        self.print_line(render_message(message))

    def on_problem(self, message: MessageLike) -> None:
        self.n_problems += 1
        self.on_note(message)

    def on_runs_planned(self, n_runs: int, total_work: int) -> None:
        self._runs = _RunStatistics(n_runs, total_work)
        self._update_time = monotonic()

    def on_run_active(self, activity: str, dataset: str, seconds: float) -> None:
        self._runs.record_active(f"{activity} on {dataset}", seconds)

    def on_runs_finished(self, n_runs: int, work: int) -> None:
        self._runs.record_finished(n_runs, work)
        if monotonic() - self._update_time < (TERMINAL_INTERVAL if self._is_terminal else LOG_INTERVAL):
            return
        self._update_time = monotonic()
        if self._is_terminal:
            self._write_run_status()
        else:
            self.print_line(self._runs.format_status())

    def _write_run_status(self) -> None:
        """Write the run status to the status line, after a bar where the terminal has room for both."""
        status = self._runs.format_status()
        with_bar = f"{_format_bar(self._runs.finished_fraction)} {status}"
        # A line that wraps cannot be erased.
        max_length = _get_terminal_width() - 1
        self._write_status_line(
            with_bar if len(with_bar) <= max_length else truncate_text(status, max_length)
        )

    def _write_status_line(self, text: str) -> None:
        """Replace the status line. A log has none."""
        if self._is_terminal:
            sys.stderr.write(CLEAR_LINE + text)
            sys.stderr.flush()


class _RunStatistics:
    """The finished runs of an experiment, its estimated remaining time, and its slowest active run."""

    def __init__(self, n_runs: int, total_work: int) -> None:
        self._n_runs = n_runs
        self._total_work = total_work
        self._n_finished = 0
        self._finished_work = 0
        self._start_time = monotonic()
        # The rate is measured from the first result, which excludes the workers' start-up.
        self._first_result_time: float | None = None
        self._work_at_first_result = 0
        self._slow_run = ""
        self._slow_run_start_time = 0.0
        self._slow_run_report_time = -math.inf

    @property
    def finished_fraction(self) -> float:
        """The fraction of the work that is finished."""
        return self._finished_work / self._total_work if self._total_work else 1.0

    def record_finished(self, n_runs: int, work: int) -> None:
        """Add newly finished runs."""
        self._n_finished += n_runs
        self._finished_work += work
        if n_runs and self._first_result_time is None:
            self._first_result_time = monotonic()
            self._work_at_first_result = self._finished_work

    def record_active(self, description: str, seconds: float) -> None:
        """Remember a run that has taken `seconds` if it is slow, unless an older one is still active."""
        now = monotonic()
        is_oldest = now - seconds < self._slow_run_start_time + START_TIME_TOLERANCE
        has_previous_ended = now - self._slow_run_report_time > SLOW_RUN_SECONDS
        if seconds >= SLOW_RUN_SECONDS and (is_oldest or has_previous_ended):
            self._slow_run = description
            self._slow_run_start_time = now - seconds
            self._slow_run_report_time = now

    def format_status(self) -> str:
        """Return a line such as "12/60 runs in 0:00:04, about 0:00:16 left"."""
        now = monotonic()
        status = f"{self._n_finished:,}/{self._n_runs:,} runs in {_format_duration(now - self._start_time)}"
        measured_work = self._finished_work - self._work_at_first_result
        if self._first_result_time is not None and measured_work > 0:
            seconds_per_work = (now - self._first_result_time) / measured_work
            remaining_seconds = seconds_per_work * (self._total_work - self._finished_work)
            status += f", about {_format_duration(remaining_seconds)} left"
        if now - self._slow_run_report_time <= SLOW_RUN_SECONDS:
            status += (
                f"; {self._slow_run} has taken {_format_duration(now - self._slow_run_start_time)} so far"
            )
        return status


@contextmanager
def show_progress(jobs: int | None, file: Path) -> Iterator[None]:
    """Display the stages of the work on `file` within the block, and limit its threads to `jobs`."""
    display = ProgressDisplay()

    def announce_compilation() -> None:
        display.print_line("Compiling for this machine. That takes a few seconds, once.")

    with display.activate(), defer_unused_imports():
        escaped_name = ascii(file.name)[1:-1]
        report_stage(f"Reading {truncate_text(escaped_name, MAX_FILE_NAME_LENGTH, ellipsis='')}")
        # Importing numba is slow, so the first stage is displayed before it.
        from ensemble_cli.numerics.jit import on_compiling
        from ensemble_cli.numerics.threads import limit_threads

        with limit_threads(jobs), on_compiling(announce_compilation):
            yield


def _format_bar(fraction: float) -> str:
    """Return a progress bar of `BAR_WIDTH` characters that stderr can encode."""
    filled, empty = "█░" if (sys.stderr.encoding or "").lower().startswith("utf") else "#-"
    return (filled * int(fraction * BAR_WIDTH)).ljust(BAR_WIDTH, empty)


def _format_duration(seconds: float) -> str:
    """Return `seconds` as h:mm:ss."""
    return str(timedelta(seconds=round(seconds)))


def _get_terminal_width() -> int:
    """Return the number of columns of stderr, or the conventional 80 if that is unknown."""
    with suppress(OSError, ValueError):
        if n_columns := os.get_terminal_size(sys.stderr.fileno()).columns:
            return n_columns
    return 80
