"""Parses JSON and checks its types, so that a wrong one is a clear ValueError."""

import json
import re
import reprlib
from types import NoneType
from typing import Any

import orjson

from keras_bpe.plumbing.errors import decode_text

brief = reprlib.repr

_REQUIRED: Any = object()
_SURROGATE = re.compile("[\ud800-\udfff]")
_KIND_NAMES = {
    dict: "an object",
    list: "a list",
    str: "a string",
    int: "an integer",
    float: "a number",
    bool: "true or false",
    NoneType: "null",
}


def parse_object(data: bytes) -> dict[str, Any]:
    try:
        content = orjson.loads(data)
    except orjson.JSONDecodeError:
        content = _parse_as_python_writes(data)
    return expect(content, "The file's content", dict)


def _parse_as_python_writes(data: bytes) -> Any:
    """Slower, but takes a byte order mark, and the NaN and Infinity that configs may hold."""
    try:
        return json.loads(decode_text(data))
    except json.JSONDecodeError as error:
        raise ValueError(
            f"The JSON is damaged or cut short ({error}). Download the file again."
        ) from None
    except RecursionError:
        raise ValueError("The JSON is nested too deeply for a tokenizer file.") from None


def expect(value: Any, what: str, *kinds: type) -> Any:
    """Returns `value` if it is of one of `kinds`."""
    if type(value) not in kinds:
        expected = " or ".join(_KIND_NAMES[kind] for kind in kinds)
        raise ValueError(f"{what} must be {expected}. Received: {brief(value)}")
    if isinstance(value, str) and _SURROGATE.search(value):
        raise ValueError(f"{what} holds a lone surrogate, which is not text: {brief(value)}")
    return value


def field(entry: Any, key: str, *kinds: type, default: Any = _REQUIRED) -> Any:
    """Returns `entry[key]`, checked. `default` stands in where it is missing or null."""
    if type(entry) is not dict:
        raise ValueError(f'Expected an object with "{key}". Received: {brief(entry)}')
    value = entry.get(key)
    if type(value) in kinds and type(value) is not str:
        return value
    if value is None and default is not _REQUIRED:
        return default
    if key not in entry:
        raise ValueError(f'"{key}" is missing from {brief(entry)}.')
    return expect(value, f'"{key}"', *kinds)


def choice(entry: Any, key: str, options: tuple[str, ...], default: Any = _REQUIRED) -> Any:
    value = field(entry, key, str, default=default)
    if value not in options:
        raise ValueError(f'"{key}" must be one of {", ".join(options)}. Received: {brief(value)}')
    return value


def count(entry: Any, key: str) -> int:
    value = field(entry, key, int)
    if not 0 <= value < 2**31:
        raise ValueError(f'"{key}" must be from 0 to {2**31 - 1}. Received: {brief(value)}')
    return value


def character(entry: Any, key: str) -> str:
    value = field(entry, key, str)
    if len(value) != 1:
        raise ValueError(f'"{key}" must be one character. Received: {brief(value)}')
    return value


def texts(entry: Any, key: str) -> tuple[str, ...]:
    """A list of strings, which may be missing."""
    members = field(entry, key, list, default=[])
    return tuple(expect(member, f'An entry of "{key}"', str) for member in members)
