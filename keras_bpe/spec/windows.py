"""Overflow windows: the rows that show all of a text that is longer than one row.

With room for 3 tokens and a stride of 1, the text `a b c d e f` has the windows `a b c`, `c d e`
and `e f`. The functions work on NumPy's and TensorFlow's vectors alike.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from keras_bpe.spec.array_ops import ArrayOps
from keras_bpe.spec.description import Side
from keras_bpe.spec.layout import Layout


class Window(NamedTuple):
    """For each row: the part of one text that it shows, and that part's number in the text."""

    start: Any
    length: Any
    number: Any


def window_counts(
    lengths: Sequence[Any], kept: Sequence[Any], stride: int, ops: ArrayOps
) -> list[Any]:
    """For each text, how many windows it has."""
    steps = (ops.maximum(part - stride, 1) for part in kept)
    return [
        1 + (whole - part + step - 1) // step
        for whole, part, step in zip(lengths, kept, steps, strict=True)
    ]


def window_numbers(counts: Sequence[Any], row: Any, ops: ArrayOps) -> list[Any]:
    """Which window of each text the input's `row` shows.

    Where both texts have several, the order is the reference's: for 2 and 2, 00, 10, 11 and 01.
    """
    if len(counts) == 1:
        return [row]
    with_later_firsts = (counts[0] - 1) * counts[1]
    is_later = (row > 0) & (row <= with_later_firsts)
    first = ops.where(is_later, 1 + (row - 1) // counts[1], 0)
    second = ops.where(is_later, (row - 1) % counts[1], ops.maximum(row - with_later_firsts, 0))
    return [first, second]


def first(whole: Any, kept: Any, side: Side) -> Window:
    """The window that truncation alone leaves."""
    return Window(0 if side == "right" else whole - kept, kept, 0)


def window(whole: Any, kept: Any, number: Any, stride: int, side: Side, ops: ArrayOps) -> Window:
    passed = number * (kept - stride)
    length = ops.minimum(kept, whole - passed)
    return Window(passed if side == "right" else whole - passed - length, length, number)


def later_type_id(layout: Layout, text: str) -> int:
    """The segment id of a text's tokens after its first window.

    There the reference has 0 for the first text and 1 for the second, whatever its template says.
    Only RoBERTa's, which has two separators between the texts, keeps 0.
    """
    contents = [slot.content for slot in layout.slots]
    if "B" not in contents:
        return layout.slots[layout.opening_length].type_id
    is_roberta = len(contents) == 6 and contents[1::3] == ["A", "B"] and contents[2] == contents[3]
    has_types = any(slot.type_id for slot in layout.slots)
    return int(text == "B" and (has_types or not is_roberta))
