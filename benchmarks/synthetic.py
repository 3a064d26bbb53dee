"""Synthetic datasets with a known number of clusters, and null datasets without clusters.

A generator takes a random generator and a number of features, which some limit or ignore. It returns the
points and the true number of clusters.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.datasets import make_circles, make_moons

# Consecutive seeds cycle through these.
FEATURE_COUNTS = [2, 3, 5, 10, 20, 50, 100, 200]

type Case = tuple[np.ndarray, int]


def _compute_min_distance(centres: np.ndarray) -> float:
    """Compute the smallest Euclidean distance between two rows of `centres`."""
    return np.linalg.norm(centres[:, None] - centres, axis=2)[np.triu_indices(len(centres), 1)].min()


def make_gaussian_clusters(
    rng: np.random.Generator, n_features: int, n_informative: int | None = None, separation: float = 8
) -> Case:
    """Make 2 to 8 unit Gaussians whose sizes differ by a factor of up to 6.

    The closest centres are `separation` to 1.5 `separation` apart, in the first `n_informative` features.
    """
    k = int(rng.integers(2, 9))
    n_informative = min(n_features, n_informative or n_features)
    # The best separated of 20 random sets of centres is used.
    candidates = rng.uniform(size=(20, k, n_informative))
    min_distances = np.array([_compute_min_distance(centres) for centres in candidates])
    centres = candidates[min_distances.argmax()] / min_distances.max() * separation * rng.uniform(1, 1.5)
    sizes = (rng.uniform(1, 6, k) * rng.choice([20, 40, 80])).astype(int)
    points = rng.normal(size=(sizes.sum(), n_features))
    points[:, :n_informative] += np.repeat(centres, sizes, axis=0)
    return points, k


def make_clusters_with_outliers(rng: np.random.Generator, n_features: int) -> Case:
    """Make Gaussian clusters, and 2% more rows with three times the standard deviation of the data."""
    points, k = make_gaussian_clusters(rng, n_features)
    outliers = rng.normal(points.mean(axis=0), 3 * points.std(axis=0), (len(points) // 50, n_features))
    return np.vstack([points, outliers]), k


def make_nonconvex_clusters(rng: np.random.Generator, _n_features: int, make_shapes: Callable) -> Case:
    """Make two clusters in the plane with one of scikit-learn's generators."""
    n_rows = int(rng.choice([300, 600, 2000]))
    noise = rng.uniform(0.03, 0.08)
    return make_shapes(n_rows, noise=noise, random_state=int(rng.integers(2**31)))[0], 2


def make_many_clusters(rng: np.random.Generator, n_features: int) -> Case:
    """Make 20 to 100 well-separated clusters of 15 to 40 rows."""
    k = int(rng.integers(20, 101))
    centres = rng.normal(size=(k, max(n_features, 8)))
    centres *= 8 / _compute_min_distance(centres)
    points = np.repeat(centres, rng.integers(15, 41, k), axis=0)
    return points + rng.normal(size=points.shape), k


def make_rare_cluster(rng: np.random.Generator, n_features: int) -> Case:
    """Make 2 to 4 clusters in 4,000 to 40,000 rows, and a distant cluster with 0.25% of the rows."""
    k = int(rng.integers(2, 5))
    n_rows = int(rng.choice([4000, 12_000, 40_000]))
    n_rare_rows = n_rows // 400
    n_features = min(n_features, 50)
    centres = rng.normal(size=(k + 1, n_features))
    centres *= 10 / _compute_min_distance(centres[:k])
    centres[k] *= (20 + np.linalg.norm(centres[:k], axis=1).max()) / np.linalg.norm(centres[k])
    labels = np.r_[rng.integers(0, k, n_rows - n_rare_rows), np.full(n_rare_rows, k)]
    return centres[labels] + rng.normal(size=(n_rows, n_features)), k + 1


