"""Thread and memory limits from the host, cgroups and Slurm."""

import multiprocessing
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Barrier, Event, current_thread, get_ident
from types import SimpleNamespace

import psutil
import pytest
from threadpoolctl import threadpool_limits

from ensemble_cli.errors import InputError
from ensemble_cli.numerics import memory, threads
from ensemble_cli.numerics.threads import get_thread_count, limit_threads, map_in_threads, use_serial_blas

MB = 2**20


def get_blas_thread_counts():
    return {
        pool["num_threads"] for pool in threads._get_threadpool_controller().select(user_api="blas").info()
    }


@pytest.fixture
def two_blas_threads():
    get_blas_thread_counts()  # loads the libraries
    with threadpool_limits(2):
        if get_blas_thread_counts() != {2}:
            pytest.skip("this BLAS has no thread count to set")
        yield


def test_core_count_comes_from_joblib(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 37)
    assert threads.count_available_cores.__wrapped__() == 37


@pytest.mark.parametrize(
    ("value", "expected"), [("3", 3), ("3,2", 3), ("64", 8), ("0", 8), ("", 8), ("x", 8)]
)
def test_omp_num_threads_lowers_the_default_but_not_an_explicit_limit(monkeypatch, value, expected):
    monkeypatch.setattr(threads, "count_available_cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert get_thread_count() == expected
    with limit_threads(5):
        assert get_thread_count() == 5


@pytest.mark.parametrize(
    ("n_jobs", "expected"), [(None, None), (-1, None), (3, 3), (-2, 7), (-8, 1), (-99, 1)]
)
def test_n_jobs_resolves_to_a_thread_limit(monkeypatch, n_jobs, expected):
    monkeypatch.setattr(threads, "count_available_cores", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert threads.resolve_n_jobs(n_jobs) == expected


@pytest.mark.parametrize("n_jobs", [0, -1.0, 2.5, "2", True])
def test_invalid_n_jobs_raises_input_error(n_jobs):
    with pytest.raises(InputError, match="must be a positive integer, -1 or None") as raised:
        threads.resolve_n_jobs(n_jobs)
    assert (raised.value.parameter, raised.value.value) == ("n_jobs", n_jobs)


def test_blas_thread_count_is_capped_by_the_cores_and_never_raised(monkeypatch, two_blas_threads):
    monkeypatch.setattr(threads, "count_available_cores", lambda: 1)
    with limit_threads(None):
        assert get_blas_thread_counts() == {1}
        with limit_threads(2):
            assert get_blas_thread_counts() == {1}
    assert get_blas_thread_counts() == {2}


def test_map_uses_the_allowed_threads_and_limits_each_call_to_one():
    barrier = Barrier(3, timeout=30)

    def process_item(item):
        barrier.wait()
        return item, get_ident(), get_thread_count()

    with limit_threads(3):
        items, thread_ids, counts = zip(*map_in_threads(process_item, range(6)), strict=True)
    assert (items, len(set(thread_ids)), set(counts)) == (tuple(range(6)), 3, {1})


def run_two_concurrent_calls(function=lambda: None):
    """Call `function` in two threads at once, and return those threads."""
    barrier = Barrier(2, timeout=10)

    def run_function(_):
        barrier.wait()
        function()
        return current_thread()

    with limit_threads(2):
        return set(map_in_threads(run_function, range(2)))


def test_consecutive_maps_reuse_threads_and_a_nested_map_does_not_deadlock():
    assert run_two_concurrent_calls() == run_two_concurrent_calls(run_two_concurrent_calls)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_forked_process_creates_a_new_executor():
    run_two_concurrent_calls()
    child = multiprocessing.get_context("fork").Process(target=run_two_concurrent_calls)
    child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0


def test_failed_map_cancels_pending_calls_and_waits_for_running_ones():
    barrier = Barrier(2, timeout=10)
    finished_items = []

    def process_item(item):
        if item < 2:
            barrier.wait()
        if item == 0:
            raise ValueError
        time.sleep(0.05)
        finished_items.append(item)

    with limit_threads(2), pytest.raises(ValueError):
        map_in_threads(process_item, range(200))
    assert 1 in finished_items and 199 not in finished_items


@pytest.mark.parametrize("limit", [use_serial_blas, lambda: limit_threads(1)])
def test_blas_thread_count_is_restored_when_two_limits_overlap_without_nesting(limit, monkeypatch):
    # A fake library, because the safeguards of threadpoolctl itself vary by version.
    blas = SimpleNamespace(prefix="blas", num_threads=8)

    @contextmanager
    def set_and_restore(limits):
        original = blas.num_threads
        blas.num_threads = limits["blas"]
        yield
        blas.num_threads = original

    monkeypatch.setattr(
        threads,
        "_get_threadpool_controller",
        lambda: SimpleNamespace(lib_controllers=[blas], limit=set_and_restore),
    )
    second_entered, first_exited = Event(), Event()

    def apply_second_limit():
        with limit():
            second_entered.set()
            assert first_exited.wait(30)

    with ThreadPoolExecutor(1) as pool:
        with limit():
            future = pool.submit(apply_second_limit)
            assert second_entered.wait(30)
            assert blas.num_threads == 1
        first_exited.set()
        future.result()
    assert blas.num_threads == 8


@pytest.fixture
def write_cgroup_files(tmp_path, monkeypatch):
    """A function that writes a fake cgroup file system. Slurm's variables are unset."""
    monkeypatch.setattr(memory, "_PROCESS_CGROUP_FILE", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def write_files(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write_files


@pytest.mark.parametrize(
    "files",
    [
        {
            "cgroup": "5:cpu,cpuacct:/\n4:memory:/slurm/job_7/step_0\n0::/",
            "memory/slurm/job_7/step_0/memory.limit_in_bytes": 9223372036854771712,
            "memory/slurm/job_7/memory.limit_in_bytes": 90 * MB,
            "memory/slurm/job_7/memory.stat": f"cache {50 * MB}\nrss 0\ntotal_rss {30 * MB}",
        },
        {
            "cgroup": "4:memory:/docker/abc",
            "memory/memory.limit_in_bytes": 90 * MB,
            "memory/memory.stat": f"total_rss_huge 0\ntotal_rss {30 * MB}",
        },
        {
            "cgroup": "0::/job/task",
            "job/task/memory.max": "max",
            "job/memory.max": 90 * MB,
            "job/memory.stat": f"anon {30 * MB}\nfile {50 * MB}",
        },
        {"cgroup": "0::/", "memory.max": 90 * MB, "memory.stat": f"anon {30 * MB}"},
    ],
    ids=["v1 job", "v1 container", "v2 job", "v2 container"],
)
def test_available_memory_is_the_cgroup_limit_minus_anonymous_memory(write_cgroup_files, files):
    write_cgroup_files(files)
    assert memory.get_available_memory() == 60 * MB


@pytest.mark.parametrize("unit", ["NODE", "CPU"])
def test_available_memory_is_the_slurm_request_minus_rss(write_cgroup_files, monkeypatch, unit):
    requested_megabytes = psutil.Process().memory_info().rss // MB + 100
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    monkeypatch.setenv(
        f"SLURM_MEM_PER_{unit}", str(requested_megabytes if unit == "NODE" else requested_megabytes // 4)
    )
    assert memory.get_available_memory() == pytest.approx(100 * MB, abs=10 * MB)


def test_slurm_request_of_zero_sets_no_limit(write_cgroup_files, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")
    assert memory.get_available_memory() > 100 * MB
