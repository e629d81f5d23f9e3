"""The layer in tf.data and in models."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_bpe import BytePairTokenizer
from tests.support import engines, pairs, real_tokenizers
from tests.support.processes import run_python
from tests.support.variants import mostly_in_integration

pytestmark = pytest.mark.optimized

LABELS = np.array([1.0, 0.0, 1.0, 0.0])


def fresh(**options):
    return BytePairTokenizer.from_pretrained(real_tokenizers.folder("gpt2"), **options)


@engines.only("graph")
def test_tf_data(texts, expected, tmp_path):
    layer = fresh(engine="graph")  # Its first call is inside the pipeline.
    path = tmp_path / "lines.txt"
    path.write_text("\n".join(texts * 16), "utf-8")
    lines = tf.data.TextLineDataset(path)
    for parallel in (None, 4):
        unbatched = lines.map(layer, num_parallel_calls=parallel)
        assert [ids.numpy().tolist() for ids in unbatched] == expected * 16
        batched = lines.batch(3).map(layer, num_parallel_calls=parallel)
        assert [row for ids in batched for row in ids.to_list()] == expected * 16
    assert [text.numpy().decode() for text in unbatched.map(layer.detokenize)] == texts * 16


def test_the_graph_has_no_python_callback_and_no_state():
    layer = pairs.real("gpt2")
    function = tf.function(lambda texts: layer.detokenize(layer(texts)), autograph=False)
    graph = function.get_concrete_function(tf.TensorSpec([None], tf.string)).graph.as_graph_def()
    ops = {node.op for body in graph.library.function for node in body.node_def}
    assert "LookupTableFindV2" in ops
    assert not [op for op in ops if "PyFunc" in op or "Insert" in op or "Variable" in op]


@pytest.mark.parametrize("sequence_length", mostly_in_integration([None, 12], quick=[None]))
@engines.only("graph")
def test_fit_and_predict_on_raw_strings(texts, sequence_length):
    keras.utils.set_random_seed(0)
    layer = fresh(sequence_length=sequence_length, engine="graph")
    model = keras.Sequential(
        [
            layer,
            keras.layers.Embedding(layer.vocabulary_size(), 4),
            keras.layers.GlobalAveragePooling1D(),
            keras.layers.Dense(1, "sigmoid"),
        ]
    )
    model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy")
    assert not layer.supports_jit and not model.jit_compile
    model.fit(np.array(texts, object), LABELS, epochs=20, verbose=0)
    assert model.predict(tf.constant(texts), verbose=0).round().ravel().tolist() == LABELS.tolist()


def test_a_functional_model_with_a_mask_and_pairs(texts, expected, engine):
    first, second = keras.Input((), dtype="string"), keras.Input((), dtype="string")
    layer = fresh(sequence_length=16, return_padding_mask=True, engine=engine)
    model = keras.Model([first, second], layer(first, {"<|endoftext|>"}, text_pair=second))
    model = keras.Model.from_config(model.get_config())
    ids, mask = model.predict([tf.constant(texts), tf.constant(["!"] * 4)], verbose=0)
    assert [row[kept].tolist() for row, kept in zip(ids, mask, strict=True)] == [
        [*row, 0] for row in expected
    ]


@pytest.mark.integration
def test_tf_data_feeds_a_model_on_jax(texts, expected):
    code = """
        import json, sys
        import keras, keras_bpe, tensorflow as tf
        layer = keras_bpe.BytePairTokenizer.from_pretrained(sys.argv[1], sequence_length=12)
        data = tf.data.Dataset.from_tensor_slices((json.loads(sys.argv[2]), [1.0, 0.0, 1.0, 0.0]))
        data = data.batch(4).map(lambda text, label: (layer(text), label))
        keras.utils.set_random_seed(0)
        embedding = keras.layers.Embedding(layer.vocabulary_size(), 4)
        model = keras.Sequential([embedding, keras.layers.Flatten(), keras.layers.Dense(1)])
        model.compile(keras.optimizers.SGD(0.05), "mse")
        losses = model.fit(data, epochs=5, verbose=0).history["loss"]
        print(json.dumps([next(iter(data))[0].numpy().tolist(), losses]))
    """
    folder = real_tokenizers.folder("gpt2")
    ids, losses = run_python(code, folder, json.dumps(texts), KERAS_BACKEND="jax")
    assert ids == [(row + [50256] * 12)[:12] for row in expected]
    assert losses[-1] < losses[0]


@pytest.mark.integration
def test_tf_data_feeds_a_compiled_step_on_two_devices(texts, expected):
    # `fit` turns `jit_compile` off where there are several replicas, so the step is our own.
    code = """
        import json, sys
        import keras, keras_bpe, tensorflow as tf
        (cpu,) = tf.config.list_physical_devices("CPU")
        halves = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(cpu, halves)
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        with strategy.scope():
            layer = keras_bpe.BytePairTokenizer.from_pretrained(sys.argv[1], sequence_length=12)
            weights = tf.Variable(tf.ones([layer.vocabulary_size()]))
        data = tf.data.Dataset.from_tensor_slices(json.loads(sys.argv[2])).batch(4).map(layer)

        @tf.function(jit_compile=True)
        def replica_step(ids):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.gather(weights, ids))
            return tf.convert_to_tensor(tape.gradient(loss, weights))

        # Handed to `run` directly, the step would be compiled for both devices as one program.
        step = tf.function(lambda batch: strategy.run(lambda ids: replica_step(ids), [batch]))
        (batch,) = strategy.experimental_distribute_dataset(data)
        gradients = strategy.experimental_local_results(step(batch))
        print(json.dumps([tf.where(gradient)[:, 0].numpy().tolist() for gradient in gradients]))
    """
    touched = run_python(code, real_tokenizers.folder("gpt2"), json.dumps(texts))
    rows = [(row + [50256] * 12)[:12] for row in expected]
    assert touched == [sorted({*rows[0], *rows[1]}), sorted({*rows[2], *rows[3]})]
