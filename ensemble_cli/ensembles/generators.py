"""The built-in generators. Each maps (features, k, seed) to one base clustering with up to k clusters."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from ensemble_cli.ensembles.features import Features
from ensemble_cli.numerics.arrays import Floats, Labels, rescale_by_max_abs
from ensemble_cli.numerics.fuzzy_cmeans import run_fuzzy_cmeans
from ensemble_cli.numerics.graphs.landmarks import build_landmark_graph, select_landmarks
from ensemble_cli.numerics.graphs.njw import embed_graph
from ensemble_cli.numerics.graphs.scaled_exponential import (
    build_exponential_graph,
    build_normal_density_graph,
)
from ensemble_cli.numerics.graphs.transfer_cut import compute_transfer_embedding
from ensemble_cli.numerics.groups import compute_group_means
from ensemble_cli.numerics.kmeans import find_nearest_centres, run_kmeans
from ensemble_cli.numerics.mixtures import fit_full_gaussian_mixture
from ensemble_cli.numerics.rows import hash_rows
from ensemble_cli.preprocessing.scaling import scale_features, transform_to_ranks
from ensemble_cli.seeds import Stream, derive_seed

# The seed indexes this tuple, so its order affects results.
_RANDOM_SCALINGS = ("zscore", "minmax", "rank")
# Empirical. Keeps the covariance matrices of z-scores positive definite.
_MIXTURE_RIDGE = 1e-3
# The number of representatives, p, in the U-SPEC paper.
_USPEC_LANDMARKS = 1000
# The number of nearest representatives, K, in the U-SPEC paper.
_USPEC_NEIGHBOURS = 5
# The range of the number of neighbours in the MDEC paper, both ends included.
_MDEC_NEIGHBOUR_RANGE = (5, 20)
# The range of the bandwidth factor μ in the MDEC paper.
_MDEC_MU_RANGE = (0.2, 0.8)

MdecKernel = Literal["program", "paper"]


class BaseClustering(NamedTuple):
    """One ensemble member."""

    labels: Labels  # (n_samples,)
    memberships: Floats | None = None  # (n_samples, k), if it is fuzzy


Generator = Callable[[Features, int, int], BaseClustering]


def generate_kmeans_member(features: Features, k: int, seed: int) -> BaseClustering:
    """Run k-means once."""
    return BaseClustering(run_kmeans(features.points, k, seed).labels)


def generate_fcm_member(features: Features, k: int, seed: int) -> BaseClustering:
    """Run fuzzy c-means once."""
    memberships = run_fuzzy_cmeans(features.values, k, seed)
    return BaseClustering(memberships.argmax(axis=1), memberships)


def generate_subspace_member(features: Features, k: int, seed: int) -> BaseClustering:
    """Run k-means on a random half of the features, rounded up."""
    n_features = features.values.shape[1]
    columns = np.random.default_rng(seed).choice(n_features, (n_features + 1) // 2, replace=False)
    return BaseClustering(run_kmeans(features.values[:, columns], k, seed).labels)


def generate_subsample_member(features: Features, k: int, seed: int) -> BaseClustering:
    """Run k-means on a random half of the samples, and assign every sample to its nearest centre."""
    rows = np.random.default_rng(seed).choice(len(features), max(k, len(features) // 2), replace=False)
    centres = run_kmeans(features.values[rows], k, seed).centres
    return BaseClustering(find_nearest_centres(features.points, centres))


def generate_rescaled_member(features: Features, k: int, seed: int) -> BaseClustering:
    """Run k-means after a randomly chosen scaling: z-score, min-max or rank transform."""
    scaling = _RANDOM_SCALINGS[derive_seed(seed, Stream.SCALING) % len(_RANDOM_SCALINGS)]
    return generate_kmeans_member(_get_rescaled_features(features, scaling), k, seed)


def generate_mixture_member(features: Features, k: int, seed: int) -> BaseClustering:
    """Fit a Gaussian mixture with full covariances to the z-scores, initialized by k-means."""
    z_scores = _get_rescaled_features(features, "zscore").values
    initial_labels = run_kmeans(features.points, k, seed).labels
    memberships = fit_full_gaussian_mixture(z_scores, initial_labels, ridge=_MIXTURE_RIDGE)
    return BaseClustering(memberships.argmax(axis=1), memberships)


def generate_uspec_member(
    features: Features, k: int, seed: int, *, n_init: int = 3, max_iter: int = 100
) -> BaseClustering:
    """Run U-SPEC (Huang et al., 2020): a transfer cut of the graph between samples and landmarks.

    `n_init` and `max_iter` apply to the k-means on the spectral embedding.
    """
    landmarks = select_landmarks(features.values, _USPEC_LANDMARKS, seed)
    graph = build_landmark_graph(features.values, landmarks, _USPEC_NEIGHBOURS)
    embedding = compute_transfer_embedding(graph, k)
    return BaseClustering(run_kmeans(embedding, k, seed, n_init=n_init, max_iter=max_iter).labels)


def generate_mdec_member(
    features: Features, k: int, seed: int, *, fraction: float = 0.5, kernel: MdecKernel = "program"
) -> BaseClustering:
    """Run spectral clustering on a random `fraction` of the features, with a random kernel (MDEC).

    `kernel` selects the graph of the authors' program or that of their paper (Huang et al., 2022).
    """
    n_samples, n_features = features.values.shape
    if k == 1:  # includes a single sample, which has no neighbours
        return BaseClustering(np.zeros(n_samples, np.int32))
    rng = np.random.default_rng(seed)
    columns = rng.choice(n_features, max(1, int(fraction * n_features + 0.5)), replace=False)
    n_neighbours = min(int(rng.integers(*_MDEC_NEIGHBOUR_RANGE, endpoint=True)), n_samples - 1)
    rows = rng.permutation(n_samples)  # the input order must not select among tied neighbours
    build_graph = build_normal_density_graph if kernel == "program" else build_exponential_graph
    subspace = features.values[np.ix_(rows, columns)]
    points = rescale_by_max_abs(subspace - np.median(subspace, axis=0))  # the kernels add an absolute epsilon
    embedding = embed_graph(build_graph(points, n_neighbours, rng.uniform(*_MDEC_MU_RANGE)), k)
    # Duplicate points differ only in how ties among neighbours were broken, so they share their mean.
    duplicates = np.unique(hash_rows(points), return_inverse=True)[1]
    embedding = compute_group_means(embedding, duplicates)[duplicates]
    labels = run_kmeans(embedding, k, seed, n_init=3, max_iter=100).labels
    return BaseClustering(labels[np.argsort(rows)])


# By the names that configs use.
GENERATORS: dict[str, Generator] = {
    "kmeans": generate_kmeans_member,
    "fcm": generate_fcm_member,
    "subspace": generate_subspace_member,
    "subsample": generate_subsample_member,
    "scalings": generate_rescaled_member,
    "gmm": generate_mixture_member,
    "uspec": generate_uspec_member,
    "mdec": generate_mdec_member,
}


def _get_rescaled_features(features: Features, scaling: str) -> Features:
    """Return `features` under one of `_RANDOM_SCALINGS`, cached for the other members."""

    def rescale_features() -> Features:
        if scaling == "rank":
            return Features(transform_to_ranks(features.values))
        return Features(scale_features(features.values, scaling))

    return features.get_or_compute(("rescaled", scaling), rescale_features)
