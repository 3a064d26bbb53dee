"""Running experiments, and loading their results."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from ensemble_cli.api.experiment_view import Experiment
from ensemble_cli.api.front import build_keyword_front, emit_warnings, to_name_list
from ensemble_cli.errors import translate_errors
from ensemble_cli.experiments.analysis.tuning import TuningRule
from ensemble_cli.experiments.analysis.view import create_view, load_experiments
from ensemble_cli.experiments.store import reader
from ensemble_cli.experiments.store.results import Results
from ensemble_cli.reports.formatting import add_headings
from ensemble_cli.validation import validate_choice


def run_experiment(
    config: str | PathLike[str] | Mapping[str, Any],
    *,
    out: str | PathLike[str] | None = None,
    jobs: int | None = None,
    repeats: int | None = None,
    datasets: Sequence[str] = (),
    methods: Sequence[str] = (),
    redo: Sequence[str] = (),
    data_dir: str | PathLike[str] | None = None,
    offline: bool = False,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Run or resume an experiment, as ``ensemble run`` does.

    Parameters
    ----------
    config : str, path-like or mapping
        The path of a YAML config, the name of a shipped config, or the config's keys and values. In a
        mapping, a method or a metric may be a callable, a method or a generator may be a scikit-learn
        clusterer, and a dataset may be ``{"name": ..., "X": ..., "y": ...}``.
    out : str or path-like, optional
        The results directory, by default ``results/<name>``. Its stored runs are reused while still valid.
    jobs : int, optional
        The number of worker processes. By default, all cores.
    repeats : int, optional
        The number of repeats to run, instead of the config's.
    datasets, methods : sequence of str, optional
        Run only these datasets or methods of the config. The stored runs of the others are kept.
    redo : sequence of str, optional
        Methods to run again, even if their runs are stored.
    data_dir : str or path-like, optional
        A directory of ``<name>.csv`` files, searched before any other source of datasets. By default, the
        environment variable ``ENSEMBLE_DATA_DIR``.
    offline : bool, default False
        Never download a dataset.
    scheduler : str, optional
        The address of a Dask scheduler to run on, instead of local processes.

    Returns
    -------
    runs : pandas.DataFrame
        All the runs in the results directory, as from `load_results`.

    Raises
    ------
    InputError
        If the config or an argument is invalid. Nothing is run then.

    Warns
    -----
    UserWarning
        If a dataset is unavailable, or a run or a metric failed.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from ensemble_cli import run_experiment
    >>> config = {"datasets": ["iris"], "methods": ["eac"], "repeats": 2, "ensemble": {"size": 5}}
    >>> with TemporaryDirectory() as directory:
    ...     runs = run_experiment(config, out=directory, jobs=1, offline=True)
    >>> runs.query("method == 'eac'")["status"].tolist()
    ['ok', 'ok']

    A function as a method, on arrays:

    >>> def first_member(ensemble, k):
    ...     return ensemble.labels[:, 0]
    >>> dataset = {"name": "line", "X": [[0], [1], [2], [10], [11], [12]], "y": [0, 0, 0, 1, 1, 1]}
    >>> with TemporaryDirectory() as directory:
    ...     runs = run_experiment(config | {"datasets": [dataset], "methods": [first_member]}, out=directory)
    >>> runs[["dataset", "method", "ari"]].values.tolist()
    [['line', 'first_member', 1.0], ['line', 'first_member', 1.0]]
    """
    from ensemble_cli.experiments.execution import run

    options: dict[str, Any] = {
        "out": out,
        "jobs": jobs,
        "repeats": repeats,
        "datasets": datasets,
        "methods": methods,
        "redo": redo,
        "data_dir": data_dir,
        "offline": offline,
        "scheduler": scheduler,
    }
    front = build_keyword_front(["config", *options])
    with translate_errors(front):
        results = run.run_experiment(config, **options)
    runs = results.all_runs
    emit_warnings(_describe_failures(results, runs), front)
    return runs


def load_results(folder: str | PathLike[str]) -> pd.DataFrame:
    """Load the runs of an experiment.

    Parameters
    ----------
    folder : str or path-like
        The results directory, which contains ``experiment.json``.

    Returns
    -------
    runs : pandas.DataFrame
        One row per run, with the columns of ``ensemble export``, ``flags`` and ``error``.
        The scores of a failed run are NaN.

    Raises
    ------
    InputError
        If the directory holds no readable results.

    Warns
    -----
    UserWarning
        If a dataset was unavailable, or a run or a metric failed.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from ensemble_cli import load_results, run_experiment
    >>> config = {"datasets": ["iris"], "methods": ["eac"], "repeats": 1, "ensemble": {"size": 5}}
    >>> with TemporaryDirectory() as directory:
    ...     runs = run_experiment(config, out=directory, jobs=1, offline=True)
    ...     load_results(directory).equals(runs)
    True
    """
    front = build_keyword_front(["folder"])
    with translate_errors(front):
        results = reader.load_results(folder)
    runs = results.all_runs
    emit_warnings(_describe_failures(results, runs), front)
    return runs


