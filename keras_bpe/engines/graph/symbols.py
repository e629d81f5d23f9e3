"""Turns pieces into the symbols that merging starts from: bytes, or characters."""

import numpy as np
import tensorflow as tf

from keras_bpe.engines.graph.characters import Characters
from keras_bpe.engines.graph.text import Text
from keras_bpe.spec.affixes import CONTINUES, ENDS
from keras_bpe.spec.tables import Tables
from keras_bpe.tensors import arrays


class Symbols:
    def __init__(self, tables: Tables) -> None:
        self._model = tables.spec.model
        self._byte_ids = tables.byte_ids
        self._placed_ids, self._knows_all_bytes = tables.placed_ids, tables.knows_all_bytes
        self._separable = arrays.constant(~tables.joinable.ravel())
        if not self._model.byte_level:
            points, ids = tables.characters
            id_of_point = np.full(points.max(initial=0) + 2, -1, np.int32)
            id_of_point[points] = ids
            self._id_of_point = arrays.constant(id_of_point)

    def safe_cuts(self, text: Text) -> tf.Tensor:
        """The mask of bytes that no token joins to the byte before."""
        data = tf.cast(text.data, tf.int32)
        return arrays.take(self._separable, arrays.shift(data, 1) * 256 + data)

    def __call__(self, text: Text) -> list[tf.Tensor]:
        """Returns the symbols' ids, their byte offsets, and which of them start a segment."""
        ids = arrays.take(self._byte_ids, tf.cast(text.data, tf.int32))
        offsets = arrays.numbers(text.size)
        if self._model.byte_level:
            ids = self._in_place(ids, text.first)
            if self._knows_all_bytes:
                return [ids, offsets, text.first]
            ids = self._with_unknown(ids, ids < 0, text.first)
        else:
            ids = self._character_ids(text, fallback_ids=ids)
        ids, offsets, groups = arrays.keep(ids >= 0, ids, offsets, arrays.group_numbers(text.first))
        return [ids, offsets, arrays.changes(groups)]

    def _character_ids(self, text: Text, fallback_ids: tf.Tensor) -> tf.Tensor:
        """For each byte, the id of the symbol that starts there, or -1."""
        characters = Characters(text)
        points = tf.minimum(characters.points, self._id_of_point.shape[0] - 1)
        ids = self._in_place(arrays.take(self._id_of_point, points), characters.first)
        # With fallback, only a byte that is not valid UTF-8 can be left without a token.
        unknown = (ids < 0) & (arrays.take(fallback_ids, characters.offsets) < 0)
        ids = self._with_unknown(ids, unknown, characters.first)
        ends = arrays.ends_of(characters.offsets, text.size)
        spelled_out = arrays.ranges(*arrays.keep(ids < 0, characters.offsets, ends)).values
        by_byte = arrays.place(characters.offsets, ids, text.data, -1)
        return tf.where(arrays.mark(spelled_out, text.data), fallback_ids, by_byte)

    def _in_place(self, ids: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
        """Gives each symbol the affixes of its place, if the model has any."""
        if self._placed_ids is None:
            return ids
        last = ~arrays.shift(~first, 1, backward=True)
        places = CONTINUES * tf.cast(~first, tf.int32) + ENDS * tf.cast(last, tf.int32)
        table = np.pad(self._placed_ids, [(0, 0), (1, 0)], constant_values=-1)
        return arrays.take(arrays.constant(table.ravel()), places * table.shape[1] + ids + 1)

    def _with_unknown(self, ids: tf.Tensor, unknown: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
        if self._model.unknown_id is None:
            return ids
        if self._model.fuse_unknown:
            unknown &= first | ~arrays.shift(unknown, 1)
        return tf.where(unknown, self._model.unknown_id, ids)
