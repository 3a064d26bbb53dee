"""Check the verdict's "stable", and each row's confidence, against independent resamples of real datasets.

    python -m benchmarks.resampling [--battery DIR] [--resamples N] [--cache DIR] [--jobs N]

Each resample is a new fit on 90% of the rows with another seed. The batteries may not be redistributed.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from benchmarks.quality import BATTERY, fit_default_method, load_battery_dataset
from ensemble_cli.metrics.stability import compute_retention

RESAMPLE_FRACTION = 0.9
# A result recurs if it has this ARI with a resample's.
MIN_RECURRENCE_ARI = 0.8
CONFIDENCE_BINS = [0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1]


def select_rows(table, row_indices: np.ndarray):
    """Return the given rows of an array, a data frame or a dict of either."""
    if isinstance(table, dict):
        return {name: select_rows(each, row_indices) for name, each in table.items()}
    return table.take(row_indices, axis=0)


def fit_dataset(directory: Path, name: str, kind: str, seed: int) -> dict:
    """Fit the whole dataset, and time the verdict apart, which runs the replicate if one is needed."""
    table = load_battery_dataset(directory, name, kind)[0]
    start_time = time.process_time()
    model = fit_default_method(table, seed=seed)
    fit_end_time = time.process_time()
    verdict = model.verdict_
    return {
        "labels": model.labels_,
        "confidence": model.confidence_,
        "verdict": verdict,
        "fit_seconds": fit_end_time - start_time,
        "verdict_seconds": time.process_time() - fit_end_time,
    }


def fit_resample(directory: Path, name: str, kind: str, n_rows: int, seed: int) -> np.ndarray:
    """Return the labels from a fit on a resample, with -1 for the rows that were not drawn."""
    row_indices = np.random.default_rng(seed).permutation(n_rows)[: round(RESAMPLE_FRACTION * n_rows)]
    labels = np.full(n_rows, -1)
    table = select_rows(load_battery_dataset(directory, name, kind)[0], row_indices)
    labels[row_indices] = fit_default_method(table, seed=seed).labels_
    return labels


def measure_dataset(
    memory: Memory, dataset: tuple[Path, str, str], seed: int, n_resamples: int
) -> tuple[dict, pd.DataFrame]:
    """Return the dataset's record, and a line for each row in each resample that drew it."""
    result = memory.cache(fit_dataset)(*dataset, seed)
    labels, name = result.pop("labels"), dataset[1]
    confidence = result.pop("confidence")
    is_stable = any(words in result["verdict"] for words in ("stable clusters", "well-separated"))
    aris, row_frames = [], []
    for index in range(n_resamples if labels.max() > 0 else 0):
        resampled = memory.cache(fit_resample)(*dataset, len(labels), seed + 1 + index)
        is_drawn = (resampled >= 0) & (labels >= 0)
        aris.append(adjusted_rand_score(labels[is_drawn], resampled[is_drawn]))
        columns = {
            "name": name,
            "is_stable": is_stable,
            "has_same_k": resampled.max() == labels.max(),
            "confidence": confidence[is_drawn],
            "retention": compute_retention(resampled[is_drawn, None], labels[is_drawn]),
        }
        row_frames.append(pd.DataFrame(columns))
    recurrence = np.mean(np.array(aris) >= MIN_RECURRENCE_ARI) if aris else np.nan
    record = {"name": name, "is_stable": is_stable, "recurrence": recurrence, **result}
    return record, pd.concat(row_frames) if row_frames else pd.DataFrame()


def print_recurrence(records: pd.DataFrame) -> None:
    """Print how often a result recurs by its verdict, and the time that the verdict adds."""
    verdicts = np.select(
        [records["is_stable"], records["recurrence"].notna()], ["stable", "not stable"], "not significant"
    )
    recurrence = records.groupby(verdicts)["recurrence"].agg(datasets="size", recurrence="mean")
    print(recurrence.to_markdown(floatfmt=("", ".0f", ".3f")), end="\n\n")
    failures = records.query("is_stable and recurrence < 1")
    print("Called stable, but not always recurring:", ", ".join(failures["name"]) or "none")
    ratios = records["verdict_seconds"] / records["fit_seconds"]
    is_replicated = ratios > 0.05
    print(
        f"Reading verdict_ adds {records['verdict_seconds'].sum() / records['fit_seconds'].sum():.0%} to the "
        f"total CPU time: a median of {ratios[is_replicated].median():.0%} on the {is_replicated.sum()} "
        "datasets that need a replicate.\n"
    )


def print_calibration(rows: pd.DataFrame) -> None:
    """Print the retention by confidence. Within each column, every dataset has the same total weight."""
    subsets = {
        "all": rows,
        "called stable": rows.query("is_stable"),
        "not called stable": rows.query("not is_stable"),
        "same k": rows.query("has_same_k"),
    }
    columns = {}
    for title, subset in subsets.items():
        weights = 1 / subset.groupby("name")["name"].transform("size")
        bins = pd.cut(subset["confidence"], CONFIDENCE_BINS, include_lowest=True)
        bin_weights = weights.groupby(bins).sum()
        columns.setdefault("fraction of rows", bin_weights / weights.sum())
        columns[title] = (weights * subset["retention"]).groupby(bins).sum() / bin_weights
    print(pd.DataFrame(columns).to_markdown(floatfmt=".2f"), end="\n\n")
    areas = [
        roc_auc_score(each["retention"], each["confidence"])
        for _, each in rows.groupby("name")
        if each["retention"].nunique() > 1
    ]
    quartiles = ", ".join(f"{each:.2f}" for each in np.quantile(areas, [0.25, 0.5, 0.75]))
    print(f"Quartiles of the AUC of confidence for retention, within {len(areas)} datasets: {quartiles}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--battery", type=Path, default=BATTERY)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--resamples", type=int, default=5, help="the resamples of each dataset")
    parser.add_argument("--cache", type=Path, help="keeps the fits; empty it after changing the method")
    parser.add_argument("--csv", type=Path, help="a file for the verdict and recurrence of each dataset")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    datasets = [
        (index_path.parent, entry.name, entry.kind)
        for index_path in sorted(options.battery.rglob("index.csv"))
        for entry in pd.read_csv(index_path).query("kind != 'shape'").itertuples()
    ]
    if not datasets:
        print(f"There is no battery in {options.battery}.")
        return
    memory = Memory(options.cache, verbose=0)
    results = Parallel(options.jobs)(
        delayed(measure_dataset)(memory, dataset, options.seed, options.resamples) for dataset in datasets
    )
    records = pd.DataFrame([record for record, _ in results])
    if options.csv:
        records.to_csv(options.csv, index=False)
    print_recurrence(records)
    print_calibration(pd.concat([rows for _, rows in results], ignore_index=True))


if __name__ == "__main__":
    main()
