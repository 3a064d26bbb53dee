"""K-means-based consensus clustering (KCC; Wu et al., 2015), also solved by CDKM (Nie et al., 2022)."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.errors import MethodError
from ensemble_cli.methods.diagnostics import Diagnostics
from ensemble_cli.methods.parameters import PositiveInt
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.numerics.groups import encode_one_hot
from ensemble_cli.numerics.hartigan import count_labels_by_row, run_hartigan
from ensemble_cli.numerics.memory import require_memory
from ensemble_cli.numerics.simd.sparse import multiply_csr_dense

Utility = Literal["uc", "uh"]

# The iteration limit of the authors' demo.
_MAX_ITERATIONS = 40
# The smallest decrease of the objective at which the authors' demo continues.
_TOLERANCE = 1e-5
# Added to a probability before its logarithm is taken, as in the authors' code.
_EPSILON = float(np.finfo(np.float64).eps)
# Distances are compared to this many decimals, so that rounding error does not break exact ties.
_DISTANCE_DECIMALS = 9
# Empirical. The peak memory per consensus cluster and row or base cluster.
_BYTES_PER_TABLE_ENTRY = 64


class KccRun(NamedTuple):
    """A local optimum of KCC's objective."""

    labels: Labels  # (Ñ,)
    objectives: Floats  # after each iteration


@register_method("kcc", accepts_missing_labels=True)
def kcc(
    ensemble: Ensemble,
    k: int,
    *,
    seed: int,
    utility: Utility = "uc",
    solver: Literal["lloyd", "cdkm"] = "lloyd",
    starts: PositiveInt = 10,
) -> ConsensusResult:
    """K-means-based consensus clustering: maximizes a utility by k-means on the rows of the incidence matrix.

    A centroid has a distribution v over the clusters of each base clustering. Its distance to an object is
    a sum over the base clusterings that label the object, with a the object's base cluster::

        utility="uc" (category utility):    1 - 2 v(a) + ‖v‖²
        utility="uh" (mutual information):  -log₂ v(a)

    The objective is the sum of the distances from the objects to their centroids. For m base clusterings, an
    iteration takes O(n m k) time, and memory is O(n (m + k)).

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings, which may have missing labels.
    k : int
        Number of consensus clusters.
    seed : int
        Seed of the initializations.
    utility : {"uc", "uh"}, default="uc"
        The utility function.
    solver : {"lloyd", "cdkm"}, default="lloyd"
        "lloyd" is the authors' solver, initialized by k random objects with distinct labels. "cdkm" is
        coordinate descent from random labels, which moves one object at a time. It needs ``utility="uc"``
        and no missing labels.
    starts : int, default=10
        Number of initializations, of which the best is kept.

    Returns
    -------
    result : ConsensusResult
        The labels.

    References
    ----------
    Wu, Liu, Xiong, Cao and Chen (2015), "K-means-based consensus clustering: a unified view", IEEE TKDE,
    doi:10.1109/TKDE.2014.2316512.

    Nie, Xue, Wu, Wang, Li and Li (2022), "Coordinate descent method for k-means", IEEE TPAMI 44(5).

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, None, 1], [1, 1, 1], [1, 1, 2], [None, 1, 2]]
    >>> consensus(labelings, k=2, method="kcc").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    if solver == "cdkm" and utility != "uc":
        raise MethodError(f"kcc: solver 'cdkm' needs utility 'uc', got {utility!r}. Use solver 'lloyd'.")
    if solver == "cdkm" and ensemble.has_missing_labels:
        raise MethodError("kcc: solver 'cdkm' does not accept missing labels. Use solver 'lloyd'.")
    require_table_memory(ensemble, k)
    rng = np.random.default_rng(seed)
    runs = (
        _run_random_cdkm(ensemble, k, rng) if solver == "cdkm" else run_random_kcc(ensemble, k, utility, rng)
        for _ in range(starts)
    )
    best_run = min(runs, key=lambda run: run.objectives[-1])
    labels = best_run.labels[ensemble.microclusters.assignment]
    return ConsensusResult(labels, diagnostics=Diagnostics(lambda: best_run.objectives))


def require_table_memory(ensemble: Ensemble, k: int) -> None:
    """Raise TooLargeError unless the tables with a column per consensus cluster fit in memory."""
    n_bytes = _BYTES_PER_TABLE_ENTRY * (ensemble.n_objects + ensemble.n_clusters) * k
    require_memory(n_bytes, f"{ensemble.n_objects:,} rows × {k:,} clusters")


def run_random_kcc(ensemble: Ensemble, k: int, utility: Utility, rng: np.random.Generator) -> KccRun:
    """Run `run_kcc` from random objects of min(k, Ñ) different microclusters."""
    sizes = ensemble.microclusters.sizes
    initial_rows = rng.choice(len(sizes), min(k, len(sizes)), replace=False, p=sizes / ensemble.n_objects)
    return run_kcc(ensemble, initial_rows, utility, rng)


def run_kcc(ensemble: Ensemble, initial_rows: Ints, utility: Utility, rng: np.random.Generator) -> KccRun:
    """Run Lloyd's algorithm with the microclusters `initial_rows` as the initial centroids."""
    microclusters = ensemble.microclusters
    incidence = microclusters.incidence
    cluster_members = encode_one_hot(ensemble.cluster_member, ensemble.n_members).T.tocsr()
    counts = incidence[initial_rows].toarray().T
    objectives: list[float] = []
    for _ in range(_MAX_ITERATIONS):
        centroids = _compute_centroids(ensemble, counts, multiply_csr_dense(cluster_members, counts), rng)
        if utility == "uc":
            squared_norms = multiply_csr_dense(cluster_members, centroids**2)
            costs = (1 + squared_norms)[ensemble.cluster_member] - 2 * centroids
        else:
            costs = -np.log2(centroids + _EPSILON)
        distances = multiply_csr_dense(incidence, costs)
        nearest = distances.round(_DISTANCE_DECIMALS).argmin(axis=1)
        objective = float(microclusters.sizes @ distances[np.arange(len(nearest)), nearest])
        if objectives and objectives[-1] - objective < _TOLERANCE:
            break
        labels = nearest
        objectives.append(objective)
        counts = compute_contingency(ensemble, labels, len(initial_rows))
        for empty_cluster in np.flatnonzero(np.bincount(labels, minlength=len(initial_rows)) == 0):
            counts[:, empty_cluster] = incidence[[rng.choice(microclusters.assignment)]].toarray()[0]
    return KccRun(labels, np.array(objectives))


