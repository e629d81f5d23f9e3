"""Rows of unequal length, as two NumPy arrays."""

from collections.abc import Callable
from functools import cache, reduce
from itertools import pairwise
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

_MANY, _LONG_ROW, _MOST_BITS = 2**15, 32, 18


class Ragged(NamedTuple):
    """Rows laid end to end: row `i` is `values[row_splits[i]:row_splits[i + 1]]`."""

    values: Any  # A vector, or for texts a list.
    row_splits: np.ndarray

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: Any) -> "Ragged":
        return cls(values, row_splits_of(lengths))

    @classmethod
    def from_lists(cls, rows: list[list[Any]]) -> "Ragged":
        return cls(reduce(iadd, rows, []), row_splits_of(list(map(len, rows))))

    @classmethod
    def from_bytes(cls, rows: list[bytes]) -> "Ragged":
        return cls.from_lengths(np.frombuffer(b"".join(rows), np.uint8), list(map(len, rows)))

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.row_splits)

    def any(self, mask: np.ndarray) -> np.ndarray:
        """Tells for each row whether `mask` is set on one of its values."""
        return np.diff(np.searchsorted(np.flatnonzero(mask), self.row_splits)) > 0

    def only(self, mask: np.ndarray) -> "Ragged":
        """The same rows, with just the values where `mask` is set."""
        kept = np.flatnonzero(mask)
        return Ragged(self.values[kept], np.searchsorted(kept, self.row_splits))

    def to_bytes(self) -> list[bytes]:
        data = self.values.tobytes()
        return [data[start:end] for start, end in pairwise(self.row_splits.tolist())]

    def rows(self) -> list[np.ndarray]:
        return [self.values[start:end] for start, end in pairwise(self.row_splits.tolist())]

    def to_list(self) -> list[list[Any]]:
        values, bounds = self.values, pairwise(self.row_splits.tolist())
        as_objects = _converter(values)
        if len(values) > _LONG_ROW * len(self.row_splits):  # Then a row stays in the cache.
            return [as_objects(values[start:end]).tolist() for start, end in bounds]
        listed = as_objects(values).tolist()
        return [listed[start:end] for start, end in bounds]


def _converter(values: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Many ids share Python's integers, since making one for each takes longer than BPE."""
    if len(values) < _MANY or values.dtype != np.int32 or values.min() < 0:
        return np.asarray
    bits = int(values.max()).bit_length()
    return _integers(bits).take if bits <= _MOST_BITS else np.asarray


@cache
def _integers(bits: int) -> np.ndarray:
    """Those below `2**bits`. They take 40 bytes each, and shorter tables share them."""
    lower = _integers(bits - 1) if bits else np.zeros(0, object)
    return np.append(lower, np.arange(len(lower), 2**bits).astype(object))


def row_splits_of(lengths: Any) -> np.ndarray:
    """Where the rows start, and the last ends: the lengths `[2, 0, 1]` give `[0, 2, 2, 3]`."""
    row_splits = np.zeros(len(lengths) + 1, np.int64)
    row_splits[1:] = lengths
    return row_splits.cumsum(out=row_splits)
