"""The SIMD kernel of `neighbours`. It does not check bounds."""

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.simd.points import compute_squared_distances
from ensemble_cli.numerics.simd.vector import (
    SINGLE_WIDTH,
    broadcast,
    count_bits,
    load,
    mask_less_equal,
    reduce_min,
    select_less,
    store,
    take_minimum,
)

# The work array holds the distances of one query.
N_WORK_ROWS = 1


@jit
def search_neighbours(
    queries: Floats, blocks: Floats, n_targets: int, indices: Ints, distances: Floats, work: Floats
) -> None:
    """Write each query's nearest targets to `indices`, and their squared distances to `distances`.

    `blocks` holds the targets, as in `BlockedPoints`. `distances` must start as infinity. `work` is a padded
    array of shape (N_WORK_ROWS, n_targets).
    """
    n_neighbours = indices.shape[1]
    padded_length = len(blocks) * SINGLE_WIDTH
    for query in range(len(queries)):
        for block in range(len(blocks)):
            store(work, 0, block * SINGLE_WIDTH, compute_squared_distances(blocks[block], queries, query))
        for padding in range(n_targets, padded_length):
            work[0, padding] = np.inf

        # Each lane's minimum is a different target, so the k-th smallest bounds the k-th nearest distance.
        minima = broadcast(work, np.inf)
        for start in range(0, padded_length, SINGLE_WIDTH):
            minima = take_minimum(minima, load(work, 0, start))
        bound = np.float32(-1)
        for _ in range(n_neighbours):
            bound = reduce_min(select_less(bound, minima, minima, np.inf))
            if count_bits(mask_less_equal(minima, bound)) >= n_neighbours:
                break

        # Insertion sort of the targets within the bound.
        for start in range(0, padded_length, SINGLE_WIDTH):
            candidates = mask_less_equal(load(work, 0, start), bound)
            while candidates:
                target = start + count_bits(~candidates & (candidates - 1))  # the lowest set bit
                candidates &= candidates - 1
                distance = work[0, target]
                rank = n_neighbours - 1
                if distance < distances[query, rank]:
                    while rank > 0 and distances[query, rank - 1] > distance:
                        indices[query, rank] = indices[query, rank - 1]
                        distances[query, rank] = distances[query, rank - 1]
                        rank -= 1
                    indices[query, rank] = target
                    distances[query, rank] = distance
