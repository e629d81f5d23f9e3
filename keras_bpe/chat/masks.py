"""The one definition of the mask: what the model must write of each reply."""

import os
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from keras_bpe.chat.messages import Message
from keras_bpe.chat.passages import Span
from keras_bpe.chat.sandbox import Rendered
from keras_bpe.chat.shortening import INSTRUCTION_ROLES

Replies = dict[int, list[Span]]  # By the index of the assistant's message.

_LONGEST_ALIAS = 40
_ESCAPE = r"\\(?:x..|u....|U.{8}|.)|&#?\w+;"


class Framing(NamedTuple):
    """What a template puts around the assistant's own text. Control tokens are aliases here.

    Attributes:
        prompt: What it adds after a user's message when the assistant is to speak.
        prompt_after_tool: Likewise after a tool's result.
        closes_turns: Whether a reply ends with a marker of its own.
        has_tags: Whether `{% generation %}` marks the replies.
        stops: The model's end tokens, and those at which the template ends a reply.
        ending: The text that closes a reply, for where that has no stop.
        stop_after_text, stop_after_call: The one that ends such a reply when more follows, if any.
        words: The words and markers that it writes within a reply, before the last marker.
    """

    prompt: str
    prompt_after_tool: str
    closes_turns: bool
    has_tags: bool
    stops: frozenset[str]
    ending: str = ""
    stop_after_text: str = ""
    stop_after_call: str = ""
    words: frozenset[str] = frozenset()

    @property
    def omits_stop_after_call(self) -> bool:
        return bool(self.stop_after_text) and not self.stop_after_call


