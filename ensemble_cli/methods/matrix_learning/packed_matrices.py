"""Packed microcluster matrices that EC-CMS and SDGCA share between hyperparameter settings.

A symmetric matrix is one vector in the `PackedLayout` of the ensemble's microclusters. A general matrix has
two such *sides*, the second of which holds its transpose.
"""

import numpy as np
from scipy.sparse import diags_array

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.diagnostics import select_submatrix
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.graphs.grouped_laplacian import GroupedLaplacian, PackedLayout


def get_packed_layout(ensemble: Ensemble) -> PackedLayout:
    """Return the cached layout of the matrices between the microclusters of `ensemble`."""
    return ensemble.get_or_compute("packed layout", lambda: PackedLayout(ensemble.microclusters.sizes))


def select_packed_submatrix(ensemble: Ensemble, packed: Floats, rows: Ints) -> Floats:
    """Return the entries of a packed symmetric matrix between the objects `rows`."""
    layout = get_packed_layout(ensemble)
    indices = ensemble.microclusters.assignment[rows]
    submatrix = select_submatrix(layout.unpack(packed, packed), indices)
    np.fill_diagonal(submatrix, packed[layout.diagonal[indices]])
    return submatrix


def compute_weighted_coassociation(
    ensemble: Ensemble, cluster_weights: Floats, *, rescale: bool = False
) -> Floats:
    """Compute the packed matrix H diag(cluster_weights) Hᵀ / m, with its diagonal set to 1.

    With `rescale`, the matrix is divided by its largest entry before the diagonal is set.
    """
    layout = get_packed_layout(ensemble)
    incidence = ensemble.microclusters.incidence
    coassociation = layout.multiply_symmetric(incidence, incidence @ diags_array(cluster_weights))
    coassociation /= ensemble.n_members
    if rescale:
        coassociation /= coassociation.max()
    coassociation[layout.diagonal] = 1
    return coassociation


def find_confident_pairs(ensemble: Ensemble, threshold: float) -> np.ndarray:
    """Return the packed boolean mask of the pairs whose co-association is at least `threshold`."""
    possible_values = np.arange(ensemble.n_members + 1) / ensemble.n_members
    min_count = int(np.searchsorted(possible_values, threshold))
    return _get_cooccurrence_counts(ensemble) >= min_count


def get_confident_laplacian(ensemble: Ensemble, threshold: float) -> GroupedLaplacian:
    """Return the cached Laplacian of the co-association matrix without its entries below `threshold`."""

    def build_laplacian() -> GroupedLaplacian:
        layout = get_packed_layout(ensemble)
        graph = layout.to_sparse(
            _get_cooccurrence_counts(ensemble), find_confident_pairs(ensemble, threshold)
        )
        graph.data = graph.data / ensemble.n_members
        return GroupedLaplacian(graph, layout)

    return ensemble.get_or_compute(("confident laplacian", threshold), build_laplacian)


def _get_cooccurrence_counts(ensemble: Ensemble) -> np.ndarray:
    """Return the cached, packed matrix H Hᵀ, in the smallest integer type that holds m."""

    def count_cooccurrences() -> np.ndarray:
        layout = get_packed_layout(ensemble)
        incidence = ensemble.microclusters.incidence
        counts = layout.multiply_symmetric(incidence, incidence).astype(
            np.min_scalar_type(ensemble.n_members)
        )
        counts[layout.diagonal] = ensemble.n_members
        return counts

    return ensemble.get_or_compute("packed co-occurrence counts", count_cooccurrences)
