"""CSPA, HGPA and MCLA (Strehl and Ghosh, 2002). All three cut a graph into parts of nearly equal size."""

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.registry import register_method
from ensemble_cli.numerics.arrays import Floats, Labels
from ensemble_cli.numerics.graphs.balanced_cut import cut_graph, cut_hypergraph
from ensemble_cli.numerics.memory import require_memory

# Covers our copy of the graph and the coarsened copies that METIS makes.
_BYTES_PER_EDGE = 80
# METIS needs integer edge weights, so a Jaccard index keeps three decimals.
_JACCARD_SCALE = 1000


@register_method("cspa", requires="pymetis", quadratic_bytes=_BYTES_PER_EDGE, on_microclusters=True)
def cspa(ensemble: Ensemble, k: int, *, seed: int) -> Labels:
    """Cluster-based similarity partitioning: a balanced cut (METIS) of the co-association graph.

    The edge between two objects is weighted by the number of base clusterings that put them in one cluster.
    The parts have nearly equal size, so the cut may split a large cluster and join small ones. A microcluster
    is one vertex, weighted by its size. Memory is quadratic in the number of microclusters.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        Number of consensus clusters.
    seed : int
        Seed of METIS.

    Returns
    -------
    labels : ndarray of shape (n_objects,)
        The cluster of each object.

    References
    ----------
    Strehl and Ghosh (2002), "Cluster ensembles – a knowledge reuse framework for combining multiple
    partitions", Journal of Machine Learning Research 3, doi:10.1162/153244303321897735.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="cspa").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    microclusters = ensemble.microclusters
    counts = ensemble.compute_microcluster_coassociation() * ensemble.n_members
    graph = _build_metis_graph(counts * np.outer(microclusters.sizes, microclusters.sizes))
    return cut_graph(graph, microclusters.sizes, k, seed)[microclusters.assignment]


@register_method("hgpa", requires="mtkahypar")
def hgpa(ensemble: Ensemble, k: int, *, seed: int) -> Labels:
    """Hypergraph partitioning: a balanced cut (Mt-KaHyPar) of the objects, with base clusters as hyperedges.

    The cut minimizes the connectivity objective, with an imbalance of at most 3%::

        sum over the base clusters C of (number of parts that C intersects - 1)

    The parts have nearly equal size, so the cut may split a large cluster and join small ones. A microcluster
    is one vertex, weighted by its size. Memory is O(n m) for m base clusterings.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        Number of consensus clusters.
    seed : int
        Seed of the partitioner.

    Returns
    -------
    labels : ndarray of shape (n_objects,)
        The cluster of each object.

    References
    ----------
    Strehl and Ghosh (2002), "Cluster ensembles – a knowledge reuse framework for combining multiple
    partitions", Journal of Machine Learning Research 3, doi:10.1162/153244303321897735.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="hgpa").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    microclusters = ensemble.microclusters
    if k > len(microclusters.sizes):  # only for a fuzzy ensemble: `Method.run` handles a hard one
        return microclusters.assignment
    return cut_hypergraph(microclusters.incidence, microclusters.sizes, k, seed)[microclusters.assignment]


@register_method("mcla", requires="pymetis")
def mcla(ensemble: Ensemble, k: int, *, seed: int) -> Labels:
    """Meta-clustering: a balanced cut (METIS) of the base clusters into meta-clusters, which then vote.

    The edge between two base clusters is weighted by their Jaccard index, rounded to three decimals. An
    object joins the meta-cluster in which the largest fraction of the base clusters contain it, so fewer than
    k clusters can result. Memory is quadratic in the number of base clusters.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        Number of consensus clusters.
    seed : int
        Seed of METIS and of the random choice between tied meta-clusters.

    Returns
    -------
    labels : ndarray of shape (n_objects,)
        The cluster of each object.

    References
    ----------
    Strehl and Ghosh (2002), "Cluster ensembles – a knowledge reuse framework for combining multiple
    partitions", Journal of Machine Learning Research 3, doi:10.1162/153244303321897735.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="mcla").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    n_clusters = ensemble.n_clusters
    require_memory(_BYTES_PER_EDGE * n_clusters**2, f"a graph of {n_clusters:,} base clusters")
    graph = _build_metis_graph(_JACCARD_SCALE * ensemble.jaccard)
    meta_indicators = np.eye(k)[cut_graph(graph, np.ones(n_clusters, int), k, seed)]
    microclusters = ensemble.microclusters
    vote_fractions = microclusters.incidence @ meta_indicators / np.maximum(meta_indicators.sum(axis=0), 1)
    is_maximum = vote_fractions == vote_fractions.max(axis=1, keepdims=True)
    tie_breakers = 1 + np.random.default_rng(seed).random(vote_fractions.shape)
    return np.where(is_maximum, tie_breakers, 0).argmax(axis=1)[microclusters.assignment]


def _build_metis_graph(weights: Floats) -> csr_array:
    """Round `weights` to integers and remove the self-loops, as METIS requires. `weights` is overwritten."""
    np.fill_diagonal(weights, 0)
    return csr_array(np.rint(weights, out=weights))
