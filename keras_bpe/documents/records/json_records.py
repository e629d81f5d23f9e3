"""JSON lines, and JSON arrays of objects or strings."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, count, islice
from typing import Any, TextIO

import orjson

from keras_bpe.documents import limit
from keras_bpe.documents.records.columns import Field
from keras_bpe.documents.skipping import BadRecord, Origin

_Numbered = Iterable[tuple[int, bytes]]

_NOT_SPACE = re.compile(r"[^ \t\r\n\ufeff]")
_OPENS_ONE_VALUE = re.compile(rb'[{[]|{\s*"\w+"\s*:\s*\[')
_LONGEST_WORD = len("-Infinity")
_DECODER = json.JSONDecoder()


def read_lines(lines: Iterable[bytes], field: Field, origin: Origin) -> Iterator[bytes]:
    read = _conversations if field.is_chat and not field.keys else _records
    numbered = enumerate(lines, 1)
    first = list(islice(numbered, 1))
    # Its lines are no records, though some are valid JSON.
    if first and _OPENS_ONE_VALUE.fullmatch(first[0][1].removeprefix(codecs.BOM_UTF8).strip()):
        raise ValueError(
            "This JSON is spread over several lines. Put one whole object on each line, or in a "
            '.json file all in one array. If it is no file of records, give input_format="text".'
        )
    return read(chain(first, numbered), field, origin)


def are_lines(document: bytes) -> bool:
    """Whether two of a text's first three lines are JSON objects, or it is one with a "text"."""
    if not document.startswith(b"{"):
        return False
    lines, records = [line for line in document.split(b"\n", 3)[:3] if line.strip()], []
    for line in lines:
        with suppress(ValueError):
            records.append(orjson.loads(line))
    objects = [record for record in records if type(record) is dict]
    return len(objects) > 1 or (len(lines) == len(objects) == 1 and "text" in objects[0])


def _conversations(lines: _Numbered, _: Field, origin: Origin) -> Iterator[bytes]:
    """`encode_chat` parses them."""
    for number, line in lines:
        if (line := line.removeprefix(codecs.BOM_UTF8)).strip():
            try:
                _decoded(line, number)
                yield origin.located(f"line {number}", line)
            except BadRecord as error:
                origin.reject(f"line {number}", error)


def _records(lines: _Numbered, field: Field, origin: Origin) -> Iterator[bytes]:
    usual_key = None if field.is_chat else field.keys[0]
    for number, line in lines:
        try:
            record = orjson.loads(line)
        except ValueError:
            # A byte order mark may start any line, since files get concatenated.
            if not (line := line.removeprefix(codecs.BOM_UTF8)).strip():
                continue
            try:
                record = _parse_as_python_writes(line, number)
            except BadRecord as error:
                origin.reject(f"line {number}", error)
                continue
        try:
            text = record[usual_key].encode()
        except (ValueError, LookupError, TypeError, AttributeError):
            text = b""
        if text:
            yield text
        else:
            # orjson turns very large integers into floats, which matters only within a call.
            whole = json.loads(line) if field.is_chat else record
            yield from field.documents(whole, f"line {number}", origin)


def read_array(file: TextIO, field: Field, origin: Origin) -> Iterator[bytes]:
    """Holds one record at a time, so the array may be of any length."""
    scanner = _Scanner(file)
    scanner.take("[", "at the start")
    if scanner.peek() == "]":
        scanner.take("]", "at the start")
    else:
        for number in count(1):
            yield from field.documents(scanner.value(number), f"record {number}", origin)
            if scanner.take(",]", f"after record {number}") == "]":
                break
    if scanner.peek():
        raise ValueError(
            "More follows the array. Save one array of objects, or one object on each line."
        )


def _parse_as_python_writes(line: bytes, number: int) -> Any:
    """Slower, but takes the NaN and the lone surrogates that `json.dumps` writes."""
    text = _decoded(line, number)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadRecord(
            "not JSON",
            f"Line {number} is not JSON ({getattr(error, 'msg', 'nested too deeply')}): "
            f"{line[:60]!r}. Put one whole object on each line, or in a .json file all in one "
            'array. If it is no file of records, leave it out, or give input_format="text".',
        ) from None


def _decoded(line: bytes, number: int) -> str:
    with suppress(UnicodeError):
        if b"\0" not in line:  # In UTF-16, English text has nothing else that UTF-8 forbids.
            return line.decode()
    raise BadRecord(
        "not UTF-8 text",
        f"Line {number} is not UTF-8: {line[:60]!r}. Save the file as UTF-8, or give its "
        "encoding (--input-encoding). If it is compressed, its name must say so.",
    )


class _Scanner:
    """Takes values and punctuation from a buffer that moves through a file."""

    def __init__(self, file: TextIO) -> None:
        self._file, self._buffer, self._at = file, "", 0

    def peek(self) -> str:
        """The next character after white space, or none at the end."""
        while not (found := _NOT_SPACE.search(self._buffer, self._at)):
            self._at = len(self._buffer)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def take(self, expected: str, place: str) -> str:
        if not (character := self.peek()) or character not in expected:
            raise ValueError(
                f"The JSON is damaged or cut short: expected {' or '.join(map(repr, expected))} "
                f"{place}, and found {repr(character) if character else 'the end'}."
            )
        self._at += 1
        return character

    def value(self, number: int) -> Any:
        self.peek()
        while True:
            try:
                value, self._at = _DECODER.raw_decode(self._buffer, self._at)
                return value
            except RecursionError:
                raise ValueError(f"Record {number} is nested too deeply.") from None
            except json.JSONDecodeError as error:
                is_at_the_edge = error.pos + _LONGEST_WORD >= len(self._buffer)
                may_go_on = is_at_the_edge or error.msg.startswith("Unterminated string")
                problem = error.msg
            if not (may_go_on and self._read_more()):
                raise ValueError(f"Record {number} is damaged or cut short ({problem}).")

    def _read_more(self) -> bool:
        """Doubles what is pending, so that a long record is parsed only a few times."""
        pending, self._buffer, self._at = self._buffer[self._at :], "", 0
        limit.check_size(len(pending), "a record of this file")
        room = limit.MAX_DOCUMENT_BYTES + 1 - len(pending)
        more = self._file.read(min(room, max(limit.CHUNK_BYTES, len(pending))))
        self._buffer = pending + more
        return bool(more)
