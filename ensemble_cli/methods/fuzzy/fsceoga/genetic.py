"""The genetic algorithm of FSCEOGA1, over fuzzy membership matrices.

An individual is a k × (n + c) array: for each consensus cluster, the memberships of the n objects and then
its fuzzy intersections with the c base clusters. A child inherits the intersections, and they are updated
for the memberships that change, so that evaluating its fitness takes no pass over the base clusterings.
"""

from typing import NamedTuple

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.labels import match_clusters

# These settings are ours, as the paper's were not available.
# The number of fittest individuals that pass to the next generation unchanged.
_N_ELITES = 2
# The probability that a child takes a range of objects from its second parent.
_CROSSOVER_RATE = 0.8
# The probability that a child has one base cluster assigned wholly to one consensus cluster.
_CLUSTER_MUTATION_RATE = 0.5


class OffspringDraws(NamedTuple):
    """The random draws that determine the children of one generation."""

    tournaments: Ints  # n_children × 2 parents × 2 candidates, of which the fitter is the parent
    crossover_ranges: Ints  # n_children × 2: the objects taken from the second parent; empty for no crossover
    cluster_mutations: Ints  # rows of (child, base cluster, consensus cluster)
    object_mutations: Ints  # rows of (child, object)
    mutated_memberships: Floats  # k new memberships for each row of `object_mutations`


def draw_offspring(
    rng: np.random.Generator, population_size: int, n_objects: int, n_base_clusters: int, k: int
) -> OffspringDraws:
    """Draw the selection, crossover and mutations of one generation. Objects mutate at the rate 1 / n."""
    n_children = population_size - _N_ELITES
    has_crossover, has_cluster_mutation = rng.random((2, n_children)) < [
        [_CROSSOVER_RATE],
        [_CLUSTER_MUTATION_RATE],
    ]
    n_object_mutations = rng.binomial(n_children * n_objects, 1 / n_objects)
    mutated_indices = rng.choice(n_children * n_objects, n_object_mutations, replace=False)
    tournaments = rng.integers(population_size, size=(n_children, 2, 2))
    crossover_points = np.sort(rng.integers(n_objects + 1, size=(n_children, 2)))
    reassignments = rng.integers([n_base_clusters, k], size=(has_cluster_mutation.sum(), 2))
    return OffspringDraws(
        tournaments=tournaments,
        crossover_ranges=crossover_points * has_crossover[:, None],
        cluster_mutations=np.column_stack([np.flatnonzero(has_cluster_mutation), reassignments]),
        object_mutations=np.column_stack(np.divmod(mutated_indices, n_objects)),
        mutated_memberships=rng.dirichlet(np.ones(k), len(mutated_indices)),
    )


def run_genetic_algorithm(
    cluster_ids: Ints, k: int, rng: np.random.Generator, population_size: int, n_generations: int
) -> tuple[Floats, Floats]:
    """Return the fittest n × k memberships, and the best fitness of each generation from the initial one.

    `cluster_ids` has the n × m base cluster indices.
    """
    cluster_ids = np.array(cluster_ids, dtype=np.uint32, order="C")
    n_objects, n_members = cluster_ids.shape
    cluster_sizes = np.bincount(cluster_ids.ravel())
    # The objects of base cluster b are cluster_objects[cluster_offsets[b] : cluster_offsets[b + 1]].
    cluster_objects = np.argsort(cluster_ids.ravel(), kind="stable") // n_members
    cluster_offsets = np.cumsum([0, *cluster_sizes])

    population, next_population = np.zeros((2, population_size, k, n_objects + len(cluster_sizes)))
    _initialize_population(population, cluster_ids, len(cluster_sizes), rng)
    fitness = _compute_fitness(population, cluster_sizes, n_members)
    best_fitness = np.empty(n_generations + 1)
    for generation in range(n_generations):
        draws = draw_offspring(rng, population_size, n_objects, len(cluster_sizes), k)
        first_parents, second_parents = _select_parents(draws.tournaments, fitness)
        elites = np.argsort(-fitness, kind="stable")[:_N_ELITES]
        best_fitness[generation] = fitness[elites[0]]
        # With the default mode, `take` would copy through a buffer.
        np.take(population, np.concatenate([elites, first_parents]), axis=0, out=next_population, mode="clip")
        children = next_population[_N_ELITES:]
        overlaps = _compute_overlaps(
            population, first_parents, second_parents, draws.crossover_ranges, n_objects
        )
        matchings = _match_parent_clusters(overlaps)
        _apply_crossover(children, cluster_ids, population, second_parents, matchings, draws.crossover_ranges)
        _mutate_clusters(children, cluster_ids, draws.cluster_mutations, cluster_objects, cluster_offsets)
        _set_object_memberships(children, cluster_ids, draws.object_mutations, draws.mutated_memberships)
        population, next_population = next_population, population
        fitness = _compute_fitness(population, cluster_sizes, n_members)
    best_fitness[-1] = fitness.max()
    return population[fitness.argmax(), :, :n_objects].T, best_fitness


