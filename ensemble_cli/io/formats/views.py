"""Multi-view datasets in MAT files: a cell array with one matrix per view of the same samples."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from ensemble_cli.errors import InputError
from ensemble_cli.io.limits import validate_shape
from ensemble_cli.messages import IfAvailable, Message, MessageLike, Parameter
from ensemble_cli.text import format_value

# Empirical. A longer cell array holds one matrix per sample, such as images or time series.
_MAX_VIEWS = 20


def list_views(name: str, value: Any) -> dict[str, Any]:
    """Return the matrices of a cell array as `X{1}`, `X{2}` and so on, or none for any other variable."""
    if not (isinstance(value, np.ndarray) and value.dtype == object and value.size <= _MAX_VIEWS):
        return {}
    views = list(value.ravel(order="F"))  # the order of MATLAB's linear indices
    are_numeric = all(getattr(view, "ndim", 0) == 2 and view.dtype.kind in "biuf" for view in views)
    if not (are_numeric and any(min(view.shape) > 1 for view in views)):
        return {}
    return {f"{name}{{{number}}}": view for number, view in enumerate(views, 1)}


def orient_views(views: dict[str, Any], label_counts: Iterable[int]) -> dict[str, Any]:
    """Return the views with one row per sample, or none if they do not have the same samples.

    The number of samples is that of the labels, or else the length of the axis that all views share.
    """
    shapes = [view.shape for view in views.values()]
    for n_samples in *label_counts, *shapes[0]:
        if all(n_samples in shape for shape in shapes):
            return {name: view if view.shape[0] == n_samples else view.T for name, view in views.items()}
    return {}


def validate_views(
    name: str, views: dict[str, Any], label_counts: Iterable[int], *, transpose: bool
) -> dict[str, Any]:
    """Return the views with one row per sample, or raise an InputError if their samples differ."""
    if transpose:
        views = {view_name: view.T for view_name, view in views.items()}
    if oriented := orient_views(views, () if transpose else label_counts):
        return oriented
    shapes = ", ".join(str(view.shape) for view in views.values())
    selection = Parameter("sheet", next(iter(views)))
    advice = IfAvailable(t"Select one, as with {selection}.", "Save one of them as a matrix.")
    raise InputError(t"the matrices in {format_value(name)} have different rows: {shapes}. {advice}")


def join_views(name: str, views: dict[str, Any]) -> tuple[Any, list[MessageLike]]:
    """Return oriented views side by side, and a note that says so."""
    matrices = list(views.values())
    n_samples = matrices[0].shape[0]
    widths = [matrix.shape[1] for matrix in matrices]
    if any(map(sparse.issparse, matrices)):
        joined = sparse.hstack([sparse.csr_array(matrix, dtype=float) for matrix in matrices])
    else:
        validate_shape(n_samples, sum(widths))
        joined = np.hstack(matrices)
    advice = IfAvailable(t" {Parameter('sheet', next(iter(views)))} reads only the first.")
    note = Message(
        t"Read the {len(views)} views in {format_value(name)} side by side, as one table of {n_samples:,} "
        t"rows and {' + '.join(map(str, widths))} columns.{advice}"
    )
    return joined, [note]
