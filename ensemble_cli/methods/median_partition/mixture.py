"""The mixture model of clustering ensembles (Topchy, Jain and Punch, 2004)."""

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.diagnostics import Diagnostics
from ensemble_cli.methods.median_partition.kcc import (
    compute_contingency,
    require_table_memory,
    run_random_kcc,
)
from ensemble_cli.methods.parameters import PositiveInt
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.numerics.latent_class import LatentClassFit, LatentClassModel, normalize_category_counts

# The iteration limit of poLCA, the reference program.
_MAX_ITERATIONS = 1000
# The increase of the total log-likelihood at which poLCA stops.
_TOLERANCE = 1e-10


@register_method("mixture", accepts_missing_labels=True, fuzzy=True)
def mixture(ensemble: Ensemble, k: int, *, seed: int, starts: PositiveInt = 10) -> ConsensusResult:
    """Mixture-model consensus: a latent class model of the labels, fitted by expectation maximization.

    Given its consensus cluster z, an object's labels are independent categorical variables. With mixing
    weights α, and θ(z, a) the probability of base cluster a, EM maximizes the log-likelihood::

        sum over the objects of ln(sum over z of α(z) × product over the object's base clusters a of θ(z, a))

    Missing labels are marginalized out. Each run starts from one run of `kcc`, which is our choice: random
    initializations end in poorer optima. Fewer than k clusters can result. For m base clusterings, an
    iteration takes O(n m k) time, and memory is O(n (m + k)).

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings, which may have missing labels.
    k : int
        Number of consensus clusters.
    seed : int
        Seed of the initializations.
    starts : int, default=10
        Number of initializations, of which the most likely is kept.

    Returns
    -------
    result : ConsensusResult
        The labels, and the posterior probabilities as memberships. Those are nearly all 0 or 1, because the
        model treats correlated base clusterings as independent evidence.

    References
    ----------
    Topchy, Jain and Punch (2004), "A mixture model for clustering ensembles", SIAM SDM,
    doi:10.1137/1.9781611972740.35.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, None, 1], [1, 1, 1], [1, 1, 2], [None, 1, 2]]
    >>> consensus(labelings, k=2, method="mixture").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    require_table_memory(ensemble, k)
    rng = np.random.default_rng(seed)
    fits = (fit_mixture(ensemble, _draw_initial_probabilities(ensemble, k, rng)) for _ in range(starts))
    best_fit = max(fits, key=lambda fit: fit.log_likelihoods[-1])
    memberships = best_fit.responsibilities[ensemble.microclusters.assignment]
    diagnostics = Diagnostics(lambda: best_fit.log_likelihoods, quantity="Log-likelihood")
    return ConsensusResult(memberships.argmax(axis=1), memberships, diagnostics=diagnostics)


def _draw_initial_probabilities(ensemble: Ensemble, k: int, rng: np.random.Generator) -> Floats:
    """Estimate θ, of shape (c, k), from one run of KCC. Adding 1 to each count keeps it positive."""
    labels = run_random_kcc(ensemble, k, "uc", rng).labels
    return normalize_category_counts(compute_contingency(ensemble, labels, k) + 1, ensemble.cluster_member)


def fit_mixture(ensemble: Ensemble, probabilities: Floats) -> LatentClassFit:
    """Run EM on the microclusters from equal mixing weights and θ = `probabilities`, of shape (c, k)."""
    microclusters = ensemble.microclusters
    model = ensemble.get_or_compute(
        "latent class model",
        lambda: LatentClassModel(
            microclusters.incidence, ensemble.cluster_member, sample_weight=microclusters.sizes
        ),
    )
    k = probabilities.shape[1]
    tolerance = _TOLERANCE / ensemble.n_objects
    return model.fit_from_parameters(np.full(k, 1 / k), probabilities, _MAX_ITERATIONS, tolerance)
