"""The split patterns of well-known tokenizers, which `split_rules.py` runs without a regex."""

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_PREFIX = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_PUNCTUATION = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"


def _llama3(digits: str) -> str:
    return rf"{_CONTRACTION}|{_PREFIX}\p{{L}}+|{digits}|{_PUNCTUATION}[\r\n]*|{_SPACES}"


def _o200k(contraction: str, digits: str) -> str:
    words = f"{_PREFIX}{_UPPER}*{_LOWER}+{contraction}|{_PREFIX}{_UPPER}+{_LOWER}*{contraction}"
    return rf"{words}|{digits}|{_PUNCTUATION}[\r\n/]*|{_SPACES}"


PATTERNS = {
    "gpt2": rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+|{_PUNCTUATION}|\s+(?!\S)|\s+",
    # tiktoken's own spelling has possessives and `$`, which Hugging Face reads differently.
    "cl100k": (
        rf"'(?i:[sdmt]|ll|ve|re)|{_PREFIX}\p{{L}}+|\p{{N}}{{1,3}}|{_PUNCTUATION}[\r\n]*"
        r"|\s+\z|\s*[\r\n]|\s+(?!\S)|\s"
    ),
    "llama3": _llama3(r"\p{N}{1,3}"),
    "qwen": _llama3(r"\p{N}"),
    "qwen3.5": (
        rf"{_CONTRACTION}|{_PREFIX}[\p{{L}}\p{{M}}]+|\p{{N}}"
        rf"| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{_SPACES}"
    ),
    "o200k": _o200k(_CONTRACTION + "?", r"\p{N}{1,3}"),
    "tekken": _o200k("", r"\p{N}"),
}

# The last of DeepSeek's three splits. Its file holds CR and LF themselves, not escapes.
DEEPSEEK_WORDS = (
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""
    r"|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|" + _SPACES
).replace(r"\r\n", "\r\n")

WELL_KNOWN = frozenset([*PATTERNS.values(), DEEPSEEK_WORDS])

# One character of Hugging Face's Digits step, which knows 13 numerals of Unicode 17.
DIGIT = r"[\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}]"

# A byte that is not valid UTF-8 counts as one character of this class, as under "surrogateescape".
INVALID_BYTE = r"\p{Cs}"
