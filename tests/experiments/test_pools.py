"""Pool files: standalone, and beside a dataset whose rows they must match."""

import hashlib

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from sklearn.datasets import load_wine

from ensemble_cli.errors import InputError
from ensemble_cli.preprocessing.alignment import match_rows_by_id

GROUND_TRUTH = np.repeat([0, 1, 2], 20)
PERMUTATION = np.random.default_rng(0).permutation(60)
IDS = [f"s{row}" for row in range(60)]
STANDALONE_POOL = {"name": "alone", "pool": "pool.mat"}


def make_base_clusterings(ground_truth):
    """Return four base clusterings whose consensus is `ground_truth`."""
    return (
        np.column_stack(
            [ground_truth, ground_truth, ground_truth, 2 * ground_truth + np.arange(len(ground_truth)) % 2]
        )
        + 1
    )


def write_mat_pool(experiment, ground_truth=GROUND_TRUTH):
    savemat(
        experiment.directory / "pool.mat",
        {"members": make_base_clusterings(ground_truth), "gt": ground_truth[:, None] + 1},
    )


def write_csv_pool(experiment, rows=slice(None), **columns):
    frame = pd.DataFrame(make_base_clusterings(GROUND_TRUTH), columns=list("abcd")).assign(**columns)
    frame.iloc[rows].to_csv(experiment.directory / "pool.csv", index=False)
    return {"pool": "pool.csv"}


def run_with_dataset(experiment, dataset, **overrides):
    return experiment.configure(
        **{"datasets": [dataset], "methods": ["eac"], "ensemble": {}} | overrides
    ).run()


def test_a_pool_with_ground_truth_is_a_dataset_and_is_described_in_the_results(experiment):
    write_mat_pool(experiment)
    featureless_method = experiment.write_method(
        "def consensus(e, k): return e.labels[:, 0] * (e.features is None)"
    )
    results = run_with_dataset(
        experiment,
        STANDALONE_POOL,
        methods=["eac", "auto", featureless_method],
        ensemble={"generators": ["fcm"]},
    )
    assert list(results.runs.nmi) == pytest.approx([1] * 9)
    (info,) = results.datasets
    assert (info.n_rows, info.n_features, info.n_classes, info.pool.n_members) == (60, 0, 3, 4)
    assert (
        info.pool.file_checksum
        == hashlib.sha256((experiment.directory / "pool.mat").read_bytes()).hexdigest()
    )
    assert info.notes == []
    assert results.config["ensemble"] == {"size": [4]}
    assert set(results.runs.method[["given_pool" in flags for flags in results.runs["flags"]]]) == {"auto"}


@pytest.mark.parametrize(("column", "extra_fields"), [("class", {}), ("kind", {"label": "kind"})])
@pytest.mark.parametrize("path", [{}, {"path": "pool.csv"}])
def test_the_ground_truth_is_no_base_clustering_and_base_clusterings_are_no_features(
    experiment, column, extra_fields, path
):
    (info,) = run_with_dataset(
        experiment,
        {"name": "alone"} | write_csv_pool(experiment, **{column: GROUND_TRUTH}) | extra_fields | path,
    ).datasets
    assert (info.n_features, info.n_classes, info.pool.n_members) == (0, 3, 4)


def test_two_ground_truth_columns_are_both_excluded_from_the_pool(experiment):
    pool = write_csv_pool(experiment, target=GROUND_TRUTH, label=np.array(list("xyz"))[GROUND_TRUTH])
    for dataset in (experiment.write_dataset(), {"name": "alone", "label": "target"}):
        (info,) = run_with_dataset(experiment, dataset | pool).datasets
        assert info.pool.n_members == 4
        assert "Excluded 'label'" in info.notes[-1]


@pytest.mark.parametrize(
    ("extra_fields", "n_features"), [({}, 0), ({"fea": np.sin(np.arange(120)).reshape(60, 2)}, 2)]
)
def test_one_file_may_be_both_the_data_and_the_pool(experiment, extra_fields, n_features):
    savemat(
        experiment.directory / "pool.mat",
        {"members": make_base_clusterings(GROUND_TRUTH), "gt": GROUND_TRUTH, **extra_fields},
    )
    assert (
        run_with_dataset(experiment, STANDALONE_POOL | {"path": "pool.mat"}).datasets[0].n_features
        == n_features
    )


def test_a_copy_of_the_pool_is_rejected_as_features(experiment):
    write_csv_pool(experiment, kind=GROUND_TRUTH)
    (experiment.directory / "pool.csv").rename(experiment.directory / "data.csv")
    with pytest.raises(InputError, match="among the features"):
        run_with_dataset(experiment, {"path": "data.csv", "label": "kind"} | write_csv_pool(experiment))


