"""Two reconstructions of Berikov's consensus of fuzzy clusterings, from pairwise Hellinger distances."""

from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.linkage import agglomerate
from ensemble_cli.numerics.memory import require_memory

# Peak memory per pair of distinct rows: four float64 matrices.
_BYTES_PER_PAIR = 32
# Added to the variances, so that the inverse-variance weights are finite.
_VARIANCE_OFFSET = 0.01
# A variance below this is 0 but for rounding error.
_ZERO_VARIANCE_TOLERANCE = 1e-12

_register_variant = partial(register_method, quadratic_bytes=_BYTES_PER_PAIR, on_microclusters=True)


class _PairwiseDistances(NamedTuple):
    """The statistics of the Hellinger distances between the Ñ distinct rows of an ensemble."""

    variance: Floats  # Ñ × Ñ
    weighted_mean: Floats  # Ñ × Ñ
    assignment: Ints  # for each object, its distinct row
    sizes: Ints  # for each distinct row, its number of objects


@_register_variant(
    "berikov",
    reconstruction=(
        "Built from FCESQP's summary. Our reconstruction is unsound, and its scores say nothing about "
        "Berikov's own method."
    ),
)
def berikov(
    ensemble: Ensemble, k: int, *, variant: Literal["described", "weighted"] = "described"
) -> ConsensusResult:
    """Average linkage on the variance of each pair's Hellinger distance over the base clusterings.

    In a base clustering with memberships U, the Hellinger distance of objects i and j is::

        h(i, j) = √(1 − Σ_t √(U_it U_jt)).

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings, hard or fuzzy.
    k : int
        The number of clusters.
    variant : {"described", "weighted"}, default="described"
        "described" takes the variance of h as the distance. "weighted" is the method ``berikov-weighted``.

    Returns
    -------
    result : ConsensusResult
        The labels. Those of the variant "described" are flagged ``unsound``, or marked as unreliable if all
        variances are 0.

    Notes
    -----
    We had only the summary in the FCESQP paper, and chose the linkage. Our reconstruction is unsound: the
    variance is 0 both for a pair that is always in one cluster and for a pair that never is. Its scores say
    nothing about Berikov's own method.

    Memory is O(Ñ²) and time O(Ñ² c), for Ñ distinct rows of memberships and c base clusters.

    References
    ----------
    Berikov (2018), "A probabilistic model of fuzzy clustering ensemble", Pattern Recognition and Image
    Analysis 28(1).

    Examples
    --------
    >>> import warnings
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> with warnings.catch_warnings(action="ignore"):  # the flags are issued as warnings
    ...     consensus(labelings, k=2, method="berikov", variant="weighted").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    pairs = ensemble.get_or_compute("hellinger distances", lambda: _compute_pairwise_distances(ensemble))
    distances = pairs.variance if variant == "described" else pairs.weighted_mean
    labels = agglomerate(1 - distances, k, sizes=pairs.sizes, overwrite=True)[pairs.assignment]
    if variant == "weighted":
        return ConsensusResult(labels)
    if k < len(distances) and distances.max() < _ZERO_VARIANCE_TOLERANCE:
        reason = (
            "the Hellinger distance of every pair has variance 0 over the base clusterings. "
            "Use the method berikov-weighted."
        )
        return ConsensusResult(labels, unreliable_reason=reason)
    note = (
        "our reconstruction is unsound: it gives distance 0 both to pairs that always share a cluster and to "
        "pairs that never do. The method berikov-weighted distinguishes them."
    )
    return ConsensusResult(labels, flags={"unsound": note})


@_register_variant(
    "berikov-weighted", reconstruction="Our interpretation of FCESQP's summary: the variance sets a weight."
)
def berikov_weighted(ensemble: Ensemble, k: int) -> ConsensusResult:
    """Average linkage on the mean Hellinger distance, with inverse-variance weights on the generators.

    In the m_g base clusterings from generator g, the Hellinger distance of a pair of objects (see the method
    ``berikov``) has the mean μ_g and the variance s²_g. The distance of the pair is::

        D = Σ_g w_g μ_g / Σ_g w_g,   w_g = m_g / (s²_g + 0.01).

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings, hard or fuzzy. With one generator, D is the mean Hellinger distance.
    k : int
        The number of clusters.

    Returns
    -------
    result : ConsensusResult
        The labels.

    Notes
    -----
    This is our interpretation of the summary in the FCESQP paper. The weights and the linkage are ours.

    Memory is O(Ñ²) and time O(Ñ² c), for Ñ distinct rows of memberships and c base clusters.

    References
    ----------
    Berikov (2018), "A probabilistic model of fuzzy clustering ensemble", Pattern Recognition and Image
    Analysis 28(1).

    Examples
    --------
    >>> import warnings
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> with warnings.catch_warnings(action="ignore"):  # the flags are issued as warnings
    ...     consensus(labelings, k=2, method="berikov-weighted").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    return berikov(ensemble, k, variant="weighted")


