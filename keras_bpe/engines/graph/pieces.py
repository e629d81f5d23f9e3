"""Encodes each distinct piece, and maps placeholders to their reserved ids."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_bpe.engines.graph.blocks import BlockMerger
from keras_bpe.engines.graph.distinct import distinct_pieces
from keras_bpe.engines.graph.merge import Merger
from keras_bpe.engines.graph.resources import Function, Slices, hash_table
from keras_bpe.engines.graph.symbols import Symbols
from keras_bpe.engines.graph.text import Text
from keras_bpe.spec.tables import Tables
from keras_bpe.tensors import arrays
from keras_bpe.tensors.literals import literal

# Up to these sizes, what is not one token is merged straight away.
_FEW_BYTES, _SHORT_PART = 512, 32


class Encoded(NamedTuple):
    """The tokens of some pieces.

    Attributes:
        splits: Where each piece's tokens start, and the last one's end.
        columns: The ids and, if asked for, where each token starts within its piece.
    """

    splits: tf.Tensor
    columns: tuple[tf.Tensor, ...]


class PieceEncoder:
    """Most pieces are one token. The others are cut where no token could span, and most parts are
    one token again. Only the rest is merged. At both levels, equal pieces are encoded once.
    """

    def __init__(self, tables: Tables) -> None:
        self._symbols = Symbols(tables)
        self._merger = Merger(tables)
        self._merge_in_blocks = Function(BlockMerger(tables, self._merger).merge, tf.int32, tf.bool)
        self._added_ids = np.array([-1, *tables.spec.added_ids], np.int32)
        data, row_splits = tables.token_bytes
        ids = tables.whole_piece_ids
        entries = Slices(data.tobytes(), row_splits[ids], tables.token_bytes.lengths[ids], ids)
        self._whole_pieces = hash_table(entries, -1)
        self._reachable = None
        if tables.spec.model.ignore_merges:
            self._reachable = arrays.constant(np.append(False, tables.spec.model.reachable))
        self.hash_tables = [self._whole_pieces, self._merger.hash_table]

    def __call__(self, text: Text, with_spans: bool = False) -> Encoded:
        examples, kinds = distinct_pieces(text, text.added_tokens)
        strings = text.segments(examples)
        reserved = arrays.take(self._added_ids, arrays.take(text.added_tokens, examples) + 1)
        whole = tf.where(reserved >= 0, reserved, self._whole_pieces.lookup(strings))
        return _by_piece(strings, whole, kinds, self._encode_missed, with_spans)

    def _encode_missed(self, pieces: Text, with_spans: bool) -> Encoded:
        parts = pieces.cut(self._symbols.safe_cuts(pieces))
        longest = tf.reduce_max(parts.ends - parts.starts, literal(0))

        # A branch gets its own copies, so that what a Text caches does not leak out of it.
        def few() -> Encoded:
            merge = self._merger.pair_by_pair
            return self._merged(replace(pieces), replace(parts), merge, with_spans)

        def many() -> Encoded:
            return self._encode_parts(replace(pieces), replace(parts), with_spans)

        is_little = (parts.size <= _FEW_BYTES) & (longest <= _SHORT_PART)
        empty = literal([], tf.int32)
        columns = (empty, empty) if with_spans else (empty,)
        return arrays.either(is_little, few, many, like=Encoded(empty, columns))

    def _encode_parts(self, pieces: Text, parts: Text, with_spans: bool) -> Encoded:
        examples, kinds = distinct_pieces(parts, added_tokens=-tf.ones_like(parts.starts))
        strings = parts.segments(examples)
        whole = self._whole_pieces.lookup(strings)
        if self._reachable is not None:  # `ignore_merges` holds for pieces, not for their parts.
            whole = tf.where(arrays.take(self._reachable, whole + 1), whole, -1)
        splits, (ids, *within) = _by_piece(strings, whole, kinds, self._merge_parts, with_spans)
        columns = (ids, *(_within(pieces, _in_text(parts, splits, column)) for column in within))
        return Encoded(arrays.take(splits, parts.row_splits), columns)

    def _merge_parts(self, parts: Text, with_spans: bool) -> Encoded:
        return self._merged(parts, parts, self._merge_in_blocks, with_spans)

    def _merged(self, pieces: Text, parts: Text, merge: Callable, with_spans: bool) -> Encoded:
        symbols, offsets, first = self._symbols(parts)
        tokens = merge(symbols, first)
        ids, offsets = arrays.keep(tokens >= 0, tokens, offsets)
        columns = (ids, _within(pieces, offsets)) if with_spans else (ids,)
        return Encoded(arrays.count_below(offsets, pieces.row_bounds), columns)


def _in_text(text: Text, splits: tf.Tensor, within: tf.Tensor) -> tf.Tensor:
    """Turns tokens' offsets within the segments of `text` into offsets in all of it."""
    return arrays.take(text.starts, arrays.row_numbers(splits)) + within


def _within(text: Text, offsets: tf.Tensor) -> tf.Tensor:
    return offsets - arrays.take(text.starts, arrays.count_up_to(text.starts, offsets) - 1)


def _by_piece(
    strings: tf.Tensor,
    whole: tf.Tensor,
    kinds: tf.Tensor,
    encode: Callable[[Text, bool], Encoded],
    with_spans: bool,
) -> Encoded:
    """Gives each piece the tokens of its kind: its `whole` id, or what `encode` makes of it."""
    known = (whole, tf.zeros_like(whole)) if with_spans else (whole,)
    missed = arrays.positions(whole < 0)

    def with_missed() -> tuple[tf.Tensor, Encoded]:
        # They become further rows, after one row for each kind.
        splits, columns = encode(Text.from_strings(arrays.take(strings, missed)), with_spans)
        own_rows = arrays.numbers(count)
        rows = arrays.overwrite(own_rows, missed, count + arrays.numbers(tf.size(missed)))
        joined = tuple(map(arrays.joined, known, columns))
        return arrays.take(rows, kinds), Encoded(arrays.joined(own_rows, count + splits), joined)

    count = tf.size(whole)
    all_whole = Encoded(arrays.numbers(count + 1), known)
    rows, table = arrays.if_any(missed, with_missed, (kinds, all_whole))
    splits, columns = zip(
        *(arrays.take_rows(table.splits, it, rows) for it in table.columns), strict=True
    )
    return Encoded(splits[0], columns)
