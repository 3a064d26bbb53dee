"""RTFN: robust temporal feature network."""

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.deep import EpochCount, cluster_representations, register_deep_method
from ensemble_cli.methods.parameters import PositiveFloat, PositiveFraction
from ensemble_cli.numerics.arrays import Labels


@register_deep_method(
    "rtfn",
    version=2,
    reconstruction="Built from the abstract and FREC's settings; the layers and the training are ours.",
)
def rtfn(
    ensemble: Ensemble,
    k: int,
    *,
    seed: int,
    epochs: EpochCount = 100,
    learning_rate: PositiveFloat = 0.01,
    decay: PositiveFraction = 0.1,
) -> Labels:
    """k-means on the representations of a convolutional and LSTM-attention autoencoder of the rows.

    Each row x is read as a sequence. Its representation z joins the time averages of a residual
    convolutional branch and of an LSTM-attention branch. For d features, Adam minimizes the mean over
    batches of up to 128 rows of::

        ‖decoder(z) − x‖² / d.

    Parameters
    ----------
    ensemble : Ensemble
        Only its features are used. The result depends on the order of the columns.
    k : int
        The number of clusters.
    seed : int
        The seed of the initial weights, the batches and k-means.
    epochs : int >= 0, default=100
        The number of passes over the rows. The last epoch's weights are used.
        With 0, the initial random weights are used.
    learning_rate : float > 0, default=0.01
        The initial learning rate.
    decay : float in (0, 1], default=0.1
        The learning rate is multiplied by 1 − `decay` after every ten epochs.

    Returns
    -------
    labels : ndarray of shape (n_objects,)
        The partition.

    Notes
    -----
    The two branches come from the abstract. The channel count, the first kernel size, the learning rate and
    its decay come from the FREC paper. The other layers, the decoder and the training are ours.

    Time is O(epochs · n d), and the attention adds a term in d². The method needs the extra
    ``deep``, and uses a CUDA GPU if there is one.

    References
    ----------
    Xiao, Xu, Xing, Luo, Dai and Zhan (2021), arXiv:2011.11829.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from ensemble_cli import ConsensusClustering
    >>> model = ConsensusClustering(n_clusters=3, method="rtfn")
    >>> labels = model.fit_predict(load_wine().data)  # doctest: +SKIP
    """
    from ensemble_cli.methods.deep.rtfn.network import train_network

    assert ensemble.features is not None
    training = train_network(ensemble.features, seed, epochs=epochs, learning_rate=learning_rate, decay=decay)
    return cluster_representations(training, k, seed)
