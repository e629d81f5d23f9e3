"""The declarative chat template, which docs/chat-encoder.md describes: the text around messages."""

import datetime
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, fields
from functools import lru_cache
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from keras_bpe.chat.messages import SPACES, PlainMessage

ANY_ROLE = "*"
Pair = tuple[str | None, str | None]


class Field(NamedTuple):
    """A place for a message's role or content, and the characters that it loses at each end."""

    name: str
    leading: str = ""
    trailing: str = ""

    def filled(self, message: PlainMessage) -> str:
        return getattr(message, self.name).lstrip(self.leading).rstrip(self.trailing)


class Plain(NamedTuple):
    """A character that is no part of a marker, as the `{u+003c}` of `{u+003c}think>`."""

    text: str


class Today(NamedTuple):
    format: str


class Mask(NamedTuple):
    """A stretch of a form, and whether the marker after the form is its stop, as in GLM."""

    start: int
    end: int
    takes_next: bool = False


FIELDS = {
    "{role}": Field("role"),
    "{content}": Field("content"),
    "{content|trim}": Field("content", SPACES, SPACES),
    "{content|trim_start}": Field("content", SPACES, ""),
    "{content|trim_end}": Field("content", "", SPACES),
    "{content|trim_newlines}": Field("content", "\n", "\n"),
    "{content|trim_start_newlines}": Field("content", "\n", ""),
    "{content|trim_end_newlines}": Field("content", "", "\n"),
}
_FIELD = re.compile(r"\{(?:role|content)(?:\|\w*)?\}")
_PLAIN = re.compile(r"\{u\+((?!d[89a-f])[0-9a-f]{4}|1[0-9a-f]{4})\}")
_TODAY = re.compile(r"\{date:([^{}]*)\}")
_PART = re.compile(f"{_FIELD.pattern}|{_PLAIN.pattern}|{_TODAY.pattern}")

DIRECTIVE = re.compile("(%-?.)")
OF_THE_YEAR, OF_THE_WEEKDAY, OF_THE_DAY = "Yy", "Aauw", "Bbdem%"


