"""Stage 3b: the merge loop. Each round makes every merge that is sure to happen.

While a pair waits for its turn, only better pairs merge. So it can lose a token only to a better
merge of that token, whose other part is there already or starts from a better pair. Hence a pair
is sure to merge if no better one lies within its *reach*: the longest such part, on either side.

Making that merge early changes nothing if it is `Tables.repeatable`. Any other may set off better
merges within one longest token, so it waits until it is the best within two.
"""

from typing import NamedTuple

import numpy as np
from keras import ops

from keras_bpe.engines.device import arrays
from keras_bpe.engines.device.arrays import Tensor
from keras_bpe.engines.device.lookups import PairIndex
from keras_bpe.engines.device.text import NOTHING
from keras_bpe.spec.tables import Tables

_NEVER = 2**30
# A rule is one integer: a bit for "one at a time", then the left and the right reach as levels.
# Level 0 is no reach, and level `n` is `2 ** (n - 1)` symbols.
_LEVEL_BITS = 4
_LEVEL = (1 << _LEVEL_BITS) - 1
_ONE_AT_A_TIME = 1 << 2 * _LEVEL_BITS


class MergeTables(NamedTuple):
    """The pairs that merge, and for each its rank, its rule, and its token's id and size."""

    pairs: PairIndex
    ranks: Tensor
    rules: Tensor
    results: Tensor
    sizes: Tensor


class Merger:
    def __init__(self, tables: Tables) -> None:
        left, right, result, rank = tables.spec.model.merges
        sizes = tables.spec.model.spellings.lengths
        behind = _longest_so_far(right, sizes[left], left, (left == right) * sizes[left])
        ahead = _longest_so_far(left, sizes[right], right, 0)
        ahead = np.where(ahead > 0, sizes[result] + ahead - 2, 0)  # From the pair's own start.
        longest = sizes[result].max(initial=0)
        behind, ahead = (
            _level(np.where(tables.repeatable, reach, 2 * longest)) for reach in (behind, ahead)
        )
        rules = ~tables.repeatable * _ONE_AT_A_TIME | behind << _LEVEL_BITS | ahead
        columns = (np.append(column, 0).astype(np.int32) for column in (rank, rules, result))
        self.tables = MergeTables(
            PairIndex.of(left, right), *columns, np.append(sizes[result], 0).astype(np.int32)
        )
        self._levels = int(behind.max(initial=0)), int(ahead.max(initial=0))

    def __call__(self, tables: MergeTables, ids: Tensor, first: Tensor) -> tuple[Tensor, Tensor]:
        """Merges the pieces that start at each `first`.

        Returns each token's id at its first symbol and `NOTHING` elsewhere, and the round count.
        """
        at = arrays.positions(ids)
        before = at - arrays.chain_starts(~first, 1)
        after = arrays.chain_starts(~arrays.shift(first, -1, True), -1) - at

        def merge_sure_pairs(ids: Tensor, sizes: Tensor, rounds: Tensor) -> tuple[Tensor, ...]:
            neighbours = ops.where(sizes <= after, arrays.take(ids, at + sizes), NOTHING)
            merges = tables.pairs.find(ids, neighbours)
            ranks = ops.where(merges >= 0, arrays.look_up(tables.ranks, merges), _NEVER)
            rules = arrays.look_up(tables.rules, merges)
            level = ops.right_shift(rules, _LEVEL_BITS) & _LEVEL
            behind = _best_within(ranks, level, self._levels[0], before, 1)
            ahead = _best_within(ranks, rules & _LEVEL, self._levels[1], after, -1)
            leads = ops.where(rules >= _ONE_AT_A_TIME, ranks < behind, ranks <= behind)
            sure = (merges >= 0) & leads & (ranks <= ahead) & _in_step(ranks, sizes, leads)
            ids = ops.where(sure, arrays.look_up(tables.results, merges), ids)
            ids = ops.where(arrays.mark(at + sizes, sure), NOTHING, ids)
            sizes = ops.where(sure, arrays.look_up(tables.sizes, merges), sizes)
            return sure, ids, sizes, rounds + 1

        start = ids, ops.ones_like(ids), ops.zeros((), "int32")
        ids, _, rounds = arrays.loop(merge_sure_pairs, ~first, *start)
        return ids, rounds


def _best_within(ranks: Tensor, level: Tensor, levels: int, room: Tensor, way: int) -> Tensor:
    """The best rank within each position's reach, and within the `room` that its piece has."""
    best = ops.full_like(ranks, _NEVER)
    window = ops.where(room > 0, arrays.shift(ranks, way), _NEVER)
    for doublings in range(levels):
        best = ops.where(level > doublings, window, best)
        size = 1 << doublings
        window = ops.where(
            room > size, ops.minimum(window, arrays.shift(window, way * size)), window
        )
    return best


def _in_step(ranks: Tensor, sizes: Tensor, leads: Tensor) -> Tensor:
    """Of overlapping pairs, as in "aaaa", the first, the third and so on, if the first `leads`."""
    at = arrays.positions(ranks)
    overlaps = (ranks < _NEVER) & (arrays.take(ranks, at - sizes) == ranks)
    starts = arrays.chain_starts(overlaps, sizes)
    # An even multiple of a size lacks that size's lowest bit.
    return (((at - starts) & sizes & -sizes) == 0) & arrays.take(leads, starts)


def _longest_so_far(
    owners: np.ndarray, sizes: np.ndarray, asked: np.ndarray, at_least: np.ndarray | int
) -> np.ndarray:
    """For each merge, the largest of `sizes` among earlier merges whose owner it has `asked` for."""
    count = len(owners)
    order = np.argsort(owners, kind="stable")
    base = owners[order].astype(np.int64) << 32
    longest = np.append(np.maximum.accumulate(base + sizes[order]), -1)
    wanted = asked.astype(np.int64) << 32
    found = longest[np.searchsorted(base + order, wanted + np.arange(count)) - 1]
    return np.maximum(found - wanted, at_least)


def _level(reach: np.ndarray) -> np.ndarray:
    return np.searchsorted([0, *(1 << np.arange(_LEVEL))], reach)
