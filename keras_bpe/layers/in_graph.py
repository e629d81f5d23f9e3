"""The tokenizer layer's methods as TensorFlow ops. `eager.py` has the same on the kernel."""

from typing import Any
from weakref import WeakKeyDictionary

import tensorflow as tf

from keras_bpe.core.marker_check import WAYS_ON, MarkerCheck
from keras_bpe.core.options import AllowedSpecial
from keras_bpe.core.setup import Setup
from keras_bpe.layers.outputs import Request
from keras_bpe.spec.description import Spec
from keras_bpe.tensors import arrays, batches
from keras_bpe.tensors.batches import Nested
from keras_bpe.tensors.inputs import as_budgets, as_strings, masked_rows
from keras_bpe.tensors.rows import Columns, Rows

_spellings: WeakKeyDictionary[Spec, tf.Tensor] = WeakKeyDictionary()


@arrays.on_cpu
def tokenize(
    setup: Setup,
    texts: Any,
    text_pair: Any,
    allowed_special: AllowedSpecial | None,
    request: Request,
) -> dict[str, Nested]:
    allowed = setup.allowed_mask(allowed_special)
    flatten = batches.flatten_words if request.is_split_into_words else batches.flatten
    layout = setup.layout if text_pair is None else setup.pair_layout
    is_simple = not (request.span_unit or request.is_split_into_words) and request.stride is None
    need = setup.need(layout, allowed_special) if is_simple else None

    def encoded(flat: Nested) -> Columns:
        splits, *values = setup.traced.encode(
            getattr(flat, "values", flat), allowed, request.span_unit, need
        )
        if markers := setup.marker_check(allowed_special):
            splits, values[0] = _checked(markers, splits, values[0])
        columns = Columns(splits, dict(zip(("token_ids", "starts", "ends"), values, strict=False)))
        return columns.as_words(flat.row_splits) if request.is_split_into_words else columns

    texts = as_strings(texts)
    flat, restore = flatten(texts)
    sides = [encoded(flat)]
    if text_pair is not None:
        pair = as_strings(text_pair)
        with tf.control_dependencies(
            [batches.check_pair(texts, pair, request.is_split_into_words)]
        ):
            sides.append(encoded(flatten(pair)[0]))
    rows = Rows(layout, sides, request.stride)
    if request.stride is not None:  # The rows no longer follow the input's shape.
        return {name: rows[name] for name in request.names}
    return {
        name: rows[name] if name == "text_index" else restore(rows[name]) for name in request.names
    }


@arrays.on_cpu
def pretokenize(setup: Setup, texts: Any, allowed_special: AllowedSpecial | None) -> Nested:
    graph, placeholders = setup.engines.graph, setup.engines.tables.placeholders.values()
    strings, restore = batches.flatten(as_strings(texts))
    splits, pieces, added = graph.pieces(strings, setup.allowed_mask(allowed_special))
    shown = tf.where(added < 0, pieces, arrays.take(["", *placeholders], added + 1))
    rows = tf.RaggedTensor.from_row_splits(shown, tf.cast(splits, tf.int64), validate=False)
    return restore(rows)


@arrays.on_cpu
def count_tokens(setup: Setup, texts: Any, allowed_special: AllowedSpecial | None) -> Nested:
    texts = as_strings(texts)
    strings, _ = batches.flatten(texts)
    splits, _ = setup.traced.encode(strings, setup.allowed_mask(allowed_special))
    return batches.shaped_like(texts, splits[1:] - splits[:-1] + len(setup.layout.fixed_ids))


@arrays.on_cpu
def truncate(
    setup: Setup, texts: Any, max_tokens: Any, allowed_special: AllowedSpecial | None
) -> Nested:
    texts = as_strings(texts)
    strings, _ = batches.flatten(texts)
    budgets, added = as_budgets(texts, max_tokens), len(setup.layout.fixed_ids)
    cut = setup.engines.graph.truncate(strings, budgets, added, setup.allowed_mask(allowed_special))
    return batches.shaped_like(texts, cut)


@arrays.on_cpu
def detokenize(
    setup: Setup, ids: Any, skip_special_tokens: bool, padding_mask: Any, errors: str
) -> Nested:
    rows, wanted, restore = masked_rows(ids, padding_mask)
    return restore(setup.traced.decode(rows, wanted, skip_special_tokens, errors))


@arrays.on_cpu
def as_type(setup: Setup, ids: Nested, dtype: str) -> Nested:
    if dtype != "string":
        return tf.cast(ids, dtype)
    if setup.spec not in _spellings:
        _spellings[setup.spec] = arrays.constant(setup.spec.tokens, tf.string)
    return tf.gather(_spellings[setup.spec], ids)


def _checked(markers: MarkerCheck, splits: tf.Tensor, ids: tf.Tensor) -> list[tf.Tensor]:
    """Returns both tensors again, which the graph then cannot use without making the check."""
    if tf.executing_eagerly():
        markers.check(ids.numpy(), splits.numpy())
        return [splits, ids]
    (suspects,) = arrays.keep(markers.suspects(ids), ids)
    nearest = arrays.count_below(markers.ids[:-1], suspects)
    (found,) = arrays.keep(tf.equal(arrays.take(markers.ids, nearest), suspects), nearest)
    names = arrays.take(list(markers.markers.values()), found[:1])
    ways_on = WAYS_ON.replace('"', "")  # TensorFlow would print a backslash before each quote.
    advice = f", a marker of the chat template. {ways_on} An exported tokenizer has tokenize_plain."
    message = tf.strings.reduce_join(tf.concat([["A text spells "], names, [advice]], 0))
    with tf.control_dependencies([arrays.fail_unless(~arrays.any_in(found), message)]):
        return tf.identity_n([splits, ids])
