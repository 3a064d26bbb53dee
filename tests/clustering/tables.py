"""Synthetic tables with a ground truth."""

import numpy as np


def make_separated_blobs(sizes=(60, 40, 25), n_features=4, min_distance=12, seed=0):
    """Draw unit Gaussians in shuffled rows, whose two closest means are `min_distance` apart."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(len(sizes), n_features))
    distances = np.linalg.norm(centres[:, None] - centres, axis=2)[np.triu_indices(len(sizes), 1)]
    centres *= min_distance / distances.min()
    truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return centres[truth] + rng.normal(size=(len(truth), n_features)), truth


def make_rings(n_rows=600, seed=0):
    """Draw two concentric rings."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(0, 2, n_rows)
    angle = rng.uniform(0, 2 * np.pi, n_rows)
    radius = 0.4 + 0.6 * truth + rng.normal(0, 0.04, n_rows)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)]), truth
