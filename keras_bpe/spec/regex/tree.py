"""A pattern as a tree. Its leaves are sets, each of which matches one character."""

from dataclasses import dataclass
from typing import assert_never

from keras_bpe.spec.characters import CharSet


@dataclass(frozen=True)
class Sequence:
    parts: tuple["Node", ...]


@dataclass(frozen=True)
class Choice:
    """The first option that leads to a match wins."""

    options: tuple["Node", ...]


@dataclass(frozen=True)
class Repeat:
    body: "Node"
    least: int
    most: int | None
    lazy: bool = False


@dataclass(frozen=True)
class Ahead:
    """`(?=body)`, or if `negated`, `(?!body)`."""

    body: "Node"
    negated: bool = False


@dataclass(frozen=True)
class Behind:
    """`(?<=[members])`, or if `negated`, `(?<![members])`."""

    members: CharSet
    negated: bool = False


Node = CharSet | Sequence | Choice | Repeat | Ahead | Behind


def shortest(node: Node) -> int:
    """The fewest characters that a match can have."""
    match node:
        case CharSet():
            return 1
        case Sequence(parts):
            return sum(map(shortest, parts))
        case Choice(options):
            return min(map(shortest, options))
        case Repeat(body, least):
            return least * shortest(body)
        case Ahead() | Behind():
            return 0
        case _:
            assert_never(node)
