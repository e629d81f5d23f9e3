"""Reads a declarative template off the text that a Jinja template puts between contents.

What comes of it is only a guess, which `derivation.py` checks.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from keras_bpe.chat.declarative.form import ANY_ROLE, FIELDS, ChatTemplate
from keras_bpe.chat.declarative.marker_finder import MarkerFinder
from keras_bpe.chat.messages import PlainMessage
from keras_bpe.chat.samples import PADDED, ROLES, WORD, Plain, plain
from keras_bpe.chat.sandbox import Rendered

_LONGEST_CLOSING = 200


class Probe(NamedTuple):
    messages: Plain
    prompted: bool = False


class Reader:
    def __init__(self, rendered: Mapping[Probe, Rendered], finder: MarkerFinder) -> None:
        self._rendered = rendered
        self._finder = finder

    def guess(self) -> ChatTemplate:
        """Text between two contents closes one turn and opens the next: this finds where to cut."""
        to_user, ending = self._gaps("uau")[2], self._gaps("ua")[2]
        for closing in self._closings(to_user):
            if ending.startswith(closing):
                with suppress(ValueError):
                    return self._cut_after(closing)
        raise ValueError("the text around a message depends on its place in the conversation")

    def _closings(self, gap: str) -> list[str]:
        """The starts of `gap` that cut no marker. Most turns end with a marker and whitespace."""
        usual: list[str] = []
        closings = [""]
        for part in self._finder.split(gap[:_LONGEST_CLOSING]):
            for unit in part if isinstance(part, str) else [part.content]:
                closings.append(closings[-1] + unit)
            if not usual and not isinstance(part, str):
                usual = [gap.removesuffix(gap.removeprefix(closings[-1]).lstrip())]
        return usual + closings[::-1]

    def _cut_after(self, after_assistant: str) -> ChatTemplate:
        opening, to_assistant, to_user, _ = self._gaps("uau")
        _, to_last_assistant, ending = self._gaps("ua")
        end = _without(after_assistant, ending)
        after_user = _without("", self._gaps("u")[1], end)
        before_user = _without(after_assistant, to_user)
        assistant, last_assistant = (
            _without(after_user, gap) + self._field(initials, 1) + after_assistant
            for gap, initials in ((to_assistant, "uau"), (to_last_assistant, "ua"))
        )
        user = before_user + self._field("u", 0) + after_user
        template = ChatTemplate(
            {"user": user, "assistant": assistant},
            start=_without("", opening, before_user),
            generation_prompt=_without(after_user, self._gaps("u", prompted=True)[1]),
            end=end,
            last_assistant=None if last_assistant == assistant else last_assistant,
        )
        with suppress(ValueError):
            template = self._with_system(template, before_user, after_user, after_assistant)
            *_, gap, ending = self._gaps("uao")
            before, after = _without(after_assistant, gap), _without("", ending, end)
            turn = (before + self._field("uao", 2) + after).replace(ROLES["o"], "{role}")
            template = replace(template, turns={**template.turns, ANY_ROLE: turn})
        return template

    def _with_system(
        self, template: ChatTemplate, before_user: str, after_user: str, after_assistant: str
    ) -> ChatTemplate:
        opening, to_user, _ = self._gaps("su")
        start = template.start if opening.startswith(template.start) else ""
        with suppress(ValueError):  # A later system message shows where the first one begins.
            before = _without("", opening, _without(after_assistant, self._gaps("uasu")[2]))
            start = before if template.start.startswith(before) else start
        stands_alone = to_user.endswith(before_user)
        after_system = to_user.removesuffix(before_user)
        system = _without(start, opening) + self._field("su", 0) + after_system
        user = (before_user if stands_alone else "") + self._field("su", 1) + after_user
        return replace(
            template,
            turns={"system": system, **template.turns},
            start=start,
            default_system=_without(start, template.start),
            user_after_system=None if user == template.turns["user"] else user,
        )

    def _gaps(self, initials: str, prompted: bool = False) -> list[str]:
        """The text before, between and after the contents."""
        conversation = Probe(plain(initials), prompted)
        text, error, *_ = self._rendered[conversation]
        if text is None:
            raise ValueError(f"it fails on an ordinary conversation ({error})")
        if WORD.findall(text) != [message.content for message in conversation.messages]:
            raise ValueError("it does not write each content once, unchanged and in order")
        return WORD.split(text)

    def _field(self, initials: str, at: int) -> str:
        """The field that trims the content of message `at` as the template does."""
        gaps, conversation = self._gaps(initials), Probe(plain(initials, PADDED))
        padded = WORD.split(self._rendered[conversation].text or "")
        for name, field in FIELDS.items():
            if field.name == "content" and len(padded) == len(gaps):
                left, right = field.filled(PlainMessage("", PADDED)).split("{}")
                before, after = _rest(padded[at], gaps[at]), _rest(padded[at + 1], gaps[at + 1])
                if (before[1], after[0]) == (left, right):
                    return name
        return "{content}"


def _without(prefix: str, text: str, suffix: str = "") -> str:
    if not (text.startswith(prefix) and text.removeprefix(prefix).endswith(suffix)):
        raise ValueError
    return text.removeprefix(prefix).removesuffix(suffix)


def _rest(padded: str, gap: str) -> tuple[str, str]:
    """What is left of two contents' padding, before and after the gap between them."""
    leading, trailing = PADDED.split("{}")
    for before in (trailing, trailing.rstrip("\n"), ""):
        for after in (leading, leading.lstrip("\n"), ""):
            if padded == before + gap + after:
                return before, after
    return "", ""
