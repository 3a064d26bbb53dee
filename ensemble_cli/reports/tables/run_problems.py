"""Descriptions of the failed runs and the flagged runs of an experiment."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from ensemble_cli.experiments.store.results import Results
from ensemble_cli.experiments.store.schema import METRIC_FAILED_FLAG
from ensemble_cli.reports.formatting import format_method_name, get_dataset_name
from ensemble_cli.text import format_count, truncate_text

# A few lines of a terminal. The stored run has the whole message of its flag.
_MAX_FLAG_MESSAGE_LENGTH = 300

type _Run = Any  # a row of `Results.all_runs`, as a named tuple


def describe_failed_runs(results: Results, *, list_repeats: bool = True) -> list[str]:
    """Return a line for each combination of a method and an error message.

    The line lists the runs, or without `list_repeats` their number on each dataset.
    """
    runs = results.all_runs
    runs_by_error = defaultdict(list)
    for run in runs[runs["status"] != "ok"].itertuples():
        runs_by_error[run.method, collapse_whitespace(str(run.error))].append(run)
    names = _get_method_names(results)
    describe_runs = _list_runs if list_repeats else _count_runs_by_dataset
    return [
        f"{names[label]} failed in {describe_runs(results, group)}: {message}"
        for (label, message), group in sorted(runs_by_error.items())
    ]


def describe_flagged_runs(results: Results) -> list[str]:
    """Return a line for each combination of a method and a flag, with the flag's most frequent message.

    The errors of a user-defined metric are failures, so each distinct message has a line with its runs.
    """
    runs = results.all_runs
    runs_by_flag = defaultdict(list)
    for run in runs[runs["flags"].to_numpy().astype(bool)].itertuples():
        for flag, message in run.flags.items():
            error = collapse_whitespace(message) if flag == METRIC_FAILED_FLAG else ""
            runs_by_flag[run.method, flag, error].append(run)
    names = _get_method_names(results)
    lines = []
    for (label, flag, error), group in sorted(runs_by_flag.items()):
        subject = f"{names[label]} flagged {flag} in"
        if error:
            lines.append(f"{subject} {_list_runs(results, group)}: {error}")
            continue
        message_counts = Counter(collapse_whitespace(run.flags[flag]) for run in group)
        message = truncate_text(message_counts.most_common(1)[0][0], _MAX_FLAG_MESSAGE_LENGTH)
        qualifier = ". Most often" if len(message_counts) > 1 else ""
        lines.append(f"{subject} {_count_runs_by_dataset(results, group)}{qualifier}: {message}")
    return lines


def collapse_whitespace(text: str) -> str:
    """Put `text` on one line, with single spaces."""
    return " ".join(text.split())


def _get_method_names(results: Results) -> dict[str, str]:
    return {method.label: format_method_name(results, method) for method in results.methods}


def _count_runs_by_dataset(results: Results, runs: list[_Run]) -> str:
    """Return "3 runs (iris 2, wine 1)"."""
    counts = Counter(get_dataset_name(results, run.dataset) for run in runs)
    datasets = ", ".join(f"{dataset} {count}" for dataset, count in counts.items())
    return f"{format_count(len(runs), 'run')} ({datasets})"


def _list_runs(results: Results, runs: list[_Run]) -> str:
    """Return "4 runs (iris, repeats 0–2; wine, repeat 1)", with repeats numbered as in `ensemble export`."""
    repeats_by_point = defaultdict(list)
    for run in runs:
        repeats_by_point[_describe_point(results, run)].append(run.repeat)
    points = "; ".join(
        f"{point}, {'repeat' if len(repeats) == 1 else 'repeats'} {_format_ranges(repeats)}"
        for point, repeats in repeats_by_point.items()
    )
    return f"{format_count(len(runs), 'run')} ({points})"


def _describe_point(results: Results, run: _Run) -> str:
    """Name the dataset of `run`, and its point in any sweep."""
    parts = [get_dataset_name(results, run.dataset)]
    if len(results.ensemble_sizes) > 1:
        parts.append(f"size {run.ensemble_size}")
    if results.sweep_runs is not None:
        n_rows = next(dataset.n_rows for dataset in results.datasets if dataset.name == run.dataset)
        if run.random:
            parts.append(f"random {run.random:g}")
        if run.rows != n_rows:
            parts.append(f"{run.rows} rows")
    return ", ".join(parts)


def _format_ranges(numbers: Iterable[int]) -> str:
    """Return "0–2, 5" for the distinct integers 0, 1, 2 and 5."""
    ranges = []
    # Consecutive numbers have the same difference from their indices.
    for _, pairs in groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0]):
        first, *others = (number for _, number in pairs)
        ranges.append(f"{first}–{others[-1]}" if others else str(first))
    return ", ".join(ranges)
