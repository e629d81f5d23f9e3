"""The merge loop, on the symbols of many pieces at once."""

import numpy as np
import tensorflow as tf
from tensorflow import bitwise

from keras_bpe.engines.graph import arrays
from keras_bpe.spec.tables import Tables

# A merge is one integer: its rank, then a bit for "one at a time", then the token that it gives.
_RANK_SHIFT = 32
_ONE_AT_A_TIME = 1 << 31
_NO_MERGE = 1 << 62


class Merger:
    def __init__(self, tables: Tables) -> None:
        left, right, result, rank = (column.astype(np.int64) for column in tables.spec.model.merges)
        self._size = len(tables.spec.model.tokens)
        self._all_repeatable = tables.repeatable.all()
        merges = rank << _RANK_SHIFT | ~tables.repeatable * _ONE_AT_A_TIME | result
        keys = np.append(left * self._size + right, -1)  # A table cannot be empty.
        self.table = arrays.hash_table(keys, np.append(merges, _NO_MERGE), _NO_MERGE)
        self._traced_once = arrays.function(self._merge, tf.int32, tf.bool)

    def __call__(self, symbols: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
        """Merges the pieces that start at each `first`.

        Returns each token's id at the position of its first symbol, and -1 at the others.
        """
        return self._traced_once(symbols, first)

    def _merge(self, symbols: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
        pieces = arrays.group_numbers(first)
        count = tf.reduce_max(arrays.append(pieces, 0)) + 1

        def merge_best_pairs(
            ids: tf.Tensor, at: tf.Tensor, pieces: tf.Tensor, log_at: tf.Tensor, log: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            merges = self.table.lookup(ids * self._size + arrays.shift(ids, -1))
            is_last = arrays.shift(arrays.changes(pieces), -1)
            merges = tf.where(is_last, np.int64(_NO_MERGE), merges)
            order = self._order(merges, at)
            best = arrays.take(tf.math.unsorted_segment_min(order, pieces, count), pieces)
            unfinished = best < _NO_MERGE
            chosen = _without_overlaps(tf.equal(order, best) & unfinished)
            ids = tf.where(chosen, bitwise.bitwise_and(merges, _ONE_AT_A_TIME - 1), ids)
            absorbed = arrays.shift(chosen, 1)
            changed_at, changed = arrays.keep(
                chosen | absorbed, at, tf.where(absorbed, np.int64(-1), ids)
            )
            log_at, log = tf.concat([log_at, changed_at], 0), tf.concat([log, changed], 0)
            return *arrays.keep(unfinished & ~absorbed, ids, at, pieces), log_at, log

        # Changes go to a log, so that a round costs only as much as its unfinished pieces.
        everywhere = tf.range(tf.size(symbols))
        empty_log = tf.zeros([0], tf.int32), tf.zeros([0], tf.int64)
        start = tf.cast(symbols, tf.int64), everywhere, pieces, *empty_log
        *_, log_at, log = arrays.loop(lambda ids, *_: arrays.any_in(ids), merge_best_pairs, *start)
        return tf.dynamic_stitch([everywhere, log_at], [symbols, tf.cast(log, tf.int32)])

    def _order(self, merges: tf.Tensor, at: tf.Tensor) -> tf.Tensor:
        """Keys whose minimum is all occurrences of the best merge, or else just the leftmost."""
        if self._all_repeatable:
            return merges
        rank = bitwise.bitwise_and(merges, -1 << _RANK_SHIFT)
        one_at_a_time = bitwise.bitwise_and(merges, _ONE_AT_A_TIME) > 0
        return tf.where(one_at_a_time, rank + tf.cast(at, tf.int64), rank)


def _without_overlaps(pairs: tf.Tensor) -> tf.Tensor:
    """Of neighbouring pairs, as in "aaaa", keeps the first, the third and so on."""
    return arrays.scan(pairs, pairs & arrays.shift(pairs, 1), tf.not_equal, 1)
