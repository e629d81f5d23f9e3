"""Counts the distinct pieces of documents, as the engines cut them."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from keras_bpe.documents.batches import batches
from keras_bpe.engines.choice import Engines
from keras_bpe.spec.description import Spec


class PieceCounter:
    """`PieceCounter(spec)(documents)` gives a `Counter` of pieces. Such counts simply add up.

    It can be pickled. Text that spells a control token counts as text. Other added tokens are left
    out, since they never reach the merges.
    """

    def __init__(self, spec: Spec) -> None:
        self._engines = Engines(spec)
        self._allowed = self._engines.tables.allowed_mask(())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._engines.tables.spec,)

    def __call__(self, documents: Iterable[bytes]) -> Counter[bytes]:
        return self._engines.direct().count_pieces(batches(documents), self._allowed)
