"""Reads the documents of files, each in its format."""

import codecs
import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from keras_bpe.documents import limit
from keras_bpe.documents.files import CorpusFile, check_unchanged
from keras_bpe.documents.listing import FoundOnce, find_files
from keras_bpe.documents.opening import borrowed, opened
from keras_bpe.documents.options import InputFormat, Reading
from keras_bpe.documents.records import csv_records, json_records
from keras_bpe.documents.skipping import BadRecord, Origin, Skipped
from keras_bpe.documents.text import as_bytes
from keras_bpe.plumbing.addresses import PathLike, address_of
from keras_bpe.plumbing.errors import errors_naming

_ARRAY_START = re.compile(r"[\ufeff\s]*\[")
_AS_BYTES = ' To take any bytes as they are, give input_format="bytes" (--input-format bytes).'


class Reader:
    """Reads for one pass over a corpus.

    Attributes:
        skipped: What it has left out so far.
    """

    def __init__(self, reading: Reading) -> None:
        self.reading, self.skipped, self._found = reading, Skipped(), FoundOnce()

    def origin(self, name: str | None) -> Origin:
        return Origin(name, self.skipped if self.reading.on_error == "skip" else None)

    def reported(self, documents: Iterator[bytes]) -> Iterator[bytes]:
        """Yields the documents, and then says what was skipped."""
        if (first := next(documents, None)) is not None:
            yield first
            yield from documents
        self.skipped.report(is_anything_left=first is not None)

    def named(self, *names: PathLike) -> Iterator[bytes]:
        """The documents of paths, addresses, folders and globs. A mistyped one fails at once."""
        return self.files(self._found.add(find_files(*names, reading=self.reading)))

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
        format = self.reading.format_of(None, usual)
        return self._documents(borrowed(source), format, None, self.origin(None))

    def _read(self, file: CorpusFile, row_groups: Sequence[int] | None) -> Iterator[bytes]:
        location = file.location if address_of(file.location) else os.path.abspath(file.location)
        origin = self.origin(location)  # The same for every worker, and in every run.
        try:
            with errors_naming(file):
                try:
                    format = self.reading.format_of(file.name)
                    with opened(file, self._is_one_document(format)) as content:
                        yield from self._documents(content, format, row_groups, origin)
                except BadRecord as error:
                    origin.reject(None, error)
        except ValueError:
            check_unchanged([file])  # That would be the cause.
            raise

    def _is_one_document(self, format: InputFormat) -> bool:
        return format in ("text", "bytes") and not self.reading.codec

    def _documents(
        self, file: Any, format: InputFormat, row_groups: Sequence[int] | None, origin: Origin
    ) -> Iterator[bytes]:
        if format in ("parquet", "arrow"):
            yield from self._column(file, format, row_groups, origin)
        elif not self._is_one_document(format):
            try:
                with _undecodable_named(self.reading.encoding, ""), self._decoded(file) as text:
                    yield from self._records(file, text, format, origin)
            except BadRecord as error:  # It would cost all the records that follow.
                raise ValueError(str(error)) from None
        else:
            try:
                yield self._document(file, format, has_a_name=origin.name is not None)
            except BadRecord as error:
                origin.reject(None, error)

    def _document(self, file: Any, format: InputFormat, has_a_name: bool) -> bytes:
        if format == "bytes":
            return limit.joined(limit.chunks(file))
        with _undecodable_named(self.reading.encoding, _AS_BYTES), self._decoded(file) as text:
            document = limit.joined(_text(limit.chunks(text)))
        if has_a_name and not self.reading.input_format and json_records.are_lines(document):
            raise ValueError(
                "This holds JSON lines, but its name does not say so. For its records, give "
                'input_format="jsonl" (--input-format jsonl), and for one document, "text".',
            )
        return document

    def _records(
        self, file: Any, text: io.TextIOWrapper, format: InputFormat, origin: Origin
    ) -> Iterator[bytes]:
        field, encoding, codec = self.reading.field, self.reading.encoding, self.reading.codec
        if format in ("text", "bytes") and codec:
            return codec.decode(
                map(as_bytes, limit.chunks(text)) if encoding else limit.chunks(file)
            )
        if format in ("csv", "tsv"):
            if not encoding:  # So that a stray byte costs only its row.
                text.reconfigure(errors="surrogateescape")
            return csv_records.read(text, field, format == "tsv", origin)
        if format == "json" and self._starts_an_array(file):
            return json_records.read_array(text, field, origin)
        lines = map(as_bytes, limit.lines(text)) if encoding else limit.lines(file)
        return json_records.read_lines(lines, field, origin)

    def _decoded(self, file: Any) -> io.TextIOWrapper:
        encoding = self.reading.encoding or "utf-8"
        is_utf8 = codecs.lookup(encoding).name.startswith("utf-8")
        if not is_utf8 and file.peek().startswith(codecs.BOM_UTF8):
            raise BadRecord(
                "another encoding",
                f"This is UTF-8 by its byte order mark, but every file is read as {encoding}. "
                "Save all files in one encoding.",
            )
        return io.TextIOWrapper(file, encoding, newline="")

    def _column(
        self, file: Any, format: str, row_groups: Sequence[int] | None, origin: Origin
    ) -> Iterator[bytes]:
        from keras_bpe.documents.records import arrow_records  # It needs an extra.

        if not file.seekable():
            raise ValueError(
                f"{format.title()} cannot be read from a pipe, or from within a compressed file. "
                "Save it as a file of its own."
            )
        if format == "parquet":
            return arrow_records.read_parquet(file, self.reading.field, origin, row_groups)
        return arrow_records.read_arrow(file, self.reading.field, origin)

    def _starts_an_array(self, file: io.BufferedReader) -> bool:
        start = file.peek().decode(self.reading.encoding or "utf-8", "replace")
        return bool(_ARRAY_START.match(start))


@contextmanager
def _undecodable_named(encoding: str | None, advice: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        name = encoding or "UTF-8"
        raise BadRecord(
            f"not {name} text",
            f"This is not {name} text ({getattr(error, 'reason', error)}). Save it as UTF-8, leave "
            f"it out, or if all files are alike, give their encoding (--input-encoding).{advice}",
        ) from None


def _text(chunks: Iterable[str]) -> Iterator[bytes]:
    for number, chunk in enumerate(chunks):
        if "\0" in chunk:  # Any bytes are valid Latin-1, and English in UTF-16 is valid UTF-8.
            raise UnicodeError("it has a NUL, as a binary file or UTF-16 does")
        yield as_bytes(chunk if number else chunk.removeprefix("\ufeff"))
