"""A stored run is valid only while the user files that it used are unchanged."""

import hashlib
import importlib
import os
import shutil
import sys
from collections import Counter

import pytest

from ensemble_cli.experiments.store.reader import load_results
from tests.experiments.fixtures import ExperimentFixture, extract_scores

METHOD_TEMPLATE = "def consensus(e, k):\n    {}\n    return e.labels[:, MEMBER]\n"
HERE_PREAMBLE = "import pathlib, sys\nHERE = pathlib.Path(__file__).parent\n"
IMPORTLIB_LOADING = """
import importlib.util
spec = importlib.util.spec_from_file_location("pick", HERE / "src/pick.py")
pick = importlib.util.module_from_spec(spec)
spec.loader.exec_module(pick)
"""


@pytest.fixture
def experiment(tmp_path):
    (tmp_path / "project").mkdir()
    return ExperimentFixture(tmp_path / "project")


def configure_small(experiment, *methods, **overrides):
    return experiment.configure(datasets=["iris"], methods=["eac", *methods], repeats=2, **overrides)


def count_new_runs(experiment, **options):
    return Counter(
        record["method"] for record in experiment.collect_new_records(**options) if record["status"] == "ok"
    )


@pytest.mark.parametrize(
    ("file", "at_import", "in_call"),
    [
        ("pick.py", "", "from pick import MEMBER"),
        ("kit/pick.py", "", "from kit.pick import MEMBER"),
        ("src/pick.py", "sys.path.insert(0, str(HERE / 'src'))\nfrom pick import MEMBER", ""),
        ("../lib/pick.py", "sys.path.append(str(HERE / '../lib'))", "from pick import MEMBER"),
        ("src/pick.py", IMPORTLIB_LOADING, "MEMBER = pick.MEMBER"),
        ("pick.txt", "MEMBER = int((HERE / 'pick.txt').read_text()[9])", ""),
        ("pick.txt", "", "MEMBER = int((HERE / 'pick.txt').read_text()[9])"),
    ],
)
def test_editing_a_file_that_a_method_used_invalidates_only_its_runs(experiment, file, at_import, in_call):
    experiment.write_file(file, "MEMBER = 0")
    path_before = list(sys.path)
    configure_small(
        experiment, experiment.write_method(f"{HERE_PREAMBLE}{at_import}\n{METHOD_TEMPLATE.format(in_call)}")
    ).run()
    experiment.write_file("unused.py", "")
    assert count_new_runs(experiment) == {}
    # Python's own loader detects an edit within one second only by the file's size.
    experiment.write_file(file, "MEMBER = 1\n" if at_import == IMPORTLIB_LOADING else "MEMBER = 1")
    assert count_new_runs(experiment) == {"mine": 2}
    edited_scores = experiment.load_scores()
    assert count_new_runs(experiment) == {}
    assert (sys.path, "pick" in sys.modules) == (path_before, False)

    configure_small(experiment, experiment.write_method(METHOD_TEMPLATE.format("MEMBER = 1")))
    assert edited_scores == extract_scores(experiment.run(out=experiment.directory / "plain"))


def test_an_already_imported_package_is_reimported_from_its_current_source(experiment, monkeypatch):
    experiment.write_file("../lib/their_kit/__init__.py", "from .core import consensus")
    experiment.write_file("../lib/their_kit/core.py", METHOD_TEMPLATE.format("MEMBER = 0"))
    monkeypatch.syspath_prepend(experiment.directory.parent / "lib")
    imported = importlib.import_module("their_kit")
    try:
        before = extract_scores(
            configure_small(experiment, {"name": "mine", "function": "their_kit.consensus"}).run()
        )
        experiment.write_file("../lib/their_kit/core.py", METHOD_TEMPLATE.format("MEMBER = 1"))
        assert count_new_runs(experiment) == {"mine": 2}
        assert experiment.load_scores() != before
        assert sys.modules["their_kit"] is imported
    finally:
        del sys.modules["their_kit"], sys.modules["their_kit.core"]


def test_reverting_an_edit_restores_the_stored_runs_and_their_labels(experiment):
    method = experiment.write_method(METHOD_TEMPLATE.format("from pick import MEMBER"))
    for member in (0, 1, 0):
        experiment.write_file("pick.py", f"MEMBER = {member}")
        times = list(configure_small(experiment, method).run().runs.seconds)
        if not (experiment.directory / "first").exists():
            first_times = times
            expected = extract_scores(
                configure_small(experiment, method, metrics=["ari"]).run(out=experiment.directory / "first")
            )
    assert times == first_times
    assert extract_scores(configure_small(experiment, method, metrics=["ari"]).run()) == expected


