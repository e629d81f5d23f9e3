"""What `test_token_embedding.py` runs on JAX and on PyTorch."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_bpe import BytePairTokenizer, TokenEmbedding

TEXTS, LABELS = ["", "", "Wow!", "", "Wow", "a rather dull film"], [0.0, 0.0, 1.0, 0.0, 1.0, 0.0]


def classifier(tokenizer):
    pool = keras.layers.GlobalAveragePooling1D()
    model = keras.Sequential([TokenEmbedding(tokenizer, 4), pool, keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy")
    return model


def batches(tokenizer):
    data = tf.data.Dataset.from_tensor_slices((TEXTS, LABELS)).batch(2)
    return data.map(lambda text, label: (tokenizer(text), label))


def main(source, folder):
    ragged = BytePairTokenizer.from_pretrained(source, engine="native")
    longest = ragged.replace(padding="longest")
    model = classifier(longest)
    losses = model.fit(batches(longest), epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    expected = model.predict(batches(longest), verbose=0)
    embedding, pool, score = model.layers
    eager = keras.ops.convert_to_numpy(score(pool(embedding(ragged(TEXTS)))))
    np.testing.assert_allclose(eager, expected, atol=1e-6)
    forms = (
        {"sequence_length": 64},
        {"sequence_length": 8, "return_padding_mask": True},
        {"sequence_length": 8, "outputs": ["token_ids", "padding_mask"]},
    )
    for tokenizer in (ragged.replace(**form) for form in forms):
        other = classifier(tokenizer)
        other.fit(batches(tokenizer), verbose=0)
        other.set_weights(model.get_weights())
        other.save(f"{folder}/other.keras")
        other = keras.saving.load_model(f"{folder}/other.keras")
        np.testing.assert_allclose(
            other.predict(batches(tokenizer), verbose=0), expected, atol=1e-6
        )

    with pytest.raises(ValueError, match='ragged ids.*\n?.*padding="longest"'):
        classifier(ragged).fit(batches(ragged), verbose=0)
    assert next(iter(batches(ragged.tokenize)))[0].to_list() == [[], []]
    with pytest.raises(ValueError, match="cannot take strings.*tf.data"):
        longest(keras.Input((), dtype="string"))
    stored = keras.saving.load_model(f"{folder}/model.keras").layers[0]
    assert stored(["Wow"]).to_list() == [[22017]]
    return len(forms)
