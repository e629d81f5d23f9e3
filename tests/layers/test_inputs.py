"""Every kind and rank of input, there and back."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import engines, pairs, real_tokenizers


@pytest.fixture
def gpt2(engine):
    return pairs.real("gpt2", engine)


@pytest.fixture(scope="module")
def reference():
    return real_tokenizers.shared_reference("gpt2")


def nested(function, value):
    return (
        [nested(function, item) for item in value] if isinstance(value, list) else function(value)
    )


def as_list(tensor):
    return tensor.to_list() if isinstance(tensor, tf.RaggedTensor) else np.array(tensor).tolist()


DENSE = [
    "Hello there!",
    ["a b", "", "é\0x"],
    [["a", ""], ["b c", "d"]],
    [[["a b"], ["c"]]],
    [],
    [[], []],
]
UNEVEN = [[["a b", ""], [], ["c"]], [[["a"], []], [["b c", "d"]]]]
CASES = [
    *(
        (texts, convert)
        for texts in DENSE + UNEVEN
        for convert in (lambda x: x, lambda x: nested(str.encode, x))
    ),
    *((texts, lambda x: tf.constant(x, tf.string)) for texts in DENSE),
    *((texts, lambda x, kind=kind: np.array(x, kind)) for texts in DENSE for kind in (object, str)),
    *((DENSE[1], convert) for convert in (pd.Series, pa.array, lambda x: pa.chunked_array([x]))),
    *((texts, tf.ragged.constant) for texts in UNEVEN),
    (
        [[["a", "b c"]], []],
        lambda x: tf.ragged.constant(x, ragged_rank=1, row_splits_dtype=tf.int32),
    ),
]


@pytest.mark.parametrize(("texts", "convert"), CASES)
def test_any_input(gpt2, reference, texts, convert):
    ids = gpt2(convert(texts))
    assert ids.dtype == tf.int32
    assert as_list(ids) == nested(lambda text: reference.encode(text).ids, texts)
    assert as_list(gpt2.detokenize(ids)) == nested(str.encode, texts)


@pytest.mark.parametrize("texts", DENSE + UNEVEN)
def test_any_rank_with_a_sequence_length(reference, texts, padded):
    ids, mask = padded(texts)
    assert as_list(ids) == nested(
        lambda text: (reference.encode(text).ids + [50256] * 4)[:4], texts
    )
    assert as_list(padded.detokenize(ids, padding_mask=mask)) == nested(str.encode, texts)


@pytest.fixture
def padded(gpt2):
    return gpt2.with_special_tokens(sequence_length=4, return_padding_mask=True)


def test_unknown_dimensions_in_a_graph(reference):
    gpt2 = pairs.real("gpt2")

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.string)])
    def round_trip(texts):
        return gpt2(texts), gpt2.detokenize(gpt2(texts))

    ids, texts = round_trip([["a b", ""], ["c", "d"]])
    assert ids[0].to_list() == [reference.encode("a b").ids, []]
    assert texts.to_list() == [[b"a b", b""], [b"c", b"d"]]


@given(st.lists(st.binary() | st.text().map(str.encode)))
def test_any_bytes_round_trip(gpt2, texts):
    ids = gpt2(texts)
    assert list(gpt2.detokenize(ids).numpy()) == texts
    replaced = [text.decode(errors="replace").encode() for text in texts]
    assert list(gpt2.detokenize(ids, errors="replace").numpy()) == replaced


@pytest.mark.parametrize(
    "ids",
    [[15496, 995], (15496, 995), np.array([15496, 995], np.uint16), tf.constant([15496, 995])],
)
def test_ids_of_any_kind(gpt2, ids):
    assert gpt2.detokenize(ids) == "Hello world"
    assert gpt2.detokenize(ids[0]) == "Hello"
    assert as_list(gpt2.detokenize([ids, ids[:1], []])) == [b"Hello world", b"Hello", b""]


@pytest.mark.parametrize("unknown", [-1, 50257, 2**40])
def test_unknown_ids(gpt2, unknown):
    assert gpt2.detokenize([unknown, 995], errors="replace") == " world"
    assert gpt2.detokenize([unknown, 995], padding_mask=[False, True]) == " world"
    with pytest.raises(tf.errors.InvalidArgumentError, match="not in the vocabulary") as error:
        gpt2.detokenize(tf.constant([unknown, 995], tf.int64))
    assert str(unknown) in error.value.message


def test_an_eager_map_fn_does_not_rewrite_the_package(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_STRICT_CONVERSION", "1")  # Its warning is then an error.
    layer, reference = pairs.made_up([("a", "b")])
    ids = tf.map_fn(layer, tf.constant(["abc", "cab"]), fn_output_signature=tf.int32)
    assert ids.numpy().tolist() == pairs.reference_ids(reference, ["abc", "cab"])


def test_an_unknown_id_in_a_graph():
    detokenize = tf.function(pairs.real("gpt2").detokenize, autograph=False)
    with pytest.raises(tf.errors.InvalidArgumentError, match="(?s)not in the voc.*50257"):
        detokenize(tf.constant([50257, 995]))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda layer: layer(["a", None]), TypeError, "Expected text.* row 1.*NoneType.*dropna"),
        (lambda layer: layer([["a"], [float("nan")]]), TypeError, r"row \(1, 0\).*dropna"),
        (lambda layer: layer(pd.Series(["a", None], dtype="string")), TypeError, "row 1.*dropna"),
        (lambda layer: layer(pd.DataFrame({"text": ["a"]})), TypeError, "one column"),
        (lambda layer: layer.core.encode_batch(pd.DataFrame({"a": []})), TypeError, "one column"),
        (lambda layer: layer(tf.constant([1])), TypeError, "Expected text.*int32"),
        (lambda layer: layer(["a"], tf.constant([1.0])), TypeError, "dataset with labels"),
        (lambda layer: layer(tf.sparse.from_dense(["a"])), TypeError, "SparseTensor"),
        (lambda layer: layer("a\ud800"), ValueError, "lone surrogate at index 1"),
        (lambda layer: layer(["a"], text_pair=["a", "b"]), ValueError, "text_pair must have"),
        (lambda layer: layer.detokenize([1.5]), TypeError, "Expected integers.*float"),
        (lambda layer: layer.detokenize([1], errors="strict"), ValueError, '"keep" or "replace"'),
        (lambda layer: layer.detokenize([1], padding_mask=[1, 0]), ValueError, "shape of the ids"),
        (
            lambda layer: layer.detokenize([[1], [2, 3]], padding_mask=[[1, 1], [1]]),
            ValueError,
            "shape of the ids",
        ),
    ],
)
@pytest.mark.parametrize("name", engines.NAMES)
def test_bad_input_is_named(name, call, error, message):
    with pytest.raises(error, match=message):
        call(pairs.real("gpt2", name))


def test_rows_after_an_empty_first_one_are_kept(gpt2):
    layer = gpt2
    assert layer([[], ["!"]]).to_list() == [[], [[0]]]
    assert layer.detokenize([[], [0, 1]]).numpy().tolist() == [b"", b'!"']
    assert layer.detokenize([[[]], [[], []]]).to_list() == [[b""], [b"", b""]]
    assert layer.detokenize([[], []]).numpy().tolist() == [b"", b""]
