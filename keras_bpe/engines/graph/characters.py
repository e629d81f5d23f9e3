"""Reads a Text as characters, and gives the split rules their masks."""

from functools import cached_property

import numpy as np
import tensorflow as tf
from tensorflow import bitwise

from keras_bpe.engines.graph import arrays
from keras_bpe.engines.graph.text import Text
from keras_bpe.spec.characters import ESCAPED_BYTES, CharSet

# The code point of each byte that is a character by itself: ASCII, or not valid UTF-8.
_NARROW_POINTS = np.array([*range(0x80), *range(ESCAPED_BYTES + 0x80, ESCAPED_BYTES + 0x100)])


class Characters:
    """Implements `split_rules.Characters`.

    Most characters are one byte, and are classed by comparing it. Only the *wide* ones are decoded,
    which is several times faster than `unicode_decode`.

    Attributes:
        offsets: Where each character starts in the bytes.
        first: The mask of characters that start a segment.
    """

    scan = staticmethod(arrays.scan)

    def __init__(self, text: Text) -> None:
        self._text = text
        self._masks: dict[CharSet, tf.Tensor] = {}
        leads, extras, points = _wide_characters(text)
        continuations = tf.expand_dims(leads, 1) + tf.minimum(tf.expand_dims(extras, 1), [1, 2, 3])
        self.offsets = arrays.positions(~arrays.mark(tf.reshape(continuations, [-1]), text.data))
        self._leading_bytes = arrays.take(text.data, self.offsets)
        self._wide = leads - tf.cumsum(extras, exclusive=True)
        self._wide_points = points
        self.first = self.at(text.starts)

    @cached_property
    def last(self) -> tf.Tensor:
        return arrays.shift(self.first, -1)

    @cached_property
    def reserved(self) -> tf.Tensor:
        """The mask of characters in placeholders."""
        starts, ends, _ = self._text.placeholders
        spans = arrays.ranges(self.index(starts), self.index(ends))
        return arrays.mark(spans.values, self.offsets)

    @cached_property
    def points(self) -> tf.Tensor:
        narrow = tf.cast(self._leading_bytes, tf.int32)
        narrow = tf.where(narrow < 0x80, narrow, narrow + ESCAPED_BYTES)
        return arrays.overwrite(narrow, self._wide, self._wide_points)

    def index(self, offsets: tf.Tensor) -> tf.Tensor:
        return arrays.count_below(self.offsets, offsets)

    def at(self, offsets: tf.Tensor) -> tf.Tensor:
        """The mask of characters that start at the byte `offsets`."""
        return arrays.mark(self.index(offsets), self.offsets)

    def spans(self, firsts: tf.Tensor, lasts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The byte spans from each character of the mask `firsts` through one of `lasts`."""
        ends = arrays.ends_of(self.offsets, self._text.size)
        return arrays.keep(firsts, self.offsets)[0], arrays.keep(lasts, ends)[0]

    def of(self, charset: CharSet) -> tf.Tensor:
        if charset not in self._masks:
            members = charset.contains(_NARROW_POINTS)
            mask = arrays.in_ranges(self._leading_bytes, members)
            if members[0x80:].any():
                mask &= ~arrays.mark(self._wide, mask)
            if charset.edges and charset.edges[-1] > 0x80:
                points, which = self._distinct_wide_points
                inside = arrays.count_up_to(np.array(charset.edges, np.int32), points) % 2 > 0
                mask |= arrays.place(self._wide, arrays.take(inside, which), mask, False)
            self._masks[charset] = mask
        return self._masks[charset]

    def previous(self, mask: tf.Tensor) -> tf.Tensor:
        return arrays.shift(mask, 1) & self._not_first

    def next(self, mask: tf.Tensor) -> tf.Tensor:
        return arrays.shift(mask & self._not_first, -1)

    @cached_property
    def _not_first(self) -> tf.Tensor:
        return ~self.first

    @cached_property
    def _distinct_wide_points(self) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.unique(self._wide_points)


def _wide_characters(text: Text) -> list[tf.Tensor]:
    """Finds the valid multi-byte characters: their offsets, extra bytes and code points."""
    leads = arrays.positions(text.data >= 0xC2)
    first = text.first

    def decode() -> list[tf.Tensor]:
        # No character goes on into the next segment.
        rest = tf.pad(text.data * tf.cast(~first, tf.uint8), [[0, 3]])
        following = tf.cast(arrays.take(rest, leads + [[1], [2], [3]]), tf.int32) - 0x80
        second, third, fourth = tf.unstack(following, 3)
        has_second, has_third, has_fourth = tf.unstack((following >= 0) & (following < 0x40), 3)
        lead = tf.cast(arrays.take(text.data, leads), tf.int32)
        two = (lead - 0xC0) * 64 + second
        three = (two - 0x800) * 64 + third
        four = (three - 0x10000) * 64 + fourth
        is_surrogate = tf.equal(bitwise.right_shift(three, 11), 0xD800 >> 11)
        valid_three = has_third & (three >= 0x800) & ~is_surrogate
        valid_four = has_third & has_fourth & (four >= 0x10000) & (four < 0x110000)

        def by_length(*choices: tf.Tensor | int | bool) -> tf.Tensor:
            return tf.where(lead < 0xE0, choices[0], tf.where(lead < 0xF0, *choices[1:]))

        valid = has_second & by_length(True, valid_three, valid_four)
        return arrays.keep(valid, leads, by_length(1, 2, 3), by_length(two, three, four))

    return tf.cond(arrays.any_in(leads), decode, lambda: [leads, leads, leads])
