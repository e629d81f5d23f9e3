"""The way of a batch of strings through the graph engine."""

import tensorflow as tf

from keras_bpe.engines.graph import arrays
from keras_bpe.engines.graph.normalize import normalize
from keras_bpe.engines.graph.offsets import token_offsets
from keras_bpe.engines.graph.pieces import PieceEncoder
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
        hash_tables: The resources that an export must track.
    """

    def __init__(self, tables: Tables) -> None:
        self._spec = tables.spec
        with tf.init_scope(), tf.device("/CPU:0"):
            self._find_raw = _finder(tables, normalized=False)
            self._find_normalized = _finder(tables, normalized=True)
            self._encode_pieces = PieceEncoder(tables)
        finders = filter(None, (self._find_raw, self._find_normalized))
        self.hash_tables = [*self._encode_pieces.hash_tables, *(f.hash_table for f in finders)]
        self.encode = arrays.function(self._encode, tf.string, tf.bool)
        self.encode_with_offsets = arrays.function(self._encode_with_offsets, tf.string, tf.bool)
        self.encode_by_piece = arrays.function(self._encode_by_piece, tf.string, tf.bool)
        self.pieces = arrays.function(self._pieces, tf.string, tf.bool)

    def encode_text(
        self, original: Text, text: Text, allowed: tf.Tensor, trim_offsets: str = "no"
    ) -> tuple[tf.Tensor, ...]:
        """As `encode_with_offsets`, for a `text` that the caller has prepared from `original`."""
        text = self._split(text, allowed)
        splits, (ids, within) = self._encode_pieces(text, with_offsets=True)
        offsets = token_offsets(original, text, splits, within, trim_offsets)
        return arrays.take(splits, text.row_splits), ids, *offsets

    def _split(self, text: Text, allowed: tf.Tensor) -> Text:
        if self._find_raw:
            text = self._find_raw(text, allowed)
        for normalizer in self._spec.normalizers:
            text = normalize(text, normalizer)
        if self._find_normalized:
            text = self._find_normalized(text, allowed)
        for pre_tokenizer in self._spec.pre_tokenizers:
            text = pre_tokenize(text, pre_tokenizer)
        return text

    def _pieces(self, strings: tf.Tensor, allowed: tf.Tensor) -> tuple[tf.Tensor, ...]:
        text = self._split(Text.from_strings(strings), allowed)
        return text.row_splits, text.slices(text.starts, text.ends), text.added_tokens

    def _encode(self, strings: tf.Tensor, allowed: tf.Tensor) -> tuple[tf.Tensor, ...]:
        text = self._split(Text.from_strings(strings), allowed)
        splits, (ids,) = self._encode_pieces(text)
        return arrays.take(splits, text.row_splits), ids

    def _encode_by_piece(self, strings: tf.Tensor, allowed: tf.Tensor) -> tuple[tf.Tensor, ...]:
        splits, (ids,) = self._encode_pieces(self._split(Text.from_strings(strings), allowed))
        return splits, ids

    def _encode_with_offsets(self, strings: tf.Tensor, allowed: tf.Tensor) -> tuple[tf.Tensor, ...]:
        text = Text.from_strings(strings)
        return self.encode_text(text, text, allowed, self._spec.trim_offsets)


def _finder(tables: Tables, normalized: bool) -> TokenFinder | None:
    trie = tables.trie(normalized)
    return TokenFinder(trie, tables.spec.added_tokens) if trie.texts else None
