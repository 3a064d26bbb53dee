"""Ordinal columns as ranks, and the overrides of feature types."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from ensemble_cli.errors import InputError
from ensemble_cli.preprocessing.feature_types import FeatureType
from ensemble_cli.preprocessing.new_rows import convert_new_rows
from ensemble_cli.preprocessing.table import ColumnRoles, convert_table, read_table
from tests.preprocessing.test_missing_values import convert_with_options
from tests.preprocessing.test_new_rows import restore_encoder

AGREEMENT = ["Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree", "Strongly agree"]
SIZES = pd.DataFrame({"size": ["M", "S", "XL", "s"] * 2, "x": [1.5, 2, -7, 4] * 2, "n": [0, 3, 50, 9] * 2})


def make_ranks(n_levels, n_columns=4):
    return np.random.default_rng(0).integers(1, n_levels + 1, (60, n_columns))


def convert_to_words(ranks, levels):
    return pd.DataFrame(np.array(levels, object)[ranks - 1])


@pytest.mark.parametrize(
    "levels",
    [
        AGREEMENT,
        ["STRONGLY_DISAGREE", "disagree", "Agree.", "strongly-agree"],
        ["Very dissatisfied", "Somewhat dissatisfied", "Neutral", "Somewhat satisfied", "Very satisfied"],
        ["Not at all likely", "Slightly likely", "Moderately likely", "Very likely", "Extremely likely"],
        ["Never", "Rarely", "Sometimes", "Often", "Always"],
        ["Poor", "Fair", "Good", "Very good", "Excellent"],
        ["None", "Low", "High"],
        ["1 Extremely well", "2. Quite well", "(3) Not too well", "4 - Not well at all"],
        ["1 Not at all", *map(str, range(2, 11)), "11 Completely"],
    ],
    ids=lambda levels: levels[0],
)
def test_words_and_numbers_give_the_same_features_and_types(levels):
    ranks = make_ranks(len(levels))
    table = convert_table(convert_to_words(ranks, levels))
    assert_array_equal(table.features, ranks)
    assert table.schema.types.tolist() == [FeatureType.ORDINAL] * 4
    assert table.treatment["0"].startswith("ordinal, from 1 for")


@pytest.mark.parametrize("absent_ranks", [[1], [3], [2, 4], [1, 2, 3]])
def test_ranks_do_not_depend_on_the_levels_that_one_column_lacks(absent_ranks):
    ranks = make_ranks(5)
    ranks[np.isin(ranks[:, 0], absent_ranks), 0] = 5
    assert_array_equal(convert_table(convert_to_words(ranks, AGREEMENT)).features, ranks)


def test_scales_with_and_without_a_midpoint_keep_their_own_ranks():
    forced_choice = convert_to_words(make_ranks(4), AGREEMENT[:2] + AGREEMENT[3:]).add_prefix("f")
    table = convert_table(pd.concat([forced_choice, convert_to_words(make_ranks(5), AGREEMENT)], axis=1))
    assert_array_equal(table.features, np.hstack([make_ranks(4), make_ranks(5)]))


@pytest.mark.parametrize(
    "levels",
    [
        [*AGREEMENT, "Don’t know"],
        ["1 None", "2 Few", "3 Some", "4 Many", "5 All", "9 Don't know / refused"],
        ["1", "2", "3", "4", "5", "Prefer not to say"],
    ],
)
def test_non_response_beside_a_scale_is_missing_and_noted(levels):
    ranks = make_ranks(6)
    table = convert_table(convert_to_words(ranks, levels))
    assert_array_equal(table.features, np.where(ranks == 6, np.nan, ranks))
    assert any(levels[-1] in str(note) for note in table.notes)


@pytest.mark.parametrize(
    "levels",
    [
        ["Good", "Premium", "Fair"],
        ["Good", "Bad"],
        ["1 year", "2 weeks", "3 months"],
        ["1 Elm Street", "12 Oak Lane", "40 Mill Road"],
        ["1 Elm Street", "1 Oak Lane", "2 Mill Road"],
    ],
)
def test_other_text_stays_categorical(levels):
    assert convert_table(convert_to_words(make_ranks(len(levels)), levels)).is_indicator.all()


def test_categorical_overrides_an_inferred_order():
    table = convert_table(convert_to_words(make_ranks(5, 1), AGREEMENT), ColumnRoles(categorical=[0]))
    assert table.schema.types.tolist() == [FeatureType.NOMINAL] * 5


def test_ordered_categorical_has_the_ranks_of_its_categories_also_in_parquet(tmp_path):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame(
        {"size": pd.Categorical(["M", "S", "XL", None], ["S", "M", "L", "XL"], ordered=True)}
    )
    frame.to_parquet(path := tmp_path / "t.parquet")
    arrow_frame = pd.read_parquet(path, dtype_backend="pyarrow")
    for table in convert_table(frame), read_table(path), convert_table(arrow_frame):
        assert_array_equal(table.features.ravel(), [2, 1, 4, np.nan])


@pytest.mark.parametrize("ordinal", [["size=S, M, L, XL"], {"SIZE": ["S", "M", "L", "XL"]}, {0: "S,M,L,XL"}])
def test_declared_levels_give_the_ranks_of_fitted_and_new_rows(ordinal):
    table = convert_with_options(SIZES, ordinal=ordinal)
    assert table.features[:4, 0].tolist() == [2, 1, 4, 1]
    rows = convert_new_rows(SIZES[:3].assign(size=["L", "XXL", None]), restore_encoder(table))
    assert_array_equal(rows.features[:, 0], [3, np.nan, np.nan])
    assert rows.has_unseen_category.tolist() == [False, True, False]


def test_declared_levels_may_be_numbers_or_contain_commas(write_file):
    path = write_file('dose,answer\n0.50,"yes, a lot"\n10,no\n2,"yes, a bit"\n')
    table = read_table(path, ordinal=["dose=10,2,0.50", 'answer=no,"yes, a bit","yes, a lot"'])
    assert table.features.tolist() == [[3, 3], [1, 1], [2, 2]]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, ["continuous", "continuous"]),
        ({"ordinal": ["n"]}, ["continuous", "ordinal"]),
        ({"feature_types": "ordinal"}, ["ordinal", "ordinal"]),
        ({"feature_types": ["n=count", "ordinal"]}, ["ordinal", "count"]),
        ({"feature_types": {2: "count"}}, ["continuous", "count"]),
    ],
)
def test_feature_types_override_those_of_numeric_columns(arguments, expected):
    table = convert_with_options(SIZES, **arguments)
    assert list(table.treatment.values()) == ["nominal, 3 categories", *expected]
    assert [FeatureType(each).name.lower() for each in table.schema.types] == ["nominal"] * 3 + expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ordinal": ["size"]}, "order of the levels of column 'size' is unknown"),
        ({"ordinal": ["size=S,M"]}, "line 4, column 'size': 'XL' is not among the levels"),
        ({"ordinal": ["size=S,M,S"]}, "distinct levels"),
        ({"ordinal": ["n"], "ignore": ["n"]}, "Choose one"),
        ({"feature_types": ["size=count"]}, "has categories"),
        ({"feature_types": ["count"]}, "negative values: 'x'"),
        ({"feature_types": ["n=counts"]}, "Did you mean 'count'"),
    ],
)
def test_invalid_declaration_raises(write_file, options, message):
    with pytest.raises(InputError, match=message):
        read_table(write_file(SIZES.to_csv(index=False)), **options)
