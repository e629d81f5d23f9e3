"""What must hold for every graph that the string layers trace."""

import pytest
import tensorflow as tf

from keras_bpe import ChatEncoder, StreamingDecoder
from tests.support import engines, pairs

CALLS = {
    "rows": lambda layer, text, ids: layer(text, text_pair=text),
    "tokens": lambda layer, text, ids: layer.with_special_tokens(dtype="string")(text),
    "spans": lambda layer, text, ids: layer.tokenize_with_offsets(text),
    "pieces": lambda layer, text, ids: layer.pretokenize(text),
    "counts": lambda layer, text, ids: layer.count_tokens(text),
    "budget": lambda layer, text, ids: layer.truncate(text, 3),
    "text": lambda layer, text, ids: layer.detokenize(ids),
    "stream": lambda layer, text, ids: StreamingDecoder(layer).step(ids),
    "chat": lambda layer, text, ids: chat(layer, text),
    "cut chat": lambda layer, text, ids: chat(layer, text, sequence_length=8),
}


def chat(layer, text, **options):
    encoder = ChatEncoder(layer, {"turns": {"*": "{content}"}}, **options)
    return encoder({"role": text, "content": text})


@pytest.fixture(scope="module")
def layer():
    layer, _ = pairs.made_up(normalizer={"type": "NFC"})
    return layer.with_special_tokens(sequence_length=8, return_padding_mask=True)


def traced(layer, name):
    def call(text, ids):
        CALLS[name](layer, text, ids)

    specs = tf.TensorSpec([None], tf.string), tf.TensorSpec([None, None], tf.int32)
    return tf.function(call, autograph=False).get_concrete_function(*specs).graph


@pytest.mark.parametrize("name", CALLS)
def test_ops_are_pinned_since_some_have_no_gpu_kernel(layer, name):
    ops = traced(layer, name).get_operations()
    made = [op for op in ops if op.type not in ("Placeholder", "Const", "NoOp")]
    assert made and [op.name for op in made if "CPU" not in op.device] == []


@pytest.mark.parametrize("name", ["rows", "spans", "budget", "cut chat"])
def test_nothing_invites_the_optimizers_faults(layer, name):
    """See `arrays.loop_of_calls` and `arrays.either`. One fault is rare, and the other is time."""
    with engines.only("graph"):
        graph = traced(layer, name).as_graph_def()
    functions = {function.signature.name: function for function in graph.library.function}
    nodes = [*graph.node, *(node for each in functions.values() for node in each.node_def)]

    def makes_a_call(node):
        inner = [value.func.name for value in node.attr.values() if value.func.name]
        return node.op.endswith("Call") or any(
            makes_a_call(each) for name in inner for each in functions[name].node_def
        )

    def is_lowered(node):
        return node.attr["_lower_using_switch_merge"].b

    loops = [node for node in nodes if node.op.endswith("While")]
    branches = [node for node in nodes if node.op.endswith("If")]
    assert branches and any(map(is_lowered, loops)) and any(map(makes_a_call, loops))
    assert [loop.name for loop in loops if is_lowered(loop) and makes_a_call(loop)] == []
    assert [branch.name for branch in branches if is_lowered(branch)] == []
    assert [name for name, each in functions.items() if "_noinline" in each.attr] == []
    assert not any(node.attr["executor_type"].s for node in nodes)
