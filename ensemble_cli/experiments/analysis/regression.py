"""The regression check: results compared, repeat by repeat, with pinned results of the same settings."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any

import numpy as np

from ensemble_cli import resources
from ensemble_cli.experiments.analysis.coverage import (
    CoverageFailure,
    CoverageGap,
    find_coverage_failures,
    find_coverage_gaps,
)
from ensemble_cli.experiments.analysis.drift import ScoreDrift, compute_tolerance
from ensemble_cli.experiments.analysis.environment import find_environment_differences
from ensemble_cli.experiments.analysis.score_matrix import TIME_METRIC, ScoreMatrix
from ensemble_cli.experiments.store.reader import find_experiments, load_results
from ensemble_cli.experiments.store.results import MethodInfo, Results
from ensemble_cli.outputs import sanitize_file_stem

# The user's pinned results, relative to the working directory.
USER_PINNED_DIRECTORY = Path("results", "pinned")

# Stands for the checksum of a pool in results of format 1, which did not store it.
_UNKNOWN_CHECKSUM = "unknown"
# Runs are paired by repeat only if these config keys agree.
_PAIRING_KEYS = ("seed", "scaling", "generators", "clusters")


class SkipReason(Enum):
    """Why a regression check neither passed nor failed."""

    NO_PINNED_RESULTS = auto()
    IS_PINNED_DIRECTORY = auto()
    CONFIG_DIFFERS = auto()
    NO_COMMON_RUNS = auto()
    IS_COPY_OF_PINNED_RUNS = auto()


@dataclass(frozen=True)
class ChangedValue:
    """A config key or a hyperparameter whose value differs from the pinned one."""

    name: str
    value: Any
    pinned_value: Any


@dataclass(frozen=True)
class ComparisonPoint:
    """The score matrix in which a failure occurred."""

    metric: str
    ensemble_size: int
    sweep_axis: str | None = None  # "random" or "rows"
    sweep_value: float | None = None


@dataclass(frozen=True)
class ChangedDataset:
    """A dataset whose checksum differs from the pinned one."""

    dataset: str


@dataclass(frozen=True)
class ChangedPool:
    """A dataset whose file of base clusterings was changed, added or removed."""

    dataset: str


@dataclass(frozen=True)
class ChangedHyperparameter:
    """A method that was run with another value of a hyperparameter."""

    method_label: str
    change: ChangedValue


@dataclass(frozen=True)
class LostRuns:
    """Runs that succeeded in the pinned results, but failed or are absent here."""

    method_label: str
    dataset: str
    ensemble_size: int
    n_runs: int
    has_failed_runs: bool


@dataclass(frozen=True)
class UndefinedScores:
    """Runs with an undefined score, in a cell where every pinned run has a score."""

    point: ComparisonPoint
    method_label: str
    dataset: str
    n_runs: int


@dataclass(frozen=True)
class DriftedMean:
    """A mean score, on one dataset or averaged over several, that has drifted beyond its tolerance."""

    point: ComparisonPoint
    method_label: str
    datasets: tuple[str, ...]
    mean: float
    pinned_mean: float
    tolerance: float
    n_runs: int
    n_changed: int


type InputFailure = ChangedDataset | ChangedPool | ChangedHyperparameter
type ScoreFailure = LostRuns | UndefinedScores | DriftedMean
type Failure = CoverageFailure | InputFailure | ScoreFailure


@dataclass(frozen=True)
class RegressionCheck:
    """The result of a regression check. It has passed if it has no failure and no `skip_reason`."""

    failures: list[Failure] = field(default_factory=list)
    skip_reason: SkipReason | None = None
    drifts: dict[str, list[ScoreDrift]] = field(default_factory=dict)  # each compared cell, by method label
    coverage_gaps: list[CoverageGap] = field(default_factory=list)
    unverified_pools: list[str] = field(default_factory=list)  # datasets whose pool has no stored checksum
    config_changes: list[ChangedValue] = field(default_factory=list)  # for CONFIG_DIFFERS
    pinned_names: list[str] = field(default_factory=list)  # the experiments found, for NO_PINNED_RESULTS
    pinned_directory: Path | None = None
    is_exact: bool = False
    environment_differences: list[str] = field(default_factory=list)  # provenance keys

    @property
    def is_applicable(self) -> bool:
        """Whether the results have a pinned counterpart in another directory."""
        return self.skip_reason not in (SkipReason.NO_PINNED_RESULTS, SkipReason.IS_PINNED_DIRECTORY)


def run_regression_check(
    results: Results, pinned_root: Path | None, *, exact: bool | None = None, partial: bool = False
) -> RegressionCheck:
    """Find the pinned counterpart of `results`, and compare the two as `compare_results` does.

    `pinned_root` is a results directory, or contains one with the name of the experiment. By default
    `USER_PINNED_DIRECTORY` is searched, and then the results that ship with the package.
    """
    roots = [pinned_root] if pinned_root else [USER_PINNED_DIRECTORY, resources.PINNED_DIRECTORY]
    directories = [directory for root in roots for directory in find_experiments(root)]
    names = results.name, sanitize_file_stem(results.name)
    directory = next((path for path in directories if path == pinned_root or path.name in names), None)
    if directory is None:
        pinned_names = list(dict.fromkeys(path.name for path in directories))
        return RegressionCheck(skip_reason=SkipReason.NO_PINNED_RESULTS, pinned_names=pinned_names)
    if directory.samefile(results.directory):
        return RegressionCheck(skip_reason=SkipReason.IS_PINNED_DIRECTORY)
    check = compare_results(results, load_results(directory), exact=exact, partial=partial)
    return replace(check, pinned_directory=directory)


def compare_results(
    results: Results, pinned: Results, *, exact: bool | None = None, partial: bool = False
) -> RegressionCheck:
    """Compare the inputs and scores of `results` with `pinned`.

    With `exact`, any changed score fails. That is the default if both were computed in the same environment.
    With `partial`, what is pinned but was not run does not fail.
    """
    if config_changes := list(_find_config_changes(results, pinned)):
        return RegressionCheck(skip_reason=SkipReason.CONFIG_DIFFERS, config_changes=config_changes)

    environment_differences = find_environment_differences(results, pinned)
    if exact is None:
        exact = not environment_differences
    score_failures: list[ScoreFailure] = []
    drifts: dict[str, list[ScoreDrift]] = defaultdict(list)
    for comparison in _iter_matrix_comparisons(results, pinned):
        score_failures += comparison.find_lost_scores(partial=partial)
        for label, drifts_by_dataset in comparison.measure_drifts().items():
            drifts[label] += drifts_by_dataset.values()
            score_failures += _find_drifted_means(comparison.point, label, drifts_by_dataset, exact=exact)
    failures: list[Failure] = [
        *(() if partial else find_coverage_failures(results, pinned)),
        *_find_input_changes(results, pinned),
        *dict.fromkeys(score_failures),  # each metric finds the same lost runs
    ]

    if not failures and drifts and _has_identical_times(results, pinned):
        return RegressionCheck(skip_reason=SkipReason.IS_COPY_OF_PINNED_RUNS)
    pool_checksums = _match_pool_checksums(results, pinned)
    return RegressionCheck(
        failures=failures,
        skip_reason=None if failures or drifts else SkipReason.NO_COMMON_RUNS,
        drifts=dict(drifts),
        coverage_gaps=list(find_coverage_gaps(results, pinned)),
        unverified_pools=[name for name, pair in pool_checksums.items() if _UNKNOWN_CHECKSUM in pair],
        is_exact=exact,
        environment_differences=environment_differences,
    )


type _CellIndex = tuple[int, int]  # dataset index, method index


@dataclass(frozen=True)
class _MatrixComparison:
    """A score matrix and its pinned counterpart, compared on the cells and repeats that both have."""

    point: ComparisonPoint
    matrix: ScoreMatrix
    pinned_matrix: ScoreMatrix

    @property
    def _common_repeats(self) -> slice:
        return slice(min(self.matrix.results.repeats, self.pinned_matrix.results.repeats))

    def find_lost_scores(self, *, partial: bool) -> Iterator[LostRuns | UndefinedScores]:
        """Yield the cells in which a pinned run failed, has no score or, unless `partial`, is absent."""
        repeats = self._common_repeats
        for dataset, label, cell, pinned_cell in self._iter_common_cells():
            succeeded = self.matrix.succeeded[cell][repeats]
            n_lost = int((self.pinned_matrix.succeeded[pinned_cell][repeats] & ~succeeded).sum())
            has_failed_runs = bool(self.matrix.n_failed[cell])
            if n_lost and (has_failed_runs or not partial):
                yield LostRuns(label, dataset, self.point.ensemble_size, n_lost, has_failed_runs)
            n_undefined = int((succeeded & np.isnan(self.matrix.scores[cell][repeats])).sum())
            if n_undefined and np.isfinite(self.pinned_matrix.scores[pinned_cell]).all():
                yield UndefinedScores(self.point, label, dataset, n_undefined)

    def measure_drifts(self) -> dict[str, dict[str, ScoreDrift]]:
        """Return the drift of each cell that has a pair of scores, by method label and then by dataset."""
        drifts: dict[str, dict[str, ScoreDrift]] = defaultdict(dict)
        for dataset, label, cell, pinned_cell in self._iter_common_cells():
            scores = self.matrix.scores[cell][self._common_repeats]
            all_pinned_scores = self.pinned_matrix.scores[pinned_cell]
            pinned_scores = all_pinned_scores[self._common_repeats]
            is_paired = np.isfinite(scores + pinned_scores)
            if is_paired.any():
                drifts[label][dataset] = ScoreDrift.from_scores(
                    scores[is_paired],
                    pinned_scores[is_paired],
                    all_pinned_scores[np.isfinite(all_pinned_scores)],
                )
        return drifts

    def _iter_common_cells(self) -> Iterator[tuple[str, str, _CellIndex, _CellIndex]]:
        """Yield (dataset, method label, index, pinned index), except for unavailable datasets."""
        pinned_cells = _index_cells(self.pinned_matrix)
        for (dataset, label), cell in _index_cells(self.matrix).items():
            is_available = not self.matrix.results.datasets[cell[0]].unavailable_reason
            if is_available and (dataset, label) in pinned_cells:
                yield dataset, label, cell, pinned_cells[dataset, label]


def _index_cells(matrix: ScoreMatrix) -> dict[tuple[str, str], _CellIndex]:
    """Map each (dataset, method label) to its index in `matrix`."""
    return {
        (dataset, label): (dataset_index, method_index)
        for dataset_index, dataset in enumerate(matrix.datasets)
        for method_index, label in enumerate(matrix.method_labels)
    }


def _iter_matrix_comparisons(results: Results, pinned: Results) -> Iterator[_MatrixComparison]:
    """Yield a comparison for each metric at each ensemble size and sweep point that both experiments have."""
    common_metrics = [metric for metric in results.metrics if metric in pinned.metrics]
    common_sizes = [size for size in results.ensemble_sizes if size in pinned.ensemble_sizes]
    for metric in common_metrics:
        for size in common_sizes:
            yield _MatrixComparison(
                ComparisonPoint(metric, size),
                ScoreMatrix(results, metric, size),
                ScoreMatrix(pinned, metric, size),
            )
        for axis, value in _find_common_sweep_points(results, pinned):
            yield _MatrixComparison(
                ComparisonPoint(metric, results.ensemble_sizes[-1], axis, value),
                ScoreMatrix(results.select_sweep_point(axis, value), metric),
                ScoreMatrix(pinned.select_sweep_point(axis, value), metric),
            )


def _find_common_sweep_points(results: Results, pinned: Results) -> Iterator[tuple[str, float]]:
    """Yield the (axis, value) of each common point of the sweeps that run at the largest ensemble size."""
    if results.ensemble_sizes[-1] != pinned.ensemble_sizes[-1]:
        return
    for axis in ("random", "rows"):
        common_values = set(results.sweeps.get(axis, ())) & set(pinned.sweeps.get(axis, ()))
        # The runs without random members are compared at their ensemble size.
        yield from ((axis, value) for value in sorted(common_values - {0}))


def _find_drifted_means(
    point: ComparisonPoint, method_label: str, drifts_by_dataset: dict[str, ScoreDrift], *, exact: bool
) -> Iterator[DriftedMean]:
    """Check a method's mean on each dataset and, unless `exact`, its average over the datasets."""
    dataset_groups: list[tuple[str, ...]] = [(dataset,) for dataset in drifts_by_dataset]
    if len(drifts_by_dataset) > 1 and not exact:
        dataset_groups.append(tuple(drifts_by_dataset))
    for datasets in dataset_groups:
        drifts = [drifts_by_dataset[dataset] for dataset in datasets]
        mean, pinned_mean = np.mean([(drift.mean, drift.pinned_mean) for drift in drifts], axis=0)
        tolerance = 0.0 if exact else compute_tolerance(drifts)
        n_runs = sum(drift.n_runs for drift in drifts)
        n_changed = sum(drift.n_changed for drift in drifts)
        if n_changed and abs(mean - pinned_mean) >= tolerance:
            yield DriftedMean(point, method_label, datasets, mean, pinned_mean, tolerance, n_runs, n_changed)


