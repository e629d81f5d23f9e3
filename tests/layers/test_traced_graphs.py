"""What must hold for every graph that the string layers trace."""

import gc
import weakref

import numpy as np
import pytest
import tensorflow as tf

from keras_bpe import ChatEncoder, StreamingDecoder
from keras_bpe.tensors.literals import literal
from tests.support import engines, pairs
from tests.support.variants import every, mostly_slow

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
    """Added tokens, a normalizer and a regex that no mask matches each bring loops of their own."""
    split = {"type": "Split", "pattern": {"Regex": r"ab+(?=c)|\d{2}|x"}}
    split |= {"behavior": "Isolated", "invert": False}
    layer, _ = pairs.made_up(
        added_tokens=[pairs.added("<a>", "special", "single_word", "lstrip"), pairs.added("a><")],
        normalizer={"type": "NFC"},
        pre_tokenizer={"type": "Sequence", "pretokenizers": [split, pairs.NO_SPLIT]},
    )
    return layer.with_special_tokens(sequence_length=8, return_padding_mask=True)


def traced(layer, *names):
    def call(text, ids):
        for name in names:
            CALLS[name](layer, text, ids)

    specs = tf.TensorSpec([None], tf.string), tf.TensorSpec([None, None], tf.int32)
    return tf.function(call, autograph=False).get_concrete_function(*specs).graph


@pytest.mark.parametrize("name", every(3, list(CALLS)))
def test_ops_are_pinned_since_some_have_no_gpu_kernel(layer, name):
    ops = traced(layer, name).get_operations()
    made = [op for op in ops if op.type not in ("Placeholder", "Const", "NoOp")]
    assert made and [op.name for op in made if "CPU" not in op.device] == []


def is_lowered(node):
    return node.attr["_lower_using_switch_merge"].b


def is_stock_assertion(branch):
    """`tf.debugging.Assert` makes a branch, which is safe while TensorFlow lowers it as usual."""
    return "AssertGuard" in branch.name and is_lowered(branch)


@pytest.mark.parametrize("model", mostly_slow(["made up", "gpt2"], quick=["made up"]))
def test_all_control_flow_is_loops_that_stay_one_op(layer, model):
    """`arrays.loop` and `arrays.only_if` say why. Some of those faults show only now and then."""
    with engines.only("graph"):
        graph = traced(layer if model == "made up" else pairs.real(model), *CALLS).as_graph_def()
    functions = graph.library.function
    nodes = [*graph.node, *(node for each in functions for node in each.node_def)]

    loops = [node for node in nodes if node.op.endswith("While")]
    assert loops and [loop.name for loop in loops if is_lowered(loop)] == []
    branches = [node for node in nodes if node.op.endswith(("If", "Case"))]
    assert [branch.name for branch in branches if not is_stock_assertion(branch)] == []
    assert [each.signature.name for each in functions if "_noinline" in each.attr] == []
    assert not any(node.attr["executor_type"].s for node in nodes)


def in_a_cond(layer, texts):
    return tf.cond(tf.size(texts) > 0, lambda: layer(texts).values, lambda: tf.constant([-1]))


def in_a_loop(layer, texts):
    rows = tf.map_fn(layer, texts, fn_output_signature=tf.RaggedTensorSpec([None], tf.int32, 0))
    return rows.values


@pytest.mark.integration
@pytest.mark.optimized
@pytest.mark.parametrize("call", [in_a_cond, in_a_loop])
def test_a_server_runs_the_layer_within_a_users_control_flow(call, tmp_path):
    """A Session optimizes an export as TensorFlow Serving does, and unlike `saved_model.load`."""
    layer, reference = pairs.made_up([("a", "a"), ("a", "b"), ("aa", "aa")])
    texts = ["aab ab", "a" * 900 + "b"]
    module = tf.Module()
    module.layer = pairs.on("graph", layer)
    serve = tf.function(lambda texts: call(module.layer, texts), autograph=False)
    signature = serve.get_concrete_function(tf.TensorSpec([None], tf.string))
    tf.saved_model.save(module, tmp_path, signatures=signature)

    with (
        tf.Graph().as_default(),
        tf.compat.v1.Session(config=tf.compat.v1.ConfigProto()) as session,
    ):
        saved = tf.compat.v1.saved_model.load(session, ["serve"], str(tmp_path))
        ports = saved.signature_def["serving_default"]
        ids = session.run(ports.outputs["output_0"].name, {ports.inputs["texts"].name: texts})
    assert ids.tolist() == [id for row in pairs.reference_ids(reference, texts) for id in row]


def test_a_graph_is_small_since_it_takes_time_to_start_by_the_node():
    layer = pairs.on("graph", pairs.real("qwen3")).replace(sequence_length=128)
    with engines.only("graph"):
        traced = tf.function(lambda texts: layer(texts), autograph=False)
        graph = traced.get_concrete_function(tf.TensorSpec([None], tf.string)).graph.as_graph_def()
    assert len(graph.node) + sum(len(each.node_def) for each in graph.library.function) < 2400


def test_a_literal_keeps_its_type_though_numpy_1_prints_it_like_another():
    values = [0, False, np.uint8(0), np.int64(0), np.zeros(1, np.int16), [0]]
    with np.printoptions(legacy="1.25"):
        made = tf.function(lambda: list(map(literal, values)), autograph=False)()
    assert [it.dtype.name for it in made] == ["int32", "bool", "uint8", "int64", "int16", "int32"]


def test_literals_are_shared_within_a_graph_and_do_not_keep_it():
    made = []

    def make():
        with tf.control_dependencies([tf.no_op()]):
            made.extend([literal(1), literal(1), literal(True), literal(1, tf.int64), literal([1])])

    for _ in range(2):
        tf.function(make, autograph=False).get_concrete_function()
    assert made[0] is made[1] and len(set(map(id, made))) == 8
    assert not any(tensor.op.control_inputs for tensor in made)
    graph = weakref.ref(made[0].graph)
    made.clear()
    gc.collect()
    assert graph() is None
