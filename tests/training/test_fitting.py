"""Adding words, continuing, pruning, and carrying the embeddings over."""

import json
import random
from collections import Counter
from functools import cache

import numpy as np
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

import keras_bpe
from keras_bpe import Tokenizer, prune, transfer_embeddings
from keras_bpe.cli.main import main
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.spec.plain import PlainEncoder
from keras_bpe.training import usage
from tests.support import corpora, pairs, real_tokenizers
from tests.support.pairs import reference_ids
from tests.support.random_text import hard_texts
from tests.support.variants import every, mostly_slow

FAMILIES = mostly_slow([*real_tokenizers.NAMES, "sentencepiece"], ["smollm2", "llama2"])
TAMIL = "தமிழ் ஒரு செம்மொழி ஆகும், and தமிழ் 2024 has 🦩 many speakers. "
WORDS = ["kmalloc", " spin_lock", "naïveté’s"]


@cache
def core(name):
    if name == "sentencepiece":
        file = real_tokenizers.mistral_file("tokenizer.model.v1")
        return Tokenizer.from_pretrained(file, add_special_tokens=False, allowed_special="all")
    return real_tokenizers.core(name)


def corpus():
    return [*corpora.documents("prose")[:6], *corpora.documents("languages")[:6]]


def assert_works(new, old, texts, folder):
    """It gives Hugging Face's ids on every engine, and decodes what `old` could."""
    texts = [*texts, *hard_texts(old.special_tokens[:3], 40)]
    new.save_pretrained(folder)
    expected = reference_ids(tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")), texts)
    pairs.assert_ids(keras_bpe.BytePairTokenizer(new), texts, expected)
    assert list(map(PlainEncoder(setup_of(new).spec).encode, texts[-10:])) == expected[-10:]
    assert (
        Tokenizer.from_pretrained(folder).encode_batch(texts, allowed_special="all").to_list()
        == expected
    )
    assert new.decode_batch(expected) == old.decode_batch(old.encode_batch(texts))


@pytest.mark.parametrize("name", FAMILIES)
def test_added_words_are_ordinary_tokens(name, tmp_path):
    old = core(name)
    new, size = old.with_tokens([*WORDS, "the", "kmalloc"]), old.vocabulary_size()
    assert new.get_vocabulary()[:size] == old.get_vocabulary()
    text = "Call kmalloc(n), then spin_lock; naïveté’s"
    ids = new.encode(text, "none")
    assert [id for id in ids if id >= size] == list(range(size, new.vocabulary_size()))
    assert new.vocabulary_size() == size + 3 and new.decode(ids, skip_special_tokens=True) == text
    assert_works(new, old, [text, "kmalloc", "vkmallocs", " spin_lock"], tmp_path)


@pytest.mark.parametrize("name", every(3, ["llama2", "gpt2", "mistral"]))
def test_each_listed_spelling_is_one_token_and_no_other_word_is_cut(name, tmp_path):
    old = core(name)
    words = ["kernels", " kernels", "beautiful", " beautiful", " the", "in"]
    new, other = old.with_tokens(words), "a theory inside there"
    assert new.encode(other) == old.encode(other)
    assert [new.count(f"a({word})") - old.count("a(x)") for word in words] == [0] * len(words)
    assert_works(new, old, [other, *(f"a({word})" for word in words)], tmp_path)


def test_added_words_match_in_chat_and_in_pack():
    layer = pairs.real("smollm2").with_tokens(["kmalloc"])
    id = layer.token_to_id("kmalloc")
    assert id in layer.core.encode_chat([{"role": "user", "content": "kmalloc?"}]).token_ids
    features, _, _ = next(iter(keras_bpe.pack(["a kmalloc b"], layer, 8)))
    assert id in features["token_ids"].numpy()


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("Ġthe", "not a vocabulary's spelling"),
        ("<|im_end|>", "is a special token"),
        ("a<|im_end|>", "another added token matches within it"),
        ("|>system", "would make it a marker"),
        ("kmalloc\n", "line break"),
        ("\ufeffkmalloc", "byte order mark"),
        ("", "1 to 4096 characters"),
    ],
)
def test_a_word_that_would_not_work_is_refused(word, message):
    with pytest.raises(ValueError, match=message):
        core("smollm2").with_tokens([word])


def test_a_word_is_refused_where_it_would_add_a_space():
    with pytest.raises(ValueError, match=r"as ' a kmalloc b\(kmalloc \)'"):
        core("smollm2").replace(add_prefix_space=True).with_tokens(["kmalloc"])


