"""The default method against peer libraries, and its cost on categorical and sparse tables."""

import json
import os
import shutil
import sys
import tempfile
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.inputs import prepare_case
from benchmarks.measure import measure_call, measure_command, measure_in_rounds, measure_process

# Each command on 500 rows takes seconds, so more rounds are affordable than on a million.
_N_SMALL_ROUNDS = 4
_N_LARGE_ROUNDS = 2

KMEANS_SCRIPT = """
import sys, pandas as pd
from sklearn.cluster import KMeans
KMeans(int(sys.argv[2]), n_init=10, random_state=0).fit(pd.read_csv(sys.argv[1]))
"""


def write_embeddings(directory, n_rows=100_000, n_features=384, k=52):
    """Write unit vectors in `k` clusters of log-normal size, each stretched along five directions."""
    path = directory / f"embeddings-{n_rows}.npz"
    if not path.exists():
        rng = np.random.default_rng(2027)
        weights = rng.lognormal(0, 0.7, k)
        labels = rng.choice(k, n_rows, p=weights / weights.sum())
        points = rng.standard_normal((n_rows, n_features), np.float32)
        for cluster in range(k):
            in_cluster = labels == cluster
            centre, directions = np.vsplit(rng.normal(size=(6, n_features)), [1])
            points[in_cluster] += centre + 0.2 * rng.normal(size=(in_cluster.sum(), 5)) @ directions
        np.savez(path, points=points / np.linalg.norm(points, axis=1, keepdims=True), groups=labels)
    return path


def write_blobs(directory, n_rows, k, centre_std=3, n_features=16):
    """Write a CSV file of `k` Gaussian clusters of unit variance."""
    path = directory / f"blobs-{n_rows}-{k}-{centre_std}.csv"
    if not path.exists():
        rng = np.random.default_rng(n_rows + k)
        points = centre_std * rng.normal(size=(k, n_features))[rng.integers(0, k, n_rows)]
        points += rng.normal(size=points.shape)
        header = ",".join(f"x{column}" for column in range(n_features))
        np.savetxt(path, points, "%.6f", ",", header=header, comments="")
    return path


def write_categorical_table(directory, n_rows=100_000):
    """Write 20 columns of 50 categories, in 8 clusters. Half of the cells hold their cluster's mode."""
    rng = np.random.default_rng(2027)
    modes = rng.integers(0, 50, (8, 20))[rng.integers(0, 8, n_rows)]
    codes = np.where(rng.random(modes.shape) < 0.5, modes, rng.integers(0, 50, modes.shape))
    categories = np.array([f"val{code}" for code in range(50)])
    path = directory / "categories.csv"
    pd.DataFrame(categories[codes]).add_prefix("q").to_csv(path, index=False)
    return path


def write_term_counts(directory, n_rows=100_000, n_terms=30_000):
    """Write a document-term matrix of density 1%. A fifth of a row's tokens come from one of 12 topics."""
    rng = np.random.default_rng(2027)
    document_length = n_terms // 100
    n_topic_tokens = document_length // 5
    tokens = rng.integers(0, n_terms, (n_rows, document_length), np.int32)
    # Each topic has a range of 500 terms.
    tokens[:, :n_topic_tokens] = tokens[:, :n_topic_tokens] % 500 + 500 * rng.integers(0, 12, (n_rows, 1))
    counts = sparse.csr_array(
        (np.ones(tokens.size), tokens.ravel(), np.arange(n_rows + 1) * document_length), (n_rows, n_terms)
    )
    counts.sum_duplicates()
    path = directory / "documents.npz"
    sparse.save_npz(path, counts, compressed=False)
    return path


def prepare_embeddings_fit(data_path, use_peer, score_path):
    """Return a workload that clusters the embeddings with our estimator or EVoC, and writes the ARI."""
    from sklearn.metrics import adjusted_rand_score

    if use_peer:
        from evoc import EVoC as Clusterer
    else:
        from ensemble_cli import ConsensusClustering as Clusterer
    with np.load(data_path) as arrays:
        points, ground_truth = arrays["points"], arrays["groups"]
    Clusterer().fit_predict(points[:5000])  # triggers JIT compilation
    return lambda: score_path.write_text(
        f"{adjusted_rand_score(ground_truth, Clusterer().fit_predict(points)):.3f}"
    )


def prepare_kmeans_fit(table_path, k):
    """Return a workload that fits scikit-learn's k-means with ten initializations."""
    from sklearn.cluster import KMeans

    points = pd.read_csv(table_path).to_numpy()
    return lambda: KMeans(k, n_init=10, random_state=0).fit(points)


def _build_row(job, our_cost, peer_cost=None, result=""):
    """Build a row of the table, with the speed-up over the peer if there is one."""
    return {
        "Job": job,
        "Ours": our_cost,
        "Baseline": peer_cost or "",
        "Speed-up": f"{peer_cost.seconds / our_cost.seconds:.2f}×" if peer_cost else "",
        "Result": result,
    }


