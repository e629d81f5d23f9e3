"""Reads a pattern in Oniguruma's syntax, as in tokenizer.json, or refuses it by name."""

import re
from functools import reduce
from operator import and_
from typing import NoReturn

from keras_bpe.spec.characters import (
    CODE_POINTS,
    WHITESPACE,
    CharSet,
    alphanumerics,
    category,
    script,
)
from keras_bpe.spec.regex.tree import Ahead, Behind, Choice, Node, Repeat, Sequence, shortest

MAX_PATTERN_LENGTH = 10_000
MAX_NESTING = 50
MAX_REPEAT = 1000

_ANY = ~CharSet()
_NEWLINE = CharSet.of("\n")
_CONTROLS = dict(zip("tnvfrae", "\t\n\v\f\r\a\x1b", strict=True))
_ASCII_FOLDS = {"s": "ſ", "k": "\u212a"}
_LIGATURES = ("ss", "st", "ff", "fi", "fl")  # Without case, these also match ß, ﬆ and so on.
_REPEAT = r"[*+?]|\{(?:([0-9]{1,9})|([0-9]{0,9}),([0-9]{0,9}))\}"
_BOUNDS: dict[str, tuple[int, int | None]] = {"*": (0, None), "+": (1, None), "?": (0, 1)}


def parse(pattern: str) -> Node:
    return _Parser(pattern).parse()


def refusal(pattern: str, reason: str) -> ValueError:
    return ValueError(f"The pattern {pattern!r:.400} cannot be reproduced exactly: {reason}.")


