"""FREC: fuzzy-rough induced spectral ensemble clustering. Equation numbers are those of the paper."""

from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.diagnostics import Diagnostics, compute_coassociation_submatrix
from ensemble_cli.methods.fuzzy.frec.fuzzy_rough import LowerApproximations, standardize_features
from ensemble_cli.methods.graph.cuts import compute_spectral_cut
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats, Ints

# Exact reliabilities take up to quadratic time, so `reliabilities="auto"` samples above this size.
MAX_EXACT_OBJECTS = 200_000
# The precision of every sampled reliability.
MAX_STANDARD_ERROR = 0.01
# The first sample of each cluster, whose variance determines the next sample size.
_PILOT_SAMPLE_SIZE = 64
# Sample sizes aim below the maximum, because the variance is itself an estimate.
_TARGET_STANDARD_ERROR = 0.9 * MAX_STANDARD_ERROR
# A reliability below this is 0 but for rounding error, and must not connect the graph.
_ZERO_RELIABILITY_TOLERANCE = 1e-12
# Empirical. With a larger fraction of zero reliabilities, the labels are marked as unreliable.
_MAX_ZERO_FRACTION = 0.5


class DegreeEstimate(NamedTuple):
    """Unacceptable degrees that were estimated from a sample of the objects."""

    degrees: Floats  # γ for each base cluster
    n_sampled_objects: int
    max_standard_error: float


@register_method("frec", needs_features=True, min_members=2)
def frec(
    ensemble: Ensemble,
    k: int,
    *,
    seed: int,
    t_norm: Literal["lukasiewicz", "product", "minimum"] = "lukasiewicz",
    similarity: Literal["gaussian", "triangular"] = "gaussian",
    scope: Literal["all", "cluster"] = "all",
    reliabilities: Literal["auto", "exact", "sampled"] = "auto",
) -> ConsensusResult:
    """Spectral clustering of a co-association matrix that is weighted by fuzzy-rough cluster reliability.

    Let R(x, y) be the t-norm of the similarities of objects x and y in each feature. For a base cluster C
    and the m base clusterings l, Algorithms 1 to 4 compute::

        lower_l(x) = 1 − max R(x, y) over the y outside x's cluster in l            (Eq. 12)
        γ_l(C)     = mean of lower_l(x) over x in C if l splits C, and 0 if not     (Eq. 14)
        γ(C)       = Σ_l γ_l(C) / (m − 1), the unacceptable degree                  (Eq. 15)
        μ(C)       = 1 − γ(C), the reliability                                      (Eq. 20)
        Ã(i, j)    = Σ μ(C) / m over the C that contain i and j, and Ã(i, i) = 1    (Eq. 23 and 24)

    The labels come from k-means on the eigenvectors of the normalized Laplacian of Ã.

    Parameters
    ----------
    ensemble : Ensemble
        At least two base clusterings, and the features.
    k : int
        The number of clusters.
    seed : int
        The seed of k-means, and of the sample of objects.
    t_norm : {"lukasiewicz", "product", "minimum"}, default="lukasiewicz"
        The t-norm over the features (Eq. 8). The paper's experiments use Łukasiewicz's, and its worked
        example uses the product.
    similarity : {"gaussian", "triangular"}, default="gaussian"
        The similarity in one feature: `exp(−δ² / 2)` (Eq. 9) or `max(0, 1 − |δ|)` (Eq. 10), for a difference
        of δ sample standard deviations.
    scope : {"all", "cluster"}, default="all"
        The range of y in Eq. 12: all objects, as the equation is printed, or only those of C, which
        reproduces the paper's Table 3. "cluster" is always exact.
    reliabilities : {"auto", "exact", "sampled"}, default="auto"
        Whether Eq. 14 averages over all objects or over a sample, to a standard error below 0.01. "auto"
        samples above 200,000 objects. Sampling is our addition.

    Returns
    -------
    result : ConsensusResult
        The labels, flagged ``sampled`` if the reliabilities are estimates. They are marked as unreliable if
        zero reliabilities are the majority or disconnect the graph, as happens with many features.

    Notes
    -----
    Ã is never formed, so memory is linear in the number of objects. Exact reliabilities take up to quadratic
    time.

    References
    ----------
    Yue, Deng, Qu, Cui and Liu (2023), "Fuzzy-Rough induced spectral ensemble clustering", Journal of
    Intelligent & Fuzzy Systems, pp. 1757–1774, doi:10.3233/JIFS-223897.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> X = [[0.0], [0.2], [0.9], [2.1], [2.8], [3.0]]
    >>> consensus(labelings, k=2, method="frec", data=X).tolist()
    [0, 0, 0, 1, 1, 1]
    """
    cluster_weights, flags = compute_reliabilities(
        ensemble, seed=seed, t_norm=t_norm, similarity=similarity, scope=scope, reliabilities=reliabilities
    )
    result = compute_spectral_cut(ensemble, k, seed, cluster_weights)
    zero_fraction = np.mean(cluster_weights == 0)
    if zero_fraction > _MAX_ZERO_FRACTION or (result.unreliable_reason and zero_fraction > 0):
        reason = (
            f"{zero_fraction:.0%} of the base clusters have reliability 0, so FREC's co-association graph is "
            "degenerate. This happens with many features, where almost all fuzzy similarities are 0. Use the "
            "method spectral or auto, more base clusterings, or fewer features."
        )
        result = replace(result, unreliable_reason=reason)
    diagnostics = Diagnostics(compute_similarity=partial(_compute_similarity, ensemble, cluster_weights))
    return replace(result, flags=flags, diagnostics=diagnostics)


