"""The merge loop, on the symbols of many pieces at once."""

import numpy as np
import tensorflow as tf
from tensorflow import bitwise

from keras_bpe.engines.graph.resources import Function, hash_table
from keras_bpe.spec.tables import Tables
from keras_bpe.tensors import arrays
from keras_bpe.tensors.literals import literal

# A merge is one integer: its rank, then a bit for "one at a time", then the token that it gives.
_HIGH = 32
_ONE_AT_A_TIME = 1 << 31
_NO_MERGE = 1 << 62
# A symbol is one too, since each gather costs: its position, a bit for "starts a piece", its id.
_FIRST = 1 << 30
_ID_BITS = _FIRST - 1


class Merger:
    def __init__(self, tables: Tables) -> None:
        left, right, result, rank = (column.astype(np.int64) for column in tables.spec.model.merges)
        self._all_repeatable = tables.repeatable.all()
        merges = rank << _HIGH | ~tables.repeatable * _ONE_AT_A_TIME | result
        keys = np.append(left << _HIGH | right, -1)  # A table cannot be empty.
        entries = tf.lookup.KeyValueTensorInitializer(keys, np.append(merges, _NO_MERGE))
        self.hash_table = hash_table(entries, _NO_MERGE)
        self._traced_once = Function(self._merge, tf.int32, tf.bool)

    def __call__(self, symbols: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
        """Merges the pieces that start at each `first`.

        Returns each token's id at the position of its first symbol, and -1 at the others.
        """
        return self._traced_once(symbols, first)

    def pair_by_pair(self, symbols: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
        """The same in half of the ops for each round, which is what a short request waits for.

        A round merges only one pair of each piece, and finished pieces stay in the loop.
        """

        def merge_best_pair(
            active: tf.Tensor, pieces: tf.Tensor, ids: tf.Tensor, merges: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            order = _leftmost_first(merges, active)
            chosen = tf.equal(order, _least(order, pieces, count)) & (merges < _NO_MERGE)
            active = _merged(active, ids, merges, chosen)
            active, pieces = arrays.keep(~arrays.shift(chosen, 1), active, pieces)
            return active, pieces, *self._merges(active)

        active, pieces, count = _start(symbols, first)
        start = active, pieces, *self._merges(active)
        tokens, *_ = arrays.loop(
            lambda *state: arrays.any_set(state[-1] < _NO_MERGE), merge_best_pair, *start
        )
        return _at_positions(tokens, symbols)

    def _merge(self, symbols: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
        def merge_best_pairs(
            active: tf.Tensor, pieces: tf.Tensor, finished: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            ids, merges = self._merges(active)
            order = self._order(merges, active)
            best = _least(order, pieces, count)
            unfinished = best < _NO_MERGE
            chosen = _without_overlaps(tf.equal(order, best) & unfinished)
            active = _merged(active, ids, merges, chosen)
            finished = arrays.joined(finished, *arrays.keep(~unfinished, active))
            return *arrays.keep(unfinished & ~arrays.shift(chosen, 1), active, pieces), finished

        active, pieces, count = _start(symbols, first)
        start = active, pieces, tf.zeros([0], tf.int64)
        *_, tokens = arrays.loop(
            lambda active, *_: arrays.is_not_empty(active), merge_best_pairs, *start
        )
        return _at_positions(tokens, symbols)

    def _merges(self, symbols: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each symbol's id, and its merge with the next. No key has the bit `_FIRST`."""
        ids = bitwise.bitwise_and(symbols, _ID_BITS)
        following = arrays.after(arrays.append(symbols, _FIRST), 1)
        following = bitwise.bitwise_and(following, _FIRST | _ID_BITS)
        return ids, self.hash_table.lookup(bitwise.left_shift(ids, _HIGH) + following)

    def _order(self, merges: tf.Tensor, symbols: tf.Tensor) -> tf.Tensor:
        """Keys whose minimum is all occurrences of the best merge, or else just the leftmost."""
        if self._all_repeatable:
            return merges
        one_at_a_time = bitwise.bitwise_and(merges, _ONE_AT_A_TIME) > 0
        return tf.where(one_at_a_time, _leftmost_first(merges, symbols), merges)


def _start(ids: tf.Tensor, first: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """The symbols, the number of each one's piece, and the count of pieces."""
    marks = tf.cast(first, tf.int32)
    positions = bitwise.left_shift(tf.cast(arrays.numbers(tf.size(ids)), tf.int64), _HIGH)
    symbols = positions + tf.cast(marks * _FIRST + ids, tf.int64)
    return symbols, arrays.running_total(marks) - 1, tf.reduce_sum(marks, literal(0))


def _least(order: tf.Tensor, pieces: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """For each symbol, the least in its piece."""
    return arrays.take(tf.math.unsorted_segment_min(order, pieces, count), pieces)


def _merged(symbols: tf.Tensor, ids: tf.Tensor, merges: tf.Tensor, chosen: tf.Tensor) -> tf.Tensor:
    return tf.where(chosen, symbols - ids + bitwise.bitwise_and(merges, _ID_BITS), symbols)


def _at_positions(tokens: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    ids = tf.cast(bitwise.bitwise_and(tokens, _ID_BITS), tf.int32)
    return arrays.place(bitwise.right_shift(tokens, _HIGH), ids, like, -1)


def _leftmost_first(merges: tf.Tensor, symbols: tf.Tensor) -> tf.Tensor:
    """Keys by rank, and then by position."""
    return bitwise.bitwise_and(merges, -1 << _HIGH) + bitwise.right_shift(symbols, _HIGH)


def _without_overlaps(pairs: tf.Tensor) -> tf.Tensor:
    """Of neighbouring pairs, as in "aaaa", keeps the first, the third and so on.

    places     2 3 4 7 8
    runs       2 2 2 4 4     each place less its number
    firsts     0 0 0 3 3     the number of the run's first
    """
    places = tf.reshape(tf.where(pairs), [-1])
    numbers = tf.range(tf.size(places, tf.int64))
    runs = tf.expand_dims(places - numbers, 0)
    firsts = tf.raw_ops.LowerBound(sorted_inputs=runs, values=runs, out_type=tf.int64)
    is_even = tf.equal(bitwise.bitwise_and(numbers - tf.reshape(firsts, [-1]), 1), 0)
    return arrays.place(places, is_even, pairs, False)
