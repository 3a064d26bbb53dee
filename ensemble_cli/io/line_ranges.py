"""Sets of line numbers in the syntax of the options `skip_lines` and `keep_lines`: "2,3,151-153"."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from ensemble_cli.errors import InputError

_RANGE_PATTERN = re.compile(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?")


def parse_line_ranges(text: str | None, parameter: str) -> list[range]:
    """Parse the value of `parameter`, or raise an InputError. None gives no ranges."""
    line_ranges = []
    for item in [] if text is None else str(text).split(","):
        match = _RANGE_PATTERN.fullmatch(item)
        if not (match and 1 <= int(match[1]) <= int(match[2] or match[1])):
            raise InputError.from_invalid_value(
                parameter, text, "line numbers from 1 and ascending ranges, such as 2,3,151-153"
            )
        line_ranges.append(range(int(match[1]), int(match[2] or match[1]) + 1))
    return line_ranges


def contains_line(line_ranges: Iterable[range], line_number: int) -> bool:
    """Return whether one of `line_ranges` contains `line_number`."""
    return any(line_number in line_range for line_range in line_ranges)


def clear_lines(content: str, line_ranges: Sequence[range]) -> str:
    """Empty the lines in `line_ranges`, so that the others keep their numbers."""
    if not line_ranges:
        return content
    lines = content.split("\n", max(line_range.stop for line_range in line_ranges) - 1)
    for line_range in line_ranges:
        indices = slice(line_range.start - 1, line_range.stop - 1)
        lines[indices] = [""] * len(lines[indices])
    return "\n".join(lines)


def format_line_ranges(line_numbers: Iterable[int]) -> str:
    """Invert `parse_line_ranges`. A run of three or more consecutive lines becomes a range."""
    items: list[str] = []
    for _, pairs in groupby(enumerate(sorted(set(line_numbers))), key=lambda pair: pair[1] - pair[0]):
        run = [str(line_number) for _, line_number in pairs]
        items += run if len(run) < 3 else [f"{run[0]}-{run[-1]}"]
    return ",".join(items)
