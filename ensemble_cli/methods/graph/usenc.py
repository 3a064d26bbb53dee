"""Ultra-scalable ensemble clustering (U-SENC; Huang et al., 2020)."""

from functools import partial

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.ensembles.generation import generate_ensemble
from ensemble_cli.ensembles.generators import generate_uspec_member
from ensemble_cli.methods.graph.cuts import compute_bipartite_cut
from ensemble_cli.methods.parameters import PositiveInt
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult

# The authors' range for the number of clusters in a base clustering, both ends included.
_CLUSTER_RANGE = (20, 60)
# As in the authors' code, a base clustering ends with a single k-means run of this many iterations.
_KMEANS_MAX_ITER = 5


def generate_uspec_ensemble(features: Features, k: int, *, seed: int, members: PositiveInt = 20) -> Ensemble:
    """Generate `members` base clusterings by landmark spectral clustering (U-SPEC), whatever `k` is."""
    generator = partial(generate_uspec_member, n_init=1, max_iter=_KMEANS_MAX_ITER)
    return generate_ensemble(
        features, size=members, generators={"uspec": generator}, cluster_range=_CLUSTER_RANGE, seed=seed
    )


@register_method("usenc", ensemble_generator=generate_uspec_ensemble, accepts_missing_labels=True)
def usenc(ensemble: Ensemble, k: int, *, seed: int) -> ConsensusResult:
    """Ultra-scalable ensemble clustering: a transfer cut of an ensemble of landmark spectral clusterings.

    The cut is on the unweighted bipartite graph of objects and base clusters. Memory is O(n m) for m base
    clusterings.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings, which may have missing labels.
    k : int
        Number of consensus clusters.
    seed : int
        Seed of the k-means on the spectral embedding.

    Returns
    -------
    result : ConsensusResult
        The labels. They are marked as unreliable if the graph has more than k connected components.

    Notes
    -----
    Given features, the method generates its own ensemble: `members` U-SPEC clusterings (default 20) with 20
    to 60 clusters each. The nearest landmarks are exact, where the authors' code searches approximately.
    Given base clusterings, it combines those.

    References
    ----------
    Huang, Wang, Wu, Lai and Kwoh (2020), "Ultra-scalable spectral clustering and ensemble clustering",
    IEEE TKDE 32(6).

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="usenc").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    return compute_bipartite_cut(ensemble, k, seed)
