"""Encodes only the end of each text that its row needs. `kernel/excerpts.h` is the kernel's."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import get_args

import tensorflow as tf

from keras_bpe.engines.graph.characters import Characters
from keras_bpe.engines.graph.resources import Function
from keras_bpe.engines.graph.text import Text
from keras_bpe.spec.characters import CharSet
from keras_bpe.spec.description import Side
from keras_bpe.spec.layout import Need
from keras_bpe.spec.stages import Prefix, stages_of
from keras_bpe.spec.tables import Tables
from keras_bpe.tensors import arrays

LEAST_SAVING = 2**14  # A further round takes as long as so many bytes.
_BYTES_A_TOKEN = 6  # More than most text has, so that one round is usually enough.
_SEARCHED_BYTES = 256


class Excerpts:
    """An excerpt ends at a seam, so its ids are those that it has within the whole text."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._cut = {
            ways: Function(partial(self._cut_at_seams, *ways), tf.string, tf.int32)
            for ways in product(get_args(Side), (False, True))
        }

    def can_serve(self, need: Need) -> bool:
        """An excerpt that has lost its left side would get a prefix which the text has not."""
        has_prefix = any(isinstance(stage, Prefix) for stage in stages_of(self._tables.spec))
        return bool(self._tables.seams.separators) and not (need.loses == "left" and has_prefix)

    def encode(
        self, strings: tf.Tensor, need: Need, encode: Callable[[tf.Tensor], Sequence[tf.Tensor]]
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """A text whose excerpt gave too few tokens gets a longer one in the next round."""
        cut = self._cut[need.loses, need.checks_markers]

        def one_round(
            texts: tf.Tensor, rows: tf.Tensor, reach: tf.Tensor, *done: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            lengths = tf.strings.length(texts)
            saves = tf.reduce_sum(tf.maximum(lengths - reach, 0)) > LEAST_SAVING
            excerpts = arrays.only_if(saves, lambda: cut(texts, reach[None]), texts)
            splits, new_ids = encode(excerpts)
            is_short = splits[1:] - splits[:-1] < need.tokens
            again = arrays.keep(is_short & (tf.strings.length(excerpts) < lengths), texts, rows)
            # A later round overwrites what an earlier one said of a row.
            ids, bounds = done
            splits += tf.size(ids)
            spans = tf.stack([splits[:-1], splits[1:]], 1)
            bounds = tf.tensor_scatter_nd_update(bounds, rows[:, None], spans)
            return *again, tf.minimum(reach, 2**28) * 4, tf.concat([ids, new_ids], 0), bounds

        count = tf.size(strings)
        nothing = tf.zeros([0], tf.int32), tf.zeros([count, 2], tf.int32)
        start = strings, tf.range(count), need.tokens * _BYTES_A_TOKEN, *nothing
        *_, ids, bounds = arrays.loop(lambda texts, *_: arrays.any_in(texts), one_round, *start)
        places = arrays.ranges(bounds[:, 0], bounds[:, 1])
        return places.row_splits, arrays.take(ids, places.values)

    def _cut_at_seams(
        self, loses: Side, checks_markers: bool, texts: tf.Tensor, reach: tf.Tensor
    ) -> tf.Tensor:
        """At least `reach` bytes of each text. One without a seam near there stays whole."""
        lengths, seams = tf.strings.length(texts), self._tables.seams
        origins = reach if loses == "right" else lengths - reach - _SEARCHED_BYTES
        origins = tf.minimum(tf.maximum(origins, 0), lengths)
        searched = Text.from_strings(
            tf.strings.substr(texts, origins, tf.fill(tf.shape(origins), _SEARCHED_BYTES))
        )
        characters, bounds = Characters(searched), searched.row_bounds
        after_letter = characters.previous(characters.of(seams.letters))
        separator = characters.of(CharSet.of("".join(seams.separators)))
        (offsets,) = arrays.keep(after_letter & separator, characters.offsets)
        firsts = arrays.count_below(offsets, bounds[:-1])
        found = arrays.take(arrays.append(offsets, searched.size), firsts)
        stays_whole = (found >= bounds[1:]) | (lengths <= reach)
        if checks_markers:
            stays_whole |= self._spell_markers(texts)
        cuts, zeros = origins + found - bounds[:-1], tf.zeros_like(lengths)
        if loses == "right":
            return tf.strings.substr(texts, zeros, tf.where(stays_whole, lengths, cuts))
        return tf.strings.substr(texts, tf.where(stays_whole, zeros, cuts), lengths)

    def _spell_markers(self, texts: tf.Tensor) -> tf.Tensor:
        """Replacing skips ahead to a marker's first byte, where matching would read every one."""
        markers = self._tables.spec.marker_ids
        pattern = "|".join("".join(rf"\x{{{ord(c):x}}}" for c in marker) for marker in markers)
        without = tf.strings.regex_replace(texts, pattern, "", replace_global=False)
        return tf.strings.length(without) < tf.strings.length(texts)
