"""The profiles of subclusters, their single pass over the table, and the size of the page."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from ensemble_cli.clustering.dates import format_date, parse_dates
from ensemble_cli.clustering.fit import cluster_table
from ensemble_cli.clustering.joint_partition import JointPartition
from ensemble_cli.clustering.profiles import Profiles
from ensemble_cli.clustering.settings import Settings
from ensemble_cli.clustering.sufficient_statistics import accumulate_statistics
from ensemble_cli.numerics.batched_rows import BatchedRows
from ensemble_cli.preprocessing.table import convert_table
from ensemble_cli.reports.clusters import table_report
from ensemble_cli.reports.clusters.tree_section import build_tree_section
from tests.clustering.conftest import ensemble as ensemble
from tests.clustering.tables import make_separated_blobs
from tests.reports.cluster_trees import use_tree

POINTS, FAMILY = make_separated_blobs((120, 60, 30), min_distance=30)
ROWS = np.arange(len(FAMILY))
# The first family has three subclusters, of which one has two more. The second has two, and the third none.
LEVELS = ROWS % (3 - FAMILY), (FAMILY == 0) * (ROWS % 6 == 3)


def read_page_data():
    page = Path("out/report.html").read_text(encoding="utf-8")
    return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])


def test_each_subcluster_is_compared_with_its_siblings_on_the_observed_values(ensemble):
    table = pd.DataFrame(POINTS + 1e6).add_prefix("v").assign(plan=np.where(ROWS % 5, "a", "b"))
    table.loc[::11, "v1"] = np.nan
    table.iloc[1, :4] = np.nan
    table.assign(id=ROWS).to_csv("t.csv", index=False)
    with use_tree(*LEVELS):
        ensemble("cluster t.csv --k 3 --id-column id --describe plan --out out")

    paths = pd.read_csv("out/labels.csv")["subcluster"] + "."
    lines, tree = pd.read_csv("out/report_subclusters.csv"), pd.read_csv("out/tree.csv")
    assert set(lines["subcluster"]) == set(tree.dropna(subset="parent")["node"])
    assert lines["subcluster"].nunique() == 7
    for line in lines.query("role != 'typical'").itertuples():
        values = table[line.column] if pd.isna(line.category) else table[line.column] == line.category
        is_inside, is_in_parent = (
            paths.str.startswith(f"{each}.") for each in (line.subcluster, line.parent)
        )
        mean, sibling_mean = values[is_inside].mean(), values[is_in_parent & ~is_inside].mean()
        assert (line.size, line.observed) == (is_inside.sum(), values[is_inside].count())
        assert (line.mean, line.mean_elsewhere) == pytest.approx((mean, sibling_mean), rel=1e-9)
        assert line.difference == pytest.approx(
            (mean - sibling_mean) / values[is_in_parent].std(ddof=0), abs=1e-4
        )
    exemplars = lines.query("role == 'typical'")
    assert len(exemplars) == 6 * 3
    assert paths[exemplars["typical_row"] - 1].tolist() == (exemplars["subcluster"] + ".").tolist()

    ensemble("cluster t.csv --k 3 --id-column id --max-depth 1 --out out")
    assert not Path("out/report_subclusters.csv").exists()
    assert read_page_data()["tree"] is None


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_raw_and_normalized_counts_of_all_partitions_and_subclusters_take_one_pass(convert):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(1, 2, (3, 80))[FAMILY] * rng.lognormal(size=(len(ROWS), 1))).astype(
        float
    )
    table = convert_table(convert(counts))
    with use_tree(*LEVELS):
        clustering = cluster_table(table, Settings(k=3, max_depth=1))
    selections = []

    def read_batches(row_indices):
        selections.append(row_indices)
        yield table.features if row_indices is None else table.features[row_indices]

    features = BatchedRows(read_batches, counts.shape, sparse.issparse(table.features))
    profiles = Profiles(replace(table, features=features), clustering)
    parent = next(node.parent for node in clustering.tree.nodes if node.parent >= 0)
    [profile] = profiles.compute_child_profiles(parent)
    assert profile.count_scale is not None
    expected_means = counts[clustering.tree.compute_child_labels(parent) == 1].mean(axis=0)
    np.testing.assert_allclose(profile.compute_mean_differences(1).means, expected_means)
    assert sum(selection is None for selection in selections) == 1


def test_the_standard_deviation_of_a_sorted_column_survives_any_range_of_magnitudes():
    exponents = np.linspace(-300, 300, 300_000)  # more than one block
    groups = (exponents > 299).astype(int)
    rows = np.column_stack([10**exponents, 1e-200 * exponents])
    [statistics] = accumulate_statistics(rows, groups, np.bincount(groups))
    expected_stds = (rows[groups == 1] / [1e300, 1e-200]).std(axis=0)
    np.testing.assert_allclose(statistics.compute_std(1) / [1e300, 1e-200], expected_stds, rtol=1e-6)


def test_cells_stay_distinct_if_the_product_of_the_cluster_counts_overflows():
    zeros = np.zeros(2, int)
    partitions = {2: np.array([0, 1]), 2**30: zeros, 2**20: zeros}
    assert JointPartition(partitions, np.full(2, 2**14 - 1)).n_cells == 2


def test_a_tree_over_the_budget_keeps_its_largest_nodes_on_the_page_and_all_in_the_file(
    ensemble, monkeypatch
):
    np.save("t.npy", POINTS)
    monkeypatch.setattr(table_report, "_MAX_PAGE_BYTES", 0)
    with use_tree(*LEVELS):
        ensemble("cluster t.npy --k 3 --out out")
    data, paths = read_page_data(), pd.read_csv("out/labels.csv")["subcluster"]
    nodes, largest = data["tree"]["nodes"], paths[FAMILY == 0].iloc[0][:2]
    assert [node["path"] for node in nodes if node["parent"] >= 0] == [
        f"{largest}.{each}" for each in range(3)
    ]
    expected_paths = paths.str[:4].where(FAMILY == 0, paths.str[:2])[np.array(data["map"]["rowNumbers"]) - 1]
    assert [nodes[leaf]["path"] for leaf in data["tree"]["leaves"]] == expected_paths.tolist()
    assert "subclusters of 2 small nodes" in Path("out/report.html").read_text(encoding="utf-8")
    assert pd.read_csv("out/report_subclusters.csv")["subcluster"].nunique() == 7


def test_a_subcluster_without_rows_has_no_markers_and_no_counts():
    table = convert_table(pd.DataFrame(POINTS).add_prefix("v"))
    table = replace(table, described_columns=pd.DataFrame({"plan": pd.Categorical(["a"] * len(ROWS))}))
    with use_tree(ROWS % 2):
        clustering = cluster_table(table, Settings(k=3, max_depth=1))
    leaf_indices = clustering.tree.leaf_indices
    leaf_indices[leaf_indices == 2] = 1
    section = build_tree_section(clustering.tree, Profiles(table, clustering), None, ROWS, 2, 10**6)
    assert section.nodes[0]["tables"][1]["cells"] == [[(leaf_indices == 1).sum(), 0]]
    assert section.nodes[2]["high"] == section.nodes[2]["low"] == []


@pytest.mark.slow
def test_the_page_of_60_clusters_a_large_tree_and_thousands_of_long_names_is_under_3_mb(ensemble):
    rng, rows = np.random.default_rng(0), np.arange(6000)
    family, subtype, variant = rows % 60, rows // 60 % 4, rows // 240 % 2
    values = rng.standard_normal((6000, 2000), "f4") + 3 * rng.standard_normal((60, 2000), "f4")[family]
    values += rng.standard_normal((480, 2000), "f4")[rows % 480]
    described = {
        f"d{j}": np.char.add("category " * 3, rng.integers(0, 40, 6000).astype(str)) for j in range(6)
    }
    described |= {f"d{j}": rng.normal(size=6000) for j in range(6, 12)}
    table = (
        pd.DataFrame(values)
        .add_prefix("long name " * 7)
        .assign(id=[f"{row:040}" for row in rows], **described)
    )
    table.to_parquet("t.parquet")
    options = " ".join(f"--describe {name}" for name in described)
    with use_tree(subtype, variant):
        ensemble(f"cluster t.parquet --k 60 --max-depth 1 --id-column id {options} --out out")
    assert len(read_page_data()["tree"]["nodes"]) > 400
    assert Path("out/report.html").stat().st_size < 3e6


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["2024-02-01", "1969-12-31 12:00:00"], ["2024-02-01", "1969-12-31"]),
        (["2024-02", "1500-03"], ["2024-02-01", "1500-03-01"]),
        (["01/02/2024", "13/02/2024"], ["2024-02-01", "2024-02-13"]),
        (["1/2/24", "2/13/24"], ["2024-01-02", "2024-02-13"]),
        (["Apr 3, 2024", "May 5, 2023"], ["2024-04-03", "2023-05-05"]),
        (["01/02/2024", "01/03/2024"], None),
        (["2024-02-01", "soon"], None),
        (["12:30", "13:45"], None),
        (["2019", "2020"], None),
    ],
)
def test_dates_are_parsed_only_if_they_have_one_reading(texts, expected):
    days = parse_dates(texts)
    assert (None if days is None else list(map(format_date, days))) == expected


def test_many_dates_are_profiled_by_their_mean_and_few_as_categories(ensemble):
    dates = pd.Timestamp("1970-01-01") + pd.to_timedelta(1000 * FAMILY + ROWS, "D")
    pd.DataFrame(POINTS).add_prefix("v").assign(day=dates, wave=dates[FAMILY]).to_parquet("t.parquet")
    ensemble("cluster t.parquet --k 3 --describe day --describe wave --out out")
    lines = pd.read_csv("out/profiles.csv").query("k == 3 and cluster == 0 and role == 'described'")
    expected_mean = (1000 * FAMILY + ROWS)[FAMILY[0] == FAMILY].mean()
    assert lines["column"].tolist() == ["day", "wave", "wave", "wave"]
    assert lines["mean"].iloc[0] == pytest.approx(expected_mean)
    data = read_page_data()
    assert (
        data["profiles"]["3"]["tables"][1]["cells"][0][0] == f"{dates[FAMILY[0] == FAMILY].mean():%Y-%m-%d}"
    )
    assert [column["isDate"] for column in data["map"]["columns"]] == [True, True]
