"""What the graph engine makes once and shares among graphs: traced functions and hash tables."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import tensorflow as tf

from keras_bpe.plumbing.collector import collector_paused
from keras_bpe.tensors.arrays import on_cpu

_dropped: list[tf.Tensor] = []
_is_untraced = ContextVar("is_untraced", default=False)


@contextmanager
def op_by_op() -> Iterator[None]:
    """Eager calls within trace and optimize nothing, which is quicker for only a few."""
    token = _is_untraced.set(True)
    try:
        yield
    finally:
        _is_untraced.reset(token)


class Function:
    """Traces `body` once, for vectors of any length, to run on the host."""

    def __init__(self, body: Callable, *dtypes: tf.DType) -> None:
        @on_cpu
        def on_host(*vectors: tf.Tensor) -> Any:
            return body(*vectors)

        on_host.__name__ = getattr(body, "func", body).__name__
        signature = [tf.TensorSpec([None], dtype) for dtype in dtypes]
        self._body = on_host
        self._traced = tf.function(on_host, input_signature=signature, autograph=False)
        self._has_run, self._lock = False, threading.RLock()

    def __call__(self, *vectors: tf.Tensor) -> Any:
        if _is_untraced.get() and tf.executing_eagerly():
            return self._body(*map(tf.convert_to_tensor, vectors))
        if self._has_run:
            return self._traced(*vectors)
        # Without the lock, threads that come together would each trace and optimize it.
        with self._lock, collector_paused():
            self._traced.get_concrete_function()  # A call that traces counts toward a warning.
            result = self._traced(*vectors)
            self._has_run |= tf.executing_eagerly()
            return result


class Slices(tf.lookup.KeyValueTensorInitializer):
    """Its keys are slices of one string. To export each by itself would take a second."""

    def __init__(self, data: bytes, starts: Any, lengths: Any, values: Any) -> None:
        super().__init__(tf.constant([], tf.string), values[:0])
        self._slices = [tf.constant(data), *(tf.constant(it, tf.int32) for it in (starts, lengths))]
        self._of_slices = tf.constant(values)

    def initialize(self, table: tf.lookup.StaticHashTable) -> tf.Operation:
        keys, handle = tf.strings.substr(*self._slices), table.resource_handle
        done = tf.raw_ops.LookupTableImportV2(
            table_handle=handle, keys=keys, values=self._of_slices
        )
        if not tf.compat.v1.executing_eagerly_outside_functions():
            tf.compat.v1.add_to_collection(tf.compat.v1.GraphKeys.TABLE_INITIALIZERS, done)
        return done


def hash_table(
    entries: tf.lookup.KeyValueTensorInitializer, default: Any
) -> tf.lookup.StaticHashTable:
    """A table that is freed once no layer, function or dataset holds its handle.

    TensorFlow frees only anonymous tables by itself. But those cannot be snapshotted or sent to a
    `tf.data` service, and in an export that a server loads they are empty.
    """
    table = tf.lookup.StaticHashTable(entries, default)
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
