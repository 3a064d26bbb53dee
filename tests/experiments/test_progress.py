"""The display of an experiment's progress."""

import io
import sys

import pytest

from ensemble_cli.cli import progress
from ensemble_cli.cli.progress import CLEAR_LINE, ProgressDisplay
from ensemble_cli.progress import ProgressListener, use_progress_listener


def capture_stderr(monkeypatch, *, is_terminal):
    stream = io.StringIO()
    monkeypatch.setattr(stream, "isatty", lambda: is_terminal)
    monkeypatch.setattr(sys, "stderr", stream)
    return stream


@pytest.mark.parametrize("is_terminal", [True, False])
def test_the_remaining_time_is_estimated_from_the_rate_after_the_first_result(monkeypatch, is_terminal):
    stream = capture_stderr(monkeypatch, is_terminal=is_terminal)
    clock = [0.0]
    monkeypatch.setattr(progress, "monotonic", lambda: clock[0])
    display = ProgressDisplay()
    display.on_runs_planned(n_runs=4, total_work=400)
    for clock[0] in (100.0, 140.0):
        display.on_runs_finished(n_runs=1, work=100)
    status = "2/4 runs in 0:02:20, about 0:01:20 left"
    expected_ending = f"{CLEAR_LINE}{'#' * 12}{'-' * 12} {status}" if is_terminal else f"\n{status}\n"
    assert stream.getvalue().endswith(expected_ending)


def test_the_status_line_never_wraps(monkeypatch):
    stream = capture_stderr(monkeypatch, is_terminal=True)
    monkeypatch.setattr(progress, "TERMINAL_INTERVAL", 0)
    display = ProgressDisplay()
    display.on_runs_planned(n_runs=4, total_work=400)
    display.on_run_active("m" * 200, "iris", seconds=60)
    display.on_runs_finished(n_runs=0, work=0)
    assert len(stream.getvalue().removeprefix(CLEAR_LINE)) == 79


def test_a_worker_does_not_report_to_the_parents_listener(experiment):
    marker = experiment.directory / "reported"

    class MarkingListener(ProgressListener):
        def on_stage(self, text, fraction):
            marker.touch()

    method = experiment.write_method("""
        from ensemble_cli.progress import report_stage

        def consensus(ensemble, k):
            report_stage("Combining")
            return ensemble.labels[:, 0]
        """)
    with use_progress_listener(MarkingListener()):
        results = experiment.configure(datasets=["iris"], methods=[method], repeats=1).run()
    assert list(results.runs.status) == ["ok"]
    assert not marker.exists()
