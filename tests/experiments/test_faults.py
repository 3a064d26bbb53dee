"""Fault tolerance: failing methods, killed processes and write errors."""

import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from ensemble_cli.cli import progress
from ensemble_cli.errors import InputError
from ensemble_cli.experiments.store.reader import load_results
from ensemble_cli.experiments.store.writer import open_store
from tests.experiments.fixtures import (
    ALIAS_BOMB,
    extract_scores,
    has_exited,
    run_cli,
    wait_for_blocked_workers,
    wait_until,
    write_blocking_method,
)

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and limits")


@contextmanager
def run_in_background(experiment, *options, **popen_options):
    with experiment.start_process(*options, **popen_options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero (mine.py, line 5)"),
        ("raise SystemExit(0)", "SystemExit"),
        ("return [0, 1]", "one label for each of 150 rows"),
        ("return [float('nan')] * 150", "NaN"),
        ("return None", "returned None"),
        ("os._exit(7)", "died twice (exit status 7)"),
        ("os.kill(os.getpid(), 9)", "died twice (signal 9"),
    ],
)
def test_a_failed_run_is_stored_unscored_with_its_cause_and_retried_on_resume(experiment, body, cause):
    failure_marker = experiment.directory / "broken"
    failure_marker.touch()
    method = experiment.write_method(f"""
        import os
        def consensus(ensemble, k):
            if os.path.exists({str(failure_marker)!r}):
                {body}
            return ensemble.labels[:, 0]
        """)
    result = experiment.configure(
        datasets=["iris"], methods=["eac", method, "kmeans"], repeats=2
    ).invoke_run()
    assert result.exit_code == 1
    assert cause in result.stderr
    runs = load_results(experiment.output_directory).runs
    assert list(runs.status) == ["ok", "ok", "failed", "failed", "ok", "ok"]
    assert runs.nmi[2:4].isna().all()
    assert cause in runs.error[2]
    assert "iris,mine,6,0,failed,,\n" in run_cli("export", experiment.output_directory).stdout

    failure_marker.unlink()
    assert [(record["method"], record["status"]) for record in experiment.collect_new_records()] == [
        ("mine", "ok")
    ] * 2


def test_a_timeout_in_compiled_code_kills_the_worker_and_its_children(experiment):
    method = experiment.write_method(f"""
        import itertools, pathlib, subprocess, sys
        def consensus(ensemble, k):
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
            pathlib.Path({str(experiment.directory / "child")!r}).write_text(str(child.pid))
            sum(itertools.repeat(0))  # never releases the GIL
        """)
    runs = (
        experiment.configure(datasets=["iris"], methods=[method, "eac"], repeats=1, time_limit=1).run().runs
    )
    assert list(runs.status) == ["failed", "ok"]
    assert "time limit of 1 s" in runs.error[0]
    assert wait_until(lambda: has_exited(int((experiment.directory / "child").read_text())))


def test_a_slow_method_is_displayed_and_skipped_after_two_timeouts(experiment, monkeypatch):
    monkeypatch.setattr(progress, "LOG_INTERVAL", 0)
    monkeypatch.setattr(progress, "SLOW_RUN_SECONDS", 0.3)
    (experiment.directory / "block").touch()
    experiment.configure(
        datasets=["iris"], methods=[write_blocking_method(experiment), "eac"], repeats=6, time_limit=1
    )
    assert "mine on iris has taken" in experiment.invoke_run("--jobs", "1").stderr
    assert len(wait_for_blocked_workers(experiment)) == 2
    runs = load_results(experiment.output_directory).runs
    assert list(runs.status) == ["failed"] * 6 + ["ok"] * 6
    assert ["skipped" in error for error in runs.error[:6]] == [False] * 2 + [True] * 4


def test_an_experiment_runs_inside_a_daemon_process(experiment):
    process = multiprocessing.get_context("fork").Process(target=experiment.run, daemon=True)
    process.start()
    process.join()
    assert (process.exitcode, len(experiment.load_scores())) == (0, 18)


def test_tables_are_saved_before_the_summary_is_printed(experiment, monkeypatch):
    monkeypatch.setattr("ensemble_cli.reports.tables.run_summary.format_run_summary", lambda _: sys.exit(9))
    assert experiment.invoke_run("--jobs", "1").exit_code == 9
    assert (experiment.output_directory / "tables" / "tables.tex").exists()


@pytest.mark.parametrize(("body", "cause"), [("1 / 0", "ZeroDivisionError"), ("os._exit(1)", "died twice")])
def test_a_failed_ensemble_fails_only_the_methods_that_use_it(experiment, body, cause):
    experiment.write_file("maker.py", f"import os\nclass Maker:\n    def fit_predict(self, x): {body}")
    ensemble_entry = {"generators": [{"estimator": "maker.py:Maker"}]}
    runs = experiment.configure(datasets=["iris"], ensemble=ensemble_entry, repeats=1).run().runs
    assert list(runs.status) == ["failed", "failed", "ok"]
    assert "the ensemble could not be generated" in runs.error[0]
    assert cause in runs.error[1]


