"""Gives the split rules their masks."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from keras import ops

from keras_bpe.engines.device import arrays
from keras_bpe.engines.device.arrays import Tensor
from keras_bpe.engines.device.lookups import PointTable
from keras_bpe.engines.device.matching import Matcher
from keras_bpe.engines.device.text import Text
from keras_bpe.spec.characters import CODE_POINTS, CharSet
from keras_bpe.spec.masks import Matches
from keras_bpe.spec.regex import Automaton

_MOST_COMPARISONS = 12
_MOST_BITS = 31


def tabulate(sets: Iterable[CharSet]) -> tuple[list[CharSet], PointTable]:
    """Returns the sets that are too intricate for comparisons, and a table with a bit for each."""
    intricate = [charset for charset in dict.fromkeys(sets) if _is_intricate(charset)]
    if len(intricate) > _MOST_BITS:
        raise ValueError(
            f"DeviceTokenizer supports {_MOST_BITS} large character classes, and this tokenizer "
            f"has {len(intricate)}. Run its BytePairTokenizer in tf.data instead."
        )
    flips = np.zeros(CODE_POINTS + 1, np.int32)
    for bit, charset in enumerate(intricate):
        flips[list(charset.edges)] ^= 1 << bit
    return intricate, PointTable.of(np.bitwise_xor.accumulate(flips[:-1]))


class Characters:
    """Implements `masks.Characters`, given what `tabulate` returned and the rules' matchers."""

    spread = staticmethod(arrays.spread)
    parity = staticmethod(arrays.parity)

    def __init__(
        self, text: Text, sets: list[CharSet], table: PointTable, matchers: dict[Automaton, Matcher]
    ) -> None:
        self.first = text.first
        self._text, self._sets, self._table, self._matchers = text, sets, table, matchers

    @cached_property
    def last(self) -> Tensor:
        return arrays.shift(self.first, -1, True)

    def of(self, charset: CharSet) -> Tensor:
        if _is_intricate(charset):
            return self._text.plain & arrays.has_bit(self._bits, self._sets.index(charset))
        inside = ops.zeros_like(self.first)
        for start, end in charset.spans():
            inside = inside | ((self._text.points >= start) & (self._text.points < end))
        return inside

    def previous(self, mask: Tensor) -> Tensor:
        return arrays.shift(mask, 1) & ~self.first

    def next(self, mask: Tensor) -> Tensor:
        return arrays.shift(mask & ~self.first, -1)

    def matches(self, automaton: Automaton) -> Matches:
        return self._matchers[automaton].matches(self._text.points, self.first, self.last)

    @cached_property
    def _bits(self) -> Tensor:
        return self._table.read(self._text.points)


class Collector:
    """Stands in for `Characters`, to learn which sets and automata the rules ask for."""

    first = last = np.False_

    def __init__(self) -> None:
        self.sets: list[CharSet] = []
        self.automata: list[Automaton] = []

    def of(self, charset: CharSet) -> np.bool_:
        self.sets.append(charset)
        return np.False_

    def matches(self, automaton: Automaton) -> Matches:
        self.automata.append(automaton)
        return Matches(np.False_, np.False_)

    def _any_mask(self, *_: object, **__: object) -> np.bool_:
        return np.False_

    previous = next = spread = parity = _any_mask


def _is_intricate(charset: CharSet) -> bool:
    return len(charset.edges) > _MOST_COMPARISONS
