"""Hyperparameter selection for tuned methods."""

import io

import pandas as pd
import pytest

from ensemble_cli.experiments.analysis.tuning import TuningRule
from ensemble_cli.experiments.analysis.view import create_view
from ensemble_cli.reports.publish import write_report
from ensemble_cli.reports.tables.documents import render_tables
from ensemble_cli.reports.tables.run_summary import format_run_summary
from tests.reports.synthetic_results import FAILED, add_sweep_point, make_results, run_cli, save_results

# The totals of the three settings over all datasets: 1.5, 1.6, 1.3.
# Without d: 0.6, 1.1, 1.2; without e: 1.2, 1.0, 0.9; without f: 1.2, 1.1, 0.5.
GRID_SCORES = {
    "d": {"t[a=1]": [0.9], "t[a=2]": [0.5], "t[a=3]": [0.1], "baseline": [0.4]},
    "e": {"t[a=1]": [0.3], "t[a=2]": [0.6], "t[a=3]": [0.4], "baseline": [0.4]},
    "f": {"t[a=1]": [0.3], "t[a=2]": [0.5], "t[a=3]": [0.8], "baseline": [0.4]},
}


def parse_tuned_rows(csv, metric="nmi"):
    """Return the rows of the tuned method `t`, indexed by dataset."""
    return pd.read_csv(io.StringIO(csv)).query("method == 't' and metric == @metric").set_index("dataset")


@pytest.mark.parametrize(
    ("options", "expected_settings", "expected_means", "expected_rank"),
    [
        ([], "311", [0.1, 0.3, 0.3], 2),
        (["--tuning", "single"], "222", [0.5, 0.6, 0.5], 1),
        (["--tuning", "per-dataset"], "123", [0.9, 0.6, 0.8], 1),
    ],
)
def test_each_tuning_rule_selects_its_settings_for_one_column(
    tmp_path, options, expected_settings, expected_means, expected_rank
):
    directory = save_results(make_results(GRID_SCORES), tmp_path / "r")
    cells = parse_tuned_rows(run_cli("table", directory, "--format", "csv", *options).stdout)
    assert cells["setting"][:3].tolist() == [f"a={value}" for value in expected_settings]
    assert cells["mean"][:3].tolist() == expected_means
    assert cells["mean_rank"]["(average)"] == expected_rank
    assert set(cells["chosen_with_labels"]) == {bool(options)}
    text = " ".join(run_cli("table", directory, *options).stdout.split())
    assert "2 methods" in text
    assert "d a={} e a={} f a={}".format(*expected_settings) in text
    assert ("leave-one-dataset-out" in text) == (not options)
    assert ("t‡" in text, "tuned on the ground truth" in text) == (bool(options),) * 2


def test_first_metric_selects_the_setting_for_all_metrics():
    results = make_results(GRID_SCORES, metrics=["nmi", "ari"])
    results.runs["ari"] *= -1
    assert parse_tuned_rows(render_tables(results, "csv", "ari"), "ari")["mean"][:3].tolist() == [
        -0.1,
        -0.3,
        -0.3,
    ]


def test_setting_gains_nothing_by_failing_and_its_failures_are_listed():
    scores = {"d": {"t[a=1]": [-0.1], "t[a=2]": [FAILED]}} | {
        dataset: {"t[a=1]": [0.5], "t[a=2]": [0.9]} for dataset in "ef"
    }
    assert parse_tuned_rows(render_tables(make_results(scores), "csv"))["status"]["d"] == "failed"
    assert parse_tuned_rows(render_tables(make_results(scores), "csv"))["mean"][1:3].tolist() == [0.5, 0.5]
    assert "t[a=2] failed in 1 run" in render_tables(
        create_view(make_results(scores), tuning=TuningRule.ALL_DATASETS)
    )


def test_leave_one_dataset_out_on_one_dataset_selects_the_first_setting():
    results = make_results({"f": GRID_SCORES["f"]})
    assert parse_tuned_rows(render_tables(results, "csv"))["mean"]["f"] == 0.3
    assert "no other dataset" in render_tables(results)


def test_selecting_datasets_changes_no_tuned_cell():
    view = create_view(make_results(GRID_SCORES), datasets=["d"])
    assert parse_tuned_rows(render_tables(view, "csv"))["setting"]["d"] == "a=3"
    assert "on the other datasets (the experiment has 3, not all shown)" in render_tables(view, width=500)


def test_note_says_when_tuning_is_below_most_fixed_settings():
    # The selected settings average 0.7 / 3, and the fixed ones 1.5 / 3, 1.6 / 3 and 1.3 / 3.
    note = "leaves t below 3 of its 3 fixed settings: its average NMI is 0.233, against 0.500 for the median"
    results = make_results(GRID_SCORES)
    assert note in render_tables(results, width=500)
    assert note in format_run_summary(results, width=500)
    assert "fixed settings" not in render_tables(
        create_view(results, tuning=TuningRule.ALL_DATASETS), width=500
    )


def test_no_note_if_only_half_of_the_fixed_settings_are_better():
    scores = {dataset: row | {"t[a=3]": [0.0], "t[a=4]": [0.0]} for dataset, row in GRID_SCORES.items()}
    assert "fixed settings" not in render_tables(make_results(scores), width=500)


def test_sensitivity_and_sweep_figures_are_saved_with_their_data(tmp_path):
    two_parameter_scores = {f"p[x={x},y={y}]": [x / 10 + y / 100] for x in (1, 2) for y in (3, 4)}
    results = make_results({dataset: row | two_parameter_scores for dataset, row in GRID_SCORES.items()})
    results = add_sweep_point(add_sweep_point(results, "random", 0.5, 0.05), "rows", 50, 0.01)
    page = write_report(results, tmp_path).read_text("utf-8")

    def read_figure_data(name, query):
        assert f"figures/{name}" in page
        assert (tmp_path / "figures" / f"{name}.pdf").is_file()
        return pd.read_csv(tmp_path / "figures" / f"{name}.csv").query(f"dataset == 'd' and {query}")

    assert read_figure_data("sensitivity_t_nmi", "a > 0")["mean"].tolist() == [0.9, 0.5, 0.1]
    assert read_figure_data("sensitivity_p_nmi", "x == 2 and y == 3")["mean"].tolist() == [0.23]
    robustness = read_figure_data("robustness_nmi", "method == 't'")
    assert robustness[["random", "mean"]].to_numpy().tolist() == [[0, 0.1], [0.5, 0.05]]
    assert read_figure_data("rows_seconds", "method == 'baseline'")["rows"].tolist() == [50, 150]
    assert "| 0.5 | 0.183 | **0.350** | _0.190_ |" in " ".join(render_tables(results, "markdown").split())
