"""Cuts text to a number of tokens, within a graph. `core/budget.py` does the same in Python."""

import numpy as np
import tensorflow as tf

from keras_bpe.engines.graph.characters import Characters
from keras_bpe.engines.graph.resources import Function
from keras_bpe.engines.graph.text import Text
from keras_bpe.engines.interface import TracedEngine
from keras_bpe.spec.budget import cut_at
from keras_bpe.tensors import arrays


def _rooms(budgets: tf.Tensor, added: int) -> tf.Tensor:
    """The tokens that each text may have, beside the `added` ones around it."""
    reason = " That is for the tokens that go around each text." if added else ""
    message = f"max_tokens is an integer of at least {added}.{reason}"
    fits = tf.reduce_all(budgets >= added)
    if tf.executing_eagerly() and not fits:
        raise ValueError(f"{message} Received: {budgets.numpy().min()}")
    with tf.control_dependencies([tf.debugging.Assert(fits, [message])]):
        return budgets - added


@arrays.on_cpu
def truncate(
    engine: TracedEngine, strings: tf.Tensor, budgets: tf.Tensor, added: int, allowed: np.ndarray
) -> tf.Tensor:
    """Cuts each string before its first token too many, and again until it fits."""
    rooms = _rooms(budgets, added)

    def cut_again(strings: tf.Tensor, unchecked: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        chosen, room = arrays.take(strings, unchecked), arrays.take(rooms, unchecked)
        splits, _, starts, ends = engine.encode(chosen, allowed, "characters")
        splits = tf.cast(splits, tf.int64)
        surplus = arrays.lengths_of(splits) - room
        unchecked, chosen, room, surplus, first = arrays.keep(
            surplus > 0, unchecked, chosen, room, surplus, splits
        )
        extra, ends = first + room, tf.pad(ends, [[1, 0]])
        kept_ends = tf.where(room > 0, arrays.take(ends, extra), 0)
        text_ends = arrays.take(ends, extra + surplus)
        cuts = cut_at(
            kept_ends, arrays.take(starts, extra), text_ends, tf.cast(surplus, tf.int32), tf
        )
        return arrays.overwrite(strings, unchecked, _shortened(chosen, cuts)), unchecked

    everything = tf.range(tf.size(strings))
    return arrays.loop(lambda _, left: arrays.is_not_empty(left), cut_again, strings, everything)[0]


def _shorten(strings: tf.Tensor, cuts: tf.Tensor) -> tf.Tensor:
    """Each string up to its cut. It loses at least one character, so that the loop ends."""
    text = Text.from_strings(strings)
    characters = Characters(text)
    bounds = characters.index(text.row_bounds)
    ends = arrays.take(characters.offsets, tf.minimum(bounds[:-1] + cuts, bounds[1:] - 1))
    return text.slices(text.row_bounds[:-1], ends)


_shortened = Function(_shorten, tf.string, tf.int32)
