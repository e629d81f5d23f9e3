"""The stage that rewrites text by a table: from the left, each longest key gives way to its entry.

With `{"a": "1", "ab": "2", "bc": "3"}`, the text `abca` becomes `2c1`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntFlag
from functools import lru_cache
from typing import assert_never

import numpy as np

from keras_bpe.spec import steps
from keras_bpe.spec.characters import (
    CODE_POINTS,
    ESCAPED_BYTES,
    CharSet,
    lowercase_map,
    reference_class,
)
from keras_bpe.spec.compiled_maps import entries_of
from keras_bpe.spec.graphemes import grapheme_pattern
from keras_bpe.spec.lazy import computed_once
from keras_bpe.spec.ragged import Ragged
from keras_bpe.spec.regex import compile_regex
from keras_bpe.spec.trie import Trie

LONGEST_WHOLE_GRAPHEME = 5  # In bytes.


class Role(IntFlag):
    """What a character is to the keys. Most text is passed over by these alone."""

    KEY = 1
    FIRST_OF_LONGER = 2
    SECOND = 4


@dataclass(frozen=True, eq=False)
class RewriteTable:
    """A table, and the arrays that engines run it by.

    Attributes:
        by_graphemes: Reads as Hugging Face's `Precompiled` does. A key is then looked for within
            a short grapheme cluster, from its start, and all of the cluster is replaced. Elsewhere
            only single characters are looked up. So `{"A": "a"}` makes `a` of `A` and an accent.
    """

    entries: Mapping[str, str]
    by_graphemes: bool = False

    def rewritten(self, text: str) -> str:
        parts: list[str] = []
        done = 0
        for start, limit in self._openings(text):
            ends = range(limit, start, -1) if start >= done else range(0)
            if key := next(
                (text[start:end] for end in ends if text[start:end] in self.entries), ""
            ):
                parts += text[done:start], self.entries[key]
                done = limit if self.by_graphemes else start + len(key)
        return "".join([*parts, text[done:]])

    @computed_once
    def contents(self) -> list[str]:
        """The distinct entries."""
        return list(dict.fromkeys(self.entries.values()))

    @computed_once
    def trie(self) -> Trie:
        """The keys by their code points. Its values are indexes of `contents`."""
        indexes = {content: index for index, content in enumerate(self.contents)}
        values = list(map(indexes.__getitem__, self.entries.values()))
        return Trie.of(self._keys, values, CODE_POINTS)

    @computed_once
    def roles(self) -> np.ndarray:
        """Each code point's `Role`s. The last entry serves all beyond."""
        points, starts = self._keys.values, self._keys.row_splits[:-1]
        is_longer = self._keys.lengths > 1
        roles = np.zeros(points.max(initial=0) + 2, np.uint8)
        roles[points[starts[~is_longer]]] |= Role.KEY.value
        roles[points[starts[is_longer]]] |= Role.FIRST_OF_LONGER.value
        roles[points[starts[is_longer] + 1]] |= Role.SECOND.value
        return roles

    @computed_once
    def growth(self) -> float:
        """How many times as long a text can get."""
        lengths = np.fromiter(map(len, self.entries.values()), int, len(self.entries))
        return float((lengths / self._keys.lengths).max(initial=1))

    @computed_once
    def in_keys(self) -> CharSet:
        return _charset(self._keys.values)

    @computed_once
    def last_in_keys(self) -> CharSet:
        return _charset(self._keys.values[self._keys.row_splits[1:] - 1])

    @computed_once
    def _keys(self) -> Ragged:
        return Ragged.from_lengths(_points("".join(self.entries)), list(map(len, self.entries)))

    @computed_once
    def _longest_key(self) -> int:
        return int(self._keys.lengths.max(initial=0))

    def _openings(self, text: str) -> Iterator[tuple[int, int]]:
        """Yields each place where a key may start, and where it must end at the latest."""
        roles = self.roles.take(_points(text), mode="clip")
        may_start = roles & Role.KEY > 0
        may_start[:-1] |= (roles[:-1] & Role.FIRST_OF_LONGER > 0) & (roles[1:] & Role.SECOND > 0)
        starts = np.flatnonzero(may_start).tolist()
        if not self.by_graphemes:
            yield from ((start, min(start + self._longest_key, len(text))) for start in starts)
        elif starts:
            ends = dict(compile_regex(grapheme_pattern()).automaton.spans(text))
            for start in starts:
                cluster = text[start : ends.get(start, start + 1)]
                yield start, start + (len(cluster) if _is_short(cluster) else 1)


@lru_cache(maxsize=8)
def table_of(step: steps.TableStep) -> RewriteTable:
    match step:
        case steps.Lowercase():
            return RewriteTable({chr(point): lower for point, lower in lowercase_map().items()})
        case steps.SpacesAroundHan():
            spans = reference_class("han").spans()
            return RewriteTable({chr(it): f" {chr(it)} " for span in spans for it in range(*span)})
        case steps.CharacterMap(compiled, user_pieces):
            return RewriteTable(_sentencepiece_entries(entries_of(compiled), user_pieces))
        case steps.Precompiled(compiled):
            # Hugging Face takes the shortest key, so one that starts with another never counts.
            entries = entries_of(compiled)
            keys = (key for key in filter(_is_short, entries) if not _extends_one(key, entries))
            return RewriteTable({key: entries[key] for key in keys}, by_graphemes=True)
        case _:
            assert_never(step)


def _sentencepiece_entries(entries: dict[str, str], pieces: tuple[str, ...]) -> dict[str, str]:
    """A user's piece wins over any key, and stays. An invalid byte becomes U+FFFD, which stays."""
    kept = {piece: piece for piece in pieces if piece}
    if initials := {piece[:1] for piece in pieces}:
        entries = {
            key: entry
            for key, entry in entries.items()
            if key[0] not in initials or not _extends_one(key, kept)
        }
    return entries | kept | {chr(ESCAPED_BYTES + byte): "\ufffd" for byte in range(0x80, 0x100)}


def _extends_one(text: str, keys: Mapping[str, str]) -> bool:
    return any(text[:end] in keys for end in range(1, len(text)))


def _is_short(text: str) -> bool:
    return len(text.encode("utf-8", "surrogateescape")) <= LONGEST_WHOLE_GRAPHEME


def _points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<i4")


def _charset(points: np.ndarray) -> CharSet:
    present = np.bincount(points) > 0
    return CharSet(tuple(np.flatnonzero(np.diff(present, prepend=False, append=False)).tolist()))
