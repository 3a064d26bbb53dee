"""The SIMD kernel of `hartigan`. It does not check bounds."""

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.simd.sparse import CsrArrays, multiply_row
from ensemble_cli.numerics.simd.vector import DOUBLE_WIDTH, store

# A move must gain more than this, so that rounding error cannot cause a cycle.
_MIN_GAIN = 1e-12


@jit
def move_objects(
    points: CsrArrays, row_indices: Ints, labels: Labels, sums: Floats, work: Floats, k: int, balance: float
) -> int:
    """Move each object in turn to its best cluster, and return the number of moves.

    `sums` has a column for the sum of each cluster's points. The rows of `work` are scratch space, the
    cluster sizes, and the squared norms of the sums. Both arrays are padded, and are updated with `labels`.
    """
    indptr, indices, data = points
    dot_products, sizes, squared_norms = work[0], work[1], work[2]
    n_moves = 0
    for index in range(len(labels)):
        row, old_label = row_indices[index], labels[index]
        if sizes[old_label] == 1:
            continue
        entries = range(np.uint64(indptr[row]), np.uint64(indptr[row + 1]))
        point_norm = 0.0
        for entry in entries:
            point_norm += data[entry] * data[entry]
        for column in range(0, k, DOUBLE_WIDTH):
            store(work, 0, column, multiply_row(points, row, sums, column))

        # Remove the object from its cluster.
        dot_products[old_label] -= point_norm
        squared_norms[old_label] -= 2 * dot_products[old_label] + point_norm
        sizes[old_label] -= 1

        new_label, best_gain = old_label, -np.inf
        for cluster in range(k):
            size = sizes[cluster]
            gain = (2 * dot_products[cluster] + point_norm - squared_norms[cluster] / max(size, 1.0)) / (
                size + 1
            )
            gain -= balance * size - (_MIN_GAIN if cluster == old_label else 0.0)
            if gain > best_gain:
                new_label, best_gain = cluster, gain

        squared_norms[new_label] += 2 * dot_products[new_label] + point_norm
        sizes[new_label] += 1
        if new_label != old_label:
            labels[index] = new_label
            n_moves += 1
            for entry in entries:
                sums[indices[entry], old_label] -= data[entry]
                sums[indices[entry], new_label] += data[entry]
    return n_moves
