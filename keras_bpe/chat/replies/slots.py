"""Finds the slots in a sample reply as the template wrote it, and so the edges between them."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from keras_bpe.chat import samples
from keras_bpe.chat.messages import Message
from keras_bpe.chat.replies import values
from keras_bpe.chat.replies.grammar import Slot

_WORDS = {
    samples.THOUGHT: Slot.REASONING,
    samples.ANSWER: Slot.CONTENT,
    **dict.fromkeys(samples.NAMES, Slot.NAME),
    **dict.fromkeys(samples.IDS[:2], Slot.ID),
    **dict.fromkeys(samples.KEYS, Slot.KEY),
}
_WORD = re.compile("|".join(_WORDS))


class Found(NamedTuple):
    start: int
    end: int
    slot: Slot


def slots_in(text: str, reply: Message, may_be_json: bool) -> list[Found]:
    """Raises a ValueError if an argument is written in a way that cannot be read."""
    functions = [call["function"] for call in reply.get("tool_calls", ())]
    found, named = [], {}
    for word in _WORD.finditer(text):
        found.append(Found(*word.span(), Slot.NAME_AGAIN if word[0] in named else _WORDS[word[0]]))
        if found[-1].slot == Slot.NAME:
            named[word[0]] = word.end()
    starts = list(named.values())
    for function, start, end in zip(functions, starts, [*starts[1:], len(text)], strict=False):
        for slot, spans in (
            (Slot.CALL, _occurrences(text, 0, end, values.json_call, function)),
            (
                Slot.OBJECT,
                _occurrences(text, start, end, values.json_object, function["arguments"]),
            ),
        ):
            if may_be_json and (span := next(spans, None)):
                found = [one for one in found if not span[0] <= one.start < span[1]]
                found.append(Found(*span, slot))
                break
        else:
            found += _values(text, start, end, function["arguments"])
    return sorted(found)


def _values(text: str, start: int, end: int, arguments: dict[str, Any]) -> Iterator[Found]:
    keys = [text.index(key, start, end) for key in arguments]
    for value, low, high in zip(arguments.values(), keys, [*keys[1:], end], strict=False):
        if isinstance(value, str) and (at := text.find(value, low, high)) >= 0:
            yield Found(at, at + len(value), Slot.STRING)
            continue
        # No string is within these values, so any quote will do to allow bare keys.
        readers = values.literal, partial(values.literal, quote="\0")
        spans = [span for read in readers for span in _occurrences(text, low, high, read, value)]
        if not spans:
            raise ValueError(f"it writes the argument {value!r} in a notation of its own")
        yield Found(*max(spans), Slot.VALUE)  # The last, as in `type="null">null`.


def _occurrences(
    text: str, start: int, end: int, read: Callable[[str, int], tuple[Any, int]], wanted: Any
) -> Iterator[tuple[int, int]]:
    for at in range(start, end):
        with suppress(ValueError):
            value, stop = read(text, at)
            value = value[1] if read is values.json_call else value  # Whatever its id.
            if value == wanted and type(value) is type(wanted):
                yield at, stop
