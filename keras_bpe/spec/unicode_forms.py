"""The Unicode forms NFC, NFKC, NFD and NFKD, by the tables of Unicode 16.

A form works on each *cluster* by itself: a character, and the marks and the like that attach to
it. It decomposes the cluster, puts the marks in order, and for NFC and NFKC composes again.
"""

import re
from functools import cache
from itertools import groupby, product
from typing import NamedTuple

import numpy as np

from keras_bpe.spec import unicode16
from keras_bpe.spec.characters import CharSet

# Hangul syllables are numbered by their leading consonant, their vowel and their final consonant.
_FIRST_SYLLABLE = 0xAC00
_JAMO = (
    list(map(chr, range(0x1100, 0x1113))),
    list(map(chr, range(0x1161, 0x1176))),
    ["", *map(chr, range(0x11A8, 0x11C3))],
)


class FormSets(NamedTuple):
    """The characters that a form changes even alone, and those that attach to the one before."""

    changing: CharSet
    attaching: CharSet


def normalize(form: str, text: str) -> str:
    if text.isascii():
        return text
    parts = _unsure_runs(form).split(text)
    for at in range(1, len(parts), 2):  # A run may attach to the character before it.
        before, run = parts[at - 1], parts[at]
        parts[at - 1], parts[at] = before[:-1], _normalize_clusters(form, before[-1:] + run)
    return "".join(parts)


def decomposed_form(form: str) -> str:
    return form[:-1] + "D"


@cache
def form_sets(form: str) -> FormSets:
    changing, attaching = unicode16.table("normalization")["forms"][form]
    return FormSets(CharSet(tuple(changing)), CharSet(tuple(attaching)))


@cache
def combining_classes() -> np.ndarray:
    """Each code point's class, by which marks are ordered. The last entry serves all beyond."""
    classes = unicode16.table("normalization")["combining_classes"]
    by_point = np.zeros(ord(max(classes)) + 2, np.uint8)
    by_point[list(map(ord, classes))] = list(classes.values())
    return by_point


@cache
def decompositions(form: str) -> dict[int, str]:
    """What each code point falls apart into, if it does."""
    tables = unicode16.table("normalization")
    parts = tables["canonical"] | (tables["compatibility"] if "K" in form else {})
    syllables = enumerate(map("".join, product(*_JAMO)), _FIRST_SYLLABLE)
    return {ord(character): text for character, text in parts.items()} | dict(syllables)


@cache
def compositions(form: str) -> dict[str, str]:
    """The character that each pair of characters composes into, if the form composes."""
    if form == decomposed_form(form):
        return {}
    pairs = dict(unicode16.table("normalization")["compositions"])
    for point, (lead, vowel, final) in enumerate(product(*_JAMO), _FIRST_SYLLABLE):
        pairs[pairs[lead + vowel] + final if final else lead + vowel] = chr(point)
    return pairs


def _normalize_clusters(form: str, text: str) -> str:
    classes, composed = unicode16.table("normalization")["combining_classes"], compositions(form)
    ordered: list[str] = []
    for _, run in groupby(text.translate(decompositions(form)), classes.__contains__):
        ordered += sorted(run, key=lambda character: classes.get(character, 0))

    result: list[str] = []
    base = -1  # The place of the last character that is no mark.
    for character in ordered:
        own_class = classes.get(character, 0)
        # A mark in between blocks the way to the base, unless its class is lower.
        reaches = base >= 0 and (base == len(result) - 1 or classes[result[-1]] < own_class)
        if reaches and (whole := composed.get(result[base] + character)):
            result[base] = whole
            continue
        if not own_class:
            base = len(result)
        result.append(character)
    return "".join(result)


@cache
def _unsure_runs(form: str) -> re.Pattern[str]:
    """Matches the runs of characters that the form may change, or attach to the one before."""
    # One range for all beyond 16 bits is far quicker to test than the many true ones.
    unsure = f"[{''.join(map(_narrow_ranges, form_sets(form)))}\U00010000-\U0010ffff]"
    return re.compile(f"({unsure}{unsure}*)")  # With `+`, Python would not skip ahead to a match.


def _narrow_ranges(charset: CharSet) -> str:
    return "".join(
        f"{chr(first)}-{chr(end - 1)}" for first, end in charset.spans() if first < 0x10000
    )
