"""Experiments from Python alone: callables as methods and metrics, and arrays as datasets."""

import json
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from ensemble_cli import InputError, load_experiment, run_experiment
from ensemble_cli.experiments.config.settings import read_config
from ensemble_cli.experiments.prepared_datasets import load_datasets
from tests.experiments.fixtures import SMALL_CONFIG, run_cli
from tests.experiments.test_callable_identity import run_cells

X, Y = make_blobs(60, centers=3, cluster_std=2.5, random_state=0)
BLOBS = {"name": "blobs", "X": X, "y": Y}
CONFIG = SMALL_CONFIG | {"datasets": [BLOBS], "methods": ["eac"], "repeats": 2}


def select_member(ensemble, k, member=0):
    return ensemble.labels[:, member]


def count_clusters(truth, labels):
    return len(set(labels))


def run_in(directory, **overrides):
    return run_experiment(CONFIG | overrides, out=directory, jobs=1)


def prepare_dataset(**entry):
    config = read_config(CONFIG | {"datasets": [{"name": "blobs", **entry}]})
    return load_datasets(config, {}, ["blobs"], {}, data_dir=None, offline=True).infos[0]


def test_a_callable_reaches_latex_without_a_file_of_the_user(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = run_cells("""
        from ensemble_cli import load_experiment, run_experiment

        def threshold(ensemble, k):
            return ensemble.features[:, 0] > 0

        x = [[-4], [-3], [-2], [-1], [1], [2], [3], [4]]
        config = {
            "datasets": [
                {"name": "exact", "X": x, "y": list("aaaabbbb")},
                {"name": "shifted", "X": x, "y": list("aaabbbbb")},
            ],
            "methods": [threshold, {"name": "constant", "function": lambda ensemble, k: [0] * 8}],
            "metrics": ["accuracy"],
            "repeats": 2,
        }
        run_experiment(config, out="results", jobs=1)
        latex = load_experiment("results").to_latex("accuracy", only="scores", fragment=True)
        """)
    rows = {line.split()[0]: line for line in namespace["latex"].splitlines() if "&" in line}
    assert r"\begin{tabular}" in namespace["latex"]
    assert rows["exact"].index("1.000") < rows["exact"].index("0.500")  # 8 and 4 of 8 rows
    assert rows["shifted"].index("0.875") < rows["shifted"].index("0.625")  # 7 and 5 of 8 rows
    assert [path.name for path in tmp_path.iterdir()] == ["results"]


def test_only_what_an_edit_affects_is_computed_again(tmp_path):
    namespace = run_cells("""
        MEMBER, SCALE = 0, 1
        def get_member(): return MEMBER
        def mine(ensemble, k): return ensemble.labels[:, get_member()]
        def size(truth, labels): return SCALE * len(set(labels))
        """)
    features = X.copy()

    def run_again():
        dataset = BLOBS | {"X": features}
        methods, metrics = ["eac", namespace["mine"]], ["ari", namespace["size"]]
        return run_in(tmp_path, datasets=[dataset], methods=methods, metrics=metrics)

    first = run_again()
    is_mine = first.method == "mine"
    assert run_again().equals(first)  # including the run times

    namespace["MEMBER"] = 1
    edited = run_again()
    assert edited[~is_mine].equals(first[~is_mine])
    assert (edited.ari != first.ari)[is_mine].all()

    namespace.update(MEMBER=0, SCALE=10)
    rescored = run_again()
    assert rescored.seconds.equals(first.seconds)
    assert rescored["size"].equals(10 * first["size"])

    features[:20] = 0
    assert (run_again().ari != first.ari).all()


def test_files_that_a_callable_reads_or_imports_are_tracked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "member.txt").write_text("0")
    (tmp_path / "late_offset.py").write_text("OFFSET = 0")

    def mine(ensemble, k):
        from pathlib import Path

        from late_offset import OFFSET

        return ensemble.labels[:, int(Path("member.txt").read_text()) + OFFSET]

    methods = [mine, {"function": select_member, "member": [0, 1, 2]}]
    for member, (name, text) in enumerate(
        [("unused", ""), ("member.txt", "1"), ("late_offset.py", "OFFSET = 1")]
    ):
        (tmp_path / name).write_text(text)
        scores = run_in("out", methods=methods, repeats=1).set_index("method").nmi
        assert scores["mine"] == scores[f"select_member(member={member})"]
        assert scores.nunique() == 3


@pytest.fixture(scope="module")
def mixed_directory(tmp_path_factory):
    """Results with each kind of callable."""
    directory = tmp_path_factory.mktemp("mixed")
    methods = [
        {"name": "variants", "function": select_member, "member": [0, 1]},
        partial(select_member, member=1),
        {"name": "tuned", "function": lambda e, k, member: e.labels[:, member], "tune": {"member": [0, 1]}},
        {"name": "diagnosed", "function": lambda e, k: (e.labels[:, 0], {"objective": [3.0, 2.0, 1.5]})},
        AgglomerativeClustering(linkage="single"),
        {"name": "five", "estimator": AgglomerativeClustering(5)},
        KMeans,
        {"name": "base", "label": "sevens", "ensemble": {"generators": [KMeans(7)]}},
    ]
    run_in(directory, methods=methods, metrics=["ari", count_clusters], scaling="none")
    return directory


