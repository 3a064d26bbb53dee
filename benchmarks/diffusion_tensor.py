"""CEAM, SPCE, LTA, GTLEC and AWEC beside their plain NumPy transcriptions, in CPU time on one thread."""

import tracemalloc
from functools import partial

import numpy as np

from benchmarks.diffusion_tensor_transcriptions import TRANSCRIPTIONS
from benchmarks.established import measure_cpu_seconds
from benchmarks.inputs import prepare_case
from benchmarks.measure import format_duration
from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.registry import get_method
from ensemble_cli.numerics.threads import limit_threads

# About the most rows that each transcription finishes in a minute, with 20 members.
ROW_COUNTS = {"ceam": 700, "spce": 1_800, "lta": 1_200, "gtlec": 450, "awec": 1_400}
# The methods whose memory must be linear in the rows.
_LINEAR_MEMORY_METHODS = ("ceam",)
# Memory is compared at this many rows and at a quarter of them, with the same few members.
_N_MEMORY_ROWS = 4_000
_N_MEMORY_MEMBERS = 2
# Linear memory grows 4 times between those sizes, and quadratic memory 16 times.
_MAX_MEMORY_GROWTH = 5
# A first run on this many rows loads the compiled kernels.
_N_WARMUP_ROWS = 40


def compare_with_transcriptions(directory, row_counts=ROW_COUNTS):
    """Yield each method's speed-up over its transcription, and the growth of its memory if that is linear."""
    for name, n_rows in row_counts.items():
        case = prepare_case(directory, n_rows)
        labels = np.load(case.labels_path)
        run = partial(_run_method, name, k=case.k)
        with limit_threads(1):
            run(labels[:_N_WARMUP_ROWS])
            seconds = measure_cpu_seconds(partial(run, labels))
            baseline_seconds = measure_cpu_seconds(partial(TRANSCRIPTIONS[name], labels, case.k))
        yield {
            "Method": name,
            "Rows": f"{n_rows:,}",
            "Ours": format_duration(seconds),
            "Transcription": format_duration(baseline_seconds),
            "Speed-up": f"{baseline_seconds / seconds:.1f}×",
            "Memory at 4× the rows": _check_memory(directory, run) if name in _LINEAR_MEMORY_METHODS else "",
        }


def _run_method(name, labels, k):
    get_method(name).run(Ensemble(labels), k)


def _check_memory(directory, run):
    """Describe the growth of the peak memory of `run(labels)` with four times the rows."""
    labels = np.load(prepare_case(directory, _N_MEMORY_ROWS, _N_MEMORY_MEMBERS).labels_path)
    peaks = []
    for n_rows in (_N_MEMORY_ROWS // 4, _N_MEMORY_ROWS):
        tracemalloc.start()
        run(labels[:n_rows])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    growth = peaks[1] / peaks[0]
    return f"{growth:.1f}×, {'linear' if growth <= _MAX_MEMORY_GROWTH else 'NOT LINEAR'}"
