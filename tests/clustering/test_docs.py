"""The examples in the pages on clustering run as written."""

import re
from pathlib import Path

import pandas as pd
from sklearn.metrics import adjusted_rand_score

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


def run_doc_examples(page, ensemble):
    """Run the Python and console blocks of `page` in order, and return the namespace of the former."""
    namespace = {}
    for language, block in re.findall(
        r"```(\w+)\n(.*?)```", (DOCS_DIRECTORY / page).read_text("utf-8"), re.DOTALL
    ):
        if language == "python":
            exec(block, namespace)
            continue
        for step in block.split("$ ensemble ")[1:]:
            command_line, _, expected_output = step.partition("\n")
            assert ensemble(command_line).stdout.startswith(expected_output.strip())
    return namespace


def test_the_tutorial_recovers_the_cultivars(ensemble):
    cultivar = run_doc_examples("cluster-your-table.md", ensemble)["wines"]["cultivar"]
    for file in "wine_clusters/labels.csv", "fuzzy/labels.csv", "combined.csv", "frec.csv":
        output = pd.read_csv(file)
        assert output["id"].tolist() == list(range(178))
        assert adjusted_rand_score(cultivar, output["cluster"]) > 0.7
    assert pd.read_csv("finer.csv")["cluster"].equals(pd.read_csv("wine_clusters/levels.csv")["k6"])
    tree = pd.read_csv("nested/tree.csv", keep_default_na=False)
    assert tree[["node", "parent", "size"]].to_numpy().tolist() == [
        ["c0", "", 300],
        ["c0.0", "c0", 150],
        ["c0.1", "c0", 100],
        ["c0.2", "c0", 50],
        ["c1", "", 300],
    ]


def test_the_python_examples_run(ensemble):
    namespace = run_doc_examples("python-api.md", ensemble)
    assert adjusted_rand_score(namespace["labels"], namespace["model"].labels_) > 0.7
    assert set(namespace["runs"]["status"]) == {"ok"}
