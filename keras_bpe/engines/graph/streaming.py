"""Decodes ids as they come, with the state passed in and out.

A row's state is "1" if a token has been spelled or else "0", then in base64 the bytes held back.
With stop strings, a dot and in base64 the text that is withheld for them follow.
That is valid UTF-8, which a server needs, and the empty string reads as a new stream.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from keras_bpe.engines.graph import decode
from keras_bpe.engines.graph.resources import Function
from keras_bpe.spec.stop_strings import StopStrings
from keras_bpe.spec.streaming import StreamRules
from keras_bpe.tensors import arrays, batches
from keras_bpe.tensors.batches import Batch
from keras_bpe.tensors.inputs import as_integers, as_strings, masked_rows

_BASE64 = r"([\w-]{4})*([\w-]{2,3})?"
_STATE = rf"([01]{_BASE64}(\.{_BASE64})?)?"


class Stepper:
    def __init__(self, rules: StreamRules, decoder: decode.Decoder) -> None:
        self._rules = rules
        self._decoder = decoder
        if rules.run_bytes:
            id_of_byte = np.zeros(256, np.int64)
            id_of_byte[list(rules.run_bytes.values())] = list(rules.run_bytes)
            self._id_of_byte = arrays.constant(id_of_byte)
            self._byte_of_id = arrays.constant(
                [bytes([rules.run_bytes.get(id, 0)]) for id in range(max(rules.run_bytes) + 1)]
            )
        self._advance = Function(self._step, tf.int64, tf.int64, tf.bool, tf.string, tf.bool)

    @arrays.on_cpu
    def __call__(self, ids: Any, state: Any, mask: Any, final: Any) -> tuple[Batch, Batch]:
        rows, wanted, restore = masked_rows(ids, mask)
        texts = restore(tf.zeros([rows.nrows()], tf.string))
        problem = "is one value, or has the shape of the ids without their last axis."
        state = batches.for_each(texts, as_strings(state), f"state {problem}")
        final = batches.for_each(texts, as_integers(final), f"final {problem}")
        splits = tf.cast(rows.row_splits, tf.int64)
        texts, state = self._advance(rows.values, splits, wanted, state, tf.cast(final, tf.bool))
        return restore(texts), restore(state)

    @arrays.on_cpu
    def stopped(self, state: Any) -> Batch:
        states, restore = batches.flatten(as_strings(state))
        held, withheld = _read(states)
        if not self._rules.stops:
            return restore(tf.zeros_like(held, tf.bool))
        whole, _ = self._rules.stops.patterns(end=r"\z")
        return restore(tf.strings.regex_full_match(withheld + held, rf"\C*(?:{whole})\C*"))

    def _step(
        self,
        ids: tf.Tensor,
        splits: tf.Tensor,
        wanted: tf.Tensor,
        state: tf.Tensor,
        final: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        rules = self._rules
        started = tf.equal(tf.strings.substr(state, 0, 1), "1") | rules.continues_text
        held, withheld = _read(state)
        new = tf.RaggedTensor.from_row_splits(ids, splits, validate=False)
        tokens, rows = self._decoder.select(new, wanted, bool(rules.skipped), rules.errors)
        if rules.run_bytes:
            tokens, rows, held = self._hold_last_run(tokens, rows, held, final)
            texts, started = self._decoder.spell(tokens, rows, started, rules.errors)
        else:
            texts, started = self._decoder.spell(tokens, rows, started, rules.errors)
            texts = held + texts
            texts, held = _hold_unfinished(texts, self._decoder.without_trailing(texts), final)
        state = tf.where(started, "1", "0") + tf.io.encode_base64(held)
        texts = arrays.valid_utf8(texts) if rules.errors == "replace" else texts
        if rules.stops:
            texts, withheld = _cut_at_stops(withheld + texts, rules.stops, final)
            state += "." + tf.io.encode_base64(withheld)
        return texts, tf.where(final, "", state)

    def _hold_last_run(
        self, tokens: tf.Tensor, rows: tf.Tensor, held: tf.Tensor, final: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Puts the held run before each row, and takes off the run that the row now ends with."""
        held_bytes = tf.io.decode_raw(tf.strings.reduce_join(held), tf.uint8)
        held_rows = arrays.row_numbers(arrays.row_splits_of(tf.strings.length(held)))
        tokens = tf.concat(
            [arrays.take(self._id_of_byte, tf.cast(held_bytes, tf.int32)), tokens], 0
        )
        rows = tf.concat([tf.cast(held_rows, rows.dtype), rows], 0)
        order = tf.argsort(rows, stable=True)
        tokens, rows = arrays.take(tokens, order), arrays.take(rows, order)

        places = tf.range(tf.size(tokens))
        ends_run = ~arrays.look_up(self._decoder.is_byte, tokens) | arrays.take(final, rows)
        last = tf.math.unsorted_segment_max(tf.where(ends_run, places, -1), rows, tf.size(held))
        waits = places > arrays.take(last, rows)
        run, run_rows = arrays.keep(waits, tokens, rows)
        tokens, rows = arrays.keep(~waits, tokens, rows)
        return (
            tokens,
            rows,
            decode.join(arrays.take(self._byte_of_id, run), run_rows, tf.size(held)),
        )


def _read(state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The bytes that are held back, and the text that is withheld for stop strings."""
    is_state = tf.reduce_all(tf.strings.regex_full_match(state, _STATE))
    problem = tf.constant("state is the second value that step returned, or empty to start.")
    with tf.control_dependencies([tf.raw_ops.Assert(condition=is_state, data=[problem])]):
        held, withheld = (
            tf.io.decode_base64(tf.strings.regex_replace(state, others, ""))
            for others in (r"^[01]|\..*", r"^[^.]*\.?")
        )
    return held, withheld


def _cut_at_stops(
    texts: tf.Tensor, stops: StopStrings, final: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """As `StopStrings.cut`."""
    before_whole, before_begun = (
        tf.strings.regex_replace(texts, rf"(?:{pattern})\C*", "", replace_global=False)
        for pattern in stops.patterns(end=r"\z")
    )
    given = tf.where(final, before_whole, before_begun)
    starts = tf.strings.length(given)
    return given, tf.strings.substr(texts, starts, tf.fill(tf.shape(starts), stops.window))


def _hold_unfinished(
    texts: tf.Tensor, stripped: tf.Tensor, final: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Cuts each text before a last character that lacks some bytes, or that is `stripped`."""
    ending = tf.io.decode_raw(tf.strings.substr("..." + texts, -3, 3), tf.uint8)
    third_last, second_last, last = tf.unstack(tf.reshape(ending, [-1, 3]), axis=1)

    def follows(byte: tf.Tensor) -> tf.Tensor:
        return (byte >= 0x80) & (byte < 0xC0)

    size = tf.where((third_last >= 0xF0) & follows(second_last) & follows(last), 3, 0)
    size = tf.where((second_last >= 0xE0) & follows(last), 2, size)
    size = tf.where(final, 0, tf.where(last >= 0xC2, 1, size))
    lengths = tf.strings.length(texts)
    ends = tf.minimum(lengths - size, tf.strings.length(stripped))
    return tf.strings.substr(texts, 0 * ends, ends), tf.strings.substr(texts, ends, lengths - ends)
