"""Reads generated ids as they come, by a template's grammar."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from keras_bpe.chat.messages import Message
from keras_bpe.chat.replies import calls, schemas
from keras_bpe.chat.replies.alphabet import MARKER, Alphabet
from keras_bpe.chat.replies.grammar import Grammar, Slot
from keras_bpe.spec import checks
from keras_bpe.spec.streaming import Stream


class ReplyReader:
    """One reply being read: `push` its ids as the model generates them, then `finish` it.

    Text comes out once no edge can start within it. From the first call on, all waits for the stop
    token: if any call is malformed, there are none, and all that is content.
    """

    def __init__(self, alphabet: Alphabet, grammar: Grammar, tools: schemas.Tools) -> None:
        self._alphabet, self._grammar, self._tools = alphabet, grammar, tools
        self._stream, self._ids = Stream(alphabet.rules), calls.made_up_ids()
        self._stretches = re.compile(f"([{grammar.stops}])|([^{grammar.stops}]{{1,4096}})")
        self._slot, self._is_malformed = Slot.START, False
        self._is_over = self._is_finished = False  # By the model, and by the caller.
        self._separators: dict[Slot, str] = {}  # A line break stands between two parts of a kind.
        self._pending = ""  # From where an edge may start.
        self._withheld: list[str] = []  # From where the first call opens.
        self._undecided: list[str] = []
        self._new: list[tuple[Slot, Any]] = []  # What this push has found.
        self._found: dict[Slot, list[Any]] = defaultdict(list)
        self._handed_out: dict[Slot, int] = {}  # How many of those. Whitespace alone is no text.

    def push(self, ids: Iterable[int] | int) -> dict[str, Any]:
        """Returns the `content`, `reasoning_content` and `tool_calls` that are new and sure."""
        if self._is_finished:
            raise ValueError("This reply is finished. Make a new reply_reader for the next.")
        return self._take(self._alphabet.spell(checks.id_list(ids), self._stream))

    def finish(self) -> Message:
        """Returns the whole message, with its `finish_reason`."""
        self._take(self._stream.finish())
        if is_cut := self._slot != Slot.END:
            self._settle(is_cut=True)
            self._slot = Slot.BETWEEN  # Not at its end, also for a second call.
        self._is_finished = True
        self._hand_out()
        usual = "tool_calls" if self._found[Slot.CALL] else "stop"
        reason = "malformed" if self._is_malformed else "length" if is_cut else usual
        return {"role": "assistant", **self._joined({}), "finish_reason": reason}

    def _take(self, spelled: str) -> dict[str, Any]:
        for stop, text in self._stretches.findall(spelled):
            if self._is_over or (stop and self._slot == Slot.END):
                self._is_over = True
            elif stop:
                self._settle(is_cut=False)
                self._slot = Slot.END
            elif self._withheld:
                self._withheld.append(text)
            else:
                self._read(self._pending + text, is_whole=False)
        return self._hand_out()

    def _read(self, text: str, is_whole: bool) -> None:
        """Follows the edges. If the text `is_whole`, a bad call raises a ValueError."""
        start, self._pending = 0, ""
        while True:
            step = self._grammar.leave(self._slot, text, start, is_whole)
            self._add(text[start : step.start])
            if not step.target:
                self._pending = text[step.start :]
                return
            if self._slot == Slot.UNDECIDED:
                self._new.append((Slot.REASONING, "".join(self._undecided)))
                self._undecided = []
            if step.target.is_in_call and not is_whole:
                self._withheld = [text[step.start :]]
                self._slot = Slot.BETWEEN if self._slot == Slot.END else self._slot
                return
            if step.target.is_in_call:
                filled, step = self._grammar.read_calls(text, step)
                found = calls.calls_in(filled, self._tools, self._grammar.has_types)
                self._new += ((Slot.CALL, call) for call in found)
            self._separators = dict.fromkeys(self._separators, "\n")
            self._slot, start = step.target or Slot.END, step.end
            if self._slot == Slot.END:
                return

    def _add(self, text: str) -> None:
        if self._slot == Slot.UNDECIDED:
            self._undecided.append(text)
        elif self._slot == Slot.END:
            self._is_over = bool(text)
        elif text:
            self._new.append((self._slot, self._separators.get(self._slot, "") + text))
            if text.strip() or self._slot in self._separators:
                self._separators[self._slot] = ""
            if self._slot == Slot.CONTENT and not self._grammar.delimiters.isdisjoint(text):
                self._is_malformed = True

    def _settle(self, is_cut: bool) -> None:
        """Reads what was held back, now that the reply has stopped or is cut off."""
        # An argument may well hold a marker such as <think>.
        text = self._alphabet.as_text("".join(self._withheld), but=self._grammar.delimiters)
        is_in_edge = is_cut and (self._slot == Slot.BETWEEN or MARKER.search(self._pending))
        text = text or ("" if is_in_edge else self._pending)
        if self._slot == Slot.UNDECIDED and not self._grammar.leave(self._slot, text, 0).target:
            text = "".join(self._undecided) + text
            self._slot = Slot.REASONING if is_cut else Slot.BETWEEN
            call = self._grammar.leave(Slot.CONTENT, text, 0, is_whole=False).start
            text = text[:call] if is_cut and MARKER.search(text, call) else text
        sure, was_malformed, found = len(self._new), self._is_malformed, None
        try:
            self._read(text, is_whole=True)
            found = [call[1]["name"] for slot, call in self._new[sure:] if slot == Slot.CALL]
        except ValueError as error:
            if isinstance(error, schemas.Ambiguous):
                raise
        is_bad = found is None or (self._is_malformed and (found or is_cut))
        if is_bad or (found and not calls.are_meant(text, self._tools, found)):
            is_meant = calls.are_meant(text, self._tools, [])
            self._is_malformed = was_malformed or (is_meant and not is_cut)
            self._new[sure:] = [] if is_meant and is_cut else [(Slot.CONTENT, text)]
        self._pending, self._withheld = "", []

    def _hand_out(self) -> dict[str, Any]:
        before = dict(self._handed_out)
        for slot, value in self._new:
            if slot == Slot.CALL:
                id, function = value
                value = {"id": id or next(self._ids), "type": "function", "function": function}
            self._found[slot].append(value)
            if slot in self._handed_out or slot == Slot.CALL or value.strip():
                self._handed_out[slot] = len(self._found[slot])
        self._new.clear()
        return self._joined(before)

    def _joined(self, starts: dict[Slot, int]) -> dict[str, Any]:
        content, reasoning, found = (
            self._found[slot][starts.get(slot, 0) : self._handed_out.get(slot, 0)]
            for slot in (Slot.CONTENT, Slot.REASONING, Slot.CALL)
        )
        return {
            "content": self._alphabet.as_text("".join(content)),
            "reasoning_content": self._alphabet.as_text("".join(reasoning)),
            "tool_calls": found,
        }
