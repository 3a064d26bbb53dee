"""docs/compare-your-method.md, run as written, but with two repeats of three datasets."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
import yaml

from ensemble_cli.experiments.store.reader import load_results
from tests.experiments.fixtures import run_cli
from tests.reports.pdflatex import needs_ieeetran, run_pdflatex

PAGE_PATH = Path(__file__).parents[2] / "docs" / "compare-your-method.md"
CODE_BLOCKS = dict(re.findall(r"```(\w+)\n(.*?)```", PAGE_PATH.read_text(encoding="utf-8"), re.DOTALL))


def run_doc_examples(directory, **overrides):
    (directory / "my_method.py").write_text(CODE_BLOCKS["python"])
    (directory / "study.yaml").write_text(
        yaml.safe_dump(yaml.safe_load(CODE_BLOCKS["yaml"]) | overrides, sort_keys=False)
    )
    variables = dict(re.findall(r'^(\w+)="(.*)"$', CODE_BLOCKS["sh"], re.MULTILINE))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        for line in re.findall(r"^ensemble (.*)", CODE_BLOCKS["sh"], re.MULTILINE):
            command, _, target = re.sub(r"\$(\w+)", lambda name: variables[name[1]], line).partition(" > ")
            options = ["--jobs", "1"] if command.startswith("run") else []
            result = run_cli(*shlex.split(command), *options)
            assert result.exit_code == 0, result.stderr
            if target:
                Path(target).write_bytes(result.stdout_bytes)
    return directory


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return run_doc_examples(tmp_path_factory.mktemp("walk"), repeats=2, datasets=["iris", "wine", "seeds"])


def test_each_method_is_one_column_and_the_ablation_is_a_separate_table(directory):
    runs = load_results(directory / "results" / "my_study").all_runs
    assert list(runs.status) == ["ok"] * (9 + 3 * 3 + 5 + 2 * 3) * 3 * 3 * 2
    comparison, ablation = ((directory / name).read_text() for name in ("comparison.tex", "ablation.tex"))
    assert "Dataset & Ours & LWEA & LWGP & EC-CMS & EAC & WEAC & PTGP & ECPCS-HC & SEC & " in comparison
    assert "on the other datasets" in comparison
    assert r"Ours ($\alpha = 0$) & " in ablation


def test_random_members_lower_the_mean_score(directory):
    figure_data = pd.read_csv(directory / "results" / "my_study" / "figures" / "robustness_nmi.csv")
    means = figure_data.groupby("random")["mean"].mean()
    assert means[0] > means[0.8] + 0.02


def test_diagnostic_figures_are_on_the_page_and_in_figures(directory):
    results_directory = directory / "results" / "my_study"
    page = (results_directory / "report.html").read_text("utf-8")
    for name in ("convergence_ec-cms.pdf", "coassociation_iris.pdf"):
        assert f'download="{name}"' in page.partition('id="diagnostics"')[2]
        assert (results_directory / "figures" / name).is_file()


@needs_ieeetran
def test_the_latex_example_compiles_with_its_references(directory):
    run_pdflatex(directory, CODE_BLOCKS["latex"])
    log = run_pdflatex(directory, CODE_BLOCKS["latex"])
    assert "undefined" not in log
    assert "Overfull" not in log


@pytest.mark.slow
def test_the_same_config_runs_on_published_pools(tmp_path, shared):
    names = ["Ecoli", "GLIOMA", "Lung", "orlraws10P"]
    run_doc_examples(
        tmp_path,
        repeats=2,
        datasets=[{"name": name, "pool": str(shared / "pools" / f"{name}.mat")} for name in names],
    )
    assert all(f"\n{name} & " in (tmp_path / "comparison.tex").read_text() for name in names)
