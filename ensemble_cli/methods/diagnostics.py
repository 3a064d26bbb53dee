"""Diagnostics of a consensus function: its convergence curve, and the similarity that it learned.

A method returns functions that compute them, so they cost nothing until a caller needs the values.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array, issparse

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.errors import MethodError
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.text import suggest_choice

# The keys of the dict that a user-defined method may return with its labels.
_DIAGNOSTICS_KEYS = ("objective", "similarity")
# The NumPy dtype kinds of real numbers: boolean, signed, unsigned and float.
_REAL_DTYPE_KINDS = "biuf"

_is_requested = ContextVar("is_requested", default=False)


@dataclass(frozen=True)
class Diagnostics:
    """Functions that compute what a method can show about one run.

    Attributes
    ----------
    compute_curve : callable, optional
        Returns a value for each iteration.
    compute_similarity : callable, optional
        Given the indices of s distinct objects, returns their s × s similarity matrix.
    quantity : str
        What the curve shows, as the title of its axis.
    first_iteration : int
        0 if the curve starts at the initial point, and 1 if it starts after the first update.
    is_expensive : bool
        Whether `compute_curve` repeats the method's work, because tracking the value would slow the run.
    """

    compute_curve: Callable[[], Floats] | None = None
    compute_similarity: Callable[[Ints], Floats] | None = None
    quantity: str = "Objective"
    first_iteration: int = 1
    is_expensive: bool = False


@contextmanager
def request_diagnostics() -> Iterator[None]:
    """Make `Method.run` return diagnostics in this block. They keep the method's matrices in memory."""
    token = _is_requested.set(True)
    try:
        yield
    finally:
        _is_requested.reset(token)


def are_diagnostics_requested() -> bool:
    """Return whether the caller is inside `request_diagnostics`."""
    return _is_requested.get()


def validate_diagnostics(method_name: str, provided: Any, n_rows: int) -> Diagnostics | None:
    """Convert the dict that a user-defined method returned with its labels, or raise a MethodError.

    This is part of the timed call, so an array is neither copied nor scanned.
    """
    if provided is None:
        return None
    if not isinstance(provided, Mapping):
        raise MethodError(
            f"{method_name} returned labels and a value of type {type(provided).__name__}. Return the labels "
            "alone, or with a dict: (labels, {'objective': values, 'similarity': matrix})."
        )
    for key in provided:
        if key not in _DIAGNOSTICS_KEYS:
            advice = suggest_choice(str(key), _DIAGNOSTICS_KEYS)
            raise MethodError(f"{method_name} returned the unknown key {key!r} in its diagnostics. {advice}")
    objective = provided.get("objective")
    similarity = provided.get("similarity")
    if objective is not None:
        objective = _convert_to_real_array(method_name, "objective", objective)
        if objective.ndim != 1:
            raise MethodError(
                f"{method_name} must return 'objective' as a sequence with one number for each iteration, "
                f"but it has shape {objective.shape}."
            )
    if similarity is not None:
        if not issparse(similarity) or similarity.dtype.kind not in _REAL_DTYPE_KINDS:
            similarity = _convert_to_real_array(method_name, "similarity", similarity)
        if similarity.shape != (n_rows, n_rows):
            raise MethodError(
                f"{method_name} must return 'similarity' with a row and a column for each of {n_rows} rows, "
                f"but it has shape {similarity.shape}."
            )
    return Diagnostics(
        compute_curve=None if objective is None else lambda: objective,
        compute_similarity=None if similarity is None else lambda rows: select_submatrix(similarity, rows),
    )


def _convert_to_real_array(method_name: str, key: str, value: Any) -> np.ndarray:
    """Return the entry `key` of the diagnostics as an array of real numbers, or raise a MethodError."""
    problem = f"{method_name} must return {key!r} as an array of real numbers"
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:  # ragged lists, or a tensor that has a gradient
        raise MethodError(f"{problem}: {error}") from error
    if array.dtype.kind not in _REAL_DTYPE_KINDS:
        raise MethodError(f"{problem}, but returned {type(value).__name__} with dtype {array.dtype}.")
    return array


def select_submatrix(matrix: Any, indices: Ints) -> Floats:
    """Return the rows and columns `indices` of a dense or sparse matrix, as a new dense array."""
    selection = np.ix_(indices, indices)
    submatrix = csr_array(matrix)[selection].toarray() if issparse(matrix) else matrix[selection]
    return submatrix.astype(np.float64)


def select_incidence(ensemble: Ensemble, rows: Ints) -> csr_array:
    """Return these rows of the incidence matrix H, without building the others."""
    microclusters = ensemble.microclusters
    return microclusters.incidence[microclusters.assignment[rows]]


def compute_coassociation_submatrix(
    ensemble: Ensemble, rows: Ints, cluster_weights: Floats | None = None
) -> Floats:
    """Compute H diag(cluster_weights) Hᵀ / m between the objects `rows`."""
    incidence = select_incidence(ensemble, rows)
    weighted = incidence if cluster_weights is None else incidence @ diags_array(cluster_weights)
    return (weighted @ incidence.T).toarray() / ensemble.n_members
