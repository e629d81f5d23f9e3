"""Finds the places within a piece that no token spans, where it can be cut without a change."""

from dataclasses import replace

import numpy as np
import tensorflow as tf
from tensorflow import bitwise

from keras_bpe.engines.graph.characters import Characters
from keras_bpe.engines.graph.text import Text
from keras_bpe.spec.neighbours import LAST_POINT, neighbours_of
from keras_bpe.spec.steps import SPACE_MARK
from keras_bpe.spec.tables import Tables
from keras_bpe.tensors import arrays

_FIRST_LEAD_OF_THREE, _LEAD_OF_PUNCTUATION = 0xE0, 0xE2
PAIRS_WORTH_A_SEARCH = 1000  # With fewer, the bytes alone tell most characters apart.


class SafeCuts:
    """Each method gives a mask of the bytes before which `text` can be cut."""

    def __init__(self, tables: Tables) -> None:
        self._separable = arrays.mask_table(~tables.joinable.ravel())
        self._joined_to_marks = _joined_to_marks(tables)
        neighbours, self._pairs = neighbours_of(tables), None
        if neighbours and len(neighbours.pairs) > PAIRS_WORTH_A_SEARCH:
            self._pairs = arrays.constant(np.append(neighbours.pairs, 2**32).astype(np.int64))
            self._bytes_beside = [arrays.constant(side) for side in neighbours.bytes_beside.T]

    def between_bytes(self, text: Text) -> tf.Tensor:
        data = tf.cast(text.data, tf.int32)
        return arrays.look_up(self._separable, arrays.shift(data, 1) * 256 + data)

    def between_words(self, text: Text) -> tf.Tensor:
        """`between_bytes`, and before nearly every ▁.

        That has the first byte of a dash or a curly quote, which tokens join to many letters.
        """
        cuts, data = self.between_bytes(text), text.data
        if self._joined_to_marks is None:
            return cuts
        first, second, third = SPACE_MARK.encode()
        is_mark = tf.equal(data, first) & tf.equal(arrays.shift(data, 1, backward=True), second)
        is_mark &= tf.equal(arrays.shift(data, 2, backward=True), third)
        return cuts | (is_mark & ~arrays.in_ranges(arrays.shift(data, 1), self._joined_to_marks))

    def between_characters(self, text: Text) -> tf.Tensor:
        """See `spec/neighbours.py`. It is for scripts without spaces, which take three bytes."""
        if self._pairs is None:
            return text.first  # These are cut already.
        # A dash or a curly quote in English is no reason to search.
        unspaced = (text.data >= _FIRST_LEAD_OF_THREE) & tf.not_equal(
            text.data, _LEAD_OF_PUNCTUATION
        )
        nowhere = unspaced  # It is used only if it is all false.
        return arrays.if_any(unspaced, lambda: self._apart(replace(text)), nowhere)

    def _apart(self, text: Text) -> tf.Tensor:
        characters = Characters(text)
        points, leads = tf.minimum(characters.points, LAST_POINT), characters.leading_bytes
        left, right, lead, offsets = arrays.keep(
            leads >= _FIRST_LEAD_OF_THREE,
            arrays.shift(points, 1),
            points,
            leads,
            characters.offsets,
        )
        before, after = self._bytes_beside
        by_bytes = _holds(arrays.take(before, right), left) | _holds(arrays.take(after, left), lead)
        pairs, which = tf.unique(tf.cast(left, tf.int64) * 2**16 + tf.cast(right, tf.int64))
        is_pair = tf.equal(arrays.take(self._pairs, arrays.count_below(self._pairs, pairs)), pairs)
        return arrays.place(offsets, ~(by_bytes | arrays.take(is_pair, which)), text.data, False)


def _joined_to_marks(tables: Tables) -> np.ndarray | None:
    """The mask of the bytes that a merge joins to a ▁ after them, or that may give no symbol."""
    model = tables.spec.model
    if model.byte_level or model.affixes.used or not model.byte_fallback:
        return None
    (points, point_splits), (data, byte_splits) = model.spellings, tables.token_bytes
    before_marks = model.merges.left[points[point_splits[model.merges.right]] == ord(SPACE_MARK)]
    joined = tables.byte_ids < 0
    joined[data[byte_splits[before_marks + 1] - 1]] = True
    return joined


def _holds(sets: tf.Tensor, byte: tf.Tensor) -> tf.Tensor:
    """A code point serves for its last byte: see `Neighbours.bytes_beside`."""
    place = bitwise.bitwise_and(tf.cast(byte, tf.uint32), 31)
    return tf.cast(bitwise.bitwise_and(bitwise.right_shift(sets, place), 1), tf.bool)
