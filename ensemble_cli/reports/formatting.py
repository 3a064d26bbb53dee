"""Display names, markers, number formats and notes that an experiment's tables and figures share."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

from ensemble_cli.citations import get_published_name
from ensemble_cli.errors import InputError
from ensemble_cli.experiments.analysis.score_matrix import TIME_METRIC, ScoreMatrix, is_percentage
from ensemble_cli.experiments.analysis.tuning import TunedMethod, TunedResults, TuningRule, get_column_label
from ensemble_cli.experiments.analysis.view import validate_names
from ensemble_cli.experiments.store.results import MethodInfo, Results
from ensemble_cli.metrics.friedman import FriedmanTest, PValueMethod
from ensemble_cli.metrics.scorer import METRICS

# Follows the name of a method that is our reconstruction.
_RECONSTRUCTION_MARKER = "†"
# Follows the name of a method that was tuned on the ground truth that scores it.
_GROUND_TRUTH_MARKER = "‡"
# A smaller p-value would need a third digit in its exponent, and is printed as a bound.
_MIN_PRINTED_P_VALUE = 1e-99
# A method's entry in the config has one of these keys if it runs the user's code.
_USER_CODE_KEYS = {"function", "estimator", "command"}

SWEEP_AXIS_TITLES = {
    "ensemble_size": "Ensemble size",
    "random": "Fraction of random members",
    "rows": "Rows",
}


def add_headings(results: Results, headings: Mapping[str, str]) -> Results:
    """Add display names, by the name of a method, dataset or metric, to the config's `headings`."""
    if not headings:
        return results
    dataset_names = [dataset.name for dataset in results.datasets]
    names = [*map(get_column_label, results.methods), *dataset_names, *results.metrics, TIME_METRIC]
    validate_names(results, "heading", headings, names, noun="method, dataset or metric")
    for text in headings.values():
        if text.count("$") % 2:
            advice = "Write mathematics as $...$."
            raise InputError.from_invalid_value("heading", text, "text without an unmatched $", advice)
    return replace(results, config=results.config | {"headings": get_headings(results) | dict(headings)})


def get_headings(results: Results) -> dict[str, str]:
    """Return the user's display names, by name. Only in these is `$...$` typeset as mathematics."""
    return results.config.get("headings") or {}


def get_display_name(results: Results, name: str) -> str:
    """Return the user's heading for a method's label, or else the label with the method's published name.

    A label of the user's choice is unchanged, and so is one whose published name another column has.
    """
    headings = get_headings(results)
    if name in headings:
        return headings[name]
    for method in results.methods:
        if name in (method.label, method.tuned_label) and _has_generated_label(results, method):
            published_label = get_published_name(method.name) + name.removeprefix(method.name)
            labels = [other.tuned_label or other.label for other in results.methods]
            return name if published_label in [*labels, *headings.values()] else published_label
    return name


def get_dataset_name(results: Results, name: str) -> str:
    """Return the user's heading for a dataset, or else `name`."""
    return get_headings(results).get(name, name)


def get_metric_title(results: Results, metric: str) -> str:
    """Return the name of `metric`, with "(%)" if its scores are percentages."""
    name = get_metric_name(results, metric)
    return f"{name} (%)" if is_percentage(results, metric) else name


def get_metric_name(results: Results, metric: str) -> str:
    """Return the user's heading for `metric`, or else its standard name."""
    if metric in (headings := get_headings(results)):
        return headings[metric]
    if metric == TIME_METRIC:
        return "Time (s)"
    return METRICS[metric].title if metric in METRICS else metric


def format_title(results: Results, metric: str, ensemble_size: int) -> str:
    """Return the title of `metric`, with the ensemble size if the experiment has several."""
    return append_ensemble_size(results, get_metric_title(results, metric), ensemble_size)


def append_ensemble_size(results: Results, title: str, ensemble_size: int) -> str:
    """Append `ensemble_size` to `title` if the experiment has several sizes."""
    return f"{title}, {ensemble_size} members" if len(results.ensemble_sizes) > 1 else title


def format_matrix_title(matrix: ScoreMatrix) -> str:
    """Return the title of the metric and ensemble size of `matrix`."""
    return format_title(matrix.results, matrix.metric, matrix.ensemble_size)


def format_method_name(results: Results, method: MethodInfo) -> str:
    """Return the display name of `method` with the markers that `build_marker_notes` explains."""
    name = get_display_name(results, method.label)
    if method.reconstruction:
        name += _RECONSTRUCTION_MARKER
    if is_tuned_on_ground_truth(method):
        name += _GROUND_TRUTH_MARKER
    return name


def format_method_names(matrix: ScoreMatrix) -> list[str]:
    """Return the display name of each column of `matrix`."""
    return [format_method_name(matrix.results, method) for method in matrix.methods]


def format_dataset_names(matrix: ScoreMatrix) -> list[str]:
    """Return the display name of each row of `matrix`."""
    return [get_dataset_name(matrix.results, name) for name in matrix.datasets]


def join_selected(names: Sequence[str], mask: Iterable[object]) -> str:
    """Join with commas the names for which `mask` is true."""
    return ", ".join(compress(names, mask))


def format_setting(setting: Mapping[str, Any]) -> str:
    """Format hyperparameters as "a=1, b=2"."""
    return ", ".join(f"{name}={value}" for name, value in setting.items())


def format_score(value: float) -> str:
    """Format with three decimals, or from a million upwards with three significant digits."""
    return f"{value:z.3f}" if abs(value) < 1e6 else f"{value:.3g}"


