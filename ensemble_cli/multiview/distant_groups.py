"""The search, after all rows are labelled, for groups that are too rare to be in any subsample."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.multiview.base_clusterers import N_NEIGHBOURS
from ensemble_cli.multiview.classifier import LandmarkClassifier
from ensemble_cli.multiview.subsample import NO_ROWS, SUBSAMPLE_SIZE, Subsample
from ensemble_cli.multiview.undersampled import MAX_UNDERSAMPLED_ROWS
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.neighbours import find_nearest_neighbours
from ensemble_cli.numerics.rows import Rows, map_blocks, to_dense

# A group's mean distance is this many of its standard deviations above that of the nearest searched row.
# The far end of a heavy tail is not, because the selection of the farthest rows cuts it off.
_MIN_DISTANCE_Z_SCORE = 3
# The distance from a noise feature's median, in widths of its central 98%. For a Gaussian it is 7 s.d.
_MIN_NOISE_DISTANCE = 1.5


def find_distant_groups(subsample: Subsample, classifier: LandmarkClassifier, distances: Floats) -> Ints:
    """Return table indices of rows in groups that are far from every prototype and from all other rows.

    `distances` are those of all rows to their nearest prototype.
    """
    if subsample.n_observed_rows <= SUBSAMPLE_SIZE:
        return NO_ROWS
    groups = _find_groups(subsample, distances, classifier.novelty_threshold, classifier.projection.transform)
    groups += _find_groups_in_noise_features(subsample)
    n_rows = max(MAX_UNDERSAMPLED_ROWS // max(len(groups), 5), 2 * N_NEIGHBOURS)
    # Evenly spaced in distance, so that they represent the group.
    samples = [group[np.linspace(0, len(group) - 1, min(n_rows, len(group))).astype(int)] for group in groups]
    rows = np.concatenate([NO_ROWS, *samples])
    return rows[np.sort(np.unique(rows, return_index=True)[1])]


def _find_groups(
    subsample: Subsample, distances: Floats, threshold: float, embed_rows: Callable[[Rows], Floats]
) -> list[Ints]:
    """Return the closed components of the k-NN graph of the farthest rows beyond `threshold`."""
    rows = np.flatnonzero((distances > threshold) & np.isfinite(distances))
    if len(rows) <= N_NEIGHBOURS:
        return []
    rows = rows[np.argsort(-distances[rows], kind="stable")[:SUBSAMPLE_SIZE]]
    min_distance = distances[rows[-1]] if len(rows) == SUBSAMPLE_SIZE else threshold
    components = _find_components(embed_rows(subsample.table[rows]))
    return [
        group
        for group in (rows[components == component] for component in range(components.max() + 1))
        if distances[group].mean() - _MIN_DISTANCE_Z_SCORE * distances[group].std() > min_distance
        and np.isin(group, subsample.row_indices).sum() <= N_NEIGHBOURS  # otherwise the ensemble has seen it
    ]


def _find_groups_in_noise_features(subsample: Subsample) -> list[Ints]:
    """Search the features that look like noise in the subsample, which the prototypes' metric ignores."""
    columns = np.setdiff1d(subsample.plan.noise_columns, np.flatnonzero(subsample.schema.is_indicator))
    if not len(columns):
        return []
    values = to_dense(subsample.get_values(subsample.row_indices)[:, columns])
    lower, median, upper = np.quantile(values, [0.01, 0.5, 0.99], axis=0)
    unit = np.where(upper > lower, upper - lower, np.inf)
    # The columns' extremes are known, so a table without such rows costs no pass.
    if (abs(subsample.normalizer.value_range[:, columns] - median) / unit).max() <= _MIN_NOISE_DISTANCE:
        return []

    def embed_rows(rows: Rows) -> Floats:
        return np.nan_to_num((to_dense(subsample.normalizer.transform(rows)[:, columns]) - median) / unit)

    distances = np.concatenate(map_blocks(lambda block: abs(embed_rows(block)).max(axis=1), subsample.table))
    return _find_groups(subsample, distances, _MIN_NOISE_DISTANCE, embed_rows)


def _find_components(points: Floats) -> Ints:
    """Label the strongly connected components of the k-NN graph that no edge leaves, and the rest -1."""
    from scipy.sparse.csgraph import connected_components

    neighbours = find_nearest_neighbours(points, points, N_NEIGHBOURS + 1)[0]
    row_starts = np.arange(0, neighbours.size + 1, neighbours.shape[1])
    graph = csr_array((np.ones(neighbours.size), neighbours.ravel(), row_starts), (len(points), len(points)))
    components = connected_components(graph, connection="strong")[1]
    is_open = np.bincount(components, (components[neighbours] != components[:, None]).any(axis=1)) > 0
    return np.where(is_open, -1, np.cumsum(~is_open) - 1)[components]
