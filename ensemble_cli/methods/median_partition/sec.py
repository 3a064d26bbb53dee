"""Spectral ensemble clustering (SEC; Liu et al., 2015)."""

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.diagnostics import Diagnostics
from ensemble_cli.methods.median_partition.sec_kernels import (
    UNASSIGNED,
    WeightedKMeansResult,
    run_weighted_kmeans,
)
from ensemble_cli.methods.parameters import PositiveInt
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats, Labels


@register_method("sec")
def sec(ensemble: Ensemble, k: int, *, seed: int, starts: PositiveInt = 1) -> ConsensusResult:
    """Spectral ensemble clustering: the normalized cut of the co-association matrix, by weighted k-means.

    With h(i) the row of object i in the incidence matrix H, and ω(i) its row sum in H Hᵀ, Lloyd's algorithm
    minimizes::

        sum over the objects i of ω(i) ‖h(i) / ω(i) - centre of the cluster of i‖²

    The initial centres are k random objects, and the centre of an empty cluster is the origin, so fewer than
    k clusters can result. Both choices follow a third party's implementation, not the authors' code. For m
    base clusterings, an iteration takes O(n m k) time, and memory is O(n m).

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        Number of consensus clusters.
    seed : int
        Seed of the initializations.
    starts : int, default=1
        Number of initializations, of which the best is kept. One, as in the published results, gives a high
        variance. More make a stronger baseline.

    Returns
    -------
    result : ConsensusResult
        The labels.

    References
    ----------
    Liu, Liu, Wu, Tao and Fu (2015), "Spectral ensemble clustering", KDD.

    Liu, Wu, Liu, Tao and Fu (2017), "Spectral ensemble clustering via weighted k-means: theoretical and
    practical evidence", IEEE TKDE 29(5).

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="sec", starts=10).tolist()
    [0, 0, 0, 1, 1, 1]
    """
    rng = np.random.default_rng(seed)
    runs = (refine_labels(ensemble, _draw_initial_labels(ensemble, k, rng), k) for _ in range(starts))
    best_run = max(runs, key=lambda run: run.association)
    microclusters = ensemble.microclusters

    def compute_objectives() -> Floats:
        # The objective is Σ ω(i) ‖h(i) / ω(i)‖² minus the normalized association, and ‖h(i)‖² = m.
        total = ensemble.n_members * (microclusters.sizes / compute_degrees(ensemble)).sum()
        return total - best_run.association_history

    labels = best_run.labels[microclusters.assignment]
    return ConsensusResult(labels, diagnostics=Diagnostics(compute_objectives))


def compute_degrees(ensemble: Ensemble) -> Floats:
    """Compute ω, the row sum in H Hᵀ, for an object of each microcluster. Shape (Ñ,)."""
    return ensemble.microclusters.incidence @ ensemble.cluster_sizes


def refine_labels(ensemble: Ensemble, initial_labels: Labels, k: int) -> WeightedKMeansResult:
    """Run SEC's weighted k-means from `initial_labels` of the microclusters, which may be `UNASSIGNED`."""
    microclusters = ensemble.microclusters
    degrees = compute_degrees(ensemble)
    return run_weighted_kmeans(
        microclusters.cluster_ids, microclusters.sizes, degrees, initial_labels, ensemble.n_clusters, k
    )


def _draw_initial_labels(ensemble: Ensemble, k: int, rng: np.random.Generator) -> Labels:
    """Label the microclusters of k random objects 0 to k - 1, and leave the others unassigned."""
    microclusters = ensemble.microclusters
    drawn_microclusters = microclusters.assignment[rng.choice(ensemble.n_objects, k, replace=False)]
    labels = np.full(len(microclusters.sizes), UNASSIGNED)
    # Of several centres in one microcluster, the first would win every tie and the others stay empty.
    # Assigning in reverse order keeps the first.
    labels[drawn_microclusters[::-1]] = np.arange(k)[::-1]
    return labels