class _Parser:
    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._at = 0

    def parse(self) -> Node:
        if len(self._pattern) > MAX_PATTERN_LENGTH:
            self._refuse(f"over {MAX_PATTERN_LENGTH} characters")
        node = self._choice(depth=0, ignore_case=False)
        if self._at < len(self._pattern):
            self._refuse("an unmatched )")
        return node

    def _choice(self, depth: int, ignore_case: bool) -> Node:
        """Reads up to a closing parenthesis."""
        self._check_depth(depth)
        ignore_case |= bool(self._take(r"\(\?i\)"))
        options = [self._sequence(depth, ignore_case)]
        while self._take(r"\|"):
            options.append(self._sequence(depth, ignore_case))
        sets = [option for option in options if isinstance(option, CharSet)]
        if len(sets) == len(options):
            return CharSet.union(sets)
        return options[0] if len(options) == 1 else Choice(tuple(options))

    def _sequence(self, depth: int, ignore_case: bool) -> Node:
        parts = []
        while not self._peek(r"[|)]|\Z"):
            parts.append(self._anchor() or self._repeated(self._atom(depth, ignore_case)))
        if ignore_case:
            self._check_ligatures(parts)
        return parts[0] if len(parts) == 1 else Sequence(tuple(parts))

    def _check_ligatures(self, parts: list[Node]) -> None:
        letters = {self._with_other_case(CharSet.of(letter)): letter for letter in "stfil"}

        def spelling(node: Node) -> str:
            match node:
                case Sequence(inner):
                    return "".join(map(spelling, inner))
                case Repeat(body, least, most) if least == most:
                    return spelling(body) * min(least, 2)
            return letters.get(node, " ") if isinstance(node, CharSet) else " "

        for ligature in _LIGATURES:
            if ligature in spelling(Sequence(tuple(parts))):
                self._refuse(f"{ligature!r} under (?i:)")

    def _anchor(self) -> Node | None:
        anchor = self._take(r"[$^]|\\[AzZbB]")
        start, end = Behind(_ANY, negated=True), Ahead(_ANY, negated=True)
        match anchor and anchor[0]:
            case "\\A":
                return start
            case "\\z":
                return end
            case "\\Z":
                return Ahead(Sequence((Repeat(_NEWLINE, 0, 1), end)))
            case "^":  # No line starts at the very end.
                return Choice((start, Sequence((Behind(_NEWLINE), Ahead(_ANY)))))
            case "$":
                return Ahead(~_NEWLINE, negated=True)
            case "\\b" | "\\B" as kind:
                word, differ = _word_characters(in_class=False), kind == "\\b"
                after_word = Sequence((Behind(word), Ahead(word, negated=differ)))
                after_other = Sequence(
                    (Behind(word, negated=True), Ahead(word, negated=not differ))
                )
                return Choice((after_word, after_other))
        return None

    def _repeated(self, body: Node) -> Node:
        repeat = self._take(_REPEAT)
        if not repeat:
            return body
        least, most = self._bounds(repeat)
        if shortest(body) == 0 and repeat[0] != "?":  # Regex libraries disagree on these.
            self._refuse(f"the repeat {repeat[0]} of what can be empty")
        mode = self._take(r"\+" if repeat[1] else r"[?+]")
        if following := self._peek(_REPEAT):
            self._refuse(f"the doubled repeat {self._pattern[repeat.start() : following.end()]}")
        if not mode or mode[0] == "?":
            return body if least == most == 1 else Repeat(body, least, most, lazy=bool(mode))
        if repeat[0] in _BOUNDS:
            return self._possessive(body, least, most)
        if least == 0:
            self._refuse("the repeat + of what can be empty")
        return Repeat(Repeat(body, least, most), 1, None)  # To Oniguruma, {1,3}+ is two repeats.

    def _bounds(self, repeat: re.Match[str]) -> tuple[int, int | None]:
        if repeat[0] in _BOUNDS:
            return _BOUNDS[repeat[0]]
        exact, low, high = repeat.groups()
        least, most = int(exact or low or 0), int(exact or high) if exact or high else None
        if repeat[0] == "{,}" or (most is not None and least > most):
            self._refuse(f"the repeat {repeat[0]}")
        if (most or least) > MAX_REPEAT:
            self._refuse(f"a repeat count over {MAX_REPEAT}")
        return least, most

    def _possessive(self, body: Node, least: int, most: int | None) -> Node:
        """A repeat that gives nothing back ends where no further character fits."""
        if not isinstance(body, CharSet):
            self._refuse("a possessive repeat of more than one character")
        no_more = Ahead(body, negated=True)
        return Choice((body, no_more)) if most else Sequence((Repeat(body, least, None), no_more))

    def _atom(self, depth: int, ignore_case: bool) -> Node:
        if stray := self._peek(_REPEAT):
            self._refuse(f"the stray repeat {stray[0]}")
        if self._peek(r"\("):
            return self._group(depth, ignore_case)
        if self._take(r"\."):
            return ~_NEWLINE
        opening = self._take(r"\[(\^?)")
        members = self._class(depth) if opening else _as_set(self._character(in_class=False))
        if ignore_case:
            members = self._with_other_case(members)
        return ~members if opening and opening[1] else members

    def _group(self, depth: int, ignore_case: bool) -> Node:
        opening = self._take(r"\(\?(i?:|<?[=!])|\((?!\?)")
        if not opening:
            self._refuse(f"the group or flag {self._pattern[self._at : self._at + 4]}")
        kind = opening[1] or ":"
        body = self._choice(depth + 1, ignore_case or kind == "i:")
        if not self._take(r"\)"):
            self._refuse("an unmatched (")
        if kind.endswith(":"):
            return body
        if not kind.startswith("<"):
            return Ahead(body, negated=kind == "!")
        if not isinstance(body, CharSet):
            self._refuse("a lookbehind of other than one character")
        return Behind(body, negated=kind == "<!")

    def _class(self, depth: int) -> CharSet:
        """Reads what follows `[` or `[^`."""
        self._check_depth(depth)
        operands = [self._union(depth)]
        while self._take("&&"):
            if self._peek(r"\]"):
                self._refuse("an intersection with nothing")
            operands.append(self._union(depth))
        self._take(r"\]")
        return reduce(and_, operands)

    def _union(self, depth: int) -> CharSet:
        members = [self._class_member(depth)]  # A first `]` is a member.
        while not self._peek(r"\]|&&"):
            members.append(self._class_member(depth))
        return CharSet.union(members)

    def _class_member(self, depth: int) -> CharSet:
        if odd := self._peek(r"\[:|&&"):
            self._refuse("a POSIX bracket" if odd[0] == "[:" else "an intersection with nothing")
        if opening := self._take(r"\[(\^?)"):
            inner = self._class(depth + 1)
            if self._peek(r"-(?!\]|&&)"):
                self._refuse("a range from a class")
            return ~inner if opening[1] else inner
        first = self._character()
        if not (isinstance(first, str) and self._take(r"-(?!\]|&&)")):
            return _as_set(first)
        last = None if self._peek(r"\[") else self._character()
        if not isinstance(last, str) or last < first:
            self._refuse(f"the range from {first!r}")
        return CharSet.span(ord(first), ord(last))

    def _character(self, in_class: bool = True) -> CharSet | str:
        if named := self._take(r"\\([pP])\{(\^?)([^}]*)\}"):
            charset = category(named[3]) if len(named[3]) <= 2 else CharSet()
            if not (charset := charset if charset.edges else script(named[3])).edges:
                self._refuse(
                    f"the property {named[0]}, which is no script, nor a category's short name"
                )
            return ~charset if (named[1] == "P") != bool(named[2]) else charset
        if shorthand := self._take(r"\\([sSdDwW])"):
            letter = shorthand[1]
            if letter in "wW":
                charset = _word_characters(in_class)
            else:
                charset = WHITESPACE if letter in "sS" else category("Nd")
            return ~charset if letter.isupper() else charset
        if code := self._take(r"(?a)\\(?:x\{(\w{1,6})\}|x([0-7]\w)|u(\w{4}))"):
            digits = code[1] or code[2] or code[3]
            if not re.fullmatch("[0-9a-fA-F]+", digits) or int(digits, 16) >= CODE_POINTS:
                self._refuse(f"the escape {code[0]}")
            return chr(int(digits, 16))
        if control := self._take(rf"\\([{''.join(_CONTROLS)}])"):
            return _CONTROLS[control[1]]
        literal = self._take(r"\\([^0-9A-Za-z])|([^\\])")
        if not literal:
            rest = self._pattern[self._at : self._at + 2]
            self._refuse(f"the escape {rest}" if rest else "an unmatched [")
        return literal[1] or literal[2]

    def _with_other_case(self, charset: CharSet) -> CharSet:
        if charset.edges and charset.edges[-1] > 128:
            self._refuse("a character or class, such as \\s, that reaches beyond ASCII under (?i:)")
        members = (c for c in map(chr, range(128)) if c.isalpha() and c in charset)
        letters = "".join(members).lower()
        folds = "".join(_ASCII_FOLDS.get(letter, "") for letter in letters)
        return charset | CharSet.of(letters + letters.upper() + folds)

    def _check_depth(self, depth: int) -> None:
        if depth > MAX_NESTING:
            self._refuse(f"groups or classes nested over {MAX_NESTING} deep")

    def _peek(self, syntax: str) -> re.Match[str] | None:
        return re.compile(syntax).match(self._pattern, self._at)

    def _take(self, syntax: str) -> re.Match[str] | None:
        match = self._peek(syntax)
        if match:
            self._at = match.end()
        return match

    def _refuse(self, reason: str) -> NoReturn:
        raise refusal(self._pattern, reason)


def _word_characters(in_class: bool) -> CharSet:
    # Outside a class, Oniguruma's Latin-1 table counts a few more.
    return alphanumerics() if in_class else alphanumerics() | CharSet.of("²³¹¼½¾")


def _as_set(member: CharSet | str) -> CharSet:
    return CharSet.of(member) if isinstance(member, str) else member
