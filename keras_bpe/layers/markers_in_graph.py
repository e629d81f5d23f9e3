"""The check of `core/marker_check.py`, as TensorFlow ops."""

from functools import partial

import tensorflow as tf

from keras_bpe.core.marker_check import SHOWN_BYTES, WAYS_ON, MarkerCheck
from keras_bpe.spec.ragged import Ragged
from keras_bpe.tensors import arrays

# TensorFlow would print a backslash before each quote.
_ADVICE = WAYS_ON.replace('"', "") + " An exported tokenizer has tokenize_plain."


def checked(
    markers: MarkerCheck,
    texts: tf.Tensor,
    splits: tf.Tensor,
    ids: tf.Tensor,
    word_splits: tf.Tensor | None,
    is_second: bool,
) -> list[tf.Tensor]:
    """Returns `splits` and `ids` again, which the graph then cannot use without the check."""
    if tf.executing_eagerly():
        words = None if word_splits is None else word_splits.numpy()
        markers.check(texts.numpy(), Ragged(ids.numpy(), splits.numpy()), words, is_second)
        return [splits, ids]
    is_suspect = markers.suspects(ids)
    search = partial(_complaints, markers, texts, splits, ids, is_suspect, word_splits, is_second)
    complaints = arrays.if_any(is_suspect, search, tf.constant([], tf.string))
    is_clean, message = ~arrays.is_not_empty(complaints), tf.strings.reduce_join(complaints, 0)
    with tf.control_dependencies([arrays.fail_unless(is_clean, message)]):
        return tf.identity_n([splits, ids])


def _complaints(
    markers: MarkerCheck,
    texts: tf.Tensor,
    splits: tf.Tensor,
    ids: tf.Tensor,
    is_suspect: tf.Tensor,
    word_splits: tf.Tensor | None,
    is_second: bool,
) -> tf.Tensor:
    """A vector with the message about the first marker, or an empty one."""
    places = arrays.positions(is_suspect)
    suspects = arrays.take(ids, places)
    nearest = arrays.count_below(markers.ids[:-1], suspects)
    is_marker = tf.equal(arrays.take(markers.ids, nearest), suspects)
    # From here on, a vector has the first marker's value, or is empty.
    place, which = (arrays.before(found, 1) for found in arrays.keep(is_marker, places, nearest))
    marker = arrays.take(list(markers.markers.values()), which)
    at = arrays.count_up_to(splits, place) - 1
    number = at if word_splits is None else arrays.count_up_to(word_splits, at) - 1
    subject = "Text ", tf.as_string(number), " of text_pair" if is_second else ""
    excerpt = _words_around(marker, arrays.take(texts, at))
    problem = " spells ", marker, ", a marker of the chat template, in: ", excerpt
    return tf.strings.join([*subject, *problem, " ... ", _ADVICE])


def _words_around(marker: tf.Tensor, text: tf.Tensor) -> tf.Tensor:
    separator = tf.strings.reduce_join(marker, 0)
    before = arrays.before(
        tf.raw_ops.StringSplitV2(input=text, sep=separator, maxsplit=1).values, 1
    )
    start = tf.maximum(tf.strings.length(before) - SHOWN_BYTES, 0)
    length = tf.strings.length(before) - start + tf.strings.length(marker) + SHOWN_BYTES
    # Python cannot raise an error whose message has a part of a character.
    return arrays.valid_utf8(tf.strings.substr(text, start, length))
