"""Wall time and peak memory of functions and commands, each in a new process."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from threading import Event, Thread
from typing import NamedTuple

import psutil

# Memory is sampled often at first, so that short processes are seen, and then rarely, to disturb them less.
_FAST_SAMPLING_INTERVAL = 0.05
_N_FAST_SAMPLES = 40
_SLOW_SAMPLING_INTERVAL = 0.5
# The timing of a short workload is noisy, so it is the minimum over this many runs.
_N_SHORT_RUNS = 4


class Cost(NamedTuple):
    """Wall time and peak resident memory."""

    seconds: float
    gigabytes: float

    def __str__(self):
        return f"{format_duration(self.seconds)}, {self.gigabytes:.1f} GB"


def format_duration(seconds):
    """Format `seconds` to three significant digits, in milliseconds if below 0.1."""
    if seconds < 0.1:
        return f"{seconds * 1000:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:.0f} s"


def time_call(function, *arguments, **keywords):
    """Return the wall seconds of one call, in this process."""
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


def _read_memory(process):
    """Return the peak resident bytes of `process` on Linux, and its current resident bytes elsewhere."""
    with suppress(OSError):
        status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        return next((int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM")), 0)
    return process.memory_info().rss


def _measure_until_finished(process, wait_for_completion):
    """Return the duration of `wait_for_completion()`, and the peak memory of `process` and its children."""
    samples = [0]
    finished = Event()

    def sample_memory():
        is_last_sample = False
        while not is_last_sample:
            interval = _FAST_SAMPLING_INTERVAL if len(samples) < _N_FAST_SAMPLES else _SLOW_SAMPLING_INTERVAL
            is_last_sample = finished.wait(interval)
            with suppress(psutil.Error):
                samples.append(sum(map(_read_memory, [process, *process.children(recursive=True)])))

    sampler = Thread(target=sample_memory)
    sampler.start()
    try:
        seconds = time_call(wait_for_completion)
    finally:
        finished.set()
        sampler.join()
    return Cost(seconds, max(samples) / 1e9)


def _time_workload(prepare_workload, arguments, repeat_below_seconds):
    """Prepare a workload and return its wall seconds, as the best of several runs if it is short."""
    workload = prepare_workload(*arguments)
    times = [time_call(workload)]
    if times[0] < repeat_below_seconds:
        times += [time_call(workload) for _ in range(_N_SHORT_RUNS - 1)]
    return min(times)


def measure_call(prepare_workload, *arguments, repeat_below_seconds=1):
    """Measure the workload, a function without arguments, that `prepare_workload(*arguments)` returns."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as executor:
        worker = psutil.Process(executor.submit(os.getpid).result())
        future = executor.submit(_time_workload, prepare_workload, arguments, repeat_below_seconds)
        gigabytes = _measure_until_finished(worker, future.result).gigabytes
        return Cost(future.result(), gigabytes)


def measure_process(*arguments):
    """Measure a command line, and raise a RuntimeError with its error output if it fails."""
    command_line = list(map(str, arguments))
    with tempfile.TemporaryFile("w+") as stderr:
        child = subprocess.Popen(command_line, stdout=subprocess.DEVNULL, stderr=stderr)
        cost = _measure_until_finished(psutil.Process(child.pid), child.wait)
        if child.returncode:
            stderr.seek(0)
            raise RuntimeError(f"{' '.join(command_line)} failed:\n{stderr.read()}")
    return cost


def measure_command(*arguments):
    """Measure an `ensemble` command, start-up included."""
    return measure_process(sys.executable, "-m", "ensemble_cli", *arguments)


def measure_in_rounds(n_rounds, *measurements):
    """Return the fastest `Cost` of each function. They alternate, so that a change in load affects all."""
    rounds = [[measure() for measure in measurements] for _ in range(n_rounds)]
    return [min(costs) for costs in zip(*rounds, strict=True)]


def measure_experiment(results_directory, config, *options):
    """Measure `ensemble run`. `results_directory` is deleted first, so that no run is resumed."""
    shutil.rmtree(results_directory, ignore_errors=True)
    return measure_command("run", config, "--out", results_directory, *options)
