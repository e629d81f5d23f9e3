r"""Finds all matches of a pattern in two passes over the text, with one table look-up each.

A backtracking matcher tries a way, fails later, and comes back. Here the first pass goes *backward*
and notes at each character which ways will succeed. The second goes *forward* and takes the first
of those, so it never comes back. Lookahead is free, since the first pass has seen all that follows.

    pattern    a+b|a
    text       a a b a a
    backward   1 1 2 3 3      1: either way can read this. 2: it is the `b`. 3: only `a` can.
    starts     x . . x x
    inside     x x x x x

Both tables are indexed by the input and then by the state. State 0 is a segment's edge.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from keras_bpe.spec.characters import CharSet, partition
from keras_bpe.spec.regex import tree
from keras_bpe.spec.regex.program import FAILS, Program, TooIntricate

MAX_LETTERS = 128
MAX_STATES = 4096
_MAX_SETS = 1024
_MAX_WORK = 5_000_000  # Steps times states.
_MAX_COMPARED_STATES = 512

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Automaton:
    """A compiled pattern.

    Attributes:
        sets: The sets of characters that the pattern names.
        letters: Each code point's *letter*, which it shares with all that no set tells from it.
        backward: By letter and by the next character's state, a character's state.
        forward: By backward state and by the previous character's state, a character's state.
        starts: The forward states at which a match starts. It is empty if that is not `inside`.
        inside: The forward states that belong to a match.
    """

    sets: list[CharSet]
    letters: np.ndarray
    backward: np.ndarray
    forward: np.ndarray
    starts: np.ndarray
    inside: np.ndarray

    @classmethod
    def of(cls, pattern: tree.Node) -> "Automaton":
        program = Program(pattern)
        if len(program.sets) > _MAX_SETS:
            raise TooIntricate("too many different characters")
        letters, membership = partition([*program.sets, CharSet()])
        if len(membership) > MAX_LETTERS:
            raise TooIntricate("too many different characters")
        backward, contexts, outcomes = _backward(program, membership)
        return cls(program.sets, letters, backward, *_forward(program, contexts, outcomes))

    def spans(self, text: str) -> list[tuple[int, int]]:
        """The matches. As in the reference, no empty one follows another directly."""
        points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.int32)
        ways = list(_states(self.backward, self.letters[points][::-1].tolist()))[::-1]
        spans: list[tuple[int, int]] = []
        for at, state in enumerate(_states(self.forward, ways)):
            if self.inside[state]:
                spans.append((at if self.starts[state] else spans.pop()[0], at + 1))
            elif self.starts[state]:
                spans.append((at, at))
        return spans

    def is_equivalent_to(self, other: "Automaton") -> bool:
        """Whether both are sure to find the same matches in every text."""
        if max(*self.forward.shape, *other.forward.shape) > _MAX_COMPARED_STATES:
            return False
        both = np.flatnonzero(np.bincount(self.letters.astype(int) * MAX_LETTERS + other.letters))
        ours, theirs = self.backward[both // MAX_LETTERS], other.backward[both % MAX_LETTERS]

        # The pairs of backward states that some text gives, each with those that can follow it.
        pairs = _Numbering((0, 0))
        followers: dict[tuple[int, int], set[tuple[int, int]]] = {}
        for pair in pairs:
            for earlier in zip(ours[:, pair[0]].tolist(), theirs[:, pair[1]].tolist(), strict=True):
                pairs.add(earlier)
                followers.setdefault(earlier, set()).add(pair)

        pending = [((0, 0), pair) for pair in followers]
        seen = set(pending)
        while pending:
            states, ways = pending.pop()
            one, two = self.forward.item(ways[0], states[0]), other.forward.item(ways[1], states[1])
            if (self.starts[one], self.inside[one]) != (other.starts[two], other.inside[two]):
                return False
            new = {((one, two), pair) for pair in followers[ways] if pair != (0, 0)} - seen
            seen |= new
            pending += new
        return True


class _Numbering(Generic[Key]):
    """Numbers keys as they are added. A loop over it also gets those that the loop adds."""

    def __init__(self, first: Key, most: int | None = None) -> None:
        self._keys, self._numbers, self._most = [first], {first: 0}, most

    def __iter__(self) -> Iterator[Key]:
        return iter(self._keys)

    def add(self, key: Key) -> int:
        if key not in self._numbers:
            if len(self._keys) == self._most:
                raise TooIntricate(f"matching it in linear time takes over {self._most:,} states")
            self._numbers[key] = len(self._keys)
            self._keys.append(key)
        return self._numbers[key]


def _backward(program: Program, membership: np.ndarray) -> tuple[np.ndarray, ...]:
    """A state is the viable `read` steps, and the *context*: what lookbehinds see of a character.

    Returns the table, each state's context, and the outcomes by state and previous context.
    """
    looked_at = {step.argument for step in program.steps if step.kind == "behind"}
    contexts = _Numbering(frozenset[int]())
    context_of = [contexts.add(frozenset(s for s in looked_at if row[s])) for row in membership]
    reads = [(at, step) for at, step in enumerate(program.steps) if step.kind == "read"]
    readers = [sum(1 << at for at, step in reads if row[step.argument]) for row in membership]

    most = min(MAX_STATES, 1 + _MAX_WORK // (len(program.steps) * (max(context_of) + 1)))
    states = _Numbering((0, -1), most)
    columns, outcomes = [], []
    for viable, _ in states:
        by_context = [program.outcomes(viable, previous) for previous in contexts]
        go_on = [sum(1 << at for at, step in reads if o[step.then] != FAILS) for o in by_context]
        letters = zip(readers, context_of, strict=True)
        columns.append([states.add((own & go_on[context], context)) for own, context in letters])
        outcomes.append(np.array(by_context, np.int32))
    own_contexts = np.array([max(context, 0) for _, context in states])
    return np.array(columns, np.int32).T.copy(), own_contexts, np.stack(outcomes)


def _forward(
    program: Program, contexts: np.ndarray, outcomes: np.ndarray
) -> tuple[np.ndarray, ...]:
    """A state is the step at which the match goes on, the context, and whether a match started.

    Returns the table, and the masks `starts` and `inside`.
    """
    thens = np.array([step.then for step in program.steps])
    states = _Numbering((FAILS, 0, False), MAX_STATES)
    columns = []
    for step, context, _ in states:
        fresh = outcomes[:, context, program.start]
        if step == FAILS:
            reads, starts = fresh, fresh != FAILS
        else:  # Where the match ends, another may start, but not an empty one.
            goes_on = (next_reads := outcomes[:, context, step]) >= 0
            reads, starts = np.where(goes_on, next_reads, fresh), ~goes_on & (fresh >= 0)
        steps = np.where(reads >= 0, thens[np.maximum(reads, 0)], FAILS)
        keys = zip(steps.tolist(), contexts.tolist(), starts.tolist(), strict=True)
        columns.append(list(map(states.add, keys)))
    starts, inside = np.array([(started, step != FAILS) for step, _, started in states]).T
    return np.array(columns, np.int32).T.copy(), starts, inside


def _states(table: np.ndarray, inputs: list[int]) -> Iterator[int]:
    state = 0
    for row in inputs:
        yield (state := table.item(row, state))