class ReplyFinder:
    """A reply is the assistant's turn, without the prompt that opens it, and through its stop.

        <|im_start|>assistant\\n   No.<|im_end|>   \\n          Qwen closes its turns
        <|assistant|>             \\nNo.<|user|>                GLM stops at the next one

    `{% generation %}` tags decide where a reply starts, if the template has them.

    Args:
        markers: Finds the aliases of control tokens.
    """

    def __init__(self, framing: Framing, markers: re.Pattern[str]) -> None:
        self.framing, self._markers = framing, markers
        self._next_marker = re.compile(rf"\s*({markers.pattern})")
        self._last_marker = re.compile(rf"{markers.pattern}\Z")
        self._word = re.compile(rf"{_ESCAPE}|({markers.pattern}|[^\W\d_]{{2,}})")

    def __call__(
        self, rendered: Rendered, messages: Sequence[Message], places: Sequence[list[Span]]
    ) -> Replies:
        """`places` are where each message's content stands."""
        text, turns = rendered.text or "", _turns(rendered, messages)
        replies: Replies = {}
        # A loop may write the generation prompt within its last turn.
        limit = len(text.removesuffix(self.framing.prompt))
        for index, message in enumerate(messages):
            if message["role"] != "assistant":
                continue
            own, prompts = places[index], [self.framing.prompt]
            if index and messages[index - 1]["role"] == "tool":
                prompts.append(self.framing.prompt_after_tool)
            if not turns[index] or not all(lies_in(place, turns[index]) for place in own):
                before, after = (
                    [*turns[other], *places[other]] if 0 <= other < len(messages) else []
                    for other in (index - 1, index + 1)
                )
                turns[index] = self._untraced(text, message, own, prompts, before, after)
            if turns[index] and (not index or messages[index - 1]["role"] in INSTRUCTION_ROLES):
                turns[index][0] = self._without_preamble(text, turns[index][0], own)
            if turns[index] and max([turns[index][-1][0] + 1, *(end for _, end in own)]) <= limit:
                turns[index][-1] = turns[index][-1][0], min(turns[index][-1][1], limit)
            replies[index] = [
                (self._start(text, turn, prompts, own), self._end(text, turn))
                for turn in turns[index]
            ]
        return self._tagged(text, rendered.generated, replies) if self.framing.has_tags else replies

    def last_marker(self, text: str, span: Span) -> str:
        """The marker that ends `span`, whitespace aside, or else `""`."""
        end = _stripped_end(text, span)
        last = self._last_marker.search(text, max(span[0], end - _LONGEST_ALIAS), end)
        return last[0] if last else ""

    def inside(self, text: str, span: Span) -> Span:
        """`span` without the marker that ends it."""
        return span[0], _stripped_end(text, span) - len(self.last_marker(text, span))

    def words(self, *texts: str) -> set[str]:
        """Their words and markers, in lower case. Numbers and escapes are neither."""
        return set(self._word.findall(" ".join(texts).lower())) - {""}

    def _without_preamble(self, text: str, turn: Span, own: list[Span]) -> Span:
        """A template may write its default system prompt within the first turn, whoever has it."""
        prompt, (start, end) = self.framing.prompt.lstrip(), turn
        openings = re.compile(re.escape(self._opening(prompt)) or "(?!)")
        return max(
            (found.start() for found in openings.finditer(text, start, own[0][0] if own else end)),
            key=lambda at: shared_length(prompt, text[at : at + len(prompt)], self._markers),
            default=start,
        ), end

    def _start(self, text: str, turn: Span, prompts: list[str], own: list[Span]) -> int:
        """No later than the content, which may by chance begin as the prompt goes on."""
        start = max([self._after_prompt(text, turn, prompt) for prompt in prompts])
        return min(start, own[0][0]) if own and turn[0] <= own[0][0] else start

    def _after_prompt(self, text: str, turn: Span, prompt: str) -> int:
        """A turn may hold only the prompt's start, as where that ends with `<think>`."""
        start, end = turn
        if first := self._markers.search(prompt):
            found = text.find(first[0], start, end)
            if found == start or (
                found > 0 and not self._markers.sub("", text[start:found]).strip()
            ):
                start, prompt = found, prompt[first.start() :]
        opening = text[start : min(end, start + len(prompt))]
        return start + shared_length(prompt, opening, self._markers)

    def _end(self, text: str, turn: Span) -> int:
        last, end = self.last_marker(text, turn), _stripped_end(text, turn)
        following = last not in self.framing.stops and self._next_marker.match(text, end)
        if following and (following[1] in self.framing.stops or not self.framing.closes_turns):
            return following.end()
        return end if last else turn[1]

    def _untraced(
        self,
        text: str,
        message: Message,
        own: list[Span],
        prompts: list[str],
        before: list[Span],
        after: list[Span],
    ) -> list[Span]:
        """The turn of a reply that no loop wrote, from the prompt before it to the next stop."""
        low = max((end for _, end in before), default=0)
        high = min((start for start, _ in after if start >= low), default=len(text))
        names = (call["function"]["name"] for call in message.get("tool_calls", ()))
        found = ((text.find(name, low, high), len(name)) for name in names)
        own = own + [(start, start + length) for start, length in found if start >= 0]
        if not own and (message["content"] or "tool_calls" in message):
            return []
        start = min((start for start, _ in own), default=high)
        openings = (self._opening(prompt) for prompt in prompts)
        opened = max(text.rfind(opening, low, start) if opening else -1 for opening in openings)
        start = opened if opened >= 0 else start if own else low
        end = max((end for _, end in own), default=start)
        stops = (m for m in self._markers.finditer(text, end, high) if m[0] in self.framing.stops)
        if (ending := self.framing.ending) and (found_at := text.find(ending, end, high)) >= 0:
            end = found_at + len(ending)
        return [(start, next((stop.end() for stop in stops), end if after else high))]

    def _opening(self, prompt: str) -> str:
        """A prompt's first marker, or else its first word."""
        first = self._markers.search(prompt) or re.search(r"\S+", prompt)
        return first[0] if first else ""

    def _tagged(self, text: str, blocks: Iterable[Sequence[int]], replies: Replies) -> Replies:
        """Gives each block to the reply that it overlaps or follows, with a stop that it lacks."""
        owners = sorted((span, index) for index, spans in replies.items() for span in spans)
        if not owners:
            return replies
        tagged: Replies = {index: [] for index in replies}
        for start, end in blocks:
            at = bisect_right(owners, start, key=lambda owner: owner[0][1])
            overlaps = at < len(owners) and owners[at][0][0] < end
            tagged[owners[at if overlaps else max(0, at - 1)][1]].append((start, end))
        for index, spans in tagged.items():
            lacks_stop = spans and self.last_marker(text, spans[-1]) not in self.framing.stops
            if lacks_stop and replies[index]:
                spans[-1] = spans[-1][0], max(spans[-1][1], replies[index][-1][1])
        return tagged


def lies_in(span: Span, spans: Iterable[Span]) -> bool:
    return any(start <= span[0] and span[1] <= end for start, end in spans)


def shared_length(first: str, second: str, markers: re.Pattern[str]) -> int:
    """How far two texts agree, in whole markers."""
    if first == second:
        return len(first)
    shared = len(os.path.commonprefix([first, second]))
    cut = (marker.start() for marker in markers.finditer(first) if marker.end() > shared)
    return min(shared, next(cut, shared))


def _stripped_end(text: str, span: Span) -> int:
    start, end = span
    while end > start and text[end - 1].isspace():
        end -= 1
    return end


def _turns(rendered: Rendered, messages: Sequence[Message]) -> defaultdict[int, list[Span]]:
    """What the loops wrote for each message. Copies of replies are known by their order."""
    turns, copied = defaultdict(list), []
    for start, end, index, role in rendered.turns:
        if index >= 0:
            turns[index].append((start, end))
        elif role == "assistant":
            copied.append((start, end))
    if copied:
        replies = (at for at, message in enumerate(messages) if message["role"] == "assistant")
        if len(lacking := [at for at in replies if at not in turns]) == len(copied):
            turns.update({at: [turn] for at, turn in zip(lacking, copied, strict=True)})
    return turns
