"""The output directory of a clustering, which `ensemble cluster` and an estimator's `save` both write."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ensemble_cli.clustering.fit import Clustering
from ensemble_cli.clustering.model_file import serialize_model
from ensemble_cli.clustering.profiles import Profiles
from ensemble_cli.clustering.summary_file import build_summary
from ensemble_cli.messages import MessageLike
from ensemble_cli.output_names import (
    LABELS_FILE,
    LEVELS_FILE,
    MODEL_FILE,
    PROFILES_FILE,
    SUMMARY_FILE,
    TREE_FILE,
    list_report_paths,
)
from ensemble_cli.outputs import Content, write_output_set
from ensemble_cli.preprocessing.table import FeatureTable
from ensemble_cli.reports.cluster_labels import render_labels_csv, render_levels_csv
from ensemble_cli.reports.clusters.profiles_file import render_profiles_csv
from ensemble_cli.reports.clusters.tree_file import render_tree_csv


def write_output_directory(
    directory: Path,
    table: FeatureTable,
    clustering: Clustering,
    *,
    input_name: str,
    command: str,
    render_message: Callable[[MessageLike], str],
    has_report: bool,
    inputs: Sequence[Path] = (),
) -> dict[str, Any]:
    """Write all files in one transaction, which never replaces one of `inputs`, and return the summary.

    The report shows `input_name` in its title, and `command` as the way to repeat the analysis.
    """
    profiles = Profiles(table, clustering)
    summary = build_summary(table, clustering, profiles, render_message) | {"file": input_name}
    contents: dict[str, Content] = {
        LABELS_FILE: render_labels_csv(
            table.ids,
            clustering.labels,
            clustering.memberships,
            clustering.confidence,
            subclusters=clustering.tree.subclusters,
        ),
        LEVELS_FILE: render_levels_csv(table.ids, clustering.partitions or {1: clustering.labels}),
        TREE_FILE: render_tree_csv(clustering.tree),
        PROFILES_FILE: render_profiles_csv(profiles, table.reportable_ids),
        SUMMARY_FILE: json.dumps(summary, indent=2) + "\n",
        MODEL_FILE: serialize_model(clustering.model),
    }
    # The optional parts are imported on demand, to keep the command's start-up short.
    if clustering.bootstrap:
        from ensemble_cli.reports.clusters.bootstrap_files import render_bootstrap_files

        contents |= render_bootstrap_files(table, clustering)
    if has_report:
        from ensemble_cli.reports.clusters.table_report import render_table_report

        contents |= render_table_report(table, clustering, profiles, summary, command)
    files = {directory / name: content for name, content in contents.items()}
    write_output_set(directory, files, stale=list_report_paths(directory), inputs=inputs)
    return summary
