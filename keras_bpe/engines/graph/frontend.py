"""The graph engine as the layer sees it: inputs of any kind and rank, and finished rows."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import tensorflow as tf

from keras_bpe.engines.graph import arrays, batches
from keras_bpe.engines.graph.batches import Nested
from keras_bpe.engines.graph.decode import Decoder, masked_rows
from keras_bpe.engines.graph.engine import GraphEngine
from keras_bpe.engines.graph.inputs import as_strings
from keras_bpe.engines.graph.rows import Rows
from keras_bpe.spec.layout import Layout
from keras_bpe.spec.tables import Tables

Allowed = frozenset[str] | None  # The special tokens that may match. `None` is all of them.
Encode = Callable[[tf.Tensor, tf.Tensor], Sequence[tf.Tensor]]  # See `GraphEngine`.


class Frontend:
    """Runs the layer's methods.

    Attributes:
        hash_tables: The resources that an export must track.
    """

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self._spec = tables.spec
        self.engine = GraphEngine(tables)
        self._allowed_mask = lru_cache(maxsize=16)(self._make_allowed_mask)
        self.hash_tables = self.engine.hash_tables

    def tokenize(
        self,
        texts: Any,
        text_pair: Any,
        *,
        encode: Encode,
        allowed: Allowed,
        layout: Layout,
        dtype: str,
        with_mask: bool,
    ) -> Any:
        """Returns the ids, or a tuple of them, the starts and ends, and the mask."""
        texts = as_strings(texts)
        strings, restore = batches.flatten(texts)
        encoded = [encode(strings, self._allowed_mask(allowed))]
        if text_pair is not None:
            pair = as_strings(text_pair)
            check = batches.check_alike(texts, pair, "text_pair must have the shape of texts.")
            with tf.control_dependencies([check]):
                encoded.append(encode(batches.flatten(pair)[0], self._allowed_mask(allowed)))
        rows = Rows(layout, encoded)
        outputs = [self._as_dtype(rows.ids(), dtype), *rows.offsets()]
        if with_mask:
            outputs.append(rows.mask())
        return tuple(map(restore, outputs)) if len(outputs) > 1 else restore(outputs[0])

    def pretokenize(self, texts: Any, allowed: Allowed) -> Nested:
        strings, restore = batches.flatten(as_strings(texts))
        splits, pieces, added = self.engine.pieces(strings, self._allowed_mask(allowed))
        shown = tf.where(added < 0, pieces, arrays.take(self._placeholders, added + 1))
        return restore(tf.RaggedTensor.from_row_splits(shown, tf.cast(splits, tf.int64)))

    def pieces_with_ids(
        self, text: str | bytes, allowed: Allowed
    ) -> list[tuple[bytes, str | None, list[int]]]:
        """Each piece of one text, its placeholder if it has one, and its ids."""
        arguments = as_strings([text]), self._allowed_mask(allowed)
        _, pieces, added = (tensor.numpy() for tensor in self.engine.pieces(*arguments))
        splits, ids = self.engine.encode_by_piece(*arguments)
        placeholders = [self.tables.placeholders[index] if index >= 0 else None for index in added]
        rows = tf.RaggedTensor.from_row_splits(ids, splits).to_list()
        return list(zip(pieces, placeholders, rows, strict=True))

    def detokenize(self, ids: Any, skip_special_tokens: bool, mask: Any, errors: str) -> Nested:
        rows, wanted, restore = masked_rows(ids, mask)
        with tf.device("/CPU:0"):
            return restore(self._decode(rows, wanted, skip_special_tokens, errors))

    def _as_dtype(self, ids: Nested, dtype: str) -> Nested:
        if dtype == "string":
            return tf.gather(self._spellings, ids)
        return ids if dtype == "int32" else tf.cast(ids, dtype)

    def _make_allowed_mask(self, allowed: Allowed) -> tf.Tensor:
        return arrays.constant(self.tables.allowed_mask(allowed), tf.bool)

    @cached_property
    def _decode(self) -> Decoder:
        return Decoder(self.tables)

    @cached_property
    def _spellings(self) -> tf.Tensor:
        return arrays.constant(self._spec.tokens, tf.string)

    @cached_property
    def _placeholders(self) -> tf.Tensor:
        return arrays.constant(["", *self.tables.placeholders], tf.string)
