"""Ratios of two jobs that are measured side by side, in CPU seconds of one thread."""

import resource
import time
from functools import partial

import numpy as np
import yaml

from benchmarks.inputs import make_overlapping_blobs, prepare_case, prepare_consensus
from benchmarks.measure import format_duration, measure_command, measure_experiment
from ensemble_cli import consensus, generate_ensemble
from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.matrix_learning.packed_matrices import get_confident_laplacian
from ensemble_cli.numerics.threads import limit_threads

# A job is repeated until it has taken this many seconds, and its mean time counts.
_MIN_TOTAL_SECONDS = 2
# The default threshold of both EC-CMS and SDGCA for an edge of their graph.
_EDGE_THRESHOLD = 0.75
# Its report has 31 figures, 19 of them grids of panels.
_TUNED_STUDY = {
    "name": "tuned_study",
    "repeats": 3,
    "datasets": ["iris", "wine", "seeds", "glass", "heart", "ionosphere", "dermatology", "breast"],
    "ensemble": {"size": 20},
    "methods": [
        {"name": "lwea", "tune": {"theta": [0.2, 0.4, 0.8]}},
        {"name": "ec-cms", "tune": {"alpha": [0.7, 0.8, 0.9], "lam": [0.01, 0.1, 0.4]}},
        {"name": "sdgca", "tune": {"eta": [0.65, 0.75, 0.85], "theta": [0.65, 0.75, 0.85]}},
        *["eac", "spectral", "trce", "nmf", "sec"],
    ],
    "metrics": ["nmi", "ari", "fscore"],
    "reference": "sdgca",
}


def measure_ratios(directory):
    """Yield the rows of every comparison."""
    yield from compare_k_selection(directory)
    yield from compare_row_counts(directory)
    yield from compare_microcluster_counts(directory, "ec-cms")
    yield from compare_microcluster_counts(directory, "sdgca")
    yield from compare_report_with_tables(directory)


def compare_k_selection(directory):
    """Yield the time of `consensus` without k, relative to that with k, on 1,000 k-means labelings."""
    values, k = make_overlapping_blobs(4_000)
    path = directory / "4000-pool-1000.npy"
    if not path.exists():
        np.save(path, generate_ensemble(values, size=1_000, clusters=(2, 20), random_state=0).labels)
    labelings = np.load(path)
    consensus(labelings[:100, :200] + 1)  # loads the compiled kernels
    yield _build_row(
        "`consensus` without k, 4,000 rows × 1,000 labelings",
        _time_job(partial(consensus, labelings)),
        "with k",
        _time_job(partial(consensus, labelings, k)),
    )


def compare_row_counts(directory):
    """Yield the time of FREC and EAC on 50,000 rows, relative to that on 5,000."""
    small_case, large_case = prepare_case(directory, 5_000), prepare_case(directory, 50_000)
    for name in ("frec", "eac"):
        run_small = prepare_consensus(small_case, name)
        run_small()  # loads the kernels that only large inputs use
        small_seconds = _time_job(run_small)
        large_seconds = _time_job(prepare_consensus(large_case, name))
        yield _build_row(f"`{name}`, 50,000 rows", large_seconds, "5,000 rows", small_seconds)


def compare_microcluster_counts(directory, method_name):
    """Yield the time of EC-CMS or SDGCA on 5,000 nearly distinct rows, relative to 2,500 such rows."""
    descriptions, seconds = [], []
    for n_rows in (2_500, 5_000):
        case = prepare_case(directory, n_rows)
        ensemble = Ensemble(np.load(case.labels_path))
        n_microclusters = len(ensemble.microclusters.sizes)
        fill = get_confident_laplacian(ensemble, _EDGE_THRESHOLD).n_factor_entries // n_microclusters
        descriptions.append(f"{n_rows:,} rows, {n_microclusters:,} distinct, {fill} LU entries per row")
        seconds.append(_time_job(prepare_consensus(case, method_name)))
    yield _build_row(f"`{method_name}`, {descriptions[1]}", seconds[1], descriptions[0], seconds[0])


def compare_report_with_tables(directory):
    """Yield the time of `ensemble report` on a tuned study, relative to `ensemble table`, with start-up."""
    config_path, results_directory = directory / "tuned_study.yaml", directory / "tuned_study"
    if not results_directory.exists():
        config_path.write_text(yaml.safe_dump(_TUNED_STUDY))
        measure_experiment(results_directory, config_path)
    report_seconds, table_seconds = (
        _time_job(partial(measure_command, command, results_directory), _get_child_cpu_seconds)
        for command in ("report", "table")
    )
    yield _build_row("`report`, a tuned study of 8 datasets", report_seconds, "`table`", table_seconds)


def _get_child_cpu_seconds():
    """Return the CPU time of the finished child processes."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _time_job(run_job, get_cpu_seconds=time.process_time):
    """Return the mean CPU seconds of one or more calls of `run_job`."""
    seconds = []
    with limit_threads(1):
        while sum(seconds) < _MIN_TOTAL_SECONDS:
            start = get_cpu_seconds()
            run_job()
            seconds.append(get_cpu_seconds() - start)
    return sum(seconds) / len(seconds)


def _build_row(job, seconds, baseline, baseline_seconds):
    """Build a row of the table."""
    return {
        "Job": job,
        "CPU time": format_duration(seconds),
        "Baseline": f"{baseline}: {format_duration(baseline_seconds)}",
        "Ratio": f"{seconds / baseline_seconds:.1f}×",
    }
