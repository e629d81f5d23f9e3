"""How large a document may be. Readers stop there, however far a file would inflate."""

from collections.abc import Iterable, Iterator
from typing import IO, Any, AnyStr

MAX_DOCUMENT_BYTES = 2**30  # The most that an engine takes at once.
CHUNK_BYTES = 2**20


def check_size(size: int, what: str = "one") -> None:
    if size > MAX_DOCUMENT_BYTES:
        raise ValueError(
            f"A document holds at most {MAX_DOCUMENT_BYTES:,} bytes, and {what} has more. "
            "Cut it into several."
        )


def chunks(file: Any) -> Iterator[Any]:
    while chunk := file.read(CHUNK_BYTES):
        yield chunk


def joined(parts: Iterable[bytes]) -> bytes:
    kept, size = [], 0
    for part in parts:
        kept.append(part)
        check_size(size := size + len(part), "this file")
    return b"".join(kept)


def lines(file: IO[AnyStr]) -> Iterator[AnyStr]:
    while line := file.readline(MAX_DOCUMENT_BYTES + 1):
        check_size(len(line), "a line of this file")
        yield line
