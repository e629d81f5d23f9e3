"""How the tokens of a text become a row: what goes around them, and how long the row is."""

from dataclasses import dataclass
from itertools import takewhile
from numbers import Integral
from typing import Literal

from keras_bpe.spec.description import Slot

Side = Literal["left", "right"]


@dataclass(frozen=True)
class Layout:
    """The shape of a row.

    Attributes:
        slots: The row's parts in order: ids, and `"A"` and `"B"` for the texts.
        length: The length that rows are truncated and padded to, if any.
    """

    slots: tuple[int | str, ...]
    length: int | None
    pad_id: int
    truncation_side: Side
    padding_side: Side

    def __post_init__(self) -> None:
        for name in ("truncation_side", "padding_side"):
            if getattr(self, name) not in ("left", "right"):
                raise ValueError(f'{name} is "left" or "right". Received: {getattr(self, name)!r}')
        if self.length is None:
            return
        if (
            not isinstance(self.length, Integral)
            or isinstance(self.length, bool)
            or self.length < 1
        ):
            raise ValueError(
                f"sequence_length is a positive integer or None. Received: {self.length!r}"
            )
        if self.length < len(self.fixed_ids):
            raise ValueError(
                f"sequence_length={self.length} has no room for the {len(self.fixed_ids)} tokens "
                "that go around each text. Raise it, or add fewer special tokens."
            )

    @property
    def fixed_ids(self) -> list[int]:
        return [slot for slot in self.slots if not isinstance(slot, str)]


TEXT_ALONE = Layout(("A",), None, 0, "right", "right")


def framed(
    template: tuple[Slot, ...], start_id: int | None, end_id: int | None
) -> tuple[int | str, ...]:
    """The template's slots, between a start and an end id that it does not already have there."""
    slots = [slot.content for slot in template]
    opening, closing = (
        list(takewhile(lambda slot: not isinstance(slot, str), side))
        for side in (slots, slots[::-1])
    )
    start = [] if start_id is None or start_id in opening else [start_id]
    end = [] if end_id is None or end_id in closing else [end_id]
    return (*start, *slots, *end)
