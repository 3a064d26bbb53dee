"""User-defined metrics."""

import pytest

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.store.reader import load_results

ARI_SOURCE = "from sklearn.metrics import adjusted_rand_score as score"
CUSTOM_METRIC = {"name": "mine", "function": "metric.py:score"}


@pytest.fixture
def configure_metrics(experiment):
    """A function that configures these metrics, with a method that logs each call to the file `calls`."""
    method = experiment.write_method(
        f"""
        def consensus(ensemble, k):
            print(end="x", file=open({str(experiment.directory / "calls")!r}, "a"), flush=True)
            return ensemble.labels[:, 0]
        """,
        "counted",
    )
    return lambda *metrics: experiment.configure(
        datasets=["iris"], methods=[method, "base"], metrics=list(metrics)
    )


def test_a_custom_metric_scores_stored_labels_and_rescores_them_when_its_files_change(
    experiment, configure_metrics
):
    configure_metrics("ari").run()
    experiment.write_file("metric.py", ARI_SOURCE)
    results = configure_metrics("ari", CUSTOM_METRIC | {"lower_is_better": True}).run()
    assert list(results.runs.mine) == pytest.approx(list(results.runs.ari))
    assert results.custom_metrics["mine"].lower_is_better
    assert [file.path for file in results.sources["mine"]] == ["metric.py"]
    assert experiment.collect_new_records() == []

    experiment.write_file(
        "metric.py", f"def score(truth, labels): return int(open({str(experiment.directory / 'x')!r}).read())"
    )
    for value in (1, 2):
        experiment.write_file("x", str(value))
        assert set(experiment.run().runs.mine) == {value}
    assert (experiment.directory / "calls").read_text() == "xxx"


def test_a_custom_metric_receives_features_in_the_row_order_of_the_labels(experiment, configure_metrics):
    source = "from sklearn.metrics import silhouette_score\ndef score(truth, labels, features):\n"
    experiment.write_file(
        "metric.py", source + "    truth[:] = 0\n    return silhouette_score(features, labels)"
    )
    runs = configure_metrics(CUSTOM_METRIC, "silhouette", "nmi").run().runs
    assert list(runs.mine) == pytest.approx(list(runs.silhouette))
    assert runs.nmi.min() > 0.3


@pytest.mark.parametrize(("body", "cause"), [("1 / 0", "ZeroDivisionError"), ("return [1]", "one number")])
def test_a_failing_custom_metric_loses_only_its_own_score(experiment, configure_metrics, body, cause):
    experiment.write_file("metric.py", f"def score(truth, labels): {body}")
    for _ in range(2):
        result = configure_metrics("ari", CUSTOM_METRIC).invoke_run("--jobs", "1")
        assert (result.exit_code, cause in result.stderr) == (1, True)
    runs = load_results(experiment.output_directory).runs
    assert (runs.mine.count(), runs.ari.count()) == (0, 6)

    experiment.write_file("metric.py", ARI_SOURCE)
    runs = experiment.run().runs
    assert runs.mine.count() == 6
    assert not any("metric_failed" in flags for flags in runs["flags"])
    assert (experiment.directory / "calls").read_text() == "xxx"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (CUSTOM_METRIC, r"must take \(truth, labels\)"),
        (CUSTOM_METRIC | {"name": "nmi"}, "taken"),
        (CUSTOM_METRIC | {"name": "status"}, "taken"),
        ({"name": "mine"}, "is written"),
        (CUSTOM_METRIC | {"function": "metric.py:scor"}, "Did you mean 'score'"),
    ],
)
def test_an_invalid_custom_metric_is_rejected(experiment, entry, message):
    experiment.write_file("metric.py", "def score(labels): return 1")
    with pytest.raises(InputError, match=message):
        experiment.configure(metrics=[entry]).run()
