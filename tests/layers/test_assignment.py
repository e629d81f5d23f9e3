"""Assigning an option takes effect or raises, and a layer that is dropped frees its tables."""

import gc

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_bpe import BytePairTokenizer, ChatEncoder, DeviceTokenizer, Tokenizer
from keras_bpe.core.options import OPTIONS
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.layers.outputs import REQUEST_OPTIONS

VOCABULARY = {"a": 0, "b": 1, "ab": 2, "Ġ": 3, "<s>": 4, "</s>": 5}
VALUES = {
    "sequence_length": 5,
    "add_prefix_space": True,
    "unsplittable_tokens": ["<s>"],
    "allowed_special": "none",
    "start_token": "a",
    "end_token": "a",
    "pad_token": "a",
    "pad_with_end_token": False,
    "add_start_token": True,
    "add_end_token": True,
    "add_special_tokens": False,
    "return_padding_mask": True,
    "truncation": "only_first",
    "truncation_side": "left",
    "padding": "longest",
    "pad_to_multiple_of": 2,
    "padding_side": "left",
    "document_codec": "eof",
    "engine": "graph",
    "chat_template": "{{ messages }}",
    "outputs": ["starts"],
    "spans": "characters",
    "stride": 1,
    "is_split_into_words": True,
}


def small(**options):
    core = Tokenizer(VOCABULARY, ["a b"], start_token="<s>", end_token="</s>", sequence_length=4)
    return BytePairTokenizer(core, **options)


def options_of(layer):
    return layer.get_config() | {"name": None}


@pytest.mark.parametrize("name", [*OPTIONS, *REQUEST_OPTIONS])
def test_assigning_is_as_replace(name):
    layer = small()
    before, replaced = options_of(layer), layer.replace(**{name: VALUES[name]})
    assert options_of(layer) == before != options_of(replaced)
    setattr(layer, name, VALUES[name])
    assert options_of(layer) == options_of(replaced)
    assert str(layer(["ab b ab a", "b"])) == str(replaced(["ab b ab a", "b"]))


def test_options_read_back():
    layer = small()
    layer.pad_token, layer.outputs, layer.end_token_id = "b", ["starts"], 0
    assert (layer.pad_token, layer.pad_token_id, layer.outputs) == ("b", 1, ("starts",))
    assert (layer.end_token, layer.core.end_token_id) == ("a", 0)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("stride", 4),
        ("sequence_length", 1),
        ("pad_token", "?"),
        ("end_token", None),
        ("padding", True),
    ],
)
def test_a_wrong_value_raises_at_once_and_changes_nothing(name, value):
    layer = small(stride=1)
    before = options_of(layer)
    with pytest.raises(ValueError, match=f"{name}|stride"):
        setattr(layer, name, value)
    assert options_of(layer) == before


def test_a_layer_in_a_traced_graph_refuses_all_but_the_engine():
    layer = small()
    model = keras.Sequential([keras.Input((), dtype="string"), layer])
    layer.padding_side = "left"
    assert model.predict(tf.constant(["ab"]), verbose=0).tolist() == [[5, 5, 5, 2]]
    with pytest.raises(AttributeError, match=r"traced graph.*layer.replace\(padding_side"):
        layer.padding_side = "right"
    layer.engine = "graph"


def test_the_other_layers_options_are_fixed():
    for layer in (
        DeviceTokenizer(small(), 8, 4),
        ChatEncoder(small(), {"turns": {"*": "{content}"}}),
    ):
        for name in "sequence_length", "padding_side", "allowed_special":
            with pytest.raises(AttributeError, match=f"{name} is fixed"):
                setattr(layer, name, VALUES[name])


def test_a_subclass_cannot_hide_an_option():
    with pytest.raises(TypeError, match="Left.padding_side would hide"):
        type("Left", (BytePairTokenizer,), {"padding_side": "left"})


def test_a_method_of_the_tokenizer_is_pointed_to():
    with pytest.raises(AttributeError, match="Use layer.core.encode"):
        small().encode("ab")
    assert not hasattr(small(), "image_token_id")


@pytest.mark.parametrize("side", ["left", "right"])
def test_padding_to_the_longest(side, engine):
    layer = small(padding="longest", padding_side=side, engine=engine, return_padding_mask=True)
    traced = tf.function(layer, input_signature=[tf.TensorSpec([None, 1], tf.string)])
    for call in layer, traced:
        ids, mask = call(tf.constant([["abb"], ["b"]]))
        assert ids.numpy().tolist() == [[[2, 1]], [[1, 5] if side == "right" else [5, 1]]]
        assert np.array_equal(mask, ids != 5)
        assert call(tf.constant([["bbbbbb"]]))[0].shape == (1, 1, 4)
    assert layer(keras.Input((), dtype="string"))[0].shape == (None, None)


@pytest.fixture
def quick_collections():
    gc.freeze()
    yield
    gc.unfreeze()


def test_tables_live_as_long_as_a_dataset_uses_them_and_no_longer(quick_collections):
    layer = small(engine="graph")
    rows = iter(tf.data.Dataset.from_tensor_slices(["abab", "bab"]).map(layer))
    handles = [
        tf.identity(table.resource_handle) for table in setup_of(layer).engines.resources("graph")
    ]
    del layer
    gc.collect()
    assert [row.numpy().tolist() for row in rows] == [[2, 2, 5, 5], [1, 2, 5, 5]]
    del rows
    gc.collect()
    assert handles
    for handle in handles:
        with pytest.raises(tf.errors.OpError, match="not initialized|does not exist"):
            tf.raw_ops.LookupTableSizeV2(table_handle=handle)


def test_tables_that_are_dropped_during_an_export_are_freed_after_it(quick_collections):
    layer = small(engine="graph")
    layer(["a"])
    handles = [
        tf.identity(table.resource_handle) for table in setup_of(layer).engines.resources("graph")
    ]
    with tf.Graph().as_default():
        del layer
        gc.collect()
    small(engine="graph")(["a"])
    gc.collect()
    with pytest.raises(tf.errors.OpError, match="not initialized|does not exist"):
        tf.raw_ops.LookupTableSizeV2(table_handle=handles[0])


def test_a_subclass_keeps_its_own_arguments_in_a_copy():
    class Lowering(BytePairTokenizer):
        def __init__(self, *args, lower=False, **kwargs):
            super().__init__(*args, **kwargs)
            self.lower = lower

        def get_config(self):
            return super().get_config() | {"lower": self.lower}

    assert Lowering({"a": 0}, [], lower=True).replace(sequence_length=2).lower


def test_the_tokenizer_of_a_chat_encoder_is_fixed():
    chat = ChatEncoder(BytePairTokenizer({"a": 0}, []), {"turns": {"*": "{content}"}})
    with pytest.raises(AttributeError, match="belongs to a ChatEncoder"):
        chat.tokenizer.padding_side = "left"