def load_experiment(
    directory: str | PathLike[str],
    *,
    methods: Sequence[str] = (),
    datasets: Sequence[str] = (),
    tuning: str = "other-datasets",
    ensemble_size: int | None = None,
    reference: str | None = None,
    test: str | None = None,
    correction: str | None = None,
    alpha: float | None = None,
    percent: bool = False,
    headings: Mapping[str, str] | None = None,
) -> Experiment:
    """Load an experiment's scores, ranks, labels, tables and figures. No user code is run.

    The keywords are the options of ``ensemble table`` and ``ensemble report``.

    Parameters
    ----------
    directory : str or path-like
        The results directory, which contains ``experiment.json``.
    methods, datasets : sequence of str, optional
        Keep only these, in this order.
    tuning : {"other-datasets", "single", "per-dataset"}, default "other-datasets"
        How a tuned method's hyperparameters are selected: by leave-one-dataset-out or, on the ground truth
        that scores it, the best single setting or the best for each dataset.
    ensemble_size : int, optional
        Keep only this size of a sweep. By default, scores, ranks and labels are those of the largest.
    reference : str, optional
        The method to test against. By default, the config's.
    test : {"t", "wilcoxon"}, optional
        The paired test. By default, the config's.
    correction : {"none", "holm"}, optional
        The multiple-comparison correction. By default, the config's.
    alpha : float, optional
        The significance level. By default, the config's.
    percent : bool, default False
        Give the external indices as percentages.
    headings : mapping of str to str, optional
        What tables and figures show in place of the name of a method, a dataset or a metric.

    Returns
    -------
    experiment : Experiment
        The state of the directory at this call. Later runs do not change it.

    Raises
    ------
    InputError
        If the directory holds no readable results, or an argument is invalid.

    Warns
    -----
    UserWarning
        If a dataset was unavailable, or a run or a metric failed.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from ensemble_cli import load_experiment, run_experiment
    >>> config = {"datasets": ["iris", "wine"], "methods": ["eac"], "repeats": 2, "ensemble": {"size": 5}}
    >>> with TemporaryDirectory() as directory:
    ...     runs = run_experiment(config, out=directory, jobs=1, offline=True)
    ...     experiment = load_experiment(directory)
    ...     experiment.get_labels("iris", "eac", repeat=1).shape
    (150,)
    >>> experiment.get_scores("nmi").index.tolist()
    ['iris', 'wine']
    """
    options: dict[str, Any] = {
        "methods": to_name_list(methods),
        "datasets": to_name_list(datasets),
        "ensemble_size": ensemble_size,
        "reference": reference,
        "test": test,
        "correction": correction,
        "alpha": alpha,
        "percent": percent,
    }
    front = build_keyword_front(["directory", "tuning", "headings", *options])
    with translate_errors(front):
        rule = TuningRule(validate_choice("tuning", tuning, [rule.value for rule in TuningRule]))
        for name, choices in (("test", ["t", "wilcoxon"]), ("correction", ["none", "holm"])):
            if options[name] is not None:
                validate_choice(name, options[name], choices)
        reader.read_manifest(Path(directory))  # `load_experiments` would also search the subdirectories
        (results,) = load_experiments(Path(directory))
        view = create_view(add_headings(results, headings or {}), tuning=rule, **options)
        experiment = Experiment(view)
    emit_warnings(_describe_failures(results, results.all_runs), front)
    return experiment


def _describe_failures(results: Results, runs: pd.DataFrame) -> list[str]:
    messages = [
        f"{dataset.name} is missing from the results: {dataset.unavailable_reason}"
        for dataset in results.datasets
        if dataset.unavailable_reason
    ]
    if n_failed := (runs["status"] != "ok").sum():
        messages.append(f"{n_failed} of {len(runs)} runs failed: see the column 'error'.")
    if n_unscored := sum("metric_failed" in flags for flags in runs["flags"]):
        messages.append(f"A metric failed for {n_unscored} runs: see the column 'flags'.")
    return messages
