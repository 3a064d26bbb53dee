"""Rows that a method never sees, because they have no usable value or no label. Their cluster is -1."""

from dataclasses import replace

import numpy as np

from ensemble_cli.ensembles.ensemble import MISSING_LABEL
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Ints


def expand_result(result: ConsensusResult, row_indices: Ints, n_rows: int) -> ConsensusResult:
    """Extend a `result` of `row_indices` to all `n_rows`, with the label -1 and memberships of 0."""
    memberships = result.memberships
    return replace(
        result,
        labels=expand_rows(result.labels, row_indices, n_rows, MISSING_LABEL),
        memberships=None if memberships is None else expand_rows(memberships, row_indices, n_rows, 0),
    )


def expand_rows(values: np.ndarray, row_indices: Ints, n_rows: int, fill_value: int) -> np.ndarray:
    """Return `n_rows` rows, with `values` at the ascending `row_indices` and `fill_value` elsewhere."""
    if len(values) == n_rows:
        return values
    expanded = np.full((n_rows, *values.shape[1:]), fill_value, values.dtype)
    expanded[row_indices] = values
    return expanded
