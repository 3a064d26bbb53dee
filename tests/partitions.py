"""Test helpers that generate or compare partitions."""

import numpy as np

from ensemble_cli.ensembles.features import Features
from ensemble_cli.ensembles.generation import generate_ensemble


def is_same_partition(labels, other_labels):
    """Return whether two label vectors are equal up to relabelling."""
    pairs = set(zip(np.asarray(labels).tolist(), np.asarray(other_labels).tolist(), strict=True))
    return len(pairs) == len({first for first, _ in pairs}) == len({second for _, second in pairs})


def make_blobs(sizes, n_features=4, centre_scale=3.0, seed=0):
    """Return shuffled points from unit-variance Gaussians of the given sizes, and their ground truth."""
    rng = np.random.default_rng(seed)
    ground_truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    centres = centre_scale * rng.normal(size=(len(sizes), n_features))
    return centres[ground_truth] + rng.normal(size=(len(ground_truth), n_features)), ground_truth


def make_ensemble(points, size=6, cluster_range=(2, 8), generators=("kmeans",), seed=0):
    """Generate a small ensemble from an array of points."""
    return generate_ensemble(
        Features(points), size=size, generators=generators, cluster_range=cluster_range, seed=seed
    )


def build_reference_incidence(labels):
    """Return the dense incidence matrix of an n × m label matrix, from its definition."""
    return np.hstack([column[:, None] == np.unique(column[column >= 0]) for column in labels.T]).astype(float)
