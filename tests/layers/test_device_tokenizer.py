"""DeviceTokenizer's input, config and errors, and what JAX makes of it."""

import json
import pickle
import re

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_bpe import DeviceTokenizer
from tests.support import pairs, real_tokenizers
from tests.support.processes import run_python


@pytest.fixture(scope="module")
def tokenizer():
    return pairs.made_up(added_tokens=[pairs.added("<s>", "special")])[0]


@pytest.mark.parametrize(
    ("side", "normalizer", "rows", "lengths"),
    [
        ("right", None, [b"e\xcc\x81\0", b"\0\0\0\0", b"\xff\0\0\0", b"abcd"], [3, 0, 2, 6]),
        (
            "left",
            {"type": "NFC"},
            [b"\xc3\xa9\0\0", b"\0\0\0\0", b"\xff\0\0\0", b"cdef"],
            [2, 0, 2, 6],
        ),
    ],
)
def test_to_bytes_is_the_same_in_python_and_in_tf_data(side, normalizer, rows, lengths):
    layer = DeviceTokenizer(pairs.made_up(normalizer=normalizer)[0], 4, 4, truncation_side=side)
    texts = ["e\u0301".encode(), b"", b"\xff\0", b"abcdef"]
    dataset = tf.data.Dataset.from_tensor_slices(texts)
    batched = dataset.batch(4).map(layer.to_bytes)
    assert batched.element_spec == (
        tf.TensorSpec([None, 4], tf.uint8),
        tf.TensorSpec([None], tf.int32),
    )
    ways = [
        layer.to_bytes(["e\u0301", *texts[1:]]),
        layer.to_bytes(np.array(texts, object)),
        map(np.stack, zip(*map(layer.to_bytes, texts), strict=True)),
        next(batched.as_numpy_iterator()),
        next(dataset.map(layer.to_bytes).batch(4).as_numpy_iterator()),
    ]
    for data, sizes in ways:
        assert (data.dtype, sizes.dtype) == ("uint8", "int32")
        assert (list(map(bytes, data)), sizes.tolist()) == (rows, lengths)
    for nothing in ([], tf.zeros([0], tf.string)):
        assert [part.shape for part in layer.to_bytes(nothing)] == [(0, 4), (0,)]


@pytest.mark.parametrize(
    "copy",
    [
        lambda layer: DeviceTokenizer.from_config(json.loads(json.dumps(layer.get_config()))),
        lambda layer: pickle.loads(pickle.dumps(layer)),
    ],
    ids=["from_config", "pickle"],
)
def test_a_copy_keeps_every_option(tokenizer, copy):
    options = {"allowed_special": ["<s>"], "add_end_token": True, "padding_side": "left"}
    layer = DeviceTokenizer(tokenizer.with_special_tokens(end_token="<s>"), 8, 4, **options)
    config = copy(layer).get_config()
    assert config == layer.get_config()
    assert config.items() >= {**options, "max_bytes": 8, "sequence_length": 4}.items()


