"""Ensemble clustering based on dense representation (DREC; Zhou, Zheng and Pan, 2019).

Let H hold one row per microcluster, and let H Hᵀ = Q diag(s) Qᵀ have rank r. The Ñ × Ñ coefficient matrix is
Z = Q B, and each column of B depends on the same row of Q alone. Q is in turn H times a (c, r) matrix, so the
inner products of Z's left singular vectors have the form H C Hᵀ. No step needs an Ñ × Ñ matrix.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.coassociation.cluster_similarity import (
    ROWS_PER_BLOCK,
    compute_self_similarities,
    compute_similarity_block,
    compute_similarity_matrix,
)
from ensemble_cli.methods.diagnostics import Diagnostics
from ensemble_cli.methods.graph.cuts import build_cut_result
from ensemble_cli.methods.parameters import PositiveFloat
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.cooccurrence import compute_cooccurrence
from ensemble_cli.numerics.graphs.njw import embed_operator
from ensemble_cli.numerics.kmeans import run_kmeans
from ensemble_cli.numerics.memory import require_memory
from ensemble_cli.numerics.rows import replace_csr_data

# The number of reweighting steps in the authors' code, which has no convergence test.
_N_ITERATIONS = 5
# The authors' code drops the singular values of Z below this fraction of the largest.
_MIN_RELATIVE_SINGULAR_VALUE = 1e-4
# The number of k-means initializations in the authors' code.
_KMEANS_N_INIT = 100
# Below this penalty Z is nearly a projection, and the authors' code scores near 0 on all reference pools.
_MIN_USEFUL_PENALTY = 1.0
# Blocks of the affinity matrix are kept up to this size. The others are recomputed for each product.
_MAX_STORED_BYTES = 2e9
# Empirical. The peak memory per pair of base clusters.
_BYTES_PER_CLUSTER_PAIR = 56


class Representation(NamedTuple):
    """The solution Z of DREC's objective, by its singular value decomposition U Σ Vᵀ."""

    cluster_similarity: Floats  # C, of shape (c, c), such that U Σ Uᵀ = H C Hᵀ
    objectives: Floats  # after each iteration


