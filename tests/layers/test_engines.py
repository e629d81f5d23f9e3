"""Which engine a layer runs on, and what a layer keeps of its core."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import keras
import pytest
import tensorflow as tf

import keras_bpe
from keras_bpe import BytePairTokenizer, Tokenizer
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.engines.graph.text import Text
from tests.support import engines

TEXTS, IDS = ["abba<e>", "b"], [[2, 1, 0, 3], [1]]


def core(**options):
    vocabulary = {"a": 0, "b": 1, "ab": 2, "<e>": 3}
    return Tokenizer(vocabulary, ["a b"], unsplittable_tokens=["<e>"], **options)


def test_by_default_eager_calls_run_on_the_kernel_and_an_export_on_stock_ops(tmp_path):
    layer = BytePairTokenizer(core())
    with engines.only("native"):
        assert layer(TEXTS).to_list() == layer.tokenize_with_offsets(TEXTS)[0].to_list() == IDS
        assert layer.detokenize(IDS).numpy().tolist() == [b"abba<e>", b"b"]
        assert layer.pretokenize("ab<e>").numpy().tolist() == [b"ab", "eĴ0".encode()]
        assert layer.count_tokens(layer.truncate(TEXTS, 2)).numpy().tolist() == [2, 1]

    # TensorFlow looks at the layer before it traces the function that uses it.
    module = tf.Module()
    module.layer, module.inner = layer, tf.Module()
    signature = [tf.TensorSpec([None], tf.string)]
    module.inner.serve = tf.function(lambda texts: layer(texts), input_signature=signature)
    with engines.only("graph"):
        tf.saved_model.save(module, tmp_path)
    assert b"PyFunc" not in (tmp_path / "saved_model.pb").read_bytes()


@pytest.mark.optimized
def test_threads_that_come_together_share_one_trace(monkeypatch):
    traces, from_strings = [], Text.from_strings

    def noting(strings):
        traces.append(tf.compat.v1.get_default_graph().name)
        return from_strings(strings)

    monkeypatch.setattr(Text, "from_strings", noting)
    with engines.without_kernel(), engines.only("graph"):
        layer, barrier = BytePairTokenizer(core()), Barrier(16)
        with ThreadPoolExecutor(16) as pool:
            calls = pool.map(lambda _: (barrier.wait(), layer(TEXTS).to_list())[1], range(16))
            assert list(calls) == [IDS] * 16
    assert traces.count("_encode") == 1


def test_a_layer_keeps_the_options_of_its_core_unless_they_are_given():
    tokenizer = core(sequence_length=3, padding_side="left", pad_token="<e>")
    assert BytePairTokenizer(tokenizer)(["b"]).numpy().tolist() == [[3, 3, 1]]
    layer = BytePairTokenizer(tokenizer, sequence_length=None, allowed_special=["<e>"], name="own")
    assert (layer(TEXTS).to_list(), layer.allowed_special, layer.name) == (IDS, ("<e>",), "own")
    layer.sequence_length = 1
    assert layer.core.encode("abba") == [2] and tokenizer.sequence_length == 3
    assert setup_of(layer).engines is setup_of(tokenizer).engines
    with pytest.raises(ValueError, match="has its merges already"):
        BytePairTokenizer(tokenizer, 8)


def test_every_shell_takes_a_core_and_shows_it():
    tokenizer = core(end_token="<e>")
    shells = [
        keras_bpe.ChatEncoder(tokenizer, {"turns": {"user": "{content}<e>"}}),
        keras_bpe.DeviceTokenizer(tokenizer, 8, 8),
        keras_bpe.KerasHubTokenizer.of(tokenizer),
        keras_bpe.StreamingDecoder(tokenizer),
    ]
    assert [shell.core.encode(TEXTS[0], "all") for shell in shells] == [IDS[0]] * 4
    assert isinstance(shells[0].tokenizer, keras.layers.Layer)
