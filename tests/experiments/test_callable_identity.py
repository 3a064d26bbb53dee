"""The identity of a callable changes with all that determines its result, and with little else."""

import ast
import os
import pickle
import subprocess
import sys
import textwrap
from importlib import import_module

import pytest

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.plugins.callable_code import CallableCode, create_code

NOTEBOOK = """
import abc, dataclasses, enum, functools
import numpy as np
import pandas as pd

OFFSET = 1
WEIGHTS = np.arange(2000.0)
OPTIONS = {"names": {"a", "b", "c"}, "frame": pd.DataFrame({"x": [1.5]})}

class Mode(enum.Enum):
    FAST = 10

class Base(abc.ABC):
    FACTOR = 2
    @property
    def doubled(self): return self.FACTOR * self.value
    @staticmethod
    def shift(x): return x + 100

@dataclasses.dataclass
class Model(Base):
    value: float = 3.0

model = Model(4.0)

type Number = int | float

@functools.cache
def cached(x: Number): return x * 5

def helper(x: Unimported, scale=6, *, power=1):
    return x if x in {"p", "q", "r"} else helper(x - 1) if x > 1 else (x * scale) ** power + OFFSET

def make(bias):
    def score(a, b):
        terms = [helper(2), cached(a), model.doubled, model.shift(b), Mode.FAST.value, WEIGHTS[1000], bias]
        return np.sum(terms) + len(OPTIONS["names"]) + (lambda: 8)() + OPTIONS["frame"].x[0]
    return score

target = functools.partial(make(7), b=9)
"""


def run_cells(*cells):
    """Run `cells` one statement at a time, as IPython does, and return their namespace."""
    namespace = {"__name__": "__main__"}
    for index, cell in enumerate(cells):
        for statement in ast.parse(textwrap.dedent(cell)).body:
            exec(compile(ast.Module([statement]), f"<cell {index}>", "exec"), namespace)
    return namespace


def get_identity(target, directory):
    return CallableCode(target, directory).identity


def call_copy(target, directory, *arguments):
    """Call `target` as a worker does."""
    with pickle.loads(pickle.dumps(CallableCode(target, directory))).load() as copy:
        return copy(*arguments)


@pytest.fixture
def import_user_module(tmp_path, monkeypatch):
    """A function that writes modules by path, and imports the first."""
    monkeypatch.syspath_prepend(tmp_path)
    loaded_names = set(sys.modules)

    def write_and_import(name, sources):
        for path, source in sources.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(textwrap.dedent(source))
        return import_module(name)

    yield write_and_import
    for name in set(sys.modules) - loaded_names:
        if name.startswith("kit"):
            del sys.modules[name]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("OFFSET = 1", "OFFSET = 2"),
        ("np.arange(2000.0)", "np.arange(2000.0); WEIGHTS[1000] = 0"),
        ('{"a", "b", "c"}', '{"a", "b"}'),
        ("[1.5]", "[2.5]"),
        ("FAST = 10", "FAST = 11"),
        ("FACTOR = 2", "FACTOR = 3"),
        ("self.FACTOR * self.value", "self.FACTOR + self.value"),
        ("x + 100", "x + 1000"),
        ("Model(4.0)", "Model(5.0)"),
        ("x * 5", "x * 4"),
        ("scale=6", "scale=5"),
        ("power=1", "power=2"),
        ("np.sum", "np.max"),
        ("lambda: 8", "lambda: 8.5"),
        ("make(7)", "make(6)"),
        ("b=9", "b=8"),
    ],
)
def test_each_edit_changes_the_identity_and_reaches_the_copy(tmp_path, old, new):
    original = run_cells(NOTEBOOK)["target"]
    edited = run_cells(NOTEBOOK.replace(old, new))["target"]
    assert get_identity(edited, tmp_path) != get_identity(original, tmp_path)
    assert call_copy(edited, tmp_path, 1) == edited(1) != original(1)


