"""Microaggregation: groups of nearby points with a minimum size, whose means can stand for the points.

This greedy heuristic works on the k-NN graph, so that no group is made of distant leftover points.
"""

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Labels
from ensemble_cli.numerics.groups import compute_group_means
from ensemble_cli.numerics.neighbours import find_nearest_neighbours


def group_nearby_points(points: Floats, min_size: int) -> Labels:
    """Partition `points` into groups of at least `min_size`, numbered from 0, or into one if they are fewer.

    Starting with the most isolated, each ungrouped point forms a group with its nearest ungrouped neighbours,
    if its 2 * `min_size` nearest include enough. Any remaining point joins the group with the nearest mean.
    Equal points count separately, and ties are broken by the order of `points`.
    """
    if len(points) < 2 * min_size:
        return np.zeros(len(points), np.intp)
    neighbours, distances = find_nearest_neighbours(points, points, 2 * min_size)
    neighbour_lists, group_list, n_groups = neighbours.tolist(), [-1] * len(points), 0
    for index in np.argsort(-distances[:, min_size - 1], kind="stable").tolist():
        if group_list[index] >= 0:
            continue
        ungrouped = [other for other in neighbour_lists[index] if group_list[other] < 0 and other != index]
        if len(ungrouped) >= min_size - 1:
            for member in index, *ungrouped[: min_size - 1]:
                group_list[member] = n_groups
            n_groups += 1
    groups = np.array(group_list)
    if (is_ungrouped := groups < 0).any():
        means = compute_group_means(points[~is_ungrouped], groups[~is_ungrouped])
        groups[is_ungrouped] = find_nearest_neighbours(points[is_ungrouped], means, 1)[0][:, 0]
    return groups
