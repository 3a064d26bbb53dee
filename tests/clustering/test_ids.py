"""Ids reach the labels as written, and reach a report only from a column that the user named."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ensemble_cli.formula_guard import escape_spreadsheet_formula, unescape_spreadsheet_formula
from tests.clustering.tables import make_separated_blobs
from tests.partitions import is_same_partition

POINTS, TRUTH = make_separated_blobs()
FEATURES = pd.DataFrame(POINTS).add_prefix("v")
ROWS = np.arange(len(POINTS))


def find_files_containing(text):
    return {path.name for path in Path("out").iterdir() if text.encode() in path.read_bytes()}


def test_no_value_of_an_excluded_column_reaches_a_shareable_file(ensemble):
    private_columns = {
        "email": [f"secret{row}@x.test" for row in ROWS],
        "comment": [f"secret remark {row % 70}" for row in ROWS],
        "class": np.array(["secret a", "secret b", "secret c"])[TRUTH],
        "clinic": "secret clinic",
    }
    FEATURES.assign(**private_columns).to_csv("t.csv", index=False)
    ensemble("cluster t.csv --out out")
    assert find_files_containing("secret") == {"labels.csv", "levels.csv"}
    points, labels = pd.read_csv("out/report_map.csv"), pd.read_csv("out/labels.csv")
    assert points["k3"].tolist() == labels["cluster"][points["row"] - 1].tolist()
    assert '"ids":null' in Path("out/report.html").read_text("utf-8")


def test_a_named_id_column_is_reported_and_a_detected_one_before_it_is_not(ensemble):
    ids = pd.DataFrame(
        {"email": [f"secret{row}@x.test" for row in ROWS], "ref": [f"open{row}" for row in ROWS]}
    )
    ids.join(FEATURES).to_csv("t.csv", index=False)
    ensemble("cluster t.csv --id-column ref --out out")
    assert find_files_containing("secret") == {"labels.csv", "levels.csv"}
    assert find_files_containing("open1") >= {"report.html", "report_map.csv"}
    assert "profiles.csv" in find_files_containing(",open")


@pytest.mark.parametrize("id_name", ["id", "@id"])
def test_our_own_levels_match_the_shuffled_table_despite_the_formula_guard(ensemble, id_name):
    prefixes = ["-M", "=A", "@b", "+4 9", " =c", "'d", "'-e"]
    ids = [f"{prefixes[row % 7]}{row}" for row in ROWS]
    table = FEATURES.assign(**{id_name: ids})
    table.to_csv("t.csv", index=False)
    table.sample(frac=1, random_state=0).to_csv("shuffled.csv", index=False)
    ensemble("cluster t.csv --no-report --out out")
    options = f"--id-column {id_name} --k 3 --method kmeans --data shuffled.csv"
    ensemble(f"consensus out/levels.csv {options} --out c.csv")
    combined, labels = pd.read_csv("c.csv"), pd.read_csv("out/labels.csv")
    assert is_same_partition(combined["cluster"], TRUTH)
    pd.testing.assert_series_equal(combined.iloc[:, 0], labels.iloc[:, 0])


def test_only_the_formula_guard_is_unescaped():
    for text in "=1+1", "-M", "\tx", "'quoted'", "'-5", "-5", "":
        assert unescape_spreadsheet_formula(escape_spreadsheet_formula(text)) == text


def test_read_options_reach_each_file_and_the_reported_command(ensemble):
    ids = [f"объект{row}" for row in ROWS]
    lines = FEATURES.assign(id=ids).to_csv(index=False).splitlines()
    Path("t.csv").write_text("\n".join([lines[0], "м,м,м,м,-", *lines[1:]]), "cp1251")
    options = "--skip-lines 2 --encoding cp1251"
    ensemble(f"cluster t.csv --out out {options}")
    assert f"ensemble cluster t.csv --out out {options}" in Path("out/report.html").read_text("utf-8")
    ensemble(f"predict out t.csv --out p.csv {options}")
    data_options = options.replace("--", "--data-")
    ensemble(f"consensus out/levels.csv --k 3 --method frec --data t.csv {data_options} --out c.csv")
    for path in "out/labels.csv", "p.csv", "c.csv":
        assert pd.read_csv(path)["id"].tolist() == ids
    error = ensemble(
        "consensus out/levels.csv --data t.csv --data-encoding none --out c.csv", status=2
    ).stderr
    assert "--data-encoding" in error
