"""The operations of `spec/array_ops.py`, on TensorFlow's tensors."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from keras_bpe.spec.array_ops import ArrayOps
from keras_bpe.tensors import arrays
from keras_bpe.tensors.literals import literal


class TensorOps:
    minimum, maximum = staticmethod(tf.minimum), staticmethod(tf.maximum)
    where, take = staticmethod(tf.where), staticmethod(arrays.take)
    size, arange = staticmethod(tf.size), staticmethod(tf.range)
    row_splits, lengths = staticmethod(arrays.row_splits_of), staticmethod(arrays.lengths_of)

    def largest(self, lengths: tf.Tensor) -> tf.Tensor:
        return tf.maximum(tf.reduce_max(lengths, literal(0)), literal(0))

    def full(self, like: tf.Tensor, value: int | bool) -> tf.Tensor:
        return tf.fill(tf.shape(like), value)

    def places(self, lengths: tf.Tensor) -> tf.Tensor:
        return tf.ragged.range(lengths).values

    def repeat(self, values: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        return arrays.take(values, arrays.row_numbers(self.row_splits(lengths)))

    def interleave(self, vectors: Sequence[tf.Tensor]) -> tf.Tensor:
        return vectors[0] if len(vectors) == 1 else tf.reshape(tf.stack(vectors, axis=1), [-1])

    def join(self, head: list[Any], vectors: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.concat([tf.constant(head, vectors[0].dtype), *vectors] if head else vectors, 0)

    def stretches(self, pool: tf.Tensor, starts: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        return arrays.take(pool, arrays.ranges(starts, starts + lengths).values)

    def ragged(self, values: tf.Tensor, row_splits: tf.Tensor) -> tf.RaggedTensor:
        splits = tf.cast(row_splits, tf.int64)
        return tf.RaggedTensor.from_row_splits(values, splits, validate=False)

    def leading(self, lengths: tf.Tensor, width: Any) -> tf.Tensor:
        return arrays.numbers(width) < tf.expand_dims(lengths, literal(-1))

    def matrix(
        self, values: tf.Tensor, row_splits: tf.Tensor, width: Any, filler: int | bool
    ) -> tf.Tensor:
        rows = tf.RaggedTensor.from_row_splits(values, row_splits, validate=False)
        shape = [None, width] if isinstance(width, int) else tf.stack([-1, width])
        return rows.to_tensor(filler, shape=shape)

    def reverse(self, array: tf.Tensor) -> tf.Tensor:
        return tf.reverse(array, list(range(array.shape.rank)))

    def unless(
        self, is_bad: tf.Tensor, problem: str, vectors: Sequence[tf.Tensor]
    ) -> Sequence[tf.Tensor]:
        first = tf.strings.reduce_join(tf.as_string(tf.where(is_bad)[:1]))
        message = tf.strings.join(["Row", first, problem], " ")
        with tf.control_dependencies([arrays.fail_unless(~tf.reduce_any(is_bad), message)]):
            return list(map(tf.identity, vectors))


TENSORFLOW: ArrayOps = TensorOps()
