"""Progress events of long computations, delivered to the listener of the current context."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ensemble_cli.messages import MessageLike


class ProgressListener:
    """A receiver of progress events. This base class ignores them all."""

    def on_stage(self, text: str, fraction: float | None) -> None:
        """Handle the current stage of a computation, and its completed `fraction` if that is known."""

    def on_note(self, message: MessageLike) -> None:
        """Handle a note for the user."""

    def on_problem(self, message: MessageLike) -> None:
        """Handle a failure that does not stop the computation: an unavailable dataset or a failed run."""

    def on_runs_planned(self, n_runs: int, total_work: int) -> None:
        """Handle the start of an experiment's runs. The work of a run is its number of rows."""

    def on_runs_finished(self, n_runs: int, work: int) -> None:
        """Handle newly finished runs. While none finishes, it is called periodically with zeros."""

    def on_run_active(self, activity: str, dataset: str, seconds: float) -> None:
        """Handle the longest-running `activity`, such as a method. It is called periodically."""


_SILENT_LISTENER = ProgressListener()
_current_listener: ContextVar[ProgressListener] = ContextVar("progress_listener", default=_SILENT_LISTENER)


def get_progress_listener() -> ProgressListener:
    """Return the listener of the current context."""
    return _current_listener.get()


@contextmanager
def use_progress_listener(listener: ProgressListener = _SILENT_LISTENER) -> Iterator[None]:
    """Send the events within the block to `listener`. By default they are discarded."""
    token = _current_listener.set(listener)
    try:
        yield
    finally:
        _current_listener.reset(token)


def report_stage(text: str, fraction: float | None = None) -> None:
    """Report the current stage of a computation, and its completed `fraction` if that is known."""
    get_progress_listener().on_stage(text, fraction)


def report_note(message: MessageLike) -> None:
    """Report something that the user should read."""
    get_progress_listener().on_note(message)


def report_problem(message: MessageLike) -> None:
    """Report a failure that does not stop the computation."""
    get_progress_listener().on_problem(message)
