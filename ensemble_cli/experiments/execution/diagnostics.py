"""The evaluation of a method's diagnostics after its timed call, reduced to a bounded size."""

from collections.abc import Callable

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.experiments.store.diagnostics import Curve, SimilaritySample
from ensemble_cli.methods.diagnostics import Diagnostics, compute_coassociation_submatrix
from ensemble_cli.numerics.arrays import Floats, Ints, Labels

# More points than this cannot be distinguished in a figure.
MAX_CURVE_POINTS = 1_000
# About two pixels for each row in a panel of the report, and at most 20 kB for a stored matrix.
MAX_SAMPLE_ROWS = 100


def sample_curve(diagnostics: Diagnostics) -> Curve | None:
    """Compute the curve at up to `MAX_CURVE_POINTS` iterations. Return None if it has no finite value."""
    if diagnostics.compute_curve is None:
        return None
    all_values = diagnostics.compute_curve()
    indices = _select_evenly_spaced(len(all_values), MAX_CURVE_POINTS)
    values = _mask_non_finite(all_values[indices])
    if np.isnan(values).all():
        return None
    return Curve(diagnostics.quantity, indices + diagnostics.first_iteration, values)


def sample_similarity(
    compute_similarity: Callable[[Ints], Floats], ensemble: Ensemble, ground_truth: Labels, row_order: Ints
) -> SimilaritySample:
    """Compute the similarity of up to `MAX_SAMPLE_ROWS` objects, sorted by class.

    The objects are shuffled, so evenly spaced ones in class order are a stratified random sample. Within a
    class they follow the dendrogram of the co-association matrix, which is the same for all methods.
    `row_order` has the index in the dataset of each object.
    """
    rows = np.argsort(ground_truth, kind="stable")[_select_evenly_spaced(len(ground_truth), MAX_SAMPLE_ROWS)]
    coassociation = None
    if ensemble.n_members:
        distances = squareform(1 - compute_coassociation_submatrix(ensemble, rows), checks=False)
        rows = rows[leaves_list(linkage(distances, "average"))]
        rows = rows[np.argsort(ground_truth[rows], kind="stable")]
        coassociation = compute_coassociation_submatrix(ensemble, rows)
    similarity = _mask_non_finite(compute_similarity(rows))
    return SimilaritySample(row_order[rows], ground_truth[rows], similarity, coassociation)


def _select_evenly_spaced(length: int, max_count: int) -> Ints:
    """Return up to `max_count` distinct indices below `length`, including the first and the last."""
    return np.linspace(0, length - 1, min(length, max_count)).round().astype(np.int64)


def _mask_non_finite(values: np.ndarray) -> Floats:
    return np.where(np.isfinite(values), values.astype(np.float64), np.nan)
