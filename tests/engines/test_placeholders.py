import itertools
import random

import pytest

from keras_bpe import BytePairTokenizer
from tests.support import pairs
from tests.support.pairs import BYTES, added, assert_ids, assert_same_ids
from tests.support.random_text import TRICKY, mixtures
from tests.support.variants import mostly_slow


def with_specials(tokens, merges=()):
    vocabulary = dict.fromkeys([*BYTES, *("".join(pair) for pair in merges), *tokens])
    ids = {token: id for id, token in enumerate(vocabulary)}
    return BytePairTokenizer(ids, list(merges), unsplittable_tokens=tokens)


def test_pretokenize_shows_placeholders(engine):
    pieces = pairs.real("gpt2", engine).pretokenize(["Hi <|endoftext|>it's", ""])
    assert pieces.to_list() == [[b"Hi", b" ", "endoftextĴ0".encode(), b"it", b"'s"], []]


def test_no_two_tokens_collide_and_none_can_be_typed(engine):
    marks = itertools.product("|.*+?\\(-$", repeat=3)
    tokens = [f"<{''.join(mark)}s>" for mark in itertools.islice(marks, 300)]
    tokens += ["<s>", "</s>", "<s><s>", "s>", "!!", "[^a]", "(.*)", "\n\n", "६Ĵ"]
    layer = pairs.on(engine, with_specials(tokens))
    ids = [[layer.token_to_id(token)] for token in tokens]
    assert layer(tokens).to_list() == ids

    placeholders = layer.pretokenize(tokens).flat_values
    assert len(set(placeholders.numpy())) == len(tokens)
    typed = layer(placeholders[:-1])
    assert typed.flat_values.numpy().max() < 256
    assert list(layer.detokenize(typed).numpy()) == list(placeholders[:-1].numpy())

    _, reference = pairs.made_up(added_tokens=[added(token, "special") for token in tokens])
    assert_same_ids(
        layer, reference, mixtures(tokens[290:] + [*"<s>/!\n a"], 2000), engines=[engine]
    )


def test_a_token_does_not_span_rows():
    assert_ids(with_specials(["<s>"]), ["<", "s>"], [[60], [115, 62]])


def test_plain_text_never_merges_into_a_special_token():
    layer = with_specials(["ab"], [("a", "b"), ("ab", "c")])
    assert_ids(layer, ["ab", "abc"], [[97, 98], [97, 98, 99]], "none")
    assert_ids(layer, ["ab"], [[256]])


def test_plain_text_is_never_looked_up_as_a_special_token():
    layer, _ = pairs.made_up(
        symbols=[*BYTES, "stop"],
        added_tokens=[added("stop", "special")],
        model={"ignore_merges": True},
    )
    assert_ids(layer, ["stop"], [list(b"stop")], "none")


@pytest.mark.parametrize("seed", mostly_slow(range(40), quick=range(2)))
def test_overlapping_tokens_with_random_flags(seed):
    chance = random.Random(seed)
    contents = ["<a>", "<a>b", "aa", "aaa", "a<", "b b", " <", "a>"]
    tokens = [
        added(content, *(flag for flag in pairs.FLAGS if chance.random() < 0.35))
        for content in contents
    ]
    layer, reference = pairs.made_up(added_tokens=tokens)
    texts = mixtures(contents + [*"ab  \n\xa0_²-"], 3000) + mixtures(contents * 4 + TRICKY, 1000)
    for allowed_special in ("all", "none"):
        assert_same_ids(layer, reference, [*texts, "a" * 1001], allowed_special)


def test_single_word_beside_every_character():
    layer, reference = pairs.made_up(added_tokens=[added("<s>", "single_word")])
    points = [*range(0x3400), *range(0xFE00, 0x20000)]
    assert_same_ids(layer, reference, [f"{chr(point)}<s>" for point in points])


def test_an_added_token_that_spells_a_byte_does_not_corrupt_other_text():
    layer, reference = pairs.made_up(added_tokens=[added("é")])
    assert_same_ids(layer, reference, ["銀行", "é"])
    pairs.assert_texts(layer, pairs.reference_ids(reference, ["銀行"]), ["銀行"])
