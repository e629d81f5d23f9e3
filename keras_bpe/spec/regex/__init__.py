"""Regexes with the reference's meaning, in a form that every engine runs in linear time.

Regex libraries differ in their Unicode version, in what `\\s` means and in what they do with NUL or
invalid bytes, and some patterns take them quadratic time or worse. So `parser.py` reads a pattern
into a tree, and `automaton.py` compiles that to two tables.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from keras_bpe.spec.characters import CharSet
from keras_bpe.spec.lazy import computed_once
from keras_bpe.spec.regex import parser, tree
from keras_bpe.spec.regex.automaton import Automaton, TooIntricate
from keras_bpe.spec.regex.parser import refusal

__all__ = ["Automaton", "Regex", "compile_regex", "escape", "literal_of", "refusal"]


class Regex:
    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._tree = parser.parse(pattern)

    @property
    def shortest(self) -> int:
        return tree.shortest(self._tree)

    @property
    def run(self) -> tuple[CharSet, int | None] | None:
        """If the pattern is just `set{1,n}`, the set and `n`, which is `None` for no limit."""
        match self._tree:
            case CharSet() as members:
                return members, 1
            case tree.Repeat(CharSet() as members, least=1, most=most, lazy=False):
                return members, most
        return None

    @computed_once
    def automaton(self) -> Automaton:
        try:
            return Automaton.of(self._tree)
        except TooIntricate as error:
            raise refusal(self._pattern, str(error)) from None


@lru_cache(maxsize=128)
def compile_regex(pattern: str) -> Regex:
    return Regex(pattern)


def escape(text: str) -> str:
    """Returns the pattern that matches just `text`."""
    return re.sub(r"[\\.^$|?*+()\[\]{}]", r"\\\g<0>", text)


def pattern_for_any(texts: Iterable[str]) -> str:
    """The pattern that matches each of the texts, in TensorFlow's regex ops too."""
    return "|".join(map(escape, texts))


def literal_of(pattern: str) -> str | None:
    """Undoes `escape`, or returns `None` for a pattern that it cannot have made."""
    text = re.sub(r"\\(.)", r"\1", pattern)
    return text if escape(text) == pattern else None
