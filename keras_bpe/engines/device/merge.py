"""The merge loop. Each round makes every merge that is sure to happen.

While a pair waits for its turn, only better pairs merge. So it can lose a token only to a better
merge of that token, whose other part is there already or starts from a better pair. Hence a pair
is sure to merge if no better one lies within its *reach*: the longest such part, on either side.

Making that merge early changes nothing if it is `Tables.repeatable`. Any other may set off better
merges within one longest token, so it waits until it is the best within two. If its repeats can
compete for a token, they also go one at a time from the left, or else by the table of `runs.py`.

With the merges `t h`, `th e` and `e r`, in that order, "there_over" takes two rounds:

    symbols    t h e r e _ o v e r
    round 1    th  e r e _ o v er     The first `e r` waits, since `t h` is within its reach.
    round 2    the   r e _ o v er     And indeed `th e` takes its `e`.
"""

from typing import Any, NamedTuple

import numpy as np
from keras import ops

from keras_bpe.engines.device import arrays
from keras_bpe.engines.device.arrays import Tensor
from keras_bpe.engines.device.lookups import PairIndex
from keras_bpe.engines.device.runs import RunTable
from keras_bpe.engines.device.text import NOTHING
from keras_bpe.spec.model import MAX_TOKEN_LENGTH
from keras_bpe.spec.tables import Tables

MAX_ROUNDS = 512  # Text takes a few dozen. A piece of up to so many symbols never takes more.

_NEVER = 2**30
# A rule is one integer: two flags, the reach behind and the reach ahead.
_REACH_BITS = 14
_ONE_AT_A_TIME = 1 << 2 * _REACH_BITS
_BY_RUN_TABLE = 2 * _ONE_AT_A_TIME
_SIZES = np.arange(MAX_TOKEN_LENGTH + 1)
_LOWEST_BITS = np.log2((_SIZES & -_SIZES).clip(1)).astype(np.int32)


class Merged(NamedTuple):
    """The tokens of some rows.

    Attributes:
        ids: Each token's id at its first symbol, and `NOTHING` elsewhere.
        unfinished: The symbols of the pieces that still have a pair to merge, as after
            `MAX_ROUNDS`.
    """

    ids: Tensor
    unfinished: Tensor
    rounds: Tensor


class _Pairs(NamedTuple):
    """What a round has found, at each pair's first symbol.

    Attributes:
        best: The pairs that have no better one within reach.
        heads: Those that start a chain of overlapping pairs, or stand alone.
        leading: The heads that are best.
        results, result_sizes: Of the token that a pair would give.
    """

    leading: Tensor
    best: Tensor
    heads: Tensor
    results: Tensor
    result_sizes: Tensor


