"""Finds what the model must write in a rendered conversation: the spans under loss."""

import re
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

from keras_bpe.chat.probing import Framing, shared_length
from keras_bpe.chat.sandbox import Rendered

Span = tuple[int, int]


class Turn(NamedTuple):
    start: int
    end: int
    message: int
    role: str


class ReplyFinder:
    """With `{% generation %}` tags they decide. Otherwise a reply is the assistant's turn, without
    the prompt that opens it, and through the marker at which the model stops:

        <|im_start|>assistant\\n   No.<|im_end|>   \\n          Qwen closes its turns
        <|assistant|>             \\nNo.<|user|>                GLM stops at the next one

    Args:
        markers: Finds the aliases of control tokens.
        stops: The aliases of the tokens that end a generation.
    """

    def __init__(self, framing: Framing, markers: re.Pattern[str], stops: Container[str]) -> None:
        self._framing, self._markers, self._stops = framing, markers, stops
        self._next_marker = re.compile(rf"\s*({markers.pattern})")

    def __call__(self, rendered: Rendered, messages: Sequence[dict[str, Any]]) -> list[Span] | None:
        """`None` if the template's loops do not show which text is whose."""
        turns = list(map(Turn._make, rendered.turns))
        assistants = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
        unweighted = {at for at in assistants if not messages[at].get("weight", 1)}
        if self._framing.has_tags and not unweighted:
            return [(start, end) for start, end in rendered.generated]
        own = [turn for turn in turns if turn.role == "assistant"]
        if unweighted and any(turn.message < 0 for turn in own):
            if len(own) != len(assistants):
                raise ValueError('The template joins or splits messages, so "weight" cannot apply.')
            own = [turn._replace(message=at) for turn, at in zip(own, assistants, strict=True)]
        if not self._framing.shows_turns:
            if self._framing.has_tags:
                raise ValueError('The template does not show its turns, so "weight" cannot apply.')
            return None
        if self._framing.has_tags:
            return [
                (start, end)
                for start, end in rendered.generated
                if _message_before(start, own) not in unweighted
            ]
        spans = self._spans(rendered.text or "", own, {turn.end: turn for turn in turns})
        return [
            span for span, turn in zip(spans, own, strict=True) if turn.message not in unweighted
        ]

    def _spans(self, text: str, own: list[Turn], by_end: dict[int, Turn]) -> Iterator[Span]:
        for turn in own:
            start = self._after_prompt(text, turn, self._framing.prompt)
            if turn.start in by_end and by_end[turn.start].role == "tool":
                start = max(start, self._after_prompt(text, turn, self._framing.prompt_after_tool))
            yield start, self._stop(text, turn)

    def _after_prompt(self, text: str, turn: Turn, prompt: str) -> int:
        """A turn may hold only the prompt's start, as where that ends with `<think>`."""
        start = turn.start
        if first := self._markers.search(prompt):
            found = text.find(first[0], start, turn.end)
            is_opening = found >= 0 and not self._markers.sub("", text[start:found]).strip()
            start, prompt = (found, prompt[first.start() :]) if is_opening else (start, prompt)
        return min(start + shared_length(prompt, text[start : turn.end], self._markers), turn.end)

    def _stop(self, text: str, turn: Turn) -> int:
        end = turn.start + len(text[turn.start : turn.end].rstrip())
        last = self._markers.fullmatch(text, max(turn.start, text.rfind("[", turn.start, end)), end)
        following = self._next_marker.match(text, end)
        has_stopped = last and last[0] in self._stops
        if (
            following
            and not has_stopped
            and (not self._framing.closes_turns or following[1] in self._stops)
        ):
            return following.end()
        return end if last else turn.end


def _message_before(offset: int, turns: list[Turn]) -> int | None:
    return next((turn.message for turn in reversed(turns) if turn.start <= offset), None)
