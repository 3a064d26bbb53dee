"""The examples in docs/clusters-to-decisions.md run as written."""

import json
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from tests.clustering.test_docs import run_doc_examples


def test_the_tutorial_clusters_a_mixed_table_and_labels_the_next_month(ensemble):
    namespace = run_doc_examples("clusters-to-decisions.md", ensemble)
    (table, truth), (new_table, new_truth) = (
        namespace["customers"](1500, 10_000),
        namespace["customers"](200, 20_000),
    )
    labels = pd.read_csv("segments/labels.csv")["cluster"]

    # One score for both months, so that the clusters must have kept their numbers.
    assert adjusted_rand_score([*truth, *new_truth], [*labels, *namespace["new"]["cluster"]]) > 0.95
    assert labels[truth == 2].mode()[0] == namespace["at_risk"]
    assert 1 / 3 < namespace["churn"].max() < 0.4
    online_customers = set(new_table["customer_id"][new_truth == 2])
    assert len(online_customers & set(namespace["to_call"])) > 0.9 * len(
        online_customers | set(namespace["to_call"])
    )
    assert namespace["means"].query("column == 'basket'")["mean"].tolist() == pytest.approx(
        table.groupby(labels)["basket"].mean().tolist()
    )
    assert pd.read_csv("agreement/report_labelings.csv")["ari_k3"][0] > 0.9

    ensemble("cluster customers.csv --no-report --out plain")
    default_summary, tutorial_summary = (
        json.loads(Path(f"{out}/summary.json").read_text()) for out in ("plain", "segments")
    )
    assert {"till", "store", "churned=yes"} <= set(default_summary["columns"])
    assert default_summary["treatment"]["class"].startswith("excluded")
    assert tutorial_summary["columns"][3:] == ["class=trade"]
    assert set(namespace["profiles"].query("column == 'store'")["category"]) == {"120", "205", "310"}
