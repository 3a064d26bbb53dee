"""Small synthetic ensembles, and building blocks for the reference implementations in the tests."""

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import cdist, squareform
from scipy.special import softmax

from ensemble_cli.ensembles.ensemble import Ensemble
from tests.partitions import is_same_partition as is_same_partition

# These take a large part of a second even on a small ensemble, so most tests of all methods mark them `slow`.
SLOW_METHODS = {"ceam", "lta", "gtlec"}


def make_synthetic_ensemble(seed, n=45, m=6, fuzzy=False):
    """Make m Voronoi partitions, of 2 to 6 cells, of n points in three overlapping Gaussian clusters.

    With `fuzzy`, every other base clustering has fuzzy memberships.
    """
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(n, 2)) + 3.5 * np.eye(3, 2)[np.arange(n) % 3]
    member_distances = [
        cdist(points, rng.choice(points, rng.integers(2, 7), replace=False)) for _ in range(m)
    ]
    memberships = [
        softmax(-distances, axis=1) if fuzzy and member % 2 == 0 else None
        for member, distances in enumerate(member_distances)
    ]
    return Ensemble(
        np.column_stack([distances.argmin(axis=1) for distances in member_distances]),
        memberships=memberships,
        generator_names=["kmeans" if member is None else "fcm" for member in memberships],
    )


def make_noisy_ensemble(truth, seed, m=15, noise=0.08):
    """Make m copies of `truth` with permuted label values, each label redrawn with probability `noise`."""
    rng = np.random.default_rng(seed)
    k = truth.max() + 1
    labels = np.where(rng.random((m, len(truth))) < noise, rng.integers(k, size=(m, len(truth))), truth)
    return Ensemble(np.column_stack([rng.permutation(k)[member] for member in labels]))


def encode_members(ensemble):
    """Return the one-hot matrix of each base clustering."""
    return [np.eye(column.max() + 1)[column] for column in ensemble.labels.T]


def run_reference_average_linkage(distances, k):
    """Return k clusters by SciPy's average linkage on a square matrix of distances."""
    return cut_tree(linkage(squareform(distances, checks=False), "average"), k).ravel()
