"""Errors and warnings in terms of the keywords of a Python callable."""

import warnings
from collections.abc import Iterable

from ensemble_cli.messages import Front, MessageLike, Syntax

# The command-line parameters that have another name in Python, by keyword.
_PARAMETERS_BY_KEYWORD = {
    "n_clusters": ("k",),
    "n_resamples": ("resamples",),
    "random_state": ("seed",),
    "n_jobs": ("jobs",),
    "method_params": ("param", "params"),
    "methods": ("method",),
    "datasets": ("dataset",),
    "ensemble_size": ("size",),
    "missing_values": ("missing_value",),
    "feature_types": ("feature_type",),
    "n_bootstrap": ("bootstrap",),
}


def build_keyword_front(keywords: Iterable[str]) -> Front:
    """Return the front of a Python callable that has exactly these `keywords`."""
    names = {
        parameter: keyword
        for keyword in keywords
        for parameter in (keyword, *_PARAMETERS_BY_KEYWORD.get(keyword, ()))
    }
    return Front(Syntax.KEYWORD, names)


def emit_warnings(messages: Iterable[MessageLike], front: Front) -> None:
    """Issue each message as a UserWarning, attributed to the caller of the calling public function."""
    for message in messages:
        warnings.warn(front.render(message), stacklevel=3)


def to_name_list(names: str | Iterable[str] | None) -> list[str]:
    """Convert None, one name or several names to a list."""
    return [names] if isinstance(names, str) else [] if names is None else list(names)