class Merger(NamedTuple):
    """The pairs that merge, and for each its rank, its rule, and its token's id and size."""

    pairs: PairIndex
    runs: RunTable

    @classmethod
    def of(cls, tables: Tables) -> "Merger":
        left, right, result, rank = tables.spec.model.merges
        sizes = tables.spec.model.spellings.lengths
        behind = _longest_so_far(right, sizes[left], left)
        behind = np.maximum(behind, (left == right) * sizes[left])  # A pair can overlap itself.
        ahead = _longest_so_far(left, sizes[right], right)
        ahead = np.where(ahead > 0, sizes[result] + ahead - 2, 0)  # From the pair's own start.
        far = 2 * sizes[result].max(initial=0)
        behind, ahead = (np.where(tables.repeatable, reach, far) for reach in (behind, ahead))
        runs = RunTable.of(tables)
        rules = behind << _REACH_BITS | ahead | _competing(tables) * _ONE_AT_A_TIME
        rules |= ((left == right) & np.isin(left, runs.symbols)) * _BY_RUN_TABLE
        return cls(PairIndex.of(left, right, rank, rules, result, sizes[result]), runs)

    def merge(self, ids: Tensor, first: Tensor, longest: int, farthest: int) -> Merged:
        """Merges the pieces that start at each `first`, which have up to `longest` symbols.

        `farthest` is the table's `farthest_reach`.
        """
        at = arrays.positions(ids)
        before = at - arrays.chain_starts(~first, 1, longest)
        after = arrays.chain_starts(~arrays.shift(first, -1, True), -1, longest) - at
        zero = ops.zeros((), "int32")

        def next_round(ids: Tensor, sizes: Tensor, rounds: Tensor, *found: Tensor) -> Any:
            """Makes the merges that the last round found, and finds the next.

            In this order, what was found is stored, and XLA does not work it out for each use.
            """
            pairs = _Pairs(*found)
            sure = _in_turn(pairs, sizes, longest)
            ids = ops.where(sure, pairs.results, ids)
            ids = ops.where(arrays.mark(at + sizes, sure), NOTHING, ids)
            sizes = ops.where(sure, pairs.result_sizes, sizes)

            neighbours = ops.where(sizes <= after, arrays.take(ids, at + sizes), NOTHING)
            merges, ranks, rules, results, result_sizes = self.pairs.find(ids, neighbours)
            ranks = ops.where(merges >= 0, ranks, _NEVER)
            best = _best_within_reach(ranks, rules, before, after, min(farthest, longest))
            overlaps = best & (sizes <= before) & (arrays.take(ranks, at - sizes) == ranks)
            heads = (ranks < _NEVER) & ~overlaps
            pairs = _Pairs(best & ~overlaps, best, heads, results, result_sizes)
            return pairs.leading & (rounds < MAX_ROUNDS), ids, sizes, rounds + 1, *pairs

        def all_rounds(ids: Tensor, sizes: Tensor) -> Any:
            """Also gives their count, and the `leading` and `heads` of the pairs that are left."""
            nowhere, zeros = ops.zeros_like(first), ops.zeros_like(ids)
            nothing_found = _Pairs(nowhere, nowhere, nowhere, zeros, zeros)
            ids, sizes, rounds, *found = arrays.loop(
                next_round, ~first, ids, sizes, zero, *nothing_found
            )
            left = _Pairs(*found)
            return ids, sizes, rounds, left.leading, left.heads

        def merge_up_to_runs(index: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
            ids, sizes, rounds, busy = state
            ids, sizes, more, leading, heads = all_rounds(ids, sizes)
            waiting = leading | (heads & (index >= run_symbols))  # Others may wait for a later run.
            ids, sizes = self.runs.merge(index, ids, sizes, first, longest)
            return index < run_symbols, index + 1, ids, sizes, rounds + more, busy | waiting

        if run_symbols := self.runs.symbols.shape[0] - 1:
            state = ids, ops.ones_like(ids), zero, ops.zeros_like(first)
            _, ids, _, rounds, busy = arrays.loop(merge_up_to_runs, ~first, zero, *state)
        else:
            ids, _, rounds, _, heads = all_rounds(ids, ops.ones_like(ids))
            busy = heads
        busy_before = arrays.spread(busy, ~first, 1, longest)
        return Merged(ids, arrays.take(busy_before, at + after), rounds)

    def farthest_reach(self) -> int:
        """Known before tracing, so that the search for a better pair needs no loop."""
        rules = self.pairs.records[:, 3]
        return int(max((rules >> lowest & 2**_REACH_BITS - 1).max() for lowest in (0, _REACH_BITS)))


def _best_within_reach(
    ranks: Tensor, rules: Tensor, before: Tensor, after: Tensor, farthest: int
) -> Tensor:
    """The mask of such pairs. Each has `before` and `after` more symbols in its piece."""
    behind = ops.minimum(arrays.bit_field(rules, _REACH_BITS, _REACH_BITS), before)
    ahead = ops.minimum(arrays.bit_field(rules, 0, _REACH_BITS), after)
    beats_behind = ranks + arrays.integers(rules >= _ONE_AT_A_TIME)  # The leftmost wins a tie.
    at, minima = arrays.positions(ranks), arrays.RangeMinima(ranks, max(farthest, 1), _NEVER)
    best = (ranks < _NEVER) & (rules < _BY_RUN_TABLE)
    best = best & ((behind == 0) | (minima.of(at - behind, behind) >= beats_behind))
    return best & ((ahead == 0) | (minima.of(at + 1, ahead) >= ranks))


def _in_turn(pairs: _Pairs, sizes: Tensor, longest: int) -> Tensor:
    """Of overlapping pairs, as in "aaaa", keeps the first, the third and so on, or else none.

    Each chain of such pairs starts at a head, and merges only if that one is leading.
    """
    at = arrays.positions(pairs.best)
    numbers = ops.where(pairs.heads, 2 * at + arrays.integers(pairs.leading), 0)
    chain = arrays.recent_maximum(numbers, longest)
    # Division is slow. `offset / size` is even if the offset lacks the size's lowest set bit.
    lowest_bits = arrays.look_up(ops.convert_to_tensor(_LOWEST_BITS), sizes)
    turns = ops.right_shift(at - ops.right_shift(chain, 1), lowest_bits)
    return pairs.best & ~arrays.has_bit(turns, 0) & arrays.has_bit(chain, 0)


def _competing(tables: Tables) -> np.ndarray:
    """Which merges depend on the order among pairs of their rank.

    A pair grows into a token by its own merge and the better ones that this sets off. Two such
    tokens only compete if one can take the other, or if both can take the token between them.
    """
    left, right, result, rank = tables.spec.model.merges
    parts = np.stack([left, right], 1).ravel()
    by_token = np.argsort(parts, kind="stable")
    starts = np.searchsorted(parts[by_token], np.arange(len(tables.spec.model.tokens) + 1))
    competing = np.bincount(rank)[rank] > 1
    for merge in np.flatnonzero(~tables.repeatable & ~competing):
        on_left, on_right, grown = {left[merge]}, {right[merge]}, [result[merge]]
        for token in grown:
            uses = by_token[starts[token] : starts[token + 1]] // 2
            for better in uses[uses < merge]:
                if left[better] == token:
                    on_right.add(right[better])
                else:
                    on_left.add(left[better])
                grown.append(result[better])
        competing[merge] = bool(on_left & on_right or (on_left | on_right) & set(grown))
    return competing


def _longest_so_far(owners: np.ndarray, sizes: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """For each merge, the largest size among the earlier merges of the owner that it asks for."""
    order = np.argsort(owners, kind="stable")
    base = owners[order].astype(np.int64) << 32
    longest = np.append(np.maximum.accumulate(base + sizes[order]), -1)
    wanted = asked.astype(np.int64) << 32
    found = longest[np.searchsorted(base + order, wanted + np.arange(len(asked))) - 1]
    return np.maximum(found - wanted, 0)