@dataclass(frozen=True)
class ChatTemplate:
    """The form of a conversation. A turn is text with one `{content}` and any number of `{role}`.

    Attributes:
        turns: The turn of each role. `"*"` serves all the others.
        start: Opens the conversation.
        default_system: Follows `start` unless the first message is a system message.
        generation_prompt: Closes the conversation if the assistant is to speak next.
        end: Closes it otherwise.
        user_after_system: Replaces the user's turn right after a system message.
        last_assistant: Replaces the assistant's turn in the last message.
        forbidden: Pairs of roles that cannot be neighbours. `None` is the start or the end.
        allow_blank: Whether a content may be empty, or whitespace alone.
        end_after_reply: Replaces `end` after a reply that counts for loss, to give that its stop.
        reply_margins: For `"assistant"` and `"last_assistant"`, the text under loss before and
            after the content.
        stop_follows_reply: Whether the marker after a reply's turn is its stop, and under loss.
        exact_roles: Whether roles are taken as they are, and not by their usual names.
    """

    turns: Mapping[str, str]
    start: str = ""
    default_system: str = ""
    generation_prompt: str = ""
    end: str = ""
    user_after_system: str | None = None
    last_assistant: str | None = None
    forbidden: tuple[Pair, ...] = ()
    allow_blank: bool = True
    end_after_reply: str = ""
    reply_margins: Mapping[str, Sequence[str]] | None = None
    stop_follows_reply: bool = False
    exact_roles: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.turns, Mapping) or not self.turns:
            raise ValueError(f'"turns" is a dict from role to turn. Received: {self.turns!r:.80}')
        for name in ("start", "default_system", "generation_prompt", "end", "end_after_reply"):
            _check_text(name, getattr(self, name), is_turn=False)
        variants = {name: getattr(self, name) for name in ("user_after_system", "last_assistant")}
        for name, turn in [*self.turns.items(), *variants.items()]:
            if not isinstance(name, str):
                raise ValueError(f"A role is a string. Received: {name!r:.80}")
            if turn is not None or name in self.turns:
                _check_text(name, turn, is_turn=True)
        for pair in self.forbidden:
            known = all(role in (None, *self.turns) for role in pair)
            if len(pair) != 2 or not known or pair == (None, None):
                raise ValueError(
                    f'"forbidden" holds pairs of the roles {list(self.turns)}, of which one may '
                    f"be None. Received: {pair!r:.80}"
                )
        for name in "allow_blank", "stop_follows_reply", "exact_roles":
            if not isinstance(flag := getattr(self, name), bool):
                raise ValueError(f'"{name}" is True or False. Received: {flag!r:.80}')
        if not isinstance(self.reply_margins or {}, Mapping):
            raise ValueError(f'"reply_margins" is a dict. Received: {self.reply_margins!r:.80}')
        for name in self.reply_margins or ():
            self._margin_bounds(name)

    @classmethod
    def from_dict(cls, entries: Mapping[str, Any]) -> "ChatTemplate":
        names = [member.name for member in fields(cls)]
        if "turns" not in entries or any(key not in names for key in entries):
            raise ValueError(
                f'A chat template has "turns", and may have {", ".join(names[1:])}. '
                f"Received: {list(entries)!r:.200}"
            )
        pairs = entries.get("forbidden", ())
        if not isinstance(pairs, list | tuple) or any(type(p) not in (list, tuple) for p in pairs):
            raise ValueError(f'"forbidden" is a list of pairs of roles. Received: {pairs!r:.80}')
        return cls(**{**deepcopy(dict(entries)), "forbidden": tuple(map(tuple, pairs))})

    def to_dict(self) -> dict[str, Any]:
        """The entries that differ from their defaults, as JSON would give them."""
        values = ((member, getattr(self, member.name)) for member in fields(self))
        entries = {member.name: value for member, value in values if value != member.default}
        if self.forbidden:
            entries["forbidden"] = list(map(list, self.forbidden))
        return entries | {"turns": dict(self.turns)}

    def texts(self) -> list[str]:
        """All that the template itself can write."""
        frame = (
            self.start,
            self.default_system,
            self.generation_prompt,
            self.end,
            self.end_after_reply,
        )
        turns = filter(None, (*self.turns.values(), self.user_after_system, self.last_assistant))
        return [part for form in (*frame, *turns) for part in parse(form) if isinstance(part, str)]

    def mask(self, name: str, turn: str, split: Callable[[str], list[Any]]) -> Mask:
        """What of that turn is under loss in a reply. `split` parts a text at its markers."""
        start, end = content_bounds(turn)
        runs = [list(run) for _, run in groupby(split(turn[end:]), type)]
        closing = next((at for at, run in enumerate(runs) if type(run[0]) is not str), None)
        if not (bounds := self._margin_bounds(name)):  # From the prompt, through the next markers.
            own = runs if closing is None else runs[: closing + 1]
            end += sum(len(getattr(part, "content", part)) for run in own for part in run)
            prompt = self.generation_prompt
            bounds = min(start, len(prompt)) if prompt and turn.startswith(prompt) else start, end
        return Mask(*bounds, self.stop_follows_reply or closing is None)

    def _margin_bounds(self, name: str) -> tuple[int, int] | None:
        """Where the part under loss starts and ends in that turn, if `reply_margins` says so."""
        if name not in (margins := self.reply_margins or {}):
            return None
        turn = self.last_assistant if name == "last_assistant" else self.turns.get(name)
        match margins[name]:
            case [str() as before, str() as after] if turn:
                start, end = content_bounds(turn)
                if turn.endswith(before, 0, start) and turn.startswith(after, end):
                    return start - len(before), end + len(after)
        raise ValueError(
            f'"reply_margins" has the texts that stand before and after the content of the turn '
            f"{name!r}. Received: {margins[name]!r:.80}"
        )

    def write(
        self, messages: Sequence[PlainMessage], prompted: bool, today: datetime.date | None = None
    ) -> Iterator[tuple[str, bool]]:
        """Yields a conversation's text in parts, each with whether markers count in it.

        This is the definition that the graph follows, but for `end_after_reply`. A role without a
        turn raises `KeyError`.
        """
        first, last = messages[0], messages[-1]
        forms = [
            (self.start, first),
            (self.default_system if first.role != "system" else "", first),
        ]
        for at, message in enumerate(messages):
            turn = self.turns[message.role if message.role in self.turns else ANY_ROLE]
            if message.role == "user" and at and messages[at - 1].role == "system":
                turn = self.user_after_system or turn
            if message.role == "assistant" and at == len(messages) - 1:
                turn = self.last_assistant or turn
            forms.append((turn, message))
        forms.append((self.generation_prompt if prompted else self.end, last))
        for form, message in forms:
            for part in parse(form):
                match part:
                    case Field():
                        yield part.filled(message), False
                    case Today(format):
                        yield (today or datetime.date.today()).strftime(format), False
                    case _:
                        yield (part.text, False) if isinstance(part, Plain) else (part, True)


@lru_cache(maxsize=64)
def parse(form: str) -> tuple[str | Field | Plain | Today, ...]:
    parts: list[str | Field | Plain | Today] = []
    done = 0
    for found in _PART.finditer(form):
        code, format = found.groups()
        plain = Plain(chr(int(code, 16))) if code else None
        parts += form[done : found.start()], plain or FIELDS.get(found[0]) or Today(format)
        done = found.end()
    return tuple(part for part in (*parts, form[done:]) if part != "")


def escaped(marker: str) -> str:
    """How a form spells a marker as plain text."""
    return f"{{u+{ord(marker[0]):04x}}}{marker[1:]}"


def unescaped(text: str) -> str:
    return _PLAIN.sub(lambda code: chr(int(code[1], 16)), text)


def content_bounds(turn: str) -> tuple[int, int]:
    return next(field.span() for field in _FIELD.finditer(turn) if field[0] != "{role}")


def neighbours(roles: Sequence[str]) -> set[Pair]:
    return set(pairwise([None, *roles, None]))


def _check_text(name: str, form: Any, is_turn: bool) -> None:
    if not isinstance(form, str) or re.search("[\ud800-\udfff]", form):
        raise ValueError(f"{name!r} must be text. Received: {form!r:.80}")
    for directive in DIRECTIVE.findall(" ".join(_TODAY.findall(form))):
        if directive[-1] not in OF_THE_YEAR + OF_THE_WEEKDAY + OF_THE_DAY:
            raise ValueError(f"A graph cannot write {directive} of a date. Give a fixed date")
    found = _FIELD.findall(form)
    if not is_turn and found:
        raise ValueError(f"{name!r} belongs to no message, so it cannot hold {found[0]}.")
    contents = [field for field in found if field != "{role}"]
    if is_turn and (len(contents) != 1 or contents[0] not in FIELDS):
        raise ValueError(
            f"The turn {name!r} needs exactly one of {', '.join(list(FIELDS)[1:])}. "
            f"Received: {form!r:.80}"
        )
