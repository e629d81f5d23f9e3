"""Counts tokens, and cuts text to a number of them.

In both, `added` is the number of tokens that the layer puts around each text.
"""

from typing import Any

import tensorflow as tf

from keras_bpe.engines.graph import arrays, batches
from keras_bpe.engines.graph.batches import Nested
from keras_bpe.engines.graph.characters import Characters
from keras_bpe.engines.graph.frontend import Allowed, Encode, Frontend
from keras_bpe.engines.graph.inputs import as_integers, as_strings
from keras_bpe.engines.graph.text import Text
from keras_bpe.spec.layout import TEXT_ALONE


def count_tokens(frontend: Frontend, texts: Any, allowed: Allowed, added: int) -> Nested:
    texts = as_strings(texts)
    ids = _encode(frontend, frontend.engine.encode, batches.flatten(texts)[0], allowed)
    return _shaped_like(texts, tf.cast(ids.row_lengths(), tf.int32) + added)


def truncate(
    frontend: Frontend, texts: Any, max_tokens: Any, allowed: Allowed, added: int
) -> Nested:
    """Cuts each text before its first token too many.

    What is left can encode to more tokens than it had within the whole, so it is encoded again,
    and cut again if need be.
    """
    texts = as_strings(texts)
    strings, _ = batches.flatten(texts)
    room = _room(texts, as_integers(max_tokens), added)

    def cut_again(strings: tf.Tensor, unchecked: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        chosen, budgets = arrays.take(strings, unchecked), arrays.take(room, unchecked)
        _, starts, ends = _encode(frontend, frontend.engine.encode_with_offsets, chosen, allowed)
        first_extra = starts.row_starts() + tf.minimum(budgets, starts.row_lengths())
        unchecked, chosen, budgets, first_extra = arrays.keep(
            starts.row_lengths() > budgets, unchecked, chosen, budgets, first_extra
        )
        # Both count: offsets overlap where tokens share a character, and have gaps if trimmed.
        kept_ends = tf.where(
            budgets > 0, arrays.take(tf.pad(ends.values, [[1, 0]]), first_extra), 0
        )
        cuts = tf.minimum(kept_ends, arrays.take(starts.values, first_extra))
        return arrays.overwrite(strings, unchecked, _shortened(chosen, cuts)), unchecked

    with tf.device("/CPU:0"):
        everything = tf.range(tf.size(strings))
        strings, _ = arrays.loop(
            lambda _, left: arrays.any_in(left), cut_again, strings, everything
        )
        return _shaped_like(texts, strings)


def _encode(frontend: Frontend, encode: Encode, strings: tf.Tensor, allowed: Allowed) -> Any:
    return frontend.tokenize(
        strings,
        None,
        encode=encode,
        allowed=allowed,
        layout=TEXT_ALONE,
        dtype="int32",
        with_mask=False,
    )


def _room(texts: Nested, max_tokens: Nested, added: int) -> tf.Tensor:
    """The number of tokens that each text itself may have."""
    reason = ", for the tokens that go around each text" if added else ""
    message = f"max_tokens must be at least {added}{reason}."
    values, _ = batches.flatten(max_tokens)
    fits = tf.reduce_all(values >= added)
    if tf.executing_eagerly() and not fits:
        raise ValueError(f"{message} Received: {values.numpy().min()}")
    with tf.control_dependencies([tf.debugging.Assert(fits, [message])]):
        problem = "max_tokens is one integer, or has the shape of the texts."
        return batches.for_each(texts, max_tokens, problem) - added


def _shorten(strings: tf.Tensor, cuts: tf.Tensor) -> tf.Tensor:
    """Each string up to its cut. It loses at least one character, so that the loop ends."""
    text = Text.from_strings(strings)
    characters = Characters(text)
    last_starts = arrays.take(characters.offsets, characters.index(text.rows[1:]) - 1)
    return text.slices(text.rows[:-1], tf.minimum(text.rows[:-1] + cuts, last_starts))


_shortened = arrays.function(_shorten, tf.string, tf.int32)


def _shaped_like(batch: Nested, values: tf.Tensor) -> Nested:
    if isinstance(batch, tf.RaggedTensor):
        return batch.with_flat_values(_shaped_like(batch.flat_values, values))
    return tf.ensure_shape(tf.reshape(values, tf.shape(batch)), batch.shape)
