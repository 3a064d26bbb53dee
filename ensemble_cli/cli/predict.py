"""The command `ensemble predict`."""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ensemble_cli.cli import table_options
from ensemble_cli.cli.prediction_counts import PredictionCounts
from ensemble_cli.cli.progress import show_progress
from ensemble_cli.cli.report_files import check_labels_output
from ensemble_cli.cli.table_options import print_messages
from ensemble_cli.errors import InputError
from ensemble_cli.messages import MessageLike, Parameter
from ensemble_cli.output_names import MODEL_FILE
from ensemble_cli.outputs import write_output
from ensemble_cli.progress import report_stage, use_progress_listener
from ensemble_cli.text import format_count, format_list
from ensemble_cli.transaction import recover_directory

if TYPE_CHECKING:
    from ensemble_cli.clustering.model import Model
    from ensemble_cli.clustering.model_format_1 import Format1Model
    from ensemble_cli.preprocessing.new_rows import NewRows


@click.command("predict")
@click.argument("model_location", metavar="DIR", type=click.Path(exists=True, path_type=Path))
@table_options.files_argument
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    help="The CSV file to write, or with --scheduler the directory of Parquet files.",
)
@click.option(
    "--k",
    type=click.IntRange(min=1),
    help="The number of clusters of another partition in levels.csv.  [default: the result]",
)
@table_options.id_option
@table_options.read_options
@table_options.jobs_option
@click.option(
    "--scheduler", metavar="ADDRESS", help="Label a Parquet dataset on the Dask cluster with this scheduler."
)
def command(
    model_location: Path,
    paths: tuple[Path, ...],
    out: Path,
    k: int | None,
    jobs: int | None,
    scheduler: str | None,
    **read_options: Any,
) -> None:
    """Assign new rows to the clusters saved in DIR.

    DIR is the output directory of `ensemble cluster`, or the model file in it. Each row of FILE gets a
    cluster, a confidence, whether it is unusual (outside the distribution of the clustered rows), and a
    subcluster. A model of several tables needs a FILE for each.
    """
    model_path = model_location / MODEL_FILE if model_location.is_dir() else model_location
    recover_directory(model_path.parent)
    if not model_path.is_file():
        raise InputError(
            f"{model_location} contains no {MODEL_FILE}. "
            f"Create it with: ensemble cluster FILE --out {model_location}"
        )
    inputs = [model_path, *paths]
    if scheduler is None:
        check_labels_output(out, inputs)

    with show_progress(jobs, paths[0]):
        from ensemble_cli.clustering.model import find_partition_index
        from ensemble_cli.clustering.model_file import load_model
        from ensemble_cli.preprocessing.multi_table_rows import iter_new_tables

        model = load_model(model_path)
        # Validated before the table is read, which can take long.
        partition_index = find_partition_index(model.offered_ks, k)
        notes: list[MessageLike] = []
        if scheduler is None:
            counts = PredictionCounts()
            batches = iter_new_tables(paths, model.encoder, **read_options)
            write_output(out, _iter_csv_chunks(model, k, batches, counts, notes), inputs=inputs)
        else:
            from ensemble_cli.cli.distributed_predict import predict_on_cluster

            counts = predict_on_cluster(scheduler, model, k, paths, out, read_options)
    print_messages("Note", notes)
    if not counts.has_ids and model.encoder.id_columns:
        message = (
            t"the new rows lack the id column {format_list(model.encoder.id_columns)}, so the output has no "
            t"ids and is in their order. Name another column with {Parameter('id_column')}."
        )
        print_messages("Warning", [message])
    if partition_index == 0 and not model.has_clusters:
        print_messages(
            "Warning", ["no clusters were found in the fitted table, so every row is in cluster 0."]
        )
    if counts.n_novelties:
        row_count = format_count(counts.n_novelties, "row")
        print_messages("Warning", [f"{row_count} outside the fitted distribution: see the column 'unusual'."])
    print_messages("Wrote", [f"{out}: {format_count(counts.n_rows, 'row')}."])


def _iter_csv_chunks(
    model: Model | Format1Model,
    k: int | None,
    batches: Iterator[NewRows],
    counts: PredictionCounts,
    notes: list[MessageLike],
) -> Iterator[bytes]:
    """Label and render one batch at a time, adding to `counts` and `notes`."""
    from ensemble_cli.reports.cluster_labels import render_labels_csv

    for rows in batches:
        report_stage(f"Labelling rows from {counts.n_rows + 1:,}")
        # The model reports the fraction of one batch, which is that of the table only for the first.
        with use_progress_listener() if counts.n_rows else nullcontext():
            labels, confidence, is_novelty, subclusters = prediction = model.predict(rows, k)
        yield from render_labels_csv(
            rows.ids, labels, None, confidence, is_novelty, subclusters, has_header=not counts.n_rows
        )
        counts.add_counts(PredictionCounts.from_prediction(prediction, has_ids=rows.ids is not None))
        notes += rows.notes