@register_method("drec")
def drec(ensemble: Ensemble, k: int, *, seed: int, lam: PositiveFloat = 100.0) -> ConsensusResult:
    """Dense representation: spectral clustering of the coefficients that express each row by all rows.

    With x(j) the incidence vector of microcluster j, and X the matrix with those columns, five steps of
    iteratively reweighted least squares minimize, over the matrix Z with columns z(j)::

        sum over j of ‖x(j) - X z(j)‖ + lam ‖Z‖²

    With Z = U Σ Vᵀ, the affinity of two microclusters is the fourth power of the cosine of their rows in
    U √Σ. As in the authors' code, the sizes of the microclusters are ignored.

    For Ñ microclusters and m base clusterings with c clusters in all, time is O(Ñ² m + Ñ c² + c³). Memory is
    O(Ñ m + c²), plus up to 2 GB for stored affinities.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        Number of consensus clusters.
    seed : int
        Seed of the k-means on the spectral embedding.
    lam : float, default=100.0
        Weight of the ridge penalty. The authors give no default. A value below 1 is flagged
        ``small_penalty``, because Z then carries little cluster structure.

    Returns
    -------
    result : ConsensusResult
        The labels. They are marked as unreliable if the graph has more than k connected components.

    References
    ----------
    Zhou, Zheng and Pan (2019), "Ensemble clustering based on dense representation", Neurocomputing 357,
    doi:10.1016/j.neucom.2019.04.078.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="drec").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    microclusters = ensemble.microclusters
    size = len(microclusters.sizes)
    require_memory(
        _BYTES_PER_CLUSTER_PAIR * ensemble.n_clusters**2 + min(4 * size**2, _MAX_STORED_BYTES),
        f"the affinities of {size:,} microclusters and {ensemble.n_clusters:,} base clusters",
    )
    representation = solve_representation(ensemble, lam)
    affinity = Affinity(ensemble, representation.cluster_similarity)
    labels = run_kmeans(affinity.compute_embedding(k), k, seed, n_init=_KMEANS_N_INIT).labels
    flags = {}
    if lam < _MIN_USEFUL_PENALTY:
        flags["small_penalty"] = f"with lam = {lam:g} the clusters may be arbitrary. Use lam >= 1."
    diagnostics = Diagnostics(
        lambda: representation.objectives,
        lambda rows: affinity.compute_submatrix(microclusters.assignment[rows]),
    )
    return replace(build_cut_result(ensemble, k, labels), flags=flags, diagnostics=diagnostics)


def solve_representation(ensemble: Ensemble, lam: float) -> Representation:
    """Run the reweighted least squares, a block of microclusters at a time."""
    incidence = ensemble.microclusters.incidence
    eigenvalues, basis = _decompose_gram_matrix(ensemble)
    coefficient_gram = np.zeros((len(eigenvalues), len(eigenvalues)))  # B Bᵀ
    objectives = np.zeros(_N_ITERATIONS)
    for start in range(0, incidence.shape[0], ROWS_PER_BLOCK):
        eigenvectors = incidence[start : start + ROWS_PER_BLOCK] @ basis
        penalties = np.full((len(eigenvectors), 1), lam)
        for iteration in range(_N_ITERATIONS):
            damped = eigenvectors / (eigenvalues + penalties)
            squares = damped**2
            residual_norms = penalties * np.sqrt(squares @ eigenvalues)[:, None]
            objectives[iteration] += residual_norms.sum() + lam * (squares @ eigenvalues**2).sum()
            penalties = 2 * lam * residual_norms
        damped *= eigenvalues
        coefficient_gram += damped.T @ damped
    squared_values, rotation = eigh(coefficient_gram, overwrite_a=True, driver="evd")
    is_kept = squared_values > _MIN_RELATIVE_SINGULAR_VALUE**2 * squared_values[-1]
    factor = basis @ (rotation[:, is_kept] * squared_values[is_kept] ** 0.25)
    return Representation(factor @ factor.T, objectives)


def _decompose_gram_matrix(ensemble: Ensemble) -> tuple[Floats, Floats]:
    """Return the positive eigenvalues s of H Hᵀ, and the (c, r) matrix that H maps to its eigenvectors."""
    incidence = ensemble.microclusters.incidence
    is_tall = incidence.shape[0] > incidence.shape[1]
    factor = incidence if is_tall else incidence.T.tocsr()
    gram = compute_cooccurrence(factor, np.ones(factor.shape[0]))
    eigenvalues, eigenvectors = eigh(gram, overwrite_a=True, driver="evd")
    is_positive = eigenvalues > max(incidence.shape) * np.finfo(np.float64).eps * eigenvalues[-1]
    eigenvalues, eigenvectors = eigenvalues[is_positive], eigenvectors[:, is_positive]
    basis = eigenvectors / np.sqrt(eigenvalues) if is_tall else factor @ (eigenvectors / eigenvalues)
    return eigenvalues, np.ascontiguousarray(basis)


class Affinity:
    """The fourth power of the cosines between microclusters, under the inner product H C Hᵀ."""

    def __init__(self, ensemble: Ensemble, cluster_similarity: Floats) -> None:
        microclusters = ensemble.microclusters
        norms = np.sqrt(compute_self_similarities(microclusters.cluster_ids, cluster_similarity))
        self._unit_rows = replace_csr_data(microclusters.incidence, np.repeat(1 / norms, ensemble.n_members))
        self._cluster_similarity = cluster_similarity

    def compute_submatrix(self, rows: Ints) -> Floats:
        """Compute the affinities between the microclusters `rows`."""
        return compute_similarity_matrix(self._unit_rows[rows], self._cluster_similarity) ** 4

    def compute_embedding(self, k: int) -> Floats:
        """Compute the spectral embedding of Ng, Jordan and Weiss. Shape (Ñ, k)."""
        size = self._unit_rows.shape[0]
        starts = range(0, size, ROWS_PER_BLOCK)
        # The blocks up to column `start` fill a triangle of float64.
        stored = {start: self._compute_block(start) for start in starts if 4 * start**2 < _MAX_STORED_BYTES}

        def multiply_affinity(vectors: Floats) -> Floats:
            product = np.zeros(vectors.shape)
            for start in starts:
                stop = start + ROWS_PER_BLOCK
                block = stored[start] if start in stored else self._compute_block(start)
                product[:stop] += block @ vectors[start:stop]
                product[start:stop] += block[:start].T @ vectors[:start]
            return product

        scale = multiply_affinity(np.ones((size, 1))) ** -0.5
        return embed_operator(lambda vectors: scale * multiply_affinity(scale * vectors), size, k)

    def _compute_block(self, start: int) -> Floats:
        """Compute `ROWS_PER_BLOCK` columns from `start` on, down to the end of their diagonal block."""
        rows = self._unit_rows[: start + ROWS_PER_BLOCK]
        cosines = compute_similarity_block(rows, self._cluster_similarity, rows[start:])
        return np.square(np.square(cosines, out=cosines), out=cosines)
