"""Checks what a template wrote against what it was given. `passages.py` has found the contents.

Each failure is a ValueError that names the message.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from keras_bpe.chat.masks import Replies, ReplyFinder
from keras_bpe.chat.messages import Message
from keras_bpe.chat.passages import DISTINCTIVE_LENGTH, Search, Span, spellings

_WORD = re.compile(r"\w+")
# What the model itself says. Other keys, such as Gemma's `tool_responses`, may hold anybody's text.
_REPLY_KEYS = {"content", "reasoning_content", "tool_calls", "name", "refusal", "recipient"}
_REPLY_KEYS |= {"function_calls", "tool_plan", "thought", "think", "think_fast", "think_faster"}
_OTHER_TEMPLATE = "Give a chat_template that does, or leave that out."


def check_mask(messages: Sequence[Message], places: Sequence[list[Span]], replies: Replies) -> None:
    """The replies are in the mask, and nothing else is."""
    mask = sorted(span for spans in replies.values() for span in spans)
    ends = [end for _, end in mask]
    for index, spans in enumerate(places):
        is_reply = index in replies
        if is_reply and not replies[index] and not spans and "tool_calls" not in messages[index]:
            raise ValueError(f"Message {index}: The template writes no turn for this reply.")
        for start, end in spans:
            at = bisect_right(ends, start)
            low, high = mask[at] if at < len(mask) else (end, end)
            if is_reply and not (low <= start and end <= high):
                raise ValueError(
                    f"Message {index}: This reply would lie outside the mask. Mark it in the "
                    "template with {% generation %} and {% endgeneration %}."
                )
            if not is_reply and low < end:
                raise ValueError(
                    f"Message {index}: The template writes this {messages[index]['role']!r:.40} "
                    "message within a reply, where it would be trained on."
                )


def foreign_words(
    text: str, message: Message, spans: list[Span], own: list[Span], finder: ReplyFinder
) -> set[str]:
    """What a reply's `spans` hold that is neither from `message` nor the frame of any reply."""
    around = without(text, [finder.inside(text, span) for span in spans], own)
    if words := finder.words(around) - finder.framing.words:
        said = list(_texts_in({key: message[key] for key in message.keys() & _REPLY_KEYS}))
        words -= finder.words(*said)
        words = {word for word in words if not any(word in one.lower() for one in said)}
    return words


def check_stops(
    text: str, messages: Sequence[Message], replies: Replies, finder: ReplyFinder
) -> None:
    """Each reply before another role's message ends in a stop, unless the template has none.

    Where turns are not closed, whichever marker opens the next one is the stop.
    """
    framing = finder.framing
    if not framing.stop_after_text:
        return
    for index, spans in replies.items():
        gets_one = "tool_calls" in messages[index] and framing.omits_stop_after_call
        if index + 1 < len(messages) and index + 1 not in replies and not gets_one:
            lasts = [finder.last_marker(text, span) for span in spans]
            if framing.stops.isdisjoint(lasts) if framing.closes_turns else not any(lasts):
                raise ValueError(
                    f"Message {index}: The template writes no stop token after this reply."
                )


def check_calls(index: int, message: Message, own_text: str) -> None:
    """`own_text` is the reply without its content."""
    reasoning = message.get("reasoning_content", "").strip()
    if len(reasoning) >= DISTINCTIVE_LENGTH:  # It may well name the calls.
        own_text = own_text.replace(reasoning, "", 1)
    search, seen = Search(own_text), Counter[str]()
    for number, call in enumerate(message["tool_calls"]):
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        seen[name] += 1
        is_named = any(own_text.count(spelled) >= seen[name] for spelled in spellings(name))
        if not is_named or not all(_is_written(text, search) for text in _texts_in(arguments)):
            raise ValueError(
                f"Message {index}: The template does not write call {number}, of {name!r:.60}, "
                f"whole within the reply. {_OTHER_TEMPLATE}"
            )


def check_tools(tools: Iterable[dict[str, Any]], frame: str) -> None:
    """`frame` is the text outside the contents and the replies."""
    search = Search(frame)
    for tool in tools:
        function = tool.get("function", tool)
        name = function.get("name") if isinstance(function, dict) else None
        if isinstance(name, str) and not search(name):
            raise ValueError(
                f"The template does not write the tool {name!r:.60}. {_OTHER_TEMPLATE}"
            )


def without(text: str, within: Iterable[Span], left_out: Iterable[Span]) -> str:
    """The text of the spans `within`, but for the spans `left_out`."""
    pieces, holes = [], sorted(left_out)
    for start, end in within:
        for low, high in holes:
            if low < end and start < high:
                pieces.append(text[start:low])
                start = high
        pieces.append(text[start:end])
    return "\0".join(pieces)


def _is_written(text: str, search: Search) -> bool:
    """Templates have many ways to escape a text, but all keep its words."""
    return bool(search(text.strip())) or all(map(search, _WORD.findall(text)))


def _texts_in(value: Any) -> Iterator[str]:
    """The keys, strings and numbers. Templates spell the other values as they please."""
    pending = [value]
    while pending:
        match pending.pop():
            case dict() as members:
                pending += reversed([part for member in members.items() for part in member])
            case list() | tuple() as items:
                pending += reversed(items)
            case str() | int() | float() as leaf if not isinstance(leaf, bool):
                yield str(leaf)