def test_methods_and_metrics_that_need_features_are_rejected_for_a_standalone_pool(experiment):
    write_mat_pool(experiment)
    methods = ["eac", "frec", "kmeans", {"name": "ward", "estimator": "sklearn.cluster.Birch"}]
    with pytest.raises(InputError, match=r"frec, kmeans, ward, dunn need features.*only a pool for alone"):
        run_with_dataset(experiment, STANDALONE_POOL, methods=methods, metrics=["nmi", "dunn"])
    with pytest.raises(InputError, match="come from a pool file"):
        run_with_dataset(
            experiment, STANDALONE_POOL, methods=[{"name": "eac", "ensemble": {"clusters": "k"}}]
        )
    with pytest.raises(InputError, match="holds no ground truth"):
        run_with_dataset(experiment, {"name": "alone"} | write_csv_pool(experiment))
    with pytest.raises(InputError, match="`pool` in place of `path`"):
        run_with_dataset(experiment, {"path": "pool.mat"})
    assert not experiment.output_directory.exists()


def test_rows_are_aligned_by_id_and_the_readers_notes_are_stored(experiment):
    dataset = experiment.write_dataset()
    pd.read_csv(experiment.directory / "blobs.csv").assign(id=IDS).to_csv(
        experiment.directory / "blobs.csv", index=False
    )
    results = run_with_dataset(experiment, dataset | write_csv_pool(experiment, PERMUTATION, id=IDS))
    assert list(results.runs.nmi) == pytest.approx([1] * 3)
    notes = results.datasets[0].notes
    assert ("Excluded" in notes[0], "by their ids" in notes[-1]) == (True, True)
    write_csv_pool(experiment, id=IDS)
    assert experiment.collect_new_records() == []
    with pytest.raises(InputError, match="has the id 's0'"):
        run_with_dataset(experiment, dataset | write_csv_pool(experiment, id=["t0", *IDS[1:]]))


def test_a_numeric_id_column_of_the_pool_is_an_id_column_of_the_data(experiment):
    dataset, plot_ids = experiment.write_dataset(), PERMUTATION**2 + 1000
    pd.read_csv(experiment.directory / "blobs.csv").assign(Plot=plot_ids).to_csv(
        experiment.directory / "blobs.csv", index=False
    )
    pool = pd.DataFrame(make_base_clusterings(GROUND_TRUTH), pd.Index(plot_ids, name="plot"), list("abcd"))
    pool.iloc[PERMUTATION].to_csv(experiment.directory / "pool.csv")
    results = run_with_dataset(experiment, dataset | {"pool": "pool.csv"})
    assert (results.datasets[0].n_features, list(results.runs.nmi)) == (2, pytest.approx([1] * 3))
    with pytest.raises(InputError, match="by 'Plot', make it the first column"):
        run_with_dataset(
            experiment,
            dataset | write_csv_pool(experiment, PERMUTATION, Plot=plot_ids) | {"id_column": "Plot"},
        )


def test_a_pool_whose_ground_truth_differs_from_the_datasets_is_rejected(experiment):
    dataset = experiment.write_dataset() | {"pool": "pool.mat"}
    write_mat_pool(experiment, 2 - GROUND_TRUTH)
    assert run_with_dataset(experiment, dataset).datasets[0].n_features == 2
    write_mat_pool(experiment, GROUND_TRUTH[PERMUTATION])
    with pytest.raises(InputError, match="not those of blobs"):
        experiment.run()


def test_a_permuted_pool_is_rejected_beside_a_catalogue_dataset(experiment):
    write_mat_pool(experiment, np.random.default_rng(0).permutation(load_wine().target))
    with pytest.raises(InputError, match=r"not those of wine.*\{name: wine-pool, pool: pool.mat\}"):
        run_with_dataset(experiment, {"name": "wine", "pool": "pool.mat"})
    assert not experiment.output_directory.exists()
    assert list(
        run_with_dataset(experiment, {"name": "wine-pool", "pool": "pool.mat"}).runs.nmi
    ) == pytest.approx([1] * 3)


def test_an_error_in_a_pool_beside_a_dataset_advises_no_read_option(experiment):
    experiment.write_file("pool.csv", "0,1,2\n" + "0,0,0\n1,1,1\n2,2,2\n" * 20)
    with pytest.raises(InputError, match="the pool of blobs, which is read without options") as error:
        run_with_dataset(experiment, experiment.write_dataset() | {"pool": "pool.csv"})
    assert "--header" not in str(error.value)
    assert "header: true" not in str(error.value)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"id": "abc"}, {"name": "cab"}, [1, 2, 0]),
        ({"id": "123"}, {"id": ["3.0", "1.0", "2.0"]}, [1, 2, 0]),
        ({"row": "123", "id": "abc"}, {"row": "123", "id": "cab"}, [1, 2, 0]),
        ({"id": "aab"}, {"id": "aab"}, None),
        ({"row": "012"}, {"row": "123"}, None),
        ({"id": "abc"}, {"row": "123"}, None),
        ({"row": "123", "id": "abc"}, {"row": "123", "id": "abd"}, "x has the id 'c', and y does not"),
        ({"id": "ab"}, {"id": "abc"}, "y has the id 'c'"),
        ({"id": "aab"}, {"id": "aba"}, "'a' is there more than once"),
    ],
)
def test_match_rows_by_id_returns_the_permutation_or_names_the_mismatch(first, second, expected):
    frames = [pd.DataFrame({name: list(ids) for name, ids in columns.items()}) for columns in (first, second)]
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            match_rows_by_id(*frames, ("x", "y"))
    else:
        order = match_rows_by_id(*frames, ("x", "y"))
        assert (order if order is None else list(order)) == expected
