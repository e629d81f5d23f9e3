"""The graph engine for callers in Python, who have lists and want NumPy arrays."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import tensorflow as tf

from keras_bpe.documents.batches import batches
from keras_bpe.documents.text import as_bytes
from keras_bpe.engines.graph.engine import GraphEngine
from keras_bpe.engines.interface import Engine, Piece, SpanUnit, Texts, Tokens
from keras_bpe.spec.layout import Need
from keras_bpe.spec.ragged import Ragged, row_splits_of
from keras_bpe.spec.tables import Tables


class GraphOnHost(Engine):
    name = "graph"

    def __init__(self, tables: Tables, graph: GraphEngine) -> None:
        super().__init__(tables)
        self._graph_engine, self._process = graph, os.getpid()

    @property
    def _graph(self) -> GraphEngine:
        if os.getpid() != self._process:
            raise RuntimeError(
                "TensorFlow would hang in a forked process. Start workers with 'spawn', or use "
                "the native engine."
            )
        return self._graph_engine

    def encode(
        self,
        texts: Texts,
        allowed: np.ndarray,
        spans: SpanUnit | None = None,
        threads: int | None = None,
        need: Need | None = None,
    ) -> Tokens:
        with tf.init_scope():
            results = [self._graph.encode(strings, allowed, spans) for strings in _tensors(texts)]
        all_splits, *columns = zip(*results, strict=True)
        ids, *starts_and_ends = map(np.concatenate, columns)
        lengths = np.concatenate([np.diff(splits) for splits in all_splits])
        return Tokens(ids, row_splits_of(lengths), *starts_and_ends)

    def pieces(self, texts: Texts, allowed: np.ndarray) -> list[list[Piece]]:
        rows = []
        with tf.init_scope():
            for strings in _tensors(texts):
                splits, pieces, added = (x.numpy() for x in self._graph.pieces(strings, allowed))
                id_splits, ids = (x.numpy() for x in self._graph.encode_by_piece(strings, allowed))
                ids_by_piece = Ragged(ids, id_splits).to_list()
                merged = list(map(Piece, pieces, (added >= 0).tolist(), ids_by_piece))
                rows += [merged[start:end] for start, end in pairwise(splits)]
        return rows

    def count_pieces(self, batches: Iterable[Texts], allowed: np.ndarray) -> Counter[bytes]:
        counts: Counter[bytes] = Counter()
        for strings in (strings for batch in batches for strings in _tensors(batch)):
            _, pieces, added = self._graph.pieces(strings, allowed)
            distinct, _, times = tf.unique_with_counts(pieces[added < 0])
            counts.update(dict(zip(distinct.numpy(), times.numpy().tolist(), strict=True)))
        return counts


def _tensors(texts: Texts) -> Iterator[tf.Tensor]:
    """At least one batch, each of a size that the engine is quick at."""
    encoded = (as_bytes(text, row) for row, text in enumerate(texts))
    return (tf.constant(batch, tf.string) for batch in list(batches(encoded)) or [[]])
