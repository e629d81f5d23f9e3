"""How the tokens of a text become a row: what goes around them, and how long the row is."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal, NamedTuple

from keras_bpe.spec.array_ops import ArrayOps
from keras_bpe.spec.description import Side, Slot
from keras_bpe.spec.lazy import computed_once

Padding = Literal["longest"]
Truncation = Literal["longest_first", "only_first", "only_second"]

MAX_SEQUENCE_LENGTH = 2**24

# The kinds of a packed row's tokens. Shards store the first three.
PADDING, CONTEXT, REPLY, FIRST = range(4)

# What rows can say of each token, and the value on padding and on a template's tokens. Those have
# their own ids and segment ids.
FILLERS = {
    "token_ids": 0,
    "starts": 0,
    "ends": 0,
    "segment_ids": 0,
    "sequence_ids": -1,
    "word_ids": -1,
    "assistant_mask": False,
}


class Need(NamedTuple):
    """How much of each text its row needs. An engine may leave out the other tokens.

    Attributes:
        tokens: So many tokens, or all that the text has.
        loses: The side on which tokens may be left out.
        checks_markers: Whether a text that spells a chat marker must keep it, to be refused.
    """

    tokens: int
    loses: Side
    checks_markers: bool


@dataclass(frozen=True)
class Layout:
    """The shape of a row.

    Attributes:
        slots: The row's parts in order: ids, and `"A"` and `"B"` for the texts.
        length: The length that rows are truncated and padded to, if any.
        truncation: Which text of a pair loses tokens.
        padding: With `"longest"`, rows are padded only as far as the batch needs.
        pad_to_multiple_of: Rounds that width up.
    """

    slots: tuple[Slot, ...] = (Slot("A"),)
    length: int | None = None
    pad_id: int = 0
    truncation_side: Side = "right"
    padding_side: Side = "right"
    truncation: Truncation = "longest_first"
    padding: Padding | None = None
    pad_to_multiple_of: int | None = None

    def __post_init__(self) -> None:
        if self.length is not None and self.length < len(self.fixed_ids):
            raise ValueError(
                f"sequence_length={self.length} has no room for the {len(self.fixed_ids)} tokens "
                "that go around each text. Raise it, or add fewer special tokens."
            )
        if self.length and self.length % (self.pad_to_multiple_of or 1):
            raise ValueError(
                f"sequence_length={self.length} is no multiple of "
                f"pad_to_multiple_of={self.pad_to_multiple_of}. Change one of them."
            )

    @computed_once
    def fixed_ids(self) -> list[int]:
        return [slot.content for slot in self.slots if not isinstance(slot.content, str)]

    @computed_once
    def opening_length(self) -> int:
        """How many slots come before the first text."""
        return [slot.content for slot in self.slots].index("A")

    @computed_once
    def is_text_alone(self) -> bool:
        return len(self.slots) == 1 and self.length is None

    @property
    def is_dense(self) -> bool:
        return bool(self.length or self.padding or self.pad_to_multiple_of)

    @property
    def width(self) -> int | None:
        """That of every padded batch, or `None` if it depends on the batch."""
        return None if self.padding == "longest" else self.length

    @computed_once
    def needed_tokens(self) -> int | None:
        """A count beyond which a text's length changes nothing in its row, if there is one."""
        if self.length is None:
            return None
        room, is_pair = self.length - len(self.fixed_ids), len(self.slots) - len(self.fixed_ids) > 1
        # The longer of two long texts gets the odd token.
        return None if is_pair and room % 2 and self.truncation == "longest_first" else room + 1

    def kept_lengths(self, lengths: Sequence[Any], ops: ArrayOps) -> Sequence[Any]:
        """How many tokens of each text fit.

        Of a pair the longer text is cut first, as in the reference: with room for 7 tokens, texts
        of 2 and 9 keep 2 and 5, and texts of 6 and 9 keep 3 and 4.
        """
        if self.length is None:
            return lengths
        room = self.length - len(self.fixed_ids)
        if len(lengths) == 1:  # There may be no second text to cut.
            return lengths if self.truncation == "only_second" else [ops.minimum(lengths[0], room)]
        if self.truncation != "longest_first":
            cut = int(self.truncation == "only_second")
            kept = ops.maximum(ops.minimum(lengths[cut], room - lengths[1 - cut]), 0)
            return [lengths[0], kept] if cut else [kept, lengths[1]]
        shorter = ops.minimum(ops.minimum(*lengths), room // 2)
        longer = ops.minimum(ops.maximum(*lengths), room - shorter)
        shorter = ops.minimum(ops.minimum(*lengths), room - longer)
        first_is_longer = lengths[0] > lengths[1]
        return [
            ops.where(first_is_longer, longer, shorter),
            ops.where(first_is_longer, shorter, longer),
        ]

    def misfits(self, lengths: Sequence[Any], kept: Sequence[Any], stride: int | None) -> Any:
        """Which rows cannot be made, or `None` if all can. `misfit_reason` says why."""
        if self.length is None or (self.truncation == "longest_first" and stride is None):
            return None
        misfits = sum(kept) > self.length - len(self.fixed_ids)
        for whole, part in zip(lengths, kept, strict=True):
            misfits |= (part < whole) & (part <= (stride or 0))
        return misfits

    def misfit_reason(self, stride: int | None) -> str:
        if self.truncation == "only_second" and all(slot.content != "B" for slot in self.slots):
            return 'is too long, and truncation="only_second" cuts only a text_pair. Give one.'
        least = "a token" if not stride else f"more than stride={stride} tokens"
        return (
            f"does not fit: with sequence_length={self.length} and truncation={self.truncation!r}, "
            f"a text that may be cut must keep {least}, and the other must stay whole. Raise "
            "sequence_length, or shorten the other text."
        )


def framed(slots: tuple[Slot, ...], start_id: int | None, end_id: int | None) -> tuple[Slot, ...]:
    """A template's slots, between a start and an end id that it does not already have there."""
    contents = [slot.content for slot in slots]
    opening, closing = (
        list(takewhile(lambda content: not isinstance(content, str), side))
        for side in (contents, contents[::-1])
    )
    if start_id is not None and start_id not in opening:
        slots = (Slot(start_id, slots[0].type_id), *slots)
    if end_id is not None and end_id not in closing:
        slots = (*slots, Slot(end_id, slots[-1].type_id))
    return slots
