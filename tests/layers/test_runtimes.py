"""`model.export` to LiteRT and ONNX gives the right ids, or fails while exporting."""

import importlib.util

import keras
import pytest
import tensorflow as tf

from keras_bpe import ChatEncoder, DeviceTokenizer, Tokenizer
from tests.support import corpora, other_references, pairs, real_tokenizers, runtimes
from tests.support.processes import run_python
from tests.support.random_text import hard_texts, mixtures
from tests.support.variants import mostly_in_integration, mostly_slow

FORMATS = list(runtimes.FILE_NAMES)
MAX_BYTES = 512


def texts_for(name):
    cases = [case["text"] for case in real_tokenizers.hard_cases(name)]
    names = "prose", "code", "languages"
    sample = [text[:120] for name in names for text in corpora.documents(name)[:60]]
    others = hard_texts(["<|endoftext|>", "<s>", "A photo of"], 100)
    texts = ["Hello world, it's 2024!", *cases, *sample, *others]
    return [text for text in texts if len(text.encode()) < MAX_BYTES]


def assert_ids(path, texts, expected, **options):
    result = runtimes.run(path, texts, MAX_BYTES, **options)
    pairs.assert_rows_equal(texts, result["rows"], expected)
    assert not any(result["truncated"])


@pytest.mark.integration
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "name",
    mostly_slow(
        ["gpt2", "llama2", "roberta", "llama3", "gptoss", "deepseek_v3", "gemma3"],
        quick=["gpt2", "llama2"],
    ),
)
def test_real_tokenizers(name, format, tmp_path):
    layer = DeviceTokenizer(real_tokenizers.core(name), MAX_BYTES, 3 * MAX_BYTES)
    texts = texts_for(name)
    expected = pairs.reference_ids(real_tokenizers.reference(name), texts)
    assert_ids(runtimes.export(layer, format, tmp_path), texts, expected)


@pytest.mark.integration
@pytest.mark.parametrize("format", FORMATS)
def test_clip_in_rows_of_77(format, tmp_path):
    folder = real_tokenizers.clip_folder()
    tokenizer = Tokenizer.from_pretrained(folder, add_special_tokens=True)
    layer = DeviceTokenizer(tokenizer, 2 * MAX_BYTES, 77, app_normalizes=True)
    path = runtimes.export(layer, format, tmp_path)
    texts = [*texts_for("gpt2"), "İȺ ΟΔΟΣ " * 20]
    reference = other_references.auto_tokenizer(folder)
    result = runtimes.run(path, texts, 2 * MAX_BYTES, normalize=True)
    expected = reference(texts, truncation=True, max_length=77).input_ids
    pairs.assert_rows_equal(texts, result["rows"], expected)
    assert result["truncated"] == [len(row) > 77 for row in reference(texts).input_ids]


@pytest.mark.slow
@pytest.mark.parametrize("format", FORMATS)
def test_the_branches_that_real_tokenizers_seldom_take(format, tmp_path):
    tokenizer, reference = pairs.made_up(
        [("a", "a")],
        ["?", *"a é", "é" * 17],
        [pairs.added("<s>", "single_word", "lstrip", "rstrip")],
        {"unk_token": "?", "fuse_unk": True, "ignore_merges": True},
        pre_tokenizer={"type": "WhitespaceSplit"},
    )
    texts = mixtures(["a", "é", "é" * 17, "x", " ", " ", "<s>"], 200, 8)
    path = runtimes.export(DeviceTokenizer(tokenizer, MAX_BYTES, MAX_BYTES), format, tmp_path)
    assert_ids(path, texts, pairs.reference_ids(reference, texts))


@pytest.mark.slow
@pytest.mark.parametrize("opset", [12, 18])
def test_the_oldest_and_the_newest_opset(opset, tmp_path):
    layer = DeviceTokenizer(real_tokenizers.core("gpt2"), MAX_BYTES, MAX_BYTES)
    texts = texts_for("gpt2")
    expected = pairs.reference_ids(real_tokenizers.reference("gpt2"), texts)
    assert_ids(runtimes.export(layer, "onnx", tmp_path, opset_version=opset), texts, expected)


