"""Respells a pattern of tiktoken, which is in Rust's syntax, to mean the same in Oniguruma's."""

import re

from keras_bpe.formats.character_classes import WORD_MEMBERS
from keras_bpe.spec.regex import refusal

_WORD, _OTHER = f"[{WORD_MEMBERS}]", f"[^{WORD_MEMBERS}]"
_IN_A_CLASS = {r"\w": WORD_MEMBERS, r"\W": _OTHER}
_OUTSIDE = {
    "^": r"\A",
    "$": r"\z",
    r"\w": _WORD,
    r"\W": _OTHER,
    r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    r"\B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
}
_ESCAPE = r"\\[pPx]\{[^}]*\}|\\[pP]\w|\\u\w{4}|\\x\w\w|\\."
_ITEM = re.compile(rf"{_ESCAPE}|\[\^?\]?|\{{([0-9]+)(,?)([0-9]*)\}}\+|--|~~|-&&|.", re.DOTALL)
_SHORT_ESCAPE = re.compile(r"^(\\[pPx])(\w+)$")  # Such as \pL and \xe9.


def respelled(pattern: str) -> str:
    atoms: list[str] = []
    depth = 0  # Of classes.
    for item in _ITEM.finditer(pattern):
        text = _SHORT_ESCAPE.sub(r"\1{\2}", item[0])
        if text in (("--", "~~", "-&&") if depth else (r"\Z", r"\<", r"\>")):
            raise refusal(pattern, f"the operator {text}")
        if depth:
            atoms[-1] += _IN_A_CLASS.get(text, text)
        elif item[1]:
            if not atoms or atoms[-1] in ")|(":
                raise refusal(pattern, f"{text} on more than one character")
            atoms[-1] = _possessive(atoms[-1], *item.groups())
        else:
            atoms += list(text) if text in ("--", "~~", "-&&") else [_OUTSIDE.get(text, text)]
        depth += text.startswith("[") - (text == "]" and depth > 0)
    return "".join(atoms)


def _possessive(atom: str, least: str, comma: str, most: str) -> str:
    """It takes all that it may, or else stops where no more fits."""
    if not comma:
        return f"{atom}{{{least}}}"
    stopped = f"{atom}{{{least},{most}}}(?!{atom})"
    return f"(?:{atom}{{{most}}}|{stopped})" if most else f"(?:{stopped})"
