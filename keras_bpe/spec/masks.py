"""Masks over characters, in which splits are written so that engines need no regex.

A mask has one boolean for each character. Earlier stages have cut the text into segments, and no
operation here looks from one segment into the next. In the drawings, `x` is true and `.` is false.
"""

from typing import Any, NamedTuple, Protocol

from keras_bpe.spec import steps
from keras_bpe.spec.characters import WHITESPACE, CharSet
from keras_bpe.spec.regex import Automaton, compile_regex

Mask = Any  # An engine's boolean array.


class Characters(Protocol):
    """The operations on masks that an engine provides."""

    @property
    def first(self) -> Mask:
        """Where a segment starts."""

    @property
    def last(self) -> Mask:
        """Where a segment ends."""

    def of(self, charset: CharSet) -> Mask: ...

    def previous(self, mask: Mask) -> Mask:
        """Whether the segment has a previous character, and `mask` is set there."""

    def next(self, mask: Mask) -> Mask:
        """Whether the segment has a next character, and `mask` is set there."""

    def spread(self, seeds: Mask, linked: Mask, step: int) -> Mask:
        """Returns `out`, where `out[i] = seeds[i] | (linked[i] & out[i - step])`."""

    def parity(self, marks: Mask, linked: Mask) -> Mask:
        """Returns `out`, where `out[i] = marks[i] ^ (linked[i] & out[i - 1])`."""

    def matches(self, automaton: Automaton) -> "Matches": ...


class Matches(NamedTuple):
    """Where a pattern's matches start, and all the characters in them.

    A start that is not inside is an empty match before that character.
    """

    starts: Mask
    inside: Mask


class Cuts(NamedTuple):
    """Where pieces start, and the characters that are dropped, if the split drops any."""

    starts: Mask
    removed: Mask | None = None


def run_starts(text: Characters, members: Mask) -> Mask:
    """The first of each run of `members`: `.xxx.x` gives `.x...x`."""
    return members & ~text.previous(members)


def since(text: Characters, seeds: Mask, through: Mask) -> Mask:
    """The seeds, spread forward: `.x....` through `x.xx.x` gives `.xxx..`."""
    return text.spread(seeds, through & ~text.first, 1)


def until(text: Characters, seeds: Mask, through: Mask) -> Mask:
    """The seeds, spread backward: `....x.` through `x.xx.x` gives `..xxx.`."""
    return text.spread(seeds, through & ~text.last, -1)


def runs(text: Characters, members: Mask, limit: int | None) -> Matches:
    """The matches of `[members]{1,limit}`. With a limit of 3, `.xxxxx` starts at `.x..x.`."""
    if limit == 1:
        return Matches(members, members)
    starts = run_starts(text, members)
    if limit is None:
        return Matches(starts, members)
    after_a_full_match = members
    for _ in range(limit):
        after_a_full_match = members & text.previous(after_a_full_match)
    return Matches(text.spread(starts, after_a_full_match, limit), members)


def matches_of(text: Characters, pattern: str, longest_run: int) -> Matches:
    """A run such as `\\d{1,3}` is counted by masks if that takes at most `longest_run` steps."""
    regex = compile_regex(pattern)
    match regex.run:
        case (members, limit) if (limit or 0) <= longest_run:
            return runs(text, text.of(members), limit)
    return text.matches(regex.automaton)


def outer_whitespace(text: Characters, step: steps.Strip) -> Mask:
    space = text.of(WHITESPACE)
    outer = space & ~space
    if step.left:
        outer = outer | since(text, space & text.first, space)
    if step.right:
        outer = outer | until(text, space & text.last, space)
    return outer


def cuts_around(text: Characters, matches: Matches, step: steps.Split) -> Cuts:
    """Cuts at both ends of each match, and then undoes the cuts that the behavior spares."""
    starts = matches.starts | (~matches.inside & text.previous(matches.inside))
    delimiter = ~matches.inside if step.invert else matches.inside
    match step.behavior:
        case "MergedWithPrevious":
            starts &= ~(delimiter & text.previous(~delimiter))
        case "MergedWithNext":
            starts &= ~(~delimiter & text.previous(delimiter))
        case "Contiguous":
            starts &= (delimiter ^ text.previous(delimiter)) | ~matches.inside
    return Cuts(starts, delimiter if step.behavior == "Removed" else None)
