"""Planning: the runs of which an experiment consists, their keys, and those that are pending."""

import hashlib
import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from ensemble_cli.experiments.config.method_spec import MethodSpec
from ensemble_cli.experiments.config.selection import Selection
from ensemble_cli.experiments.config.settings import Config, SweepPoint
from ensemble_cli.experiments.prepared_datasets import LoadedDatasets
from ensemble_cli.experiments.staleness import invalidate_stale_runs
from ensemble_cli.experiments.store.reader import RunHistory, RunId, has_scores, read_run_history
from ensemble_cli.experiments.store.results import DatasetInfo
from ensemble_cli.experiments.store.schema import RunGroupRecord, RunRecord
from ensemble_cli.experiments.store.writer import ResultsStore

# Raise it when the same settings would give other scores: a change to the seeds, the shuffle, a scaling,
# a generator or a metric. A change to one method raises that method's version instead.
PROTOCOL_VERSION = 1
# Hexadecimal digits of a run key. Part of the stored format.
RUN_KEY_LENGTH = 20


class RunGroup(NamedTuple):
    """The repeats of one method on one dataset at one sweep point."""

    dataset: str
    method: str  # its label
    point: SweepPoint
    key: str
    uses_shared_ensemble: bool

    def to_record(self) -> RunGroupRecord:
        """Return its entry in the manifest."""
        record = {"dataset": self.dataset, "method": self.method, "ensemble_size": self.point.ensemble_size}
        if self.point.random_fraction:
            record["random"] = self.point.random_fraction
        if self.point.n_rows:
            record["rows"] = self.point.n_rows
        return cast(RunGroupRecord, record | {"key": self.key})


@dataclass(frozen=True)
class RunTask:
    """One run to compute or, if its labels are stored, to score by further metrics."""

    method: str  # its label
    key: str
    needs_ensemble: bool
    stored_record: RunRecord | None = None
    packed_labels: str | None = None

    @property
    def is_rescoring(self) -> bool:
        """Whether the stored labels are scored, and the method is not run."""
        return self.packed_labels is not None


@dataclass(frozen=True)
class WorkUnit:
    """The tasks that share one ensemble."""

    dataset: str
    point: SweepPoint
    repeat: int
    tasks: tuple[RunTask, ...]

    @property
    def needs_ensemble(self) -> bool:
        """Whether any task runs on the shared ensemble."""
        return any(task.needs_ensemble for task in self.tasks)


@dataclass(frozen=True)
class Plan:
    """The pending work, and what the manifest lists: the selection and all runs stored under the config."""

    methods: set[str]
    groups: list[RunGroup]
    n_repeats: int
    n_reused: int
    units: list[WorkUnit]  # largest dataset first, so that no worker is left alone with it at the end


def compute_run_key(config: Config, dataset: DatasetInfo, method: MethodSpec, point: SweepPoint) -> str:
    """Hash everything that determines a run and is known before it, except its repeat.

    The dictionary keys below and the layout of their values are a stored format. A change to any of them
    gives other run keys, so that no stored or pinned run is recognized. A new setting must be left out
    while it has its default value.
    """
    spec = method.ensemble_spec
    settings: dict[str, Any] = {
        "protocol": PROTOCOL_VERSION,
        "seed": config.seed,
        "dataset": [dataset.name, dataset.checksum],
        "method": [method.name, method.version, method.get_parameters(dataset.name)],
    }
    if dataset.n_features:
        settings["scaling"] = config.ensemble.scaling  # the metrics always use the config's scaling
        if spec.scaling != config.ensemble.scaling:
            settings["own_scaling"] = spec.scaling
    if point.n_rows:
        settings["rows"] = point.n_rows
    if method.uses_shared_ensemble(has_features=bool(dataset.n_features)):
        generation = [[generator.identity for generator in spec.generators], spec.cluster_bounds]
        settings["ensemble"] = [point.ensemble_size, dataset.pool.checksum if dataset.pool else generation]
        if point.random_fraction:
            settings["random"] = point.random_fraction
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:RUN_KEY_LENGTH]


