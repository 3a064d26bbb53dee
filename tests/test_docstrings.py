"""The docstrings of what users call: complete numpydoc, with examples that run."""

import doctest
import inspect
from importlib import import_module
from pathlib import Path

import pytest

import ensemble_cli

PACKAGE_DIRECTORY = Path(ensemble_cli.__file__).parent
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]
PUBLIC_NAMES = [name for name in ensemble_cli.__all__ if not name.startswith("_")]


@pytest.mark.parametrize("module_name", MODULES_WITH_EXAMPLES)
def test_the_examples_of_a_module_give_their_output(module_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = doctest.testmod(
        import_module(module_name), optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    )
    assert outcome.attempted > 0
    assert outcome.failed == 0


@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_a_public_name_documents_each_parameter_and_has_an_example(name):
    public_object = getattr(ensemble_cli, name)
    docstring = inspect.getdoc(public_object)
    documented_names = {
        each.strip(" *\\")
        for line in docstring.partition("Parameters\n----------\n")[2].splitlines()
        if not line.startswith(" ")
        for each in line.partition(" : ")[0].split(",")
    }
    assert set(inspect.signature(public_object).parameters) <= documented_names
    assert ">>> " in docstring.partition("Examples\n--------\n")[2]
