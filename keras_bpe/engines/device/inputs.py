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
    is_single, texts = isinstance(texts, str | bytes), text_list(texts)
    # NumPy cuts and pads each row as it is written, and no second copy of the batch is held.
    rows, lengths = np.empty(len(texts), f"S{width}"), []
    for index, text in enumerate(texts):
        row = as_bytes(text, index)
        if prepare:
            row = prepare(row)
        rows[index] = row if cut_side == "right" else row[-width:]
        lengths.append(len(row))
    data, sizes = rows.view(np.uint8), np.minimum(lengths, 2**31 - 1).astype(np.int32)
    return (data, sizes.reshape(())) if is_single else (data.reshape(-1, width), sizes)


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
