"""Tokens that are marked with their place in a word, such as `##ing`, or CLIP's `ing</w>`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# A place is a sum of these. A model that lacks the prefix or the suffix never uses its bit.
CONTINUES, ENDS = 1, 2
PLACES = 4


class Affixes(NamedTuple):
    """`prefix` marks what does not start its piece, and `suffix` what ends it."""

    prefix: str = ""
    suffix: str = ""

    @property
    def used(self) -> int:
        return CONTINUES * bool(self.prefix) + ENDS * bool(self.suffix)

    def around(self, text: str, place: int) -> str:
        prefix = self.prefix if place & CONTINUES else ""
        return prefix + text + (self.suffix if place & ENDS else "")

    def removed(self, tokens: Sequence[str]) -> tuple[Sequence[str], np.ndarray]:
        """Each token's own text, and its place. An affix by itself is text."""
        places = np.zeros(len(tokens), np.int32)
        if not self.used:
            return tokens, places
        texts = []
        for id, text in enumerate(tokens):
            if self.suffix and text.endswith(self.suffix) and text != self.suffix:
                text, places[id] = text.removesuffix(self.suffix), ENDS
            if self.prefix and text.startswith(self.prefix) and text != self.prefix:
                text, places[id] = text.removeprefix(self.prefix), places[id] | CONTINUES
            texts.append(text)
        return texts, places
