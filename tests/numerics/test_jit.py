"""The cache of compiled kernels, on a copy of the package."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import ensemble_cli
from ensemble_cli.numerics import jit

CALLEE_SOURCE = "from ensemble_cli.numerics.jit import jit\n@jit\ndef get_value(): return {}\n"
CALLER_SOURCE = """
from ensemble_cli.callee import get_value
from ensemble_cli.numerics.jit import jit

@jit
def double_value():
    return 2 * get_value()
"""
PROGRAM = """
import sys
from ensemble_cli.caller import double_value
print(double_value(), len(double_value.stats.cache_hits))
assert bool(double_value.stats.cache_hits) != ("numba.np.linalg" in sys.modules), "only compiling needs it"
"""


@pytest.fixture
def package(tmp_path):
    """A copy of the package with a kernel that calls one in another file."""
    copy = tmp_path / "ensemble_cli"
    shutil.copytree(Path(ensemble_cli.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "caller.py").write_text(CALLER_SOURCE)
    (copy / "callee.py").write_text(CALLEE_SOURCE.format(1))
    return copy


def run_kernel(package, **variables):
    """Call the kernel in a new process. Return its result, and whether it was loaded from the cache."""
    environment = os.environ | {"NUMBA_CACHE_DIR": ""} | variables
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=package.parent, env=environment)
    value, n_cache_hits = map(int, output.split())
    return value, n_cache_hits > 0


def test_a_changed_callee_in_another_file_replaces_the_cache(package):
    assert run_kernel(package) == (2, False)
    (package / "text.py").write_text("# It defines no kernel.\n")
    assert run_kernel(package) == (2, True)
    (package / "callee.py").write_text(CALLEE_SOURCE.format(21))
    assert run_kernel(package) == (42, False)
    assert len(list(package.rglob("caller.*.nbi"))) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="sets XDG_CACHE_HOME")
def test_kernels_run_without_a_writable_cache_directory(package):
    blocker = package / "__pycache__"
    blocker.touch()  # unlike permissions, a file in place of the directory stops root too
    assert run_kernel(package, NUMBA_CACHE_DIR=str(blocker), XDG_CACHE_HOME=str(blocker)) == (2, False)
    assert not list(package.parent.rglob("*.nbi"))


def test_installations_that_share_numba_cache_dir_keep_their_caches(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    directories = []
    for installation, version in [("first", "1"), ("second", "2"), ("first", "3")]:
        monkeypatch.setattr(jit, "_PACKAGE_DIRECTORY", tmp_path / installation)
        monkeypatch.setattr(jit, "__version__", version)
        directories.append(jit._prepare_cache_directory.__wrapped__())
    assert all(directory.is_relative_to(tmp_path / "cache") for directory in directories)
    assert [directory.exists() for directory in directories] == [False, True, True]


def test_the_cache_setting_of_the_users_own_functions_is_unchanged(monkeypatch, tmp_path):
    jit._prepare_cache_directory()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    jit.jit(lambda: 1)
    assert Path(numba.config.CACHE_DIR) == tmp_path


def test_kernels_read_no_name_from_a_file_outside_the_cache_key():
    sources = jit.read_kernel_sources()
    covered_modules = {"ensemble_cli." + path.removesuffix(".py").replace("/", ".") for path in sources}
    n_kernels = 0
    violations = []
    for path, source in sources.items():
        nodes = ast.parse(source).body
        uncovered_names = {
            alias.asname or alias.name
            for node in nodes
            if isinstance(node, ast.ImportFrom) and node.module.startswith("ensemble_cli")
            for alias in node.names
            if not {node.module, f"{node.module}.{alias.name}"} & covered_modules
        }
        for node in nodes:
            if isinstance(node, ast.FunctionDef) and "jit" in map(ast.unparse, node.decorator_list):
                n_kernels += 1
                names = {
                    getattr(child, "id", None) for statement in node.body for child in ast.walk(statement)
                }
                violations += [(path, name) for name in names & uncovered_names]
    assert n_kernels > 0
    assert violations == []
