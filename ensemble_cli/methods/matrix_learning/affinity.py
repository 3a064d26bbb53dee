"""Spectral clustering of a dense learned affinity matrix, for LTA, GTLEC and AWEC."""

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Labels
from ensemble_cli.numerics.graphs.njw import embed_operator
from ensemble_cli.numerics.kmeans import run_kmeans

# The floor under a row sum: the machine epsilon, as in the authors' programs.
_MIN_DEGREE = 2.0**-52


def cluster_affinity(affinity: Floats, k: int, seed: int, n_init: int) -> Labels:
    """Run k-means on the embedding of Ng, Jordan and Weiss."""
    scale = np.maximum(affinity.sum(axis=1), _MIN_DEGREE)[:, None] ** -0.5

    def multiply_block(block: Floats) -> Floats:
        return scale * (affinity @ (scale * block)) + block  # adding I makes the eigenvalues non-negative

    return run_kmeans(embed_operator(multiply_block, len(scale), k), k, seed, n_init=n_init).labels
