"""What release 0.1 stored gives the rows that it gave then. b0334ff wrote files and results.

The tokenizer has a template, says that it pads on the left, has no pad token, and has two chat
markers, of which `<think>` is not special. So every default that has changed would show.
"""

import json
import pickle
import zipfile
from pathlib import Path

import keras
import pytest
import tensorflow as tf

from keras_bpe import Tokenizer
from tests.support.engines import require_kernel

DATA = Path(__file__).with_name("data") / "release_0_1"
THEN = json.loads((DATA / "results.json").read_bytes())
TEXTS = THEN["texts"]


def unpickled(name):
    return pickle.loads((DATA / f"{name}.pickle").read_bytes())


def as_lists(outputs):
    return [rows.numpy().tolist() for rows in outputs]


@pytest.mark.parametrize("name", ["tokenizer_usual", "tokenizer_none", "tokenizer_some"])
def test_a_pickled_tokenizer(name):
    for tokenizer in (old := unpickled(name)), pickle.loads(pickle.dumps(old)):
        rows = tokenizer.encode_batch(TEXTS).padded()["token_ids"]
        assert {"rows": rows.tolist(), "decoded": tokenizer.decode_batch(rows, True)} == THEN[name]


def test_pickled_encodings():
    """They are the windows of two texts, padded on the left with id 7."""
    rows = unpickled("encodings")
    assert rows.text_index.tolist() == THEN["encodings"]["text_index"]
    assert rows.padded()["token_ids"].tolist() == THEN["encodings"]["rows"]


def test_pickled_layers():
    assert unpickled("layer")(TEXTS).numpy().tolist() == THEN["layer"]
    rows = unpickled("chat")([{"role": "user", "content": "The ferry"}])
    assert rows["token_ids"].numpy().tolist() == THEN["chat"]


def test_a_model_and_the_calls_that_it_recorded(tmp_path):
    model = keras.saving.load_model(DATA / "model.keras")
    model.save(tmp_path / "again.keras")
    for same in model, keras.saving.load_model(tmp_path / "again.keras"):
        assert as_lists(same(tf.constant(TEXTS))) == THEN["model"]


def test_a_new_call_of_an_old_layer_has_the_new_meaning():
    layer = keras.saving.load_model(DATA / "model.keras").layers[1]
    with zipfile.ZipFile(DATA / "model.keras") as archive:
        rebuilt = keras.models.model_from_json(archive.read("config.json"))
    text = keras.Input((), dtype="string")
    for same in layer, rebuilt.layers[1]:
        model = keras.Model(text, same(text, allowed_special="none"))
        assert layer.token_to_id("<think>") not in model(tf.constant(["<think>"])).numpy()
    assert as_lists(rebuilt(tf.constant(TEXTS))) == THEN["model"]


def test_a_device_model():
    model = keras.saving.load_model(DATA / "device.keras")
    assert as_lists(model(model.layers[2].to_bytes(TEXTS))) == THEN["device"]


def test_an_export_with_the_op():
    require_kernel()
    saved = tf.saved_model.load(str(DATA / "export"))
    assert saved.tokenize(tf.constant(TEXTS)).numpy().tolist() == THEN["export"]


def test_a_saved_folder_with_the_upgrade_steps_of_the_changelog():
    tokenizer = Tokenizer.from_pretrained(
        DATA / "folder", add_special_tokens=False, allowed_special="all"
    )
    assert tokenizer.encode_batch(TEXTS).to_list() == THEN["folder"]
    assert (tokenizer.pad_token_id, tokenizer.mask_token_id) == (0, 302)