@pytest.mark.integration
@pytest.mark.parametrize("format", FORMATS)
def test_left_padding_overlong_rows_and_invalid_bytes(format, tmp_path):
    sides = {"truncation_side": "left", "padding_side": "left"}
    layer = DeviceTokenizer(real_tokenizers.core("gpt2"), MAX_BYTES, 8, **sides)
    reference, texts = real_tokenizers.reference("gpt2"), texts_for("gpt2")
    whole = pairs.reference_ids(reference, [*texts, " é" * 9])
    whole.append(list(map(reference.token_to_id, "aÿb")))
    texts += " é" * MAX_BYTES, b"a\xffb".decode(errors="surrogateescape")
    result = runtimes.run(runtimes.export(layer, format, tmp_path), texts, MAX_BYTES, cut_left=True)
    pairs.assert_rows_equal(texts, result["rows"], [row[-8:] for row in whole])
    assert result["truncated"] == [len(row) > 8 for row in whole]
    assert result["padding_before"] == [max(0, 8 - len(row)) % 8 for row in whole]


@pytest.mark.slow
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("side", "kept"), [("right", "a é"), ("left", "é b")])
def test_a_text_that_is_too_long_keeps_whole_characters(side, kept, format, tmp_path):
    layer = DeviceTokenizer(real_tokenizers.core("gpt2"), 5, 5, truncation_side=side)
    path = runtimes.export(layer, format, tmp_path)
    result = runtimes.run(path, ["a ééé b", "a é"], 5, cut_left=side == "left")
    assert result["rows"] == pairs.reference_ids(real_tokenizers.reference("gpt2"), [kept, "a é"])
    assert result["truncated"] == [True, False]


@pytest.mark.parametrize(
    "format", mostly_in_integration([*FORMATS, "tf_saved_model"], quick=["onnx"])
)
def test_an_export_that_leaves_nfc_to_the_app_is_refused_until_it_says_so(format, tmp_path):
    layer = DeviceTokenizer(pairs.made_up(normalizer={"type": "NFC"})[0], 8, 8)
    inputs = [keras.Input((8,), dtype="uint8"), keras.Input((), dtype="int32")]
    model = keras.Model(inputs, layer(inputs))
    model(list(layer.to_bytes(["a"])))
    with pytest.raises(ValueError, match="must normalize to NFC.*app_normalizes=True"):
        model.export(str(tmp_path / runtimes.FILE_NAMES.get(format, "saved")), format=format)
    with pytest.raises(TypeError, match="app_normalizes"):
        layer.app_normalizes = "no"
    layer.app_normalizes = True
    assert DeviceTokenizer.from_config(layer.get_config()).app_normalizes


def test_an_opset_that_is_too_old_is_refused(tmp_path):
    layer = DeviceTokenizer(pairs.made_up()[0], 8, 8)
    with pytest.raises(ValueError, match="opset_version of 12 or more"):
        runtimes.export(layer, "onnx", tmp_path, opset_version=11)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("is_chat", [False, True])
def test_string_layers_point_to_the_device_layer(format, is_chat, tmp_path):
    layer, text = pairs.made_up()[0].with_special_tokens(sequence_length=4), tf.constant([["a"]])
    inputs = keras.Input((1,), dtype="string")
    if is_chat:
        chat = ChatEncoder(layer, {"turns": {"*": "{content}"}})
        model = keras.Model(inputs, chat({"role": inputs, "content": inputs}))
    else:
        model = keras.Model(inputs, layer(inputs))
    model(text)
    with pytest.raises(ValueError, match="Build the model on keras_bpe.DeviceTokenizer"):
        model.export(str(tmp_path / runtimes.FILE_NAMES[format]), format=format)
    assert not list(tmp_path.iterdir())


@pytest.mark.integration
def test_pytorch_s_tracer_is_refused(tmp_path):
    if not importlib.util.find_spec("torch"):
        pytest.skip("torch is not installed")
    code = """
        import json, pathlib, sys
        import torch
        import keras_bpe
        from tests.support import runtimes
        layer = keras_bpe.DeviceTokenizer(keras_bpe.Tokenizer({"a": 0}, []), 4, 4)
        try:
            runtimes.export(layer, "onnx", pathlib.Path(sys.argv[1]))
        except Exception as error:
            print(json.dumps(str(error)))
    """
    assert "only on the TensorFlow backend" in run_python(code, tmp_path, KERAS_BACKEND="torch")
    assert not list(tmp_path.iterdir())
