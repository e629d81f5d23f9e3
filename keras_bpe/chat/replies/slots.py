"""Finds the slots in a sample reply as the template wrote it, and so the edges between them."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from keras_bpe.chat.messages import Message
from keras_bpe.chat.replies import samples, values
from keras_bpe.chat.replies.grammar import Slot

_WORDS = {
    samples.THOUGHT: Slot.REASONING,
    samples.ANSWER: Slot.CONTENT,
    **dict.fromkeys(samples.NAMES, Slot.NAME),
    **dict.fromkeys(samples.IDS, Slot.ID),
    **dict.fromkeys(samples.KEYS, Slot.KEY),
}
_WORD = re.compile("|".join(_WORDS))


class Found(NamedTuple):
    start: int
    end: int
    slot: Slot


def has_object(text: str) -> bool:
    """Whether a call with the arguments `WITH_TEXT` has them as one object of JSON."""
    return any(_occurrences(text, 0, len(text), values.json_object, samples.WITH_TEXT))


def slots_in(text: str, reply: Message, as_object: bool) -> list[Found]:
    """Raises a ValueError if an argument is written in a way that cannot be read."""
    found, named = [], {}
    for word in _WORD.finditer(text):
        slot = Slot.NAME_AGAIN if word[0] in named else _WORDS[word[0]]
        if slot == Slot.NAME:
            named[word[0]] = word.end()
        if not (as_object and slot == Slot.KEY):
            found.append(Found(*word.span(), slot))
    starts = list(named.values())
    for call, start, end in zip(
        reply.get("tool_calls", ()), starts, [*starts[1:], len(text)], strict=False
    ):
        arguments = call["function"]["arguments"]
        if as_object:
            objects = _occurrences(text, start, end, values.json_object, arguments)
            found += [Found(*span, Slot.OBJECT) for span in objects][:1]
        else:
            found += _values(text, start, end, arguments)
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
            if value == wanted and type(value) is type(wanted):
                yield at, stop
