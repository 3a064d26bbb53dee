"""The command `ensemble consensus`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ensemble_cli.cli import table_options
from ensemble_cli.cli.options import build_front, render_message
from ensemble_cli.cli.progress import show_progress
from ensemble_cli.cli.report_files import check_labels_output, format_command_line, format_path_name
from ensemble_cli.cli.table_options import INPUT_FILE, print_messages
from ensemble_cli.errors import InputError, translate_errors
from ensemble_cli.messages import Front, Message, Parameter
from ensemble_cli.output_names import CONSENSUS_REPORT_FILES, MODEL_FILE, list_report_paths
from ensemble_cli.outputs import Content, check_output, write_output, write_output_set
from ensemble_cli.text import format_count
from ensemble_cli.transaction import recover_directory

if TYPE_CHECKING:
    from ensemble_cli.preprocessing.labelings import Labelings
    from ensemble_cli.preprocessing.table import FeatureTable

# The read options that `--data` has too, with the prefix `--data-`.
_DATA_READ_OPTIONS = ("skip_lines", "keep_lines", "encoding")


@click.command("consensus")
@click.argument("pool", type=INPUT_FILE)
@table_options.csv_output_option
@table_options.k_option
@click.option(
    "--noise-label",
    metavar="VALUE",
    help="A label to treat as missing, such as 0 from R's dbscan. The noise label -1 is detected.",
)
@click.option(
    "--report",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="A directory for report.html and levels.csv.",
)
@click.option("--data", type=INPUT_FILE, help="The objects' features, for the methods that need them.")
@click.option("--data-skip-lines", metavar="LINES", help="As --skip-lines, for --data.")
@click.option("--data-keep-lines", metavar="LINES", help="As --keep-lines, for --data.")
@click.option("--data-encoding", metavar="NAME", help="As --encoding, for --data.")
@click.option("--label-column", metavar="C", help="A column of --data to exclude, such as the ground truth.")
@table_options.id_option
@table_options.ignore_option
@table_options.build_method_options("spectral", ["zscore", "minmax", "none"])
@table_options.read_options
@table_options.jobs_option
def command(
    pool: Path,
    out: Path,
    k: int | None,
    noise_label: str | None,
    report: Path | None,
    data: Path | None,
    label_column: str | None,
    method: str,
    params: dict[str, Any],
    seed: int,
    scaling: str,
    jobs: int | None,
    **read_options: Any,
) -> None:
    """Combine existing labelings by a consensus function.

    POOL has a row for each object and a column for each labeling (base clustering). Any value is a label,
    and an empty cell is a missing label. A row without any label gets cluster -1. The options on columns
    and on the file's layout apply to POOL.
    """
    inputs = [pool, data] if data else [pool]
    if report:
        _check_report_directory(report, out, inputs)
    check_labels_output(out, inputs)
    data_options = {name: read_options.pop(f"data_{name}") for name in _DATA_READ_OPTIONS}

    with show_progress(jobs, pool):
        from ensemble_cli.clustering.combine import FeatureSource, combine_labelings
        from ensemble_cli.methods.registry import get_method
        from ensemble_cli.preprocessing.labelings import read_labelings
        from ensemble_cli.reports.cluster_labels import render_labels_csv, render_levels_csv

        consensus_method = get_method(method)
        params = consensus_method.validate_parameters(params)
        if not data:
            subjects: list[str | Parameter] = [Parameter("label_column")] if label_column else []
            subjects += [Parameter(f"data_{name}") for name, value in data_options.items() if value]
            subjects += [method] if consensus_method.needs_features else []
            if subjects:
                raise InputError(t"{subjects[0]} needs the features: give {Parameter('data', 'FILE')}.")
        labelings = read_labelings(pool, noise_label=noise_label, **read_options)
        feature_source = None
        if data:
            table = _read_features(data, labelings, label_column, data_options)
            feature_source = FeatureSource(table, scaling, format_path_name(data), format_path_name(pool))
        combined = combine_labelings(
            labelings,
            k,
            consensus_method,
            seed,
            params,
            feature_source=feature_source,
            include_alternatives=report is not None,
        )
        result, confidence = combined.result, combined.compute_confidence()
        labels_csv = render_labels_csv(labelings.ids, result.labels, result.memberships, confidence)
        if report:
            from ensemble_cli.reports.clusters.consensus_report import render_consensus_report

            summary = {
                "file": format_path_name(pool),
                "k_given": k is not None,
                "notes": [render_message(note) for note in combined.notes],
                "method": method,
                "parameters": params,
                "seed": seed,
            }
            report_files = render_consensus_report(
                labelings, combined, confidence, summary, format_command_line()
            )
            files: dict[Path, Content] = {
                out: labels_csv,
                report / "levels.csv": render_levels_csv(labelings.ids, combined.partitions),
                **{report / name: content for name, content in report_files.items()},
            }
            write_output_set(report, files, stale=list_report_paths(report), inputs=inputs)
        else:
            write_output(out, labels_csv, inputs=inputs)
    print_messages("Note", combined.notes)
    print_messages("Warning", result.flags.values())
    if k is None and (validity := combined.evidence.get(next(iter(combined.partitions)))):
        click.echo(f"Chose k = {validity.k}, whose mean ARI with the labelings is {validity.agreement:.2f}.")
    n_rows, n_labelings = (
        format_count(len(result.labels), "row"),
        format_count(combined.ensemble.n_members, "labeling"),
    )
    print_messages("Wrote", [f"{out}: {n_rows}, from {n_labelings}."])
    if report:
        print_messages("Wrote", [f"{report}: levels.csv, report.html"])


def _read_features(
    path: Path, labelings: Labelings, label_column: str | None, options: dict[str, Any]
) -> FeatureTable:
    """Read the file of `--data`. A column with the name of an id column of `labelings` holds ids."""
    from ensemble_cli.io.raw_table import prefix_errors_with_path
    from ensemble_cli.io.reader import read_raw_table
    from ensemble_cli.preprocessing.alignment import normalize_id_name
    from ensemble_cli.preprocessing.table import ColumnRoles, build_feature_table
    from ensemble_cli.preprocessing.type_options import WITHOUT_CODE_DETECTION

    id_names = set() if labelings.ids is None else set(map(normalize_id_name, labelings.ids))
    command_front = build_front(command)
    option_names = dict(command_front.names or {})
    option_names |= {name: option_names[f"data_{name}"] for name in options}
    data_front = Front(command_front.syntax, option_names)
    with translate_errors(data_front), prefix_errors_with_path(path):
        table = read_raw_table(path, **options)
        table = table.mark_id_columns([name for name in table.frame if normalize_id_name(name) in id_names])
        notes = [Message(note, front=data_front) for note in table.notes]
        return build_feature_table(
            replace(table, notes=[*notes]), ColumnRoles(label_column), WITHOUT_CODE_DETECTION
        )


def _check_report_directory(directory: Path, out: Path, inputs: list[Path]) -> None:
    """Raise an InputError if the report would collide with `out`, an input or another command's results."""
    out_option, report_option = Parameter("out"), Parameter("report")
    recover_directory(directory)
    if (directory / MODEL_FILE).exists():
        raise InputError(
            t"{directory} holds the results of `ensemble cluster`. Choose another {report_option}."
        )
    if directory.resolve().is_relative_to(out.resolve()):
        raise InputError(
            t"{out_option} {out} is a file, so {report_option} {directory} cannot be a directory. Rename one."
        )
    for name in ["levels.csv", *CONSENSUS_REPORT_FILES]:
        if (directory / name).resolve() == out.resolve():
            raise InputError(t"{report_option} writes {out} itself. Choose another name for {out_option}.")
        check_output(directory / name, inputs=inputs)
