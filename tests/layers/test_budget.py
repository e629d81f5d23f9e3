import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_bpe.core.vocabulary import setup_of
from tests.support import engines, pairs, real_tokenizers
from tests.support.random_text import TRICKY, hard_texts
from tests.support.variants import mostly_slow


def decoded(texts):
    return [text.decode() for text in texts.numpy()]


def counts(reference, texts, allowed_special="all"):
    return list(map(len, pairs.reference_ids(reference, texts, allowed_special)))


def assert_cut_to_fit(layer, reference, texts, budgets, allowed_special="all"):
    sizes = counts(reference, texts, allowed_special)
    allowed = real_tokenizers.as_in_reference(allowed_special, setup_of(layer).spec)
    assert layer.count_tokens(texts, allowed).numpy().tolist() == sizes
    cuts = decoded(layer.truncate(texts, budgets, allowed))
    cut_sizes = counts(reference, cuts, allowed_special)
    for text, size, budget, cut, cut_size in zip(
        texts, sizes, budgets, cuts, cut_sizes, strict=True
    ):
        assert text.startswith(cut) and cut_size <= budget, (text, budget)
        assert cut == text or size > budget, (text, budget)
    return cuts


@pytest.mark.parametrize("allowed_special", ["all", "none"])
@pytest.mark.parametrize("name", mostly_slow(real_tokenizers.NAMES, quick=["gpt2"]))
def test_hard_texts_at_every_budget(name, allowed_special, engine):
    layer, reference = pairs.real(name, engine), real_tokenizers.shared_reference(name)
    texts = hard_texts(layer.special_tokens, 200)
    sizes = counts(reference, texts, allowed_special)
    cases = [(text, n) for text, size in zip(texts, sizes, strict=True) for n in range(size + 1)]
    texts, budgets = map(list, zip(*cases, strict=True))
    cuts = assert_cut_to_fit(layer, reference, texts, budgets, allowed_special)
    # Little of the budget goes unused: only that of a character that does not fit whole.
    unused = np.subtract(budgets, counts(reference, cuts, allowed_special))
    assert np.median(unused) <= 1 and unused.mean() < 1


@pytest.mark.parametrize("name", mostly_slow(real_tokenizers.NAMES, quick=["gpt2"]))
def test_plain_words_are_cut_after_the_last_token_that_fits(name, engine):
    layer, reference = pairs.real(name, engine), real_tokenizers.shared_reference(name)
    text = "The unwatchable film's end, at last!"
    (ids,) = pairs.reference_ids(reference, [text])
    budgets = list(range(len(ids) + 2))
    cuts = decoded(layer.truncate([text] * len(budgets), budgets))
    assert pairs.reference_ids(reference, cuts) == [ids[:budget] for budget in budgets]


@pytest.mark.integration
def test_with_a_normalizer_a_prefix_space_and_trimmed_offsets(engine):
    layer, reference = pairs.made_up(
        [("Ġ", "a"), ("Ġ", "Ġ"), ("Ġa", "Ã"), ("f", "f")],
        added_tokens=[pairs.added("<m>", "special", "lstrip", "rstrip")],
        normalizer={"type": "Sequence", "normalizers": [{"type": "NFKC"}, {"type": "Lowercase"}]},
        pre_tokenizer={**pairs.BYTE_LEVEL, "add_prefix_space": True},
        post_processor={**pairs.BYTE_LEVEL, "trim_offsets": True},
    )
    layer = pairs.on(engine, layer)
    parts = st.sampled_from([*TRICKY, *" aﬃİ\ufdfa", "e\u0301", "<m>", " aé"])

    @settings(max_examples=40)
    @given(st.lists(parts, max_size=8).map("".join))
    def check(text):
        assert_cut_to_fit(layer, reference, [text] * 24, list(range(24)))

    check()


def test_a_cut_that_encodes_to_more_is_cut_again(engine):
    # The first token holds half of é, and needs it to hold the letters before.
    layer, reference = pairs.made_up([("c", "Ã"), ("b", "cÃ"), ("a", "bcÃ")])
    assert counts(reference, ["abcé", "abc"]) == [2, 3]
    assert pairs.on(engine, layer).truncate("abcé", 1).numpy() == b"a"


def test_invalid_bytes_are_characters_of_their_own(engine):
    text = b"\xff\xf0\x9f\x98\x80\x80\xe6\x97"
    cuts = pairs.real("gpt2", engine).truncate([text] * 8, list(range(8))).numpy()
    assert {text[:end] for end in (0, 1, 5, 6, 7, 8)} >= set(cuts) >= {b"", text[:5], text}


def test_tokens_around_the_text_count_and_the_sequence_length_does_not(engine):
    layer = pairs.real("gpt2", engine).with_special_tokens(
        add_start_token=True, add_end_token=True, sequence_length=4, return_padding_mask=True
    )
    assert layer.count_tokens(["", "one two three"]).numpy().tolist() == [2, 5]
    assert decoded(layer.truncate(["one two three"] * 3, [2, 4, 5])) == [
        "",
        "one two",
        "one two three",
    ]
    with pytest.raises(ValueError, match="at least 2. That is for the tokens that go around"):
        layer.truncate("one", 1)


def test_any_rank(engine):
    layer = pairs.real("gpt2", engine)
    assert layer.count_tokens("one two").numpy() == 2
    assert layer.truncate("one two", 2**40).numpy() == b"one two"
    assert layer.count_tokens([["a b"], ["c"]]).numpy().tolist() == [[2], [1]]
    assert layer.truncate([["a b"], ["c d"]], 1).numpy().tolist() == [[b"a"], [b"c"]]
    ragged = [["a b", "c d"], []]
    assert layer.count_tokens(ragged).to_list() == [[2, 2], []]
    assert layer.truncate(ragged, [[1, 2], []]).to_list() == [[b"a", b"c d"], []]
    assert layer.truncate([], 1).shape == layer.count_tokens([]).shape == [0]


@engines.only("graph")
def test_in_a_graph():
    layer = pairs.real("gpt2", "graph")
    rows = tf.data.Dataset.from_tensor_slices((["one two three", "日本語", "a"], [2, 3, -1])).batch(
        2
    )
    results = iter(rows.map(lambda text, n: (layer.truncate(text, n), layer.count_tokens(text))))
    cuts, sizes = next(results)
    assert decoded(cuts) == ["one two", "日"]
    reference = real_tokenizers.reference("gpt2")
    assert sizes.numpy().tolist() == counts(reference, ["one two three", "日本語"])
    with pytest.raises(tf.errors.InvalidArgumentError, match="at least 0"):
        next(results)


@pytest.mark.parametrize(
    ("max_tokens", "message"),
    [(-1, "at least 0. Received: -1"), ([1], "shape of the texts"), (1.5, "Expected integers")],
)
def test_a_bad_budget(max_tokens, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pairs.real("gpt2").truncate(["a", "b"], max_tokens)


def test_a_long_run_of_reordered_marks_keeps_what_fits(engine):
    layer, reference = pairs.real("qwen3", engine), real_tokenizers.shared_reference("qwen3")
    texts = ["e" + "\u0301\u0323" * 2000 + end for end in ("", " and more words" * 200)]
    cuts = assert_cut_to_fit(layer, reference, texts, [100, 100])
    assert min(counts(reference, cuts)) >= 96
