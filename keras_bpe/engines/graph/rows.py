"""Lays tokens out in rows: template, truncation and padding."""

from collections.abc import Sequence

import tensorflow as tf

from keras_bpe.engines.graph import arrays
from keras_bpe.engines.graph.batches import Nested
from keras_bpe.spec.layout import Layout


class Rows:
    """The rows for a batch of texts, or of pairs.

    Each text comes as the engine gives it: row splits, ids, then any further values for each token.
    """

    def __init__(self, layout: Layout, texts: Sequence[Sequence[tf.Tensor]]) -> None:
        self._layout = layout
        self._splits, *self._columns = texts[0]
        if not layout.is_text_alone:
            self._arrange(texts)

    def ids(self) -> Nested:
        return self._shaped(self._columns[0], self._layout.pad_id)

    def further_values(self) -> list[Nested]:
        """Such as spans. They are 0 on padding and on the template's tokens."""
        return [self._shaped(column, 0) for column in self._columns[1:]]

    def mask(self) -> Nested:
        return self._shaped(tf.ones_like(self._columns[0], tf.bool), False)

    def _arrange(self, texts: Sequence[Sequence[tf.Tensor]]) -> None:
        """Copies spans out of a pool, which holds the fixed ids and then each text's tokens."""
        layout = self._layout
        all_splits, *columns = zip(*texts, strict=True)
        lengths = layout.kept_lengths([splits[1:] - splits[:-1] for splits in all_splits], tf)
        ones = tf.ones_like(lengths[0])
        spans: dict[int | str, tuple[tf.Tensor, tf.Tensor]] = {
            id: (ones * index, ones) for index, id in enumerate(layout.fixed_ids)
        }
        base = len(layout.fixed_ids)
        for name, splits, length in zip("AB", all_splits, lengths, strict=False):
            starts = splits[:-1] if layout.truncation_side == "right" else splits[1:] - length
            spans[name] = (base + starts, length)
            base += splits[-1]
        starts, sizes = (
            tf.reshape(tf.stack(column, axis=1), [-1])
            for column in zip(*(spans[slot.content] for slot in layout.slots), strict=True)
        )
        picked = arrays.ranges(starts, starts + sizes)
        fixed = tf.constant(layout.fixed_ids, tf.int32)
        heads = [fixed, *[tf.zeros_like(fixed)] * (len(columns) - 1)]
        self._splits = picked.row_splits[:: len(layout.slots)]
        self._columns = [
            arrays.take(tf.concat([head, *column], 0), picked.values)
            for head, column in zip(heads, columns, strict=True)
        ]

    def _shaped(self, values: tf.Tensor, padding: int | bool) -> Nested:
        splits = tf.cast(self._splits, tf.int64)
        rows = tf.RaggedTensor.from_row_splits(values, splits, validate=False)
        length = self._layout.length
        if length is None:
            return rows
        if self._layout.padding_side == "right":
            return rows.to_tensor(padding, shape=[None, length])
        return tf.reverse(tf.reverse(rows, [1]).to_tensor(padding, shape=[None, length]), [1])
