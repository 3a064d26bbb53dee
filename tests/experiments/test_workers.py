"""Worker processes: their number, their threads, compilation and timing."""

import dataclasses

import pytest

from ensemble_cli.ensembles.cache import Cache
from ensemble_cli.experiments import timing
from ensemble_cli.experiments.execution import worker_pool
from ensemble_cli.methods import registry

PROCESS_REPORTING_METHOD = """
    import os, threadpoolctl
    from ensemble_cli.methods.result import ConsensusResult

    def consensus(ensemble, k):
        threads = max(pool["num_threads"] for pool in threadpoolctl.threadpool_info())
        return ConsensusResult(ensemble.labels[:, 0], flags={"pid": os.getpid(), "threads": threads})
    """


def collect_flag_values(results, flag):
    return {flags[flag] for flags in results.runs["flags"] if flag in flags}


@pytest.mark.parametrize("jobs", [1, 2])
def test_each_job_is_one_process_with_one_thread(experiment, jobs):
    results = experiment.configure(methods=[experiment.write_method(PROCESS_REPORTING_METHOD)]).run(jobs=jobs)
    assert len(collect_flag_values(results, "pid")) == jobs
    assert collect_flag_values(results, "threads") == {"1"}


@pytest.mark.parametrize(
    ("memory_fields", "n_workers"),
    [({}, 2), ({"quadratic_bytes": 30_000}, 1), ({"quadratic_bytes_per_member": 10_000}, 1)],
)
def test_the_memory_budget_limits_the_number_of_workers(experiment, monkeypatch, memory_fields, n_workers):
    quadratic_method = dataclasses.replace(registry.get_method("eac"), **memory_fields)
    monkeypatch.setitem(registry._load_builtin_methods(), "eac", quadratic_method)  # 30,000 × 150² is 0.7 GB
    monkeypatch.setattr(worker_pool, "get_available_memory", lambda: 1.2e9)
    results = experiment.configure(
        datasets=["iris"], methods=["eac", experiment.write_method(PROCESS_REPORTING_METHOD)]
    ).run(jobs=2)
    assert len(collect_flag_values(results, "pid")) == n_workers
    assert set(results.runs.status) == {"ok"}


def test_a_kernel_is_compiled_by_one_worker_and_outside_the_reported_time(experiment):
    method = experiment.write_method("""
        import numba, time
        from ensemble_cli.methods.result import ConsensusResult

        @numba.njit(cache=True)
        def doubled(labels):
            return labels * 2

        def consensus(ensemble, k):
            start = time.perf_counter()
            labels = doubled(ensemble.labels[:, 0].copy())
            flags = {"compiled": len(doubled.stats.cache_misses), "elapsed": time.perf_counter() - start}
            return ConsensusResult(labels, flags=flags)
        """)
    runs = experiment.configure(datasets=["iris"], methods=[method], repeats=2).run(jobs=2).runs
    assert sorted(flags["compiled"] for flags in runs["flags"]) == ["0", "1"]
    compiling_run = next(run for run in runs.to_dict("records") if run["flags"]["compiled"] == "1")
    # The call lies inside the timed span, so only excluded time can make that span the shorter.
    assert compiling_run["seconds"] < float(compiling_run["flags"]["elapsed"])


def test_a_cached_intermediate_is_computed_once_and_charged_to_each_timer(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(timing, "perf_counter", lambda: clock[0])
    cache = Cache()

    def advance_clock(seconds):
        clock[0] += seconds

    def fetch_inner():
        cache.get_or_compute("inner", lambda: advance_clock(100))

    def fetch_outer():
        cache.get_or_compute("outer", lambda: (fetch_inner(), advance_clock(10)))

    times = []
    for fetches in ([fetch_outer, fetch_inner], [fetch_outer], [fetch_inner], []):
        with timing.Timer() as timer:
            advance_clock(1)
            for fetch in fetches:
                fetch()
        times.append(timer.seconds)
    assert times == [111, 111, 101, 1]
    assert clock[0] == 114
