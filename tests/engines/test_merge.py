"""Merging on vocabularies made to be awkward, and on pieces of any length."""

import random
import string

import pytest

from keras_bpe.spec.alphabet import FALLBACK_TOKENS
from tests.support import pairs, real_tokenizers
from tests.support.pairs import assert_same_ids
from tests.support.random_text import mixtures
from tests.support.variants import mostly_slow


def random_merges(seed):
    """Merges over three letters, in an order that has inversions and dead merges."""
    chance = random.Random(seed)
    tokens, merges = list("abc"), []
    while len(merges) < 40:
        pair = (chance.choice(tokens), chance.choice(tokens[: chance.choice([3, 6, 99])]))
        if pair not in merges and len("".join(pair)) < 9:
            merges.append(pair)
            tokens.append("".join(pair))
    if seed % 2:
        chance.shuffle(merges)
    return merges


@pytest.mark.parametrize("seed", mostly_slow(range(60), quick=range(2)))
def test_random_vocabulary(seed):
    layer, reference = pairs.made_up(random_merges(seed), model={"ignore_merges": seed % 3 == 0})
    runs = [
        unit * count for unit in ("a", "b", "c", "ab", "abc") for count in (1, 1, 2, 7, 70, 333)
    ]
    texts = mixtures("abc", 500, 10) + mixtures("abc", 30, 900) + mixtures(runs, 60, 6)
    assert_same_ids(layer, reference, texts)


@pytest.mark.parametrize("model", [{"byte_fallback": True}, {}], ids=["fallback", "dropping"])
def test_a_word_is_not_cut_from_a_mark_that_joins_it(model):
    # After ж come characters that share two of the mark's three bytes. 中 has no token.
    merges = [("д", "▁"), ("ж", "▂"), ("ж", "╁"), ("ж", "㖁"), ("▁", "▁"), ("▁", "ж")]
    characters = [*"дж▁▂╁㖁"]
    layer, reference = pairs.made_up(
        merges, [*FALLBACK_TOKENS, *characters], model=model, pre_tokenizer=None, decoder=None
    )
    assert_same_ids(layer, reference, mixtures([*characters, "中"], 300))


@pytest.mark.parametrize(
    "name", mostly_slow(real_tokenizers.ONE_PER_FAMILY, quick=["gpt2", "llama2", "gemma3"])
)
def test_long_pieces(name):
    chance = random.Random(0)
    units = [*"a -=.\n\t7中─", "ha", "abc", ".:", "> ", "\r\n"]
    texts = [lead + unit * 3001 + "x" for unit in units for lead in ("", " ", "b", ">")]
    for alphabet in (string.ascii_lowercase, string.digits, "-=*#/", " \n\t", "的一是不了人我在"):
        texts.append("".join(chance.choices(alphabet, k=10_000)))
    texts += mixtures([unit * count for unit in units for count in (1, 65, 200)], 40)
    assert_same_ids(pairs.real(name), real_tokenizers.shared_reference(name), texts)


@pytest.mark.parametrize(
    ("extra", "model"),
    [
        ([], {}),
        ([], {"unk_token": "<unk>"}),
        ([], {"unk_token": "<unk>", "fuse_unk": True}),
        (FALLBACK_TOKENS, {"unk_token": "<unk>", "byte_fallback": True, "ignore_merges": True}),
    ],
)
def test_characters_outside_the_vocabulary(extra, model):
    merges = [("a", "é"), ("a", "a"), ("中", "aé")]
    layer, reference = pairs.made_up(
        merges, ["<unk>", *"aé中 ", *extra], model=model, pre_tokenizer=None, decoder=None
    )
    texts = mixtures("aaé中 xè丮😀", 1000)
    assert_same_ids(layer, reference, texts)
    ids = pairs.reference_ids(reference, texts)
    pairs.assert_texts(layer, ids, reference.decode_batch(ids))


@pytest.mark.parametrize("model", [{}, {"unk_token": "?", "fuse_unk": True}])
def test_bytes_outside_the_vocabulary(model):
    layer, reference = pairs.made_up([("!", "!"), ("a", "a")], "!a?Ã", model=model)
    assert_same_ids(layer, reference, mixtures("!a\x04bé", 1000))


@pytest.mark.parametrize("stand_in", ["<unk>", "<0x0A>"])
def test_merges_of_a_stand_in_for_a_character_are_refused(stand_in):
    model = {"unk_token": "<unk>", "byte_fallback": True}
    with pytest.raises(ValueError, match="Merges of the unknown token or of <0xNN>"):
        symbols = ["a", "<unk>", *FALLBACK_TOKENS]
        pairs.made_up([("a", stand_in)], symbols, model=model, pre_tokenizer=None, decoder=None)
