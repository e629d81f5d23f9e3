"""The split rules and the regex path against the reference's own split."""

import random

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_bpe.spec import plain, steps
from keras_bpe.spec.patterns import DEEPSEEK_WORDS, DIGIT, PATTERNS
from tests.support import engines, pairs
from tests.support.pairs import assert_rows_equal
from tests.support.random_text import TRICKY, mixtures
from tests.support.stages import pieces
from tests.support.variants import every, mostly_slow

FAMILIES = {**PATTERNS, "deepseek": DEEPSEEK_WORDS}
BEHAVIORS = {
    "Isolated": "isolated",
    "Removed": "removed",
    "MergedWithPrevious": "merged_with_previous",
    "MergedWithNext": "merged_with_next",
    "Contiguous": "contiguous",
}
EVERY_CHARACTER = [chr(point) for point in range(0x110000) if not 0xD800 <= point < 0xE000]


def reference_pieces(step, texts):
    regex = tokenizers.Regex(step.pattern)
    split = tokenizers.pre_tokenizers.Split(regex, BEHAVIORS[step.behavior], step.invert)
    return [[piece.encode() for piece, _ in split.pre_tokenize_str(text)] for text in texts]


def assert_splits_as_reference(step, texts):
    expected = reference_pieces(step, texts)
    for engine in engines.NAMES:
        assert_rows_equal(texts, pieces(engine, texts, step), expected)
    few = texts[:500]
    by_definition = [[piece.encode() for piece in plain.split(text, step)] for text in few]
    assert_rows_equal(few, by_definition, expected[:500])


@pytest.mark.parametrize("family", FAMILIES)
def test_family(family, everything):
    chance = random.Random(0)
    texts = mixtures(TRICKY, 5000)
    # Small alphabets reach the long chains that some rules have.
    for seed in range(2000 if everything else 150):
        texts += mixtures(chance.sample(TRICKY, 4), 50, 16, seed)
    texts += mixtures(["\n", "/", "//", "\u0301", "!", "\n//\u0301"], 2000)
    assert_splits_as_reference(steps.Split(FAMILIES[family]), texts)


@pytest.mark.parametrize("family", mostly_slow(FAMILIES, quick=["gpt2", "o200k", "deepseek"]))
def test_family_on_any_bytes(family, engine):
    step = steps.Split(FAMILIES[family])
    edges = [
        bytes([byte]) for byte in b"\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xed\xef\xf0\xf4\xf5a 1'"
    ]
    chunks = st.sampled_from(edges) | st.text(max_size=2).map(str.encode)

    @settings(max_examples=40)
    @given(st.lists(st.lists(chunks).map(b"".join), max_size=20))
    def check(texts):
        rows = (plain.split(text.decode("utf-8", "surrogateescape"), step) for text in texts)
        expected = [[piece.encode("utf-8", "surrogateescape") for piece in row] for row in rows]
        assert pieces(engine, texts, step) == expected

    check()


@pytest.mark.parametrize(
    "charset",
    [r"\p{L}", r"\p{N}", r"\p{M}", r"[\p{Lu}\p{Lt}]", r"\p{Ll}", r"[\p{P}\p{S}]", r"\s", r"\d"]
    + [r"\w", r"[^\w\s]", r"\p{C}", r"(?i:[a-z])", ".", r"[\p{Han}\p{ latin}]"],
)
def test_class_of_every_character(charset):
    step = steps.Split(f"{charset}+")
    texts = ["".join(EVERY_CHARACTER[:0x32400] + EVERY_CHARACTER[0x32400::50])]
    expected = reference_pieces(step, texts)
    for engine in engines.NAMES:
        assert pieces(engine, texts, step) == expected


def test_digits_are_the_references(engine):
    text = "".join(EVERY_CHARACTER[:0x20000])
    expected = tokenizers.pre_tokenizers.Digits(individual_digits=True).pre_tokenize_str(text)
    assert pieces(engine, [text], steps.Split(DIGIT)) == [[piece.encode() for piece, _ in expected]]


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("behavior", BEHAVIORS)
@pytest.mark.parametrize("pattern", ["-", "é-|b+"])
def test_behavior(pattern, behavior, invert):
    assert_splits_as_reference(steps.Split(pattern, behavior, invert), mixtures("ab--é", 500))


@pytest.mark.parametrize(
    "pattern",
    [
        PATTERNS["llama3"].replace("{1,3}", "{1,2}"),
        PATTERNS["o200k"] + "|x",
        r" ?[^(\s|\[.,!?…。，、।۔،)]+",
        r"\p{N}{1,2}",
        r"\p{N}{2,20}|\A\s|e\z|(?:th|t)e??|\x{1F600}|\u0301{,2}s",
    ],
)
def test_other_pattern(pattern):
    assert_splits_as_reference(steps.Split(pattern), mixtures(TRICKY, 3000))


@pytest.mark.parametrize(
    "pre_tokenizers",
    every(
        2,
        [
            [{**pairs.BYTE_LEVEL, "add_prefix_space": True}],
            [
                {"type": "Digits", "individual_digits": False},
                {**pairs.NO_SPLIT, "add_prefix_space": True},
            ],
            [{"type": "WhitespaceSplit"}, pairs.NO_SPLIT],
        ]
        + [
            [
                {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": split},
                pairs.NO_SPLIT,
            ]
            for scheme, split in [("always", True), ("first", False), ("never", True)]
        ],
    ),
)
def test_pre_tokenizers_around_added_tokens(pre_tokenizers):
    layer, reference = pairs.made_up(
        merges=[("a", "â"), ("Ġ", "a"), ("1", "1"), ("a", "1"), ("a", "a")],
        added_tokens=[pairs.added("<s>", "special"), pairs.added("x y", "normalized")],
        pre_tokenizer={"type": "Sequence", "pretokenizers": pre_tokenizers},
    )
    pairs.assert_same_ids(layer, reference, mixtures([*"a1  ▁\n", "<s>", "x y"], 1000))
