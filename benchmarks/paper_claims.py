"""Compute the figures behind the verdicts in docs/papers.md from the pinned and the published results.

python -m benchmarks.paper_claims [RESULTS_DIRECTORY]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from ensemble_cli import load_results
from ensemble_cli.metrics.friedman import FriedmanTest
from ensemble_cli.metrics.paired_tests import run_paired_test
from ensemble_cli.resources import DATA_DIRECTORY, PINNED_DIRECTORY

# The significance level of both papers.
ALPHA = 0.05
# The baselines of FREC's Tables 5 and 6, without the two deep methods.
FREC_BASELINES = ["lwea", "lwgp", "pta", "ptgp", "ecpcs-hc", "ecpcs-mc", "weac", "gpmgla", "sec"]
# The columns of FCESQP's Tables 12 and 13.
FCESQP_METHODS = ["weac", "gpmgla", "svc", "pvc", "bvc", "isc", "berikov", "fsceoga1", "fcesqp"]
# Scores near 0 coincide too easily for a match to mean anything.
MIN_MATCHED_SCORE = 0.1
# In units of the last printed digit. Published values moved by these show how often a match is chance.
NULL_SHIFTS = [shift for shift in range(-50, 51) if abs(shift) > 2]
# A run on Breast below this NMI belongs to the lower mode.
BREAST_MODE_BOUNDARY = 0.6


def load_published(paper: str, metric: str) -> pd.DataFrame:
    """Return a paper's cells for `metric`, indexed by dataset and method."""
    cells = pd.read_csv(DATA_DIRECTORY / "published" / f"{paper}.csv").fillna({"mark": ""})
    return cells[cells["metric"] == metric].set_index(["dataset", "method"])


