"""Checks against real keras-hub. test_keras_hub.py runs them where it can be imported."""

import json

import keras
import keras_hub
import numpy as np
import pytest
import tensorflow as tf
from keras_hub import models

from keras_bpe import BytePairTokenizer, KerasHubTokenizer, Tokenizer
from keras_bpe.spec.checks import as_python
from tests.support import other_references, pairs, real_tokenizers

TEXTS = ["Très  bien\n\n😀 12345 ĴA", "Hi!"]
TINY = {"num_layers": 1, "num_heads": 1, "hidden_dim": 4, "intermediate_dim": 4}


def expected_rows(name, length, start, end, pad):
    rows = pairs.reference_ids(real_tokenizers.reference(name), TEXTS)
    return [([*start, *row, *end] + [pad] * length)[:length] for row in rows]


def eagerly_and_in_a_dataset(preprocessor):
    yield preprocessor(TEXTS)
    yield next(iter(tf.data.Dataset.from_tensors(TEXTS).map(preprocessor)))
    yield next(iter(tf.data.Dataset.from_tensor_slices(TEXTS).map(preprocessor).batch(2)))


def as_lists(tensor):
    return np.asarray(tensor).tolist()


def gpt2_model(tokenizer):
    preprocessor = models.GPT2CausalLMPreprocessor(tokenizer, sequence_length=24)
    backbone = models.GPT2Backbone(tokenizer.vocabulary_size(), **TINY, max_sequence_length=24)
    return models.GPT2CausalLM(backbone, preprocessor)


def their_gpt2():
    folder = real_tokenizers.folder("gpt2")
    return models.GPT2Tokenizer(str(folder / "vocab.json"), str(folder / "merges.txt"))


@pytest.fixture(scope="module")
def gpt2():
    return KerasHubTokenizer.from_pretrained(real_tokenizers.folder("gpt2"))


def test_gpt2_learns_a_text_and_generates_it(gpt2):
    keras.utils.set_random_seed(0)
    backbone = models.GPT2Backbone(50257, 1, 1, 16, 16, dropout=0, max_sequence_length=8)
    model = models.GPT2CausalLM(backbone, models.GPT2CausalLMPreprocessor(gpt2, sequence_length=8))
    model.compile(keras.optimizers.Adam(0.03), sampler="greedy", jit_compile=False)
    model.fit(["Très bien 😀"] * 100, batch_size=1, verbose=0)
    assert model.generate(["Très", "Très bien"]) == ["Très bien 😀"] * 2
    assert model.generate("Très", strip_prompt=True) == " bien 😀"


def test_a_preset_keeps_the_vocabulary(gpt2, tmp_path):
    gpt2_model(gpt2).save_to_preset(tmp_path)
    expected = pairs.reference_ids(real_tokenizers.reference("gpt2"), TEXTS)
    task = models.CausalLM.from_preset(str(tmp_path))
    for tokenizer in (
        task.preprocessor.tokenizer,
        keras_hub.models.Tokenizer.from_preset(str(tmp_path)),
    ):
        assert isinstance(tokenizer, KerasHubTokenizer)
        assert as_python(tokenizer(TEXTS)) == expected


def test_a_preset_loaded_with_another_preprocessor(gpt2, tmp_path):
    gpt2_model(their_gpt2()).save_to_preset(tmp_path)
    preprocessor = models.GPT2CausalLMPreprocessor(gpt2, sequence_length=24)
    model = models.GPT2CausalLM.from_preset(str(tmp_path), preprocessor=preprocessor)
    assert model.preprocessor.tokenizer is gpt2
    assert model.generate(TEXTS[0]).startswith(TEXTS[0])


def test_swapping_the_preprocessor_of_a_model_that_has_run(gpt2, tmp_path):
    model = gpt2_model(their_gpt2())
    before = model.preprocessor("Good film")[0]["token_ids"]
    model.preprocessor = models.GPT2CausalLMPreprocessor(gpt2, sequence_length=24)
    assert as_lists(model.preprocessor("Good film")[0]["token_ids"]) == as_lists(before)

    model.save_to_preset(tmp_path)
    model.save(tmp_path / "model.keras")
    expected = expected_rows("gpt2", 24, [50256], [50256], 0)
    for loaded in (
        models.CausalLM.from_preset(str(tmp_path)),
        keras.saving.load_model(tmp_path / "model.keras"),
    ):
        assert isinstance(loaded.preprocessor.tokenizer, KerasHubTokenizer)
        assert as_lists(loaded.preprocessor(TEXTS)[0]["token_ids"]) == expected
    assert isinstance(models.Tokenizer.from_preset(str(tmp_path)), KerasHubTokenizer)


def test_the_plain_layer_is_accepted_and_saved_too(tmp_path):
    gpt2_model(pairs.real("gpt2")).save_to_preset(tmp_path)
    preprocessor = models.CausalLM.from_preset(str(tmp_path)).preprocessor
    assert type(preprocessor.tokenizer) is BytePairTokenizer
    for x, _, _ in eagerly_and_in_a_dataset(preprocessor):
        assert as_lists(x["token_ids"]) == expected_rows("gpt2", 24, [50256], [50256], 50256)


