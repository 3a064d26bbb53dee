"""Escaping of users' text for terminals, spreadsheets, Markdown and LaTeX. The templates escape HTML."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence

from ensemble_cli.formula_guard import escape_spreadsheet_formula

# An underscore between two letters or digits is not emphasis, and needs no escape.
_MARKDOWN_SPECIAL_CHARACTER = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")
_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "[": "{[}",  # after \\ or a rule, a bare [ or * would be parsed as an argument
        "*": "{*}",
        "±": r"$\pm$",
        "†": r"$\dagger$",
        "‡": r"$\ddagger$",
        "×": r"$\times$",
        "–": r"\textendash{}",
    }
)
# TeX would typeset -- as a dash, and '' as a quotation mark.
_LATEX_LIGATURE = re.compile(r"-(?=-)|'(?=')")
# Letters that do not decompose into an ASCII letter and an accent.
_LATEX_LETTERS = {"ß": r"\ss", "ø": r"\o", "Ø": r"\O", "æ": r"\ae", "ł": r"\l", "Ł": r"\L", "µ": r"$\mu$"}
_LATEX_ACCENT_COMMANDS = {
    "\N{COMBINING GRAVE ACCENT}": "`",
    "\N{COMBINING ACUTE ACCENT}": "'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": "^",
    "\N{COMBINING TILDE}": "~",
    "\N{COMBINING DIAERESIS}": '"',
    "\N{COMBINING RING ABOVE}": "r",
    "\N{COMBINING CARON}": "v",
    "\N{COMBINING CEDILLA}": "c",
}
# LaTeX has no command with the Unicode name of these two.
_GREEK_WITHOUT_COMMAND = "\N{GREEK SMALL LETTER OMICRON}\N{GREEK SMALL LETTER FINAL SIGMA}"


def escape_control_characters(text: str) -> str:
    """Replace line breaks and other unprintable characters, which a terminal would interpret, by escapes."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def format_csv(rows: Iterable[Sequence[object]]) -> str:
    """Format rows as CSV that is safe to open in a spreadsheet. None and NaN become empty cells."""
    buffer = io.StringIO()
    # Only NaN differs from itself. The expression is inline because it runs for every cell of large files.
    csv.writer(buffer, lineterminator="\n").writerows(
        [
            escape_spreadsheet_formula(cell) if isinstance(cell, str) else (cell if cell == cell else None)
            for cell in row
        ]
        for row in rows
    )
    return buffer.getvalue()


def escape_markdown(text: str) -> str:
    """Escape Markdown syntax and inline HTML."""
    escaped = _MARKDOWN_SPECIAL_CHARACTER.sub(r"\\\g<0>", escape_control_characters(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;")


def escape_latex(text: str) -> str:
    """Escape LaTeX's special characters. Non-ASCII letters remain, for `convert_to_latex_glyph`."""
    return _LATEX_LIGATURE.sub(r"\g<0>{}", escape_control_characters(text).translate(_LATEX_ESCAPES))


def convert_to_latex_glyph(character: str) -> str:
    """Return LaTeX that prints a non-ASCII character in pdflatex's standard fonts, or else its code point."""
    if character in _LATEX_LETTERS:
        return _LATEX_LETTERS[character]
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _LATEX_ACCENT_COMMANDS:
        return f"\\{_LATEX_ACCENT_COMMANDS[accents[0]]}{{{letter}}}"
    if "α" <= character <= "ω" and character not in _GREEK_WITHOUT_COMMAND:
        name = unicodedata.name(character).split()[-1].lower().replace("lamda", "lambda")
        return f"$\\{name}$"
    return format_code_point(character)


def format_code_point(character: str) -> str:
    """Return the substitute for a character that a font lacks, such as "[U+6570]"."""
    return f"[U+{ord(character):04X}]"
