"""Finds the distinct pieces of a batch, so that each is encoded once."""

import numpy as np
import tensorflow as tf
from tensorflow import bitwise

from keras_bpe.engines.graph import arrays
from keras_bpe.engines.graph.text import Text

_KEY_BYTES = 7


def distinct_pieces(text: Text) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the index of one piece of each kind, and each piece's kind.

    `tf.unique` is five times faster on integers than on strings, and most pieces fit in one.
    """
    lengths = text.ends - text.starts
    is_long = lengths > _KEY_BYTES
    long = arrays.positions(is_long)
    strings = tf.strings.substr(
        text.string, arrays.take(text.starts, long), arrays.take(lengths, long)
    )
    long_kinds = arrays.place(long, tf.unique(strings).idx, lengths, 0)
    # Long pieces get the even negative keys, placeholders the odd ones.
    is_added = text.added_tokens >= 0
    numbered = -tf.where(is_added, text.added_tokens * 2 + 1, long_kinds * 2 + 2)
    keys = tf.where(is_long | is_added, tf.cast(numbered, tf.int64), _short_keys(text, lengths))
    distinct, kinds = tf.unique(keys)
    return arrays.place(kinds, tf.range(tf.size(kinds)), distinct, 0), kinds


def _short_keys(text: Text, lengths: tf.Tensor) -> tf.Tensor:
    """Each piece's bytes under a leading 1 bit, read from the two 64-bit words that hold them."""
    padded = tf.pad(text.data, [[0, 16 - text.size % 8]])
    words = tf.bitcast(tf.reshape(padded, [-1, 8]), tf.uint64)
    word = bitwise.right_shift(text.starts, 3)
    skipped = tf.cast(bitwise.bitwise_and(text.starts, 7) * 8, tf.uint64)
    low = bitwise.right_shift(arrays.take(words, word), skipped)
    # In two steps, since a shift by all 64 bits is not defined.
    high = bitwise.left_shift(arrays.take(words, word + 1), np.uint64(1))
    high = bitwise.left_shift(high, 63 - skipped)
    data = tf.bitcast(bitwise.bitwise_or(low, high), tf.int64)
    top = bitwise.left_shift(np.int64(1), tf.cast(tf.minimum(lengths, _KEY_BYTES) * 8, tf.int64))
    return top + bitwise.bitwise_and(data, top - 1)
