"""What release 0.2 stored predicts what it did then. 1466dee wrote the files and the results.

The tokenizer pads on the left, with its end token. The texts start and end with that token too.
"""

import json
import pickle
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_bpe import TokenEmbedding

DATA = Path(__file__).with_name("data") / "release_0_2"
THEN = json.loads((DATA / "results.json").read_bytes())
TEXTS, IDS = tf.constant(THEN["texts"]), np.array(THEN["ids"], "int32")


@pytest.mark.parametrize("name", ["ragged", "classifier", "functional", "on_ids", "int8", "int4"])
def test_a_model(name, tmp_path):
    model = keras.saving.load_model(DATA / f"{name}.keras")
    model.save(tmp_path / "again.keras")
    for same in model, keras.saving.load_model(tmp_path / "again.keras"):
        np.testing.assert_allclose(same(IDS if name == "on_ids" else TEXTS), THEN[name], atol=1e-6)


@pytest.mark.parametrize("file", ["classifier.weights.h5", "classifier.keras"])
def test_weights_load_into_a_new_model(file):
    tokenizer = keras.saving.load_model(DATA / "classifier.keras").layers[0]
    head = keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(1)

    def model_with(embedding):
        return keras.Sequential([keras.Input((), dtype="string"), tokenizer, embedding, *head])

    model = model_with(TokenEmbedding(tokenizer, 4))
    model.load_weights(DATA / file)
    np.testing.assert_allclose(model(TEXTS), THEN["classifier"], atol=1e-6)
    with pytest.raises(ValueError, match="expected 2 variables, but received 1"):
        model_with(TokenEmbedding(tokenizer, 4, add_positions=True)).load_weights(DATA / file)


def test_pickles():
    embedding, rows = (
        pickle.loads((DATA / f"{name}.pickle").read_bytes()) for name in ("embedding", "encodings")
    )
    np.testing.assert_array_equal(embedding(IDS), np.float32(THEN["embedding"]))
    assert rows.padded()["token_ids"].tolist() == THEN["encodings"]
