"""A reply as *slots*, such as a tool's name, with the template's fixed text between them.

The grammar is a graph. Its nodes are the kinds of slot, and each *edge* is a text that leads from
one to the next. GLM's has these among others:

    START -- "<tool_call>" --> NAME -- "<arg_key>" --> KEY -- "</arg_key><arg_value>" --> STRING
    STRING -- "</arg_value><arg_key>" --> KEY        STRING -- "</arg_value></tool_call>" --> END

A slot is left by the first edge that comes, and of several there by the longest.
"""

from collections.abc import Collection
from enum import IntEnum, auto
from typing import Any, NamedTuple

import regex

from keras_bpe.chat.replies import values
from keras_bpe.chat.replies.alphabet import MARKER, NO_MARKER


class Slot(IntEnum):
    """Where two edges have the same text, the one into the earlier slot is taken."""

    START = auto()
    CALL = auto()  # A whole call, as JSON.
    ID = auto()
    NAME = auto()
    NAME_AGAIN = auto()
    OBJECT = auto()  # All arguments, as JSON.
    KEY = auto()
    VALUE = auto()  # One argument, as a literal.
    STRING = auto()  # One argument, as it is.
    BETWEEN = auto()  # After one part of the reply, where any other may open.
    REASONING = auto()
    UNDECIDED = auto()  # Reasoning if that is closed, and otherwise content.
    END = auto()  # At a stop token. A few templates go on after one.
    CONTENT = auto()

    @property
    def is_in_call(self) -> bool:
        return Slot.CALL <= self <= Slot.STRING


class Edge(NamedTuple):
    source: Slot
    text: str
    target: Slot


class Step(NamedTuple):
    """Where an edge starts and ends. Without a `target`, one may yet start at `start`."""

    start: int
    end: int
    target: Slot | None


Filled = tuple[Slot, Any]

_FREE_TEXT = (Slot.REASONING, Slot.UNDECIDED, Slot.CONTENT, Slot.STRING)
_ENDED_BY_AN_EDGE = frozenset((*_FREE_TEXT, Slot.ID, Slot.NAME, Slot.NAME_AGAIN, Slot.KEY))
# With limits, so that what a reader holds back and looks at again stays short.
_SPACES, _IDENTIFIER = r"\s{0,256}", r"[\w.:/-]{1,256}"
_ATOM = regex.compile(r"[0-9]+|\w+|\S")


class Grammar:
    """The edges of one template, compiled.

    Args:
        stops: The markers that end a reply.
        quote: The marker around the strings within a literal, if they have one.
        has_types: Whether the template shows which arguments are strings.

    Attributes:
        delimiters: The markers that a content cannot hold, since they would end it or a call.
    """

    def __init__(self, edges: Collection[Edge], stops: str, quote: str, has_types: bool) -> None:
        self.stops, self.has_types, self._quote = stops, has_types, quote
        beside = (e for e in edges if e[0] == Slot.CONTENT or e[0].is_in_call or e[2].is_in_call)
        self.delimiters = frozenset(MARKER.findall("".join(edge.text for edge in beside)))
        # Within a string, a tag such as `<parameter=` shows that that was not closed.
        tags = (regex.search(r"<\w[^<>]*$", e.text) for e in edges if e.target == Slot.KEY)
        self._key_tags = {tag[0] for tag in tags if tag}
        after_name = "|".join(_pattern(edge) for edge in edges if edge.source == Slot.NAME)
        shapes = {Slot.CALL: values.CALL_OPENING, Slot.NAME: f"{_IDENTIFIER}(?:{after_name})"}
        longest_first = sorted(edges, key=lambda e: (-len(e.text.strip()), e[2], -len(e.text), e))
        self._exits = {}
        for slot in Slot:
            own = [edge for edge in longest_first if edge.source == slot]
            # An edge opens a call only if what follows has the shape of one.
            pairs = [(_pattern(edge), shapes.get(edge.target, "")) for edge in own]
            whole = "|".join(f"({text})(?={ahead})" for text, ahead in pairs) or NO_MARKER
            # This never matches. It matches partly where more text could still make an edge.
            unfinished = f"(?:{'|'.join(map(''.join, pairs))}){NO_MARKER}"
            self._exits[slot] = regex.compile(whole), regex.compile(unfinished), [e[2] for e in own]

    def leave(self, slot: Slot, text: str, start: int, is_whole: bool = True) -> Step:
        """Unless the text `is_whole`, this takes no edge that more text could change."""
        whole, unfinished, targets = self._exits[slot]
        find = regex.Pattern.search if slot in _ENDED_BY_AN_EDGE else regex.Pattern.match
        doubt = None if is_whole else find(unfinished, text, start, partial=True)
        if (edge := find(whole, text, start)) and not (doubt and doubt.start() <= edge.start()):
            return Step(edge.start(), edge.end(), targets[edge.lastindex - 1])
        return Step(doubt.start() if doubt else len(text), len(text), None)

    def read_calls(self, text: str, step: Step) -> tuple[list[Filled], Step]:
        """The slots after `step`, and the edge that leads out. Raises a ValueError if none does."""
        filled: list[Filled] = []
        while step.target and step.target.is_in_call:
            slot, start = step.target, step.end
            if slot in _ENDED_BY_AN_EDGE:
                step = self.leave(slot, text, start)
                filled.append((slot, self._checked(slot, text[start : step.start])))
            else:
                read = {Slot.CALL: values.json_call, Slot.OBJECT: values.json_object}.get(slot)
                value, end = read(text, start) if read else values.literal(text, start, self._quote)
                filled.append((slot, value))
                step = self.leave(slot, text, end)
        if not step.target:
            raise ValueError("A call is not closed.")
        return filled, step

    def _checked(self, slot: Slot, text: str) -> str:
        if slot == Slot.STRING:
            is_good = not any(tag in text for tag in self._key_tags)
        else:
            is_good = bool(regex.fullmatch(r'[^"].*' if slot == Slot.KEY else _IDENTIFIER, text))
        if not is_good or MARKER.search(text):
            raise ValueError("A part of a call runs on into the next.")
        return text


def _pattern(edge: Edge) -> str:
    """Whitespace is free, except where it could belong to free text. A number is a call's index."""

    def margin(spaces: str, is_beside_text: bool) -> str:
        return "".join(f"{regex.escape(one)}?" for one in spaces) if is_beside_text else _SPACES

    leading, core, trailing = edge.text.partition(edge.text.strip() or NO_MARKER)
    atoms = ("[0-9]{1,9}" if one.isdecimal() else regex.escape(one) for one in _ATOM.findall(core))
    middle = (r"\b" if leading and core[:1].isalnum() else "") + _SPACES.join(atoms)
    before = margin(leading, edge.source in _FREE_TEXT)
    opens_text = edge.target in (*_FREE_TEXT, Slot.BETWEEN)
    if edge.target == Slot.END:
        return before + middle + (_SPACES if core else "") + r"\Z"
    if not core:
        is_needed = edge.source in _ENDED_BY_AN_EDGE
        return regex.escape(leading) if is_needed else margin(leading, opens_text)
    pattern = before + middle + margin(trailing, opens_text)
    # In Gemma's `a:b:7`, the key is `a:b`.
    return pattern + (rf"(?![\w ./-]*{middle})" if edge.target == Slot.VALUE else "")
