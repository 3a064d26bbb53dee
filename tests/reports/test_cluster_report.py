"""The files of the reports of `cluster` and `consensus`, against direct calculations."""

import html
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.neighbors import NearestNeighbors

from tests.clustering.conftest import ensemble as ensemble
from tests.clustering.tables import make_separated_blobs

POINTS, GROUND_TRUTH = make_separated_blobs()


def write_table(points=POINTS, name="t.csv", **extra):
    table = pd.DataFrame(points).add_prefix("v").assign(**extra)
    table.to_csv(name, index=False)
    return table


def read_output(name):
    return pd.read_csv(f"out/{name}.csv", keep_default_na=False, na_values="")


def read_page():
    return html.unescape(Path("out/report.html").read_text(encoding="utf-8"))


def test_profiles_are_the_means_and_fractions_of_all_rows_in_every_partition(ensemble):
    points, ground_truth = make_separated_blobs((9000, 5000, 3000), n_features=16)
    rng = np.random.default_rng(0)
    age = np.where(rng.random(len(ground_truth)) < 0.2, np.nan, rng.normal(40 + 5 * ground_truth))
    plan, town = (
        rng.choice(["a", "b", "c"], len(ground_truth)),
        rng.choice(["x", "y", None], len(ground_truth)),
    )
    table = write_table(points + 1e6, plan=plan, age=age, town=town, kind=ground_truth)
    ensemble("cluster t.csv --describe age --describe town --label-column kind --no-report --out out")

    profiles, levels = read_output("profiles").query("role != 'typical'"), read_output("levels")
    assert [f"k{k}" for k in profiles["k"].unique()] == list(levels)
    assert len(levels.columns) > 1
    assert (profiles.groupby(["k", "cluster"]).size() == 16 + 3 + 1 + 3 + 3).all()
    texts = table[["plan", "town", "kind"]].fillna("(missing)").astype(str)
    for line in profiles.sample(200, random_state=0).itertuples():
        is_numeric = pd.isna(line.category)
        values = table[line.column] if is_numeric else texts[line.column] == line.category
        inside = levels[f"k{line.k}"] == line.cluster
        cluster_values, other_values = values[inside], values[~inside]
        assert (line.size, line.rows) == (
            len(cluster_values),
            cluster_values.count() if is_numeric else cluster_values.sum(),
        )
        assert (line.mean, line.mean_elsewhere) == pytest.approx(
            (cluster_values.mean(), other_values.mean()), rel=1e-9
        )
        assert line.difference == pytest.approx(
            (cluster_values.mean() - other_values.mean()) / values.std(ddof=0), abs=1e-4
        )


def test_exemplars_are_near_their_centroid(ensemble):
    write_table(id=[f"n{row + 1}" for row in range(125)])
    ensemble("cluster t.csv --id-column id --no-report --out out")
    exemplars, labels = (
        read_output("profiles").query("role == 'typical' and k == 3"),
        read_output("labels")["cluster"],
    )
    assert len(exemplars) == 9
    for line in exemplars.itertuples():
        row, cluster_values = int(line.typical_row) - 1, POINTS[labels == line.cluster]
        assert line.typical_id == f"n{row + 1}"
        distances = np.linalg.norm(cluster_values - cluster_values.mean(axis=0), axis=1)
        assert np.linalg.norm(POINTS[row] - cluster_values.mean(axis=0)) < np.quantile(distances, 0.3)


def test_a_declared_missing_value_does_not_inflate_the_profile_mean(ensemble):
    points = make_separated_blobs(n_features=2)[0]
    points[np.flatnonzero(GROUND_TRUTH == 0)[:4], 0] = 9999
    write_table(points)
    ensemble("cluster t.csv --missing-value 9999 --out out")
    assert max(read_output("profiles")["mean"].max(), read_output("report_map")["x"].max()) < 100


