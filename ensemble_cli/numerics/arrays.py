"""Array type aliases, and small array operations that many modules share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Labels = Ints

# Keeps a zero row zero. The value is that of the authors' transfer cut (Tcut) code.
_NORM_EPSILON = 1e-10


def make_read_only[Array: np.ndarray](array: Array) -> Array:
    """Return a read-only view of `array`."""
    view = array.view()
    view.flags.writeable = False
    return view


def compute_squared_norms(matrix: Floats) -> Floats:
    """Return the squared Euclidean norm of each row."""
    return np.einsum("ij,ij->i", matrix, matrix)


def normalize_rows(matrix: Floats) -> Floats:
    """Scale each row to unit Euclidean norm. A zero row stays zero."""
    return matrix / (np.sqrt(compute_squared_norms(matrix))[:, None] + _NORM_EPSILON)


def rescale_by_max_abs(points: Floats) -> Floats:
    """Scale `points` into [-1, 1] by a power of two, so that squares neither overflow nor underflow."""
    _, exponent = np.frexp(np.abs(points).max())
    return np.ldexp(points, -exponent)
