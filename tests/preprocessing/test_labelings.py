"""Base clusterings from files and from data in memory."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from ensemble_cli.errors import InputError
from ensemble_cli.preprocessing.column_types import ColumnType
from ensemble_cli.preprocessing.labelings import convert_labelings, read_labelings

EXPECTED_CODES = [[0, 0, 0], [0, 1, 0], [1, 1, -1], [1, 0, 1], [0, 0, 1], [1, 1, 0]]
NUMERIC_ROWS = "5,-1,0\n5,2,0\n3,2,\n3,-1,1\n5,-1,1\n3,2,0\n"
TEXT_ROWS = "a,NA,x\na,EU,x\nb,EU,?\nb,NA,y\na,NA,y\nb,EU,x\n"


def factorize_labels(labelings):
    """Number the labels of each labeling by first occurrence, with -1 where missing."""
    return labelings.values.apply(lambda column: pd.factorize(column)[0]).to_numpy().tolist()


@pytest.mark.parametrize("header", ["", "km,ward,cluster_id\n"])
@pytest.mark.parametrize("rows", [NUMERIC_ROWS, NUMERIC_ROWS.replace(",\n", ",NA\n"), TEXT_ROWS])
def test_labels_are_read_with_or_without_a_header(write_file, header, rows):
    assert factorize_labels(read_labelings(write_file(header + rows))) == EXPECTED_CODES


def test_pandas_index_becomes_the_ids(write_file):
    labelings = read_labelings(write_file(pd.DataFrame(EXPECTED_CODES).replace(-1, None).to_csv()))
    assert factorize_labels(labelings) == EXPECTED_CODES
    assert labelings.ids.iloc[:, 0].tolist() == list("012345")


@pytest.mark.parametrize("first_row", ["a,,", ",NA,", ",EU,x", "a,?,?"])
def test_first_row_with_missing_labels_is_data(write_file, first_row):
    assert len(read_labelings(write_file(f"{first_row}\n{TEXT_ROWS}")).values) == 7


def test_row_without_any_label_keeps_its_index(write_file):
    assert factorize_labels(read_labelings(write_file(NUMERIC_ROWS + ",,\n" + NUMERIC_ROWS))) == [
        *EXPECTED_CODES,
        [-1] * 3,
        *EXPECTED_CODES,
    ]


@pytest.mark.parametrize("text", ["0,1,2\n0,0,2\n1,1,0\n1,0,2\n", "c,Z,q\n" + TEXT_ROWS.replace("NA", "N")])
def test_ambiguous_first_row_requires_the_header_option(write_file, text):
    with pytest.raises(InputError, match="`header=True` or `header=False`"):
        read_labelings(write_file(text))
    assert len(read_labelings(write_file(text), header=False).values) == text.count("\n")
    assert len(read_labelings(write_file(text), header=True).values) == text.count("\n") - 1


def test_ground_truth_of_a_mat_file_is_not_a_labeling(tmp_path):
    savemat(tmp_path / "pool.mat", {"members": [[1, 1], [1, 2], [2, 2]], "gt": [[1], [1], [2]]})
    assert factorize_labels(read_labelings(tmp_path / "pool.mat")) == [[0, 0], [0, 1], [1, 1]]
    assert read_labelings(tmp_path / "pool.mat").ground_truth.tolist() == [0, 0, 1]


def test_transpose_reads_one_labeling_per_row(write_file):
    file = write_file("km,1,1,2,2\nward,1,2,2,1\n")
    assert factorize_labels(read_labelings(file, transpose=True)) == [[0, 0], [0, 1], [1, 1], [1, 0]]


@pytest.mark.parametrize("cell", ["1.5", "inf"])
def test_feature_table_raises(write_file, cell):
    with pytest.raises(InputError, match="ensemble cluster"):
        read_labelings(write_file(f"a,b\n{cell},2\n0,1\n"))


@pytest.mark.parametrize(
    ("labels", "n_missing"),
    [
        ([0, -1, 1, 0], 1),
        ([1, -1, 2, 1], 1),
        ([1, -1, 1, -1], 0),
        ([-2, -1, 0, 0], 0),
        (["a", -1, "a", 0], 0),
    ],
)
def test_minus_one_is_noise_only_if_other_labels_start_at_zero_or_one(write_file, labels, n_missing):
    frame = pd.DataFrame({"first": [0, 0, 1, 1], "second": labels})
    for labelings in convert_labelings(frame), read_labelings(write_file(frame.to_csv(index=False))):
        assert labelings.values["second"].isna().sum() == n_missing


def test_measurements_are_excluded(write_file):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"res": np.arange(2000) % 4, "genes": rng.integers(500, 1200, 2000)})
    frame = frame.assign(fine=np.arange(2000) // 2, mito=rng.random(2000))
    for labelings in convert_labelings(frame), read_labelings(write_file(frame.to_csv(index=False))):
        assert (labelings.names, list(labelings.excluded_columns)) == (["res", "fine"], ["genes", "mito"])


def test_id_columns_accumulate_and_ignored_columns_are_dropped(write_file):
    file = write_file("site,visit,batch,km\n01,1,a,0\n01,2,a,0\n02,1,b,1\n02,2,b,1\n")
    labelings = read_labelings(file, ids=["site", "visit"], ignore=["batch"])
    assert (labelings.names, labelings.ids.to_numpy()[0].tolist()) == (["km"], ["01", "1"])


def test_labels_beyond_float_precision_stay_distinct(write_file):
    labelings = read_labelings(write_file("a,b\n" + f"0,{2**60}\n0,{2**60 + 1}\n" * 2))
    assert factorize_labels(labelings) == [[0, 0], [0, 1]] * 2


@pytest.mark.parametrize(
    "convert", [list, np.array, pd.DataFrame, lambda runs: [run.tolist() for run in runs]]
)
def test_transposed_labelings_raise(convert):
    runs = list(np.random.default_rng(0).integers(0, 6, (5, 300)))
    with pytest.raises(InputError, match="column_stack"):
        convert_labelings(convert(runs))
    assert convert_labelings(np.column_stack(runs)).values.shape == (300, 5)


def test_more_labelings_than_samples_are_accepted():
    pool = np.random.default_rng(0).integers(1, 5, (50, 100))
    for data in pool, pool.tolist(), pd.DataFrame(pool[:10]):
        assert convert_labelings(data).values.shape[1] == 100


def test_nested_lists_may_mix_label_types_and_none():
    labelings = convert_labelings([["a", 1], ["a", 1], ["b", None], ["b", 2]])
    assert factorize_labels(labelings) == [[0, 0], [0, 0], [1, -1], [1, 1]]


def test_transposed_file_or_short_lists_raise(write_file):
    file = write_file("0,0,1,1,2,2,2\n0,0,2,2,1,1,1\n0,0,1,1,1,2,2\n")
    with pytest.raises(InputError, match=r"3 labelings of 7.*`transpose=True`"):
        read_labelings(file)
    assert read_labelings(file, transpose=True).values.shape == (7, 3)
    with pytest.raises(InputError, match="column_stack"):
        convert_labelings([[0, 0, 1, 1, 2, 2], [0, 0, 0, 1, 1, 1]])


def test_constant_text_is_excluded_but_a_single_numeric_cluster_is_kept(write_file):
    frame = pd.DataFrame({"km": np.arange(12) % 3, "dbscan": 0, "Remarks": "checked"})
    for labelings in convert_labelings(frame), read_labelings(write_file(frame.to_csv(index=False))):
        assert (labelings.names, labelings.excluded_columns) == (
            ["km", "dbscan"],
            {"Remarks": ColumnType.CONSTANT},
        )


def test_minus_one_is_noise_in_a_categorical_column():
    labelings = convert_labelings(pd.DataFrame({"a": pd.Categorical([0, -1, 1, 0])}))
    assert factorize_labels(labelings) == [[0], [-1], [1], [0]]


def test_list_as_a_label_raises():
    with pytest.raises(InputError, match="contains lists"):
        convert_labelings([[[1], 0], [[1, 2], 1], [[1], 0]])
