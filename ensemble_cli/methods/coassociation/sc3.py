"""Single-cell consensus clustering (SC3; Kiselev et al., 2017)."""

import math

import numpy as np
from scipy.linalg import eigh

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.errors import MethodError
from ensemble_cli.methods.coassociation.cluster_similarity import compute_similarity_matrix
from ensemble_cli.methods.parameters import PositiveInt
from ensemble_cli.methods.registry import register_method
from ensemble_cli.numerics.arrays import Floats, Ints, Labels, compute_squared_norms, rescale_by_max_abs
from ensemble_cli.numerics.hartigan import run_hartigan
from ensemble_cli.numerics.kmeans import run_kmeans
from ensemble_cli.numerics.linkage import agglomerate
from ensemble_cli.numerics.memory import TooLargeError, require_memory
from ensemble_cli.numerics.neighbours import find_nearest_neighbours
from ensemble_cli.numerics.simd.sparse import compress_to_csr
from ensemble_cli.seeds import Stream, derive_seed
from ensemble_cli.text import format_count

# SC3's smallest number of eigenvectors, as a percentage of the rows.
_MIN_DIMENSION_PERCENT = 4
# SC3's largest number of eigenvectors, as a percentage of the rows.
_MAX_DIMENSION_PERCENT = 7
# SC3 draws this many of the dimensions in that range.
_MAX_DIMENSION_COUNT = 15
# SC3 clusters a random subsample of this size, and classifies the other rows.
_MAX_CLUSTERED_ROWS = 5_000
# The eigenvector of an eigenvalue below this fraction of the largest is mostly rounding error.
_MIN_RELATIVE_EIGENVALUE = 1e-10
# Correlation distances that are all below this are rounding error.
_MIN_CORRELATION_DISTANCE = 1e-10
# Empirical. The generator's peak memory per pair of clustered rows.
_GENERATOR_BYTES_PER_PAIR = 32
# One matrix of float64.
_CONSENSUS_BYTES_PER_PAIR = 8


def generate_sc3_ensemble(features: Features, k: int, *, seed: int, starts: PositiveInt = 50) -> Ensemble:
    """Run k-means with k clusters on the leading vectors of six bases, for up to 15 dimensions each."""
    _validate_rows(features.values)
    rng = np.random.default_rng(seed)
    # The random order keeps the input order from affecting Hartigan's method.
    rows = rng.permutation(len(features))[: max(k, _MAX_CLUSTERED_ROWS)]
    n_rows = len(rows)
    try:
        require_memory(_GENERATOR_BYTES_PER_PAIR * n_rows**2, f"the distance matrices of {n_rows:,} rows")
    except TooLargeError as error:
        error.add_prefix("sc3 cannot run on this input: ")
        raise
    dimensions = list_dimensions(n_rows)
    dimensions = sorted(rng.permutation(dimensions)[:_MAX_DIMENSION_COUNT].tolist())
    bases = [basis for basis in compute_bases(features.values[rows], dimensions[-1]) if basis.size]
    if not bases:  # all rows are identical
        return Ensemble(np.zeros((len(features), 1), np.int32), features=features, generator_names=["sc3"])
    embeddings = [basis[:, :dimension] for dimension in dimensions for basis in bases]
    members = [
        cluster_embedding(embedding, k, derive_seed(seed, Stream.BASE_CLUSTERING, index), starts)
        for index, embedding in enumerate(embeddings)
    ]
    sources: Ints = np.zeros(len(features), np.intp)
    if n_rows < len(features):
        sources = find_nearest_neighbours(features.values, features.values[rows], 1)[0][:, 0]
    sources[rows] = np.arange(n_rows)
    labels = np.array(members, np.int32).T[sources]
    return Ensemble(labels, features=features, generator_names=["sc3"] * len(members))


