"""An export's warm-up requests, read with TensorFlow Serving's own protos and replayed."""

import keras
import pytest
import tensorflow as tf

import keras_bpe
from keras_bpe.engines.graph.excerpts import LEAST_SAVING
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
    assert max(len(set(text.split())) for text in texts) > 200


@pytest.mark.integration
def test_a_request_needs_a_second_excerpt(replay, tmp_path):
    keras_bpe.export(pairs.real("gpt2").replace(sequence_length=128), tmp_path)
    inputs, _ = replay(tmp_path)["tokenize"][-1]
    text, reach = inputs["text"][0].decode(), 128 * 6
    (ids,) = pairs.reference_ids(real_tokenizers.reference("gpt2"), [text[: reach + 256]])
    assert len(text) - reach > LEAST_SAVING and len(ids) < 128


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


def test_requests_that_a_user_added_are_never_deleted(tmp_path):
    model = model_around(keras.layers.Lambda(tf.strings.length, output_shape=()))
    keras_bpe.export(model, tmp_path)
    path = tmp_path / "assets.extra" / "tf_serving_warmup_requests"
    ours = list(tf.data.TFRecordDataset(str(path)).as_numpy_iterator())
    with tf.io.TFRecordWriter(str(path)) as records:
        for record in *ours, b"a request of my own":
            records.write(record)
    with pytest.raises(FileExistsError, match="tf_serving_warmup_requests"):
        keras_bpe.export(model, tmp_path)
    assert b"a request of my own" in path.read_bytes()


@pytest.mark.slow
def test_a_nested_tokenizer_s_special_token_is_a_sample(replay, tmp_path):
    tokenizer = pairs.real("gpt2").with_special_tokens(sequence_length=4)
    keras_bpe.export(model_around(model_around(tokenizer)), tmp_path)
    texts = [text[0] for inputs, _ in replay(tmp_path)["serve"] for text in inputs.values()]
    assert any(b"<|endoftext|>" in text for text in texts)


def test_requests_that_a_model_rejects_are_left_out(replay, tmp_path):
    model = model_around(keras.layers.Lambda(tf.strings.to_number, output_shape=()))
    for _ in range(2):
        keras_bpe.export(model, tmp_path)
    assert not any(replay(tmp_path).values())
