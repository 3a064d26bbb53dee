"""Mean scores compared with the tables of the reproduced papers. A disagreement never fails a check."""

import csv
import math
from collections import defaultdict
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ensemble_cli.experiments.analysis.score_matrix import TIME_METRIC, CellStatistics, ScoreMatrix
from ensemble_cli.experiments.store.results import MethodInfo, Results
from ensemble_cli.resources import DATA_DIRECTORY

# The quantile of Student's t for a two-sided 95% interval.
_T_QUANTILE = 0.975
# Many published means look like the score of a single ensemble, which lies within this many s.d. of the mean.
_NEAR_N_STDS = 2


class Verdict(Enum):
    """How our mean compares with a published one, allowing for the rounding of the printed value."""

    AGREES = auto()  # within the 95% sampling error of the difference of two means
    NEAR = auto()  # not within that, but within two of our sample standard deviations
    HIGHER = auto()
    LOWER = auto()


@dataclass(frozen=True)
class Paper:
    """The experimental protocol of a paper whose tables are in ``data/published``."""

    name: str
    scaling: str
    ensemble_size: int
    repeats: int
    generators: set[str]
    metrics: dict[str, str]  # from our name of a metric to its name in the paper's file

    @property
    def min_repeats(self) -> int:
        """The number of scores that a verdict needs. The mean of fewer is too noisy to show agreement."""
        return self.repeats // 2

    def matches_protocol(self, results: Results) -> bool:
        """Return whether `results` has the paper's scaling, ensemble size, range of k and generators."""
        ensemble_config = results.config["ensemble"]
        return (
            results.config["scaling"] == self.scaling
            and self.ensemble_size in results.ensemble_sizes
            and ensemble_config.get("clusters") == [2, "sqrt_n"]
            and set(map(str, ensemble_config["generators"])) == self.generators
        )

    def read_table(self, metric: str) -> list[dict[str, str]]:
        """Read the published cells of `metric`, each with the keys table, dataset, method and mean."""
        text = (DATA_DIRECTORY / "published" / f"{self.name.lower()}.csv").read_text(encoding="utf-8")
        return [row for row in csv.DictReader(text.splitlines()) if row["metric"] == self.metrics[metric]]


PAPERS = [
    Paper(
        name="FREC",
        scaling="zscore",
        ensemble_size=100,
        repeats=100,
        generators={"kmeans"},
        metrics={"hs": "hs", "nmi": "nmi", TIME_METRIC: "seconds"},
    ),
    Paper(
        name="FCESQP",
        scaling="none",
        ensemble_size=10,
        repeats=40,
        generators={"fcm", "kmeans"},
        metrics={"nmi_geometric": "nmi", "dunn_centroid": "dunn"},
    ),
]


class PublishedCell(NamedTuple):
    """The published counterpart of a cell of a score matrix."""

    printed_mean: str  # text, because its number of decimals gives the rounding error
    verdict: Verdict | None  # None for run times, and with fewer than `Paper.min_repeats` scores


class AveragePair(NamedTuple):
    """A method's average score over the datasets that both we and the paper have."""

    ours: float
    published: float


@dataclass(frozen=True)
class PublishedComparison:
    """A score matrix compared with one table of a paper."""

    matrix: ScoreMatrix
    paper: Paper
    table_number: str
    cells: dict[tuple[int, int], PublishedCell]  # by (dataset index, method index) in `matrix`

    @property
    def averages(self) -> dict[int, AveragePair]:
        """The averages of each method, by ascending method index."""
        mean_pairs = defaultdict(list)
        for (dataset_index, method_index), cell in self.cells.items():
            mean = self.matrix.mean[dataset_index, method_index]
            mean_pairs[method_index].append((mean, float(cell.printed_mean)))
        return {index: AveragePair(*np.mean(mean_pairs[index], axis=0)) for index in sorted(mean_pairs)}

    @property
    def complete_case_averages(self) -> dict[int, AveragePair]:
        """The averages over the datasets that have a cell for every method, so that they can be ranked."""
        methods = {method for _, method in self.cells}
        cells = {
            (dataset, method): cell
            for (dataset, method), cell in self.cells.items()
            if all((dataset, other) in self.cells for other in methods)
        }
        return replace(self, cells=cells).averages


def compare_with_papers(results: Results) -> list[PublishedComparison]:
    """Compare `results` with each published table that shares its protocol and at least one cell."""
    comparisons = [
        _compare_with_paper(ScoreMatrix(results, metric, paper.ensemble_size), paper)
        for paper in PAPERS
        if paper.matches_protocol(results)
        for metric in paper.metrics
        if metric in [*results.metrics, TIME_METRIC]
    ]
    return [comparison for comparison in comparisons if comparison.cells]


def compute_published_averages(matrix: ScoreMatrix) -> dict[int, AveragePair]:
    """Return our averages and the published ones by method index, or nothing if no paper is comparable."""
    for paper in PAPERS:
        has_table = matrix.metric in paper.metrics and matrix.ensemble_size == paper.ensemble_size
        if has_table and paper.matches_protocol(matrix.results):
            return _compare_with_paper(matrix, paper).averages
    return {}


def _compare_with_paper(matrix: ScoreMatrix, paper: Paper) -> PublishedComparison:
    """Match the scored cells of `matrix` with the paper's by dataset and method name.

    A user's dataset or method that only shares its name with one of the paper's is not matched.
    """
    rows = paper.read_table(matrix.metric)
    catalogue_datasets = _list_catalogue_datasets(matrix.results)
    printed_means = {
        (row["dataset"], row["method"]): row["mean"] for row in rows if row["dataset"] in catalogue_datasets
    }
    cells = {}
    for dataset_index, method_index in np.argwhere(matrix.n_scores).tolist():
        method = matrix.methods[method_index]
        printed_mean = printed_means.get((matrix.datasets[dataset_index], method.label))
        if printed_mean is not None and _is_standard_method(method):
            statistics = matrix.get_cell_statistics(dataset_index, method_index)
            # Run times from another machine and another language are not comparable.
            verdict = None if matrix.is_time else _compute_verdict(statistics, printed_mean, paper)
            cells[dataset_index, method_index] = PublishedCell(printed_mean, verdict)
    return PublishedComparison(matrix, paper, rows[0]["table"], cells)


def _compute_verdict(statistics: CellStatistics, printed_mean: str, paper: Paper) -> Verdict | None:
    """Compare our mean with a published one. Return None if ours has too few scores."""
    if statistics.n_scores < paper.min_repeats:
        return None
    rounding_error = 0.5 * 10.0 ** -len(printed_mean.partition(".")[2])
    difference = abs(statistics.mean - float(printed_mean)) - rounding_error
    # Both means count as having the paper's number of repeats, so that running fewer never widens the margin.
    margin = stdtrit(paper.repeats - 1, _T_QUANTILE) * statistics.std * math.sqrt(2 / paper.repeats)
    if difference <= margin:
        return Verdict.AGREES
    if difference <= _NEAR_N_STDS * statistics.std:
        return Verdict.NEAR
    return Verdict.HIGHER if statistics.mean > float(printed_mean) else Verdict.LOWER


def _list_catalogue_datasets(results: Results) -> list[str]:
    """Return the datasets that the config gives by name alone."""
    return [
        entry["name"]
        for entry in results.config["datasets"]
        if not any(value for key, value in entry.items() if key != "name")
    ]


def _is_standard_method(method: MethodInfo) -> bool:
    """Return whether `method` is a registered method under its own name, without tuning or overrides."""
    is_customized = method.tuned_label or method.per_dataset or method.ensemble_overrides
    return method.name == method.label and not is_customized
