"""Makes packed rows in TensorFlow, for `pack` and `read_shards`. `Packing.rows` is NumPy's."""

from typing import NamedTuple

import tensorflow as tf

from keras_bpe.spec.layout import FIRST, PADDING, REPLY


class Stretches(NamedTuple):
    """Rows of ids and of their kinds, and for each row those of the token that follows it.

    A document's first token has the kind `FIRST`. Its others are learned, as a `REPLY` is.
    """

    ids: tf.Tensor
    next_ids: tf.Tensor
    kinds: tf.Tensor
    next_kinds: tf.Tensor


def fields(rows: Stretches, length: int, chat_pad_id: int | None) -> dict[str, tf.Tensor]:
    """With `chat_pad_id`, no document leads into the next: its last label is that id."""
    ids, kinds = (tf.ensure_shape(values, [None, length]) for values in (rows.ids, rows.kinds))
    ids = tf.cast(ids, tf.int32)
    labels, next_kinds = (
        tf.concat([values[:, 1:], tf.reshape(tf.cast(following, values.dtype), [-1, 1])], 1)
        for values, following in ((ids, rows.next_ids), (kinds, rows.next_kinds))
    )
    if chat_pad_id is not None:
        labels = tf.where(tf.equal(next_kinds, FIRST), chat_pad_id, labels)
    is_real = tf.not_equal(kinds, PADDING)
    segments = _segments(tf.equal(kinds, FIRST), length)
    segment_ids, positions = tf.cond(
        tf.reduce_all(is_real[:, -1]),  # Padding ends a row, and few rows have any.
        lambda: segments,
        lambda: tuple(values * tf.cast(is_real, tf.int32) for values in segments),
    )
    return {
        "token_ids": ids,
        "padding_mask": is_real,
        "segment_ids": segment_ids,
        "positions": positions,
        "labels": labels,
        "sample_weight": tf.cast(tf.equal(next_kinds, REPLY), tf.float32),
    }


def with_firsts(kinds: tf.Tensor, starts: tf.Tensor) -> tf.Tensor:
    firsts = tf.fill(tf.shape(starts), tf.constant(FIRST, kinds.dtype))
    return tf.tensor_scatter_nd_update(kinds, starts[:, None], firsts)


def _segments(is_first: tf.Tensor, length: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Each token's segment id and position. A segment starts with each document and each row.

    It works on segments and not on tokens: one range gives the positions `0 1 2` of the second
    segment, another gives `2 3 4`, and their difference is its id.
    """
    size = tf.size(is_first)
    row_starts = tf.range(0, size, length)
    flat = tf.tensor_scatter_nd_update(
        tf.reshape(is_first, [-1]), row_starts[:, None], tf.ones_like(row_starts, tf.bool)
    )
    starts = tf.cast(tf.where(flat)[:, 0], tf.int32)
    lengths = tf.concat([starts[1:], [size]], 0) - starts
    ids = 1 + tf.range(tf.size(starts)) - tf.searchsorted(starts, starts - starts % length)
    positions, shifted = (
        tf.reshape(tf.ragged.range(first, first + lengths).values, [-1, length])
        for first in (0, ids)
    )
    return shifted - positions, positions
