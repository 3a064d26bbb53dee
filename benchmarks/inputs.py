"""Features and base clusterings for the benchmarks, saved once so that each process only loads them."""

import math
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ensemble_cli.datasets.lookup import load_dataset
from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.ensembles.generation import DEFAULT_MAX_CLUSTERS, generate_ensemble
from ensemble_cli.methods.registry import get_method
from ensemble_cli.numerics.kmeans import find_nearest_centres, run_kmeans
from ensemble_cli.preprocessing.scaling import scale_features

# Up to this size a base clustering has at most √n clusters. Above it the cap for users' tables applies.
_MAX_ROWS_FOR_SQRT_CLUSTERS = 100_000
# Fine base clusterings are fitted on this many rows, to save time.
_N_CENTRE_FIT_ROWS = 30_000
# A first run on this many rows loads the compiled kernels.
_N_WARMUP_ROWS = 200


class Case(NamedTuple):
    """The input of a benchmark."""

    title: str
    features_path: Path | None  # a .npy file, n × d
    labels_path: Path  # a .npy file of base clusterings, n × m
    k: int


def load_real_dataset(name):
    """Return the features and the number of classes of a dataset in the catalogue."""
    dataset = load_dataset(name, data_dir=os.environ.get("ENSEMBLE_DATA_DIR"))
    return dataset.features, len(set(dataset.ground_truth))


def make_overlapping_blobs(n_rows):
    """Return ten overlapping Gaussian clusters in 16 dimensions, and their number.

    In an ensemble on these points, nearly every row is a microcluster of its own.
    """
    rng = np.random.default_rng(2027)
    return rng.normal(size=(10, 16))[rng.integers(0, 10, n_rows)] + rng.normal(size=(n_rows, 16)), 10


def prepare_case(directory, source, n_members=20):
    """Save features and k-means base clusterings. `source` is a dataset name or a synthetic row count."""
    if isinstance(source, str):
        values, k = load_real_dataset(source)
        title = source
    else:
        values, k = make_overlapping_blobs(source)
        title = f"{source:,} blobs"
    case = Case(title, directory / f"{source}.npy", directory / f"{source}-pool-{n_members}.npy", k)
    if not case.labels_path.exists():
        features = Features(scale_features(values, "zscore"))
        n_rows = len(values)
        max_clusters = math.isqrt(n_rows) if n_rows <= _MAX_ROWS_FOR_SQRT_CLUSTERS else DEFAULT_MAX_CLUSTERS
        ensemble = generate_ensemble(
            features, size=n_members, generators=["kmeans"], cluster_range=(2, max_clusters), seed=0
        )
        np.save(case.features_path, features.values)
        np.save(case.labels_path, np.ascontiguousarray(ensemble.labels))
    return case


def prepare_fine_case(case):
    """Save 20 base clusterings with up to √n clusters for the features of `case`."""
    fine_case = case._replace(
        title=f"{case.title}, up to √n clusters", labels_path=case.labels_path.with_suffix(".fine.npy")
    )
    if not fine_case.labels_path.exists():
        features = Features(np.load(case.features_path))
        cluster_counts = np.random.default_rng(0).integers(2, math.isqrt(len(features)) + 1, 20).tolist()
        labelings = []
        for seed, k in enumerate(cluster_counts):
            centres = run_kmeans(features.values[:_N_CENTRE_FIT_ROWS], k, seed, max_iter=20).centres
            labelings.append(find_nearest_centres(features.points, centres))
        np.save(fine_case.labels_path, np.column_stack(labelings))
    return fine_case


def prepare_consensus(case, *method_names, params=None):
    """Return a workload that builds one ensemble from the array of labels, and runs the methods on it."""
    methods = [get_method(name) for name in method_names]
    labels = np.load(case.labels_path)
    needs_features = any(method.needs_features or method.ensemble_generator for method in methods)
    values = np.load(case.features_path) if needs_features else None

    def run_methods(rows=slice(None)):
        features = None if values is None else Features(values[rows])
        ensemble = Ensemble.from_labelings(labels[rows], features)
        for method in methods:
            method.run(method.generate_ensemble(features, case.k) or ensemble, case.k, params=params)

    run_methods(slice(_N_WARMUP_ROWS))
    return run_methods
