"""The steps of well-known models, for the formats that name a model but do not list its steps."""

import re
from dataclasses import replace
from typing import NamedTuple

from keras_bpe.formats.classes import PUNCTUATION
from keras_bpe.spec import steps
from keras_bpe.spec.description import Spec
from keras_bpe.spec.patterns import DEEPSEEK_WORDS, DIGIT, PATTERNS


class Pipeline(NamedTuple):
    """What a byte-level model does before it merges."""

    pre_tokenizers: tuple[steps.PreTokenizer, ...]
    normalizers: tuple[steps.Normalizer, ...] = ()
    ignore_merges: bool = False

    def applied_to(self, spec: Spec) -> Spec:
        model = replace(spec.model, ignore_merges=True) if self.ignore_merges else spec.model
        return replace(
            spec, model=model, normalizers=self.normalizers, pre_tokenizers=self.pre_tokenizers
        )


def split_by(pattern: str) -> Pipeline:
    """For the `pattern` that a user gives: a family's name, or a regex."""
    if pattern not in PATTERNS and re.fullmatch(r"[\w.-]*", pattern):
        raise ValueError(
            f"`pattern` must be a regex, or one of {', '.join(PATTERNS)}. Received: {pattern!r}"
        )
    return Pipeline((steps.Split(PATTERNS.get(pattern, pattern)),))


def named(name: str) -> Pipeline:
    """One of `PATTERNS` or `_SPLITS`, or "falcon" or "clip". Its patterns compile only now."""
    if name == "falcon":
        digits = steps.ByteSplit(DIGIT + "+"), steps.ByteSplit("[0-9][0-9][0-9]")
        return Pipeline((steps.Split(PUNCTUATION, "Contiguous"), steps.Split(_GPT2), *digits))
    if name == "clip":
        return Pipeline(
            (steps.Split(_CLIP, "Removed", invert=True), steps.Split(_GPT2)),
            (_NFC, steps.Replace(r"\s+", " "), steps.Lowercase()),
        )
    return Pipeline(
        tuple(map(steps.Split, _SPLITS.get(name) or [PATTERNS[name]])),
        normalizers=(_NFC,) if name in _COMPOSING else (),
        ignore_merges=name in _LOOKING_PIECES_UP,
    )


_NFC = steps.UnicodeForm("NFC")
_GPT2, _LLAMA3, _QWEN, _O200K, _TEKKEN = map(
    PATTERNS.__getitem__, ("gpt2", "llama3", "qwen", "o200k", "tekken")
)
_CONTRACTIONS = "'s|'t|'re|'ve|'m|'ll|'d"
_CLIP = (
    rf"<\|startoftext\|>|<\|endoftext\|>|{_CONTRACTIONS}|[\p{{L}}]+|[\p{{N}}]|[^\s\p{{L}}\p{{N}}]+"
)
_BLOOM = r" ?[^(\s|[.,!?…。，、।۔،])]+"
_THREE_DIGITS = r"\p{N}{1,3}"
_KANA_AND_HAN = r"[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+"
_DEEPSEEK_CJK = r"[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"
_DEEPSEEK_PUNCTUATION = r"\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+"
# Its file lists the ranges of most cased letters. These are the ones that it leaves out.
_DEEPSEEK_LETTERS = (
    r"\s?[\p{Lu}\p{Ll}\p{Lt}&&[^\u0560-\u0588\u10c6-\u10ff\u1c80-\u1c8a\u2d00-\u2d2d\ua790-\uab68"
    r"\x{10570}-\x{105BC}\x{10D50}-\x{10D85}\x{16E40}-\x{1DF2A}]]+"
)

_SPLITS = {
    "bloom": [_BLOOM],
    "viking": [_BLOOM, DIGIT],
    "neox": [_GPT2],
    "starcoder": [DIGIT, _GPT2],
    "llama3 with merges": [_LLAMA3],
    "deepseek-coder": ["[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _DEEPSEEK_CJK, DIGIT],
    "deepseek-llm": [
        *("[\r\n]", _DEEPSEEK_LETTERS, _DEEPSEEK_PUNCTUATION, r"\s+$", _DEEPSEEK_CJK, DIGIT)
    ],
    "deepseek-v3": [_THREE_DIGITS, _KANA_AND_HAN, DEEPSEEK_WORDS],
    "kimi": [
        r"[\p{Han}]+|"
        + _O200K.replace(r"\p{M}]", r"\p{M}&&[^\p{Han}]]").replace(r"[\r\n/]", r"[\r\n]")
    ],
    "tekken-num3": [
        _TEKKEN.replace(r"|\p{N}|", r"|\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))|\p{N}{1,2}|")
    ],
    "aya": [r"\d{1,3}(?=(?:\d{3})*\b)", _O200K],
    "superbpe": [r"\p{N}+", r"(?=(\d{3})+(?!\d))"],
    "seed-coder": [_QWEN.replace(r"\p{N}]+[\r\n]*", r"\p{N}\r\n]+")],
    "minicpm5": [_THREE_DIGITS, _LLAMA3.replace("{1,3}", "+")],
    "llama.cpp's default": [r"[\p{P}$+<=>^~|]+", _GPT2, r"\p{N}+", "[0-9][0-9][0-9]"],
}
_COMPOSING = ("qwen", "qwen3.5", "neox")
_LOOKING_PIECES_UP = ("llama3", "o200k", "tekken", "tekken-num3", "kimi", "minicpm5")
