"""Turns pieces into the symbols that merging starts from: bytes, or characters."""

import numpy as np
import tensorflow as tf

from keras_bpe.engines.graph.characters import Characters
from keras_bpe.engines.graph.text import Text
from keras_bpe.spec.affixes import CONTINUES, ENDS
from keras_bpe.spec.tables import Tables
from keras_bpe.tensors import arrays

_STAND_IN = 1 << 29  # Above every id, and below the bit that `merge.py` adds.


class Symbols:
    """A *stand-in* is the unknown token or a `<0xNN>` token, in place of text that has no token.

    Its id has a mark until `unmarked` takes that off, so that spans can tell it from the same token
    where a text spells it. The mark hides no merge, since a `Model` refuses those of stand-ins.
    """

    def __init__(self, tables: Tables) -> None:
        self._model = model = tables.spec.model
        self._has_stand_ins = model.byte_fallback or model.unknown_id is not None
        mark = 0 if model.byte_level else _STAND_IN
        self._byte_ids = np.where(tables.byte_ids < 0, -1, tables.byte_ids + mark).astype(np.int32)
        self._placed_ids, self._knows_all_bytes = tables.placed_ids, tables.knows_all_bytes
        if not self._model.byte_level:
            points, ids = tables.characters
            id_of_point = np.full(points.max(initial=0) + 2, -1, np.int32)
            id_of_point[points] = ids
            self._id_of_point = arrays.constant(id_of_point)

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

    def unmarked(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.bitwise.bitwise_and(ids, _STAND_IN - 1) if self._has_stand_ins else ids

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
        return tf.where(unknown, _STAND_IN + self._model.unknown_id, ids)
