"""Rows that are not data are rejected by their lines, and rows that only resemble them are read."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from ensemble_cli.errors import InputError
from ensemble_cli.io.formats.delimited.summary_rows import find_summary_rows
from ensemble_cli.preprocessing.new_rows import read_new_rows
from ensemble_cli.preprocessing.table import read_table

VALUES = np.random.default_rng(0).normal([20, 50, 3], [6, 9, 1], size=(30, 3)).round(2)
COUNTRIES = [f"{first}{second}ia" for first in ("Al", "Bor", "Cam", "Dal", "Er") for second in "bdgknt"]
HEADER = "store,a,b,c"
ANSWERS = ["Agree", "Neutral", "Disagree"]


def format_row(label, values, template="{:.10g}"):
    return ",".join([label, *map(template.format, values)])


ROWS = [format_row(f"S{index}", row) for index, row in enumerate(VALUES)]
NAMED_ROWS = list(map(format_row, COUNTRIES, VALUES, strict=True))
ANSWER_ROWS = [f"R_{index},{ANSWERS[index % 3]},{ANSWERS[index // 10]}" for index in range(30)]
TOTAL = format_row("Insgesamt", VALUES.sum(axis=0))


def add_subtotals(sizes, statistic=np.sum, *, above=False):
    rows = []
    for indices in np.split(np.arange(30), np.cumsum(sizes)):
        group, subtotal = (
            [ROWS[index] for index in indices],
            format_row("", statistic(VALUES[indices], axis=0)),
        )
        rows += [subtotal, *group] if above else [*group, subtotal]
    return rows


def describe_columns():
    return pd.DataFrame(VALUES).describe().to_csv(header=False).splitlines()


# Each has the lines of a file, and the numbers of those that are not data.
NON_DATA_FILES = {
    "units": ([HEADER, ",kg,,cm", *ROWS], "2"),
    "one unit": ([HEADER, ",kg,,", *ROWS], "2"),
    "questions": ([HEADER, "Store,How many?,How much?,Why?", "{id},{q1},{q2},{q3}", *ROWS], "2,3"),
    "question on two lines": ([HEADER, 'Store,"How\nmany?",How much?,Why?', *ROWS], "2,3"),
    "questions above answers": (
        ["ResponseId,Q1,Q2", "Response ID,Is it so?,Is it not?", "{id},{q1},{q2}", *ANSWER_ROWS],
        "2,3",
    ),
    "years": ([HEADER, ",2020,2020,2019", *ROWS], "2"),
    "doses": (["store,drug,drug,drug", ",0,10,500", *ROWS], "2"),
    "column numbers": ([HEADER, ",(1),(2),(3)", *ROWS], "2"),
    "repeated header": ([HEADER, *ROWS[:9], HEADER, *ROWS[9:]], "11"),
    "repeated header above answers": (["id,Q1,Q2", *ANSWER_ROWS[:9], "id,Q1,Q2", *ANSWER_ROWS[9:]], "11"),
    "footnote": ([HEADER, *NAMED_ROWS, "Source: census,,,"], "32"),
    "footnotes after an empty line": ([HEADER, *NAMED_ROWS, ",,,", "Notes,,,", "Provisional,,,"], "33,34"),
    "footnote in two cells": ([HEADER, *ROWS, "Source,census,,"], "32"),
    "footnote in a numeric column": ([HEADER, *ROWS, ",see text,,"], "32"),
    "footnotes without separators": ([HEADER, *ROWS, "Source: census", "", "Page 1"], "32,34"),
    "section heading": ([HEADER, *ROWS[:9], "South,,,", *ROWS[9:]], "11"),
    "total": ([HEADER, *NAMED_ROWS, TOTAL], "32"),
    "total first": ([HEADER, TOTAL, *NAMED_ROWS], "2"),
    "total among the rows": ([HEADER, *NAMED_ROWS[:12], TOTAL, *NAMED_ROWS[12:]], "14"),
    "total of unrounded values": ([HEADER, *ROWS, format_row("All", VALUES.sum(axis=0) + 0.02)], "32"),
    "total of one column": ([HEADER, *ROWS, f",{VALUES[:, 0].sum():.2f},,"], "32"),
    "total with rates": ([HEADER, *ROWS, format_row("All", [VALUES[:, 0].sum(), 48.1, 3.3])], "32"),
    "total and footnote": ([HEADER, *ROWS, TOTAL, "Source: census,,,"], "32,33"),
    "total of prices": (
        [HEADER, *(format_row("x", row, "${:.2f}") for row in [*VALUES, VALUES.sum(axis=0)])],
        "32",
    ),
    "rounded mean": ([HEADER, *ROWS, format_row("Moyenne", VALUES.mean(axis=0), "{:.2f}")], "32"),
    "median": ([HEADER, *ROWS, format_row("Mediana", np.median(VALUES, axis=0))], "32"),
    "extremes": (
        [HEADER, *ROWS, format_row("lo", VALUES.min(axis=0)), format_row("hi", VALUES.max(axis=0))],
        "32,33",
    ),
    "mean and an unknown statistic": (
        [HEADER, *ROWS, format_row("Mean", VALUES.mean(axis=0)), "Skewness,0.21,-0.4,0.13"],
        "32,33",
    ),
    "describe": ([HEADER, *ROWS, *describe_columns()], "32-39"),
    "subtotals": ([HEADER, *add_subtotals([10, 10])], "12,23,34"),
    "subtotals and total": ([HEADER, *add_subtotals([10, 10]), TOTAL], "12,23,34,35"),
    "subtotals above their groups": ([HEADER, *add_subtotals([10, 10], above=True), TOTAL], "2,13,24,35"),
    "subtotal of one row": ([HEADER, *add_subtotals([10, 1])], "12,14,34"),
    "group means": ([HEADER, *add_subtotals([10, 10], np.mean)], "12,23,34"),
}
# Each has only rows of data below its header.
DATA_FILES = {
    "category average": [
        HEADER,
        *(f"{'low' if i % 2 else 'high'},{i}.5,3,{i % 4}" for i in range(20)),
        "average,2,3,1",
    ],
    "id Sum": [HEADER, *ROWS, "Sum,21.5,48.25,2.5"],
    "outlier first": [HEADER, "Whale,150000,6800,900", *NAMED_ROWS],
    "origin first": [HEADER, "Origin,0,0,0", *NAMED_ROWS],
    "last id without values": [HEADER, *ROWS, "S30,,,"],
    "last name without values": [HEADER, *NAMED_ROWS, "Zimbabwe,,,"],
    "inner name without values": [HEADER, *NAMED_ROWS[:9], "New Zealand,,,", *NAMED_ROWS[9:]],
    "last name with one value": [HEADER, *NAMED_ROWS, "New Zealand,21.5,,"],
    "last row repeats one": [HEADER, *ROWS, format_row("S30", VALUES[7])],
    "every row twice": [HEADER, *np.repeat(ROWS, 2)],
    "rare answer first": ["ResponseId,Q1,Q2", "R_99,Unsure,Agree", *ANSWER_ROWS],
}


@pytest.mark.parametrize("name", NON_DATA_FILES)
def test_error_names_the_lines_and_skipping_them_leaves_the_data(write_file, name):
    lines, skip_lines = NON_DATA_FILES[name]
    file = write_file("\n".join(lines))
    with pytest.raises(InputError, match=f"`skip_lines='{skip_lines}'`"):
        read_table(file)
    features = read_table(file, skip_lines=skip_lines).features
    assert len(features) == 30
    assert "answers" in name or np.array_equal(features, VALUES)


@pytest.mark.parametrize("name", DATA_FILES)
def test_rows_that_resemble_notes_or_totals_are_data(write_file, name):
    file = write_file("\n".join(DATA_FILES[name]))
    table = read_table(file)
    assert len(table.features) == len(DATA_FILES[name]) - 1
    assert_array_equal(read_new_rows(file, table.encoder).features, table.features)


@pytest.mark.parametrize("name", ["total", "years", "footnote", "subtotals"])
def test_keep_lines_reads_a_rejected_row_as_data(write_file, name):
    lines, keep_lines = NON_DATA_FILES[name]
    file = write_file("\n".join(lines))
    with pytest.raises(InputError, match=f"`keep_lines='{keep_lines}'`"):
        read_table(file)
    table = read_table(file, keep_lines=keep_lines)
    assert len(read_new_rows(file, table.encoder, keep_lines=keep_lines).features) == len(lines) - 1


def test_advice_includes_the_lines_that_are_skipped_already(write_file):
    with pytest.raises(InputError, match=r"line 33 .*`skip_lines='2,33'`"):
        read_table(write_file("\n".join([HEADER, ",kg,,cm", *ROWS, TOTAL])), skip_lines="2")


def test_skipped_lines_do_not_determine_the_separator(write_file):
    file = write_file("\n".join([*["setting;1;2"] * 100, HEADER, *ROWS]))
    table = read_table(file, skip_lines="1-100,130-999")
    assert np.array_equal(table.features, VALUES[:28])
    assert table.notes[0] == "Skipped lines 1-100,130-999, as requested."


@pytest.mark.parametrize("skip_lines", ["0", "3-2", "a", "2,", "", "32"])
def test_invalid_skip_lines_raises(write_file, skip_lines):
    with pytest.raises(InputError, match="`skip_lines` must be"):
        read_table(write_file("\n".join([HEADER, *ROWS])), skip_lines=skip_lines)


def test_column_of_totals_is_excluded_by_name_before_transposing(write_file):
    rows = [line.split(",") for line in [HEADER, *ROWS, TOTAL]]
    file = write_file("\n".join(map(",".join, zip(*rows, strict=True))))
    with pytest.raises(InputError, match=r"column 32 .*`ignore=\['Insgesamt'\]`"):
        read_table(file, transpose=True)
    assert np.array_equal(read_table(file, transpose=True, ignore=["Insgesamt"]).features, VALUES)


@pytest.mark.parametrize(
    ("header", "note"), [(",,,", ",,mean,19.3"), (",,Notes,", ",,checked,"), (",", ",ask Ann")]
)
def test_notes_beside_the_table_are_not_features(write_file, header, note):
    padding = "," * header.count(",")
    lines = [
        HEADER + header,
        *(row + (note if index in (1, 2) else padding) for index, row in enumerate(ROWS)),
    ]
    assert np.array_equal(read_table(write_file("\n".join(lines))).features, VALUES)


def test_filled_columns_beyond_an_empty_one_are_features(write_file):
    lines = ["a,,b,c", *(f"{a},,{b},{c}" for a, b, c in VALUES)]
    assert np.array_equal(read_table(write_file("\n".join(lines))).features, VALUES)


def test_total_of_a_long_table_is_found():
    values = np.random.default_rng(0).integers(1, 100, size=(20_000, 2)).astype(float)
    assert find_summary_rows(np.vstack([values, values.sum(axis=0)]), lambda _: "") == [20_000]


def test_duplicate_rows_that_match_one_statistic_are_data():
    # The first ten rows are (0, 1), and the standard error of the second column is 1.1.
    codes = np.repeat(np.arange(150.0), 10)
    assert find_summary_rows(np.column_stack([codes, (codes + 1) % 150]), lambda _: "") == []


GENERATORS = {
    "rounded": lambda rng, shape: rng.normal(20, 5, shape).round(rng.integers(3)),
    "centred": lambda rng, shape: rng.normal(size=shape).round(2),
    "skewed": lambda rng, shape: rng.lognormal(3, 2, shape).round(),
    "scale": lambda rng, shape: rng.integers(1, 6, shape).astype(float),
    "sparse counts": lambda rng, shape: rng.poisson(0.1, shape).astype(float),
    "thousands": lambda rng, shape: rng.integers(1, 30, shape) * 1000.0,
    "means of three answers": lambda rng, shape: rng.integers(3, 30, shape) / 3,
    "days in weeks": lambda rng, shape: np.arange(np.prod(shape)).reshape(shape) / 7,
    "sorted": lambda rng, shape: np.sort(rng.normal(20, 5, shape), axis=0).round(2),
    "random walk": lambda rng, shape: rng.normal(size=shape).cumsum(axis=0).round(2),
    "linear": lambda rng, shape: np.outer(np.arange(shape[0]), rng.integers(1, 9, shape[1])) / 2,
}


@pytest.mark.parametrize("name", GENERATORS)
def test_random_tables_have_no_summary_rows(name):
    rng = np.random.default_rng(0)
    for shape in (8, 3), (30, 1), (30, 2), (60, 8), (300, 1), (300, 3):
        assert find_summary_rows(GENERATORS[name](rng, shape), lambda _: "") == []