def _compute_pairwise_distances(ensemble: Ensemble) -> _PairwiseDistances:
    """Group the objects with identical memberships, and compute the statistics between the groups."""
    microclusters = ensemble.microclusters
    representatives = microclusters.representatives
    assignment = microclusters.assignment
    sizes = microclusters.sizes
    fuzzy_members = [memberships for memberships in ensemble.fuzzy_memberships if memberships is not None]
    if fuzzy_members:
        # The objects of a microcluster can differ in their memberships, so rows are compared as bytes.
        rows = np.column_stack([microclusters.assignment, *fuzzy_members]).copy(order="C")
        _, representatives, assignment, sizes = np.unique(
            rows.view(f"V{rows[0].nbytes}").ravel(),
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        require_memory(_BYTES_PER_PAIR * len(sizes) ** 2, f"{len(sizes):,} × {len(sizes):,} matrices")
    memberships = [ensemble.memberships(member)[representatives] for member in range(ensemble.n_members)]
    generator_indices = np.unique(ensemble.generator_names, return_inverse=True)[1]
    return _PairwiseDistances(
        *compute_hellinger_statistics(memberships, generator_indices), assignment, sizes
    )


def compute_hellinger_statistics(memberships: list[Floats], groups: Ints) -> tuple[Floats, Floats]:
    """Compute the variance and the weighted mean of each pair's Hellinger distance, both n × n.

    `memberships` has an n × k_l matrix for each base clustering, and `groups` the index of its generator.
    The variance is over all base clusterings, and the weighted mean is D of `berikov_weighted`.
    """
    sqrt_memberships = np.sqrt(np.hstack(memberships).T, order="C")
    offsets = np.cumsum([0, *(matrix.shape[1] for matrix in memberships)])
    n = sqrt_memberships.shape[1]
    variance, weighted_mean = np.zeros((2, n, n))
    _fill_statistics(sqrt_memberships, offsets, groups, np.bincount(groups), variance, weighted_mean)
    return variance, weighted_mean


@jit
def _fill_statistics(
    sqrt_memberships: Floats,
    offsets: Ints,
    groups: Ints,
    group_sizes: Ints,
    variance: Floats,
    weighted_mean: Floats,
) -> None:
    """Fill the off-diagonal entries of `variance` and `weighted_mean` from the c × n `sqrt_memberships`."""
    n_members = len(groups)
    bhattacharyya = np.zeros(len(variance))  # the coefficient Σ_t √(U_it U_jt)
    for i in range(len(variance)):
        sums = np.zeros((len(group_sizes), i))
        squared_sums = np.zeros((len(group_sizes), i))
        for member in range(n_members):
            for cluster in range(offsets[member], offsets[member + 1]):
                sqrt_membership = sqrt_memberships[cluster, i]
                if sqrt_membership > 0:
                    for j in range(i):
                        bhattacharyya[j] += sqrt_membership * sqrt_memberships[cluster, j]
            group = groups[member]
            for j in range(i):
                squared_distance = max(0.0, 1.0 - bhattacharyya[j])
                sums[group, j] += np.sqrt(squared_distance)
                squared_sums[group, j] += squared_distance
                bhattacharyya[j] = 0.0
        for j in range(i):
            total = squared_total = weighted_total = weight_total = 0.0
            for group in range(len(group_sizes)):
                size = group_sizes[group]
                mean = sums[group, j] / size
                weight = size / (squared_sums[group, j] / size - mean**2 + _VARIANCE_OFFSET)
                weighted_total += weight * mean
                weight_total += weight
                total += sums[group, j]
                squared_total += squared_sums[group, j]
            variance[i, j] = variance[j, i] = max(0.0, squared_total / n_members - (total / n_members) ** 2)
            weighted_mean[i, j] = weighted_mean[j, i] = weighted_total / weight_total
