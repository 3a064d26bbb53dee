"""Prototypes that stand for the subsample in a stored model, so that it holds none of the rows.

A prototype is the mean of several nearby distinct rows, plus noise. Without the noise, the
difference of two stored means, such as prototypes of two partitions, could be a single row.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from ensemble_cli.multiview.votes import (
    N_VOTING_PROTOTYPES,
    build_weight_matrix,
    fit_logits,
    predict_clusters,
)
from ensemble_cli.numerics.arrays import Floats, Ints, Labels, compute_squared_norms, normalize_rows
from ensemble_cli.numerics.groups import encode_one_hot
from ensemble_cli.numerics.microaggregation import group_nearby_points
from ensemble_cli.numerics.neighbours import find_nearest_neighbours

# The distinct rows that a prototype averages at least, as is usual in statistical disclosure control...
_GROUP_SIZE = 5
# ...or, in a smaller cluster, this many. Either row of a pair could compute the other from their mean.
_MIN_GROUP_SIZE = 3
# The noise on a mean, in root-mean-square radii of its group. A row that is solved for is then off by about
# one radius, as the mean itself is.
_MEAN_NOISE = 1 / _GROUP_SIZE
# The range of the noise on a single row, as a fraction of its distance to the nearest prototype or other
# cluster. With more, it would not be nearest to its own prototype.
_ROW_NOISE_RANGE = 0.25, 0.5
# Bounds the cost of adding prototypes for the clusters that the vote loses.
_MAX_ROUNDS = 6
# A partition uses shared prototypes only if they keep the labels of this fraction of the rows.
_MIN_SHARED_ACCURACY = 0.97


class Prototypes(NamedTuple):
    """The prototypes of one partition, with the votes that they cast."""

    centres: Floats  # (n_prototypes, n_components)
    members: csr_array  # (n_prototypes, n_rows): each row's fraction of a prototype's mean
    weights: csr_array  # (n_rows, n_prototypes): those of the vote on each row
    logits: Floats  # (n_prototypes, n_clusters)
    held_out_distances: Floats  # of each row to the nearest prototype, if it were left out of its own


def fit_prototypes(points: Floats, labels: Labels, copy_counts: Ints, rng: np.random.Generator) -> Prototypes:
    """Aggregate distinct `points` within the clusters of the compact `labels`, and fit their votes.

    A cluster that is too small for a mean, or that the vote loses, gets a prototype near one of its rows.
    `rng` draws the noise, so its seed must not be stored.
    """
    members = _group_within_clusters(points, labels)
    centres = members @ points
    squared_radii = members @ compute_squared_norms(points) - compute_squared_norms(centres)
    noise_scales = _MEAN_NOISE * np.sqrt(squared_radii.clip(min=0) / points.shape[1])
    centres += noise_scales[:, None] * rng.normal(size=centres.shape)

    is_lost = members.sum(axis=0) == 0
    for _ in range(_MAX_ROUNDS):
        if len(rows := _select_central_rows(points, labels, is_lost)):
            centres = np.vstack([centres, _displace_rows(points, labels, rows, centres, rng)])
            members = vstack([members, encode_one_hot(rows, len(points))], format="csr")
        neighbours, distances = find_nearest_neighbours(points, centres, N_VOTING_PROTOTYPES)
        weights = build_weight_matrix(neighbours, distances, len(centres))
        logits = fit_logits(weights, members, labels, copy_counts)
        is_lost = _find_lost_rows(labels, predict_clusters(weights, logits), copy_counts)
        if not is_lost.any():
            break
    # A mean is 1 / (1 - fraction) times as far from a row without it. A single row's prototype is noise.
    fractions = members[neighbours.ravel(), np.arange(len(points)).repeat(neighbours.shape[1])]
    held_out = distances / (1 - fractions.reshape(distances.shape).clip(max=1 - _ROW_NOISE_RANGE[1]))
    return Prototypes(centres, members, weights, logits, held_out.min(axis=1))


def refit_votes(shared: Prototypes, labels: Labels, copy_counts: Ints) -> Prototypes | None:
    """Fit the votes of `shared` prototypes to other `labels`. Return None if they cannot represent them."""
    logits = fit_logits(shared.weights, shared.members, labels, copy_counts)
    predicted = predict_clusters(shared.weights, logits)
    is_accurate = np.average(predicted == labels, weights=copy_counts) >= _MIN_SHARED_ACCURACY
    if is_accurate and not _find_lost_rows(labels, predicted, copy_counts).any():
        return shared._replace(logits=logits)
    return None


def _group_within_clusters(points: Floats, labels: Labels) -> csr_array:
    """Return the matrix that averages each group. The rows of a cluster that is too small are in no group."""
    groups, n_groups = np.full(len(points), -1), 0
    for cluster in np.flatnonzero(np.bincount(labels) >= _MIN_GROUP_SIZE):
        rows = np.flatnonzero(labels == cluster)
        groups[rows] = n_groups + group_nearby_points(points[rows], _GROUP_SIZE)
        n_groups = groups[rows].max() + 1
    rows = np.flatnonzero(groups >= 0)
    fractions = 1 / np.bincount(groups[rows])[groups[rows]]
    return csr_array((fractions, (groups[rows], rows)), (n_groups, len(points)))


def _find_lost_rows(labels: Labels, predicted: Labels, copy_counts: Ints) -> np.ndarray:
    """Mark mislabelled rows whose cluster keeps at most half its rows, or whose copies would fill a group."""
    is_correct = predicted == labels
    is_cluster_lost = 2 * np.bincount(labels, copy_counts * is_correct) <= np.bincount(labels, copy_counts)
    return np.asarray(~is_correct & (is_cluster_lost[labels] | (copy_counts >= _GROUP_SIZE)))


def _select_central_rows(points: Floats, labels: Labels, is_candidate: np.ndarray) -> Ints:
    """Return, for each cluster that has candidate rows, the one nearest to their mean."""
    central_rows = []
    for cluster in np.unique(labels[is_candidate]):
        rows = np.flatnonzero(is_candidate & (labels == cluster))
        central_rows.append(rows[compute_squared_norms(points[rows] - points[rows].mean(axis=0)).argmin()])
    return np.array(central_rows, int)


def _displace_rows(
    points: Floats, labels: Labels, rows: Ints, centres: Floats, rng: np.random.Generator
) -> Floats:
    """Move each of `rows` in a random direction, by part of its distance to `centres` and other clusters."""
    distances = []
    for row in rows:
        other_points = np.vstack([centres, points[labels != labels[row]]])
        # Without other points any distance will do, and a view's typical norm is 1.
        distances.append(
            compute_squared_norms(other_points - points[row]).min() ** 0.5 if len(other_points) else 1
        )
    lengths = np.array(distances) * rng.uniform(*_ROW_NOISE_RANGE, len(rows))
    return points[rows] + lengths[:, None] * normalize_rows(rng.normal(size=(len(rows), points.shape[1])))
