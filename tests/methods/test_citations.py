"""The bibliography, its BibTeX output and `CITATION.cff`."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from ensemble_cli.citations import escape_latex, format_bibtex, get_method_references, load_references
from ensemble_cli.cli.main import main
from ensemble_cli.datasets.catalogue import CATALOGUE
from ensemble_cli.methods.registry import list_methods

BUILTIN_METHODS = {name: method for name, method in list_methods().items() if method.is_builtin}


def list_entry_keys(bibtex):
    return re.findall(r"^@\w+\{(.*),$", bibtex, re.MULTILINE)


def test_bibliography_covers_exactly_the_builtin_methods():
    assert {name for reference in load_references() for name in reference.methods} == set(BUILTIN_METHODS)


@pytest.mark.parametrize("name", BUILTIN_METHODS)
def test_bibtex_labels_a_method_as_reconstructed_if_and_only_if_the_registry_does(name):
    bibtex = format_bibtex([name])
    is_reconstructed = BUILTIN_METHODS[name].reconstruction is not None
    assert (f"% Methods: {name} (reconstructed)" in bibtex) == is_reconstructed
    assert ("note = {Reconstructed" in bibtex) == is_reconstructed


def test_frec_is_cited_in_full_and_fcesqp_by_title_and_doi():
    assert [reference.format_text() for reference in get_method_references("frec")] == [
        "Guanli Yue, Ansheng Deng, Yanpeng Qu, Hui Cui and Jiahui Liu (2023). Fuzzy-Rough induced spectral "
        "ensemble clustering. Journal of Intelligent & Fuzzy Systems, 1757–1774. doi:10.3233/JIFS-223897."
    ]
    bibtex = format_bibtex(["fcesqp"])
    assert "doi = {10.3233/JIFS-201950}" in bibtex
    assert "Not confirmed: authors, year." in bibtex
    assert "author =" not in bibtex


def test_each_publication_appears_once_and_unknown_names_are_skipped():
    bibtex = format_bibtex(["lwea", "custom", "lwgp", "lwea"], ["iris", "survey.csv", "iris"])
    assert list_entry_keys(bibtex) == ["huang2018lwea", "dataset-iris"]
    assert "% Methods: lwea, lwgp\n" in bibtex
    assert "UCI Machine Learning Repository, id 53" in bibtex
    assert format_bibtex(["custom"], ["survey.csv"]) == ""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("R&D_1 at 5%", r"R\&D\_1 at 5\%"),
        ("Socoró, Güvenir", r"Socor{\'o}, G{\"u}venir"),
        ("Łukasik and Żak", r"{\L}ukasik and {\.Z}ak"),
        ("1–32", "1--32"),
        ("{ >= 2", r"{\textbraceleft} {\textgreater}= 2"),
    ],
)
def test_special_characters_are_escaped(text, expected):
    assert escape_latex(text) == expected


@pytest.mark.skipif(not shutil.which("bibtex"), reason="bibtex is not installed")
def test_bibtex_accepts_every_entry_without_warnings(tmp_path):
    bibtex = format_bibtex(BUILTIN_METHODS, CATALOGUE)
    (tmp_path / "references.bib").write_text(bibtex, encoding="ascii")
    (tmp_path / "paper.aux").write_text("\\citation{*}\n\\bibstyle{plain}\n\\bibdata{references}\n")
    process = subprocess.run(["bibtex", "paper"], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    assert "Warning" not in process.stdout
    n_entries = (tmp_path / "paper.bbl").read_text().count(r"\bibitem")
    assert n_entries == len(load_references()) + len(CATALOGUE)


def test_formatting_citations_imports_no_method_and_no_numba():
    code = (
        "import sys; from ensemble_cli.citations import format_bibtex; format_bibtex(['frec'], ['iris']); "
        "assert not {'numba', 'ensemble_cli.methods'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_methods_command_prints_bibtex_for_the_named_methods_or_for_all():
    runner = CliRunner()
    assert runner.invoke(main, ["methods", "--bibtex", "eac", "svc"]).stdout == format_bibtex(["eac", "svc"])
    all_keys = list_entry_keys(runner.invoke(main, ["methods", "--bibtex"]).stdout)
    assert sorted(all_keys) == sorted(reference.key for reference in load_references())


def test_methods_command_rejects_an_unknown_name_with_bibtex():
    result = CliRunner().invoke(main, ["methods", "--bibtex", "lwae"])
    assert result.exit_code == 2
    assert "Did you mean 'lwea'?" in result.stderr


def test_method_listing_shows_full_citations():
    assert "doi:10.3233/JIFS-223897" in CliRunner().invoke(main, ["methods"]).stdout


def test_citation_file_names_the_project_as_the_bibliography_does():
    citation = yaml.safe_load((Path(__file__).parents[2] / "CITATION.cff").read_text(encoding="utf-8"))
    (reference,) = get_method_references("auto")
    assert citation["title"] == reference.title
    assert citation["authors"] == [{"name": reference.organization}]
