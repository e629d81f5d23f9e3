"""The way of a batch of strings through the graph engine."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, get_args

import numpy as np
import tensorflow as tf

from keras_bpe.engines.graph import budget
from keras_bpe.engines.graph.decode import Decoder
from keras_bpe.engines.graph.excerpts import Excerpts
from keras_bpe.engines.graph.pieces import Encoded, PieceEncoder
from keras_bpe.engines.graph.placeholders import TokenFinder
from keras_bpe.engines.graph.resources import Function
from keras_bpe.engines.graph.rewrite import rewrite
from keras_bpe.engines.graph.spans import token_spans
from keras_bpe.engines.graph.split import split
from keras_bpe.engines.graph.symbols import Symbols
from keras_bpe.engines.graph.text import Text
from keras_bpe.engines.graph.token_starts import TokenStarts
from keras_bpe.engines.interface import SpanUnit, TracedEngine
from keras_bpe.spec import steps
from keras_bpe.spec.layout import Need
from keras_bpe.spec.lazy import computed_once
from keras_bpe.spec.stages import FindTokens, stages_of
from keras_bpe.spec.tables import Tables
from keras_bpe.tensors import arrays

Encode = Callable[[tf.Tensor, np.ndarray], Sequence[tf.Tensor]]


class GraphEngine(TracedEngine):
    """Runs on stock ops.

    Attributes:
        pieces: As `encode`, but gives the pieces, and for each its added token's index or -1.
        encode_by_piece: Gives the ids with one row for each piece of `pieces`.
        hash_tables: The resources that an export must track.
    """

    def __init__(self, tables: Tables) -> None:
        self._tables, self._spec = tables, tables.spec
        self._stages, self._excerpts = stages_of(self._spec), Excerpts(tables)
        with tf.init_scope(), tf.device("/CPU:0"):
            self._finders = {
                stage: TokenFinder(tables, stage.normalized)
                for stage in self._stages
                if isinstance(stage, FindTokens)
            }
            self._symbols = Symbols(tables)
            self._encode_pieces = PieceEncoder(tables, self._symbols)
            self._token_starts = TokenStarts(tables, self._symbols)
        self.hash_tables = [
            *self._encode_pieces.hash_tables,
            *(finder.hash_table for finder in self._finders.values()),
        ]
        self._encode_by_unit = {None: _traced(self._encode)} | {
            unit: _traced(partial(self._encode_with_spans, unit)) for unit in get_args(SpanUnit)
        }
        self._traced_stages = Function(self._apply_stages, tf.bool, *Text.DTYPES)
        self._traced_tokens = Function(self._marked_tokens, *Text.DTYPES)
        self.encode_by_piece = _traced(self._encode_by_piece)
        self.pieces = _traced(self._pieces)

    def encode(
        self,
        strings: tf.Tensor,
        allowed: np.ndarray,
        spans: SpanUnit | None = None,
        need: Need | None = None,
    ) -> Sequence[tf.Tensor]:
        if need and self._excerpts.can_serve(need):
            return self._excerpts.encode(strings, need, partial(self.encode, allowed=allowed))
        return self._encode_by_unit[spans](strings, allowed)

    def decode(
        self, ids: tf.RaggedTensor, wanted: tf.Tensor, skips_special: bool, errors: str
    ) -> tf.Tensor:
        tokens, rows = self.decoder.select(ids, wanted, skips_special, errors)
        texts, _ = self.decoder.spell(tokens, rows, tf.zeros([ids.nrows()], tf.bool), errors)
        texts = self.decoder.without_trailing(texts)
        return arrays.valid_utf8(texts) if errors == "replace" else texts

    truncate = budget.truncate

    @computed_once
    def decoder(self) -> Decoder:
        return Decoder(self._tables)

    def encode_text(
        self,
        original: Text,
        text: Text,
        allowed: tf.Tensor,
        trim: str = "no",
        unit: SpanUnit = "bytes",
    ) -> tuple[tf.Tensor, ...]:
        """As `encode` with spans, for a `text` that the caller has prepared from `original`."""
        text = self._encode_pieces.in_words(self._run_stages(text, allowed))
        splits, ids, marked_ids = self._tokens(text)
        pieces, row_splits = arrays.row_numbers(splits), arrays.take(splits, text.row_splits)
        starts = self._token_starts(text, marked_ids, splits, pieces)
        spans = token_spans(original, text, row_splits, pieces, starts, trim, unit)
        return row_splits, ids, *spans

    def _tokens(self, text: Text) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The splits by piece, the ids, and the same ids with the marks that spans need."""
        splits, marked_ids = self._traced_tokens(*text.vectors)
        return splits, self._symbols.unmarked(marked_ids), marked_ids

    def _marked_tokens(self, *vectors: tf.Tensor) -> Encoded:
        """All ways in share one trace of this, which is the other half of the graph."""
        return self._encode_pieces(Text.from_vectors(vectors))

    def _run_stages(self, text: Text, allowed: tf.Tensor) -> Text:
        """All ways in share one trace of the stages, which are half of the graph."""
        vectors, history = self._traced_stages(allowed, *text.vectors)
        return Text.from_vectors(vectors, text.history + history)

    def _apply_stages(self, allowed: tf.Tensor, *vectors: tf.Tensor) -> tuple[Any, ...]:
        text = Text.from_vectors(vectors)
        for stage in self._stages:
            match stage:
                case FindTokens():
                    text = self._finders[stage](text, allowed)
                case steps.Split():
                    text = split(text, stage)
                case _:
                    text = rewrite(text, stage)
        return text.vectors, text.history

    def _pieces(self, strings: tf.Tensor, allowed: tf.Tensor) -> tuple[tf.Tensor, ...]:
        text = self._run_stages(Text.from_strings(strings), allowed)
        return text.row_splits, text.slices(text.starts, text.ends), text.added_tokens

    def _encode(self, strings: tf.Tensor, allowed: tf.Tensor) -> tuple[tf.Tensor, ...]:
        text = self._encode_pieces.in_words(self._run_stages(Text.from_strings(strings), allowed))
        splits, ids, _ = self._tokens(text)
        return arrays.take(splits, text.row_splits), ids

    def _encode_by_piece(self, strings: tf.Tensor, allowed: tf.Tensor) -> tuple[tf.Tensor, ...]:
        splits, ids, _ = self._tokens(self._run_stages(Text.from_strings(strings), allowed))
        return splits, ids

    def _encode_with_spans(
        self, unit: SpanUnit, strings: tf.Tensor, allowed: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        text = Text.from_strings(strings)
        return self.encode_text(text, text, allowed, self._spec.trim_offsets, unit)


def _traced(body: Callable[[tf.Tensor, tf.Tensor], Sequence[tf.Tensor]]) -> Encode:
    function = Function(body, tf.string, tf.bool)
    return lambda strings, allowed: function(strings, _shared_mask(allowed.tobytes()))


@lru_cache(maxsize=64)
def _shared_mask(booleans: bytes) -> tf.Tensor:
    return arrays.constant(np.frombuffer(booleans, bool))
