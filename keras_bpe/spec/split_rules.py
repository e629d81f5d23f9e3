r"""The well-known split patterns as rules over the masks of `masks.py`.

A rule returns the mask of characters that start a piece. Each alternative of the pattern stands
beside the mask that finds its starts. *Punctuation* is what is no letter, number or whitespace.
A *contraction* is 's, 't, 'm, 'd, 're, 've or 'll. The drawings show a space as `_` and a newline
as `$`.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

from keras_bpe.spec import steps
from keras_bpe.spec.characters import WHITESPACE, CharSet, category
from keras_bpe.spec.masks import (
    Characters,
    Cuts,
    Mask,
    cuts_around,
    matches_of,
    run_starts,
    runs,
    since,
    until,
)
from keras_bpe.spec.patterns import DEEPSEEK_WORDS, PATTERNS
from keras_bpe.spec.regex import compile_regex

Rule = Callable[[Characters], Cuts]

_APOSTROPHE = CharSet.of("'")
_BLANK = CharSet.of(" ")
_NEWLINE = CharSet.of("\r\n")
_ASCII_LETTER = CharSet.span(0x41, 0x5A) | CharSet.span(0x61, 0x7A)
_ASCII_PUNCTUATION = CharSet((0x21, 0x30, 0x3A, 0x41, 0x5B, 0x61, 0x7B, 0x7F))


def rule_for(step: steps.Split, longest_run: int) -> Rule:
    """The quickest rule for a split. For `longest_run`, see `matches_of`."""
    if family := cutting_family(step):
        return lambda text: Cuts(_FAMILIES[family](text))
    return lambda text: cuts_around(text, matches_of(text, step.pattern, longest_run), step)


def cutting_family(step: steps.Split) -> str | None:
    """The well-known pattern, if the step just cuts the text into that one's matches and gaps."""
    family = family_of(step.pattern)
    # Only DeepSeek's pattern leaves gaps, so for the others, keeping the matches keeps everything.
    keeps_all = step.behavior == "Removed" and step.invert and family != DEEPSEEK_WORDS
    return family if step.behavior == "Isolated" or keeps_all else None


@lru_cache(maxsize=128)
def family_of(pattern: str) -> str | None:
    """The well-known pattern that means the same, however this one is spelled."""
    if pattern in _FAMILIES:
        return pattern
    ours = compile_regex(pattern).automaton
    if ours.spans("a b") != [(0, 1), (1, 3)]:  # As all families do. It spares compiling them.
        return None
    return next(
        (other for other in _FAMILIES if ours.is_equivalent_to(compile_regex(other).automaton)),
        None,
    )


def _gpt2(text: Characters) -> Mask:
    """
    text                  It's__a_42!
    words                 x.xx......x
    contraction.letters   ...x.......
    contraction.after     ....x......
    spaces                ....xx.x...
    starts                x.x.xx.x..x
    """
    letter, number, space = text.of(category("L")), text.of(category("N")), text.of(WHITESPACE)
    punctuation = ~(letter | number | space)
    # ` ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+`. After a blank, the piece starts at that blank.
    words = run_starts(text, letter) | run_starts(text, number) | run_starts(text, punctuation)
    words &= ~text.previous(text.of(_BLANK))
    # `'s|'t|'re|'ve|'m|'ll|'d`
    contraction = _contractions(text, words, ignore_case=False)
    # `\s+(?!\S)|\s+`, which leaves the last space before text to the next piece.
    spaces = run_starts(text, space) | (space & text.next(~space))
    return (words | spaces | contraction.after) & ~contraction.letters


