"""By default the kernel's op runs in tf.data and Keras's loops, and never leaves the process."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_bpe
from keras_bpe import BytePairTokenizer, TokenEmbedding
from keras_bpe.core.vocabulary import setup_of
from tests.support import engines
from tests.support.processes import run_python

TEXTS, IDS = ["abba", "b"], [[2, 1, 0], [1]]
STRINGS = tf.TensorSpec([None], tf.string)


@pytest.fixture
def layer():
    return BytePairTokenizer({"a": 0, "b": 1, "ab": 2}, ["a b"])


def classifier(layer):
    body = TokenEmbedding(layer, 2), keras.layers.GlobalAveragePooling1D()
    return keras.Sequential([keras.Input((), dtype="string"), layer, *body])


class Subclass(keras.Model):
    input_dtype = "string"

    def __init__(self, layer):
        super().__init__()
        self.parts = [layer, TokenEmbedding(layer, 2), keras.layers.GlobalAveragePooling1D()]
        self.score = keras.layers.Dense(2)

    def call(self, x):
        for part in self.parts:
            x = part(x)
        return self.score(x)


def run_every_loop(model, **options):
    texts, labels = tf.constant(TEXTS * 2), tf.zeros([4, 2])
    model.compile("sgd", "mse", **options)
    model.fit(texts, labels, batch_size=2, verbose=0)
    model.evaluate(texts, labels, batch_size=2, verbose=0)
    return model.predict(texts, batch_size=2, verbose=0)[:2]


def test_datasets_take_the_op_and_build_no_tables(layer):
    data = tf.data.Dataset.from_tensors(TEXTS)
    ways = [
        lambda: data.map(layer),
        lambda: data.map(lambda texts: tf.cond(tf.size(texts) > 0, *[lambda: layer(texts)] * 2)),
        lambda: data.interleave(lambda texts: tf.data.Dataset.from_tensors(texts).map(layer)),
    ]
    with engines.only("native"):
        assert [next(iter(way())).to_list() for way in ways] == [IDS] * 3
    assert "graph" not in vars(setup_of(layer).engines)


@pytest.mark.parametrize("steps", [1, 2])
@pytest.mark.parametrize("make", [classifier, Subclass])
def test_keras_s_loops_take_the_op_and_build_no_tables(layer, make, steps, tmp_path):
    with engines.only("native"):
        run_every_loop(model := make(layer), steps_per_execution=steps)
    model.save_weights(tmp_path / "model.weights.h5")
    assert "graph" not in vars(setup_of(layer).engines)


def test_without_the_kernel_they_take_stock_ops(layer):
    with engines.without_kernel(), engines.only("graph"):
        assert next(iter(tf.data.Dataset.from_tensors(TEXTS).map(layer))).to_list() == IDS


def saved_function(function, model, folder):
    module = tf.Module()
    module.model, module.serve = model, function
    tf.saved_model.save(module, folder)


def mapping(model):
    return lambda texts: tf.data.Dataset.from_tensors(texts).map(model).get_single_element()


def used_by_a_dataset(model):
    function = tf.function(lambda texts: model(texts), input_signature=[STRINGS])
    next(iter(tf.data.Dataset.from_tensors(TEXTS).map(function)))
    return function


def named_like_a_step(model):
    @tf.function(input_signature=[STRINGS])
    def one_step_on_data(texts):
        return model(texts)

    return one_step_on_data


def through_an_archive(model, folder):
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", model.call, [STRINGS])
    archive.write_out(folder, verbose=False)


FUNCTIONS = {
    "a concrete function": lambda model: tf.function(model.call).get_concrete_function(STRINGS),
    "one that maps a dataset": lambda model: tf.function(mapping(model), [STRINGS]),
    "one that a dataset has called": used_by_a_dataset,
    "one that is named like a step": named_like_a_step,
}
WAYS_TO_SAVE = {
    "keras_bpe.export": keras_bpe.export,
    "model.export": lambda model, folder: model.export(folder, verbose=False),
    "tf.saved_model.save": tf.saved_model.save,
    "an archive": through_an_archive,
} | {
    name: lambda model, folder, make=make: saved_function(make(model), model, folder)
    for name, make in FUNCTIONS.items()
}


@pytest.mark.integration
@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_after_fit_nothing_that_is_saved_holds_the_op(layer, way, tmp_path):
    expected = run_every_loop(model := classifier(layer))
    WAYS_TO_SAVE[way](model, str(tmp_path))
    assert b"KerasBpe" not in (tmp_path / "saved_model.pb").read_bytes()
    saved = tf.saved_model.load(str(tmp_path))
    serve = getattr(saved, "serve", None) or saved.signatures["serving_default"]
    np.testing.assert_allclose(tf.nest.flatten(serve(tf.constant(TEXTS)))[0], expected, atol=1e-6)


def test_a_step_that_keras_traced_with_the_op_cannot_be_saved(layer, tmp_path):
    engines.require_kernel()
    run_every_loop(model := classifier(layer))
    traced = model.predict_function.get_concrete_function([tf.constant(TEXTS)])
    with pytest.raises(ValueError, match="Export the model itself"):
        saved_function(traced, model, str(tmp_path))


@pytest.mark.integration
def test_no_dataset_holds_the_op_in_a_process_with_remote_devices():
    code = """
        import json, socket, keras_bpe, tensorflow as tf
        with socket.create_server(("localhost", 0)) as free:
            cluster = tf.train.ClusterSpec({"worker": [f"localhost:{free.getsockname()[1]}"]})
        layer = keras_bpe.BytePairTokenizer({"a": 0, "b": 1, "ab": 2}, ["a b"])

        def has_the_op():
            data = tf.data.Dataset.from_tensors(["ab"])
            graphs = (
                tf.raw_ops.DatasetToGraphV2(
                    input_dataset=tf.data.experimental.to_variant(each), external_state_policy=1
                )
                for each in (data.map(layer), keras_bpe.pack(data, layer, 2, add_end_token=False))
            )
            return [b"KerasBpe" in graph.numpy() for graph in graphs]

        before, server = has_the_op(), tf.distribute.Server(cluster, "worker", 0)
        tf.config.experimental_connect_to_cluster(cluster, make_master_device_default=False)
        print(json.dumps([before, has_the_op()]))
    """
    engines.require_kernel()
    assert run_python(code) == [[True, True], [False, False]]
