"""Parsing of the text of one cell: numbers, dates and missing-value markers."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

# Several heuristics parse the same sample of cells, which is about this large.
_MAX_CACHED_NUMBERS = 30_000


def _expand_letter_cases(*markers: str) -> frozenset[str]:
    """Return each marker as given and in lower, upper and title case."""
    return frozenset(
        variant for marker in markers for variant in (marker, marker.lower(), marker.upper(), marker.title())
    )


# Missing in any column. Among text labels, `NA` and `None` can be labels themselves.
LABEL_MISSING_MARKERS = frozenset(("", "?"))
# Missing in a categorical feature. `NA` counts in upper case only, since `Na` can be a category.
CATEGORY_MISSING_MARKERS = (
    LABEL_MISSING_MARKERS
    | {"NA", "\\N", ".."}  # `\N` of MySQL and PostgreSQL, `..` of the World Bank and the OECD
    | _expand_letter_cases("N/A", "#N/A", "NaN", "<NA>", "null", "(null)", "<null>")
)
# Replaces a workbook's formula that has no stored value.
UNCALCULATED_MARKER = "#UNCALCULATED!"
# Missing in a numeric column: all of the above, further placeholders, and the error values of spreadsheets.
MISSING_MARKERS = (
    CATEGORY_MISSING_MARKERS
    | _expand_letter_cases("NA", "-NaN", "NaT", "None", "missing", "n.a.", "n.a")
    | {".", "...", "…", ":", "-", "--", "---", "–", "—"}
    | {"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", UNCALCULATED_MARKER}
)


def _compile_number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    """Compile the pattern of a number with these separators. A space or an apostrophe also groups digits."""
    indian_groups = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if thousands == "," else ""  # 10,80,000
    integer_part = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+{indian_groups}|(?=[{decimal}]\d)"
    return re.compile(
        rf"[+-]?(?:(?:{integer_part})(?:[{decimal}]\d*)?(?:e[+-]?\d+)?|inf|infinity)",
        re.IGNORECASE | re.ASCII,
    )


# By decimal separator: the pattern of a number, and its translation into the syntax of `float`.
_NUMBER_PATTERNS = {".": _compile_number_pattern(".", ","), ",": _compile_number_pattern(",", ".")}
_FLOAT_TRANSLATIONS = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}
_MINUS_TRANSLATION = str.maketrans("−–—", "---")

# Unicode's currency signs, perhaps after a country as in `R$`.
_CURRENCY_SIGN = r"(?:[A-Z]{1,3}(?=\$))?[$¢-¥֏؋৳฿៛\u20a0-\u20c0﷼＄￠￡￥￦]"
# Only known names may precede a number, since other words there make an id or a category: `INV 1001`.
_CURRENCY_NAME = (
    "AED|ARS|AUD|BDT|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|GHS|HKD|HUF|IDR|ILS|INR|JPY|KES|KRW|LKR|"
    "MXN|MYR|NGN|NOK|NZD|PHP|PKR|PLN|QAR|RMB|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR|"
    "Fr|Ft|Kč|KSh|Ksh|kr|RM|Rp|Rs|zł"
)
_SYMBOL_PATTERN = re.compile(
    rf"({_CURRENCY_SIGN}|[%％])|^[(+−-]?\b({_CURRENCY_NAME})(?:\.\s?|\s)|(?<=[\d\s])({_CURRENCY_NAME})\.?$"
)

_MONTHS = "january|february|march|april|may|june|july|august|september|sept|october|november|december"
_MONTH_ABBREVIATIONS = "|".join(month[:3] for month in _MONTHS.split("|"))
_DATE = (
    r"\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){1,2}|(?:19|20)\d\d-\d\d"
    # Without a leading day the month must match exactly, so that `Market 12` and `Decile 10` are not dates.
    rf"|(?:\d\d?[-. ]+(?:{_MONTH_ABBREVIATIONS})[a-z]*|{_MONTH_ABBREVIATIONS}|{_MONTHS})"
    r"\.?[- ](?:\d\d?,? )?(?:\d\d){1,2}"
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:z|utc|[+-]\d\d:?\d\d)?"
_DATETIME_PATTERN = re.compile(rf"(?:{_DATE})(?:,?[ t]{_TIME})?|{_TIME}", re.IGNORECASE)


def normalize_text(text: str) -> str:
    """Apply Unicode normalization form NFC, strip whitespace, and collapse each run of it to one space."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def split_symbol(text: str) -> tuple[str, str]:
    """Split text into the rest and its currency or percent sign, if any. An accountant's `$ -` is zero."""
    if not (match := _SYMBOL_PATTERN.search(text)):
        return text, ""
    group = match.lastindex or 0
    before, after = text[: match.start(group)].strip(), text[match.end() :].strip()
    rest = before + after
    return "0" if rest in ("-", "−", "–", "—") else rest, match[group]


def parse_bare_number(text: str, decimal_separator: str) -> float | None:
    """Parse text such as `1,234.5`, or the negative `(12)` and `12-`. Return None for other text."""
    if text[:1].isalpha() and text[0] not in "iI":  # fast path: only `inf` starts with a letter
        return None
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_MINUS_TRANSLATION)
    text = text.strip()
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1].strip()}"
    elif text.endswith("-"):  # `12,-` is a price without cents
        text = text[:-1] if text[-2:-1] == decimal_separator else f"-{text[:-1]}"
    if not _NUMBER_PATTERNS[decimal_separator].fullmatch(text):
        return None
    return float(text.translate(_FLOAT_TRANSLATIONS[decimal_separator]))


def parse_number(text: str, decimal_separator: str) -> float | None:
    """Parse a number that may have a currency or percent sign. Return None for other text."""
    value = parse_bare_number(text, decimal_separator)
    return parse_bare_number(split_symbol(text)[0], decimal_separator) if value is None else value


@lru_cache(maxsize=_MAX_CACHED_NUMBERS)
def parse_any_number(text: str) -> float | None:
    """Parse `text` with a decimal point or, failing that, with a decimal comma."""
    value = parse_number(text, ".")
    return parse_number(text, ",") if value is None else value


def is_number(text: str) -> bool:
    """Return whether `text` is a number with either decimal separator."""
    return parse_any_number(text) is not None


def is_text_token(text: str) -> bool:
    """Return whether `text` is neither a number nor a missing-value marker."""
    return text not in MISSING_MARKERS and not is_number(text)


def is_datetime(text: str) -> bool:
    """Return whether `text` is a date, a time or both."""
    return _DATETIME_PATTERN.fullmatch(text) is not None


def select_missing_markers(labels: Iterable[str]) -> frozenset[str]:
    """Return the missing-value markers for `labels`: `NA` and `None` are missing only among numbers."""
    return LABEL_MISSING_MARKERS if any(map(is_text_token, labels)) else MISSING_MARKERS
