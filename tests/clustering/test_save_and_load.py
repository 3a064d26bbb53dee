"""An estimator's `save`, `load_model`, and the attributes that equal the command's files."""

import inspect
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from ensemble_cli import FCESQP, FREC, ConsensusClustering, InputError, load_model
from ensemble_cli.estimators import fitted_table
from tests.clustering.tables import make_separated_blobs
from tests.clustering.test_tree import make_two_families

POINTS, TRUTH = make_separated_blobs((30, 25, 20))
POINTS = POINTS.round(3)
FRAME = pd.DataFrame(POINTS, columns=["a", "-b", "c", "d"]).assign(
    id=[f"=r{row}" for row in range(75)], site=np.array(["007", "NA x", "+1 x"])[TRUTH]
)
# Our own output, written by release 0.2.0 for the table.csv in it.
RELEASE_0_2_0_DIRECTORY = Path(__file__).parent / "directory_0_2_0"

pytestmark = pytest.mark.filterwarnings("ignore:Excluded as ids")


def read_directory(directory):
    return {path.name: path.read_bytes() for path in Path(directory).glob("[!.]*")}


@pytest.mark.parametrize(
    ("options", "estimator"),
    [
        ("--max-depth 2 --k-range 2 4", ConsensusClustering(max_depth=2, k_range=(2, 4))),
        ("--k 4 --seed 1", ConsensusClustering(4, random_state=1)),
        pytest.param("--bootstrap 2", ConsensusClustering(n_bootstrap=2), marks=pytest.mark.slow),
        pytest.param("--k 3 --method fcesqp --param phi=0.5", FCESQP(3, phi=0.5), marks=pytest.mark.slow),
    ],
)
def test_save_writes_the_directory_of_the_command_and_load_model_restores_it(ensemble, options, estimator):
    FRAME.to_csv("t.csv", index=False)
    ensemble(f"cluster t.csv --describe site --out command {options}")
    estimator.set_params(describe=["site"]).fit(FRAME).save("python")

    expected, actual = read_directory("command"), read_directory("python")
    assert actual.keys() == expected.keys() >= {"tree.csv", "report.html"}
    for name in expected.keys() - {"report.html", "summary.json"}:
        assert actual[name] == expected[name], name
    summary, expected_summary = json.loads(actual["summary.json"]), json.loads(expected["summary.json"])
    assert summary == expected_summary | {"file": "<DataFrame>", "notes": summary["notes"]}
    assert f"{type(estimator).__name__}(describe=" in actual["report.html"].decode()

    loaded = load_model("command")
    assert loaded.row_ids_.tolist() == FRAME["id"].tolist()
    assert loaded.n_clusters_ == estimator.n_clusters_
    np.testing.assert_array_equal(loaded.labels_, estimator.labels_)
    np.testing.assert_array_equal(loaded.stability_, estimator.stability_)
    np.testing.assert_allclose(loaded.confidence_, estimator.confidence_, atol=1e-4)
    assert loaded.memberships_ == pytest.approx(estimator.memberships_, abs=1e-7)
    for k, labels in estimator.levels_.items():
        np.testing.assert_array_equal(loaded.levels_[k], labels)
    pd.testing.assert_extension_array_equal(loaded.subclusters_, estimator.subclusters_)
    pd.testing.assert_frame_equal(loaded.tree_, estimator.tree_, atol=1e-4)
    pd.testing.assert_frame_equal(loaded.profiles_[: len(estimator.profiles_)], estimator.profiles_)
    pd.testing.assert_frame_equal(loaded.assign(FRAME), estimator.assign(FRAME))
    assert (loaded.p_value_, loaded.verdict_) == (summary["p_value"], summary["verdict"])
    if estimator.n_clusters is None:
        assert (loaded.p_value_, loaded.verdict_) == (estimator.p_value_, estimator.verdict_)
        pd.testing.assert_frame_equal(loaded.evidence_, estimator.evidence_)
        for key, table in (estimator.bootstrap_ or {}).items():
            pd.testing.assert_frame_equal(loaded.bootstrap_[key], table, check_dtype=False, atol=1e-4)
        assert loaded.get_params() == estimator.get_params() | {"describe": None}
    np.testing.assert_array_equal(loaded.set_params(describe=["site"]).fit_predict(FRAME), estimator.labels_)