def test_partials_lambdas_and_clusterers_run_with_their_arguments(mixed_directory):
    experiment = load_experiment(mixed_directory)
    scores = experiment.runs.groupby("method").ari.apply(list)
    assert scores["select_member"] == scores["tuned[member=1]"] == scores["variants(member=1)"]
    assert scores["diagnosed"] == scores["tuned[member=0]"] == scores["variants(member=0)"]
    assert scores["select_member"] != scores["diagnosed"]
    n_clusters = experiment.get_scores("count_clusters").loc["blobs"]
    assert n_clusters[["AgglomerativeClustering", "five", "KMeans", "sevens"]].tolist() == [3, 5, 3, 7]
    expected = AgglomerativeClustering(3, linkage="single").fit_predict(X)
    assert adjusted_rand_score(experiment.get_labels("blobs", "AgglomerativeClustering"), expected) == 1


def test_the_manifest_has_no_data_or_paths_and_the_commands_read_it(mixed_directory, tmp_path):
    text = (mixed_directory / "experiment.json").read_text()
    config = json.loads(text)["config"]
    assert config["datasets"] == [
        {"name": "blobs", "X": "<Python object ndarray>", "y": "<Python object ndarray>"}
    ]
    assert config["metrics"][1]["function"] == "<Python object count_clusters>"
    assert "/" not in text and " at 0x" not in text
    assert "select_member" in run_cli("table", mixed_directory).stdout
    assert run_cli("report", mixed_directory, "--out", tmp_path, "--metric", "ari").exit_code == 0
    assert "select_member" in (tmp_path / "report.html").read_text("utf-8")
    assert "convergence" in " ".join(load_experiment(mixed_directory).get_figures())


def test_check_detects_an_edited_callable(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_in("results/small", methods=[select_member])
    assert run_cli("pin", "results/small").exit_code == 0
    run_in("rerun", methods=[select_member])
    assert run_cli("check", "rerun").exit_code == 0
    run_in("rerun", methods=[partial(select_member, member=1)])
    assert run_cli("check", "rerun").exit_code == 1


def test_a_config_with_objects_survives_plain_pickle():
    config = read_config(CONFIG | {"methods": [{"name": "sum", "function": lambda a, b: a + b}]})
    with pickle.loads(pickle.dumps(config)).methods[0].code.load() as function:
        assert function(1, 2) == 3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"methods": [lambda ensemble, k: 0]}, "needs a `name`"),
        ({"methods": [count_clusters, count_clusters]}, "listed twice"),
        ({"methods": [{"name": "a", "function": lambda ensemble: 0}]}, "two arguments"),
        ({"methods": [{"name": "eac", "function": select_member}]}, "built-in"),
        ({"methods": [{"function": select_member, "member": len}]}, "functools.partial"),
        ({"methods": [{"function": KMeans()}]}, "write `estimator`"),
        ({"methods": [KMeans(n_init=-1)]}, "n_init"),
        ({"metrics": [lambda truth, labels: 0]}, "name: mine"),
        ({"metrics": [{"name": "a", "function": lambda truth: 0}]}, r"must take \(truth, labels\)"),
        ({"datasets": [X]}, "'X': features"),
        ({"datasets": [{"X": X, "y": Y}]}, "needs a `name`"),
        ({"datasets": [{"name": "a", "X": X}]}, "either as `y` or"),
        ({"datasets": [{"name": "iris", "y": Y}]}, "`y` without `X`"),
        ({"datasets": [BLOBS | {"uci": 53}]}, "both `uci` and `X`"),
        ({"datasets": [BLOBS | {"transpose": True}]}, "`transpose` does not apply"),
        ({"datasets": [BLOBS | {"y": Y[1:]}]}, r"dataset blobs: .* 60 rows of X, got shape \(59,\)"),
        ({"datasets": [BLOBS | {"y": ["a", np.nan] * 30}]}, "no label at index 1"),
        ({"datasets": [BLOBS | {"X": X[:, 0]}]}, "must be 2-D"),
        ({"datasets": [BLOBS | {"X": X * np.nan}]}, "every value is missing"),
        ({"datasets": [BLOBS | {"X": pd.DataFrame(X), "y": pd.Series(Y)[::-1]}]}, "different orders"),
    ],
)
def test_invalid_objects_are_rejected_before_any_run(tmp_path, overrides, message):
    with pytest.raises(InputError, match=message):
        run_in(tmp_path / "out", **overrides)
    assert not (tmp_path / "out").exists()


def test_equal_data_has_one_checksum_in_every_container():
    frame = pd.DataFrame(X, columns=["a", "b"])
    names = pd.Series(Y).map("class {}".format)
    entries = [
        {"X": X.tolist(), "y": Y.tolist()},
        {"X": sparse.csr_array(X), "y": Y[:, None]},
        {"X": pd.DataFrame({"embedding": list(X)}), "y": Y},
        {"X": frame, "y": names.astype("category")},
        {"X": frame.assign(kind=names), "label": "kind"},
        {"X": frame.assign(noise=X[::-1, 0]), "y": Y, "ignore": "noise"},
    ]
    assert {prepare_dataset(**entry).checksum for entry in entries} == {prepare_dataset(X=X, y=Y).checksum}


@pytest.mark.parametrize(
    ("features", "column"), [(pd.DataFrame(X).assign(kind=Y), "kind"), (np.column_stack([X, Y]), "x2")]
)
def test_a_copy_of_the_ground_truth_is_no_feature_unless_requested(features, column):
    info = prepare_dataset(X=features, y=Y)
    assert info.checksum == prepare_dataset(X=X, y=Y).checksum
    assert f"`feature: [{column}]`" in info.notes[0]
    assert prepare_dataset(X=features, y=Y, feature=column).n_features > 2
