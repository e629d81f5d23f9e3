"""Reads a Text as characters, and gives the split rules their masks."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow import bitwise

from keras_bpe.engines.graph import matching, scans
from keras_bpe.engines.graph.resources import Function
from keras_bpe.engines.graph.text import Text
from keras_bpe.spec.alphabet import BYTE_POINTS
from keras_bpe.spec.characters import CODE_POINTS, ESCAPED_BYTES, CharSet
from keras_bpe.spec.masks import Matches
from keras_bpe.spec.regex import Automaton
from keras_bpe.tensors import arrays
from keras_bpe.tensors.literals import literal

LONGEST_COUNTED_RUN = 8

# The code point of each byte that is a character by itself: ASCII, or not valid UTF-8.
_NARROW_POINTS = np.array([*range(0x80), *range(ESCAPED_BYTES + 0x80, ESCAPED_BYTES + 0x100)])


class _Decoded(NamedTuple):
    """Each character's offset and first byte. Character `wide[i]` is `points[which_point[i]]`."""

    offsets: tf.Tensor
    leading_bytes: tf.Tensor
    wide: tf.Tensor
    points: tf.Tensor
    which_point: tf.Tensor


class Characters:
    """Implements `masks.Characters`.

    Most characters are one byte, and are classed by comparing it. Only the *wide* ones are decoded,
    which is several times faster than `unicode_decode`.

    Attributes:
        offsets: Where each character starts in the bytes.
        leading_bytes: The first byte of each.
        first: The mask of characters that start a segment.
    """

    spread = staticmethod(scans.spread)
    parity = staticmethod(scans.parity)

    def __init__(self, text: Text, by_bytes: bool = False) -> None:
        """With `by_bytes`, each byte is a character: its letter of the byte alphabet."""
        self._text = text
        self._narrow_points = BYTE_POINTS if by_bytes else _NARROW_POINTS
        self._masks: dict[CharSet, tf.Tensor] = {}
        leads = literal([], tf.int32) if by_bytes else arrays.positions(text.data >= 0xC2)
        first = text.first
        all_narrow = _Decoded(arrays.numbers(text.size), text.data, leads, leads, leads)
        self._decoded = all_narrow
        if not by_bytes:
            self._decoded = arrays.if_any(
                leads, lambda: _decode_once(text.data, first, leads), all_narrow
            )
        self.offsets, self.leading_bytes = self._decoded.offsets, self._decoded.leading_bytes
        self.first = self.at(text.starts)

    @cached_property
    def last(self) -> tf.Tensor:
        return ~arrays.shift(self._not_first, 1, backward=True)

    @cached_property
    def reserved(self) -> tf.Tensor:
        """The mask of characters in placeholders."""
        starts, ends, _ = self._text.placeholders
        spans = arrays.ranges(self.index(starts), self.index(ends))
        return arrays.mark(spans.values, self.offsets)

    @cached_property
    def points(self) -> tf.Tensor:
        leading_bytes = tf.cast(self.leading_bytes, tf.int32)
        narrow = arrays.take(self._narrow_points.astype(np.int32), leading_bytes)
        return arrays.overwrite(narrow, self._decoded.wide, self._of_wide(self._decoded.points))

    def index(self, offsets: tf.Tensor) -> tf.Tensor:
        return arrays.count_below(self.offsets, offsets)

    def at(self, offsets: tf.Tensor) -> tf.Tensor:
        """The mask of characters that start at the byte `offsets`."""
        return arrays.mark(self.index(offsets), self.offsets)

    def spans(self, matches: Matches) -> tuple[tf.Tensor, tf.Tensor]:
        """The byte spans of the matches outside placeholders. None may be empty."""
        starts, inside = (mask & ~self.reserved for mask in matches)
        lasts = inside & ~self.next(inside & ~starts)
        ends = arrays.ends_of(self.offsets, self._text.size)
        return arrays.keep(starts, self.offsets)[0], arrays.keep(lasts, ends)[0]

    def of(self, charset: CharSet) -> tf.Tensor:
        if charset not in self._masks:
            members = charset.contains(self._narrow_points)
            mask = arrays.in_ranges(self.leading_bytes, members)
            if members[0x80:].any():
                mask &= ~arrays.mark(self._decoded.wide, mask)
            if charset.edges and charset.edges[-1] > 0x80:
                edges = np.array(charset.edges, np.int32)
                passed = arrays.count_up_to(edges, self._decoded.points)
                inside = self._of_wide(tf.cast(bitwise.bitwise_and(passed, 1), tf.bool))
                mask |= arrays.place(self._decoded.wide, inside, mask, False)
            self._masks[charset] = mask
        return self._masks[charset]

    def previous(self, mask: tf.Tensor) -> tf.Tensor:
        return arrays.shift(mask, 1) & self._not_first

    def next(self, mask: tf.Tensor) -> tf.Tensor:
        return arrays.shift(mask & self._not_first, 1, backward=True)

    def matches(self, automaton: Automaton) -> Matches:
        return matching.matches(automaton, self.points, self.first, self.last)

    @cached_property
    def _not_first(self) -> tf.Tensor:
        return ~self.first

    def _of_wide(self, by_point: tf.Tensor) -> tf.Tensor:
        return arrays.take(by_point, self._decoded.which_point)


