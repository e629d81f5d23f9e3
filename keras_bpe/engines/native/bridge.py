"""Calls the native engine from TensorFlow, and keeps such calls out of exports."""

import numpy as np
import tensorflow as tf

from keras_bpe.engines.graph.frontend import Encode
from keras_bpe.engines.native.engine import NativeEngine



class _NotForExport(tf.saved_model.experimental.TrackableResource):
    """A resource that nothing tracks, so that TensorFlow will not save a graph that uses it.

    It would save the call to Python without complaint, and the model would fail once it is served.
    """

    def _create_resource(self) -> tf.Tensor:
        return tf.raw_ops.VarHandleOp(dtype=tf.bool, shape=[])

    def __repr__(self) -> str:
        return (
            'A tokenizer with engine="native", which cannot be exported. Use keras_bpe.export, '
            'which writes the graph engine in its place, or make the layer with engine="graph".'
        )


def in_tensorflow(engine: NativeEngine) -> Encode:
    """Returns a function that takes and gives the same tensors as `GraphEngine.encode`."""
    engine.build()
    guard = _NotForExport(device="/CPU:0")
    with tf.init_scope():
        _ = guard.resource_handle

    def call_kernel(strings: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ids, offsets = engine.encode(strings, allowed)
        if len(ids) >= 2**31:
            raise ValueError("A batch gives over 2**31 ids. Use smaller batches.")
        return offsets.astype(np.int32), ids

    def encode(strings: tf.Tensor, allowed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.device("/CPU:0"):
            if not tf.executing_eagerly():
                tf.identity(guard.resource_handle)
            splits, ids = tf.numpy_function(
                call_kernel, [strings, allowed], [tf.int32, tf.int32], stateful=False
            )
        splits.set_shape([None])
        ids.set_shape([None])
        return splits, ids

    return encode
