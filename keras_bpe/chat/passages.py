"""Finds where each message's text stands in what the template wrote.

A long text that occurs once is plainly there. But `"a"` occurs anywhere, written or not. Such a
passage gets a *tag* before it, a number that no data can know, and the conversation is rendered a
second time. Where the tag comes out, the passage stands.
"""

import json
import re
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from keras_bpe.chat.messages import Message, Parts, text_of
from keras_bpe.chat.sandbox import Rendered
from keras_bpe.documents.text import as_json

Span = tuple[int, int]

DISTINCTIVE_LENGTH = 16
_MOST_SEARCHES = 64  # Each goes through the whole text.
_NEAR = 2**12
_SECRET = f"{secrets.randbelow(10**24):024}"
_TAG = re.compile(rf"{_SECRET}([0-9]{{9}})")
_LINE = re.compile(r"\S[^\r\n]*")
_REASONING = -1  # In place of the number of a content's part.


class Passage(NamedTuple):
    """A stretch of a message, at `offset` in one of its parts. `found` is an occurrence of it."""

    message: int
    part: int
    offset: int
    text: str
    found: Span | None
    is_sure: bool = False
    is_reasoning: bool = False


class Search:
    """Looks for texts as templates spell them. It takes linear time if they come in order."""

    def __init__(self, text: str) -> None:
        self._text, self._cursor = text, 0

    def __call__(self, wanted: str) -> Span | None:
        # Nearby first, or else a text that is escaped would be sought to the end as it is.
        near = self._cursor + 2 * len(wanted) + _NEAR
        for start, end in (self._cursor, near), (self._cursor, None), (0, None):
            for spelled in spellings(wanted):
                if (at := self._text.find(spelled, start, end)) >= 0:
                    self._cursor = at + len(spelled)
                    return at, self._cursor
        return None


