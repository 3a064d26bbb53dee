"""`--bootstrap`: the resamples, their statistics and their files."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from ensemble_cli.clustering import bootstrap
from ensemble_cli.clustering.bootstrap import ResampleLabels, run_bootstrap
from ensemble_cli.clustering.bootstrap_records import build_bootstrap_summary
from ensemble_cli.clustering.fit import cluster_table
from ensemble_cli.clustering.settings import Settings
from ensemble_cli.errors import InputError, MethodError
from ensemble_cli.numerics.threads import limit_threads
from ensemble_cli.output_names import BOOTSTRAP_FILES
from ensemble_cli.preprocessing.table import ColumnRoles, convert_table
from ensemble_cli.progress import ProgressListener, report_stage, use_progress_listener
from ensemble_cli.reports.clusters.bootstrap_files import build_bootstrap_tables, render_bootstrap_files
from tests.clustering.tables import make_separated_blobs

LABELS = np.repeat([0, 1], [70, 30])
POINTS, GROUND_TRUTH = make_separated_blobs((30, 25, 20))


def run_scripted_bootstrap(outcomes):
    """Resample LABELS with an analysis that recovers them, merges them or fails, as `outcomes` say."""
    remaining = iter(outcomes)

    def cluster_rows(row_indices, seed):
        report_stage("An inner stage")
        assert len(set(row_indices)) == len(row_indices) == 80
        if (outcome := next(remaining)) == "fail":
            raise MethodError("no result.")
        return ResampleLabels(LABELS[row_indices] * (outcome == "recover"), {2: 1 - LABELS[row_indices]})

    return run_bootstrap(cluster_rows, np.arange(100), {2: LABELS}, len(outcomes), seed=0)


def read_files(table, **settings):
    files = render_bootstrap_files(table, cluster_table(table, Settings(**settings)))
    assert list(files) == list(BOOTSTRAP_FILES.values())
    return [pd.read_csv(io.StringIO(content)) for content in files.values()]


def test_dissolved_and_recovered_clusters_are_counted_without_the_failed_resamples():
    summary = build_bootstrap_summary(run_scripted_bootstrap(["recover", "fail", "merge", "recover"]))
    assert (summary["resamples"], summary["failed"]) == (3, 1)
    assert [(each["k"], each["wins"], each["pac"]) for each in summary["k"]] == [(1, 1, None), (2, 2, 0)]
    large, small = summary["clusters"]
    # The merged resample gives each cluster its fraction of the drawn rows, about 0.7 and 0.3.
    assert large["jaccard"] == pytest.approx(2.7 / 3, abs=0.02)
    assert large["jaccard"] + small["jaccard"] == pytest.approx(5 / 3)
    assert [(each["dissolved"], each["recovered"]) for each in (large, small)] == [(0, 2), (1, 2)]
    assert small["jaccard_fixed_k"] == small["cluster_consensus"] == 1
    json.dumps(summary, allow_nan=False)


def test_it_is_an_error_if_every_resample_fails():
    with pytest.raises(InputError, match=r"every resample .* omit `bootstrap`: no result"):
        run_scripted_bootstrap(["fail", "fail"])


def test_progress_counts_the_resamples_and_hides_their_stages():
    listener, stages = ProgressListener(), []
    listener.on_stage = lambda text, fraction: stages.append(text)
    with use_progress_listener(listener):
        run_scripted_bootstrap(["recover"] * 2)
    assert stages == ["Resample 1 of 2", "Resample 2 of 2", "Comparing the resamples"]


@pytest.mark.parametrize("n_bootstrap", [-1, 1001, 2.5, True])
def test_an_invalid_number_of_resamples_is_rejected(n_bootstrap):
    with pytest.raises(InputError, match="bootstrap"):
        Settings(n_bootstrap=n_bootstrap).validate()


@pytest.mark.parametrize("settings", [{}, {"method": "lwea"}, {"k": 3, "method": "fcesqp"}])
def test_separated_clusters_recur_in_every_resample(settings):
    frame = pd.DataFrame(POINTS).add_prefix("v").assign(name=[f"=n{index}" for index in range(75)])
    table = convert_table(frame, ColumnRoles(ids=["name"]))
    clusters, ks, cdf, items, matrix = read_files(table, n_bootstrap=4, **settings)

    assert clusters.query("k == 3").iloc[:, 2:].to_numpy().tolist() == [[1, 0, 4, 1, 1]] * 3
    assert ks.set_index("k").loc[3, ["wins", "pac"]].tolist() == [4, 0]
    is_same_cluster = GROUND_TRUTH[:, None] == GROUND_TRUTH
    assert cdf["k3"][50] == pytest.approx(1 - is_same_cluster[np.triu_indices(75, 1)].mean(), abs=0.01)
    assert list(matrix.columns[3:]) == matrix["id"].tolist() == ("'" + frame["name"]).tolist()
    values = matrix.iloc[:, 3:].to_numpy()
    assert (values == is_same_cluster)[~np.isnan(values)].all()
    assert 0 < np.isnan(values).mean() < 0.1  # 0.36⁴ of the pairs are never drawn together
    items = items.dropna()
    assert (items.filter(like="consensus_").to_numpy() == np.eye(3)[items["cluster"]]).all()


def test_a_detected_id_stays_out_of_the_files_and_the_matrix_is_bounded(monkeypatch):
    monkeypatch.setattr(bootstrap, "_MAX_MATRIX_ROWS", 20)
    table = convert_table(pd.DataFrame(POINTS).add_prefix("v").assign(id=[f"p{row}" for row in range(75)]))
    *_, items, matrix = read_files(table, k=3, n_bootstrap=2)
    assert table.ids is not None
    assert items["id"].isna().all()
    assert items["row"].tolist() == list(range(1, 76))
    assert list(matrix.columns[3:]) == matrix["row"].astype(str).tolist()
    assert len(matrix) == 20


def test_the_test_for_clusters_is_repeated_in_each_resample():
    table = convert_table(np.random.default_rng(1).normal(size=(60, 5)))
    ks = read_files(table, n_bootstrap=3)[1]
    assert ks["wins"][0] >= 2
    assert ks["k"][0] == 1
    assert (ks["pac"][1:] > 0).all()


@pytest.mark.slow
def test_the_statistics_depend_on_neither_the_order_of_the_input_nor_the_thread_count():
    points = make_separated_blobs((700, 600), n_features=5, min_distance=2.5)[0]

    def compute_tables(values, n_threads):
        table = convert_table(values)
        with limit_threads(n_threads):
            return build_bootstrap_tables(table, cluster_table(table, Settings(k=2, n_bootstrap=2)))

    first, second = compute_tables(points, 1), compute_tables(points[::-1, ::-1], 3)
    assert first["k"]["pac"][0] > 0
    assert first["cdf"].equals(second["cdf"])
    np.testing.assert_array_equal(first["items"]["retention"], second["items"]["retention"][::-1])
