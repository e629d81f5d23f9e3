"""Records the split rules as instructions for the kernel, so that it needs no rules of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from keras_bpe.spec.characters import CharSet, partition
from keras_bpe.spec.split_rules import Characters

Rule = Callable[[Characters], "Mask"]

_ASCII = 128


@dataclass(frozen=True, eq=False)
class Mask:
    """A mask that is yet to be computed: an input, or an operation of `kernel/masks.h`."""

    operation: str
    inputs: tuple["Mask", ...] = ()
    step: int = 0

    def __and__(self, other: "Mask") -> "Mask":
        if other.operation == "NOT":
            return Mask("AND_NOT", (self, *other.inputs))
        return Mask("AND", (self, other))

    def __or__(self, other: "Mask") -> "Mask":
        return Mask("OR", (self, other))

    def __xor__(self, other: "Mask") -> "Mask":
        return Mask("XOR", (self, other))

    def __invert__(self) -> "Mask":
        return Mask("NOT", (self,))


class Program(NamedTuple):
    """Mask 0 is where segments start, and the next masks are the members of each set.

    Attributes:
        symbols: A byte for each code point. ASCII stands for itself.
        sets: For each set, which of the 256 symbols it holds.
        instructions: The operation, the mask to write, the two to read, and the step.
        result: The mask of the characters that start a piece.
    """

    symbols: np.ndarray
    sets: list[list[bool]]
    instructions: list[tuple[str, int, int, int, int]]
    result: int


class _Recorder:
    """The `Characters` of the rules."""

    def __init__(self) -> None:
        self.first = Mask("INPUT")
        self.sets: dict[CharSet, Mask] = {}

    @property
    def last(self) -> Mask:
        return ~self.next(~self.first)

    def of(self, charset: CharSet) -> Mask:
        return self.sets.setdefault(charset, Mask("INPUT"))

    def previous(self, mask: Mask) -> Mask:
        return Mask("PREVIOUS", (mask, self.first))

    def next(self, mask: Mask) -> Mask:
        return Mask("NEXT", (mask, self.first))

    def spread(self, seeds: Mask, linked: Mask, step: int) -> Mask:
        return Mask("SPREAD", (seeds, linked), step)

    def parity(self, marks: Mask, linked: Mask) -> Mask:
        return Mask("PARITY", (marks, linked))


def record(rules: Sequence[Rule], space_mark: str) -> Program:
    """Each rule cuts the pieces of the one before. A space counts as `space_mark`, if given."""
    text = _Recorder()
    segment_starts = text.first
    for rule in rules:
        text.first |= rule(text)

    groups, membership = partition([CharSet(), *text.sets])
    if len(membership) > 256 - _ASCII:
        raise ValueError('The split has too many classes of characters. Use engine="graph".')
    group_of_symbol = np.concatenate([groups[:_ASCII], np.resize(range(len(membership)), _ASCII)])
    group_of_symbol[ord(" ")] = groups[ord(space_mark or " ")]
    symbols = (groups + _ASCII).astype(np.uint8)
    symbols[:_ASCII] = range(_ASCII)
    sets = membership[group_of_symbol, 1:].T.tolist()
    return Program(symbols, sets, *_instructions([segment_starts, *text.sets.values()], text.first))


def _instructions(
    inputs: list[Mask], result: Mask
) -> tuple[list[tuple[str, int, int, int, int]], int]:
    """Orders the operations, and numbers their masks so that few are in use at a time."""
    order = _in_order(result)
    last_reader = {source: mask for mask in order for source in mask.inputs}
    numbers = {mask: number for number, mask in enumerate(inputs)}
    free = list(range(len(inputs) + len(order), len(inputs) - 1, -1))
    instructions = []
    for mask in order:
        numbers[mask] = free.pop()
        first, second = numbers[mask.inputs[0]], numbers[mask.inputs[-1]]
        instructions.append((mask.operation, numbers[mask], first, second, mask.step))
        free += {numbers[source] for source in mask.inputs if last_reader[source] is mask}
    return instructions, numbers[result]


def _in_order(result: Mask) -> list[Mask]:
    """The operations that lead to `result`, each after its inputs."""
    done: dict[Mask, None] = {}
    pending = [result]
    while pending:
        missing = [source for source in pending[-1].inputs if source not in done]
        if missing:
            pending.append(missing[0])
        else:
            done[pending.pop()] = None
    return [mask for mask in done if mask.inputs]
