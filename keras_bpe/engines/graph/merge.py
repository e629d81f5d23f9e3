"""The merge loop, on the symbols of many pieces at once."""

from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow import bitwise

from keras_bpe.engines.graph import scans
from keras_bpe.engines.graph.resources import Function, hash_table
from keras_bpe.spec.tables import Tables
from keras_bpe.tensors import arrays

# A merge is one integer: its rank, then a bit for "one at a time", then the token that it gives.
_HIGH = 32
_ONE_AT_A_TIME = 1 << 31
_ID_BITS = _ONE_AT_A_TIME - 1
_NO_MERGE = 1 << 62


class Merger:
    def __init__(self, tables: Tables) -> None:
        left, right, result, rank = (column.astype(np.int64) for column in tables.spec.model.merges)
        self._size = len(tables.spec.model.tokens)
        self._all_repeatable = tables.repeatable.all()
        merges = rank << _HIGH | ~tables.repeatable * _ONE_AT_A_TIME | result
        keys = np.append(left * self._size + right, -1)  # A table cannot be empty.
        self.hash_table = hash_table(keys, np.append(merges, _NO_MERGE), _NO_MERGE)
        self._traced_once = Function(self._merge, tf.int32, tf.bool)

    def __call__(self, symbols: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
        """Merges the pieces that start at each `first`.

        Returns each token's id at the position of its first symbol, and -1 at the others.
        """
        return self._traced_once(symbols, first)

    def pair_by_pair(self, symbols: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
        """The same in a third of the ops for each round, which is what a short request waits for.

        A round merges only one pair of each piece, and finished pieces stay in the loop.
        """

        def merge_best_pair(active: tf.Tensor, pieces: tf.Tensor, _: tf.Tensor) -> tuple[Any, ...]:
            ids = bitwise.bitwise_and(active, _ID_BITS)
            merges = self.hash_table.lookup(ids * self._size + tf.roll(ids, -1, 0))
            has_next = tf.equal(pieces, tf.roll(pieces, -1, 0))
            order = tf.where(has_next, _leftmost_first(merges, active), np.int64(_NO_MERGE))
            best = tf.gather(tf.math.segment_min(order, pieces), pieces)
            chosen = tf.equal(order, best) & (best < _NO_MERGE)
            active = tf.where(chosen, active - ids + bitwise.bitwise_and(merges, _ID_BITS), active)
            return *arrays.keep(~tf.roll(chosen, 1, 0), active, pieces), tf.reduce_any(chosen)

        # A last piece of one symbol keeps `roll` from joining the two ends.
        active = _with_positions(arrays.append(symbols, 0))
        pieces = arrays.group_numbers(arrays.append(first, True))
        tokens, *_ = arrays.loop(lambda *state: state[2], merge_best_pair, active, pieces, True)
        return _at_positions(tokens[:-1], symbols)

    def _merge(self, symbols: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
        pieces = arrays.group_numbers(first)
        count = tf.reduce_max(arrays.append(pieces, 0)) + 1

        def merge_best_pairs(
            active: tf.Tensor, pieces: tf.Tensor, finished: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            ids = bitwise.bitwise_and(active, _ID_BITS)
            merges = self.hash_table.lookup(ids * self._size + arrays.shift(ids, 1, backward=True))
            has_next = tf.equal(pieces, arrays.append(pieces, -1)[1:])
            merges = tf.where(has_next, merges, np.int64(_NO_MERGE))
            order = self._order(merges, active)
            best = arrays.take(tf.math.unsorted_segment_min(order, pieces, count), pieces)
            unfinished = best < _NO_MERGE
            chosen = _without_overlaps(tf.equal(order, best) & unfinished)
            active = tf.where(chosen, active - ids + bitwise.bitwise_and(merges, _ID_BITS), active)
            finished = tf.concat([finished, *arrays.keep(~unfinished, active)], 0)
            return *arrays.keep(unfinished & ~arrays.shift(chosen, 1), active, pieces), finished

        start = _with_positions(symbols), pieces, tf.zeros([0], tf.int64)
        *_, tokens = arrays.loop(lambda active, *_: arrays.any_in(active), merge_best_pairs, *start)
        return _at_positions(tokens, symbols)

    def _order(self, merges: tf.Tensor, symbols: tf.Tensor) -> tf.Tensor:
        """Keys whose minimum is all occurrences of the best merge, or else just the leftmost."""
        if self._all_repeatable:
            return merges
        one_at_a_time = bitwise.bitwise_and(merges, _ONE_AT_A_TIME) > 0
        return tf.where(one_at_a_time, _leftmost_first(merges, symbols), merges)


def _with_positions(ids: tf.Tensor) -> tf.Tensor:
    """A symbol is one integer, its position and then its id, since each gather costs."""
    return bitwise.left_shift(tf.range(tf.size(ids, tf.int64)), _HIGH) + tf.cast(ids, tf.int64)


def _at_positions(tokens: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    ids = tf.cast(bitwise.bitwise_and(tokens, _ID_BITS), tf.int32)
    return arrays.place(bitwise.right_shift(tokens, _HIGH), ids, like, -1)


def _leftmost_first(merges: tf.Tensor, symbols: tf.Tensor) -> tf.Tensor:
    """Keys by rank, and then by position."""
    return bitwise.bitwise_and(merges, -1 << _HIGH) + bitwise.right_shift(symbols, _HIGH)


def _without_overlaps(pairs: tf.Tensor) -> tf.Tensor:
    """Of neighbouring pairs, as in "aaaa", keeps the first, the third and so on."""
    return scans.parity(pairs, pairs & arrays.shift(pairs, 1))
