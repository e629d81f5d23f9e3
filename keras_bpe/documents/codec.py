"""Joins documents into one bundle, and takes it apart again."""

import io
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from keras_bpe.documents import limit
from keras_bpe.documents.text import as_bytes

Bundle = bytes | str | io.IOBase | Iterable[bytes]

_CRLF = b"\r\n"
_EOF, _BOT, _EOT = (b"\r\n.%s\r\n" % name for name in (b"EOF", b"BOT", b"EOT"))
_FRAMES = {"eof": (b"", _EOF), "framed": (_BOT, _EOT)}
MODES = tuple(_FRAMES)

_SINGLE_PERIOD = re.compile(rb"\r\n\.(?!\.)")
_FRAME_IN_OTHER_ENDINGS = re.compile(rb"[\r\n]\.BOT(\n|\r[^\n])")
_IS_IT_WHOLE = "Is it a whole bundle of this mode, with its line endings unchanged?"


@dataclass(frozen=True)
class DocumentCodec:
    r"""Writes any documents as one bundle from which they come back byte for byte.

    Within a document a period after CRLF is doubled, so no document can hold a delimiter.

    Args:
        mode: `"eof"` puts CRLF `.EOF` CRLF after each document. `"framed"` puts CRLF `.BOT` CRLF
            before it and CRLF `.EOT` CRLF after it, and ignores what lies between frames.

    >>> DocumentCodec().encode(["a\r\n.b", ""])
    b'a\r\n..b\r\n.EOF\r\n\r\n.EOF\r\n'
    """

    mode: str = "eof"

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise ValueError(f'A codec\'s mode is "eof" or "framed". Received: {self.mode!r:.60}')

    @classmethod
    def of(cls, codec: "DocumentCodec | str | None") -> "DocumentCodec | None":
        """Lets a mode stand for its codec."""
        return codec if codec is None or isinstance(codec, DocumentCodec) else cls(codec)

    def encode(self, documents: Iterable[str | bytes]) -> bytes:
        """Returns the bundle. Bundles can be concatenated, so a long one is written in parts."""
        if isinstance(documents, str | bytes):
            raise TypeError("encode takes a collection of documents, such as [document].")
        start, end = _FRAMES[self.mode]
        escaped = (as_bytes(document).replace(b"\r\n.", b"\r\n..") for document in documents)
        return b"".join(start + body + end for body in escaped)

    def decode(self, bundle: Bundle) -> Iterator[bytes]:
        """Yields the documents of bytes, a binary file or chunks, holding one at a time."""
        reader = _Reader(_chunks(bundle))
        return _framed(reader) if self.mode == "framed" else _terminated(reader)


class _Reader:
    """Cuts chunks at separators. It searches no byte twice, bar a separator's overlap."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self.buffer = bytearray()
        self.offset = 0  # Where the buffer starts in the bundle.

    def until(self, separator: bytes) -> bytes | None:
        """Takes the bytes before the next separator, and the separator. `None` at the end."""
        searched = 0
        while (found := self.buffer.find(separator, searched)) < 0:
            searched = max(0, len(self.buffer) - len(separator) + 1)
            limit.check_size(searched, f"the one at offset {max(0, self.offset)}")
            if (chunk := next(self._chunks, None)) is None:
                return None
            self.buffer += chunk
        taken = bytes(self.buffer[:found])
        del self.buffer[: found + len(separator)]
        self.offset += found + len(separator)
        return taken

    def start_line(self) -> None:
        """Supplies a CRLF, so that a separator is found here with or without its own."""
        self.buffer[:0] = _CRLF
        self.offset -= len(_CRLF)


def _terminated(reader: _Reader) -> Iterator[bytes]:
    start = 0
    while (body := reader.until(_EOF)) is not None:
        yield _unescaped(body, start)
        start = reader.offset
    if reader.buffer:
        raise _cut_off(reader, start, _EOF)


def _framed(reader: _Reader) -> Iterator[bytes]:
    while True:
        reader.start_line()
        gap_start = reader.offset
        gap = reader.until(_BOT)
        if (stray := (reader.buffer if gap is None else gap + _CRLF).find(_EOT)) >= 0:
            raise ValueError(
                f"The .EOT at offset {gap_start + stray + len(_CRLF)} has no .BOT before it. "
                "The start of that document is lost: write the bundle again."
            )
        if changed := _FRAME_IN_OTHER_ENDINGS.search(reader.buffer if gap is None else gap):
            raise ValueError(
                f"The .BOT at offset {gap_start + changed.start() + 1} does not stand in CRLFs. "
                f"{_IS_IT_WHOLE}"
            )
        if gap is None:
            return _check_ending(reader)
        start = reader.offset
        if (body := reader.until(_EOT)) is None:
            raise _cut_off(reader, start, _EOT)
        yield _unescaped(body, start)


def _check_ending(reader: _Reader) -> None:
    for length in range(len(b"\r\n."), len(_BOT)):
        if reader.buffer.endswith(_BOT[:length]):
            start = reader.offset + len(reader.buffer) - length + len(_CRLF)
            raise _cut_off(reader, start, _EOT)
    if reader.offset < 0 and reader.buffer.strip():
        raise ValueError(f"The bundle holds no frame: it has no line .BOT in CRLFs. {_IS_IT_WHOLE}")


def _unescaped(body: bytes, offset: int) -> bytes:
    if single := _SINGLE_PERIOD.search(body):
        raise ValueError(
            f"The period at offset {offset + single.end() - 1} follows CRLF but is not doubled. "
            "The bundle is damaged, or was written in the other mode."
        )
    return body.replace(b"\r\n..", b"\r\n.")


def _cut_off(reader: _Reader, start: int, separator: bytes) -> ValueError:
    return ValueError(
        f"The bundle is cut off at offset {reader.offset + len(reader.buffer)}: the document at "
        f"offset {start} does not end in {separator!r}. {_IS_IT_WHOLE}"
    )


def _chunks(bundle: Any) -> Iterator[bytes]:
    if isinstance(bundle, io.TextIOBase | os.PathLike):
        raise TypeError('Open the bundle with "rb". Text mode changes its line endings.')
    if isinstance(bundle, str | bytes | bytearray | memoryview):
        bundle = io.BytesIO(as_bytes(bundle))
    if hasattr(bundle, "read"):
        return limit.chunks(bundle)
    return map(as_bytes, bundle)
