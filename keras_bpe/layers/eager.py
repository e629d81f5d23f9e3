"""The tokenizer layer's methods on the core: the tensors of `in_graph.py`, with nothing traced.

An eager TensorFlow op takes longer than encoding a sentence, so the work is done in NumPy.
"""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from keras_bpe.core.options import AllowedSpecial
from keras_bpe.core.rows import with_segments
from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.engines.interface import Texts
from keras_bpe.layers.outputs import Request
from keras_bpe.spec.ragged import Ragged, row_splits_of
from keras_bpe.tensors import batches
from keras_bpe.tensors.batches import Nested, Restore
from keras_bpe.tensors.inputs import as_budgets, as_integers, as_strings


def tokenize(
    core: Tokenizer,
    texts: Any,
    text_pair: Any,
    allowed_special: AllowedSpecial | None,
    request: Request,
) -> dict[str, Nested]:
    flatten = _flatten_words if request.is_split_into_words else _flatten
    if text_pair is not None:
        texts, text_pair = as_strings(texts), as_strings(text_pair)
        batches.check_pair(texts, text_pair, request.is_split_into_words)
        text_pair, _ = flatten(text_pair)
    texts, restore = flatten(texts)
    options = request.span_unit, request.stride, request.is_split_into_words
    rows = core.encode_batch(texts, text_pair, *options, allowed_special=allowed_special)
    layout = setup_of(core).layout
    if text_pair is None and {"segment_ids", "sequence_ids"} & set(request.names):
        rows = with_segments(rows, layout)
    padded = rows.padded() if layout.is_dense else None

    def output(name: str) -> Nested:
        if name == "text_index":
            return tf.constant(rows.text_index, tf.int32)
        if padded:
            batch = tf.constant(padded[name])
        else:
            values = (
                np.ones_like(rows.token_ids, bool)
                if name == "padding_mask"
                else getattr(rows, name)
            )
            batch = _ragged(tf.constant(values), rows.row_splits)
        return restore(batch) if request.stride is None else batch

    return {name: output(name) for name in request.names}


def pretokenize(core: Tokenizer, texts: Any, allowed_special: AllowedSpecial | None) -> Nested:
    texts, restore = _flatten(texts)
    setup = setup_of(core)
    rows = setup.direct.pieces(texts, setup.allowed_mask(allowed_special))
    placeholders = setup.engines.tables.placeholders
    shown = [placeholders[p.ids[0]] if p.is_added else p.text for row in rows for p in row]
    return restore(_ragged(tf.constant(shown, tf.string), row_splits_of(list(map(len, rows)))))


def count_tokens(core: Tokenizer, texts: Any, allowed_special: AllowedSpecial | None) -> Nested:
    texts = as_strings(texts)
    counts = core.count(_flatten(texts)[0], allowed_special)
    return batches.shaped_like(texts, tf.constant(counts, tf.int32))


def truncate(
    core: Tokenizer, texts: Any, max_tokens: Any, allowed_special: AllowedSpecial | None
) -> Nested:
    texts = as_strings(texts)
    budgets = as_budgets(texts, max_tokens).numpy()
    cut = core.truncate(_flatten(texts)[0], budgets, allowed_special)
    return batches.shaped_like(texts, tf.constant(cut, tf.string))


def detokenize(
    core: Tokenizer, ids: Any, skip_special_tokens: bool, padding_mask: Any, errors: str
) -> Nested:
    ids = as_integers(ids)
    rows, restore = _flatten_rows(ids)
    if padding_mask is not None:
        padding_mask = as_integers(padding_mask)
        batches.check_mask(ids, padding_mask)
        rows = rows.only(_flatten_rows(padding_mask)[0].values)
    decode = core.decode if errors == "replace" else core.decode_bytes
    try:
        texts = [decode(row, bool(skip_special_tokens)) for row in rows.rows()]
    except ValueError as error:  # As a graph reports it.
        raise tf.errors.InvalidArgumentError(None, None, str(error)) from None
    return restore(texts)


def _flatten(texts: Any) -> tuple[Texts, Restore]:
    """As `batches.flatten`. Python's own strings are read where they lie."""
    if isinstance(texts, str | bytes):
        return [texts], lambda rows: batches.unflatten(rows, [])
    if type(texts) is list and set(map(type, texts)) <= {str, bytes}:
        return texts, lambda rows: rows
    strings, restore = batches.flatten(as_strings(texts))
    return strings.numpy().tolist(), restore


def _flatten_words(words: Any) -> tuple[list[Any], Restore]:
    rows, restore = batches.flatten_words(as_strings(words))
    return Ragged(rows.values.numpy(), rows.row_splits.numpy()).to_list(), restore


def _flatten_rows(ids: Nested) -> tuple[Ragged, Restore]:
    """As `batches.flatten_rows`. The function takes a list of texts."""
    if isinstance(ids, tf.RaggedTensor):
        rows, restore = batches.flatten_rows(ids)
        ragged = Ragged(rows.values.numpy(), rows.row_splits.numpy())
        return ragged, lambda texts: restore(tf.constant(texts, tf.string))
    values = np.atleast_1d(ids.numpy())
    *outer, length = values.shape
    ragged = Ragged(values.ravel(), np.arange(math.prod(outer) + 1) * length)
    return ragged, lambda texts: tf.constant(np.array(texts, object).reshape(outer), tf.string)


def _ragged(values: tf.Tensor, row_splits: np.ndarray) -> tf.RaggedTensor:
    return tf.RaggedTensor.from_row_splits(values, tf.constant(row_splits), validate=False)
