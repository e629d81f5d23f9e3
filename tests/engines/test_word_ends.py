"""Tokenizers that mark a token's place in its word, and those that split or strip in other ways."""

import json
import re
import shutil
from functools import cache

import keras
import pytest
import sentencepiece
import tensorflow as tf

import keras_bpe
from keras_bpe import BytePairTokenizer, StreamingDecoder
from tests.formats import samples
from tests.formats.pipelines import pipelines
from tests.formats.test_gguf import cases_in_nfc
from tests.support import corpora, other_references, pairs, real_tokenizers
from tests.support.random_text import TRICKY, hard_texts, mixtures
from tests.support.variants import mostly_in_integration, mostly_slow

PARTS = [*TRICKY, *"".join(samples.SENTENCES).split(" "), "weather" * 30]


def assert_decodes(layer, rows, expected):
    """Whole on each engine, and in two parts through both kinds of stream."""
    pairs.assert_texts(layer, rows, expected, errors="replace")
    decoder = StreamingDecoder(layer)
    stream = decoder.stream()
    assert [
        stream.push(row[:2]) + stream.push(row[2:]) + stream.finish() for row in rows
    ] == expected
    start, state = decoder.step(tf.ragged.constant([row[:2] for row in rows], tf.int32))
    rest, _ = decoder.step(
        tf.ragged.constant([row[2:] for row in rows], tf.int32), state, final=True
    )
    assert [text.decode() for text in (start + rest).numpy()] == expected


@pytest.mark.parametrize(
    "name",
    mostly_in_integration(
        ["suffix", "prefix", "prefix and suffix", "suffix on bytes", "removal after bytes"],
        quick=["suffix"],
    ),
)
def test_ids_and_text(name):
    layer, reference = pairs.from_json(pipelines()[name])
    texts = mixtures(PARTS, 1000)
    pairs.assert_same_ids(layer, reference, texts)
    rows = list(filter(None, pairs.reference_ids(reference, texts)))
    rows += [row[:-1] for row in rows if len(row) > 1]
    assert_decodes(layer, rows, reference.decode_batch(rows, skip_special_tokens=False))


def test_a_split_after_byte_level_sees_the_letters_of_bytes():
    content = real_tokenizers.reference("gpt2").to_str()
    digits = {"type": "Digits", "individual_digits": True}
    members = {"type": "Sequence", "pretokenizers": [pairs.BYTE_LEVEL, digits]}
    layer, _ = pairs.from_json(json.loads(content) | {"pre_tokenizer": members})
    assert layer.core.encode("río 42 ü") == [81, 8836, 78, 220, 19, 17, 6184, 120]


def test_sentencepiece_drops_all_leading_spaces_with_remove_extra_whitespaces(tmp_path):
    data = samples.sentencepiece_model()
    layer = BytePairTokenizer.from_pretrained(samples.write(tmp_path / "model", data))
    reference = sentencepiece.SentencePieceProcessor(model_proto=data)
    ids = [str(reference.piece_to_id(piece)) + " " for piece in ("▁", "▁", "▁the", "e")]
    rows = [list(map(int, row.split())) for row in mixtures(ids, 200, 6)]
    assert_decodes(layer, rows, reference.decode(rows))


@cache
def clip():
    folder = real_tokenizers.clip_folder()
    return BytePairTokenizer.from_pretrained(folder), other_references.auto_tokenizer(folder)


def clip_texts(count):
    documents = [text for name in corpora.NAMES for text in corpora.documents(name)[: count // 100]]
    return (
        hard_texts(["<|startoftext|>", "<|endoftext|>", "<|ENDOFTEXT|>", "</w>"], count) + documents
    )


@pytest.mark.integration
def test_clip_gives_the_ids_spans_and_text_of_transformers(everything):
    (layer, reference), texts = clip(), clip_texts(20_000 if everything else 1000)
    expected = reference(texts).input_ids
    pairs.assert_ids(layer.with_special_tokens(add_special_tokens=True), texts, expected)
    # transformers also strips these control characters off the ends, where we keep them.
    bare = [
        row[1:-1]
        for row, text in zip(expected, texts, strict=True)
        if not re.search("[\x1c-\x1f]", text)
    ]
    assert_decodes(layer, expected + bare, reference.batch_decode(expected + bare))
    plain = mixtures(["A", " Photo", "  ", "é", "'s", "12", "!?"], 200)
    rows = layer.core.replace(add_special_tokens=False).encode_batch(plain, spans="characters")
    spans = reference(plain, add_special_tokens=False, return_offsets_mapping=True).offset_mapping
    assert list(map(list, map(zip, rows.to_list("starts"), rows.to_list("ends")))) == spans


@pytest.mark.integration
@pytest.mark.parametrize("model", ["flux/tokenizer_1", "stable_diffusion_3/tokenizer_2"])
def test_clips_folder_with_and_without_other_files(model, tmp_path):
    folder, texts = real_tokenizers.clip_folder(model), clip_texts(300)
    reference = other_references.auto_tokenizer(folder)
    expected = reference(texts).input_ids
    reference.save_pretrained(tmp_path / "theirs")
    keras_bpe.Tokenizer.from_pretrained(folder).save_pretrained(tmp_path / "ours")
    assert other_references.auto_tokenizer(tmp_path / "ours")(texts).input_ids == expected
    for source in (folder, tmp_path / "theirs", tmp_path / "ours"):
        ours = keras_bpe.Tokenizer.from_pretrained(source, add_special_tokens=True)
        pairs.assert_rows_equal(texts, ours.encode_batch(texts).to_list(), expected)
        assert ours.decode_batch(expected) == reference.batch_decode(expected)
        assert ours.pad_token_id == reference.pad_token_id
    for name in ("vocab.json", "merges.txt"):
        shutil.copy(folder / name, tmp_path)
    bare = keras_bpe.Tokenizer.from_pretrained(tmp_path, add_special_tokens=True)
    assert bare.encode("A Photo") == reference("A Photo").input_ids


@pytest.mark.integration
@pytest.mark.parametrize(
    "name", mostly_slow(["clip", "falcon", "deepseek-llm", "qwen35", "mistral"], quick=["clip"])
)
def test_saving_and_exporting(name, tmp_path):
    if name == "clip":
        source, texts = real_tokenizers.clip_folder(), clip_texts(50)
        expected = clip()[1](texts, add_special_tokens=False).input_ids
    elif name == "mistral":
        source, texts = real_tokenizers.mistral_file("tokenizer.model.v1"), mixtures(TRICKY, 50)
        expected = other_references.sentencepiece_processor(source.name).encode(texts)
    else:
        source, (texts, expected) = real_tokenizers.gguf_file(name), cases_in_nfc(name)
    layer = BytePairTokenizer.from_pretrained(source, add_special_tokens=False)
    keras.Sequential([keras.Input((), dtype="string"), layer]).save(tmp_path / "model.keras")
    again = keras.saving.load_model(tmp_path / "model.keras")
    keras_bpe.export(again, tmp_path / "served")
    assert again.layers[0].core.encode_batch(texts).to_list() == expected
    assert tf.saved_model.load(tmp_path / "served").serve(tf.constant(texts)).to_list() == expected
