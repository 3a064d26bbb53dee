"""User-defined methods: functions in files, entry points and scikit-learn clusterers."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.cluster import AgglomerativeClustering
from sklearn.datasets import load_iris
from sklearn.metrics import normalized_mutual_info_score

from ensemble_cli.errors import InputError
from tests.experiments.fixtures import extract_scores

FIRST_MEMBER = "def consensus(ensemble, k):\n    return ensemble.labels[:, 0]\n"


def test_editing_a_method_invalidates_only_its_runs(experiment):
    before = extract_scores(
        experiment.configure(methods=["eac", experiment.write_method(FIRST_MEMBER)]).run()
    )
    assert experiment.collect_new_records() == []
    experiment.write_method(FIRST_MEMBER.replace("0", "1"))
    assert [record["method"] for record in experiment.collect_new_records()] == ["mine"] * 6
    assert experiment.load_scores() != before


def test_labels_of_shape_n_by_1_are_accepted(experiment):
    column_method = experiment.write_method(FIRST_MEMBER.replace("0", ":1"), "column")
    runs = experiment.configure(methods=[column_method, experiment.write_method(FIRST_MEMBER)]).run().runs
    assert list(runs[runs.method == "column"].nmi) == list(runs[runs.method == "mine"].nmi)


def test_a_function_takes_hyperparameters_and_may_print_and_use_the_global_rng(experiment, capfd):
    method = experiment.write_method("""
        import numpy as np
        print("loading")

        def consensus(ensemble, k, noise, seed):
            print("working")
            return np.where(np.random.rand(len(ensemble.labels)) < noise, 99, ensemble.labels[:, 0])
        """)
    results = experiment.configure(methods=[method | {"noise": [0, 0.5]}]).run()
    means = results.runs.groupby("method").nmi.mean()
    assert means["mine(noise=0)"] > means["mine(noise=0.5)"] + 0.1
    assert extract_scores(experiment.run(out=experiment.directory / "two", jobs=2)) == extract_scores(results)
    assert capfd.readouterr().out == ""


def test_the_global_rng_is_seeded_for_generators_and_metrics(experiment):
    experiment.write_file(
        "drawn.py",
        """
        import numpy as np

        class Maker:
            def fit_predict(self, x): return np.random.randint(4, size=len(x))

        def score(truth, labels): return np.random.rand()
        """,
    )
    experiment.configure(
        methods=["eac"],
        ensemble={"size": 3, "generators": [{"estimator": "drawn.py:Maker"}]},
        metrics=["nmi", {"name": "drawn", "function": "drawn.py:score"}],
    )
    combined_scores = extract_scores(experiment.run())
    assert len({nmi for nmi, _ in combined_scores.values()}) == 6
    assert (
        extract_scores(experiment.run(out=experiment.directory / "iris", datasets=["iris"])).items()
        < combined_scores.items()
    )


def test_annotations_may_be_unresolved_forward_references(experiment):
    source = """
def consensus(ensemble: Ensemble, k: int, member: int = 0, skip: list[Tensor] = ()) -> Tensor:
    return ensemble.labels[:, member]

def score(truth: Tensor, labels: Tensor):
    return 0.25

class Thirds:
    def __init__(self, n_clusters: Count = 2): pass
    def fit_predict(self, X): return [row % 3 for row in range(len(X))]
