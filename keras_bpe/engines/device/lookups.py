"""Tables that are read in a fixed number of steps.

Each is a tuple of arrays. It is built from NumPy arrays, and read once they are the backend's.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from keras import ops

from keras_bpe.engines.device.arrays import Tensor, bit_field, look_up

_BUCKET_SEED = 0x2545F491
_PAGE_BITS = 7
_PAGE = 1 << _PAGE_BITS


class PairIndex(NamedTuple):
    """A perfect hash of pairs. Each bucket has a seed under which its pairs get free slots.

    A slot names a record, which has the pair and its values side by side, for one gather to read.
    """

    seeds: Tensor
    slots: Tensor
    records: Tensor

    @classmethod
    def of(cls, left: np.ndarray, right: np.ndarray, *columns: np.ndarray) -> "PairIndex":
        """Indexes pairs that are `distinguishable`. Each column has a value for each pair."""
        # A last pair, whose values are 0, keeps the vectors from being empty.
        left, right = (np.append(side, -2).astype(np.int32) for side in (left, right))
        seeds = np.ones(max(2, 1 << len(left).bit_length() - 1), np.int32)
        slots = np.full(4 * len(seeds), -1, np.int32)
        buckets = _hash(left, right, _BUCKET_SEED, len(seeds), _bits_of_array)
        homeless = np.arange(len(left))
        chance = np.random.default_rng(0)
        while len(homeless):
            own = buckets[homeless]
            seeds[own] = chance.integers(2**30, size=len(own)) * 2 + 1
            at = _hash(left[homeless], right[homeless], seeds[own], len(slots), _bits_of_array)
            free = slots[at] < 0
            slots[at[free]] = homeless[free]
            failed = np.isin(own, own[slots[at] != homeless])
            slots[at[free & failed & (slots[at] == homeless)]] = -1
            homeless = homeless[failed]
        records = np.stack([left, right, *(np.append(column, 0) for column in columns)], axis=1)
        return cls(seeds, slots, records.astype(np.int32))

    @staticmethod
    def distinguishable(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The indexes of as many int32 pairs as one index can hold: all distinct ones from 0 up.

        Flipping both top bits gives the same hash under every seed, so one of two such pairs goes.
        """
        left, right = (np.append(-2, side).astype(np.int32) for side in (left, right))
        top_bit = left >> 31 << 31
        keys = np.int64(left ^ top_bit) << 32 | np.uint32(right ^ top_bit)
        firsts = np.unique(keys, return_index=True)[1]
        return firsts[firsts > 0] - 1

    def find(self, left: Tensor, right: Tensor) -> tuple[Tensor, ...]:
        """The index of each pair or -1, and then its value in each column, if it has an index."""
        buckets = _hash(left, right, _BUCKET_SEED, self.seeds.shape[0], bit_field)
        seeds = look_up(self.seeds, buckets)
        found = look_up(self.slots, _hash(left, right, seeds, self.slots.shape[0], bit_field))
        own_left, own_right, *values = ops.unstack(look_up(self.records, found), axis=-1)
        return ops.where((own_left == left) & (own_right == right), found, -1), *values


def _hash(left: Tensor, right: Tensor, seed: Tensor, size: int, read_bits: Callable) -> Tensor:
    """The top bits of a polynomial that wraps around at 32 bits. `size` is a power of two."""
    bits = size.bit_length() - 1
    return read_bits(((left + 1) * seed + right + 1) * seed, 32 - bits, bits)


def _bits_of_array(values: np.ndarray, lowest: int, count: int) -> np.ndarray:
    """`bit_field` in NumPy."""
    return values >> lowest & (2**count - 1)


class PointTable(NamedTuple):
    """An integer for each code point. Pages of code points with equal values are stored once."""

    pages: Tensor
    values: Tensor

    @classmethod
    def of(cls, values: np.ndarray) -> "PointTable":
        rows = values.astype(np.int32).reshape(-1, _PAGE)
        distinct: dict[bytes, int] = {}
        pages = [distinct.setdefault(row.tobytes(), len(distinct)) for row in rows]
        return cls(np.array(pages, np.int32), np.frombuffer(b"".join(distinct), np.int32))

    def read(self, points: Tensor) -> Tensor:
        pages = look_up(self.pages, ops.right_shift(points, _PAGE_BITS))
        return look_up(self.values, pages * _PAGE + bit_field(points, 0, _PAGE_BITS))
