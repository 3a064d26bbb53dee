"""Exact k-nearest-neighbour search by brute force, in single precision, for a bounded number of targets."""

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.neighbours_kernels import N_WORK_ROWS, search_neighbours
from ensemble_cli.numerics.simd.points import BlockedPoints
from ensemble_cli.numerics.simd.vector import allocate_padded
from ensemble_cli.numerics.threads import MIN_ROWS_FOR_THREADS, map_in_threads


class BruteForceIndex:
    """Targets of shape (n_targets, n_features), prepared for repeated Euclidean queries."""

    def __init__(self, targets: Floats) -> None:
        self._targets = BlockedPoints(targets)

    def query(self, queries: Floats, n_neighbours: int) -> tuple[Ints, Floats]:
        """Return the indices and distances of each query's nearest targets, nearest first.

        Both have shape (n_queries, min(n_neighbours, n_targets)).
        """
        targets = self._targets
        shape = len(queries), min(n_neighbours, targets.n_samples)
        indices = np.zeros(shape, np.int32)
        squared_distances = np.full(shape, np.inf, np.float32)
        work = allocate_padded((N_WORK_ROWS, targets.n_samples), np.float32)
        search_neighbours(
            targets.transform(queries), targets.blocks, targets.n_samples, indices, squared_distances, work
        )
        return indices, np.sqrt(squared_distances, dtype=np.float64) * targets.scale


def find_nearest_neighbours(queries: Floats, targets: Floats, n_neighbours: int) -> tuple[Ints, Floats]:
    """Return the indices and distances of `BruteForceIndex.query`, with the queries split among threads."""
    index = BruteForceIndex(targets)
    chunk_size = MIN_ROWS_FOR_THREADS
    chunks = [queries[start : start + chunk_size] for start in range(0, len(queries), chunk_size)]
    results = map_in_threads(lambda chunk: index.query(chunk, n_neighbours), chunks)
    indices, distances = zip(*results, strict=True)
    return np.concatenate(indices), np.concatenate(distances)
