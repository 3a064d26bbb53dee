"""Identification of a file's format by its first bytes, where the suffix is not reliable."""

import re
import zlib
from contextlib import suppress
from pathlib import Path

from ensemble_cli.errors import InputError

# Longer than the text header of a MAT file, which has 116 bytes.
_N_HEAD_BYTES = 512
# The magic number, then the first byte of a Thrift structure, which the header "PAR1,PAR2" of a CSV lacks.
_PARQUET_SIGNATURE = b"PAR1\x15"
_GZIP_SIGNATURE = b"\x1f\x8b"
# Intact files of other formats that are often saved under a supported suffix. The first match wins.
_ERRORS_BY_PATTERN = {
    rb"# Created by Octave|# name: ": (
        "it is in Octave's text format, which is not supported. In Octave, save it with `save -v7`."
    ),
    rb"Octave-1-[LB]": (
        "it is in Octave's binary format, which is not supported. In Octave, save it with `save -v7`."
    ),
    rb"PARE[^ -~]": "it is an encrypted Parquet file. Save a copy without encryption.",
    rb"ARROW1|FEA1": "it is a Feather file, which is not supported. Save the table as Parquet.",
    rb"\x80[\x02-\x05][\x95c}\]]": "it is a pickle, which is never loaded. Save the table as CSV or Parquet.",
    rb"version https://git-lfs": "it is a Git LFS pointer. Download the file itself with `git lfs pull`.",
    rb"(?!MATLAB)[^\x00-\x08]+\Z": (
        "it is text, but has the suffix of a binary format. If it is a table, rename it to end in .txt."
    ),
}


def _read_head(path: Path) -> bytes:
    """Return the first bytes of a regular file. A pipe can be read only once, so it gives none."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_N_HEAD_BYTES)


def is_parquet_file(path: Path) -> bool:
    """Return whether `path` starts like a Parquet file that has rows."""
    return _read_head(path).startswith(_PARQUET_SIGNATURE)


def reject_other_format(path: Path) -> None:
    """Raise an InputError that names the actual format of `path`, whose suffix is that of a binary format."""
    head = _read_head(path)
    is_compressed = head.startswith(_GZIP_SIGNATURE)
    if is_compressed:
        with suppress(zlib.error):  # the reader of the format reports a corrupt file
            head = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(head)  # 16 selects the gzip header
    for pattern, message in _ERRORS_BY_PATTERN.items():
        if re.match(pattern, head):
            raise InputError(message)
    if is_compressed and path.suffix.lower() != ".gz":
        raise InputError("it is compressed with gzip. Add .gz to its name.")
