"""Opening, decompression and decoding of input files."""

import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ensemble_cli.errors import InputError
from ensemble_cli.io import limits
from ensemble_cli.messages import IfAvailable, Parameter

_ENCODING_ADVICE = t"Save it as UTF-8{IfAvailable(t', or give its {Parameter("encoding")}')}."


@contextmanager
def open_input_file(path: Path, format_description: str) -> Iterator[Any]:
    """Open `path` as a binary stream, decompressed if it ends in `.gz`, after checking its size.

    Errors within the block are converted as by `report_corrupt_file`.
    """
    n_bytes = path.stat().st_size
    if n_bytes == 0 and path.is_file():
        raise InputError("it is empty.")
    limits.validate_byte_count(n_bytes)
    is_compressed = path.suffix.lower() == ".gz"
    with (
        gzip.open(path) if is_compressed else path.open("rb") as file,
        report_corrupt_file(format_description),
    ):
        if is_compressed:
            # Seeking measures the decompressed size without holding the content in memory.
            limits.validate_byte_count(file.seek(limits.MAX_BYTES + 1))
            file.seek(0)
        yield file


@contextmanager
def report_corrupt_file(format_description: str) -> Iterator[None]:
    """Convert an error in the block to an InputError: the file is not `format_description`, as "a MAT file".

    The libraries of the formats raise errors of any type on malformed input.
    """
    try:
        yield
    except InputError, MemoryError, PermissionError:
        raise
    except Exception as error:
        raise InputError(
            f"it is corrupt, or is not {format_description} ({error}). Save it again."
        ) from error


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return the text of a file with universal newlines. By default it is UTF-8, UTF-16 or Windows-1252."""
    content = _decode_file(path, encoding)
    content = io.IncrementalNewlineDecoder(None, translate=True).decode(content, final=True)
    if (nul_offset := content.find("\0")) >= 0:
        line_number = content.count("\n", 0, nul_offset) + 1
        raise InputError(t"line {line_number} contains a NUL byte. {_ENCODING_ADVICE}")
    return content


def _decode_file(path: Path, encoding: str | None) -> str:
    with open_input_file(path, "text") as file:
        data: bytes = file.read()
    if encoding is not None:
        try:
            return data.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
        except (LookupError, ValueError) as error:
            raise InputError.from_invalid_value(
                "encoding", encoding, "the file's encoding, such as cp1251 or shift_jis", f"Cause: {error}."
            ) from error

    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    # Any other encoding would be the guess of a detector that happens to be installed.
    if decoded.contains_replacement_characters or not str(decoded.original_encoding).startswith(
        ("utf-", "windows-1252")
    ):
        raise InputError(t"its encoding is not UTF-8, UTF-16 or Windows-1252. {_ENCODING_ADVICE}")
    return decoded.unicode_markup or ""
