"""Formatting of values, lists and counts in messages and reports."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import SupportsIndex

# A value in a message stays short enough to leave room for the remedy on the same line.
MAX_VALUE_LENGTH = 40
# A longer list of names is not read, and a table may have thousands of columns.
MAX_LISTED_VALUES = 8


def truncate_text(text: str, max_length: int, ellipsis: str = "...") -> str:
    """Return `text` with at most `max_length` characters, ending in `ellipsis` if it was cut."""
    return text if len(text) <= max_length else text[: max_length - len(ellipsis)] + ellipsis


def format_value(value: object) -> str:
    """Quote a cell or a name, truncated to `MAX_VALUE_LENGTH` characters."""
    return repr(truncate_text(str(value), MAX_VALUE_LENGTH))


def format_list(values: Iterable[object]) -> str:
    """Quote the first `MAX_LISTED_VALUES` values and count the rest."""
    items = list(values)
    text = ", ".join(map(format_value, items[:MAX_LISTED_VALUES]))
    n_omitted = len(items) - MAX_LISTED_VALUES
    return f"{text} and {n_omitted:,} more" if n_omitted > 0 else text


def format_count(count: SupportsIndex, noun: str) -> str:
    """Return "1 row" or "1,200 rows", for a noun with a regular plural."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def suggest_choice(value: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the choice closest to `value`, or all choices if none is close."""
    distinct_choices = list(dict.fromkeys(choices))
    choices_by_lowercase = {choice.lower(): choice for choice in distinct_choices}
    if matches := get_close_matches(value.lower(), choices_by_lowercase, n=1):
        return f"Did you mean {choices_by_lowercase[matches[0]]!r}?"
    if distinct_choices:
        return f"Choose from: {', '.join(distinct_choices)}."
    return "There are none to choose from."
