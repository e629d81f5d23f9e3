"""Stage 2b: the pre-tokenizers, which cut the plain segments into pieces."""

from dataclasses import replace

import tensorflow as tf

from keras_bpe.engines.graph import arrays
from keras_bpe.engines.graph.characters import Characters
from keras_bpe.engines.graph.matching import find_matches
from keras_bpe.engines.graph.normalize import replace_matches
from keras_bpe.engines.graph.text import Text
from keras_bpe.spec import split_rules, steps
from keras_bpe.spec.regex import escape


def pre_tokenize(text: Text, step: steps.PreTokenizer) -> Text:
    match step:
        case steps.Split():
            return _split(text, step)
        case steps.PrefixSpace():
            return _prefix(text, " ", rows_only=False)
        case steps.Metaspace(mark, scheme, splits):
            text = replace_matches(text, " ", mark)
            if scheme != "never":
                text = _prefix(text, mark, rows_only=scheme == "first")
            return _split(text, steps.Split(escape(mark), "MergedWithNext")) if splits else text


def _split(text: Text, step: steps.Split) -> Text:
    characters = Characters(text)
    if rule := split_rules.rule_for(step):
        return _cut(text, characters, rule(characters))
    matches = find_matches(characters, step.pattern)
    starts, hit = split_rules.apply_behavior(characters, matches, step)
    text = _cut(text, characters, starts)
    if step.behavior != "Removed":
        return text
    (pieces_hit,) = arrays.keep(characters.at(text.starts), hit)
    starts, ends = arrays.keep(pieces_hit & (text.added_tokens < 0), text.starts, text.ends)
    return text.rewrite(starts, ends, "")


def _cut(text: Text, characters: Characters, starts: tf.Tensor) -> Text:
    starts = characters.first | (starts & ~characters.reserved)
    return replace(text, starts=arrays.keep(starts, characters.offsets)[0])


def _prefix(text: Text, prefix: str, rows_only: bool) -> Text:
    """Puts `prefix` before the plain segments that lack it."""
    starts, ends = text.plain_segments()
    heads = text.slices(starts, tf.minimum(ends, starts + len(prefix.encode())))
    lacking = tf.not_equal(heads, prefix)
    if rows_only:
        lacking &= tf.equal(arrays.take(text.rows, arrays.count_below(text.rows, starts)), starts)
    (starts,) = arrays.keep(lacking, starts)
    return text.rewrite(starts, starts, prefix)
