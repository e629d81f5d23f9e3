"""`engine="native"` where people use it, and where it is not built."""

import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_bpe
from tests.support import corpora, engines, pairs, real_tokenizers
from tests.support.pairs import reference_ids

TEXTS = ["Good film!", "", "Dreadful,<|endoftext|> très 😀"]


@pytest.fixture(scope="module")
def expected():
    return reference_ids(real_tokenizers.reference("gpt2"), TEXTS)


def native(**options):
    return pairs.real("gpt2").with_special_tokens(engine="native", **options)


def native_ids(layer, texts):
    return layer.core.encode_batch(texts).to_list()


def small_model():
    layer = pairs.made_up([("a", "b")])[0].with_special_tokens(engine="native", sequence_length=3)
    return keras.Sequential([keras.Input((), dtype="string"), layer])


@engines.only("native")
def test_eagerly_in_a_function_and_in_tf_data(expected):
    layer = native()
    function = tf.function(lambda texts: layer(texts)).get_concrete_function(tf.constant(TEXTS))
    assert "KerasBpeEncode" in {op.type for op in function.graph.get_operations()}
    assert function(tf.constant(TEXTS)).to_list() == layer(TEXTS).to_list() == expected
    data = tf.data.Dataset.from_tensor_slices(TEXTS * 20)
    assert [ids.numpy().tolist() for ids in data.map(layer, 4)] == expected * 20
    assert [row for ids in data.batch(7).map(layer, 4) for row in ids.to_list()] == expected * 20


@pytest.mark.parametrize(
    "options",
    [
        {"dtype": "string", "allowed_special": "none", "return_padding_mask": True},
        {"dtype": "int64", "sequence_length": 4, "padding_side": "left", "add_end_token": True},
    ],
)
def test_the_same_tensors_as_the_graph_engine(options):
    def results(engine):
        layer = pairs.real("gpt2").with_special_tokens(engine=engine, **options)
        for texts in (b"a\0\xff\0", [], TEXTS, [TEXTS, TEXTS], tf.ragged.constant([TEXTS, []])):
            yield repr(layer(texts))
            yield repr(layer(texts, text_pair=texts))
            yield repr(layer.tokenize_with_offsets(texts, text_pair=texts))
            yield repr(layer.pretokenize(texts))
            yield repr(layer.count_tokens(texts))

    with engines.only("graph"):
        expected = list(results("graph"))
    with engines.only("native"):
        assert list(results("native")) == expected


@pytest.mark.parametrize("side", ["left", "right"])
def test_numpy_rows_are_framed_and_truncated_but_not_padded(side):
    reference = real_tokenizers.reference("roberta")
    reference = reference.from_str(reference.to_str())
    reference.enable_truncation(6, direction=side)
    layer = pairs.real("roberta").with_special_tokens(
        add_special_tokens=True, sequence_length=6, truncation_side=side
    )
    assert native_ids(layer, TEXTS) == [row.ids for row in reference.encode_batch(TEXTS)]


def test_numpy_inputs(expected):
    for texts in (iter(TEXTS), np.array(TEXTS), np.array(TEXTS, object)):
        assert native_ids(native(), texts) == expected
    assert native_ids(native(), TEXTS[0]) == expected[:1]
    assert native().core.encode_batch([]).row_splits.tolist() == [0]
    for wrong in ({"text": TEXTS}, None):
        with pytest.raises(TypeError, match="such as one column"):
            native().core.encode_batch(wrong)
    with pytest.raises(ValueError, match="threads is an integer of at least 1"):
        native().core.encode_batch(TEXTS, threads=0)


@pytest.mark.integration
def test_export_writes_the_graph_engine(tmp_path):
    model = small_model()
    assert model.predict(tf.constant(["abc"]), verbose=0).tolist() == [[256, 99, 0]]
    keras_bpe.export(model, tmp_path / "model")
    keras_bpe.export(model.layers[0], tmp_path / "layer")
    for name in ("model", "layer"):
        assert b"KerasBpeEncode" not in (tmp_path / name / "saved_model.pb").read_bytes()
    loaded = tf.saved_model.load(tmp_path / "model")
    assert loaded.serve(tf.constant(["abc"])).numpy().tolist() == [[256, 99, 0]]


def test_an_export_with_the_op(tmp_path):
    small_model().export(str(tmp_path / "model"), verbose=False)
    stock = small_model().layers[0].with_special_tokens(engine="auto")
    keras_bpe.export(stock, tmp_path / "layer", engine="native")
    for name in ("model", "layer"):
        assert b"KerasBpeEncode" in (tmp_path / name / "saved_model.pb").read_bytes()
    model, layer = (tf.saved_model.load(tmp_path / name) for name in ("model", "layer"))
    assert model.serve(tf.constant(["abc"])).numpy().tolist() == [[256, 99, 0]]
    assert layer.detokenize(**layer.tokenize(tf.constant(["abc"])))["text"].numpy() == b"abc"
    with pytest.raises(ValueError, match='engine is "graph" or "native"'):
        keras_bpe.export(stock, tmp_path / "layer", engine="auto")


def test_where_the_kernel_is_not_built(tmp_path):
    model = small_model()
    model.save(tmp_path / "model.keras")
    assert pickle.loads(pickle.dumps(model.layers[0])).engine == "native"
    with engines.without_kernel():
        with pytest.warns(UserWarning, match="runs on the graph engine"):
            opened = keras.saving.load_model(tmp_path / "model.keras")
        assert opened(tf.constant(["abc"])).numpy().tolist() == [[256, 99, 0]]
        with pytest.raises(ImportError, match="Install a C\\+\\+17 compiler"):
            pairs.made_up()[0].with_special_tokens(engine="native")


def test_training_gives_the_same_tokenizer_without_the_kernel(everything):
    count, size = (1000, 16_000) if everything else (20, 2000)
    documents = [text for name in corpora.NAMES for text in corpora.documents(name)[:count]]
    options = {
        "forced_tokens": [" zebrafish", "qqqq"],
        "special_tokens": ["self"],
        "progress": False,
    }
    with engines.without_kernel():
        expected = keras_bpe.train(documents, size, **options).get_config()["vocabulary"]
    assert keras_bpe.train(documents, size, **options).get_config()["vocabulary"] == expected
