"""What the graph engine makes once and shares among graphs: traced functions and hash tables."""

import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import tensorflow as tf

from keras_bpe.plumbing.collector import collector_paused
from keras_bpe.tensors.arrays import on_cpu

_dropped: list[tf.Tensor] = []


class Function:
    """Traces `body` once, for vectors of any length, to run on the host."""

    def __init__(self, body: Callable, *dtypes: tf.DType) -> None:
        @on_cpu
        def on_host(*vectors: tf.Tensor) -> Any:
            return body(*vectors)

        on_host.__name__ = getattr(body, "func", body).__name__
        signature = [tf.TensorSpec([None], dtype) for dtype in dtypes]
        self.body = on_host
        self._traced = tf.function(on_host, input_signature=signature, autograph=False)
        self._has_run, self._lock = False, threading.RLock()

    def __call__(self, *vectors: tf.Tensor) -> Any:
        if self._has_run:
            return self._traced(*vectors)
        # Without the lock, threads that come together would each trace and optimize it.
        with self._lock, collector_paused():
            self._traced.get_concrete_function()  # A call that traces counts toward a warning.
            result = self._traced(*vectors)
            self._has_run |= tf.executing_eagerly()
            return result


def hash_table(keys: Any, values: Any, default: Any) -> tf.lookup.StaticHashTable:
    """A table that is freed once no layer, function or dataset holds its handle.

    TensorFlow frees only anonymous tables by itself. But those cannot be snapshotted or sent to a
    `tf.data` service, and in an export that a server loads they are empty.
    """
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)
    if tf.executing_eagerly():
        handle = table.resource_handle
        weakref.finalize(handle, _destroy, tf.identity(handle), os.getpid()).atexit = False
    return table


def _destroy(handle: tf.Tensor, process: int) -> None:
    """While a SavedModel is written, no op can run. Then the table waits for the next one."""
    if os.getpid() == process:  # TensorFlow would hang in a forked one.
        _dropped.append(handle)
        with tf.init_scope(), suppress(IndexError):
            while tf.executing_eagerly():
                tf.raw_ops.DestroyResourceOp(resource=_dropped.pop())
