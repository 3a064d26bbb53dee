"""SIMD kernels of `kmeans`. They do not check bounds.

`rows` and `blocks` are those of a `BlockedPoints`. Arrays with a value per point are float32, of shape
(n_blocks, SINGLE_WIDTH), and the padding has weight 0. All distances are squared.
"""

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Labels
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.simd.points import compute_squared_distances
from ensemble_cli.numerics.simd.vector import (
    SINGLE_WIDTH,
    broadcast,
    load,
    reduce_sum,
    select_less,
    store,
    take_minimum,
)


@jit
def assign_to_centres(blocks: Floats, centres: Floats, distances: Floats, nearest: Floats) -> None:
    """Write the index of each point's nearest centre to `nearest`, and its distance to `distances`."""
    for block_index in range(len(blocks)):
        block = blocks[block_index]
        best_distance, best_centre = broadcast(block, np.inf), broadcast(block, 0)
        for centre in range(len(centres)):
            distance = compute_squared_distances(block, centres, centre)
            best_centre = select_less(distance, best_distance, centre, best_centre)
            best_distance = take_minimum(distance, best_distance)
        store(distances, block_index, 0, best_distance)
        store(nearest, block_index, 0, best_centre)


@jit
def _sample_point(weights: Floats, distances: Floats, cumulative: Floats, uniform: float) -> int:
    """Draw a point with probability ∝ weight × distance. `cumulative` has the running sums by block."""
    target = uniform * cumulative[-1]
    block_index = 0
    while cumulative[block_index] <= target and cumulative[block_index] < cumulative[-1]:
        block_index += 1
    running_sum = cumulative[block_index - 1] if block_index else 0.0
    chosen_lane = 0
    for lane in range(SINGLE_WIDTH):
        potential = weights[block_index, lane] * distances[block_index, lane]
        if potential > 0 and running_sum <= target:
            chosen_lane = lane
        running_sum += potential
    return block_index * SINGLE_WIDTH + chosen_lane


@jit
def init_kmeans_plusplus(rows: Floats, blocks: Floats, weights: Floats, uniforms: Floats) -> Floats:
    """Return k centres by greedy k-means++. `uniforms` has shape (k, n_candidates), with values in [0, 1)."""
    k, n_candidates = uniforms.shape
    centres = np.empty((k, rows.shape[1]), np.float32)
    distances = np.empty(weights.shape, np.float32)
    cumulative = np.empty(len(blocks))
    running_sum = 0.0
    for block_index in range(len(blocks)):
        # No distance within [-1, 1]^d exceeds 4 d, so the first draw depends on the weights alone.
        store(distances, block_index, 0, broadcast(weights, 4 * rows.shape[1]))
        running_sum += reduce_sum(load(weights, block_index, 0) * load(distances, block_index, 0))
        cumulative[block_index] = running_sum
    candidates = np.empty(n_candidates, np.int64)
    potentials = np.empty(n_candidates)
    for centre in range(k):
        best_trial = 0
        for trial in range(n_candidates):
            candidates[trial] = _sample_point(weights, distances, cumulative, uniforms[centre, trial])
            potentials[trial] = 0.0
        if centre > 0:
            for block_index in range(len(blocks)):
                for trial in range(n_candidates):
                    to_candidate = compute_squared_distances(blocks[block_index], rows, candidates[trial])
                    updated = take_minimum(to_candidate, load(distances, block_index, 0))
                    potentials[trial] += reduce_sum(updated * load(weights, block_index, 0))
            for trial in range(n_candidates):
                if potentials[trial] < potentials[best_trial]:
                    best_trial = trial
        for feature in range(rows.shape[1]):
            centres[centre, feature] = rows[candidates[best_trial], feature]
        running_sum = 0.0
        for block_index in range(len(blocks)):
            to_centre = compute_squared_distances(blocks[block_index], centres, centre)
            updated = take_minimum(to_centre, load(distances, block_index, 0))
            store(distances, block_index, 0, updated)
            running_sum += reduce_sum(updated * load(weights, block_index, 0))
            cumulative[block_index] = running_sum
    return centres


@jit
def iterate_lloyd(
    rows: Floats, blocks: Floats, weights: Floats, centres: Floats, max_iter: int, max_shift: float
) -> tuple[float, Labels]:
    """Update `centres` in place until their squared shift is at most `max_shift`. Return inertia and labels.

    The cluster sums are updated incrementally, only for the points that change cluster.
    """
    n_samples, n_features = rows.shape
    k = len(centres)
    distances, nearest = np.empty(weights.shape, np.float32), np.empty(weights.shape, np.float32)
    flat_distances, flat_nearest, flat_weights = distances.ravel(), nearest.ravel(), weights.ravel()
    labels = np.empty(n_samples, np.int32)
    # Every point starts in the dummy cluster k.
    sums = np.zeros((k + 1, n_features))
    total_weights = np.zeros(k + 1)
    sizes = np.zeros(k + 1, np.int64)
    for i in range(n_samples):
        labels[i] = k
    shift = np.inf
    for iteration in range(max_iter + 1):
        assign_to_centres(blocks, centres, distances, nearest)
        n_changed = 0
        for i in range(n_samples):
            old_label, new_label = labels[i], np.int32(flat_nearest[i])
            if old_label != new_label:
                n_changed += 1
                labels[i] = new_label
                sizes[old_label] -= 1
                sizes[new_label] += 1
                total_weights[old_label] -= flat_weights[i]
                total_weights[new_label] += flat_weights[i]
                for feature in range(n_features):
                    weighted_value = np.float64(flat_weights[i]) * rows[i, feature]
                    sums[old_label, feature] -= weighted_value
                    sums[new_label, feature] += weighted_value
        if n_changed == 0 or shift <= max_shift or iteration == max_iter:
            break
        shift = 0.0
        for centre in range(k):
            if sizes[centre]:
                for feature in range(n_features):
                    mean = np.float32(sums[centre, feature] / total_weights[centre])
                    shift += np.float64(mean - centres[centre, feature]) ** 2
                    centres[centre, feature] = mean
                continue
            # An empty cluster is relocated to the point that is farthest from its centre.
            farthest = 0
            for i in range(n_samples):
                if flat_distances[i] > flat_distances[farthest]:
                    farthest = i
            if flat_distances[farthest] > 0:
                flat_distances[farthest] = 0
                shift = np.inf
                for feature in range(n_features):
                    centres[centre, feature] = rows[farthest, feature]
    inertia = 0.0
    for block_index in range(len(blocks)):
        inertia += reduce_sum(load(distances, block_index, 0) * load(weights, block_index, 0))
    return inertia, labels
