"""`ensemble pin` and `ensemble check` on real runs, and the recipes of docs/continuous-integration.md."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from ensemble_cli import resources
from ensemble_cli.experiments.execution import manifest
from ensemble_cli.experiments.store.reader import load_results
from tests.experiments.fixtures import run_cli

PAGE = (Path(__file__).parents[2] / "docs" / "continuous-integration.md").read_text(encoding="utf-8")
TUNED_METHOD = {"name": "lwea", "tune": {"theta": [0.2, 0.4]}}
PINNED_CONFIG = {
    "name": "my study",
    "repeats": 2,
    "methods": ["eac", "kmeans", TUNED_METHOD],
    "metrics": ["nmi", "ari"],
    "ensemble": {"size": [4, 6], "random": [0.5]},
    "rows": [60],
}


def list_code_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def run_script(script):
    """Run a shell script of the page line by line, `ensemble` in this process. Return its last result."""
    variables = {"BASE_COMMIT": "HEAD"}
    for line in script.splitlines():
        command = re.sub(r"\$(\w+)", lambda match: variables[match[1]], line)
        if assignment := re.fullmatch(r"(\w+)=\$\(mktemp -d\)", command):
            variables[assignment[1]] = tempfile.mkdtemp(dir="..")
        elif not command.startswith("ensemble "):
            subprocess.run(command, shell=True, check=True)
        elif (result := run_cli(*shlex.split(command)[1:])).exit_code:
            break
    return result


def normalize_space(text):
    return " ".join(text.split())


@pytest.mark.skipif(sys.platform == "win32" or not shutil.which("git"), reason="needs a POSIX shell and git")
def test_the_documented_recipes_pass_until_the_method_changes(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    pin_script, check_script, base_commit_script = list_code_blocks("sh")
    (source,) = list_code_blocks("python")
    Path("study.yaml").write_text(list_code_blocks("yaml")[0])
    Path("my_method.py").write_text(source)
    subprocess.run("git init -q && git add .", shell=True, check=True)
    assert "Pinned 60 runs on 3 datasets" in run_script(pin_script).stderr
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, "commit", "-q", "--no-verify", "-m", "Pin"], check=True)

    result = run_script(check_script)
    assert result.exit_code == 0
    assert "Compared exactly with results/pinned/study." in result.stdout
    assert run_script(base_commit_script).exit_code == 0

    Path("my_method.py").write_text(source.replace("beta=0.5", "beta=-0.5"))
    for script in (check_script, base_commit_script):
        result = run_script(script)
        assert result.exit_code == 1
        assert re.search(r"NMI: mine on \w+ drifted", result.stdout)


@pytest.fixture
def check_rerun(experiment, monkeypatch):
    """Pin `PINNED_CONFIG`, and return a function that runs a changed config and checks it."""
    monkeypatch.chdir(experiment.directory)
    experiment.configure(**PINNED_CONFIG).run(out="first")
    assert run_cli("pin", "first").exit_code == 0

    def check(overrides=None, **selection):
        experiment.configure(**PINNED_CONFIG | (overrides or {})).run(**selection)
        return run_cli("check", experiment.output_directory)

    return check


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"methods": ["eac", TUNED_METHOD]}, "Methods that are pinned, but absent from the config: kmeans."),
        (
            {"methods": ["eac", "kmeans", {"name": "lwea", "tune": {"theta": [0.2, 0.8]}}]},
            "absent from the config: lwea[theta=0.4].",
        ),
        ({"datasets": ["iris"]}, "Datasets that are pinned, but absent from the config: wine."),
        ({"metrics": ["nmi"]}, "absent from the config: ari."),
        ({"ensemble": {"size": 6, "random": [0.5]}}, "absent from the config: 4."),
        ({"ensemble": {"size": [4, 6]}}, "absent from the config: 0.5."),
        ({"rows": [70]}, "absent from the config: 60."),
        ({"repeats": 1}, "The config has 1 repeat, but 2 are pinned."),
    ],
)
def test_what_the_config_has_lost_fails_even_in_a_narrowed_run(experiment, check_rerun, overrides, message):
    result = check_rerun(overrides, methods=["eac"], datasets=["iris"], repeats=1)
    assert result.exit_code == 1
    assert message in normalize_space(result.stdout)
    assert "FAILED, 1 difference" in result.stdout
    assert run_cli("check", experiment.output_directory, "--partial").exit_code == 0


@pytest.mark.parametrize(
    "selection", [{"methods": ["eac"]}, {"methods": ["lwea[theta=0.4]"], "datasets": ["wine"], "repeats": 1}]
)
def test_a_run_that_is_narrowed_by_options_passes(check_rerun, selection):
    result = check_rerun(**selection)
    assert result.exit_code == 0
    assert "pinned, but were not run" in result.stdout


def test_an_unavailable_dataset_fails(check_rerun):
    result = check_rerun({"datasets": ["iris", {"name": "wine", "uci": 999_999}]}, offline=True)
    assert result.exit_code == 1
    assert "wine is pinned, but was unavailable." in result.stdout


def test_the_users_pinned_results_take_precedence_over_the_shipped_ones(experiment, monkeypatch):
    monkeypatch.chdir(experiment.directory)
    monkeypatch.setattr(resources, "PINNED_DIRECTORY", experiment.directory / "shipped")
    experiment.configure(seed=1).run(out="other_seed")
    assert run_cli("pin", "other_seed", "--out", "shipped/small").exit_code == 0
    experiment.configure().run(out="first")
    experiment.run()
    assert "seed is 0, not 1" in run_cli("check", "out").stderr
    run_cli("pin", "first")
    assert run_cli("check", "out").exit_code == 0


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_the_module_pins_like_the_command(experiment, monkeypatch):
    monkeypatch.chdir(experiment.directory)
    experiment.run()
    run_cli("pin", "out")
    monkeypatch.setattr(sys, "argv", ["pin", "out", "copy"])
    runpy.run_module("ensemble_cli.experiments.pin", run_name="__main__")
    for name in ("experiment.json", "runs.jsonl.gz"):
        assert Path("copy", name).read_bytes() == Path("results/pinned/small", name).read_bytes()


def test_the_provenance_lists_the_processor_of_every_stored_run(experiment, monkeypatch):
    def run_on(processor, **options):
        monkeypatch.setattr(manifest, "describe_processor", lambda: processor)
        return experiment.run(**options).provenance["processor"]

    assert run_on("first", methods=["eac"]) == "first"
    assert run_on("second", methods=["eac"]) == "first"
    assert run_on("second") == "first, second"
    assert run_on("third", redo=["spectral", "eac", "kmeans"]) == "third"


def test_resuming_results_without_a_recorded_processor_does_not_attribute_them_to_this_one(experiment):
    experiment.run(repeats=1)
    path = experiment.output_directory / "experiment.json"
    stored = json.loads(path.read_bytes())
    processor = stored["provenance"].pop("processor")
    path.write_text(json.dumps(stored))
    experiment.run()
    assert load_results(experiment.output_directory).provenance["processor"] == f"unknown, {processor}"
