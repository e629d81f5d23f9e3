"""Makes the engine's input from text: on the host, in NumPy or in a TensorFlow graph."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from keras_bpe.documents.text import as_bytes, text_list
from keras_bpe.spec.checks import as_python
from keras_bpe.spec.description import Side

Prepare = Callable[[bytes], bytes]

_EXPECTED = "to_bytes takes one text or a flat batch of texts (str or bytes)."


def to_bytes(texts: Any, width: int, cut_side: Side, prepare: Prepare | None) -> tuple[Any, Any]:
    """Returns padded rows and their lengths before any cut: tensors for a tensor, else arrays."""
    tf = sys.modules.get("tensorflow")  # Whoever has a tensor has imported it.
    if tf and tf.is_tensor(texts):
        return _from_tensor(texts, width, cut_side, prepare)
    texts = as_python(texts)
    single = isinstance(texts, str | bytes)
    rows = [as_bytes(text, row) for row, text in enumerate(text_list(texts))]
    if prepare:
        rows = list(map(prepare, rows))
    kept = (row[:width] if cut_side == "right" else row[-width:] for row in rows)
    data = np.frombuffer(bytearray().join(row.ljust(width, b"\0") for row in kept), np.uint8)
    lengths = np.array([min(len(row), 2**31 - 1) for row in rows], np.int32)
    return (data, lengths.reshape(())) if single else (data.reshape(-1, width), lengths)


def _from_tensor(texts: Any, width: int, cut_side: Side, prepare: Prepare | None) -> Any:
    import tensorflow as tf

    if texts.dtype != tf.string or (texts.shape.rank or 0) > 1:
        raise TypeError(f"{_EXPECTED} Received {texts.dtype.name} of shape {texts.shape}.")
    rows = tf.reshape(texts, [-1])
    if prepare:
        each = np.frompyfunc(prepare, 1, 1)
        rows = tf.numpy_function(lambda batch: each(batch), [rows], tf.string, stateful=False)
    rows = tf.reshape(rows, tf.shape(texts))
    lengths = tf.strings.length(rows)
    if cut_side == "left":
        rows = tf.strings.substr(rows, tf.maximum(lengths - width, 0), tf.minimum(lengths, width))
    data = tf.io.decode_raw(rows, tf.uint8, fixed_length=width)
    shape = texts.shape
    return tf.ensure_shape(data, shape.concatenate(width)), tf.ensure_shape(lengths, shape)
