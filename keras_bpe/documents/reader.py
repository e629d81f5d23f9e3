"""Reads the documents of files, each in its format."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from keras_bpe.documents import limit
from keras_bpe.documents.files import CorpusFile, check_unchanged
from keras_bpe.documents.listing import find_files
from keras_bpe.documents.opening import borrowed, opened
from keras_bpe.documents.options import InputFormat, Reading
from keras_bpe.documents.records import csv_records, json_records
from keras_bpe.documents.text import as_bytes
from keras_bpe.formats.addresses import address_of
from keras_bpe.formats.files import PathLike, errors_naming

_ARRAY_START = re.compile(r"[\ufeff\s]*\[")


class Reader:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading

    def named(self, *names: PathLike) -> Iterator[bytes]:
        """The documents of paths, addresses, folders and globs. A mistyped one fails at once."""
        return self.files(find_files(*names, reading=self._reading))

    def files(self, files: Sequence[CorpusFile]) -> Iterator[bytes]:
        """Files in a store are checked for changes at the end, all at once."""
        for file in files:
            yield from self._read(file, None)
            check_unchanged([] if address_of(file.location) else [file])
        check_unchanged([file for file in files if address_of(file.location)])

    def file(self, file: CorpusFile, row_groups: Sequence[int] | None = None) -> Iterator[bytes]:
        """With `row_groups`, only that part of a Parquet file."""
        yield from self._read(file, row_groups)
        check_unchanged([file])

    def nameless(self, source: Any, usual: InputFormat = "text") -> Iterator[bytes]:
        """The documents of anything that has `read`. It stays open."""
        return self._documents(borrowed(source), self._reading.format_of(None, usual), None)

    def _read(self, file: CorpusFile, row_groups: Sequence[int] | None) -> Iterator[bytes]:
        try:
            with errors_naming(file):
                format = self._reading.format_of(file.name)
                with opened(file) as content:
                    yield from self._documents(content, format, row_groups)
        except ValueError:
            check_unchanged([file])  # That would be the cause.
            raise

    def _documents(
        self, file: Any, format: InputFormat, row_groups: Sequence[int] | None
    ) -> Iterator[bytes]:
        if format in ("parquet", "arrow"):
            yield from self._column(file, format, row_groups)
            return
        field, encoding, codec = self._reading.field, self._reading.encoding, self._reading.codec
        is_utf8 = codecs.lookup(encoding or "utf-8").name.startswith("utf-8")
        if not is_utf8 and file.peek().startswith(codecs.BOM_UTF8):
            raise ValueError(
                f"This is UTF-8 by its byte order mark, but every file is read as {encoding}. "
                "Save all files in one encoding."
            )
        try:
            with io.TextIOWrapper(file, encoding or "utf-8", newline="") as text:
                if format == "bytes" or (format == "text" and codec):
                    chunks = map(as_bytes, limit.chunks(text)) if encoding else limit.chunks(file)
                    yield from codec.decode(chunks) if codec else [limit.joined(chunks)]
                elif format == "text":
                    yield limit.joined(_text(limit.chunks(text)))
                elif format in ("csv", "tsv"):
                    yield from csv_records.read(text, field, is_tsv=format == "tsv")
                elif format == "json" and self._starts_an_array(file):
                    yield from json_records.read_array(text, field)
                else:
                    lines = map(as_bytes, limit.lines(text)) if encoding else limit.lines(file)
                    yield from json_records.read_lines(lines, field)
        except UnicodeError as error:
            raw = (
                ' To take any bytes as they are, give input_format="bytes" (--input-format bytes).'
            )
            raise ValueError(
                f"This is not {encoding or 'UTF-8'} text ({getattr(error, 'reason', error)}). Save "
                "it as UTF-8, leave it out, or if all files are alike, give their encoding "
                f"(--input-encoding).{raw * (format == 'text')}"
            ) from None

    def _column(self, file: Any, format: str, row_groups: Sequence[int] | None) -> Iterator[bytes]:
        from keras_bpe.documents.records import arrow_records  # It needs an extra.

        if not file.seekable():
            raise ValueError(
                f"{format.title()} cannot be read from a pipe, or from within a compressed file. "
                "Save it as a file of its own."
            )
        if format == "parquet":
            return arrow_records.read_parquet(file, self._reading.field, row_groups)
        return arrow_records.read_arrow(file, self._reading.field)

    def _starts_an_array(self, file: io.BufferedReader) -> bool:
        start = file.peek().decode(self._reading.encoding or "utf-8", "replace")
        return bool(_ARRAY_START.match(start))


def _text(chunks: Iterable[str]) -> Iterator[bytes]:
    for number, chunk in enumerate(chunks):
        if "\0" in chunk:  # Any bytes are valid Latin-1, and English in UTF-16 is valid UTF-8.
            raise UnicodeError("it has a NUL, as a binary file or UTF-16 does")
        yield as_bytes(chunk if number else chunk.removeprefix("\ufeff"))
