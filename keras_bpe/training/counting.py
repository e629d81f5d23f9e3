"""Counts the distinct pieces of documents, as the engines cut them."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_bpe.documents.batches import batches
from keras_bpe.engines.native.engine import NativeEngine
from keras_bpe.spec.description import Spec
from keras_bpe.spec.markers import exposed_markers
from keras_bpe.spec.tables import Tables

if TYPE_CHECKING:
    from keras_bpe.engines.graph.engine import GraphEngine


class PieceCounter:
    """`PieceCounter(spec)(documents)` gives a `Counter` of pieces. Such counts simply add up.

    It can be pickled, and runs on the native engine where it can. Text that spells a control token
    counts as text. Other added tokens are left out, since they never reach the merges.
    """

    def __init__(self, spec: Spec) -> None:
        self._tables = Tables(spec)
        markers = exposed_markers(spec)
        self._allowed = np.array(
            [not (token.special or token.content in markers) for token in spec.added_tokens], bool
        )
        self._native = NativeEngine.if_possible(self._tables)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._tables.spec,)

    def __call__(self, documents: Iterable[bytes]) -> Counter[bytes]:
        if self._native:
            return self._native.count(batches(documents), self._allowed)

        import tensorflow as tf

        counts: Counter[bytes] = Counter()
        for batch in batches(documents):
            _, pieces, added = self._graph.pieces(tf.constant(batch), self._allowed)
            distinct, _, times = tf.unique_with_counts(pieces[added < 0])
            counts.update(dict(zip(distinct.numpy(), times.numpy().tolist(), strict=True)))
        return counts

    @cached_property
    def _graph(self) -> "GraphEngine":
        from keras_bpe.engines.graph.engine import GraphEngine

        return GraphEngine(self._tables)
