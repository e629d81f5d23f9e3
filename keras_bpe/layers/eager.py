"""The tokenizer layer's methods on the core: the tensors of `in_graph.py`, with nothing traced.

An eager TensorFlow op takes longer than encoding a sentence, so the work is done in NumPy.
"""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from keras_bpe.core.options import AllowedSpecial
from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.engines.graph import batches, budget
from keras_bpe.engines.graph.batches import Nested, Restore
from keras_bpe.engines.graph.inputs import as_integers, as_strings
from keras_bpe.engines.interface import Texts
from keras_bpe.spec.ragged import Ragged, row_splits_of


def tokenize(
    core: Tokenizer,
    texts: Any,
    text_pair: Any,
    allowed_special: AllowedSpecial | None,
    dtype: str,
    with_spans: bool,
) -> list[Nested]:
    if text_pair is not None:
        texts, text_pair = as_strings(texts), as_strings(text_pair)
        batches.check_pair(texts, text_pair)
        text_pair, _ = _flatten(text_pair)
    texts, restore = _flatten(texts)
    rows = core.encode_batch(
        texts, text_pair, "bytes" if with_spans else None, allowed_special=allowed_special
    )
    names = ["token_ids", "starts", "ends"] if with_spans else ["token_ids"]
    if core.sequence_length is None:
        ids, *others = (getattr(rows, name) for name in names)
        mask = np.ones_like(ids, bool)
    else:
        padded = rows.padded()
        ids, *others = (padded[name] for name in names)
        mask = padded["padding_mask"]
    if core.return_padding_mask:
        others.append(mask)
    if dtype == "string":
        outputs = [tf.gather(core.engines.graph.spellings, ids), *map(tf.constant, others)]
    else:
        outputs = list(map(tf.constant, [ids.astype(dtype, copy=False), *others]))
    if core.sequence_length is None:
        outputs = [_ragged(values, rows.row_splits) for values in outputs]
    return list(map(restore, outputs))


def pretokenize(core: Tokenizer, texts: Any, allowed_special: AllowedSpecial | None) -> Nested:
    texts, restore = _flatten(texts)
    rows = core.engines.direct(core.engine).pieces(texts, core.allowed_mask(allowed_special))
    placeholders = core.engines.tables.placeholders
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
    budgets = budget.for_each(texts, max_tokens).numpy()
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
