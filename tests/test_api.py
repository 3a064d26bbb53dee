"""`load_experiment`, `load_dataset` and `generate_ensemble`."""

import csv
import io
import shutil

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.stats import rankdata
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score

from ensemble_cli import (
    InputError,
    consensus,
    generate_ensemble,
    load_dataset,
    load_experiment,
    run_experiment,
)
from ensemble_cli.methods.registry import get_method
from tests.experiments.fixtures import run_cli

WINE = load_wine()


def select_member(ensemble, k, member=0):
    return ensemble.labels[:, member]


CONFIG = {
    "datasets": ["iris", "wine", {"name": "half", "X": WINE.data[::2, :5], "y": WINE.target[::2]}],
    "methods": ["base", {"name": "mine", "function": select_member, "tune": {"member": [0, 1, 2]}}, "eac"],
    "ensemble": {"size": [3, 5]},
    "metrics": ["ari"],
    "repeats": 2,
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("results")
    run_experiment(CONFIG, out=directory, jobs=1)
    return directory


@pytest.mark.parametrize(
    ("keywords", "options"),
    [
        ({"ensemble_size": 5}, ["--size", 5]),
        ({"ensemble_size": 3, "tuning": "per-dataset"}, ["--size", 3, "--tuning", "per-dataset"]),
    ],
)
def test_scores_equal_those_of_the_table_command(directory, keywords, options):
    printed = run_cli("table", directory, "--metric", "ari", "--format", "csv", *options).stdout
    experiment = load_experiment(directory, **keywords)
    rows = [row for row in csv.DictReader(io.StringIO(printed)) if row["dataset"] in ("iris", "wine", "half")]
    assert len(rows) == experiment.get_scores().size == 9
    for statistic, column in (("mean", "mean"), ("std", "sd"), ("best", "best")):
        scores = experiment.get_scores("ari", statistic)
        for row in rows:
            assert scores.loc[row["dataset"], row["method"]] == pytest.approx(float(row[column]), abs=1e-6)


def test_a_tuned_score_is_that_of_the_setting_that_is_best_on_the_other_datasets(directory):
    experiment = load_experiment(directory)
    runs = experiment.runs.query("ensemble_size == 5 and method.str.startswith('mine')")
    means = runs.groupby(["dataset", "method"]).ari.mean().unstack()
    for dataset in means.index:
        setting = means.drop(dataset).sum().idxmax()
        assert experiment.get_scores().loc[dataset, "mine"] == pytest.approx(means.loc[dataset, setting])
        assert (experiment.get_labels(dataset, "mine") == experiment.get_labels(dataset, setting)).all()


@pytest.mark.parametrize(("metric", "sign"), [("ari", -1), ("seconds", 1)])
def test_ranks_equal_the_printed_mean_ranks(directory, metric, sign):
    experiment = load_experiment(directory, ensemble_size=5)
    ranks = experiment.get_ranks(metric)
    expected = rankdata(sign * experiment.get_scores(metric)[ranks.index], axis=1).mean(axis=0)
    assert set(ranks.index) == {"mine", "eac"}
    assert ranks.tolist() == pytest.approx(sorted(expected))
    latex = experiment.to_latex(metric, only="ranks", fragment=True)
    assert 0 < latex.index(f"& {ranks.iloc[0]:.2f} &") <= latex.index(f"& {ranks.iloc[1]:.2f} &")


def test_one_dataset_has_ranks(directory):
    assert load_experiment(directory, datasets="wine").get_ranks().sum() == 1 + 2


@pytest.mark.parametrize("ensemble_size", [3, 5])
def test_labels_give_the_stored_scores_in_the_row_order_of_the_data(directory, ensemble_size):
    experiment = load_experiment(directory, ensemble_size=ensemble_size)
    for dataset, ground_truth in ("iris", load_dataset("iris").y), ("half", WINE.target[::2]):
        for method in "mine", "eac":
            scores = [
                adjusted_rand_score(ground_truth, experiment.get_labels(dataset, method, r)) for r in (0, 1)
            ]
            assert np.mean(scores) == pytest.approx(experiment.get_scores().loc[dataset, method])


def test_a_loaded_experiment_keeps_its_labels_and_a_failed_run_has_none(directory, tmp_path):
    shutil.copytree(directory, tmp_path, dirs_exist_ok=True)
    before = load_experiment(tmp_path)
    labels = before.get_labels("iris", "mine")
    with pytest.warns(UserWarning, match="failed"):
        run_experiment(
            CONFIG | {"methods": [{"name": "mine", "function": lambda e, k: 1 / 0}]}, out=tmp_path, jobs=1
        )
        after = load_experiment(tmp_path)
    assert (before.get_labels("iris", "mine") == labels).all()
    assert after.get_scores().isna().all(axis=None)
    with pytest.raises(InputError, match="repeat 0 of mine on iris failed: ZeroDivisionError"):
        after.get_labels("iris", "mine")
    with pytest.raises(InputError, match="none is ranked"):
        after.get_ranks()


def test_latex_equals_that_of_the_table_command(directory):
    assert load_experiment(directory).to_latex() == run_cli("table", directory, "--format", "latex").stdout
    options = (
        "--metric ari --only scores --transpose --fragment --caption Mine --label a --percent --heading eac E"
    )
    experiment = load_experiment(directory, percent=True, headings={"eac": "E"})
    latex = experiment.to_latex(
        "ari", only="scores", transpose=True, fragment=True, caption="Mine", label="a"
    )
    assert latex == run_cli("table", directory, "--format", "latex", *options.split()).stdout


def test_figures_are_those_of_the_report(directory, tmp_path):
    run_cli("report", directory, "--metric", "ari", "--dataset", "iris", "--size", 5, "--out", tmp_path)
    figures = load_experiment(directory, datasets=["iris"], ensemble_size=5).get_figures("ari")
    assert set(figures) == {path.stem for path in (tmp_path / "figures").glob("*_ari.pdf")}
    assert isinstance(figures["scores_ari"], Figure)
    assert figures["scores_ari"]._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("call", "parameter"),
    [
        (lambda directory: load_experiment(directory, tuning="best"), "tuning"),
        (lambda directory: load_experiment(directory, test="z"), "test"),
        (lambda directory: load_experiment(directory, methods=["lwea"]), "methods"),
        (lambda directory: load_experiment(directory, ensemble_size=4), "ensemble_size"),
        (lambda directory: load_experiment(directory).get_scores("nmi"), "metric"),
        (lambda directory: load_experiment(directory).get_figures("nmi"), "metric"),
        (lambda directory: load_experiment(directory).to_latex(only="score"), "only"),
        (lambda directory: load_experiment(directory).get_labels("irs", "eac"), "dataset"),
        (lambda directory: load_experiment(directory).get_labels("iris", "ea"), "method"),
        (lambda directory: load_experiment(directory).get_labels("iris", "eac", 2), "repeat"),
        (lambda directory: load_dataset("iris", data_dir=directory / "absent"), "data_dir"),
        (lambda _: generate_ensemble(WINE.data, 0), "size"),
        (lambda _: generate_ensemble(WINE.data, generators="kmean"), "generators"),
        (lambda _: generate_ensemble(WINE.data, clusters=(5, 3)), "clusters"),
        (lambda _: generate_ensemble(WINE.data, clusters=179), "clusters"),
        (lambda _: consensus(generate_ensemble(WINE.data, 2), data=WINE.data), "data"),
    ],
)
def test_an_invalid_argument_is_named(directory, call, parameter):
    with pytest.raises(InputError) as caught:
        call(directory)
    assert caught.value.parameter == parameter


