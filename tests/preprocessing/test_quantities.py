"""Measurements that are written as text: amounts, numbers with a unit, durations and vectors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from ensemble_cli.errors import InputError
from ensemble_cli.preprocessing.column_types import ColumnType
from ensemble_cli.preprocessing.encoder_schema import deserialize_encoder, serialize_encoder
from ensemble_cli.preprocessing.new_rows import read_new_rows
from ensemble_cli.preprocessing.table import convert_table, read_table


@pytest.fixture
def write_column(write_file):
    """A function that writes `cells` as a column beside a numeric one, and returns the path."""

    def write_column(cells, name="x", separator=","):
        frame = pd.DataFrame({name: cells, "y": np.arange(len(cells)) % 3 + 0.5})
        return write_file(frame.to_csv(index=False, sep=separator))

    return write_column


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["R$ 1.000,50", "R$ 18,00", "-R$ 7,25"], [1000.5, 18, -7.25]),
        (["₹10,80,000", "₹9,75,000", "₹1,00,00,000"], [1_080_000, 975_000, 10_000_000]),
        (["CHF 1'200.50", "CHF 12.–", "CHF -3"], [1200.5, 12, -3]),
        (["1 200,50 zł", "12 zł", "3,5 zł"], [1200.5, 12, 3.5]),
        (["Rs. 1,200", "Rs. 50", "Rs. 7.5"], [1200, 50, 7.5]),
        ([" $ -   ", " $ 18.66 ", " $ (2.50)"], [0, 18.66, -2.5]),
        (["- €", "3,50 €", "12,- €"], [0, 3.5, 12]),
        (["10.5 kg", "18kg", "0"], [10.5, 18, 0]),
        (["-3 °C", "18.5 °C", "7 °C"], [-3, 18.5, 7]),
        (["1,200 sq ft", "850 sq ft", "975 sq ft"], [1200, 850, 975]),
        (["1 year", "12 years", "7 years"], [1, 12, 7]),
        (["$1.5M", "$20M", "$7M"], [1.5, 20, 7]),
        (["45m", "10m", "3m"], [45, 10, 3]),
        (["9:08", "26:53", "1:02:10.5"], [548, 1613, 3730.5]),
        (["01:49:17", "02:00:00", "00:59:01"], [6557, 7200, 3541]),
        (["45m", "1h 20m", "2 hours"], [2700, 4800, 7200]),
        (["PT1H20M", "PT45S", "P1DT1H"], [4800, 45, 90_000]),
        (["0 days 01:20:00", "2 days 00:00:01", "1 day, 1:00:00"], [4800, 172_801, 90_000]),
        (["..", "2", "\\N", "5", "n.a.", ":"], [np.nan, 2, np.nan, 5, np.nan, np.nan]),
    ],
)
def test_measurements_are_features_and_new_rows_are_parsed_alike(write_column, cells, expected):
    table = read_table(write_column(cells))
    assert_array_equal(table.features[:, 0], expected)
    encoder = deserialize_encoder(serialize_encoder(table.encoder))
    assert_array_equal(read_new_rows(write_column(cells[:1]), encoder).features[0, 0], expected[0])


def test_first_row_with_units_is_data(write_file):
    assert read_table(write_file("10 kg,1:49:17\n12 kg,1:38:17\n9 kg,1:20:00\n")).features.shape == (3, 2)


@pytest.mark.parametrize(("template", "other"), [("{} kg", "12 lb"), ("${}", "€12"), ("{}k", "950")])
def test_another_unit_raises_in_the_table_and_in_new_rows(write_column, template, other):
    cells = [template.format(index * 1.5) for index in range(20)]
    with pytest.raises(InputError, match=f"line 22, column 'x': '{other}' is not a number in"):
        read_table(write_column([*cells, other]))
    encoder = read_table(write_column(cells)).encoder
    with pytest.raises(InputError, match=f"line 3, column 'x': '{other}' is not a number in"):
        read_new_rows(write_column([cells[1], other]), deserialize_encoder(serialize_encoder(encoder)))
    assert read_new_rows(write_column(["1,200"]), encoder).features[0, 0] == 1200


@pytest.mark.parametrize(
    ("name", "template", "expected"),
    [
        ("x", "INV {}", ColumnType.ID),
        ("x", "S{}", ColumnType.ID),
        ("id", "{}A", ColumnType.ID),
        ("x", "{:02}:15", ColumnType.TIME_OF_DAY),
        ("start_time", "{}:15", ColumnType.TIME_OF_DAY),
        ("x", "7:{:02} pm", ColumnType.DATETIME),
        ("call duration", "{:02}:15", None),
    ],
)
def test_ids_and_times_of_day_are_not_measurements(write_column, name, template, expected):
    cells = [template.format(index * 7 % 23) for index in range(20)]
    assert read_table(write_column(cells, name)).excluded_columns.get(name) is expected


def test_times_of_day_are_durations_on_request(write_column):
    table = read_table(write_column(["10:14", "18:56", "16:41"]), feature=["x"])
    assert table.features[:, 0].tolist() == [614, 1136, 1001]


def test_few_values_with_different_units_are_categories(write_column):
    assert (
        len(read_table(write_column(["1st", "2nd", "4th", "5th"] * 5)).encoder.categories["x"].categories)
        == 4
    )


def test_timedelta_column_is_seconds():
    frame = pd.DataFrame({"x": pd.to_timedelta(["1min", None, "1h", "5s"])})
    assert_array_equal(convert_table(frame).features.ravel(), [60, np.nan, 3600, 5])


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize("template", ["[{}, {}]", "[ {}  {}]", "({}, {})", "{{{},{}}}"])
def test_vectors_as_text_are_expanded(write_column, template, separator):
    cells = [template.format(1.5, -2), "", template.format(2.5, 4e-05), template.format(9.0, 7)]
    table = read_table(write_column(cells, separator=separator))
    assert table.feature_names == ["x 0", "x 1", "y"]
    assert_array_equal(table.features[:, :2], [[1.5, -2], [np.nan, np.nan], [2.5, 4e-05], [9, 7]])
    for index in 0, 1:
        new_rows = read_new_rows(write_column([cells[index]]), table.encoder)
        assert_array_equal(new_rows.features[0, :2], table.features[index, :2])


def test_truncated_vector_raises_unless_its_column_is_ignored(write_column):
    file = write_column([*(f"[{index / 2}, 1.5, {index % 4}]" for index in range(20)), "[1.5, 2]"])
    with pytest.raises(InputError, match=r"line 22, column 'x 0': '\[1.5, 2\]'"):
        read_table(file)
    assert read_table(file, ignore=["x"]).feature_names == ["y"]
