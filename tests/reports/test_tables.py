"""The tables of `ensemble table`, in every format."""

import io
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

from ensemble_cli.cli.main import main
from ensemble_cli.errors import InputError
from ensemble_cli.experiments.store.reader import load_results
from ensemble_cli.experiments.store.results import MetricInfo
from ensemble_cli.reports.publish import write_tables
from ensemble_cli.reports.tables.documents import FORMAT_SUFFIXES, Layout, render_tables
from tests.reports.synthetic_results import (
    DEGENERATE_CASES,
    FAILED,
    SMALL_SCORES,
    add_sweep_point,
    make_noisy_scores,
    make_results,
    run_cli,
    save_results,
)


def parse_csv_cells(csv, metric="nmi"):
    """Return the rows of `metric`, indexed by dataset and method."""
    table = pd.read_csv(io.StringIO(csv))
    return table[table["metric"] == metric].set_index(["dataset", "method"])


def render_lines(results, format="markdown", metric="nmi"):
    """Render the tables, and collapse the whitespace in each line."""
    return [" ".join(line.split()) for line in render_tables(results, format, metric, width=200).splitlines()]


def test_table_matches_a_hand_calculation():
    table = render_lines(make_results(SMALL_SCORES))
    assert r"| iris | **0.900** ± 0.100 | 0.600 ± 0.095 v | _0.850_ ± 0.132 | 1/1/0 |" in table
    assert r"| wine | _0.300_ ± 0.100 | 0.200 ± 0.100 v | **0.600** ± 0.095 \* | 1/0/1 |" in table
    assert "| Average | _0.600_ | 0.400 | **0.725** | |" in table
    assert "| Mean rank | **1.50** | _3.00_ | **1.50** | |" in table
    assert "| W/T/L of ours | | 2/0/0 | 0/1/1 | 2/1/1 |" in table
    assert "| iris | **1.000** | 0.690 | _0.950_ |" in table
    assert any(line.startswith("| worse | 3.00 | 0.400 |") for line in table)


def test_text_and_latex_have_the_same_markers():
    assert "wine (0.300)±0.100 0.200 ±0.100 v [0.600]±0.095 * 1/0/1" in render_lines(
        make_results(SMALL_SCORES), "text"
    )
    assert r"\textbf{0.600}{\scriptsize$\pm$0.095}\textsuperscript{{*}}" in render_tables(
        make_results(SMALL_SCORES), "latex"
    )


def test_fastest_method_is_best_and_ranked_first():
    times = parse_csv_cells(render_tables(make_results(SMALL_SCORES), "csv"), "seconds").loc["(average)"]
    assert times["mean_rank"].to_dict() == {"ours": 1, "worse": 2, "alike": 3}
    assert "| iris | **1.00** | _2.00_ | 3.00 |" in render_lines(make_results(SMALL_SCORES), metric="seconds")


def test_runs_are_paired_by_repeat_and_failed_runs_are_not_scored():
    results = make_results({"d": {"a": [FAILED, 0.2, 0.9, 0.5, 0.7], "b": [0.6, 0.11, 0.79, 0.4, FAILED]}})
    results.runs.loc[results.runs["status"] == "failed", "nmi"] = 0.0
    cell = parse_csv_cells(render_tables(results, "csv")).loc["d", "b"]
    assert cell["p"] == pytest.approx(stats.ttest_rel([0.2, 0.9, 0.5], [0.11, 0.79, 0.4]).pvalue)
    assert (cell["mean"], cell["runs"], cell["failed"]) == (pytest.approx(0.475), 4, 1)
    assert "v n=4" in render_tables(results)
    assert "b failed in 1 run (d, repeat 4): simulated error" in render_tables(results)


def test_incomplete_datasets_are_excluded_from_averages_and_ranks_and_are_listed():
    results = make_results(
        SMALL_SCORES | {"glass": {"ours": [1.0] * 3, "worse": [FAILED] * 3}}, missing=["galaxy"]
    )
    assert parse_csv_cells(render_tables(results, "csv")).loc["(average)", "ours"]["mean"] == pytest.approx(
        0.6
    )
    table = render_lines(results)
    assert "- Ranked on 2 datasets: iris, wine. Excluded as incomplete: glass, galaxy." in table
    assert "| galaxy | missing | missing | missing | |" in table
    assert "| glass | 1.000 ± 0.000 | failed | not run | |" in table


