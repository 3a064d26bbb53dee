"""The result of a consensus function, its validation and its flags."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ensemble_cli.errors import MethodError
from ensemble_cli.methods.diagnostics import Diagnostics, validate_diagnostics
from ensemble_cli.numerics.arrays import Floats, Labels
from ensemble_cli.numerics.labels import relabel_by_first_occurrence

# The NumPy dtype kinds that can be labels: boolean, signed, unsigned, float, Unicode string and bytes.
_LABEL_DTYPE_KINDS = "biufUS"


@dataclass(frozen=True)
class ConsensusResult:
    """A consensus partition.

    Attributes
    ----------
    labels : ndarray of shape (n_objects,)
        The cluster of each object.
    memberships : ndarray of shape (n_objects, k) or None
        The memberships from a fuzzy method. Each row sums to 1.
    flags : dict of str to str
        Warnings about the result: a message under each flag name.
    unreliable_reason : str or None
        Why the labels are arbitrary, if they are. An experiment scores such a run and flags it as
        ``unreliable``. A user who asked for labels gets the reason as an error.
    diagnostics : Diagnostics or None
        The convergence curve and the learned similarity. `Method.run` keeps them only on request.
    """

    labels: Labels
    memberships: Floats | None = None
    flags: dict[str, str] = field(default_factory=dict)
    unreliable_reason: str | None = None
    diagnostics: Diagnostics | None = None


def validate_result(method_name: str, output: Any, n_rows: int) -> ConsensusResult:
    """Convert a function's `output` to a result whose clusters are numbered by first occurrence.

    `output` is a `ConsensusResult`, labels, or the pair (labels, dict of diagnostics). Raise a MethodError if
    it is not a partition of `n_rows` objects.
    """
    if isinstance(output, ConsensusResult):
        result = output
    elif _is_labels_with_diagnostics(output, n_rows):
        result = ConsensusResult(output[0], diagnostics=validate_diagnostics(method_name, output[1], n_rows))
    else:
        result = ConsensusResult(output)
    original_labels = _validate_labels(method_name, result.labels, n_rows)
    labels = relabel_by_first_occurrence(original_labels)
    memberships = result.memberships
    if memberships is not None:
        if not np.isfinite(memberships).all():
            raise MethodError(f"{method_name} returned NaN or an infinity among its memberships.")
        # The columns follow the new labels, and those of empty clusters come last.
        used_columns = original_labels[np.unique(labels, return_index=True)[1]]
        unused_columns = np.setdiff1d(np.arange(memberships.shape[1]), used_columns)
        memberships = memberships[:, [*used_columns, *unused_columns]]
    return replace(result, labels=labels, memberships=memberships)


def _is_labels_with_diagnostics(output: Any, n_rows: int) -> bool:
    """Return whether `output` is meant as (labels, diagnostics), and not as the labels of two rows."""
    if not isinstance(output, tuple | list) or len(output) != 2:
        return False
    first, second = output
    return isinstance(second, Mapping) or np.shape(first)[:1] == (n_rows,)


def _validate_labels(method_name: str, raw_labels: Any, n_rows: int) -> np.ndarray:
    """Return `raw_labels` as an array of `n_rows` integer values or strings, or raise a MethodError."""
    try:
        labels = np.asarray(raw_labels)
    except ValueError:
        raise MethodError(
            f"{method_name} returned {len(raw_labels)} items of different shapes. Return one label for each "
            f"of {n_rows} rows, or the pair (labels, dict of diagnostics)."
        ) from None
    if labels.shape == (n_rows, 1):  # a column vector, as code ported from MATLAB returns
        raw_labels = np.asarray(raw_labels, object)[:, 0]
        labels = labels[:, 0]
    if labels.shape != (n_rows,):
        description = "None" if raw_labels is None else f"shape {labels.shape}"
        raise MethodError(
            f"{method_name} must return one label for each of {n_rows} rows, but returned {description}."
        )
    if labels.dtype.kind == "O":
        labels = np.array(labels.tolist())
    if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == np.round(labels))).all():
        raise MethodError(f"{method_name} returned NaN, an infinity or a fraction among its labels.")
    # NumPy converts a NaN among strings to the string "nan", so the check needs the original objects.
    has_coerced_strings = labels.dtype.kind == "U" and not all(isinstance(label, str) for label in raw_labels)
    if labels.dtype.kind not in _LABEL_DTYPE_KINDS or has_coerced_strings:
        raise MethodError(f"{method_name} must return integers or strings as labels, with none missing.")
    return labels


def add_cluster_count_flag(result: ConsensusResult, k: int) -> ConsensusResult:
    """Flag `result` as ``fewer_clusters`` or ``more_clusters`` unless it has `k` clusters."""
    n_clusters = int(result.labels.max()) + 1
    if n_clusters == k:
        return result
    flag = "fewer_clusters" if n_clusters < k else "more_clusters"
    return replace(result, flags={**result.flags, flag: f"found {n_clusters} clusters, not {k}."})


def add_convergence_flag(result: ConsensusResult, residuals: Sequence[float]) -> ConsensusResult:
    """Flag `result` as ``eigensolver_unconverged`` if there are `residuals` of unconverged eigenproblems."""
    if not residuals:
        return result
    message = (
        f"the eigensolver did not converge (residual {max(residuals):.1e}): several cuts are almost "
        "equally good, and the labels may come from a mixture of them."
    )
    return replace(result, flags={**result.flags, "eigensolver_unconverged": message})
