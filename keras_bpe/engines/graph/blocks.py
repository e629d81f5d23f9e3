"""Merges long pieces in blocks, so that their cost grows with their length and no faster.

A sequence of tokens is the right one exactly when each adjacent pair encodes to itself. Within a
block that holds already. So only the *joints* are checked, and the text around a bad one is merged
again. Where the blocks lie affects speed, never ids.

A *tile* is the token that a long run of one symbol repeats. A hundred spaces in Gemma are three
tiles of 31, and a rest. Blocks of 64 would cut through a tile and make every joint bad, so there
they are 62 wide.
"""

import numpy as np
import tensorflow as tf

from keras_bpe.engines.graph.merge import Merger
from keras_bpe.spec.tables import Tables
from keras_bpe.tensors import arrays

_BLOCK = 64
_LONGEST_WHOLE_PIECE = 2 * _BLOCK


class BlockMerger:
    def __init__(self, tables: Tables, merger: Merger) -> None:
        self._merge = merger
        tiled_blocks = np.zeros(len(tables.spec.model.tokens) + 1, np.int32)
        for symbol, tile in tables.run_tiles.items():
            tiled_blocks[symbol] = max(1, _BLOCK // tile) * tile
        self._tiled_blocks = arrays.constant(tiled_blocks)

    def merge(self, symbols: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
        """As `Merger.__call__`."""
        starts = arrays.positions(first)
        ends = arrays.ends_of(starts, tf.size(symbols))
        long = arrays.keep(ends - starts > _LONGEST_WHOLE_PIECE, starts, ends)
        joints = arrays.if_any(long[0], lambda: self._joints(symbols, first, *long), long[0])
        tokens = self._merge(symbols, first | arrays.mark(joints, first))

        def mend(tokens: tf.Tensor, joints: tf.Tensor, reach: tf.Tensor) -> tuple[tf.Tensor, ...]:
            return *self._mend(symbols, first, tokens, joints, reach), reach * 2

        def mend_all() -> tf.Tensor:
            return arrays.loop(
                lambda _, joints, __: arrays.is_not_empty(joints), mend, tokens, joints, 1
            )[0]

        return arrays.if_any(joints, mend_all, tokens)

    def _joints(
        self, symbols: tf.Tensor, first: tf.Tensor, starts: tf.Tensor, ends: tf.Tensor
    ) -> tf.Tensor:
        """Lays blocks over the long pieces, starting afresh at each long run of one symbol."""
        at = arrays.ranges(starts, ends).values
        symbols, first = arrays.take(symbols, at), arrays.take(first, at)
        runs = arrays.positions(arrays.changes(symbols) | first)
        (long_runs,) = arrays.keep(arrays.ends_of(runs, tf.size(at)) - runs > _BLOCK, runs)
        starts = arrays.positions(first | arrays.mark(long_runs, at))
        block = self._tiled_block(arrays.take(symbols, starts))
        block = tf.where(block > 0, block, _BLOCK)
        cuts = arrays.ranges(starts, arrays.ends_of(starts, tf.size(at)), block).values
        return arrays.keep(arrays.mark(cuts, at) & ~first, at)[0]

    def _mend(
        self,
        symbols: tf.Tensor,
        first: tf.Tensor,
        tokens: tf.Tensor,
        joints: tf.Tensor,
        reach: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Merges the `reach` tokens on each side of a bad joint again. Also gives new joints."""
        edges = arrays.positions(arrays.append(tokens >= 0, True))
        count = tf.size(edges) - 1
        after = arrays.count_below(edges, joints)
        left, right = arrays.take(edges, after - 1), arrays.take(edges, after + 1)
        pairs, again = self._merge_spans(symbols, first, left, right)
        (bad,) = arrays.keep(
            arrays.take(again, arrays.before(pairs.row_splits, -1) + joints - left) < 0, after
        )

        # A change at the start of a repeated token moves all its repeats, so they go together.
        token_starts = arrays.before(edges, -1)
        ids, leading = (arrays.take(vector, token_starts) for vector in (tokens, symbols))
        tiled = self._tiled_block(leading) > 0
        stops = arrays.append(arrays.positions(arrays.changes(ids) | tiled), count)
        stop = arrays.count_below(stops, tf.minimum(bad + reach, count))
        starts = arrays.take(edges, tf.maximum(bad - reach, 0))
        starts, ends = _unite(starts, arrays.take(edges, arrays.take(stops, stop)))

        spans, again = self._merge_spans(symbols, first, starts, ends)
        joints = tf.reshape(tf.stack([starts, ends], 1), [-1])
        (joints,) = arrays.keep(~arrays.take(arrays.append(first, True), joints), joints)
        return arrays.overwrite(tokens, spans.values, again), joints

    def _tiled_block(self, symbols: tf.Tensor) -> tf.Tensor:
        """The width of a block in a run of each symbol, or 0. A stand-in lies beyond the table."""
        return arrays.take(self._tiled_blocks, tf.minimum(symbols, self._tiled_blocks.shape[0] - 1))

    def _merge_spans(
        self, symbols: tf.Tensor, first: tf.Tensor, starts: tf.Tensor, ends: tf.Tensor
    ) -> tuple[tf.RaggedTensor, tf.Tensor]:
        spans = arrays.ranges(starts, ends)
        openings = arrays.mark(arrays.before(spans.row_splits, -1), spans.values)
        first = arrays.take(first, spans.values) | openings
        return spans, self._merge(arrays.take(symbols, spans.values), first)


def _unite(starts: tf.Tensor, ends: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Joins those of ascending spans that touch."""
    opens = starts > arrays.before(arrays.joined([-1], ends), -1)
    return arrays.keep(opens, starts)[0], arrays.keep(
        ~arrays.shift(~opens, 1, backward=True), ends
    )[0]
