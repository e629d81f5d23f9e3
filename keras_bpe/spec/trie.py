"""Lays texts out as a trie, in which engines find the longest one that starts at a place."""

from typing import NamedTuple

import numpy as np

from keras_bpe.spec.ragged import Ragged


class Trie(NamedTuple):
    """State 0 is the root. The texts `ab` and `b` give the edges 0-a, 0-b and 1-b.

    Attributes:
        edges: `state * radix + symbol` for each edge, ascending. Edge `i` leads to state `i + 1`.
        values: For each state, the value of the text that ends there, or -1.
    """

    edges: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, texts: Ragged, values: list[int], radix: int) -> "Trie":
        """Takes distinct texts whose symbols lie below `radix`, and a value for each."""
        lengths = texts.lengths
        states, going = np.zeros(len(lengths), np.int64), np.arange(len(lengths))
        levels, state_count = [np.zeros(0, np.int64)], 1
        for depth in range(lengths.max(initial=0)):
            going = going[lengths[going] > depth]
            steps = states[going] * radix + texts.values[texts.row_splits[going] + depth]
            edges, which = np.unique(steps, return_inverse=True)
            states[going] = state_count + which
            levels.append(edges)
            state_count += len(edges)
        by_state = np.full(state_count, -1, np.int32)
        by_state[states] = values
        return cls(np.concatenate(levels), by_state)
