"""The two things that each backend does in its own way: compiling, and moving an array."""

from collections.abc import Callable
from typing import Any

import keras

from keras_bpe.engines.device.arrays import Tensor


def as_one_step(function: Callable[..., Any]) -> Any:
    """JAX and TensorFlow trace it once, and not in each eager call. PyTorch runs it op by op."""
    if keras.backend.backend() == "jax":
        import jax

        return jax.jit(function)
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        return tf.function(function, autograph=False)
    if keras.backend.backend() == "torch":
        import torch

        # `torch.compile` cannot follow loops that depend on the data. It compiles what is around.
        return torch.compiler.disable(function)
    return function


def beside(table: Tensor, array: Any) -> Tensor:
    """The array, on the device that holds `table`. TensorFlow moves it by itself."""
    array = keras.ops.convert_to_tensor(array)
    if keras.backend.backend() == "torch":
        return array.to(table.device)
    if keras.backend.backend() == "jax":
        import jax

        is_traced = any(isinstance(it, jax.core.Tracer) for it in (table, array))
        if not is_traced and table.committed and table.devices() != array.devices():
            return jax.device_put(array, table.sharding)
    return array
