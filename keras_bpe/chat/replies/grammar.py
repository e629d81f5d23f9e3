"""A reply as *slots*, such as a tool's name, with the template's fixed text between them.

The grammar is a graph. Its nodes are the kinds of slot, and each *edge* is a text that was seen
to lead from one to the next. GLM's has these among others:

    START -- "<tool_call>" --> NAME -- "<arg_key>" --> KEY -- "</arg_key><arg_value>" --> STRING
    STRING -- "</arg_value><arg_key>" --> KEY        STRING -- "</arg_value></tool_call>" --> END

A reply is well-formed if one path from START to END covers all of it.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import IntEnum, auto
from typing import Any, NamedTuple

from keras_bpe.chat.replies import values


class Slot(IntEnum):
    """Where two edges have the same text, the earlier slot is tried first."""

    START = auto()
    ID = auto()
    NAME = auto()
    NAME_AGAIN = auto()
    OBJECT = auto()  # All arguments, as JSON.
    KEY = auto()
    VALUE = auto()  # One argument, as a literal.
    STRING = auto()  # One argument, as it is.
    REASONING = auto()
    END = auto()
    CONTENT = auto()


class Edge(NamedTuple):
    source: Slot
    text: str
    target: Slot


Filled = tuple[Slot, Any]

_FREE_TEXT = (Slot.REASONING, Slot.CONTENT, Slot.STRING)
_LITERALS = (Slot.START, Slot.OBJECT, Slot.VALUE)  # They end by themselves.
_IDENTIFIER = re.compile(r"[\w.:/-]+")
_SHAPES = {
    **dict.fromkeys((Slot.ID, Slot.NAME, Slot.NAME_AGAIN), _IDENTIFIER),
    Slot.KEY: re.compile("[^\n\ud800-\udfff]+"),
    **dict.fromkeys(_FREE_TEXT, re.compile("[^\ud800-\udfff]*")),
}
_ATOM = re.compile(r"\s+|[0-9]+|\w+|.", re.DOTALL)


class Grammar:
    """`quote` is the marker around the strings within a literal, if they have one."""

    def __init__(self, edges: Iterable[Edge], quote: str = "") -> None:
        self._quote, edges = quote, list(edges)
        self._key_opening = _key_opening(edges)
        self._from: dict[Slot, list[tuple[re.Pattern[str], Slot]]] = defaultdict(list)
        longest_first = sorted(
            edges, key=lambda e: (-len(e.text.strip()), e.target, -len(e.text), e)
        )
        for edge in longest_first:
            self._from[edge.source].append((_pattern(edge), edge.target))
        self._any_from = {
            slot: re.compile("|".join(pattern.pattern for pattern, _ in own))
            for slot, own in self._from.items()
        }

    def path(self, text: str) -> list[Filled] | None:
        """The slots of a well-formed reply, in order."""
        pending: list[tuple[Slot, int, Any]] = [(Slot.START, 0, None)]
        tried = set()
        while pending:
            slot, start, earlier = pending.pop()
            if slot == Slot.END:
                return list(_unlinked(earlier))[::-1]
            if (slot, start) not in tried:
                tried.add((slot, start))
                steps = list(self._steps(text, slot, start))
                pending += ((to, at, ((slot, value), earlier)) for value, to, at in steps[::-1])
        return None

    def between(self, source: Slot, target: Slot) -> list[re.Pattern[str]]:
        return [pattern for pattern, to in self._from.get(source, ()) if to == target]

    def _steps(self, text: str, slot: Slot, start: int) -> Iterator[tuple[Any, Slot, int]]:
        """Each way to go on: this slot's value, the next slot, and where that starts."""
        for value, end in self._values(text, slot, start):
            for pattern, target in self._from[slot]:
                if edge := pattern.match(text, end):
                    yield value, target, edge.end()

    def _values(self, text: str, slot: Slot, start: int) -> Iterator[tuple[Any, int]]:
        if slot == Slot.START:
            yield None, start
        elif slot in _LITERALS:
            with suppress(ValueError):
                is_object = slot == Slot.OBJECT
                yield (
                    values.json_object(text, start)
                    if is_object
                    else values.literal(text, start, self._quote)
                )
        elif slot in self._any_from and (first := self._any_from[slot].search(text, start)):
            # Edges differ in the whitespace that they take, so they may start a little apart.
            spaces = len(first[0]) - len(first[0].lstrip()) if slot != Slot.STRING else 0
            for end in range(first.start(), first.start() + min(spaces, 4) + 1):
                is_runaway = slot == Slot.STRING and self._key_opening.search(text, start, end)
                if _SHAPES[slot].fullmatch(text, start, end) and not is_runaway:
                    yield text[start:end], end


def _pattern(edge: Edge) -> re.Pattern[str]:
    """Whitespace is free, except where it could belong to free text. A number is a call's index."""
    core = edge.text.strip()
    leading = edge.text[: edge.text.index(core)] if core else edge.text
    trailing = edge.text[len(leading + core) :]
    atoms = ["[0-9]+" if atom.isdecimal() else re.escape(atom) for atom in _ATOM.findall(core)]
    middle = r"\s*".join(atom for atom in atoms if not atom[-1].isspace())

    def margin(spaces: str, slot: Slot) -> str:
        return "".join(f"{re.escape(space)}?" for space in spaces) if slot in _FREE_TEXT else r"\s*"

    if not core and edge.target != Slot.END:
        opens_text = edge.source == Slot.START or edge.source in _LITERALS
        return re.compile(margin(leading, edge.target) if opens_text else re.escape(leading))
    before = margin(leading, edge.source if edge.source in _LITERALS else Slot.CONTENT)
    if edge.target == Slot.END:
        return re.compile(before + middle + (r"\s*\Z" if core else r"\Z"))
    return re.compile(before + middle + margin(trailing, edge.target))


def _key_opening(edges: list[Edge]) -> re.Pattern[str]:
    """Finds a tag such as `<parameter=`. Within a string, it shows that that was not closed."""
    tags = {re.search(r"<\w[^<>]*$", edge.text) for edge in edges if edge.target == Slot.KEY}
    return re.compile("|".join(re.escape(tag[0]) for tag in tags if tag) or "(?!)")


def _unlinked(chain: Any) -> Iterator[Filled]:
    while chain:
        filled, chain = chain
        yield filled
