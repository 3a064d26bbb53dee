"""What the commands on tables do not import or compile."""

import subprocess
import sys

import numpy as np
from jinja2 import DictLoader, Environment

from ensemble_cli.reports.pages.html import _OptionalBytecodeCache
from tests.clustering.tables import make_separated_blobs

# Prints the modules that were imported, and then uses one whose execution was deferred.
PROGRAM = """
import sys
from ensemble_cli.cli.main import main
main(sys.argv[1:], standalone_mode=False)
print(*sys.modules)
sys.modules["numpy"].testing.assert_equal(1, 1)
"""


def test_cluster_imports_neither_other_methods_nor_unused_libraries(tmp_path):
    np.savetxt(tmp_path / "t.csv", make_separated_blobs()[0], delimiter=",")
    arguments = ["cluster", tmp_path / "t.csv", "--out", tmp_path / "out"]
    modules = set(subprocess.check_output([sys.executable, "-c", PROGRAM, *arguments], text=True).split())
    assert "pandas" in modules
    unused_modules = {"ensemble_cli.methods.fuzzy", "matplotlib", "pydantic", "scipy.stats", "sklearn"}
    assert not modules & {*unused_modules, "numpy.f2py.f2py2e", "soupsieve.css_parser"}


def test_a_template_renders_if_its_compiled_code_cannot_be_stored(tmp_path):
    cache = _OptionalBytecodeCache(str(tmp_path / "absent"))
    environment = Environment(loader=DictLoader({"page": "{{ 1 + 1 }}"}), bytecode_cache=cache)
    assert environment.get_template("page").render() == "2"
