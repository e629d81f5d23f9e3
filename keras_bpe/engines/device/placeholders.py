"""The stage that finds the added tokens, and makes each a placeholder."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from keras import ops

from keras_bpe.engines.device import arrays
from keras_bpe.engines.device.arrays import Tensor
from keras_bpe.engines.device.characters import Characters
from keras_bpe.engines.device.text import Text
from keras_bpe.engines.device.trie import Trie
from keras_bpe.spec.characters import WHITESPACE, CharSet, word_characters
from keras_bpe.spec.description import Spec
from keras_bpe.spec.plain import searched_tokens

_FLAGS = {"single_word": 0, "lstrip": 1, "rstrip": 2}  # Each has a bit.


class FinderTables(NamedTuple):
    """A trie whose values are indexes of added tokens, and each added token's id and flags."""

    trie: Trie
    ids: Tensor
    flags: Tensor


class TokenFinder:
    """One pass for added tokens: leftmost, then longest, then filtered as the reference does.

    Args:
        normalized: Whether this is the pass after normalization.
        brackets: Those between which rows may come with their tokens: see `host.py`.
    """

    def __init__(self, spec: Spec, normalized: bool, brackets: str = "") -> None:
        searched = searched_tokens(spec, normalized)
        index_of = {token.content: index for index, token in enumerate(spec.added_tokens)}
        flags = [
            sum(1 << bit for name, bit in _FLAGS.items() if getattr(token, name))
            for token in spec.added_tokens
        ]
        self.tables = FinderTables(
            Trie.of({text: index_of[token.content] for text, token in searched.items()}),
            np.array([*spec.added_ids, 0], np.int32),
            np.array([*flags, 0], np.int32),
        )
        self._brackets = brackets
        self._shortest = min(map(len, searched), default=0)
        self._longest = max(map(len, searched), default=0)
        self._flags = {name for name in _FLAGS if any(getattr(t, name) for t in searched.values())}
        # Most text has no two characters with which a token starts.
        self._openings = [CharSet.of("".join(it[at : at + 1] for it in searched)) for at in (0, 1)]
        self.sets = [
            WHITESPACE,
            *self._openings,
            *([word_characters()] if "single_word" in self._flags else []),
        ]

    def __call__(
        self,
        tables: FinderTables,
        text: Text,
        allowed: Tensor,
        read: Callable[[Text], Characters],
    ) -> Text:
        """`allowed` is 1 for each added token that may match."""
        if not self._shortest:
            return text
        candidates = text.plain
        if self._brackets:
            text, candidates = _without_brackets(text, self._brackets)
        characters = read(text)
        candidates = candidates & characters.of(self._openings[0])
        if self._shortest > 1:
            candidates = candidates & characters.next(characters.of(self._openings[1]))
        text = text.only_if(candidates, partial(self._find, tables, candidates, allowed, read))
        return replace(text, spare=min(text.spare, self._shortest - 1))

    def _find(
        self,
        tables: FinderTables,
        candidates: Tensor,
        allowed: Tensor,
        read: Callable[[Text], Characters],
        text: Text,
    ) -> Text:
        found, ends = tables.trie.longest(text, candidates)
        # A rejected match still hides those that overlap it.
        starts = _leftmost(found >= 0, ends, self._longest) & (arrays.look_up(allowed, found) > 0)
        flags = arrays.look_up(tables.flags, found)
        single_word, lstrip, rstrip = (arrays.has_bit(flags, bit) for bit in _FLAGS.values())
        characters = read(text)
        if "single_word" in self._flags:
            word = characters.of(word_characters())
            touches = characters.previous(word) | arrays.take(characters.next(word), ends - 1)
            starts = starts & ~(single_word & touches)
        gone = starts | arrays.spanned(starts, ends, self._longest)
        if "lstrip" in self._flags:
            gone = gone | _space_before(characters, starts & lstrip, gone)
        if "rstrip" in self._flags:
            after = _space_after(characters, arrays.mark(ends, starts & rstrip), starts & ~lstrip)
            starts, gone = starts & ~(lstrip & arrays.take(after, ends - 1)), gone | after
        return text.with_placeholders(starts, arrays.look_up(tables.ids, found), gone)


def _without_brackets(text: Text, brackets: str) -> tuple[Text, Tensor]:
    """Returns the text, and the mask of positions at which a token may start."""
    opens, closes = (text.points == ord(bracket) for bracket in brackets)
    bracketed = ops.any(closes, axis=1, keepdims=True)
    return text.without(bracketed & (opens | closes)), ~bracketed | arrays.shift(opens, 1)


def _leftmost(matches: Tensor, ends: Tensor, longest: int) -> Tensor:
    """The matches that a scan from the left takes. From each position it goes on at `ends`."""

    def double(reached: Tensor, leads_to: Tensor) -> tuple[Tensor, ...]:
        new = arrays.mark(leads_to, reached) & ~reached
        further = ops.where(leads_to < ends.shape[1], arrays.take(leads_to, leads_to), leads_to)
        return new, reached | new, further

    covered = arrays.spanned(matches, ends, longest)
    return matches & arrays.loop(double, matches & covered, ~covered, ends)[0]


def _space_before(characters: Characters, starts: Tensor, in_tokens: Tensor) -> Tensor:
    space = characters.of(WHITESPACE) & ~in_tokens & ~characters.last
    return arrays.spread(space & characters.next(starts), space, -1)


def _space_after(characters: Characters, ends: Tensor, stops: Tensor) -> Tensor:
    """A token within swallowed whitespace `stops` the swallowing, unless it has `lstrip`."""
    space = characters.of(WHITESPACE) & ~stops & ~characters.first
    return arrays.spread(space & ends, space, 1)
