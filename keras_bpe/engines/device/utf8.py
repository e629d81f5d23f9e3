"""From bytes to code points and back. An invalid byte is a character by itself."""

from functools import partial
from typing import NamedTuple

from keras import ops

from keras_bpe.engines.device import arrays
from keras_bpe.engines.device.arrays import Tensor, bit_field
from keras_bpe.engines.device.text import NOTHING
from keras_bpe.spec.characters import CODE_POINTS, ESCAPED_BYTES
from keras_bpe.spec.description import Side

MOST_BYTES = 4  # In one character.


class Decoded(NamedTuple):
    """Rows of characters, and the way back to their bytes.

    Attributes:
        points: Each row's code points, then `NOTHING`.
        data: The bytes.
        owners: For each byte, the position of its character, or `NOTHING`.
    """

    points: Tensor
    data: Tensor
    owners: Tensor


def decode(data: Tensor, lengths: Tensor, cut_side: Side) -> Decoded:
    """ASCII needs no work.

    A row that is longer than `data` was cut at `cut_side`, and loses a part of a character there.
    """
    present = arrays.positions(data) < lengths[:, None]
    narrow = ops.where(present, arrays.integers(data), NOTHING)
    read = partial(_read_in_place, narrow, lengths, cut_side)
    points, extras = arrays.only_if(narrow >= 0x80, read, narrow, ops.zeros_like(narrow))
    own = ops.where(points >= 0, arrays.positions(data), NOTHING)
    moves = (extras > 0) | (present & (points < 0))
    points, owners = arrays.only_if(moves, partial(_moved_together, points, extras), points, own)
    return Decoded(points, narrow, owners)


def _read_in_place(data: Tensor, lengths: Tensor, cut_side: Side) -> tuple[Tensor, Tensor]:
    """The character that would start at each byte, and how many more bytes it takes."""
    at, width = arrays.positions(data), data.shape[1]
    present, lead = data >= 0, ops.maximum(data, 0)
    follows = (lead >= 0x80) & (lead < 0xC0)
    second, third, fourth = (bit_field(arrays.shift(lead, -ahead), 0, 6) for ahead in (1, 2, 3))
    two = bit_field(lead, 0, 5) * 64 + second
    three = bit_field(two, 0, 10) * 64 + third
    four = bit_field(three, 0, 15) * 64 + fourth
    extras = _count_reached(lead, 0xC2, 0xE0, 0xF0)
    points = ops.where(extras == 1, two, ops.where(extras == 2, three, four))

    opens = (lead >= 0xC2) & (lead < 0xF5)
    for ahead in (1, 2, 3):  # Beyond the width, anything may have followed.
        opens = opens & ((extras < ahead) | arrays.shift(follows, -ahead, True))
    complete = at + extras < width
    shortest = _count_reached(points, 0x80, 0x800, 0x10000) == extras
    scalar = (points < 0xD800) | ((points >= 0xE000) & (points < CODE_POINTS))
    wide = opens & complete & shortest & scalar
    points = ops.where(wide, points, ops.where(lead < 0x80, lead, lead + ESCAPED_BYTES))

    if cut_side == "right":
        broken = opens & ~complete
    else:
        broken = follows & (at < 3)
        broken = broken & arrays.shift(follows, 1, True) & arrays.shift(follows, 2, True)
    lost = broken & (lengths[:, None] > width)
    return ops.where(present & ~lost, points, NOTHING), ops.where(wide | lost, extras, 0)


def _moved_together(points: Tensor, extras: Tensor) -> tuple[Tensor, Tensor]:
    """The `points` and `owners` of `Decoded`."""
    kept = (points >= 0) & ~_after(points < 0, extras)
    starts = kept & ~_after(points >= 0, extras)
    owners = ops.where(kept, arrays.running_total(starts) - 1, NOTHING)
    return arrays.place(points + 1, owners, starts, points.shape[1]) - 1, owners


def sizes(points: Tensor) -> Tensor:
    """How many bytes each character has."""
    escaped = (points >= ESCAPED_BYTES) & (points < ESCAPED_BYTES + 0x100)
    return ops.where(escaped, 1, 1 + _count_reached(points, 0x80, 0x800, 0x10000))


def byte_of(points: Tensor, index: Tensor) -> Tensor:
    """One byte of each character."""
    size = sizes(points)
    bits = ops.right_shift(points, 6 * ops.clip(size - 1 - index, 0, 3))
    lead = bits + ops.where(size == 2, 0xC0, ops.where(size == 3, 0xE0, 0xF0))
    byte = ops.where(size == 1, points, ops.where(index == 0, lead, bit_field(bits, 0, 6) + 0x80))
    return bit_field(byte, 0, 8)


def _count_reached(values: Tensor, *thresholds: int) -> Tensor:
    return sum(arrays.integers(values >= threshold) for threshold in thresholds)


def _after(leads: Tensor, extras: Tensor) -> Tensor:
    """The mask of the `extras` bytes after each of `leads`."""
    second, third, fourth = (arrays.shift(leads & (extras >= n), n) for n in (1, 2, 3))
    return second | third | fourth
