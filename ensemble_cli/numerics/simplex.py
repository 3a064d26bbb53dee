"""Euclidean projection onto the probability simplex (Michelot, 1986)."""

import numpy as np

from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.numerics.jit import jit


@jit
def project_row_onto_simplex(row: Floats, multiplicities: Floats) -> None:
    """Project `row` in place onto {x >= 0, Σ multiplicities[i] x[i] = 1}, counting entry i that often."""
    threshold = -np.inf
    previous_n_active = np.inf
    while True:
        total = n_active = 0.0
        for i in range(len(row)):
            count = multiplicities[i] if row[i] > threshold else 0.0
            total += count * row[i]
            n_active += count
        if not 0 < n_active < previous_n_active:
            break
        threshold = (total - 1) / n_active
        previous_n_active = n_active
    for i in range(len(row)):
        row[i] = max(row[i] - threshold, 0.0)


@jit
def project_onto_simplex(matrix: Floats) -> Floats:
    """Return a copy of `matrix` with each row projected onto the probability simplex."""
    projected = matrix.copy()
    multiplicities = np.ones(matrix.shape[1])
    for i in range(len(projected)):
        project_row_onto_simplex(projected[i], multiplicities)
    return projected
