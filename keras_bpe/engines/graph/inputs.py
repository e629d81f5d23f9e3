"""Converts what users pass, from lists to other frameworks' arrays, to tensors."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from keras_bpe.engines.graph.batches import Nested

_TEXT = "text (str or bytes)"


def as_strings(texts: Any) -> Nested:
    tensor = _convert(texts, tf.string, (str, bytes), _TEXT)
    if tensor.dtype != tf.string:
        raise TypeError(
            f"Expected {_TEXT}. Received a tensor of {tensor.dtype.name}. A model that takes text "
            'needs Input((), dtype="string"), or in a subclass, input_dtype = "string".'
        )
    return tensor


def as_integers(values: Any) -> Nested:
    tensor = _convert(values, tf.int64, (int,), "integers")
    if not (tensor.dtype.is_integer or tensor.dtype.is_bool):
        raise TypeError(f"Expected integers. Received a tensor of {tensor.dtype.name}.")
    return tf.cast(tensor, tf.int64)


def _convert(value: Any, dtype: tf.DType, kinds: tuple[type, ...], expected: str) -> Nested:
    if isinstance(value, tf.Tensor | tf.RaggedTensor):
        return value
    if isinstance(value, tf.SparseTensor):
        raise TypeError(f"Expected {expected}, dense or ragged. Received a SparseTensor.")
    if isinstance(value, np.ndarray) and value.size == 0:
        return tf.zeros(value.shape, dtype)
    value = _as_lists(value)
    for leaf in _leaves(value):
        if tf.is_tensor(leaf):  # Tensors of a graph, in a list.
            return tf.convert_to_tensor(value)
        if not isinstance(leaf, kinds):
            raise TypeError(f"Expected {expected}. Received {type(leaf).__name__}: {leaf!r:.80}")
    try:
        return _dense(value, dtype)
    except (ValueError, TypeError):
        _check_encodable(value)
        return tf.ragged.constant(value, dtype)


def _dense(value: Any, dtype: tf.DType) -> tf.Tensor:
    """Raises a ValueError if the lists are ragged."""
    tensor = tf.constant(value, dtype)
    if 0 in tensor.shape:  # After an empty first row, TensorFlow drops the others unread.
        return tf.zeros(np.shape(value), dtype)
    return tensor


def _as_lists(value: Any) -> Any:
    if isinstance(value, str | bytes | int) or tf.is_symbolic_tensor(value):
        return int(value) if isinstance(value, bool) else value
    if isinstance(value, list | tuple):
        return list(map(_as_lists, value))
    if isinstance(value, tf.RaggedTensor):
        return _as_lists(value.to_list())
    if hasattr(value, "tolist"):  # NumPy, JAX, PyTorch, pandas.
        return _as_lists(value.tolist())
    return _as_lists(value.numpy()) if tf.is_tensor(value) else value


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _check_encodable(value: Any) -> None:
    for leaf in _leaves(value):
        try:
            if isinstance(leaf, str):
                leaf.encode()
        except UnicodeEncodeError as error:
            raise ValueError(
                f"The text {leaf!r:.80} has a lone surrogate at index {error.start}, which UTF-8 "
                "cannot hold. Pass the original bytes, or decode them with errors='replace'."
            ) from None
