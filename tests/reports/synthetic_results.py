"""Results with scores that a test specifies, so that no method has to run."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner

from ensemble_cli.cli.main import main
from ensemble_cli.experiments.store.reader import MANIFEST_FILE, RUNS_FILE
from ensemble_cli.experiments.store.results import RUN_COLUMNS, DatasetInfo, MethodInfo, Results
from ensemble_cli.experiments.store.schema import FORMAT, FORMAT_VERSION, METHOD_SCHEMA, serialize_dataset

# In a list of scores: a run that failed.
FAILED = "failed"
# In a list of scores: a run that succeeded, with an undefined score.
UNDEFINED = float("nan")
# Each has a special meaning in LaTeX, HTML, Markdown, a spreadsheet, a path or a terminal, or is not ASCII.
SPECIAL_NAMES = ["a_b & 50%", "<script>", "x|y", "=1+1", "../up", "数据", "[1]{$\\x}#~^", "_é α--\x1b[2J"]

# Few enough scores to compute the tables by hand.
SMALL_SCORES = {
    "iris": {"ours": [0.8, 0.9, 1.0], "worse": [0.5, 0.61, 0.69], "alike": [0.9, 0.7, 0.95]},
    "wine": {"ours": [0.2, 0.3, 0.4], "worse": [0.1, 0.2, 0.3], "alike": [0.5, 0.61, 0.69]},
}
# Scores for which some statistic is undefined, each with the explanation that the tables must give.
DEGENERATE_CASES = {
    "one repeat": ({"d": {"a": [0.5], "b": [0.4]}, "e": {"a": [0.5], "b": [0.4]}}, "No paired tests"),
    "one dataset": ({"d": {"a": [0.5, 0.6], "b": [0.4, 0.1]}}, "No Friedman test"),
    "one method": ({"d": {"a": [0.5, 0.6]}, "e": {"a": [0.5, 0.6]}}, "has 1 method and 2 datasets"),
    "equal samples": (
        {dataset: {"a": [0.5, 0.5], "b": [0.5, 0.5]} for dataset in "de"},
        "The methods are not significantly different",
    ),
    "all failed": ({"d": {"a": [FAILED, FAILED], "b": [FAILED, FAILED]}}, "simulated error"),
    "nothing run": ({"d": {"a": [None], "b": [None]}}, "not run"),
    "undefined": ({"d": {"a": [UNDEFINED], "b": [0.1]}}, "undefined"),
    "no complete dataset": (
        {"d": {"a": [0.1], "b": [FAILED]}, "e": {"a": [FAILED], "b": [0.1]}},
        "No average",
    ),
}


def make_results(
    scores, *, metrics=("nmi",), sizes=(10,), reconstructed=(), flagged=(), missing=(), name="study", **config
):
    """Build results from `scores[dataset][method]`, a list with a score per repeat. None is an absent run.

    The first method is the reference. All metrics have the same scores, and each further size adds 0.01.
    `flagged` holds (dataset, method, repeat) tuples, and `missing` the names of unavailable datasets.
    """
    labels = list(dict.fromkeys(label for row in scores.values() for label in row))
    runs = _iter_runs(scores, labels, metrics, sizes, flagged)
    default_config = {
        "name": name,
        "seed": 0,
        "scaling": "zscore",
        "datasets": [{"name": dataset} for dataset in scores],
        "ensemble": {"size": list(sizes), "generators": ["kmeans"], "clusters": [2, "sqrt_n"]},
    }
    return Results(
        directory=Path("nowhere"),
        name=name,
        config=default_config | config,
        provenance={"numpy": "2.0.0"},
        datasets=[
            *(
                DatasetInfo(dataset, n_rows=150, n_features=4, n_classes=3, checksum="c0ffee")
                for dataset in scores
            ),
            *(DatasetInfo(dataset, unavailable_reason="no network") for dataset in missing),
        ],
        methods=[_make_method_info(label, is_reconstructed=label in reconstructed) for label in labels],
        ensemble_sizes=list(sizes),
        repeats=max(len(values) for row in scores.values() for values in row.values()),
        metrics=list(metrics),
        reference=labels[0].partition("[")[0],
        runs=pd.DataFrame(list(runs), columns=[*RUN_COLUMNS, *metrics, "flags", "error"]),
    )


def _iter_runs(scores, labels, metrics, sizes, flagged):
    """Yield the record of each run. The method at index i of `labels` takes about i + 1 seconds."""
    # Unseeded, so that times differ between calls as real ones do: equal times mark a copy of pinned runs.
    rng = np.random.default_rng()
    cells = [(dataset, label, values) for dataset, row in scores.items() for label, values in row.items()]
    for dataset, label, values in cells:
        for size_index, size in enumerate(sizes):
            for repeat, value in enumerate(values):
                run = {"dataset": dataset, "method": label, "ensemble_size": size, "repeat": repeat}
                if value == FAILED:
                    yield run | {"status": "failed", "flags": {}, "error": "simulated error"}
                elif value is not None:
                    is_flagged = (dataset, label, repeat) in flagged
                    run["status"] = "ok"
                    run["seconds"] = labels.index(label) + 1 + rng.random() / 1000
                    run["flags"] = {"split": "The graph is disconnected."} if is_flagged else {}
                    yield run | dict.fromkeys(metrics, value + 0.01 * size_index)


def _make_method_info(label, *, is_reconstructed):
    """Describe a method. A label such as `m[a=1,b=2]` is a setting of the tuned method `m`."""
    name, _, assignments = label.removesuffix("]").partition("[")
    if "=" not in assignments or not label.endswith("]"):
        reconstruction = "inferred from the paper" if is_reconstructed else None
        return MethodInfo(label, label, {}, reconstruction=reconstruction, is_ranked=label != "base")
    setting = {key: json.loads(value) for key, value in (pair.split("=") for pair in assignments.split(","))}
    return MethodInfo(label, name, setting, tuned_label=name, setting=setting)


def add_sweep_point(results, axis, value, loss):
    """Return `results` with one more point of the sweep `random` or `rows`, with NMI lower by `loss`."""
    runs = results.runs.assign(random=0.0, rows=150, nmi=results.runs["nmi"] - loss).assign(**{axis: value})
    return replace(results, sweep_runs=pd.concat([results.sweep_runs, runs], ignore_index=True))


def make_noisy_scores(datasets, methods, repeats, seed=0):
    """Draw scores with a standard deviation of 0.02, in which each method tends to be worse than the last."""
    rng = np.random.default_rng(seed)
    scores = {dataset: {} for dataset in datasets}
    for dataset, dataset_mean in zip(datasets, rng.uniform(0.35, 0.8, len(datasets)), strict=True):
        for index, method in enumerate(methods):
            cell_mean = dataset_mean - 0.2 * index / len(methods) + rng.normal(0, 0.03)
            scores[dataset][method] = rng.normal(cell_mean, 0.02, repeats).tolist()
    return scores


def save_results(results, directory):
    """Write `results` as a results directory, and return `directory`."""
    series = []
    lines = []
    for (dataset, method, size), runs in results.runs.groupby(RUN_COLUMNS[:3], sort=False):
        key = str(len(series))
        series.append({"key": key, "dataset": dataset, "method": method, "ensemble_size": int(size)})
        for run in runs.to_dict("records"):
            fields = ("seconds", "flags") if run["status"] == "ok" else ("error",)
            record = {field: run[field] for field in ("repeat", "status", *fields)}
            scores = {metric: run[metric] for metric in results.metrics}
            lines.append(json.dumps(record | {"key": key, "scores": scores}))
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "config": results.config,
        "provenance": results.provenance,
        "repeats": results.repeats,
        "metrics": results.metrics,
        "sizes": results.ensemble_sizes,
        "reference": results.reference,
        "datasets": list(map(serialize_dataset, results.datasets)),
        "methods": list(map(METHOD_SCHEMA.serialize, results.methods)),
        "series": series,
    }
    directory.mkdir(parents=True)
    (directory / MANIFEST_FILE).write_text(json.dumps(manifest))
    (directory / RUNS_FILE).write_text("\n".join(lines) + "\n")
    return directory


def run_cli(*arguments):
    """Invoke the `ensemble` command in this process."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