def _find_config_changes(results: Results, pinned: Results) -> Iterator[ChangedValue]:
    """Yield the differences that prevent pairing runs by repeat."""
    config = results.config | results.config["ensemble"]
    pinned_config = pinned.config | pinned.config["ensemble"]
    for key in _PAIRING_KEYS:
        # If every dataset has a pool, the config has no generators, and the pools are compared as inputs.
        if key in config and key in pinned_config and config[key] != pinned_config[key]:
            yield ChangedValue(key, config[key], pinned_config[key])


def _find_input_changes(results: Results, pinned: Results) -> Iterator[InputFailure]:
    """Yield the datasets, pools and hyperparameters that differ from the pinned ones."""
    pinned_checksums = {dataset.name: dataset.checksum for dataset in pinned.datasets if dataset.checksum}
    for dataset in results.datasets:
        if dataset.checksum and pinned_checksums.get(dataset.name, dataset.checksum) != dataset.checksum:
            yield ChangedDataset(dataset.name)

    for name, checksums in _match_pool_checksums(results, pinned).items():
        # An unknown checksum may equal any other, but a pool always differs from generated base clusterings.
        is_comparable = _UNKNOWN_CHECKSUM not in checksums or None in checksums
        if is_comparable and checksums[0] != checksums[1]:
            yield ChangedPool(name)

    pinned_hyperparameters = {method.label: _get_hyperparameters(method) for method in pinned.methods}
    for method in results.methods:
        hyperparameters = _get_hyperparameters(method)
        for name, pinned_value in pinned_hyperparameters.get(method.label, {}).items():
            if (value := hyperparameters.get(name, pinned_value)) != pinned_value:
                yield ChangedHyperparameter(method.label, ChangedValue(name, value, pinned_value))