def _decode(data: tf.Tensor, first: tf.Tensor, leads: tf.Tensor) -> _Decoded:
    """`leads` are the bytes that may start a wide character."""
    # No character goes on into the next segment.
    broken = first & (data < 0xC2)
    words = arrays.eight_bytes(data * tf.cast(~broken, tf.uint8), leads)
    lead = bitwise.bitwise_and(words, 0xFF)
    bits = 16 + 8 * (tf.cast(lead >= 0xE0, tf.int64) + tf.cast(lead >= 0xF0, tf.int64))
    own_bytes = bitwise.bitwise_and(words, bitwise.left_shift(np.int64(1), bits) - 1)
    distinct, which_point = tf.unique(own_bytes)
    points, extras = _code_points(distinct)
    extras = arrays.take(extras, which_point)

    ahead = arrays.place(leads, tf.cast(extras, tf.uint8), data, np.uint8(0))
    second, third, fourth = (arrays.shift(ahead >= count, count) for count in (1, 2, 3))
    offsets = arrays.positions(~(second | third | fourth))
    wide = leads - arrays.running_total(extras, exclusive=True)
    return _Decoded(offsets, arrays.take(data, offsets), wide, points, which_point)


def _code_points(words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The code point of each sequence of bytes, and its count of bytes after the first."""
    lead, *rest = tf.unstack(
        tf.cast(tf.bitcast(tf.cast(words, tf.int32), tf.uint8), tf.int32), 4, 1
    )
    second, third, fourth = (byte - 0x80 for byte in rest)
    has_second, has_third, has_fourth = ((byte >= 0x80) & (byte < 0xC0) for byte in rest)
    two = (lead - 0xC0) * 64 + second
    three = (two - 0x800) * 64 + third
    four = (three - 0x10000) * 64 + fourth
    valid_three = has_third & (three >= 0x800) & ((three < 0xD800) | (three >= 0xE000))
    valid_four = has_third & has_fourth & (four >= 0x10000) & (four < CODE_POINTS)

    def by_length(*choices: tf.Tensor | int | bool) -> tf.Tensor:
        return tf.where(lead < 0xE0, choices[0], tf.where(lead < 0xF0, *choices[1:]))

    valid = has_second & by_length(True, valid_three, valid_four)
    points = tf.where(valid, by_length(two, three, four), lead + ESCAPED_BYTES)
    return points, tf.where(valid, by_length(1, 2, 3), 0)


_decode_once = Function(_decode, tf.uint8, tf.bool, tf.int32)
