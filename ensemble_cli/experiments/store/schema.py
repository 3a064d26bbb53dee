"""The stored keys of results format 2: the manifest, the two journals and `used-files.json`.

A change to a stored key or value needs a new `FORMAT_VERSION` and a migration. An optional key that older
releases can ignore does not. The fields of each TypedDict here are stored keys. The keys
that are hashed into a run key are in `plan.compute_run_key`.
"""

from enum import StrEnum
from typing import Any, NotRequired, TypedDict

from ensemble_cli.experiments.store.results import DatasetInfo, MethodInfo, MetricInfo, PoolInfo, SourceFile
from ensemble_cli.schema import RecordSchema

# Distinguishes our manifest from another program's file of the same name.
FORMAT = "ensemble-results"
# Format 1 is format 2 without `sources/` and without tombstones, so one reader serves both.
FORMAT_VERSION = 2
READABLE_FORMAT_VERSIONS = (1, FORMAT_VERSION)

# The flag of a run for which a user-defined metric raised.
METRIC_FAILED_FLAG = "metric_failed"


class RunStatus(StrEnum):
    """The `status` of a run record."""

    OK = "ok"
    FAILED = "failed"
    TOMBSTONE = "withdrawn"  # invalidates the earlier records of its run


class RunRecord(TypedDict):
    """A line of `runs.jsonl`. A run is identified by `key` and `repeat`."""

    key: str
    repeat: int
    status: str  # a RunStatus
    dataset: NotRequired[str]  # this and `method` are for people: the manifest gives both by `key`
    method: NotRequired[str]
    seconds: NotRequired[float]
    scores: NotRequired[dict[str, float | None]]  # by metric; None where it is undefined
    flags: NotRequired[dict[str, str]]
    error: NotRequired[str]  # of a failed run
    sources: NotRequired[str]  # the name of the directory in `sources/` that lists the method's files
    metric_sources: NotRequired[dict[str, str | None]]  # the same by user-defined metric; None if it failed
    diagnostics: NotRequired[str]  # the stem of the run's file in `diagnostics/`
    for_good: NotRequired[bool]  # of a tombstone: it is permanent, even if the files are restored


class LabelsRecord(TypedDict):
    """A line of `labels.jsonl`."""

    key: str
    repeat: int
    sources: NotRequired[str]  # as in the run's record
    labels: str  # from `pack_labels`, in the row order of the dataset's file


class RunGroupRecord(TypedDict):
    """An entry of the manifest's `series`: the run key of a method, a dataset and a sweep point."""

    dataset: str
    method: str
    ensemble_size: int
    random: NotRequired[float]  # the fraction of random members, unless it is 0
    rows: NotRequired[int]  # the number of rows, unless all are used
    key: str


class Manifest(TypedDict):
    """The content of `experiment.json`."""

    format: str
    format_version: int
    config: dict[str, Any]  # a config with every default filled in
    provenance: dict[str, str]
    datasets: list[dict[str, Any]]  # from `serialize_dataset`
    methods: list[dict[str, Any]]  # METHOD_SCHEMA
    sizes: list[int]
    repeats: int
    metrics: list[str]
    own_metrics: NotRequired[dict[str, dict[str, Any]]]  # METRIC_SCHEMA, by name
    reference: str | None
    series: list[RunGroupRecord]


class SourceListingRecord(TypedDict):
    """The content of `sources/<name>/used-files.json`."""

    code: str  # the identity of the method or metric
    files: list[dict[str, Any]]  # SOURCE_FILE_SCHEMA


METHOD_SCHEMA = RecordSchema(
    MethodInfo,
    {
        "label": "label",
        "name": "name",
        "parameters": "parameters",
        "reconstruction": "reconstruction",
        "competitor": "is_ranked",
        "tuned": "tuned_label",
        "setting": "setting",
        "per_dataset": "per_dataset",
        "ensemble": "ensemble_overrides",
        "command": "is_command",
    },
)
METRIC_SCHEMA = RecordSchema(
    MetricInfo,
    {
        "function": "function",
        "lower_is_better": "lower_is_better",
    },
)
SOURCE_FILE_SCHEMA = RecordSchema(
    SourceFile,
    {
        "path": "path",
        "checksum": "checksum",
        "copy": "copy",
    },
)
_DATASET_SCHEMA = RecordSchema(
    DatasetInfo,
    {
        "name": "name",
        "rows": "n_rows",
        "features": "n_features",
        "classes": "n_classes",
        "checksum": "checksum",
        "missing": "unavailable_reason",
        "notes": "notes",
        "pool": "pool",
    },
)
_POOL_SCHEMA = RecordSchema(
    PoolInfo,
    {
        "file": "file",
        "members": "n_members",
        "checksum": "checksum",
        "file_checksum": "file_checksum",
    },
)


def serialize_dataset(info: DatasetInfo) -> dict[str, Any]:
    """Return an entry of the manifest's `datasets`."""
    return _DATASET_SCHEMA.serialize(info) | {"pool": info.pool and _POOL_SCHEMA.serialize(info.pool)}


def deserialize_dataset(stored: dict[str, Any]) -> DatasetInfo:
    """Read an entry of the manifest's `datasets`."""
    pool = _POOL_SCHEMA.deserialize(stored["pool"]) if stored.get("pool") else None
    return _DATASET_SCHEMA.deserialize(stored | {"pool": pool})
