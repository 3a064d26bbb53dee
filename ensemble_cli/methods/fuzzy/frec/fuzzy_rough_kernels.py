"""An exact nearest-enemy search under a fuzzy similarity, by branch and bound.

An enemy of an object is an object with another label. One pass over the pairs serves all labelings. A cheap
upper bound on the similarity, computed for a SIMD block of objects at a time, prunes most pairs, and only
the others are evaluated in double precision.
"""

import math

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.simd.vector import (
    SINGLE_WIDTH,
    broadcast,
    load,
    mask_less_equal,
    reduce_sum,
    select_less,
    store,
    take_maximum,
    take_minimum,
)

# The kernels take the t-norm as an integer.
_LUKASIEWICZ = 0
_PRODUCT = 1
_MINIMUM = 2
T_NORM_CODES = {"lukasiewicz": _LUKASIEWICZ, "product": _PRODUCT, "minimum": _MINIMUM}

# The number of queries that share one pass, so that each block is fetched once for all of them.
QUERY_BATCH_SIZE = 16
# Empirical. The squared difference at which the linear bound on one feature's dissimilarity saturates.
_MAX_SQUARED_DIFFERENCE = 2.0
# 1 − exp(−δ² / 2) is concave in δ², so up to that value it lies above its chord, which has this slope.
_CHORD_SLOPE = (1 - math.exp(-_MAX_SQUARED_DIFFERENCE / 2)) / _MAX_SQUARED_DIFFERENCE
# Empirical. Features summed between two comparisons with the limit.
_FEATURES_PER_LIMIT_CHECK = 4


@jit
def _compute_similarity(x: Floats, y: Floats, t_norm: int, is_triangular: bool) -> float:
    """Compute the t-norm of the similarities of `x` and `y` in each feature."""
    result = 1.0
    for feature in range(len(x)):
        distance = abs(x[feature] - y[feature])
        if distance > 0:
            similarity = max(0.0, 1 - distance) if is_triangular else np.exp(-0.5 * distance * distance)
            if t_norm == _LUKASIEWICZ:
                result = result + similarity - 1
            elif t_norm == _PRODUCT:
                result = result * similarity
            else:
                result = min(result, similarity)
    return max(result, 0.0)


@jit
def _update_upper_bound(bound: Floats, difference: Floats, t_norm: int) -> Floats:
    """Combine `bound` with an upper bound on the similarity in one more feature.

    For δ = `difference` and s = min(δ² / 8, 1), (1 − s + s² / 2)⁴ ≥ exp(−δ² / 2) ≥ 1 − |δ|, so the polynomial
    bounds both similarities.
    """
    s = take_minimum(difference * difference * 0.125, 1.0)
    polynomial = (s * 0.5 - 1.0) * s + 1.0
    square = polynomial * polynomial
    if t_norm == _LUKASIEWICZ:
        return square * square + bound - 1.0
    return square * square * bound if t_norm == _PRODUCT else take_minimum(square * square, bound)


@jit
def _is_block_too_distant(block: Floats, queries: Floats, query: int, min_similarity: float) -> bool:
    """Return True only if no Łukasiewicz similarity of the query to `block` exceeds `min_similarity`.

    That similarity is at most 1 − `_CHORD_SLOPE` Σ min(δ², `_MAX_SQUARED_DIFFERENCE`). This bound is looser
    than that of `_update_upper_bound`, but takes half the time.
    """
    limit = (1 - min_similarity) / _CHORD_SLOPE
    n_features = len(block)
    total = broadcast(block, 0)
    for start in range(0, n_features, _FEATURES_PER_LIMIT_CHECK):
        for feature in range(np.uint64(start), np.uint64(min(start + _FEATURES_PER_LIMIT_CHECK, n_features))):
            difference = load(block, feature, 0) - queries[query, feature]
            total += take_minimum(difference * difference, _MAX_SQUARED_DIFFERENCE)
        if mask_less_equal(total, limit) == 0:
            return True
    return False


