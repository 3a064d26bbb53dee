"""Consensus clustering by non-negative matrix factorization (Li, Ding and Jordan, 2007)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.diagnostics import Diagnostics
from ensemble_cli.methods.parameters import PositiveInt
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats

# Added to the denominators of the multiplicative updates, which can be 0.
_EPSILON = 1e-8
# Smaller entries of Q are set to 0. They would become subnormal numbers, which slow every product down.
_FLUSH_THRESHOLD = 1e-100


class _Products(NamedTuple):
    """The matrix products in the multiplicative updates."""

    aq: Floats  # A Q, with one row per microcluster
    qaq: Floats  # Qᵀ A Q
    gram: Floats  # Qᵀ Q


@register_method("nmf")
def nmf(ensemble: Ensemble, k: int, *, seed: int, iterations: PositiveInt = 200) -> ConsensusResult:
    """Non-negative matrix factorization of the co-association matrix.

    The co-association matrix A is approximated by Q S Qᵀ, with Q of shape (n, k) and S diagonal, by the
    multiplicative updates below, in which ∘, ⊘ and √ are element-wise::

        Q ← Q ∘ √(A Q S ⊘ Q Qᵀ A Q S),    S ← S ∘ √(Qᵀ A Q ⊘ QᵀQ S QᵀQ)

    The label of an object is the largest entry in its row of Q √S. The objects of a microcluster share their
    random initial row, so they get one label. A is never formed: for m base clusterings, an iteration takes
    O(n k (m + k)) time, and memory is O(n (m + k)).

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings.
    k : int
        Number of consensus clusters.
    seed : int
        Seed of the initial Q and S, which are uniform on [0, 1).
    iterations : int, default=200
        Number of updates.

    Returns
    -------
    result : ConsensusResult
        The labels.

    References
    ----------
    Li, Ding and Jordan (2007).

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> consensus(labelings, k=2, method="nmf").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    rng = np.random.default_rng(seed)
    microclusters = ensemble.microclusters
    initial_factor = rng.random((len(microclusters.sizes), k))
    initial_scales = rng.random(k)
    factor, scales = factorize_coassociation(ensemble, initial_factor, initial_scales, iterations)
    labels = (factor * np.sqrt(scales)).argmax(axis=1)[microclusters.assignment]
    diagnostics = Diagnostics(
        lambda: _compute_objectives(ensemble, initial_factor, initial_scales, iterations), is_expensive=True
    )
    return ConsensusResult(labels, diagnostics=diagnostics)


def _compute_objectives(ensemble: Ensemble, factor: Floats, scales: Floats, n_iterations: int) -> Floats:
    """Repeat the factorization, and return ‖A − Q S Qᵀ‖² after each iteration."""
    squared_norm = np.vdot(ensemble.overlaps, ensemble.overlaps) / ensemble.n_members**2
    objectives = []

    def record_objective(products: _Products, scales: Floats) -> None:
        objectives.append(squared_norm + scales @ (products.gram**2 @ scales - 2 * products.qaq.diagonal()))

    factorize_coassociation(ensemble, factor, scales, n_iterations, record_objective)
    return np.array(objectives)


def factorize_coassociation(
    ensemble: Ensemble,
    factor: Floats,
    scales: Floats,
    n_iterations: int,
    on_iteration: Callable[[_Products, Floats], None] | None = None,
) -> tuple[Floats, Floats]:
    """Return `factor` (Q, of shape (Ñ, k)) and `scales` (the diagonal of S) after the updates."""
    products = _compute_products(ensemble, factor)
    for _ in range(n_iterations):
        factor = factor * np.sqrt(products.aq * scales / (factor @ (products.qaq * scales) + _EPSILON))
        factor[factor < _FLUSH_THRESHOLD] = 0
        products = _compute_products(ensemble, factor)
        scales = scales * np.sqrt(products.qaq.diagonal() / (products.gram**2 @ scales + _EPSILON))
        if on_iteration:
            on_iteration(products, scales)
    return factor, scales


def _compute_products(ensemble: Ensemble, factor: Floats) -> _Products:
    """Compute the products for Q = `factor`, applying A as H Hᵀ / m and weighting microclusters by size."""
    microclusters = ensemble.microclusters
    weighted_factor = microclusters.sizes[:, None] * factor
    aq = microclusters.incidence @ (microclusters.incidence.T @ weighted_factor / ensemble.n_members)
    return _Products(aq, weighted_factor.T @ aq, weighted_factor.T @ factor)
