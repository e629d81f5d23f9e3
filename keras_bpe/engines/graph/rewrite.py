"""The stages that rewrite text. Each finds the spans that it changes, and rewrites only those."""

from typing import assert_never

import tensorflow as tf

from keras_bpe.engines.graph.by_table import by_table
from keras_bpe.engines.graph.characters import LONGEST_COUNTED_RUN, Characters
from keras_bpe.engines.graph.text import Text
from keras_bpe.engines.graph.unicode_form import unicode_form
from keras_bpe.spec import masks, steps
from keras_bpe.spec.regex import literal_of
from keras_bpe.spec.rewrite_tables import table_of
from keras_bpe.spec.stages import Prefix, Rewrite
from keras_bpe.tensors import arrays


def rewrite(text: Text, stage: Rewrite | Prefix) -> Text:
    match stage:
        case Prefix():
            return _prefix(text, stage)
        case steps.UnicodeForm(form):
            return unicode_form(text, form)
        case _ if isinstance(stage, steps.TableStep):
            return by_table(text, table_of(stage))
        case steps.Strip():
            return _strip(text, stage)
        case steps.Replace(pattern, content):
            return _replace(text, pattern, content)
        case _:
            assert_never(stage)


def _prefix(text: Text, prefix: Prefix) -> Text:
    starts, ends = text.plain_segments()
    wanted = tf.ones_like(starts, tf.bool)
    for character in prefix.unless:
        heads = text.slices(starts, tf.minimum(ends, starts + len(character.encode())))
        wanted &= tf.not_equal(heads, character)
    if prefix.rows_only:
        next_rows = arrays.take(text.row_bounds, arrays.count_below(text.row_bounds, starts))
        wanted &= tf.equal(next_rows, starts)
    (starts,) = arrays.keep(wanted, starts)
    return text.rewrite(starts, starts, prefix.text)


def _replace(text: Text, pattern: str, content: str) -> Text:
    literal = (literal_of(pattern) or "").encode()
    if len(literal) == 1:  # An ASCII character can be found without reading the others.
        starts = arrays.positions(tf.equal(text.data, literal[0]) & ~text.reserved)
        return text.rewrite(starts, starts + 1, content)
    characters = Characters(text)
    matches = masks.matches_of(characters, pattern, LONGEST_COUNTED_RUN)
    return text.rewrite(*characters.spans(matches), content)


def _strip(text: Text, step: steps.Strip) -> Text:
    characters = Characters(text)
    matches = masks.runs(characters, masks.outer_whitespace(characters, step), None)
    return text.rewrite(*characters.spans(matches), "")
