"""Scans over masks. Each is traced once in a process, since a loop is slow to trace."""

from functools import cache, partial
from typing import Any

import tensorflow as tf

from keras_bpe.engines.graph.resources import Function
from keras_bpe.tensors.arrays import any_set, loop, shift


def spread(seeds: tf.Tensor, linked: tf.Tensor, step: int) -> tf.Tensor:
    """See `Characters.spread`."""
    return _spreading_by(step)(seeds, linked)


@cache
def _spreading_by(step: int) -> Function:
    return Function(partial(_spread, step), tf.bool, tf.bool)


def _spread(step: int, seeds: tf.Tensor, linked: tf.Tensor) -> tf.Tensor:
    """Each round doubles the reach, until one reaches nothing new."""

    def double(mask: tf.Tensor, linked: tf.Tensor, reach: tf.Tensor, _: Any) -> tuple[Any, ...]:
        new = linked & shift(mask, reach, step < 0) & ~mask
        return mask | new, linked & shift(linked, reach, step < 0), reach * 2, any_set(new)

    return loop(lambda *state: state[3], double, seeds, linked, abs(step), any_set(linked))[0]


def _parity(marks: tf.Tensor, linked: tf.Tensor) -> tf.Tensor:
    """See `Characters.parity`. Each round doubles the reach, so the longest chain sets the cost."""

    def double(odd: tf.Tensor, linked: tf.Tensor, reach: tf.Tensor) -> tuple[tf.Tensor, ...]:
        odd = tf.not_equal(odd, linked & shift(odd, reach))
        return odd, linked & shift(linked, reach), reach * 2

    return loop(lambda _, linked, __: any_set(linked), double, marks, linked, 1)[0]


parity = Function(_parity, tf.bool, tf.bool)
