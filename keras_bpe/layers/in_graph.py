"""The tokenizer layer's methods as TensorFlow ops."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import tensorflow as tf

from keras_bpe.core.options import AllowedSpecial
from keras_bpe.core.setup import Setup
from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.layers.calls import Calls
from keras_bpe.layers.markers_in_graph import checked
from keras_bpe.layers.on_host import OnHost
from keras_bpe.layers.outputs import Request
from keras_bpe.spec.description import Spec
from keras_bpe.spec.rows import Columns, Rows
from keras_bpe.tensors import arrays, batches
from keras_bpe.tensors.array_ops import TENSORFLOW
from keras_bpe.tensors.batches import Batch
from keras_bpe.tensors.inputs import as_budgets, as_strings, masked_rows, to_tensor

_spellings: WeakKeyDictionary[Spec, tf.Tensor] = WeakKeyDictionary()


def eager_calls(core: Tokenizer) -> Calls:
    """For outside a graph, with the tensors and the errors that a graph would give."""
    if core.active_engine == "graph":
        return InGraph(setup_of(core))
    return OnHost(core, to_tensor, lambda text: tf.errors.InvalidArgumentError(None, None, text))


@dataclass(frozen=True)
class InGraph:
    """Implements `Calls`."""

    setup: Setup

    @arrays.on_cpu
    def tokenize(
        self,
        texts: Any,
        text_pair: Any,
        allowed_special: AllowedSpecial | None,
        request: Request,
        dtype: str,
    ) -> dict[str, Batch]:
        setup, are_words = self.setup, request.is_split_into_words
        allowed = setup.allowed_mask(allowed_special)
        flatten = batches.flatten_words if are_words else batches.flatten
        layout = setup.layout if text_pair is None else setup.pair_layout
        is_simple = request.span_unit is None and request.stride is None and not are_words
        need = setup.need(layout, allowed_special) if is_simple else None

        def encoded(flat: Batch, is_second: bool) -> Columns:
            strings = flat.values if are_words else flat
            word_splits = tf.cast(flat.row_splits, tf.int32) if are_words else None
            splits, ids, *spans = setup.traced.encode(strings, allowed, request.span_unit, need)
            if markers := setup.marker_check(allowed_special):
                splits, ids = checked(markers, strings, splits, ids, word_splits, is_second)
            columns = Columns.of(splits, ids, *spans)
            return columns.as_words(word_splits, TENSORFLOW) if are_words else columns

        texts = as_strings(texts)
        flat, restore = flatten(texts)
        sides = [encoded(flat, is_second=False)]
        if text_pair is not None:
            pair = as_strings(text_pair)
            with tf.control_dependencies([batches.check_pair(texts, pair, are_words)]):
                sides.append(encoded(flatten(pair)[0], is_second=True))
        rows = Rows(layout, sides, request.stride, TENSORFLOW)

        def output(name: str) -> Batch:
            values = self._as_type(rows[name], dtype) if name == "token_ids" else rows[name]
            # With windows, the rows no longer follow the input's shape.
            return restore(values) if request.stride is None and name != "text_index" else values

        return {name: output(name) for name in request.names}

    @arrays.on_cpu
    def pretokenize(self, texts: Any, allowed_special: AllowedSpecial | None) -> Batch:
        engines, allowed = self.setup.engines, self.setup.allowed_mask(allowed_special)
        strings, restore = batches.flatten(as_strings(texts))
        splits, pieces, added = engines.graph.pieces(strings, allowed)
        placeholders = arrays.take(["", *engines.tables.placeholders.values()], added + 1)
        return restore(TENSORFLOW.ragged(tf.where(added < 0, pieces, placeholders), splits))

    @arrays.on_cpu
    def count_tokens(self, texts: Any, allowed_special: AllowedSpecial | None) -> Batch:
        setup, texts = self.setup, as_strings(texts)
        strings, _ = batches.flatten(texts)
        splits, _ = setup.traced.encode(strings, setup.allowed_mask(allowed_special))
        return batches.shaped_like(texts, arrays.lengths_of(splits) + len(setup.layout.fixed_ids))

    @arrays.on_cpu
    def truncate(
        self, texts: Any, max_tokens: Any, allowed_special: AllowedSpecial | None
    ) -> Batch:
        setup, texts = self.setup, as_strings(texts)
        strings, _ = batches.flatten(texts)
        budgets, added = as_budgets(texts, max_tokens), len(setup.layout.fixed_ids)
        allowed = setup.allowed_mask(allowed_special)
        cut = setup.engines.graph.truncate(strings, budgets, added, allowed)
        return batches.shaped_like(texts, cut)

    @arrays.on_cpu
    def detokenize(
        self, ids: Any, skip_special_tokens: bool, padding_mask: Any, errors: str
    ) -> Batch:
        rows, wanted, restore = masked_rows(ids, padding_mask)
        return restore(self.setup.traced.decode(rows, wanted, skip_special_tokens, errors))

    def _as_type(self, ids: Batch, dtype: str) -> Batch:
        if dtype != "string":
            return tf.cast(ids, dtype)
        if (spec := self.setup.spec) not in _spellings:
            _spellings[spec] = arrays.constant(spec.tokens, tf.string)
        return tf.gather(_spellings[spec], ids)