@pytest.fixture
def expected_scores(experiment):
    """The scores of an uninterrupted run. Later runs block at the third method until `block` is removed."""
    expected = extract_scores(
        experiment.configure(methods=["eac", "kmeans", write_blocking_method(experiment)]).run(
            out=experiment.directory / "uninterrupted"
        )
    )
    (experiment.directory / "block").touch()
    return expected


@pytest.mark.parametrize("termination", ["kill", "ctrl-c"])
@pytest.mark.slow
def test_a_terminated_run_leaves_no_worker_and_resumes_to_the_same_scores(
    experiment, expected_scores, termination
):
    with run_in_background(experiment, "--jobs", "2") as process:
        workers = wait_for_blocked_workers(experiment, 2)
        wait_until(lambda: len(experiment.load_scores()) == 4)
        concurrent_run = experiment.invoke_run()
        assert concurrent_run.exit_code == 2
        assert "another `ensemble run`" in concurrent_run.stderr
        if termination == "kill":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGINT)
        stderr = process.communicate()[1]
    assert process.returncode == {"kill": -9, "ctrl-c": 130}[termination]
    assert "Traceback" not in stderr
    assert wait_until(lambda: all(map(has_exited, workers)))
    (experiment.directory / "block").unlink()
    assert len(experiment.collect_new_records()) == len(expected_scores) - 4
    assert experiment.load_scores() == expected_scores


@pytest.mark.slow
def test_the_unit_of_a_killed_worker_is_retried(experiment, expected_scores):
    with run_in_background(experiment, "--jobs", "2") as process:
        os.kill(wait_for_blocked_workers(experiment)[0], signal.SIGKILL)
        (experiment.directory / "block").unlink()
        process.communicate()
    assert process.returncode == 0
    assert experiment.load_scores() == expected_scores


def test_a_write_error_stops_the_run_and_keeps_the_stored_records(experiment):
    import resource

    expected = extract_scores(
        experiment.configure(repeats=10).run(out=experiment.directory / "uninterrupted")
    )
    with run_in_background(
        experiment, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
    ) as process:
        stderr = process.communicate()[1]
    assert process.returncode == 2
    assert "could not be written" in stderr
    assert "Traceback" not in stderr
    stored = len(experiment.load_scores())
    assert 0 < stored < 60
    assert len(experiment.collect_new_records()) == 60 - stored
    assert experiment.load_scores() == expected


def test_a_read_only_directory_is_rejected():
    user_id = os.geteuid()
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o555)
        os.seteuid(user_id or 65534)  # permissions do not apply to root
        try:
            with pytest.raises(InputError, match="cannot be written to"), open_store(Path(directory)):
                pass
        finally:
            os.seteuid(user_id)


@pytest.mark.slow
def test_fifty_kills_at_random_times_lose_no_stored_run(experiment):
    rng = random.Random(0)
    experiment.configure(repeats=1500, methods=["frec", "eac", "kmeans"])
    stored = {}
    for kill_index in range(50):
        size = len(experiment.read_journal())
        with run_in_background(experiment, "--jobs", "2") as process:
            if kill_index % 5:  # most kills fall among the runs, the others in the start-up
                wait_until(lambda size=size: len(experiment.read_journal()) > size + 1)
            time.sleep(rng.uniform(0, 0.03 if kill_index % 5 else 1.0))
            workers = psutil.Process(process.pid).children(recursive=True)
            process.kill()
            process.wait()
        assert wait_until(lambda workers=workers: all(has_exited(worker.pid) for worker in workers))
        if experiment.read_journal():
            before, stored = stored, experiment.load_scores()
            assert before.items() <= stored.items()
    assert 0 < len(stored) < 9000
    assert len(experiment.collect_new_records(jobs=2)) == 9000 - len(stored)
    assert experiment.load_scores() == extract_scores(
        experiment.run(out=experiment.directory / "uninterrupted", jobs=2)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        ALIAS_BOMB,
        "datasets: [iris]\nmethods: [eac, lwea]\nrepeats: 1000000",
        "datasets: [iris]\nmethods: [eac]\nensemble: {size: 1000000000}",
        "seed: " + "[" * 150_000,
        "#" * 1_000_000,
    ],
    ids=["aliases", "runs", "members", "depth", "bytes"],
)
def test_a_config_beyond_a_limit_is_rejected_within_bounded_memory_and_time(experiment, text):
    import resource

    def limit_resources():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (15, 15))

    experiment.write_file("study.yaml", text)
    with run_in_background(
        experiment, preexec_fn=limit_resources, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    ) as process:
        stderr = process.communicate()[1]
    assert process.returncode == 2
    assert "most" in stderr
