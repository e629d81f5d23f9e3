"""The recipes of "Building models" run, and in each a text's prediction is that of any batch."""

import json
from importlib.util import find_spec

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_bpe
from tests.support import corpora, real_tokenizers, recipes
from tests.support.environments import python_with
from tests.support.processes import run_pytest, run_python, succeeds

TEXTS = ["Hi", "", "one two three four five, and then some more!", "Très bien 😀", "Wow!"]
OLDEST_KERAS = ("keras==3.15.0", "keras-hub==0.32.0")
ON_BACKEND = "Run with KERAS_BACKEND="
WIDTHS = {
    "ragged": {"sequence_length": None},
    "longest": {"padding": "longest"},
    "fixed": {},
    "bucketed": {"padding": "longest", "return_padding_mask": True},
}


@pytest.fixture(scope="module")
def defined():
    exec(recipes.definitions(), names := {})
    return names


@pytest.mark.parametrize("recipe", ["transformer", "stacked_lstm", "cnn"])
@pytest.mark.parametrize("name", ["gpt2", "llama2", "gemma3"])
def test_a_prediction_is_the_same_alone_and_in_any_batch(name, recipe, defined):
    fixed = keras_bpe.BytePairTokenizer(real_tokenizers.loaded(name).spec, sequence_length=16)
    tokens = keras.Input((None,), dtype="int32"), keras.Input((None,), dtype="bool")
    on_ids, masked = (
        keras.Model(inputs, defined[recipe](fixed, inputs)) for inputs in (tokens[0], tokens)
    )
    # The first weights are so small that the padding would hardly show.
    rng = np.random.default_rng(0)
    weights = [rng.standard_normal(weight.shape, "float32") / 3 for weight in on_ids.weights]
    on_ids.set_weights(weights), masked.set_weights(weights)
    alone = np.concatenate([on_ids(fixed([text])) for text in TEXTS])
    assert np.ptp(alone) > 1e-3
    for width in ["fixed"] if recipe == "cnn" else WIDTHS:
        tokenizer = fixed.replace(**WIDTHS[width])
        for size in 1, 5:
            data = tf.data.Dataset.from_tensor_slices(TEXTS)
            if width == "bucketed":
                found = map(masked, data.map(tokenizer).padded_batch(size))
            else:
                found = map(on_ids, data.batch(size).map(tokenizer))
            np.testing.assert_allclose(np.concatenate(list(found)), alone, atol=1e-5, err_msg=width)


def test_each_block_is_run_here():
    others = {f"{ON_BACKEND}jax", f"{ON_BACKEND}torch", "Needs keras-hub"}
    assert recipes.headings() == {"", *others}


@pytest.mark.integration
def test_the_recipes_on_tensorflow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(recipes.program(""), {})
    assert keras.saving.load_model("classifier.keras")(tf.constant(TEXTS)).shape == (5, 1)


BATCHES = [TEXTS, TEXTS[:1], TEXTS[1:2], ["word " * 100, "Hi"]]


def served(folder):
    """The predictions for `BATCHES`, from a process that can import nothing of ours or Keras's."""
    code = """
        import json, sys
        sys.modules.update(keras_bpe=None, keras=None, jax=None, torch=None)
        import tensorflow as tf
        serve = (saved := tf.saved_model.load(sys.argv[1])).signatures["serving_default"]
        results = [serve(text=tf.constant(batch)) for batch in json.loads(sys.argv[2])]
        print(json.dumps(tf.concat([result["output_0"] for result in results], 0).numpy().tolist()))
    """
    return run_python(code, folder, json.dumps(BATCHES))


@pytest.mark.integration
@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_a_model_from_another_backend_is_served_by_tensorflow_alone(backend, tmp_path):
    if not find_spec(backend):
        pytest.skip(f"{backend} is not installed")
    report = f"""
import json
rows = [keras.ops.convert_to_numpy(model(tokenizer([text]))) for text in sum({BATCHES}, [])]
print(json.dumps([row[0].tolist() for row in rows]))
"""
    code = (
        f"import os; os.chdir({str(tmp_path)!r})\n{recipes.program(ON_BACKEND + backend)}{report}"
    )
    expected = run_python(code, KERAS_BACKEND=backend)
    np.testing.assert_allclose(served(tmp_path / "classifier" / "1"), expected, atol=1e-5)


@pytest.mark.integration
def test_the_readmes_classifier_learns_real_texts_saves_and_is_served(tmp_path):
    texts = [text[:200] for name in ("prose", "code") for text in corpora.documents(name)[:1500]]
    labels = np.repeat([0.0, 1.0], 1500)
    keras.utils.set_random_seed(0)
    tokenizer = keras_bpe.BytePairTokenizer.from_pretrained(real_tokenizers.folder("gpt2"))
    text = keras.Input((), dtype="string", name="text")
    body = [keras_bpe.TokenEmbedding(tokenizer, 16), keras.layers.GlobalAveragePooling1D()]
    model = keras.Sequential([text, tokenizer, *body, keras.layers.Dense(1, "sigmoid")])
    model.compile("adam", "binary_crossentropy", metrics=["accuracy"])
    history = model.fit(tf.constant(texts), labels, epochs=3, verbose=0)
    assert history.history["accuracy"][-1] > 0.85
    model.save(tmp_path / "model.keras")
    keras_bpe.export(keras.saving.load_model(tmp_path / "model.keras"), tmp_path / "served")
    expected = model.predict(tf.constant(sum(BATCHES, [])), verbose=0)
    np.testing.assert_allclose(served(tmp_path / "served"), expected, atol=1e-6)


@pytest.mark.integration
def test_the_recipes_with_keras_hub():
    check = """
import numpy as np
pair = {"encoder_text": texts[:3], "decoder_text": texts[:3]}
first = {name: batch[:1] for name, batch in pair.items()}
np.testing.assert_allclose(model.predict(pair)[:1], model.predict(first), atol=1e-5)
assert np.isfinite(model.history.history["loss"][-1])
"""
    succeeds(python_with(OLDEST_KERAS), "-c", recipes.program("Needs keras-hub") + check)


@pytest.mark.integration
def test_the_readme_and_the_recipes_on_the_oldest_keras():
    python = python_with(OLDEST_KERAS)
    assert succeeds(python, "-c", "import keras; print(keras.__version__)") == "3.15.0\n"
    own = "same_alone and gemma3 or on_tensorflow or readmes_classifier or another_backend"
    files = __file__, "tests/test_release_0_2.py", "tests/test_docs.py"
    files += ("tests/layers/test_beside_keras_embedding.py",)
    pages = "test_examples and (README.md or embedding.md) and not install"
    run_pytest(*files, "-k", f"{own} or beside_keras or release_0_2 or {pages}", python=python)
