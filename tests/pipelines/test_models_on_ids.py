"""`export(model, folder, tokenizer=...)`. Other back ends are in `on_other_backends.py`."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_bpe
from keras_bpe import BytePairTokenizer, TokenEmbedding, Tokenizer

TEXTS = ["abba", "", "b"]
CORE = Tokenizer({"a": 0, "b": 1, "ab": 2}, ["a b"]).with_special_tokens(["<p>"], pad_token="<p>")


def inputs(*names):
    dtypes = {"padding_mask": "bool"}
    return {
        name: keras.Input((None,), dtype=dtypes.get(name, "int32"), name=name) for name in names
    }


def model_on(tokens, tokenizer):
    vectors = TokenEmbedding(tokenizer, 2)(tokens)
    return keras.Model(tokens, keras.layers.GlobalAveragePooling1D()(vectors))


@pytest.mark.integration
@pytest.mark.parametrize("form", ["ragged", "longest", "pair", "dict"])
def test_the_export_takes_strings(form, tmp_path):
    options = {"longest": {"padding": "longest"}}
    tokenizer, named = CORE.replace(**options.get(form, {})), inputs("token_ids", "padding_mask")
    tokens = {"pair": tuple(named.values()), "dict": named}.get(form, named["token_ids"])
    model = model_on(tokens, tokenizer)
    keras_bpe.export(model, tmp_path, tokenizer=tokenizer)
    assert b"KerasBpe" not in (tmp_path / "saved_model.pb").read_bytes()
    a, b, ab, _ = model.get_weights()[0]
    saved = tf.saved_model.load(str(tmp_path))
    found = saved.signatures["serving_default"](text=tf.constant(TEXTS))["output_0"]
    np.testing.assert_allclose(found, [(ab + b + a) / 3, 0 * a, b], atol=1e-7)
    if form == "longest":  # As in training, where the ids come alone.
        np.testing.assert_allclose(saved.serve(tf.constant(["b<p>"])), [b], atol=1e-7)


def test_a_tokenizer_that_does_not_fit_is_refused_and_nothing_is_written(tmp_path):
    layer = BytePairTokenizer(CORE)
    framed = CORE.replace(end_token="<p>", add_end_token=True)
    on_text = keras.Sequential([keras.Input((), dtype="string"), layer])
    for model, tokenizer, message in [
        (
            model_on(inputs("token_ids"), CORE),
            CORE.with_special_tokens(["<s>"]),
            "vocabulary_size is 5",
        ),
        (model_on(inputs("token_ids"), CORE.replace(sequence_length=4)), CORE, "length is None"),
        (model_on(inputs("token_ids"), framed), CORE, "tokens around a text is 0, and was 1"),
        (model_on(inputs("token_ids", "positions"), CORE), CORE, "takes 'positions'"),
        (on_text, CORE, "Leave tokenizer out"),
    ]:
        with pytest.raises(ValueError, match=message):
            keras_bpe.export(model, tmp_path / "served", tokenizer=tokenizer)
    with pytest.raises(TypeError, match="tokenizer is for a model"):
        keras_bpe.export(layer, tmp_path / "served", tokenizer=layer)
    assert not list(tmp_path.iterdir())


class Subclass(keras.Model):
    def __init__(self, tokenizer):
        super().__init__()
        self.embedding = TokenEmbedding(tokenizer, 1, "ones")

    def call(self, ids):
        return keras.ops.sum(self.embedding(ids), 1)


@pytest.mark.integration
def test_a_model_within_another_exports_though_keras_traces_it_on_dense_floats(tmp_path):
    layer = BytePairTokenizer(CORE)
    keras_bpe.export(Subclass(layer), tmp_path / "on_ids", tokenizer=layer)
    inner = keras.Sequential([TokenEmbedding(layer, 1, "ones")])
    pool = keras.layers.Lambda(lambda vectors: keras.ops.sum(vectors, 1))
    outer = keras.Sequential([keras.Input((), dtype="string"), layer, inner, pool])
    keras_bpe.export(outer, tmp_path / "on_text")
    for name in "on_ids", "on_text":
        saved = tf.saved_model.load(str(tmp_path / name))
        assert saved.serve(tf.constant(TEXTS)).numpy().tolist() == [[3], [0], [1]]
    tf.saved_model.save(inner, str(tmp_path / "inner"))
    saved = tf.saved_model.load(str(tmp_path / "inner"))
    with pytest.raises(tf.errors.InvalidArgumentError, match="something else padded"):
        saved.signatures["serving_default"](tf.constant([[1, 0]]))
