"""`ensemble cluster`: its outputs, messages and errors."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ensemble_cli import ConsensusClustering
from tests.clustering.tables import make_separated_blobs
from tests.partitions import is_same_partition

POINTS, TRUTH = make_separated_blobs()


def write_table(points=POINTS, **extra_columns):
    pd.DataFrame(points).add_prefix("v").assign(**extra_columns).to_csv("t.csv", index=False)


def read_labels(**options):
    return pd.read_csv("out/labels.csv", **options)


def read_summary():
    return json.loads(Path("out/summary.json").read_text(), parse_constant=pytest.fail)


def test_synthetic_clusters_are_recovered_scored_and_profiled_with_their_ids(ensemble):
    ids = [f"{number:04}" for number in np.random.default_rng(0).permutation(125)]
    write_table(id=ids, kind=np.array(["a", "b", "c"])[TRUTH])
    result = ensemble("cluster t.csv --label-column kind --out out")

    output, summary = read_labels(dtype={"id": str}), read_summary()
    assert list(output) == ["id", "cluster", "confidence", "subcluster"]
    assert output["id"].tolist() == ids
    assert is_same_partition(output["cluster"], TRUTH)
    assert output["confidence"].between(0.9, 1).all()
    assert (summary["k"], summary["structure_found"], summary["k_at_edge"]) == (3, True, False)
    assert summary["columns"] == ["v0", "v1", "v2", "v3"]
    assert summary["scores"]["ari"] == pytest.approx(1)
    assert "3 well-separated clusters" in result.stdout
    feature, is_in_cluster = summary["clusters"][0]["features"][0], output["cluster"] == 0
    column = POINTS[:, int(feature["name"][1:])]
    assert feature["mean"] == pytest.approx(column[is_in_cluster].mean())
    assert feature["difference"] == pytest.approx(
        (feature["mean"] - column[~is_in_cluster].mean()) / column.std()
    )


def test_null_data_is_one_cluster_and_a_given_k_is_reported_as_arbitrary(ensemble):
    write_table(np.random.default_rng(0).normal(size=(200, 5)))
    assert "No significant evidence of clusters" in ensemble("cluster t.csv --out out").stdout
    assert (read_summary()["k"], read_summary()["structure_found"], set(read_labels()["cluster"])) == (
        1,
        False,
        {0},
    )
    assert "arbitrary" in ensemble("cluster t.csv --k 3 --out out").stdout
    assert (read_summary()["k"], read_summary()["structure_found"]) == (3, False)


def test_a_k_at_the_edge_of_the_range_gives_a_warning_on_stderr_and_in_the_report(ensemble):
    write_table()
    assert "edge" in ensemble("cluster t.csv --k-range 2 3 --out out").stderr
    assert "edge of the range" in Path("out/report.html").read_text()


def test_a_fuzzy_method_writes_memberships_and_accepts_hyperparameters(ensemble):
    write_table()
    ensemble("cluster t.csv --k 3 --method fcesqp --param phi=.5 --param composition=product --out out")
    memberships = read_labels().filter(like="membership_").to_numpy()
    np.testing.assert_allclose(memberships.sum(axis=1), 1, atol=1e-6)
    assert (memberships.argmax(axis=1) == read_labels()["cluster"]).all()
    assert read_summary()["parameters"]["phi"] == 0.5


def test_the_command_and_the_estimator_agree(ensemble):
    write_table(
        make_separated_blobs(min_distance=3)[0].round(4)
    )  # pandas may misread the last bit of longer numbers
    ensemble("cluster t.csv --k 4 --seed 7 --no-report --out out")
    frame = pd.read_csv("t.csv")
    assert (ConsensusClustering(4, random_state=7).fit_predict(frame) == read_labels()["cluster"]).all()


@pytest.mark.parametrize(
    ("points", "options"),
    [
        (POINTS * 1e300, ""),
        (POINTS * 1e300, "--scaling none"),
        ((TRUTH * 20 + POINTS[:, 0] % 1)[:, None], ""),
    ],
    ids=["huge", "huge and unscaled", "one column"],
)
def test_extreme_magnitudes_and_a_single_column_are_clustered_correctly(ensemble, points, options):
    write_table(points)
    ensemble(f"cluster t.csv --out out {options}")
    assert read_summary()["k"] == 3
    assert is_same_partition(read_labels()["cluster"], TRUTH)


@pytest.mark.parametrize("options", ["", "--k 3", "--k 3 --method spectral"])
def test_an_independent_categorical_feature_does_not_outweigh_the_continuous_ones(ensemble, options):
    colours = np.random.default_rng(0).choice(list("abcde"), 125, p=[0.4, 0.3, 0.2, 0.05, 0.05])
    write_table(shade=colours)
    ensemble(f"cluster t.csv --no-report --out out {options}")
    assert is_same_partition(read_labels()["cluster"], TRUTH)
    assert "shade=a" in read_summary()["columns"]


def test_a_transposed_table_without_a_header_is_clustered(ensemble):
    np.savetxt("t.csv", POINTS.T, delimiter=",")
    ensemble("cluster t.csv --transpose --no-header --no-report --out out")
    assert is_same_partition(read_labels()["cluster"], TRUTH)


def test_a_few_rows_can_be_clustered_with_k_given(ensemble):
    write_table([[0.1, 0.2], [9.5, 9.1], [0.3, 0.1], [9.7, 9.4]])
    ensemble("cluster t.csv --k 2 --out out")
    assert read_labels()["cluster"].tolist() == [0, 1, 0, 1]
    assert read_summary()["structure_found"] is None


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("", "", "empty"),
        ("a,b\n", "", "row"),
        ("a,b\n1.5,2.5\n", "--k 2", "row"),
        ("a,b\n" + "1.5,2.5\n" * 20, "--k 2", "t.csv"),
        ("a,b\n1.5,inf\n2.5,1\n4.5,3\n", "--k 2", "inf"),
        ("a,b\n1.5,2\n2.5,1,7\n4.5,3\n", "--k 2", "line 3"),
        ("a,b\n1.5,2.5\n2.5,1.5\n4.5,3.5\n", "", "Give --k"),
        (None, "--label-column kind", "'kind'"),
        (None, "--k 0", "--k"),
        (None, "--k 126", "number of rows (125)"),
        (None, "--k-range 5 2", "--k-range must be two integers"),
        (None, "--method spectrl", "Did you mean 'spectral'"),
        (None, "--method lwea --param thetta=1", "Did you mean 'theta'"),
        (None, "--param theta", "NAME=VALUE"),
    ],
)
def test_invalid_input_gives_a_specific_error_and_no_output(ensemble, text, options, expected):
    write_table() if text is None else Path("t.csv").write_text(text)
    assert expected in ensemble(f"cluster t.csv --out out {options}", status=2).stderr
    assert not Path("out").exists()


def test_the_input_and_user_files_are_never_overwritten(ensemble):
    write_table()
    original = Path("t.csv").read_bytes()
    Path("labels.csv").write_bytes(original)
    assert "is an input" in ensemble("cluster labels.csv --out .", status=2).stderr
    assert "not written by ensemble" in ensemble("cluster t.csv --out .", status=2).stderr
    assert Path("labels.csv").read_bytes() == original
    assert not Path("summary.json").exists()


def test_no_report_removes_a_stale_report_but_not_a_user_file(ensemble):
    write_table()
    report = Path("out/report.html")
    ensemble("cluster t.csv --out out")
    ensemble("cluster t.csv --k 2 --no-report --out out")
    assert not report.exists()
    report.write_text("mine")
    ensemble("cluster t.csv --no-report --out out")
    assert report.read_text() == "mine"


def test_names_and_ids_are_escaped_in_html_and_csv(ensemble):
    frame = pd.DataFrame(POINTS[:, :2], columns=["<script>x</script>", "数据 & 50%"])
    frame.assign(cluster=[f"=1+{row}" for row in range(125)]).to_csv("t.csv", index=False)
    ensemble("cluster t.csv --id-column cluster --k 3 --out out")
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;x" in page
    assert "数据 &amp; 50%" in page
    assert list(read_labels()) == ["cluster_input", "cluster", "confidence", "subcluster"]
    assert read_labels()["cluster_input"][1] == "'=1+1"


@pytest.mark.slow
def test_the_report_stays_small_at_100000_rows(ensemble):
    points, truth = make_separated_blobs((60_000, 30_000, 9_000, 1_000))
    np.save("t.npy", points)
    ensemble("cluster t.npy --out out")
    assert is_same_partition(read_labels()["cluster"], truth)
    assert Path("out/report.html").stat().st_size < 250_000


def test_the_command_imports_no_slow_library(ensemble):
    write_table()
    script = (
        "import sys, ensemble_cli; assert 'numpy' not in sys.modules;"
        "from ensemble_cli.cli.main import main;"
        "main(['cluster', 't.csv', '--out', 'out'], standalone_mode=False);"
        "sys.exit(' '.join({'sklearn', 'matplotlib', 'scipy.stats', 'torch'} & set(sys.modules)) or None)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
