"""Finds the places within a piece that no token spans, where it can be cut without a change."""

from dataclasses import replace

import numpy as np
import tensorflow as tf
from tensorflow import bitwise

from keras_bpe.engines.graph.characters import Characters
from keras_bpe.engines.graph.text import Text
from keras_bpe.spec.neighbours import LAST_POINT, neighbours_of
from keras_bpe.spec.tables import Tables
from keras_bpe.tensors import arrays

_FIRST_LEAD_OF_THREE, _LEAD_OF_PUNCTUATION = 0xE0, 0xE2
PAIRS_WORTH_A_SEARCH = 1000  # With fewer, the bytes alone tell most characters apart.


class SafeCuts:
    """Each method gives a mask of the bytes before which `text` can be cut."""

    def __init__(self, tables: Tables) -> None:
        self._separable = arrays.mask_table(~tables.joinable.ravel())
        neighbours, self._pairs = neighbours_of(tables), None
        if neighbours and len(neighbours.pairs) > PAIRS_WORTH_A_SEARCH:
            self._pairs = arrays.constant(np.append(neighbours.pairs, 2**32).astype(np.int64))
            self._bytes_beside = [arrays.constant(side) for side in neighbours.bytes_beside.T]

    def between_bytes(self, text: Text) -> tf.Tensor:
        data = tf.cast(text.data, tf.int32)
        return arrays.look_up(self._separable, arrays.shift(data, 1) * 256 + data)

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


def _holds(sets: tf.Tensor, byte: tf.Tensor) -> tf.Tensor:
    """A code point serves for its last byte: see `Neighbours.bytes_beside`."""
    place = bitwise.bitwise_and(tf.cast(byte, tf.uint32), 31)
    return tf.cast(bitwise.bitwise_and(bitwise.right_shift(sets, place), 1), tf.bool)
