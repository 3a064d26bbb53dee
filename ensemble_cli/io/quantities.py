"""Parsing of numbers with a unit, such as `12 kg`, and of durations, such as `1:49:17`."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache

from ensemble_cli.io.cells import MISSING_MARKERS, is_number, parse_bare_number, split_symbol

# The unit of a column of durations, which are converted to seconds. No other unit contains a colon.
DURATION_UNIT = "h:mm:ss"

# Bounds the number of texts from which a column's unit is inferred.
_MAX_SAMPLE_TEXTS = 500
# One or two words after a number: `kg`, `°C`, `km/h`, `m2`, `sq. ft`.
_UNIT_WORD = r"(?:[^\W\d_]|[°‰/·]){1,12}[23]?\.?"
_UNIT_PATTERN = re.compile(rf"(.*\d\)?) ?({_UNIT_WORD}(?: {_UNIT_WORD})?)")
# A shorter unit that ends in `s` is not a plural: `ms`.
_MIN_PLURAL_LENGTH = 3

_AMOUNT = r"\d+(?:[.,]\d+)?"
# `49:17.5`, `1:49:17`, and `2 days, 1:49:17` as Python and pandas write it.
_CLOCK_PATTERN = re.compile(r"(-)?(?:(\d+) days?,? )?(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)")
# `1h 20m`, `1 hr 20 min`, and `PT1H20M` of ISO 8601.
_WORDS_PATTERN = re.compile(
    rf"(-)?p?(?:({_AMOUNT}) ?d(?:ays?)?,? ?)?t?(?:({_AMOUNT}) ?h(?:(?:ou)?rs?)?,? ?)?"
    rf"(?:({_AMOUNT}) ?m(?:in(?:ute)?s?)?,? ?)?(?:({_AMOUNT}) ?s(?:ec(?:ond)?s?)?)?(?<=[dhmsyrnec])",
    re.IGNORECASE,
)
_SECONDS_PER_PART = (86_400, 3600, 60, 1)


def parse_duration(text: str) -> float | None:
    """Return the seconds of a duration, or None for other text. Two parts are minutes and seconds."""
    match = _CLOCK_PATTERN.fullmatch(text) or _WORDS_PATTERN.fullmatch(text)
    if not match or not any(match.groups()[1:]):
        return None
    sign, *parts = match.groups("0")
    seconds = sum(
        float(part.replace(",", ".")) * factor for part, factor in zip(parts, _SECONDS_PER_PART, strict=True)
    )
    return -seconds if sign == "-" else seconds


def split_unit(text: str) -> tuple[str, str]:
    """Split `$1.2M` into `1.2` and `$M`. The unit is singular, and empty if there is none."""
    text, symbol = split_symbol(text)
    match = _UNIT_PATTERN.fullmatch(unicodedata.normalize("NFKC", text))
    if not match or is_number(text):  # `1e2` has no unit
        return text, symbol
    word = match[2].removesuffix(".")
    return match[1], symbol + (word.removesuffix("s") if len(word) >= _MIN_PLURAL_LENGTH else word)


@cache
def is_symbol(unit: str) -> bool:
    """Return whether `unit` is empty, a currency or `%`, which some cells of a column may omit."""
    return not split_symbol(f"0 {unit}")[0].removeprefix("0").strip()


def infer_unit(texts: Sequence[str]) -> str:
    """Return the unit that most of `texts` have, or else their most common symbol, or else ""."""
    sample = [text for text in texts[:: len(texts) // _MAX_SAMPLE_TEXTS + 1] if text not in MISSING_MARKERS]
    unit_counts = Counter(unit for number, unit in map(split_unit, sample) if unit and is_number(number))
    unit, count = unit_counts.most_common(1)[0] if unit_counts else ("", 0)
    n_durations = sum(parse_duration(text) is not None for text in sample)
    # `45m` is a duration beside `1h 20m`, and otherwise has the unit `m`.
    if n_durations > count and 2 * n_durations > len(sample):
        return DURATION_UNIT
    return unit if 2 * count > len(sample) or is_symbol(unit) else ""


def parse_quantity(text: str, unit: str, decimal_separator: str) -> float | None:
    """Parse a cell of a column that has `unit`. Return None if it is not a number, or has another unit."""
    if unit == DURATION_UNIT:
        seconds = parse_duration(text)
        return parse_bare_number(text, decimal_separator) if seconds is None else seconds
    if is_symbol(unit):
        number, symbol = split_symbol(text)
        return None if unit and symbol not in ("", unit) else parse_bare_number(number, decimal_separator)
    number, cell_unit = split_unit(text)
    value = parse_bare_number(number, decimal_separator)
    # Beside `1.2k`, a bare `950` has another scale. Zero is the same in any.
    return value if cell_unit == unit or (value == 0 and not cell_unit) else None


def parse_any_quantity(text: str, unit: str) -> float | None:
    """Apply `parse_quantity` with a decimal point or, failing that, with a decimal comma."""
    value = parse_quantity(text, unit, ".")
    return parse_quantity(text, unit, ",") if value is None else value
