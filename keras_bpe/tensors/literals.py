"""Small constants that the ops of one graph share.

TensorFlow makes a node of each Python value that an op is given, such as the axis of a `concat`.
Those would be two fifths of a graph, and tracing, optimizing and loading all take time by the node.
Most come from the operations of `arrays.py`, so other code has little to gain from this.
"""

from collections.abc import Hashable
from typing import Any
from weakref import WeakValueDictionary

import tensorflow as tf

# A graph keeps its tensors alive, and they keep it alive. So no `id` here is that of another graph.
_made: WeakValueDictionary[Hashable, tf.Tensor] = WeakValueDictionary()


def literal(value: Any, dtype: tf.DType | None = None) -> tf.Tensor:
    """Shares Python's integers and booleans, and short lists of them. Converts anything else."""
    items = tf.nest.flatten(value)
    if not tf.inside_function() or not set(map(type, items)) <= {int, bool}:
        return tf.convert_to_tensor(value, dtype)
    key = id(tf.compat.v1.get_default_graph()), repr(value), dtype
    if (tensor := _made.get(key)) is None:
        with tf.control_dependencies(None):  # Later uses must not wait for what this one does.
            tensor = _made[key] = tf.constant(value, dtype)
    return tensor
