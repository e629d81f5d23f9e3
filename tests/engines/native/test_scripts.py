"""The kernel's short cuts for wide characters and for markup. The sanitizers run these too."""

import random

import numpy as np
import pytest

from keras_bpe.core.vocabulary import setup_of
from keras_bpe.engines.native.premerging import premerged
from keras_bpe.spec.alphabet import BYTE_LETTERS
from keras_bpe.spec.plain import PlainEncoder
from tests.engines.native.test_kernel import BROKEN, assert_native_ids, native_ids
from tests.support import pairs, real_tokenizers
from tests.support.random_text import mixtures

# Several share their first or last bytes, and the space has the same low bits as A0.
CHARACTERS = [*" aéдж中丸丠の㸭😀"]
NO_SPLIT = pairs.BYTE_LEVEL | {"use_regex": False}


def letters(data):
    return [BYTE_LETTERS[byte] for byte in data]


def learned_merges(chance, count):
    """Of neighbours in a random text, so that many reach across its characters' edges."""
    tokens, merges = letters("".join(chance.choices(CHARACTERS, k=400)).encode()), []
    for _ in range(count):
        at = chance.randrange(len(tokens) - 1)
        merges.append(pair := tuple(tokens[at : at + 2]))
        tokens = "\0".join(["", *tokens, ""]).replace(
            "\0{}\0{}\0".format(*pair), "\0{}{}\0".format(*pair)
        )
        tokens = tokens.strip("\0").split("\0")
    return list(dict.fromkeys(merges))


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_character_starts_as_its_token_only_where_that_changes_nothing(is_shuffled):
    chance, used = random.Random(0), 0
    for seed in range(60):
        merges = learned_merges(chance, chance.choice([8, 25, 70]))
        if is_shuffled:
            chance.shuffle(merges)
        layer, reference = pairs.made_up(merges, pre_tokenizer=NO_SPLIT)
        texts = mixtures(CHARACTERS, 300, seed=seed) + mixtures(CHARACTERS, 5, 200, seed)
        assert_native_ids(layer, reference, texts)
        table = premerged(setup_of(layer).engines.tables)
        used += sum(table["length"][ord(character)] > 0 for character in CHARACTERS[:-1])
    assert used > 100


def test_a_neighbour_that_comes_first_keeps_its_byte():
    space, first, second, third = letters(" 中".encode())
    merges = [(space, first), (second, third), (first, second + third)]
    layer, reference = pairs.made_up(merges, pre_tokenizer=NO_SPLIT)
    assert premerged(setup_of(layer).engines.tables)["length"][ord("中")] == 3
    assert_native_ids(layer, reference, ["中", " 中", "中 中中"])


@pytest.mark.parametrize("name", ["qwen3", "llama2"])
def test_long_wide_text_with_marks_and_bad_bytes_anywhere(name):
    ours, chance = real_tokenizers.core(name), random.Random(0)
    plain = PlainEncoder(setup_of(ours).spec)  # No reference takes invalid UTF-8.
    rare = [*BROKEN, b"\xed\xa0\x80", b"\xe0\x80\x80", *map(str.encode, "\u0301\u3099\u212b😀")]
    common = [*map(str.encode, "か中 дe"), b" word"]
    weights = [1] * len(rare) + [60] * len(common)
    texts = [b"".join(chance.choices(rare + common, weights, k=length)) for length in range(150)]
    assert native_ids(ours, texts) == list(map(plain.encode, texts))
    valid = [text.decode(errors="ignore") for text in texts]
    assert_native_ids(ours, real_tokenizers.reference(name), valid)


@pytest.mark.parametrize("tokens", [["<"], ["<t>", "</think>"], ["</think>", "<|long_one|>"]])
def test_tokens_among_markup(tokens):
    layer, reference = pairs.made_up(added_tokens=[pairs.added(one, "special") for one in tokens])
    parts = [*tokens, "<td>", "</th>", "</think", "<", "text ", "x" * 59]
    assert_native_ids(layer, reference, mixtures(parts, 500, 40))


def test_many_ids_become_lists_and_text():
    ours, reference = real_tokenizers.core("gpt2"), real_tokenizers.reference("gpt2")
    for longest, count in (8, 9000), (900, 90):
        texts = mixtures([" word", "=" * 40, "中", "<|endoftext|>", "\n"], count, longest)
        rows = ours.encode_batch(texts)
        assert len(rows.token_ids) > 2**15
        assert rows.to_list() == pairs.reference_ids(reference, texts)
        for kind in np.int32, np.int64, np.uint16:
            assert ours.decode(rows.token_ids.astype(kind)) == "".join(texts)
        assert ours.decode(rows.token_ids[::-1]) == reference.decode(rows.token_ids[::-1], False)
