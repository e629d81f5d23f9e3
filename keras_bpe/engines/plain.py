"""The plain encoder as an engine, for where no other one can run."""

from itertools import chain, compress

import numpy as np

from keras_bpe.documents.text import as_bytes
from keras_bpe.engines.interface import Engine, Piece, SpanUnit, Texts, Tokens
from keras_bpe.spec.description import AddedToken
from keras_bpe.spec.layout import Need
from keras_bpe.spec.lazy import computed_once
from keras_bpe.spec.plain import PlainEncoder
from keras_bpe.spec.ragged import row_splits_of


class PlainEngine(Engine):
    name = "plain"

    def encode(
        self,
        texts: Texts,
        allowed: np.ndarray,
        spans: SpanUnit | None = None,
        threads: int | None = None,
        need: Need | None = None,
    ) -> Tokens:
        if spans:
            raise ImportError(
                "Spans and truncate need the native engine or TensorFlow. Install either."
            )
        rows = [[id for piece in row for id in piece.ids] for row in self.pieces(texts, allowed)]
        ids = np.fromiter(chain.from_iterable(rows), np.int32)
        return Tokens(ids, row_splits_of(list(map(len, rows))))

    def pieces(self, texts: Texts, allowed: np.ndarray) -> list[list[Piece]]:
        contents = {token.content for token in compress(self._tables.spec.added_tokens, allowed)}
        return [
            list(map(self._merged, self._encoder.pieces(as_bytes(text, row), contents)))
            for row, text in enumerate(texts)
        ]

    def _merged(self, piece: str | AddedToken) -> Piece:
        if isinstance(piece, AddedToken):
            return Piece(piece.content.encode(), True, [self._tables.spec.ids[piece.content]])
        return Piece(piece.encode("utf-8", "surrogateescape"), False, self._encoder.merge(piece))

    @computed_once
    def _encoder(self) -> PlainEncoder:
        return PlainEncoder(self._tables.spec)