def _cl100k(
    text: Characters, digits: int, whole_final_space: bool = False, letters: str = "L"
) -> Mask:
    """
    text                  (Hi_12345!$$__ok_so.It
    punctuation_starts    x........x.........x..
    words                 ......................
    numbers               ....x..x..............
    tail                  ..........xx..........
    spaces                ...x........xx..x.....
    starts                x..xx..x.x..xx..x..x..
    """
    letter, number = text.of(category(*letters)), text.of(category("N"))
    space, newline = text.of(WHITESPACE), text.of(_NEWLINE)
    punctuation = ~(letter | number | space)
    # ` ?[^\s\p{L}\p{N}]+[\r\n]*`. The newlines are its tail.
    punctuation_starts = run_starts(text, punctuation) & ~text.previous(text.of(_BLANK))
    tail = since(text, newline & text.previous(punctuation), newline)
    # `[^\r\n\p{L}\p{N}]?\p{L}+`. A word that has such a prefix starts there, as all three above.
    words = run_starts(text, letter) & ~text.previous(punctuation_starts | (space & ~newline))
    # `\p{N}{1,3}`
    numbers = runs(text, number, digits).starts
    # `(?i:'s|'t|'re|'ve|'m|'ll|'d)`, after which further letters are a new word.
    contraction = _contractions(text, punctuation_starts, ignore_case=True)
    spaces = _spaces(text, tail, whole_final_space)
    return punctuation_starts | words | numbers | spaces | contraction.after


def _o200k(text: Characters, digits: int, contractions: bool) -> Mask:
    """
    text                  myURLName's_(ok)!
    word                  xxxxxxxxx....xx..
    words                 x.x..........x...
    punctuation_starts    ...............x.
    spaces                ...........x.....
    starts                x.x........x.x.x.
    """
    upper, lower = text.of(category("Lu", "Lt")), text.of(category("Ll"))
    mark, number, space = text.of(category("M")), text.of(category("N")), text.of(WHITESPACE)
    caseless = text.of(category("Lm", "Lo")) | mark  # These count as upper and as lower case.
    letter = upper | lower | caseless
    punctuation = ~(letter | number | space)
    after_blank = text.previous(text.of(_BLANK))

    # ` ?[^\s\p{L}\p{N}]+[\r\n/]*`, which also takes marks. One punctuation character alone before
    # a letter does not open such a run: it is that word's prefix.
    opens = punctuation & (after_blank | ~text.next(letter))
    tail = _o200k_tail(text, opens, punctuation, mark)
    in_run = since(text, opens & ~tail, (punctuation | mark) & ~tail)
    punctuation_starts = punctuation & ~(tail | text.previous(in_run) | after_blank)
    word = letter & ~in_run

    if contractions:
        # `(?i:'s|'t|'re|'ve|'m|'ll|'d)?` ends a word. A word takes only one, so in `a's's's` the
        # first and the third are contractions, and the second is a word.
        contraction = _contractions(text, text.previous(word), ignore_case=True)
        chain = (contraction.apostrophes | contraction.letters) & ~text.first
        odd = text.parity(contraction.apostrophes, chain)
        punctuation_starts &= ~(contraction.apostrophes & odd)
        word &= ~(contraction.letters & odd)

    # `[^\r\n\p{L}\p{N}]?`, before either kind of word.
    prefix = (punctuation_starts & ~in_run) | (space & ~text.of(_NEWLINE))
    words = run_starts(text, word) & ~text.previous(prefix)
    upper, caseless = upper & word, caseless & word
    # `UPPER*LOWER+` ends where upper case follows lower case.
    words |= upper & text.previous(since(text, lower & word, caseless))
    # `UPPER+LOWER*` takes the capitals that end a word after a caseless letter.
    words |= until(text, upper & ~text.next(word), upper) & text.previous(caseless)
    # `\p{N}{1,3}`
    numbers = runs(text, number, digits).starts
    return punctuation_starts | words | numbers | _spaces(text, tail)


def _o200k_tail(text: Characters, opens: Mask, punctuation: Mask, mark: Mask) -> Mask:
    r"""`[\r\n/]*`: the newlines and slashes that a run of punctuation takes along.

    A newline starts a tail if such a run ends before it. That is certain after punctuation, but a
    mark (`m` below) may belong to a run or be a word. After `$//` it belongs to a run only if the
    slashes opened one, and they did not if they were the tail of the newline before. So along a
    chain of these, the newlines start a tail in turn:

    text          !$//m$//m$//m$
    certain       .x............
    in_turn       .....x...x...x
    tail          .xxx.....xxx..
    """
    newline, slash = text.of(_NEWLINE), text.of(CharSet.of("/"))
    in_run = punctuation | mark
    candidates = newline & text.previous(in_run)
    leading_slash = since(text, slash & text.previous(newline), slash)
    surely_in_run = punctuation | since(text, opens & ~leading_slash, in_run)
    certain = candidates & text.previous(surely_in_run)
    in_turn = candidates & ~certain & text.previous(since(text, opens, in_run))
    chain = (in_run & ~text.first) | (newline & text.previous(newline)) | in_turn
    chain &= text.spread(in_turn, text.next(chain), -1)  # Other chains would only cost time.
    starts_tail = text.parity(certain | in_turn, chain)
    return since(text, candidates & starts_tail, newline | slash)


