"""Encodes only the end of each text that its row needs. `kernel/excerpts.h` is the kernel's."""

from collections.abc import Callable, Sequence
from functools import partial

import tensorflow as tf

from keras_bpe.spec.characters import CharSet
from keras_bpe.spec.layout import Need
from keras_bpe.spec.regex import pattern_for_any
from keras_bpe.spec.stages import Prefix, stages_of
from keras_bpe.spec.tables import Tables
from keras_bpe.tensors import arrays

Encode = Callable[[tf.Tensor], Sequence[tf.Tensor]]

LEAST_SAVING = 2**14  # A further round takes as long as so many bytes.
_BYTES_A_TOKEN = 6  # More than most text has, so that one round is usually enough.
_SEARCHED_BYTES = 256


class Excerpts:
    """An excerpt ends at a seam, so its ids are those that it has within the whole text."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    def can_serve(self, need: Need) -> bool:
        """An excerpt that has lost its left side would get a prefix which the text has not."""
        has_prefix = any(isinstance(stage, Prefix) for stage in stages_of(self._tables.spec))
        letters, separators = self._tables.seams
        return bool(letters.edges and separators) and not (need.loses == "left" and has_prefix)

    def encode(self, strings: tf.Tensor, need: Need, encode: Encode) -> Sequence[tf.Tensor]:
        """A text whose excerpt gave too few tokens gets a longer one in the next round.

        The first round stands outside the loop, where TensorFlow would optimize it a second time.
        """
        attempt, reach = partial(self._attempt, need, encode), need.tokens * _BYTES_A_TOKEN
        splits, ids, is_short = attempt(strings, reach)

        def next_round(
            rows: tf.Tensor, reach: tf.Tensor, ids: tf.Tensor, bounds: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            """Its ids go after the others, and `bounds` says where each row's latest lie."""
            reach = tf.minimum(reach, 2**28) * 4
            splits, new_ids, is_short = attempt(arrays.take(strings, rows), reach)
            spans = _bounds(splits + tf.size(ids))
            bounds = tf.tensor_scatter_nd_update(bounds, tf.expand_dims(rows, 1), spans)
            return *arrays.keep(is_short, rows), reach, arrays.joined(ids, new_ids), bounds

        def with_further_rounds() -> tuple[tf.Tensor, tf.Tensor]:
            start = arrays.positions(is_short), reach, ids, _bounds(splits)
            *_, pool, bounds = arrays.loop(
                lambda rows, *_: arrays.is_not_empty(rows), next_round, *start
            )
            places = arrays.ranges(*tf.unstack(bounds, 2, axis=1))
            return places.row_splits, arrays.take(pool, places.values)

        return arrays.if_any(is_short, with_further_rounds, (splits, ids))

    def _attempt(
        self, need: Need, encode: Encode, texts: tf.Tensor, reach: tf.Tensor | int
    ) -> tuple[tf.Tensor, ...]:
        """The excerpts' row splits and ids, and the mask of those that were cut too short."""
        lengths = tf.strings.length(texts)
        saves = tf.reduce_sum(tf.maximum(lengths - reach, 0), 0) > LEAST_SAVING
        excerpts = arrays.only_if(saves, partial(self._cut, need, texts, lengths, reach), texts)
        splits, ids = encode(excerpts)
        has_too_few = arrays.lengths_of(splits) < need.tokens
        return splits, ids, has_too_few & (tf.strings.length(excerpts) < lengths)

    def _cut(
        self, need: Need, texts: tf.Tensor, lengths: tf.Tensor, reach: tf.Tensor | int
    ) -> tf.Tensor:
        """At least `reach` bytes of each text. One without a seam near there stays whole."""
        origins = reach if need.loses == "right" else lengths - reach - _SEARCHED_BYTES
        origins, zeros = tf.minimum(tf.maximum(origins, 0), lengths), tf.zeros_like(lengths)
        searched = tf.strings.substr(texts, origins, zeros + _SEARCHED_BYTES)
        letters, separators = self._tables.seams
        # What is left ends with the first seam's letter. `\C` is any byte, also an invalid one.
        from_a_seam = rf"({letters.pattern}){CharSet.of(''.join(separators)).pattern}\C*"
        found = _length_after_replacing(searched, from_a_seam, r"\1")
        stays_whole = tf.equal(found, tf.strings.length(searched)) | (lengths <= reach)
        if need.checks_markers:
            # Replacing skips ahead to a marker's first byte, where matching would read every one.
            markers = pattern_for_any(self._tables.spec.marker_ids)
            stays_whole |= _length_after_replacing(texts, markers, "") < lengths
        if need.loses == "right":
            return tf.strings.substr(texts, zeros, tf.where(stays_whole, lengths, origins + found))
        return tf.strings.substr(texts, tf.where(stays_whole, zeros, origins + found), lengths)


def _bounds(splits: tf.Tensor) -> tf.Tensor:
    return tf.stack([arrays.before(splits, -1), arrays.after(splits, 1)], 1)


def _length_after_replacing(texts: tf.Tensor, pattern: str, content: str) -> tf.Tensor:
    return tf.strings.length(
        tf.strings.regex_replace(texts, pattern, content, replace_global=False)
    )