def make_triplicates(rng: np.random.Generator, n_features: int, make_original: Callable) -> Case:
    """Repeat up to 600 rows of another generator three times, exactly or with noise of deviation 0.1."""
    points, k = make_original(rng, n_features)
    points = np.repeat(points[:: len(points) // 600 + 1], 3, axis=0)
    return points + rng.choice([0, 0.1]) * rng.normal(size=points.shape), k


def make_clusters_with_sentinels(rng: np.random.Generator, n_features: int) -> Case:
    """Make Gaussian clusters rounded to integers, with 2% of the values replaced by a missing-value code."""
    points, k = make_gaussian_clusters(rng, min(max(n_features, 5), 20))
    return np.where(rng.random(points.shape) < 0.02, rng.choice([999, -999, 9999]), points.round()), k


def make_survey(
    rng: np.random.Generator, n_questions: int, n_choices: int, n_rows: int, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Make one-hot encoded answers from `k` latent classes, and the class of each row.

    Each class has a modal answer to each question, and a quarter of the answers are uniformly random.
    """
    # Of 30 random sets of modes, the one with the largest minimum Hamming distance is used.
    candidates = rng.integers(0, n_choices, (30, k, n_questions))
    distances = (candidates[:, :, None] != candidates[:, None]).sum(axis=3)
    modes = candidates[distances[:, *np.triu_indices(k, 1)].min(axis=1).argmax()]
    labels = rng.integers(0, k, n_rows)
    is_random = rng.random((n_rows, n_questions)) < 0.25
    answers = np.where(is_random, rng.integers(0, n_choices, is_random.shape), modes[labels])
    first_column = 1 if n_choices == 2 else 0  # a binary answer needs one column
    return np.eye(n_choices)[answers, first_column:].reshape(n_rows, -1), labels


def make_random_survey(rng: np.random.Generator, _n_features: int, choice_counts: list[int]) -> Case:
    """Make a survey with 2 to 5 latent classes and 6 to 12 questions."""
    k = int(rng.integers(2, 6))
    n_rows = int(rng.choice([150, 500, 2000]))
    return make_survey(rng, int(rng.integers(6, 13)), int(rng.choice(choice_counts)), n_rows, k)[0], k


def make_null_data(
    rng: np.random.Generator, _n_features: int, draw: Callable, correlated: bool = False
) -> Case:
    """Make one cluster of random shape with `draw(rng, shape)`, and mix its features if `correlated`."""
    n_rows = int(rng.choice([25, 50, 100, 300, 1000, 3000]))
    n_features = int(rng.choice([2, 3, 5, 10, 30, 100, 600]))
    points = draw(rng, (n_rows, n_features)).astype(np.float64)
    if correlated:
        # A power-law spectrum, which ranges from a few dominant directions to a flat one.
        scales = np.arange(1, n_features + 1) ** -rng.uniform(0, 2)
        points = points * scales @ rng.normal(size=(n_features, n_features))
    return points, 1


def draw_gaussian(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Draw from the standard normal distribution."""
    return rng.normal(size=shape)


def draw_uniform(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Draw from the uniform distribution on [0, 1)."""
    return rng.uniform(size=shape)


def draw_heterogeneous_counts(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Draw Poisson counts whose rate is the product of log-normal column and row factors."""
    return rng.poisson(rng.lognormal(-0.5, 1.2, shape[1]) * rng.lognormal(0, 0.3, (shape[0], 1)))


def make_correlated_lognormal(rng: np.random.Generator, n_features: int) -> Case:
    """Make one cluster as the exponential of correlated Gaussian features of unit variance."""
    points, _ = make_null_data(rng, n_features, draw_gaussian, correlated=True)
    return np.exp(points / points.std(axis=0)), 1


def make_overlapping_pair(rng: np.random.Generator, _n_features: int, rotated: bool) -> Case:
    """Make 600 rows of two unit Gaussians in 5 features, 3 apart along the first or a random direction."""
    direction = rng.normal(size=5) if rotated else np.eye(5)[0]
    offsets = np.outer(np.arange(600) % 2, 3 * direction / np.linalg.norm(direction))
    return rng.normal(size=(600, 5)) + offsets, 2


def make_trait_survey(
    rng: np.random.Generator, _n_features: int, level_counts: list[int], skipped_fraction: float = 0
) -> Case:
    """Make ordinal answers without clusters, from a graded response model with 1 to 5 Gaussian traits.

    Each item loads on one trait and has its own uneven thresholds. A skipped answer is NaN.
    """
    n_rows = int(rng.choice([150, 500, 2000]))
    n_traits = int(rng.integers(1, 6))
    n_items = n_traits * int(rng.choice([5, 10, 20]))
    loadings = rng.uniform(0.5, 0.9, n_items) * rng.choice([-1, 1], n_items)
    traits = rng.normal(size=(n_rows, n_traits))[:, np.arange(n_items) % n_traits]
    responses = loadings * traits + np.sqrt(1 - loadings**2) * rng.normal(size=traits.shape)
    thresholds = rng.uniform(-1.5, 1.5, (rng.choice(level_counts) - 1, 1, n_items))
    answers = (responses > thresholds).sum(axis=0)
    return np.where(rng.random(answers.shape) < skipped_fraction, np.nan, answers), 1


# The keys of both tables are part of the seeds, so renaming a family changes its datasets.
CLUSTERED_GENERATORS = {
    "planted, 8 s.d. apart": make_gaussian_clusters,
    "planted, 5 s.d. apart": partial(make_gaussian_clusters, separation=5),
    "planted in 3 columns, the rest noise": partial(make_gaussian_clusters, n_informative=3),
    "planted in 1 column of 2": lambda rng, _: make_gaussian_clusters(rng, 2, n_informative=1),
    "planted, with 2% stray rows": make_clusters_with_outliers,
    "two moons": partial(make_nonconvex_clusters, make_shapes=make_moons),
    "two rings": partial(make_nonconvex_clusters, make_shapes=partial(make_circles, factor=0.4)),
    "20 to 100 clusters": make_many_clusters,
    "a distant cluster of 0.25%": make_rare_cluster,
    "planted, in triplicate": partial(make_triplicates, make_original=make_gaussian_clusters),
    "planted, with codes for no answer": make_clusters_with_sentinels,
    "answers of yes or no": partial(make_random_survey, choice_counts=[2]),
    "answers among 3 to 12 choices": partial(make_random_survey, choice_counts=[3, 4, 5, 8, 12]),
    "two Gaussians 3 s.d. apart, axis-aligned": partial(make_overlapping_pair, rotated=False),
    "two Gaussians 3 s.d. apart, rotated": partial(make_overlapping_pair, rotated=True),
}
NULL_GENERATORS = {
    "Gaussian": partial(make_null_data, draw=draw_gaussian),
    "Gaussian, correlated": partial(make_null_data, draw=draw_gaussian, correlated=True),
    "Gaussian, in triplicate": partial(
        make_triplicates, make_original=partial(make_null_data, draw=draw_gaussian)
    ),
    "uniform": partial(make_null_data, draw=draw_uniform),
    "uniform, correlated": partial(make_null_data, draw=draw_uniform, correlated=True),
    "log-normal": partial(make_null_data, draw=lambda rng, shape: rng.lognormal(size=shape)),
    "log-normal, correlated": make_correlated_lognormal,
    "Student's t, 2 degrees of freedom": partial(
        make_null_data, draw=lambda rng, shape: rng.standard_t(2, shape)
    ),
    "Poisson, mean 3": partial(make_null_data, draw=lambda rng, shape: rng.poisson(3, shape)),
    "Poisson, uneven rows and columns": partial(make_null_data, draw=draw_heterogeneous_counts),
    "binary": partial(make_null_data, draw=lambda rng, shape: rng.integers(0, 2, shape)),
    "Gaussian traits, yes or no": partial(make_trait_survey, level_counts=[2]),
    "Gaussian traits, ordinal": partial(make_trait_survey, level_counts=[3, 4, 5, 7]),
    "Gaussian traits, skipped answers": partial(make_trait_survey, level_counts=[2, 5], skipped_fraction=0.1),
}


def make_case(family: str, seed: int) -> Case:
    """Make dataset number `seed` of `family`, a key of either table of generators."""
    rng = np.random.default_rng([seed, *family.encode()])
    return (CLUSTERED_GENERATORS | NULL_GENERATORS)[family](rng, FEATURE_COUNTS[seed % len(FEATURE_COUNTS)])
