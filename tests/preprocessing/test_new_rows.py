"""Encoding of new rows with a fitted encoder."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from ensemble_cli.errors import InputError
from ensemble_cli.preprocessing.encoder_schema import deserialize_encoder, serialize_encoder
from ensemble_cli.preprocessing.new_rows import convert_new_rows, read_new_rows
from ensemble_cli.preprocessing.table import ColumnRoles, convert_table, read_table

FITTED_CSV = "id,x,zip,plan,class\nA1,1.5,0150,basic,a\nA2,4,0184,Pro,b\nA3,9,0999,basic,a\nA4,,0150,Pro,b\n"


def restore_encoder(table):
    """Return the encoder of `table` after serialization to JSON and back."""
    return deserialize_encoder(json.loads(json.dumps(serialize_encoder(table.encoder), allow_nan=False)))


@pytest.fixture
def encoder(write_file):
    return restore_encoder(read_table(write_file(FITTED_CSV, "fitted.csv"), categorical=["zip"]))


def test_fitted_rows_get_the_fitted_features(write_file, encoder):
    rows = read_new_rows(write_file(FITTED_CSV), encoder)
    assert_array_equal(
        rows.features, [[1.5, 1, 0, 0, 0], [4, 0, 1, 0, 1], [9, 0, 0, 1, 0], [np.nan, 1, 0, 0, 1]]
    )
    assert not rows.has_unseen_category.any()


@pytest.mark.parametrize(
    "text",
    [
        "id,x,zip,plan\n007,2.5,0184,Pro\n",
        "PLAN;Zip;other;X;id\npro;184;x;2,5;007\n",
        "March export\n\nid,x,zip,plan\n007,2.5,184.0,Pro\n",
        "007,2.5,0184,Pro\n",
    ],
)
def test_one_new_row_is_read_in_any_layout(write_file, encoder, text):
    rows = read_new_rows(write_file(text), encoder)
    assert (rows.features.tolist(), rows.ids["id"].tolist()) == ([[2.5, 0, 1, 0, 1]], ["007"])


def test_missing_values_and_unseen_categories_are_nan_and_only_the_latter_are_flagged(encoder):
    rows = convert_new_rows(
        pd.DataFrame({"plan": [None, "gold"], "zip": [150, 150], "x": [None, 1]}), encoder
    )
    assert_array_equal(rows.features, [[np.nan, 1, 0, 0, np.nan], [1, 1, 0, 0, np.nan]])
    assert encoder.fill_missing(rows.features).tolist() == [[4, 1, 0, 0, 0], [1, 1, 0, 0, 0]]
    assert (rows.has_unseen_category.tolist(), rows.ids) == ([False, True], None)


def test_consecutive_new_values_are_not_treated_as_ids(write_file):
    encoder = restore_encoder(convert_table(pd.DataFrame({"x": [1.5, 7, 2]})))
    assert read_new_rows(write_file("x\n1\n2\n3\n4\n"), encoder).features.tolist() == [[1], [2], [3], [4]]


def test_fitted_decimal_separator_resolves_an_ambiguous_number(write_file):
    encoder = restore_encoder(read_table(write_file("a;b\n1,5;2\n3;4,25\n")))
    assert read_new_rows(write_file("a;b\n1.234;2\n"), encoder).features.tolist() == [[1234, 2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x,post,plan\n1,2,3,a\n", "lack columns.*'zip'.*rename one of 'post'"),
        ("x,zip,plan\nmany,150,Pro\n", "line 2, column 'x': 'many' is not a number"),
        ("1,2\n", "2 column"),
    ],
)
def test_incompatible_rows_raise(write_file, encoder, text, message):
    with pytest.raises(InputError, match=message):
        read_new_rows(write_file(text), encoder)


@pytest.mark.parametrize("fitted_type", [np.array, sparse.csr_array])
@pytest.mark.parametrize("new_type", [np.array, sparse.csr_array, pd.DataFrame])
def test_new_rows_are_sparse_if_the_fitted_rows_were(fitted_type, new_type):
    encoder = restore_encoder(convert_table(fitted_type([[1, 0], [0, 2]])))
    features = convert_new_rows(new_type([[0, 3]]), encoder).features
    assert sparse.issparse(features) == (fitted_type is sparse.csr_array)
    assert sparse.csr_array(features).toarray().tolist() == [[0, 3]]
    with pytest.raises(InputError, match="3 column"):
        convert_new_rows(new_type([[1, 2, 3]]), encoder)


def test_arrays_match_with_or_without_their_ground_truth(tmp_path):
    np.savez(tmp_path / "old.npz", X=[[1.5, 2], [3, 4.5], [0, 1]], y=[0, 1, 0])
    np.save(tmp_path / "new.npy", [[7, np.nan]])
    encoder = restore_encoder(read_table(tmp_path / "old.npz"))
    assert_array_equal(read_new_rows(tmp_path / "new.npy", encoder).features, [[7, np.nan]])
    assert len(read_new_rows(tmp_path / "old.npz", encoder).features) == 3


def test_fitted_names_identify_a_numeric_header(write_file):
    encoder = restore_encoder(convert_table(pd.DataFrame({2019: [1.5, 3], 2020: [2, 7.5]})))
    assert read_new_rows(write_file("2020,2019\n4,5\n"), encoder).features.tolist() == [[5, 4]]


def test_negative_code_is_the_same_category_as_float_and_as_integer():
    encoder = restore_encoder(
        convert_table(pd.DataFrame({"c": [-1, 2, 3, None]}), ColumnRoles(categorical=["c"]))
    )
    rows = convert_new_rows(pd.DataFrame({"c": [-1, 2]}), encoder)
    assert rows.features.tolist() == [[1, 0, 0], [0, 1, 0]]
