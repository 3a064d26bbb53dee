"""An output file's content, which need not fit in memory, with its checksum known before it is written."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

# Large enough to copy at the speed of the disk.
_CHUNK_BYTES = 1 << 22


class FileContent(NamedTuple):
    """Bytes that can be read repeatedly, in chunks."""

    checksum: str
    size: int
    iter_chunks: Callable[[], Iterable[bytes]]

    @classmethod
    def from_bytes(cls, data: bytes) -> FileContent:
        """Wrap `data`."""
        return cls(hashlib.sha256(data).hexdigest(), len(data), lambda: [data])

    @classmethod
    def from_chunks(cls, chunks: Iterable[bytes], spool: IO[bytes]) -> FileContent:
        """Append `chunks` to the temporary file `spool`, which must stay open while the content is used."""
        digest, start = hashlib.sha256(), spool.tell()
        for chunk in chunks:
            digest.update(chunk)
            spool.write(chunk)
        spool.flush()
        stop = spool.tell()

        def iter_spooled_chunks() -> Iterator[bytes]:
            for offset in range(start, stop, _CHUNK_BYTES):
                spool.seek(offset)
                yield spool.read(min(_CHUNK_BYTES, stop - offset))

        return cls(digest.hexdigest(), stop - start, iter_spooled_chunks)


def compute_file_checksum(path: Path) -> str:
    """Return the checksum of the file at `path`, as in `FileContent`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
