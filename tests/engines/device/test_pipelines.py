"""Added tokens, normalizers and splits of made-up tokenizers."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_bpe import DeviceTokenizer
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.spec.patterns import DEEPSEEK_WORDS, PATTERNS
from keras_bpe.spec.plain import PlainEncoder
from tests.support import device, pairs
from tests.support.pairs import BYTES, NO_SPLIT, added
from tests.support.published_splits import PUBLISHED
from tests.support.random_text import TRICKY, mixtures

pytestmark = device.quick_on_numpy

COMPOSING = [*"e\u0323\u0338\u0344Å\u212b\u2126\u212aﬁ¨한\u1112\u1161ｶﾞΣİ\u2000"]
SPACES_AS_MARKS = [
    {"type": "Prepend", "prepend": "▁"},
    {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
]


def split(pattern, behavior="Isolated", invert=False):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": invert}


def showing_cuts(parts, *pre_tokenizers, **more):
    """A tokenizer that merges any two bytes of `parts`, so that a wrong cut changes ids."""
    letters = [letter for letter, byte in BYTES.items() if byte in "".join(parts).encode()]
    merges = [(left, right) for left in letters for right in letters]
    random.Random(0).shuffle(merges)
    closing = [] if pre_tokenizers[-1]["type"] == "ByteLevel" else [NO_SPLIT]
    sequence = {"type": "Sequence", "pretokenizers": [*pre_tokenizers, *closing]}
    return pairs.made_up(merges, pre_tokenizer=sequence, **more)


def with_random_flags(contents, seed):
    chance = random.Random(seed)
    return [
        added(content, *(flag for flag in pairs.FLAGS if chance.random() < 0.35))
        for content in contents
    ]


@pytest.mark.parametrize("seed", device.seeds(60, quick=4))
def test_overlapping_tokens_with_random_flags(seed):
    contents = ["<a>", "<a>b", "aa", "aaa", "a<", "b b", " <", "a>"]
    tokenizer, reference = pairs.made_up(added_tokens=with_random_flags(contents, seed))
    texts = mixtures(contents + [*"ab  \n\xa0_²-"], 600) + ["a" * 47]
    layer = device.compiled(tokenizer, 48)
    for allowed_special in ("all", "none"):
        device.assert_same_ids(layer, reference, texts, allowed_special)


@pytest.mark.parametrize("seed", device.seeds(100, quick=6))
def test_tokens_of_whitespace_beside_tokens_that_swallow_it(seed):
    # The reference panics on some of these, so the plain encoder stands in for it.
    contents = ["<", ">", "\n", "  ", "\t>", "<\t"]
    tokenizer, _ = pairs.made_up(added_tokens=with_random_flags(contents, seed))
    texts = mixtures(contents + [*"a \t"], 400)
    expected = list(map(PlainEncoder(setup_of(tokenizer).spec).encode, texts))
    pairs.assert_rows_equal(texts, device.encode(device.compiled(tokenizer, 24), texts), expected)


@pytest.mark.parametrize(
    "normalizers",
    device.variants(
        [{"type": "NFKC"}, {"type": "Lowercase"}],
        [{"type": "Strip", "strip_left": True, "strip_right": False}, {"type": "NFD"}],
        [{"type": "Strip", "strip_left": True, "strip_right": True}, *SPACES_AS_MARKS],
        [{"type": "NFC"}, *SPACES_AS_MARKS],
        [{"type": "NFC"}, {"type": "Replace", "pattern": {"Regex": " {2,}|\\d"}, "content": ""}],
        [{"type": "Replace", "pattern": {"Regex": "\\p{Lu}"}, "content": "中"}],
        [{"type": "Lowercase"}, *SPACES_AS_MARKS],
        [{"type": "Prepend", "prepend": "İ"}, {"type": "Lowercase"}],
        [{"type": "Replace", "pattern": {"String": "  "}, "content": "A"}, {"type": "Lowercase"}],
    ),
)
def test_normalizers_between_added_tokens(normalizers):
    tokenizer, reference = pairs.made_up(
        added_tokens=[added("<S>", "special"), added("$"), added("É ﬁ", "normalized")],
        normalizer={"type": "Sequence", "normalizers": normalizers},
    )
    texts = mixtures(TRICKY + COMPOSING * 2 + ["<S>", "<s>", "É ﬁ"] * 5, 300)
    device.assert_same_ids(device.compiled(tokenizer, 96), reference, texts)


def test_lowercasing_needs_no_host_and_has_room_for_letters_that_grow():
    tokenizer, reference = pairs.made_up(
        added_tokens=[added("<s>", "special")], normalizer={"type": "Lowercase"}
    )
    layer = device.compiled(tokenizer, 24)
    assert not device.engine_of(layer).host_steps.steps
    texts = ["İ" * 12, "Ⱥ" * 12, *mixtures(["<s>", "<S>", *"İȺΣΑaA \u212a\U00010d50"], 200, 6)]
    device.assert_same_ids(layer, reference, texts)


@pytest.mark.parametrize("seed", device.seeds(40, quick=4))
def test_a_step_on_the_host_neither_makes_nor_breaks_a_token(seed):
    contents = ["<K>", "K>e", "한", "<="]
    tokenizer, reference = pairs.made_up(
        added_tokens=with_random_flags(contents, seed),
        normalizer={"type": "NFKC" if seed % 2 else "NFC"},
    )
    texts = mixtures(
        [*contents, *COMPOSING, "<\u212a>", "\u1112\u1161\u11ab", *"\u0338  <>"], 300, 8
    )
    layer = device.compiled(tokenizer, 96, truncation_side="left" if seed % 3 else "right")
    for allowed_special in ("all", "none"):
        device.assert_same_ids(layer, reference, texts, allowed_special)


@pytest.mark.parametrize("family", device.variants(*PATTERNS, "deepseek"))
def test_split_rules(family, everything):
    chance = random.Random(0)
    texts = mixtures(TRICKY, 300) + mixtures(["\n", "/", "//", "\u0301", "!", "\n//\u0301"], 100)
    for seed in range(300 if everything else 10):
        texts += mixtures(chance.sample(TRICKY, 4), 20, 12, seed)
    tokenizer, reference = showing_cuts(TRICKY, split(PATTERNS.get(family, DEEPSEEK_WORDS)))
    device.assert_same_ids(device.compiled(tokenizer, 64), reference, texts)


@pytest.mark.parametrize(
    "pre_tokenizers",
    device.variants(
        [{**pairs.BYTE_LEVEL, "add_prefix_space": True}],
        [{"type": "Digits", "individual_digits": True}, {**NO_SPLIT, "add_prefix_space": True}],
        [{"type": "WhitespaceSplit"}],
        [split("[a1]{1,2}", "MergedWithPrevious")],
        [split("1", "MergedWithNext", invert=True)],
        [split("a", "Contiguous")],
        [split(r"a1|1{1,3}(?=(?:1{3})*\b)|\s+$")],
        [split("[a1]+", "Removed", invert=True)],
        *(
            [{"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": splits}]
            for scheme, splits in [("always", True), ("first", False), ("never", True)]
        ),
    ),
)
def test_pre_tokenizers_around_added_tokens(pre_tokenizers):
    tokens = [added("$", "special"), added("x y", "normalized")]
    tokenizer, reference = showing_cuts("a1 ▁\n", *pre_tokenizers, added_tokens=tokens)
    texts = mixtures([*"a1  ▁\n$", "x y"], 300) + ["a$" * 18, "1" * 36, " " * 36]
    device.assert_same_ids(device.compiled(tokenizer, 36, 256), reference, texts)


@pytest.mark.parametrize(
    "model", device.variants(*(name for name in PUBLISHED if name != "Falcon"))
)
def test_published_splits(model):
    *splits, closing = PUBLISHED[model]["pre_tokenizer"]["pretokenizers"]
    tokenizer, reference = showing_cuts(TRICKY, *splits, closing)
    texts = mixtures([*TRICKY, "1234567"], 300, 8)
    device.assert_same_ids(device.compiled(tokenizer, 64), reference, texts)


def test_any_bytes():
    edges = [
        bytes([byte]) for byte in b"\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xed\xef\xf0\xf4\xf5a \0"
    ]
    parts = [edge.decode("latin-1") for edge in edges]
    tokenizer, _ = showing_cuts(parts, split(PATTERNS["gpt2"]))
    layer, plain = device.compiled(tokenizer, 16), PlainEncoder(setup_of(tokenizer).spec)
    chunks = st.sampled_from(edges) | st.characters(codec="utf-8").map(str.encode)
    rows = st.lists(chunks).map(lambda row: b"".join(row)[:16])

    def check(texts):
        pairs.assert_rows_equal(texts, device.encode(layer, texts), list(map(plain.encode, texts)))

    settings(max_examples=15)(given(st.lists(rows, min_size=1))(check))()
    chance = random.Random(0)
    check([b"".join(chance.choices(edges, k=16)) for _ in range(1000)])


@pytest.mark.parametrize(
    ("parts", "culprit"),
    [
        (
            {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [NO_SPLIT, split("a")]}},
            "split after ByteLevel",
        ),
        (
            {"normalizer": {"type": "Replace", "pattern": {"Regex": " +"}, "content": " "}},
            "Replace",
        ),
        ({"normalizer": {"type": "NFC"}, "added_tokens": [added("<\u2126>")]}, r"U\+2126"),
    ],
)
def test_what_cannot_be_exact_is_refused(parts, culprit):
    tokenizer, _ = pairs.made_up(**{"added_tokens": [added("<s>")], "decoder": None, **parts})
    with pytest.raises(ValueError, match=f"{culprit}.*tf.data"):
        DeviceTokenizer(tokenizer, 8, 8)
