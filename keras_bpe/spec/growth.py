"""Bounds how much longer the steps can make a text, since their factors multiply."""

from collections import Counter
from collections.abc import Sequence
from typing import assert_never

from keras_bpe.spec import steps
from keras_bpe.spec.characters import CharSet
from keras_bpe.spec.regex import compile_regex
from keras_bpe.spec.rewrite_tables import table_of

MAX_GROWTH = 1000

_MOST_CHARACTERS = {"NFC": 3, "NFD": 4, "NFKC": 18, "NFKD": 18}


def check_growth(all_steps: Sequence[steps.Normalizer | steps.PreTokenizer]) -> None:
    """Goes from the last step back, since a step's output matters by what later ones make of it.

    `a` to `bb` and then `b` to `ccc` give `b` a weight of 3, and then `a` a weight of 6.
    """
    weights = _Weights()
    for step in reversed(all_steps):
        match step:
            case steps.Replace(pattern, content):
                regex = compile_regex(pattern)
                weights.raise_to(regex.automaton.sets, weights.of(content) / regex.shortest)
            case steps.Prepend(text):
                weights.add_to_all(weights.of(text))  # Each character may be a segment.
            case steps.PrefixSpace():
                weights.add_to_all(weights.of(" "))
            case steps.Metaspace(mark):
                weights.raise_to([CharSet.of(" ")], weights.of(mark))
                weights.add_to_all(weights.of(mark))
            case steps.UnicodeForm(form):
                weights = _Weights(weights.most * _MOST_CHARACTERS[form])
            case steps.Lowercase():  # Its table is slow to make, and often not needed.
                weights = _Weights(weights.most * 2)
            case _ if isinstance(step, steps.TableStep):
                weights = _Weights(weights.most * table_of(step).growth)
            case steps.Strip() | steps.Split():
                pass
            case _:
                assert_never(step)
        if weights.most > MAX_GROWTH:
            raise ValueError(
                f"From {step!r:.100} on, the steps could make a text over {MAX_GROWTH:,} times "
                "as long, which is not supported."
            )


class _Weights:
    """For each character, the most characters that it can become."""

    def __init__(self, weight: float = 1) -> None:
        self._entries = [(~CharSet(), weight)]

    @property
    def most(self) -> float:
        return max(weight for _, weight in self._entries)

    def of(self, text: str) -> float:
        return sum(count * self._of_character(c) for c, count in Counter(text).items())

    def raise_to(self, sets: list[CharSet], weight: float) -> None:
        self._entries.append((CharSet.union(sets), weight))

    def add_to_all(self, extra: float) -> None:
        self._entries = [(members, weight + extra) for members, weight in self._entries]

    def _of_character(self, character: str) -> float:
        return max(weight for members, weight in self._entries if character in members)
