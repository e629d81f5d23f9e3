"""Finds the distinct pieces of a batch, so that each is encoded once."""

import numpy as np
import tensorflow as tf
from tensorflow import bitwise

from keras_bpe.engines.graph.resources import Function
from keras_bpe.engines.graph.text import Text
from keras_bpe.tensors import arrays

_FEW_PIECES = 200  # Encoding so few twice takes less time than finding the equal ones.
_KEY_BYTES = 7
_MOST_SLOTS = 2**17  # A table that stays in the processor's cache.
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def distinct_pieces(text: Text, added_tokens: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the index of one piece of each kind, and each piece's kind."""
    each_its_own = arrays.numbers(tf.size(text.starts))
    return arrays.only_if(
        tf.size(text.starts) > _FEW_PIECES,
        lambda: _traced_once(tf.expand_dims(text.string, 0), text.data, text.starts, added_tokens),
        (each_its_own, each_its_own),
    )


def _find(
    string: tf.Tensor, data: tf.Tensor, starts: tf.Tensor, added_tokens: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """`tf.unique` is slow on strings. But most pieces fit in an integer, and writing those into a
    hash table and reading them back is quick. Only the others, and those that lose their slot to
    another key, are compared as strings.
    """
    lengths = arrays.ends_of(starts, tf.size(data)) - starts
    keys = _short_keys(data, starts, lengths)
    slot_count = tf.minimum(tf.size(keys), _MOST_SLOTS)
    hashes = bitwise.right_shift(tf.bitcast(keys, tf.uint64) * _GOLDEN_RATIO, np.uint64(32))
    slots = bitwise.right_shift(hashes * tf.cast(slot_count, tf.uint64), np.uint64(32))
    slots = tf.cast(slots, tf.int32)
    winners = arrays.place(slots, keys, arrays.numbers(slot_count), np.int64(0))
    hard = arrays.positions(
        (lengths > _KEY_BYTES) | tf.not_equal(arrays.take(winners, slots), keys)
    )
    strings = tf.strings.substr(
        tf.squeeze(string, 0), arrays.take(starts, hard), arrays.take(lengths, hard)
    )
    slots = arrays.overwrite(slots, hard, slot_count + tf.unique(strings).idx)
    slot_count += tf.size(hard)
    # A placeholder is not of one kind with text that reads the same.
    slots = tf.where(added_tokens >= 0, slot_count + added_tokens, slots)
    slot_count += tf.reduce_max(arrays.append(added_tokens + 1, 0))

    examples = arrays.place(slots, arrays.numbers(tf.size(slots)), arrays.numbers(slot_count), -1)
    used = arrays.positions(examples >= 0)
    kind_of_slot = arrays.place(used, arrays.numbers(tf.size(used)), examples, 0)
    return arrays.take(examples, used), arrays.take(kind_of_slot, slots)


def _short_keys(data: tf.Tensor, starts: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Each piece's bytes under a leading 1 bit."""
    top = bitwise.left_shift(np.int64(1), tf.cast(tf.minimum(lengths, _KEY_BYTES) * 8, tf.int64))
    return top + bitwise.bitwise_and(arrays.eight_bytes(data, starts), top - 1)


_traced_once = Function(_find, tf.string, tf.uint8, tf.int32, tf.int32)