def test_method_without_scores_is_excluded_from_the_ranks():
    results = make_results({dataset: row | {"broken": [FAILED] * 3} for dataset, row in SMALL_SCORES.items()})
    assert "- Ranked on 2 datasets: iris, wine. Excluded for having no score: broken." in render_lines(
        results
    )


def test_base_clustering_is_shown_but_not_ranked_or_tested():
    results = make_results({dataset: row | {"base": [0.99] * 3} for dataset, row in SMALL_SCORES.items()})
    assert "| Average | _0.600_ | 0.400 | **0.725** | 0.990 | |" in render_lines(results)
    assert (
        parse_csv_cells(render_tables(results, "csv"))
        .xs("base", level="method")[["p", "mean_rank"]]
        .isna()
        .all(axis=None)
    )


@pytest.mark.parametrize("format", FORMAT_SUFFIXES)
@pytest.mark.parametrize("case", DEGENERATE_CASES)
@pytest.mark.filterwarnings("error")
def test_degenerate_experiment_gives_a_result_or_a_reason(case, format):
    scores, reason = DEGENERATE_CASES[case]
    text = render_tables(make_results(scores, sizes=(5, 10)), format, width=500)
    assert not re.search(r"\b(nan|inf|none)\b", text, re.IGNORECASE)
    assert format == "csv" or reason in text


def test_flagged_runs_and_reconstructions_are_marked():
    results = make_results(
        SMALL_SCORES, reconstructed=["worse"], flagged={("wine", "ours", 1)}, sizes=(5, 10)
    )
    text = render_tables(results)
    assert "±0.100 !" in text
    assert "ours flagged split in 2 runs (wine 2): The graph is disconnected." in text
    assert "worse†: inferred from the paper" in text
    tables = render_tables(results, "latex").split(r"\begin{table")[2:]  # the first lists the datasets
    assert len(tables) == 12
    assert all(r"worse$\dagger$" in table and "Our reconstruction" in table for table in tables)
    assert parse_csv_cells(render_tables(results, "csv")).xs("worse", level="method")["reconstructed"].all()


def test_each_ensemble_size_has_separate_scores(tmp_path):
    results = make_results(SMALL_SCORES, sizes=(5, 10))
    assert {"| 5 | _0.600_ | 0.400 | **0.725** |", "| 10 | _0.610_ | 0.410 | **0.735** |"} <= set(
        render_lines(results)
    )
    largest_size = parse_csv_cells(
        run_cli("table", save_results(results, tmp_path / "r"), "--format", "csv", "--size", 10).stdout
    )
    assert largest_size.loc["iris", "ours"]["mean"] == pytest.approx(0.91)


def test_wide_table_is_split_to_fit_the_terminal():
    methods = [f"method-{index}" for index in range(30)]
    text = render_tables(make_results(make_noisy_scores(["mammographic", "iris"], methods, 3)), width=80)
    assert max(map(len, text.splitlines())) <= 80
    headers = [
        re.split(r"  +", line)[1:]
        for line in text.partition("best run")[0].splitlines()
        if line[:8] == "Dataset "
    ]
    assert {header[0] for header in headers[1:]} == {
        "method-0"
    }  # the reference is the first column of each part
    assert [name for header in headers[1:] for name in header[1:]] == [*methods[1:], "W/T/L of method-0"]


