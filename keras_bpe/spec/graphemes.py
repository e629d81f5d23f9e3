"""Extended grapheme clusters, as Unicode's annex 29 defines them: what a reader calls a letter."""

from functools import cache

from keras_bpe.spec.characters import CharSet, reference_class

_SYLLABLES = range(0xAC00, 0xD7A4)  # Of Hangul. Every 28th has no final consonant.


@cache
def grapheme_pattern() -> str:
    control, prepend, extend, attaching, pictograph, consonant, linker, in_conjunct = (
        reference_class(f"grapheme_{name}").pattern
        for name in (
            *("control", "prepend", "extend", "attaching", "pictograph"),
            *("consonant", "linker", "in_conjunct"),
        )
    )
    lead, vowel, final = (reference_class(f"hangul_{it}").pattern for it in ("l", "v", "t"))
    is_open = CharSet.of("".join(map(chr, _SYLLABLES[::28]))).pattern
    syllable = CharSet.span(_SYLLABLES[0], _SYLLABLES[-1]).pattern
    cores = (
        f"{lead}*(?:{vowel}+|{is_open}{vowel}*|{syllable}){final}*|{lead}+|{final}+",
        "[\U0001f1e6-\U0001f1ff]{2}",  # A flag.
        f"{pictograph}(?:{extend}*\u200d{pictograph})*",
        f"{consonant}(?:{in_conjunct}*{linker}{in_conjunct}*{consonant})+",
        f"[^{control[1:]}",
    )
    return f"\r\n|{control}|{prepend}*(?:{'|'.join(cores)}){attaching}*"


def joining_characters() -> CharSet:
    """Those that make one cluster with whatever stands before, or after, them."""
    return reference_class("grapheme_attaching") | reference_class("grapheme_prepend")
