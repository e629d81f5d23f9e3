"""What training needs for a model that merges characters, as SentencePiece's do."""

import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from keras_bpe.spec import steps
from keras_bpe.spec.description import Spec
from keras_bpe.spec.steps import SPACE_MARK

_WORD_STARTS = steps.Split(f"{SPACE_MARK}+|\n", "MergedWithNext")
_IN_WORDS = ("Lu", "Ll", "Lt", "Lm", "Lo", "Mn", "Mc", "Me", "Cf")


def cut_into_words(spec: Spec) -> Spec:
    """Such a model may split nothing, and whole documents never recur."""
    if spec.model.byte_level:
        return spec
    return replace(spec, pre_tokenizers=(*spec.pre_tokenizers, _WORD_STARTS))


def is_new(spec: Spec) -> bool:
    """Whether it has learned nothing yet, unlike a tokenizer that is continued."""
    return not len(spec.model.merges.rank)


def is_word(token: str) -> bool:
    """With no split to keep them apart, new tokens follow the rule of Llama's and Gemma's own.

    After one space at most, they are all letters or all punctuation, and never hold a digit.
    """
    bare = token.removeprefix(SPACE_MARK)
    kinds = set(map(unicodedata.category, bare))
    is_punctuation = all(kind[0] in "PS" for kind in kinds) and SPACE_MARK not in bare
    return is_punctuation or kinds.issubset(_IN_WORDS)


def missing_characters(spec: Spec, counts: Mapping[bytes, int]) -> Counter[str]:
    """How often each character occurs that has no token. One byte gains nothing by getting one."""
    missing: Counter[str] = Counter()
    if spec.model.byte_level:
        return missing
    known = {token for token in spec.ids if len(token) == 1}
    if spec.model.byte_fallback:
        known.update(map(chr, range(0x80)))
    for piece, count in counts.items():
        if not known.issuperset(text := piece.decode(errors="ignore")):
            for character in text:
                if character not in known:
                    missing[character] += count
    return missing


def with_characters(spec: Spec, characters: list[str]) -> Spec:
    if not characters:
        return spec
    old = spec.model.tokens
    tokens = (*old, *[""] * (len(spec.tokens) - len(old)), *characters)
    return replace(spec, model=replace(spec.model, tokens=tokens))