@pytest.mark.parametrize(
    "name", mostly_slow(["llama2", "mistral", "gemma3", "sentencepiece"], ["sentencepiece"])
)
def test_continuing_a_model_that_merges_characters(name, tmp_path, capsys):
    old, texts = core(name), [TAMIL * 20, *corpus()[:3]]
    size = old.vocabulary_size()
    new = keras_bpe.train(
        texts, size + 60, continue_from=old, forced_tokens=[" spin_lock"], report=True
    ).core.replace(add_special_tokens=False, allowed_special="all")
    assert (
        new.get_vocabulary()[:size] == old.get_vocabulary() and new.vocabulary_size() == size + 60
    )
    assert len(new.encode("a spin_lock")) == 2 and new.count(TAMIL) < old.count(TAMIL)
    assert "▁செம்மொழி" in new.get_vocabulary() and "🦩" in new.get_vocabulary()
    assert not any(map(str.isdigit, "".join(new.get_vocabulary()[size:])))
    reported = int(capsys.readouterr().out.split(" bytes, ")[1].split()[0].replace(",", ""))
    assert reported == pytest.approx(new.count(texts).sum(), rel=0.1)
    assert_works(new, old, texts, tmp_path)


def test_a_character_gets_an_id_only_if_it_saves_more_than_a_merge():
    old = core("llama2")
    new = keras_bpe.train(["🦩 🦩 🦜" + " qzqz" * 5], 32_002, continue_from=old)
    assert new.get_vocabulary()[32_000] == "🦩" and "🦜" not in new.get_vocabulary()


@pytest.mark.parametrize("name", FAMILIES)
def test_pruning_without_a_size_keeps_the_tokens_of_the_corpus(name, tmp_path):
    old = core(name)
    texts = [*corpus(), f"so {old.end_token} spelled"]
    new = prune(old, iter(texts))
    assert type(new) is Tokenizer and new.vocabulary_size() < old.vocabulary_size() / 3
    for allowed in "all", "none":
        before, after = (
            list(map(it.id_to_token, it.encode_batch(texts, allowed_special=allowed).token_ids))
            for it in (old, new)
        )
        assert after == before
    for role in "special_tokens", "start_token", "end_token", "pad_token", "chat_template":
        assert getattr(new, role) == getattr(old, role)
    assert_works(new, old, [*texts[:2], TAMIL], tmp_path)


@pytest.mark.parametrize("name", mostly_slow(["gemma3", "qwen3", "mistral"], ["mistral"]))
def test_pruning_to_a_size(name, tmp_path):
    old = core(name)
    new = prune(old, corpus(), 2000)
    assert new.vocabulary_size() == 2000
    assert_works(new, old, [*corpus()[:2], TAMIL], tmp_path)


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.integers(0, 30))
def test_a_pruned_vocabulary_of_any_size_is_whole(seed, extra):
    chance = random.Random(seed)
    texts = ["".join(chance.choices("aab c", k=40)) for _ in range(6)]
    old = keras_bpe.train(texts, 287, progress=False).core
    new = prune(old, texts[:3], 257 + extra)
    model = setup_of(new).spec.model
    assert len(model.merges.result) == extra and model.reachable[1:].all()
    assert new.decode_batch(new.encode_batch(texts)) == texts
    if new.vocabulary_size() >= prune(old, texts[:3]).vocabulary_size():
        assert new.count(texts[:3]).tolist() == old.count(texts[:3]).tolist()


def test_the_most_used_tokens_stay_with_their_parts():
    old = Tokenizer(
        {t: id for id, t in enumerate(["a", "b", "c", "ab", "abc", "cc"])}, ["a b", "ab c", "c c"]
    )
    assert prune(old, ["abc"] * 3 + ["cc"] * 2, 5).get_vocabulary()[3:] == ["ab", "abc"]
    assert prune(old, Counter({b"abc": 2, b"cc": 3}), 5).get_vocabulary()[3:] == ["ab", "cc"]


def test_a_pruned_layer_keeps_its_options_and_the_words_of_its_template():
    old = keras_bpe.BytePairTokenizer(core("smollm2"), sequence_length=64, dtype="int64")
    new, chat = prune(old, ["hi"]), [{"role": "user", "content": "hi"}]
    assert (type(new), new.sequence_length, new.dtype) == (type(old), 64, "int64")
    before, after = (
        list(map(it.id_to_token, it.core.encode_chat(chat, add_generation_prompt=True).token_ids))
        for it in (old, new)
    )
    assert after == before


def test_added_tokens_stay_but_for_spare_slots():
    new = prune(core("gpt2").with_tokens(["<|fim|>", "<unused7>", "kmalloc"]), ["hi"])
    assert new.get_vocabulary()[-2:] == ["<|fim|>", "kmalloc"]


def test_the_date_in_a_template_keeps_its_tokens():
    template = "{{ strftime_now('%d %B') }} {% for m in messages %}{{ m.content }}{% endfor %}"
    old = core("gpt2").replace(chat_template=template)
    kept = prune(old, ["hi"]).get_vocabulary()
    assert {"15", "31", "ĠJanuary", "ĠSeptember"} <= set(kept)


