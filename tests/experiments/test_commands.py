"""Methods that are external programs."""

import shutil
import sys
import tempfile
from collections import Counter

import pytest

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.plugins.scripts import find_referenced_files
from tests.experiments.fixtures import has_exited, wait_until

PYTHON_EQUIVALENT = (
    "def consensus(e, k, member, seed): return (e.labels[:, member] + 1 + seed % 2**31 % 7) // k"
)


def write_script_method(experiment, source):
    experiment.write_file("external.py", source)
    return {"name": "external", "command": [sys.executable, "-S", "external.py"]}


def configure_small(experiment, *methods, **overrides):
    return experiment.configure(**{"datasets": ["iris"], "methods": list(methods), "repeats": 2} | overrides)


def assert_same_as_in_python(experiment, command):
    """A method's seed derives from its name, so the Python equivalent has the same name."""
    command_runs = configure_small(experiment, {"name": "mine", "command": command, "member": 2}).run().runs
    python_method = experiment.write_method(PYTHON_EQUIVALENT) | {"member": 2}
    assert list(command_runs.error) == [None, None]
    assert list(command_runs.nmi) == list(
        configure_small(experiment, python_method).run(out=experiment.directory / "python").runs.nmi
    )
    configure_small(experiment, {"name": "mine", "command": command, "member": 2})


@pytest.mark.skipif(not shutil.which("octave"), reason="needs Octave")
def test_an_octave_script_receives_the_shared_ensemble_and_its_helpers_are_tracked(experiment):
    experiment.write_file(
        "external.m",
        """
        addpath(genpath('lib'));
        files = argv();
        load(files{1});
        assert(size(features), [150, 4]);
        labels = merged(members(:, member + 1) + mod(seed, 7), k);
        save('-ascii', files{2}, 'labels');
        """,
    )
    helper_source = "function labels = merged(labels, k)\n  labels = floor(labels / k);\nend\n"
    experiment.write_file("lib/deep/merged.m", helper_source)
    assert_same_as_in_python(
        experiment, ["octave", "--no-history", "-q", "external.m", "{input}", "{output}"]
    )
    experiment.write_file("lib/unused.m", "")
    assert experiment.collect_new_records() == []
    experiment.write_file("lib/deep/merged.m", helper_source.replace("floor", "ceil"))
    assert Counter(record["status"] for record in experiment.collect_new_records()) == {"ok": 2}
    assert [file.path for file in experiment.run().sources["mine"]] == ["external.m", "lib/deep/merged.m"]


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_an_r_script_reads_the_csv_input_with_base_r(experiment):
    experiment.write_file(
        "external.R",
        """
        files <- commandArgs(TRUE)
        input <- read.csv(files[1])
        members <- as.matrix(input[startsWith(names(input), "member_")])
        set.seed(input$seed[1])
        write((members[, input$member[1] + 1] + input$seed[1] %% 7) %/% input$k[1], files[2])
        """,
    )
    assert_same_as_in_python(experiment, ["Rscript", "external.R", "{input_csv}", "{output}"])


def test_a_script_reads_the_csv_input_and_a_data_file_that_it_names_is_tracked(experiment):
    source = """
        import csv, sys
        step = int(open("../settings/step.txt").read())
        with open(sys.argv[2], "w") as out:
            for row in csv.DictReader(open(sys.argv[1])):
                label = int(row[f"member_{int(row['member']) + 1}"]) + int(row["seed"]) % step
                print(label // int(row["k"]), file=out)
        """.replace("../", f"../{experiment.directory.name}/")
    experiment.write_file("settings/step.txt", "7")
    assert_same_as_in_python(
        experiment, [*write_script_method(experiment, source)["command"], "{input_csv}", {"output": None}]
    )
    experiment.write_file("settings/step.txt", "5")
    assert len(experiment.collect_new_records()) == 2


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("sys.exit('out of licences')", "exit status 1: out of licences"),
        ("pass", "wrote no labels"),
        ("open(sys.argv[2], 'w').write('1 2')", "one label for each of 150 rows"),
        ("open(sys.argv[2], 'w').write('x\\n' + '1\\n' * 150)", "no header"),
        ("open(sys.argv[2], 'w').write('NaN\\n' * 150)", "NaN"),
        ("input()", "EOFError"),
    ],
)
def test_a_command_failure_is_stored_with_its_cause(experiment, body, cause):
    runs = (
        configure_small(experiment, write_script_method(experiment, f"import sys\n{body}"), "eac", repeats=1)
        .run()
        .runs
    )
    assert list(runs.status) == ["failed", "ok"]
    assert cause in runs.error[0]


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_r_reads_booleans_as_logicals_and_numbers_as_numbers(experiment):
    experiment.write_file(
        "external.R",
        """
        files <- commandArgs(TRUE)
        input <- read.csv(files[1])
        stopifnot(isTRUE(input$weighted[1]), isFALSE(input$verbose[1]), identical(input$depth[1], 1L))
        write(input$member_1, files[2])
        """,
    )
    command = ["Rscript", "external.R", "{input_csv}", "{output}"]
    method = {"name": "mine", "command": command, "weighted": True, "verbose": False, "depth": 1}
    assert list(configure_small(experiment, method, repeats=1).run().runs.error) == [None]


def test_a_timed_out_command_is_killed_and_its_temporary_files_are_removed(experiment, monkeypatch):
    (experiment.directory / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(experiment.directory / "temporary"))
    hanging_method = write_script_method(
        experiment, "import os, time\nprint(os.getpid(), file=open('pid', 'w'), flush=True)\ntime.sleep(600)"
    )
    assert (
        "time limit"
        in configure_small(experiment, hanging_method, repeats=1, time_limit=2).run().runs.error[0]
    )
    assert wait_until(lambda: has_exited(int((experiment.directory / "pid").read_text())))
    assert not list((experiment.directory / "temporary").iterdir())


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"command": "octave external.m"}, "list of arguments, never a shell line"),
        ({"command": ["octave -q"]}, "each argument as a separate list item"),
        ({"command": []}, "list of arguments"),
        ({"command": ["no-such-program"]}, "no program 'no-such-program'"),
        ({"command": [sys.executable, "gone.m"]}, "no file .*gone.m"),
        ({"command": [sys.executable, "{input}"]}, "needs both"),
        ({"command": [sys.executable, "{inptu}", "{output}"]}, "not {inptu}"),
        ({"k": 3}, "'k' cannot name a parameter"),
        ({"depth": {"a": 1}}, "a number, a string"),
    ],
)
def test_an_invalid_command_is_reported_as_one_problem(experiment, entry, message):
    with pytest.raises(InputError, match=f"(?s)has 1 problem;.*{message}"):
        configure_small(experiment, write_script_method(experiment, "") | entry).run()


def test_references_are_followed_between_scripts_but_not_into_results_or_other_languages(experiment):
    referenced_files = {
        "demo/run.m": "addpath(genpath('..')); y = solve(load('my weights.txt')) / 2; % see results",
        "demo/my weights.txt": "1",
        "lib/solve.m": "step(x)",
        "lib/inner/step.mexa64": "",
    }
    unreferenced_files = [
        "lib/plot.m",
        "demo/solve.py",
        "demo/results/a/runs.jsonl",
        "demo/results/a/sources/1/run.m",
    ]
    for name, text in (referenced_files | dict.fromkeys(unreferenced_files, "")).items():
        experiment.write_file(name, text)
    files = find_referenced_files(["--eval", "run('{input}')"], experiment.directory / "demo")
    assert {path.relative_to(experiment.directory).as_posix() for path in files} == set(referenced_files)
