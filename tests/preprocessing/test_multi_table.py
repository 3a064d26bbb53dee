"""Several tables for the same rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import savemat

from ensemble_cli.errors import InputError
from ensemble_cli.preprocessing.feature_types import FeatureType
from ensemble_cli.preprocessing.multi_table import convert_tables, read_tables
from ensemble_cli.preprocessing.multi_table_rows import convert_new_tables, iter_new_tables
from ensemble_cli.preprocessing.table import ColumnRoles
from tests.preprocessing.test_new_rows import restore_encoder

NAN = np.nan
RNA = "id,TP53,age,class\np1,1.5,30,a\np2,2.5,41,b\np3,3.5,52,a\n"
PROTEIN = "TP53,site,ID,class\n0.3,x,p3,a\n0.4,y,p4,b\n0.1,y,p1,a\n"
JOINED = [[1.5, 30, 0.1, 1], [2.5, 41, NAN, NAN], [3.5, 52, 0.3, 0], [NAN, NAN, 0.4, 1]]
VALUES = np.array([[1.5, 7], [2.5, 0], [0, 9.5], [4, 1]])


@pytest.fixture
def paths(write_file):
    return [write_file(RNA, "rna.csv"), write_file(PROTEIN, "protein.csv")]


def test_rows_are_joined_by_id_and_equal_column_names_are_kept_apart(paths):
    table = read_tables(paths, label="class", ids=["id"])
    assert_array_equal(table.features, JOINED)
    assert table.feature_names == ["rna:TP53", "age", "protein:TP53", "site=y"]
    assert table.schema.table_indices.tolist() == [0, 0, 1, 1]
    assert table.ids.to_dict("list") == {"id": ["p1", "p2", "p3", "p4"]}
    assert table.reportable_ids.tolist() == ["p1", "p2", "p3", "p4"]
    assert (table.ground_truth.tolist(), table.class_names) == ([0, 1, 0, 1], ["a", "b"])
    assert [list(table.treatment)[index] for index in table.source_column_indices][2:] == [
        "protein:TP53",
        "site",
    ]
    assert "'protein' lacks 1 of the 4 rows" in table.notes[-1]


def test_order_of_the_tables_only_permutes_rows_and_features(paths):
    table = read_tables(paths[::-1])
    assert table.ids["ID"].tolist() == ["p3", "p4", "p1", "p2"]
    assert_array_equal(table.features[[2, 3, 0, 1]][:, [2, 3, 0, 1]], JOINED)


def test_column_options_apply_to_every_table_or_to_a_named_one(paths):
    assert read_tables(paths, ignore=["tp53"]).feature_names == ["age", "site=y"]
    options = {"missing_values": ["age=41"], "feature_types": ["rna:=count"], "describe": ["site"]}
    table = read_tables(paths, ignore=["rna:2"], **options)
    assert_array_equal(table.features, [[30, 0.1], [NAN, NAN], [52, 0.3], [NAN, 0.4]])
    assert table.schema.types.tolist() == [FeatureType.COUNT, FeatureType.CONTINUOUS]
    assert table.described_columns["site"].cat.codes.tolist() == [1, -1, 0, 1]


def test_table_without_features_gives_labels_and_adds_no_rows(paths, write_file):
    metadata = write_file("id,kind\np9,u\np3,v\np2,u\np1,u\n", "metadata.csv")
    table = read_tables([metadata, paths[0]], label="kind")
    assert (table.ground_truth.tolist(), table.schema.table_indices.tolist()) == ([0, 0, 1], [0, 0])
    assert_array_equal(next(iter_new_tables(paths[:1], restore_encoder(table))).features, table.features)


def test_id_column_of_one_table_is_one_in_the_others():
    first = pd.DataFrame({"SEQN": np.arange(100, 140), "x": np.arange(40) / 3})
    table = convert_tables({"a": first, "b": pd.DataFrame({"y": [0.5, 2, 3], "seqn": [139, 100, 120]})})
    assert table.feature_names == ["x", "y"]
    assert table.features[[0, 20, 39], 1].tolist() == [2, 3, 0.5]


@pytest.mark.parametrize("index", [list("abcd"), None])
def test_data_frames_are_matched_by_index(index):
    frame = pd.DataFrame(VALUES, index)
    table = convert_tables({"a": frame, "b": frame.iloc[[3, 0, 2]]})
    assert_array_equal(table.features[:, 2:], np.where([[1], [0], [1], [1]], VALUES, NAN))


def test_row_numbers_do_not_override_other_ids_or_match_a_foreign_index():
    frame = pd.DataFrame({"id": [1, 2, 3, 4], "name": list("wxyz"), "x": VALUES[:, 0]})
    renumbered = frame[::-1].assign(id=[1, 2, 3, 4]).reset_index(drop=True)
    reindexed = [(frame[["x"]], frame[["x"]].set_axis(index)) for index in ([2, 3, 5, 8], [0, 1, 0, 1])]
    for first, second in (frame, renumbered), *reindexed:
        features = convert_tables({"a": first, "b": second}).features
        assert_array_equal(features[:, 0], features[:, 1])


def test_sparse_and_dense_tables_mix_by_position_and_are_typed_separately():
    rng = np.random.default_rng(0)
    counts, measurements = sparse.csr_array(rng.poisson(0.3, (30, 50))), rng.normal(size=(30, 2))
    table = convert_tables({"counts": counts, "other": measurements})
    assert_array_equal(table.features.toarray(), np.hstack([counts.toarray(), measurements]))
    assert table.schema.types.tolist() == [FeatureType.COUNT] * 50 + [FeatureType.CONTINUOUS] * 2
    rows = convert_new_tables({"other": measurements[:1], "counts": counts[:1]}, restore_encoder(table))
    assert_array_equal(rows.features.toarray(), table.features[:1].toarray())


def test_views_of_a_mat_file_are_separate_tables(tmp_path):
    views = np.empty((1, 2), object)
    views[0, :] = [VALUES, sparse.csc_array(2 * VALUES.T)]
    savemat(path := tmp_path / "t.mat", {"X": views, "Y": [1, 1, 2, 2]})
    table = read_tables([path], label="Y")
    assert_array_equal(table.features.toarray(), np.hstack([VALUES, 2 * VALUES]))
    assert (table.schema.table_indices.tolist(), table.ground_truth.tolist()) == ([0, 0, 1, 1], [0, 0, 1, 1])
    assert table.feature_names[2] == "X{2}:column 1"
    assert_array_equal(
        next(iter_new_tables([path], table.encoder)).features.toarray(), table.features.toarray()
    )


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("id,y\nq1,1.5\nq2,2\nq3,7\n", {}, "'other' has no id in common with 'rna'"),
        ("id,y\np1,1.5\np2,2\np1,7\n", {}, "'other' has the id 'p1' more than once"),
        ("id,y\np1,1.5\n,2\np3,7\n", {}, "'other' has an empty id"),
        ("y\n1.5\n2\n", {}, "'rna' has 3 rows, 'other' has 2 rows"),
        ("id,y\np1,1.5\np7,2\n", {"label": "class"}, "label of the id 'p7' is missing"),
        ("id,y,class\np1,1.5,a\np2,2,a\n", {"label": "class"}, "disagree on the ground truth of the id 'p2'"),
        ("id,y\np1,1.5\np2,2\n", {"ignore": ["agee"]}, "no table has a column 'agee'. Did you mean 'age'"),
        ("id,y\np1,1.5\np2,2\n", {"ignore": ["2"]}, "as in 'rna:2'"),
    ],
)
def test_tables_that_cannot_be_joined_raise(paths, write_file, text, options, message):
    with pytest.raises(InputError, match=message):
        read_tables([paths[0], write_file(text, "other.csv")], **options)


def test_table_without_ids_cannot_follow_tables_in_different_orders():
    frame = pd.DataFrame({"id": list("abcd"), "x": VALUES[:, 0]})
    with pytest.raises(InputError, match="'c' has no ids"):
        convert_tables({"a": frame, "b": frame[::-1], "c": VALUES}, ColumnRoles())


def test_new_files_are_matched_to_the_fitted_tables_by_their_columns(paths, write_file):
    encoder = restore_encoder(read_tables(paths))
    new_paths = [write_file("id,site,TP53\nn2,z,0.7\n", "b.csv"), write_file("id,age,TP53\nn1,9,8\nn2,7,6\n")]
    [rows] = iter_new_tables(new_paths, encoder)
    assert_array_equal(rows.features, [[6, 7, 0.7, NAN], [8, 9, NAN, NAN]])
    assert (rows.ids.iloc[:, 0].tolist(), rows.has_unseen_category.tolist()) == (["n2", "n1"], [True, False])
    with pytest.raises(InputError, match="the new rows lack 'rna'"):
        iter_new_tables(new_paths[:1], encoder)
    with pytest.raises(InputError, match="one too many"):
        iter_new_tables([*paths, new_paths[0]], encoder)
    with pytest.raises(InputError, match="Pass a dict"):
        convert_new_tables(VALUES, encoder)
