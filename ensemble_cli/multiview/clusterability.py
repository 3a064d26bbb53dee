"""A Monte Carlo test of whether a table has any clusters.

Several statistics are computed on the data and on samples from `null_model`. The test statistic is the sum
of their squared positive z-scores, so that one p-value accounts for all of them.
"""

import math

import numpy as np

from ensemble_cli.multiview.antimodes import simulate_antimode_depths
from ensemble_cli.multiview.null_model import N_LEADING_COMPONENTS, fit_null_model, rescale_components
from ensemble_cli.multiview.subsample import Subsample
from ensemble_cli.multiview.view_selection import MAX_DENSITY_DIMENSIONS
from ensemble_cli.numerics.arrays import Floats, normalize_rows
from ensemble_cli.numerics.kmeans import run_kmeans
from ensemble_cli.numerics.neighbours import find_nearest_neighbours
from ensemble_cli.numerics.simd.points import BlockedPoints
from ensemble_cli.numerics.threads import map_in_threads
from ensemble_cli.seeds import Stream, derive_seed
from ensemble_cli.validation import validate_integer

# A table has clusters if its p-value is at most this.
SIGNIFICANCE_LEVEL = 0.05
# The null samples that are drawn unless the test stops early.
DEFAULT_RESAMPLES = 50
# Bounds the run time.
_MAX_RESAMPLES = 1000
# The null samples between two checks for an early stop.
_BATCH_SIZE = 10
# The test stops early once this many null samples exceed the data, if that rules out significance.
_N_STOPPING_EXCEEDANCES = 5
# The values of k for k-means, and the ranks of the neighbours. They sample all scales from 3 rows to half.
_KMEANS_KS = (2, 3, 5, 9)
_NEIGHBOUR_RANKS = (2, 10)
# Bounds the cost of k-means, whose inertia hardly changes after that.
_MAX_KMEANS_ITERATIONS = 10
# Added to squared distances relative to the variance, so that tied rows have a finite logarithm.
_SQUARED_DISTANCE_FLOOR = 1e-4


def validate_resamples(n_resamples: int) -> int:
    """Return the number of null reference samples as an int, or raise an InputError."""
    return validate_integer("resamples", n_resamples, _BATCH_SIZE, _MAX_RESAMPLES)


def compute_p_value(subsample: Subsample, seed: int, n_resamples: int = DEFAULT_RESAMPLES) -> float:
    """Return the Monte Carlo p-value of the null hypothesis that the subsample has no clusters.

    It is at least 1 / (`n_resamples` + 1), so `n_resamples` is raised to 19 if it is less: no smaller number
    could reach `SIGNIFICANCE_LEVEL`. Sampling stops early if that level is out of reach (Besag and Clifford,
    1991).
    """
    n_resamples = max(n_resamples, math.ceil(1 / SIGNIFICANCE_LEVEL) - 1)
    if subsample.n_ensemble_samples <= 2 * min(_NEIGHBOUR_RANKS):
        return 1.0
    rng = np.random.default_rng(derive_seed(seed, Stream.NULL_REFERENCE))
    model = fit_null_model(subsample, rng)
    if model is None:
        return 1.0
    depths = [simulate_antimode_depths(column, n_resamples, rng) for column in model.marginals]
    # One statistic for all columns, lest their number decide how much they count.
    antimode_scores = _standardize_columns(np.column_stack([np.zeros(n_resamples + 1), *depths])).max(axis=1)

    stds = model.points.std(axis=0)

    def compute_null_statistics(index: int) -> Floats:
        null_rng = np.random.default_rng(derive_seed(seed, Stream.NULL_REFERENCE, index))
        return compute_concentration(model.draw_points(null_rng), stds)

    statistics = [compute_concentration(model.points, stds)]
    for start in range(0, n_resamples, _BATCH_SIZE):
        statistics += map_in_threads(compute_null_statistics, range(n_resamples)[start : start + _BATCH_SIZE])
        z_scores = _standardize_columns(np.column_stack([statistics, antimode_scores[: len(statistics)]]))
        scores = np.square(z_scores.clip(0)).sum(axis=1)
        n_exceedances = int((scores[1:] >= scores[0]).sum())
        if n_exceedances >= max(_N_STOPPING_EXCEEDANCES, 2 * SIGNIFICANCE_LEVEL * n_resamples):
            break
    return (n_exceedances + 1) / len(scores)


def compute_concentration(points: Floats, stds: Floats) -> Floats:
    """Return statistics of principal component scores that are large if the rows lie in tight groups.

    They are negative logarithms: of the relative k-means inertia at `_KMEANS_KS`, and of the geometric
    mean of the squared distances to the neighbour at each of `_NEIGHBOUR_RANKS`. `stds` are the data's.
    """
    n_rows, n_components = points.shape
    leading = points[:, :N_LEADING_COMPONENTS]
    blocked = BlockedPoints(leading / np.linalg.norm(leading))
    inertias = [
        run_kmeans(blocked, min(k, n_rows // 3 + 1), 0, n_init=3, max_iter=_MAX_KMEANS_ITERATIONS).inertia
        for k in _KMEANS_KS
    ]
    # Distances are sensitive to the smallest components, which a null sample reproduces least exactly.
    points = rescale_components(points, stds)
    if n_components > MAX_DENSITY_DIMENSIONS:
        # Otherwise a dense centre with heavy tails would shorten the distances as clusters do.
        points = normalize_rows(points)
    ranks = np.minimum(_NEIGHBOUR_RANKS, (n_rows - 1) // 2)
    distances = find_nearest_neighbours(points, points, ranks.max() + 1)[1][:, ranks]
    squared_distances = np.square(distances) / np.square(points).sum(axis=1).mean()
    return -np.r_[
        np.log(np.add(inertias, _SQUARED_DISTANCE_FLOOR)),
        np.log(squared_distances + _SQUARED_DISTANCE_FLOOR).mean(axis=0),
    ]


def _standardize_columns(statistics: Floats) -> Floats:
    """Return each value's z-score among the other rows, which treats the data like a null sample."""
    n_others = len(statistics) - 1
    deviations = (statistics - statistics.mean(axis=0)) * (n_others + 1) / n_others
    variances = statistics.var(axis=0) * (n_others + 1) / n_others - np.square(deviations) / (n_others + 1)
    # The constant keeps rounding errors in a statistic without variance from becoming z-scores.
    return deviations / np.sqrt(variances.clip(0) + 1e-8)
