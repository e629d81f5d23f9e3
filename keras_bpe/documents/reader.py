"""Reads the documents of files, each in its format, and warns where they may be misread."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from keras_bpe.documents import limit
from keras_bpe.documents.files import CorpusFile
from keras_bpe.documents.opening import borrowed, opened
from keras_bpe.documents.options import InputFormat, Reading, may_hold_records
from keras_bpe.documents.records import csv_records, json_records
from keras_bpe.documents.text import as_bytes
from keras_bpe.formats.files import errors_naming

_ARRAY_START = re.compile(r"[\ufeff\s]*\[")


class Reader:
    """Reads one corpus. Call `finish` after its last file, for the warning that counts."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._has_warned_of_records = False
        self._not_utf8 = 0
        self._first_not_utf8 = ""

    def corpus(self, parts: Iterable[Iterable[bytes]]) -> Iterator[bytes]:
        """Joins all that this reader reads, and then finishes."""
        for part in parts:
            yield from part
        self.finish()

    def files(self, files: Iterable[CorpusFile]) -> Iterator[bytes]:
        for file in files:
            yield from self.file(file)

    def file(self, file: CorpusFile, row_groups: Sequence[int] | None = None) -> Iterator[bytes]:
        """With `row_groups`, only that part of a Parquet file."""
        with errors_naming(file):
            format = self._reading.format_of(file.name)
            if format == "text" and self._reading.chat:
                raise ValueError(
                    "Conversations come from records, such as JSON lines or Parquet. Give "
                    "input_format (--input-format), or leave the file out."
                )
            if format == "text" and (may_hold_records(file.name) or self._reading.text_key):
                self._warn_of_records(file)
            try:
                with opened(file) as content:
                    yield from self._documents(content, format, str(file), row_groups)
            except ValueError:
                file.check_unchanged()  # That would be the cause.
                raise
            file.check_unchanged()

    def nameless(self, source: Any) -> Iterator[bytes]:
        """The documents of anything that has `read`. It stays open."""
        format = self._reading.format_of(None)
        return self._documents(borrowed(source), format, "the input", None)

    def finish(self) -> None:
        if self._not_utf8:
            warnings.warn(
                f"Documents that are not UTF-8: {self._not_utf8:,}, the first in "
                f"{self._first_not_utf8}. They are taken byte for byte. For text in another "
                "encoding, give encoding (--input-encoding). Leave out files that are not text.",
                stacklevel=1,
            )

    def _documents(
        self, file: Any, format: InputFormat, name: str, row_groups: Sequence[int] | None
    ) -> Iterator[bytes]:
        if format in ("parquet", "arrow"):
            yield from self._column(file, format, row_groups)
            return
        field, encoding = self._reading.field, self._reading.encoding
        try:
            with io.TextIOWrapper(file, encoding or "utf-8", newline="") as text:
                content = text if encoding else file  # Without an encoding, bytes stay bytes.
                if format == "text":
                    yield from self._texts(map(as_bytes, limit.chunks(content)), name)
                elif format in ("csv", "tsv"):
                    yield from csv_records.read(text, field, "," if format == "csv" else "\t")
                elif format == "json" and self._starts_an_array(file):
                    yield from json_records.read_array(text, field)
                else:
                    yield from json_records.read_lines(map(as_bytes, limit.lines(content)), field)
        except UnicodeError as error:
            raise ValueError(
                f"This is not {encoding or 'UTF-8'} ({getattr(error, 'reason', error)}). Give its "
                "encoding (--input-encoding), or save the file as UTF-8."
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

    def _texts(self, chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
        codec = self._reading.codec
        for document in codec.decode(chunks) if codec else [limit.joined(chunks)]:
            if not _is_utf8(document):
                self._not_utf8 += 1
                self._first_not_utf8 = self._first_not_utf8 or name
            yield document

    def _starts_an_array(self, file: io.BufferedReader) -> bool:
        start = file.peek().decode(self._reading.encoding or "utf-8", "replace")
        return bool(_ARRAY_START.match(start))

    def _warn_of_records(self, file: CorpusFile) -> None:
        if not (self._has_warned_of_records or self._reading.input_format or self._reading.codec):
            self._has_warned_of_records = True
            option = (
                "input_format (--input-format)"
                if self._reading.text_key
                else "text_key (--text-key)"
            )
            warnings.warn(
                f"{file} is taken as one document, as are other such files. To read their records, "
                f"give {option}. To keep them whole without this warning, give "
                'input_format="text" (--input-format text).',
                stacklevel=1,
            )


def _is_utf8(data: bytes) -> bool:
    try:
        # In UTF-16 without a byte order mark, only the NUL bytes give English text away.
        return b"\0" not in data and (data.isascii() or bool(data.decode()))
    except UnicodeDecodeError:
        return False
