"""A pattern as the steps that a backtracking matcher would take, and where they lead."""

from graphlib import TopologicalSorter
from typing import Literal, NamedTuple, assert_never

from keras_bpe.spec.characters import CharSet
from keras_bpe.spec.regex import tree

MAX_STEPS = 20_000

# Where a step leads, other than to the `read` step that takes the next character.
FAILS, ENDS = -1, -2


class TooIntricate(Exception):
    """Says which limit a pattern exceeds."""


class Step(NamedTuple):
    """One of these, after which the match goes on at the step `then`:

    - `read` takes a character that is in `sets[argument]`.
    - `fork` first tries the step `argument`.
    - `ahead` demands a match from the step `argument`, or if `negated`, none.
    - `behind` demands that the last character is in `sets[argument]`, or if `negated`, is not.
    - `end` completes the match.
    """

    kind: Literal["read", "fork", "ahead", "behind", "end"]
    then: int = 0
    argument: int = 0
    negated: bool = False


class Program:
    def __init__(self, pattern: tree.Node) -> None:
        self.steps = [Step("end")]
        self._set_numbers: dict[CharSet, int] = {}
        self.start = self._add_node(pattern, then=0)
        self.sets = list(self._set_numbers)
        # There is no circle, since nothing that can be empty is repeated.
        needs = {number: _needs(step) for number, step in enumerate(self.steps)}
        self._order = [(at, *self.steps[at]) for at in TopologicalSorter(needs).static_order()]

    def outcomes(self, viable: int, previous: frozenset[int]) -> list[int]:
        """Where each step leads at one place in a text: to a `read` step, `ENDS` or `FAILS`.

        Args:
            viable: A bit for each `read` step from which the rest of the text completes a match.
            previous: The sets that hold the character before.
        """
        outcomes = [FAILS] * len(self.steps)
        for number, kind, then, argument, negated in self._order:
            if kind == "read":
                outcomes[number] = number if viable >> number & 1 else FAILS
            elif kind == "fork":
                outcomes[number] = outcomes[then if outcomes[argument] == FAILS else argument]
            elif kind == "end":
                outcomes[number] = ENDS
            else:
                holds = outcomes[argument] != FAILS if kind == "ahead" else argument in previous
                outcomes[number] = outcomes[then] if holds != negated else FAILS
        return outcomes

    def _add_node(self, node: tree.Node, then: int) -> int:
        """Adds the steps that match `node` and go on at `then`. Returns the first."""
        match node:
            case CharSet():
                return self._add(Step("read", then, self._number_of(node)))
            case tree.Sequence(parts):
                for part in reversed(parts):
                    then = self._add_node(part, then)
                return then
            case tree.Choice(options):
                rest = self._add_node(options[-1], then)
                for option in reversed(options[:-1]):
                    rest = self._add(Step("fork", rest, self._add_node(option, then)))
                return rest
            case tree.Repeat():
                return self._add_repeat(node, then)
            case tree.Ahead(body, negated):
                return self._add(Step("ahead", then, self._add_node(body, then=0), negated))
            case tree.Behind(members, negated):
                return self._add(Step("behind", then, self._number_of(members), negated))
            case _:
                assert_never(node)

    def _add_repeat(self, repeat: tree.Repeat, then: int) -> int:
        def fork(again: int) -> Step:
            return Step("fork", again, then) if repeat.lazy else Step("fork", then, again)

        first, required = then, repeat.least
        if repeat.most is None:
            first = loop = self._add(Step("fork"))
            body = self._add_node(repeat.body, loop)
            self.steps[loop] = fork(body)
            if required:  # The loop's body serves as the last of the required ones.
                first, required = body, required - 1
        for _ in range((repeat.most or repeat.least) - repeat.least):
            first = self._add(fork(self._add_node(repeat.body, first)))
        for _ in range(required):
            first = self._add_node(repeat.body, first)
        return first

    def _add(self, step: Step) -> int:
        if len(self.steps) >= MAX_STEPS:
            raise TooIntricate(f"over {MAX_STEPS:,} steps, with its repeats written out")
        self.steps.append(step)
        return len(self.steps) - 1

    def _number_of(self, members: CharSet) -> int:
        return self._set_numbers.setdefault(members, len(self._set_numbers))


def _needs(step: Step) -> tuple[int, ...]:
    """The steps at the same place in the text on which a step's outcome depends."""
    if step.kind in ("fork", "ahead"):
        return step.then, step.argument
    return (step.then,) if step.kind == "behind" else ()
