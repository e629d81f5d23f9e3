"""Sets of characters as the references see them: Unicode 16, whatever Python is running."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import unicodedata2

CODE_POINTS = 0x110000
# An invalid byte `b` is read as the code point `ESCAPED_BYTES + b`, as under "surrogateescape".
ESCAPED_BYTES = 0xDC00

_ASSIGNED_PLANES = ((0, 0x323B0), (0xE0000, 0xE01F0))
_PRIVATE_PLANES = ((0xF0000, 0xFFFFE), (0x100000, 0x10FFFE))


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

    def contains(self, points: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, points, side="right") % 2 == 1

    def __contains__(self, character: str) -> bool:
        return bool(self.contains(np.array(ord(character))))

    def __or__(self, other: "CharSet") -> "CharSet":
        edges = np.union1d(self.edges, other.edges).astype(np.int32)
        inside = self.contains(edges) | other.contains(edges)
        return CharSet(tuple(edges[np.diff(inside, prepend=False)].tolist()))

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
    edges, categories = _category_runs()
    inside = np.array([name in names or name[0] in names for name in categories] + [False])
    return CharSet(tuple(edges[np.diff(inside, prepend=False)].tolist()))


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


def decomposed_form(form: str) -> str:
    return form[:-1] + "D"


@cache
def normalization_sets(form: str) -> tuple[CharSet, CharSet]:
    """Returns the characters that a Unicode form changes alone, and those that lean on the last.

    Text can be normalized in clusters: a character and all that lean on it.
    """
    letters = [chr(point) for plane in _ASSIGNED_PLANES for point in range(*plane)]
    decomposable = [letter for letter in letters if unicodedata2.decomposition(letter)]
    hangul = list(map(chr, range(0xAC00, 0xD7A4)))
    leaning = set(filter(unicodedata2.combining, letters))
    if form.endswith("C"):
        for letter in decomposable + hangul:
            if unicodedata2.normalize("NFC", letter) == letter:
                leaning.update(unicodedata2.normalize("NFD", letter)[1:])
    decompose = decomposed_form(form)
    leaning |= {c for c in decomposable if unicodedata2.normalize(decompose, c)[0] in leaning}
    changing = (c for c in decomposable + hangul if unicodedata2.normalize(form, c) != c)
    return CharSet.of("".join(changing)), CharSet.of("".join(leaning))


def partition(sets: Sequence[CharSet]) -> tuple[np.ndarray, np.ndarray]:
    """Groups the code points that no set tells apart.

    Returns each code point's group, and a `[groups, sets]` mask of which sets hold each group.
    """
    edges = np.unique([0, CODE_POINTS, *(edge for charset in sets for edge in charset.edges)])
    inside = np.stack([charset.contains(edges[:-1]) for charset in sets], axis=1)
    membership, group = np.unique(inside, axis=0, return_inverse=True)
    group = group.ravel().astype(np.min_scalar_type(len(membership)))
    return np.repeat(group, np.diff(edges)), membership


@cache
def _category_runs() -> tuple[np.ndarray, list[str]]:
    runs: dict[int, str] = {}
    for first, end in _ASSIGNED_PLANES:
        names = list(map(unicodedata2.category, map(chr, range(first, end))))
        pairs = enumerate(zip(names, ["", *names], strict=False), first)
        runs |= {point: name for point, (name, before) in pairs if name != before} | {end: "Cn"}
    for first, end in _PRIVATE_PLANES:
        runs |= {first: "Co", end: "Cn"}
    return np.array([*runs, CODE_POINTS]), list(runs.values())