def format_seconds(value: float) -> str:
    """Format with three significant digits, at most six decimals, and no exponent."""
    n_decimals = max(0, 2 - math.floor(math.log10(max(value, 1e-4))))
    return f"{value:.{n_decimals}f}"


def format_metric_value(matrix: ScoreMatrix, value: float) -> str:
    """Format a value of the metric of `matrix`. NaN gives an empty string."""
    if math.isnan(value):
        return ""
    if matrix.is_percentage:
        return f"{value:z.2f}"
    return format_seconds(value) if matrix.is_time else format_score(value)


def format_p_value(p_value: float) -> str:
    """Format with four decimals, or with an exponent if those would be zero. NaN gives an empty string."""
    if math.isnan(p_value):
        return ""
    if p_value >= 1e-4:
        return f"{p_value:.4f}"
    return f"{p_value:.2e}" if p_value > _MIN_PRINTED_P_VALUE else f"<{_MIN_PRINTED_P_VALUE}"


def describe_friedman_test(friedman: FriedmanTest, alpha: float) -> str:
    """State the Friedman and Iman–Davenport statistics, and whether they are significant at `alpha`."""
    numerator_df, denominator_df = friedman.degrees_of_freedom
    is_approximate = friedman.p_value_method is PValueMethod.APPROXIMATE
    text = f"Friedman chi-squared({numerator_df}) = {friedman.chi2:.2f}, {format_p_clause(friedman.p_value)}"
    if not is_approximate:
        text += f" ({friedman.p_value_method})"
    if friedman.iman_davenport_p_value is not None:
        text += f". Iman–Davenport F({numerator_df}, {denominator_df}) = {friedman.iman_davenport:.2f}"
        if is_approximate:
            text += f", {format_p_clause(friedman.iman_davenport_p_value)}"
    conclusion = (
        "significantly different" if friedman.is_significant(alpha) else "not significantly different"
    )
    return f"{text}. The methods are {conclusion} at alpha = {alpha:g}."


def build_marker_notes(methods: Sequence[MethodInfo]) -> list[str]:
    """Explain the markers that occur in the names of `methods`."""
    notes = []
    if any(method.reconstruction for method in methods):
        notes.append(
            f"{_RECONSTRUCTION_MARKER} Our reconstruction, which may differ from its authors' method."
        )
    if any(map(is_tuned_on_ground_truth, methods)):
        notes.append(
            f"{_GROUND_TRUTH_MARKER} Tuned on the ground truth that scores it: optimistically biased."
        )
    return notes


def build_tuning_notes(results: Results) -> list[str]:
    """Explain where hyperparameters that depend on the dataset come from, with one note for each source."""
    names_by_source: dict[str, list[str]] = defaultdict(list)
    for method in results.methods:
        name = format_method_name(results, method)
        if isinstance(method, TunedMethod):
            names_by_source[_describe_tuning(results, method)].append(name)
        if method.per_dataset:
            names_by_source["given in the config for each dataset"].append(name)
    notes = [f"Hyperparameters of {', '.join(names)}: {source}." for source, names in names_by_source.items()]
    return notes + describe_tuning_losses(results)


def describe_tuning_losses(results: Results) -> list[str]:
    """Name each method that leave-one-dataset-out tuning leaves below most of its fixed settings."""
    if not isinstance(results, TunedResults):
        return []
    return [
        f"Tuning on the other datasets leaves {format_method_name(results, loss.method)} below "
        f"{loss.n_better_settings} of its {loss.n_settings} fixed settings: its average "
        f"{format_matrix_title(loss.matrix)} is {format_metric_value(loss.matrix, loss.tuned_average)}, "
        f"against {format_metric_value(loss.matrix, loss.median_average)} for the median setting."
        for loss in results.tuning_losses
    ]


def _describe_tuning(results: Results, method: TunedMethod) -> str:
    """Describe the rule by which the hyperparameters of `method` were selected."""
    if method.is_fallback:
        return (
            "the first setting of the grid, as leave-one-dataset-out tuning has no other dataset. "
            f"The tuning rules {TuningRule.ALL_DATASETS} and {TuningRule.SAME_DATASET} need only one"
        )
    metric = get_metric_name(results, results.metrics[0])
    has_hidden_datasets = len(method.selected) > len(results.datasets)
    scope = f" (the experiment has {len(method.selected)}, not all shown)" if has_hidden_datasets else ""
    match method.rule:
        case TuningRule.LEAVE_ONE_DATASET_OUT:
            return f"tuned by leave-one-dataset-out, for the best mean {metric} on the other datasets{scope}"
        case TuningRule.ALL_DATASETS:
            return f"tuned on the ground truth, for the best mean {metric} over all datasets{scope}"
        case TuningRule.SAME_DATASET:
            return f"tuned on the ground truth, for the best {metric} on each dataset"


def format_p_clause(p_value: float) -> str:
    """Return "p = 0.0123", or "p < 1e-99"."""
    return (
        f"p < {_MIN_PRINTED_P_VALUE}" if p_value <= _MIN_PRINTED_P_VALUE else f"p = {format_p_value(p_value)}"
    )


def _has_generated_label(results: Results, method: MethodInfo) -> bool:
    """Return whether `method` is built in and labelled by its name, with any hyperparameters in brackets."""
    label = get_column_label(method)
    entries = [entry for entry in results.config.get("methods", []) if entry.get("label") == label]
    return label.partition("(")[0] == method.name and all(map(_USER_CODE_KEYS.isdisjoint, entries))


def is_tuned_on_ground_truth(method: MethodInfo) -> bool:
    """Return whether the ground truth that scores `method` also selected its hyperparameters."""
    return isinstance(method, TunedMethod) and method.uses_ground_truth