def test_a_wide_sparse_table_lists_its_markers_and_no_spurious_ones(ensemble):
    rng, topic = np.random.default_rng(0), np.arange(150) % 3
    rates = np.full((150, 6000), 0.01)
    for cluster in range(3):
        rates[topic == cluster, 10 * cluster : 10 * cluster + 10] = 3
    counts = rng.poisson(rates)
    sparse.save_npz("t.npz", sparse.csr_array(counts))
    ensemble("cluster t.npz --k 3 --out out")

    first = read_output("profiles").query("k == 3 and cluster == 0 and role == 'feature'").set_index("column")
    assert set(first.index) == {f"column {j + 1}" for j in range(30)}
    totals = counts.sum(axis=1)
    logs = np.log1p(counts[:, 0] / totals * np.median(totals))
    difference = (logs[topic == 0].mean() - logs[topic != 0].mean()) / logs.std()
    assert first["difference"]["column 1"] == pytest.approx(difference, abs=1e-4)
    assert "Top markers" in read_page()


def test_one_outlier_does_not_make_a_marker(ensemble):
    points, ground_truth = make_separated_blobs((300, 200, 8), n_features=2)
    write_table(points, odd=1 * (np.arange(508) == ground_truth.argmax()), shared=1 * (ground_truth == 2))
    ensemble("cluster t.csv --k 3 --out out")
    assert read_output("profiles").query("k == 3 and column == 'odd'")["difference"].max() > 2
    assert "<b>shared:</b>" in read_page()
    assert "<b>odd:</b>" not in read_page()


def test_the_map_shows_digits_that_two_principal_components_hide(ensemble):
    points, digit = (part[:700] for part in load_digits(return_X_y=True))
    np.save("t.npy", points)
    ensemble("cluster t.npy --k 10 --out out")

    def compute_neighbour_purity(coordinates):
        return (digit[NearestNeighbors().fit(coordinates).kneighbors()[1]] == digit[:, None]).mean()

    assert compute_neighbour_purity(PCA(2).fit_transform(points)) < 0.7
    assert compute_neighbour_purity(read_output("report_map")[["x", "y"]].to_numpy()) > 0.93


def test_noise_has_one_map_whatever_the_labels_and_each_partition_is_called_a_split(ensemble):
    write_table(np.random.default_rng(0).normal(size=(300, 8)))
    ensemble("cluster t.csv --out out")
    unlabelled, ks = read_output("report_map"), json.loads(Path("out/summary.json").read_text())["levels"]
    assert len(ks) > 1
    for k in ks:
        assert f"These {k} groups may be arbitrary splits" in read_page()
        assert f"{k} clusters" not in read_page()
    ensemble("cluster t.csv --k 4 --out out")
    coordinates = read_output("report_map")
    assert coordinates[["x", "y"]].equals(unlabelled[["x", "y"]])
    assert silhouette_score(coordinates[["x", "y"]], coordinates["k4"]) < 0.45
    assert "These 4 groups may be arbitrary splits" in read_page()
    assert "continuum" not in read_page()


def test_two_columns_are_plotted_directly(ensemble):
    points = make_separated_blobs(n_features=2)[0]
    write_table(points)
    ensemble("cluster t.csv --out out")
    coordinates = read_output("report_map")
    np.testing.assert_allclose(coordinates[["x", "y"]], points)
    assert coordinates["k3"].equals(read_output("labels")["cluster"])


def test_the_alluvial_diagram_counts_the_rows_that_two_partitions_share(ensemble):
    write_table(make_separated_blobs((40, 30, 30, 25, 20, 20))[0])
    ensemble("cluster t.csv --out out")
    levels, nesting = read_output("levels"), read_output("report_nesting")
    assert nesting["k"].nunique() == len(levels.columns) - 1 > 0
    for (k, finer), links in nesting.groupby(["k", "finer_k"]):
        expected = levels.groupby([f"k{k}", f"k{finer}"]).size().to_dict()
        assert links.set_index(["cluster", "finer_cluster"])["rows"].to_dict() == expected


