"""Turns ids back into text."""

import numpy as np
import tensorflow as tf

from keras_bpe.engines.graph import arrays
from keras_bpe.spec import steps
from keras_bpe.spec.alphabet import FALLBACK_TOKENS
from keras_bpe.spec.tables import Tables


class Decoder:
    def __init__(self, tables: Tables) -> None:
        spec = tables.spec
        self._size = len(spec.tokens)
        later = tables.decoded(first=False)
        first = tables.decoded(first=True) if spec.decoders != (steps.ByteLevel(),) else []
        # A token that opens a text may lose a leading space: those forms follow the others.
        self._strings = arrays.constant([*later, *first], tf.string)
        self._first_offset = len(first)
        tokens = np.array(spec.tokens, object)
        self._is_known = arrays.constant(np.append(tokens != "", False))
        named = [id for id in (spec.start_id, spec.end_id, spec.pad_id) if id is not None]
        self._is_special = self._mask([*spec.special_ids.values(), *named])
        self._is_fallback = None
        if steps.ByteFallback() in (spec.decoders or ()):
            self._is_fallback = self._mask([spec.ids[t] for t in FALLBACK_TOKENS if t in spec.ids])

    def __call__(
        self, ids: tf.RaggedTensor, wanted: tf.Tensor, skip_special_tokens: bool, errors: str
    ) -> tf.Tensor:
        """Decodes each row of `ids`, leaving out the values that are not `wanted`."""
        values = tf.cast(ids.values, tf.int64)
        indexes = tf.where((values >= 0) & (values < self._size), values, self._size)
        known = arrays.take(self._is_known, indexes)
        checks = [_reject(arrays.keep(wanted & ~known, values)[0])] if errors == "keep" else []
        with tf.control_dependencies(checks):
            wanted &= known
        if skip_special_tokens:
            wanted &= ~arrays.take(self._is_special, indexes)
        indexes, rows = arrays.keep(wanted, indexes, ids.value_rowids())

        first = arrays.changes(rows)
        strings = arrays.take(self._strings, tf.where(first, indexes + self._first_offset, indexes))
        if errors == "replace" and self._is_fallback is not None:
            strings = _replace_bad_runs(strings, arrays.take(self._is_fallback, indexes), first)
        texts = _join(strings, rows, ids.nrows())
        return _valid(texts) if errors == "replace" else texts

    def _mask(self, ids: list[int]) -> tf.Tensor:
        return arrays.constant(np.isin(np.arange(self._size + 1), ids))


def _reject(unknown: tf.Tensor) -> tf.Operation:
    message = 'These ids are not in the vocabulary. Pass errors="replace" to drop them:'
    return tf.debugging.Assert(~arrays.any_in(unknown), [message, unknown], summarize=5)


def _replace_bad_runs(strings: tf.Tensor, is_byte: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
    """As in the reference, every byte of a run of `<0xNN>` tokens is lost if one is not valid."""
    runs = arrays.group_numbers(first | arrays.changes(is_byte))
    joined = _join(strings, runs, tf.size(runs))
    is_bad = arrays.take(tf.not_equal(joined, _valid(joined)), runs)
    return tf.where(is_bad & is_byte, "\ufffd", strings)


def _join(strings: tf.Tensor, groups: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Concatenates by ascending `groups`. `unsorted_segment_join` would take quadratic time."""
    offsets = tf.cumsum(arrays.append(tf.strings.length(strings), 0), exclusive=True)
    numbers = tf.range(tf.cast(count, groups.dtype) + 1)
    edges = arrays.take(offsets, arrays.count_below(groups, numbers))
    return tf.strings.substr(tf.strings.reduce_join(strings), edges[:-1], edges[1:] - edges[:-1])


def _valid(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", errors="replace")
