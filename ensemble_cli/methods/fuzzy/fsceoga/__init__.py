"""FSCEOGA1: a fuzzy string cluster ensemble, optimized by a genetic algorithm."""

from typing import Annotated

import numpy as np
from annotated_types import Ge

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.diagnostics import Diagnostics
from ensemble_cli.methods.fuzzy.fsceoga.genetic import run_genetic_algorithm
from ensemble_cli.methods.parameters import PositiveInt
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.groups import compute_group_means
from ensemble_cli.numerics.memory import require_memory


@register_method(
    "fsceoga1",
    reconstruction="Built from the abstract; the objective, the operators and the settings are ours.",
    fuzzy=True,
)
def fsceoga1(
    ensemble: Ensemble,
    k: int,
    *,
    seed: int,
    population: Annotated[int, Ge(3)] = 50,
    generations: PositiveInt = 200,
) -> ConsensusResult:
    """A genetic algorithm for memberships in which each base cluster matches exactly one consensus cluster.

    With I = Σ_{i ∈ b} U_ij, the fuzzy Jaccard index of base cluster b and consensus cluster j is
    `s(b, j) = I / (|b| + Σ_i U_ij − I)`. With s*(b) = max_j s(b, j), the memberships U maximize the mean over
    the base clusters of::

        s*(b) − (Σ_j s(b, j) − s*(b)) / (k − 1).

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings. Fuzzy ones are hardened.
    k : int
        The number of clusters.
    seed : int
        The seed of the genetic algorithm.
    population : int >= 3, default=50
        The number of individuals, of which two are elites.
    generations : int >= 1, default=200
        The number of generations.

    Returns
    -------
    result : ConsensusResult
        The n_objects × k memberships of the fittest individual, averaged within each microcluster, and their
        hardening as labels.

    Notes
    -----
    Only the abstract was available, so the objective, the operators and the settings are ours: binary
    tournament selection, two-point crossover after matching the parents' clusters, and mutations that
    reassign a base cluster or redraw the memberships of an object.

    Memory is O(population · n k). A generation takes O(population · n k (k + m)) time at most.

    References
    ----------
    Alizadeh, Minaei-Bidgoli and Parvin (2013), "Optimizing fuzzy cluster ensemble in string representation",
    International Journal of Pattern Recognition and Artificial Intelligence 27(2).

    Examples
    --------
    >>> import warnings
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]]
    >>> with warnings.catch_warnings(action="ignore"):  # the flags are issued as warnings
    ...     consensus(labelings, k=2, method="fsceoga1").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    require_memory(24.0 * population * k * ensemble.n_objects, f"a population of {population:,}")
    rng = np.random.default_rng(seed)
    # Crossover copies contiguous rows, and data files are often sorted by class.
    order = rng.permutation(ensemble.n_objects)
    fittest, best_fitness = run_genetic_algorithm(
        ensemble.cluster_ids[order], k, rng, population, generations
    )

    # The objective depends only on the sums within each microcluster, so averaging there does not change it.
    microclusters = ensemble.microclusters
    means = compute_group_means(fittest, microclusters.assignment[order])
    memberships = means[microclusters.assignment]
    diagnostics = Diagnostics(lambda: best_fitness, quantity="Best fitness", first_iteration=0)
    return ConsensusResult(memberships.argmax(axis=1), memberships, diagnostics=diagnostics)
