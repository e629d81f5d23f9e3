"""Takes batches of any rank apart into flat values, and puts results together again."""

from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from keras_bpe.documents.text import as_bytes, is_table, text_list
from keras_bpe.spec.checks import as_python
from keras_bpe.spec.ragged import Ragged, row_splits_of

Axis = int | np.ndarray

PAIR_SHAPE = "text_pair must have the shape of texts."
MASK_SHAPE = "padding_mask must have the shape of the ids."
BUDGET_SHAPE = "max_tokens is one integer, or has the shape of the texts."


class Nested(NamedTuple):
    """The values of a batch, end to end, and each axis's size or, if it is ragged, its row splits.

    `[["a", "b"], [], ["c"]]` has the values `a b c` and the axes `3` and `[0, 2, 2, 3]`.
    Numbers are a NumPy vector, and texts are a list.
    """

    values: Any
    axes: tuple[Axis, ...]

    @classmethod
    def of_texts(cls, texts: Any) -> "Nested":
        if is_table(texts):
            text_list(texts)  # Raises.
        values, axes = _flattened(texts, {str, bytes})
        if isinstance(values, np.ndarray):
            if len(values) and values.dtype.kind in "biuf":
                raise not_strings(values.dtype.name)
            values = values.tolist()
        if not set(map(type, values)) <= {str, bytes}:
            values = [as_bytes(text, cls(values, axes).place(at)) for at, text in enumerate(values)]
        return cls(values, axes)

    @classmethod
    def of_integers(cls, integers: Any) -> "Nested":
        """An array keeps its own integer or boolean type."""
        values, axes = _flattened(integers, {int, bool})
        if isinstance(values, np.ndarray) and values.dtype.kind in "biu":
            return cls(values, axes)
        values = as_python(values)
        if wrong := [value for value in values if not isinstance(value, int | np.integer)]:
            raise TypeError(
                f"Expected integers. Received {type(wrong[0]).__name__}: {wrong[0]!r:.80}"
            )
        return cls(np.array(values, np.int64), axes)

    @classmethod
    def of_rows(cls, rows: Ragged | np.ndarray, outer: tuple[Axis, ...]) -> "Nested":
        """Lays ragged rows, or those of a matrix, along the `outer` axes."""
        if isinstance(rows, Ragged):
            return cls(rows.values, (*outer, rows.row_splits))
        return cls(rows.ravel(), (*outer, rows.shape[1]))

    @property
    def is_ragged(self) -> bool:
        return not all(isinstance(axis, int) for axis in self.axes)

    def rows(self) -> tuple[Ragged, tuple[Axis, ...]]:
        """The rows along the last axis, and the other axes. A scalar is a row of one."""
        *_, last = self.row_splits() or [np.arange(2)]
        return Ragged(self.values, last), self.axes[:-1]

    def row_splits(self) -> list[np.ndarray]:
        """Those of each axis, ragged or not. The first axis has one row."""
        splits, rows = [], 1
        for axis in self.axes:
            splits.append(np.arange(rows + 1) * axis if isinstance(axis, int) else axis)
            rows = splits[-1][-1]
        return splits

    def has_shape_of(self, other: "Nested") -> bool:
        own, others = self.row_splits(), other.row_splits()
        return len(own) == len(others) and all(map(np.array_equal, own, others))

    def place(self, at: int) -> int | tuple[int, ...] | None:
        """The indexes of a value, as an error shows them."""
        indexes: list[int] = []
        for splits in reversed(self.row_splits()):
            row = int(splits.searchsorted(at, "right")) - 1
            indexes.insert(0, at - int(splits[row]))
            at = row
        return indexes[0] if len(indexes) == 1 else tuple(indexes) or None

    def to_python(self) -> Any:
        """A NumPy array, or lists for texts and for ragged rows."""
        if isinstance(self.values, np.ndarray) and not self.is_ragged:
            return self.values.reshape(self.axes)
        items = as_python(self.values)
        for splits in reversed(self.row_splits()):
            bounds = splits.tolist()
            items = list(map(items.__getitem__, map(slice, bounds, bounds[1:])))
        return items[0]


def check_words(rank: int | None) -> None:
    if rank not in (1, 2):
        raise ValueError(
            "With is_split_into_words, the input is a list of words, or a batch of such lists. "
            f"It has {rank} axes."
        )


def not_strings(dtype: str) -> TypeError:
    return TypeError(
        f"Expected text (str or bytes). Received a tensor of {dtype}. A model that takes text "
        'needs Input((), dtype="string"), or in a subclass, input_dtype = "string".'
    )


def _flattened(batch: Any, leaves: set[type]) -> tuple[Any, tuple[Axis, ...]]:
    """`leaves` are the types of the usual values, which need no closer look."""
    if type(batch) in leaves:
        return [batch], ()
    if hasattr(batch, "dense_shape"):
        raise TypeError("Expected a dense or ragged tensor. Received a SparseTensor.")
    if hasattr(batch, "nested_row_splits"):
        values, (_, *inner) = _flattened(batch.flat_values, leaves)
        ragged = [splits.numpy().astype(np.int64) for splits in batch.nested_row_splits]
        return values, (len(ragged[0]) - 1, *ragged, *inner)
    if hasattr(batch, "get_shape"):  # A tensor of TensorFlow's.
        array = np.asarray(batch.numpy(), object if batch.dtype == "string" else None)
        return array.ravel(), array.shape
    if isinstance(batch, np.ndarray) and (batch.dtype != object or not batch.size):
        return batch.ravel(), batch.shape
    return _flattened_lists(batch, leaves)


def _flattened_lists(batch: Any, leaves: set[type]) -> tuple[list[Any], tuple[Axis, ...]]:
    level, lengths = [batch], []
    while not set(map(type, level)) <= leaves:
        level = [item if type(item) is list else as_python(item) for item in level]
        if not all(isinstance(item, list | tuple) for item in level):
            break
        lengths.append(list(map(len, level)))
        level = list(chain.from_iterable(level))
    if all(len(set(sizes)) == 1 for sizes in lengths):
        return level, tuple(sizes[0] for sizes in lengths)
    return level, (lengths[0][0], *map(row_splits_of, lengths[1:]))
