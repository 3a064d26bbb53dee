"""`ensemble predict --scheduler`: one Dask task for each file of a Parquet dataset.

The workers read the input from a shared disk and return the encoded output. Only the client writes, in one
transaction, so a lost worker leaves no partial file.
"""

import pickle
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ensemble_cli import __version__
from ensemble_cli.cli.prediction_counts import PredictionCounts
from ensemble_cli.clustering.model import Model
from ensemble_cli.clustering.model_format_1 import Format1Model
from ensemble_cli.errors import InputError
from ensemble_cli.experiments.execution.dask_cluster import connect_to_scheduler
from ensemble_cli.io.formats.parquet import find_parquet_parts
from ensemble_cli.io.formats.parquet_batches import ParquetDataset
from ensemble_cli.io.raw_table import prefix_errors_with_path
from ensemble_cli.io.reader import open_parquet_dataset
from ensemble_cli.messages import Parameter
from ensemble_cli.numerics.threads import limit_threads
from ensemble_cli.outputs import check_output, write_output_set
from ensemble_cli.preprocessing.new_rows import ColumnMatch
from ensemble_cli.progress import report_note, report_stage
from ensemble_cli.reports.parquet_labels import render_labels_parquet
from ensemble_cli.transaction import recover_directory

# Dask fails every task that several lost workers held, started or not. After this many such failures, the
# task's file is taken to be the cause.
_MAX_ATTEMPTS = 3
_SUFFIX = ".parquet"


class _Job(NamedTuple):
    """What the tasks share."""

    model: Model | Format1Model
    k: int | None
    path: Path  # of the dataset, for messages
    dataset: ParquetDataset
    match: ColumnMatch


def predict_on_cluster(
    address: str,
    model: Model | Format1Model,
    k: int | None,
    paths: Sequence[Path],
    out: Path,
    read_options: dict[str, Any],
) -> PredictionCounts:
    """Write a Parquet file under `out` for each file of the dataset that has rows, at its relative path."""
    job = _prepare_job(model, k, paths, **read_options)
    output_paths = _check_output_paths(job, out)
    counts = PredictionCounts()
    with connect_to_scheduler(address) as client:
        if not client.nthreads():
            report_note("The cluster has no workers yet; waiting for them.")
        results = _iter_results(client, job, list(output_paths))

        def iter_next_content() -> Iterator[bytes]:
            report_stage("Labelling rows", counts.n_rows / job.dataset.shape[0])
            content, part_counts = next(results)
            counts.add_counts(part_counts)
            yield content

        files = {path: iter_next_content() for path in output_paths.values()}
        write_output_set(out, files, stale=out.rglob(f"*{_SUFFIX}"))
    return counts


def _prepare_job(
    model: Model | Format1Model, k: int | None, paths: Sequence[Path], ids: Sequence[str], **options: Any
) -> _Job:
    """Read the dataset's metadata and match its columns, so that bad input is rejected before any task."""
    advice = t"Remove {Parameter('scheduler')}."
    if len(paths) > 1 or model.encoder.tables or options["transpose"]:
        raise InputError(t"a cluster labels one table, which is not transposed. {advice}")
    with prefix_errors_with_path(paths[0]):
        if (dataset := open_parquet_dataset(paths[0], **options)) is None:
            raise InputError(t"a cluster reads only Parquet, with a file for each task. {advice}")
        if not dataset.shape[0]:
            raise InputError("there are no new rows.")
        return _Job(
            model, k, paths[0], dataset, ColumnMatch.from_table(dataset.open_table(), model.encoder, ids)
        )


def _check_output_paths(job: _Job, out: Path) -> dict[int, Path]:
    """Return the output path by the index of each part, or raise an InputError if any may not be written."""
    if out.resolve().is_relative_to(job.path.resolve()) or job.path.resolve().is_relative_to(out.resolve()):
        raise InputError(
            t"{Parameter('out')} {out} overlaps the input {job.path}, so the two would be read as one "
            t"table. Choose another directory."
        )
    recover_directory(out)
    output_paths = {
        index: out / f"{str(part.relative_path or part.path.name).removesuffix(_SUFFIX)}{_SUFFIX}"
        for index, part in enumerate(job.dataset.parts)
        if part.n_rows
    }
    if len(set(output_paths.values())) < len(output_paths):
        raise InputError(f"{job.path} has files whose names differ only by {_SUFFIX}. Rename one.")
    # Any other Parquet file there would be read as a part of the output.
    for path in dict.fromkeys([*output_paths.values(), *(find_parquet_parts(out) if out.is_dir() else ())]):
        check_output(path)
    return output_paths


def _iter_results(
    client: Any, job: _Job, part_indices: list[int]
) -> Iterator[tuple[bytes, PredictionCounts]]:
    """Submit a task for each part, and yield their results in order. Dask repeats those of a lost worker."""
    from distributed import KilledWorker

    # As a task, unlike scattered data, the job outlives the worker that holds it.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        job_future = client.submit(_load_job, pickle.dumps(job), __version__, pure=False)
    futures = {
        index: client.submit(_label_part, job_future, index, pure=False, priority=-index)
        for index in part_indices
    }
    for index in part_indices:
        future, name = futures.pop(index), job.dataset.parts[index].path
        for attempt in range(1, _MAX_ATTEMPTS + 1):
            try:
                result = future.result()
                break
            except KilledWorker as error:
                if attempt == _MAX_ATTEMPTS:
                    raise InputError(
                        f"{name}: the workers that read it were lost repeatedly. Give them more memory."
                    ) from error
                future.retry()
            except InputError:
                raise
            except Exception as error:
                cause = "the Dask scheduler is gone" if future.status == "cancelled" else repr(error)
                raise InputError(f"{name} failed on the cluster: {cause}. Nothing was written.") from error
        yield result


def _load_job(payload: bytes, client_version: str) -> _Job:
    """Unpickle the job on a worker."""
    if client_version != __version__:
        raise InputError(
            f"a worker has ensemble-cli {__version__}, not {client_version}. Install the same release."
        )
    job: _Job = pickle.loads(payload)
    return job


def _label_part(job: _Job, part_index: int) -> tuple[bytes, PredictionCounts]:
    """Label one file on a worker. It uses one thread, because Dask runs a task on each core."""
    part, encoder, counts = job.dataset.select_part(part_index), job.model.encoder, PredictionCounts()
    path, relative_path, *_ = job.dataset.parts[part_index]
    if not path.exists():
        raise InputError(f"a worker cannot find {path}. Put the input on a disk that the workers share.")
    with limit_threads(1), prefix_errors_with_path(job.path / (relative_path or "")):
        # The ids are copied as they are stored, so they need not be converted to text.
        batches = job.match._replace(id_columns=[]).iter_new_rows(part.open_table(), encoder)
        predictions = [job.model.predict(rows, job.k) for rows in batches]
        old_names = {new_name: name for name, new_name in job.match.renaming.items()}
        stored_ids = part.read_stored_columns([old_names[name] for name in job.match.id_columns])
    for prediction in predictions:
        counts.add_counts(PredictionCounts.from_prediction(prediction, has_ids=bool(job.match.id_columns)))
    ids = {job.match.renaming[name]: column for name, column in stored_ids.items()}
    return render_labels_parquet(ids, predictions), counts