def test_the_page_gives_the_command_without_its_directories_only_one_id_and_a_reconstructions_label(
    ensemble, tmp_path
):
    (tmp_path / "secret").mkdir()
    ids = {"id": [f"n{row}" for row in range(125)], "email": [f"secret{row}@x.test" for row in range(125)]}
    write_table(name="secret/my t.csv", day=GROUND_TRUTH, **ids)
    options = "--k-range 2 9 --ignore day --method berikov --header"
    ensemble(f"cluster '{tmp_path}/secret/my t.csv' --out {tmp_path}/out {options}")
    assert f"ensemble cluster 'my t.csv' --out out {options}" in read_page()
    assert "berikov is a reconstruction" in read_page()
    assert "ignored, as requested" in read_page()
    assert "email" in read_output("labels")
    for file in [*Path("out").glob("report*"), Path("out/profiles.csv"), Path("out/summary.json")]:
        assert "secret" not in file.read_text(encoding="utf-8")
        assert tmp_path.name not in file.read_text(encoding="utf-8")


def test_no_file_of_an_earlier_report_is_left_but_one_that_was_edited(ensemble):
    write_table()
    ensemble("cluster t.csv --out out")
    Path("out/report_map.csv").write_text("mine")
    assert "report_map.csv" in ensemble("cluster t.csv --out out", status=2).stderr
    ensemble("cluster t.csv --k 2 --no-report --out out")
    assert [file.name for file in Path("out").glob("report*")] == ["report_map.csv"]
    assert read_output("profiles")["k"][0] == 2


def test_the_users_text_is_no_formula_in_the_files(ensemble):
    table = write_table(
        id=[f"=A{row}" for row in range(125)], note=np.array(["@a", "+b", "-c"])[GROUND_TRUTH]
    )
    table.rename(columns={"v0": "=v0"}).to_csv("t.csv", index=False)
    ensemble("cluster t.csv --id-column id --describe note --out out")
    profiles = read_output("profiles")
    assert profiles["column"][0] == "'=v0"
    assert set(profiles["category"].dropna()) == {"'@a", "'+b", "'-c"}
    assert {name[:3] for name in [*profiles["typical_id"].dropna(), *read_output("report_map")["id"]]} == {
        "'=A"
    }


def write_labelings():
    rng, ground_truth = np.random.default_rng(0), np.arange(120) % 6
    runs = {
        f"run{j}": np.where(rng.random(120) < j / 20, rng.integers(0, 6, 120), ground_truth) for j in range(5)
    }
    pool = pd.DataFrame(runs | {"=coarse": ground_truth // 3}).astype("Int64")
    pool.loc[:19, "run1"] = None
    pool.to_csv("pool.csv", index=False)
    return pool


def test_the_consensus_report_has_each_labelings_agreement_and_the_heat_map(ensemble):
    pool = write_labelings()
    ensemble("consensus pool.csv --k 6 --out plain.csv")
    ensemble("consensus pool.csv --k 6 --out out/labels.csv --report out")
    assert Path("plain.csv").read_text() == Path("out/labels.csv").read_text()

    levels, agreement = read_output("levels"), read_output("report_labelings")
    assert levels.iloc[:, 0].equals(read_output("labels")["cluster"])
    assert len(levels.columns) > 1
    assert agreement["labeling"].tolist() == [*pool.columns[:5], "'=coarse"]
    assert agreement["rows"].tolist() == pool.count().tolist()
    for level, labels in levels.items():
        expected = [adjusted_rand_score(run.dropna(), labels[run.notna()]) for _, run in pool.items()]
        assert agreement[f"ari_{level}"].tolist() == pytest.approx(expected, abs=1e-4)
    heat_map = read_output("report_heat_map").query("k == 6")
    assert heat_map["cluster"].is_monotonic_increasing
    runs = pool.to_numpy(float, na_value=np.nan)[heat_map["row"] - 1]
    expected_coassociation = (runs[:, None] == runs).sum(axis=2) / np.isfinite(runs[:, None] + runs).sum(
        axis=2
    )
    np.testing.assert_allclose(heat_map.filter(regex=r"p\d"), 100 * expected_coassociation, atol=0.5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--out new/levels.csv --report new", "another name"),
        ("--out new --report new", "cannot be a directory"),
        ("--out new.csv --report out", "results of `ensemble cluster`"),
    ],
)
def test_the_consensus_report_overwrites_no_other_result(ensemble, options, cause):
    write_labelings()
    Path("out").mkdir()
    Path("out/model.npz").touch()
    assert cause in ensemble(f"consensus pool.csv {options}", status=2).stderr
    assert not list(Path().glob("new*"))
