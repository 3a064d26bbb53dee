"""k-means on the features: the single-clustering baseline for the ensemble methods."""

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.parameters import PositiveInt
from ensemble_cli.methods.registry import register_method
from ensemble_cli.numerics.arrays import Labels
from ensemble_cli.numerics.kmeans import run_kmeans


@register_method("kmeans", needs_features=True, uses_ensemble=False)
def kmeans(ensemble: Ensemble, k: int, *, seed: int, starts: PositiveInt = 10) -> Labels:
    """Cluster the features by k-means, ignoring the base clusterings.

    Lloyd's algorithm minimizes the within-cluster sum of squares from k-means++ initializations.
    An iteration takes O(n k d) time for d features, and memory is linear in n.

    Parameters
    ----------
    ensemble : Ensemble
        Only its features are used.
    k : int
        Number of consensus clusters.
    seed : int
        Seed of the initializations.
    starts : int, default=10
        Number of initializations. The one that ends with the lowest sum of squares is kept.

    Returns
    -------
    labels : ndarray of shape (n_objects,)
        The cluster of each object.

    References
    ----------
    Lloyd (1982); Arthur and Vassilvitskii (2007).

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> data = [[0.0], [0.1], [0.3], [5.0], [5.2], [5.3]]
    >>> consensus([[0], [1], [0], [1], [0], [1]], k=2, method="kmeans", data=data).tolist()
    [0, 0, 0, 1, 1, 1]
    """
    assert ensemble.feature_cache is not None
    return run_kmeans(ensemble.feature_cache.points, k, seed, n_init=starts).labels
