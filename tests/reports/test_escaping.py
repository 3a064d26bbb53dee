"""Names with special characters stay literal text in every output format."""

import csv
import html
import shutil

import pytest
from markdown_it import MarkdownIt

from ensemble_cli.reports.escaping import escape_spreadsheet_formula
from ensemble_cli.reports.tables.documents import render_tables
from tests.reports.pdflatex import run_pdflatex
from tests.reports.synthetic_results import (
    SPECIAL_NAMES,
    make_noisy_scores,
    make_results,
    run_cli,
    save_results,
)

PRINTABLE_NAMES = [name for name in SPECIAL_NAMES if name.isprintable()]


@pytest.fixture(scope="module")
def special_results():
    return make_results(
        make_noisy_scores(SPECIAL_NAMES, [*SPECIAL_NAMES, "base"], 2),
        name="../<script>数据",
        reconstructed=["x|y"],
    )


@pytest.mark.parametrize("text", ["=1+1", "+cmd", "-2+3", "@SUM(A1)", " =1", "\t=1"])
def test_spreadsheet_formulas_are_escaped(text):
    assert escape_spreadsheet_formula(text) == "'" + text


@pytest.mark.parametrize("text", ["-1", "+1.5e-3", "a=b", "数据", ""])
def test_numbers_and_plain_text_are_not_escaped(text):
    assert escape_spreadsheet_formula(text) == text


def test_names_are_escaped_in_csv(special_results):
    rows = list(csv.DictReader(render_tables(special_results, "csv").splitlines()))
    assert {row["method"] for row in rows} == {*SPECIAL_NAMES, "'=1+1", "base"} - {"=1+1"}


def test_control_characters_are_escaped_in_text(special_results):
    text = render_tables(special_results)
    assert "\x1b" not in text
    assert all(name in text for name in PRINTABLE_NAMES)


def test_names_are_escaped_in_markdown():
    names = [*PRINTABLE_NAMES, "_a_ *b* `c` ~~d~~", "![x](y)", "&amp;", "a\\|b"]
    page = (
        MarkdownIt()
        .enable(["table", "strikethrough"])
        .render(render_tables(make_results(make_noisy_scores(names, names, 2)), "markdown"))
    )
    for name in names:
        assert f">{html.escape(name)}</th>" in page
        assert f">{html.escape(name)}</td>" in page


@pytest.mark.filterwarnings("error")  # matplotlib warns of a glyph that it lacks
def test_names_are_escaped_in_the_report_and_create_no_paths(special_results, tmp_path):
    directory = save_results(special_results, tmp_path / "deep" / "r")
    assert run_cli("report", directory).exit_code == 0
    page = (directory / "report.html").read_text("utf-8")
    assert page.count("<script") == 1  # the page's own
    assert all(html.escape(name) in page for name in PRINTABLE_NAMES)
    assert "'=1+1" in (directory / "figures" / "ranks_nmi.csv").read_text("utf-8")
    assert {file.parent for file in tmp_path.rglob("*") if file.is_file()} == {
        directory,
        directory / "figures",
        directory / "tables",
    }


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize(("n_datasets", "n_methods"), [(8, 15), (50, 30)])
def test_latex_compiles_without_overflowing_its_pages(tmp_path, n_datasets, n_methods):
    names = [*SPECIAL_NAMES, "*", *(f"name-{index}" for index in range(50))]
    results = make_results(
        make_noisy_scores(names[:n_datasets], names[:n_methods], 2),
        name="数据 #1",
        reconstructed=["x|y"],
        missing=["~"],
    )
    log = run_pdflatex(tmp_path, render_tables(results, "latex"))
    assert "Overfull" not in log
    assert "too large" not in log
