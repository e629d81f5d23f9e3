"""Lays tokens out in rows: template, truncation, windows and padding."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import tensorflow as tf

from keras_bpe.spec import windows
from keras_bpe.spec.layout import FILLERS, Layout
from keras_bpe.spec.lazy import computed_once
from keras_bpe.tensors import arrays
from keras_bpe.tensors.batches import Nested


class Columns(NamedTuple):
    """The tokens of some texts: by the names of `FILLERS`, one value for each token."""

    row_splits: tf.Tensor
    values: Mapping[str, tf.Tensor]

    def as_words(self, word_splits: tf.Tensor) -> "Columns":
        """Takes each text for a word, and joins the words between two of `word_splits`."""
        word_splits = tf.cast(word_splits, tf.int32)
        numbers = tf.ragged.range(word_splits[1:] - word_splits[:-1]).values
        word_ids = arrays.take(numbers, arrays.row_numbers(self.row_splits))
        row_splits = arrays.take(self.row_splits, word_splits)
        return Columns(row_splits, {**self.values, "word_ids": word_ids})


class Rows:
    """The rows for a batch of texts, or of pairs. `rows[name]` is an output of the layer.

    A row is made of *stretches*, one for each slot of the layout. They are copied out of a pool
    that holds the layout's fixed ids, and then each text's tokens.
    """

    def __init__(self, layout: Layout, texts: Sequence[Columns], stride: int | None = None) -> None:
        self._layout, self._texts, self._stride = layout, texts, stride

    def __getitem__(self, name: str) -> Nested:
        if name == "text_index":
            index = self._windows[0]
            return tf.range(tf.size(self._texts[0].row_splits) - 1) if index is None else index
        if name == "padding_mask":
            return self._shaped(tf.ones([self._row_splits[-1]], tf.bool), False)
        if name in ("segment_ids", "sequence_ids"):
            return self._shaped(self._by_slot(name), FILLERS[name])
        padding = self._layout.pad_id if name == "token_ids" else FILLERS[name]
        return self._shaped(self._copied(name), padding)

    @computed_once
    def _windows(self) -> tuple[tf.Tensor | None, dict[int | str, windows.Window]]:
        """For each row, its input if they are not one to one, and what it shows of each text."""
        layout, stride = self._layout, self._stride
        lengths = [text.row_splits[1:] - text.row_splits[:-1] for text in self._texts]
        kept = layout.kept_lengths(lengths, tf)
        if (misfits := layout.misfits(lengths, kept, stride)) is not None:
            first = tf.strings.reduce_join(tf.as_string(tf.where(misfits)[:1]))
            message = tf.strings.join(["Row", first, layout.misfit_reason(stride)], " ")
            with tf.control_dependencies([tf.debugging.Assert(~tf.reduce_any(misfits), [message])]):
                kept = list(map(tf.identity, kept))
        index, numbers = None, [tf.zeros_like(lengths[0])] * len(lengths)
        if stride is not None:
            counts = windows.window_counts(lengths, kept, stride, tf)
            within = tf.ragged.range(math.prod(counts))
            index = tf.cast(within.value_rowids(), tf.int32)
            counts, lengths, kept = (
                [arrays.take(v, index) for v in vs] for vs in (counts, lengths, kept)
            )
            numbers = windows.window_numbers(counts, within.values, tf)
        return index, {
            name: windows.window(whole, part, number, stride or 0, layout.truncation_side, tf)
            for name, whole, part, number in zip("AB", lengths, kept, numbers, strict=False)
        }

    @computed_once
    def _stretches(self) -> tf.RaggedTensor:
        """For each stretch, where its tokens are in the pool."""
        layout, (index, shown) = self._layout, self._windows
        ones = tf.ones_like(shown["A"].length)
        spans: dict[int | str, tuple[tf.Tensor, tf.Tensor]] = {
            id: (ones * at, ones) for at, id in enumerate(layout.fixed_ids)
        }
        base = len(layout.fixed_ids)
        for (name, window), (splits, _) in zip(shown.items(), self._texts, strict=True):
            firsts = splits[:-1] if index is None else arrays.take(splits, index)
            spans[name] = (base + firsts + window.start, window.length)
            base += splits[-1]
        starts, sizes = map(
            _by_row, zip(*(spans[slot.content] for slot in layout.slots), strict=True)
        )
        return arrays.ranges(starts, starts + sizes)

    @computed_once
    def _row_splits(self) -> tf.Tensor:
        if self._layout.is_text_alone:
            return self._texts[0].row_splits
        return self._stretches.row_splits[:: len(self._layout.slots)]

    def _copied(self, name: str) -> tf.Tensor:
        columns = [text.values[name] for text in self._texts]
        if self._layout.is_text_alone:
            return columns[0]
        fixed = self._layout.fixed_ids
        head = tf.constant(
            fixed if name == "token_ids" else [FILLERS[name]] * len(fixed), columns[0].dtype
        )
        return arrays.take(tf.concat([head, *columns], 0), self._stretches.values)

    def _by_slot(self, name: str) -> tf.Tensor:
        shown = self._windows[1]
        zeros, values = tf.zeros_like(shown["A"].length), []
        for content, type_id in self._layout.slots:
            if not isinstance(content, str):
                values.append(zeros + (type_id if name == "segment_ids" else -1))
            elif name == "segment_ids":
                later = windows.later_type_id(self._layout, content)
                values.append(tf.where(shown[content].number > 0, later, type_id))
            else:
                values.append(zeros + "AB".index(content))
        return arrays.take(_by_row(values), arrays.row_numbers(self._stretches.row_splits))

    def _shaped(self, values: tf.Tensor, padding: int | bool) -> Nested:
        splits = tf.cast(self._row_splits, tf.int64)
        rows = tf.RaggedTensor.from_row_splits(values, splits, validate=False)
        if not self._layout.is_dense:
            return rows
        length = self._layout.width
        if self._layout.padding_side == "right":
            return rows.to_tensor(padding, shape=[None, length])
        return tf.reverse(tf.reverse(rows, [1]).to_tensor(padding, shape=[None, length]), [1])


def _by_row(by_slot: Sequence[tf.Tensor]) -> tf.Tensor:
    """From a vector for each slot to one value for each stretch."""
    return tf.reshape(tf.stack(by_slot, axis=1), [-1])
