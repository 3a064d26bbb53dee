"""The consensus of density-based labelings, and of labelings with hundreds of clusters."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ensemble_cli import InputError, consensus
from ensemble_cli.metrics.stability import compute_ari
from ensemble_cli.multiview import labelings_k_selection
from ensemble_cli.preprocessing.labelings import convert_labelings
from tests.partitions import is_same_partition

TRUTH = np.arange(120) % 3
IS_OUTLIER = np.isin(np.arange(120), [0, 7, 119])


def make_density_labelings(noise_label, first_label, noise_fraction=0.2):
    """Return six runs that call the outliers noise. All but the first call some random rows noise too."""
    is_noise = np.random.default_rng(0).random((120, 6)) < noise_fraction * (np.arange(6) > 0)
    labels = pd.DataFrame((TRUTH[:, None] + np.arange(6)) % 3 + first_label).add_prefix("run")
    return labels.astype(object).mask(is_noise | IS_OUTLIER[:, None], noise_label).infer_objects()


def make_noisy_labelings(truth, noise_fraction, n_labelings=5):
    rng, k = np.random.default_rng(0), truth.max() + 1
    shape = len(truth), n_labelings
    return np.where(rng.random(shape) < noise_fraction, rng.integers(0, k, shape), truth[:, None])


def assert_outliers_are_unlabelled(labels):
    assert (np.asarray(labels) == -1).tolist() == IS_OUTLIER.tolist()
    assert is_same_partition(np.asarray(labels)[~IS_OUTLIER], TRUTH[~IS_OUTLIER])


@pytest.mark.parametrize(
    ("noise_label", "first_label", "option"),
    [
        (-1, 0, ""),
        (-1, 1, ""),
        (0, 1, "--noise-label 0"),
        (99, 0, "--noise-label 99.0"),
        ("noise", 0, "--noise-label noise"),
    ],
)
def test_a_row_that_is_noise_in_every_run_gets_cluster_minus_one(ensemble, noise_label, first_label, option):
    make_density_labelings(noise_label, first_label).to_csv("p.csv", index=False)
    assert "cluster -1 holds 3 rows" in ensemble(f"consensus p.csv --out c.csv {option}").stderr
    output = pd.read_csv("c.csv")
    assert_outliers_are_unlabelled(output["cluster"])
    assert output["confidence"].tolist() == np.where(IS_OUTLIER, 0, 1).tolist()


@pytest.mark.parametrize("method", ["spectral", "pta", "frec"])
def test_unlabelled_rows_are_dropped_for_methods_without_missing_labels_and_with_features(method):
    points = 10 * np.eye(3)[TRUTH] + np.random.default_rng(0).normal(size=(120, 3))
    with pytest.warns(UserWarning, match="cluster -1 holds 3 rows"):
        labels = consensus(make_density_labelings(-1, 0, noise_fraction=0), 3, method, data=points)
    assert_outliers_are_unlabelled(labels)


def test_an_unlabelled_row_has_no_memberships(ensemble):
    make_density_labelings(-1, 0, noise_fraction=0).to_csv("p.csv", index=False)
    ensemble("consensus p.csv --k 3 --method fcesqp --out c.csv")
    assert pd.read_csv("c.csv").filter(like="membership").sum(axis=1).tolist() == (1.0 * ~IS_OUTLIER).tolist()


def test_the_report_lists_unlabelled_rows_and_keeps_the_row_numbers(ensemble):
    make_density_labelings(-1, 0).to_csv("p.csv", index=False)
    ensemble("consensus p.csv --out c.csv --report out")
    labels = pd.read_csv("out/levels.csv")["k3"]
    assert_outliers_are_unlabelled(labels)
    clusters = pd.read_csv("out/report_clusters.csv").query("k == 3").set_index("cluster")
    assert clusters["size"].to_dict() == labels.value_counts().to_dict()
    assert clusters.loc[-1, "confidence"] == 0
    heat_map = pd.read_csv("out/report_heat_map.csv").query("k == 3")
    assert heat_map["cluster"].tolist() == labels[heat_map["row"] - 1].tolist()
    assert "(no label)" in Path("out/report.html").read_text("utf-8")


def test_zero_gets_a_note_only_where_it_resembles_noise(ensemble):
    def get_stderr(frame, option=""):
        frame.to_csv("p.csv", index=False)
        return ensemble(f"consensus p.csv --k 3 --out c.csv {option}").stderr

    assert "give --noise-label 0" in get_stderr(make_density_labelings(0, 1))
    only_outliers = make_density_labelings(0, 1, noise_fraction=0)
    assert "give --noise-label 0" in get_stderr(only_outliers.assign(kmeans=TRUTH + 1))
    assert "--noise-label" not in get_stderr(make_density_labelings(0, 1), "--noise-label 0")
    zero_based = pd.DataFrame(make_noisy_labelings(TRUTH, 0.3)).add_prefix("run")
    assert "--noise-label" not in get_stderr(zero_based)
    positions = np.arange(120)
    nested = pd.DataFrame({f"run{k}": positions * k // 120 for k in (2, 3, 20, 30, 40)})
    assert "--noise-label" not in get_stderr(nested)
    assert "--noise-label 7 matches no label" in get_stderr(zero_based, "--noise-label 7")


@pytest.mark.parametrize("noise_label", [0, "0", np.int64(0)])
def test_a_noise_label_in_memory_matches_numbers_and_text(noise_label):
    frame = pd.DataFrame({"numbers": [0, 1, 1, 2], "text": ["a", "0", "a", "b"]})
    is_missing = convert_labelings(frame, noise_label).values.isna()
    assert np.argwhere(is_missing).tolist() == [[0, 0], [1, 1]]
    with pytest.raises(InputError, match="noise_label"):
        convert_labelings(frame, [noise_label])


@pytest.mark.parametrize(("k", "noise_fraction"), [(137, 0.03), (150, 0), (1200, 0)])
def test_a_k_above_100_is_selected(k, noise_fraction):
    truth = np.arange(6 * k) % k
    labels = consensus(make_noisy_labelings(truth, noise_fraction), method="lwea")
    assert labels.max() + 1 == k
    assert compute_ari(labels, truth) > 0.98


def test_a_best_k_at_the_limit_of_the_search_is_an_error(monkeypatch):
    monkeypatch.setattr(labelings_k_selection, "_MAX_SEARCHED_K", 110)
    with pytest.raises(InputError, match=r"k = 110, and the labelings have up to 150. Give `k`"):
        consensus(make_noisy_labelings(np.arange(600) % 150, 0.02))


def test_a_cluster_that_the_random_subsamples_miss_is_selected_and_reported(ensemble, monkeypatch):
    monkeypatch.setattr("ensemble_cli.reports.clusters.consensus_report._MAX_SUBSAMPLE_CELLS", 1)
    truth = np.minimum(np.arange(30_000), 1 + np.arange(30_000) % 2)  # cluster 0 is one row
    pd.DataFrame({"a": truth, "b": truth}).to_csv("p.csv", index=False)
    ensemble("consensus p.csv --out c.csv --report out")
    assert is_same_partition(pd.read_csv("c.csv")["cluster"], truth)
    assert pd.read_csv("out/report_labelings.csv")["ari_k3"].tolist() == [1, 1]


def test_the_ari_of_a_subsample_without_cluster_zero_is_defined():
    assert compute_ari(np.array([1, 1, 1]), np.array([0, 0, 0])) == 1
