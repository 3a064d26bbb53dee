"""Column types as inferred from the values, and as overridden by the user's roles."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from ensemble_cli.errors import InputError
from ensemble_cli.preprocessing import schema_inference
from ensemble_cli.preprocessing.column_types import ColumnType
from ensemble_cli.preprocessing.table import ColumnRoles, convert_table, read_table

CUSTOMERS = (
    "CustomerID,name,when,same,city,x,zip,class\n007,Zoë,31/01/2024,1,Oslo,1,0150,a\n"
    "019,数据,01/02/2024,1,Rome,?,0184,b\n012,NA,02/02/2024,1,,2,0150,a\n031,Di,03/02/2024,1,Rome,9,0999,b\n"
)
RNG = np.random.default_rng(0)
DISTINCT_INTEGERS = RNG.choice(np.arange(20_000, 60_000), 60, replace=False)


def test_each_column_type_gets_its_treatment_and_a_note(write_file):
    table = read_table(write_file(CUSTOMERS))
    assert table.feature_names == ["city=Rome", "x", "zip"]
    assert_array_equal(table.features, [[0, 1, 150], [1, np.nan, 184], [np.nan, 2, 150], [1, 9, 999]])
    assert table.is_indicator.tolist() == [True, False, False]
    assert table.source_column_indices.tolist() == [4, 5, 6]
    assert table.ids.to_numpy()[:3].tolist() == [["007", "Zoë"], ["019", "数据"], ["012", "NA"]]
    assert list(table.excluded_columns) == ["CustomerID", "name", "when", "same", "class"]
    assert list(table.treatment) == CUSTOMERS.split("\n")[0].split(",")
    for name in table.treatment:
        assert repr(name) in " ".join(map(str, table.notes))


def test_roles_override_inferred_types(write_file):
    roles = ColumnRoles(
        "class", ids=["x"], ignore=["name"], feature=["1"], categorical=["ZIP"], describe=["city"]
    )
    table = read_table(write_file(CUSTOMERS), **vars(roles))
    assert table.feature_names == ["CustomerID", "zip=0150", "zip=0184", "zip=0999"]
    assert table.features.tolist() == [[7, 1, 0, 0], [19, 0, 1, 0], [12, 1, 0, 0], [31, 0, 0, 1]]
    assert table.ids.to_dict("list") == {"x": ["1", "?", "2", "9"]}
    assert table.described_columns["city"].cat.codes.tolist() == [0, 1, -1, 1]
    assert (table.ground_truth.tolist(), table.class_names) == ([0, 1, 0, 1], ["a", "b"])
    assert list(table.excluded_columns) == ["when", "same"]


def test_described_column_is_numeric_unless_also_categorical(write_file):
    table = read_table(write_file(CUSTOMERS), describe=["x", "zip"], categorical=["zip"])
    assert table.feature_names == ["city=Rome"]
    assert np.array_equal(table.described_columns["x"], [1, np.nan, 2, 9], equal_nan=True)
    assert table.described_columns["zip"].tolist() == ["0150", "0184", "0150", "0999"]


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        (ColumnRoles(ignore=["x"], feature=["x"]), "Choose one"),
        (ColumnRoles(describe=["cty"]), "Did you mean 'city'"),
        (ColumnRoles(feature=["when"]), "contains dates"),
    ],
)
def test_invalid_roles_raise(write_file, roles, message):
    with pytest.raises(InputError, match=message):
        read_table(write_file(CUSTOMERS), **vars(roles))


@pytest.mark.parametrize(
    "name", ["revenue_to_date", "reynolds_number", "cell number", "column 1", "target", "cluster"]
)
def test_name_alone_does_not_exclude_a_numeric_feature(name):
    assert convert_table(pd.DataFrame({name: np.sort(DISTINCT_INTEGERS)})).feature_names == [name]


@pytest.mark.parametrize(
    ("name", "values", "expected_type"),
    [
        ("n", RNG.permutation(60), ColumnType.ID),
        ("customer_no", DISTINCT_INTEGERS, ColumnType.ID),
        ("order_date", DISTINCT_INTEGERS, ColumnType.DATETIME),
        ("day", 20240101 + np.arange(60) % 28, ColumnType.DATETIME),
        ("target", np.arange(60) % 3, ColumnType.GROUND_TRUTH),
        ("leiden", np.arange(60) % 3, ColumnType.CLUSTER_LABELS),
    ],
)
def test_numeric_ids_dates_and_labels_are_excluded(name, values, expected_type):
    table = convert_table(pd.DataFrame({"x": RNG.random(60), name: values}))
    assert table.feature_names == ["x"]
    assert table.excluded_columns[name] is expected_type


def test_filtered_pandas_index_is_not_a_feature(write_file):
    assert read_table(
        write_file(pd.DataFrame({"x": RNG.random(60)}, DISTINCT_INTEGERS).to_csv())
    ).feature_names == ["x"]


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (["red", "Red ", "red", "BLUE", "blue.", "NA"], ["c=red"]),
        (["AA", "Aa", "aa"], ["c=AA", "c=Aa", "c=aa"]),
        (["EU", "NA", "AS"], ["c=AS", "c=EU", "c=NA"]),
        (["x", ""], ["c=x"]),
        (["Market 10", "Decile 10"], ["c=Market 10"]),
        (pd.Categorical([1, 2, 40] * 4), ["c=1", "c=2", "c=40"]),
    ],
)
def test_category_variants_are_merged_unless_case_is_significant(cells, names):
    frame = pd.DataFrame({"c": cells * 4 if isinstance(cells, list) else cells})
    assert convert_table(frame).feature_names == names


@pytest.mark.parametrize("date", ["Mar-2{}", "March 3, 202{}", "Sept. 202{}", "3 janvier 202{}"])
def test_dates_with_month_names_are_excluded(date):
    table = convert_table(pd.DataFrame({"x": RNG.random(12), "c": [date.format(i % 2) for i in range(12)]}))
    assert table.excluded_columns == {"c": ColumnType.DATETIME}


def test_missing_marker_is_not_a_variant_of_a_category():
    table = convert_table(pd.DataFrame({"ion": ["Na", "K", "NA"] * 2}))
    assert_array_equal(table.features.ravel(), [1, 0, np.nan] * 2)


def test_variants_of_a_class_label_are_merged(write_file):
    table = read_table(write_file("x,class\n1.5,low\n2,low.\n3,High\n4,low\n5,high\n"), label="class")
    assert table.ground_truth.tolist() == [0, 0, 1, 0, 1]
    assert "'low', 'low.'" in table.notes[0]


def test_dataframe_and_its_csv_file_give_the_same_table(write_file):
    frame = pd.DataFrame(
        {
            "x": pd.array([1, None, 4, 9], "Int64"),
            "ok": [True, False, True, True],
            "when": pd.date_range("2024-01-01", periods=4),
            "kind": ["a", None, "b", "c"],
            "target": [0, 1, 0, 1],
        }
    ).iloc[[0, 1, 2, 3] * 2]
    from_frame = convert_table(frame)
    from_file = read_table(write_file(frame.to_csv(index=False)))
    assert_array_equal(from_frame.features[:2], [[1, 1, 1, 0, 0], [np.nan, 0, np.nan, np.nan, np.nan]])
    assert_array_equal(from_frame.features, from_file.features)
    assert (from_frame.notes, from_frame.feature_names) == (from_file.notes, from_file.feature_names)


def test_sparse_one_hot_encoding_equals_get_dummies(monkeypatch):
    frame = pd.DataFrame({"c": RNG.choice(list("abcdefghijkl"), 200), "x": RNG.random(200)})
    monkeypatch.setattr(schema_inference, "_MAX_DENSE_CELLS", 1000)
    expected = np.column_stack([pd.get_dummies(frame["c"]), frame["x"]])
    assert np.array_equal(convert_table(frame).features.toarray(), expected)


def test_array_is_used_whole_and_not_copied():
    array = np.column_stack([np.arange(30), np.ones(30), RNG.random(30)]).astype(np.float32)
    table = convert_table(array)
    assert table.features is array
    assert table.feature_names == ["x0", "x1", "x2"]


@pytest.mark.parametrize("matrix_type", [np.array, sparse.coo_matrix])
def test_matrix_columns_take_roles_by_index(matrix_type):
    matrix = matrix_type([[5, 0, 7, 1], [6, 2, 8, 0], [9, 0, 9, 0]])
    table = convert_table(matrix, ColumnRoles(ignore=[0], categorical=[1], describe=["x3"]))
    assert sparse.issparse(table.features) == sparse.issparse(matrix)
    assert sparse.csr_array(table.features).toarray().tolist() == [[0, 7], [1, 8], [0, 9]]
    assert table.described_columns["x3"].tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([[1, 2], [np.nan, -np.inf]], "row 1, column 1 is -inf"),
        (sparse.csr_array([[0, 2], [np.inf, 0]]), "row 1, column 0 is inf"),
        ([["a", 1], ["b", 2]], "real numbers"),
        (np.full((3, 2), np.nan), "every value is missing"),
        ([[1, 2], [3]], "same length"),
        ([1, 2, 3], "rows and columns"),
        (pd.DataFrame({"x": [["a"], ["b"]]}), "lists"),
    ],
)
def test_non_tabular_or_non_finite_data_raises(data, message):
    with pytest.raises(InputError, match=message):
        convert_table(data)


def test_sampled_statistics_do_not_miss_one_missing_or_fractional_cell():
    n_rows = 100_001
    frame = pd.DataFrame(
        {"plain": RNG.random(n_rows), "missing": np.arange(n_rows) / 2, "count": np.arange(n_rows) + 0.0}
    )
    frame.loc[0, ["missing", "count"]] = np.nan, 0.5
    table = convert_table(frame)
    assert_array_equal(table.features[0, 1:], [np.nan, 0.5])
    assert table.encoder.medians["plain"] == pytest.approx(0.5, abs=0.02)
    assert table.notes == ["Found 1 missing value: 'missing'."]
