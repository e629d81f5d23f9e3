"""Lays tokens out in rows, for NumPy and TensorFlow alike: template, truncation and padding."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from keras_bpe.spec import windows
from keras_bpe.spec.array_ops import Array, ArrayOps
from keras_bpe.spec.layout import FILLERS, Layout


class Columns(NamedTuple):
    """The tokens of some texts: by the names of `FILLERS`, one value for each token."""

    row_splits: Array
    values: Mapping[str, Array]

    @classmethod
    def of(cls, row_splits: Array, *ids_starts_ends: Array) -> "Columns":
        named = zip(("token_ids", "starts", "ends"), ids_starts_ends, strict=False)
        return cls(row_splits, {name: values for name, values in named if values is not None})

    def as_words(self, word_splits: Array, ops: ArrayOps) -> "Columns":
        """Takes each text for a word, and joins the words between two of `word_splits`."""
        word_ids = ops.repeat(ops.places(ops.lengths(word_splits)), ops.lengths(self.row_splits))
        row_splits = ops.take(self.row_splits, word_splits)
        return Columns(row_splits, {**self.values, "word_ids": word_ids})


class Rows:
    """The rows for a batch of texts, or of pairs. `rows[name]` is an output of the layer.

    A row is made of *stretches*, one for each slot of the layout. They are copied out of a pool
    that holds the layout's fixed ids, and then each text's tokens. For `<s> A </s>` and the texts
    `a b` and `c`, the pool is `<s> </s> a b c`. The stretches start at 0, 2, 1 and 0, 4, 1, and
    have the lengths 1, 2, 1 and 1, 1, 1.

    Attributes:
        row_splits: Those of the rows without their padding.
    """

    def __init__(
        self, layout: Layout, texts: Sequence[Columns], stride: int | None, ops: ArrayOps
    ) -> None:
        self.layout, self._texts, self._ops = layout, texts, ops
        self._stride, self.row_splits = stride, texts[0].row_splits
        if not layout.is_text_alone:
            self._text_index, self._shown = self._windows(stride)
            self._starts, self._sizes = self._stretches()
            lengths = [window.length for window in self._shown.values()]
            self.row_splits = ops.row_splits(sum(lengths, len(layout.fixed_ids)))

    def __getitem__(self, name: str) -> Any:
        layout, ops = self.layout, self._ops
        if name == "text_index":
            return self.text_index
        if not layout.is_dense:
            return ops.ragged(self.flat(name), self.row_splits)
        if name == "padding_mask":
            return padding_mask(layout, self.row_splits, ops)
        return padded(layout, name, self.flat(name), self.row_splits, ops)

    @property
    def names(self) -> list[str]:
        """The outputs that tell something of these rows, but for the padding mask."""
        of_pairs = ["segment_ids", "sequence_ids"] if len(self._texts) > 1 else []
        return [*self._texts[0].values, *of_pairs]

    @property
    def text_index(self) -> Array:
        """For each row, the input that it came from."""
        if self._stride is None:
            return self._ops.arange(self._ops.size(self.row_splits) - 1)
        return self._text_index

    def flat(self, name: str) -> Array:
        """One value for each token of the rows, without padding."""
        if name == "padding_mask":
            return self._ops.full(self.flat("token_ids"), True)
        return (
            self._by_slot(name) if name in ("segment_ids", "sequence_ids") else self._copied(name)
        )

    def _windows(self, stride: int | None) -> tuple[Array, dict[int | str, windows.Window]]:
        """For each row, its input if they are not one to one, and what it shows of each text."""
        layout, ops = self.layout, self._ops
        lengths = [ops.lengths(text.row_splits) for text in self._texts]
        kept = layout.kept_lengths(lengths, ops)
        if (misfits := layout.misfits(lengths, kept, stride)) is not None:
            kept = ops.unless(misfits, layout.misfit_reason(stride), kept)
        side = layout.truncation_side
        if stride is None:
            shown = [windows.first(*text, side) for text in zip(lengths, kept, strict=True)]
            return None, dict(zip("AB", shown, strict=False))
        counts = windows.window_counts(lengths, kept, stride, ops)
        rows = math.prod(counts)
        index = ops.repeat(ops.arange(ops.size(rows)), rows)
        counts, lengths, kept = ([ops.take(v, index) for v in vs] for vs in (counts, lengths, kept))
        numbers = windows.window_numbers(counts, ops.places(rows), ops)
        return index, {
            name: windows.window(whole, part, number, stride, side, ops)
            for name, whole, part, number in zip("AB", lengths, kept, numbers, strict=False)
        }

    def _stretches(self) -> tuple[Array, Array]:
        """For each stretch, its start in the pool and its length."""
        layout, ops, index = self.layout, self._ops, self._text_index
        rows = self._shown["A"].length
        spans: dict[int | str, tuple[Array, Array]] = {
            id: (ops.full(rows, at), ops.full(rows, 1)) for at, id in enumerate(layout.fixed_ids)
        }
        base = len(layout.fixed_ids)
        for (name, window), (splits, _) in zip(self._shown.items(), self._texts, strict=True):
            firsts = splits[:-1] if index is None else ops.take(splits, index)
            spans[name] = (firsts + (base + window.start), window.length)
            base += splits[-1]
        starts, sizes = zip(*(spans[slot.content] for slot in layout.slots), strict=True)
        return ops.interleave(starts), ops.interleave(sizes)

    def _copied(self, name: str) -> Array:
        columns = [text.values[name] for text in self._texts]
        if self.layout.is_text_alone:
            return columns[0]
        fixed = self.layout.fixed_ids
        head = fixed if name == "token_ids" else [FILLERS[name]] * len(fixed)
        return self._ops.stretches(self._ops.join(head, columns), self._starts, self._sizes)

    def _by_slot(self, name: str) -> Array:
        layout, ops = self.layout, self._ops
        rows, values = ops.lengths(self.row_splits), []
        for content, type_id in layout.slots:
            if name == "sequence_ids":
                values.append(ops.full(rows, "AB".index(content) if content in ("A", "B") else -1))
            elif content in ("A", "B") and self._stride is not None:
                later = windows.later_type_id(layout, content)
                is_later = self._shown[content].number > 0
                values.append(ops.where(is_later, ops.full(rows, later), type_id))
            else:
                values.append(ops.full(rows, type_id))
        return ops.repeat(ops.interleave(values), rows if layout.is_text_alone else self._sizes)


def padded(layout: Layout, name: str, values: Array, row_splits: Array, ops: ArrayOps) -> Array:
    """The matrix for one of `FILLERS`."""
    filler = layout.pad_id if name == "token_ids" else FILLERS[name]
    width = _width(layout, row_splits, ops)
    if layout.padding_side == "right":
        return ops.matrix(values, row_splits, width, filler)
    # Read from its last token to its first, a batch that is padded on the left is so on the right.
    backward = ops.reverse(values), row_splits[-1] - ops.reverse(row_splits)
    return ops.reverse(ops.matrix(*backward, width, filler))


def padding_mask(layout: Layout, row_splits: Array, ops: ArrayOps) -> Array:
    """The matrix that is false on padding."""
    lengths, width = ops.lengths(row_splits), _width(layout, row_splits, ops)
    if layout.padding_side == "right":
        return ops.leading(lengths, width)
    return ~ops.leading(width - lengths, width)


def one_row(layout: Layout, ids: list[int]) -> list[int]:
    """The row of a single text, on lists. Arrays would take longer than encoding a line does."""
    if (
        layout.length is not None
        and (extra := len(ids) + len(layout.fixed_ids) - layout.length) > 0
    ):
        if layout.truncation == "only_second":
            raise ValueError(f"The text {layout.misfit_reason(None)}")
        ids = ids[:-extra] if layout.truncation_side == "right" else ids[extra:]
    opening = layout.opening_length
    return layout.fixed_ids[:opening] + ids + layout.fixed_ids[opening:]


def _width(layout: Layout, row_splits: Array, ops: ArrayOps) -> Array:
    if layout.width:
        return layout.width
    longest, step = ops.largest(ops.lengths(row_splits)), layout.pad_to_multiple_of
    return longest if step is None else longest + -longest % step