class Passages:
    """What must be written of one conversation: each content, and the last message's reasoning.

    Args:
        rendered: What the template wrote.
        separators: Finds what a template may take out of a content, such as `/no_think`.
        given: All that the template got, as JSON.
    """

    def __init__(
        self,
        messages: Sequence[Message],
        rendered: Rendered,
        separators: re.Pattern[str],
        given: bytes,
    ) -> None:
        self._messages, self._text, self._separators = messages, rendered.text or "", separators
        self._turns = {index: (start, end) for start, end, index, _ in rendered.turns}
        self._given, self._searches = given, 0
        self._search = Search(self._text)
        self._passages = list(self._all())
        sure = sorted(one.found for one in self._passages if one.is_sure and one.found)
        if any(first[1] > second[0] for first, second in pairwise(sure)):  # One is within another.
            self._passages = [passage._replace(is_sure=False) for passage in self._passages]

    @property
    def are_sure(self) -> bool:
        return all(passage.is_sure for passage in self._passages)

    def tagged(self) -> list[Message]:
        """The messages for the second rendering."""
        tags: dict[tuple[int, int], list[tuple[int, str]]] = defaultdict(list)
        for number, (index, part, offset, *_) in enumerate(self._passages):
            if not self._passages[number].is_sure:
                tags[index, part].append((offset, f"{_SECRET}{number:09}"))
        messages = list(map(dict, self._messages))
        for index, message in enumerate(messages):
            parts = enumerate(_parts(content := message["content"]))
            new = Parts(_inserted(part, tags[index, number]) for number, part in parts)
            if isinstance(content, Parts) or tags[index, 0]:
                message["content"] = new if isinstance(content, Parts) else new[0]
            if own := tags[index, _REASONING]:
                message["reasoning_content"] = _inserted(message["reasoning_content"], own)
        return messages

    def places(self, tagged_text: str | None = None) -> list[list[Span]]:
        """Where each message's content stands. Raises a ValueError if any passage is not there."""
        by_tag = self._at_tags(tagged_text) if tagged_text else None
        places: list[list[Span]] = [[] for _ in self._messages]
        for number, passage in enumerate(self._passages):
            spans = [passage.found] if passage.found else []
            if not (spans := by_tag[number] if by_tag and not passage.is_sure else spans):
                raise self._lost(passage.message, passage.text, passage.is_reasoning)
            if not passage.is_reasoning:
                places[passage.message] += spans
        return places

    def _all(self) -> Iterator[Passage]:
        for index, message in enumerate(self._messages):
            if index == len(self._messages) - 1 and message["role"] == "assistant":
                yield from self._of(index, _REASONING, message.get("reasoning_content", ""))
            for number, part in enumerate(_parts(message["content"])):
                yield from self._of(index, number, part)

    def _of(self, index: int, part: int, text: str) -> Iterator[Passage]:
        """The whole text if it can be found so, or else its lines between separators.

        What stands before the last separator of a reply, as in `<think>a</think>b`, is reasoning.
        """
        if not (whole := text.strip()):
            return
        found = self._search(whole)
        is_sure = found is not None and self._is_sure(index, whole, found)
        if is_sure or (found and not self._separators.search(whole)):
            yield Passage(index, part, text.index(whole), whole, found, is_sure, part == _REASONING)
            return
        cuts = [0, *(end for cut in self._separators.finditer(text) for end in cut.span())]
        is_reply = self._messages[index]["role"] == "assistant"
        for start, end in zip(cuts[::2], [*cuts[1::2], len(text)], strict=True):
            is_reasoning = part == _REASONING or (is_reply and end < len(text))
            if not is_reasoning or index == len(self._messages) - 1:
                for line in _LINE.finditer(text, start, end):
                    own = line[0].rstrip()
                    yield Passage(
                        index, part, line.start(), own, self._search(own), False, is_reasoning
                    )

    def _is_sure(self, index: int, whole: str, found: Span) -> bool:
        """Whether this can only be the message's own text, and not that of a tool, say."""
        (start, end), self._searches = found, self._searches + 1
        if end - start < DISTINCTIVE_LENGTH or self._searches > _MOST_SEARCHES:
            return False
        spelled, (low, high) = self._text[start:end], self._turns.get(index, (0, 0))
        if self._text.find(spelled) != start or self._text.find(spelled, start + 1) >= 0:
            return False
        return low <= start < high or self._given.count(as_json(whole)[1:-1].encode()) == 1

    def _at_tags(self, tagged_text: str) -> list[list[Span]]:
        spans: list[list[Span]] = [[] for _ in self._passages]
        text, shift, done = self._text, 0, 0
        for tag in _TAG.finditer(tagged_text):
            at, shift = tag.start() + shift, shift - len(tag[0])
            if (number := int(tag[1])) >= len(spans):
                continue
            wanted = list(spellings(self._passages[number].text))
            exact = ((at, one) for one in wanted if text.startswith(one, at))
            # A tag can make a template take another branch, and so move all that follows.
            moved = ((text.find(one, done), one) for one in wanted)
            start, spelled = next(exact, None) or next((m for m in moved if m[0] >= 0), (-1, ""))
            if spelled:
                shift, done = shift + start - at, start + len(spelled)
                spans[number].append((start, done))
        return spans

    def _lost(self, index: int, text: str, is_reasoning: bool) -> ValueError:
        message, shown = self._messages[index], self._separators.sub("", text)
        beside = " beside its tool calls" if "tool_calls" in message else ""
        return ValueError(
            f"Message {index}: The template does not write the "
            f"{'reasoning' if is_reasoning else 'content'} {shown!r:.60} of this "
            f"{message['role']!r:.40} message{beside}. Change the message, or the chat_template."
        )


def spellings(text: str) -> Iterator[str]:
    """As it is, and within a string of JSON or Python."""
    yield text
    escaped = json.dumps(text, ensure_ascii=False), json.dumps(text), repr(text)
    yield from {spelled[1:-1]: None for spelled in escaped if spelled[1:-1] != text}


def _parts(content: object) -> Sequence[str]:
    return content if isinstance(content, Parts) else [text_of(content)]


def _inserted(text: str, tags: Iterable[tuple[int, str]]) -> str:
    pieces: list[str] = []
    done = 0
    for offset, tag in tags:
        pieces += text[done:offset], tag
        done = offset
    return "".join([*pieces, text[done:]])
