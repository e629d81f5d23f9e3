"""How published models normalize and split, as parts of a tokenizer.json.

Many patterns are known from llama.cpp's list, so a model's own file may wrap them otherwise.
"""


def _split(pattern, behavior="Isolated", invert=False, kind="Regex"):
    return {"type": "Split", "pattern": {kind: pattern}, "behavior": behavior, "invert": invert}


def _kept(pattern):
    return _split(pattern, "Removed", invert=True)


def _digits(one_by_one=True):
    return {"type": "Digits", "individual_digits": one_by_one}


def _bytes(splits):
    options = {"add_prefix_space": False, "trim_offsets": True, "use_regex": splits}
    return {"type": "ByteLevel", **options}


def _settings(*steps, normalizer=None):
    """A string stands for a split by that regex. Without a ByteLevel, a plain one is added."""
    steps = [_split(step) if isinstance(step, str) else step for step in steps]
    if all(step["type"] != "ByteLevel" for step in steps):
        steps.append(_bytes(splits=False))
    return {"normalizer": normalizer, "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}


def _either(*alternatives):
    return "|".join(alternatives)


def _cased_words(ending="", without=""):
    upper = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}" + without + "]"
    lower = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}" + without + "]"
    return f"{_LEAD}{upper}*{lower}+{ending}|{_LEAD}{upper}+{lower}*{ending}"


def _with_real_line_breaks(pattern):
    return pattern.replace(r"\r\n", "\r\n")


_NFC = {"type": "NFC"}
_GPT2 = _bytes(splits=True)
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_CONTRACTIONS = "'s|'t|'re|'ve|'m|'ll|'d"
_ANY_CASE = f"(?i:{_CONTRACTIONS})"
_BOTH_CASES = "(?:'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD])"
_WORD = _LEAD + r"\p{L}+"
_DIGIT, _THREE_DIGITS = r"\p{N}", r"\p{N}{1,3}"
_SIGNS, _SIGNS_AND_SLASHES = r" ?[^\s\p{L}\p{N}]+[\r\n]*", r" ?[^\s\p{L}\p{N}]+[\r\n/]*"
_SYMBOLS = r" ?[\p{P}\p{S}]+[\r\n]*"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_LLAMA3 = _either(_ANY_CASE, _WORD, _THREE_DIGITS, _SIGNS, _SPACES)
_QWEN = _either(_ANY_CASE, _WORD, _DIGIT, _SIGNS, _SPACES)
_BLOOM = r" ?[^(\s|[.,!?…。，、।۔،])]+"
_KANA_AND_HAN = "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+"
_CJK = "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"
_CASED_LETTERS = (
    "A-Za-z\u00b5\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u01ba\u01bc-\u01bf\u01c4-\u0293\u0295-\u02af"
    "\u0370-\u0373\u0376\u0377\u037b-\u037d\u037f\u0386\u0388-\u038a\u038c\u038e-\u03a1\u03a3-"
    "\u03f5\u03f7-\u0481\u048a-\u052f\u0531-\u0556\u10a0-\u10c5\u13a0-\u13f5\u13f8-\u13fd\u1c90-"
    "\u1cba\u1cbd-\u1cbf\u1d00-\u1d2b\u1d6b-\u1d77\u1d79-\u1d9a\u1e00-\u1f15\u1f18-\u1f1d\u1f20-"
    "\u1f45\u1f48-\u1f4d\u1f50-\u1f57\u1f59\u1f5b\u1f5d\u1f5f-\u1f7d\u1f80-\u1fb4\u1fb6-\u1fbc"
    "\u1fbe\u1fc2-\u1fc4\u1fc6-\u1fcc\u1fd0-\u1fd3\u1fd6-\u1fdb\u1fe0-\u1fec\u1ff2-\u1ff4\u1ff6-"
    "\u1ffc\u2102\u2107\u210a-\u2113\u2115\u2119-\u211d\u2124\u2126\u2128\u212a-\u212d\u212f-"
    "\u2134\u2139\u213c-\u213f\u2145-\u2149\u214e\u2183\u2184\u2c00-\u2c7b\u2c7e-\u2ce4\u2ceb-"
    "\u2cee\u2cf2\u2cf3\ua640-\ua66d\ua680-\ua69b\ua722-\ua76f\ua771-\ua787\ua78b-\ua78e\uab70-"
    "\uabbf\ufb00-\ufb06\ufb13-\ufb17\uff21-\uff3a\uff41-\uff5a\U00010400-\U0001044f\U000104b0-"
    "\U000104d3\U000104d8-\U000104fb\U00010c80-\U00010cb2\U00010cc0-\U00010cf2\U000118a0-"
    "\U000118df\U0001e900-\U0001e943"
)

