"""Turns pieces into the symbols that merging starts from: bytes, or characters."""

from typing import NamedTuple

import numpy as np
from keras import ops

from keras_bpe.engines.device import arrays, utf8
from keras_bpe.engines.device.arrays import Tensor
from keras_bpe.engines.device.lookups import PointTable
from keras_bpe.engines.device.text import NOTHING, Text
from keras_bpe.engines.device.trie import Trie
from keras_bpe.spec.affixes import CONTINUES, ENDS, PLACES
from keras_bpe.spec.characters import CODE_POINTS
from keras_bpe.spec.tables import Tables


class SymbolTables(NamedTuple):
    """`whole_pieces` has the tokens that only `ignore_merges` gives. For the rest, see `Tables`."""

    whole_pieces: Trie
    character_ids: PointTable
    byte_ids: Tensor
    joinable: Tensor
    placed_ids: Tensor


class Symbols:
    def __init__(self, tables: Tables) -> None:
        self._model = model = tables.spec.model
        data, row_splits = tables.token_bytes
        whole = {
            data[row_splits[id] : row_splits[id + 1]]
            .tobytes()
            .decode("utf-8", "surrogateescape"): id
            for id in tables.whole_piece_ids[~model.reachable[tables.whole_piece_ids]]
        }
        character_ids = np.full(CODE_POINTS, NOTHING, np.int32)
        if not model.byte_level:
            points, ids = tables.characters
            character_ids[points] = ids
        joinable = tables.joinable.ravel().astype(np.int32)
        placed = np.zeros(1, np.int32) if tables.placed_ids is None else tables.placed_ids.T.ravel()
        self.tables = SymbolTables(
            Trie.of(whole), PointTable.of(character_ids), tables.byte_ids, joinable, placed
        )
        self._longest_whole_piece = max(map(len, whole), default=0)
        self._knows_all_bytes = tables.knows_all_bytes

    def __call__(self, tables: SymbolTables, text: Text) -> tuple[Tensor, Tensor]:
        """Returns each row's ids, then `NOTHING`, and the mask of those that start a piece.

        A placeholder is a piece of one symbol. Pieces are cut further where no token could span.
        """
        if self._longest_whole_piece:
            text = _with_whole_pieces(text, tables.whole_pieces, self._longest_whole_piece)
        known = text.tokens
        if not self._model.byte_level:
            known = ops.where(text.plain, tables.character_ids.read(text.points), known)
        counts = arrays.integers(text.used)
        if self._model.byte_level or self._model.byte_fallback:
            counts = ops.where(text.plain & (known < 0), utf8.sizes(text.points), counts)

        sources, copies, used = arrays.repeat(counts, utf8.MOST_BYTES, text.width)
        points, known = arrays.take(text.points, sources), arrays.take(known, sources)
        opening = utf8.byte_of(points, copies)
        closing = ops.where(known < 0, opening, utf8.byte_of(points, utf8.sizes(points) - 1))
        joined = arrays.look_up(tables.joinable, arrays.shift(closing, 1) * 256 + opening) > 0
        first = (arrays.take(text.first, sources) & (copies == 0)) | ~joined | ~used
        ids = ops.where(known < 0, arrays.look_up(tables.byte_ids, opening), known)
        if self._model.affixes.used:
            last = arrays.shift(first, -1, True)
            places = CONTINUES * arrays.integers(~first) + ENDS * arrays.integers(last)
            placed = arrays.look_up(tables.placed_ids, ids * PLACES + places)
            ids = ops.where((points >= 0) & (ids >= 0), placed, ids)
        ids = ops.where(used, ids, NOTHING)
        return (ids, first) if self._knows_all_bytes else self._without_unknown(ids, first, used)

    def _without_unknown(self, ids: Tensor, first: Tensor, used: Tensor) -> tuple[Tensor, Tensor]:
        if self._model.unknown_id is not None:
            unknown = used & (ids < 0)
            if self._model.fuse_unknown:
                unknown = unknown & (first | ~arrays.shift(unknown, 1))
            ids = ops.where(unknown, self._model.unknown_id, ids)
        sources, _, used = arrays.repeat(ids >= 0, 1, ids.shape[1])
        pieces = arrays.take(arrays.running_total(first), sources)
        first = (pieces != arrays.shift(pieces, 1)) | ~used
        return ops.where(used, arrays.take(ids, sources), NOTHING), first


def _with_whole_pieces(text: Text, trie: Trie, longest: int) -> Text:
    ids, ends = trie.longest(text, text.first)
    whole = (ids >= 0) & arrays.take(arrays.shift(text.first, -1, True), ends - 1)
    return text.with_placeholders(whole, ids, whole | arrays.spanned(whole, ends, longest))
