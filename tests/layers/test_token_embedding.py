from importlib.util import find_spec
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_bpe
from keras_bpe import BytePairTokenizer, DeviceTokenizer, TokenEmbedding, Tokenizer
from tests.support import real_tokenizers
from tests.support.processes import run_python
from tests.support.variants import mostly_slow

TEXTS = ["Wow!", "", "A<|endoftext|>b", "Wow", "a rather dull film"]
LABELS = tf.constant([1.0, 0.0, 0.0, 1.0, 0.0])
FORMS = {
    "ragged": {},
    "ragged with a mask": {"return_padding_mask": True},
    "longest": {"padding": "longest"},
    "short": {"sequence_length": 8},
    "long": {"sequence_length": 64},
    "with a mask": {"sequence_length": 8, "return_padding_mask": True},
    "dict": {"sequence_length": 8, "outputs": ["token_ids", "padding_mask", "starts"]},
    "dict without a mask": {"padding": "longest", "outputs": ["token_ids"]},
}


def gpt2(**options):
    return BytePairTokenizer(Tokenizer(real_tokenizers.core("gpt2"), **options))


def averaged(embedding, tokens):
    return keras.layers.GlobalAveragePooling1D()(embedding(tokens)).numpy()


def expected_averages(embedding, tokenizer):
    matrix = embedding.embeddings.numpy()
    return [matrix[ids].sum(0) / max(len(ids), 1) for ids in tokenizer.core.encode_batch(TEXTS)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("framing", [None, "add_start_token", "add_end_token"])
def test_only_the_tokens_are_averaged(form, side, framing):
    """GPT-2's start, end and pad id are one and the same."""
    tokenizer = gpt2(padding_side=side, **{framing: True} if framing else {})
    embedding = TokenEmbedding(tokenizer, 3)
    tokens = tokenizer.replace(**FORMS[form])(TEXTS)
    for same in tokens, tf.nest.map_structure(tf.identity, tokens):  # As after `tf.data`.
        found = averaged(embedding, same)
        np.testing.assert_allclose(found, expected_averages(embedding, tokenizer), atol=1e-7)


@pytest.mark.parametrize("form", ["longest", "short", "dict without a mask"])
def test_a_text_may_end_in_the_token_that_pads(form):
    texts = tf.constant(["Hi<|endoftext|>", "<|endoftext|>", "a b c"])
    ragged, dense = (
        classifier(gpt2(engine="native").replace(**FORMS[f])) for f in ("ragged", form)
    )
    dense.set_weights(ragged.get_weights())
    np.testing.assert_allclose(dense.predict(texts, verbose=0), ragged(texts), atol=1e-7)


def test_its_tokenizer_keeps_its_padding():
    tokenizer = gpt2()
    TokenEmbedding(tokenizer, 2)
    for name, value in ("padding_side", "left"), ("pad_token", "!"), ("add_end_token", True):
        with pytest.raises(AttributeError, match="A TokenEmbedding was made from this layer"):
            setattr(tokenizer, name, value)
    tokenizer.sequence_length = 2
    assert tokenizer(["Hi"]).numpy().tolist() == [[17250, 50256]]


@pytest.mark.parametrize("form", ["ragged", "longest"])
def test_a_batch_of_nothing_but_empty_texts(form):
    tokenizer = gpt2().replace(**FORMS[form])
    embedding = TokenEmbedding(tokenizer, 3)
    pool = keras.layers.GlobalAveragePooling1D()
    traced = tf.function(lambda texts: pool(embedding(tokenizer(texts))))
    assert not averaged(embedding, tokenizer(["", ""])).any()
    assert traced(tf.constant(["", ""])).numpy().tolist() == [[0, 0, 0]] * 2


def test_the_device_layers_output_and_numpys():
    device = DeviceTokenizer(BytePairTokenizer({"a": 0, "b": 1, "ab": 2}, ["a b"]), 8, 4)
    embedding = TokenEmbedding(device, 3)
    a, _, ab = embedding.embeddings.numpy()
    texts = ["aba", ""]
    for tokens in device(device.to_bytes(texts)), device.core.encode_batch(texts).padded():
        np.testing.assert_allclose(averaged(embedding, tokens), [(a + ab) / 2, 0 * a], atol=1e-7)


def classifier(tokenizer, middle=keras.layers.GlobalAveragePooling1D):
    layers = [tokenizer, TokenEmbedding(tokenizer, 4), middle(), keras.layers.Dense(1, "sigmoid")]
    return keras.Sequential([keras.Input((), dtype="string"), *layers])


@pytest.mark.optimized
def test_a_classifier_trains_on_empty_texts_and_saves(tmp_path):
    model, texts = classifier(gpt2()), tf.constant(TEXTS)
    model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy")
    losses = model.fit(texts, LABELS, batch_size=1, epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    expected = model(texts).numpy()
    model.save(tmp_path / "model.keras")
    others = [keras.saving.load_model(tmp_path / "model.keras")]
    for length in 8, 64:
        others.append(classifier(gpt2(sequence_length=length)))
        others[-1].set_weights(model.get_weights())
    for other in others:
        np.testing.assert_allclose(other(texts), expected, atol=1e-6)


@pytest.mark.integration
@pytest.mark.parametrize("form", ["ragged", "longest", "with a mask"])
def test_a_classifier_exports(form, tmp_path):
    model, texts = (
        classifier(gpt2().replace(**FORMS[form]), lambda: keras.layers.LSTM(2)),
        tf.constant(TEXTS),
    )
    keras_bpe.export(model, tmp_path / "served")
    saved = tf.saved_model.load(str(tmp_path / "served"))
    np.testing.assert_allclose(saved.serve(texts), model(texts), atol=1e-6)
    np.testing.assert_allclose(saved.serve(texts[1:2]), model(texts)[1:2], atol=1e-6)


def test_padding_that_text_can_give_needs_its_mask():
    tokenizer = BytePairTokenizer({"!": 0, "a": 1, "<pad>": 2}, [], sequence_length=4)
    with pytest.raises(ValueError, match="pads with id 0.*return_padding_mask=True"):
        TokenEmbedding(tokenizer, 2)(tokenizer(["a!"]).numpy())
    for mended in tokenizer, tokenizer.replace(return_padding_mask=True):
        embedding = TokenEmbedding(mended, 2)
        expected = embedding.embeddings.numpy()[:2].mean(0)
        np.testing.assert_allclose(averaged(embedding, mended(["a!"])), [expected], atol=1e-7)


@pytest.mark.parametrize("wrong", [["Hello"], {"input_ids": np.ones((1, 2), int)}, np.ones((1, 2))])
def test_what_is_no_output_of_a_tokenizer_is_refused(wrong):
    with pytest.raises(TypeError, match="Expected what a tokenizer layer gives"):
        TokenEmbedding(gpt2(), 2)(wrong)


@pytest.mark.integration
@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_other_backends(backend, tmp_path):
    if not find_spec(backend):
        pytest.skip(f"{backend} is not installed")
    classifier(gpt2()).save(tmp_path / "model.keras")
    code = "import sys, tests.layers.on_other_backends as m; print(m.main(*sys.argv[1:]))"
    assert run_python(code, real_tokenizers.folder("gpt2"), tmp_path, KERAS_BACKEND=backend)


def test_a_stored_embedding_opens():
    """Its vector for an id is that id, and it pads on the left with id 3."""
    model = keras.saving.load_model(Path(__file__).parents[1] / "data" / "embedding_v1.keras")
    assert model(np.array([[3, 3, 1, 2], [3, 3, 3, 3]])).numpy().tolist() == [[1.5], [0]]


@pytest.mark.parametrize("form", mostly_slow(FORMS, quick=["ragged", "longest", "dict"]))
@pytest.mark.parametrize("policy", ["float32", "mixed_float16"])
def test_a_model_that_starts_with_it_takes_a_dataset(form, policy):
    tokenizer = gpt2(engine="native").replace(**FORMS[form])
    embedding = TokenEmbedding(tokenizer, 3, dtype=policy)
    model = keras.Sequential([embedding, keras.layers.GlobalAveragePooling1D()])
    data = tf.data.Dataset.from_tensor_slices(TEXTS).batch(2).map(lambda text: (tokenizer(text),))
    found = model.predict(data, verbose=0)
    np.testing.assert_allclose(found, expected_averages(embedding, tokenizer), atol=1e-4)
