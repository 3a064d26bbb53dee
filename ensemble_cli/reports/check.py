"""The output of `ensemble check`: the comparison with published tables, and the regression check."""

from ensemble_cli.experiments.analysis.coverage import (
    Dimension,
    RemovedItems,
    RemovedRepeats,
    UnavailableDataset,
)
from ensemble_cli.experiments.analysis.published import compare_with_papers
from ensemble_cli.experiments.analysis.regression import (
    ChangedDataset,
    ChangedHyperparameter,
    ChangedPool,
    ComparisonPoint,
    DriftedMean,
    Failure,
    LostRuns,
    RegressionCheck,
    SkipReason,
    UndefinedScores,
)
from ensemble_cli.experiments.analysis.tuning import select_tuned_settings
from ensemble_cli.experiments.store.results import Results
from ensemble_cli.reports.formatting import (
    build_marker_notes,
    format_method_name,
    format_score,
    format_title,
    get_metric_title,
)
from ensemble_cli.reports.tables.overview import describe_experiment
from ensemble_cli.reports.tables.published import build_published_table
from ensemble_cli.reports.tables.table import Cell, Document, Row, Table
from ensemble_cli.text import format_count

_DIMENSION_TITLES = {
    Dimension.DATASET: "Datasets",
    Dimension.METHOD: "Methods",
    Dimension.ENSEMBLE_SIZE: "Ensemble sizes",
    Dimension.METRIC: "Metrics",
    Dimension.RANDOM_FRACTION: "Fractions of random members",
    Dimension.ROW_COUNT: "Numbers of rows",
}


def build_check_document(results: Results, check: RegressionCheck | None = None) -> Document:
    """Set `results` beside the published tables, followed by the regression check if there is one."""
    tables = list(map(build_published_table, compare_with_papers(results)))
    if not tables:
        reason = "Nothing to compare: these runs share no protocol, dataset and method with either paper."
        tables.append(Table("Against the published tables", notes=[reason]))
    if check is not None:
        if check.drifts:
            tables.append(_build_drift_table(results, check))
        if coverage_notes := _describe_coverage_gaps(check):
            tables.append(Table("Not compared", notes=coverage_notes))
        notes = [describe_failure(results, failure) for failure in check.failures]
        tables.append(Table("Regression check", notes=[*notes, f"{results.name} {format_verdict(check)}"]))
    return Document(results.name, describe_experiment(select_tuned_settings(results)), tables)


def format_verdict(check: RegressionCheck) -> str:
    """State whether the check passed, failed or was skipped, in words that follow the experiment's name."""
    if check.failures:
        return f"FAILED, {format_count(len(check.failures), 'difference')} from the pinned results."
    match check.skip_reason:
        case None:
            return "passed: no cell has drifted from the pinned results."
        case SkipReason.NO_PINNED_RESULTS:
            reason = f"no pinned results have its name (there are: {', '.join(check.pinned_names) or 'none'})"
        case SkipReason.IS_PINNED_DIRECTORY:
            reason = "it is the pinned directory itself"
        case SkipReason.CONFIG_DIFFERS:
            changes = "; ".join(
                f"{change.name} is {change.value}, not {change.pinned_value}"
                for change in check.config_changes
            )
            reason = f"its config differs from that of the pinned results: {changes}"
        case SkipReason.NO_COMMON_RUNS:
            reason = "it has no scored run in common with the pinned results"
        case SkipReason.IS_COPY_OF_PINNED_RUNS:
            reason = "these are the pinned runs themselves, so they cannot differ from them"
    return f"not checked: {reason}."


