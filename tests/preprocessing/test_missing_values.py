"""Missing cells as NaN, declared missing values, and the detection of non-response codes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from ensemble_cli.datasets.in_memory import convert_dataset
from ensemble_cli.errors import InputError
from ensemble_cli.numerics.rows import to_dense
from ensemble_cli.preprocessing import schema_inference
from ensemble_cli.preprocessing.new_rows import convert_new_rows, read_new_rows
from ensemble_cli.preprocessing.table import convert_table, read_table
from ensemble_cli.preprocessing.type_options import TypeOptions
from tests.preprocessing.test_new_rows import restore_encoder

NAN = np.nan


def convert_with_options(data, **arguments):
    return convert_table(data, type_options=TypeOptions.from_arguments(**arguments))


def insert_codes(values, codes, fraction=0.04):
    """Return `values` with `codes` in random cells, and with NaN in the same cells."""
    rng = np.random.default_rng(1)
    is_coded = rng.random(values.shape) < fraction
    return np.where(is_coded, rng.choice(codes, values.shape), values), np.where(is_coded, NAN, values)


def make_answers(lowest, highest, shape=(300, 6)):
    return np.random.default_rng(0).integers(lowest, highest + 1, shape).astype(float)


@pytest.mark.parametrize(
    "data",
    [
        [[1.5, NAN], [2, 3]],
        np.ma.masked_equal([[1.5, 7], [2, 3]], 7),
        sparse.csr_array([[1.5, NAN], [2, 3]]),
    ],
)
def test_nan_and_masked_cells_of_a_matrix_are_missing(data):
    table = convert_table(data)
    assert_array_equal(to_dense(table.features), [[1.5, NAN], [2, 3]])
    assert table.treatment["x1"].endswith(", 1 missing")


def test_blank_checkbox_is_zero_unless_the_row_has_no_value():
    frame = pd.DataFrame({"owns": ["x", None, None, "x"], "age": [31.5, 40, None, 22]})
    table = convert_table(frame)
    assert_array_equal(table.features, [[1, 31.5], [0, 40], [NAN, NAN], [1, 22]])
    assert table.treatment["owns"].startswith("binary")
    assert convert_table(frame[["owns"]]).features.ravel().tolist() == [1, 0, 0, 1]


def test_sparse_indicators_store_nan_and_are_filled_with_zeros(monkeypatch):
    monkeypatch.setattr(schema_inference, "_MAX_DENSE_CELLS", 10)
    table = convert_table(pd.DataFrame({"c": [*"abcdef", None] * 2}))
    assert_array_equal(table.features.toarray()[5:7], [[0, 0, 0, 0, 0, 1], [NAN] * 6])
    assert table.encoder.fill_missing(table.features).nnz == 12


def test_dataset_keeps_codes_and_unordered_categories_and_is_filled():
    coded, _ = insert_codes(make_answers(1, 5), [99])
    frame = pd.DataFrame(coded).assign(size=["low", "medium", "high", None] * 75, x=[1.5, 2, 9, None] * 75)
    dataset = convert_dataset("survey", frame, np.arange(300) % 2)
    assert_array_equal(dataset.features[:, :6], coded)
    assert dataset.features[:4, 6:].tolist() == [[0, 1, 0, 1.5], [0, 0, 1, 2], [1, 0, 0, 9], [0, 0, 0, 2]]
    with pytest.raises(InputError, match="'x1' has missing values"):
        convert_dataset("array", np.array([[1, NAN], [2, 3]]), [0, 1])


def test_declared_values_are_missing_before_types_are_inferred_and_in_new_rows(write_file):
    text = (
        "id,x,y,zip,kind,class\n9,1.5,0,0150,a,9\n2,Refused,4,9,b,1\n5,9.0,6,0184,refused,9\n7,0,9,0150,a,1\n"
    )
    options = {"missing_values": ["9", "refused", "y=0"], "categorical": ["zip"], "label": "class"}
    table = read_table(write_file(text), **options)
    assert table.feature_names == ["x", "y", "zip=0184", "kind=b"]
    expected = [[1.5, NAN, 0, 0], [NAN, 4, NAN, 1], [NAN, 6, 1, NAN], [0, NAN, 0, 0]]
    assert_array_equal(table.features, expected)
    assert (table.ids["id"].tolist(), table.class_names) == (["9", "2", "5", "7"], ["9", "1"])
    new_rows = read_new_rows(write_file(text), restore_encoder(table))
    assert_array_equal(new_rows.features, expected)
    assert not new_rows.has_unseen_category.any()


@pytest.mark.parametrize("convert", [np.float32, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize(
    ("missing_values", "expected"),
    [
        (-0.1, [[NAN, 0], [2, NAN], [0, 3], [4, 5]]),
        ({1: [0, 3]}, [[-0.1, NAN], [2, -0.1], [0, NAN], [4, 5]]),
    ],
)
def test_declared_values_apply_to_all_columns_or_one_without_modifying_the_input(
    convert, missing_values, expected
):
    data = convert([[-0.1, 0], [2, -0.1], [0, 3], [4, 5]])
    table = convert_with_options(data, missing_values=missing_values)
    np.testing.assert_allclose(to_dense(table.features), expected, rtol=1e-6)
    assert not np.isnan(to_dense(data)).any()


def test_missing_value_of_an_unknown_column_raises():
    with pytest.raises(InputError, match=r"no column 'agee'\. Did you mean 'age'"):
        convert_with_options(pd.DataFrame({"age": [1.5, 2, 7]}), missing_values=["agee=0"])


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (make_answers(1, 5), [8, 9]),
        (make_answers(1, 4), [7, 8, 9]),
        (make_answers(1, 2), [99]),
        (make_answers(0, 10), [66, 77, 88, 99]),
        (make_answers(1, 7), [-1, -8, -9]),
        (make_answers(5, 10), [9999]),
        (make_answers(-40, 40), [-999]),
        (make_answers(0, 3000) / 100, [-9999]),
    ],
)
def test_conventional_codes_outside_the_scale_of_several_columns_are_missing(values, codes):
    coded, expected = insert_codes(values, codes, 0.08)
    table = convert_table(coded)
    assert_array_equal(table.features, expected)
    assert f"({', '.join(map(str, sorted(codes)))})" in str(table.notes[0])
    assert "`detect_missing_codes=False`" in str(table.notes[0])
    assert_array_equal(convert_table(coded[::-1, ::-1]).features, expected[::-1, ::-1])
    assert_array_equal(convert_new_rows(coded[:40], restore_encoder(table)).features, expected[:40])
    assert_array_equal(convert_with_options(coded, detect_missing_codes=False).features, coded)


def test_codes_are_data_in_the_columns_of_another_scale():
    coded, expected = insert_codes(make_answers(1, 5), [9, 99], 0.1)
    for values in coded, expected:
        values[values[:, 0] == 3, 0] = 2  # a level that nobody chose
    fees = np.resize([9, 14, 19, 99], (300, 1))
    others = np.hstack([make_answers(0, 10, (300, 3)), make_answers(70, 99, (300, 1)), fees])
    assert_array_equal(convert_table(np.hstack([coded, others])).features, np.hstack([expected, others]))


def make_rating_clusters():
    """Make ratings of two clusters, around 2 and 8, without any from 4 to 6."""
    return make_answers(1, 3) + 6 * (np.arange(300) % 5 == 0)[:, None]


@pytest.mark.parametrize(
    "values",
    [
        np.hstack([insert_codes(make_answers(1, 5, (300, 2)), [99])[0], make_answers(1, 5)]),
        insert_codes(make_answers(1, 5), [50])[0],
        np.array([9.0, 14, 19, 99])[make_answers(0, 3).astype(int)],
        2 ** make_answers(0, 3),
        make_answers(0, 10, (15, 200)),
        make_rating_clusters(),
        np.hstack([insert_codes(make_answers(1, 3), [8], 0.3)[0], make_answers(0, 10)]),
        np.random.default_rng(0).negative_binomial(0.5, 0.4, (60, 2000)).astype(float),
    ],
    ids=[
        "two columns",
        "unconventional",
        "price tiers",
        "powers",
        "ratings",
        "rating clusters",
        "frequent 8",
        "counts",
    ],
)
def test_values_are_data_without_strong_evidence(values):
    assert_array_equal(convert_table(values).features, values)


@pytest.mark.parametrize(
    ("name", "mean", "is_noted"),
    [
        ("pspwght", 1, True),
        ("weight", 1, True),
        ("WTMEC2YR", 30_000, True),
        ("weight", 70, False),
        ("birth_weight", 1, False),
        ("ratio", 1, False),
    ],
)
def test_sampling_weights_get_a_note_that_advises_ignore(name, mean, is_noted):
    table = convert_table(pd.DataFrame({name: mean * np.array([0.45, 1.25, 0.8, 1.5])}))
    assert [f"`ignore=['{name}']`" in str(note) for note in table.notes] == [True] * is_noted
