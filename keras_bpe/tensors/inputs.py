"""Converts what users pass, from lists to other frameworks' arrays, to tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_bpe.documents import nested
from keras_bpe.documents.text import as_bytes
from keras_bpe.tensors import batches
from keras_bpe.tensors.batches import Batch


def as_strings(texts: Any) -> Batch:
    tensor = _convert(texts, _encoded_texts)
    if tensor.dtype != tf.string:
        raise nested.not_strings(tensor.dtype.name)
    return tensor


def as_integers(values: Any) -> Batch:
    """A tensor keeps its own integer or boolean type."""
    tensor = _convert(values, nested.Nested.of_integers)
    if not (tensor.dtype.is_integer or tensor.dtype.is_bool):
        raise TypeError(f"Expected integers. Received a tensor of {tensor.dtype.name}.")
    return tensor


def masked_rows(ids: Any, mask: Any) -> tuple[tf.RaggedTensor, tf.Tensor, batches.Restore]:
    """As `batches.flatten_rows` for what users pass, with the mask of the wanted values."""
    ids = tf.cast(as_integers(ids), tf.int64)
    rows, restore = batches.flatten_rows(ids)
    if mask is None:
        return rows, tf.ones_like(rows.values, tf.bool), restore
    mask = as_integers(mask)
    with tf.control_dependencies([batches.check_mask(ids, mask)]):
        return rows, tf.cast(batches.flatten_rows(mask)[0].values, tf.bool), restore


def as_budgets(texts: Batch, max_tokens: Any) -> tf.Tensor:
    return batches.for_each(texts, tf.cast(as_integers(max_tokens), tf.int64), nested.BUDGET_SHAPE)


def to_tensor(batch: nested.Nested) -> Batch:
    """Dense, or ragged down to the last of the axes that is. One row alone is a vector."""
    values = np.array(batch.values, object) if isinstance(batch.values, list) else batch.values
    dtype = tf.string if values.dtype == object else None
    ragged = [at for at, axis in enumerate(batch.axes) if not isinstance(axis, int)]
    if ragged in ([], [0]):
        return tf.constant(values if ragged else values.reshape(batch.axes), dtype)
    splits = batch.row_splits()
    count, inner = splits[ragged[-1]][-1], batch.axes[ragged[-1] + 1 :]
    tensor = tf.constant(values.reshape(count, *inner), dtype)
    for at in range(ragged[-1], 0, -1):
        if isinstance(length := batch.axes[at], int):
            sizes = np.int64(length), np.int64(len(splits[at]) - 1)
            tensor = tf.RaggedTensor.from_uniform_row_length(tensor, *sizes, validate=False)
        else:
            tensor = tf.RaggedTensor.from_row_splits(tensor, tf.constant(length), validate=False)
    return tensor


def _convert(value: Any, read: Callable[[Any], nested.Nested]) -> Batch:
    if isinstance(value, tf.Tensor | tf.RaggedTensor):
        return value
    if isinstance(value, list | tuple) and any(map(tf.is_symbolic_tensor, tf.nest.flatten(value))):
        return tf.convert_to_tensor(value)
    return to_tensor(read(value))


def _encoded_texts(texts: Any) -> nested.Nested:
    """TensorFlow's own error for a lone surrogate would not name the row."""
    values, axes = nested.Nested.of_texts(texts)
    return nested.Nested([as_bytes(text, row) for row, text in enumerate(values)], axes)
