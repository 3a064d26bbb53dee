import pickle
from typing import Annotated, Literal

import numpy as np
import pytest
from annotated_types import Gt, Le

from ensemble_cli.errors import InputError, translate_errors
from ensemble_cli.messages import Front, IfAvailable, Message, OneOf, Parameter, Syntax
from ensemble_cli.text import format_count, format_list, format_value, truncate_text
from ensemble_cli.validation import validate_choice, validate_integer, validate_value

COMMAND = Front(
    Syntax.OPTION, {"k": "--k", "header": "--header", "ignore": "--ignore", "id_column": "--id-column"}
)
CONFIG = Front(Syntax.CONFIG_KEY)
ESTIMATOR = Front(Syntax.KEYWORD, {"k": "n_clusters", "ignore": "ignore"})


@pytest.mark.parametrize(
    ("front", "parameter", "expected"),
    [
        (COMMAND, Parameter("header", False), "--no-header"),
        (COMMAND, Parameter("header", True), "--header"),
        (COMMAND, Parameter("ignore", ("a", "b c")), "--ignore a --ignore 'b c'"),
        (CONFIG, Parameter("header", False), "`header: false`"),
        (CONFIG, Parameter("ignore", ("a", "b")), "`ignore: [a, b]`"),
        (ESTIMATOR, Parameter("k", 3), "`n_clusters=3`"),
        (ESTIMATOR, Parameter("ignore", ("a",)), "`ignore=['a']`"),
    ],
)
def test_each_front_spells_a_parameter_in_its_own_syntax(front, parameter, expected):
    assert front.render(parameter) == expected


def test_advice_is_limited_to_the_parameters_that_the_front_has():
    advice = IfAvailable(t"Give {OneOf(Parameter('id_column'), Parameter('ignore'))}.", "Edit the file.")
    assert COMMAND.render(advice) == "Give --id-column or --ignore."
    assert ESTIMATOR.render(advice) == "Give `ignore`."
    assert Front(Syntax.CONFIG_KEY, {}).render(advice) == "Edit the file."


def test_text_that_looks_like_an_option_is_never_rewritten():
    column_name = "--id-column"
    assert CONFIG.render(t"column {column_name!r} has {1200:,} rows") == "column '--id-column' has 1,200 rows"


def test_the_innermost_front_names_the_parameter_and_the_error_survives_pickling():
    with pytest.raises(InputError) as caught, translate_errors(COMMAND), translate_errors(ESTIMATOR):
        validate_integer("k", 0, 1, 1000)
    caught.value.add_prefix(t"{Parameter('ignore')}: ")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.parameter, error.value) == ("n_clusters", 0)
    assert (
        COMMAND.render(error.message) == "--ignore: `n_clusters` must be an integer >= 1 and <= 1,000, got 0."
    )


def test_equal_messages_are_one_dictionary_key():
    assert len({Message(t"Give {Parameter('k')}."), Message(t"Give {Parameter('k')}.")}) == 1


@pytest.mark.parametrize("value", [True, 2.0, "2", None])
def test_only_integers_are_valid_integers(value):
    with pytest.raises(InputError, match="must be an integer >= 1"):
        validate_integer("k", value, 1)


def test_numpy_scalars_become_python_values():
    assert type(validate_integer("k", np.int64(2), 1)) is int


@pytest.mark.parametrize(
    ("value", "annotation", "expected"),
    [
        (float("nan"), Annotated[float, Gt(0), Le(1)], "must be a number > 0 and <= 1, got nan"),
        (3, Literal["a", "b"], "must be one of 'a', 'b', got 3"),
        ("x", list[int], r"must be valid \(Input should be a valid list\)"),
    ],
)
def test_an_invalid_value_is_reported_with_what_was_expected(value, annotation, expected):
    with pytest.raises(InputError, match=expected):
        validate_value("alpha", value, annotation)


def test_a_misspelt_choice_gets_a_suggestion():
    with pytest.raises(InputError, match=r"got 'Zscor'\. Did you mean 'zscore'\?"):
        validate_choice("scaling", "Zscor", ["zscore", "minmax"])


def test_values_lists_and_counts_are_kept_short():
    assert truncate_text("abcdef", 5) == "ab..."
    assert truncate_text("abcde", 5) == "abcde"
    assert format_value("x" * 50) == repr("x" * 37 + "...")
    assert format_list(range(10)) == "'0', '1', '2', '3', '4', '5', '6', '7' and 2 more"
    assert [format_count(count, "row") for count in (1, 1200)] == ["1 row", "1,200 rows"]
