"""Spectral clustering of the unweighted co-association matrix."""

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.graph.cuts import compute_spectral_cut
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult


@register_method("spectral", accepts_missing_labels=True)
def spectral(ensemble: Ensemble, k: int, *, seed: int) -> ConsensusResult:
    """Normalized spectral clustering of the co-association matrix: FREC with every reliability set to 1.

    With A the co-association matrix and D the diagonal matrix of its row sums, k-means clusters the rows of
    the k leading eigenvectors of::

        D^(-1/2) A D^(-1/2)

    The best of ten k-means runs is kept. The rows are normalized only if labels are missing. A is never
    formed, so time and memory are linear in the number of objects.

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

    References
    ----------
    Yue, Deng, Qu, Cui and Liu (2023), "Fuzzy-Rough induced spectral ensemble clustering", Journal of
    Intelligent & Fuzzy Systems, doi:10.3233/JIFS-223897, Algorithm 3.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="spectral").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    return compute_spectral_cut(ensemble, k, seed)
