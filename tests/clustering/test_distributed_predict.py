"""`predict --scheduler`, with real scheduler and worker processes on loopback."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.clustering.tables import make_separated_blobs
from tests.experiments.fixtures import wait_until

pytest.importorskip("pyarrow")
pytest.importorskip("distributed")

# Makes a worker label one file, and then report its next task and block in it.
BLOCKING_PRELOAD = """
import itertools, pathlib, threading
from ensemble_cli.cli import distributed_predict

render, calls = distributed_predict.render_labels_parquet, itertools.count()

def render_or_block(*arguments):
    if next(calls):
        pathlib.Path({marker!r}).touch()
        threading.Event().wait()
    return render(*arguments)

distributed_predict.render_labels_parquet = render_or_block
"""


@pytest.fixture
def frame(ensemble):
    """The table that the model in `model` was fitted on, and that `parts` holds with one outlier."""
    frame = pd.DataFrame(make_separated_blobs()[0]).add_prefix("v")
    frame = frame.assign(id=frame.index * 7, batch=frame.index % 4)
    frame.to_parquet("t.parquet")
    ensemble("cluster t.parquet --k 3 --ignore batch --no-report --out model")
    frame.loc[5, "v0"] = 1e4
    frame.to_parquet("parts", partition_cols=["batch"], basename_template="part-{i}.parquet")
    return frame


def start_predict(address):
    command = [sys.executable, "-m", "ensemble_cli", "predict", "model", "parts", "--out", "labels"]
    return subprocess.Popen([*command, "--scheduler", address], stderr=subprocess.PIPE, text=True)


def start_blocking_worker(start_worker):
    """Return a worker once it has finished one task and is running another."""
    marker = Path("blocked").absolute()
    Path("preload.py").write_text(BLOCKING_PRELOAD.format(marker=str(marker)))
    worker = start_worker("--no-nanny", "--preload", str(Path("preload.py").absolute()))
    wait_until(marker.exists)
    return worker


@pytest.mark.slow
def test_the_partitioned_output_equals_the_local_one_although_a_worker_is_lost(ensemble, frame, cluster):
    address, _, start_worker = cluster
    ensemble("predict model parts --out local.csv")
    with start_predict(address) as process:
        try:
            start_blocking_worker(start_worker).kill()
            start_worker()
            stderr = process.communicate(timeout=240)[1]
        finally:
            process.kill()
    assert process.returncode == 0, stderr
    assert f"labels: {len(frame)} rows" in stderr
    assert "outside the fitted distribution" in stderr
    output_paths = sorted(Path("labels").rglob("*.parquet"))
    assert output_paths == [Path(f"labels/batch={batch}/part-0.parquet") for batch in range(4)]
    actual = pd.read_parquet("labels").drop(columns="batch")
    pd.testing.assert_frame_equal(actual, pd.read_csv("local.csv").astype({"cluster": "int32"}))

    # A second run removes the output of a file that is gone, and an invalid value leaves the output as it is.
    Path("parts/batch=3/part-0.parquet").unlink()
    ensemble(f"predict model parts --out labels --scheduler {address}")
    frame.drop(columns="batch").assign(v1=[0.5] * (len(frame) - 1) + [float("inf")]).to_parquet(
        "parts/batch=2/part-0.parquet"
    )
    stderr = ensemble(f"predict model parts --out labels --scheduler {address}", status=2).stderr
    assert f"batch=2/part-0.parquet: row {len(frame)}, column 'v1' is infinite" in stderr
    assert sorted(Path("labels").rglob("*.parquet")) == output_paths[:3]


@pytest.mark.slow
@pytest.mark.usefixtures("frame")
def test_a_lost_scheduler_is_reported_and_leaves_no_output(cluster):
    address, scheduler, start_worker = cluster
    with start_predict(address) as process:
        try:
            start_blocking_worker(start_worker)
            scheduler.kill()
            stderr = process.communicate(timeout=240)[1]
        finally:
            process.kill()
    assert process.returncode == 2
    assert "scheduler is gone" in stderr
    assert "Traceback" not in stderr
    assert not Path("labels").exists()


def test_bad_input_and_output_paths_are_rejected_before_connecting(ensemble, frame, monkeypatch):
    monkeypatch.setattr("ensemble_cli.cli.distributed_predict.connect_to_scheduler", pytest.fail)
    frame.to_csv("t.csv", index=False)
    Path("mine").mkdir()
    frame.drop(columns="v0").to_parquet("mine/other.parquet")
    for arguments, message in {
        "t.csv --out labels": "only Parquet",
        "parts t.parquet --out labels": "one table",
        "mine --out labels": "lack columns",
        "parts --out parts/labels": "overlaps the input",
        "parts --out .": "overlaps the input",
        "parts --out t.csv": "is a file",
        "parts --out mine": "was not written by ensemble",
    }.items():
        assert message in ensemble(f"predict model {arguments} --scheduler unused", status=2).stderr
