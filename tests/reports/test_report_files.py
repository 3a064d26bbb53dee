"""The files in tables/ and figures/ never disagree with the page."""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from ensemble_cli.experiments.store.reader import load_results
from ensemble_cli.outputs import write_output
from ensemble_cli.progress import ProgressListener, use_progress_listener
from ensemble_cli.reports.publish import write_tables
from tests.reports.synthetic_results import SMALL_SCORES, make_results, run_cli, save_results

OPTIONS = ["--metric", "ari", "--dataset", "wine", "--method", "alike", "--method", "ours", "--percent"]
# Exits as a killed process does, when the first new table is about to become visible.
KILLED_REPORT = """
import os, pathlib, sys
from ensemble_cli.cli.main import main
replace = pathlib.Path.replace
pathlib.Path.replace = lambda self, path: os._exit(9) if path.name == "tables.txt" else replace(self, path)
main(sys.argv[1:])
"""


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    results = make_results(SMALL_SCORES, metrics=["nmi", "ari"])
    directory = save_results(results, tmp_path_factory.mktemp("files") / "r")
    assert run_cli("report", directory, "--metric", "nmi", "--dataset", "iris").exit_code == 0
    return directory


@pytest.fixture
def directory(template_directory, tmp_path):
    """A results directory with a report of NMI on iris."""
    return shutil.copytree(template_directory, tmp_path / "r")


def read_visible_outputs(directory):
    paths = [*directory.glob("report.html"), *directory.glob("*/[!.]*")]
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def test_report_with_other_options_replaces_tables_and_figures(directory):
    assert run_cli("report", directory, *OPTIONS).exit_code == 0
    assert {path.stem for path in directory.glob("figures/[!.]*")} == {"scores_ari"}
    assert pd.read_csv(directory / "figures" / "scores_ari.csv")["mean"].tolist() == pytest.approx([60, 30])
    assert "<b>60.00</b>" in (directory / "report.html").read_text("utf-8")
    for format, suffix in [("markdown", "md"), ("latex", "tex"), ("csv", "csv")]:
        expected = run_cli("table", directory, "--format", format, *OPTIONS).stdout_bytes
        assert (directory / "tables" / f"tables.{suffix}").read_bytes() == expected
    assert "iris" not in (directory / "tables" / "references.bib").read_text("utf-8")


def test_run_that_changes_nothing_keeps_the_report_and_its_tables(directory):
    expected = read_visible_outputs(directory)
    write_tables(load_results(directory))
    assert read_visible_outputs(directory) == expected


def test_run_that_changes_a_score_removes_the_report_but_no_file_of_the_user(directory):
    (directory / "figures" / "mine.png").write_text("mine")
    (directory / "figures" / "scores_nmi.pdf").write_text("edited")
    write_output(directory / "figures" / "labels.csv", "written by another command")
    results = load_results(directory)
    results.runs.loc[0, "nmi"] = 0.5
    notes = []
    listener = ProgressListener()
    listener.on_note = notes.append
    with use_progress_listener(listener):
        write_tables(results)
    remaining = {name for name in read_visible_outputs(directory) if not name.startswith("tables/")}
    assert remaining == {"figures/mine.png", "figures/scores_nmi.pdf", "figures/labels.csv"}
    assert "0.800 ±0.265" in (directory / "tables" / "tables.txt").read_text("utf-8").replace(")", " ")
    assert "out of date" in notes[0]


def test_edited_table_stops_a_report_before_any_file_changes(directory):
    (directory / "tables" / "tables.tex").write_text("edited")
    expected = read_visible_outputs(directory)
    result = run_cli("report", directory, *OPTIONS)
    assert result.exit_code == 2
    assert "tables.tex" in result.stderr
    assert read_visible_outputs(directory) == expected


def test_failed_report_leaves_the_earlier_one(directory, monkeypatch):
    expected = read_visible_outputs(directory)
    replace = Path.replace

    def fail_at_new_page(path, target):
        if target.name == "report.html" and path.suffix == ".new":
            raise OSError(28, "No space left on device")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", fail_at_new_page)
    assert run_cli("report", directory, *OPTIONS).exit_code == 2
    assert read_visible_outputs(directory) == expected


def test_killed_report_leaves_no_page_until_the_earlier_one_is_restored(directory):
    expected = read_visible_outputs(directory)
    process = subprocess.run([sys.executable, "-c", KILLED_REPORT, "report", directory, *OPTIONS])
    assert process.returncode == 9
    assert not (directory / "report.html").exists()
    write_tables(load_results(directory))
    assert read_visible_outputs(directory) == expected
