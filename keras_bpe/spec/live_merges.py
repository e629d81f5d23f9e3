"""Finds the merges that can ever happen.

If a token forms anywhere, it forms by the last merge of its own text. So encoding the
vocabulary once finds all merges that matter, and the tokens that a whole-piece table may hold.
"""

import numpy as np

from keras_bpe import library
from keras_bpe.spec.ragged import Ragged

_MIXER = 0x5851F42D4C957F2D


def find_live_merges(
    symbols: Ragged, left: np.ndarray, right: np.ndarray, result: np.ndarray, rank: np.ndarray
) -> np.ndarray:
    """Returns the ascending indexes of the live ones among merges in rank order.

    `symbols` has the ids that each token's own text starts from.
    """
    if not len(left):
        return np.zeros(0, np.int32)
    if library.is_built():
        return np.flatnonzero(library.kernel().live_merges(*symbols, left, right, result, rank))
    pairs = _PairIndex(left, right)
    rank = np.append(rank, np.iinfo(np.int32).max)
    lengths = symbols.lengths
    by_length = np.argsort(lengths, kind="stable")
    first_of_length = np.searchsorted(lengths[by_length], np.arange(lengths.max() + 2))

    # Each round makes one merge in every row. Tokens join when the rows are down to their length.
    rows = np.zeros((0, lengths.max()), np.int32)
    merges = np.zeros((0, lengths.max() - 1), np.int32)
    for width in range(lengths.max(), 1, -1):
        joining = by_length[first_of_length[width] : first_of_length[width + 1]]
        new = symbols.values[symbols.row_splits[joining, None] + np.arange(width)]
        rows = np.concatenate([rows, new])
        merges = np.concatenate([merges, pairs.find(new[:, :-1], new[:, 1:])])
        column = rank[merges].argmin(axis=1)
        best = merges[np.arange(len(rows)), column]
        going_on = best != pairs.missing
        rows, merges, column, best = (x[going_on] for x in (rows, merges, column, best))
        if width > 2:
            rows, merges = _merge_at(rows, merges, column, result[best], pairs)
    return np.sort(best)


class _PairIndex:
    """An open-addressed table of each pair's merge. Of a pair listed twice, the later counts."""

    def __init__(self, left: np.ndarray, right: np.ndarray) -> None:
        self.missing = len(left)
        keys = _keys(left, right)
        self._keys = np.append(keys, 0)
        self._bits = (4 * len(keys)).bit_length()
        self._slots = np.full(2**self._bits, self.missing, np.int32)
        homeless, at = np.arange(len(keys)), self._first_slot(keys)
        while len(homeless):
            free = self._slots[at] == self.missing
            self._slots[at[free]] = homeless[free]
            taken = self._keys[self._slots[at]] != keys[homeless]
            homeless, at = homeless[taken], self._next_slot(at[taken])

    def find(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        keys = _keys(left, right).ravel()
        at = self._first_slot(keys)
        found = self._slots[at]
        wrong = np.flatnonzero((self._keys[found] != keys) & (found != self.missing))
        while len(wrong):
            at[wrong] = self._next_slot(at[wrong])
            found[wrong] = retried = self._slots[at[wrong]]
            wrong = wrong[(self._keys[retried] != keys[wrong]) & (retried != self.missing)]
        return found.reshape(left.shape)

    def _first_slot(self, keys: np.ndarray) -> np.ndarray:
        return (keys * _MIXER >> 64 - self._bits) & (len(self._slots) - 1)

    def _next_slot(self, at: np.ndarray) -> np.ndarray:
        return (at + 1) & (len(self._slots) - 1)


def _keys(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left.astype(np.int64) << 32 | right


def _merge_at(
    rows: np.ndarray, merges: np.ndarray, column: np.ndarray, merged: np.ndarray, pairs: _PairIndex
) -> tuple[np.ndarray, np.ndarray]:
    before = np.arange(rows.shape[1] - 1) < column[:, None]
    rows = np.where(before, rows[:, :-1], rows[:, 1:])
    rows[np.arange(len(rows)), column] = merged
    merges = np.where(before[:, :-1], merges[:, :-1], merges[:, 1:])
    for changed in (column - 1, column):
        row = np.flatnonzero((changed >= 0) & (changed < merges.shape[1]))
        at = changed[row]
        merges[row, at] = pairs.find(rows[row, at], rows[row, at + 1])
    return rows, merges