def test_comments_other_cells_and_calls_keep_the_identity(tmp_path):
    target = run_cells(NOTEBOOK)["target"]
    identity = get_identity(target, tmp_path)
    target(1)
    assert get_identity(target, tmp_path) == identity
    cells = ["unrelated = 1", *NOTEBOOK.split("\n\n")]
    rerun = run_cells(*(f"# a comment\n\n{cell}" for cell in cells))["target"]
    assert get_identity(rerun, tmp_path) == identity


def test_a_restarted_interpreter_gives_the_same_identity(tmp_path):
    script = f"""{NOTEBOOK}
from pathlib import Path
from ensemble_cli.experiments.plugins.callable_code import CallableCode
print(CallableCode(target, Path()).identity)"""
    identities = {
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in ("1", "2")
    }
    assert len(identities) == 1


def test_loading_in_the_caller_leaves_its_classes_bound_to_its_globals(tmp_path):
    namespace = run_cells("VALUE = 1\nclass Target:\n    def get(self): return VALUE")
    with CallableCode(namespace["Target"], tmp_path).load():
        namespace["VALUE"] = 2
    assert namespace["Target"]().get() == 2


def test_a_name_in_main_is_identified_as_its_object(tmp_path, monkeypatch):
    target = run_cells("def vote(): return 1")["vote"]
    monkeypatch.setattr(sys.modules["__main__"], "vote", target, raising=False)
    assert create_code("__main__.vote", tmp_path).identity == get_identity(target, tmp_path)


def test_each_run_starts_from_the_snapshot(tmp_path):
    target = run_cells("calls = []\ndef target(): calls.append(1); return len(calls)")["target"]
    code = pickle.loads(pickle.dumps(CallableCode(target, tmp_path)))
    for _ in range(2):
        with code.load() as copy:
            assert copy() == 1


def test_a_user_package_travels_in_its_current_state_without_its_files(tmp_path, import_user_module):
    sources = {
        "kit/__init__.py": "from kit import core\nSCALE = 2",
        "kit/core.py": "import kit\nOFFSET = 1\ndef compute(): return kit.SCALE * 10 + OFFSET",
    }
    kit = import_user_module("kit", sources)
    targets = [kit.core.compute, lambda: kit.core.compute()]
    identities = [get_identity(target, tmp_path) for target in targets]
    for path in sources:
        (tmp_path / path).unlink()
    kit.SCALE = 3
    kit.core.OFFSET = 2
    for target, identity in zip(targets, identities, strict=True):
        assert get_identity(target, tmp_path) != identity
        assert call_copy(target, tmp_path) == 32


@pytest.mark.parametrize(
    "cell", ["import kit_installed\ndef f(): return kit_installed.VALUE", "def f(): import kit_installed"]
)
def test_reinstalling_a_package_changes_the_identity(tmp_path, monkeypatch, import_user_module, cell):
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    sources = {"site-packages/kit_installed/__init__.py": "VALUE = 1", "site-packages/kit_installed/a.py": ""}
    import_user_module("kit_installed", sources)
    target = run_cells(cell)["f"]
    identity = get_identity(target, tmp_path)
    assert get_identity(target, tmp_path) == identity
    (tmp_path / "site-packages/kit_installed/a.py").write_text("VALUE = 2")
    assert get_identity(target, tmp_path) != identity


def test_the_environment_counts_only_for_code_that_reads_it(tmp_path, monkeypatch):
    namespace = run_cells("import os\ndef reads(): return os.getenv('ALPHA')\ndef ignores(): return os.sep")
    before = {name: get_identity(namespace[name], tmp_path) for name in ("reads", "ignores")}
    monkeypatch.setenv("ALPHA", "0.5")
    assert get_identity(namespace["reads"], tmp_path) != before["reads"]
    assert get_identity(namespace["ignores"], tmp_path) == before["ignores"]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("import threading\nlock = threading.Lock()\ndef f(): return lock", "lock"),
        ("def f(): import __main__", "imports __main__"),
        ("class A:\n    def __reduce__(self): return 'a'\na = A()\ndef f(): return a", "only by its name"),
    ],
)
def test_what_cannot_travel_by_value_is_rejected(tmp_path, cell, cause):
    with pytest.raises(InputError, match=f"cannot be sent to a worker process: .*{cause}"):
        CallableCode(run_cells(cell)["f"], tmp_path)
