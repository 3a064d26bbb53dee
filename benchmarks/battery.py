"""The default method's time on the real datasets of both batteries, against UMAP with k-means."""

import warnings
from time import perf_counter

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import pairwise_distances, silhouette_score
from sklearn.preprocessing import scale
from sklearn.utils import resample

from benchmarks.measure import format_duration, time_call
from benchmarks.quality import BATTERY, fit_default_method, load_battery_dataset

_MAX_COMPONENTS = 50
_CANDIDATE_KS = range(2, 21)
# Bounds the run time. From 4,096 rows UMAP would also compile another neighbour search, which takes minutes.
_MAX_ROWS = 2000
_N_WARMUP_ROWS = 300


def prepare_peer_input(table):
    """Return the leading principal components of the z-scores, with categories one-hot encoded."""
    if isinstance(table, dict):
        table = np.hstack(list(table.values()))
    elif isinstance(table, pd.DataFrame):
        table = pd.get_dummies(table)
    points = np.nan_to_num(scale(np.asarray(table, float)))
    return PCA(min(_MAX_COMPONENTS, *points.shape), random_state=0).fit_transform(points)


def fit_peer(points):
    """Return the labels of k-means on a UMAP embedding, at the k with the best silhouette."""
    from umap import UMAP

    embedding = UMAP(n_components=5, min_dist=0, n_neighbors=min(15, len(points) - 1)).fit_transform(points)
    distances = pairwise_distances(embedding)
    return max(
        (KMeans(k, n_init=1, random_state=0).fit_predict(embedding) for k in _CANDIDATE_KS),
        key=lambda labels: silhouette_score(distances, labels, metric="precomputed"),
    )


def _load_table(directory, entry):
    """Load the dataset of a row of `index.csv`, or a random sample of `_MAX_ROWS` of its rows."""
    table, _ = load_battery_dataset(directory, entry.name, entry.kind)
    if entry.rows <= _MAX_ROWS:
        return table
    return resample(table, n_samples=_MAX_ROWS, replace=False, random_state=0)


def _time_dataset(table):
    """Return the seconds of our fit, of the peer's fit, and of the preparation of the peer's input."""
    with warnings.catch_warnings(action="ignore"):
        start_time = perf_counter()
        points = prepare_peer_input(table)
        preparation_seconds = perf_counter() - start_time
        return time_call(fit_default_method, table), time_call(fit_peer, points), preparation_seconds


def _build_row(title, times):
    """Build a row of the table from the results of `_time_dataset`."""
    our_times, peer_times, preparation_times = np.transpose(times)
    total_peer_times = peer_times + preparation_times
    return {
        "Real datasets": f"{title} ({len(times)})",
        "Ours, median": format_duration(np.median(our_times)),
        "Baseline, median": format_duration(np.median(peer_times)),
        "Median speed-up": f"{np.median(peer_times / our_times):.2f}×",
        "With the baseline's scaling and PCA": f"{np.median(total_peer_times / our_times):.2f}×",
        "Ours is slower on": (our_times > peer_times).sum(),
    }


def compare_with_umap(_directory, step=1):
    """Yield the times on every `step`-th real dataset of each battery, after JIT compilation."""
    if not BATTERY.is_dir():
        yield {"Real datasets": "skipped: needs ../shared/battery"}
        return
    _time_dataset(np.random.default_rng(0).normal(size=(_N_WARMUP_ROWS, 8)))
    all_times = []
    for title, directory in ("First battery", BATTERY), ("Second battery", BATTERY / "second"):
        entries = pd.read_csv(directory / "index.csv").query("kind != 'shape'")[::step].itertuples()
        times = [_time_dataset(_load_table(directory, entry)) for entry in entries]
        all_times += times
        yield _build_row(title, times)
    yield _build_row("Both", all_times)