def test_two_methods_can_import_different_modules_of_the_same_name(experiment):
    for member in (0, 1):
        experiment.write_file(f"m{member}/utils.py", f"MEMBER = {member}")
        experiment.write_file(f"m{member}/m.py", METHOD_TEMPLATE.format("from utils import MEMBER"))
    methods = [{"name": f"m{member}", "function": f"m{member}/m.py:consensus"} for member in (0, 1)]
    scores = extract_scores(configure_small(experiment, *methods).run())
    assert scores["iris", "m0", 6, 0] != scores["iris", "m1", 6, 0]
    experiment.write_file("m1/utils.py", "MEMBER = 2")
    assert count_new_runs(experiment) == {"m1": 2}


def test_editing_a_file_that_a_generator_read_invalidates_the_runs_on_its_ensemble(experiment):
    experiment.write_file("width.txt", "10")
    fit_source = (
        "    def fit_predict(self, x): return x[:, 0].argsort() // int((HERE / 'width.txt').read_text())"
    )
    experiment.write_file("maker.py", f"{HERE_PREAMBLE}class Maker:\n{fit_source}")
    configure_small(
        experiment, "kmeans", ensemble={"size": 2, "generators": [{"estimator": "maker.py:Maker"}]}
    ).run()
    experiment.write_file("width.txt", "20")
    assert count_new_runs(experiment) == {"eac": 2}


def test_files_that_a_method_writes_and_moving_the_project_invalidate_nothing(experiment):
    logging_source = "(HERE / 'log').write_text(str(os.urandom(9))); (HERE / 'log').read_text()"
    experiment.write_file("pick.txt", "0")
    preamble = f"{HERE_PREAMBLE}import os\nMEMBER = int((HERE / 'pick.txt').read_text())\n"
    method = experiment.write_method(preamble + METHOD_TEMPLATE.format(logging_source))
    configure_small(experiment, method).run()
    moved_directory = shutil.move(experiment.directory, experiment.directory.with_name("moved"))
    assert ExperimentFixture(moved_directory).collect_new_records() == []


def test_temporary_files_of_a_subprocess_invalidate_nothing(experiment):
    method = experiment.write_method("""
        import pathlib, subprocess, tempfile

        def consensus(ensemble, k):
            with tempfile.TemporaryDirectory() as scratch:
                subprocess.run(["sh", "-c", "echo 1 > answer"], cwd=scratch, check=True)
                return ensemble.labels[:, int(pathlib.Path(scratch, "answer").read_text())]
        """)
    assert count_new_runs(configure_small(experiment, method)) == {"eac": 2, "mine": 2}
    assert count_new_runs(experiment) == {}


def test_redo_permanently_invalidates_runs_with_untracked_dependencies(experiment, monkeypatch):
    monkeypatch.setenv("MEMBER", "0")
    configure_small(
        experiment,
        experiment.write_method(METHOD_TEMPLATE.format("import os; MEMBER = int(os.environ['MEMBER'])")),
    ).run()
    os.environ["MEMBER"] = "1"
    assert experiment.invoke_run("--redo", "mine", "--repeats", "1", "--jobs", "1").exit_code == 0
    assert Counter(load_results(experiment.output_directory).runs.method) == {"eac": 2, "mine": 1}
    assert count_new_runs(experiment) == {"mine": 1}
    assert experiment.load_scores() == extract_scores(experiment.run(out=experiment.directory / "fresh"))
    assert "Did you mean 'mine'?" in experiment.invoke_run("--redo", "mien").stderr


def test_results_store_a_copy_of_code_and_only_the_checksum_of_data(experiment):
    experiment.write_file("../lib/pick.py", "MEMBER = 0")
    experiment.write_file("secret.txt", "not for reviewers")
    preamble = f"{HERE_PREAMBLE}sys.path.append(str(HERE / '../lib'))\n(HERE / 'secret.txt').read_text()\n"
    results = configure_small(
        experiment, experiment.write_method(preamble + METHOD_TEMPLATE.format("from pick import MEMBER"))
    ).run()
    assert list(results.sources) == ["mine"]
    assert [file.path for file in results.sources["mine"]] == ["../lib/pick.py", "mine.py", "secret.txt"]
    for file in results.sources["mine"]:
        content = (experiment.directory / file.path).read_bytes()
        assert file.checksum == hashlib.sha256(content).hexdigest()
        assert (
            file.copy is None
            if file.path == "secret.txt"
            else (experiment.output_directory / file.copy).read_bytes() == content
        )
    assert not any(
        b"reviewers" in path.read_bytes() for path in experiment.output_directory.rglob("*") if path.is_file()
    )
