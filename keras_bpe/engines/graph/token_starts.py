"""Works out from the ids alone where each token starts, so that merging need not keep track.

A token starts as many symbols into its piece as the tokens before it cover. Where é has no token:

    piece    café
    symbols  c a f <0xC3> <0xA9>     at the bytes 0, 1, 2, 3 and 4
    tokens   ca  f <0xC3> <0xA9>     which cover 2, 1, 1 and 1

A text that spells `<0xC3>` may merge into that same token, which then covers six. The mark on a
stand-in's id tells the two apart: see `Symbols`.
"""

from functools import cached_property

import numpy as np
import tensorflow as tf

from keras_bpe.engines.graph.symbols import Symbols
from keras_bpe.engines.graph.text import Text
from keras_bpe.spec.tables import Tables
from keras_bpe.tensors import arrays


class TokenStarts:
    def __init__(self, tables: Tables, symbols: Symbols) -> None:
        self._model, self._symbols = tables.spec.model, symbols
        self._bytes_are_symbols = self._model.byte_level and tables.knows_all_bytes

    def __call__(
        self, text: Text, marked_ids: tf.Tensor, splits: tf.Tensor, pieces: tf.Tensor
    ) -> tf.Tensor:
        """Each token's first byte in `text`. `splits` groups the tokens by their `pieces`."""
        places = tf.minimum(marked_ids, self._sizes.shape[0] - 1)
        sizes = tf.cast(arrays.take(self._sizes, places), tf.int32)
        totals = arrays.row_splits_of(sizes)
        within = arrays.before(totals, -1) - arrays.take(arrays.take(totals, splits), pieces)
        piece_starts = arrays.take(text.starts, pieces)
        if self._bytes_are_symbols:
            return piece_starts + within
        _, offsets, _ = self._symbols(text)
        symbols = arrays.take(arrays.count_below(offsets, text.starts), pieces) + within
        starts = arrays.take(arrays.append(offsets, text.size), symbols)
        # A token that no merge made is all of its piece, even of characters that give no symbol.
        is_unmerged = tf.equal(sizes, 0) | (arrays.take(text.added_tokens, pieces) >= 0)
        return tf.where(is_unmerged, piece_starts, starts)

    @cached_property
    def _sizes(self) -> tf.Tensor:
        """How many symbols merge into each token, or 0 if none do. The last is a stand-in's."""
        sizes = self._model.spellings.lengths
        if self._model.ignore_merges:
            sizes = sizes * self._model.reachable
        return arrays.constant(np.append(sizes, 1).astype(np.min_scalar_type(sizes.max(initial=1))))
