"""Errors that users see as a message, never as a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from ensemble_cli.messages import Front, Message, MessageLike, Parameter


class InputError(ValueError):
    """Invalid usage, config or input. The message gives the location, the value and the remedy.

    Parameters
    ----------
    message : str, template string or Message
        What is wrong. It may refer to parameters, which each front shows under the names that its user types.
    parameter : str, optional
        The parameter whose value is invalid, if the error concerns one.
    value : object, optional
        That value.

    Attributes
    ----------
    message : Message
        The message as data. ``str(error)`` renders it.
    parameter : str or None
        The name of the invalid parameter. From a public function or an estimator, it is the keyword.
    value : object
        The invalid value, or None.

    Examples
    --------
    >>> from ensemble_cli import ConsensusClustering, InputError
    >>> try:
    ...     ConsensusClustering(n_clusters=0).fit([[0.0], [1.0], [2.0]])
    ... except InputError as error:
    ...     print(error.parameter, error.value)
    n_clusters 0
    """

    def __init__(self, message: MessageLike, *, parameter: str | None = None, value: object = None) -> None:
        self.message = Message(message)
        self.parameter = parameter
        self.value = value
        super().__init__(self.message)

    @classmethod
    def from_invalid_value(
        cls, parameter: str, value: object, expected: str, advice: MessageLike = ""
    ) -> Self:
        """Build the error "`parameter` must be `expected`, got `value`.", followed by any `advice`."""
        problem = t"{Parameter(parameter)} must be {expected}, got {value!r}."
        return cls(
            Message.join(" ", [problem, advice] if advice else [problem]), parameter=parameter, value=value
        )

    def add_prefix(self, prefix: MessageLike) -> None:
        """Put a location, such as ``"data.csv: "``, before the message. The type and the data are kept."""
        self.message = Message(prefix, self.message)

    def __str__(self) -> str:
        return str(self.message)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class MethodError(InputError):
    """A method cannot give a result for this input."""


@contextmanager
def translate_errors(front: Front) -> Iterator[None]:
    """Make an InputError that leaves the block show the parameter names of `front`.

    With nested blocks the innermost front decides, as for a dataset's keys in a config under `ensemble run`.
    """
    try:
        yield
    except InputError as error:
        if error.message.front is None:
            error.message = Message(error.message, front=front)
            if error.parameter is not None and front.names is not None:
                error.parameter = front.names.get(error.parameter, error.parameter)
        raise