def test_options_override_the_tests_of_the_config(tmp_path):
    scores = make_noisy_scores("defghi", "abc", 8)
    directory = save_results(make_results(scores, test="wilcoxon"), tmp_path / "r")
    wilcoxon_p = [stats.wilcoxon(scores["d"]["a"], scores["d"][method]).pvalue for method in "bc"]
    means = {method: [np.mean(row[method]) for row in scores.values()] for method in "ac"}

    def run_table_command(*options):
        return parse_csv_cells(run_cli("table", directory, "--format", "csv", *options).stdout)

    assert run_table_command().loc["d"]["p"][1:].tolist() == pytest.approx(wilcoxon_p)
    assert run_table_command().loc["(average)", "c"]["p"] == pytest.approx(
        stats.wilcoxon(*means.values()).pvalue
    )
    assert run_table_command("--correction", "holm").loc["d"]["p"].min() == pytest.approx(2 * min(wilcoxon_p))
    assert set(run_table_command("--alpha", 0.001)["reference_outcome"].dropna()) == {"tie"}
    against_c = run_table_command("--test", "t", "--reference", "c").loc["d", "a"]
    assert against_c["p"] == pytest.approx(stats.ttest_rel(scores["d"]["a"], scores["d"]["c"]).pvalue)
    assert against_c["reference_outcome"] == "loss"


def test_selected_methods_are_ranked_and_tested_among_themselves(tmp_path):
    options = ["--method", "alike", "--method", "worse", "--transpose", "--only", "scores", "--metric", "nmi"]
    output = run_cli(
        "table", save_results(make_results(SMALL_SCORES), tmp_path / "r"), *options, "--format", "markdown"
    ).stdout
    table = [" ".join(line.split()) for line in output.splitlines() if line.startswith("| ")]
    assert table == [
        "| Method | iris | wine | Average | Mean rank | W/T/L of alike |",
        "| alike | **0.850** ± 0.132 | **0.600** ± 0.095 | **0.725** | **1.00** | |",
        "| worse | 0.600 ± 0.095 | 0.200 ± 0.100 v | 0.400 | 2.00 | 1/1/0 |",
        "| W/T/L of alike | 0/1/0 | 1/0/0 | | | 1/1/0 |",
    ]


def test_custom_metric_can_be_lower_is_better():
    results = replace(
        make_results(SMALL_SCORES, metrics=["vi"]), custom_metrics={"vi": MetricInfo("m.py:vi", True)}
    )
    table = render_lines(results, metric="vi")
    assert r"| iris | 0.900 ± 0.100 | **0.600** ± 0.095 \* | _0.850_ ± 0.132 | 0/1/1 |" in table
    assert "| Mean rank | _2.50_ | **1.00** | _2.50_ | |" in table


def test_four_wins_on_four_datasets_are_not_significant():
    text = render_tables(
        make_results({dataset: {"a": [0.9], "b": [0.8]} for dataset in "defg"}), metric="nmi"
    )
    assert "p = 0.1250 (exact). The methods are not significantly different" in text
    assert "0.0455" not in text


def test_notes_describe_dataset_preprocessing_and_the_base_time():
    results = make_results({"d": {"a": [0.9], "base": [0.8]}})
    results.datasets[0].notes.append("Filled 3 cells.")
    assert "d: Filled 3 cells." in render_tables(results)
    assert "base: the mean time to generate one base clustering" in render_tables(results)


