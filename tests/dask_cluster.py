"""A Dask cluster of real scheduler and worker processes on loopback."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

import psutil

from tests.experiments.fixtures import wait_until

LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def kill_process_tree(process):
    with suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            member.kill()
    process.wait()


@contextmanager
def start_cluster(directory, monkeypatch):
    """Yield the scheduler's address and process, and a function that starts a worker."""
    # By default it is the fourth lost worker that makes Dask give up on the tasks that it held.
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    with ExitStack() as stack:

        def start_dask(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK_OPTIONS]
            process = psutil.Popen(command, cwd=directory, stderr=subprocess.DEVNULL)
            stack.callback(kill_process_tree, process)
            return process

        def read_address():
            with suppress(OSError, ValueError):
                return json.loads((directory / "scheduler.json").read_text())["address"]

        def start_worker(*options):
            return start_dask("worker", read_address(), "--nthreads", "1", "--local-directory", ".", *options)

        scheduler = start_dask("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        yield wait_until(read_address), scheduler, start_worker