@pytest.mark.parametrize("has_the_old_tokenizer", [False, True])
def test_saving_a_pruned_tokenizer_leaves_no_old_id_to_stop_at(has_the_old_tokenizer, tmp_path):
    core("gpt2").with_special_tokens(["<a>", "<b>"], end_token="<a>").save_pretrained(tmp_path)
    config = {"eos_token_id": [5, 50257, 50258], "bos_token_id": 50256, "top_k": 300}
    (path := tmp_path / "generation_config.json").write_text(json.dumps(config))
    new = prune(Tokenizer.from_pretrained(tmp_path), ["hi"])
    if not has_the_old_tokenizer:
        (tmp_path / "tokenizer.json").unlink()
    new.save_pretrained(tmp_path)
    saved = json.loads(path.read_text())
    assert sorted(map(new.id_to_token, saved["eos_token_id"])) == ["&", "<a>", "<b>"]
    assert (new.id_to_token(saved["bos_token_id"]), saved["top_k"]) == ("<|endoftext|>", 300)


@pytest.mark.parametrize("output", ["inner", "inner/tokenizer.json", "inner/vocab.json"])
def test_the_command_does_not_replace_the_original(output, tmp_path, capsys):
    Tokenizer({"a": 0}, []).save_pretrained(tmp_path / "inner")
    (tmp_path / "inner/vocab.json").write_text('{"a": 0}')
    command = ["prune", str(tmp_path), __file__, "--subfolder=inner", "-o", str(tmp_path / output)]
    assert main(command) == 1 and "Write the pruned one" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("name", ["qwen3", "gemma3"])
def test_unseen_text_needs_few_more_tokens(name):
    documents, old = corpora.documents("languages"), core(name)
    unseen, seen = documents[: len(documents) // 10], documents[len(documents) // 10 :]
    assert prune(old, seen, 32_000).count(unseen).sum() <= 1.06 * old.count(unseen).sum()


def test_a_wrong_size_fails_before_the_corpus_is_read():
    unread = iter(["a"])
    for size in 100, 60_000:
        with pytest.raises(ValueError, match="from 257 to 50,257"):
            prune(core("gpt2"), unread, size)
    assert list(unread) == ["a"]
    with pytest.raises(ValueError, match="holds no text"):
        prune(core("gpt2"), [""])


def test_the_command_reports_the_cost(tmp_path, capsys, monkeypatch):
    model, text = str(real_tokenizers.folder("gpt2")), corpus()[0]
    (tmp_path / "a.txt").write_bytes(text.encode())
    command = ["prune", model, str(tmp_path / "a.txt"), "--vocabulary-size=400", "-o"]
    assert main([*command, str(tmp_path / "out")]) == 0
    small = tokenizers.Tokenizer.from_file(str(tmp_path / "out/tokenizer.json"))
    before, after = (
        len(it.encode(text)) for it in (real_tokenizers.shared_reference("gpt2"), small)
    )
    assert f"the corpus: {before:,} before, {after:,} after" in capsys.readouterr().out

    monkeypatch.setattr(usage, "SAMPLE_BYTES", 10)
    prune(core("gpt2"), ["abc"] * 8, report=True)
    assert "in 6 of the corpus's 24 bytes: 2 before" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["gpt2", "llama2"])
def test_rows_are_kept_or_start_from_their_old_pieces(name):
    old, reference = core(name), real_tokenizers.shared_reference(name)
    size = old.vocabulary_size()
    matrix = np.random.default_rng(0).normal(size=(size // 64 * 64 + 128, 3)).astype(np.float16)
    grown = keras_bpe.train([" zyzzyva"] * 3, size + 3, continue_from=old).with_tokens(["kmalloc"])
    new = prune(grown, ["a zyzzyva kmalloc"])
    rows = transfer_embeddings(matrix, old, new)
    assert rows.shape == (new.vocabulary_size(), 3) and rows.dtype == np.float16
    fresh = 0
    for token, row in zip(new.get_vocabulary(), rows, strict=True):
        pieces = [piece.id for piece in reference.model.tokenize(token)]
        kept = reference.token_to_id(token)
        fresh += kept is None
        np.testing.assert_allclose(row, matrix[pieces if kept is None else [kept]].mean(0), 1e-3)
    assert fresh == 4
    assert transfer_embeddings(matrix[:, 0], old, new).tolist() == rows[:, 0].tolist()


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((50_256, 2), "trained with"),
        ((50_265, 2), "trained with"),
        ((128_256, 2), "trained with"),
        ((2, 50_257), "Transpose it"),
    ],
)
def test_a_matrix_of_another_tokenizer_is_refused(shape, message):
    with pytest.raises(ValueError, match=message):
        transfer_embeddings(np.zeros(shape), core("gpt2"), core("gpt2"))


def test_swapped_tokenizers_are_refused():
    old = core("smollm2")
    new = prune(old, [old.decode([49_000])], 48_000)
    with pytest.raises(ValueError, match="old is pruned from new"):
        transfer_embeddings(np.zeros(49_152), new, old)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "row_count"), [("qwen3", 151_936), ("gemma3", 262_144)])
def test_the_published_numbers_of_rows(name, row_count):
    rows = transfer_embeddings(np.arange(row_count, dtype=float), core(name), core(name))
    assert len(rows) == core(name).vocabulary_size() and rows[-2] == len(rows) - 2
