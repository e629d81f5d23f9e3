"""Counts the distinct pieces of documents, as the graph engine cuts them."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_bpe.documents.batches import batches
from keras_bpe.spec.description import Spec
from keras_bpe.spec.tables import Tables

if TYPE_CHECKING:
    from keras_bpe.engines.graph.engine import GraphEngine


class PieceCounter:
    """`PieceCounter(spec)(documents)` gives a `Counter` of pieces. Such counts simply add up.

    It can be pickled, and traces its graph at the first call. Text that spells a special token
    counts as text. Other added tokens are left out, since they never reach the merges.
    """

    def __init__(self, spec: Spec) -> None:
        self._spec = spec

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._spec,)

    def __call__(self, documents: Iterable[bytes]) -> Counter[bytes]:
        import tensorflow as tf

        allowed = np.array([not token.special for token in self._spec.added_tokens], bool)
        counts: Counter[bytes] = Counter()
        for batch in batches(documents):
            _, pieces, added = self._engine.pieces(tf.constant(batch), allowed)
            distinct, _, times = tf.unique_with_counts(pieces[added < 0])
            counts.update(dict(zip(distinct.numpy(), times.numpy().tolist(), strict=True)))
        return counts

    @cached_property
    def _engine(self) -> "GraphEngine":
        from keras_bpe.engines.graph.engine import GraphEngine

        return GraphEngine(Tables(self._spec))
