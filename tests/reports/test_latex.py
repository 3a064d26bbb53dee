"""LaTeX tables in a two-column paper, and mathematics in headings."""

import re

import pytest

from ensemble_cli.experiments.analysis.score_matrix import ScoreMatrix
from ensemble_cli.reports.figures.ranks import plot_critical_difference
from ensemble_cli.reports.figures.style import use_figure_style
from ensemble_cli.reports.formatting import add_headings
from ensemble_cli.reports.tables.documents import Layout, render_tables
from tests.reports.pdflatex import needs_ieeetran, run_pdflatex
from tests.reports.synthetic_results import SPECIAL_NAMES, make_noisy_scores, make_results

METHODS = "frec lwea lwgp pta ptgp ecpcs-hc ecpcs-mc weac gpmgla berikov-weighted spectral kmeans".split()  # noqa: SIM905
DATASETS = ["mammographic", *(f"set{index}" for index in range(11))]


def render_fragment(results, **layout):
    return render_tables(results, "latex", "nmi", layout=Layout(fragment=True, **layout))


def wrap_in_ieee_document(floats):
    # Redefine \resizebox to log a table's width and the line width, without scaling it.
    log_widths = r"\renewcommand{\resizebox}[3]{\sbox0{#3}\typeout{WIDTHS \the\wd0/\the\linewidth}\usebox0}"
    preamble = r"\documentclass[journal]{IEEEtran}\usepackage{booktabs,graphicx}\extrafloats{99}"
    return f"{preamble}{log_widths}\\begin{{document}}Text.\n{floats}\n\\end{{document}}"


@needs_ieeetran
@pytest.mark.parametrize("transpose", [False, True])
def test_twelve_methods_fit_one_unscaled_table(tmp_path, transpose):
    floats = render_fragment(
        make_results(make_noisy_scores(DATASETS, METHODS, 3)), only=["scores"], transpose=transpose
    )
    assert re.findall(r"\\begin{(table\*?)}", floats) == ["table*"]
    assert r"\label{tab:study:scores:nmi}" in floats
    assert "Mean rank" in floats.replace(r"\\", " ")
    ((width, line_width),) = re.findall(
        r"WIDTHS ([\d.]+)pt/([\d.]+)pt", run_pdflatex(tmp_path, wrap_in_ieee_document(floats))
    )
    assert float(width) <= float(line_width)


@needs_ieeetran
def test_fragment_with_special_names_compiles_with_distinct_labels(tmp_path):
    results = make_results(
        make_noisy_scores(SPECIAL_NAMES, [*SPECIAL_NAMES, *METHODS], 2),
        name="数据 #1",
        sizes=(5, 10),
        reconstructed=["x|y"],
    )
    floats = render_fragment(add_headings(results, {"frec": r"Ours & $\alpha_1$"}))
    labels = re.findall(r"\\label{(.*?)}", floats)
    assert len(set(labels)) == len(labels) > 7
    assert "too large" not in run_pdflatex(tmp_path, wrap_in_ieee_document(floats))


def test_latex_typesets_mathematics_only_in_headings():
    results = make_results(
        make_noisy_scores(["$d$", "e"], ["a", "$b$"], 2), headings={"a": r"A_1 ($\alpha_1$)"}
    )
    floats = render_fragment(results, caption="50% of $x$", label="ablation")
    assert r"Dataset & A\_1 ($\alpha_1$) & \$b\$ & W/T/L of A\_1 ($\alpha_1$) \\" in floats
    assert r"against A\_1 ($\alpha_1$), paired by repeat" in floats
    assert r"\caption{50\% of \$x\$}\label{tab:ablation:datasets}" in floats


def test_figure_typesets_mathematics_only_in_headings():
    headings = {"a": r"A $\alpha$", "c": r"$\nosuchthing$"}
    matrix = ScoreMatrix(
        make_results(make_noisy_scores("de", ["a", "$b$", "c"], 1), headings=headings), "nmi", 10
    )
    with use_figure_style():
        figure = plot_critical_difference(matrix, matrix.ranking).figure
    (math_text,) = [text.get_text() for text in figure.axes[0].texts if text.get_parse_math()]
    assert r"\alpha" in math_text


@needs_ieeetran
@pytest.mark.parametrize("transpose", [False, True])
def test_combined_metrics_fit_the_page_and_are_split_between_datasets(tmp_path, transpose):
    results = make_results(make_noisy_scores(DATASETS, METHODS, 3), metrics=["nmi", "ari", "accuracy"])
    layout = Layout(only=["scores"], fragment=True, transpose=transpose, combine_metrics=True)
    floats = render_tables(results, "latex", results.metrics, layout=layout)
    assert floats.count(r"\caption") > 1
    assert not re.search(r"\\multicolumn{[12]}|\\midrule\n\S* & (ARI|Accuracy) ", floats)
    log = run_pdflatex(tmp_path, wrap_in_ieee_document(floats))
    assert "too large" not in log
    for width, line_width in re.findall(r"WIDTHS ([\d.]+)pt/([\d.]+)pt", log):
        assert float(width) <= 1.05 * float(line_width)
