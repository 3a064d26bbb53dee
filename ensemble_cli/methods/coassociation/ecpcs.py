"""Ensemble clustering by propagating cluster-wise similarities (ECPCS; Huang et al., 2021)."""

import numpy as np
from scipy.sparse import block_diag, coo_array, csr_array

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.coassociation.linkage import agglomerate_by_cluster_similarity
from ensemble_cli.methods.diagnostics import select_incidence
from ensemble_cli.methods.graph.cluster_graph import ClusterSimilarity, find_distinct_clusters
from ensemble_cli.methods.parameters import PositiveInt
from ensemble_cli.methods.registry import register_method
from ensemble_cli.numerics.arrays import Floats, Ints, Labels, normalize_rows
from ensemble_cli.numerics.eigen import compute_leading_eigenpairs
from ensemble_cli.numerics.graphs.trajectory import compute_trajectory_similarity
from ensemble_cli.numerics.simd.sparse import multiply_csr_dense

# As in the authors' code: the normalized cut treats similarities up to this value as 0.
_SIMILARITY_THRESHOLD = 1e-6
# As in the authors' code.
_MAX_DISCRETIZATION_ITERATIONS = 21
# The residual at which the eigensolver stops.
_EIGEN_TOLERANCE = 1e-10
# The same after random walks in single precision, whose rounding errors are far above `_EIGEN_TOLERANCE`.
_SINGLE_PRECISION_EIGEN_TOLERANCE = 1e-7
# Empirical. The minimum number of vectors that the eigensolver iterates on.
_MIN_BLOCK_SIZE = 24


def _compute_eca(ensemble: Ensemble, rows: Ints, *, t: int) -> Floats:
    """Compute the enhanced co-association matrix between the objects `rows`."""
    incidence = select_incidence(ensemble, rows)
    cluster_similarity = extract_member_blocks(ensemble, compute_propagated_similarity(ensemble, t))
    return (incidence @ cluster_similarity @ incidence.T).toarray() / ensemble.n_members


@register_method("ecpcs-hc", similarity=_compute_eca)
def ecpcs_hc(ensemble: Ensemble, k: int, *, t: PositiveInt = 20) -> Labels:
    """ECPCS-HC: average linkage on a co-association matrix enhanced by the similarity of base clusters.

    Z(a, b) is the cosine between the trajectories of random walks of `t` steps from the base clusters a and
    b, on the graph of their Jaccard indices. With C_p(i) the cluster of object i in base clustering p::

        ECA(i, j) = (sum over the m base clusterings p of Z(C_p(i), C_p(j))) / m

    Memory is O(n m + c²) for c base clusters.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        Number of consensus clusters.
    t : int, default=20
        Number of steps of the random walks.

    Returns
    -------
    labels : ndarray of shape (n_objects,)
        The cluster of each object.

    References
    ----------
    Huang, Wang, Peng, Lai and Kwoh (2021), "Enhanced ensemble clustering via fast propagation of
    cluster-wise similarities", IEEE Transactions on Systems, Man, and Cybernetics: Systems 51(1).

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="ecpcs-hc").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    similarity = compute_propagated_similarity(ensemble, t)
    return agglomerate_by_cluster_similarity(ensemble, k, extract_member_blocks(ensemble, similarity))


@register_method("ecpcs-mc")
def ecpcs_mc(ensemble: Ensemble, k: int, *, seed: int, t: PositiveInt = 20) -> Labels:
    """ECPCS-MC: a normalized cut of the base clusters into meta-clusters, which vote on each object.

    The graph is the similarity Z defined for `ecpcs-hc`. An object joins the meta-cluster in which the
    largest fraction of the base clusters contain it, so fewer than k clusters can result.

    As in the authors' code, the cut is Yu and Shi's, and a tied vote goes to the first meta-cluster, where
    the paper draws one at random. Memory is O(n m + c²) for m base clusterings with c clusters in all.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        Number of consensus clusters.
    seed : int
        Seed of the initial rotation in the discretization of the eigenvectors.
    t : int, default=20
        Number of steps of the random walks.

    Returns
    -------
    labels : ndarray of shape (n_objects,)
        The cluster of each object.

    References
    ----------
    Huang, Wang, Peng, Lai and Kwoh (2021), "Enhanced ensemble clustering via fast propagation of
    cluster-wise similarities", IEEE Transactions on Systems, Man, and Cybernetics: Systems 51(1).

    Yu and Shi (2003), "Multiclass spectral clustering", ICCV.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="ecpcs-mc").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    _, eigenvectors = compute_cut_eigenpairs(compute_propagated_similarity(ensemble, t), k)
    meta_labels = _discretize_embedding(normalize_rows(eigenvectors), seed)
    meta_indicators = np.eye(meta_labels.max() + 1)[meta_labels]
    meta_sizes = np.maximum(meta_indicators.sum(axis=0), 1)
    microclusters = ensemble.microclusters
    vote_fractions = multiply_csr_dense(microclusters.incidence, meta_indicators) / meta_sizes
    return vote_fractions.argmax(axis=1)[microclusters.assignment]


