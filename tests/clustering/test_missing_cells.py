"""Missing cells in labels, confidence and profiles, and the scale of count features in profiles."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from ensemble_cli.clustering.embedding import EmbeddingKind, compute_embedding
from ensemble_cli.clustering.fit import cluster_table
from ensemble_cli.clustering.joint_partition import JointPartition
from ensemble_cli.clustering.profiles import Profiles
from ensemble_cli.clustering.settings import Settings
from ensemble_cli.clustering.sufficient_statistics import accumulate_statistics
from ensemble_cli.preprocessing.new_rows import NewRows
from ensemble_cli.preprocessing.table import convert_table
from ensemble_cli.reports.clusters.profile_tables import build_profile_table
from ensemble_cli.reports.clusters.profiles_file import render_profiles_csv
from tests.clustering.tables import make_separated_blobs

POINTS, TRUTH = make_separated_blobs((60, 50, 40))


def cluster_with_missing_cells(frame, is_missing, k=3):
    """Cluster `frame` without the features that `is_missing` marks."""
    table = convert_table(frame)
    table = replace(table, features=np.where(is_missing, np.nan, table.features), summary=None)
    return table, cluster_table(table, Settings(k=k))


def read_feature_profiles(table, clustering):
    text = render_profiles_csv(Profiles(table, clustering), None)
    return pd.read_csv(io.StringIO(text)).query("role == 'feature'")


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_confidence_falls_with_the_observed_variables_and_a_blank_row_is_unassigned(convert):
    frame = (
        pd.DataFrame(POINTS[:, :3]).add_prefix("v").assign(site=np.array(list("abc"))[TRUTH], constant=1.0)
    )
    table, clustering = cluster_with_missing_cells(frame, False)
    rows = np.repeat(table.features[:1], 5, axis=0)
    rows[1, 0] = rows[2, 3:6] = rows[3, 1:6] = rows[4, :6] = np.nan
    labels, confidence, is_novelty, subclusters = clustering.model.predict(
        NewRows(convert(rows), None, np.zeros(5, bool))
    )
    assert labels[[0, 1, 2, 4]].tolist() == [0, 0, 0, -1]
    assert confidence[[0, 1, 2, 4]] == pytest.approx(np.sqrt([1, 3 / 4, 3 / 4, 0]), abs=0.02)
    assert subclusters.isna().tolist() == [False, False, False, False, True]
    assert confidence[3] <= 0.5
    assert is_novelty.tolist() == [False, False, False, False, True]


def test_profiles_use_only_the_observed_values_of_assigned_rows():
    frame = pd.DataFrame(POINTS).add_prefix("v").assign(site=np.array(list("abc"))[np.arange(150) % 3])
    is_missing = np.random.default_rng(0).random((150, 5))[:, [0, 1, 2, 3, 4, 4, 4]] < 0.1
    is_missing[0] = True
    table, clustering = cluster_with_missing_cells(frame, is_missing)
    assert (clustering.labels[0], clustering.confidence[0]) == (-1, 0)
    assert clustering.labels[1] == 0

    profiles, values = read_feature_profiles(table, clustering), pd.DataFrame(table.features[1:])
    for cluster, profile in profiles.groupby("cluster"):
        own, other = values[clustering.labels[1:] == cluster], values[clustering.labels[1:] != cluster]
        assert set(profile["size"]) == {len(own)}
        assert profile["observed"].tolist() == own.count().tolist()
        assert profile["rows"].tolist() == [*own.count()[:4], *own.sum()[4:]]
        np.testing.assert_allclose(
            profile[["mean", "mean_elsewhere"]].T, [own.mean(), other.mean()], atol=1e-7
        )
        expected_differences = (own.mean() - other.mean()) / values.std(ddof=0)
        np.testing.assert_allclose(profile["difference"], expected_differences, atol=1e-4)
    assert profiles["normalized_mean"].isna().all()


def test_a_column_that_a_cluster_lacks_has_no_mean_and_is_no_marker():
    frame = pd.DataFrame(POINTS).add_prefix("v").assign(flag=np.where(np.arange(150) % 2, "yes", "no"))
    table, clustering = cluster_with_missing_cells(frame, np.outer(TRUTH[0] == TRUTH, [0, 0, 0, 1, 1]))
    [profile] = Profiles(table, clustering).by_k[3]
    assert not {3, 4} & set(profile.find_discriminative_variables(0)[0])
    page_table = build_profile_table(profile, [0, 1, 2])
    assert [(page_table["cells"][row][0], page_table["observed"][row][0]) for row in (3, 4)] == [("–", 0)] * 2
    lines = read_feature_profiles(table, clustering).query("cluster == 0")[3:]
    assert lines["rows"].tolist() == [0, 0]
    assert lines[["mean", "difference"]].isna().all(axis=None)


def test_the_map_of_two_features_omits_the_rows_that_lack_one():
    points, _ = make_separated_blobs(n_features=2)
    table, clustering = cluster_with_missing_cells(points, np.eye(125, 2, dtype=bool))
    embedding = compute_embedding(table, clustering)
    assert embedding.kind is EmbeddingKind.FEATURES
    assert sorted(embedding.row_indices) == list(range(2, 125))
    np.testing.assert_array_equal(embedding.coordinates, points[embedding.row_indices])


def test_unassigned_rows_are_in_no_cell():
    joint = JointPartition({2: np.array([-1, 0, 1, 0, 1]), 3: np.array([-1, 0, 1, 2, 1])})
    assert joint.cell_indices.tolist() == [-1, 0, 1, 2, 1]
    assert joint.compute_overlap(2, 3).toarray().tolist() == [[1, 0, 1], [0, 2, 0]]


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_statistics_skip_missing_values_and_ungrouped_rows(convert):
    rows = np.array([[np.nan, 0], [1, np.nan], [3, 0], [100, 100], [np.nan, 4]])
    [statistics] = accumulate_statistics(convert(rows), np.array([0, 0, 1, -1, 1]), np.array([2, 2]))
    merged = statistics.merge_groups(np.zeros(2, int), 1)
    assert merged.count_observed(0).tolist() == [2, 3]
    assert merged.compute_std(0) == pytest.approx([1, np.std([0, 0, 4])])


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_markers_of_counts_do_not_reflect_the_row_totals(convert):
    rng, truth = np.random.default_rng(0), np.arange(120) % 2
    rates = np.tile(rng.lognormal(1, 2, 80), (120, 1))
    rates[:, :6] = np.where(np.arange(6) // 3 == truth[:, None], 60, 4)
    counts = rng.poisson(rates * np.where(truth, 10, 1)[:, None]).astype(float)
    table = convert_table(convert(counts))
    clustering = replace(cluster_table(table, Settings(k=2)), labels=truth)
    [profile] = Profiles(table, clustering).by_k[2]
    assert [set(profile.find_high_and_low_variables(each, 3)[0]) for each in (0, 1)] == [{0, 1, 2}, {3, 4, 5}]
    assert "median row total" in build_profile_table(profile, [0, 1])["note"]

    totals = counts.sum(axis=1, keepdims=True)
    logs = np.log1p(counts / totals * np.median(totals))
    lines = read_feature_profiles(table, clustering).query("cluster == 0")
    np.testing.assert_allclose(lines["mean"], counts[::2].mean(axis=0))
    np.testing.assert_allclose(lines["normalized_mean"], np.expm1(logs[::2].mean(axis=0)))
    expected_differences = (logs[::2].mean(axis=0) - logs[1::2].mean(axis=0)) / logs.std(axis=0)
    np.testing.assert_allclose(lines["difference"], expected_differences, atol=1e-4)
