"""The stage that rewrites text by a table."""

from dataclasses import replace

import numpy as np
import tensorflow as tf

from keras_bpe.engines.graph.characters import Characters
from keras_bpe.engines.graph.longest import leftmost, longest_matches
from keras_bpe.engines.graph.text import Text
from keras_bpe.spec.characters import CODE_POINTS
from keras_bpe.spec.graphemes import grapheme_pattern
from keras_bpe.spec.regex import compile_regex
from keras_bpe.spec.rewrite_tables import LONGEST_WHOLE_GRAPHEME, RewriteTable, Role
from keras_bpe.tensors import arrays


def by_table(text: Text, table: RewriteTable) -> Text:
    characters = Characters(replace(text))  # So that what a branch caches does not leak out.
    points, offsets = characters.points, arrays.append(characters.offsets, text.size)
    roles = arrays.take(arrays.constant(table.roles), tf.minimum(points, len(table.roles) - 1))
    is_key, is_first, is_second = (tf.bitwise.bitwise_and(roles, int(it)) > 0 for it in Role)
    openings = (is_key | (is_first & characters.next(is_second))) & ~characters.reserved
    # The last edge is past all others, so that a search for any lands on one.
    edges = arrays.constant(np.append(table.trie.edges, np.iinfo(np.int64).max))

    def follow(states: tf.Tensor, at: tf.Tensor) -> tf.Tensor:
        wanted = states * CODE_POINTS + tf.cast(arrays.take(points, at), tf.int64)
        places = arrays.count_below(edges, wanted)
        return tf.cast(
            tf.where(tf.equal(arrays.take(edges, places), wanted), places + 1, -1), "int64"
        )

    def changes() -> list[tf.Tensor]:
        candidates = arrays.positions(openings)
        if table.by_graphemes:
            limits = _grapheme_limits(characters, offsets, candidates)
        else:
            limits = _surrounding(characters.first, candidates)[1]
        found = longest_matches(follow, arrays.constant(table.trie.values), candidates, limits)
        if table.by_graphemes:
            found = found._replace(
                ends=arrays.take(limits, arrays.count_below(candidates, found.starts))
            )
        starts, ends, values = arrays.keep(leftmost(found), *found)
        contents = arrays.take(arrays.constant(table.contents, tf.string), values)
        return [arrays.take(offsets, starts), arrays.take(offsets, ends), contents]

    return text.rewrite_if_any(openings, changes)


def _grapheme_limits(characters: Characters, offsets: tf.Tensor, at: tf.Tensor) -> tf.Tensor:
    """The end of the short cluster that starts at each character, or else that character's own."""
    graphemes = characters.matches(compile_regex(grapheme_pattern()).automaton)
    starts, ends = _surrounding(graphemes.starts, at)
    is_short = arrays.take(offsets, ends) - arrays.take(offsets, starts) <= LONGEST_WHOLE_GRAPHEME
    return tf.where(is_short & tf.equal(starts, at), ends, at + 1)


def _surrounding(first: tf.Tensor, at: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The start and the end of the group that holds each of `at`. One starts at each `first`."""
    bounds = arrays.append(arrays.positions(first), tf.size(first))
    following = arrays.count_up_to(bounds, at)
    return arrays.take(bounds, following - 1), arrays.take(bounds, following)
