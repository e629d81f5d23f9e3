"""The kernel's short cuts for wide characters and for markup. The sanitizers run these too."""

import random
from itertools import product

import numpy as np
import pytest

from keras_bpe.core.vocabulary import setup_of
from keras_bpe.engines.native.engine import NativeEngine
from keras_bpe.engines.native.parts import pretokenizer_of
from keras_bpe.engines.native.plan import exact_plan
from keras_bpe.spec.neighbours import neighbours_of
from keras_bpe.spec.plain import PlainEncoder
from tests.engines.native.test_kernel import BROKEN, assert_native_ids, native_ids
from tests.support import pairs, real_tokenizers, wide_models
from tests.support.random_text import mixtures


def parts_of(tokenizer, texts):
    """What the kernel looks up in its cache."""
    tables = setup_of(tokenizer).engines.tables
    cutter = pretokenizer_of(tables, exact_plan(tables.spec), neighbours_of(tables))
    rows = NativeEngine(tables).encoder.encode_by_piece(
        cutter, tuple(texts), tables.allowed_mask(None)
    )
    return [[part.decode() for part, _, _ in row] for row in rows]


@pytest.mark.parametrize("kind", wide_models.KINDS)
def test_text_is_cut_between_characters_only_where_that_changes_nothing(kind):
    cuts = 0
    for seed in range(20):
        layer, reference, texts = wide_models.made_up(kind, seed)
        assert_native_ids(layer, reference, texts)
        cuts += sum(len(row[1:]) for row in parts_of(layer, texts))
    assert bool(cuts) == (kind != "a byte is dropped")


def test_a_part_never_passes_for_a_token_that_only_a_whole_piece_is():
    vocabulary = [*"中丸のд", "中丸"]
    layer, reference = pairs.made_up(
        symbols=vocabulary, model={"ignore_merges": True}, pre_tokenizer=None, decoder=None
    )
    assert_native_ids(layer, reference, ["中丸", "中丸の", "の中丸", "дの中丸のд"])
    assert parts_of(layer, ["дの中丸のд"]) == [["д", "の中丸の", "д"]]


def test_a_clause_is_cut_into_words_and_a_russian_word_only_for_a_model_without_any():
    (words,) = parts_of(real_tokenizers.core("qwen3"), ["安装软件目录 съёмка"])
    assert words == ["安装", "软件", "目录", " съёмка"]
    assert parts_of(real_tokenizers.core("gpt2"), [" дым"]) == [[" д", "ы", "м"]]


def test_each_way_of_being_invalid_is_seen_in_a_text_that_has_no_other():
    tables = setup_of(real_tokenizers.core("gpt2")).engines.tables
    engine, later = NativeEngine(tables), [b"", b"\x80", b"\x9f", b"\xa1", b"\xbf"]
    plain, allowed = PlainEncoder(tables.spec), tables.allowed_mask(None)
    for first, *rest in product(range(0x80, 0x100), later, later[::3], later[::3]):
        text = b"".join([b"a" * (first % 17), bytes([first]), *rest, b"a!"])
        (pieces,) = engine.pieces([text], allowed)
        expected = [piece.encode(errors="surrogateescape") for piece in plain.pieces(text)]
        assert [piece for piece, _, _ in pieces] == expected


def test_a_character_does_not_reach_into_the_next_text():
    ours, data = real_tokenizers.core("gpt2"), "aя中😀a".encode()
    texts = [part for at in range(len(data)) for part in (data[:at], data[at:])]
    plain = PlainEncoder(setup_of(ours).spec)
    for start in range(0, len(texts), 2):
        pair = texts[start : start + 2]
        assert native_ids(ours, pair) == list(map(plain.encode, pair))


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