def _get_hyperparameters(method: MethodInfo) -> dict[str, Any]:
    """Return a method's hyperparameters, with its overrides under their config keys."""
    return method.parameters | {"per_dataset": method.per_dataset, "ensemble": method.ensemble_overrides}


def _match_pool_checksums(results: Results, pinned: Results) -> dict[str, tuple[str | None, str | None]]:
    """Return (checksum, pinned checksum) for the pool of each dataset that both experiments have."""
    pinned_checksums = _get_pool_checksums(pinned)
    return {
        name: (checksum, pinned_checksums[name])
        for name, checksum in _get_pool_checksums(results).items()
        if name in pinned_checksums
    }


def _get_pool_checksums(results: Results) -> dict[str, str | None]:
    """Return the pool checksum of each available dataset, or None if its base clusterings are generated."""
    names_with_pool = {entry["name"] for entry in results.config["datasets"] if entry.get("pool")}
    checksums: dict[str, str | None] = {}
    for dataset in results.datasets:
        if dataset.unavailable_reason:
            continue
        if dataset.pool:
            checksums[dataset.name] = dataset.pool.checksum
        else:
            checksums[dataset.name] = _UNKNOWN_CHECKSUM if dataset.name in names_with_pool else None
    return checksums


def _has_identical_times(results: Results, pinned: Results) -> bool:
    """Detect a copy of the pinned runs: independent runs never all take exactly the same times."""
    common_runs = results.runs.merge(pinned.runs, on=["dataset", "method", "ensemble_size", "repeat"])
    return common_runs[f"{TIME_METRIC}_x"].equals(common_runs[f"{TIME_METRIC}_y"])
