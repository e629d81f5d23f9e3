"""Encodes each distinct piece, and maps placeholders to their reserved ids."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_bpe.engines.graph.blocks import BlockMerger
from keras_bpe.engines.graph.cuts import SafeCuts
from keras_bpe.engines.graph.distinct import distinct_pieces
from keras_bpe.engines.graph.merge import Merger
from keras_bpe.engines.graph.resources import Function, Slices, hash_table
from keras_bpe.engines.graph.symbols import Symbols
from keras_bpe.engines.graph.text import Text
from keras_bpe.spec.stages import stages_of
from keras_bpe.spec.steps import Split
from keras_bpe.spec.tables import Tables
from keras_bpe.tensors import arrays
from keras_bpe.tensors.literals import literal

# Up to these sizes, what is not one token is merged straight away.
_FEW_BYTES, _SHORT_PART = 512, 32


class Encoded(NamedTuple):
    """The tokens of some pieces. `splits` has where each piece's start, and the last one's end."""

    splits: tf.Tensor
    ids: tf.Tensor


class PieceEncoder:
    """Most pieces are one token. The others are cut where no token could span, and most parts are
    one token again. Only the rest is merged. At both levels, equal pieces are encoded once.
    """

    def __init__(self, tables: Tables, symbols: Symbols) -> None:
        self._symbols, self._cuts = symbols, SafeCuts(tables)
        self._lacks_split = not any(isinstance(stage, Split) for stage in stages_of(tables.spec))
        self._merger = Merger(tables)
        self._merge_in_blocks = Function(BlockMerger(tables, self._merger).merge, tf.int32, tf.bool)
        self._added_ids = np.array([-1, *tables.spec.added_ids], np.int32)
        data, row_splits = tables.token_bytes
        ids = tables.whole_piece_ids
        entries = Slices(data.tobytes(), row_splits[ids], tables.token_bytes.lengths[ids], ids)
        self._whole_pieces = hash_table(entries, -1)
        self._reachable = None
        if tables.spec.model.ignore_merges:
            self._reachable = arrays.mask_table(np.append(False, tables.spec.model.reachable))
        self.hash_tables = [self._whole_pieces, self._merger.hash_table]

    def in_words(self, text: Text) -> Text:
        """The same ids from shorter pieces, for a model such as Gemma, which splits nothing."""
        if self._lacks_split and self._reachable is None:
            return text.cut(self._cuts.between_words(text) & ~text.reserved)
        return text

    def __call__(self, text: Text) -> Encoded:
        """A stand-in's id still has its mark: see `Symbols`."""
        examples, kinds = distinct_pieces(text, text.added_tokens)
        strings = text.segments(examples)
        reserved = arrays.take(self._added_ids, arrays.take(text.added_tokens, examples) + 1)
        whole = tf.where(reserved >= 0, reserved, self._whole_pieces.lookup(strings))
        return _by_piece(strings, whole, kinds, self._encode_missed)

    def _encode_missed(self, pieces: Text) -> Encoded:
        parts = pieces.cut(self._cuts.between_bytes(pieces))
        longest = tf.reduce_max(parts.ends - parts.starts, literal(0))
        is_little = (parts.size <= _FEW_BYTES) & (longest <= _SHORT_PART)
        empty = literal([], tf.int32)
        return arrays.either(
            is_little,
            # A branch gets its own copies, so that what a Text caches does not leak out of it.
            lambda: self._merged(replace(parts), self._merger.pair_by_pair),
            lambda: self._encode_parts(replace(pieces), replace(parts)),
            like=Encoded(empty, empty),
        )

    def _encode_parts(self, pieces: Text, parts: Text) -> Encoded:
        parts = parts.cut(self._cuts.between_characters(pieces))
        examples, kinds = distinct_pieces(parts, added_tokens=-tf.ones_like(parts.starts))
        strings = parts.segments(examples)
        whole = self._whole_pieces.lookup(strings)
        if self._reachable is not None:  # `ignore_merges` holds for pieces, not for their parts.
            whole = tf.where(arrays.look_up(self._reachable, whole + 1), whole, -1)
        merge = partial(self._merged, merge=self._merge_in_blocks)
        splits, ids = _by_piece(strings, whole, kinds, merge)
        return Encoded(arrays.take(splits, parts.row_splits), ids)

    def _merged(self, parts: Text, merge: Callable) -> Encoded:
        """The tokens of each row."""
        symbols, offsets, first = self._symbols(parts)
        tokens = merge(symbols, first)
        ids, offsets = arrays.keep(tokens >= 0, tokens, offsets)
        return Encoded(arrays.count_below(offsets, parts.row_bounds), ids)


def _by_piece(
    strings: tf.Tensor, whole: tf.Tensor, kinds: tf.Tensor, encode: Callable[[Text], Encoded]
) -> Encoded:
    """Gives each piece the tokens of its kind: its `whole` id, or what `encode` makes of it."""
    missed, count = arrays.positions(whole < 0), tf.size(whole)

    def with_missed() -> tuple[tf.Tensor, Encoded]:
        # They become further rows, after one row for each kind.
        splits, ids = encode(Text.from_strings(arrays.take(strings, missed)))
        own_rows = arrays.numbers(count)
        rows = arrays.overwrite(own_rows, missed, count + arrays.numbers(tf.size(missed)))
        table = Encoded(arrays.joined(own_rows, count + splits), arrays.joined(whole, ids))
        return arrays.take(rows, kinds), table

    all_whole = Encoded(arrays.numbers(count + 1), whole)
    rows, table = arrays.if_any(missed, with_missed, (kinds, all_whole))
    return Encoded(*arrays.take_rows(table.splits, table.ids, rows))
