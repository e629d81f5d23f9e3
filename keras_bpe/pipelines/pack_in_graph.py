"""Packs a `tf.data.Dataset` without Python, so that a `tf.data` service can run it.

Here a stream is an int32 matrix with a line for each token: its id, and its place in its document.
The rows are those of `Packing.rows`.
"""

from typing import Any

import tensorflow as tf

from keras_bpe.core.packing import Packer, Packing, for_fit
from keras_bpe.documents.sources import text_of
from keras_bpe.engines.choice import fastest_in_graphs
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer

_PADDING, _FIRST, _LATER = range(3)
_DOCUMENTS_AT_ONCE = 128

_unconverted = tf.autograph.experimental.do_not_convert


def pack_dataset(dataset: tf.data.Dataset, packer: Packer, text_key: str) -> tf.data.Dataset:
    packing, core = packer.packing, packer.tokenizer
    documents = _unbatched(dataset, text_key)
    layer = BytePairTokenizer(core.replace(engine=fastest_in_graphs(core.engine)))
    layer.build()

    def cut(rest: Any, stream: Any) -> Any:
        rest, fields = _cut(tf.concat([rest, stream], axis=0), packing.sequence_length)
        return rest, for_fit(fields)

    tokenize = _unconverted(lambda batch: _stream(layer(batch), packing))
    return (
        documents.batch(_DOCUMENTS_AT_ONCE)
        .map(tokenize, tf.data.AUTOTUNE, deterministic=True)
        .concatenate(tf.data.Dataset.from_tensors(_ending(packing)))
        .scan(tf.zeros([0, 2], tf.int32), _unconverted(cut))
        .unbatch()
    )


def _unbatched(dataset: Any, text_key: str) -> Any:
    spec = text_of(dataset.element_spec, text_key)
    if getattr(spec, "dtype", None) != tf.string:
        raise TypeError(f"Expected a dataset of strings. Map it to its text. It holds {spec}.")

    @_unconverted
    def flattened(element: Any) -> Any:
        texts = text_of(element, text_key)
        return tf.reshape(getattr(texts, "flat_values", texts), [-1])

    return dataset.map(flattened).unbatch()


def _stream(ids: tf.RaggedTensor, packing: Packing) -> tf.Tensor:
    start, end = (
        [] if id is None else [tf.fill([ids.nrows(), 1], id)]
        for id in (packing.start_token_id, packing.end_token_id)
    )
    ids = tf.concat([*start, ids, *end], axis=1)
    is_first = tf.ragged.range(ids.row_lengths()).values == 0
    return tf.stack([ids.values, tf.where(is_first, _FIRST, _LATER)], axis=1)


def _ending(packing: Packing) -> tf.Tensor:
    """The padding after the last document. One token of it completes only a row that is full."""
    length = 1 if packing.drop_remainder else packing.sequence_length
    return tf.tile([[packing.pad_token_id, _PADDING]], [length, 1])


def _cut(stream: Any, length: int) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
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
        "sample_weight": tf.cast(next_places == _LATER, tf.float32),
    }
