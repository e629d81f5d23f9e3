"""Records the split rules as instructions for the kernel, so that it needs no rules of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from keras_bpe.spec.alphabet import BYTE_POINTS
from keras_bpe.spec.characters import CharSet, partition
from keras_bpe.spec.masks import Matches
from keras_bpe.spec.regex import Automaton
from keras_bpe.spec.split_rules import Rule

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
        symbols: A byte for each code point. ASCII stands for itself. It is empty if each byte is a
            character, which is then its own symbol.
        sets: For each set, which of the 256 symbols it holds.
        automata: Each with the letter of each symbol.
        instructions: The operation, the mask to write, the two to read, and the step.
        starts: The mask of the characters that start a piece.
        removed: The mask of those whose piece is removed, if any can be.
    """

    symbols: np.ndarray
    sets: list[list[bool]]
    automata: list[tuple[Automaton, list[int]]]
    instructions: list[tuple[str, int, int, int, int]]
    starts: int
    removed: int | None


class _Recorder:
    """The `Characters` of the rules."""

    def __init__(self) -> None:
        self.first = Mask("INPUT")
        self.sets: dict[CharSet, Mask] = {}
        self.automata: list[Automaton] = []

    def all_sets(self) -> list[CharSet]:
        of_automata = (charset for automaton in self.automata for charset in automaton.sets)
        return [CharSet(), *self.sets, *of_automata]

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

    def matches(self, automaton: Automaton) -> Matches:
        self.automata.append(automaton)
        starts = Mask("MATCH", (self.first,), len(self.automata) - 1)
        return Matches(starts, Mask("INSIDE", (starts,)))


def can_share_a_program(rules: Sequence[Rule]) -> bool:
    """Whether they remove nothing, and bytes are enough to tell their characters apart."""
    text = _Recorder()
    removes = any(rule(text).removed for rule in rules)
    return not removes and len(partition(text.all_sets())[1]) <= 256 - _ASCII


def record(rules: Sequence[Rule], by_bytes: bool, space_mark: str = "") -> Program:
    """Each rule cuts the pieces of the one before. A space counts as `space_mark`, if given."""
    text = _Recorder()
    segment_starts, removed = text.first, None
    for rule in rules:
        starts, removed = rule(text)
        text.first |= starts
    results = [text.first, text.first & removed] if removed else [text.first]
    instructions, numbers = _instructions([segment_starts, *text.sets.values()], results)

    symbols, examples = np.zeros(0, np.uint8), BYTE_POINTS
    if not by_bytes:
        symbols, examples = _symbols(text.all_sets())
        examples[ord(" ")] = ord(space_mark or " ")
    return Program(
        symbols,
        [charset.contains(examples).tolist() for charset in text.sets],
        [(automaton, automaton.letters[examples].tolist()) for automaton in text.automata],
        instructions,
        starts=numbers[0],
        removed=numbers[1] if removed else None,
    )


def _symbols(sets: list[CharSet]) -> tuple[np.ndarray, np.ndarray]:
    """Each code point's symbol, and for each symbol a code point that has it."""
    groups, _ = partition(sets)
    symbols = (groups + _ASCII).astype(np.uint8)
    symbols[:_ASCII] = range(_ASCII)
    examples = np.arange(256)
    firsts = np.flatnonzero(symbols[1:] != symbols[:-1]) + 1
    examples[symbols[firsts]] = firsts
    return symbols, examples


def _instructions(
    inputs: list[Mask], results: list[Mask]
) -> tuple[list[tuple[str, int, int, int, int]], list[int]]:
    """Orders the operations, and numbers their masks so that few are in use at a time."""
    order = _in_order(results)
    last_reader = {source: mask for mask in order for source in mask.inputs}
    numbers = {mask: number for number, mask in enumerate(inputs)}
    free = list(range(len(inputs) + len(order), len(inputs) - 1, -1))
    instructions = []
    for mask in order:
        numbers[mask] = free.pop()
        first, second = numbers[mask.inputs[0]], numbers[mask.inputs[-1]]
        instructions.append((mask.operation, numbers[mask], first, second, mask.step))
        used_up = {source for source in mask.inputs if last_reader[source] is mask}
        free += sorted(numbers[source] for source in used_up.difference(results))
    return instructions, [numbers[result] for result in results]


def _in_order(results: list[Mask]) -> list[Mask]:
    """The operations that lead to `results`, each after its inputs."""
    done: dict[Mask, None] = {}
    pending = results[::-1]
    while pending:
        missing = [source for source in pending[-1].inputs if source not in done]
        if missing:
            pending.append(missing[0])
        else:
            done[pending.pop()] = None
    return [mask for mask in done if mask.inputs]
