"""The pairs of neighbouring tokens in weighted pieces, kept up to date as they merge.

Where the native kernel is built, its `Pairs` takes the place of this one.
"""

import heapq
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from keras_bpe.spec.model import MAX_ID
from keras_bpe.spec.ragged import Ragged

Pair = tuple[int, int]

_IDS = MAX_ID + 1  # A pair's key is `left * _IDS + right`: integers are smaller than tuples.
_KEYS = _IDS**2
_NOTHING = -1


class Pairs:
    """A merge costs time by the places where it happens, however long the pieces are.

    All pieces lie in one row of cells, with an empty cell between them. A token covers the cells
    of its parts, and its id stands in the first and the last, where its neighbours see it.

    Attributes:
        token_count: The tokens in all pieces, each piece counted by its weight.
    """

    def __init__(self, pieces: Ragged, weights: np.ndarray, first_new_id: int) -> None:
        self.token_count = int(pieces.lengths @ weights)
        cells = np.insert(pieces.values.astype(np.int32), pieces.row_splits, _NOTHING)
        self._cells = array("i", cells.tobytes())
        self._weights = array("q", [0])
        self._weights.frombytes(np.repeat(weights, pieces.lengths + 1).tobytes())
        self._widths = [1] * first_new_id
        self._counts: dict[int, int] = {}
        self._places: dict[int, array] = {}  # Ascending. Some may have merged otherwise since.
        self._heap: list[int] = []  # A count only ever falls, so each entry is an upper bound.
        for key, places in _places_by_key(cells):
            self._add(key, places)

    def best(self, allowed: Callable[[int, int], bool], min_count: int = 1) -> Pair | None:
        """The most frequent allowed pair, and of several the one with the lowest ids."""
        heap = self._heap
        while heap:
            negated_bound, key = divmod(heap[0], _KEYS)
            count = self._counts.get(key, 0)
            if count < min_count or not allowed(*divmod(key, _IDS)):
                heapq.heappop(heap)
            elif count < -negated_bound:
                heapq.heapreplace(heap, key - count * _KEYS)
            else:
                return divmod(key, _IDS)
        return None

    def merge(self, left: int, right: int) -> None:
        """Joins each occurrence of the pair, from left to right, into the next new id."""
        cells, weights, widths = self._cells, self._weights, self._widths
        new, to_right, width = len(widths), widths[left], widths[left] + widths[right]
        widths.append(width)
        before: defaultdict[int, list[int]] = defaultdict(list)
        after: defaultdict[int, list[int]] = defaultdict(list)
        joined = 0
        for at in self._places.get(left * _IDS + right, ()):
            if cells[at] == left and cells[at + to_right] == right:
                cells[at + to_right] = _NOTHING
                cells[at] = cells[at + width - 1] = new
                joined += weights[at]
                if (neighbour := cells[at - 1]) != _NOTHING:
                    before[neighbour].append(at - widths[neighbour])
                if (neighbour := cells[at + width]) != _NOTHING:
                    after[neighbour].append(at)

        # In this order, since `a b a b` passes through `ab a` on its way to `ab ab`.
        for neighbour, places in after.items():
            self._subtract(right * _IDS + neighbour, self._add(new * _IDS + neighbour, places))
        for neighbour, places in before.items():
            self._subtract(neighbour * _IDS + left, self._add(neighbour * _IDS + new, places))
        if joined:
            self._subtract(left * _IDS + right, joined)
            self.token_count -= joined

    def _add(self, key: int, places: list[int]) -> int:
        count = self._counts[key] = sum(map(self._weights.__getitem__, places))
        self._places[key] = array("i", places)
        heapq.heappush(self._heap, key - count * _KEYS)
        return count

    def _subtract(self, key: int, count: int) -> None:
        self._counts[key] -= count
        if not self._counts[key]:
            del self._counts[key], self._places[key]


def _places_by_key(cells: np.ndarray) -> Iterable[tuple[int, list[int]]]:
    places = np.flatnonzero((cells[:-1] != _NOTHING) & (cells[1:] != _NOTHING)).astype(np.int32)
    keys = cells[places].astype(np.int64) * _IDS + cells[places + 1]
    places = places[np.argsort(keys, kind="stable")]
    keys.sort()
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    groups = np.split(places, starts)[1:]
    return zip(keys[starts].tolist(), map(np.ndarray.tolist, groups), strict=True)
