"""A fresh interpreter that imports and compiles this package once, and forks the workers on Linux.

The calling process is never forked: user code may have given it thread pools or a CUDA context, which do
not survive a fork. The fork server of multiprocessing is unsuitable, because it imports the calling script
and is shared with that script's own processes.

This module imports little, so that the server can start while the caller imports the rest of the package.
"""

import atexit
import gc
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, NamedTuple, NoReturn

from ensemble_cli.errors import InputError

# On macOS the system libraries do not survive a fork, and Windows has none.
IS_SUPPORTED = sys.platform == "linux"
# With these, numerical libraries start no thread pool.
SINGLE_THREAD_VARIABLES = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")

# pandas imports pyarrow, whose allocator would start a thread.
_SERVER_VARIABLES = SINGLE_THREAD_VARIABLES | {"JE_ARROW_MALLOC_CONF": "background_thread:false"}
_STDERR = 2
# Ctrl-C reaches the whole process group, and the caller handles it.
_SERVER_PROGRAM = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path[:] = sys.argv[2:]
import {__package__}.worker, {__name__} as fork_server
fork_server.serve_requests(int(sys.argv[1]))
"""


class ForkedProcess:
    """A child of the fork server, with the `pid`, `join` and `exitcode` of a `multiprocessing.Process`.

    The server calls `prepare()`, whose effects later children inherit too, and the child calls
    `target(connection, server_pid)`. Neither function may refer to user code, since the server unpickles it.
    """

    def __init__(
        self, prepare: Callable[[], None], target: Callable[[Connection, int], None], connection: Connection
    ) -> None:
        self.exitcode: int | None = None
        request = _ForkRequest(prepare, target, _CallerState.capture())
        for _ in range(2):  # a server that was killed since its last request is replaced
            self._server = _get_server()
            with suppress(EOFError, ConnectionError):
                self.pid = self._server.send_request(request, [connection.fileno(), _STDERR])
                return
        raise InputError(
            "the process that starts the workers died twice: a crash, or too little memory. "
            "Finished runs are stored; the same command resumes."
        )

    def join(self) -> None:
        """Wait for the process to exit, and set `exitcode`."""
        try:
            self.exitcode = self._server.send_request(self.pid, [])
        except EOFError, OSError:
            self.exitcode = -signal.SIGKILL  # the parent-death signal of a worker


def start_fork_server() -> None:
    """Start the server in the background, if the platform supports it and it is not running."""
    if IS_SUPPORTED:
        _get_server()


class _CallerState(NamedTuple):
    """What a child of the caller would inherit, and may have changed since the server started."""

    environment: dict[str, str]
    working_directory: str
    temporary_directory: str | None
    search_paths: list[str]
    arguments: list[str]

    @classmethod
    def capture(cls) -> _CallerState:
        """Read the state of this process."""
        return cls(dict(os.environ), os.getcwd(), tempfile.tempdir, sys.path, sys.argv)  # noqa: PTH109

    def restore(self) -> None:
        """Give this process the state."""
        os.environ.clear()
        os.environ.update(self.environment)
        os.chdir(self.working_directory)
        tempfile.tempdir = self.temporary_directory
        sys.path[:] = self.search_paths
        sys.argv[:] = self.arguments


class _ForkRequest(NamedTuple):
    """A request for a child. The descriptors of its connection and of its stderr follow it."""

    prepare: Callable[[], None]
    target: Callable[[Connection, int], None]
    caller_state: _CallerState


class _Server:
    """The caller's handle of a server process, which exits when `connection` closes."""

    def __init__(self) -> None:
        self.connection, server_connection = Pipe()
        self._request_lock = threading.Lock()
        with server_connection:
            descriptor = server_connection.fileno()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _SERVER_PROGRAM, str(descriptor), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env=os.environ | _SERVER_VARIABLES,
                pass_fds=[descriptor],
            )

    def send_request(self, request: _ForkRequest | int, descriptors: list[int]) -> int:
        """Return the id of a new child or, if `request` is a child's id, its exit code."""
        with self._request_lock:
            try:
                self.connection.send(request)
                if descriptors:
                    with _duplicate_socket(self.connection) as channel:
                        socket.send_fds(channel, [b"\0"], descriptors)
                return self.connection.recv()
            except BaseException:
                self.stop()  # after Ctrl-C, the unread reply would be taken for that of the next request
                raise

    def stop(self) -> None:
        """Kill the server, and thereby its children."""
        self._process.kill()
        self._process.wait()
        self.connection.close()


_server: _Server | None = None
_server_lock = threading.Lock()


def _get_server() -> _Server:
    """Return this process's server. It is kept between experiments, so that only the first waits for it."""
    global _server
    with _server_lock:
        if _server is None or _server.connection.closed:
            _server = _Server()
        return _server


@atexit.register
def _stop_server() -> None:
    """Stop this process's server, if it has one."""
    if _server:
        _server.stop()


def _release_server() -> None:
    """In a process that the caller has forked, release the caller's server."""
    global _server, _server_lock
    if _server:
        _server.connection.close()
    _server = None
    _server_lock = threading.Lock()


if IS_SUPPORTED:
    os.register_at_fork(after_in_child=_release_server)


def _duplicate_socket(connection: Connection) -> socket.socket:
    """Return a blocking socket for `connection`, through which descriptors can be passed."""
    channel = socket.fromfd(connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM)
    channel.setblocking(True)  # a default timeout would make `connection` non-blocking too
    return channel


def serve_requests(descriptor: int) -> NoReturn:
    """Answer the requests that arrive on the connection `descriptor`, until it closes."""
    connection: Any = Connection(descriptor)
    with suppress(EOFError, ConnectionError):
        while True:
            request = connection.recv()
            if isinstance(request, _ForkRequest):
                connection.send(_fork_child(request, connection))
            else:
                connection.send(os.waitstatus_to_exitcode(os.waitpid(request, 0)[1]))
    os._exit(0)


def _fork_child(request: _ForkRequest, connection: Connection) -> int:
    """Carry out `request`, and return the id of the child."""
    with _duplicate_socket(connection) as channel:
        descriptors = socket.recv_fds(channel, 1, 2)[1]
    if not descriptors:
        raise EOFError
    request.prepare()
    gc.freeze()  # a collection in the child would copy every page that holds an inherited object
    server_pid = os.getpid()
    if pid := os.fork():
        for descriptor in descriptors:
            os.close(descriptor)
        return pid
    try:
        connection.close()
        connection_descriptor, stderr_descriptor = descriptors
        os.set_inheritable(connection_descriptor, False)
        os.dup2(stderr_descriptor, _STDERR)
        os.close(stderr_descriptor)
        request.caller_state.restore()
        request.target(Connection(connection_descriptor), server_pid)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
