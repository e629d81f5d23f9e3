"""Turns documents into a stream of tokens, and cuts the stream into rows.

A stream is an int32 matrix with one line for each token: its id, and its place in its document.
"""

from typing import Any

import tensorflow as tf

from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.pipelines.packing import Packing
from keras_bpe.spec.markers import exposed_markers

_PADDING, _FIRST, _LATER = range(3)


class Packer:
    def __init__(self, tokenizer: Tokenizer, packing: Packing) -> None:
        self._tokenizer = _for_plain_text(tokenizer, packing)
        self._packing = packing

    def stream(self, documents: Any) -> tf.Tensor:
        """The stream of a batch of documents."""
        ids = self._tokenizer(documents, allowed_special="none")
        start, end = (
            [] if id is None else [tf.fill([ids.nrows(), 1], id)]
            for id in (self._packing.start_token_id, self._packing.end_token_id)
        )
        ids = tf.concat([*start, ids, *end], axis=1)
        is_first = tf.ragged.range(ids.row_lengths()).values == 0
        return tf.stack([ids.values, tf.where(is_first, _FIRST, _LATER)], axis=1)


def ending(packing: Packing) -> tf.Tensor:
    """The padding after the last document. One token of it completes only a row that is full."""
    length = 1 if packing.drop_remainder else packing.sequence_length
    return tf.tile([[packing.pad_token_id, _PADDING]], [length, 1])


def cut(stream: Any, length: int) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
    """Returns what is left of the stream, and the rows whose last label is known."""
    used = tf.maximum(tf.shape(stream)[0] - 1, 0) // length * length
    ids, places = tf.unstack(tf.reshape(stream[:used], [-1, length, 2]), axis=2)
    labels, next_places = tf.unstack(tf.reshape(stream[1 : used + 1], [-1, length, 2]), axis=2)
    columns = tf.broadcast_to(tf.range(length), tf.shape(ids))
    starts = (places == _FIRST) | (columns == 0)
    segments = tf.cumsum(tf.cast(starts, tf.int32), axis=1)
    segment_in_batch = tf.cumsum(tf.cast(tf.reshape(starts, [-1]), tf.int32)) - 1
    first_columns = tf.gather(tf.boolean_mask(columns, starts), segment_in_batch)
    mask = places != _PADDING
    return stream[used:], {
        "token_ids": ids,
        "padding_mask": mask,
        "segment_ids": tf.where(mask, segments, 0),
        "positions": tf.where(mask, columns - tf.reshape(first_columns, [-1, length]), 0),
        "labels": labels,
        "sample_weight": next_places == _LATER,
    }


def for_fit(fields: dict[str, tf.Tensor]) -> tuple[dict[str, tf.Tensor], tf.Tensor, tf.Tensor]:
    """Arranges the fields, of any integer type, as `(x, labels, sample_weight)`."""
    x = {
        name: tf.cast(values, tf.bool if name == "padding_mask" else tf.int32)
        for name, values in fields.items()
    }
    labels, weights = x.pop("labels"), x.pop("sample_weight")
    return x, labels, tf.cast(weights, tf.float32)


def _for_plain_text(tokenizer: Tokenizer, packing: Packing) -> BytePairTokenizer:
    """Drops the options that shape a row, and makes every control token special."""
    boundaries = packing.start_token_id, packing.end_token_id
    core = tokenizer.with_special_tokens(
        exposed_markers(tokenizer.spec, boundaries),
        sequence_length=None,
        add_start_token=False,
        add_end_token=False,
        add_special_tokens=False,
        return_padding_mask=False,
    )
    layer = BytePairTokenizer(core)
    layer.build()
    return layer
