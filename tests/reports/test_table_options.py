"""Method names, several metrics, selected datasets, percentages, and the lists of failed runs."""

import io
from dataclasses import replace

import pandas as pd
import pytest

from ensemble_cli.experiments.store.results import MethodInfo
from ensemble_cli.experiments.store.schema import METRIC_FAILED_FLAG
from ensemble_cli.reports.formatting import format_method_name
from ensemble_cli.reports.tables.documents import render_tables
from tests.reports.synthetic_results import (
    DEGENERATE_CASES,
    FAILED,
    SMALL_SCORES,
    add_sweep_point,
    make_results,
    run_cli,
    save_results,
)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Results in which ARI is half of NMI, and `worse` wins only on glass."""
    glass = {"ours": [0.1, 0.2, 0.3], "worse": [0.7, 0.8, 0.91], "alike": [0.3, 0.4, 0.51]}
    results = make_results(SMALL_SCORES | {"glass": glass}, metrics=["nmi", "ari", "dunn"])
    results.runs["ari"] /= 2
    return save_results(results, tmp_path_factory.mktemp("options") / "r")


def run_table_command(directory, options):
    result = run_cli("table", directory, *options.split())
    assert result.exit_code == 0, result.stderr
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def read_csv_table(directory, options=""):
    return pd.read_csv(io.StringIO("\n".join(run_table_command(directory, f"--format csv {options}"))))


@pytest.mark.parametrize(
    ("label", "name", "config", "expected"),
    [
        ("ecpcs-hc", "ecpcs-hc", {}, "ECPCS-HC"),
        ("gpmgla", "gpmgla", {}, "GP-MGLA"),
        ("lwea(theta=0.2)", "lwea", {}, "LWEA(theta=0.2)"),
        ("lwea-single", "lwea", {}, "lwea-single"),
        ("eac", "lwea", {}, "eac"),
        ("mine", "mine", {}, "mine"),
        ("lwea", "lwea", {"headings": {"lwea": "Huang"}}, "Huang"),
        ("lwea", "lwea", {"headings": {"other": "LWEA"}}, "lwea"),
        ("lwea", "lwea", {"methods": [{"name": "lwea", "label": "lwea", "function": "m.py:f"}]}, "lwea"),
    ],
)
def test_built_in_method_has_its_published_name_unless_the_user_names_it(label, name, config, expected):
    method = MethodInfo(label, name, {})
    results = make_results({"d": {"other": [0.5]}}, **config)
    assert format_method_name(replace(results, methods=[*results.methods, method]), method) == expected


def test_csv_and_options_keep_the_registered_names(tmp_path):
    directory = save_results(make_results({"sec": {"lwea": [0.5], "sec": [0.4]}}), tmp_path / "r")
    table = read_csv_table(directory)
    assert (set(table["method"]), set(table["reference"])) == ({"lwea", "sec"}, {"lwea"})
    assert {"Dataset SEC", "sec 0.400"} <= set(run_table_command(directory, "--method sec"))


def test_every_requested_metric_is_printed_in_order(directory):
    options = "--metric ari --metric seconds --metric nmi --metric ari"
    titles = [line for line in run_table_command(directory, f"{options} --only scores") if ": mean" in line]
    assert titles == ["ARI: mean ± s.d.", "Time (s): mean per run", "NMI: mean ± s.d."]
    assert read_csv_table(directory, options)["metric"].unique().tolist() == ["ari", "seconds", "nmi"]


def test_ranks_and_tests_use_only_the_selected_datasets(directory):
    lines = run_table_command(directory, "--metric nmi --dataset wine --dataset iris --only scores")
    assert [line.split()[0] for line in lines if "±0" in line] == ["wine", "iris"]
    assert {"Mean rank [1.50] (3.00) [1.50]", "W/T/L of ours 2/0/0 0/1/1 2/1/1"} <= set(lines)


def test_percent_scales_the_external_indices_and_changes_no_test(directory):
    lines = run_table_command(directory, "--percent --only scores")
    assert {"NMI (%): mean ± s.d.", "Dunn index: mean ± s.d."} <= set(lines)
    assert "iris [90.00]±10.00 60.00 ±9.54 v (85.00)±13.23 1/1/0" in lines
    assert "iris [0.900]±0.100 0.600 ±0.095 v (0.850)±0.132 1/1/0" in lines
    fractions, percentages = read_csv_table(directory), read_csv_table(directory, "--percent")
    is_scaled = percentages["unit"] == "%"
    assert set(percentages["metric"][is_scaled]) == {"nmi", "ari"}
    assert percentages["mean"].tolist() == pytest.approx(fractions["mean"] * (1 + 99 * is_scaled))
    assert percentages[["p", "mean_rank"]].equals(fractions[["p", "mean_rank"]])


@pytest.mark.parametrize(
    ("options", "expected_lines"),
    [
        ("--format text", ["iris, NMI [0.900]±0.100 0.600 ±0.095 v", "iris, ARI [0.450]±0.050 0.300"]),
        ("--format markdown", ["| iris, NMI | **0.900** ± 0.100 |", "| iris, ARI | **0.450** ± 0.050 |"]),
        ("--format latex", [r"iris & NMI & \textbf{0.900}", r"& ARI & \textbf{0.450}"]),
        ("--format markdown --transpose", ["| Method | iris, NMI | iris, ARI | wine, NMI |", "|:--"]),
        ("--format latex --transpose", [r"\cmidrule(lr){2-3}\cmidrule(lr){4-5}", "Method & NMI & ARI & NMI"]),
    ],
)
def test_combined_table_has_adjacent_metrics_for_each_dataset(directory, options, expected_lines):
    lines = run_table_command(
        directory, f"--metric nmi --metric ari --combine-metrics --only scores {options}"
    )
    (index,) = [index for index, line in enumerate(lines) if line.startswith(expected_lines[0])]
    assert lines[index + 1].startswith(expected_lines[1])
    assert sum("mean" in line and "s.d." in line for line in lines) == 1


def test_combined_table_has_run_times_only_on_request(directory):
    assert "NMI, ARI, Dunn index: mean ± s.d." in run_table_command(directory, "--combine-metrics")
    lines = run_table_command(directory, "--combine-metrics --metric seconds --metric nmi")
    assert {"Dataset, metric ours worse alike W/T/L of ours", "iris, Time (s) [1.00] (2.00) 3.00"} <= set(
        lines
    )
    assert any(line.startswith("NMI: Paired t-test") for line in lines)


@pytest.mark.parametrize("case", DEGENERATE_CASES)
@pytest.mark.filterwarnings("error")
def test_degenerate_experiment_can_be_combined_and_transposed(tmp_path, case):
    scores, reason = DEGENERATE_CASES[case]
    directory = save_results(make_results(scores, metrics=["nmi", "ari"], sizes=(5, 10)), tmp_path / "r")
    lines = run_table_command(directory, "--combine-metrics --percent --transpose --format latex")
    assert reason in " ".join(lines)


@pytest.mark.parametrize("command", ["table", "report"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--metric nmo --metric nmi", "Did you mean 'nmi'"),
        ("--dataset irs", "no dataset 'irs'. Did you mean"),
    ],
)
def test_unknown_metric_or_dataset_is_rejected(directory, command, options, message):
    result = run_cli(command, directory, *options.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_every_distinct_error_is_listed_with_its_runs():
    results = make_results({"d": {"a": [FAILED] * 5}, "e": {"a": [0.5, FAILED, 0.5, 0.5, 0.5]}})
    results.runs.loc[3, "error"] = "rare\nerror"
    text = render_tables(results, width=500)
    assert "a failed in 5 runs (d, repeats 0–2, 4; e, repeat 1): simulated error" in text
    assert "a failed in 1 run (d, repeat 3): rare error" in text


def test_failed_runs_are_listed_with_their_point_in_each_sweep():
    results = add_sweep_point(make_results({"d": {"a": [FAILED]}}, sizes=(5, 10)), "random", 0.5, 0)
    text = render_tables(add_sweep_point(results, "rows", 50, 0), width=500)
    for point in [
        "d, size 5, repeat 0;",
        "d, size 10, random 0.5, repeat 0;",
        "d, size 10, 50 rows, repeat 0)",
    ]:
        assert point in text


def test_every_distinct_error_of_a_metric_is_listed():
    results = make_results({"d": {"a": [0.5] * 3}})
    results.runs["flags"] = [{METRIC_FAILED_FLAG: message} for message in ["common", "rare", "common"]]
    text = render_tables(results, width=500)
    assert "2 runs (d, repeats 0, 2): common" in text
    assert "1 run (d, repeat 1): rare" in text
