"""DTCR: deep temporal clustering representation."""

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.deep import EpochCount, cluster_representations, register_deep_method
from ensemble_cli.methods.parameters import NonNegativeFloat, PositiveFloat
from ensemble_cli.numerics.arrays import Labels


@register_deep_method("dtcr", version=2)
def dtcr(
    ensemble: Ensemble,
    k: int,
    *,
    seed: int,
    epochs: EpochCount = 300,
    learning_rate: PositiveFloat = 1e-4,
    kmeans_weight: NonNegativeFloat = 0.1,
) -> Labels:
    """k-means on the representations of a recurrent autoencoder that reads each row as a sequence.

    With Z the representations and F their k leading left singular vectors, the loss is::

        reconstruction error + real-or-fake cross-entropy + (λ / 2) (‖Z‖² − ‖FᵀZ‖²).

    The last term is the spectral relaxation of k-means. A fake row is a real one with up to a fifth of its
    values rearranged.

    Parameters
    ----------
    ensemble : Ensemble
        Only its features are used. The result depends on the order of the columns.
    k : int
        The number of clusters.
    seed : int
        The seed of the initial weights, the noise, the fake rows and k-means.
    epochs : int >= 0, default=300
        The number of full-batch steps of Adam. The last epoch's weights are used, never the best-scoring.
        With 0, the initial random weights are used.
    learning_rate : float > 0, default=1e-4
        Adam's learning rate.
    kmeans_weight : float >= 0, default=0.1
        λ.

    Returns
    -------
    labels : ndarray of shape (n_objects,)
        The partition.

    Notes
    -----
    The settings are those of the authors' code where it differs from their paper: dilations 1, 2 and 4, the
    learning rate, input noise and weight decay. That code shuffles the rows in each epoch without reordering
    F; we keep their order. With fewer than ten features, each fake row equals its real one.

    Time is O(epochs · n d) for d features. The method needs the extra ``deep``, and uses a CUDA GPU if there
    is one.

    References
    ----------
    Ma, Zheng, Li and Cottrell (2019), "Learning representations for time series clustering", NeurIPS.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from ensemble_cli import ConsensusClustering
    >>> model = ConsensusClustering(n_clusters=3, method="dtcr")
    >>> labels = model.fit_predict(load_wine().data)  # doctest: +SKIP
    """
    from ensemble_cli.methods.deep.dtcr.network import train_network

    assert ensemble.features is not None
    training = train_network(
        ensemble.features, k, seed, epochs=epochs, learning_rate=learning_rate, kmeans_weight=kmeans_weight
    )
    return cluster_representations(training, k, seed)
