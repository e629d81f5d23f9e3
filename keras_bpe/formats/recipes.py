"""The steps of well-known models, for the formats that name a model but do not list its steps."""

import re
from dataclasses import replace
from typing import NamedTuple

from keras_bpe.formats.character_classes import PUNCTUATION
from keras_bpe.spec import steps
from keras_bpe.spec.description import Spec
from keras_bpe.spec.patterns import DEEPSEEK_WORDS, DIGIT, PATTERNS


class Recipe(NamedTuple):
    """What a byte-level model does before it merges."""

    pre_tokenizers: tuple[steps.PreTokenizer, ...]
    normalizers: tuple[steps.Normalizer, ...] = ()
    ignore_merges: bool = False

    def applied_to(self, spec: Spec) -> Spec:
        model = replace(spec.model, ignore_merges=True) if self.ignore_merges else spec.model
        return replace(
            spec, model=model, normalizers=self.normalizers, pre_tokenizers=self.pre_tokenizers
        )


class _Listed(NamedTuple):
    """A Recipe whose patterns are not compiled yet."""

    patterns: list[str]
    composes: bool = False
    ignore_merges: bool = False


def named(name: str) -> Recipe:
    """One of `PATTERNS` or `_RECIPES`, or "falcon" or "clip"."""
    if name == "falcon":
        digits = steps.ByteSplit(DIGIT + "+"), steps.ByteSplit("[0-9][0-9][0-9]")
        return Recipe((steps.Split(PUNCTUATION, "Contiguous"), steps.Split(_GPT2), *digits))
    if name == "clip":
        return Recipe(
            (steps.Split(_CLIP, "Removed", invert=True), steps.Split(_GPT2)),
            (_NFC, steps.Replace(r"\s+", " "), steps.Lowercase()),
        )
    patterns, composes, ignore_merges = _RECIPES.get(name) or _Listed([PATTERNS[name]])
    return Recipe(tuple(map(steps.Split, patterns)), (_NFC,) * composes, ignore_merges)


def with_pattern(own: Recipe | None, pattern: str) -> Recipe:
    """A user's `pattern` replaces the split of a model's `own` recipe, and nothing else of it."""
    given = named(pattern) if pattern in PATTERNS else Recipe((steps.Split(regex_of(pattern)),))
    return given if own is None else own._replace(pre_tokenizers=given.pre_tokenizers)


def regex_of(pattern: str) -> str:
    """For the `pattern` that a user gives: a family's name, or a regex."""
    if pattern not in PATTERNS and re.fullmatch(r"(\w[\w .-]*)?", pattern):
        raise ValueError(
            f"`pattern` must be a regex, or one of {', '.join(PATTERNS)}. Received: {pattern!r}"
        )
    return PATTERNS.get(pattern, pattern)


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

_KIMI = r"[\p{Han}]+|" + _O200K.replace(r"\p{M}]", r"\p{M}&&[^\p{Han}]]").replace(r"\n/]", r"\n]")
_DIGITS_FROM_THE_RIGHT = r"|\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))|\p{N}{1,2}|"

_SPACES_BY_POWERS = "".join(rf"\s{{{2**power}}}(?!\S)|" for power in range(9, 1, -1))
_SIGNS_AND_SLASHES = r" ?[^\s\p{L}\p{N}]+[\r\n/]*"
_EXAONE_WORDS = r"(?:\p{L}\p{M}*(?: \p{L}\p{M}*)*)+"
_AFMOE_SCRIPTS = (
    r"[\u4e00-\u9fff\u3400-\u4dbf\u8c48-\ufaff\u3040-\u30ff\uff65-\uff9f\u2f00-\u2fdf\u0e40-\u0eff"
    r"\u1780-\u17ff\u1000-\u109f\uaa60-\uaa7f\ua9e0-\ua9ff\uac00-\ud7af\u1100-\u11ff]+"
)
_YOUTU_SCRIPTS = (
    r"[\uac00-\ud7a3\u3131-\u318e]+|[！…“”‘’—：；，\u3001-\u303f\ufe30-\ufe4f]+|[\u3105-\u312f]+|"
    + _KANA_AND_HAN
)
_CHAMELEON = ["<sentinel:[0-9]+>", "IMGIMG[A-I]{1,4}Z", r"[\t\n]|    |  ", r"\p{N}"]

