"""Calls the native engine from TensorFlow, and keeps such calls out of exports."""

import numpy as np
import tensorflow as tf

from keras_bpe.engines.graph.engine import Encode
from keras_bpe.engines.native.engine import NativeEngine

_REMEDY = (
    "A tokenizer with engine='native' cannot be exported this way, nor its dataset serialized. "
    "Use keras_bpe.export, which writes the graph engine, or make the layer with engine='auto'."
)


def in_tensorflow(engine: NativeEngine) -> Encode:
    """Returns a function that takes and gives the same tensors as `GraphEngine.encode`."""
    # TensorFlow would save the call to Python without complaint, and the model would fail once it
    # is served. But it will not save a graph that uses an untracked resource, and prints its name.
    with tf.init_scope(), tf.device("/CPU:0"):
        not_for_export = tf.raw_ops.VarHandleOp(dtype=tf.bool, shape=[], shared_name=_REMEDY)

    def call_kernel(strings: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ids, row_splits, *_ = engine.encode(strings.tolist(), allowed)
        if len(ids) >= 2**31:
            raise ValueError("A batch gives over 2**31 ids. Use smaller batches.")
        return row_splits.astype(np.int32), ids

    def encode(strings: tf.Tensor, allowed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.device("/CPU:0"):
            tf.identity(not_for_export)
            splits, ids = tf.numpy_function(
                call_kernel, [strings, allowed], [tf.int32, tf.int32], stateful=False
            )
        splits.set_shape([None])
        ids.set_shape([None])
        return splits, ids

    return encode
