"""The established consensus functions beside their NumPy transcriptions: CPU time, and growth of memory.

`python -m benchmarks.established [JOB ...]` prints a Markdown table. Everything runs on one thread.
"""

import argparse
import math
import time
import tracemalloc
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from tabulate import tabulate

from benchmarks import established_transcriptions as plain
from benchmarks.inputs import make_overlapping_blobs
from benchmarks.measure import format_duration
from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.ensembles.generation import generate_ensemble
from ensemble_cli.ensembles.generators import generate_mdec_member
from ensemble_cli.experiments.config.method_spec import run_builtin_method
from ensemble_cli.methods.coassociation import lce
from ensemble_cli.methods.matrix_learning import drec
from ensemble_cli.methods.registry import get_method
from ensemble_cli.numerics.threads import limit_threads

_N_MEMBERS = 40
# The default of the methods that keep the best of several runs.
_N_STARTS = 10
# A first run on this many rows loads the compiled kernels and the libraries.
_N_WARMUP_ROWS = 100
# A workload is repeated until it has used this much CPU time, and the fastest run counts.
_MIN_TOTAL_SECONDS = 0.5
# With four times the rows, linear memory grows at most 4-fold, and quadratic memory up to 16-fold.
_MEMORY_ROW_COUNTS = (1_000, 4_000)
# Few base clusters, so that the c × c matrices do not hide the growth with the rows.
_MEMORY_MAX_CLUSTERS = 10


class Input(NamedTuple):
    """Features with their k-means base clusterings."""

    points: np.ndarray
    labels: np.ndarray
    k: int


class Job(NamedTuple):
    """A method with its hyperparameters, and the transcription `run_plain(input, rng)` of the same work."""

    method_name: str
    params: dict
    run_plain: Callable
    n_rows: int = 2_000  # fewer if the transcription would take more than a minute


def _run_plain_kcc(utility, data, rng):
    distinct_rows = np.unique(data.labels, axis=0, return_index=True)[1]
    return plain.run_kcc(data.labels, rng.choice(distinct_rows, data.k, replace=False), utility)


def _run_plain_cdkm(data, rng):
    incidence, _ = plain.build_incidence(data.labels)
    kernel = incidence @ incidence.T
    for _ in range(_N_STARTS):
        plain.run_coordinate_descent(kernel, rng.integers(data.k, size=len(kernel)), data.k)


def _run_plain_mixture(data, rng):
    consensus, _ = _run_plain_kcc("uc", data, rng)
    counts = plain.build_incidence(data.labels)[0].T @ np.eye(data.k)[consensus]
    plain.run_mixture(data.labels, plain.normalize_blocks(counts + 1, data.labels))


def _run_plain_cdec(data, rng):
    plain.run_cdec(data.labels, plain.run_kmeans(data.points, data.k, 1), data.k)


def _run_plain_dwh(data, rng):
    plain.run_dwh(plain.encode_members(rng.permutation(data.labels, axis=1)), data.k)


def _run_plain_fixed_point(is_hard, data, rng):
    draw = rng.random((len(data.labels), data.k))
    plain.run_fixed_point(plain.encode_members(data.labels), draw / draw.sum(axis=1)[:, None], is_hard)


def _run_plain_drec(data, rng):
    affinity, _ = plain.compute_drec_affinity(data.labels)
    plain.run_kmeans(plain.compute_njw_embedding(affinity, data.k), data.k, 100)


def _run_plain_lce(compute_similarity, data, rng):
    plain.cluster_similarity(compute_similarity(data.labels), data.k)


def _run_plain_mdec(data, rng):
    similarity = plain.compute_mdec_similarity(plain.generate_mdec_ensemble(data.points, rng, members=10))
    plain.run_kmeans(plain.compute_njw_embedding(similarity, data.k), data.k, 3)


def _run_plain_sc3(data, rng):
    plain.run_sc3_consensus(plain.generate_sc3_ensemble(data.points, data.k, rng), data.k)


def _wrap_with_restarts(run_once):
    return lambda data, rng: [run_once(data, rng) for _ in range(_N_STARTS)]


