"""Merges whole runs of a symbol by table, where they would take one round for each symbol.

In Llama 2 and Gemma, two spaces merge into a token that has better merges than its own, so a run
is worked off from the left. If those merges stay within the run, its length decides the outcome.
A long run is a short one after copies of a *tile*: a token that encodes to itself when doubled.
"""

from typing import NamedTuple

import numpy as np
from keras import ops

from keras_bpe.engines.device import arrays
from keras_bpe.engines.device.arrays import Tensor
from keras_bpe.engines.device.text import NOTHING
from keras_bpe.spec.model import Model
from keras_bpe.spec.plain import merge_lookup, merge_symbols
from keras_bpe.spec.tables import Tables

_MOST_SYMBOLS = 8
_LONGEST_TILE = 40
_SHORT = 3 * _LONGEST_TILE


class RunTable(NamedTuple):
    """What the runs of some symbols are once no pair in them is as good as the symbol doubled.

    Attributes:
        symbols: Their ids, by the rank of that pair. A last entry is no symbol.
        tiles: The size of each one's tile.
        ids: By symbol, length of a short run and offset, the token that starts there, if any.
        sizes: Likewise, that token's size.
    """

    symbols: Tensor
    tiles: Tensor
    ids: Tensor
    sizes: Tensor

    @classmethod
    def of(cls, tables: Tables) -> "RunTable":
        model = tables.spec.model
        left, right, _, rank = model.merges.select(~tables.repeatable)
        lengths = model.spellings.lengths
        doubled = np.flatnonzero((left == right) & (lengths[left] == 1))[:_MOST_SYMBOLS]
        if model.affixes.used:  # The ends of a run would be other symbols.
            doubled = doubled[:0]
        found = {
            left[at]: runs for at in doubled if (runs := _short_runs(model, left[at], rank[at]))
        }
        ids = np.full((len(found) + 1, _SHORT, _SHORT), NOTHING, np.int32)
        for by_length, runs in zip(ids, found.values(), strict=False):
            for by_offset, tokens in zip(by_length, runs, strict=True):
                by_offset[np.cumsum(lengths[tokens]) - lengths[tokens]] = tokens
        tiles = [lengths[runs[-1][0]] for runs in found.values()]
        columns = [*found, NOTHING - 1], [*tiles, 1], ids, lengths[ids]
        return cls(*(np.ravel(column).astype(np.int32) for column in columns))

    def merge(
        self, index: Tensor, ids: Tensor, sizes: Tensor, first: Tensor, longest: int
    ) -> tuple[Tensor, ...]:
        """Merges the runs of one symbol, in pieces that have no better pair left."""
        inside, tile = ids == arrays.look_up(self.symbols, index), arrays.look_up(self.tiles, index)
        linked = inside & arrays.shift(inside, 1) & ~first
        starts = arrays.chain_starts(linked, 1, longest)
        length = arrays.chain_starts(arrays.shift(linked, -1), -1, longest) + 1 - starts
        offset = arrays.positions(ids) - starts
        tiled = ops.maximum(length - _SHORT + tile, 0) // tile * tile
        offset = ops.where(offset < tiled, offset % tile, offset - tiled)
        entry = (index * _SHORT + length - tiled) * _SHORT + offset
        return (
            ops.where(inside, arrays.look_up(self.ids, entry), ids),
            ops.where(inside, arrays.look_up(self.sizes, entry), sizes),
        )


def _short_runs(model: Model, symbol: int, rank: int) -> list[list[int]] | None:
    """The tokens of each short run under the merges up to `rank`, if a table can stand for them."""
    spellings = model.spellings
    is_run = ~spellings.any(spellings.values != ord(model.tokens[symbol]))
    is_long_run = is_run & (spellings.lengths > 1)
    merges = model.merges.select(model.merges.rank <= rank)
    own = is_run[merges.result]
    involved = is_long_run[merges.left] | is_long_run[merges.right] | (merges.rank == rank)
    if (involved & ~own).any() or spellings.lengths[merges.result[own]].max() > _LONGEST_TILE:
        return None
    lookup = merge_lookup(merges.select(own))
    runs = [merge_symbols([symbol] * length, lookup) for length in range(_SHORT)]
    tile = runs[-1][0]
    size = spellings.lengths[tile]
    repeats = runs[2 * size] == [tile, tile] and all(run[0] == tile for run in runs[-size:])
    return runs if repeats else None
