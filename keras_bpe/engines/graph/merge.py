"""The merge loop, on the symbols of many pieces at once."""

import numpy as np
import tensorflow as tf
from tensorflow import bitwise

from keras_bpe.engines.graph import arrays
from keras_bpe.spec.tables import Tables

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
        self.hash_table = arrays.hash_table(keys, np.append(merges, _NO_MERGE), _NO_MERGE)
        self._traced_once = arrays.Function(self._merge, tf.int32, tf.bool)

    def __call__(self, symbols: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
        """Merges the pieces that start at each `first`.

        Returns each token's id at the position of its first symbol, and -1 at the others.
        """
        return self._traced_once(symbols, first)

    def _merge(self, symbols: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
        pieces = arrays.group_numbers(first)
        count = tf.reduce_max(arrays.append(pieces, 0)) + 1

        # A symbol is one integer, its position and then its id, since each gather costs.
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

        at = tf.range(tf.size(symbols, tf.int64))
        active = bitwise.left_shift(at, _HIGH) + tf.cast(symbols, tf.int64)
        start = active, pieces, tf.zeros([0], tf.int64)
        *_, tokens = arrays.loop(lambda active, *_: arrays.any_in(active), merge_best_pairs, *start)
        ids = tf.cast(bitwise.bitwise_and(tokens, _ID_BITS), tf.int32)
        return arrays.place(bitwise.right_shift(tokens, _HIGH), ids, symbols, -1)

    def _order(self, merges: tf.Tensor, symbols: tf.Tensor) -> tf.Tensor:
        """Keys whose minimum is all occurrences of the best merge, or else just the leftmost."""
        if self._all_repeatable:
            return merges
        rank = bitwise.bitwise_and(merges, -1 << _HIGH)
        one_at_a_time = bitwise.bitwise_and(merges, _ONE_AT_A_TIME) > 0
        return tf.where(one_at_a_time, rank + bitwise.right_shift(symbols, _HIGH), rank)


def _without_overlaps(pairs: tf.Tensor) -> tf.Tensor:
    """Of neighbouring pairs, as in "aaaa", keeps the first, the third and so on."""
    return arrays.parity(pairs, pairs & arrays.shift(pairs, 1))
