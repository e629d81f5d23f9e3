"""How a row ends: within a reply that is to be continued, or with the stops that training needs."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

from keras_bpe.chat.masks import Replies, ReplyFinder
from keras_bpe.chat.messages import Message
from keras_bpe.chat.passages import Span

# Follows a reply that is to be continued. Its space shows whether the template trims contents.
UNFINISHED = f"{secrets.randbelow(10**24):024} "


class Written(NamedTuple):
    """A conversation's text, in which control tokens are aliases, and the spans under loss."""

    text: str
    mask: list[Span]


def unfinished(written: Written) -> Written:
    text = written.text
    if (cut := text.rfind(UNFINISHED.strip())) < 0:
        raise ValueError("The template does not write the end of the last reply.")
    text = text[:cut] if text.startswith(UNFINISHED, cut) else text[:cut].rstrip()
    return Written(text, [(start, min(end, len(text))) for start, end in written.mask])


def with_stops(
    written: Written,
    messages: Sequence[Message],
    replies: Replies,
    finder: ReplyFinder,
    end_token: str,
) -> Written:
    """Adds the stop that the last reply lacks, and those that the template omits after calls."""
    framing, stops = finder.framing, {}
    for index, spans in replies.items():
        is_call = "tool_calls" in messages[index]
        is_due = index == len(messages) - 1 or (is_call and framing.omits_stop_after_call)
        if spans and is_due and finder.last_marker(written.text, spans[-1]) not in framing.stops:
            stop = (is_call and framing.stop_after_call) or framing.stop_after_text or end_token
            if not stop:
                raise ValueError(
                    f"Message {index}: Neither the template nor the tokenizer has a token that "
                    "ends this reply. Give the tokenizer an end_token."
                )
            stops[spans[-1]] = stop
    if not stops:
        return written
    pieces, mask, done, shift = [], [], 0, 0
    for start, end in sorted(written.mask):
        stop = stops.get((start, end), "")
        pieces.append(written.text[done:end] + stop)
        mask.append((start + shift, end + shift + len(stop)))
        done, shift = max(done, end), shift + len(stop)
    return Written("".join([*pieces, written.text[done:]]), mask)
