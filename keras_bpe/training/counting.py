"""Counts the distinct pieces of documents, as the engines cut them."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from keras_bpe.documents.batches import batches
from keras_bpe.engines.choice import Engines
from keras_bpe.spec.description import Spec
from keras_bpe.training.characters import cut_into_words


class PieceCounter:
    """`PieceCounter(spec)(documents)` gives a `Counter` of pieces. Such counts simply add up.

    It can be pickled. Text that spells a control token counts as text. Other added tokens are left
    out, since they never reach the merges.
    """

    def __init__(self, spec: Spec) -> None:
        self._spec, self._engines = spec, Engines(cut_into_words(spec))
        self._allowed = self._engines.tables.allowed_mask(())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._spec,)

    def __call__(self, documents: Iterable[bytes]) -> Counter[bytes]:
        return self._engines.direct().count_pieces(batches(documents), self._allowed)


def checked_counts(counts: Counter[Any]) -> Counter[bytes]:
    """For pieces that a caller has counted."""
    for piece, times in counts.items():
        if not (isinstance(piece, bytes) and piece and isinstance(times, int) and times > 0):
            raise ValueError(
                "A Counter of pieces maps non-empty bytes to positive integers. "
                f"It holds {piece!r:.60}: {times!r:.60}."
            )
    return counts