def compute_propagated_similarity(ensemble: Ensemble, t: int) -> ClusterSimilarity:
    """Compute Z, the (c, c) similarity of the base clusters' trajectories over `t` steps. It is cached."""

    def compute_similarity() -> ClusterSimilarity:
        distinct_indices, jaccard = find_distinct_clusters(ensemble)
        similarity = compute_trajectory_similarity(jaccard, t, multiplicities=np.bincount(distinct_indices))
        return ClusterSimilarity(similarity, distinct_indices)

    return ensemble.get_or_compute(("propagated similarity", t), compute_similarity)


def extract_member_blocks(ensemble: Ensemble, similarity: ClusterSimilarity) -> csr_array:
    """Return the block diagonal of `similarity`, with a block for the clusters of each base clustering."""
    blocks = [
        similarity.distinct_similarity[np.ix_(indices, indices)].astype(np.float64)
        for indices in np.split(similarity.distinct_indices, ensemble.offsets[1:-1])
    ]
    for block in blocks:
        np.fill_diagonal(block, 1)
    return block_diag([coo_array(block) for block in blocks], format="csr")


def compute_cut_eigenpairs(similarity: ClusterSimilarity, k: int) -> tuple[Floats, Floats]:
    """Compute the k leading eigenpairs of the regularized normalized cut in the authors' code.

    The matrix is D^(-1/2) (Z + I/2) D^(-1/2) with D = diag(1 + Z 1): each degree gains 1, but the diagonal
    only 1/2. The eigenvectors, of shape (c, k), are multiplied by D^(-1/2) and scaled to length √c.
    """
    entries = similarity.distinct_similarity
    n_clusters = similarity.shape[0]
    adjacency = ClusterSimilarity(
        np.multiply(entries, entries > _SIMILARITY_THRESHOLD, dtype=np.float64), similarity.distinct_indices
    )
    inverse_sqrt_degrees = (1 + adjacency @ np.ones((n_clusters, 1))) ** -0.5

    def multiply_block(block: Floats) -> Floats:
        scaled = inverse_sqrt_degrees * block
        return inverse_sqrt_degrees * (adjacency @ scaled + scaled / 2)

    tolerance = _SINGLE_PRECISION_EIGEN_TOLERANCE if entries.dtype == np.float32 else _EIGEN_TOLERANCE
    eigenvalues, eigenvectors = compute_leading_eigenpairs(
        multiply_block, n_clusters, k, tolerance, min_block_size=_MIN_BLOCK_SIZE
    )
    eigenvectors = eigenvectors * inverse_sqrt_degrees
    return eigenvalues, eigenvectors * (np.sqrt(n_clusters) / np.linalg.norm(eigenvectors, axis=0))


def _discretize_embedding(embedding: Floats, seed: int) -> Labels:
    """Label the unit rows of a spectral embedding by Yu and Shi's (2003) discretization.

    It alternates between assigning each row to its nearest axis and solving the orthogonal Procrustes
    problem for the rotation that brings the rows closest to their axes.
    """
    k = embedding.shape[1]
    rotation = _initialize_rotation(embedding, seed)
    previous_objective = 0.0
    for _ in range(_MAX_DISCRETIZATION_ITERATIONS):
        labels = (embedding @ rotation).argmax(axis=1)
        u, singular_values, vt = np.linalg.svd(np.eye(k)[labels].T @ embedding)
        objective = singular_values.sum()
        if objective == previous_objective:
            break
        rotation = vt.T @ u.T
        previous_objective = objective
    return labels


def _initialize_rotation(embedding: Floats, seed: int) -> Floats:
    """Return k nearly orthogonal rows of `embedding` as columns: a random one, then each next greedily."""
    n_rows, k = embedding.shape
    # Rounding gives the first and the last row half the probability, as in the authors' code.
    selected_rows = [round(np.random.default_rng(seed).random() * (n_rows - 1))]
    summed_cosines = np.zeros(n_rows)
    while len(selected_rows) < k:
        summed_cosines += np.abs(embedding @ embedding[selected_rows[-1]])
        selected_rows.append(int(summed_cosines.argmin()))
    return embedding[selected_rows].T