def describe_failure(results: Results, failure: Failure) -> str:
    """Describe in one sentence how `results` differs from the pinned results."""
    match failure:
        case RemovedItems(dimension, items):
            title = _DIMENSION_TITLES[dimension]
            return f"{title} that are pinned, but absent from the config: {', '.join(items)}."
        case RemovedRepeats(n_repeats, n_pinned_repeats):
            return f"The config has {format_count(n_repeats, 'repeat')}, but {n_pinned_repeats} are pinned."
        case UnavailableDataset(dataset):
            return f"{dataset} is pinned, but was unavailable."
        case ChangedDataset(dataset):
            return f"{dataset} is not the data that was pinned: its checksum differs."
        case ChangedPool(dataset):
            return f"{dataset} is not the data that was pinned: its pool differs."
        case ChangedHyperparameter(label, change):
            return (
                f"{label} ran with {change.name} = {change.value}, but was pinned with {change.pinned_value}."
            )
        case LostRuns():
            state = "failed" if failure.has_failed_runs else "missing"
            return (
                f"{_format_method_label(results, failure.method_label)} on {failure.dataset}, ensemble size "
                f"{failure.ensemble_size}: {format_count(failure.n_runs, 'pinned run')} {state}."
            )
        case UndefinedScores():
            subject = _format_subject(results, failure.point, failure.method_label)
            return f"{subject} on {failure.dataset} is undefined in {format_count(failure.n_runs, 'run')}."
        case DriftedMean():
            subject = _format_subject(results, failure.point, failure.method_label)
            n_datasets = len(failure.datasets)
            scope = failure.datasets[0] if n_datasets == 1 else f"average over {n_datasets} datasets"
            tolerance = f"tolerance {format_score(failure.tolerance)}; " if failure.tolerance else ""
            return (
                f"{subject} on {scope} drifted to {format_score(failure.mean)} from "
                f"{format_score(failure.pinned_mean)} ({tolerance}"
                f"{failure.n_changed} of {failure.n_runs} runs differ)."
            )


def _format_subject(results: Results, point: ComparisonPoint, method_label: str) -> str:
    """Name the metric, the ensemble size or the point of a sweep, and the method."""
    if point.sweep_axis is None:
        title = format_title(results, point.metric, point.ensemble_size)
    else:
        title = f"{get_metric_title(results, point.metric)}, {point.sweep_axis} = {point.sweep_value:g}"
    return f"{title}: {_format_method_label(results, method_label)}"


def _format_method_label(results: Results, label: str) -> str:
    """Return the display name of the method with this label."""
    return format_method_name(results, next(method for method in results.methods if method.label == label))


def _build_drift_table(results: Results, check: RegressionCheck) -> Table:
    """Tabulate, for each method, how many scores are identical and the largest drift of a cell's mean."""
    rows = []
    for label, drifts in check.drifts.items():
        n_scores = sum(drift.n_runs for drift in drifts)
        n_identical = n_scores - sum(drift.n_changed for drift in drifts)
        largest_drift = max((drift.difference for drift in drifts), key=abs)
        values = len(drifts), n_scores, n_identical, format_score(largest_drift)
        rows.append(Row(_format_method_label(results, label), [Cell(str(value)) for value in values]))
    header = ["Method", "Cells", "Scores", "Identical", "Largest drift"]
    notes = [_describe_comparison(check), *build_marker_notes(results.methods)]
    return Table("Against the pinned results", header, rows, notes=notes)


def _describe_comparison(check: RegressionCheck) -> str:
    """State with which results the scores were compared, how strictly, and how the environments differ."""
    strictness = "exactly" if check.is_exact else "within the tolerance"
    if check.environment_differences:
        environment = f"Different or not recorded: {', '.join(check.environment_differences)}."
    else:
        environment = "The processor and the library versions are the same."
    return f"Compared {strictness} with {check.pinned_directory}. {environment}"


def _describe_coverage_gaps(check: RegressionCheck) -> list[str]:
    """List what the check could not compare."""
    notes = []
    if check.unverified_pools:
        notes.append(f"Pools whose checksum was not stored: {', '.join(check.unverified_pools)}.")
    for gap in check.coverage_gaps:
        title = _DIMENSION_TITLES[gap.dimension]
        if gap.not_pinned:
            notes.append(f"{title} that are not pinned: {', '.join(gap.not_pinned)}.")
        if gap.not_run:
            notes.append(f"{title} that are pinned, but were not run: {', '.join(gap.not_run)}.")
    return notes
