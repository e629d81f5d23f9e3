"""Reads one document from each line of JSON."""

import codecs
from collections.abc import Iterable, Iterator

import orjson


def read_json_lines(lines: Iterable[bytes], text_key: str) -> Iterator[bytes]:
    for number, line in enumerate(lines, 1):
        record = line.removeprefix(codecs.BOM_UTF8)  # On any line, since files get concatenated.
        if record.strip():
            yield _text(record, text_key, number).encode()


def _text(line: bytes, text_key: str, number: int) -> str:
    try:
        record = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        raise ValueError(
            f"Line {number} is not JSON in UTF-8 ({error.msg}): {line[:60]!r}. Save the file as "
            "UTF-8, with one whole object on each line."
        ) from None
    if not isinstance(record, dict):
        raise ValueError(
            f'Line {number} is not an object such as {{"{text_key}": "..."}}: {line[:60]!r}.'
        )
    if text_key not in record:
        raise ValueError(
            f"Line {number} has no key {text_key!r}, only {list(record)!r:.120}. Name the one "
            "that holds the text, with text_key or --text-key."
        )
    if not isinstance(text := record[text_key], str):
        raise ValueError(f"Line {number}: {text_key!r} must be a string. Received: {text!r:.60}")
    return text