def _initialize_population(
    population: Floats, cluster_ids: Ints, n_base_clusters: int, rng: np.random.Generator
) -> None:
    """Fill individual p from base clustering p mod m, with a random point of the simplex per cluster."""
    n_objects, n_members = cluster_ids.shape
    all_objects = np.column_stack([np.zeros(n_objects, int), np.arange(n_objects)])
    for index, individual in enumerate(population):
        cluster_memberships = rng.dirichlet(np.ones(len(individual)), n_base_clusters)
        memberships = cluster_memberships[cluster_ids[:, index % n_members]]
        _set_object_memberships(individual[None], cluster_ids, all_objects, memberships)


def _select_parents(tournaments: Ints, fitness: Floats) -> Ints:
    """Return the winners of the binary tournaments, 2 × n_children. The first candidate wins a tie."""
    first, second = tournaments[..., 0], tournaments[..., 1]
    return np.where(fitness[first] >= fitness[second], first, second).T.copy()


def _match_parent_clusters(overlaps: Floats) -> Ints:
    """Match each cluster of the first parent to one of the second, n_children × k, by maximum overlap."""
    # For related parents the row maxima usually form a permutation, which is then the optimal assignment.
    matchings = overlaps.argmax(axis=2)
    has_conflict = (np.sort(matchings) != np.arange(overlaps.shape[1])).any(axis=1)
    for child in np.flatnonzero(has_conflict & overlaps.any(axis=(1, 2))):
        matchings[child] = match_clusters(overlaps[child])
    return matchings


@jit
def _compute_overlaps(
    population: Floats, first_parents: Ints, second_parents: Ints, crossover_ranges: Ints, n_objects: int
) -> Floats:
    """Compute U₁ᵀ U₂ for the parents of each child, n_children × k × k. It is 0 without crossover."""
    k = population.shape[1]
    overlaps = np.zeros((len(first_parents), k, k))
    for child in range(len(first_parents)):
        if crossover_ranges[child, 0] < crossover_ranges[child, 1]:
            for a in range(k):
                for b in range(k):
                    total = 0.0
                    for i in range(n_objects):
                        total += (
                            population[first_parents[child], a, i] * population[second_parents[child], b, i]
                        )
                    overlaps[child, a, b] = total
    return overlaps


@jit
def _set_membership(children: Floats, cluster_ids: Ints, child: int, j: int, i: int, value: float) -> None:
    """Set the membership of object `i` in consensus cluster `j`, and update the intersections."""
    change = value - children[child, j, i]
    children[child, j, i] = value
    for member in range(cluster_ids.shape[1]):
        children[child, j, len(cluster_ids) + cluster_ids[i, member]] += change


@jit
def _apply_crossover(
    children: Floats,
    cluster_ids: Ints,
    population: Floats,
    second_parents: Ints,
    matchings: Ints,
    crossover_ranges: Ints,
) -> None:
    """Copy each child's range of objects from the matching clusters of its second parent."""
    for child in range(len(children)):
        for j in range(children.shape[1]):
            donor = population[second_parents[child], matchings[child, j]]
            for i in range(crossover_ranges[child, 0], crossover_ranges[child, 1]):
                if children[child, j, i] != donor[i]:
                    _set_membership(children, cluster_ids, child, j, i, donor[i])


@jit
def _mutate_clusters(
    children: Floats, cluster_ids: Ints, mutations: Ints, cluster_objects: Ints, cluster_offsets: Ints
) -> None:
    """For each (child, base cluster, consensus cluster), assign the base cluster's objects wholly to it."""
    for index in range(len(mutations)):
        child, base_cluster = mutations[index, 0], mutations[index, 1]
        for j in range(children.shape[1]):
            value = 1.0 if j == mutations[index, 2] else 0.0
            for i in cluster_objects[cluster_offsets[base_cluster] : cluster_offsets[base_cluster + 1]]:
                if children[child, j, i] != value:
                    _set_membership(children, cluster_ids, child, j, i, value)


@jit
def _set_object_memberships(children: Floats, cluster_ids: Ints, targets: Ints, memberships: Floats) -> None:
    """Give each (child, object) in `targets` the corresponding row of `memberships`."""
    for index in range(len(targets)):
        for j in range(children.shape[1]):
            _set_membership(
                children, cluster_ids, targets[index, 0], j, targets[index, 1], memberships[index, j]
            )


@jit
def _compute_fitness(population: Floats, cluster_sizes: Ints, n_members: int) -> Floats:
    """Compute the objective of each individual from its intersections with the base clusters."""
    population_size, k, _ = population.shape
    n_base_clusters = len(cluster_sizes)
    fitness = np.zeros(population_size)
    for individual in range(population_size):
        max_jaccard = np.zeros(n_base_clusters)
        total = max_total = 0.0
        for j in range(k):
            intersections = population[individual, j, -n_base_clusters:]
            cardinality = 0.0
            for b in range(n_base_clusters):
                cardinality += intersections[b]
            cardinality /= n_members  # each object is in one base cluster of each member
            for b in range(n_base_clusters):
                jaccard = intersections[b] / (cluster_sizes[b] + cardinality - intersections[b])
                max_jaccard[b] = max(max_jaccard[b], jaccard)
                total += jaccard
        for b in range(n_base_clusters):
            max_total += max_jaccard[b]
        fitness[individual] = (max_total - (total - max_total) / (k - 1)) / n_base_clusters
    return fitness
