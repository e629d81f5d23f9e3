"""Long documents and long pieces in the kernel. These tests also run under the sanitizers."""

import random
from collections import Counter

import pytest
import tokenizers

from keras_bpe import Tokenizer
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.engines.native import parts
from keras_bpe.spec import tables
from keras_bpe.spec.characters import CharSet
from keras_bpe.spec.seams import Seams, seams_of
from keras_bpe.training import start
from keras_bpe.training.counting import PieceCounter
from tests.engines.native.test_kernel import assert_native_ids, native_ids
from tests.formats.pipelines import ADDED_TEXTS, pipelines
from tests.formats.samples import SENTENCES, write
from tests.support import corpora, engines, pairs, real_tokenizers
from tests.support.random_text import TRICKY, hard_texts, mixtures
from tests.support.variants import mostly_slow

AROUND_SEAMS = [*'aA中я .,)"\n、。，', "a ", " a", "  "] * 3


@pytest.fixture
def at_every_seam(monkeypatch):
    monkeypatch.setattr(parts, "PART_LENGTH", 1)


@pytest.mark.parametrize("name", mostly_slow(real_tokenizers.NAMES, ["modernbert", "llama2"]))
def test_real_tokenizers_at_every_seam(name, at_every_seam):
    ours = Tokenizer.from_config(real_tokenizers.core(name).get_config())
    assert " " in seams_of(setup_of(ours).spec).separators
    texts = hard_texts([*ours.special_tokens[:3], *AROUND_SEAMS], 2000)
    assert_native_ids(ours, real_tokenizers.shared_reference(name), texts)
    assert native_ids(ours, list(map(str.encode, texts))) == native_ids(ours, texts)


@pytest.mark.parametrize("name", pipelines())
def test_every_setting_at_every_seam(name, at_every_seam, tmp_path):
    path = write(tmp_path / "tokenizer.json", pipelines()[name])
    reference = tokenizers.Tokenizer.from_file(str(path))
    texts = mixtures([*AROUND_SEAMS, *ADDED_TEXTS, *SENTENCES[0].split(), *"$1-e\u0301"], 300)
    assert_native_ids(Tokenizer.from_pretrained(path, add_special_tokens=False), reference, texts)


@pytest.mark.parametrize("seed", mostly_slow(range(300), range(12)))
def test_added_tokens_around_seams(seed, at_every_seam):
    chance = random.Random(seed)
    contents = chance.sample(["a b", "a", " b", ".", "b,", "<a>", ", ", "<b"], 2)
    flagged = [
        pairs.added(content, *(flag for flag in pairs.FLAGS if chance.random() < 0.35))
        for content in contents
    ]
    prepend = {"type": "Prepend", "prepend": "c"} if seed % 2 else None
    merges = [(left, right) for left in "abcĠ.," for right in "abcĠ.,"]
    layer, reference = pairs.made_up(merges, added_tokens=flagged, normalizer=prepend)
    assert_native_ids(layer, reference, mixtures([*contents, *"abc  .,"], 300))


def test_a_document_is_really_divided(monkeypatch):
    inside_a_token = Seams(CharSet.of("a"), {"b": "b"})
    monkeypatch.setattr(tables, "seams_of", lambda spec: inside_a_token)
    layer, _ = pairs.made_up([("a", "b")])
    short, long = native_ids(layer, ["ab" * 100, "ab" * parts.PART_LENGTH])
    assert set(short) == {256} and set(long) == {256, ord("a"), ord("b")}


def test_one_document_on_several_threads():
    text = "".join(text for name in corpora.NAMES for text in corpora.documents(name)[:40])
    ours, reference = real_tokenizers.core("gpt2"), real_tokenizers.shared_reference("gpt2")
    (expected,) = pairs.reference_ids(reference, [text])
    assert native_ids(ours, ["", text, "a"], threads=4) == [[], expected, [64]]
    assert ours.encode(text) == expected
    with pytest.raises(ValueError, match=f"Row 1 has a lone surrogate at index {len(text)}"):
        ours.encode_batch(["", text + "\ud800"])


@pytest.mark.parametrize("seed", mostly_slow(range(200), range(6)))
def test_long_words_with_random_merges(seed):
    chance, tokens, merges = random.Random(seed), [*"abc"], []
    while len(merges) < 40:
        pair = chance.choice(tokens), chance.choice(tokens)
        if "".join(pair) not in tokens and len("".join(pair)) < 200:
            merges.append(pair)
            tokens.append("".join(pair))
    texts = mixtures(tokens, 60, 200, seed) + [token * 400 for token in tokens]
    assert_native_ids(*pairs.made_up(merges), texts)


def test_a_word_in_which_each_further_symbol_changes_all_tokens():
    letters = [chr(0x4E00 + number) for number in range(3001)]
    merges = list(zip(letters, letters[1:], strict=False))[::-1]
    layer, reference = pairs.made_up(merges, letters, pre_tokenizer=None, decoder=None)
    assert_native_ids(layer, reference, ["".join(letters), "".join(letters[:-1])])


def test_pieces_are_counted_on_several_threads():
    texts = mixtures(TRICKY, 300, 50)
    split = tokenizers.pre_tokenizers.Split(tokenizers.Regex(*start.FAMILIES["gpt2"]), "isolated")
    expected = Counter(
        piece.encode() for text in texts for piece, _ in split.pre_tokenize_str(text)
    )
    with engines.only("native"):
        counts = PieceCounter(start.from_bytes("gpt2", []))(map(str.encode, texts * 100))
    assert counts == {piece: 100 * count for piece, count in expected.items()}
