"""Finds the matches of a pattern that has no rule of its own."""

import numpy as np
import tensorflow as tf

from keras_bpe.engines.graph import arrays
from keras_bpe.engines.graph.characters import Characters
from keras_bpe.spec import split_rules
from keras_bpe.spec.regex import Regex, compile_regex
from keras_bpe.spec.split_rules import Matches

_LONGEST_COUNTED_RUN = 8
_OPEN, _CLOSE = 1, 2


def find_matches(characters: Characters, pattern: str) -> Matches:
    """The matches outside placeholders."""
    regex = compile_regex(pattern)
    if regex.run and (regex.run[1] or 0) <= _LONGEST_COUNTED_RUN:
        charset, limit = regex.run
        return split_rules.runs(characters, characters.of(charset) & ~characters.reserved, limit)
    starts, inside = _search(characters, regex)
    return Matches(starts & ~characters.reserved, inside & ~characters.reserved)


def byte_spans(characters: Characters, matches: Matches) -> tuple[tf.Tensor, tf.Tensor]:
    goes_on = characters.next(matches.inside & ~matches.starts)
    return characters.spans(matches.starts, matches.inside & ~goes_on)


def _search(characters: Characters, regex: Regex) -> Matches:
    """Runs RE2 on the regex's letters, and has it bracket each match.

    Unlike tensorflow-text's `regex_split`, `regex_replace` is part of every TensorFlow runtime.
    """
    letters = tf.cast(arrays.take(arrays.constant(regex.letters), characters.points), tf.int32)
    before_text = characters.next(~arrays.take(regex.is_space, letters))
    twins = arrays.take(regex.before_text.astype(np.int32), letters)
    segments = tf.raw_ops.UnicodeEncode(
        input_values=tf.where(before_text, twins, letters),
        input_splits=arrays.append(arrays.positions(characters.first), tf.size(letters)),
        output_encoding="UTF-8",
    )
    bracketed = tf.strings.regex_replace(segments, regex.source, rf"{chr(_OPEN)}\0{chr(_CLOSE)}")
    data = tf.io.decode_raw(tf.strings.reduce_join(bracketed, axis=0), tf.uint8)
    opens = arrays.positions(tf.equal(data, _OPEN))
    brackets_before = 2 * tf.range(tf.size(opens))
    starts = opens - brackets_before
    ends = arrays.positions(tf.equal(data, _CLOSE)) - brackets_before - 1
    inside = arrays.mark(arrays.ranges(starts, ends).values, letters)
    return Matches(arrays.mark(starts, letters), inside)
