"""The HTML report of an experiment, and its figures."""

import re

import numpy as np
import pandas as pd
import pytest

from ensemble_cli.experiments.analysis.score_matrix import ScoreMatrix
from ensemble_cli.reports.figures.ranks import plot_critical_difference
from tests.reports.synthetic_results import FAILED, make_noisy_scores, make_results, run_cli, save_results

SCORES = make_noisy_scores(["heart", "yeast"], ["frec", "eac", "dtcr", "base"], 3)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    results = make_results(SCORES, sizes=(50, 100), reconstructed=["dtcr"], description="Only three repeats.")
    directory = save_results(results, tmp_path_factory.mktemp("report") / "r")
    assert run_cli("report", directory).stdout == f"{directory / 'report.html'}\n"
    return directory


def test_page_is_self_contained_and_has_every_section(directory):
    page = (directory / "report.html").read_text("utf-8")
    assert set(re.findall(r'(?:src|href)="(#|data:|.)', page)) == {"#", "data:"}
    assert page.count("<img") == len(list(directory.glob("figures/*.png")))
    for expected in (
        "Only three repeats.",
        "NMI, 50 members",
        "Table 6",
        "DTCR†: inferred from the paper",
        "c0ffee",
        "2.0.0",
    ):
        assert expected in page


@pytest.mark.parametrize("name", ["sizes", "critical_difference", "ranks", "versus_base", "yeast"])
def test_each_figure_is_saved_with_its_data(directory, name):
    assert (directory / "figures" / f"{name}_nmi.pdf").read_bytes().startswith(b"%PDF")
    assert (directory / "figures" / f"{name}_nmi.png").read_bytes().startswith(b"\x89PNG")
    figure_data = pd.read_csv(directory / "figures" / f"{name}_nmi.csv")
    assert figure_data["reconstructed"].tolist() == (figure_data["method"] == "dtcr").tolist()
    if "mean" in figure_data:
        expected = [
            np.mean(SCORES[row.dataset][row.method]) + 0.01 * (row.ensemble_size == 100)
            for row in figure_data.itertuples()
        ]
        assert figure_data["mean"].tolist() == pytest.approx(expected)
    else:
        assert figure_data["mean_rank"].sum() == 1 + 2 + 3


def test_critical_difference_diagram_has_a_visible_bar_for_tied_ranks():
    row = {"a": [0.9], "b": [0.9], "c": [0.5], "d": [0.1]}
    matrix = ScoreMatrix(make_results({str(index): row for index in range(40)}), "nmi", 10)
    figure = plot_critical_difference(matrix, matrix.ranking).figure
    (bar,) = figure.findobj(lambda artist: artist.get_gid() == "group")
    assert 1.4 < bar.get_xdata()[0] < 1.5 < bar.get_xdata()[1] < 1.6


@pytest.mark.parametrize(("score", "expected_figures"), [(0.5, ["scores_nmi"]), (FAILED, [])])
@pytest.mark.filterwarnings("error")
def test_report_of_a_single_run_is_byte_reproducible(tmp_path, score, expected_figures):
    directory = save_results(make_results({"d": {"a": [score]}}), tmp_path / "r")
    outputs = [tmp_path / "first", tmp_path / "second"]
    assert [run_cli("report", directory, "--out", out).exit_code for out in outputs] == [0, 0]
    first, second = ({file.name: file.read_bytes() for file in out.rglob("*.*")} for out in outputs)
    assert first == second
    assert [file.stem for file in outputs[0].glob("figures/*.pdf")] == expected_figures


def test_existing_user_file_is_not_overwritten(tmp_path):
    directory = save_results(make_results(SCORES), tmp_path / "r")
    (directory / "report.html").write_text("mine")
    assert run_cli("report", directory).exit_code == 2
    assert (directory / "report.html").read_text() == "mine"


def test_report_is_written_when_reference_and_base_have_no_score(tmp_path):
    directory = save_results(
        make_results({"d": {"a": [FAILED], "b": [0.5], "base": [FAILED]}}), tmp_path / "r"
    )
    assert run_cli("report", directory).exit_code == 0
    assert [file.stem for file in directory.glob("figures/*.pdf")] == ["scores_nmi"]
