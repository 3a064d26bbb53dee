"""A directory never mixes two commands' outputs, whichever file operation fails or is killed."""

import errno
import os
import shutil
import signal
import sys
from itertools import count
from pathlib import Path

import pandas as pd
import pytest

from ensemble_cli.outputs import CHECKSUM_MANIFEST, write_output_set
from ensemble_cli.transaction import recover_directory
from tests.clustering.tables import make_separated_blobs

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="injects faults into a forked process"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning"),
]

OLD_FILES = {"a.csv": b"old a", "same.csv": b"same", "figures/b.png": b"old b", "stale.csv": b"old"}
NEW_FILES = {"a.csv": b"new a", "same.csv": b"same", "figures/b.png": b"new b", "added.csv": b"new"}
# The audit events of the operations that can change a directory.
FILE_EVENTS = {"open", "os.rename", "os.remove", "os.mkdir"}


def kill_process():
    os.kill(os.getpid(), signal.SIGKILL)


def raise_disk_full():
    raise OSError(errno.ENOSPC, "No space left on device")


def raise_interrupt():
    raise KeyboardInterrupt


def run_with_fault(function, fault, operation_index):
    """Call `function` in a child process, and `fault` before one file operation. Return if that happened."""
    if not (pid := os.fork()):
        operation_counter = count()

        def inject_fault(event, _arguments):
            if event in FILE_EVENTS and next(operation_counter) == operation_index:
                fault()

        try:
            sys.addaudithook(inject_fault)
            function()
        finally:
            os._exit(next(operation_counter) > operation_index)
    return os.waitpid(pid, 0)[1] != 0


def read_files(directory, *, include_hidden=False):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file() and path.name != CHECKSUM_MANIFEST and (include_hidden or path.name[0] != ".")
    }


def write_files(directory, files):
    paths = {directory / name: content for name, content in files.items()}
    write_output_set(directory, paths, stale=[directory / "stale.csv", directory / "notes.txt"])


@pytest.fixture(autouse=True)
def skip_fsync(monkeypatch):
    """Flushing only matters after a power loss, and would take most of the time."""
    monkeypatch.setattr(os, "fsync", lambda _descriptor: None)


@pytest.mark.parametrize("fault", [kill_process, raise_disk_full, raise_interrupt])
def test_the_files_are_all_old_or_all_new_after_a_fault_at_each_operation(tmp_path, fault):
    user_file = {"notes.txt": b"mine"}
    old, new = OLD_FILES | user_file, NEW_FILES | user_file
    outcomes = []
    for operation_index in count():
        directory = tmp_path / str(operation_index)
        write_files(directory, OLD_FILES)
        (directory / "notes.txt").write_bytes(b"mine")
        if not run_with_fault(lambda: write_files(directory, NEW_FILES), fault, operation_index):  # noqa: B023
            break
        visible = read_files(directory)
        if fault is kill_process:
            assert visible.items() <= old.items() or visible.items() <= new.items()
        else:
            assert visible in (old, new)
        recover_directory(directory)
        outcomes.append((old, new).index(read_files(directory, include_hidden=True)))
        write_files(directory, NEW_FILES)
        assert read_files(directory, include_hidden=True) == new
    assert set(outcomes) == {0, 1}


def kill_before_rename(monkeypatch, function, target_name):
    """Call `function` in a child process, which is killed as it installs the file `target_name`."""
    replace = Path.replace

    def replace_or_kill(source, target):
        return kill_process() if target.name == target_name else replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_or_kill)
        assert run_with_fault(function, None, sys.maxsize)


def test_a_killed_recovery_is_resumed_in_a_moved_directory_and_keeps_a_later_edit(tmp_path, monkeypatch):
    killed = tmp_path / "killed"
    write_files(killed, OLD_FILES)
    kill_before_rename(monkeypatch, lambda: write_files(killed, NEW_FILES), "added.csv")
    (killed / "a.csv").write_bytes(b"edited")
    for operation_index in count():
        directory = shutil.copytree(killed, tmp_path / str(operation_index))
        was_killed = run_with_fault(lambda: recover_directory(directory), kill_process, operation_index)  # noqa: B023
        recover_directory(directory)
        assert read_files(directory, include_hidden=True) == OLD_FILES | {"a.csv": b"edited"}
        if not was_killed:
            break
    assert operation_index > 5


@pytest.fixture
def interrupt_without_rollback(monkeypatch, ensemble):
    """A function that stops a command as it installs `target_name`, and leaves what a kill would."""

    def run_command(command_line, target_name):
        replace, is_killed = Path.replace, False

        def replace_or_interrupt(source, target):
            nonlocal is_killed
            is_killed |= target.name == target_name
            return raise_interrupt() if is_killed else replace(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", replace_or_interrupt)
            ensemble(command_line, status=130)

    return run_command


@pytest.mark.parametrize("target_name", ["labels.csv", "model.npz", "report.html"])
def test_predict_restores_the_old_results_of_an_interrupted_cluster(
    ensemble, interrupt_without_rollback, target_name
):
    pd.DataFrame(make_separated_blobs()[0]).add_prefix("v").to_csv("t.csv", index=False)
    ensemble("cluster t.csv --k 2 --out .")
    old_files = read_files(Path())
    interrupt_without_rollback("cluster t.csv --k 3 --out .", target_name)
    assert not Path(target_name).exists()
    ensemble("predict . t.csv --out p.csv")
    assert pd.read_csv("p.csv")["cluster"].tolist() == pd.read_csv("labels.csv")["cluster"].tolist()
    Path("p.csv").unlink()
    assert read_files(Path(), include_hidden=True) == old_files


def test_the_labels_of_consensus_are_in_the_transaction_of_its_report(ensemble, interrupt_without_rollback):
    truth = make_separated_blobs()[1]
    pd.DataFrame({"a": truth, "b": truth > 0}).astype(int).to_csv("p.csv", index=False)
    ensemble("consensus p.csv --k 2 --out c.csv --report out")
    old_files = read_files(Path())
    interrupt_without_rollback("consensus p.csv --k 3 --out c.csv --report out", "report.html")
    recover_directory(Path("out"))
    assert read_files(Path(), include_hidden=True) == old_files


def test_consensus_does_not_replace_the_labels_beside_a_model(ensemble):
    pd.DataFrame(make_separated_blobs()[0]).add_prefix("v").to_csv("t.csv", index=False)
    ensemble("cluster t.csv --no-report --out out")
    assert "another name" in ensemble("consensus out/levels.csv --out out/labels.csv", status=2).stderr
