"""Traces tokens back to their bytes in the original text."""

import tensorflow as tf

from keras_bpe.engines.graph.characters import Characters
from keras_bpe.engines.graph.text import Edits, Text
from keras_bpe.engines.interface import SpanUnit
from keras_bpe.spec.characters import WHITESPACE, CharSet
from keras_bpe.tensors import arrays


def token_spans(
    original: Text,
    text: Text,
    row_splits: tf.Tensor,
    pieces: tf.Tensor,
    starts: tf.Tensor,
    trim: str,
    unit: SpanUnit,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns each token's start and end within its row. Both lie between characters.

    `row_splits` groups the tokens by row. `pieces` and `starts` say where each lies in `text`.
    """
    ends = tf.minimum(arrays.ends_of(starts, text.size), arrays.take(text.ends, pieces))
    last_bytes = ends - 1
    for edits in reversed(text.history):
        starts, last_bytes = _sources(edits, starts)[0], _sources(edits, last_bytes)[1]

    characters = Characters(original)
    starts = arrays.count_up_to(characters.offsets, starts) - 1
    ends = arrays.count_up_to(characters.offsets, last_bytes)
    rows = arrays.row_numbers(row_splits)
    if trim != "no":
        is_added = arrays.take(text.added_tokens, pieces) >= 0
        by_blanks = _trim(characters, CharSet.of(" "), starts, ends, trim)
        by_whitespace = _trim(characters, WHITESPACE, starts, ends, trim)
        starts, ends = tf.unstack(tf.where(is_added, by_whitespace, by_blanks), 2)
    if unit == "characters":
        row_bounds = characters.index(original.row_bounds)
    else:
        offsets, row_bounds = arrays.append(characters.offsets, original.size), original.row_bounds
        starts, ends = arrays.take(offsets, starts), arrays.take(offsets, ends)
    row_starts = arrays.take(row_bounds, rows)
    return starts - row_starts, ends - row_starts


def _sources(edits: Edits, at: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The first and last byte that each byte came from. An insertion comes from the next byte."""
    latest = arrays.count_up_to(edits.new_starts, at) - 1
    old_start, old_end, _, new_end = (arrays.take(column, latest) for column in edits)
    copied_from = at - new_end + old_end
    rewritten = at < new_end
    last = tf.maximum(old_start, old_end - 1)
    return tf.where(rewritten, old_start, copied_from), tf.where(rewritten, last, copied_from)


def _trim(
    characters: Characters, spaces: CharSet, starts: tf.Tensor, ends: tf.Tensor, trim: str
) -> tf.Tensor:
    solid = arrays.positions(~characters.of(spaces))
    solid = tf.concat([[-1], solid, [tf.size(characters.offsets)]], 0)
    trimmed = tf.minimum(arrays.take(solid, arrays.count_below(solid, starts)), ends)
    if trim == "keep_prefix":
        is_prefix = arrays.take(characters.first, starts) & tf.equal(trimmed, starts + 1)
        trimmed = tf.where(is_prefix, starts, trimmed)
    ends = arrays.take(solid, arrays.count_below(solid, ends) - 1) + 1
    return tf.stack([trimmed, tf.maximum(trimmed, ends)])
