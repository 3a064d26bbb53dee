"""Locally weighted ensemble clustering (LWEA and LWGP; Huang, Wang and Lai, 2018)."""

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.coassociation.linkage import agglomerate_coassociation
from ensemble_cli.methods.diagnostics import compute_coassociation_submatrix
from ensemble_cli.methods.graph.cuts import compute_bipartite_cut
from ensemble_cli.methods.parameters import Linkage, PositiveFloat
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats, Ints, Labels


def _compute_lwca(ensemble: Ensemble, rows: Ints, *, theta: float) -> Floats:
    """Compute the locally weighted co-association matrix between the objects `rows`."""
    return compute_coassociation_submatrix(ensemble, rows, compute_eci(ensemble, theta))


@register_method("lwea", similarity=_compute_lwca)
def lwea(ensemble: Ensemble, k: int, *, theta: PositiveFloat = 0.4, linkage: Linkage = "average") -> Labels:
    """Locally weighted evidence accumulation: linkage on a co-association matrix with weighted clusters.

    The uncertainty U(C) of a base cluster is the entropy, in bits, of its split by each of the m base
    clusterings, summed. It gives the ensemble-driven cluster index (ECI) and the similarity of two objects::

        ECI(C)     = exp(-U(C) / (theta m))
        LWCA(i, j) = (sum of ECI(C) over the clusters C that contain both i and j) / m

    For m base clusterings, average linkage needs O(n m) memory. Single and complete linkage need memory
    quadratic in the number of microclusters.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        Number of consensus clusters.
    theta : float, default=0.4
        Scale of the uncertainty. A smaller value discounts uncertain clusters more.
    linkage : {"average", "single", "complete"}, default="average"
        Linkage criterion.

    Returns
    -------
    labels : ndarray of shape (n_objects,)
        The cluster of each object.

    References
    ----------
    Huang, Wang and Lai (2018), "Locally weighted ensemble clustering", IEEE Transactions on Cybernetics
    48(5), doi:10.1109/TCYB.2017.2702343.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="lwea").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    return agglomerate_coassociation(ensemble, k, compute_eci(ensemble, theta), linkage)


@register_method("lwgp")
def lwgp(ensemble: Ensemble, k: int, *, seed: int, theta: PositiveFloat = 0.4) -> ConsensusResult:
    """Locally weighted graph partitioning: a transfer cut of the graph of objects and base clusters.

    The edge between an object and a cluster C that contains it has the weight ECI(C), as defined for `lwea`.
    As in the authors' code, the columns of the embedding are not divided by √λ, and its rows are normalized.
    Memory is O(n m) for m base clusterings.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        Number of consensus clusters.
    seed : int
        Seed of the k-means on the spectral embedding.
    theta : float, default=0.4
        Scale of the uncertainty. A smaller value discounts uncertain clusters more.

    Returns
    -------
    result : ConsensusResult
        The labels. They are marked as unreliable if the graph has more than k connected components.

    References
    ----------
    Huang, Wang and Lai (2018), "Locally weighted ensemble clustering", IEEE Transactions on Cybernetics
    48(5), doi:10.1109/TCYB.2017.2702343.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="lwgp").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    return compute_bipartite_cut(ensemble, k, seed, compute_eci(ensemble, theta))


def compute_eci(ensemble: Ensemble, theta: float) -> Floats:
    """Compute the ensemble-driven cluster index exp(-U / (theta m)) of each base cluster. Shape (c,)."""
    return np.exp(-ensemble.cluster_entropy / (theta * ensemble.n_members))
