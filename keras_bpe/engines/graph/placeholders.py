"""The stage that finds the added tokens, and makes each a placeholder segment."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import tensorflow as tf

from keras_bpe.engines.graph.characters import Characters
from keras_bpe.engines.graph.longest import Found, leftmost, longest_matches
from keras_bpe.engines.graph.resources import hash_table
from keras_bpe.engines.graph.text import Placeholders, Text
from keras_bpe.spec.characters import WHITESPACE, word_characters
from keras_bpe.spec.plain import searched_tokens
from keras_bpe.spec.tables import Tables
from keras_bpe.tensors import arrays

_FILTER_RANGES = 6


class TokenFinder:
    """One pass for added tokens: leftmost, then longest, then filtered as the reference does."""

    def __init__(self, tables: Tables, normalized: bool) -> None:
        trie, added_tokens = tables.trie(normalized), tables.spec.added_tokens
        states = np.arange(1, len(trie.values), dtype=np.int64)
        self.hash_table = hash_table(tf.lookup.KeyValueTensorInitializer(trie.edges, states), -1)
        self._token_at_state = arrays.constant(trie.values)
        # Candidates are picked by their first two bytes.
        texts = [text.encode() for text in searched_tokens(tables.spec, normalized)]
        depth = min(2, *map(len, texts))
        self._filters = [_cover({text[at] for text in texts}) for at in range(depth)]
        searched = trie.values[trie.values >= 0]
        flags = {
            name: np.array([getattr(token, name) for token in added_tokens])
            for name in ("single_word", "lstrip", "rstrip")
        }
        self._flags = {name: flag for name, flag in flags.items() if flag[searched].any()}

    def __call__(self, text: Text, allowed: tf.Tensor) -> Text:
        """`allowed` has one boolean for each added token."""
        possible, *seconds = (arrays.in_ranges(text.data, members) for members in self._filters)
        for second in seconds:
            possible &= arrays.shift(second, 1, backward=True)
        unchanged = text.starts, text.placeholders

        def search() -> tuple[tf.Tensor, Placeholders]:
            # A branch gets its own copy, so that what a Text caches does not leak out of it.
            own = replace(text)
            found = self._longest_matches(own, arrays.positions(possible & ~own.reserved))
            return arrays.if_any(
                found.starts,
                lambda: with_placeholders(replace(text), self._accept(text, found, allowed)),
                unchanged,
            )

        starts, placeholders = arrays.if_any(possible, search, unchanged)
        return replace(text, starts=starts, placeholders=placeholders)

    def _longest_matches(self, text: Text, candidates: tf.Tensor) -> Found:
        def follow(states: tf.Tensor, at: tf.Tensor) -> tf.Tensor:
            data = tf.cast(arrays.take(text.data, at), tf.int64)
            return self.hash_table.lookup(states * 256 + data)

        limits = arrays.take(text.ends, arrays.count_up_to(text.starts, candidates) - 1)
        return longest_matches(follow, self._token_at_state, candidates, limits)

    def _accept(self, text: Text, matches: Found, allowed: tf.Tensor) -> Placeholders:
        # A rejected match still hides those that overlap it.
        wanted = leftmost(matches) & arrays.take(allowed, matches.values)
        found = Placeholders(*arrays.keep(wanted, *matches))
        if not self._flags:
            return found
        characters = Characters(replace(text))
        starts, ends = characters.index(found.starts), characters.index(found.ends)
        tokens = found.tokens
        if "single_word" in self._flags:
            word = characters.of(word_characters())
            touches = arrays.take(characters.previous(word), starts)
            touches |= arrays.take(characters.next(word), ends - 1)
            rejected = touches & self._flag("single_word", tokens)
            starts, ends, tokens = arrays.keep(~rejected, starts, ends, tokens)
        if self._flags.keys() - {"single_word"}:
            starts, ends, tokens = self._swallow_whitespace(characters, starts, ends, tokens)
        offsets = arrays.append(characters.offsets, tf.size(text.data))
        return Placeholders(arrays.take(offsets, starts), arrays.take(offsets, ends), tokens)

    def _swallow_whitespace(
        self, characters: Characters, starts: tf.Tensor, ends: tf.Tensor, tokens: tf.Tensor
    ) -> list[tf.Tensor]:
        space = characters.of(WHITESPACE)
        size = tf.size(space)
        if "rstrip" in self._flags:
            stops = arrays.append(arrays.positions(~space | characters.first), size)
            stop = arrays.take(stops, arrays.count_below(stops, ends))
            ends = tf.where(self._flag("rstrip", tokens), stop, ends)
        if "lstrip" in self._flags:
            stops = arrays.positions(~characters.previous(space))
            stop = arrays.take(stops, arrays.count_up_to(stops, starts) - 1)
            stop = tf.maximum(stop, arrays.shift(ends, 1))
            starts = tf.where(self._flag("lstrip", tokens), stop, starts)
            starts, ends, tokens = arrays.keep(starts < ends, starts, ends, tokens)
        # A token within swallowed whitespace is still emitted.
        return [starts, tf.minimum(ends, arrays.ends_of(starts, size)), tokens]

    def _flag(self, name: str, tokens: tf.Tensor) -> tf.Tensor:
        return arrays.take(self._flags[name], tokens)


def with_placeholders(text: Text, new: Placeholders) -> tuple[tf.Tensor, Placeholders]:
    edges = arrays.mark(
        arrays.joined(text.starts, new.starts, new.ends), arrays.append(text.data, 0)
    )
    both = Placeholders(*map(arrays.joined, text.placeholders, new))
    return arrays.positions(arrays.before(edges, -1)), both


def _cover(values: set[int]) -> np.ndarray:
    """A mask of 256 that holds `values` in a few ranges, with the narrowest gaps filled."""
    members = np.zeros(256, bool)
    members[min(values) : max(values) + 1] = True
    gaps = sorted(pairwise(sorted(values)), key=lambda pair: pair[0] - pair[1])
    for before, after in gaps[: _FILTER_RANGES - 1]:
        members[before + 1 : after] = False
    return members
