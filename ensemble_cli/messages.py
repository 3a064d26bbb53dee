"""Messages that refer to parameters, rendered with the names that the user typed.

One parameter is ``--k`` on the command line and ``n_clusters`` in an estimator, and some exist in one front
only. Library code therefore puts a `Parameter` into a template string, and the front renders it.

Examples
--------
>>> advice = IfAvailable(t" Give {Parameter('decimal', 'comma')}.")
>>> message = Message(t"{Parameter('k')} is too large.{advice}")
>>> Front(Syntax.OPTION, {"k": "--k", "decimal": "--decimal"}).render(message)
'--k is too large. Give --decimal comma.'
>>> Front(Syntax.KEYWORD, {"k": "n_clusters"}).render(message)
'`n_clusters` is too large.'
"""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from string.templatelib import Template, convert

type MessageLike = str | Template | Message | Parameter | OneOf | IfAvailable
type _Part = str | Message | Parameter | OneOf | IfAvailable


@dataclass(frozen=True)
class Parameter:
    """A reference to a user-facing parameter.

    Parameters
    ----------
    name : str
        The command-line option without dashes (``id_column`` for ``--id-column``), or else the keyword.
    value : str, number, bool or tuple, optional
        A value to advise, shown in the front's syntax. A tuple stands for a repeated option or a list.
    """

    name: str
    value: str | float | tuple[str | float, ...] | None = None


@dataclass(frozen=True, init=False)
class OneOf:
    """Alternatives, rendered as "a, b or c" without those whose parameters the front lacks."""

    alternatives: tuple[Message, ...]

    def __init__(self, *alternatives: MessageLike) -> None:
        object.__setattr__(self, "alternatives", tuple(map(Message, alternatives)))


@dataclass(frozen=True, init=False)
class IfAvailable:
    """Advice that is rendered only if the front has its parameters, and as `otherwise` if not."""

    advice: Message
    otherwise: Message

    def __init__(self, advice: MessageLike, otherwise: MessageLike = "") -> None:
        object.__setattr__(self, "advice", Message(advice))
        object.__setattr__(self, "otherwise", Message(otherwise))


@dataclass(frozen=True, init=False)
class Message:
    """Text with references to parameters. It is immutable, hashable and picklable.

    Parameters
    ----------
    *contents : str, template string, Message, Parameter, OneOf or IfAvailable
        Concatenated. A template string may interpolate any of these; other values format as in an f-string.
    front : Front, optional
        Fixes the rendering, whichever front shows the message later. By default ``str(message)`` shows
        Python keywords.
    """

    parts: tuple[_Part, ...]
    front: Front | None

    def __init__(self, *contents: MessageLike, front: Front | None = None) -> None:
        object.__setattr__(self, "parts", tuple(part for each in contents for part in _iter_parts(each)))
        object.__setattr__(self, "front", front)

    @classmethod
    def join(cls, separator: str, items: Iterable[MessageLike]) -> Message:
        """Concatenate `items` with `separator` between them, like `str.join`."""
        return cls(*[content for item in items for content in (separator, item)][1:])

    def __str__(self) -> str:
        return Front(Syntax.KEYWORD).render(self)

    def __hash__(self) -> int:
        return hash(self.parts)


def _iter_parts(content: MessageLike) -> Iterator[_Part]:
    if isinstance(content, Message) and content.front is None:
        yield from content.parts
    elif not isinstance(content, Template):
        yield content
    else:
        for item in content:
            if isinstance(item, str):
                yield item
            elif isinstance(item.value, Template | Message | Parameter | OneOf | IfAvailable):
                yield from _iter_parts(item.value)
            else:
                yield format(convert(item.value, item.conversion), item.format_spec)


class Syntax(Enum):
    """How a front spells a parameter with a value."""

    OPTION = auto()  # --decimal comma
    CONFIG_KEY = auto()  # `decimal: comma`
    KEYWORD = auto()  # `decimal='comma'`


@dataclass(frozen=True)
class Front:
    """The parameters of one command, config section or Python callable.

    Parameters
    ----------
    syntax : Syntax
    names : mapping of str to str, optional
        What the user types, by `Parameter.name`. The front lacks all other parameters. By default it has
        every parameter, under the same name.
    """

    syntax: Syntax
    names: Mapping[str, str] | None = None

    def render(self, content: MessageLike) -> str:
        """Return the text of `content` with this front's parameter names."""
        return "".join(map(self._render_part, _iter_parts(content)))

    def _render_part(self, part: _Part) -> str:
        match part:
            case Message():
                return (part.front or self).render(Message(*part.parts))
            case Parameter():
                return self._format_parameter(part)
            case IfAvailable():
                return self.render(part.advice if self._supports(part.advice) else part.otherwise)
            case OneOf():
                supported = list(filter(self._supports, part.alternatives)) or part.alternatives
                *others, last = map(self.render, supported)
                return f"{', '.join(others)} or {last}" if others else last
        return part

    def _supports(self, part: _Part) -> bool:
        match part:
            case Message(front=None):
                return all(map(self._supports, part.parts))
            case Parameter():
                return self.names is None or part.name in self.names
            case OneOf():
                return any(map(self._supports, part.alternatives))
        return True

    def _format_parameter(self, parameter: Parameter) -> str:
        name, value = (self.names or {}).get(parameter.name, parameter.name), parameter.value
        if self.syntax is Syntax.OPTION and name.startswith("--"):
            if value is None or isinstance(value, bool):
                return f"--no-{name[2:]}" if value is False else name
            values = value if isinstance(value, tuple) else (value,)
            return " ".join(f"{name} {shlex.quote(str(each))}" for each in values)
        if value is None:
            return f"`{name}`"
        if self.syntax is Syntax.KEYWORD:
            return f"`{name}={list(value) if isinstance(value, tuple) else value!r}`"
        if isinstance(value, tuple):
            return f"`{name}: [{', '.join(map(str, value))}]`"
        return f"`{name}: {str(value).lower() if isinstance(value, bool) else value}`"
