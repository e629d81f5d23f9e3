"""The layer inside a model."""

from pathlib import Path

import keras
import numpy as np
import pytest

import keras_bpe
from tests.support import device, pairs
from tests.support.processes import run_python
from tests.support.random_text import mixtures

pytestmark = pytest.mark.skipif(device.BACKEND == "numpy", reason="NumPy neither fits nor exports")
quick_on_tensorflow = (lambda test: test) if device.BACKEND == "tensorflow" else pytest.mark.slow

TEXTS = ["abba<end>", "b", "ab ab ab ab ab ab"]
IDS = [[256, 98, 97, 257, 0], [98, 0, 0, 0, 0], [256, 32, 256, 32, 256]]


def small_layer():
    tokenizer, _ = pairs.made_up([("a", "b")], added_tokens=[pairs.added("<end>", "special")])
    return keras_bpe.DeviceTokenizer(tokenizer, max_bytes=16, sequence_length=5)


def inputs():
    return keras.Input((16,), dtype="uint8"), keras.Input((), dtype="int32")


def tokenizing_model(layer):
    rows = inputs()
    return keras.Model(rows, layer(rows))


@quick_on_tensorflow
def test_a_compiled_model_learns_from_bytes():
    keras.utils.set_random_seed(0)
    layer, rows = small_layer(), inputs()
    tokens = layer(rows)
    vectors = keras.layers.Embedding(258, 4)(tokens["token_ids"])
    pooled = keras.layers.GlobalAveragePooling1D()(vectors, mask=tokens["padding_mask"])
    model = keras.Model(rows, keras.layers.Dense(1, activation="sigmoid")(pooled))
    model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy", jit_compile=device.COMPILES)
    # Both classes have the same bytes. Only the merge tells them apart.
    texts = [f"{word}{rest}" for rest in mixtures("xyz", 8, 3) for word in ("ab", "ba")]
    labels = np.array([1.0, 0.0] * 8)
    losses = model.fit(layer.to_bytes(texts), labels, epochs=20, verbose=0).history["loss"]
    assert model.jit_compile == device.COMPILES
    assert losses[-1] < losses[0] / 5
    assert layer.non_trainable_weights and not layer.trainable_weights


@quick_on_tensorflow
def test_a_keras_file_of_format_1_opens_and_saves_again(tmp_path):
    model = keras.saving.load_model(Path(__file__).parents[2] / "data" / "device_model_v1.keras")
    model.save(tmp_path / "again.keras")
    model = keras.saving.load_model(tmp_path / "again.keras")
    result = model(model.layers[-1].to_bytes(TEXTS))
    assert keras.ops.convert_to_numpy(result["token_ids"]).tolist() == IDS
    assert keras.ops.convert_to_numpy(result["truncated"]).tolist() == [False, False, True]


@pytest.mark.slow
@pytest.mark.skipif(not device.COMPILES, reason="A SavedModel needs TensorFlow or JAX")
def test_an_export_runs_without_the_package(tmp_path):
    layer = small_layer()
    keras_bpe.export(tokenizing_model(layer), tmp_path / "model")
    code = """
        import sys
        sys.modules["keras_bpe"] = None
        import tensorflow as tf
        texts = tf.constant(sys.argv[2:])
        rows = tf.io.decode_raw(texts, tf.uint8, fixed_length=16), tf.strings.length(texts)
        model = tf.saved_model.load(sys.argv[1])
        print(model.serve(rows)["token_ids"].numpy().tolist())
    """
    assert run_python(code, tmp_path / "model", *TEXTS) == IDS


@pytest.mark.skipif(device.BACKEND != "torch", reason="It is PyTorch's compiler")
def test_torch_compile_passes_over_the_layer():
    import torch

    layer = small_layer()
    result = torch.compile(tokenizing_model(layer), backend="eager")(layer.to_bytes(TEXTS))
    assert result["token_ids"].tolist() == IDS