def _measure_cluster(directory, path, *options):
    """Measure `ensemble cluster`. Earlier output is deleted, because an unchanged file is not written."""
    shutil.rmtree(directory / "clusters", ignore_errors=True)
    return measure_command("cluster", path, *options, "--out", directory / "clusters")


def _measure_labelling(directory, *arguments):
    """Measure a command that writes one file of labels."""
    (directory / "labels.csv").unlink(missing_ok=True)
    return measure_command(*arguments, "--out", directory / "labels.csv")


def _format_selected_k(directory):
    return f"k = {json.loads((directory / 'clusters' / 'summary.json').read_text())['k']}"


def _measure_against_kmeans(directory, table, k, n_rounds, *other_commands):
    """Return the costs of the KMeans script, of `ensemble cluster`, and of commands that write labels."""
    return measure_in_rounds(
        n_rounds,
        partial(measure_process, sys.executable, "-c", KMEANS_SCRIPT, table, k),
        partial(_measure_cluster, directory, table),
        *(partial(_measure_labelling, directory, *arguments) for arguments in other_commands),
    )


def measure_small_table(directory):
    """Yield the cost of each command on 500 rows, against pandas and KMeans with the true k."""
    table, pool = write_blobs(directory, 500, 4), directory / "pool.csv"
    pd.DataFrame(np.load(prepare_case(directory, 500).labels_path)).add_prefix("run").to_csv(
        pool, index=False
    )
    # The first round fills the usual cache of compiled kernels.
    peer_cost, cluster_cost, predict_cost, consensus_cost = _measure_against_kmeans(
        directory, table, 4, _N_SMALL_ROUNDS, ["predict", directory / "clusters", table], ["consensus", pool]
    )
    yield _build_row(
        "`cluster`, 500 × 16, 4 clusters", cluster_cost, peer_cost, _format_selected_k(directory)
    )
    yield _build_row("`predict` on those rows", predict_cost, peer_cost)
    yield _build_row("`consensus`, 500 rows × 20 labelings", consensus_cost, peer_cost)
    with tempfile.TemporaryDirectory() as empty_cache, patch.dict(os.environ, NUMBA_CACHE_DIR=empty_cache):
        first_cost = _measure_cluster(directory, table)
    yield _build_row("The first `cluster` after installation, which compiles", first_cost, peer_cost)


def measure_large_table(directory, n_rows=1_000_000):
    """Yield the cost of `cluster` and `predict` on a long CSV file, against pandas and KMeans."""
    job = f"`cluster`, {n_rows:,} × 16, 10"
    table = write_blobs(directory, n_rows, 10, centre_std=3)
    peer_cost, cluster_cost, predict_cost = _measure_against_kmeans(
        directory, table, 10, _N_LARGE_ROUNDS, ["predict", directory / "clusters", table]
    )
    yield _build_row(f"{job} well-separated clusters", cluster_cost, peer_cost, _format_selected_k(directory))
    yield _build_row("`predict` on those rows", predict_cost, peer_cost)
    table = write_blobs(directory, n_rows, 10, centre_std=1)
    peer_cost, cluster_cost = _measure_against_kmeans(directory, table, 10, n_rounds=1)
    yield _build_row(f"{job} overlapping clusters", cluster_cost, peer_cost, _format_selected_k(directory))


def compare_with_evoc(directory, n_rows=100_000):
    """Yield the cost of the estimator on unit vectors, against EVoC with its defaults."""
    embeddings = write_embeddings(directory, n_rows)
    our_score, peer_score = directory / "ours.txt", directory / "peer.txt"
    our_cost = measure_call(prepare_embeddings_fit, embeddings, False, our_score)
    peer_cost = measure_call(prepare_embeddings_fit, embeddings, True, peer_score)
    scores = f"ARI {our_score.read_text()}, against {peer_score.read_text()}"
    yield _build_row(f"{n_rows:,} × 384 unit vectors, 52 unbalanced clusters", our_cost, peer_cost, scores)


def measure_other_tables(directory, n_rows=100_000):
    """Yield the cost of `cluster` at a large k against KMeans in Python, and on discrete tables."""
    for k in 400, 500:
        table = write_blobs(directory, 6000, k, centre_std=1)
        our_cost = _measure_cluster(directory, table, "--k", k)
        yield _build_row(
            f"`cluster --k {k}`, 6,000 × 16", our_cost, measure_call(prepare_kmeans_fit, table, k)
        )
    for job, write_table in (
        (f"`cluster`, {n_rows:,} rows of 20 columns of 50 categories, 8 clusters", write_categorical_table),
        (f"`cluster`, sparse {n_rows:,} × 30,000, density 1%, 12 topics", write_term_counts),
    ):
        our_cost = _measure_cluster(directory, write_table(directory, n_rows))
        yield _build_row(job, our_cost, result=_format_selected_k(directory))
