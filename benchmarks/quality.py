"""Measure the default method's quality on labelled real data, on synthetic clusters and on null data.

    python -m benchmarks.quality [battery] [synthetic] [--battery DIR] [--sets N] [--csv FILE]

The two batteries of real datasets may not be redistributed, and are skipped if they are absent.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from benchmarks import synthetic
from ensemble_cli import ConsensusClustering

BATTERY = Path(__file__).resolve().parents[2] / "shared" / "battery"
# The method was developed on lower seeds.
FIRST_HELD_OUT_SEED = 500_000

Table = np.ndarray | pd.DataFrame | dict[str, np.ndarray]


def load_battery_dataset(directory: Path, name: str, kind: str) -> tuple[Table, np.ndarray]:
    """Return a table or a dict of tables, and the ground truth, with -1 for a shape's noise points."""
    if (path := directory / kind / f"{name}.csv.gz").exists():
        frame = pd.read_csv(path)
        return frame.drop(columns="class"), pd.factorize(frame["class"])[0]
    with np.load(directory / kind / f"{name}.npz") as arrays:
        ground_truth = arrays["y"].astype(int) - 1 if kind == "shape" else pd.factorize(arrays["y"])[0]
        tables = {key: arrays[key] for key in arrays if key.startswith("X")}
        return tables.get("X", tables), ground_truth


def fit_default_method(table: Table, k: int | None = None, seed: int = 0) -> ConsensusClustering:
    """Fit the default estimator, with its warnings suppressed."""
    with warnings.catch_warnings(action="ignore"):
        return ConsensusClustering(k, random_state=seed).fit(table)


def compute_best_jaccard(ground_truth: np.ndarray, partitions: list[np.ndarray]) -> np.ndarray:
    """Return each class's best Jaccard index with a cluster of any of `partitions`."""
    tables = [contingency_matrix(ground_truth, labels) for labels in partitions]
    indices = [table / (table.sum(axis=0) + table.sum(axis=1, keepdims=True) - table) for table in tables]
    return np.hstack(indices).max(axis=1)


def score_dataset(directory: Path, name: str, kind: str, seed: int) -> dict:
    """Return one row of scores: with k unknown and with k given."""
    table, ground_truth = load_battery_dataset(directory, name, kind)
    n_classes, is_labelled = ground_truth.max() + 1, ground_truth >= 0

    def score_labels(labels: np.ndarray, metric=adjusted_rand_score) -> float:
        return metric(ground_truth[is_labelled], labels[is_labelled])

    start_time = time.process_time()
    model = fit_default_method(table, seed=seed)
    cpu_seconds = time.process_time() - start_time
    labels_given_k = fit_default_method(table, n_classes, seed).labels_
    paths = pd.Series(model.subclusters_).astype(object).fillna("").str.split(".")
    tree_levels = [paths.str[: depth + 1].str.join(".").to_numpy() for depth in range(paths.str.len().max())]
    tree_jaccard, offered_jaccard = (
        compute_best_jaccard(ground_truth[is_labelled], [labels[is_labelled] for labels in partitions])
        for partitions in (tree_levels, [model.labels_, *model.levels_.values()])
    )
    return {
        "name": name,
        "kind": kind,
        "k": model.n_clusters_,
        "classes": n_classes,
        "ARI, k unknown": score_labels(model.labels_),
        "best of three": max(map(score_labels, list(model.levels_.values())[:3])),
        "ARI, k given": score_labels(labels_given_k),
        "NMI, k unknown": score_labels(model.labels_, normalized_mutual_info_score),
        "NMI, k given": score_labels(labels_given_k, normalized_mutual_info_score),
        "Jaccard, tree": tree_jaccard.mean(),
        "Jaccard, offered": offered_jaccard.mean(),
        "Jaccard, both": np.maximum(tree_jaccard, offered_jaccard).mean(),
        "no clusters": model.n_clusters_ == 1,
        "CPU s": cpu_seconds,
    }


def print_battery_table(directory: Path, seed: int) -> pd.DataFrame:
    """Print the mean scores for each kind of dataset beside the best peer's, and return each dataset's."""
    index = pd.read_csv(directory / "index.csv")
    datasets = zip(index["name"], index["kind"], strict=True)
    scores = pd.DataFrame(
        Parallel(-1)(delayed(score_dataset)(directory, *dataset, seed) for dataset in datasets)
    )
    peer_scores = pd.read_csv(directory / "peers.csv").query("~method.str.startswith('ensemble')")
    peer_scores = peer_scores.pivot_table("ari", "name", ["k_given", "method"]).loc[scores["name"]]
    masks = {"all real": scores["kind"] != "shape"} | {
        kind: scores["kind"] == kind for kind in scores["kind"]
    }
    rows = {}
    for group, mask in masks.items():
        peer_means = peer_scores[mask.to_numpy()].dropna(axis=1).mean()
        rows[group] = {
            "sets": mask.sum(),
            **scores[mask].drop(columns=["name", "kind", "k", "classes"]).mean(),
            "best peer, k unknown": peer_means[False].max(),
            "best peer, k given": peer_means[True].max(),
        }
    print(pd.DataFrame(rows).T.to_markdown(floatfmt=("", ".0f", *[".3f"] * 12)), end="\n\n")
    return scores


def select_k_for_synthetic_case(family: str, seed: int) -> tuple[int, int]:
    """Return the selected and the true number of clusters."""
    points, true_k = synthetic.make_case(family, seed)
    return fit_default_method(points, seed=seed).n_clusters_, true_k


def print_synthetic_table(n_datasets: int, first_seed: int) -> None:
    """Print how often the selected k is correct, for each family of clustered or null data."""
    print("| Data | Datasets | Correct k | No clusters found | Another k |\n|---|--:|--:|--:|--:|")
    seeds = range(first_seed, first_seed + n_datasets)
    for family in synthetic.CLUSTERED_GENERATORS | synthetic.NULL_GENERATORS:
        results = Parallel(-1)(delayed(select_k_for_synthetic_case)(family, seed) for seed in seeds)
        selected_ks, true_ks = np.array(results).T
        n_correct = (selected_ks == true_ks).sum()
        n_missed = ((selected_ks == 1) & (true_ks > 1)).sum()
        n_other = n_datasets - n_correct - n_missed
        print(f"| {family} | {n_datasets} | {n_correct} | {n_missed} | {n_other} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["battery", "synthetic"])
    parser.add_argument("--battery", type=Path, default=BATTERY)
    parser.add_argument("--seed", type=int, default=0, help="the seed for the battery")
    parser.add_argument("--csv", type=Path, help="a file for the scores of each dataset of the battery")
    parser.add_argument("--sets", type=int, default=120, help="the datasets in each synthetic family")
    parser.add_argument("--first-seed", type=int, default=FIRST_HELD_OUT_SEED)
    options = parser.parse_args()
    if not options.battery.is_dir():
        print(f"There is no battery in {options.battery}.")
    elif "battery" in options.parts:
        directories = options.battery, options.battery / "second"
        scores = pd.concat([print_battery_table(directory, options.seed) for directory in directories])
        if options.csv:
            scores.to_csv(options.csv, index=False)
    if "synthetic" in options.parts:
        print_synthetic_table(options.sets, options.first_seed)


if __name__ == "__main__":
    main()
