"""Agglomerative clustering of a weighted co-association matrix, for EAC, WEAC, LWEA, ECPCS-HC and Monti."""

import numpy as np
from scipy.sparse import csr_array, diags_array

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.numerics.factor_linkage import compute_factored_linkage
from ensemble_cli.numerics.linkage import compute_linkage, cut_tree

# Empirical. With more microclusters, average linkage works on the factors of the matrix and never forms it.
_MAX_DENSE_MICROCLUSTERS = 3_000
# Rows normalized at a time, so that no second Ñ × Ñ matrix is allocated.
_CHUNK_ROWS = 512


def agglomerate_coassociation(
    ensemble: Ensemble, k: int, cluster_weights: Floats | None = None, linkage: str = "average"
) -> Labels:
    """Cluster the objects by `linkage` on the similarity H diag(cluster_weights) Hᵀ / m.

    The agglomeration starts from the microclusters, weighted by their sizes. Average linkage needs linear
    memory. Single and complete linkage, and missing labels, need the Ñ × Ñ matrix. The dendrogram is cached,
    so another k costs only a cut.
    """
    weights = np.ones(ensemble.n_clusters) if cluster_weights is None else cluster_weights
    dendrogram = ensemble.get_or_compute(
        ("dendrogram", linkage, weights.tobytes()), lambda: _compute_dendrogram(ensemble, weights, linkage)
    )
    return cut_tree(*dendrogram, k)[ensemble.microclusters.assignment]


def agglomerate_by_cluster_similarity(ensemble: Ensemble, k: int, cluster_similarity: csr_array) -> Labels:
    """Cluster the objects by average linkage on H W Hᵀ, without forming that matrix.

    W is `cluster_similarity`, of shape (c, c). It must be symmetric and non-negative.
    """
    dendrogram = _compute_factored_dendrogram(ensemble, cluster_similarity)
    return cut_tree(*dendrogram, k)[ensemble.microclusters.assignment]


def _compute_dendrogram(ensemble: Ensemble, cluster_weights: Floats, linkage: str) -> tuple[Ints, Floats]:
    """Return the merges of the microclusters by `linkage` on H diag(cluster_weights) Hᵀ / m."""
    sizes = ensemble.microclusters.sizes
    if linkage == "average" and len(sizes) > _MAX_DENSE_MICROCLUSTERS and not ensemble.has_missing_labels:
        return _compute_factored_dendrogram(ensemble, diags_array(cluster_weights, format="csr"))
    similarity = ensemble.compute_microcluster_coassociation(cluster_weights)
    if ensemble.has_missing_labels:
        _normalize_by_shared_members(ensemble, similarity)
    return compute_linkage(similarity, linkage, sizes, overwrite=True)


def _compute_factored_dendrogram(ensemble: Ensemble, cluster_similarity: csr_array) -> tuple[Ints, Floats]:
    """Return the merges of the microclusters by average linkage on H W Hᵀ, for W = `cluster_similarity`."""
    microclusters = ensemble.microclusters
    return compute_factored_linkage(
        microclusters.cluster_ids, ensemble.offsets, cluster_similarity, microclusters.sizes
    )


def _normalize_by_shared_members(ensemble: Ensemble, similarity: Floats) -> None:
    """Replace, in place, each entry's divisor m by the number of members that label both microclusters."""
    is_labelled = (ensemble.microclusters.cluster_ids >= 0).astype(np.float32)
    for start in range(0, len(is_labelled), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        n_shared_members = np.maximum(is_labelled[rows] @ is_labelled.T, 1).astype(np.float64)
        similarity[rows] *= ensemble.n_members / n_shared_members
