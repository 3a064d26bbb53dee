"""Citations of the built-in methods and datasets, as text and as BibTeX.

The publications are in `references.toml`, and the credits of the datasets in the catalogue. No method is
imported, so a report can cite its methods without loading numba.
"""

import re
import tomllib
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ensemble_cli import __version__
from ensemble_cli.resources import DATA_DIRECTORY

_BIBLIOGRAPHY_FILE = Path(__file__).with_name("references.toml")

# Characters that LaTeX interprets, and non-ASCII characters that have no Unicode decomposition.
_LATEX_BY_CHARACTER = {
    **{character: f"\\{character}" for character in "&%$#_"},
    # BibTeX counts even escaped braces, so an unpaired one would end the field.
    "{": r"{\textbraceleft}",
    "}": r"{\textbraceright}",
    "\\": r"{\textbackslash}",
    "~": r"{\textasciitilde}",
    "^": r"{\textasciicircum}",
    "<": r"{\textless}",
    ">": r"{\textgreater}",
    "–": "--",
    "—": "---",
    "Ł": r"{\L}",
    "ł": r"{\l}",
    "Ø": r"{\O}",
    "ø": r"{\o}",
    "ß": r"{\ss}",
}
_LATEX_ACCENT_BY_COMBINING_MARK = {
    "\N{COMBINING GRAVE ACCENT}": "`",
    "\N{COMBINING ACUTE ACCENT}": "'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": "^",
    "\N{COMBINING TILDE}": "~",
    "\N{COMBINING BREVE}": "u ",
    "\N{COMBINING DOT ABOVE}": ".",
    "\N{COMBINING DIAERESIS}": '"',
    "\N{COMBINING CARON}": "v ",
    "\N{COMBINING CEDILLA}": "c ",
}


@dataclass(frozen=True)
class Reference:
    """A publication of `references.toml`. A field that no source confirms is empty."""

    key: str
    methods: Mapping[str, str]  # from the registered name to the name in the literature
    reconstructed: Sequence[str] = ()
    authors: Sequence[str] = ()  # "Family name, Given names", or the family name alone
    organization: str = ""  # an author that is not a person
    title: str = ""
    journal: str = ""
    conference: str = ""
    volume: int | None = None
    number: int | None = None
    year: int | None = None
    pages: str = ""
    doi: str = ""
    arxiv: str = ""
    is_this_project: bool = False

    @property
    def unconfirmed_fields(self) -> list[str]:
        """The fields that a complete citation needs and this one lacks."""
        is_present = {
            "authors": bool(self.authors or self.organization),
            "title": bool(self.title),
            "year": bool(self.year) or self.is_this_project,
        }
        return [name for name in is_present if not is_present[name]]

    def format_text(self) -> str:
        """Return the citation as one line: authors (year). Title. Venue. Identifiers."""
        names = [" ".join(reversed(author.split(", "))) for author in self.authors] or [self.organization]
        authors = f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
        parts = [
            f"{authors} ({self.year})" if self.year else authors,
            self.title,
            self._format_venue(),
            *self._list_identifiers(),
        ]
        text = ". ".join(filter(None, parts)) + "."
        if self.unconfirmed_fields:
            return f"{text} [Not confirmed: {', '.join(self.unconfirmed_fields)}.]"
        return text

    def format_bibtex(self, method_names: Collection[str]) -> str:
        """Return the BibTeX entry, with comments on those of `method_names` that cite it."""
        names = [name for name in self.methods if name in method_names]
        labels = [f"{name} (reconstructed)" if name in self.reconstructed else name for name in names]
        comments = [f"Methods: {', '.join(labels)}"]
        if self.unconfirmed_fields:
            comments.append(f"Complete before citing. Not confirmed: {', '.join(self.unconfirmed_fields)}.")

        entry_type, venue_fields = self._build_venue_fields()
        authors = f"{{{self.organization}}}" if self.organization else ""
        fields = {
            "author": escape_latex(" and ".join(self.authors)) or authors,
            "key": "" if self.authors else self.key,  # BibTeX sorts by this field if there is no author
            "title": _format_title(self.title),
            **{name: escape_latex(str(value)) for name, value in venue_fields.items() if value},
            "year": str(self.year or ""),
            "doi": self.doi,
            "eprint": self.arxiv,
            "archiveprefix": "arXiv" if self.arxiv else "",
        }
        if reconstructed := [name for name in names if name in self.reconstructed]:
            fields["note"] = escape_latex(
                f"Reconstructed by the ensemble project, not the authors' code: {', '.join(reconstructed)}"
            )
        return _format_entry(entry_type, self.key, fields, comments)

    def _format_venue(self) -> str:
        if self.is_this_project:
            return f"Software, version {__version__}"
        venue = self.journal or self.conference
        if self.volume:
            venue += f" {self.volume}({self.number})" if self.number else f" {self.volume}"
        return f"{venue}, {self.pages}" if self.pages else venue

    def _list_identifiers(self) -> list[str]:
        return [f"{scheme}:{value}" for scheme, value in (("arXiv", self.arxiv), ("doi", self.doi)) if value]

    def _build_venue_fields(self) -> tuple[str, dict[str, str | int | None]]:
        """Return the BibTeX entry type and its fields for the venue. Only `misc` may be incomplete."""
        if self.unconfirmed_fields or not (self.journal or self.conference):
            location = filter(None, [self._format_venue(), *self._list_identifiers()])
            return "misc", {"howpublished": ", ".join(location)}
        if self.conference:
            return "inproceedings", {"booktitle": self.conference, "pages": self.pages}
        return "article", {
            "journal": self.journal,
            "volume": self.volume,
            "number": self.number,
            "pages": self.pages,
        }


