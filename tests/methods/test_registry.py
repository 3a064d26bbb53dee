"""Looking methods up, validating their hyperparameters, and listing them."""

import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from ensemble_cli.cli.main import main
from ensemble_cli.errors import InputError
from ensemble_cli.messages import Front, Syntax
from ensemble_cli.methods.registry import get_method, list_methods
from tests.methods.noisy_pools import make_synthetic_ensemble


def test_misspelt_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'lwea'"):
        get_method("LWAE")


def test_every_invalid_hyperparameter_is_reported_on_its_own_line():
    with pytest.raises(InputError) as raised:
        get_method("lwea").validate_parameters({"thetta": 1, "linkage": "ward"})
    assert str(raised.value).splitlines() == [
        "lwea has no parameter 'thetta'. Did you mean 'theta'?",
        "lwea: `linkage` must be a valid choice, got 'ward'. Choose from: average, single, complete.",
    ]


@pytest.mark.parametrize("theta", [0, True, float("nan"), "0.4"])
def test_hyperparameter_outside_its_type_is_rejected(theta):
    with pytest.raises(InputError, match="`theta` must be a number > 0") as raised:
        get_method("lwea").validate_parameters({"theta": theta})
    assert raised.value.parameter == "theta"
    assert raised.value.value is theta


def test_hyperparameter_is_not_shown_as_an_option_of_the_same_name():
    with pytest.raises(InputError) as raised:
        get_method("monti").validate_parameters({"resamples": 0})
    front = Front(Syntax.OPTION, {"resamples": "--resamples"})
    assert front.render(raised.value.message) == "monti: `resamples` must be an integer >= 1, got 0."


def test_defaults_are_filled_in_and_numpy_scalars_are_accepted():
    expected = {"theta": 2.0, "linkage": "average"}
    assert get_method("lwea").validate_parameters({"theta": np.int64(2)}) == expected


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("dtcr", "torch", "deep"),
        ("rtfn", "torch", "deep"),
        ("cspa", "pymetis", "graph"),
        ("mcla", "pymetis", "graph"),
        ("hbgf", "pymetis", "graph"),
        ("hgpa", "mtkahypar", "graph"),
    ],
)
def test_missing_optional_module_is_reported_with_its_install_command(name, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)  # makes this module, and no other, unimportable
    with pytest.raises(InputError, match=rf'{name} requires {module}.*pip install "\.\[{extra}\]"'):
        get_method(name).run(make_synthetic_ensemble(0), 3)


def test_loading_methods_with_default_hyperparameters_imports_no_optional_module_and_no_pydantic():
    code = (
        "import sys; from ensemble_cli.methods.registry import list_methods\n"
        "for method in list_methods().values(): method.validate_parameters(method.validate_parameters({}))\n"
        "print(*{'torch', 'pymetis', 'mtkahypar', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_listing_marks_reconstructions_and_shows_hyperparameters():
    output = CliRunner().invoke(main, ["methods"]).output
    assert "fsceoga1 (reconstructed)" in output
    assert "theta=0.4; linkage=average (or single, complete)" in output
    assert all(method.summary in output for method in list_methods().values())


def test_listing_of_one_method_shows_its_whole_docstring():
    assert "ECI(C)     = exp(-U(C) / (theta m))" in CliRunner().invoke(main, ["methods", "lwea"]).output