def test_the_command_and_the_estimator_give_the_same_subclusters(ensemble):
    points, _ = make_two_families(400)
    np.save("t.npy", points)
    assert "tree.csv: 3 within 1 cluster\n" in ensemble("cluster t.npy --k 2 --no-report --out out").stdout
    summary = json.loads(Path("out/summary.json").read_text())
    assert (summary["leaves"], sorted(each["subclusters"] for each in summary["clusters"])) == (4, [0, 3])
    model, loaded = ConsensusClustering(2).fit(points), load_model("out")
    pd.testing.assert_frame_equal(loaded.tree_, model.tree_, atol=1e-4)
    assert len(model.subclusters_.categories) == 4
    for subclusters in loaded.subclusters_, loaded.assign(points)["subcluster"].array:
        pd.testing.assert_extension_array_equal(subclusters, model.subclusters_)
    assert "Subclusters" not in ensemble("cluster t.npy --k 2 --max-depth 1 --no-report --out out").stdout
    assert [len(FREC(2, max_depth=depth).fit(points).tree_) for depth in (1, 2)] == [2, 5]


def test_profiles_hold_the_means_and_keep_text_as_it_was():
    model = ConsensusClustering(3, describe=["site"]).fit(FRAME)
    means = model.profiles_.query("role == 'feature'").pivot(index="cluster", columns="column", values="mean")
    expected = FRAME.iloc[:, :4].groupby(model.labels_).mean()
    np.testing.assert_allclose(means[expected.columns], expected)
    assert set(model.profiles_["category"].dropna()) == {"007", "NA x", "+1 x"}


def test_save_writes_the_index_of_a_data_frame_unless_it_is_the_default(tmp_path):
    frame = pd.DataFrame(POINTS).add_prefix("v")
    ConsensusClustering().fit(frame[::-1]).save(tmp_path, report=False)
    assert pd.read_csv(tmp_path / "labels.csv")["index"].tolist() == frame.index[::-1].tolist()
    ConsensusClustering().fit(frame).save(tmp_path, report=False)
    assert load_model(tmp_path).row_ids_ is None
    assert not (tmp_path / "report.html").exists()


def test_save_replaces_no_file_of_the_user(tmp_path):
    (tmp_path / "tree.csv").write_text("oak")
    with pytest.raises(InputError, match=r"tree\.csv was not written by ensemble"):
        ConsensusClustering(3).fit(POINTS).save(tmp_path)
    assert read_directory(tmp_path) == {"tree.csv": b"oak"}


def test_profiles_and_save_ignore_later_changes_to_a_small_table_and_to_the_parameters(tmp_path):
    points = POINTS.copy()
    model, reference = ConsensusClustering(3).fit(points), ConsensusClustering(3).fit(POINTS)
    points[:] = 0
    model.set_params(n_clusters=5).save(tmp_path / "actual", report=False)
    reference.save(tmp_path / "expected", report=False)
    assert read_directory(tmp_path / "actual") == read_directory(tmp_path / "expected")
    pd.testing.assert_frame_equal(model.profiles_, reference.profiles_)


