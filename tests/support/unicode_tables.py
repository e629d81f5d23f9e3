"""Derives the tables in `keras_bpe/spec/unicode16` from unicodedata2. Run it to write them."""

import json
from collections import defaultdict
from itertools import groupby
from pathlib import Path

import unicodedata2
from unicodedata2 import combining, normalize

from keras_bpe.spec import unicode16
from keras_bpe.spec.characters import CODE_POINTS, CharSet
from tests.support import reference_classes

HANGUL = list(map(chr, range(0xAC00, 0xD7A4)))  # The package computes these by their formula.


def derive():
    characters = list(map(chr, range(CODE_POINTS)))
    return {"categories": _categories(characters), "normalization": _normalization(characters)}


def derive_scripts():
    """The edges of each script, by its name in lower case. unicodedata2 has no scripts."""
    from fontTools.unicodedata import script, script_name

    members = defaultdict(str)
    for character in map(chr, range(CODE_POINTS)):
        if unicodedata2.category(character) not in ("Cn", "Co", "Cs"):
            members[script_name(script(character)).replace(" ", "").lower()] += character
    return {name: list(CharSet.of(members[name]).edges) for name in sorted(members)}


def _categories(characters):
    """Each run of one general category, as its first code point and its name."""
    return [[ord(next(run)), name] for name, run in groupby(characters, unicodedata2.category)]


def _normalization(characters):
    marks = list(filter(combining, characters))
    mapped = [c for c in characters if unicodedata2.decomposition(c) and not "가" <= c <= "힣"]
    composed = [c for c in mapped if normalize("NFC", c) == c != normalize("NFD", c)]
    return {
        "combining_classes": {mark: combining(mark) for mark in marks},
        # Full decompositions. A compatibility one is listed where it differs from the canonical.
        "canonical": {c: normalize("NFD", c) for c in mapped if normalize("NFD", c) != c},
        "compatibility": {
            c: normalize("NFKD", c) for c in mapped if normalize("NFKD", c) != normalize("NFD", c)
        },
        "compositions": {_parts(c): c for c in composed},
        "forms": {
            form: _form_sets(form, marks, mapped, composed)
            for form in ("NFC", "NFKC", "NFD", "NFKD")
        },
    }


def _parts(character):
    return "".join(chr(int(part, 16)) for part in unicodedata2.decomposition(character).split())


def _form_sets(form, marks, mapped, composed):
    """The edges of the two sets that `unicode_forms.FormSets` describes."""
    attaching = set(marks)
    if form.endswith("C"):
        for character in composed + HANGUL:
            attaching.update(normalize("NFD", character)[1:])
    attaching |= {c for c in mapped if normalize(form[:-1] + "D", c)[0] in attaching}
    changing = [c for c in mapped + HANGUL if normalize(form, c) != c]
    return [list(CharSet.of("".join(members)).edges) for members in (changing, attaching)]


if __name__ == "__main__":
    assert unicodedata2.unidata_version == "16.0.0"
    others = {"scripts": derive_scripts(), "reference_classes": reference_classes.derive()}
    for name, content in (derive() | others).items():
        path = Path(unicode16.__file__).with_name(f"{name}.json")
        path.write_text(json.dumps(content, separators=(",", ":")) + "\n")