JOBS = {
    "kcc": Job("kcc", {}, _wrap_with_restarts(partial(_run_plain_kcc, "uc"))),
    "kcc-uh": Job("kcc", {"utility": "uh"}, _wrap_with_restarts(partial(_run_plain_kcc, "uh"))),
    "kcc-cdkm": Job("kcc", {"solver": "cdkm"}, _run_plain_cdkm),
    "mixture": Job("mixture", {}, _wrap_with_restarts(_run_plain_mixture)),
    "cdec": Job("cdec", {}, _run_plain_cdec),
    "dwh": Job("dwh", {}, _wrap_with_restarts(_run_plain_dwh)),
    "se": Job("se", {}, _wrap_with_restarts(partial(_run_plain_fixed_point, False))),
    "he": Job("he", {}, _wrap_with_restarts(partial(_run_plain_fixed_point, True))),
    "drec": Job("drec", {}, _run_plain_drec),
    "cts": Job("cts", {}, partial(_run_plain_lce, plain.compute_cts)),
    "srs": Job("srs", {}, partial(_run_plain_lce, plain.compute_srs)),
    "asrs": Job("asrs", {}, partial(_run_plain_lce, plain.compute_asrs)),
    "mdec": Job("mdec", {"members": 10}, _run_plain_mdec),
    "sc3": Job("sc3", {}, _run_plain_sc3, n_rows=1_500),
}


@cache
def make_input(n_rows, max_clusters=None):
    """Return overlapping blobs, and base clusterings with 2 to `max_clusters` clusters, by default √n."""
    points, k = make_overlapping_blobs(n_rows)
    cluster_range = 2, max_clusters or math.isqrt(n_rows)
    ensemble = generate_ensemble(
        Features(points), size=_N_MEMBERS, generators=["kmeans"], cluster_range=cluster_range, seed=0
    )
    return Input(points, np.array(ensemble.labels), k)


def run_job(job, data):
    """Run the method on a new ensemble, so that no intermediate is cached."""
    ensemble = Ensemble(data.labels, features=Features(data.points))
    run_builtin_method(get_method(job.method_name), ensemble, data.k, 0, job.params)


def measure_cpu_seconds(workload):
    """Return the CPU time of the fastest call of `workload`."""
    times = []
    while sum(times) < _MIN_TOTAL_SECONDS:
        start = time.process_time()
        workload()
        times.append(time.process_time() - start)
    return min(times)


def measure_peak_bytes(job, n_rows):
    """Return the peak of the allocations, in the form that the method takes on large inputs."""
    data = make_input(n_rows, _MEMORY_MAX_CLUSTERS)
    with patch.object(lce, "_MAX_DENSE_MICROCLUSTERS", 0), patch.object(drec, "_MAX_STORED_BYTES", 0):
        tracemalloc.start()
        try:
            if job.method_name == "mdec":  # with a fixed number of clusters, like the other jobs' members
                generate_mdec_member(Features(data.points), data.k, 0)
            else:
                run_job(job, data)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


def describe_memory_growth(job):
    """Return the factor by which memory grows with four times the rows, and whether that is linear."""
    if get_method(job.method_name).quadratic_bytes:
        return "no linear form"
    small_bytes, large_bytes = (measure_peak_bytes(job, n_rows) for n_rows in _MEMORY_ROW_COUNTS)
    growth = large_bytes / small_bytes
    is_linear = growth <= _MEMORY_ROW_COUNTS[1] / _MEMORY_ROW_COUNTS[0]
    return f"{growth:.1f}×" if is_linear else f"{growth:.1f}×, NOT LINEAR"


def compare_with_transcriptions(directory=None, job_names=JOBS):
    """Yield a row for each job. `directory` is unused: the inputs stay in memory."""
    for name in job_names:
        job = JOBS[name]
        with limit_threads(1):
            data = make_input(job.n_rows)
            run_job(job, make_input(_N_WARMUP_ROWS))
            seconds = measure_cpu_seconds(partial(run_job, job, data))
            plain_seconds = measure_cpu_seconds(lambda: job.run_plain(data, np.random.default_rng(0)))  # noqa: B023
            memory_growth = describe_memory_growth(job)
        yield {
            "Job": name,
            "Rows": f"{job.n_rows:,}",
            "CPU time": format_duration(seconds),
            "Transcription": format_duration(plain_seconds),
            "Speed-up": f"{plain_seconds / seconds:.1f}×",
            "Memory at 4× the rows": memory_growth,
        }


def main():
    """Run the requested jobs."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", choices=list(JOBS), help="default: all")
    rows = list(compare_with_transcriptions(job_names=parser.parse_args().jobs or JOBS))
    print(tabulate(rows, "keys", "github", disable_numparse=True))


if __name__ == "__main__":
    main()
