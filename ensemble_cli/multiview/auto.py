"""The registration of the default method, `auto`, for experiments and for given labelings."""

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.methods.coassociation.lwea import lwgp
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.multiview.classifier import LandmarkClassifier
from ensemble_cli.multiview.ensemble import MultiViewEnsemble
from ensemble_cli.multiview.subclusters import DEFAULT_MAX_DEPTH
from ensemble_cli.numerics.threads import use_serial_blas


def generate_auto_ensemble(features: Features, k: int, *, seed: int) -> Ensemble:
    """Return an ensemble whose only member is the multi-view consensus, extended to all rows."""
    multiview = MultiViewEnsemble(features.values, seed, k)
    with multiview.limit_threads():
        labels = multiview.reconsider_partition(k, DEFAULT_MAX_DEPTH).labels
        classifier = LandmarkClassifier.from_ensemble(multiview, [labels])
    with use_serial_blas():
        return Ensemble(classifier.predict(features.values).labels.T, features=features)


@register_method("auto", version=6, ensemble_generator=generate_auto_ensemble, accepts_missing_labels=True)
def auto(ensemble: Ensemble, k: int, *, seed: int) -> ConsensusResult:
    """LWEA of Louvain communities, Gaussian mixtures and k-means, in views selected from the features.

    This project's own method, with one setting for all data. Given features, it generates base clusterings
    of a subsample in several PCA views, combines them by LWEA, and labels all rows by their nearest
    prototypes. In up to three dimensions it uses ToMATo instead, if the density has k persistent modes.
    Time and memory are linear in the number of rows. Given labelings instead of features, it is LWGP.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings. Missing labels are allowed.
    k : int
        The number of clusters.
    seed : int
        The seed of the subsample, the base clusterings and LWGP's k-means.

    Returns
    -------
    ConsensusResult
        One label per row.

    References
    ----------
    Huang, Wang and Lai (2018), "Locally weighted ensemble clustering", doi:10.1109/TCYB.2017.2702343.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> consensus([[0, 0], [0, 0], [0, 1], [1, 2], [1, 2]], k=2, method="auto").tolist()
    [0, 0, 0, 1, 1]
    """
    return lwgp(ensemble, k, seed=seed)
