"""Turns ids back into text."""

from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from keras_bpe.engines.graph import scans
from keras_bpe.spec.decoding import text_strip
from keras_bpe.spec.ragged import row_splits_of
from keras_bpe.spec.streaming import fallback_bytes, skipped_ids
from keras_bpe.spec.tables import Tables
from keras_bpe.tensors import arrays


class Decoder:
    """The steps of decoding, for whole rows and for streams.

    Attributes:
        is_byte: The `mask_table` of the ids of `<0xNN>` tokens, or `None` without byte fallback.
    """

    def __init__(self, tables: Tables) -> None:
        spec = tables.spec
        self._size = len(spec.tokens)
        # A token that opens a text may lose a leading space: those forms follow the others.
        forms = [tables.decoded]
        if tables.decoded_first is not tables.decoded:
            forms.append(tables.decoded_first)
        # As one string, since a tensor of many is slow to make, to export and to load.
        self._bytes = arrays.constant(b"".join(form.values.tobytes() for form in forms))
        lengths = np.concatenate([form.lengths for form in forms])
        self._bounds = arrays.constant(row_splits_of(lengths), tf.int32)
        self._first_offset = self._size * (len(forms) - 1)
        self._strip = text_strip(spec.decoders)
        if self._strip.all_leading:
            self._is_blank = arrays.mask_table(tables.decoded_first.lengths == 0)
        self._is_known = arrays.mask_table(np.append(tables.is_known, False))
        self._is_special = self._mask(skipped_ids(spec))
        self.is_byte = self._mask(byte_ids) if (byte_ids := fallback_bytes(spec)) else None

    def select(
        self, ids: tf.RaggedTensor, wanted: tf.Tensor, skip_special_tokens: bool, errors: str
    ) -> list[tf.Tensor]:
        """Returns the ids that give text, and the row of each."""
        values = ids.values
        indexes = tf.where((values >= 0) & (values < self._size), values, self._size)
        known = arrays.look_up(self._is_known, indexes)
        checks = [_reject(arrays.keep(wanted & ~known, values)[0])] if errors == "keep" else []
        with tf.control_dependencies(checks):
            wanted &= known
        if skip_special_tokens:
            wanted &= ~arrays.look_up(self._is_special, indexes)
        return arrays.keep(wanted, indexes, ids.value_rowids())

    def spell(
        self, tokens: tf.Tensor, rows: tf.Tensor, started: tf.Tensor, errors: str
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns each row's bytes, and which have `started`: a later token does not open them."""
        first = arrays.changes(rows)
        opens = first & ~arrays.take(started, rows)
        starting_rows = rows
        if self._strip.all_leading:
            is_blank = arrays.look_up(self._is_blank, tokens)
            opens = scans.spread(opens, arrays.shift(is_blank, 1) & ~first, 1)
            (starting_rows,) = arrays.keep(~is_blank, rows)
        forms = tf.where(opens, tokens + self._first_offset, tokens)
        starts, ends = arrays.take(self._bounds, forms), arrays.take(self._bounds, forms + 1)
        strings = tf.strings.substr(self._bytes, starts, ends - starts)
        if errors == "replace" and self.is_byte is not None:
            strings = _replace_bad_runs(strings, arrays.look_up(self.is_byte, tokens), first)
        return join(strings, rows, tf.size(started)), started | arrays.mark(starting_rows, started)

    def without_trailing(self, texts: tf.Tensor) -> tf.Tensor:
        """Strips the ends of whole texts, if the decoders do."""
        if not self._strip.trailing:
            return texts
        last = tf.strings.substr(tf.strings.join([b"\xff", texts]), -1, 1)
        sizes = tf.strings.length(texts) - tf.cast(tf.equal(last, self._strip.trailing), tf.int32)
        return tf.strings.substr(texts, tf.zeros_like(sizes), sizes)

    def _mask(self, ids: Iterable[int]) -> tf.Tensor:
        return arrays.mask_table(np.isin(np.arange(self._size + 1), list(ids)))


def _reject(unknown: tf.Tensor) -> tf.Operation:
    message = 'These ids are not in the vocabulary. Pass errors="replace" to drop them:'
    return tf.debugging.Assert(~arrays.is_not_empty(unknown), [message, unknown], summarize=5)


def _replace_bad_runs(strings: tf.Tensor, is_byte: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
    """As in the reference, every byte of a run of `<0xNN>` tokens is lost if one is not valid."""
    runs = arrays.group_numbers(first | arrays.changes(is_byte))
    joined = join(strings, runs, tf.size(runs))
    is_bad = arrays.take(tf.not_equal(joined, arrays.valid_utf8(joined)), runs)
    return tf.where(is_bad & is_byte, "\ufffd", strings)


def join(strings: tf.Tensor, groups: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Concatenates by ascending `groups`. `unsorted_segment_join` would take quadratic time."""
    offsets = arrays.row_splits_of(tf.strings.length(strings))
    numbers = tf.range(tf.cast(count, groups.dtype) + 1)
    edges = arrays.take(offsets, arrays.count_below(groups, numbers))
    return tf.strings.substr(tf.strings.reduce_join(strings), edges[:-1], arrays.lengths_of(edges))
