"""Turns pieces into the symbols that merging starts from: bytes, or characters."""

from functools import partial
from typing import NamedTuple

import numpy as np
from keras import ops

from keras_bpe.engines.device import arrays, utf8
from keras_bpe.engines.device.arrays import Tensor
from keras_bpe.engines.device.lookups import PointTable
from keras_bpe.engines.device.text import NOTHING, Text
from keras_bpe.engines.device.trie import Trie
from keras_bpe.engines.device.whole_pieces import WholePieces
from keras_bpe.spec.affixes import CONTINUES, ENDS, PLACES
from keras_bpe.spec.characters import CODE_POINTS
from keras_bpe.spec.tables import Tables


class SymbolTables(NamedTuple):
    """The tables that `Symbols` reads. For those that are not described, see `Tables`.

    Attributes:
        other_pieces: The tokens that only `ignore_merges` gives, if `whole_pieces` lacks them.
    """

    whole_pieces: WholePieces
    other_pieces: Trie
    character_ids: PointTable
    byte_ids: Tensor
    joinable: Tensor
    placed_ids: Tensor


class Symbols:
    def __init__(self, tables: Tables) -> None:
        self._model = model = tables.spec.model
        data, row_splits = tables.token_bytes
        whole_pieces = WholePieces.of(tables)
        unreachable = tables.whole_piece_ids[~model.reachable[tables.whole_piece_ids]]
        whole = {
            data[row_splits[id] : row_splits[id + 1]]
            .tobytes()
            .decode("utf-8", "surrogateescape"): id
            for id in np.setdiff1d(unreachable, whole_pieces.held_ids())
        }
        character_ids = np.full(CODE_POINTS, NOTHING, np.int32)
        if not model.byte_level:
            points, ids = tables.characters
            character_ids[points] = ids
        joinable = np.packbits(tables.joinable, bitorder="little").astype(np.int32)
        placed = np.zeros(1, np.int32) if tables.placed_ids is None else tables.placed_ids.T.ravel()
        self.tables = SymbolTables(
            whole_pieces,
            Trie.of(whole),
            PointTable.of(character_ids),
            tables.byte_ids,
            joinable,
            placed,
        )
        self._longest_whole_piece = max(map(len, whole), default=0)
        self._shortest_whole_piece = min(map(len, whole), default=0)
        self._knows_all_bytes = tables.knows_all_bytes

    def __call__(
        self, tables: SymbolTables, text: Text, source: utf8.Decoded | None
    ) -> tuple[Tensor, Tensor]:
        """Returns the rows' ids, with `NOTHING` in gaps, and the mask of those that start a piece.

        A placeholder is a piece of one symbol, and so is one that is found whole. Pieces are cut
        further where no token could span. `source` is given if no character has moved or changed.
        """
        if self._longest_whole_piece:
            text = self._with_other_pieces(text, tables.other_pieces)
        if source and self._model.byte_level:
            text = _as_bytes(text, source)
            known, opening, closing = text.tokens, text.points, text.points
        else:
            text, copies = self._with_a_copy_for_each_byte(tables, text)
            known, opening = self._known(tables, text), utf8.byte_of(text.points, copies)
            last_byte = utf8.byte_of(text.points, utf8.sizes(text.points) - 1)
            closing = ops.where(known < 0, opening, last_byte)
        joined = _is_joinable(tables.joinable, arrays.shift(closing, 1) * 256 + opening)
        first, used = text.first | ~joined, text.used
        ids = ops.where(known < 0, arrays.look_up(tables.byte_ids, opening), known)
        if self._model.affixes.used:
            last = arrays.shift(first, -1, True)
            places = CONTINUES * arrays.integers(~first) + ENDS * arrays.integers(last)
            placed = arrays.look_up(tables.placed_ids, ids * PLACES + places)
            ids = ops.where(text.plain & (ids >= 0), placed, ids)
        ids = ops.where(used, ids, NOTHING)
        pieces = text.first if self._model.ignore_merges else first
        ids, gaps = arrays.only_if(
            ~pieces, partial(tables.whole_pieces.replace, ids, pieces), ids, ops.zeros_like(first)
        )
        first, used = first | gaps, used & ~gaps
        if self._knows_all_bytes:
            return ids, first
        without = partial(self._without_unknown, ids, first, used)
        return arrays.only_if(used & (ids < 0), without, ids, first)

    def _known(self, tables: SymbolTables, text: Text) -> Tensor:
        """The ids of the placeholders, and of the characters that are symbols."""
        if self._model.byte_level:
            return text.tokens
        return ops.where(text.plain, tables.character_ids.read(text.points), text.tokens)

    def _with_a_copy_for_each_byte(self, tables: SymbolTables, text: Text) -> tuple[Text, Tensor]:
        """That is, of each character that is spelled in bytes. Also tells which copy each is."""
        none = ops.zeros_like(text.points)
        if not (self._model.byte_level or self._model.byte_fallback):
            return text, none
        is_spelled = text.plain & (self._known(tables, text) < 0)
        added = ops.where(is_spelled, utf8.sizes(text.points) - 1, 0)

        def spell() -> tuple[Tensor, ...]:
            wider, copies = text.repeated(added, utf8.MOST_BYTES - 1, text.width)
            return wider.points, wider.first, wider.tokens, copies

        *rows, copies = arrays.only_if(added > 0, spell, text.points, text.first, text.tokens, none)
        return Text(*rows), copies

    def _with_other_pieces(self, text: Text, trie: Trie) -> Text:
        last, shortest = arrays.shift(text.first, -1, True), self._shortest_whole_piece
        # The span is rounded up to a power of two, which stays below `shortest`.
        is_long_enough = arrays.recent_maximum(arrays.integers(last), shortest // 2, -1) == 0
        candidates = text.first & (is_long_enough if shortest > 1 else text.plain)

        def look_up(text: Text) -> Text:
            ids, ends = trie.longest(text, candidates)
            whole = (ids >= 0) & arrays.take(last, ends - 1)
            gone = whole | arrays.spanned(whole, ends, self._longest_whole_piece)
            return text.with_placeholders(whole, ids, gone)

        return text.only_if(candidates, look_up)

    def _without_unknown(self, ids: Tensor, first: Tensor, used: Tensor) -> tuple[Tensor, Tensor]:
        if self._model.unknown_id is not None:
            unknown = used & (ids < 0)
            if self._model.fuse_unknown:
                unknown = unknown & (first | ~arrays.shift(unknown, 1))
            ids = ops.where(unknown, self._model.unknown_id, ids)
        # A symbol starts a piece if one has started since the symbol that is kept before it.
        kept = ids >= 0
        starts = arrays.spread(first, ~arrays.shift(kept, 1), 1)
        numbers, _ = arrays.repeat(2 * (ids + 1) + arrays.integers(~starts), kept, 1, ids.shape[1])
        return ops.right_shift(numbers, 1) - 1, ~arrays.has_bit(numbers, 0)


def _is_joinable(table: Tensor, pairs: Tensor) -> Tensor:
    """Each entry has the bits of eight pairs of bytes."""
    entries = arrays.look_up(table, ops.right_shift(ops.maximum(pairs, 0), 3))
    return arrays.has_bit(ops.right_shift(entries, arrays.bit_field(pairs, 0, 3)), 0)


def _as_bytes(text: Text, source: utf8.Decoded) -> Text:
    """The text with each byte for a point. That spares encoding the characters again."""
    # One number tells `first`, and whether this is a character (0), nothing (1) or which token.
    numbers = 2 * ops.where(text.plain, 0, text.tokens + 2) + arrays.integers(text.first)
    numbers = arrays.take(numbers, source.owners)
    is_kept = source.owners >= 0
    is_lead = is_kept & (source.owners != arrays.shift(source.owners, 1, NOTHING))
    plain = is_kept & (numbers < 2)
    tokens = ops.where(is_lead & ~plain, ops.right_shift(numbers, 1) - 2, NOTHING)
    first = ~plain | (is_lead & arrays.has_bit(numbers, 0))
    return Text(ops.where(plain, source.data, NOTHING), first, tokens)
