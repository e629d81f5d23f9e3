"""The well-known split patterns as rules over masks, which tensor engines run without a regex.

A mask has one boolean for each character. A rule returns the mask of characters that start a
piece, given that earlier steps have cut the text into segments, which no rule looks across.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

from keras_bpe.spec import steps
from keras_bpe.spec.characters import WHITESPACE, CharSet, category
from keras_bpe.spec.patterns import DEEPSEEK_WORDS, PATTERNS

Mask = Any  # An engine's boolean array.

_APOSTROPHE = CharSet.of("'")
_BLANK = CharSet.of(" ")
_NEWLINE = CharSet.of("\r\n")
_ASCII_LETTER = CharSet.span(0x41, 0x5A) | CharSet.span(0x61, 0x7A)
_ASCII_SIGN = CharSet((0x21, 0x30, 0x3A, 0x41, 0x5B, 0x61, 0x7B, 0x7F))


class Characters(Protocol):
    """What an engine gives the rules."""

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


class Matches(NamedTuple):
    """Where a pattern's matches start, and all the characters in them."""

    starts: Mask
    inside: Mask


def rule_for(step: steps.Split) -> Callable[[Characters], Mask] | None:
    # Only DeepSeek's pattern leaves gaps, so for the others, keeping the matches keeps everything.
    keeps_all = step.behavior == "Removed" and step.invert and step.pattern != DEEPSEEK_WORDS
    return _RULES.get(step.pattern) if step.behavior == "Isolated" or keeps_all else None


def runs(text: Characters, members: Mask, limit: int | None) -> Matches:
    """The matches of `[members]{1,limit}`."""
    if limit == 1:
        return Matches(members, members)
    starts = _run_starts(text, members)
    if limit is None:
        return Matches(starts, members)
    linked = members
    for _ in range(limit):
        linked = members & text.previous(linked)
    return Matches(text.spread(starts, linked, limit), members)


def apply_behavior(text: Characters, matches: Matches, step: steps.Split) -> tuple[Mask, Mask]:
    """Returns where pieces start, and the characters that the behavior acts on."""
    parts = matches.starts | (~matches.inside & text.previous(matches.inside))
    hit = ~matches.inside if step.invert else matches.inside
    match step.behavior:
        case "MergedWithPrevious":
            parts &= ~(hit & text.previous(~hit))
        case "MergedWithNext":
            parts &= ~(~hit & text.previous(hit))
        case "Contiguous":
            parts &= hit ^ text.previous(hit)
    return parts, hit


def _gpt2(text: Characters) -> Mask:
    letter, number, space = text.of(category("L")), text.of(category("N")), text.of(WHITESPACE)
    sign = ~(letter | number | space)
    starts = _run_starts(text, letter) | _run_starts(text, number) | _run_starts(text, sign)
    starts &= ~text.previous(text.of(_BLANK))
    suffix = _suffixes(text, starts, ignore_case=False)
    spaces = _run_starts(text, space) | (space & text.next(~space))
    return (starts | spaces | suffix.after) & ~suffix.letters


def _cl100k(text: Characters, digits: int, whole_final_space: bool = False) -> Mask:
    letter, number, space = text.of(category("L")), text.of(category("N")), text.of(WHITESPACE)
    newline = text.of(_NEWLINE)
    sign = ~(letter | number | space)
    signs = _run_starts(text, sign) & ~text.previous(text.of(_BLANK))
    words = _run_starts(text, letter) & ~text.previous(signs | (space & ~newline))
    tail = _since(text, newline & text.previous(sign), newline)
    spaces = _spaces(text, tail, whole_final_space)
    numbers = runs(text, number, digits).starts
    return signs | words | numbers | spaces | _suffixes(text, signs, ignore_case=True).after


def _o200k(text: Characters, digits: int, suffixes: bool) -> Mask:
    upper, lower = text.of(category("Lu", "Lt")), text.of(category("Ll"))
    mark, number, space = text.of(category("M")), text.of(category("N")), text.of(WHITESPACE)
    caseless = text.of(category("Lm", "Lo")) | mark
    letter = upper | lower | caseless
    sign = ~(letter | number | space)
    after_blank = text.previous(text.of(_BLANK))

    # A lone sign before a letter is that word's prefix. Any other opens a run of signs and marks.
    opens = sign & (after_blank | ~text.next(letter))
    tail = _o200k_tail(text, opens, sign, mark)
    in_signs = _since(text, opens & ~tail, (sign | mark) & ~tail)
    signs = sign & ~(tail | text.previous(in_signs) | after_blank)
    word = letter & ~in_signs

    if suffixes:
        # A word takes one suffix: of 's's's every second one does, and the others are words.
        suffix = _suffixes(text, text.previous(word), ignore_case=True)
        chain = (suffix.apostrophes | suffix.letters) & ~text.first
        odd = text.parity(suffix.apostrophes, chain)
        signs &= ~(suffix.apostrophes & odd)
        word &= ~(suffix.letters & odd)

    prefix = (signs & ~in_signs) | (space & ~text.of(_NEWLINE))
    words = _run_starts(text, word) & ~text.previous(prefix)
    upper, caseless = upper & word, caseless & word
    words |= upper & text.previous(_since(text, lower & word, caseless))
    words |= _until(text, upper & ~text.next(word), upper) & text.previous(caseless)
    return signs | words | runs(text, number, digits).starts | _spaces(text, tail)


