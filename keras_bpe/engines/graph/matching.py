"""Runs the automaton of a pattern that has no rule of its own."""

import numpy as np
import tensorflow as tf

from keras_bpe.spec.masks import Matches
from keras_bpe.spec.regex import Automaton
from keras_bpe.tensors import arrays

_FEW_STATES = 64  # With no more, finding equal functions costs more than it saves.


def matches(automaton: Automaton, points: tf.Tensor, first: tf.Tensor, last: tf.Tensor) -> Matches:
    """Takes each character's code point, and the masks of the segments' edges."""
    letters = tf.cast(arrays.take(arrays.constant(automaton.letters), points), tf.int32)
    ways = _states(automaton.backward, tf.reverse(letters, [0]), tf.reverse(last, [0]))
    states = _states(automaton.forward, tf.reverse(ways, [0]), first)
    flags = arrays.take((automaton.starts + 2 * automaton.inside).astype(np.uint8), states)
    return Matches(starts=tf.equal(flags, 1) | tf.equal(flags, 3), inside=flags >= 2)


def _states(table: np.ndarray, inputs: tf.Tensor, restarts: tf.Tensor) -> tf.Tensor:
    """The state after each input, without a loop over the inputs.

    An input is a function from state to state: a row of the table. On the way up, neighbours are
    composed in pairs, and equal pairs only once, until one function is left. On the way down, each
    pair knows the state before it, and so gives the state before its second half.

        inputs      a    b    c    d
        up            ba        dc
        down        0         ba(0)
                    0    a(0) ba(0) c(ba(0))
    """
    # With a second set of rows, which take every state for 0, all segments are one text.
    rows = arrays.constant(np.concatenate([table, np.broadcast_to(table[:, :1], table.shape)]))
    inputs += tf.cast(restarts, tf.int32) * len(table)
    width = table.shape[1]

    def up(functions, sequence, kept_functions, kept_lefts, depth):  # type: ignore[no-untyped-def]
        lefts, rights = tf.unstack(tf.reshape(_even(sequence), [-1, 2]), 2, axis=1)
        count = tf.size(functions, tf.int64)
        pairs, shorter = tf.unique(tf.cast(lefts, tf.int64) * count + tf.cast(rights, tf.int64))
        by_row = tf.reshape(functions, [-1, width])
        midway = tf.cast(tf.gather(by_row, pairs // count), tf.int64)
        composed = arrays.take(
            functions, tf.reshape((pairs % count * width)[:, None] + midway, [-1])
        )
        if width > _FEW_STATES:
            composed, shorter = _distinct(tf.reshape(composed, [-1, width]), shorter)
        kept = kept_functions.write(depth, functions), kept_lefts.write(depth, lefts)
        return composed, shorter, *kept, depth + 1

    stacks = [tf.TensorArray(tf.int32, 32, infer_shape=False, element_shape=[None]) for _ in "ab"]
    # An extra input, since the state after the last one is the state before the extra.
    start = tf.reshape(rows, [-1]), arrays.append(inputs, 0), *stacks, 0
    _, _, functions, lefts, depth = arrays.loop(
        lambda _, sequence, *__: tf.size(sequence) > 1, up, *start
    )

    def down(before: tf.Tensor, depth: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        left = tf.cast(lefts.read(depth - 1), tf.int64)
        before = before[: tf.size(left)]
        midway = arrays.take(functions.read(depth - 1), left * width + tf.cast(before, tf.int64))
        return tf.reshape(tf.stack([before, midway], axis=1), [-1]), depth - 1

    before, _ = arrays.loop(lambda _, depth: depth > 0, down, tf.zeros([1], tf.int32), depth)
    return before[1 : tf.size(inputs) + 1]


def _distinct(functions: tf.Tensor, sequence: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Most stretches of text lead every state to the same one, so few functions differ."""
    rows, numbers = tf.raw_ops.UniqueV2(x=functions, axis=[0])
    return tf.reshape(rows, [-1]), arrays.take(numbers, sequence)


def _even(sequence: tf.Tensor) -> tf.Tensor:
    return tf.pad(sequence, [[0, tf.size(sequence) % 2]])