@jit
def find_max_enemy_similarities(
    rows: Ints,
    points: Floats,
    labels: Floats,
    point_blocks: Floats,
    label_blocks: Floats,
    box_minima: Floats,
    box_maxima: Floats,
    t_norm: int,
    is_triangular: bool,
    bound_tolerance: float,
) -> Floats:
    """Find the similarity of each of `rows` to its nearest enemy in each labeling, len(rows) × m.

    `point_blocks` and `label_blocks` are the n × d `points` and the n × m `labels` after `pack_blocks`.
    `box_minima` and `box_maxima` are the corners of the blocks' bounding boxes, packed in the same way.
    The result is 0 for a labeling with one cluster.
    """
    n_objects, n_features = points.shape
    n_members = labels.shape[1]
    n_blocks = len(point_blocks)
    max_similarities = np.zeros((len(rows), n_members))
    # For each query of a batch: the minimum of its `max_similarities`, and an upper bound for each block.
    thresholds = np.empty(QUERY_BATCH_SIZE)
    block_bounds = np.empty((QUERY_BATCH_SIZE, len(box_minima) * SINGLE_WIDTH), np.float32)
    queries = np.empty((QUERY_BATCH_SIZE, n_features), np.float32)
    margins = np.empty((1, SINGLE_WIDTH), np.float32)
    for start in range(0, len(rows), QUERY_BATCH_SIZE):
        batch_size = min(QUERY_BATCH_SIZE, len(rows) - start)
        for query in range(batch_size):
            thresholds[query] = 0.0
            x = points[rows[start + query]]
            for feature in range(n_features):
                queries[query, feature] = x[feature]
            for box_block in range(len(box_minima)):
                bound = broadcast(block_bounds, 1)
                for feature in range(n_features):
                    below = load(box_minima[box_block], feature, 0) - x[feature]
                    above = x[feature] - load(box_maxima[box_block], feature, 0)
                    bound = _update_upper_bound(bound, take_maximum(take_maximum(below, above), 0.0), t_norm)
                store(block_bounds, query, box_block * SINGLE_WIDTH, bound + bound_tolerance)

        # The blocks are visited outwards from the batch's own, near which the nearest enemies usually lie.
        centre = rows[start + batch_size // 2] // SINGLE_WIDTH
        for step in range(n_blocks):
            block = (centre + (step + 1) // 2 if step % 2 else centre + n_blocks - step // 2) % n_blocks
            block_points = point_blocks[block]
            for query in range(batch_size):
                # First test: the bounding box of the block.
                if block_bounds[query, block] <= thresholds[query]:
                    continue

                # Second test: each object of the block, by a loose bound and then by a tight one.
                i = rows[start + query]
                if t_norm == _LUKASIEWICZ and _is_block_too_distant(
                    block_points, queries, query, thresholds[query] - bound_tolerance
                ):
                    continue
                best = max_similarities[start + query]
                bound = broadcast(block_bounds, 1)
                for feature in range(n_features):
                    difference = load(block_points, feature, 0) - points[i, feature]
                    bound = _update_upper_bound(bound, difference, t_norm)
                bound = bound + bound_tolerance
                if reduce_sum(take_maximum(bound - thresholds[query], 0.0)) == 0:
                    continue

                # Third test: against only the labelings in which the object is an enemy.
                enemy_threshold = broadcast(block_bounds, np.inf)
                for member in range(n_members):
                    label_difference = load(label_blocks[block], member, 0) - labels[i, member]
                    enemy_threshold = take_minimum(
                        enemy_threshold,
                        select_less(label_difference * label_difference, 0.5, np.inf, best[member]),
                    )
                margin = take_maximum(bound - enemy_threshold, 0.0)
                if reduce_sum(margin) == 0:
                    continue

                store(margins, 0, 0, margin)
                for lane in range(min(SINGLE_WIDTH, n_objects - block * SINGLE_WIDTH)):
                    if margins[0, lane] > 0:
                        j = block * SINGLE_WIDTH + lane
                        similarity = _compute_similarity(points[i], points[j], t_norm, is_triangular)
                        for member in range(n_members):
                            is_enemy = labels[i, member] != labels[j, member]
                            best[member] = max(best[member], similarity * is_enemy)
                thresholds[query] = 1.0
                for member in range(n_members):
                    thresholds[query] = min(thresholds[query], best[member])
    return max_similarities
