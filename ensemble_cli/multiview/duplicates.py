"""Duplicate and replicate rows, which must neither fill each other's neighbourhoods nor vanish."""

import numpy as np

from ensemble_cli.multiview.base_clusterers import N_NEIGHBOURS
from ensemble_cli.multiview.scalers import estimate_quantization_steps
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.neighbours import find_nearest_neighbours
from ensemble_cli.numerics.rows import Rows, to_dense

# Fewer distinct rows cannot be tested for clusters, so their copies are all kept.
_MIN_DISTINCT_ROWS = 10
# Bounds the cost of the search for adjacent rows. Rows of a wider table rarely coincide by chance.
_MAX_LATTICE_FEATURES = 1000
# Two nominal answers differ by one step in each of two indicators.
_MAX_ADJACENT_DISTANCE = 1.5
# The largest group of replicates that is detected. Empirical.
_MAX_REPLICATES = 4
# The jump in the k-NN distance from the last replicate to the next row. Empirical.
_REPLICATE_JUMP = 1.6
# That jump in low dimensions, where other rows lie closer to the replicates. Empirical.
_LOW_DIMENSIONAL_REPLICATE_JUMP = 1.25


def are_copies_coincidences(distinct_rows: Rows, copy_counts: Ints) -> bool:
    """Return whether equal rows result from discrete values, rather than from repeating a record.

    On a lattice of answers or rounded numbers, a cell that holds several rows mostly has an occupied
    neighbour. The number of copies is then the density, and each is a row of its own.
    """
    n_rows, n_features = distinct_rows.shape
    if n_rows < _MIN_DISTINCT_ROWS:
        return True
    if n_features > _MAX_LATTICE_FEATURES or copy_counts.max() == 1:
        return False
    values = to_dense(distinct_rows)
    sorted_values = np.sort(values, axis=0)
    steps = estimate_quantization_steps(sorted_values)
    # Continuous values have a typical spacing too, but none is repeated among the distinct rows.
    is_discrete = (np.diff(sorted_values, axis=0) == 0).any(axis=0)
    if n_features > 1 and not is_discrete.all():
        return False
    points = (values - sorted_values[0]) / np.where(steps > 0, steps, 1)
    distances = find_nearest_neighbours(points[copy_counts > 1], points, 2)[1][:, 1]
    return bool(np.median(distances) <= _MAX_ADJACENT_DISTANCE)


def get_copy_period(copy_counts: Ints) -> int:
    """Return how many times the whole table was repeated, as in a file that was concatenated with itself."""
    return int(np.gcd.reduce(copy_counts)) if len(copy_counts) >= _MIN_DISTINCT_ROWS else 1


def list_kept_copies(points: Floats, copy_counts: Ints) -> Ints:
    """Return an index into the distinct `points` for each further copy that the subsample keeps.

    A repeated record is a cluster by itself if it outweighs all others, or if it is isolated: its nearest row
    is farther than nearly any row's whole neighbourhood. Its copies then fill no other row's neighbourhood.
    """
    weights = np.rint(copy_counts / np.median(copy_counts)).astype(int)
    if weights.max() <= 1:
        return np.zeros(0, int)
    distances = find_nearest_neighbours(points, points, min(N_NEIGHBOURS, len(points) // 4) + 2)[1]
    is_cluster = (distances[:, 1] > np.quantile(distances[:, -1], 0.95)) | (2 * weights > weights.sum())
    indices = np.flatnonzero(is_cluster & (weights > 1))
    return np.repeat(indices, np.minimum(weights[indices], max(2 * N_NEIGHBOURS, len(points) // 4)) - 1)


def detect_replicates(points: Floats, *, is_low_dimensional: bool) -> np.ndarray:
    """Mark all but the first row of each group, if most rows come in tight groups of two to four.

    Repeated measurements are the usual cause. They show as a jump in the median k-NN distance.
    """
    n_rows = len(points)
    no_rows = np.zeros(n_rows, bool)
    if n_rows < 8 * _MAX_REPLICATES:
        return no_rows
    neighbours, distances = find_nearest_neighbours(points, points, 4 * _MAX_REPLICATES + 1)
    distances = distances + 1e-9 * distances[:, -1].mean() + 1e-300
    # In d intrinsic dimensions, the distance to the r-th neighbour grows as r ** (1 / d).
    growth_exponent = np.median(np.log(distances[:, -1] / distances[:, _MAX_REPLICATES])) / np.log(4)
    ranks = np.arange(2, _MAX_REPLICATES + 1)
    expected_ratios = (ranks / (ranks - 1)) ** growth_exponent
    jumps = np.median(distances[:, ranks] / distances[:, ranks - 1], axis=0) / expected_ratios
    min_jump = _LOW_DIMENSIONAL_REPLICATE_JUMP if is_low_dimensional else _REPLICATE_JUMP
    if jumps.max() < min_jump + 2 / n_rows**0.5:
        return no_rows
    group_size = ranks[jumps.argmax()]
    radius = np.sqrt(np.median(distances[:, group_size - 1]) * np.median(distances[:, group_size]))
    nearest_distances = distances[:, :_MAX_REPLICATES]
    is_same_group = (nearest_distances < radius) | (np.arange(_MAX_REPLICATES) < group_size)
    is_same_group &= nearest_distances < 0.8 * distances[:, [2 * _MAX_REPLICATES]]
    is_earlier = neighbours[:, :_MAX_REPLICATES] < np.arange(n_rows)[:, None]
    return (is_same_group & is_earlier).any(axis=1)
