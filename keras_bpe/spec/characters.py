"""Sets of characters as the references see them: Unicode 16, whatever Python is running."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from keras_bpe.spec import unicode16

CODE_POINTS = 0x110000
# An invalid byte `b` is read as the code point `ESCAPED_BYTES + b`, as under "surrogateescape".
ESCAPED_BYTES = 0xDC00


@dataclass(frozen=True)
class CharSet:
    """The code points from `edges[0]` up to `edges[1]`, from `edges[2]` up to `edges[3]`, ..."""

    edges: tuple[int, ...] = ()

    @classmethod
    def span(cls, first: int, last: int) -> "CharSet":
        return cls((first, last + 1))

    @classmethod
    def of(cls, characters: str) -> "CharSet":
        points = set(map(ord, characters))
        return cls(tuple(sorted(points ^ {point + 1 for point in points})))

    @classmethod
    def union(cls, sets: Iterable["CharSet"]) -> "CharSet":
        edges: list[int] = []
        for first, end in sorted(span for charset in sets for span in charset.spans()):
            if edges and first <= edges[-1]:
                edges[-1] = max(edges[-1], end)
            else:
                edges += first, end
        return cls(tuple(edges))

    def spans(self) -> Iterator[tuple[int, int]]:
        return zip(self.edges[::2], self.edges[1::2], strict=True)

    @property
    def pattern(self) -> str:
        """The set as a class of a regex."""

        def spelled(point: int) -> str:
            return chr(point) if point > 0xFF else f"\\x{{{point:X}}}"

        ends = (dict.fromkeys([first, end - 1]) for first, end in self.spans())
        return f"[{''.join('-'.join(map(spelled, pair)) for pair in ends)}]"

    def contains(self, points: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, points, side="right") % 2 == 1

    def __contains__(self, character: str) -> bool:
        return bisect_right(self.edges, ord(character)) % 2 == 1

    def __or__(self, other: "CharSet") -> "CharSet":
        return CharSet.union((self, other))

    def __and__(self, other: "CharSet") -> "CharSet":
        return ~(~self | ~other)

    def __invert__(self) -> "CharSet":
        return CharSet(tuple(sorted(set(self.edges) ^ {0, CODE_POINTS})))


WHITESPACE_CHARACTERS = (
    "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"
    "\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
)
WHITESPACE = CharSet.of(WHITESPACE_CHARACTERS)


@cache
def category(*names: str) -> CharSet:
    """The union of general categories, such as `"L"` or `"Lu"`. An unknown name adds nothing."""
    edges: list[int] = []
    for first, name in [*unicode16.table("categories"), (CODE_POINTS, "\0")]:
        is_open = len(edges) % 2 == 1
        if (name in names or name[0] in names) != is_open:
            edges.append(first)
    return CharSet(tuple(edges))


def script(name: str) -> CharSet:
    """A script such as `"Han"`, however its name is cased and spaced. An unknown one is empty."""
    return CharSet(tuple(unicode16.table("scripts").get(re.sub("[ _-]", "", name).lower(), ())))


def reference_class(name: str) -> CharSet:
    """A set that Hugging Face has built in, such as `"marks"` for `StripAccents`."""
    return CharSet(tuple(unicode16.table("reference_classes")[name]))


@cache
def alphanumerics() -> CharSet:
    """What `\\w` matches in a split pattern."""
    enclosed_letters = (0x24B6, 0x24EA, 0x1F130, 0x1F14A, 0x1F150, 0x1F16A, 0x1F170, 0x1F18A)
    return category("L", "M", "Nd", "Nl", "Pc") | CharSet(enclosed_letters)


@cache
def word_characters() -> CharSet:
    """What a `single_word` token must not touch."""
    return alphanumerics() | CharSet.of("\u200c\u200d")


@cache
def lowercase_map() -> dict[int, str]:
    """The lower case of each character that has one, as of Unicode 17 like the reference."""
    pairs = {point: chr(point).lower() for point in range(0x1F000)}
    # These came after Python 3.11's Unicode 14.
    newer = {0xA7CB: 0x264, 0xA7DC: 0x19B}
    newer |= {point: point + 1 for point in (0x1C89, 0xA7CC, 0xA7CE, 0xA7D2, 0xA7D4, 0xA7DA)}
    newer |= {point: point + 0x20 for point in range(0x10D50, 0x10D66)}
    newer |= {point: point + 0x1B for point in range(0x16EA0, 0x16EB9)}
    pairs |= {point: chr(lower) for point, lower in newer.items()}
    return {point: lower for point, lower in pairs.items() if lower != chr(point)}


def partition(sets: Sequence[CharSet]) -> tuple[np.ndarray, np.ndarray]:
    """Groups the code points that no set tells apart.

    Returns each code point's group, and a `[groups, sets]` mask of which sets hold each group.
    """
    edges = np.array(sorted({0, CODE_POINTS}.union(*(charset.edges for charset in sets))))
    inside = np.stack([charset.contains(edges[:-1]) for charset in sets], axis=1)
    rows = inside.view(f"V{len(sets)}").ravel()  # As one value each, rows sort many times faster.
    _, examples, group = np.unique(rows, return_index=True, return_inverse=True)
    group = group.astype(np.min_scalar_type(len(examples)))
    return np.repeat(group, np.diff(edges)), inside[examples]
