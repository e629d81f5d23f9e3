"""A list of words as the regex that finds the longest of them, and back."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from keras_bpe.spec import steps
from keras_bpe.spec.regex import escape

# Hugging Face tries alternatives one by one, so words are grouped by this many first characters.
_DEPTH = 3
_PARTS = re.compile(r"\(\?:|[|)]|\\.|.", re.DOTALL)


@dataclass(frozen=True)
class WordSplit(steps.Split):
    """A split by `pattern_of`, on its way to or from a file. It may be too large to compile."""

    def __post_init__(self) -> None:
        pass


def pattern_of(words: Iterable[str], depth: int = _DEPTH) -> str:
    # In this order a word comes before any word that it starts with.
    ordered = sorted(set(words), reverse=True)
    if not depth:
        return f"(?:{'|'.join(map(escape, ordered))})"
    branches = []
    for first, group in groupby(ordered, key=lambda word: word[:1]):
        rests = [word[1:] for word in group]
        rest = pattern_of(rests, depth - 1) if len(rests) > 1 else escape(rests[0])
        branches.append(escape(first) + rest)
    return f"(?:{'|'.join(branches)})"


def words_in(pattern: str) -> list[str]:
    """Undoes `pattern_of`. A pattern that it cannot have made has no words."""
    words, heads, word, has_ended = [], [""], "", False
    for part in _PARTS.findall(pattern):
        if part == "(?:" and len(word) <= _DEPTH:
            heads.append(word)
        elif part in ("|", ")") and len(heads) > 1:
            words += [] if has_ended else [word]
            if part == ")":
                heads.pop()
            word = heads[-1]
        else:
            word += part[-1]
        has_ended = part == ")"
    return words if all(words) and pattern_of(words) == pattern else []