def compute_means(runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return the mean scores as datasets × methods."""
    return runs.pivot_table(metric, "dataset", "method")


def print_figure(title: str, value: object) -> None:
    """Print a value, or a series on one line."""
    if isinstance(value, pd.Series):
        value = ", ".join(f"{name} {number:.4g}" for name, number in value.items())
    print(f"  {title}: {value}")


def compute_marks(runs: pd.DataFrame, metric: str) -> pd.Series:
    """Return FREC's marks by dataset and baseline: v if it is significantly better, * if worse."""
    marks = {}
    for dataset, dataset_runs in runs.groupby("dataset"):
        scores = dataset_runs.pivot(index="repeat", columns="method", values=metric)
        for method in FREC_BASELINES:
            p_value, sign = run_paired_test(scores["frec"].to_numpy(), scores[method].to_numpy(), "t")
            marks[dataset, method] = ("v" if sign > 0 else "*") if p_value < ALPHA else ""
    return pd.Series(marks)


def report_frec_scores(runs: pd.DataFrame, metric: str) -> None:
    """Print the figures for FREC's Table 5 or 6, and for its Fig. 9."""
    print(f"FREC, {metric}")
    methods = ["frec", *FREC_BASELINES]
    published = load_published("frec", metric).query("method in @methods")
    means = compute_means(runs, metric)
    best = runs.pivot_table(metric, "dataset", "method", "max")[methods]
    print_figure("our means", means.mean().sort_values(ascending=False))
    print_figure("published mean, best", published.xs("frec", level="method")[["mean", "best"]].mean())
    print_figure("our best runs", best.mean().sort_values(ascending=False))
    for name, ours in ("mean", means[methods]), ("best", best):
        for source, table in ("ours", ours), ("published", published[name].unstack()):
            ranks = table.round(3).rank(axis=1, ascending=False, method="min")["frec"]
            print_figure(
                f"datasets on which its {name} is first, in the top two, {source}",
                f"{(ranks == 1).sum()}, {(ranks <= 2).sum()}",
            )

    marks = compute_marks(runs, metric)
    published_marks = published["mark"].reindex(marks.index)
    print_figure("our marks", marks.value_counts().to_dict())
    print_figure("published marks", published_marks.value_counts().to_dict())
    print_figure("equal marks", (marks == published_marks).sum())

    published_frec = published.xs("frec", level="method")
    print_figure(
        "datasets with mean = best, published", (published_frec["mean"] == published_frec["best"]).sum()
    )
    print_figure("datasets with mean = best, ours", (means["frec"].round(3) == best["frec"].round(3)).sum())
    print_figure("mean s.d.", runs.pivot_table(metric, "dataset", "method", "std").mean().sort_values())
    for baseline in "eac", "base", "spectral":
        print_figure(f"datasets above {baseline}", (means["frec"] > means[baseline]).sum())
    ensemble_means = means[[*methods, "eac"]]
    print_figure("datasets on which eac is last", (ensemble_means.idxmin(axis=1) == "eac").sum())
    print_figure("rank of eac's mean", ensemble_means.mean().rank(ascending=False)["eac"])


def report_frec_times(runs: pd.DataFrame) -> None:
    """Print the figures for FREC's Table 7."""
    print("FREC, seconds")
    published = load_published("frec", "seconds")["mean"].unstack()
    methods = ["frec", *FREC_BASELINES]
    print_figure("ours", compute_means(runs, "seconds")[methods].mean().sort_values())
    print_figure("published", published[methods].mean().sort_values())


def report_frec_sizes(runs: pd.DataFrame, metric: str) -> None:
    """Print the figures for FREC's Fig. 7 or 8."""
    print(f"FREC, {metric} by ensemble size")
    means = runs[runs["method"] != "spectral"].pivot_table(metric, ["dataset", "ensemble_size"], "method")
    frec = means["frec"].unstack()
    print_figure("mean", frec.mean())
    print_figure("datasets higher at size 100 than at 10", (frec[100] > frec[10]).sum())
    for method, extreme, labels in (
        ("frec", "first", means.idxmax(axis=1)),
        ("eac", "last", means.idxmin(axis=1)),
    ):
        print_figure(f"sizes at which {method} is {extreme}", (labels == method).groupby("dataset").sum())


def report_fcesqp_scores(runs: pd.DataFrame, metric: str, published_metric: str) -> None:
    """Print the figures for FCESQP's Table 12 or 13, and for its Friedman test."""
    print(f"FCESQP, {metric}")
    means = compute_means(runs, metric)
    print_figure("Yeast", means.loc["yeast"].sort_values(ascending=False))
    means = means.drop(index="yeast")
    print_figure("our means", means.mean().sort_values(ascending=False))
    published = load_published("fcesqp", published_metric)["mean"].unstack()
    for source, table in ("ours", means[FCESQP_METHODS]), ("published", published[FCESQP_METHODS]):
        is_first = table["fcesqp"] >= table.max(axis=1)
        print_figure(f"first, {source}", list(table.index[is_first]))
        complete = table.dropna()
        test = FriedmanTest.from_scores(complete.to_numpy())
        print_figure(f"Friedman on {len(complete)} datasets, {source}", f"p = {test.p_value:.2g}")
        print_figure("mean ranks", pd.Series(test.mean_ranks, complete.columns).sort_values())


def report_single_run_matches(runs: pd.DataFrame, metric: str) -> None:
    """Print how many published cells equal one of our runs to four decimals, and how many would by chance."""
    published = load_published("fcesqp", "nmi")["mean"]
    targets = (published[published > MIN_MATCHED_SCORE] * 10_000).round()
    scores = (runs.set_index(["dataset", "method"])[metric] * 10_000).round()
    observed = scores.groupby(["dataset", "method"]).agg(set).to_dict()

    def count_matches(shift: int) -> int:
        return sum(target + shift in observed[cell] for cell, target in targets.items())

    null_counts = [count_matches(shift) for shift in NULL_SHIFTS]
    chance = f"by chance {np.mean(null_counts):.1f}, at most {max(null_counts)}"
    print_figure(metric, f"{count_matches(0)} of {len(targets)}; {chance}")


def report_breast(runs: pd.DataFrame) -> None:
    """Print the two modes of FCESQP's NMI on Breast."""
    scores = runs.query("dataset == 'breast' and method == 'fcesqp'")["nmi_geometric"]
    print_figure("Breast, mean and median", scores.agg(["mean", "median"]))
    is_collapsed = scores < BREAST_MODE_BOUNDARY
    print_figure("Breast, lower mode", scores[is_collapsed].agg(["count", "min", "max"]))
    print_figure("Breast, upper mode", scores[~is_collapsed].agg(["count", "min", "max"]))


def main() -> None:
    directory = Path(sys.argv[1]) if len(sys.argv) > 1 else PINNED_DIRECTORY
    frec_runs = load_results(directory / "frec_uci")
    size_runs = load_results(directory / "frec_sizes")
    for metric in "hs", "nmi":
        report_frec_scores(frec_runs, metric)
        report_frec_sizes(size_runs, metric)
    report_frec_times(frec_runs)

    fcesqp_runs = load_results(directory / "fcesqp_uci")
    report_fcesqp_scores(fcesqp_runs, "nmi_geometric", "nmi")
    report_fcesqp_scores(fcesqp_runs, "dunn_centroid", "dunn")
    print("FCESQP, published cells that equal a single run")
    for metric in "nmi_max", "nmi_geometric":
        report_single_run_matches(fcesqp_runs, metric)
    report_breast(fcesqp_runs)
    print("FCESQP, phi")
    phi_runs = load_results(directory / "fcesqp_phi")
    for metric in "nmi_geometric", "dunn_centroid":
        print_figure(metric, compute_means(phi_runs, metric).mean())


if __name__ == "__main__":
    main()
