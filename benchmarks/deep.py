"""Whether DTCR and RTFN score higher than their untrained networks on real time series.

    python -m benchmarks.deep [--battery DIR] [--dataset NAME] [--setting NAME] [--seeds N] [--jobs N]

The battery may not be redistributed. docs/deep-baselines.md has the results.
"""

import argparse
import sys
from itertools import product
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import normalized_mutual_info_score

from benchmarks.quality import BATTERY, load_battery_dataset
from ensemble_cli.methods.deep import TrainingResult, cluster_representations
from ensemble_cli.methods.deep.dtcr import network as dtcr_network
from ensemble_cli.methods.deep.rtfn import network as rtfn_network
from ensemble_cli.methods.registry import get_method
from ensemble_cli.numerics.threads import limit_threads

# By path in the battery: the size of the series' training split in the UCR archive.
TRAINING_SIZES = {
    "signal/italy_power": 67,
    "signal/gunpoint": 50,
    "signal/osu_leaf": 200,
    "second/signal/robot_surface": 20,
    "second/signal/mote_strain": 20,
    "second/signal/ecg_five_days": 23,
    "second/signal/plane_outlines": 105,
}
DATASET_PATHS = {path.name: path for path in map(Path, TRAINING_SIZES)}
# By name: the method, and the hyperparameters that differ from its defaults.
SETTINGS = {
    "kmeans": ("kmeans", {}),
    "dtcr-untrained": ("dtcr", {"epochs": 0}),
    "dtcr": ("dtcr", {}),
    # The learning rate of the DTCR paper, and the smallest of its four values of λ.
    "dtcr-paper": ("dtcr", {"learning_rate": 5e-3, "kmeans_weight": 1e-3}),
    "rtfn-untrained": ("rtfn", {"epochs": 0}),
    # The initial weights, with the statistics of batch normalization estimated from the training rows.
    "rtfn-batch-norm": ("rtfn", {"learning_rate": 0.0}),
    "rtfn": ("rtfn", {}),
}


def encode_series(series, k: int, seed: int, setting: str, n_training_rows: int) -> TrainingResult:
    """Train on the first `n_training_rows` of `series`, and encode all. `kmeans` gets the raw series."""
    method_name, overrides = SETTINGS[setting]
    if method_name == "kmeans":
        return TrainingResult(series, [])
    defaults = {name: parameter.default for name, parameter in get_method(method_name).parameters.items()}
    params = defaults | overrides | {"n_training_rows": n_training_rows}
    if method_name == "dtcr":
        return dtcr_network.train_network(series, k, seed, **params)
    return rtfn_network.train_network(series, seed, **params)


def score_run(battery: Path, dataset: str, setting: str, seed: int) -> dict:
    """Cluster the rows that were held out from training. Return their NMI, and log it."""
    path = DATASET_PATHS[dataset]
    series, classes = load_battery_dataset(battery, dataset, str(path.parent))
    k = int(classes.max()) + 1
    n_training_rows = TRAINING_SIZES[path.as_posix()]
    with limit_threads(1):
        representations, losses = encode_series(series.astype(float), k, seed, setting, n_training_rows)
        labels = cluster_representations(TrainingResult(representations[n_training_rows:], losses), k, seed)
    nmi = normalized_mutual_info_score(classes[n_training_rows:], labels)
    print(f"{dataset},{setting},{seed},{nmi:.6f}", file=sys.stderr, flush=True)
    return {"dataset": dataset, "setting": setting, "seed": seed, "nmi": nmi}


def summarize_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """Tabulate mean ± s.d., and the number of seeds at which a trained network beats its initial weights."""
    scores = runs.pivot(index=["dataset", "seed"], columns="setting", values="nmi")
    columns = {}
    for setting in runs["setting"].unique():
        by_dataset = scores[setting].groupby("dataset")
        columns[setting] = by_dataset.apply(lambda nmi: f"{nmi.mean():.3f} ± {nmi.std():.3f}")
        control = f"{SETTINGS[setting][0]}-untrained"
        if control != setting and control in scores:
            wins = (scores[setting] > scores[control]).groupby("dataset")
            columns[setting] += wins.apply(lambda is_win: f" ({is_win.sum()}/{len(is_win)})")
    return pd.DataFrame(columns)


def main() -> None:
    """Run the requested settings, and print the table."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--battery", type=Path, default=BATTERY, help="the directory that contains signal/")
    parser.add_argument(
        "--dataset", action="append", choices=DATASET_PATHS, help="only this dataset; repeatable"
    )
    parser.add_argument("--setting", action="append", choices=SETTINGS, help="only this setting; repeatable")
    parser.add_argument("--seeds", type=int, default=3, help="use the seeds 0 to SEEDS - 1")
    parser.add_argument("--jobs", type=int, default=1, help="the number of worker processes")
    args = parser.parse_args()
    datasets = args.dataset or DATASET_PATHS
    for dataset in datasets:
        if not (path := args.battery / f"{DATASET_PATHS[dataset]}.npz").exists():
            parser.error(f"{path} does not exist. Give the battery with --battery.")
    runs = Parallel(args.jobs, batch_size=1)(
        delayed(score_run)(args.battery, dataset, setting, seed)
        for seed, dataset, setting in product(range(args.seeds), datasets, args.setting or SETTINGS)
    )
    print(summarize_runs(pd.DataFrame(runs)).to_markdown())


if __name__ == "__main__":
    main()
