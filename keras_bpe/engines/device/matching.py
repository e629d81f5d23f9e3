"""Runs the automaton of a pattern that has no rule of its own, on all rows at once."""

from typing import NamedTuple

import numpy as np
from keras import ops

from keras_bpe.engines.device import arrays
from keras_bpe.engines.device.arrays import Tensor
from keras_bpe.engines.device.lookups import PointTable
from keras_bpe.spec.masks import Matches
from keras_bpe.spec.regex import Automaton


class Matcher(NamedTuple):
    """An `Automaton` as vectors."""

    letters: PointTable
    backward: Tensor
    forward: Tensor
    starts: Tensor
    inside: Tensor

    @classmethod
    def of(cls, automaton: Automaton) -> "Matcher":
        tables = automaton.backward, automaton.forward, automaton.starts, automaton.inside
        vectors = (table.ravel().astype(np.int32) for table in tables)
        return cls(PointTable.of(automaton.letters), *vectors)

    def matches(self, points: Tensor, first: Tensor, last: Tensor) -> Matches:
        forward_states = self.starts.shape[0]
        backward_states = self.forward.shape[0] // forward_states
        letters = self.letters.read(points)
        ways = _states(self.backward, ops.flip(letters, 1) * backward_states, ops.flip(last, 1))
        states = _states(self.forward, ops.flip(ways, 1) * forward_states, first)
        starts, inside = (arrays.look_up(flags, states) > 0 for flags in (self.starts, self.inside))
        return Matches(starts & (points >= 0), inside & (points >= 0))


def _states(table: Tensor, rows: Tensor, restarts: Tensor) -> Tensor:
    """The state after each input, which is given as the start of its row in the table."""

    def step(states: Tensor, column: Tensor) -> Tensor:
        return arrays.look_up(table, column // 2 + states * (1 - column % 2))

    return arrays.scan(step, 2 * rows + arrays.integers(restarts))
