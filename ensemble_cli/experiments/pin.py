"""Copying results as a reference to commit. It also runs as `python -m` with SOURCE and TARGET."""

import gzip
import sys
from pathlib import Path, PurePath
from typing import Any

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.analysis.regression import USER_PINNED_DIRECTORY
from ensemble_cli.experiments.store.reader import (
    MANIFEST_FILE,
    PINNED_RUNS_FILE,
    RUNS_FILE,
    iter_current_runs,
    read_manifest,
)
from ensemble_cli.experiments.store.schema import deserialize_dataset
from ensemble_cli.experiments.store.writer import encode_manifest, encode_record
from ensemble_cli.outputs import sanitize_file_stem, write_outputs

# The manifest gives the first two for each run key. The file that the last names is not copied.
_OMITTED_FIELDS = ("dataset", "method", "diagnostics")


def pin_results(source: Path, target: Path | None = None) -> Path:
    """Copy the scores of a complete experiment, without labels, superseded runs or absolute paths.

    Return `target`, which by default is the directory in which the regression check looks first.
    """
    manifest = read_manifest(source)
    target = target or USER_PINNED_DIRECTORY / sanitize_file_stem(manifest["config"]["name"])
    if (target / RUNS_FILE).exists():
        raise InputError(f"{target} holds the results of a run. Pin to another directory.")
    records = [record for _, record in iter_current_runs(source, manifest)]
    datasets = map(deserialize_dataset, manifest["datasets"])
    if unavailable := [dataset.name for dataset in datasets if dataset.unavailable_reason]:
        raise InputError(f"{source} lacks {', '.join(unavailable)}. Finish it before pinning.")
    n_planned = len(manifest["series"]) * manifest["repeats"]
    if len(records) < n_planned:
        raise InputError(
            f"{source} has {len(records):,} of its {n_planned:,} runs. Finish it before pinning."
        )
    # Run groups with the same key share their records.
    distinct_lines = dict.fromkeys(
        encode_record({field: value for field, value in record.items() if field not in _OMITTED_FIELDS})
        for record in records
    )
    write_outputs(
        {
            target / PINNED_RUNS_FILE: gzip.compress(b"".join(distinct_lines), mtime=0),
            target / MANIFEST_FILE: encode_manifest(_strip_absolute_paths(manifest)),
        }
    )
    return target


def _strip_absolute_paths(value: Any) -> Any:
    """Replace each absolute path in a JSON value by its file name."""
    if isinstance(value, dict):
        return {key: _strip_absolute_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_strip_absolute_paths(item) for item in value]
    return PurePath(value).name if isinstance(value, str) and PurePath(value).is_absolute() else value


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("Usage: python -m ensemble_cli.experiments.pin SOURCE TARGET")
    try:
        pin_results(Path(sys.argv[1]), Path(sys.argv[2]))
    except InputError as error:
        sys.exit(f"Error: {error}")
