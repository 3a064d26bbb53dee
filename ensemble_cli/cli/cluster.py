"""The command `ensemble cluster`."""

from pathlib import Path
from typing import Any

import click

from ensemble_cli.cli import table_options
from ensemble_cli.cli.options import render_message
from ensemble_cli.cli.progress import show_progress
from ensemble_cli.cli.report_files import format_command_line, format_path_name
from ensemble_cli.cli.table_options import print_messages
from ensemble_cli.output_names import check_output_directory, list_cluster_files
from ensemble_cli.progress import report_stage
from ensemble_cli.text import format_count

# Keeps the printed table to about one screen.
_MAX_PRINTED_CLUSTERS = 30


@click.command("cluster")
@table_options.files_argument
@click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The output directory."
)
@table_options.k_option
@click.option(
    "--k-range", type=(int, int), metavar="LOW HIGH", help="The range to select k from.  [default: 2 100]"
)
@click.option(
    "--max-depth",
    default=4,
    show_default=True,
    help="The levels of the cluster tree. With 1, no cluster is split into subclusters.",
)
@click.option(
    "--resamples",
    default=50,
    show_default=True,
    help="The maximum number of null reference samples in the clusterability test.",
)
@click.option(
    "--bootstrap",
    "n_bootstrap",
    default=0,
    metavar="N",
    help="Repeat the whole analysis on N resamples of 80% of the rows, and write bootstrap_*.csv. "
    "100 is usual.",
)
@click.option("--label-column", metavar="C", help="The ground truth: scored against, never clustered on.")
@table_options.role_options
@table_options.type_options
@table_options.build_method_options("auto", ["auto", "zscore", "minmax", "none"])
@table_options.read_options
@table_options.jobs_option
@click.option("--no-report", is_flag=True, help="Do not write report.html and the CSV files of its figures.")
def command(
    paths: tuple[Path, ...],
    out: Path,
    k: int | None,
    k_range: tuple[int, int] | None,
    max_depth: int,
    resamples: int,
    n_bootstrap: int,
    label_column: str | None,
    method: str,
    params: dict[str, Any],
    seed: int,
    scaling: str,
    jobs: int | None,
    no_report: bool,
    **read_options: Any,
) -> None:
    """Cluster the rows of a table, or of several tables that describe the same rows.

    Writes labels.csv, levels.csv, tree.csv, profiles.csv, summary.json, a model for `ensemble predict`,
    and report.html. Without --k, it selects the number of clusters, or reports that there are none.
    A cluster with significant structure of its own is split into subclusters.

    Several files are matched by their id columns, or else by position. A column option applies to every
    file that has the column, and TABLE:C to the file named TABLE.
    """
    file_names = list_cluster_files(has_bootstrap=n_bootstrap != 0, has_report=not no_report)
    check_output_directory(out, file_names, paths)

    with show_progress(jobs, paths[0]):
        from ensemble_cli.clustering.fit import cluster_table
        from ensemble_cli.clustering.settings import Settings
        from ensemble_cli.preprocessing.multi_table import read_tables
        from ensemble_cli.reports.clusters.output_directory import write_output_directory

        # Validated before the table is read, which can take long.
        settings = Settings(
            k,
            method,
            params,
            seed,
            scaling,
            k_range,
            resamples,
            always_select_k=True,
            n_bootstrap=n_bootstrap,
            max_depth=max_depth,
        ).validate()
        table = read_tables(
            paths, allow_batches=settings.can_read_batches, label=label_column, **read_options
        )
        clustering = cluster_table(table, settings)
        report_stage("Writing")
        summary = write_output_directory(
            out,
            table,
            clustering,
            input_name=", ".join(map(format_path_name, paths)),
            command=format_command_line(),
            render_message=render_message,
            has_report=not no_report,
            inputs=paths,
        )
    print_messages("Note", summary["notes"])
    print_messages("Warning", summary["warnings"])
    click.echo(_format_overview(summary))
    main_files = [name for name in file_names if not name.startswith("report_")]
    print_messages("Wrote", [f"{out}: {', '.join(main_files)}"])


def _format_overview(summary: dict[str, Any]) -> str:
    """Format the verdict, the clusters and subclusters, the other partitions and any scores, for stdout."""
    lines = [summary["verdict"]]
    if summary["k"] > 1:
        lines += ["", "cluster       rows  confidence  stability"]
        for cluster in summary["clusters"][:_MAX_PRINTED_CLUSTERS]:
            lines.append("{cluster:7}  {size:9,}  {confidence:10.2f}  {stability:9.2f}".format(**cluster))
        if summary["k"] > _MAX_PRINTED_CLUSTERS:
            lines.append("    ... the rest are in summary.json")
        if subcluster_counts := [each["subclusters"] for each in summary["clusters"] if each["subclusters"]]:
            counts = f"{sum(subcluster_counts):,} within {format_count(len(subcluster_counts), 'cluster')}"
            lines += ["", f"Subclusters, in labels.csv and tree.csv: {counts}"]
        if other_ks := summary["levels"][1:]:
            lines += ["", f"Other partitions, in levels.csv: k = {', '.join(map(str, other_ks))}"]
    if summary["scores"]:
        lines += ["", "  ".join(f"{name} {score:.3f}" for name, score in summary["scores"].items())]
    return "\n".join(lines)
