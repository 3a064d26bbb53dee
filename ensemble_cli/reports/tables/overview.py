"""The tables without scores: datasets, selected hyperparameters, and failed and flagged runs."""

from ensemble_cli.experiments.analysis.tuning import TunedResults, get_dataset_setting
from ensemble_cli.experiments.store.results import Results
from ensemble_cli.reports.formatting import (
    build_marker_notes,
    build_tuning_notes,
    format_method_name,
    format_setting,
    get_dataset_name,
)
from ensemble_cli.reports.tables.run_problems import (
    collapse_whitespace,
    describe_failed_runs,
    describe_flagged_runs,
)
from ensemble_cli.reports.tables.table import ABSENT_CELL, Cell, Row, Table, TableKind
from ensemble_cli.text import format_count


def describe_experiment(results: TunedResults) -> str:
    """Return the config's description and the size of the experiment. Runs of all settings are counted."""
    runs = results.all_settings.all_runs
    n_failed = int((runs["status"] != "ok").sum())
    n_methods = sum(method.is_ranked for method in results.methods)
    ensemble_sizes = ", ".join(map(str, results.ensemble_sizes))
    return (
        f"{results.config.get('description') or ''} {format_count(len(results.datasets), 'dataset')}, "
        f"{format_count(n_methods, 'method')}, {format_count(results.repeats, 'repeat')}, "
        f"ensemble size {ensemble_sizes}: "
        f"{format_count(len(runs) - n_failed, 'run')} scored, {n_failed:,} failed."
    ).strip()


def build_dataset_table(results: Results) -> Table:
    """Tabulate the dimensions of each dataset, with the notes from reading it."""
    has_pools = any(dataset.pool for dataset in results.datasets)
    header = ["Dataset", "Rows", "Features", "Classes"]
    if has_pools:
        header.append("Pool size")
    rows = []
    notes = []
    for dataset in results.datasets:
        counts = [dataset.n_rows, dataset.n_features, dataset.n_classes]
        if has_pools:
            counts.append(dataset.pool.n_members if dataset.pool else None)
        if dataset.unavailable_reason:
            cells = [Cell("missing") for _ in counts]
            notes.append(f"{dataset.name} is missing: {collapse_whitespace(dataset.unavailable_reason)}")
        else:
            cells = [Cell(str(count)) if count else ABSENT_CELL for count in counts]
        rows.append(Row(get_dataset_name(results, dataset.name), cells))
        notes += [f"{dataset.name}: {collapse_whitespace(note)}" for note in dataset.notes]
    return Table("Datasets", header, rows, notes=notes, kind=TableKind.DATASETS)


def build_hyperparameter_tables(results: Results) -> list[Table]:
    """Tabulate the hyperparameters that depend on the dataset. The list is empty if there are none."""
    methods = [method for method in results.methods if method.tuned_label or method.per_dataset]
    if not methods:
        return []
    rows = []
    for dataset in results.datasets:
        if not dataset.unavailable_reason:
            settings = [get_dataset_setting(method, dataset.name) for method in methods]
            cells = [Cell(format_setting(setting) or "default") for setting in settings]
            rows.append(Row(get_dataset_name(results, dataset.name), cells))
    header = ["Dataset", *(format_method_name(results, method) for method in methods)]
    notes = build_tuning_notes(results) + build_marker_notes(methods)
    return [Table("Selected hyperparameters", header, rows, notes=notes, kind=TableKind.SETTINGS)]


def build_caveat_tables(results: TunedResults) -> list[Table]:
    """List any failed runs and flagged runs, of all settings, and any reconstructed methods."""
    notes_by_title = {
        "Failed runs (not scored)": describe_failed_runs(results.all_settings),
        "Flagged runs (scored)": describe_flagged_runs(results.all_settings),
        "Reconstructed methods": [
            f"{format_method_name(results, method)}: {method.reconstruction}"
            for method in results.methods
            if method.reconstruction
        ],
    }
    return [Table(title, notes=notes) for title, notes in notes_by_title.items() if notes]
