"""Translates a tokenizer's regex into one that any engine runs exactly.

Regex engines differ in their Unicode version, in what `\\s` means and in what they do with NUL or
invalid bytes. So each character is first replaced by one ASCII *letter* that stands for all
characters that the pattern treats alike, and the pattern is rewritten over those letters.
Whitespace before other text gets letters of its own, which expresses `\\s+(?!\\S)` without
lookahead. The syntax is Oniguruma's, as in tokenizer.json. What would not be exact is refused.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NoReturn

import numpy as np

from keras_bpe.spec.characters import (
    CODE_POINTS,
    WHITESPACE,
    CharSet,
    alphanumerics,
    category,
    partition,
)

MAX_PATTERN_LENGTH = 10_000
MAX_NESTING = 50
MAX_REPEAT = 1000
FIRST_LETTER = 3  # Engines may mark matches with the bytes below.
_LETTERS = 128 - FIRST_LETTER

_LOOKAHEAD = r"\s+(?!\S)"
_CONTROLS = dict(zip("tnvfrae", "\t\n\v\f\r\a\x1b", strict=True))
_ASCII_FOLDS = {"s": "ſ", "k": "\u212a"}
_LIGATURES = re.compile("ss|st|ff|fi|fl", re.IGNORECASE)  # These also match ß, ﬆ and so on.
_REPEAT = re.compile(r"[*+?]|\{(?:([0-9]{1,9})|([0-9]{0,9}),([0-9]{0,9}))\}")


@dataclass(frozen=True, eq=False)
class Regex:
    """A pattern over letters.

    Attributes:
        source: The pattern, for RE2.
        letters: Each code point's letter.
        is_space: Whether a letter stands for whitespace.
        before_text: The letter that a letter turns into when non-whitespace follows it.
        run: If the pattern is just `set{1,n}`, the set and `n`, which is `None` for no limit.
    """

    source: str
    letters: np.ndarray
    is_space: np.ndarray
    before_text: np.ndarray
    run: tuple[CharSet, int | None] | None

    def spans(self, text: str) -> list[tuple[int, int]]:
        points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.int32)
        letters = self.letters[points]
        letters[:-1] = np.where(
            self.is_space[letters[1:]], letters[:-1], self.before_text[letters[:-1]]
        )
        source = self.source.replace(r"\z", r"\Z").encode()
        return [match.span() for match in re.finditer(source, letters.tobytes())]


def escape(text: str) -> str:
    """Returns the pattern that matches just `text`."""
    return re.sub(r"[\\.^$|?*+()\[\]{}]", r"\\\g<0>", text)


def literal_of(pattern: str) -> str | None:
    """Undoes `escape`, or returns `None` for a pattern that it cannot have made."""
    text = re.sub(r"\\(.)", r"\1", pattern)
    return text if escape(text) == pattern else None


@lru_cache(maxsize=32)
def compile_regex(pattern: str) -> Regex:
    parser = _Parser(pattern)
    parts = parser.parse()
    sets = list(dict.fromkeys([WHITESPACE, *(part for part in parts if isinstance(part, CharSet))]))
    if len(sets) > _LETTERS:
        parser.refuse("too many different characters")
    groups, membership = partition(sets)

    # Whitespace groups get a second letter each, after all the others.
    spaces = np.flatnonzero(membership[:, 0])
    twins = len(membership) + np.arange(len(spaces))
    membership = np.concatenate([membership, membership[spaces]])
    if len(membership) > _LETTERS:
        parser.refuse("too many different characters")
    is_space = np.zeros(128, bool)
    is_space[FIRST_LETTER + np.concatenate([spaces, twins])] = True
    before_text = np.arange(128, dtype=np.uint8)
    before_text[FIRST_LETTER + spaces] = FIRST_LETTER + twins

    def translate(part: CharSet | str) -> str:
        if isinstance(part, CharSet):
            return _letter_class(np.flatnonzero(membership[:, sets.index(part)]))
        return _letter_class(spaces) + "+" if part == _LOOKAHEAD else part

    source = "".join(map(translate, parts))
    if re.fullmatch(source.replace(r"\z", r"\Z"), ""):
        parser.refuse("a match can be empty")
    letters = (groups + FIRST_LETTER).astype(np.uint8)
    return Regex(source, letters, is_space, before_text, _as_run(parts))


def _letter_class(groups: np.ndarray) -> str:
    letters = "".join(rf"\x{FIRST_LETTER + group:02x}" for group in groups)
    return f"[{letters}]" if letters else r"[^\x00-\x7f]"


def _as_run(parts: list[CharSet | str]) -> tuple[CharSet, int | None] | None:
    match parts:
        case [CharSet() as charset]:
            return charset, 1
        case [CharSet() as charset, "+"]:
            return charset, None
        case [CharSet() as charset, str(repeat)] if limit := re.fullmatch(r"\{1,(\d+)\}", repeat):
            return charset, int(limit[1])
    return None


class _Parser:
    """Reads a pattern into character sets, and the operators between them in RE2's spelling."""

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._at = 0
        self._parts: list[CharSet | str] = []

    def parse(self) -> list[CharSet | str]:
        if len(self._pattern) > MAX_PATTERN_LENGTH:
            self.refuse(f"over {MAX_PATTERN_LENGTH} characters")
        self._alternatives(depth=0, ignore_case=False)
        if self._at < len(self._pattern):
            self.refuse("an unmatched )")
        return self._parts

    def refuse(self, reason: str) -> NoReturn:
        raise ValueError(
            f"The pattern {self._pattern!r:.400} cannot be reproduced exactly: {reason}."
        )

    def _alternatives(self, depth: int, ignore_case: bool) -> int:
        """Reads up to a closing parenthesis. Returns the largest product of nested repeats."""
        if depth > MAX_NESTING:
            self.refuse(f"groups nested over {MAX_NESTING} deep")
        largest = 1
        while not self._peek(r"\)|\Z"):
            if operator := self._take(rf"\||\\A|\\z|{re.escape(_LOOKAHEAD)}"):
                self._parts.append(operator[0])
                continue
            inner = 1
            if self._peek(r"\("):
                inner = self._group(depth, ignore_case)
            else:
                self._parts.append(self._atom(ignore_case))
            largest = max(largest, inner * self._repeat())
            if largest > MAX_REPEAT:
                self.refuse(f"a repeat count over {MAX_REPEAT}")
        return largest

    def _group(self, depth: int, ignore_case: bool) -> int:
        start = self._at
        opening = self._take(r"\(\?i?:|\((?!\?)")
        if not opening:
            self.refuse(f"the lookaround or flag {self._pattern[start : start + 4]}")
        self._parts.append("(?:")
        largest = self._alternatives(depth + 1, ignore_case or "i" in opening[0])
        if not self._take(r"\)"):
            self.refuse("an unmatched (")
        if "i" in opening[0] and (ligature := _LIGATURES.search(self._pattern, start, self._at)):
            self.refuse(f"{ligature[0]!r} under (?i:)")
        self._parts.append(")")
        return largest

    def _repeat(self) -> int:
        repeat = self._take(_REPEAT.pattern)
        if not repeat:
            return 1
        exact, least, most = repeat.groups()
        if repeat[0] == "{,}" or (most and int(least or 0) > int(most)):
            self.refuse(f"the repeat {repeat[0]}")
        lazy = "?" if not exact and self._take(r"\?") else ""
        if following := self._peek(_REPEAT.pattern):
            self.refuse(f"the possessive or doubled repeat {repeat[0]}{lazy}{following[0]}")
        self._parts.append(repeat[0].replace("{,", "{0,") + lazy)
        return max(1, int(exact or most or least or 1))

    def _atom(self, ignore_case: bool) -> CharSet:
        if operator := self._peek(rf"[\^$]|{_REPEAT.pattern}"):
            self.refuse(f"the line anchor or stray repeat {operator[0]}")
        if self._take(r"\."):
            return ~CharSet.of("\n")
        opening = self._take(r"\[(\^?)")
        charset = self._class_members() if opening else _as_set(self._character(in_class=False))
        if ignore_case:
            charset = self._with_other_case(charset)
        return ~charset if opening and opening[1] else charset

    def _class_members(self) -> CharSet:
        members = CharSet()
        while True:
            if self._peek(r"\[|&&"):
                self.refuse("a nested class or intersection")
            first = self._character()
            if isinstance(first, str) and self._take(r"-(?!\])"):
                last = self._character()
                if not isinstance(last, str) or last < first:
                    self.refuse(f"the range from {first!r}")
                first = CharSet.span(ord(first), ord(last))
            members |= _as_set(first)
            if self._take(r"\]"):
                return members

    def _character(self, in_class: bool = True) -> CharSet | str:
        if named := self._take(r"\\([pP])\{(\^?)([^}]*)\}"):
            charset = category(named[3])
            if not charset.edges:
                self.refuse(f"the property {named[0]}, which is no general category")
            return ~charset if (named[1] == "P") != bool(named[2]) else charset
        if shorthand := self._take(r"\\([sSdDwW])"):
            letter = shorthand[1]
            charset = {"s": WHITESPACE, "d": category("Nd"), "w": alphanumerics()}[letter.lower()]
            if letter in "wW" and not in_class:
                charset |= CharSet.of("²³¹¼½¾")  # Oniguruma's Latin-1 table counts these too.
            return ~charset if letter.isupper() else charset
        if code := self._take(r"(?a)\\(?:x\{(\w{1,6})\}|x([0-7]\w)|u(\w{4}))"):
            digits = code[1] or code[2] or code[3]
            if not re.fullmatch("[0-9a-fA-F]+", digits) or int(digits, 16) >= CODE_POINTS:
                self.refuse(f"the escape {code[0]}")
            return chr(int(digits, 16))
        if control := self._take(rf"\\([{''.join(_CONTROLS)}])"):
            return _CONTROLS[control[1]]
        literal = self._take(r"\\([^0-9A-Za-z])|([^\\])")
        if not literal:
            rest = self._pattern[self._at : self._at + 2]
            self.refuse(f"the escape {rest}" if rest else "an unmatched [")
        return literal[1] or literal[2]

    def _with_other_case(self, charset: CharSet) -> CharSet:
        if charset.edges and charset.edges[-1] > 128:
            self.refuse("characters beyond ASCII under (?i:)")
        letters = "".join(c.lower() for c in map(chr, range(128)) if c.isalpha() and c in charset)
        folds = "".join(_ASCII_FOLDS.get(letter, "") for letter in letters)
        return charset | CharSet.of(letters + letters.upper() + folds)

    def _peek(self, syntax: str) -> re.Match[str] | None:
        return re.compile(syntax).match(self._pattern, self._at)

    def _take(self, syntax: str) -> re.Match[str] | None:
        match = self._peek(syntax)
        if match:
            self._at = match.end()
        return match


def _as_set(member: CharSet | str) -> CharSet:
    return CharSet.of(member) if isinstance(member, str) else member
