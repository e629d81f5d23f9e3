import inspect
import re

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_bpe.spec import split_rules, steps
from keras_bpe.spec.patterns import PATTERNS
from keras_bpe.spec.regex import compile_regex, escape, literal_of


@pytest.mark.parametrize(
    ("pattern", "named"),
    [
        (r"(?>ab)", "group or flag (?>a"),
        (r"(?<=ab)c", "lookbehind of other than one character"),
        (r"(?:ab)++", "possessive repeat of more than one character"),
        (r"a+?+", "doubled repeat +?+"),
        (r"(a)\1", r"the escape \1"),
        (r"$+", "stray repeat +"),
        (r"\p{Klingon}", r"\p{Klingon}, which is no script"),
        (r"[a&&]", "intersection with nothing"),
        (r"[[:alpha:]]", "POSIX bracket"),
        (r"(?i:ss)", "'ss' under (?i:)"),
        (r"(?i:\x73(?:t))", "'st' under (?i:)"),
        (r"(?i:f{2})", "'ff' under (?i:)"),
        (r"(?i:é)", "beyond ASCII"),
        (r"(a|b*)+", "repeat + of what can be empty"),
        (r"a{1001}", "repeat count over 1000"),
        (r"(a{1000}){1000}", "over 20,000 steps"),
        (r"\p{L}{1000}" * 700, "over 20,000 steps"),
        (r"[ab]{20}a", "in linear time takes over 4,096 states"),
        ("(" * 60 + "a" + ")" * 60, "nested over 50"),
        ("".join(map(chr, range(0x4E00, 0x4F00))), "too many different characters"),
        ("[a", "unmatched ["),
        ("a)", "unmatched )"),
    ],
)
def test_what_would_not_be_exact_is_refused_by_name(pattern, named):
    with pytest.raises(ValueError, match=re.escape(named)):
        steps.Split(pattern)


@settings(max_examples=50)
@given(st.text("a.\\[]{}()|^$*+?é\n -1,", min_size=1, max_size=6))
def test_escaped_text_matches_just_itself(text):
    assert literal_of(escape(text)) == text
    assert compile_regex(escape(text)).automaton.spans(f"x{text}x") == [(1, len(text) + 1)]


def test_the_drawings_of_the_rules_are_true():
    drawings = re.findall(
        r"    text +(\S+)\n(?:.*\n)*?    starts +(\S+)\n", inspect.getsource(split_rules)
    )
    for family, (drawn, starts) in zip(["gpt2", "llama3", "o200k"], drawings, strict=True):
        text = drawn.replace("_", " ").replace("$", "\n")
        split = tokenizers.pre_tokenizers.Split(tokenizers.Regex(PATTERNS[family]), "isolated")
        expected = [start for _, (start, _) in split.pre_tokenize_str(text)]
        assert [at for at, mark in enumerate(starts) if mark == "x"] == expected, family
