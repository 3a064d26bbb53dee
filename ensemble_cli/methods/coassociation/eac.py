"""Evidence accumulation clustering (EAC; Fred and Jain, 2005)."""

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.coassociation.linkage import agglomerate_coassociation
from ensemble_cli.methods.parameters import Linkage
from ensemble_cli.methods.registry import register_method
from ensemble_cli.numerics.arrays import Labels


@register_method("eac", accepts_missing_labels=True)
def eac(ensemble: Ensemble, k: int, *, linkage: Linkage = "average") -> Labels:
    """Evidence accumulation: agglomerative clustering of the co-association matrix.

    With m base clusterings, the similarity of objects i and j is::

        A(i, j) = (number of base clusterings that put i and j in one cluster) / m

    With missing labels, the divisor is the number of base clusterings that label both objects. The paper can
    choose k by the longest lifetime in the dendrogram; here k is given.

    Average linkage needs O(n m) memory. Single and complete linkage, and missing labels, need memory
    quadratic in the number of microclusters.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings, which may have missing labels.
    k : int
        Number of consensus clusters.
    linkage : {"average", "single", "complete"}, default="average"
        Linkage criterion.

    Returns
    -------
    labels : ndarray of shape (n_objects,)
        The cluster of each object.

    References
    ----------
    Fred and Jain (2005), "Combining multiple clusterings using evidence accumulation", IEEE TPAMI 27(6).

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="eac").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    return agglomerate_coassociation(ensemble, k, linkage=linkage)