def test_wilcoxon_note_warns_of_too_few_repeats():
    assert "cannot reach significance" in render_tables(
        make_results(SMALL_SCORES, test="wilcoxon"), width=500
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--metric", "nmo"], "Did you mean 'nmi'"),
        (["--reference", "our"], "Did you mean 'ours'"),
        (["--method", "our"], "Did you mean 'ours'"),
        (["--method", "ours", "--reference", "worse"], "no method 'worse'"),
        (["--heading", "irs", "Iris"], "Did you mean 'iris'"),
        (["--heading", "ours", "$x"], "unmatched $"),
        (["--fragment"], "Add --format latex"),
        (["--transpose", "--format", "csv"], "does not apply to CSV"),
        (["--only", "settings"], "no table of the kind"),
        (["--size", 7], "no ensemble size 7"),
        (["--alpha", "nan"], "--alpha must be strictly between 0 and 1"),
    ],
)
def test_invalid_options_are_rejected(tmp_path, options, message):
    result = run_cli("table", save_results(make_results(SMALL_SCORES), tmp_path / "r"), *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize("command", ["table", "report", "check"])
def test_directory_without_results_is_rejected(tmp_path, command):
    result = run_cli(command, tmp_path)
    assert result.exit_code == 2
    assert "holds no results" in result.stderr


def test_directory_of_experiments_gives_one_document(tmp_path):
    save_results(make_results(SMALL_SCORES), tmp_path / "study")
    save_results(make_results(SMALL_SCORES), tmp_path / "pinned" / "study")
    save_results(make_results(SMALL_SCORES, name="other", metrics=["ari"]), tmp_path / "other")
    table = parse_csv_cells(run_cli("table", tmp_path, "--format", "csv", "--metric", "nmi").stdout)
    assert set(table["experiment"]) == {"study", "pinned/study"}
    assert run_cli("table", tmp_path, "--format", "latex").stdout.count(r"\documentclass") == 1


@pytest.mark.parametrize("command", [["table"], ["report"], ["check", "--published-only"]])
def test_default_directory_is_results(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    assert run_cli(*command).exit_code == 2
    save_results(make_results({"d": {"a": [0.5]}}), tmp_path / "results" / "study")
    assert "study" in run_cli(*command).stdout


def test_directory_of_experiments_starts_with_an_index(tmp_path):
    save_results(make_results(SMALL_SCORES), tmp_path / "study")
    save_results(
        make_results({"d": {"a": [0.1], "b": [0.2]}}, name="other", metrics=["ari"]), tmp_path / "other"
    )
    output = [" ".join(line.split()) for line in run_cli("table", tmp_path).stdout.splitlines()]
    assert {"other 1 2 1 b (ARI)", "study 2 3 3 alike (NMI)"} <= set(output[:12])
    assert {"ARI: mean ± s.d.", "NMI: mean ± s.d."} <= set(output[12:])


def test_new_process_prints_the_same_bytes_without_heavy_imports(tmp_path):
    directory = save_results(
        make_results(make_noisy_scores("def", "abc", 3), flagged={("d", "a", 0), ("e", "b", 1)}),
        tmp_path / "r",
    )
    command = [sys.executable, "-X", "importtime", "-m", "ensemble_cli", "table", directory]
    process = subprocess.run(command, capture_output=True, check=True, env={"COLUMNS": "120"})
    assert process.stdout == render_tables(load_results(directory), width=120).encode()
    assert not re.search(rb"sklearn|scipy\.stats|matplotlib|\bnumba\b|ensemble_cli\.methods", process.stderr)


@pytest.mark.parametrize("encoding", ["cp1252", "cp932", "ascii"])
def test_redirected_output_is_utf8_under_any_code_page(tmp_path, encoding):
    directory = save_results(make_results(make_noisy_scores(["数据é"], "ab", 2)), tmp_path / "r")
    output = CliRunner(charset=encoding).invoke(main, ["table", str(directory)]).stdout_bytes
    assert "数据é" in output.decode()


def test_write_tables_never_overwrites_an_edited_file(tmp_path):
    results = load_results(save_results(make_results(SMALL_SCORES), tmp_path / "r"))
    files = write_tables(results)
    assert [file.read_text("utf-8") for file in files[:-1]] == [
        render_tables(results, format, width=120) for format in FORMAT_SUFFIXES
    ]
    files[2].write_text("mine")
    with pytest.raises(InputError, match="edited"):
        write_tables(results)
    assert files[2].read_text() == "mine"


def test_sweep_without_scores_can_be_transposed():
    results = add_sweep_point(make_results({"d": {"a": [FAILED]}}), "rows", 50, 0)
    assert "NMI: mean by rows" in render_tables(results, layout=Layout(transpose=True))


def test_dataset_heading_replaces_its_name_in_notes_and_published_tables(tmp_path):
    scores = {name: {"frec": [0.5], "eac": [0.4]} for name in ("heart", "wine", "iris")}
    scores["iris"]["eac"] = [None]
    headings = {"heart": "Statlog", "iris": "Fisher"}
    directory = save_results(make_results(scores, sizes=[100], headings=headings), tmp_path / "r")
    text = run_cli("table", directory).stdout + run_cli("check", directory, "--published-only").stdout
    assert "Ranked on 2 datasets: Statlog, wine. Excluded as incomplete: Fisher." in text
    assert not any(name in text for name in headings)
