"""The few operations on vectors that rows are laid out with, and their NumPy form.

`tensors/array_ops.py` has their TensorFlow form.
"""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from keras_bpe.spec.ragged import Ragged, row_splits_of

Array: TypeAlias = Any  # It has Python's operators and slices too.

_LONG_STRETCH = 64  # From here on, a slice for each is quicker than an index for each value.


class ArrayOps(Protocol):
    def minimum(self, first: Array, second: Array, /) -> Array: ...

    def maximum(self, first: Array, second: Array, /) -> Array: ...

    def where(self, mask: Array, if_true: Array, if_false: Array, /) -> Array: ...

    def take(self, values: Array, indexes: Array, /) -> Array: ...

    def size(self, vector: Array) -> Array: ...

    def largest(self, lengths: Array) -> Array:
        """0 if there are none."""

    def arange(self, count: Array) -> Array: ...

    def full(self, like: Array, value: int | bool) -> Array:
        """A vector as long as `like`, of int32 or of booleans."""

    def row_splits(self, lengths: Array) -> Array:
        """`[2, 0, 1]` gives `[0, 2, 2, 3]`."""

    def lengths(self, row_splits: Array) -> Array:
        """Undoes `row_splits`."""

    def places(self, lengths: Array) -> Array:
        """Numbers each row's values, in int32: `[2, 0, 3]` gives `[0, 1, 0, 1, 2]`."""

    def repeat(self, values: Array, lengths: Array) -> Array: ...

    def interleave(self, vectors: Sequence[Array]) -> Array:
        """`[a, b]` and `[c, d]` give `[a, c, b, d]`."""

    def join(self, head: list[Any], vectors: Sequence[Array]) -> Array:
        """The vectors end to end, after `head` in their type."""

    def stretches(self, pool: Array, starts: Array, lengths: Array) -> Array:
        """The slices of `pool`, end to end."""

    def ragged(self, values: Array, row_splits: Array) -> Any: ...

    def leading(self, lengths: Array, width: Array) -> Array:
        """The matrix that is true on each row's first `lengths` columns, of at most `width`."""

    def matrix(self, values: Array, row_splits: Array, width: Array, filler: int | bool) -> Array:
        """The rows, each filled up on the right."""

    def reverse(self, array: Array) -> Array:
        """Along every axis."""

    def unless(self, is_bad: Array, problem: str, vectors: Sequence[Array]) -> Sequence[Array]:
        """Returns `vectors`, or fails with the number of the first bad row and its `problem`."""


class NumPyOps:
    minimum, maximum = np.minimum, np.maximum
    where, arange = staticmethod(np.where), staticmethod(np.arange)
    take, repeat = staticmethod(np.ndarray.take), staticmethod(np.ndarray.repeat)
    size, row_splits, ragged = staticmethod(len), staticmethod(row_splits_of), Ragged

    def largest(self, lengths: np.ndarray) -> int:
        return int(lengths.max(initial=0))

    def full(self, like: np.ndarray, value: int | bool) -> np.ndarray:
        return np.full(len(like), value, bool if isinstance(value, bool) else np.int32)

    def lengths(self, row_splits: np.ndarray) -> np.ndarray:
        return row_splits[1:] - row_splits[:-1]

    def places(self, lengths: np.ndarray) -> np.ndarray:
        return _ranges(0, lengths).astype(np.int32)

    def interleave(self, vectors: Sequence[np.ndarray]) -> np.ndarray:
        return vectors[0] if len(vectors) == 1 else np.array(vectors).T.ravel()

    def join(self, head: list[Any], vectors: Sequence[np.ndarray]) -> np.ndarray:
        parts = [np.array(head, vectors[0].dtype), *vectors] if head else vectors
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def stretches(self, pool: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        if lengths.sum() <= _LONG_STRETCH * len(lengths):
            return pool.take(_ranges(starts, lengths))
        slices = map(slice, starts.tolist(), (starts + lengths).tolist())
        return np.concatenate([pool[stretch] for stretch in slices])

    def leading(self, lengths: np.ndarray, width: int) -> np.ndarray:
        narrow = np.min_scalar_type(width)  # More are compared at once.
        return np.arange(width, dtype=narrow) < lengths.astype(narrow)[:, None]

    def matrix(
        self, values: np.ndarray, row_splits: np.ndarray, width: int, filler: int | bool
    ) -> np.ndarray:
        matrix = np.full((len(row_splits) - 1, width), filler, values.dtype)
        matrix[self.leading(self.lengths(row_splits), width)] = values
        return matrix

    def reverse(self, array: np.ndarray) -> np.ndarray:
        return np.flip(array).copy()  # PyTorch takes no view that runs backward.

    def unless(
        self, is_bad: np.ndarray, problem: str, vectors: Sequence[np.ndarray]
    ) -> Sequence[np.ndarray]:
        if is_bad.any():
            raise ValueError(f"Row {is_bad.argmax()} {problem}")
        return vectors


NUMPY: Any = NumPyOps()


def _ranges(starts: Any, lengths: np.ndarray) -> np.ndarray:
    """The starts `[5, 0]` and lengths `[2, 3]` give `[5, 6, 0, 1, 2]`."""
    splits = row_splits_of(lengths)
    return np.arange(splits[-1]) + (starts - splits[:-1]).repeat(lengths)
