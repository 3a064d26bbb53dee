"""Measure the cluster tree: nested types, false subclusters, distant groups, and its cost.

python -m benchmarks.tree [nested] [flat] [distant] [scaling] [--sets N]
"""

import argparse
import time
import tracemalloc

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import adjusted_rand_score

from benchmarks.quality import FIRST_HELD_OUT_SEED, compute_best_jaccard, fit_default_method

# A type is recovered if a leaf has this Jaccard index with it.
MIN_JACCARD = 0.7
FLAT_FAMILIES = ["Gaussian", "log-normal", "exponential", "Poisson", "negative binomial"]
NESTED_VARIANTS = {
    "20,000 × 50": {},
    "200,000 × 50": {"n_rows": 200_000},
    "types further apart": {"type_scale": 0.9},
    "20,000 × 200": {"n_features": 200, "type_scale": 0.35},
    "20,000 × 10": {"n_features": 10, "type_scale": 1.8},
    "12 families of 4": {"n_families": 12, "n_types": 4},
    "Poisson counts": {"type_scale": 0.8, "as_counts": True},
}


def make_nested_clusters(
    seed: int,
    n_rows: int = 20_000,
    n_features: int = 50,
    n_families: int = 8,
    n_types: int = 6,
    type_scale: float = 0.62,
    as_counts: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Make families of types, with unit noise and sizes proportional to rank ** -1.2 in random order."""
    rng = np.random.default_rng(seed)
    centres = np.repeat(rng.normal(0, 2, (n_families, n_features)), n_types, axis=0)
    centres += rng.normal(0, type_scale, centres.shape)
    weights = rng.permutation(np.arange(1, len(centres) + 1) ** -1.2)
    types = rng.choice(len(centres), n_rows, p=weights / weights.sum())
    points = centres[types] + rng.normal(size=(n_rows, n_features))
    return rng.poisson(np.exp(2 + 0.4 * points)) if as_counts else points, types


def make_flat_clusters(family: str, seed: int, n_rows: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Make 2 to 8 unimodal clusters of one of `FLAT_FAMILIES`, which have no subclusters."""
    rng = np.random.default_rng([seed, *family.encode()])
    k, n_features = rng.integers(2, 9), rng.choice([2, 5, 10, 20, 50, 100])
    truth = rng.choice(k, n_rows or rng.choice([300, 1000, 8000]), p=rng.dirichlet([5] * k))
    if family in ("Poisson", "negative binomial"):
        n_features = 30 + 3 * n_features
        rates = np.exp(rng.normal(size=(k, n_features)) + rng.normal(size=n_features))[truth]
        rates *= rng.lognormal(0, 0.4, (len(truth), 1))
        return rng.poisson(rates if family == "Poisson" else rates * rng.gamma(2, 0.5, rates.shape)), truth
    centres = rng.normal(size=(k, n_features))
    centres *= 10 / np.linalg.norm(centres[:, None] - centres, axis=2)[np.triu_indices(k, 1)].min()
    draw = {"Gaussian": rng.normal, "log-normal": rng.lognormal, "exponential": rng.exponential}[family]
    noise = draw(size=(len(truth), n_features))
    return centres[truth] + noise / noise.std(), truth


def score_nested(variant: str, seed: int) -> dict:
    """Return the types that the leaves recover, and the ARI with the number of types given."""
    points, types = make_nested_clusters(seed, **NESTED_VARIANTS[variant])
    leaves = pd.factorize(fit_default_method(points).subclusters_)[0]
    return {
        "input": variant,
        "types recovered": (compute_best_jaccard(types, [leaves]) > MIN_JACCARD).sum(),
        "leaves": leaves.max() + 1,
        "ARI, k = 48": adjusted_rand_score(types, fit_default_method(points, 48).labels_),
    }


def has_false_subcluster(family: str, seed: int) -> bool:
    """Return whether two sibling subclusters consist mostly of the same true cluster."""
    points, truth = make_flat_clusters(family, seed)
    model = fit_default_method(points)
    leaves = pd.DataFrame({"cluster": model.labels_, "leaf": model.subclusters_, "truth": truth})
    majorities = leaves.groupby(["cluster", "leaf"], observed=True)["truth"].agg(lambda each: each.mode()[0])
    return bool(majorities.droplevel("leaf").reset_index().duplicated().any())


def compute_distant_jaccard(n_features: int, seed: int) -> float:
    """Return the best Jaccard index of a cluster with 40 rows in a million, 20 s.d. from 5 clusters."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(6, n_features))
    centres *= 8 / np.linalg.norm(centres[:5, None] - centres[:5], axis=2)[np.triu_indices(5, 1)].min()
    while np.linalg.norm(centres[:5] - centres[5], axis=1).min() < 20:
        centres[5] *= 1.05
    truth = np.r_[rng.integers(0, 5, 999_960), np.full(40, 5)]
    points = centres[truth] + rng.normal(size=(len(truth), n_features))
    return compute_best_jaccard(truth, [fit_default_method(points).labels_])[5]


def print_scaling_table() -> None:
    """Print the time and the peak of allocated memory at tenfold sizes."""
    fit_default_method(make_nested_clusters(0, 3000)[0])  # loads the compiled code
    print("| Rows | CPU s | Memory besides the table, MB |\n|--:|--:|--:|")
    for n_rows in (20_000, 200_000, 2_000_000):
        points, _ = make_nested_clusters(0, n_rows)
        start_time = time.process_time()
        fit_default_method(points)
        cpu_seconds = time.process_time() - start_time
        tracemalloc.start()
        fit_default_method(points)
        print(f"| {n_rows:,} | {cpu_seconds:.1f} | {tracemalloc.get_traced_memory()[1] / 1e6:.0f} |")
        tracemalloc.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["nested", "flat", "distant", "scaling"])
    parser.add_argument(
        "--sets", type=int, default=2, help="the seeds of each input; flat ones get 10 times more"
    )
    options = parser.parse_args()
    seeds = range(FIRST_HELD_OUT_SEED, FIRST_HELD_OUT_SEED + options.sets)
    if "nested" in options.parts:
        rows = Parallel(-1)(
            delayed(score_nested)(variant, seed) for variant in NESTED_VARIANTS for seed in seeds
        )
        print(pd.DataFrame(rows).to_markdown(index=False, floatfmt=".2f"), end="\n\n")
    if "flat" in options.parts:
        flat_seeds = range(FIRST_HELD_OUT_SEED, FIRST_HELD_OUT_SEED + 10 * options.sets)
        for family in FLAT_FAMILIES:
            n_false = sum(Parallel(-1)(delayed(has_false_subcluster)(family, seed) for seed in flat_seeds))
            print(f"Flat {family} clusters: {n_false} of {len(flat_seeds)} tables have a false subcluster.")
    if "distant" in options.parts:
        for n_features in (2, 8, 30):
            indices = ", ".join(f"{compute_distant_jaccard(n_features, seed):.2f}" for seed in seeds)
            print(f"Distant group in {n_features} features: Jaccard index {indices}.")
    if "scaling" in options.parts:
        print_scaling_table()


if __name__ == "__main__":
    main()
