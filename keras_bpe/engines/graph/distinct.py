"""Finds the distinct pieces of a batch, so that each is encoded once."""

import numpy as np
import tensorflow as tf
from tensorflow import bitwise

from keras_bpe.engines.graph import arrays
from keras_bpe.engines.graph.text import Text

_KEY_BYTES = 7


def distinct_pieces(text: Text, added_tokens: tf.Tensor | None = None) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the index of one piece of each kind, and each piece's kind.

    `tf.unique` is five times faster on integers than on strings, and most pieces fit in one.
    """
    lengths = text.ends - text.starts
    long = arrays.positions(lengths > _KEY_BYTES)
    # Long pieces get the even negative keys, placeholders the odd ones.
    numbers = arrays.place(long, -2 - 2 * tf.unique(text.segments(long)).idx, lengths, 0)
    if added_tokens is not None:
        numbers = tf.where(added_tokens >= 0, -1 - 2 * added_tokens, numbers)
    keys = tf.where(numbers < 0, tf.cast(numbers, tf.int64), _short_keys(text, lengths))
    distinct, kinds = tf.unique(keys)
    return arrays.place(kinds, tf.range(tf.size(kinds)), distinct, 0), kinds


def _short_keys(text: Text, lengths: tf.Tensor) -> tf.Tensor:
    """Each piece's bytes under a leading 1 bit."""
    top = bitwise.left_shift(np.int64(1), tf.cast(tf.minimum(lengths, _KEY_BYTES) * 8, tf.int64))
    return top + bitwise.bitwise_and(arrays.eight_bytes(text.data, text.starts), top - 1)
