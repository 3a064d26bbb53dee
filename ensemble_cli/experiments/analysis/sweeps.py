"""One metric along each axis that an experiment varies: ensemble size, fraction of random members, rows."""

from dataclasses import dataclass

import numpy as np

from ensemble_cli.experiments.analysis.score_matrix import ScoreMatrix, average_over_datasets
from ensemble_cli.experiments.store.results import Results
from ensemble_cli.numerics.arrays import Floats


@dataclass(frozen=True)
class Sweep:
    """A score matrix for each value of one axis."""

    axis: str  # "ensemble_size", "random" or "rows"
    values: list[float]  # ascending
    matrices: list[ScoreMatrix]

    @property
    def means(self) -> Floats:
        """Shape (n_values, n_datasets, n_methods). NaN where a dataset was not run at a row count."""
        return np.array([matrix.mean for matrix in self.matrices])

    @property
    def is_complete(self) -> np.ndarray:
        """Whether a dataset is complete at every value; shape (n_datasets,)."""
        return np.all([matrix.is_complete for matrix in self.matrices], axis=0)

    @property
    def averages(self) -> Floats:
        """`means` averaged over the complete datasets; shape (n_values, n_methods)."""
        is_complete = self.is_complete
        return np.array([average_over_datasets(matrix.mean, is_complete) for matrix in self.matrices])


@dataclass(frozen=True, eq=False)
class MetricScores:
    """All score matrices of one metric."""

    matrices: list[ScoreMatrix]  # one for each ensemble size, ascending
    sweeps: list[Sweep]


def compute_metric_scores(results: Results, metric: str) -> MetricScores:
    """Compute the score matrices of `metric` at every ensemble size and at every point of a sweep."""
    size_matrices = [ScoreMatrix(results, metric, size) for size in results.ensemble_sizes]
    sweeps = []
    for axis, values in results.sweeps.items():
        if axis == "ensemble_size":
            matrices = size_matrices
        else:
            matrices = [ScoreMatrix(results.select_sweep_point(axis, value), metric) for value in values]
        sweeps.append(Sweep(axis, values, matrices))
    return MetricScores(size_matrices, sweeps)
