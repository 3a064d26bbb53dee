"""The hybrid bipartite graph formulation (HBGF; Fern and Brodley, 2004)."""

import numpy as np
from scipy.sparse import block_array

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.registry import register_method
from ensemble_cli.numerics.arrays import Labels
from ensemble_cli.numerics.graphs.balanced_cut import cut_graph


@register_method("hbgf", requires="pymetis")
def hbgf(ensemble: Ensemble, k: int, *, seed: int) -> Labels:
    """Hybrid bipartite graph formulation: a balanced cut (METIS) of the graph of objects and base clusters.

    An edge of weight 1 joins each object to each base cluster that contains it. Objects and base clusters
    count equally towards the balance, so the cut may split a large cluster, or leave a part without objects.
    A microcluster is one vertex, weighted by its size. Memory is O(n m) for m base clusterings.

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
    Fern and Brodley (2004), "Solving cluster ensemble problems by bipartite graph partitioning", ICML.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="hbgf").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    microclusters = ensemble.microclusters
    biadjacency = microclusters.incidence * microclusters.sizes[:, None]
    adjacency = block_array([[None, biadjacency], [biadjacency.T, None]], format="csr")
    vertex_weights = np.concatenate([microclusters.sizes, np.ones(ensemble.n_clusters, int)])
    return cut_graph(adjacency, vertex_weights, k, seed)[microclusters.assignment]