@pytest.mark.parametrize("convert", [np.array, np.asfortranarray, np.float32, sparse.csr_array])
def test_a_change_to_a_table_that_is_too_large_to_copy_is_detected(convert, monkeypatch, tmp_path):
    monkeypatch.setattr(fitted_table, "_MAX_COPIED_VALUES", 10)
    points = convert(POINTS)
    model, original = ConsensusClustering(3).fit(points), points[70, 2]
    points[70, 2] = -original
    for use_table in lambda: model.profiles_, lambda: model.save(tmp_path):
        with pytest.raises(InputError, match="X was modified in place"):
            use_table()
    assert "labels_" in dict(inspect.getmembers(model))  # as for the display in a notebook
    assert pickle.loads(pickle.dumps(model)).profiles_ is None
    points[70, 2] = original
    assert len(model.profiles_)


def test_fit_computes_no_profiles(monkeypatch):
    monkeypatch.setattr(fitted_table, "Profiles", lambda *_: pytest.fail("computed"))
    model = ConsensusClustering(3).fit(POINTS)
    with pytest.raises(pytest.fail.Exception, match="computed"):
        _ = model.profiles_


def test_a_pickle_has_the_profiles_but_no_row_and_cannot_be_saved(tmp_path):
    model = ConsensusClustering(3).fit(POINTS + np.random.default_rng(0).random(POINTS.shape))
    rows = model._fitted_table.table.features
    content = pickle.dumps(model)
    # A median is a value of some row.
    assert max(sum(value.tobytes() in content for value in row) for row in rows) <= 2
    restored = pickle.loads(content)
    pd.testing.assert_frame_equal(restored.profiles_, model.profiles_)
    with pytest.raises(InputError, match="needs the fitted table"):
        restored.save(tmp_path)
    model.save(tmp_path, report=False)


def test_a_pickle_omits_the_profiles_of_a_partition_with_a_cluster_of_one_row():
    model = ConsensusClustering(2).fit([[0.1], [0.2], [0.3], [0.4], [0.5], [9.125]])
    assert model.profiles_.query("size == 1 and role == 'feature'")["mean"].tolist() == [9.125]
    assert pickle.loads(pickle.dumps(model)).profiles_.empty


def test_a_directory_of_release_0_2_0_opens_with_the_attributes_that_it_supports():
    table = pd.read_csv(RELEASE_0_2_0_DIRECTORY / "table.csv", dtype={"id": str})
    model = load_model(RELEASE_0_2_0_DIRECTORY)
    assert model.labels_.tolist() == model.predict(table).tolist() == [0, 1, 2] * 15
    assert model.predict(table[["a", "b", "c"]].to_numpy()).tolist() == [0, 1, 2] * 15
    assert model.row_ids_.tolist() == table["id"].tolist()
    assert (model.verdict_, list(model.levels_)) == ("Found 3 well-separated clusters.", [3, 6])
    assert model.stability_ == pytest.approx([1, 1, 1])
    assert set(model.profiles_["k"]) == {3, 6}
    assert model.tree_ is model.subclusters_ is model.p_value_ is None
    assert model.assign(table[:3])["subcluster"].tolist() == ["c0", "c1", "c2"]
    np.testing.assert_allclose(model.predict_proba(table[:3]), np.eye(3))
    with pytest.raises(InputError, match=r"`n_clusters=6`, only for k = 3\.") as error:
        model.predict(table, n_clusters=6)
    assert (error.value.parameter, error.value.value) == ("n_clusters", 6)


def test_a_model_file_opens_alone_and_a_damaged_file_is_named(tmp_path):
    shutil.copytree(RELEASE_0_2_0_DIRECTORY, tmp_path, dirs_exist_ok=True)
    for name in "profiles.csv", "levels.csv", "labels.csv", "summary.json":
        (tmp_path / name).write_text("x;y\n1;2\n")
        with pytest.raises(InputError, match=f"{name}: the file is damaged"):
            load_model(tmp_path)
    model = load_model(tmp_path / "model.npz")
    assert (model.n_clusters_, model.labels_, model.profiles_, model.verdict_) == (3, None, None, None)
    assert model.predict([[0, 9, 0]]).tolist() == [1]
    with pytest.raises(InputError, match=r"model\.npz does not exist"):
        load_model(tmp_path / "absent")
