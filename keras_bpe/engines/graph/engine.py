"""The way of a batch of strings through the graph engine."""

import tensorflow as tf

from keras_bpe.engines.graph import arrays
from keras_bpe.engines.graph.normalize import normalize
from keras_bpe.engines.graph.offsets import token_offsets
from keras_bpe.engines.graph.pieces import Encoded, PieceEncoder
from keras_bpe.engines.graph.placeholders import TokenFinder
from keras_bpe.engines.graph.split import pre_tokenize
from keras_bpe.engines.graph.text import Text
from keras_bpe.spec.tables import Tables


class GraphEngine:
    """Each function takes a vector of strings and a mask of the added tokens that may match.

    It returns the row splits, then vectors with one value for each token or piece.

    Attributes:
        encode: Gives the ids.
        encode_with_offsets: Gives the ids, byte starts and byte ends.
        pieces: Gives the pieces, and for each the index of its added token or -1.
        encode_by_piece: Gives the ids with one row for each piece of `pieces`.
        resources: The hash tables, which an export must track.
    """

    def __init__(self, tables: Tables) -> None:
        self._spec = tables.spec
        with tf.init_scope(), tf.device("/CPU:0"):
            tries = {normalized: tables.trie(normalized) for normalized in (False, True)}
            self._finders = {
                normalized: TokenFinder(trie, self._spec.added_tokens)
                for normalized, trie in tries.items()
                if trie.texts
            }
            self._encode_pieces = PieceEncoder(tables)
        self.resources = self._encode_pieces.tables + [f.table for f in self._finders.values()]
        self.encode = arrays.function(self._encode, tf.string, tf.bool)
        self.encode_with_offsets = arrays.function(self._encode_with_offsets, tf.string, tf.bool)
        self.encode_by_piece = arrays.function(self._encode_by_piece, tf.string, tf.bool)
        self.pieces = arrays.function(self._pieces, tf.string, tf.bool)

    def _split(self, text: Text, allowed: tf.Tensor) -> Text:
        if False in self._finders:
            text = self._finders[False](text, allowed)
        for normalizer in self._spec.normalizers:
            text = normalize(text, normalizer)
        if True in self._finders:
            text = self._finders[True](text, allowed)
        for pre_tokenizer in self._spec.pre_tokenizers:
            text = pre_tokenize(text, pre_tokenizer)
        return text

    def _pieces(self, strings: tf.Tensor, allowed: tf.Tensor) -> tuple[tf.Tensor, ...]:
        text = self._split(Text.from_strings(strings), allowed)
        row_splits = arrays.count_below(text.starts, text.rows)
        return row_splits, text.slices(text.starts, text.ends), text.added_tokens

    def _encode(self, strings: tf.Tensor, allowed: tf.Tensor) -> tuple[tf.Tensor, ...]:
        encoded = self._encode_pieces(self._split(Text.from_strings(strings), allowed))
        return _row_splits(encoded, encoded.text.rows), encoded.ids.values

    def _encode_by_piece(self, strings: tf.Tensor, allowed: tf.Tensor) -> tuple[tf.Tensor, ...]:
        text = self._split(Text.from_strings(strings), allowed)
        encoded = self._encode_pieces(text)
        return _row_splits(encoded, arrays.append(text.starts, text.size)), encoded.ids.values

    def _encode_with_offsets(self, strings: tf.Tensor, allowed: tf.Tensor) -> tuple[tf.Tensor, ...]:
        original = Text.from_strings(strings)
        encoded = self._encode_pieces(self._split(original, allowed))
        row_splits = _row_splits(encoded, encoded.text.rows)
        offsets = token_offsets(original, encoded, row_splits, self._spec.trim_offsets)
        return row_splits, encoded.ids.values, *offsets


def _row_splits(encoded: Encoded, byte_splits: tf.Tensor) -> tf.Tensor:
    first_pieces = arrays.count_below(encoded.text.starts, byte_splits)
    return arrays.take(encoded.ids.row_splits, first_pieces)
