"""The apostrophe that keeps a spreadsheet from evaluating a CSV cell as a formula (CSV injection)."""

import re

# A spreadsheet evaluates a cell that starts like this.
_FORMULA_PREFIX = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def escape_spreadsheet_formula(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `text` as a formula. Numbers are unchanged."""
    return "'" + text if _FORMULA_PREFIX.match(text) and not _NUMBER.fullmatch(text) else text


def unescape_spreadsheet_formula(text: str) -> str:
    """Remove the apostrophe that `escape_spreadsheet_formula` adds, and keep any other."""
    return text[1:] if text.startswith("'") and escape_spreadsheet_formula(text[1:]) == text else text
