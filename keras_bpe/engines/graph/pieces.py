"""Stages 3 and 4: encodes each distinct piece, and maps placeholders to their reserved ids."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_bpe.engines.graph import arrays
from keras_bpe.engines.graph.distinct import distinct_pieces
from keras_bpe.engines.graph.symbols import Symbols
from keras_bpe.engines.graph.text import Text
from keras_bpe.engines.graph.windows import WindowedMerger
from keras_bpe.spec.tables import Tables


class Encoded(NamedTuple):
    """The tokens of a Text.

    Attributes:
        text: The Text, perhaps cut further.
        ids: The ids of each of its pieces.
        offsets: Where each token starts within its piece, in bytes.
    """

    text: Text
    ids: tf.RaggedTensor
    offsets: tf.RaggedTensor


class PieceEncoder:
    def __init__(self, tables: Tables) -> None:
        model = tables.spec.model
        self._symbols = Symbols(tables)
        self._merge = WindowedMerger(tables)
        self._added_ids = np.array([-1, *tables.spec.added_ids], np.int32)
        # Without a split pattern pieces are whole sentences, which hardly ever repeat.
        self._cuts_early = not (model.byte_level or model.ignore_merges)
        data, offsets = tables.token_bytes
        ids = tables.whole_piece_ids
        keys = tf.strings.substr(data.tobytes(), offsets[ids], offsets[ids + 1] - offsets[ids])
        self._whole_pieces = arrays.hash_table(keys, ids, -1)
        self.tables = [self._whole_pieces, self._merge.table]

    def __call__(self, text: Text) -> Encoded:
        if self._cuts_early:
            text = text.cut(self._symbols.safe_cuts(text))
        examples, kinds = distinct_pieces(text)
        strings = text.slices(arrays.take(text.starts, examples), arrays.take(text.ends, examples))
        reserved = arrays.take(self._added_ids, arrays.take(text.added_tokens, examples) + 1)
        whole = tf.where(reserved >= 0, reserved, self._whole_pieces.lookup(strings))

        # The merged pieces become further rows, after one row for each kind.
        missed = arrays.positions(whole < 0)
        ids, offsets, ends = tf.cond(
            arrays.any_in(missed),
            lambda: self._merge_pieces(arrays.take(strings, missed)),
            lambda: (missed, missed, missed),
        )
        count = tf.size(whole)
        splits = tf.concat([tf.range(count + 1), count + ends], 0)
        row_of_kind = arrays.overwrite(tf.range(count), missed, count + tf.range(tf.size(missed)))
        rows = arrays.take(row_of_kind, kinds)

        def by_piece(*values: tf.Tensor) -> tf.RaggedTensor:
            table = tf.RaggedTensor.from_row_splits(tf.concat(values, 0), splits, validate=False)
            return tf.gather(table, rows)

        return Encoded(text, by_piece(whole, ids), by_piece(tf.zeros_like(whole), offsets))

    def _merge_pieces(self, strings: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Returns the tokens' ids, their offsets in their piece, and where each piece's tokens end."""
        text = Text.from_strings(strings)
        first = text.first if self._cuts_early else text.first | self._symbols.safe_cuts(text)
        symbols, offsets, first = self._symbols(text, first)
        tokens = self._merge(symbols, first)
        ids, offsets = arrays.keep(tokens >= 0, tokens, offsets)
        pieces = arrays.count_up_to(text.starts, offsets) - 1
        within = offsets - arrays.take(text.starts, pieces)
        return ids, within, arrays.count_below(offsets, text.ends)
