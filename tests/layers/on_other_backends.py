"""Checks that `test_other_backends.py` runs on JAX and on PyTorch."""

import json
import subprocess
import sys

import keras
import numpy as np
import pytest

import keras_bpe
from keras_bpe import BytePairTokenizer, TokenEmbedding
from tests.support import pairs, real_tokenizers
from tests.support.processes import ROOT, run_python

TEXTS, LABELS = ["", "", "Wow!", "", "Wow", "a rather dull film"], [0.0, 0.0, 1.0, 0.0, 1.0, 0.0]


@pytest.fixture(scope="module")
def ragged():
    return BytePairTokenizer.from_pretrained(real_tokenizers.folder("gpt2"))


def classifier(tokenizer, *middle):
    middle = middle or [keras.layers.GlobalAveragePooling1D()]
    layers = [TokenEmbedding(tokenizer, 4), *middle, keras.layers.Dense(1, "sigmoid")]
    model = keras.Sequential(layers)
    model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy")
    return model


def batches(tokenizer):
    import tensorflow as tf

    data = tf.data.Dataset.from_tensor_slices((TEXTS, LABELS)).batch(2)
    return data.map(lambda text, label: (tokenizer(text), label))


def test_calls_give_arrays_and_lists_and_import_no_tensorflow():
    code = """
        import json, sys
        import keras, keras_bpe, numpy as np
        layer = keras_bpe.BytePairTokenizer.from_pretrained(sys.argv[1])
        texts = json.loads(sys.argv[2])
        ids, mask = layer.replace(padding="longest", return_padding_mask=True, dtype="int64")(texts)
        assert (type(ids), ids.dtype, mask.dtype) == (np.ndarray, np.int64, bool)
        assert layer.detokenize(ids, padding_mask=mask, errors="replace") == texts
        assert layer.detokenize(layer([texts[:1], texts])) == [[b""], list(map(str.encode, texts))]
        assert layer.count_tokens(np.array([texts])).tolist() == [mask.sum(1).tolist()]
        assert layer.truncate(texts[-1], 2) == "a rather"
        assert layer.pretokenize("a b") == [b"a", b" b"]
        assert layer.tokenize_with_offsets(["a b"])[1:] == ([[0, 1]], [[1, 3]])
        assert layer.replace(dtype="string")(["a b"]) == [["a", "Ġb"]]
        assert tuple(keras_bpe.TokenEmbedding(layer, 2)(layer(texts)).shape) == (*ids.shape, 2)
        assert "tensorflow" not in sys.modules
        print(json.dumps(layer(texts)))
    """
    found = run_python(code, real_tokenizers.folder("gpt2"), json.dumps(TEXTS))
    assert found == pairs.reference_ids(real_tokenizers.reference("gpt2"), TEXTS)


class Batches(keras.utils.PyDataset):
    def __init__(self, tokenizer):
        super().__init__()
        self.tokenizer = tokenizer

    def __len__(self):
        return 3

    def __getitem__(self, at):
        rows = slice(2 * at, 2 * at + 2)
        return self.tokenizer(TEXTS[rows]), np.float32(LABELS[rows])


def loaders(fixed):
    import grain

    examples = list(zip(TEXTS, np.float32(LABELS), strict=True))
    yield grain.MapDataset.source(examples).batch(2).map(lambda b: (fixed(b[0]), b[1]))
    yield grain.MapDataset.source(examples).map(lambda b: (fixed(b[0]), b[1])).batch(2)
    yield Batches(fixed)
    yield batches(fixed)
    if keras.backend.backend() == "torch":
        from torch.utils.data import DataLoader

        yield DataLoader([(fixed(text), label) for text, label in examples], batch_size=2)


@pytest.mark.parametrize(
    "form", [{}, {"return_padding_mask": True}, {"outputs": ["token_ids", "padding_mask"]}]
)
def test_every_loader_trains_a_model_that_saves(ragged, form, tmp_path):
    fixed = ragged.replace(sequence_length=8, **form)
    model = classifier(fixed)
    losses = [model.fit(data, shuffle=False, verbose=0).history["loss"] for data in loaders(fixed)]
    assert losses[-1] < losses[0]
    embedding, pool, score = model.layers
    expected = keras.ops.convert_to_numpy(score(pool(embedding(ragged(TEXTS)))))
    model.save(tmp_path / "model.keras")
    found = keras.saving.load_model(tmp_path / "model.keras").predict(batches(fixed), verbose=0)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_ragged_ids_and_strings_are_refused(ragged):
    with pytest.raises(ValueError, match='(?s)ragged ids.*padding="longest"'):
        classifier(ragged).fit(batches(ragged), verbose=0)
    assert next(iter(batches(ragged.tokenize)))[0].to_list() == [[], []]
    with pytest.raises(ValueError, match="cannot take strings.*input pipeline"):
        ragged(keras.Input((), dtype="string"))
    stored = keras.saving.load_model(ROOT / "tests/data/release_0_2/ragged.keras").layers[0]
    assert stored(["ab a"]) == [[2, 3, 0]]


def test_a_tokenizer_exports(ragged, tmp_path):
    import tensorflow as tf

    keras_bpe.export(ragged, tmp_path / "served")
    saved = tf.saved_model.load(str(tmp_path / "served"))
    assert saved.serve(tf.constant(["Wow"]))["token_ids"].numpy().tolist() == [[22017]]


def test_a_scripts_own_layers_export_at_any_width_unless_they_cannot_be_rebuilt(tmp_path):
    code = """
import sys, keras, keras_bpe, numpy as np, pytest, tensorflow as tf
tokenizer = keras_bpe.BytePairTokenizer({"a": 0, "<p>": 1}, [], unsplittable_tokens=["<p>"],
    pad_token="<p>", padding="longest")

class Scaled(keras.layers.Layer):
    scale = 2
    def call(self, x):
        return x * self.scale

class Native(keras.layers.Layer):
    def call(self, x):
        return x.clip(0, 1)

def model_with(last):
    ones = keras_bpe.TokenEmbedding(tokenizer, 1, "ones")
    model = keras.Sequential([ones, keras.layers.GlobalAveragePooling1D(), last])
    model(tokenizer(["aa"]))
    return model

keras_bpe.export(model_with(scaled := Scaled()), sys.argv[1], tokenizer=tokenizer)
scaled.scale = 3
for last, message in (scaled, "predicts other values"), (Native(), "keras.ops.*clip"):
    with pytest.raises(ValueError, match="(?s)" + message):
        keras_bpe.export(model_with(last), sys.argv[1], tokenizer=tokenizer)
if keras.backend.backend() == "torch":
    import torch
    with pytest.raises(ValueError, match="module of PyTorch's"):
        module = keras.layers.TorchModuleWrapper(torch.nn.Linear(1, 1))
        keras_bpe.export(model_with(module), sys.argv[1], tokenizer=tokenizer)
with pytest.raises(ValueError, match="options that it had in training"):
    keras_bpe.export(model_with(Scaled()), sys.argv[1], tokenizer=tokenizer.replace(padding=None))
saved = tf.saved_model.load(sys.argv[1])
assert saved.serve(tf.constant(["aaaaa", "a", ""])).numpy().tolist() == [[2], [2], [0]]
"""
    command = [sys.executable, "-c", code, tmp_path / "served"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
