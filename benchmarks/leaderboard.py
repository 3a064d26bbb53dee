"""Compute the tables of docs/leaderboard.md from the pinned results of its three experiments.

python -m benchmarks.leaderboard [RESULTS_DIRECTORY]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from tabulate import tabulate

from ensemble_cli import load_experiment
from ensemble_cli.methods.registry import list_methods
from ensemble_cli.metrics.paired_tests import adjust_holm, compute_midranks, run_paired_test
from ensemble_cli.resources import DATA_DIRECTORY, PINNED_DIRECTORY

# The datasets of each are a subset of those of the one before.
EXPERIMENTS = ("leaderboard", "leaderboard_quadratic", "leaderboard_small")
METRICS = ("nmi", "ari")
# The default of `ensemble consensus`, which every experiment runs.
REFERENCE = "spectral"
# These are compared with `auto`, which is not ranked among the methods that share an ensemble.
AUTO_BASELINES = ["lwea", "spectral", "sk-kmeans", "sk-gmm"]
# The significance level, after Holm's correction.
ALPHA = 0.05


def merge_scores(experiments, metric):
    """Return the scores of all `experiments` on the datasets of the last, as datasets × methods."""
    *earlier, last = [experiment.get_scores(metric) for experiment in experiments]
    for scores in earlier:
        if not np.allclose(scores.loc[last.index, REFERENCE], last[REFERENCE]):
            raise ValueError(f"The experiments have different {metric} scores for {REFERENCE}. Rerun them.")
    others = [scores.loc[last.index].drop(columns=REFERENCE) for scores in earlier]
    return pd.concat([*others, last], axis=1)


def compute_mean_ranks(scores):
    """Return each method's mean rank over the datasets, where 1 is best."""
    ranks = [compute_midranks(-row)[0] for row in scores.to_numpy()]
    return pd.Series(np.mean(ranks, axis=0), scores.columns)


def compare_methods(scores, reference):
    """Return the Wilcoxon test of each other column against `reference`, with Holm's correction."""
    others = scores.drop(columns=reference)
    results = [
        run_paired_test(others[label].to_numpy(), scores[reference].to_numpy(), "wilcoxon")
        for label in others
    ]
    tests = pd.DataFrame(results, others.columns)
    return tests.assign(adjusted_p_value=adjust_holm(tests["p_value"].to_numpy()))


def format_p_value(tests, label):
    """Return the unadjusted p-value, with an arrow if the adjusted one is significant."""
    if label not in tests.index:
        return ""
    p_value, sign, adjusted_p_value = tests.loc[label]
    arrow = (" ↑" if sign > 0 else " ↓") if adjusted_p_value < ALPHA else ""
    return ("<0.001" if p_value < 0.001 else f"{p_value:.3f}" if p_value < 0.1 else f"{p_value:.2f}") + arrow


def format_label(label):
    """Return `label` as code, with a dagger if it names a reconstructed method."""
    method = list_methods().get(label)
    return f"`{label}`†" if method and method.reconstruction else f"`{label}`"


def build_ranking(experiments):
    """Rank all methods on the last experiment's datasets, and yield a row for its methods and the best."""
    tables = [merge_scores(experiments, metric).drop(columns="auto", errors="ignore") for metric in METRICS]
    if incomplete := [label for label, scores in tables[0].items() if scores.isna().any()]:
        raise ValueError(f"{incomplete} lack scores on datasets of {experiments[-1].name}.")
    ranks = [compute_mean_ranks(scores) for scores in tables]
    tests = [compare_methods(scores, REFERENCE) for scores in tables]
    seconds = experiments[-1].get_scores("seconds").sum()
    for position, label in enumerate(sum(ranks).sort_values(kind="stable").index, start=1):
        if label in seconds or position <= 3:
            time_ratio = seconds.get(label, np.nan) / seconds[REFERENCE]
            yield {
                f"Of {len(ranks[0])}": position,
                "Method": format_label(label),
                "Mean rank": " / ".join(f"{mean_ranks[label]:.1f}" for mean_ranks in ranks),
                "Mean score": " / ".join(f"{scores[label].mean():.3f}" for scores in tables),
                "p": " / ".join(filter(None, (format_p_value(test, label) for test in tests))),
                "Time": "" if np.isnan(time_ratio) else f"{float(f'{time_ratio:.1g}'):,g}",
            }


def compare_with_auto(experiment):
    """Yield the mean scores of `auto` and its baselines on each group of datasets."""
    tables = [experiment.get_scores(metric)[["auto", *AUTO_BASELINES]] for metric in METRICS]
    split = yaml.safe_load((DATA_DIRECTORY / "leaderboard_split.yaml").read_text())
    groups = {"papers'": tables[0].index.drop([*split["development"], *split["evaluation"]]), **split}
    tests = [compare_methods(scores, "auto") for scores in tables]
    for label in tables[0]:
        row = {"Method": format_label(label)}
        for name, datasets in groups.items():
            means = (f"{scores.loc[datasets, label].mean():.3f}" for scores in tables)
            row[f"{name.capitalize()} {len(datasets)}"] = " / ".join(means)
        yield row | {"p": " / ".join(filter(None, (format_p_value(test, label) for test in tests)))}


def print_table(title, rows):
    """Print `rows` as a Markdown table under `title`."""
    print(f"## {title}\n\n{tabulate(list(rows), 'keys', 'github', disable_numparse=True)}\n")


def main():
    """Print a ranking for each experiment, and the comparison with `auto`."""
    directory = Path(sys.argv[1]) if len(sys.argv) > 1 else PINNED_DIRECTORY
    experiments = []
    for name in EXPERIMENTS:
        experiments.append(load_experiment(directory / name))
        print_table(name, build_ranking(experiments))
    print_table("auto", compare_with_auto(experiments[0]))


if __name__ == "__main__":
    main()