@register_method(
    "sc3",
    ensemble_generator=generate_sc3_ensemble,
    quadratic_bytes=_CONSENSUS_BYTES_PER_PAIR,
    on_microclusters=True,
)
def sc3(ensemble: Ensemble, k: int) -> Labels:
    """SC3: complete linkage on the Euclidean distances between the rows of the co-association matrix.

    Memory is quadratic in the numbers of microclusters and of base clusters.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        Number of consensus clusters.

    Returns
    -------
    labels : ndarray of shape (n_objects,)
        The cluster of each object.

    Notes
    -----
    Given features, the method generates its own ensemble, which is designed for many features such as
    log-transformed gene expression. The Euclidean, Pearson and Spearman distances between the objects each
    give two bases, by PCA and by the graph Laplacian. Each of up to 90 base clusterings is k-means with k
    clusters on the leading 0.04 n to 0.07 n vectors of a basis: the best of `starts` runs (default 50).

    That takes O(n³) time. Above 5,000 objects, a random 5,000 are clustered, and each other object gets the
    labels of the nearest of them, where the authors use a support vector machine. Their gene filter and their
    estimate of k are not included. Given base clusterings, the method combines those.

    References
    ----------
    Kiselev et al. (2017), "SC3: consensus clustering of single-cell RNA-seq data", Nature Methods,
    doi:10.1038/nmeth.4236.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="sc3").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    microclusters = ensemble.microclusters
    # The inner products of the rows of H Hᵀ are integers, so the distances are exact.
    similarity = compute_similarity_matrix(microclusters.incidence, ensemble.overlaps)
    half_norms = similarity.diagonal() / 2
    similarity -= half_norms
    similarity -= half_norms[:, None]
    return agglomerate(similarity, k, "complete", overwrite=True)[microclusters.assignment]


def list_dimensions(n_rows: int) -> list[int]:
    """List the numbers of eigenvectors from which SC3 draws."""
    smallest = max(1, _MIN_DIMENSION_PERCENT * n_rows // 100)
    return list(range(smallest, math.ceil(_MAX_DIMENSION_PERCENT * n_rows / 100) + 1))


def compute_bases(points: Floats, n_vectors: int) -> list[Floats]:
    """Return the PCA bases and then the Laplacian bases, each for Euclidean, Pearson and Spearman distances.

    A basis has up to `n_vectors` orthonormal columns, and none if its distances are all 0.
    """
    from scipy.stats import rankdata

    empty_basis: Floats = np.zeros((len(points), 0))
    pca_bases, laplacian_bases = [empty_basis] * 3, [empty_basis] * 3
    points = rescale_by_max_abs(points)
    if np.ptp(points, axis=0).any():
        distances = _compute_euclidean_distances(points)
        pca_bases[0] = _compute_pca_basis(distances, n_vectors)
        laplacian_bases[0] = _compute_laplacian_basis(distances, n_vectors)
    for index, values in enumerate([points, rankdata(points, axis=1)], start=1):
        profiles = values - values.mean(axis=1, keepdims=True)
        profiles /= np.linalg.norm(profiles, axis=1, keepdims=True)
        distances = 1 - profiles @ profiles.T
        if distances.max() > _MIN_CORRELATION_DISTANCE:
            pca_bases[index] = _compute_correlation_pca_basis(profiles, n_vectors)
            laplacian_bases[index] = _compute_laplacian_basis(distances, n_vectors)
    return pca_bases + laplacian_bases


def cluster_embedding(embedding: Floats, k: int, seed: int, starts: int) -> Labels:
    """Refine the best of `starts` runs of Lloyd's algorithm by Hartigan's method, which SC3 uses."""
    labels = run_kmeans(embedding, k, seed, n_init=starts).labels
    points = compress_to_csr(np.ascontiguousarray(embedding))
    return run_hartigan(points, np.arange(len(labels)), labels, k).labels


def _validate_rows(points: Floats) -> None:
    """Raise a MethodError if a row has no correlation with the others."""
    constant_rows = np.flatnonzero(np.ptp(points, axis=1) == 0)
    if points.shape[1] == 1:
        raise MethodError("sc3 needs at least 2 features to correlate the rows, got 1. Use another method.")
    if len(constant_rows):
        raise MethodError(
            f"sc3 cannot correlate row {constant_rows[0] + 1}, which has the same value in every feature "
            f"({format_count(len(constant_rows), 'such row')} in all). "
            "Remove those rows, change the scaling, or use another method."
        )


def _compute_euclidean_distances(points: Floats) -> Floats:
    """Return the square matrix of distances. Unlike a matrix product, SciPy gives duplicates exactly 0."""
    from scipy.spatial.distance import pdist, squareform

    return squareform(pdist(points))


def _compute_pca_basis(distances: Floats, n_vectors: int) -> Floats:
    """Return the leading right singular vectors of `distances` with standardized columns."""
    standardized = distances - distances.mean(axis=0)
    standardized /= np.linalg.norm(standardized, axis=0)
    return _compute_leading_eigenvectors(standardized.T @ standardized, n_vectors)


def _compute_correlation_pca_basis(profiles: Floats, n_vectors: int) -> Floats:
    """Do the same for the distances 1 - `profiles` `profiles`ᵀ, through a factor of their Gram matrix."""
    factor = profiles @ np.linalg.qr(profiles - profiles.mean(axis=0), mode="r").T
    factor /= np.sqrt(np.maximum(compute_squared_norms(factor), _MIN_CORRELATION_DISTANCE**2))[:, None]
    vectors, singular_values, _ = np.linalg.svd(factor, full_matrices=False)
    return _drop_null_vectors(singular_values[:n_vectors] ** 2, vectors[:, :n_vectors])


def _compute_laplacian_basis(distances: Floats, n_vectors: int) -> Floats:
    """Return the leading eigenvectors of the normalized exp(-`distances` / max), overwriting `distances`."""
    distances /= -distances.max()
    weights = np.exp(distances, out=distances)
    scale = weights.sum(axis=1) ** -0.5
    weights *= scale
    weights *= scale[:, None]
    return _compute_leading_eigenvectors(weights, n_vectors)


def _compute_leading_eigenvectors(matrix: Floats, n_vectors: int) -> Floats:
    """Return eigenvectors of a symmetric `matrix`, which is overwritten, by decreasing eigenvalue."""
    indices = len(matrix) - n_vectors, len(matrix) - 1
    eigenvalues, eigenvectors = eigh(matrix.T, subset_by_index=indices, overwrite_a=True, check_finite=False)
    return _drop_null_vectors(eigenvalues[::-1], eigenvectors[:, ::-1])


def _drop_null_vectors(eigenvalues: Floats, eigenvectors: Floats) -> Floats:
    """Drop the vectors that are rounding error, which k-means would weight like the others."""
    return eigenvectors[:, eigenvalues > _MIN_RELATIVE_EIGENVALUE * eigenvalues[0]]
