"""Missing cells and unassigned rows on the way from a table to the summary and the report."""

import html
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from ensemble_cli.clustering.table_scaling import scale_table
from ensemble_cli.preprocessing.table import convert_table
from tests.clustering.tables import make_separated_blobs

BLANK_ROWS = [0, 17]


def write_incomplete_table():
    points, ground_truth = make_separated_blobs((40, 30, 20), n_features=8)
    points[np.random.default_rng(0).random(points.shape) < 0.05] = np.nan
    points[BLANK_ROWS] = np.nan
    frame = pd.DataFrame(points).add_prefix("v").assign(name=[f"n{row}" for row in range(len(points))])
    frame.to_csv("t.csv", index=False)
    return ground_truth


@pytest.mark.parametrize(
    ("scaling", "expected"),
    [
        ("zscore", [-1, 1, np.nan, -1, 1]),
        ("minmax", [0, 1, np.nan, 0, 1]),
        ("none", [0.5, 4.5, np.nan, 0.5, 4.5]),
    ],
)
def test_a_scaling_is_fitted_on_the_observed_values(scaling, expected):
    frame = pd.DataFrame({"a": [0.5, 4.5, np.nan, 0.5, 4.5], "b": [0.1, 0.7, 0.3, 0.2, 0.9]})
    np.testing.assert_allclose(scale_table(convert_table(frame), scaling)[1][:, 0], expected)


@pytest.mark.parametrize("options", ["--bootstrap 2", "--k 3 --method fcesqp --scaling minmax --bootstrap 2"])
def test_blank_rows_are_unassigned_in_every_output(ensemble, options):
    ground_truth = write_incomplete_table()
    result = ensemble(f"cluster t.csv --id-column name --out out {options}")

    labels = pd.read_csv("out/labels.csv", index_col="name")
    is_assigned = labels["cluster"] >= 0
    assert np.flatnonzero(~is_assigned).tolist() == BLANK_ROWS
    assert labels.pop("subcluster").notna().equals(is_assigned)
    assert (labels[~is_assigned].drop(columns="cluster") == 0).all(axis=None)
    assert adjusted_rand_score(ground_truth[is_assigned], labels["cluster"][is_assigned]) == 1
    assert "Left 2 rows without a usable value unassigned" in result.stderr

    summary = json.loads(Path("out/summary.json").read_text(), parse_constant=pytest.fail)
    assert (summary["unassigned"], summary["stable"], summary["bootstrap"]["rows"]) == (2, True, 88)
    assert summary["p_value"] < 0.05
    by_cluster = labels[is_assigned].groupby("cluster")["confidence"]
    assert [each["size"] for each in summary["clusters"]] == by_cluster.size().tolist()
    np.testing.assert_allclose([each["confidence"] for each in summary["clusters"]], by_cluster.mean(), 1e-3)
    assert pd.read_csv("out/report_clusters.csv").query("k == 3 and cluster == -1")["size"].tolist() == [2]
    page = html.unescape(Path("out/report.html").read_text(encoding="utf-8"))
    assert "<b>2</b>unassigned rows" in page
    assert "80% of all 88 labelled rows" in page


def test_consensus_imputes_the_features_for_a_method_that_needs_them(ensemble):
    ground_truth = write_incomplete_table()
    pd.DataFrame(dict.fromkeys("abc", ground_truth)).to_csv("runs.csv", index=False)
    ensemble("consensus runs.csv --k 3 --method frec --data t.csv --out out.csv")
    assert adjusted_rand_score(ground_truth, pd.read_csv("out.csv")["cluster"]) > 0.9


def test_a_note_gives_the_type_of_each_column(ensemble):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(40, 3))).add_prefix("v")
    frame = frame.assign(rating=rng.integers(1, 6, 40), plan=rng.choice(["x", "y", "z"], 40))
    frame.to_csv("t.csv", index=False)
    stderr = ensemble("cluster t.csv --k 2 --no-report --out out").stderr
    assert "Column types: 3 continuous; 1 ordinal ('rating'); 1 nominal ('plan')." in stderr