PUBLISHED = {
    "BLOOM, Poro": _settings(_BLOOM),
    "Viking": _settings(_BLOOM, _digits()),
    "Falcon": _settings(
        {"type": "Punctuation", "behavior": "Contiguous"},
        _GPT2,
        _digits(one_by_one=False),
        "[0-9][0-9][0-9]",
    ),
    "StarCoder, Refact, EXAONE 3": _settings(_digits(), _GPT2),
    "Command R": _settings(_digits(), _GPT2, normalizer=_NFC),
    "DeepSeek Coder": _settings("[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _CJK, _digits()),
    "DeepSeek LLM, V2": _settings(
        "[\r\n]",
        rf"\s?[{_CASED_LETTERS}]+",
        "\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+",
        r"\s+$",
        _CJK,
        _digits(),
    ),
    "Hunyuan dense (DeepSeek V3's)": _settings(
        _THREE_DIGITS,
        _KANA_AND_HAN,
        _with_real_line_breaks(
            _either(
                r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+""",
                r"[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+",
                _SYMBOLS,
                _SPACES,
            )
        ),
    ),
    "Kimi K2, K3": _settings(
        _either(
            r"[\p{Han}]+",
            _cased_words(_ANY_CASE + "?", without=r"&&[^\p{Han}]"),
            *(_THREE_DIGITS, _SIGNS, _SPACES),
        )
    ),
    "GLM-4": _settings(_LLAMA3),
    "Qwen 3.5": _settings(
        _either(
            _ANY_CASE,
            _LEAD + r"[\p{L}\p{M}]+",
            *(_DIGIT, r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*", _SPACES),
        ),
        normalizer=_NFC,
    ),
    "Grok 2, Hunyuan, Solar Open": _settings(_QWEN),
    "Phi-4, OLMo 2, DBRX (Removed+invert)": _settings(_kept(_LLAMA3)),
    "StableLM 2 (Removed+invert)": _settings(_kept(_with_real_line_breaks(_QWEN))),
    "Phi-4-mini, MiniMax M2 (Removed+invert)": _settings(
        _kept(_either(_cased_words(_ANY_CASE + "?"), _THREE_DIGITS, _SIGNS_AND_SLASHES, _SPACES))
    ),
    "Nemotron, Mistral Nemo (tekken)": _settings(
        _either(_cased_words(), _DIGIT, _SIGNS_AND_SLASHES, _SPACES)
    ),
    "tekken, right-aligned digits": _settings(
        _either(
            _cased_words(),
            r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))|\p{N}{1,2}",
            *(_SIGNS_AND_SLASHES, _SPACES),
        )
    ),
    "SuperBPE": _settings(r"\p{N}+", r"(?=(\d{3})+(?!\d))"),
    "Seed-Coder": _settings(
        _with_real_line_breaks(
            _either(_ANY_CASE, _WORD, r"\p{N}{1}", r" ?[^\s\p{L}\p{N}\r\n]+", _SPACES)
        )
    ),
    "Chameleon": _settings(
        "<sentinel:[0-9]+>",
        "(IMGIMG)((A|B|C|D|E|F|G|H|I){1,4})Z",
        r"([\t\n]|    |  )",
        _DIGIT,
        r"[\p{P}!-/:-@\[-`{-~]",
        _CONTRACTIONS + r"| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)",
    ),
    "Flint": _settings(
        _THREE_DIGITS, _KANA_AND_HAN, _either(_cased_words(_BOTH_CASES + "?"), _SYMBOLS, _SPACES)
    ),
    "Ufakzeka": _settings(_either(_WORD, _DIGIT, _SIGNS, _SPACES)),
    "MiniCPM5": _settings(_THREE_DIGITS, _either(_ANY_CASE, _WORD, r"\p{N}+", _SIGNS, _SPACES)),
    "K2 Horizon": _settings(
        _either(
            _BOTH_CASES, _LEAD + r"(?:\p{L}|\p{M}|\u200C|\u200D)+", _THREE_DIGITS, _SIGNS, _SPACES
        )
    ),
    "Nougat": _settings(
        _split("SPL1T-TH1S-Pl3A5E", "Removed", kind="String"),
        _digits(),
        # Its file marks this regex as a plain string.
        _split(r"""[\(\)\[\]\{\}]|([!\"#\$%\&'\*\+,\-\./:;<=>\?\\\^_`\|\~])\1*""", kind="String"),
        _split("\n", kind="String"),
        _GPT2,
        normalizer={"type": "NFKC"},
    ),
    "CLIP (split only)": _settings(
        _kept(
            _either(
                r"<\|startoftext\|>|<\|endoftext\|>",
                _CONTRACTIONS,
                r"[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+",
            )
        ),
        _GPT2,
        normalizer={
            "type": "Sequence",
            "normalizers": [
                _NFC,
                {"type": "Replace", "pattern": {"Regex": r"\s+"}, "content": " "},
                {"type": "Lowercase"},
            ],
        },
    ),
}
