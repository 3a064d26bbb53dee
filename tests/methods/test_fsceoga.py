"""The genetic algorithm of FSCEOGA1, against a reference without incremental fitness updates."""

from itertools import permutations

import numpy as np
import pytest

from ensemble_cli.methods.fuzzy.fsceoga.genetic import draw_offspring, run_genetic_algorithm
from ensemble_cli.methods.registry import get_method
from tests.methods.noisy_pools import (
    encode_members,
    is_same_partition,
    make_noisy_ensemble,
    make_synthetic_ensemble,
)


def compute_reference_fitness(memberships, incidence):
    intersections = incidence.T @ memberships
    jaccard = intersections / (incidence.sum(axis=0)[:, None] + memberships.sum(axis=0) - intersections)
    max_jaccard = jaccard.max(axis=1)
    return np.mean(max_jaccard - (jaccard.sum(axis=1) - max_jaccard) / (memberships.shape[1] - 1))


def run_reference_genetic_algorithm(ensemble, k, rng, population_size, n_generations):
    incidence = np.hstack(encode_members(ensemble))
    n_objects, n_base_clusters = incidence.shape
    population = [
        rng.dirichlet(np.ones(k), n_base_clusters)[ensemble.cluster_ids[:, index % ensemble.n_members]]
        for index in range(population_size)
    ]
    for _ in range(n_generations):
        fitness = np.array([compute_reference_fitness(individual, incidence) for individual in population])
        draws = draw_offspring(rng, population_size, n_objects, n_base_clusters, k)
        children = []
        for tournaments, (start, stop) in zip(draws.tournaments, draws.crossover_ranges, strict=True):
            first, second = (population[pair[fitness[pair].argmax()]] for pair in tournaments)
            matching = max(permutations(range(k)), key=lambda order: (first * second[:, order]).sum())
            children.append(np.vstack([first[:start], second[start:stop, matching], first[stop:]]))
        for child, base_cluster, consensus_cluster in draws.cluster_mutations:
            children[child][incidence[:, base_cluster] == 1] = np.eye(k)[consensus_cluster]
        for (child, row), memberships in zip(draws.object_mutations, draws.mutated_memberships, strict=True):
            children[child][row] = memberships
        elites = [population[index] for index in np.argsort(-fitness, kind="stable")[:2]]
        population = elites + children
    return max(population, key=lambda individual: compute_reference_fitness(individual, incidence))


@pytest.mark.parametrize("seed", range(3))
def test_the_genetic_algorithm_matches_the_reference_on_the_same_draws(seed):
    ensemble = make_synthetic_ensemble(seed)
    expected = run_reference_genetic_algorithm(ensemble, 3, np.random.default_rng(seed), 20, 8)

    memberships, _ = run_genetic_algorithm(ensemble.cluster_ids, 3, np.random.default_rng(seed), 20, 8)

    np.testing.assert_array_equal(memberships, expected)


def test_the_incremental_fitness_equals_the_objective_after_200_generations():
    ensemble = make_synthetic_ensemble(0)

    memberships, fitness = run_genetic_algorithm(ensemble.cluster_ids, 4, np.random.default_rng(0), 50, 200)

    expected = compute_reference_fitness(memberships, np.hstack(encode_members(ensemble)))
    assert fitness[-1] == pytest.approx(expected, abs=1e-12)


def test_crossover_and_mutations_occur_at_their_documented_rates():
    n_children = 20_000

    draws = draw_offspring(np.random.default_rng(0), n_children + 2, n_objects=500, n_base_clusters=30, k=3)

    assert np.mean(draws.crossover_ranges[:, 1] > 0) == pytest.approx(0.8, abs=0.02)
    assert len(draws.cluster_mutations) / n_children == pytest.approx(0.5, abs=0.02)
    assert len(draws.object_mutations) / n_children == pytest.approx(1, abs=0.03)


def test_the_ground_truth_is_recovered_with_equal_memberships_within_microclusters():
    ground_truth = np.repeat([0, 1, 2], [30, 20, 10])
    ensemble = make_noisy_ensemble(ground_truth, 1, noise=0.03)

    result = get_method("fsceoga1").run(ensemble, 3)

    assert is_same_partition(result.labels, ground_truth)
    microclusters = ensemble.microclusters
    np.testing.assert_array_equal(
        result.memberships, result.memberships[microclusters.representatives][microclusters.assignment]
    )
    np.testing.assert_allclose(result.memberships.sum(axis=1), 1)
