"""Execution of a work unit: generate one ensemble, then run, time and score each method on it."""

from collections.abc import Iterator
from contextlib import nullcontext
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.experiments.config.ensemble_spec import EnsembleSpec, randomize_members
from ensemble_cli.experiments.config.method_spec import BASE_METHOD
from ensemble_cli.experiments.config.settings import Config
from ensemble_cli.experiments.execution.diagnostics import sample_curve, sample_similarity
from ensemble_cli.experiments.execution.run_result import (
    RunResult,
    build_ensemble_failures,
    build_failure,
    build_record,
)
from ensemble_cli.experiments.execution.scoring import RunScorer
from ensemble_cli.experiments.plan import RunTask, WorkUnit
from ensemble_cli.experiments.plugins.python_code import describe_exception
from ensemble_cli.experiments.prepared_datasets import PreparedDataset
from ensemble_cli.experiments.store.diagnostics import DiagnosticsFile, RunDiagnostics
from ensemble_cli.experiments.store.schema import RunStatus
from ensemble_cli.experiments.store.sources import Sources
from ensemble_cli.experiments.store.writer import pack_labels, unpack_labels
from ensemble_cli.experiments.timing import Timer
from ensemble_cli.methods.diagnostics import Diagnostics, request_diagnostics
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.memory import require_memory
from ensemble_cli.seeds import Stream, derive_seed

# An estimate of the memory of an ensemble, per row and base clustering.
ENSEMBLE_BYTES_PER_LABEL = 16
# Times are stored in microseconds, and never as zero.
TIME_DECIMALS = 6
# The stored label of a row that a sweep over `rows` leaves out.
UNUSED_ROW_LABEL = -1
# A curve that repeats the method's work counts towards `time_limit`. It is computed only for a run that took
# at most this fraction of the limit.
MAX_TIME_FRACTION_FOR_RERUN = 0.1


class UnitEvent(Enum):
    """A step of a work unit that gives no result. Each restarts the time limit."""

    STARTED = auto()  # the worker has finished its own start-up and begins the unit
    ENSEMBLE_FINISHED = auto()


class _SharedEnsemble(NamedTuple):
    """The ensemble of a work unit, and the time of its generation."""

    ensemble: Ensemble
    seconds: float


