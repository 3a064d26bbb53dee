"""docs/papers.md: its worked examples, and FCESQP's sensitivity analysis with its pinned results."""

import re
from pathlib import Path

from ensemble_cli.experiments.store.reader import load_results
from ensemble_cli.resources import PINNED_DIRECTORY
from tests.reports.synthetic_results import run_cli

PAGE_PATH = Path(__file__).parents[2] / "docs" / "papers.md"


def test_shipped_config_reproduces_the_pinned_results(tmp_path):
    options = ["--dataset", "iris", "--dataset", "haberman", "--repeats", 2, "--jobs", 1, "--out", tmp_path]
    assert run_cli("run", "fcesqp_readings", *options).exit_code == 0
    assert load_results(tmp_path).runs["method"].nunique() == 10
    assert run_cli("check", tmp_path).exit_code == 0


def test_docs_quote_the_pinned_means():
    page = PAGE_PATH.read_text(encoding="utf-8")
    rows = [line.split(" | ") for line in page.partition("| Published |")[2].splitlines()[1:11]]
    means = (
        load_results(PINNED_DIRECTORY / "fcesqp_readings")
        .runs.groupby("method", sort=False)["nmi_geometric"]
        .mean()
    )
    assert [row[1] for row in rows] == [f"{mean:.3f}" for mean in means]


def test_both_worked_examples_give_the_published_values():
    examples = re.findall(r"```python\n(.*?)```", PAGE_PATH.read_text(encoding="utf-8"), re.DOTALL)
    assert len(examples) == 2
    for example in examples:
        exec(example, {})  # each asserts the paper's values
