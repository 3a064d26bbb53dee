"""Reading a results directory. Nothing here imports a method or runs code that the directory names."""

import gzip
import json
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, cast

import pandas as pd

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.store.results import RUN_COLUMNS, Results, SourceFile
from ensemble_cli.experiments.store.schema import (
    FORMAT,
    FORMAT_VERSION,
    METHOD_SCHEMA,
    METRIC_SCHEMA,
    READABLE_FORMAT_VERSIONS,
    Manifest,
    RunGroupRecord,
    RunRecord,
    RunStatus,
    deserialize_dataset,
)
from ensemble_cli.experiments.store.sources import read_source_listing

MANIFEST_FILE = "experiment.json"
RUNS_FILE = "runs.jsonl"
PINNED_RUNS_FILE = "runs.jsonl.gz"
LABELS_FILE = "labels.jsonl"
# Enough to find results/pinned/<name> from a project's root.
MAX_SEARCH_DEPTH = 3

_REBUILD_ADVICE = f"Delete {MANIFEST_FILE} and run the config again; the stored runs will be reused."


class RunId(NamedTuple):
    """The identifier of a run."""

    key: str
    repeat: int


class RunHistory(NamedTuple):
    """The latest records of the runs, by run key and then by repeat."""

    scored: dict[str, dict[int, RunRecord]]
    failed: dict[str, dict[int, RunRecord]]  # the failures that no scored record has followed


def find_experiments(directory: str | PathLike[str]) -> list[Path]:
    """Return `directory` if it is a results directory, or else those up to `MAX_SEARCH_DEPTH` below it."""
    directory = Path(directory)
    if (directory / MANIFEST_FILE).is_file():
        return [directory]
    return [
        manifest_path.parent
        for depth in range(1, MAX_SEARCH_DEPTH + 1)
        for manifest_path in sorted(directory.glob("*/" * depth + MANIFEST_FILE))
    ]


def is_pinned(directory: Path) -> bool:
    """Return whether `directory` holds pinned (reference) results."""
    return (directory / PINNED_RUNS_FILE).is_file()


def load_results(directory: str | PathLike[str]) -> Results:
    """Load the runs in `directory` that belong to its current settings."""
    directory = Path(directory)
    manifest = read_manifest(directory)
    try:
        return _build_results(directory, manifest)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{directory / MANIFEST_FILE} is damaged ({error!r}). {_REBUILD_ADVICE}") from error


def read_manifest(directory: Path) -> Manifest:
    """Read the manifest, and check its format and version."""
    path = directory / MANIFEST_FILE
    if not path.is_file():
        raise InputError(
            f"{directory} holds no results: it has no {MANIFEST_FILE}. `ensemble run` makes one."
        )
    try:
        manifest = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged, or was not written by ensemble ({error}). {_REBUILD_ADVICE}"
        ) from error
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise InputError(f"{path} was not written by ensemble. Choose another directory.")
    if (version := manifest.get("format_version")) not in READABLE_FORMAT_VERSIONS:
        raise InputError(
            f"{directory} has results format {version}, and this release reads formats up to "
            f"{FORMAT_VERSION}. Install a newer ensemble-cli to use it."
        )
    return cast(Manifest, manifest)


def parse_journal_lines(lines: Iterable[bytes]) -> Iterator[Any]:
    """Yield the records of either journal. A truncated record is skipped, so its run counts as pending."""
    for line in lines:
        try:
            record = json.loads(line.decode())
        except ValueError, RecursionError:
            continue
        if isinstance(record, dict) and type(record.get("key")) is str and type(record.get("repeat")) is int:
            yield record


def is_run_record(record: Mapping[str, Any]) -> bool:
    """Return whether a journal's record has a known status and the fields that this requires."""
    if record.get("status") == RunStatus.OK:
        return isinstance(record.get("scores"), dict) and isinstance(record.get("seconds"), float)
    return record.get("status") in (RunStatus.FAILED, RunStatus.TOMBSTONE)


def read_run_records(directory: Path) -> Iterator[RunRecord]:
    """Yield the valid records of the run journal, oldest first."""
    return filter(is_run_record, parse_journal_lines(_read_run_journal(directory).split(b"\n")))


def read_run_history(directory: Path) -> RunHistory:
    """Replay the run journal."""
    scored: dict[str, dict[int, RunRecord]] = defaultdict(dict)
    failed: dict[str, dict[int, RunRecord]] = defaultdict(dict)
    for record in read_run_records(directory):
        key, repeat = record["key"], record["repeat"]
        if record["status"] == RunStatus.OK:
            scored[key][repeat] = record
            failed[key].pop(repeat, None)
        elif record["status"] == RunStatus.TOMBSTONE:
            scored[key].pop(repeat, None)
        else:
            failed[key][repeat] = record
    return RunHistory(scored, failed)


