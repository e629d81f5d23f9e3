"""How the tokens of a text become a row: what goes around them, and how long the row is."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal

from keras_bpe.spec.description import Slot
from keras_bpe.spec.lazy import computed_once

Side = Literal["left", "right"]

MAX_SEQUENCE_LENGTH = 2**24


@dataclass(frozen=True)
class Layout:
    """The shape of a row.

    Attributes:
        slots: The row's parts in order: ids, and `"A"` and `"B"` for the texts.
        length: The length that rows are truncated and padded to, if any.
    """

    slots: tuple[Slot, ...] = (Slot("A"),)
    length: int | None = None
    pad_id: int = 0
    truncation_side: Side = "right"
    padding_side: Side = "right"

    def __post_init__(self) -> None:
        if self.length is not None and self.length < len(self.fixed_ids):
            raise ValueError(
                f"sequence_length={self.length} has no room for the {len(self.fixed_ids)} tokens "
                "that go around each text. Raise it, or add fewer special tokens."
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

    def kept_lengths(self, lengths: Sequence[Any], ops: Any) -> Sequence[Any]:
        """How many tokens of each text fit. `ops` is the arrays' library: NumPy or TensorFlow.

        Of a pair the longer text is cut first, as in the reference: with room for 7 tokens, texts
        of 2 and 9 keep 2 and 5, and texts of 6 and 9 keep 3 and 4.
        """
        if self.length is None:
            return lengths
        room = self.length - len(self.fixed_ids)
        if len(lengths) == 1:
            return [ops.minimum(lengths[0], room)]
        shorter = ops.minimum(ops.minimum(*lengths), room // 2)
        longer = ops.minimum(ops.maximum(*lengths), room - shorter)
        shorter = ops.minimum(ops.minimum(*lengths), room - longer)
        first_is_longer = lengths[0] > lengths[1]
        return [
            ops.where(first_is_longer, longer, shorter),
            ops.where(first_is_longer, shorter, longer),
        ]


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
