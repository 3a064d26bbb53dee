"""`ensemble predict`, the model file, and novelty detection."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import softmax

from ensemble_cli import ConsensusClustering
from ensemble_cli.clustering.fit import cluster_table
from ensemble_cli.clustering.settings import Settings
from ensemble_cli.multiview import LandmarkClassifier, MultiViewEnsemble
from ensemble_cli.preprocessing.table import convert_table
from tests.clustering.tables import make_separated_blobs
from tests.partitions import is_same_partition

POINTS, TRUTH = make_separated_blobs((120, 80, 60))
FORMAT_1_DIRECTORY = Path(__file__).parent / "model_1"


def make_table():
    frame = pd.DataFrame(POINTS.round(3), columns=["mass", "wing", "bill", "tail"])
    return frame.assign(ring=[f"r{row}" for row in range(260)], site=np.array(["cape", "bay", "bay"])[TRUTH])


def run_predict(ensemble, frame, model="out"):
    frame.to_csv("new.csv", index=False)
    ensemble(f"predict {model} new.csv --out p.csv")
    return pd.read_csv("p.csv")


@pytest.fixture
def fitted_model(ensemble):
    make_table()[:200].to_csv("t.csv", index=False)
    ensemble("cluster t.csv --no-report --out out")


def test_new_rows_are_assigned_correctly_and_training_rows_keep_their_labels(ensemble, fitted_model):
    result, fitted_labels = run_predict(ensemble, make_table().iloc[:, ::-1]), pd.read_csv("out/labels.csv")
    assert list(result) == ["ring", "cluster", "confidence", "unusual", "subcluster"]
    pd.testing.assert_frame_equal(result[:200].drop(columns="unusual"), fitted_labels)
    assert is_same_partition(result["cluster"], TRUTH)
    assert result["unusual"].sum() <= 2


@pytest.mark.parametrize(
    "options", ["--k 7", "--k 7 --method fcesqp", "--k 7 --method lwea --scaling minmax"]
)
@pytest.mark.slow
def test_training_rows_outside_the_subsample_keep_their_labels_and_confidence(ensemble, options):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(2600, 5)).round(4)).add_prefix("v")
    frame.to_csv("t.csv", index=False)
    ensemble(f"cluster t.csv --no-report --out out {options}")
    columns = ["cluster", "confidence"]
    pd.testing.assert_frame_equal(
        run_predict(ensemble, frame)[columns], pd.read_csv("out/labels.csv")[columns]
    )
    with np.load("out/model.npz") as arrays:
        assert len(arrays["model.anchors.points.0"]) < 450


def test_the_confidence_in_any_cluster_is_its_probability_times_that_of_its_nearest_prototypes():
    points = np.random.default_rng(0).normal(size=(200, 2))
    clustering = cluster_table(convert_table(points), Settings(k=3, method="kmeans"))
    classifier, scaled = clustering.model.classifier, clustering.model.scaler.transform(points + 0.05)
    distances = cdist(classifier.projection.transform(scaled), classifier.landmarks[0])
    nearest = distances.argsort(axis=1)[:, :5]
    weights = np.take_along_axis(distances, nearest, axis=1) ** -4.0
    weights /= weights.sum(axis=1, keepdims=True)
    probabilities = softmax(np.einsum("ij,ijk->ik", weights, classifier.logits[0][nearest]) / 1.5, axis=1)
    probabilities = np.minimum(probabilities / softmax(np.array([8 + np.log(3), 0, 0]) / 1.5)[0], 1)
    for cluster in range(3):
        own_weights = weights * np.where(classifier.labels[nearest] == cluster, 1, 1e-6)
        expected = probabilities[:, cluster] * np.average(classifier.confidence[nearest], 1, own_weights)
        actual = classifier.compute_confidence(scaled, np.full(200, cluster))
        assert actual == pytest.approx(expected, abs=1e-3)


def test_the_model_holds_every_offered_partition(ensemble):
    points = np.random.default_rng(0).normal(size=(150, 4)).round(3)
    pd.DataFrame(points).add_prefix("v").to_csv("t.csv", index=False)
    ensemble("cluster t.csv --k 3 --no-report --out out")
    levels = pd.read_csv("out/levels.csv")
    assert levels.shape[1] > 1
    ensemble("predict out t.csv --out result.csv")
    for name, expected in levels.items():
        ensemble(f"predict out t.csv --k {name[1:]} --out p.csv")
        predicted = pd.read_csv("p.csv")
        assert predicted["cluster"].tolist() == expected.tolist()
        assert predicted["subcluster"].tolist() == [f"c{label}" for label in expected]
        assert predicted["unusual"].equals(pd.read_csv("result.csv")["unusual"])
    offered_ks = ", ".join(map(str, sorted(int(name[1:]) for name in levels)))
    error = ensemble("predict out t.csv --k 149 --out p.csv", status=2).stderr
    assert f"--k 149, only for k = {offered_ks}." in error


def test_the_partitions_of_a_large_table_share_landmarks_but_do_not_depend_on_each_other():
    points, _ = make_separated_blobs((900, 700, 500), n_features=5, min_distance=4)
    multiview = MultiViewEnsemble(points, 0)
    sampled = points[multiview.subsample.row_indices]
    partitions = [(sampled[:, column] > np.median(sampled[:, column])).astype(int) for column in (0, 1)]
    partitions.append((np.arange(len(sampled)) == 7).astype(int))  # shared landmarks lose a single row
    classifier = LandmarkClassifier.from_ensemble(multiview, partitions)
    assert classifier.landmark_set_indices == [0, 0, 1]
    for partition, labels in zip(partitions, classifier.predict(points).labels, strict=True):
        assert set(labels) == {0, 1}
        [expected] = LandmarkClassifier.from_ensemble(multiview, [partition]).predict(points).labels
        np.testing.assert_array_equal(labels, expected)


def test_few_held_out_rows_are_novelties():
    points, _ = make_separated_blobs((1200, 800), n_features=8)
    assert ConsensusClustering(2).fit(points[:500]).assign(points[500:])["unusual"].mean() < 0.003


@pytest.mark.parametrize("id_name", ["RING", "Ring ", "ring_", "sample", "Ring Id", "Kennung"])
def test_ids_are_copied_under_another_header(ensemble, fitted_model, id_name):
    result = run_predict(ensemble, make_table().rename(columns={"ring": id_name}))
    assert result.shape[1] == 5
    assert result.iloc[:, 0].tolist() == make_table()["ring"].tolist()


def test_the_id_of_a_single_row_is_copied_as_written_under_a_respelt_header(ensemble):
    make_table().rename(columns={"ring": "leg_ring"}).to_csv("t.csv", index=False)
    ensemble("cluster t.csv --no-report --out out")
    run_predict(ensemble, make_table()[:1].drop(columns="ring").assign(**{"Leg Ring": "007"}))
    assert Path("p.csv").read_text().startswith("leg_ring,cluster,confidence,unusual,subcluster\n007,")


def test_new_rows_without_the_fitted_ids_get_a_warning(ensemble, fitted_model):
    make_table().drop(columns="ring").to_csv("new.csv", index=False)
    assert "lack the id column 'ring'" in ensemble("predict out new.csv --out p.csv").stderr


def test_an_extreme_value_an_unseen_category_and_a_row_between_clusters_are_novelties(ensemble, fitted_model):
    rows = make_table()[TRUTH == 0][:4].reset_index(drop=True)
    rows.loc[1, "mass"], rows.loc[2, "site"] = 420_000, "moon"
    rows.iloc[3, :4] = np.where([1, 0, 1, 0], POINTS.max(axis=0), POINTS.min(axis=0))
    assert run_predict(ensemble, rows)["unusual"].tolist() == [False, True, True, True]


def test_an_extreme_value_is_a_novelty_even_in_a_noise_feature():
    table = np.hstack([POINTS, np.random.default_rng(1).normal(size=(260, 30))])
    model, rows = ConsensusClustering().fit(table), table[:2].copy()
    rows[1, -1] = 9
    assert model.assign(rows)["unusual"].tolist() == [False, True]


def test_confidence_falls_between_two_clusters():
    points, truth = make_separated_blobs((400, 400), min_distance=3.5)
    centres = [points[truth == cluster].mean(axis=0) for cluster in (0, 1)]
    # The path avoids the mean of all rows, where an L2-normalized view is discontinuous.
    offset = np.linalg.svd((centres[1] - centres[0])[None])[2][1]
    confidence = ConsensusClustering(2).fit(points).assign(np.linspace(*centres, 401) + offset)["confidence"]
    assert confidence[150:251].min() < 0.7 < 0.9 < confidence[[0, 400]].min()


def test_sparse_rows_are_predicted(ensemble):
    rng, truth = np.random.default_rng(0), np.arange(240) % 3
    counts = sparse.csr_array(rng.poisson(np.where(np.arange(300) % 3 == truth[:, None], 0.4, 0.05)))
    sparse.save_npz("t.npz", counts[:180])
    sparse.save_npz("new.npz", counts[180:])
    ensemble("cluster t.npz --out out")
    ensemble("predict out new.npz --out p.csv")
    labels = np.r_[pd.read_csv("out/labels.csv")["cluster"], pd.read_csv("p.csv")["cluster"]]
    assert is_same_partition(labels, truth)


def test_invalid_rows_outputs_and_model_files_are_rejected(ensemble, fitted_model):
    make_table().drop(columns="wing").to_csv("short.csv", index=False)
    assert "'wing'" in ensemble("predict out short.csv --out p.csv", status=2).stderr
    assert "ensemble cluster" in ensemble("predict . t.csv --out p.csv", status=2).stderr
    assert "another name" in ensemble("predict out t.csv --out out/labels.csv", status=2).stderr
    with np.load("out/model.npz") as file:
        arrays = dict(file)
    header = json.loads(arrays["header"].tobytes()) | {"version": 3}
    np.savez("later.npz", **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    assert "later release" in ensemble("predict later.npz t.csv --out p.csv", status=2).stderr
    np.savez(
        "wrong_shape.npz", **arrays | {"model.anchors.points.0": arrays["model.anchors.points.0"][:, :1]}
    )
    Path("truncated.npz").write_bytes(Path("out/model.npz").read_bytes()[:900])
    for name in "wrong_shape.npz", "truncated.npz", "t.csv":
        assert "damaged" in ensemble(f"predict {name} t.csv --out p.csv", status=2).stderr
    assert not Path("p.csv").exists()


@pytest.mark.parametrize("name", ["measures", "counts", "scaled", "incomplete"])
def test_a_model_of_format_1_reproduces_its_stored_predictions(ensemble, name):
    """The files are our own output, from the first release that saved models.

    The incomplete rows, one of them blank, are those of `measures` without some cells.
    """
    ensemble(
        [
            "predict",
            str(FORMAT_1_DIRECTORY / f"{'measures' if name == 'incomplete' else name}.npz"),
            str(FORMAT_1_DIRECTORY / f"{name}.csv"),
            "--out",
            "p.csv",
        ]
    )
    expected = pd.read_csv(FORMAT_1_DIRECTORY / f"{name}_predicted.csv")
    expected["subcluster"] = "c" + expected["cluster"].astype(str)
    pd.testing.assert_frame_equal(pd.read_csv("p.csv"), expected, atol=1e-3)
