"""The search for small distant clusters, of which a random subsample has too few rows."""

import numpy as np

from ensemble_cli.multiview import scalers
from ensemble_cli.multiview.base_clusterers import N_NEIGHBOURS
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.neighbours import find_nearest_neighbours
from ensemble_cli.numerics.pca import compute_principal_axes
from ensemble_cli.numerics.rows import Rows, map_blocks, to_dense

# Bounds the cost of the neighbour search.
_MAX_SEARCHED_COMPONENTS = 40
# The rows that the search can add to the subsample.
MAX_UNDERSAMPLED_ROWS = 200
# By what factor a row's k-NN distance to the subsample must exceed the expected one. Empirical.
_UNDERSAMPLED_DISTANCE_RATIO = 1.5


def find_undersampled_rows(sampled_rows: Rows, other_rows: Rows, is_binary: np.ndarray) -> Ints:
    """Return indices into `other_rows` of those far from the `sampled_rows`, yet close to each other."""
    n_neighbours = N_NEIGHBOURS // 2  # a smaller cluster could not hold its rows' neighbourhoods together
    if other_rows.shape[0] < n_neighbours:
        return np.zeros(0, int)
    values = to_dense(sampled_rows)
    sorted_values = np.sort(values, axis=0)
    scaler = scalers.add_standardization(
        scalers.fit_isotropic_scaler(sorted_values), sorted_values, is_binary
    )
    axes = compute_principal_axes(scaler.transform(values), _MAX_SEARCHED_COMPONENTS)[0]
    if not axes.size:
        return np.zeros(0, int)

    def project_rows(rows: Rows) -> Floats:
        return scaler.transform(rows) @ axes

    sampled_points, other_points = project_rows(values), np.vstack(map_blocks(project_rows, other_rows))
    distances_to_sample = find_nearest_neighbours(other_points, sampled_points, n_neighbours)[1][:, -1]
    candidates = np.argsort(-distances_to_sample, kind="stable")[: 2 * MAX_UNDERSAMPLED_ROWS]
    all_points = np.vstack([sampled_points, other_points])
    _, distances_to_all = find_nearest_neighbours(other_points[candidates], all_points, n_neighbours + 1)
    # Subsampling alone lengthens k-NN distances by this factor, in at most 10 intrinsic dimensions.
    expected_ratio = (1 + len(other_points) / len(values)) ** (1 / min(axes.shape[1], 10))
    thresholds = _UNDERSAMPLED_DISTANCE_RATIO * expected_ratio * distances_to_all[:, -1]
    return np.sort(candidates[distances_to_sample[candidates] > thresholds][:MAX_UNDERSAMPLED_ROWS])
