"""Starting workers: they inherit no state of user code, and never run the calling script."""

import os
import subprocess
import sys
import textwrap

import psutil
import pytest

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.execution import fork_server
from tests.experiments.fixtures import has_exited, wait_until

needs_fork_server = pytest.mark.skipif(not fork_server.IS_SUPPORTED, reason="needs the fork server")

# A forked copy of this pool has no thread, so that a task never finishes.
THREAD_POOL_SOURCE = """
import sys
from concurrent.futures import ThreadPoolExecutor

if not hasattr(sys, "native_pool"):  # process-wide, like the pool of a compiled library
    sys.native_pool = ThreadPoolExecutor(1)
sys.native_pool.submit(int).result()

def consensus(ensemble, k):
    return ensemble.labels[:, 0]
"""
POLARS_SOURCE = """
import polars

WEIGHTS = polars.DataFrame({"w": [1, 2, 3]}).lazy().group_by("w").len().collect()

def consensus(ensemble, k):
    return ensemble.labels[:, 0]
"""
STATE_REPORTING_METHOD = """
    import os, sys
    from ensemble_cli.methods.result import ConsensusResult

    def consensus(ensemble, k):
        flags = {
            "server": os.getppid(),
            "directory": os.getcwd(),
            "variable": os.environ.get("STUDY_MODE"),
            "marker": getattr(sys, "marker", None),
        }
        sys.marker = "set by an earlier worker"
        print("from the method", file=sys.stderr, flush=True)
        return ConsensusResult(ensemble.labels[:, 0], flags=flags)
    """


def configure_one_run(experiment, source, **overrides):
    method = experiment.write_method(source)
    return experiment.configure(datasets=["iris"], methods=[method], repeats=1, **overrides)


def collect_worker_state(experiment):
    return configure_one_run(experiment, STATE_REPORTING_METHOD).run(redo=["mine"]).runs["flags"][0]


@pytest.mark.parametrize("library", ["threads", "polars"])
def test_a_method_file_may_start_a_thread_pool_when_imported(experiment, library):
    if library == "polars":
        pytest.importorskip("polars")
    source = {"threads": THREAD_POOL_SOURCE, "polars": POLARS_SOURCE}[library]
    assert list(configure_one_run(experiment, source, time_limit=20).run().runs.error) == [None]


@pytest.mark.parametrize(("arguments", "use_fork_server"), [(["study.py"], False), (["-"], True)])
def test_an_unguarded_script_or_session_runs_once_and_may_define_the_method(
    tmp_path, arguments, use_fork_server
):
    source = textwrap.dedent(f"""
        import sys
        from concurrent.futures import ThreadPoolExecutor
        from ensemble_cli import run_experiment
        from ensemble_cli.experiments.execution import fork_server

        fork_server.IS_SUPPORTED &= {use_fork_server}
        print("started", file=open("log", "a"), flush=True)
        sys.native_pool = ThreadPoolExecutor(1)
        MEMBER = sys.native_pool.submit(int, "2").result()

        def select_member(ensemble):
            return ensemble.labels[:, MEMBER]

        def consensus(ensemble, k):
            vars(sys).setdefault("native_pool", ThreadPoolExecutor(1)).submit(int).result()
            return select_member(ensemble)

        def count_rows(truth, labels):
            return len(labels) + MEMBER

        config = {{
            "datasets": ["iris"],
            "methods": [{{"name": "mine", "function": "__main__.consensus"}}],
            "metrics": [{{"name": "count", "function": "__main__.count_rows"}}],
            "repeats": 1,
            "time_limit": 20,
        }}
        print(run_experiment(config)["count"].tolist())
        """)
    (tmp_path / "study.py").write_text(source)
    process = subprocess.run(
        [sys.executable, *arguments], input=source, cwd=tmp_path, text=True, capture_output=True, check=False
    )
    assert process.stdout == "[152.0]\n", process.stderr
    assert (tmp_path / "log").read_text() == "started\n"


def test_a_function_of_main_that_cannot_be_pickled_is_rejected_before_any_run(experiment, monkeypatch):
    namespace = {"__name__": "__main__"}
    exec("import threading\nLOCK = threading.Lock()\ndef vote(ensemble, k): return LOCK", namespace)
    monkeypatch.setattr(sys.modules["__main__"], "vote", namespace["vote"], raising=False)
    with pytest.raises(InputError, match=r"cannot be sent to a worker.*lock"):
        experiment.configure(methods=[{"name": "mine", "function": "__main__.vote"}]).run()
    assert not experiment.output_directory.exists()


def test_importing_a_method_does_not_count_towards_the_time_limit(experiment):
    source = f"""
        import os, time
        time.sleep(0 if os.getpid() == {os.getpid()} else 2.1)
        def consensus(ensemble, k): return ensemble.labels[:, 0]
        """
    assert list(configure_one_run(experiment, source, time_limit=1.5).run().runs.error) == [None]


def test_a_worker_has_the_callers_current_environment_and_nothing_of_earlier_workers(
    experiment, monkeypatch, capfd
):
    assert collect_worker_state(experiment)["variable"] == "None"
    monkeypatch.setenv("STUDY_MODE", "fast")
    monkeypatch.chdir(experiment.directory)
    state = collect_worker_state(experiment)
    assert (state["variable"], state["marker"]) == ("fast", "None")
    assert experiment.directory.samefile(state["directory"])
    assert capfd.readouterr().err.count("from the method") == 2


@needs_fork_server
def test_the_fork_server_has_one_thread_and_is_reused_until_killed(experiment):
    server_pid = int(collect_worker_state(experiment)["server"])
    assert int(collect_worker_state(experiment)["server"]) == server_pid != os.getpid()
    assert psutil.Process(server_pid).num_threads() == 1
    psutil.Process(server_pid).kill()
    wait_until(lambda: has_exited(server_pid))
    assert int(collect_worker_state(experiment)["server"]) != server_pid


@needs_fork_server
def test_a_run_survives_the_death_of_the_fork_server(experiment):
    marker = experiment.directory / "killed"
    source = f"""
        import os, pathlib, time
        def consensus(ensemble, k):
            if not (marker := pathlib.Path({str(marker)!r})).exists():
                marker.touch()
                os.kill(os.getppid(), 9)
                time.sleep(600)
            return ensemble.labels[:, 0]
        """
    assert list(configure_one_run(experiment, source).run().runs.error) == [None]
    assert marker.exists()
