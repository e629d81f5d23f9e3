"""Writes the requests with which TensorFlow Serving warms a model up, before it serves it.

TensorFlow optimizes a signature when it is first called, and a branch when it is first taken. So
the texts are chosen to take every branch of the graph engine.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_bpe.core.vocabulary import setup_of
from keras_bpe.engines.graph.excerpts import LEAST_SAVING
from keras_bpe.engines.graph.resources import op_by_op
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.plumbing.protobuf import delimited
from keras_bpe.tensors.arrays import on_cpu

FOLDER = "assets.extra"

_FILE = f"{FOLDER}/tf_serving_warmup_requests"
# The server ignores the name in a warm-up request, so it can tell ours from a user's own.
_MODEL_NAME = b"keras_bpe_warmup"
_MOST_FILLED = 1024  # A model may not have the memory for a longer row.


class Endpoint(NamedTuple):
    """A signature. The function takes its inputs by name, and can be called eagerly."""

    function: Callable[..., Any]
    inputs: Sequence[tf.TensorSpec]


def text_spec(layer: BytePairTokenizer, name: str) -> tf.TensorSpec:
    return tf.TensorSpec([None, None] if layer.is_split_into_words else [None], tf.string, name)


@on_cpu
def write_requests(
    folder: Path, endpoints: Mapping[str, Endpoint], layer: BytePairTokenizer | None
) -> None:
    (folder / FOLDER).mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(folder / _FILE)) as records, op_by_op():
        for name, endpoint in endpoints.items():
            for inputs in _accepted_requests(endpoint, _sample_texts(layer)):
                records.write(_prediction_log(name, inputs))


def own_files(folder: Path) -> set[str]:
    """The file of requests, unless somebody has put any of their own in it."""
    path = folder / _FILE
    return {_FILE} if path.is_file() and _holds_only_our_requests(path) else set()


@on_cpu
def _holds_only_our_requests(path: Path) -> bool:
    try:
        records = list(tf.data.TFRecordDataset(str(path)).as_numpy_iterator())
    except tf.errors.DataLossError:
        return False
    if not records:  # A few stray bytes also read as no records.
        return path.stat().st_size == 0
    return all(_MODEL_NAME in record for record in records)


def _sample_texts(layer: BytePairTokenizer | None) -> list[str]:
    special_tokens = []
    if layer is not None:  # A request that spells a marker may be refused.
        spec = setup_of(layer).spec
        special_tokens = [token for token in spec.special_ids if token not in spec.marker_ids]
    short = "Hello, zyxwvut!"
    unusual = f"{short} {''.join(special_tokens[:1])}  Cafe\u0301 日本語 😀 2024\n"
    long_words = f"{'tokenization' * 50} e{chr(0x301) * 130}"
    many_words = " ".join(map("".join, product("jkqvxz", repeat=3)))
    texts = [short, unusual, f"{unusual}{long_words} {many_words}"]
    if layer is not None and 0 < (length := layer.sequence_length or 0) <= _MOST_FILLED:
        texts.append(" information" * (length + LEAST_SAVING // 8))  # It needs a second excerpt.
    return texts


def _accepted_requests(endpoint: Endpoint, texts: list[str]) -> Iterator[dict[str, tf.Tensor]]:
    """One request that fails would keep the server from loading the model, so each is tried."""
    takes_text = any(spec.dtype == tf.string for spec in endpoint.inputs)
    for text in texts if takes_text else texts[:1]:
        try:
            inputs = {spec.name: _filled(spec, text) for spec in endpoint.inputs}
            endpoint.function(**inputs)
        except (TypeError, ValueError, tf.errors.OpError):
            continue
        yield inputs


def _filled(spec: tf.TensorSpec, text: str) -> tf.Tensor:
    shape = [1 if size is None else size for size in spec.shape.as_list()]
    if spec.dtype == tf.string:
        return tf.fill(shape, "user" if spec.name == "role" else text)
    return tf.constant(np.ones(shape, spec.dtype.as_numpy_dtype))


def _prediction_log(signature: str, inputs: Mapping[str, tf.Tensor]) -> bytes:
    """The numbers are those of the fields in TensorFlow Serving's `prediction_log.proto`."""
    model_spec = delimited(1, _MODEL_NAME) + delimited(3, signature.encode())
    request = delimited(1, model_spec)
    for name, tensor in inputs.items():
        value = tf.make_tensor_proto(tensor.numpy()).SerializeToString()
        request += delimited(2, delimited(1, name.encode()) + delimited(2, value))
    predict_log = delimited(1, request)
    return delimited(6, predict_log)
