"""Resampling-based consensus clustering (Monti, Tamayo, Mesirov and Golub, 2003)."""

import numpy as np

from ensemble_cli.ensembles.ensemble import MISSING_LABEL, Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.ensembles.generation import generate_ensemble
from ensemble_cli.ensembles.generators import BaseClustering
from ensemble_cli.methods.coassociation.linkage import agglomerate_coassociation
from ensemble_cli.methods.parameters import PositiveFraction, PositiveInt
from ensemble_cli.methods.registry import register_method
from ensemble_cli.numerics.arrays import Labels
from ensemble_cli.numerics.kmeans import run_kmeans

# One matrix of float64.
_BYTES_PER_PAIR = 8


def generate_subsample_ensemble(
    features: Features, k: int, *, seed: int, resamples: PositiveInt = 100, fraction: PositiveFraction = 0.8
) -> Ensemble:
    """Run k-means with k clusters on random subsamples. Rows outside a subsample get a missing label."""
    n_rows = len(features)

    def cluster_subsample(features: Features, k: int, seed: int) -> BaseClustering:
        subsample_size = max(k, round(fraction * n_rows))
        rows = np.random.default_rng(seed).choice(n_rows, subsample_size, replace=False)
        labels = np.full(n_rows, MISSING_LABEL)
        labels[rows] = run_kmeans(features.values[rows], k, seed).labels
        return BaseClustering(labels)

    return generate_ensemble(
        features, size=resamples, generators={"kmeans": cluster_subsample}, cluster_range=(k, k), seed=seed
    )


@register_method(
    "monti",
    ensemble_generator=generate_subsample_ensemble,
    accepts_missing_labels=True,
    quadratic_bytes=_BYTES_PER_PAIR,
    on_microclusters=True,
)
def monti(ensemble: Ensemble, k: int) -> Labels:
    """Monti's consensus clustering: average linkage on the consensus matrix of k-means on subsamples.

    The similarity of objects i and j, which is 0 if no subsample contains both, is::

        M(i, j) = (subsamples that put i and j in one cluster) / (subsamples that contain both)

    Memory is quadratic in the number of microclusters.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings, which may have missing labels.
    k : int
        Number of consensus clusters.

    Returns
    -------
    labels : ndarray of shape (n_objects,)
        The cluster of each object.

    Notes
    -----
    Given features, the method generates its own ensemble: k-means with k clusters on `resamples` subsamples
    (default 100), each a `fraction` of the rows (default 0.8) drawn without replacement. Given base
    clusterings, it combines those.

    References
    ----------
    Monti, Tamayo, Mesirov and Golub (2003), "Consensus clustering", Machine Learning 52.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, None], [0, None, 0], [None, 0, 0], [1, 1, None], [1, None, 1], [None, 1, 1]]
    >>> consensus(labelings, k=2, method="monti").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    return agglomerate_coassociation(ensemble, k)