def _compute_similarity(ensemble: Ensemble, cluster_weights: Floats, rows: Ints) -> Floats:
    """Compute Ã of Eq. 23 and 24 between the objects `rows`."""
    similarity = compute_coassociation_submatrix(ensemble, rows, cluster_weights)
    np.fill_diagonal(similarity, 1)
    return similarity


def compute_reliabilities(
    ensemble: Ensemble, *, seed: int, t_norm: str, similarity: str, scope: str, reliabilities: str
) -> tuple[Floats, dict[str, str]]:
    """Compute μ = 1 − γ of Eq. 20 for each base cluster, and the flags of the result."""
    flags = {}
    if scope == "cluster":
        degrees = compute_within_cluster_degrees(ensemble, t_norm, similarity)
    elif reliabilities == "sampled" or (reliabilities == "auto" and ensemble.n_objects > MAX_EXACT_OBJECTS):
        estimate = estimate_unacceptable_degrees(ensemble, t_norm, similarity, seed)
        degrees = estimate.degrees
        flags["sampled"] = (
            f"reliabilities were estimated from {estimate.n_sampled_objects:,} rows "
            f"(standard error at most {estimate.max_standard_error:.4f})."
        )
    else:
        degrees = compute_unacceptable_degrees(ensemble, t_norm, similarity)
    cluster_weights = 1 - degrees
    cluster_weights[cluster_weights < _ZERO_RELIABILITY_TOLERANCE] = 0
    return cluster_weights, flags


def compute_unacceptable_degrees(ensemble: Ensemble, t_norm: str, similarity: str) -> Floats:
    """Compute γ of Eq. 15 for each base cluster."""
    order = _sort_objects_by_labels(ensemble)
    lower = _build_approximations(ensemble, order, t_norm, similarity).compute_memberships(
        np.arange(len(order))
    )
    cluster_sums = ensemble.incidence[order].T @ lower
    return (cluster_sums * _compute_split_weights(ensemble)).sum(axis=1) / ensemble.cluster_sizes


