"""Turns generated ids into a message, by a template's grammar."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from keras_bpe.chat.messages import Message
from keras_bpe.chat.replies import schemas, values
from keras_bpe.chat.replies.alphabet import MARKER, Alphabet
from keras_bpe.chat.replies.grammar import Filled, Grammar, Slot

Tools = Sequence[dict[str, Any]] | None

_ID_LENGTH = 9  # Mistral's templates take no other.


@dataclass(frozen=True)
class ReplyParser:
    """Attributes:
    stops: The markers that can end a reply.
    final_stops: Those of them that never stand within one.
    opens_reasoning: Whether the prompt leaves the model within its reasoning.
    has_types: Whether the template shows which arguments are strings.
    calls_are_text: Whether no marker opens a call, as in Llama 3. Only a known tool is then one.
    """

    alphabet: Alphabet
    grammar: Grammar
    stops: str
    final_stops: str
    opens_reasoning: bool
    has_types: bool
    calls_are_text: bool

    def __call__(self, ids: list[int], tools: Tools) -> Message:
        message = self.read(self.alphabet.spell(ids), tools)
        if message["tool_calls"] or self.alphabet.foreign.isdisjoint(ids):
            return message
        # Llama 3 puts a call between <|python_tag|> and <|eom_id|>, which its template leaves out.
        inner = takewhile(
            lambda id: id not in self.alphabet.foreign, ids[ids[0] in self.alphabet.foreign :]
        )
        call = self.read(self.alphabet.spell(inner), tools) if self.calls_are_text else message
        return call if call["tool_calls"] else message

    def read(self, spelled: str, tools: Tools) -> Message:
        ends = (at for at in map(spelled.find, self.final_stops) if at >= 0)
        text = without_stops(spelled[: min(ends, default=len(spelled)) + 1], self.stops)
        is_thinking = self.opens_reasoning and text == spelled
        if path := self.grammar.path(text):
            reasoning, content = (_joined(path, slot) for slot in (Slot.REASONING, Slot.CONTENT))
            try:
                calls = self._calls(path, tools, text)
                if calls or not (is_thinking and content.strip() == text.strip()):
                    return self._message(content, reasoning, calls)
            except schemas.Ambiguous:
                raise
            except ValueError:
                pass
        return self._message(*self._salvaged(text, is_thinking), [])

    def _message(self, content: str, reasoning: str, calls: list[Any]) -> Message:
        content, reasoning = ("" if text.isspace() else text for text in (content, reasoning))
        return {
            "role": "assistant",
            "content": self.alphabet.as_text(content),
            "reasoning_content": self.alphabet.as_text(reasoning),
            "tool_calls": calls,
        }

    def _calls(self, path: list[Filled], tools: Tools, text: str) -> list[dict[str, Any]]:
        """Raises a ValueError if one is malformed."""
        groups: list[list[Filled]] = []
        for slot, value in path:
            opens = slot in (Slot.ID, Slot.NAME) and (not groups or slot == groups[-1][0][0])
            if opens:
                groups.append([])
            if Slot.ID <= slot <= Slot.STRING:
                groups[-1].append((slot, value))
        digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
        return [
            self._call(group, tools, f"{digest}{number:x}"[-_ID_LENGTH:])
            for number, group in enumerate(groups)
        ]

    def _call(self, slots: list[Filled], tools: Tools, made_up_id: str) -> dict[str, Any]:
        own = dict(slots)
        if (name := own.get(Slot.NAME)) is None or own.get(Slot.NAME_AGAIN, name) != name:
            raise ValueError("The call does not name one tool.")
        if self.calls_are_text and tools and not schemas.function_named(name, tools):
            raise ValueError("It only looks like a call.")
        pairs = list(own.get(Slot.OBJECT, {}).items())
        for (kind, key), (_, value) in zip(slots, slots[1:], strict=False):
            if kind == Slot.KEY:
                pairs.append(
                    (key, value if self.has_types else schemas.typed(value, name, key, tools))
                )
        function = {"name": name, "arguments": values.as_object(pairs)}
        return {"id": own.get(Slot.ID, made_up_id), "type": "function", "function": function}

    def _salvaged(self, text: str, is_thinking: bool) -> tuple[str, str]:
        """The content and the reasoning of a reply that is unfinished or malformed."""
        between = self.grammar.between
        for opening in filter(
            None, (edge.match(text) for edge in between(Slot.START, Slot.REASONING))
        ):
            start = opening.end()
            for edge in between(Slot.REASONING, Slot.CONTENT):
                if closing := edge.search(text, start):
                    return text[closing.end() :], text[start : closing.start()]
            if is_thinking or opening[0].strip():
                end = marker.start() if (marker := MARKER.search(text, start)) else len(text)
                return text[end:], text[start:end]
        with suppress(StopIteration):
            openings = (edge.match(text) for edge in between(Slot.START, Slot.CONTENT))
            text = text[next(filter(None, openings)).end() :]
        return text, ""


def without_stops(text: str, stops: str) -> str:
    """Takes the stops off the end, with the whitespace between and after them."""
    body = len(text.rstrip(stops + " \n"))
    found = (at for at in range(body, len(text)) if text[at] in stops)
    return text[: next(found, len(text))]


def _joined(path: list[Filled], wanted: Slot) -> str:
    return "".join(value for slot, value in path if slot == wanted)
