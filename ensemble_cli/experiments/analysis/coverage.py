"""What only one of two experiments covers, and what a config has lost since its results were pinned."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from ensemble_cli.experiments.store.results import MethodInfo, Results


class Dimension(Enum):
    """A dimension along which two experiments may cover different items."""

    DATASET = auto()
    METHOD = auto()
    ENSEMBLE_SIZE = auto()
    METRIC = auto()
    RANDOM_FRACTION = auto()
    ROW_COUNT = auto()


@dataclass(frozen=True)
class CoverageGap:
    """The items of one dimension that only one of the two experiments has runs for."""

    dimension: Dimension
    not_pinned: list[str]
    not_run: list[str]


@dataclass(frozen=True)
class RemovedItems:
    """The pinned items of one dimension that the config no longer has."""

    dimension: Dimension
    items: tuple[str, ...]


@dataclass(frozen=True)
class RemovedRepeats:
    """A config with fewer repeats than are pinned."""

    n_repeats: int
    n_pinned_repeats: int


@dataclass(frozen=True)
class UnavailableDataset:
    """A pinned dataset that was selected, but could not be loaded."""

    dataset: str


type CoverageFailure = RemovedItems | RemovedRepeats | UnavailableDataset


def find_coverage_gaps(results: Results, pinned: Results) -> Iterator[CoverageGap]:
    """Yield the dimensions along which the two experiments cover different items."""
    pinned_coverage = _get_coverage(pinned)
    for dimension, items in _get_coverage(results).items():
        not_pinned = [item for item in items if item not in pinned_coverage[dimension]]
        not_run = [item for item in pinned_coverage[dimension] if item not in items]
        if not_pinned or not_run:
            yield CoverageGap(dimension, not_pinned, not_run)


def find_coverage_failures(results: Results, pinned: Results) -> Iterator[CoverageFailure]:
    """Yield what is pinned, and absent from `results` for another reason than the selection of the run.

    The stored config is complete whatever was selected, which distinguishes the two.
    """
    configured_items = _get_coverage(results) | {
        Dimension.DATASET: [entry["name"] for entry in results.config["datasets"]],
        Dimension.METHOD: [method.label for method in pinned.methods if _is_configured(method, results)],
        Dimension.ENSEMBLE_SIZE: list(map(str, results.ensemble_sizes)),
    }
    pinned_coverage = _get_coverage(pinned)
    for dimension, pinned_items in pinned_coverage.items():
        if removed := tuple(item for item in pinned_items if item not in configured_items[dimension]):
            yield RemovedItems(dimension, removed)

    # The option `repeats` may have given either experiment more or fewer than its config.
    n_repeats = max(results.repeats, results.config.get("repeats", 0))
    if n_repeats < (n_pinned_repeats := min(pinned.repeats, pinned.config.get("repeats", 0))):
        yield RemovedRepeats(n_repeats, n_pinned_repeats)

    for dataset in results.datasets:
        if dataset.unavailable_reason and dataset.name in pinned_coverage[Dimension.DATASET]:
            yield UnavailableDataset(dataset.name)


def _is_configured(method: MethodInfo, results: Results) -> bool:
    """Return whether the config of `results` has `method`, with its setting if it is tuned."""
    return any(other.label == method.label for other in results.methods) or any(
        entry["label"] == (method.tuned_label or method.label)
        and _has_setting(entry.get("tune", {}), method.setting)
        for entry in results.config.get("methods", [])
    )


def _has_setting(grid: dict[str, list[Any]], setting: dict[str, Any]) -> bool:
    """Return whether `setting` is a point of `grid`."""
    return grid.keys() == setting.keys() and all(value in grid[name] for name, value in setting.items())


def _get_coverage(results: Results) -> dict[Dimension, list[str]]:
    """Return the items of each dimension that `results` has runs for."""

    def list_distinct(column: str) -> list[str]:
        return list(map(str, results.runs[column].unique()))

    return {
        Dimension.DATASET: list_distinct("dataset"),
        Dimension.METHOD: list_distinct("method"),
        Dimension.ENSEMBLE_SIZE: list_distinct("ensemble_size"),
        Dimension.METRIC: results.metrics,
        Dimension.RANDOM_FRACTION: list(map(str, results.config["ensemble"].get("random", []))),
        Dimension.ROW_COUNT: list(map(str, results.config.get("rows", []))),
    }