def compute_within_cluster_degrees(ensemble: Ensemble, t_norm: str, similarity: str) -> Floats:
    """Compute γ for each base cluster, with Eq. 12 restricted to that cluster's objects as in Table 3."""
    order = _sort_objects_by_labels(ensemble)
    split_weights = _compute_split_weights(ensemble)
    degrees = np.zeros(ensemble.n_clusters)
    for cluster in np.flatnonzero(split_weights.any(axis=1)):
        rows = order[ensemble.cluster_ids[order, ensemble.cluster_member[cluster]] == cluster]
        approximations = _build_approximations(ensemble, rows, t_norm, similarity)
        lower = approximations.compute_memberships(np.arange(len(rows)))
        degrees[cluster] = lower.mean(axis=0) @ split_weights[cluster]
    return degrees


def estimate_unacceptable_degrees(
    ensemble: Ensemble, t_norm: str, similarity: str, seed: int
) -> DegreeEstimate:
    """Estimate γ by sampling each base cluster until its standard error is below `MAX_STANDARD_ERROR`.

    All clusters take their objects from one random permutation, which maximizes the overlap of the samples.
    """
    order = _sort_objects_by_labels(ensemble)
    split_weights = _compute_split_weights(ensemble)
    cluster_sizes = ensemble.cluster_sizes
    approximations = _build_approximations(ensemble, order, t_norm, similarity)
    permutation = np.random.default_rng(seed).permutation(len(order))
    permuted_incidence = ensemble.incidence[order[permutation]].tocsc()
    lower = np.empty((len(order), ensemble.n_members))
    is_computed = np.zeros(len(order), bool)
    sample_sizes = np.minimum(_PILOT_SAMPLE_SIZE, cluster_sizes)
    while True:
        samples = [
            permutation[permuted_incidence.indices[start : start + size]]
            for start, size in zip(permuted_incidence.indptr[:-1], sample_sizes, strict=True)
        ]
        sampled_rows = np.unique(np.concatenate(samples))
        new_rows = sampled_rows[~is_computed[sampled_rows]]
        if len(new_rows):
            lower[new_rows] = approximations.compute_memberships(new_rows)
            is_computed[new_rows] = True
        terms = [lower[sample] @ weights for sample, weights in zip(samples, split_weights, strict=True)]
        variances = np.array([values.var(ddof=1) if len(values) > 1 else 0.0 for values in terms])
        # The last factor is the finite population correction.
        standard_errors = np.sqrt(variances / sample_sizes * (1 - sample_sizes / cluster_sizes))
        if standard_errors.max() < MAX_STANDARD_ERROR:
            degrees = np.array([values.mean() for values in terms])
            return DegreeEstimate(degrees, int(is_computed.sum()), float(standard_errors.max()))
        required_sizes = np.ceil(variances / _TARGET_STANDARD_ERROR**2).astype(np.int64)
        sample_sizes = np.minimum(np.maximum(sample_sizes, required_sizes), cluster_sizes)


def _compute_split_weights(ensemble: Ensemble) -> Floats:
    """Compute the c × m weights of Eq. 14 and 15: 1 / (m − 1) where a member splits a cluster, else 0."""
    return (ensemble.split_entropy > 0) / (ensemble.n_members - 1)


def _sort_objects_by_labels(ensemble: Ensemble) -> Ints:
    """Return the lexicographic order of the objects, coarsest member first, which keeps neighbours close."""
    members_by_cluster_count = np.argsort(np.diff(ensemble.offsets), kind="stable")
    return np.lexsort(ensemble.labels.T[members_by_cluster_count[::-1]])


def _build_approximations(
    ensemble: Ensemble, rows: Ints, t_norm: str, similarity: str
) -> LowerApproximations:
    """Build the lower approximations over the objects `rows`, in that order."""
    features = ensemble.feature_cache
    assert features is not None
    points = features.get_or_compute("sample z-scores", lambda: standardize_features(features.values))
    return LowerApproximations(points[rows], ensemble.labels[rows], t_norm, similarity)
