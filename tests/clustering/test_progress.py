"""Progress, interruption and the thread limit."""

import io
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from ensemble_cli import ConsensusClustering
from ensemble_cli.cli.progress import show_progress
from ensemble_cli.clustering import analysis
from ensemble_cli.numerics.threads import get_thread_count
from tests.clustering.tables import make_separated_blobs


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_terminal_shows_the_stages_and_a_log_only_the_compilation(monkeypatch, is_terminal):
    stream = io.StringIO()
    monkeypatch.setattr(stream, "isatty", lambda: is_terminal)
    monkeypatch.setattr(sys, "stderr", stream)
    with show_progress(None, Path("t.csv")):
        ConsensusClustering().fit(make_separated_blobs()[0])
        for _ in range(2):
            numba.njit(lambda: 1)()
    stages = "Reading t.csv", "Selecting k", "Labelling rows 100%"
    assert [stage in stream.getvalue() for stage in stages] == [is_terminal] * 3
    assert stream.getvalue().count("Compiling") == 1


def test_keyboard_interrupt_exits_with_status_130_and_writes_no_file(ensemble, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(analysis, "select_k", raise_interrupt)
    np.save("t.npy", make_separated_blobs()[0])
    ensemble("cluster t.npy --out out", status=130)
    assert not Path("out").exists()


def test_jobs_and_n_jobs_limit_the_thread_count(ensemble, monkeypatch):
    thread_counts = []
    monkeypatch.setattr(analysis, "report_stage", lambda *_: thread_counts.append(get_thread_count()))
    np.save("t.npy", make_separated_blobs()[0])
    ensemble("cluster t.npy --jobs 3 --no-report --out out")

    ConsensusClustering(3, n_jobs=5).fit(make_separated_blobs()[0])
    assert list(dict.fromkeys(thread_counts)) == [3, 5]