@cache
def load_references() -> tuple[Reference, ...]:
    """Load the publications of `references.toml`, in the order of the file."""
    return tuple(Reference(key, **fields) for key, fields in _read_toml(_BIBLIOGRAPHY_FILE).items())


def get_method_references(method_name: str) -> list[Reference]:
    """Return the publications that a built-in method implements. There are none for any other name."""
    return [reference for reference in load_references() if method_name in reference.methods]


@cache
def get_published_name(method_name: str) -> str:
    """Return a built-in method's name in the literature, such as "GP-MGLA". Any other name is unchanged."""
    references = get_method_references(method_name)
    return references[0].methods[method_name] if references else method_name


def format_bibtex(method_names: Iterable[str], dataset_names: Iterable[str] = ()) -> str:
    """Return the BibTeX entries for built-in methods and catalogue datasets.

    Each publication appears once. Unknown names, such as those of user-defined methods, are skipped.

    Examples
    --------
    >>> print(format_bibtex(["trce", "my_method"]), end="")
    % Methods: trce
    @inproceedings{zhou2021trce,
      author = {Zhou and Du and Shen and Li},
      title = {{Tri-level Robust Clustering Ensemble with Multiple Graph Learning}},
      booktitle = {AAAI},
      year = {2021},
    }
    """
    names = dict.fromkeys(method_names)
    references = {each.key: each for name in names for each in get_method_references(name)}
    entries = [reference.format_bibtex(names) for reference in references.values()]
    catalogue = _read_toml(DATA_DIRECTORY / "catalogue.toml")
    entries += [
        _format_dataset_entry(name, catalogue[name])
        for name in dict.fromkeys(dataset_names)
        if name in catalogue
    ]
    return "\n".join(entries)


def escape_latex(text: str) -> str:
    """Escape LaTeX's special characters and write accents as commands, in the form that BibTeX sorts."""
    return re.sub(r"[^A-Za-z0-9 ]", lambda match: _escape_character(match[0]), text)


def _escape_character(character: str) -> str:
    if character in _LATEX_BY_CHARACTER:
        return _LATEX_BY_CHARACTER[character]
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if len(marks) == 1 and marks[0] in _LATEX_ACCENT_BY_COMBINING_MARK:
        return f"{{\\{_LATEX_ACCENT_BY_COMBINING_MARK[marks[0]]}{letter}}}"
    return character


def _format_title(title: str) -> str:
    """Escape `title` and enclose it in braces, so that no bibliography style changes its case."""
    return f"{{{escape_latex(title)}}}" if title else ""


def _format_dataset_entry(name: str, record: Mapping[str, Any]) -> str:
    """Return the entry for a catalogue record. Its credit is free text, not a list of authors."""
    fields = {
        "key": escape_latex(name),
        "title": _format_title(f"The {name} dataset"),
        "howpublished": f"UCI Machine Learning Repository, id {record['uci']}" if "uci" in record else "",
        "note": escape_latex(f"Credit: {record['credit']}. Licence: {record['licence']}"),
    }
    comments = [f"Dataset: {name}. The credit and licence were not checked against the dataset's own page."]
    return _format_entry("misc", f"dataset-{name}", fields, comments)


def _format_entry(entry_type: str, key: str, fields: Mapping[str, str], comments: Iterable[str]) -> str:
    """Return a BibTeX entry from escaped `fields`, leaving out the empty ones."""
    lines = [
        *(f"% {comment}" for comment in comments),
        f"@{entry_type}{{{key},",
        *(f"  {name} = {{{value}}}," for name, value in fields.items() if value),
        "}",
    ]
    return "\n".join(lines) + "\n"


def _read_toml(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8"))
