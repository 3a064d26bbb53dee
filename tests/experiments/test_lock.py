"""The lock of a results directory on a file system without `flock`."""

import errno
import os
import subprocess
import sys

import pytest

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.store import lock
from ensemble_cli.experiments.store.schema import RunRecord
from ensemble_cli.experiments.store.writer import LOCK_FILE, open_store
from tests.experiments.fixtures import wait_until

fcntl = pytest.importorskip("fcntl")

LEASE_DURATION = 1.5
# A job on another host: it takes the lock, and holds it until its standard input closes.
HOLDER_SCRIPT = f"""
import errno, fcntl, socket, sys
from pathlib import Path
from unittest.mock import Mock

socket.gethostname = lambda: "another-host"
fcntl.flock = Mock(side_effect=OSError(errno.ENOSYS, "Function not implemented"))
from ensemble_cli.experiments.store import lock

lock.LEASE_DURATION = {LEASE_DURATION}
with lock.create_lock(Path(sys.argv[1])):
    print("locked", flush=True)
    sys.stdin.read()
"""


def disable_flock(monkeypatch, error_number=errno.ENOSYS):
    def raise_error(*_):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(fcntl, "flock", raise_error)
    monkeypatch.setattr(lock, "LEASE_DURATION", LEASE_DURATION)


def test_job_on_another_host_blocks_only_while_it_is_alive(tmp_path, monkeypatch):
    disable_flock(monkeypatch)
    command = [sys.executable, "-c", HOLDER_SCRIPT, tmp_path / LOCK_FILE]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdout.readline() == "locked\n"
        with pytest.raises(InputError, match="another `ensemble run` is writing"), open_store(tmp_path):
            pass
        holder.kill()
    assert "another-host" in (tmp_path / f"{LOCK_FILE}-lease").read_text()
    with open_store(tmp_path) as store:
        assert store.directory == tmp_path


@pytest.mark.parametrize("error_number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
@pytest.mark.parametrize("content", ["", "123\nanother-host\n"])
def test_lock_file_of_an_earlier_run_does_not_block(tmp_path, monkeypatch, error_number, content):
    disable_flock(monkeypatch, error_number)
    (tmp_path / LOCK_FILE).write_text(content)
    with open_store(tmp_path):
        assert (tmp_path / f"{LOCK_FILE}-lease").exists()
    assert not (tmp_path / f"{LOCK_FILE}-lease").exists()


def test_run_that_has_lost_its_lease_stops_writing(tmp_path, monkeypatch):
    disable_flock(monkeypatch)
    with open_store(tmp_path) as store:
        (tmp_path / f"{LOCK_FILE}-lease").unlink()
        record = RunRecord(key="key", repeat=0, status="failed")
        with pytest.raises(InputError, match="was lost"):
            wait_until(lambda: store.append_run(record), timeout=30)
