"""Small experiments, and helpers that run and observe them."""

import json
import subprocess
import sys
import textwrap
import time

import numpy as np
import psutil
import yaml
from click.testing import CliRunner

from ensemble_cli.cli.main import main
from ensemble_cli.experiments.execution.run import run_experiment
from ensemble_cli.experiments.store.reader import load_results

# 2 datasets × 3 methods × 3 repeats = 18 runs.
SMALL_CONFIG = {
    "name": "small",
    "repeats": 3,
    "datasets": ["iris", "wine"],
    "ensemble": {"size": 6},
    "methods": ["spectral", "eac", "kmeans"],
    "metrics": ["nmi"],
}
# YAML whose aliases expand to more than 9¹⁴ values.
ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}x]\n" for n in range(14))


class ExperimentFixture:
    """A directory with a config, the files that it names, and its results directory."""

    def __init__(self, directory):
        self.directory = directory
        self.output_directory = directory / "out"
        self.config_path = directory / "study.yaml"

    def configure(self, **overrides):
        """Write `SMALL_CONFIG` with `overrides` as the config."""
        self.config_path.write_text(
            yaml.safe_dump(SMALL_CONFIG | overrides, sort_keys=False), encoding="utf-8"
        )
        return self

    def write_file(self, name, text):
        """Write dedented `text` to a path relative to the config."""
        (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        (self.directory / name).write_text(textwrap.dedent(text), encoding="utf-8")

    def write_method(self, source, name="mine"):
        """Write a module that defines `consensus`, and return its entry of `methods`."""
        self.write_file(f"{name}.py", source)
        return {"name": name, "function": f"{name}.py:consensus"}

    def write_dataset(self, seed=0, name="blobs"):
        """Write three overlapping classes of 20 rows, sorted by class, and return the entry of `datasets`."""
        ground_truth = np.repeat([0, 1, 2], 20)
        points = np.random.default_rng(seed).normal(2.0 * ground_truth[:, None], size=(60, 2))
        rows = [f"{x:.4f},{y:.4f},{'abc'[label]}" for (x, y), label in zip(points, ground_truth, strict=True)]
        self.write_file("blobs.csv", "\n".join(["x,y,class", *rows, ""]))
        return {"name": name, "path": "blobs.csv", "label": "class"}

    def run(self, **options):
        """Call `run_experiment`, by default with one worker."""
        return run_experiment(self.config_path, **{"out": self.output_directory, "jobs": 1} | options)

    def invoke_run(self, *options):
        """Invoke `ensemble run` in this process."""
        return run_cli("run", self.config_path, "--out", self.output_directory, *options)

    def start_process(self, *options, **popen_options):
        """Start `ensemble run` in a new process group."""
        arguments = ["run", self.config_path, "--out", self.output_directory, *options]
        defaults = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-m", "ensemble_cli", *arguments]
        return subprocess.Popen(command, start_new_session=True, **defaults | popen_options)

    def read_journal(self):
        """Return the bytes of the run journal."""
        path = self.output_directory / "runs.jsonl"
        return path.read_bytes() if path.exists() else b""

    def collect_new_records(self, **options):
        """Run the experiment, and return the records that this appended to the journal."""
        before = self.read_journal()
        self.run(**options)
        after = self.read_journal()
        assert after.startswith(before)
        return [json.loads(line) for line in after[len(before) :].splitlines() if line]

    def load_scores(self):
        """Return `extract_scores` of the stored results."""
        return extract_scores(load_results(self.output_directory))


def run_cli(*arguments):
    """Invoke the `ensemble` command in this process."""
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def extract_scores(results):
    """Return the scores of each successful run by (dataset, method, ensemble size, repeat)."""
    return {
        (run["dataset"], run["method"], run["ensemble_size"], run["repeat"]): [
            run[metric] for metric in results.metrics
        ]
        for run in results.runs.to_dict("records")
        if run["status"] == "ok"
    }


def wait_until(condition, timeout=180):
    """Poll `condition` until its value is true, and return that value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after timeout={timeout} s"
        time.sleep(0.01)
    return value


def has_exited(pid):
    """Return whether the process no longer exists or is a zombie."""
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def write_blocking_method(experiment):
    """Write a method that records its process id in `blocked/` and blocks while the file `block` exists."""
    (experiment.directory / "blocked").mkdir(exist_ok=True)
    return experiment.write_method(f"""
        import os, pathlib, time

        def consensus(ensemble, k):
            directory = pathlib.Path({str(experiment.directory)!r})
            while (directory / "block").exists():
                (directory / "blocked" / str(os.getpid())).touch()
                time.sleep(0.01)
            return ensemble.labels[:, 0]
        """)


def wait_for_blocked_workers(experiment, n_workers=1):
    """Wait until `n_workers` processes have entered the blocking method, and return the ids of all."""
    directory = experiment.directory / "blocked"
    wait_until(lambda: len(list(directory.iterdir())) >= n_workers)
    return [int(path.name) for path in directory.iterdir()]
