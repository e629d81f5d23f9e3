"""An export's warm-up requests, read with TensorFlow Serving's own protos and replayed."""

import keras
import pytest
import tensorflow as tf

import keras_bpe
from tests.support import pairs, real_tokenizers
from tests.support.downloads import wheel


@pytest.fixture
def replay(monkeypatch):
    monkeypatch.syspath_prepend(wheel("tensorflow_serving_api", "2.21.0"))
    from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

    def requests_and_answers(folder):
        signatures = tf.saved_model.load(str(folder)).signatures
        path = folder / "assets.extra" / "tf_serving_warmup_requests"
        answered = {name: [] for name in signatures}
        for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
            request = PredictionLog.FromString(record).predict_log.request
            inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
            name = request.model_spec.signature_name
            tensors = keras.tree.map_structure(tf.constant, inputs)
            answered[name].append((inputs, signatures[name](**tensors)))
        return answered

    return requests_and_answers


@pytest.mark.integration
def test_every_signature_is_warmed_up(replay, tmp_path):
    keras_bpe.export(pairs.real("smollm2"), tmp_path)
    answered = replay(tmp_path)
    assert "chat" in answered and all(answered.values())
    texts = [inputs["text"][0].decode() for inputs, _ in answered["tokenize"]]
    ids = [outputs["token_ids"][0].numpy().tolist() for _, outputs in answered["tokenize"]]
    assert ids == pairs.reference_ids(real_tokenizers.reference("smollm2"), texts)
    assert any("<|endoftext|>" in text and not text.isascii() for text in texts)
    assert max(len(word) for text in texts for word in text.split()) > 512


def model_around(*layers):
    return keras.Sequential([keras.Input((), dtype="string"), *layers])


def test_a_model_is_warmed_up_and_can_be_exported_again(replay, tmp_path):
    model = model_around(keras.layers.Lambda(tf.strings.length, output_shape=()))
    for _ in range(2):
        keras_bpe.export(model, tmp_path)
    answered = replay(tmp_path)
    assert {name: len(calls) for name, calls in answered.items()} == {
        "serve": 3,
        "serving_default": 3,
    }


def test_requests_that_a_model_rejects_are_left_out(replay, tmp_path):
    model = model_around(keras.layers.Lambda(tf.strings.to_number, output_shape=()))
    for _ in range(2):
        keras_bpe.export(model, tmp_path)
    assert not any(replay(tmp_path).values())