def _o200k_tail(text: Characters, opens: Mask, sign: Mask, mark: Mask) -> Mask:
    """The newlines and slashes that a run of signs takes along."""
    newline, slash = text.of(_NEWLINE), text.of(CharSet.of("/"))
    gate = newline & text.previous(sign | mark)
    leading_slash = _since(text, slash & text.previous(newline), slash)
    # In "\n//" + mark + "\n" the mark ends a run of signs only if no tail took the slashes.
    # So such a gate is open exactly when the one before it is not.
    always = gate & text.previous(sign | _since(text, opens & ~leading_slash, sign | mark))
    flips = gate & ~always & text.previous(_since(text, opens, sign | mark))
    linked = ((sign | mark) & ~text.first) | (newline & text.previous(newline)) | flips
    linked &= text.spread(flips, text.next(linked), -1)  # Only chains into a flip matter.
    is_open = text.parity(always | flips, linked)
    return _since(text, gate & is_open, newline | slash)


def _deepseek(text: Characters) -> Mask:
    letter, sign = text.of(category("L", "M")), text.of(category("P", "S"))
    space, newline, ascii_letter = text.of(WHITESPACE), text.of(_NEWLINE), text.of(_ASCII_LETTER)
    other = ~(letter | sign | space)
    signs = _run_starts(text, sign) & ~text.previous(text.of(_BLANK))
    after_sign = ascii_letter & text.previous(signs & text.of(_ASCII_SIGN))
    letter &= ~_since(text, after_sign, ascii_letter)
    words = _run_starts(text, letter) & ~text.previous(other | (space & ~newline))
    others = _run_starts(text, other) | (other & text.next(letter))
    tail = _since(text, newline & text.previous(sign), newline)
    return signs | words | others | _spaces(text, tail)


def _spaces(text: Characters, tail: Mask, whole_final_space: bool = False) -> Mask:
    r"""`\s*[\r\n]+|\s+(?!\S)|\s+`, on the whitespace that signs did not take as their `tail`."""
    space, newline = text.of(WHITESPACE), text.of(_NEWLINE)
    inline = space & ~newline
    holds_on = newline | (space & text.last) if whole_final_space else newline
    after_last_newline = inline & text.previous(newline) & ~_until(text, holds_on, inline)
    return _run_starts(text, space & ~tail) | after_last_newline | (inline & text.next(~space))


class _Suffixes(NamedTuple):
    apostrophes: Mask
    letters: Mask
    after: Mask


def _suffixes(text: Characters, allowed: Mask, ignore_case: bool) -> _Suffixes:
    """Finds 's, 't, 'm, 'd, 're, 've and 'll, where the apostrophe is `allowed`."""

    def of(letters: str) -> Mask:
        if ignore_case:
            letters += letters.upper() + ("ſ" if "s" in letters else "")
        return text.of(CharSet.of(letters))

    follows = text.previous(allowed & text.of(_APOSTROPHE))
    only = follows & of("stmd")
    former = follows & ((of("rv") & text.next(of("e"))) | (of("l") & text.next(of("l"))))
    final = only | text.previous(former)
    return _Suffixes(text.next(only | former), former | final, text.previous(final))


def _run_starts(text: Characters, members: Mask) -> Mask:
    return members & ~text.previous(members)


def _since(text: Characters, seeds: Mask, through: Mask) -> Mask:
    """The seeds, spread forward over characters of `through`."""
    return text.spread(seeds, through & ~text.first, 1)


def _until(text: Characters, seeds: Mask, through: Mask) -> Mask:
    """The seeds, spread backward over characters of `through`."""
    return text.spread(seeds, through & ~text.last, -1)


_RULES: dict[str, Callable[[Characters], Mask]] = {
    PATTERNS["gpt2"]: _gpt2,
    PATTERNS["cl100k"]: partial(_cl100k, digits=3, whole_final_space=True),
    PATTERNS["llama3"]: partial(_cl100k, digits=3),
    PATTERNS["qwen"]: partial(_cl100k, digits=1),
    PATTERNS["o200k"]: partial(_o200k, digits=3, suffixes=True),
    PATTERNS["tekken"]: partial(_o200k, digits=1, suffixes=False),
    DEEPSEEK_WORDS: _deepseek,
}
