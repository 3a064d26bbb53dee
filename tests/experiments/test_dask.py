"""`--scheduler`, with real scheduler and worker processes on loopback."""

import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from ensemble_cli.experiments.execution import dask_cluster
from ensemble_cli.progress import use_progress_listener
from tests.experiments.fixtures import (
    extract_scores,
    has_exited,
    wait_for_blocked_workers,
    wait_until,
    write_blocking_method,
)

pytest.importorskip("distributed")


@pytest.mark.slow
def test_cluster_scores_equal_local_scores_without_a_shared_disk_and_with_a_killed_worker(
    experiment, cluster
):
    address, _, start_worker = cluster
    experiment.write_file("kit/late.py", "from kit import early\nMEMBER = early.MEMBER")
    experiment.write_file("kit/early.py", "MEMBER = 1")
    lazy_method = experiment.write_method(
        "def consensus(e, k):\n  import kit.late\n  return e.labels[:, kit.late.MEMBER]", "lazy"
    )
    methods = ["frec", write_blocking_method(experiment), lazy_method, "kmeans"]
    experiment.configure(datasets=["iris", experiment.write_dataset()], methods=methods)
    local_scores = extract_scores(experiment.run(out=experiment.directory / "local"))
    (experiment.directory / "block").touch()
    with ThreadPoolExecutor() as executor:
        try:
            remote_run = executor.submit(experiment.run, scheduler=address)
            wait_until((experiment.output_directory / "experiment.json").exists)
            shutil.rmtree(experiment.directory / "kit")
            for name in ("blobs.csv", "mine.py", "lazy.py"):
                (experiment.directory / name).unlink()
            killed_worker = start_worker("--no-nanny")
            (orphan_pid,) = wait_for_blocked_workers(experiment)
            killed_worker.kill()
            assert wait_until(lambda: has_exited(orphan_pid))
        finally:
            (experiment.directory / "block").unlink()
            start_worker()
        assert extract_scores(remote_run.result(timeout=300)) == local_scores


@pytest.mark.slow
def test_timeouts_fail_only_their_runs_and_a_lost_scheduler_is_reported(experiment, cluster):
    address, scheduler, start_worker = cluster
    start_worker()
    overrides = {"datasets": ["iris"], "methods": [write_blocking_method(experiment), "eac"], "repeats": 5}
    (experiment.directory / "block").touch()
    listener = Mock()
    with use_progress_listener(listener):
        runs = experiment.configure(**overrides, time_limit=4).run(scheduler=address).runs
    assert list(runs.status) == ["failed"] * 5 + ["ok"] * 5
    assert sum("skipped" in error for error in runs.error[:5]) == 3
    assert listener.on_run_active.call_args.args[:2] == ("mine", "iris")

    process = experiment.configure(**overrides).start_process("--scheduler", address)
    try:
        wait_for_blocked_workers(experiment, 3)
        scheduler.kill()
        stderr = process.communicate(timeout=120)[1]
    finally:
        process.kill()
    assert process.returncode == 2
    assert "scheduler is gone" in stderr
    assert "Traceback" not in stderr


def test_an_unreachable_scheduler_is_reported_with_its_address(experiment, monkeypatch):
    monkeypatch.setattr(dask_cluster, "CONNECT_TIMEOUT", 0.3)
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        result = experiment.invoke_run("--scheduler", address)
    assert result.exit_code == 2
    assert f"no Dask scheduler answers at {address}" in result.stderr
    assert not experiment.output_directory.exists()
