"""Every command, start-up included, and the scikit-learn API, on a small and a large real dataset."""

import numpy as np
import pandas as pd

from benchmarks.inputs import prepare_case
from benchmarks.measure import measure_call, measure_command, measure_experiment


def prepare_estimator(case):
    """Return a workload that fits the estimator on the features of `case`."""
    from ensemble_cli import ConsensusClustering

    features = np.load(case.features_path)
    ConsensusClustering().fit(features[:150])  # loads the compiled kernels
    return lambda: ConsensusClustering(case.k).fit_predict(features)


def measure_commands(directory):
    """Yield the cost of each command."""
    results_directory = directory / "quickstart"
    measure_experiment(results_directory, "quickstart")  # fills the JIT cache after a new installation
    yield {"Job": "`run quickstart`", "Cost": measure_experiment(results_directory, "quickstart")}
    for arguments in (
        ["--help"],
        ["methods"],
        ["datasets", "list"],
        ["table", results_directory],
        ["export", results_directory],
        ["report", results_directory],
    ):
        yield {"Job": f"`{arguments[0]}`", "Cost": measure_command(*arguments)}
    yield {
        "Job": "`check --published-only`",
        "Cost": measure_command("check", results_directory, "--published-only"),
    }
    for name in ("wine", "letter"):
        case = prepare_case(directory, name)
        table_path = directory / f"{name}.csv"
        pd.DataFrame(np.load(case.features_path)).add_prefix("x").to_csv(table_path, index=False)
        yield {
            "Job": f"`cluster` with k search and report, {name}",
            "Cost": measure_command("cluster", table_path, "--out", directory / name),
        }
        yield {
            "Job": f"`consensus`, {name}",
            "Cost": measure_command(
                "consensus", case.labels_path, "--k", case.k, "--out", directory / "labels.csv"
            ),
        }
        yield {
            "Job": f"`ConsensusClustering(k).fit_predict`, {name}",
            "Cost": measure_call(prepare_estimator, case),
        }