def _deepseek(text: Characters) -> Mask:
    """Here punctuation is `\\p{P}` and `\\p{S}`, and what no alternative matches is `other`."""
    letter, punctuation = text.of(category("L", "M")), text.of(category("P", "S"))
    space, newline, ascii_letter = text.of(WHITESPACE), text.of(_NEWLINE), text.of(_ASCII_LETTER)
    other = ~(letter | punctuation | space)
    # ` ?[\p{P}\p{S}]+[\r\n]*`
    punctuation_starts = run_starts(text, punctuation) & ~text.previous(text.of(_BLANK))
    tail = since(text, newline & text.previous(punctuation), newline)
    # `[!-/:-@\[-`{-~][A-Za-z]+`, whose letters are then no part of a word.
    after_ascii = text.previous(punctuation_starts & text.of(_ASCII_PUNCTUATION))
    letter &= ~since(text, ascii_letter & after_ascii, ascii_letter)
    # `[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+`
    words = run_starts(text, letter) & ~text.previous(other | (space & ~newline))
    others = run_starts(text, other) | (other & text.next(letter))
    return punctuation_starts | words | others | _spaces(text, tail)


def _spaces(text: Characters, tail: Mask, whole_final_space: bool = False) -> Mask:
    """The starts in the whitespace that punctuation did not take as its `tail`.

    With `whole_final_space`, whitespace that ends the segment is one piece.
    """
    space, newline = text.of(WHITESPACE), text.of(_NEWLINE)
    inline = space & ~newline
    # `\s*[\r\n]+` reaches through the last newline of a run.
    reached = newline | (space & text.last) if whole_final_space else newline
    after_last_newline = inline & text.previous(newline) & ~until(text, reached, inline)
    # `\s+(?!\S)|\s+` leaves the last space before text to the next piece.
    before_text = inline & text.next(~space)
    return run_starts(text, space & ~tail) | after_last_newline | before_text


class _Contractions(NamedTuple):
    apostrophes: Mask
    letters: Mask
    after: Mask


def _contractions(text: Characters, allowed: Mask, ignore_case: bool) -> _Contractions:
    """Finds the contractions whose apostrophe is `allowed`."""

    def of(letters: str) -> Mask:
        if ignore_case:
            letters += letters.upper() + ("ſ" if "s" in letters else "")
        return text.of(CharSet.of(letters))

    follows = text.previous(allowed & text.of(_APOSTROPHE))
    only_letter = follows & of("stmd")
    first_of_two = follows & ((of("rv") & text.next(of("e"))) | (of("l") & text.next(of("l"))))
    final = only_letter | text.previous(first_of_two)
    apostrophes = text.next(only_letter | first_of_two)
    return _Contractions(apostrophes, first_of_two | final, text.previous(final))


_FAMILIES: dict[str, Callable[[Characters], Mask]] = {
    PATTERNS["gpt2"]: _gpt2,
    PATTERNS["cl100k"]: partial(_cl100k, digits=3, whole_final_space=True),
    PATTERNS["llama3"]: partial(_cl100k, digits=3),
    PATTERNS["qwen"]: partial(_cl100k, digits=1),
    PATTERNS["qwen3.5"]: partial(_cl100k, digits=1, letters="LM"),
    PATTERNS["o200k"]: partial(_o200k, digits=3, contractions=True),
    PATTERNS["tekken"]: partial(_o200k, digits=1, contractions=False),
    DEEPSEEK_WORDS: _deepseek,
}
