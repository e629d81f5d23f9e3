"""The kernel by itself. These tests run no TensorFlow op, and also run under the sanitizers.

Every test that calls `pairs.assert_ids` or `pairs.assert_same_ids` checks this engine too.
"""

import random
import string
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_bpe.core.vocabulary import setup_of
from keras_bpe.spec.alphabet import FALLBACK_TOKENS
from keras_bpe.spec.model import Model
from keras_bpe.spec.plain import PlainEncoder
from keras_bpe.training import start
from keras_bpe.training.counting import PieceCounter
from tests.support import corpora, engines, pairs, real_tokenizers
from tests.support.pairs import assert_rows_equal, reference_ids
from tests.support.random_text import TRICKY, hard_texts, mixtures
from tests.support.variants import mostly_slow

BROKEN = [
    bytes([byte]) for byte in b"\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xcc\xe0\xed\xef\xf0\xf4\xf5\xff"
]


def native_ids(tokenizer, texts, allowed_special=None, **options):
    core = getattr(tokenizer, "core", tokenizer).replace(engine="native")
    with engines.only("native"):
        return core.encode_batch(texts, allowed_special=allowed_special, **options).to_list()


def assert_native_ids(layer, reference, texts, **options):
    assert_rows_equal(texts, native_ids(layer, texts, **options), reference_ids(reference, texts))


@pytest.mark.parametrize("name", real_tokenizers.NAMES)
def test_hard_cases(name):
    cases = real_tokenizers.hard_cases(name)
    assert cases
    for case in cases:
        ids = native_ids(real_tokenizers.core(name), [case["text"]], case["allowed_special"])
        assert ids == [case["ids"]], case["id"]


@pytest.mark.parametrize("name", mostly_slow(real_tokenizers.NAMES, ["roberta", "qwen3", "llama2"]))
def test_any_bytes(name):
    layer = real_tokenizers.core(name)
    plain = PlainEncoder(setup_of(layer).spec)  # No reference takes invalid UTF-8.
    known = [text.encode() for text in (*TRICKY, *layer.special_tokens[:5])]
    chunks = st.sampled_from(BROKEN) | st.sampled_from(known) | st.binary(max_size=3)

    @settings(max_examples=60)
    @given(st.lists(st.lists(chunks).map(b"".join), max_size=20))
    def check(texts):
        assert native_ids(layer, texts) == list(map(plain.encode, texts))

    check()