def _compute_centroids(
    ensemble: Ensemble, counts: Floats, member_totals: Floats, rng: np.random.Generator
) -> Floats:
    """Normalize `counts` (c, k) by `member_totals` (m, k). Without counts, a random base cluster gets 1."""
    centroids = counts / np.maximum(member_totals, 1)[ensemble.cluster_member]
    if ensemble.has_missing_labels:
        has_clusters = np.diff(ensemble.offsets) > 0
        members, clusters = np.nonzero((member_totals == 0) & has_clusters[:, None])
        centroids[rng.integers(ensemble.offsets[members], ensemble.offsets[members + 1]), clusters] = 1
    return centroids


def compute_contingency(ensemble: Ensemble, microcluster_labels: Labels, k: int) -> Floats:
    """Count the objects in each base cluster and consensus cluster. Shape (c, k)."""
    microclusters = ensemble.microclusters
    indicators = np.zeros((len(microcluster_labels), k))
    indicators[np.arange(len(indicators)), microcluster_labels] = microclusters.sizes
    return multiply_csr_dense(get_transposed_incidence(ensemble), indicators)


def get_transposed_incidence(ensemble: Ensemble) -> csr_array:
    """Return the cached transpose of the microclusters' incidence matrix, of shape (c, Ñ)."""
    return ensemble.get_or_compute("transposed incidence", lambda: ensemble.microclusters.incidence.T.tocsr())


def _run_random_cdkm(ensemble: Ensemble, k: int, rng: np.random.Generator) -> KccRun:
    """Run `run_cdkm` in a random order of the objects, from random labels that leave no cluster empty."""
    initial_labels = np.concatenate([np.arange(k), rng.integers(k, size=ensemble.n_objects - k)])
    return run_cdkm(ensemble, rng.permutation(ensemble.microclusters.assignment), initial_labels, k)


def run_cdkm(ensemble: Ensemble, row_indices: Ints, initial_labels: Labels, k: int) -> KccRun:
    """Run coordinate descent on the objects in the order `row_indices`, which gives their microclusters."""
    result = run_hartigan(ensemble.microclusters.incidence, row_indices, initial_labels, k)
    labels = find_majority_labels(ensemble, row_indices, result.labels, k)
    return KccRun(labels, ensemble.n_objects * ensemble.n_members - result.objectives)


def find_majority_labels(ensemble: Ensemble, row_indices: Ints, labels: Labels, k: int) -> Labels:
    """Return the most frequent of `labels` in each microcluster. `row_indices` are those of the objects."""
    return count_labels_by_row(row_indices, labels, len(ensemble.microclusters.sizes), k).argmax(axis=1)