def build_plan(
    config: Config, selection: Selection, datasets: LoadedDatasets, store: ResultsStore, max_repeats: int
) -> Plan:
    """Invalidate stale runs, and plan those that `store` lacks. Repeats from `max_repeats` on are ignored."""
    groups = _list_run_groups(config, datasets.infos)
    redo_keys = {
        group.key
        for group in groups
        if group.method in selection.redo_methods and group.dataset in selection.datasets
    }
    invalidate_stale_runs(config, {group.key for group in groups}, redo_keys, store)
    history = read_run_history(store.directory)
    stored_repeats = {
        group: {repeat for repeat in history.scored[group.key] if 0 <= repeat < max_repeats}
        for group in groups
    }

    required_runs: dict[RunId, RunGroup] = {}
    for group in groups:
        if group.dataset in datasets.prepared:
            # Stored runs outside the selection stay in the tables, so they too need every metric.
            for repeat in stored_repeats[group].union(selection.get_repeats(group.dataset, group.method)):
                required_runs.setdefault(RunId(group.key, repeat), group)  # groups with one key share runs
    pending_runs = {
        run_id: group
        for run_id, group in required_runs.items()
        if not has_scores(history.scored[run_id.key].get(run_id.repeat), config.metrics)
    }
    units = _build_work_units(config, pending_runs, history, store)

    stored_methods = {group.method for group in groups if stored_repeats[group] or history.failed[group.key]}
    methods = selection.methods | stored_methods
    n_stored_repeats = max((max(repeats) + 1 for repeats in stored_repeats.values() if repeats), default=0)
    return Plan(
        methods=methods,
        groups=[group for group in groups if group.method in methods],
        n_repeats=max(selection.n_repeats, n_stored_repeats),
        n_reused=len(required_runs) - len(pending_runs),
        units=sorted(
            units, key=lambda unit: (-datasets.prepared[unit.dataset].n_rows, unit.dataset, unit.repeat)
        ),
    )


def _list_run_groups(config: Config, datasets: list[DatasetInfo]) -> list[RunGroup]:
    """Return a group for each available dataset, method and sweep point."""
    return [
        RunGroup(
            dataset.name,
            method.label,
            point,
            key=compute_run_key(config, dataset, method, point),
            uses_shared_ensemble=method.uses_shared_ensemble(has_features=bool(dataset.n_features)),
        )
        for dataset in datasets
        if not dataset.unavailable_reason
        for method in config.methods
        for point in config.list_sweep_points(dataset.n_rows or 0)
    ]


def _build_work_units(
    config: Config, pending_runs: dict[RunId, RunGroup], history: RunHistory, store: ResultsStore
) -> list[WorkUnit]:
    """Group the pending runs by the ensemble that they use."""
    stored_records = {
        run_id: record for run_id in pending_runs if (record := history.scored[run_id.key].get(run_id.repeat))
    }
    stored_labels = store.read_packed_labels(stored_records)
    overrides_by_method = {
        method.label: json.dumps(method.info.ensemble_overrides) for method in config.methods
    }
    tasks_by_ensemble = defaultdict(list)
    for run_id, group in pending_runs.items():
        task = RunTask(
            group.method,
            run_id.key,
            needs_ensemble=group.uses_shared_ensemble and run_id not in stored_labels,
            stored_record=stored_records.get(run_id),
            packed_labels=stored_labels.get(run_id),
        )
        tasks_by_ensemble[
            group.dataset, group.point, run_id.repeat, overrides_by_method[group.method]
        ].append(task)
    return [
        WorkUnit(dataset, point, repeat, tuple(tasks))
        for (dataset, point, repeat, _), tasks in tasks_by_ensemble.items()
    ]
