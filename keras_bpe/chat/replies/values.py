"""Reads an argument's value as templates write it. What is none raises a ValueError."""

import ast
import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from keras_bpe.chat.replies.alphabet import MARKER

_SPACE = re.compile(r"\s*")
_SCALAR = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|[A-Za-z]+")
_WORDS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
_ESCAPE = r"""\\[\\'"abfnrtvxuU]"""
_PYTHON_STRING = re.compile(rf"""'(?:[^'\\\n]|{_ESCAPE})*+'|"(?:[^"\\\n]|{_ESCAPE})*+\"""")
_BARE_KEY = re.compile('[^{}\\[\\],"\\n\ud800-\udfff]+(?=:)')
_NAME_KEYS, _ARGUMENT_KEYS = {"name", "tool_name"}, {"arguments", "parameters", "args"}
_CALL_KEYS = {*_NAME_KEYS, *_ARGUMENT_KEYS, "id", "tool_call_id", "type", "function"}
CALL_OPENING = rf'''\{{\s{{0,256}}"(?:{"|".join(sorted(_CALL_KEYS))})"'''


def json_object(text: str, start: int) -> tuple[dict[str, Any], int]:
    """The object at `start`, and where it ends."""
    if not text.startswith("{", start):
        raise ValueError
    return _checked(partial(_JSON.raw_decode, text), start)


def json_call(text: str, start: int) -> tuple[tuple[str | None, dict[str, Any]], int]:
    """The id and the function of the call at `start`, under any usual keys, and where it ends."""
    call, end = json_object(text, start)
    if isinstance(call.get("function"), dict):
        call = as_object([*call.pop("function").items(), *call.items()])
    (name,) = (call[key] for key in call.keys() & _NAME_KEYS)
    (arguments,) = [call[key] for key in call.keys() & _ARGUMENT_KEYS] or [None]
    if isinstance(arguments, str):  # As OpenAI's API has them.
        arguments, length = json_object(written := arguments.strip(), 0)
        arguments = arguments if length == len(written) else written
    is_call = call.keys() <= _CALL_KEYS and call.get("type", "function") == "function"
    if not (is_call and isinstance(name, str) and isinstance(arguments, dict | None)):
        raise ValueError
    id = call.get("id") if isinstance(call.get("id"), str) else None
    return (id, {"name": name, "arguments": arguments or {}}), end


def literal(text: str, start: int, quote: str = "") -> tuple[Any, int]:
    """The value at `start`, as JSON or Python writes it, and where it ends.

    With `quote`, strings may stand between two of that marker, and keys are bare, as in Gemma 4.
    """
    return _checked(_Reader(text, quote).value, start)


def _checked(read: Callable[[int], tuple[Any, int]], start: int) -> tuple[Any, int]:
    try:
        value, end = read(start)
        json.dumps(
            value, ensure_ascii=False, allow_nan=False
        ).encode()  # Fails on a marker, or NaN.
    except (RecursionError, SyntaxError):
        raise ValueError from None
    return value, end


def as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("A key is given twice.")
    return members


class _Reader:
    def __init__(self, text: str, quote: str) -> None:
        self._text, self._quote = text, quote

    def value(self, at: int) -> tuple[Any, int]:
        text, first = self._text, self._text[at : at + 1]
        if first and first == self._quote:
            closing = MARKER.search(text, at + 1)
            if not closing or closing[0] != first:
                raise ValueError
            return text[at + 1 : closing.start()], closing.end()
        if first in ("{", "["):
            items, end = self._items(at + 1, "}" if first == "{" else "]")
            return as_object(items) if first == "{" else items, end
        if first in ('"', "'"):
            return self._string(at)
        if not (scalar := _SCALAR.match(text, at)):
            raise ValueError
        word = scalar[0]
        return _WORDS[word] if word in _WORDS else _JSON.decode(word), scalar.end()

    def _string(self, at: int) -> tuple[str, int]:
        try:
            return _JSON.raw_decode(self._text, at)
        except ValueError:
            if not (string := _PYTHON_STRING.match(self._text, at)):
                raise
            return ast.literal_eval(string[0]), string.end()

    def _items(self, at: int, closing: str) -> tuple[list[Any], int]:
        items: list[Any] = []
        while not self._text.startswith(closing, at := self._after_space(at)):
            at = self._after(",", at) if items else at
            item, at = self._member(at) if closing == "}" else self.value(at)
            items.append(item)
        return items, at + 1

    def _member(self, at: int) -> tuple[tuple[str, Any], int]:
        is_bare = self._quote and not self._text.startswith(self._quote, at)
        bare = _BARE_KEY.match(self._text, at) if is_bare else None
        key, at = (bare[0], bare.end()) if bare else self.value(at)
        if not isinstance(key, str):
            raise ValueError
        value, at = self.value(self._after(":", self._after_space(at)))
        return (key, value), at

    def _after(self, sign: str, at: int) -> int:
        if not self._text.startswith(sign, at):
            raise ValueError
        return self._after_space(at + 1)

    def _after_space(self, at: int) -> int:
        return _SPACE.match(self._text, at).end()  # type: ignore[union-attr]


# Models write line breaks within strings as they are.
_JSON = json.JSONDecoder(object_pairs_hook=as_object, strict=False)
