"""Merging on vocabularies made to be awkward."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import ops, tree

from keras_bpe import BytePairTokenizer
from keras_bpe.engines.device import merge
from keras_bpe.engines.device.lookups import PairIndex
from keras_bpe.engines.device.merge import MAX_ROUNDS
from keras_bpe.spec.alphabet import FALLBACK_TOKENS
from keras_bpe.spec.description import Spec
from keras_bpe.spec.model import Model
from keras_bpe.spec.plain import PlainEncoder
from tests.engines.device.rounds import encode_with_rounds
from tests.engines.test_merge import random_merges
from tests.support import device, pairs
from tests.support.random_text import mixtures

pytestmark = device.quick_on_numpy

RUNS = [unit * count for unit in ("a", "b", "c", "ab", "abc") for count in (1, 1, 2, 7, 45)]
TEXTS = mixtures("abc", 40, 130) + mixtures(RUNS, 60, 3) + mixtures("aaaaaab", 20, 130)
TEXTS = [text[:160] for text in TEXTS] + ["a" * count for count in range(118, 136)]


@pytest.mark.parametrize("seed", device.seeds(100, quick=4))
def test_random_vocabulary(seed):
    tokenizer, reference = pairs.made_up(
        random_merges(seed), model={"ignore_merges": seed % 3 == 0}
    )
    device.assert_same_ids(device.compiled(tokenizer, 160), reference, TEXTS + mixtures("abc", 60))


@pytest.mark.parametrize("seed", device.seeds(60, quick=2))
def test_runs_whose_merges_come_in_any_order(seed):
    chance = random.Random(seed)
    merges = [
        (letter * cut, letter * (size - cut))
        for letter in "ab"
        for size in range(2, chance.randint(4, 9))
        for cut in range(1, size)
    ]
    merges += chance.sample([("c", "a"), ("a", "c"), ("a", "b"), ("aa", "b"), ("c", "bbb")], 2)
    chance.shuffle(merges)
    tokenizer, reference = pairs.made_up(merges)
    device.assert_same_ids(device.compiled(tokenizer, 160), reference, TEXTS)


@pytest.mark.parametrize(
    "merges", device.variants(["c ab", "ab c", "a b"], ["ab a", "a b"], ["ab ab", "c ab", "a b"])
)
def test_repeats_that_compete_for_a_token(merges):
    tokenizer, reference = pairs.made_up([tuple(merge.split()) for merge in merges])
    texts = mixtures(["ab", "ab", "abc", "abc", "a", "c"], 60, 12)
    device.assert_same_ids(device.compiled(tokenizer, 40), reference, texts)


def test_repeats_that_do_not_compete_merge_at_once():
    # The last two merges keep the texts from being cut between the repeats.
    tokenizer, reference = pairs.made_up([("c", "ab"), ("a", "b"), ("b", "a"), ("b", "c")])
    texts = ["ab" * 60, "cab" * 40, "abcab" * 24]
    ids, rounds = encode_with_rounds(device.compiled(tokenizer, 120), texts)
    assert ids == pairs.reference_ids(reference, texts)
    assert rounds <= 4


@pytest.mark.parametrize("seed", device.seeds(60, quick=2))
def test_tied_ranks(seed):
    """With many empty rows, the others share one window, where none may wait for its neighbour."""
    chance = random.Random(seed)
    tokens = list(dict.fromkeys([*"abc", *map("".join, random_merges(seed))]))
    ranks = {token: chance.randrange(6) for token in tokens}
    spec = Spec(Model.from_ranks({token: id for id, token in enumerate(tokens)}, ranks))
    texts = TEXTS[::3] + [""] * 150
    ids = device.encode(device.compiled(BytePairTokenizer(spec), 160), texts)
    pairs.assert_rows_equal(texts, ids, list(map(PlainEncoder(spec).encode, texts)))


@pytest.mark.parametrize(
    ("extra", "model"),
    device.variants(
        ([], {}),
        ([], {"unk_token": "<unk>"}),
        ([], {"unk_token": "<unk>", "fuse_unk": True}),
        (["x丮", *FALLBACK_TOKENS], {"byte_fallback": True, "ignore_merges": True}),
    ),
)
def test_characters_outside_the_vocabulary(extra, model):
    merges = [("a", "é"), ("a", "a"), ("中", "aé")]
    tokenizer, reference = pairs.made_up(
        merges, ["<unk>", *"aé中 ", *extra], model=model, pre_tokenizer=None, decoder=None
    )
    texts = mixtures("aaé中 xè丮😀", 500) + ["x丮"]
    device.assert_same_ids(device.compiled(tokenizer, 48), reference, texts)


@pytest.mark.parametrize("model", device.variants({"unk_token": "?", "fuse_unk": True}, {}))
def test_bytes_outside_the_vocabulary(model):
    tokenizer, reference = pairs.made_up([("!", "!"), ("a", "a")], "!a?Ã", model=model)
    device.assert_same_ids(device.compiled(tokenizer, 24), reference, mixtures("!a\x04bé", 500))


@pytest.mark.parametrize("ignore_merges", device.variants(True, False))
def test_a_piece_is_found_only_if_every_symbol_is_the_tokens(ignore_merges):
    # More characters than there are codes, and tokens on both sides of the longest key.
    letters = ["a", "b", *map(chr, range(0x100, 0x240))]
    merges = [("a" * size, "a") for size in range(1, 20)] + [("b", it) for it in letters]
    unreachable = ["abab", "a" * 15 + "b", "ab" * 9, *(it + "b" for it in letters[2:])]
    tokenizer, reference = pairs.made_up(
        merges,
        letters + unreachable,
        model={"ignore_merges": ignore_merges},
        pre_tokenizer={"type": "WhitespaceSplit"},
    )
    tokens = unreachable + list(map("".join, merges))
    texts = [f"{it} {it}{more} {more}{it}" for it in tokens for more in ("a", "b", "?", "ȿ")]
    device.assert_same_ids(device.compiled(tokenizer, 72), reference, texts)


def test_tokens_whose_keys_no_seed_tells_apart():
    # Two of these differ only in the top bit of both words, since their codes are 128 apart.
    letters = list(pairs.BYTES)
    merges = [("a", "b"), ("ab", "c"), *(("abc", it) for it in letters)]
    merges += [("abc" + it, "abc" + it) for it in letters]
    tokenizer, reference = pairs.made_up(merges, pre_tokenizer=pairs.NO_SPLIT)
    texts = [f"abc{chr(a)}abc{chr(b)}" for a in range(128) for b in (a, a ^ 1)]
    device.assert_same_ids(device.compiled(tokenizer, 8), reference, texts)


IDS = st.integers(0, 5) | st.integers(0, 2**22)


@settings(max_examples=10 if device.COMPILES else 50)
@given(st.lists(st.tuples(IDS, IDS), unique=True, min_size=1), st.integers(0, 20))
def test_the_pair_index_finds_just_its_pairs(asked, count):
    left, right = np.array(asked, np.int32).T
    index = tree.map_structure(ops.convert_to_tensor, PairIndex.of(left[:count], right[:count]))
    (found,) = index.find(ops.convert_to_tensor(left), ops.convert_to_tensor(right))
    expected = [number if number < count else -1 for number in range(len(asked))]
    assert ops.convert_to_numpy(found).tolist() == expected


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("copies", [1, 4])  # From eight rows on, they are merged in windows.
def test_a_piece_that_takes_too_many_rounds_cuts_its_row(side, copies):
    # Each `a b` sets off a better merge that takes the next `a`, so they go one at a time.
    tokenizer, reference = pairs.made_up([("ab", "a"), ("a", "b"), ("b", "a"), ("b", "b")])
    texts = ["x y" + "\n" + "ab" * 4 * MAX_ROUNDS + "\n" + "z w", "ab" * (MAX_ROUNDS // 2)]
    layer = device.compiled(tokenizer, len(texts[0]), truncation_side=side)
    result = device.outputs(layer, texts * copies)
    kept = ["x y\n" if side == "right" else "\nz w", texts[1]]
    assert device.unpadded(result) == pairs.reference_ids(reference, kept) * copies
    assert result["truncated"].tolist() == [True, False] * copies


def test_a_piece_that_is_left_with_a_pair_is_flagged_whatever_the_cause(monkeypatch):
    monkeypatch.setattr(merge, "_best_within_reach", lambda ranks, *_: ranks < 0)
    tokenizer, _ = pairs.made_up([("a", "b"), ("b", "a")])
    result = device.outputs(device.compiled(tokenizer, 8), ["x\nabab", "x\nba"])
    assert result["truncated"].tolist() == [True, False]
