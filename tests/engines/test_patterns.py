"""Any pattern that loads splits as in the reference, on every engine."""

import json
import random
from itertools import product

import pytest
import tensorflow as tf
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from keras_bpe.formats import recipes
from keras_bpe.formats.components import read_pre_tokenizers
from keras_bpe.spec import steps
from keras_bpe.spec.patterns import PATTERNS, WELL_KNOWN
from keras_bpe.spec.regex import compile_regex, pattern_for_any
from keras_bpe.spec.split_rules import family_of
from tests.engines.test_split import BEHAVIORS, reference_pieces
from tests.support import corpora, pairs, real_tokenizers
from tests.support.published_splits import PUBLISHED
from tests.support.random_patterns import LETTERS, random_pattern
from tests.support.random_text import hard_texts, mixtures
from tests.support.stages import pieces
from tests.support.variants import mostly_in_integration

TEXTS = mixtures(LETTERS, 60, 14)


def expected_pieces(step, texts):
    """`None` where the reference rejects the pattern."""
    try:
        tokenizers.Regex(step.pattern)
    except Exception:
        return None
    return [list(filter(None, row)) for row in reference_pieces(step, texts)]


@pytest.mark.parametrize(("engine", "count"), [("plain", 150), ("native", 400), ("graph", 5)])
def test_random_patterns(engine, count, everything):
    loaded = 0
    for seed in range(count * (20 if everything else 1)):
        behavior, invert = random.Random(seed).choice(list(product(BEHAVIORS, [False, True])))
        try:
            step = steps.Split(random_pattern(seed), behavior, invert)
        except ValueError as error:
            assert "cannot be reproduced exactly" in str(error)
            continue
        if expected := expected_pieces(step, TEXTS):
            assert pieces(engine, TEXTS, step) == expected, step
            loaded += 1
    assert loaded > count / 2


def test_a_damaged_pattern_loads_or_is_refused():
    chance = random.Random(0)
    syntax = [*"()[]{}|\\^$*+?&-,<=!:", "(?", "\\p{", "\\x{", "&&", "{9", "\ud7ff"]
    agreed = 0
    for seed in range(600):
        pattern = list(random_pattern(seed))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(pattern))
            pattern[at : at + chance.randint(0, 1)] = [chance.choice(syntax)]
        try:
            step = steps.Split("".join(pattern))
        except ValueError:
            continue
        if expected := expected_pieces(step, TEXTS[:20]):
            assert pieces("plain", TEXTS[:20], step) == expected, step
            agreed += 1
    assert agreed > 50


@pytest.mark.parametrize("model", mostly_in_integration(PUBLISHED, quick=["Kimi K2, K3"]))
def test_published_settings_on_gpt2s_vocabulary(model, everything):
    content = json.loads((real_tokenizers.folder("gpt2") / "tokenizer.json").read_bytes())
    layer, reference = pairs.from_json(content | PUBLISHED[model])
    texts = hard_texts(
        ["1234567", "<|endoftext|>", "漢字abc", "'S"], 20_000 if everything else 1000
    )
    texts += [
        text
        for name in corpora.NAMES
        for text in corpora.documents(name)[: 500 if everything else 8]
    ]
    pairs.assert_same_ids(layer, reference, texts)


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("bloom", "BLOOM, Poro"),
        ("deepseek-coder", "DeepSeek Coder"),
        ("deepseek-llm", "DeepSeek LLM, V2"),
        ("falcon", "Falcon"),
        ("kimi", "Kimi K2, K3"),
        ("minicpm5", "MiniCPM5"),
        ("seed-coder", "Seed-Coder"),
        ("superbpe", "SuperBPE"),
        ("tekken-num3", "tekken, right-aligned digits"),
    ],
)
def test_a_named_pipeline_means_the_published_one(name, model):
    published = read_pre_tokenizers(PUBLISHED[model]["pre_tokenizer"]["pretokenizers"])
    for ours, theirs in zip(recipes.named(name).pre_tokenizers, published, strict=True):
        assert (type(ours), ours.behavior) == (type(theirs), theirs.behavior)
        assert compile_regex(ours.pattern).automaton.is_equivalent_to(
            compile_regex(theirs.pattern).automaton
        )


@pytest.mark.parametrize(
    ("family", "old", "new", "is_same"),
    [
        ("qwen", r"\r\n", "\n\r", True),
        ("qwen", r"|\p{N}|", r"|[\p{N}]{1}|", True),
        ("llama3", r"\p{L}+", r"\p{L}++", True),
        ("llama3", r"\s*[\r\n]+", r"\s*[\r\n]", True),
        ("o200k", "'s|'t|", "'[st]|", True),
        ("gpt2", r"|\s+(?!\S)|\s+", r"|\s++$|\s+(?!\S)|\s", True),
        ("gpt2", r"|\s+(?!\S)|\s+", r"|\s+(?!\S)", False),
        ("llama3", "{1,3}", "{1,3}+", False),
        ("llama3", "(?i:'s|", "(?:'[sS])|(?i:", False),  # It misses the long s.
    ],
)
def test_a_family_is_known_by_its_meaning(family, old, new, is_same):
    assert old in PATTERNS[family]
    assert family_of(PATTERNS[family].replace(old, new)) == (PATTERNS[family] if is_same else None)


def test_every_family_is_known_in_another_spelling():
    for pattern in WELL_KNOWN:
        assert family_of(f"(?:{pattern})") == pattern


@pytest.mark.parametrize("pattern", [r"(?:a+a+)+b|a", r"a{1,3}(?=(?:aaa)*\z)"])
def test_a_pattern_on_which_backtracking_would_not_end(pattern, engine):
    (row,) = pieces(engine, ["a" * 100_001], steps.Split(pattern))
    assert row == ([b"a"] * 100_001 if "b" in pattern else [b"aa"] + [b"aaa"] * 33_333)


@pytest.mark.parametrize("engine", ["native", "graph"])
def test_counted_repeats_in_the_hundreds(engine):
    (step,) = recipes.named("jais-2").pre_tokenizers
    texts = [f"a{' ' * length}{end}" for length in (3, 9, 511, 512, 513, 1300) for end in ("", "b")]
    assert pieces(engine, texts, step) == expected_pieces(step, texts)


@given(
    st.lists(
        st.text(st.characters(max_codepoint=0x7F) | st.characters(codec="utf-8"), min_size=1),
        min_size=1,
    ),
    st.text("a|\\."),
)
def test_tensorflow_reads_escaped_texts_as_text(texts, other):
    matched = tf.strings.regex_full_match([*texts, other], pattern_for_any(texts))
    assert matched.numpy().tolist() == [*[True] * len(texts), other in texts]
