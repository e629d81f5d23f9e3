"""Finds the longest of many texts at every position at once."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from keras import ops

from keras_bpe.engines.device import arrays
from keras_bpe.engines.device.arrays import Tensor
from keras_bpe.engines.device.lookups import PairIndex
from keras_bpe.engines.device.text import NOTHING, Text
from keras_bpe.spec import trie
from keras_bpe.spec.characters import CODE_POINTS
from keras_bpe.spec.ragged import Ragged


class Trie(NamedTuple):
    """Texts by their characters. State 0 is the root, and edge `i` leads to state `i + 1`.

    Attributes:
        edges: Pairs of a state and a code point.
        values: For each state, the value of the text that ends there, or `NOTHING`.
    """

    edges: PairIndex
    values: Tensor

    @classmethod
    def of(cls, texts: Mapping[str, int]) -> "Trie":
        points = np.frombuffer("".join(texts).encode("utf-32-le"), np.int32)
        keys = Ragged.from_lengths(points, list(map(len, texts)))
        edges, values = trie.Trie.of(keys, list(texts.values()), CODE_POINTS)
        return cls(PairIndex.of(*np.array(np.divmod(edges, CODE_POINTS), np.int32)), values)

    def longest(self, text: Text, candidates: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the value and the end of the longest match at each of the mask `candidates`.

        A match lies within a segment. Where there is none, the value is `NOTHING`.
        """
        inner, at = ops.where(text.first, NOTHING, text.points), arrays.positions(candidates)

        def step(
            states: Tensor, points: Tensor, depth: Tensor, values: Tensor, ends: Tensor
        ) -> tuple[Tensor, ...]:
            states = self.edges.find(states, points)[0] + 1
            value, end = arrays.look_up(self.values, states), at + depth
            values, ends = ops.where(value >= 0, value, values), ops.where(value >= 0, end, ends)
            going = (states > 0) & (end < text.width)
            points = ops.where(going, arrays.slide(inner, -depth), NOTHING)
            return points >= 0, states, points, depth + 1, values, ends

        points, depth = ops.where(candidates, text.points, NOTHING), ops.ones((), "int32")
        start = ops.zeros_like(at), points, depth, ops.full_like(at, NOTHING), at + 1
        return arrays.loop(step, points >= 0, *start)[-2:]
