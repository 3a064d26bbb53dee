"""The normalized cut of the co-association graph, and the transfer cut of the object-cluster graph."""

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats, Labels, normalize_rows
from ensemble_cli.numerics.eigen import compute_leading_eigenpairs
from ensemble_cli.numerics.graphs.bipartite import compute_right_singular_pairs, count_components
from ensemble_cli.numerics.graphs.transfer_cut import compute_transfer_cut
from ensemble_cli.numerics.kmeans import run_kmeans
from ensemble_cli.numerics.rows import replace_csr_data
from ensemble_cli.numerics.simd.sparse import multiply_csr_dense

# Initializations of the k-means on a spectral embedding: our reading of the FREC paper.
_KMEANS_N_INIT = 10


def compute_spectral_cut(
    ensemble: Ensemble, k: int, seed: int, cluster_weights: Floats | None = None
) -> ConsensusResult:
    """Cluster the spectral embedding by k-means. Its rows are normalized only if labels are missing."""
    embedding = compute_spectral_embedding(ensemble, k, cluster_weights)
    if ensemble.has_missing_labels:  # the norm of a row would reflect how many members label it
        embedding = normalize_rows(embedding)
    sizes = ensemble.microclusters.sizes
    labels = run_kmeans(embedding, k, seed, n_init=_KMEANS_N_INIT, sample_weight=sizes).labels
    return build_cut_result(ensemble, k, labels, cluster_weights)


def compute_spectral_embedding(ensemble: Ensemble, k: int, cluster_weights: Floats | None = None) -> Floats:
    """Compute the k leading eigenvectors of D^(-1/2) A D^(-1/2), with one row per microcluster: (Ñ, k).

    A is H diag(cluster_weights) Hᵀ / m with its diagonal set to 1, and is never formed. D holds its row sums.
    """
    if cluster_weights is None:
        return _compute_unweighted_embedding(ensemble, k)
    return _compute_weighted_embedding(ensemble, k, cluster_weights / ensemble.n_members)


def _compute_unweighted_embedding(ensemble: Ensemble, k: int) -> Floats:
    """Solve the (c, c) eigenproblem of the clusters. It is equivalent, as A has a unit diagonal already."""
    microclusters = ensemble.microclusters
    incidence = microclusters.incidence
    degrees = incidence @ ensemble.cluster_sizes
    eigenvalues, right_vectors = compute_right_singular_pairs(
        [incidence], [microclusters.sizes / degrees], np.ones(ensemble.n_clusters), k
    )
    return multiply_csr_dense(incidence, right_vectors / np.sqrt(eigenvalues)) / np.sqrt(degrees)[:, None]


def _compute_weighted_embedding(ensemble: Ensemble, k: int, weights: Floats) -> Floats:
    """Solve the (Ñ, Ñ) eigenproblem, applying A as H diag(weights) Hᵀ plus a diagonal correction."""
    microclusters = ensemble.microclusters
    incidence = microclusters.incidence
    diagonal_correction = np.maximum(1 - incidence @ weights, 0)
    degrees = incidence @ (weights * ensemble.cluster_sizes) + diagonal_correction
    normalized_correction = (diagonal_correction / degrees)[:, None]
    row_scales = np.sqrt(microclusters.sizes / degrees)
    factor = replace_csr_data(incidence, np.repeat(row_scales, np.diff(incidence.indptr)))
    factor_transpose = factor.T

    def multiply_block(block: Floats) -> Floats:
        product = multiply_csr_dense(factor, weights[:, None] * (factor_transpose @ block))
        product += normalized_correction * block
        return product

    _, eigenvectors = compute_leading_eigenpairs(multiply_block, len(degrees), k)
    return eigenvectors / np.sqrt(microclusters.sizes)[:, None]


def compute_bipartite_cut(
    ensemble: Ensemble, k: int, seed: int, cluster_weights: Floats | None = None
) -> ConsensusResult:
    """Partition the graph of objects and base clusters by the transfer cut (Li, Wu and Chang, 2012)."""
    biadjacency = build_biadjacency(ensemble, cluster_weights)
    labels = compute_transfer_cut(biadjacency, k, seed, sizes=ensemble.microclusters.sizes)
    return build_cut_result(ensemble, k, labels, cluster_weights)


def build_biadjacency(ensemble: Ensemble, cluster_weights: Floats | None = None) -> csr_array:
    """Build H diag(cluster_weights), with one row per microcluster: (Ñ, c)."""
    incidence = ensemble.microclusters.incidence
    if cluster_weights is None:
        return incidence
    return replace_csr_data(incidence, cluster_weights[incidence.indices])


def build_cut_result(
    ensemble: Ensemble, k: int, microcluster_labels: Labels, cluster_weights: Floats | None = None
) -> ConsensusResult:
    """Expand a cut to the objects. It is unreliable if the graph has more than k connected components."""
    microclusters = ensemble.microclusters
    has_weight = np.ones(ensemble.n_clusters, bool) if cluster_weights is None else cluster_weights > 0
    n_components = count_components(microclusters.incidence, has_weight, microclusters.sizes)
    unreliable_reason = None
    if n_components > k:
        unreliable_reason = (
            f"the graph of the base clusterings has {n_components} connected components, more than k = {k}, "
            "so their grouping is arbitrary. Increase k, or add base clusterings with fewer clusters."
        )
    return ConsensusResult(microcluster_labels[microclusters.assignment], unreliable_reason=unreliable_reason)
