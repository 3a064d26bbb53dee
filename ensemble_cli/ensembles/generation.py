"""Generation of an ensemble of base clusterings from features."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.ensembles.generators import GENERATORS, BaseClustering, Generator
from ensemble_cli.numerics.threads import MIN_ROWS_FOR_THREADS, map_in_threads
from ensemble_cli.seeds import Stream, derive_seed
from ensemble_cli.validation import validate_choice

# Caps the usual upper limit of √n clusters per member, which bounds the cost on large tables.
DEFAULT_MAX_CLUSTERS = 50


def generate_ensemble(
    features: Features,
    *,
    size: int,
    generators: Mapping[str, Generator] | Sequence[str],
    cluster_range: tuple[int, int],
    seed: int,
) -> Ensemble:
    """Generate `size` base clusterings of `features`.

    Parameters
    ----------
    features : Features
    size : int
        The number of members.
    generators : sequence of str, or mapping of str to callable
        Names in `GENERATORS`, or generators by name. They are used round-robin.
    cluster_range : tuple of int
        The inclusive range from which each member's number of clusters is drawn uniformly. Both ends are
        capped at the number of samples.
    seed : int
        Member j depends on `seed` and j, but not on `size` or the number of threads.
    """
    if isinstance(generators, Mapping):
        names = list(generators)
        functions = list(generators.values())
    else:
        names = [validate_choice("generators", name, GENERATORS) for name in generators]
        functions = [GENERATORS[name] for name in names]
    min_k, max_k = (min(bound, len(features)) for bound in cluster_range)

    def generate_member(index: int) -> BaseClustering:
        k = min_k + derive_seed(seed, Stream.CLUSTER_COUNT, index) % (max_k - min_k + 1)
        generator = functions[index % len(functions)]
        return generator(features, k, derive_seed(seed, Stream.BASE_CLUSTERING, index))

    # Each generator first runs once serially, so that the threads find its intermediates in the cache.
    members = [generate_member(index) for index in range(min(size, len(functions)))]
    remaining = range(len(members), size)
    if len(features) >= MIN_ROWS_FOR_THREADS:
        members += map_in_threads(generate_member, remaining)
    else:
        members += map(generate_member, remaining)
    return Ensemble(
        np.array([member.labels for member in members], dtype=np.int32).T,
        features=features,
        memberships=[member.memberships for member in members],
        generator_names=[names[index % len(names)] for index in range(size)],
    )


def generate_default_ensemble(features: Features, k: int, seed: int, size: int = 20) -> Ensemble:
    """Generate k-means members with 2 to max(2 k, min(√n, DEFAULT_MAX_CLUSTERS)) clusters."""
    max_clusters = max(2 * k, min(math.isqrt(len(features)), DEFAULT_MAX_CLUSTERS))
    return generate_ensemble(
        features, size=size, generators=["kmeans"], cluster_range=(2, max_clusters), seed=seed
    )
