"""Converts what users pass, from lists to other frameworks' arrays, to tensors."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from keras_bpe.documents.text import as_bytes, is_table, text_list
from keras_bpe.spec.checks import as_python
from keras_bpe.tensors import batches
from keras_bpe.tensors.batches import Nested

Check = Callable[[Any, Any], object]  # Takes a value and its row, and raises if the value is wrong.


def as_strings(texts: Any) -> Nested:
    if is_table(texts):
        text_list(texts)  # Raises.
    tensor = _convert(texts, tf.string, {str, bytes}, as_bytes)
    if tensor.dtype != tf.string:
        raise TypeError(
            f"Expected text (str or bytes). Received a tensor of {tensor.dtype.name}. A model that "
            'takes text needs Input((), dtype="string"), or in a subclass, input_dtype = "string".'
        )
    return tensor


def as_integers(values: Any) -> Nested:
    """A tensor keeps its own integer or boolean type."""
    tensor = _convert(values, tf.int64, {int}, _check_integer)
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


def as_budgets(texts: Nested, max_tokens: Any) -> tf.Tensor:
    problem = "max_tokens is one integer, or has the shape of the texts."
    return batches.for_each(texts, tf.cast(as_integers(max_tokens), tf.int64), problem)


def _convert(value: Any, dtype: tf.DType, kinds: set[type], check: Check) -> Nested:
    if isinstance(value, tf.Tensor | tf.RaggedTensor):
        return value
    if isinstance(value, tf.SparseTensor):
        raise TypeError("Expected a dense or ragged tensor. Received a SparseTensor.")
    if isinstance(value, np.ndarray) and value.size == 0:
        return tf.zeros(value.shape, dtype)
    if isinstance(value, np.ndarray) and value.dtype.kind in "iu" and dtype.is_integer:
        return tf.constant(value)
    found: set[type] = set()
    value = _as_lists(value, kinds, found)
    if any(issubclass(kind, tf.Tensor) for kind in found):  # Tensors of a graph, in a list.
        return tf.convert_to_tensor(value)
    if not found <= kinds:
        _check_each(value, check)
    try:
        return _dense(value, dtype)
    except (ValueError, TypeError):
        _check_each(value, check)
        return tf.ragged.constant(value, dtype)


def _dense(value: Any, dtype: tf.DType) -> tf.Tensor:
    """Raises a ValueError if the lists are ragged."""
    tensor = tf.constant(value, dtype)
    if 0 in tensor.shape:  # After an empty first row, TensorFlow drops the others unread.
        return tf.zeros(np.shape(value), dtype)
    return tensor


def _as_lists(value: Any, kinds: set[type], found: set[type]) -> Any:
    """Gives nested lists, and adds to `found` the types in them that are not plainly `kinds`."""
    if type(value) in kinds:
        return value
    if not tf.is_symbolic_tensor(value):
        value = as_python(value)
    if isinstance(value, list | tuple):
        if set(map(type, value)) <= kinds:  # Far quicker than a call for each.
            return value
        return [_as_lists(item, kinds, found) for item in value]
    value = int(value) if isinstance(value, bool) and int in kinds else value
    found.add(type(value))
    return value


def _check_each(value: Any, check: Check) -> None:
    for place, leaf in _leaves(value, ()):
        check(leaf, place[0] if len(place) == 1 else place or None)


def _leaves(value: Any, place: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], Any]]:
    if isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _leaves(item, (*place, index))
    else:
        yield place, value


def _check_integer(value: Any, _: Any) -> None:
    if not isinstance(value, int):
        raise TypeError(f"Expected integers. Received {type(value).__name__}: {value!r:.80}")
