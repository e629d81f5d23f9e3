"""Seeded text that is dense in the things that tokenizers get wrong."""

import random

import unicodedata2

# One or two of each class that some split pattern tells apart, and the spellings of suffixes.
TRICKY = [
    *"    \n\n\r\t\v\x85\xa0\u3000\x1c\0\u200d''''//!.-$_sStmdrevlLaAkſ\u212a",
    *"éÉǅʰ中ぁー\u0301\u0301\u093e019²Ⅳ६😀\U00010d50\U0001e5f1\u0378▁Ĵ",
    *("'s", "'re", "'LL", "\r\n", "\n//\u0301", "123", "the", " The"),
]


def mixtures(parts, count, longest=12, seed=0):
    chance = random.Random(seed)
    return ["".join(chance.choices(parts, k=chance.randint(0, longest))) for _ in range(count)]


def any_characters(count, seed=0):
    """Characters from all over Unicode, but for new marks, on whose NFC references differ."""
    chance = random.Random(seed)
    points = (chance.randrange(chance.choice([0x300, 0x3400, 0x20000])) for _ in range(count))
    return [
        character
        for character in map(chr, points)
        if unicodedata2.category(character) != "Cs"
        and not (unicodedata2.category(character)[0] == "M" and character > "\u036f")
    ]


def hard_texts(tokens, count):
    """Random Unicode mixed with some of `tokens`, whole and in halves."""
    chosen = [*tokens[:8], *random.Random(0).choices(tokens, k=12)] if tokens else []
    halves = [half for token in chosen[:3] for half in (token[:3], token[3:])]
    near = TRICKY + chosen * 2 + halves
    return mixtures(near, count // 2) + mixtures(near * 8 + any_characters(2000), count // 2, 24)
