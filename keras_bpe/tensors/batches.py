"""Takes tensors of any rank to the flat batches that the engine runs on, and back."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import tensorflow as tf

from keras_bpe.documents import nested

Batch: TypeAlias = tf.Tensor | tf.RaggedTensor
Restore = Callable[[Batch], Batch]


def flatten(batch: Batch) -> tuple[tf.Tensor, Restore]:
    """Returns the elements as a vector, and a function that gives one row for each their shape."""
    if isinstance(batch, tf.RaggedTensor):
        ragged = batch.with_row_splits_dtype(tf.int64)
        vector, restore = flatten(ragged.flat_values)
        return vector, lambda rows: ragged.with_flat_values(restore(rows))
    if batch.shape.rank is None:
        raise ValueError(
            "The rank of the input is not known. Give it one, with tf.ensure_shape or a TensorSpec."
        )
    if batch.shape.rank == 1:
        return batch, lambda rows: rows
    return tf.reshape(batch, [-1]), lambda rows: unflatten(rows, _dimensions(batch))


def flatten_rows(ids: Batch) -> tuple[tf.RaggedTensor, Restore]:
    """As `flatten`, for a batch whose elements are the sequences along its last axis."""
    if isinstance(ids, tf.RaggedTensor):
        if ids.shape.rank == 2:
            return ids, lambda texts: texts
        rows, restore = flatten_rows(ids.values)
        return rows, lambda texts: ids.with_values(restore(texts))
    values, _ = flatten(ids)
    *outer, length = _dimensions(ids) or [1]
    splits = tf.range(tf.cast(math.prod(outer), tf.int64) + 1) * length
    rows = tf.RaggedTensor.from_row_splits(values, splits, validate=False)
    return rows, lambda texts: tf.reshape(texts, outer)


def flatten_words(words: Batch) -> tuple[tf.RaggedTensor, Restore]:
    """As `flatten`, for one list of words or a batch of them."""
    nested.check_words(words.shape.rank)
    is_batch = words.shape.rank == 2
    return flatten_rows(words)[0], lambda rows: rows if is_batch else unflatten(rows, [])


def shaped_like(batch: Batch, values: tf.Tensor) -> Batch:
    """Undoes `flatten`, for one value for each element."""
    if isinstance(batch, tf.RaggedTensor):
        return batch.with_flat_values(shaped_like(batch.flat_values, values))
    return tf.ensure_shape(tf.reshape(values, tf.shape(batch)), batch.shape)


def check_pair(texts: Batch, text_pair: Batch, are_words: bool = False) -> tf.Operation | None:
    if are_words:  # Then only the numbers of lists must agree.
        texts, text_pair = (flatten_words(words)[0].row_starts() for words in (texts, text_pair))
    return check_alike(texts, text_pair, nested.PAIR_SHAPE)


def check_mask(ids: Batch, padding_mask: Batch) -> tf.Operation | None:
    return check_alike(ids, padding_mask, nested.MASK_SHAPE)


def check_alike(first: Batch, second: Batch, message: str) -> tf.Operation | None:
    """Fails with `message` unless both have one shape: at once, or through the op returned."""
    if _is_ragged(first) != _is_ragged(second) or not first.shape.is_compatible_with(second.shape):
        raise ValueError(f"{message} Received: {first.shape} and {second.shape}")
    if tf.executing_eagerly() and not _is_ragged(first):
        return None  # Both shapes are known in full.
    same = tf.equal(_shape_text(first), _shape_text(second))
    if tf.executing_eagerly() and not same:
        raise ValueError(message)
    return tf.debugging.Assert(same, [message])


def for_each(batch: Batch, setting: Batch, message: str) -> tf.Tensor:
    """Flattens a `setting` that has one value for all of `batch`, or one for each element."""
    if setting.shape.rank == 0:
        return tf.fill([tf.size(batch)], setting)
    with tf.control_dependencies([check_alike(batch, setting, message)]):
        return tf.identity(flatten(setting)[0])


def _shape_text(batch: Batch) -> tf.Tensor:
    parts = [
        *getattr(batch, "nested_row_splits", ()),
        tf.shape(getattr(batch, "flat_values", batch)),
    ]
    return tf.io.serialize_tensor(tf.concat([tf.cast(part, tf.int64) for part in parts], 0))


def _is_ragged(value: Any) -> bool:
    return isinstance(value, tf.RaggedTensor)


def _dimensions(batch: tf.Tensor) -> list[Any]:
    dynamic = tf.shape(batch, tf.int64)
    return [dynamic[axis] if size is None else size for axis, size in enumerate(batch.shape)]


def unflatten(rows: Batch, outer: list[Any]) -> Batch:
    """Gives a batch of rows the `outer` dimensions. With none, that is its only row."""
    if not _is_ragged(rows):
        return tf.reshape(rows, [*outer, _dimensions(rows)[-1]])
    if not outer:
        return rows.values
    for axis in range(len(outer) - 1, 0, -1):
        length, count = (tf.cast(size, tf.int64) for size in (outer[axis], math.prod(outer[:axis])))
        rows = tf.RaggedTensor.from_uniform_row_length(rows, length, count, validate=False)
    return rows