def test_a_functional_model_keeps_the_allowed_tokens_of_a_call(tokenizer):
    rows = keras.Input((8,), dtype="uint8"), keras.Input((), dtype="int32")
    model = keras.Model(rows, DeviceTokenizer(tokenizer, 8, 4)(rows, allowed_special=set()))
    model = keras.Model.from_config(json.loads(json.dumps(model.get_config())))
    result = model(model.layers[-1].to_bytes(["<s>"]))
    assert result["token_ids"].numpy().tolist() == [[*b"<s>", 0]]


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda tok, _: DeviceTokenizer("gpt2", 8, 4), TypeError, "from_pretrained"),
        (lambda tok, _: DeviceTokenizer(tok, 0, 4), ValueError, "max_bytes is an integer"),
        (lambda tok, _: DeviceTokenizer(tok, 8, None), TypeError, "sequence_length is an integer"),
        (lambda tok, _: DeviceTokenizer(tok, 8, 4, allowed_special=["x"]), ValueError, "'x'"),
        (lambda tok, _: DeviceTokenizer(tok, 8, 4, dtype="int64"), ValueError, "int32"),
        (lambda _, layer: layer(["a", "b"]), TypeError, "to_bytes"),
        (lambda _, layer: layer(layer.to_bytes("a")), ValueError, "a list of texts"),
        (lambda _, layer: layer((np.zeros((1, 9), "uint8"), np.ones(1, int))), ValueError, "8"),
        (lambda _, layer: layer((np.zeros((1, 8), "uint8"), np.ones(2, int))), ValueError, "batch"),
        (lambda _, layer: layer([keras.Input((8,)), keras.Input(())]), TypeError, "uint8"),
        (lambda _, layer: layer.to_bytes([["a"]]), TypeError, "row 0. Received list"),
        (lambda _, layer: layer.to_bytes(None), TypeError, "NoneType"),
        (lambda _, layer: layer.to_bytes(tf.constant([1])), TypeError, "int32"),
        (lambda _, layer: layer.to_bytes(tf.ragged.constant([["a"]])), TypeError, "flat batch"),
        (lambda _, layer: layer.to_bytes(["\ud800"]), ValueError, "lone surrogate"),
    ],
)
def test_a_mistake_is_named(tokenizer, mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(tokenizer, DeviceTokenizer(tokenizer, 8, 4))


@pytest.fixture(scope="module")
def on_jax(texts):
    """What four CPU devices give without TensorFlow, and the programs for them and for others."""
    code = """
        import json, sys
        sys.modules["tensorflow"] = None
        import jax, keras_bpe
        from jax.sharding import Mesh, NamedSharding, PartitionSpec

        tokenizer = keras_bpe.BytePairTokenizer.from_pretrained(sys.argv[1])
        layer = keras_bpe.DeviceTokenizer(tokenizer, max_bytes=64, sequence_length=12)
        rows = layer.to_bytes([text for text in json.loads(sys.argv[2]) for _ in range(8)])
        step = jax.jit(lambda tables, rows: layer.stateless_call([], tables, rows)[0])
        tables = [variable.value for variable in layer.non_trainable_variables]
        lowered = {
            platform: jax.export.export(step, platforms=[platform])(tables, rows).mlir_module()
            for platform in ("tpu", "cuda")
        }
        # As Keras's "xla_saved_model" and "tf_saved_model" do, for any size of batch.
        any_batch = jax.export.symbolic_args_specs(rows, ("b, _", "b"))
        stored = jax.export.export(step)(tables, any_batch).serialize()
        exported = jax.export.deserialize(stored).call(tables, rows)["token_ids"].tolist()

        mesh = Mesh(jax.devices(), ["batch"])
        tables = jax.device_put(tables, NamedSharding(mesh, PartitionSpec()))
        rows = jax.device_put(rows, NamedSharding(mesh, PartitionSpec("batch")))
        sharded = step.lower(tables, rows).compile()
        ids = sharded(tables, rows)["token_ids"]
        shards = [shard.data.tolist() for shard in ids.addressable_shards]

        small = keras_bpe.DeviceTokenizer(keras_bpe.Tokenizer({"a": 0, "aa": 1}, ["a a"]), 3, 2)
        here = [jax.device_put(table.value, jax.devices()[1]) for table in small.weights]
        there = jax.device_put(small.to_bytes(["aaa"]), jax.devices()[2])
        moved = small.stateless_call([], here, there)[0]["token_ids"].tolist()
        results = {"shards": shards, "exported": exported, "moved": moved}
        print(json.dumps({**lowered, **results, "sharded": sharded.as_text()}))
    """
    flags = "--xla_force_host_platform_device_count=4 --xla_backend_optimization_level=0"
    arguments = real_tokenizers.folder("gpt2"), json.dumps(texts)
    environment = {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu", "XLA_FLAGS": flags}
    return run_python(code, *arguments, **environment)


@pytest.mark.integration
@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_it_lowers_to_a_small_program_of_32_bit_integers(on_jax, platform):
    program = on_jax[platform]
    assert "stablehlo.while" in program and "custom_call" not in program
    results = re.findall(r"-> tensor<(?:\d+x)*(\w+)>", program)
    assert set(results) <= {"i1", "ui8", "i32", "ui32"} and "i32" in results
    assert len(program) < 800_000  # GPT-2's tables have 4 MB.


@pytest.mark.integration
def test_a_program_for_any_size_of_batch_is_stored(on_jax, expected):
    assert on_jax["exported"][::8] == [(row + [50256] * 12)[:12] for row in expected]


@pytest.mark.integration
def test_rows_on_another_device_move_to_the_tables(on_jax):
    assert on_jax["moved"] == [[1, 0]]


@pytest.mark.integration
def test_each_device_tokenizes_its_own_rows_without_tensorflow(on_jax, expected):
    assert on_jax["shards"] == [[(row + [50256] * 12)[:12]] * 8 for row in expected]
    exchanges = re.findall(r"= (\w+\[[\d,]*\])\S* (all-|collective-)", on_jax["sharded"])
    assert exchanges and {shape for shape, _ in exchanges} == {"pred[]"}
