import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_bpe.spec.regex import compile_regex, escape, literal_of


@pytest.mark.parametrize(
    ("pattern", "named"),
    [
        (r"a(?=b)", "lookaround or flag (?=b"),
        (r"\p{N}{1,3}+", "possessive or doubled repeat {1,3}+"),
        (r"(a)\1", r"the escape \1"),
        (r"\s+$", "line anchor or stray repeat $"),
        (r"\p{Han}", r"\p{Han}, which is no general category"),
        (r"[a&&b]", "intersection"),
        (r"(?i:ss)", "'ss' under (?i:)"),
        (r"(?i:é)", "beyond ASCII"),
        (r"a|b*", "a match can be empty"),
        (r"(a{100}){100}", "repeat count over 1000"),
        ("(" * 60 + "a" + ")" * 60, "nested over 50"),
        ("|".join(map(chr, range(0x4E00, 0x4F00))), "too many different characters"),
        ("[a", "unmatched ["),
        ("a)", "unmatched )"),
    ],
)
def test_what_would_not_be_exact_is_refused_by_name(pattern, named):
    with pytest.raises(ValueError, match=re.escape(named)):
        compile_regex(pattern)


@settings(max_examples=50)
@given(st.text("a.\\[]{}()|^$*+?é\n -1,", min_size=1, max_size=6))
def test_escaped_text_matches_just_itself(text):
    assert literal_of(escape(text)) == text
    assert compile_regex(escape(text)).spans(f"x{text}x") == [(1, len(text) + 1)]
