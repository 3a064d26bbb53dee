"""Invalidation of stored runs whose user files have changed."""

from collections import defaultdict
from collections.abc import Collection
from functools import cache
from os.path import normpath
from pathlib import Path

from ensemble_cli.experiments.config.settings import Config
from ensemble_cli.experiments.plugins.user_files import fingerprint_file
from ensemble_cli.experiments.store.reader import RunId, read_run_records
from ensemble_cli.experiments.store.schema import RunRecord, RunStatus
from ensemble_cli.experiments.store.sources import read_source_listing
from ensemble_cli.experiments.store.writer import ResultsStore
from ensemble_cli.progress import report_note


def invalidate_stale_runs(
    config: Config, keys: set[str], redo_keys: Collection[str], store: ResultsStore
) -> None:
    """Append records so that the latest record of each run with one of `keys` is valid.

    A run whose files have changed gets a tombstone, and is restored if they change back. The tombstone of a
    run in `redo_keys` is permanent. If only a metric has changed, only its score is dropped, and the stored
    labels are scored again.
    """
    checker = _SourceChecker(config, store.directory)
    changed_paths = set()
    for (key, repeat), records in _group_records(store.directory, keys).items():
        latest = records[-1]
        is_redone = key in redo_keys
        valid_records = [] if is_redone else list(filter(checker.is_valid_run, records))
        changed_paths.update(checker.changed_paths.get(latest.get("sources", ""), []))
        if valid_records:
            if (record := checker.drop_stale_scores(valid_records[-1])) != latest:
                store.append_run(record)
        elif latest["status"] == RunStatus.OK or is_redone:
            store.append_run(
                RunRecord(key=key, repeat=repeat, status=RunStatus.TOMBSTONE, for_good=is_redone)
            )
    if changed_paths:
        report_note(f"Changed since stored runs used them: {', '.join(sorted(changed_paths))}.")


class _SourceChecker:
    """A comparison of stored source listings with the current user files."""

    def __init__(self, config: Config, results_directory: Path) -> None:
        self.changed_paths: dict[str, list[str]] = {}  # by the name of each listing compared so far
        self._config = config
        self._results_directory = results_directory
        self._is_current = cache(self._compare_listing)

    def is_valid_run(self, record: RunRecord) -> bool:
        """Return whether `record` is a scored run whose method's files are unchanged."""
        if record["status"] != RunStatus.OK:
            return False
        return "sources" not in record or self._is_current(record["sources"])

    def drop_stale_scores(self, record: RunRecord) -> RunRecord:
        """Return `record` without the scores of user-defined metrics that have changed or failed."""
        source_names = record.get("metric_sources", {})
        stale_metrics = {
            name
            for name, metric in self._config.custom_metrics.items()
            if not self._is_current(source_names.get(name), metric.code.identity)
        }
        scores = {name: score for name, score in record["scores"].items() if name not in stale_metrics}
        return {**record, "scores": scores}

    def _compare_listing(self, name: str | None, code_identity: str | None = None) -> bool:
        """Return whether the listing `name` matches the current files, and `code_identity` if given."""
        if name is None or (listing := read_source_listing(self._results_directory, name)) is None:
            return False
        if code_identity not in (None, listing.code_identity):
            return False
        self.changed_paths[name] = []
        for stored in listing.files:
            current = fingerprint_file(normpath(self._config.directory / stored.path))
            if current is None or current.checksum != stored.checksum:
                self.changed_paths[name].append(stored.path)
        return not self.changed_paths[name]


def _group_records(results_directory: Path, keys: set[str]) -> dict[RunId, list[RunRecord]]:
    """Return the scored records and tombstones of each run, since its last permanent tombstone."""
    records_by_run: dict[RunId, list[RunRecord]] = defaultdict(list)
    for record in read_run_records(results_directory):
        run_id = RunId(record["key"], record["repeat"])
        if record.get("for_good"):
            records_by_run.pop(run_id, None)
        elif record["key"] in keys and record["status"] != RunStatus.FAILED:
            records_by_run[run_id].append(record)
    return records_by_run
