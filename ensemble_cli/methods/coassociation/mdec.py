"""Multidiversified ensemble clustering (MDEC; Huang, Wang, Lai and Kwoh, 2022)."""

import math
from functools import partial
from typing import Literal

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.ensembles.generation import generate_ensemble
from ensemble_cli.ensembles.generators import MdecKernel, generate_mdec_member
from ensemble_cli.methods.coassociation.linkage import agglomerate_coassociation
from ensemble_cli.methods.coassociation.lwea import compute_eci
from ensemble_cli.methods.diagnostics import compute_coassociation_submatrix
from ensemble_cli.methods.graph.cuts import (
    build_cut_result,
    compute_bipartite_cut,
    compute_spectral_embedding,
)
from ensemble_cli.methods.parameters import PositiveFraction, PositiveInt
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats, Ints, normalize_rows
from ensemble_cli.numerics.kmeans import run_kmeans

# MDEC's cluster weights are LWEA's at this value of theta.
_THETA = 1.0
# The number of k-means initializations in the authors' code.
_KMEANS_N_INIT = 3


def generate_mdec_ensemble(
    features: Features,
    k: int,
    *,
    seed: int,
    members: PositiveInt = 30,
    fraction: PositiveFraction = 0.5,
    kernel: MdecKernel = "program",
) -> Ensemble:
    """Generate `members` spectral clusterings with 2 to ⌈√n⌉ clusters, whatever `k` is."""
    generator = partial(generate_mdec_member, fraction=fraction, kernel=kernel)
    cluster_range = 2, max(2, math.ceil(math.sqrt(len(features))))
    return generate_ensemble(
        features, size=members, generators={"mdec": generator}, cluster_range=cluster_range, seed=seed
    )


def _compute_similarity(ensemble: Ensemble, rows: Ints) -> Floats:
    """Compute the weighted co-association matrix between the objects `rows`, with a unit diagonal."""
    similarity = compute_coassociation_submatrix(ensemble, rows, compute_eci(ensemble, _THETA))
    np.fill_diagonal(similarity, 1)
    return similarity


@register_method("mdec", ensemble_generator=generate_mdec_ensemble, similarity=_compute_similarity)
def mdec(
    ensemble: Ensemble, k: int, *, seed: int, variant: Literal["sc", "hc", "bg"] = "sc"
) -> ConsensusResult:
    """Multidiversified ensemble clustering: combines spectral clusterings with random subspaces and kernels.

    Each base cluster is weighted by the ECI of `lwea` with theta = 1. For m base clusterings, the consensus
    needs O(n m) memory.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        Number of consensus clusters.
    seed : int
        Seed of the k-means on the spectral embedding.
    variant : {"sc", "hc", "bg"}, default="sc"
        The consensus function. "sc" is spectral clustering of the weighted co-association matrix. "hc" is
        average linkage on it, as in `lwea`. "bg" is the transfer cut of the bipartite graph, as in `lwgp`.

    Returns
    -------
    result : ConsensusResult
        The labels. For "sc" and "bg", they are marked as unreliable if the graph has more than k connected
        components.

    Notes
    -----
    Given features, the method generates its own ensemble: `members` spectral clusterings (default 30) with 2
    to √n clusters. Each uses a random `fraction` of the d features (default 0.5), and a nearest-neighbour
    graph with random parameters, which takes O(n² d) time and linear memory. The authors' program and their
    paper define the graph differently: `kernel` is "program" (default) or "paper". Given base clusterings,
    the method combines those.

    References
    ----------
    Huang, Wang, Lai and Kwoh (2022), "Toward multidiversified ensemble clustering of high-dimensional data:
    from subspaces to metrics and beyond", IEEE Transactions on Cybernetics 52(11),
    doi:10.1109/TCYB.2021.3049633.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="mdec").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    weights = compute_eci(ensemble, _THETA)
    if variant == "hc":
        return ConsensusResult(agglomerate_coassociation(ensemble, k, weights))
    if variant == "bg":
        return compute_bipartite_cut(ensemble, k, seed, weights)
    embedding = normalize_rows(compute_spectral_embedding(ensemble, k, weights))
    sizes = ensemble.microclusters.sizes
    labels = run_kmeans(embedding, k, seed, n_init=_KMEANS_N_INIT, sample_weight=sizes).labels
    return build_cut_result(ensemble, k, labels, weights)