@pytest.mark.parametrize(
    ("name", "kind", "start", "end", "pad"),
    [
        ("gpt2", models.GPT2CausalLMPreprocessor, [50256], [50256], 0),
        ("llama3", models.Llama3CausalLMPreprocessor, [128000], [128001], 0),
        ("qwen3", models.Qwen3CausalLMPreprocessor, [], [151645], 151643),
        ("mistral", models.MistralCausalLMPreprocessor, [1], [2], 0),
    ],
)
def test_causal_preprocessors(name, kind, start, end, pad):
    preprocessor = kind(KerasHubTokenizer.of(pairs.real(name)), sequence_length=24)
    for x, _, _ in eagerly_and_in_a_dataset(preprocessor):
        assert as_lists(x["token_ids"]) == expected_rows(name, 24, start, end, pad)
    for texts in TEXTS, TEXTS[0]:
        assert preprocessor.generate_postprocess(preprocessor.generate_preprocess(texts)) == texts


def test_generated_text_keeps_its_markers():
    preprocessor = models.GptOssCausalLMPreprocessor(KerasHubTokenizer.of(pairs.real("gptoss")), 16)
    text = "<|channel|>analysis<|message|>secret<|end|><|start|>assistant<|channel|>final"
    assert preprocessor.generate_postprocess(preprocessor.generate_preprocess(text)) == text


def test_roberta_preprocessors():
    tokenizer = KerasHubTokenizer.of(pairs.real("roberta"))
    expected = expected_rows("roberta", 24, [0], [2], 1)
    for x in eagerly_and_in_a_dataset(models.RobertaTextClassifierPreprocessor(tokenizer, 24)):
        assert as_lists(x["token_ids"]) == expected
    pair = models.RobertaTextClassifierPreprocessor(tokenizer, 8)(x=(["Is it?"], ["Yes"]))
    assert as_lists(pair["token_ids"]) == [
        real_tokenizers.reference("roberta").encode("Is it?", "Yes").ids
    ]

    rates = {"mask_selection_rate": 1.0, "mask_token_rate": 1.0, "random_token_rate": 0.0}
    masked = [[id if id <= 2 else 50264 for id in row] for row in expected]
    for x, _, _ in eagerly_and_in_a_dataset(
        models.RobertaMaskedLMPreprocessor(tokenizer, 24, **rates)
    ):
        assert as_lists(x["token_ids"]) == masked


def test_gemma3_with_images():
    tokenizer = KerasHubTokenizer.of(pairs.real("gemma3"))
    converter = keras_hub.layers.Gemma3ImageConverter(image_size=(4, 4))
    preprocessor = models.Gemma3CausalLMPreprocessor(
        tokenizer, converter, 16, max_images_per_prompt=1, num_vision_tokens_per_image=3
    )
    x = {"prompts": ["See <start_of_image>"], "images": [[np.ones((4, 4, 3))]]}
    text = "See \n\n<start_of_image><img><img><img><end_of_image>\n\n"
    expected = real_tokenizers.reference("gemma3").encode(text).ids
    row = preprocessor.generate_preprocess(x)
    assert as_lists(row["token_ids"]) == [(expected + [0] * 16)[:16]]
    assert as_lists(row["vision_indices"]) == [[5, 6, 7]] and expected[5:8] == [219] * 3
    assert preprocessor.generate_postprocess(row) == ["See \n\n<start_of_image>\n\n"]
    features, _, _ = preprocessor(x | {"responses": ["Red"]})
    assert as_lists(features["vision_indices"]) == [[5, 6, 7]]


def byte_level_parts(name):
    if name == "clip":
        files = real_tokenizers.clip_folder()
        merges = (files / "merges.txt").read_text("utf-8").splitlines()[1:]
        return json.loads((files / "vocab.json").read_bytes()), merges
    reference = real_tokenizers.reference(name)
    merges = json.loads(reference.to_str())["model"]["merges"]
    return reference.get_vocab(), list(map(" ".join, merges))


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="Presets are the same on all.")
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("GPT2", "gpt2"),
        ("Roberta", "roberta"),
        ("GPTNeoX", "gpt2"),
        ("Qwen3", "qwen3"),
        ("Llama3", "llama3"),
        ("CLIP", "clip"),
        ("Mistral", "tokenizer.model.v1"),
    ],
)
def test_a_preset_that_keras_hub_saved_gives_the_models_own_ids(kind, name, tmp_path):
    make, texts = getattr(models, f"{kind}Tokenizer"), [*TEXTS, "It's  4567\n\n\n"]
    if kind == "Mistral":
        theirs = make(real_tokenizers.mistral_file(name).read_bytes())
        expected = other_references.sentencepiece_processor(name).encode(texts)
    else:
        theirs = make(*byte_level_parts(name))
        texts.append(f"a{theirs.end_token}")
        if name == "clip":
            reference = other_references.auto_tokenizer(real_tokenizers.clip_folder())
            expected = reference(texts, add_special_tokens=False).input_ids
        else:
            expected = pairs.reference_ids(real_tokenizers.reference(name), texts)
    theirs.save_to_preset(str(tmp_path))
    ours = Tokenizer.from_pretrained(tmp_path, add_special_tokens=False)
    assert ours.encode_batch(texts).to_list() == expected
    assert ours.end_token_id == theirs.end_token_id
    assert set(ours.special_token_ids) >= set(theirs.special_token_ids)