_RECIPES = {
    "afmoe": _Listed([_DIGITS_FROM_THE_RIGHT.strip("|"), _AFMOE_SCRIPTS, DEEPSEEK_WORDS]),
    "chameleon": _Listed([*_CHAMELEON, r"[\p{P}!-/:-@\[-`{-~]", _GPT2]),
    "exaone-moe": _Listed(
        [_QWEN.replace(r"\p{L}+", _EXAONE_WORDS).replace(r"]+[\r\n]*", r"]+[\r\n/]?")]
    ),
    "flint": _Listed(
        [
            _THREE_DIGITS,
            _KANA_AND_HAN,
            _O200K.replace(rf"{_THREE_DIGITS}|{_SIGNS_AND_SLASHES}", r" ?[\p{P}\p{S}]+[\r\n]*"),
        ]
    ),
    "jais-2": _Listed([_LLAMA3.replace(r"\s+(?!\S)|\s+", _SPACES_BY_POWERS + r"\s{1,2}(?!\S)|\s")]),
    "k2-horizon": _Listed([_LLAMA3.replace(r"\p{L}+", r"[\p{L}\p{M}\u200c\u200d]+")]),
    "laguna": _Listed([r"[^\n]+|\n+", _QWEN]),
    "spark2_5": _Listed(
        [
            _THREE_DIGITS,
            _KANA_AND_HAN,
            DEEPSEEK_WORDS.replace("[\r\n]*|\\s*[\r\n]+", "|[\r\n]"),
            r"\p{N}",
        ]
    ),
    "ufakzeka": _Listed([_QWEN.removeprefix(f"(?i:{_CONTRACTIONS})|")]),
    "youtu": _Listed([_YOUTU_SCRIPTS, _O200K.replace("{1,3}", "")], ignore_merges=True),
    "zonos3": _Listed([r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S)"]),
    "aya": _Listed([r"\d{1,3}(?=(?:\d{3})*\b)", _O200K]),
    "bloom": _Listed([_BLOOM]),
    "dbrx": _Listed([_LLAMA3]),
    "deepseek-coder": _Listed(["[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _DEEPSEEK_CJK, DIGIT]),
    "deepseek-llm": _Listed(
        ["[\r\n]", _DEEPSEEK_LETTERS, _DEEPSEEK_PUNCTUATION, r"\s+$", _DEEPSEEK_CJK, DIGIT]
    ),
    "deepseek-v3": _Listed([_THREE_DIGITS, _KANA_AND_HAN, DEEPSEEK_WORDS]),
    "kimi": _Listed([_KIMI], ignore_merges=True),
    "llama.cpp": _Listed([r"[\p{P}$+<=>^~|]+", _GPT2, r"\p{N}+", "[0-9][0-9][0-9]"]),
    "llama3": _Listed([_LLAMA3], ignore_merges=True),
    "minicpm5": _Listed([_THREE_DIGITS, _LLAMA3.replace("{1,3}", "+")], ignore_merges=True),
    "neox": _Listed([_GPT2], composes=True),
    "o200k": _Listed([_O200K], ignore_merges=True),
    "qwen": _Listed([_QWEN], composes=True),
    "qwen3.5": _Listed([PATTERNS["qwen3.5"]], composes=True),
    "seed-coder": _Listed([_QWEN.replace(r"\p{N}]+[\r\n]*", r"\p{N}\r\n]+")]),
    "starcoder": _Listed([DIGIT, _GPT2]),
    "superbpe": _Listed([r"\p{N}+", r"(?=(\d{3})+(?!\d))"]),
    "tekken": _Listed([_TEKKEN], ignore_merges=True),
    "tekken-num3": _Listed(
        [_TEKKEN.replace(r"|\p{N}|", _DIGITS_FROM_THE_RIGHT)], ignore_merges=True
    ),
    "viking": _Listed([_BLOOM, DIGIT]),
}