class UnitRunner:
    """The runner of one dataset's units. It caches what depends only on the rows."""

    def __init__(self, config: Config, dataset: PreparedDataset) -> None:
        self._config = config
        self._dataset = dataset
        self._method_by_label = {method.label: method for method in config.methods}
        self._get_features: Any = cache(self._build_features)
        self._get_scorer = cache(self._build_scorer)

    def _build_features(self, scaling: str, n_rows: int | None) -> Features | None:
        """Return the first `n_rows` rows, which are a random sample because the rows are shuffled."""
        features_by_scaling = self._dataset.features_by_scaling
        return Features(features_by_scaling[scaling][:n_rows]) if features_by_scaling else None

    def _build_scorer(self, n_rows: int | None) -> RunScorer:
        """Return the scorer for the first `n_rows` rows, in the config's scaling."""
        features = self._dataset.features_by_scaling.get(self._config.ensemble.scaling)
        ground_truth = self._dataset.ground_truth[:n_rows]
        return RunScorer(self._config, ground_truth, None if features is None else features[:n_rows])

    def run_unit(self, unit: WorkUnit) -> Iterator[RunResult | UnitEvent]:
        """Yield a result for each task as it finishes. An exception fails only the tasks that it affects."""
        tasks = unit.tasks
        spec = self._method_by_label[tasks[0].method].ensemble_spec
        features = self._get_features(spec.scaling, unit.point.n_rows)
        shared = None
        if unit.needs_ensemble:
            try:
                with Timer() as timer:
                    ensemble = self._build_ensemble(unit, spec, features)
                shared = _SharedEnsemble(ensemble, timer.seconds)
            except (Exception, SystemExit) as error:
                tasks = tuple(task for task in tasks if not task.needs_ensemble)
                yield from build_ensemble_failures(unit, describe_exception(error))
            if tasks:
                yield UnitEvent.ENSEMBLE_FINISHED
        for task in tasks:
            try:
                result = self._run_task(unit, task, features, shared if task.needs_ensemble else None)
            except (Exception, SystemExit) as error:
                result = build_failure(unit, task, describe_exception(error))
            yield result

    def _build_ensemble(self, unit: WorkUnit, spec: EnsembleSpec, features: Features) -> Ensemble:
        """Generate the unit's ensemble, or sample it from the pool file."""
        # The seed ignores the sweep point, so a sweep's smaller ensembles are subsets of its larger ones.
        seed = derive_seed(self._config.seed, Stream.ENSEMBLE, unit.dataset, unit.repeat)
        size, random_fraction, n_rows = unit.point
        if (pool_labels := self._dataset.pool_labels) is None:
            require_memory(ENSEMBLE_BYTES_PER_LABEL * len(features) * size, f"{size} base clusterings")
            ensemble = spec.generate_ensemble(features, self._dataset.n_classes, size, seed)
        else:
            members = np.random.default_rng(seed).permutation(pool_labels.shape[1])[:size]
            ensemble = Ensemble(pool_labels[:n_rows, np.sort(members)], features=features)
        return randomize_members(ensemble, random_fraction, seed) if random_fraction else ensemble

    def _run_task(
        self, unit: WorkUnit, task: RunTask, features: Features, shared: _SharedEnsemble | None
    ) -> RunResult:
        """Compute the scored result of `task`. `shared` is None unless the task needs the ensemble."""
        scorer = self._get_scorer(unit.point.n_rows)
        if task.stored_record and task.packed_labels:
            labels = unpack_labels(task.packed_labels)[self._dataset.row_order[: unit.point.n_rows]]
            return scorer.add_missing_scores(RunResult(task.stored_record), [labels])
        if shared is None:
            return self._run_method(unit, task, Ensemble.from_features(features))
        if self._method_by_label[task.method].name != BASE_METHOD:
            return self._run_method(unit, task, shared.ensemble)
        if shared.ensemble.has_missing_labels:
            return build_failure(unit, task, "base clusterings with missing labels cannot be scored.")
        result = self._build_unscored_result(unit, task, shared.seconds / shared.ensemble.n_members, flags={})
        return scorer.add_missing_scores(result, list(shared.ensemble.labels.T))

    def _run_method(self, unit: WorkUnit, task: RunTask, ensemble: Ensemble) -> RunResult:
        """Run, time and score the task's method."""
        method = self._method_by_label[task.method]
        dataset = self._dataset
        seed = derive_seed(self._config.seed, Stream.METHOD, unit.dataset, method.name, unit.repeat)
        with (
            request_diagnostics() if self._should_store_diagnostics(unit, task) else nullcontext(),
            method.prepare_run(ensemble, unit.dataset, dataset.n_classes, seed) as run,
            Timer() as timer,
        ):
            consensus = run()

        flags = self._collect_flags(unit, task, ensemble, consensus)
        labels_in_file_order = np.full(dataset.n_rows, UNUSED_ROW_LABEL)
        labels_in_file_order[dataset.row_order[: unit.point.n_rows]] = consensus.labels
        result = self._build_unscored_result(unit, task, timer.seconds, flags)
        result = result._replace(packed_labels=pack_labels(labels_in_file_order))
        if consensus.diagnostics:
            result = self._attach_diagnostics(result, consensus.diagnostics, ensemble)
        return self._get_scorer(unit.point.n_rows).add_missing_scores(result, [consensus.labels])

    def _should_store_diagnostics(self, unit: WorkUnit, task: RunTask) -> bool:
        """Return whether the task is the first repeat of a cell in the main table."""
        size, random_fraction, n_rows = unit.point
        is_main_ensemble = size == self._config.ensemble.sizes[-1] and not random_fraction
        return unit.repeat == 0 and not n_rows and (is_main_ensemble or not task.needs_ensemble)

    def _attach_diagnostics(
        self, result: RunResult, diagnostics: Diagnostics, ensemble: Ensemble
    ) -> RunResult:
        """Return `result` with the values of `diagnostics`. If they raise, it is flagged but not failed."""
        record = result.record
        dataset = self._dataset
        has_time = record["seconds"] <= MAX_TIME_FRACTION_FOR_RERUN * self._config.time_limit
        curve = sample = None
        try:
            # The timer records the cost of each intermediate cached here, for later methods that use it.
            with Timer():
                if compute_similarity := diagnostics.compute_similarity:
                    sample = sample_similarity(
                        compute_similarity, ensemble, dataset.ground_truth, dataset.row_order
                    )
                if has_time or not diagnostics.is_expensive:
                    curve = sample_curve(diagnostics)
        except Exception as error:
            record["flags"]["diagnostics_failed"] = (
                f"its diagnostics are incomplete: {describe_exception(error)}"
            )
        if not (curve or sample):
            return result
        file = DiagnosticsFile.from_diagnostics(RunDiagnostics(curve, sample))
        record["diagnostics"] = file.name
        return result._replace(sources=(*result.sources, file))

    def _collect_flags(
        self, unit: WorkUnit, task: RunTask, ensemble: Ensemble, consensus: ConsensusResult
    ) -> dict[str, str]:
        """Return the method's flags, and those that concern a pool file."""
        flags = {str(name): str(message) for name, message in consensus.flags.items()}
        if consensus.unreliable_reason:
            flags["unreliable"] = str(consensus.unreliable_reason)
        pool_labels = self._dataset.pool_labels
        if task.needs_ensemble and pool_labels is not None:
            if pool_labels.shape[1] == ensemble.n_members and not unit.point.random_fraction:
                flags["same_ensemble"] = "every repeat had the same ensemble, the whole pool file."
            if self._method_by_label[task.method].prefers_features:
                flags["given_pool"] = (
                    "it combined the pool file, having no features for an ensemble of its own."
                )
        return flags

    def _build_unscored_result(
        self, unit: WorkUnit, task: RunTask, seconds: float, flags: dict[str, str]
    ) -> RunResult:
        """Build the result of a successful run, with the user files that it used but no new score."""
        record = build_record(unit, task, RunStatus.OK)
        record["seconds"] = round(max(seconds, 10.0**-TIME_DECIMALS), TIME_DECIMALS)
        record["scores"] = {}
        record["flags"] = flags
        if stored := task.stored_record:  # the scores of metrics that the config does not list are kept
            record["scores"] = {
                name: score for name, score in stored["scores"].items() if name not in self._config.metrics
            }
            record["metric_sources"] = stored.get("metric_sources", {})
        if sources := self._collect_sources(task):
            record["sources"] = sources.name
            return RunResult(record, sources=(sources,))
        return RunResult(record)

    def _collect_sources(self, task: RunTask) -> Sources | None:
        """Return the user files that the task's method and generators have used, if there are any."""
        method = self._method_by_label[task.method]
        codes = [method.code]
        if task.needs_ensemble and self._dataset.pool_labels is None:
            codes += [generator.code for generator in method.ensemble_spec.generators]
        files = {path: file for code in codes if code for path, file in code.input_files.items()}
        return (
            Sources.from_absolute_paths(str(method.version), files, self._config.directory) if files else None
        )
