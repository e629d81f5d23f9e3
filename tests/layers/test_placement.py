"""Every op that the string layers trace is pinned to the CPU, since some have no GPU kernel."""

import pytest
import tensorflow as tf

from keras_bpe import ChatEncoder, StreamingDecoder
from tests.support import pairs

CALLS = {
    "rows": lambda layer, text, ids: layer(text, text_pair=text),
    "tokens": lambda layer, text, ids: layer.with_special_tokens(dtype="string")(text),
    "spans": lambda layer, text, ids: layer.tokenize_with_offsets(text),
    "pieces": lambda layer, text, ids: layer.pretokenize(text),
    "counts": lambda layer, text, ids: layer.count_tokens(text),
    "budget": lambda layer, text, ids: layer.truncate(text, 3),
    "text": lambda layer, text, ids: layer.detokenize(ids),
    "stream": lambda layer, text, ids: StreamingDecoder(layer).step(ids),
    "chat": lambda layer, text, ids: ChatEncoder(layer, {"turns": {"*": "{content}"}})(
        {"role": text, "content": text}
    ),
}


@pytest.fixture(scope="module")
def layer():
    return pairs.made_up()[0].with_special_tokens(sequence_length=8, return_padding_mask=True)


@pytest.mark.parametrize("name", CALLS)
def test_ops_are_pinned(layer, name):
    def call(text, ids):
        CALLS[name](layer, text, ids)

    specs = tf.TensorSpec([None], tf.string), tf.TensorSpec([None, None], tf.int32)
    graph = tf.function(call, autograph=False).get_concrete_function(*specs).graph
    made = [op for op in graph.get_operations() if op.type not in ("Placeholder", "Const", "NoOp")]
    assert made and [op.name for op in made if "CPU" not in op.device] == []