def has_scores(record: RunRecord | None, metrics: Collection[str]) -> bool:
    """Return whether `record` exists and has a score for each of `metrics`."""
    return record is not None and all(metric in record["scores"] for metric in metrics)


def iter_current_runs(directory: Path, manifest: Manifest) -> Iterator[tuple[RunGroupRecord, RunRecord]]:
    """Yield each run group of the manifest with each of its failed or fully scored runs, by repeat."""
    history = read_run_history(directory)
    for group in manifest["series"]:
        fully_scored = {
            repeat: record
            for repeat, record in history.scored[group["key"]].items()
            if has_scores(record, manifest["metrics"])
        }
        records = history.failed[group["key"]] | fully_scored
        for repeat in sorted(records):
            if 0 <= repeat < manifest["repeats"]:
                yield group, records[repeat]


def _read_run_journal(directory: Path) -> bytes:
    """Return the uncompressed run journal, which is empty if there is no file."""
    if not is_pinned(directory):
        path = directory / RUNS_FILE
        return path.read_bytes() if path.is_file() else b""
    path = directory / PINNED_RUNS_FILE
    try:
        return gzip.decompress(path.read_bytes())
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from its source.") from error


def _build_results(directory: Path, manifest: Manifest) -> Results:
    """Join the manifest with the run journal."""
    metrics = manifest["metrics"]
    datasets = [deserialize_dataset(stored) for stored in manifest["datasets"]]
    methods = [METHOD_SCHEMA.deserialize(stored) for stored in manifest["methods"]]
    custom_metrics = {
        name: METRIC_SCHEMA.deserialize(stored) for name, stored in manifest.get("own_metrics", {}).items()
    }
    n_rows_by_dataset = {dataset.name: dataset.n_rows for dataset in datasets}
    heading_by_label = {method.label: method.tuned_label or method.label for method in methods}

    main_rows: list[dict[str, Any]] = []
    sweep_rows: list[dict[str, Any]] = []
    source_names: dict[str, set[str]] = defaultdict(set)
    diagnostics_names = {}
    for group, record in iter_current_runs(directory, manifest):
        n_rows = n_rows_by_dataset[group["dataset"]]
        defaults: dict[str, Any] = {"random": 0.0, "rows": n_rows, "flags": {}, "error": None}
        scores = {metric: record.get("scores", {}).get(metric) for metric in metrics}
        is_sweep_run = "random" in group or "rows" in group
        (sweep_rows if is_sweep_run else main_rows).append({**defaults, **record, **group, **scores})
        if "diagnostics" in record and not is_sweep_run:
            diagnostics_names[group["dataset"], group["method"], group["ensemble_size"]] = record[
                "diagnostics"
            ]
        if "sources" in record:
            source_names[heading_by_label[group["method"]]].add(record["sources"])
        for metric, source_name in record.get("metric_sources", {}).items():
            if metric in custom_metrics and source_name is not None:
                source_names[metric].add(source_name)

    return Results(
        directory=directory,
        name=manifest["config"]["name"],
        config=manifest["config"],
        provenance=manifest["provenance"],
        datasets=datasets,
        methods=methods,
        ensemble_sizes=manifest["sizes"],
        repeats=manifest["repeats"],
        metrics=metrics,
        reference=manifest["reference"],
        runs=_build_runs_frame(main_rows, metrics),
        sweep_runs=_build_runs_frame(sweep_rows, metrics, ["random", "rows"]) if sweep_rows else None,
        custom_metrics=custom_metrics,
        diagnostics_names=diagnostics_names,
        sources={
            owner: files
            for owner, names in sorted(source_names.items())
            if (files := _read_source_files(directory, names))
        },
    )


def _build_runs_frame(
    rows: list[dict[str, Any]], metrics: list[str], sweep_columns: Sequence[str] = ()
) -> pd.DataFrame:
    """Build a table of runs, with `sweep_columns` after `ensemble_size`."""
    split = RUN_COLUMNS.index("ensemble_size") + 1
    columns = [*RUN_COLUMNS[:split], *sweep_columns, *RUN_COLUMNS[split:], *metrics, "flags", "error"]
    dtypes = {"ensemble_size": int, "repeat": int} | dict.fromkeys(["seconds", *metrics], float)
    return pd.DataFrame(rows, columns=columns).astype(dtypes)


def _read_source_files(directory: Path, source_names: set[str]) -> list[SourceFile]:
    """Return the distinct files of these source listings, sorted by path and checksum."""
    files: dict[tuple[str, str], SourceFile] = {}
    for name in sorted(source_names):
        if listing := read_source_listing(directory, name):
            for file in listing.files:
                files.setdefault((file.path, file.checksum), file)
    return [files[key] for key in sorted(files)]