def test_load_dataset_gives_the_unscaled_data():
    X, y = load_dataset("wine")
    assert np.sort(X, axis=0) == pytest.approx(np.sort(WINE.data, axis=0))
    assert sorted(np.bincount(y)) == [48, 59, 71]


def test_generate_ensemble_follows_its_options():
    ensemble = generate_ensemble(
        WINE.data, 12, generators=["kmeans", "fcm"], clusters=(3, 4), scaling="minmax"
    )
    assert set(ensemble.labels.max(axis=0) + 1) == {3, 4}
    assert ensemble.generator_names == ("kmeans", "fcm") * 6
    assert (ensemble.features.min(), ensemble.features.max()) == (0, 1)
    labels = generate_ensemble(WINE.data).labels
    assert labels.max() + 1 == 13  # the square root of 178, rounded down
    assert (generate_ensemble(WINE.data, 5).labels == labels[:, :5]).all()
    assert (generate_ensemble(WINE.data, 5, random_state=1).labels != labels[:, :5]).any()


def test_consensus_treats_the_noise_label_as_missing():
    labelings = [[1, 1], [1, 0], [2, 2], [0, 2], [0, 0]]
    with pytest.warns(UserWarning, match="1 row that no labeling labels"):
        assert consensus(labelings, 2, noise_label=0).tolist() == [0, 0, 1, 1, -1]
    with pytest.warns(UserWarning, match="`noise_label=9` matches no label"):
        consensus(labelings, 2, noise_label=9)


def test_consensus_uses_the_features_of_an_ensemble_and_selects_k():
    ensemble = generate_ensemble(WINE.data, 10, clusters=(3, 5))
    assert (consensus(ensemble, 3, "frec") == get_method("frec").run(ensemble, 3).labels).all()
    assert (consensus(ensemble) == consensus(ensemble.labels)).all()