@pytest.mark.parametrize("family", start.FAMILIES)
def test_split(family):
    chance = random.Random(0)
    texts = mixtures(TRICKY, 3000)
    # Small alphabets and long texts give chains that run through several words of a mask.
    for seed in range(150):
        texts += mixtures(chance.sample(TRICKY, chance.randint(1, 4)), 12, 200, seed)
    texts += mixtures(["\n", "/", "//", "\u0301", "!", "\n//\u0301" * 9], 500)
    patterns = map(tokenizers.Regex, start.FAMILIES[family])
    splits = [tokenizers.pre_tokenizers.Split(pattern, "isolated") for pattern in patterns]
    reference = tokenizers.pre_tokenizers.Sequence(splits)
    expected = Counter(p.encode() for text in texts for p, _ in reference.pre_tokenize_str(text))
    with engines.only("native"):
        assert PieceCounter(start.from_bytes(family, []))(map(str.encode, texts)) == expected


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize(
    "behavior", ["Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
)
@pytest.mark.parametrize("pattern", ["a", "[ac]+", "a{1,5}", "ab|c*"])
def test_behavior(pattern, behavior, invert):
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": invert}
    layer, reference = pairs.made_up(
        [(left, right) for left in "abc" for right in "abc"],
        pre_tokenizer={"type": "Sequence", "pretokenizers": [split, pairs.NO_SPLIT]},
    )
    assert_native_ids(layer, reference, mixtures([*"abc", "a" * 30], 300))


@pytest.mark.parametrize("fallback", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_text_with_no_split_is_cut_only_where_no_merge_reaches(seed, fallback):
    chance = random.Random(seed)
    tokens = [*"▁a1.\n中"]
    merges = {(chance.choice(tokens), chance.choice(tokens)): None for _ in range(8)}
    metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
    layer, reference = pairs.made_up(
        list(merges),
        ["<unk>", *tokens, *FALLBACK_TOKENS],
        [pairs.added("<s>", "special")],
        {"unk_token": "<unk>" if seed else None, "fuse_unk": True, "byte_fallback": fallback},
        pre_tokenizer=metaspace,
        decoder=None,
    )
    assert_native_ids(layer, reference, mixtures([*tokens, *"  b2,é", "<s>"], 1000))


@pytest.mark.parametrize("name", mostly_slow(real_tokenizers.NAMES, ["llama3", "llama2"]))
def test_worst_cases(name, everything):
    layer, size = real_tokenizers.core(name), 1_000_000 if everything else 30_000
    alphabets = ["a", " ", "\n ", string.ascii_lowercase, string.digits, "的一是不了人我在"]
    chance = random.Random(0)
    texts = ["".join(chance.choices(alphabet, k=size)) for alphabet in alphabets]
    texts += ["".join(chance.choices(layer.special_tokens, k=size // 20))]
    # Each length at which a piece takes another way through the cache and the merges.
    texts += [unit * count for unit in ("-", "ab", " ", "é") for count in range(270)]
    assert_native_ids(layer, real_tokenizers.shared_reference(name), texts)


def test_a_part_of_a_piece_is_not_looked_up_whole():
    layer, reference = pairs.made_up(
        [("b", "c"), ("a", "b"), ("c", "d"), ("ab", "cd")], model={"ignore_merges": True}
    )
    assert_native_ids(layer, reference, ["abcd", "abcdx", "abcd", "xabcd"])


def test_more_pieces_than_the_cache_holds():
    layer, _ = pairs.made_up()  # With no merges, a byte's id is the byte.
    chance = random.Random(0)
    letters = (string.ascii_lowercase * 10)[:250].encode() + b" " * 6
    texts = [chance.randbytes(100_000).translate(letters) for _ in range(40)]
    for _ in range(2):
        assert layer.core.encode_batch(texts, threads=1).token_ids.astype(
            "u1"
        ).tobytes() == b"".join(texts)


def test_every_form_of_string():
    forms = [
        "",
        "a" * 40,
        "aé" * 20,
        "a" * 33 + "中" * 20,
        "a" * 16 + "😀é中" * 9,
        "\0\x7f\x80\uffff",
    ]
    layer, _ = pairs.made_up()
    assert native_ids(layer, forms) == [list(text.encode()) for text in forms]
    with pytest.raises(ValueError, match="lone surrogate at index 20"):
        layer.core.encode_batch(["a" * 20 + "\ud800", *["b" * 50_000] * 20], threads=4)
    with pytest.raises(TypeError, match="Expected text .* row 1.* NoneType"):
        layer.core.encode_batch(["a", None])


def test_many_threads_at_once():
    layer, reference = real_tokenizers.core("qwen3"), real_tokenizers.shared_reference("qwen3")
    texts = corpora.documents("languages")[:120] + hard_texts(layer.special_tokens, 500)
    expected = reference_ids(reference, texts)
    with ThreadPoolExecutor(8) as pool:
        encode = layer.replace(engine="native").encode_batch
        calls = [pool.submit(encode, texts[n:], threads=1 + n % 4) for n in range(16)]
    for skipped, call in enumerate(calls):
        assert call.result().to_list() == expected[skipped:]


@settings(max_examples=150)
@given(st.lists(st.tuples(*[st.text("abé😀", min_size=1, max_size=3)] * 2), max_size=30), st.data())
def test_a_model_loads_the_same_without_the_kernel(merges, data):
    tokens = dict.fromkeys([*"abé😀", *(part for a, b in merges for part in (a, b, a + b))])
    if merges and data.draw(st.booleans()):
        del tokens[data.draw(st.sampled_from(list(tokens)))]
    ids = {token: 2 * id for id, token in enumerate(tokens)}

    def loaded():
        try:
            model = Model.from_pairs(ids, merges, byte_level=False)
        except ValueError as error:
            return str(error)
        return [column.tolist() for column in model.merges], model.ids

    with engines.without_kernel():
        expected = loaded()
    assert loaded() == expected


def test_a_large_result_outlives_later_calls():
    core, reference = real_tokenizers.core("gpt2"), real_tokenizers.shared_reference("gpt2")
    texts = corpora.documents("code")[:20]
    large = core.encode_batch(texts * 25, threads=1)
    core.encode_batch(texts[::-1] * 25, threads=1)
    assert len(large.token_ids) > 2**19 and large.to_list() == reference_ids(reference, texts) * 25


@pytest.mark.parametrize("name", mostly_slow(real_tokenizers.NAMES, ["gptoss", "llama2"]))
def test_single_calls_on_texts_of_every_length(name):
    core = real_tokenizers.core(name).replace(allowed_special="all", add_special_tokens=False)
    text = "".join(hard_texts(core.special_tokens[:3], 200)) + corpora.documents("code")[0]
    texts = [text[start : start + length] for start, length in enumerate([*range(300), 1023, 5000])]
    expected = reference_ids(real_tokenizers.shared_reference(name), texts)
    assert_rows_equal(texts, list(map(core.encode, texts)), expected)
    assert list(map(core.count, texts)) == list(map(len, expected))