"""
    method = experiment.write_method(source) | {"member": 1, "skip": [2]}
    methods = [method, {"name": "thirds", "estimator": "mine.py:Thirds"}]
    metrics = ["nmi", {"name": "quarter", "function": "mine.py:score"}]
    runs = experiment.configure(datasets=["iris"], methods=methods, metrics=metrics, repeats=1).run().runs
    assert runs.quarter.tolist() == [0.25, 0.25]
    with pytest.raises(InputError, match="`member` must be an integer"):
        experiment.configure(methods=[method | {"member": "first"}]).run()


def test_a_hyperparameter_that_resembles_a_reserved_key_reports_its_own_error(experiment):
    method = experiment.write_method("def consensus(ensemble, k, n_estimators: int = 1): pass")
    with pytest.raises(InputError, match="`n_estimators` must be an integer"):
        experiment.configure(methods=[method | {"n_estimators": "many"}]).run()
    with pytest.raises(InputError, match=r"no method 'mine'.*Did you mean 'function'"):
        experiment.configure(methods=[{"name": "mine", "fucntion": method["function"]}]).run()


def test_a_function_cannot_mutate_the_shared_ensemble(experiment):
    mutating_method = experiment.write_method("""
        def consensus(ensemble, k):
            ensemble.incidence.data = 0 * ensemble.incidence.data
            ensemble.microclusters.incidence.data = 0 * ensemble.microclusters.incidence.data
            ensemble.features.base[:] = 0
            ensemble.labels.base[:] = 0
            return ensemble.labels[:, 0]
        """)
    baseline_scores = extract_scores(experiment.run(out=experiment.directory / "alone"))
    combined_scores = extract_scores(
        experiment.configure(methods=[mutating_method, "spectral", "eac", "kmeans"]).run()
    )
    assert len(combined_scores) == 24
    assert baseline_scores.items() <= combined_scores.items()


def test_flags_are_stored_with_a_scored_run(experiment):
    method = experiment.write_method("""
        from ensemble_cli.methods.result import ConsensusResult

        def consensus(ensemble, k):
            return ConsensusResult(ensemble.labels[:, 0] * 0, unreliable_reason="the graph fell apart.")
        """)
    run = experiment.configure(methods=[method]).run().runs.iloc[0]
    assert (run["status"], run["nmi"]) == ("ok", 0)
    assert set(run["flags"]) == {"unreliable", "fewer_clusters"}


@pytest.mark.parametrize(
    ("source", "entry", "message"),
    [
        ("def consensus(:", {}, "SyntaxError"),
        ("\nimport no_such_package", {}, r"no_such_package.*mine\.py, line 2"),
        ("raise SystemExit(3)", {}, "SystemExit"),
        (FIRST_MEMBER, {"function": "mine.py:concensus"}, "Did you mean 'consensus'"),
        (FIRST_MEMBER, {"function": "mine.py"}, r"file\.py:name"),
        (FIRST_MEMBER, {"name": "frec"}, "built-in"),
        (FIRST_MEMBER, {"depth": 2}, "no parameter 'depth'"),
        ("def consensus(labels): pass", {}, "two arguments"),
    ],
)
def test_invalid_code_is_rejected_before_any_run(experiment, source, entry, message):
    with pytest.raises(InputError, match=message):
        experiment.configure(methods=[experiment.write_method(source) | entry]).run()


def test_reading_results_imports_neither_user_code_nor_numba(experiment):
    import_marker = experiment.directory / "imported"
    experiment.configure(
        methods=[experiment.write_method(f"open({str(import_marker)!r}, 'w').close()\n{FIRST_MEMBER}")]
    ).run()
    import_marker.unlink()
    script = f"""if True:
        import sys
        from ensemble_cli.cli.main import main
        for command in ("table", "export", "check"):
            try:
                main([command, {str(experiment.output_directory)!r}])
            except SystemExit:
                pass
        print(sorted({{"numba", "ensemble_cli.experiments.plugins.python_code"}} & set(sys.modules)))
        """
    stdout = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "iris,mine,6,0,ok" in stdout
    assert stdout.endswith("[]\n")
    assert not import_marker.exists()


def test_an_entry_point_is_a_method(experiment, monkeypatch):
    experiment.write_file("their_plugin.py", FIRST_MEMBER.replace("k)", "k, n_estimators)"))
    experiment.write_file("theirs-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: theirs\nVersion: 1\n")
    experiment.write_file(
        "theirs-1.dist-info/entry_points.txt", "[ensemble_cli.methods]\ntheirs = their_plugin:consensus\n"
    )
    monkeypatch.syspath_prepend(experiment.directory)
    plugin_method = {
        "name": "theirs",
        "n_estimators": 3,
    }  # a hyperparameter, though it looks like a misspelt key
    runs = experiment.configure(methods=[plugin_method, experiment.write_method(FIRST_MEMBER)]).run().runs
    assert list(runs[runs.method == "theirs"].nmi) == list(runs[runs.method == "mine"].nmi)
    assert set(runs.status) == {"ok"}


def test_a_scikit_learn_clusterer_runs_as_a_method_with_the_true_k(experiment):
    methods = [
        {"name": "ward", "estimator": "sklearn.cluster.AgglomerativeClustering"},
        {"name": "dbscan", "estimator": "sklearn.cluster:DBSCAN", "eps": 0.4},
    ]
    runs = experiment.configure(datasets=["iris"], methods=methods, scaling="none", repeats=1).run().runs
    features, ground_truth = load_iris(return_X_y=True)
    ward = AgglomerativeClustering(3).fit_predict(features)
    assert runs.nmi[0] == pytest.approx(
        normalized_mutual_info_score(ground_truth, ward), abs=0.02
    )  # Iris has ties
    assert "noise" in runs["flags"][1]


def test_a_scikit_learn_clusterer_generates_base_clusterings(experiment):
    ensemble_entry = {
        "size": 2,
        "clusters": 5,
        "generators": [{"estimator": "sklearn.cluster.AgglomerativeClustering"}],
    }
    dataset = experiment.write_dataset()
    runs = (
        experiment.configure(datasets=[dataset], methods=["base"], ensemble=ensemble_entry, scaling="none")
        .run()
        .runs
    )
    points = np.loadtxt(experiment.directory / "blobs.csv", delimiter=",", skiprows=1, usecols=[0, 1])
    expected = normalized_mutual_info_score(
        np.arange(60) // 20, AgglomerativeClustering(5).fit_predict(points)
    )
    assert list(runs.nmi) == pytest.approx([expected] * 3)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"estimator": "sklearn.cluster.KMeans", "n_inti": 3}, "Did you mean 'n_init'"),
        ({"estimator": "sklearn.cluster.KMeans", "n_init": -1}, "n_init"),
        ({"estimator": "sklearn.cluster.Kmeans"}, "Did you mean 'KMeans'"),
        ({"estimator": "sklearn.preprocessing.StandardScaler"}, "not a clusterer"),
        ({"function": "sklearn.cluster.KMeans"}, "write `estimator`"),
    ],
)
def test_an_invalid_clusterer_is_rejected(experiment, entry, message):
    with pytest.raises(InputError, match=message):
        experiment.configure(methods=[{"name": "theirs", **entry}]).run()
