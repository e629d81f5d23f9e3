"""The two ways to call an engine: directly from Python, and traced by TensorFlow.

`allowed` has one boolean for each added token: whether it may match. A `need` comes only without
spans, and an engine is free to ignore it.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np

from keras_bpe.spec.layout import Need
from keras_bpe.spec.streaming import Stream, StreamRules
from keras_bpe.spec.tables import Tables

if TYPE_CHECKING:
    import tensorflow as tf

Texts = Sequence[str | bytes]
SpanUnit = Literal["bytes", "characters"]


class Tokens(NamedTuple):
    """The tokens of some texts, one text after the other, as in `Ragged`."""

    ids: np.ndarray
    row_splits: np.ndarray
    starts: np.ndarray | None = None
    ends: np.ndarray | None = None


class Piece(NamedTuple):
    """An added token, or a stretch of normalized text that is merged by itself."""

    text: bytes
    is_added: bool
    ids: list[int]


@dataclass(frozen=True)
class SingleCalls:
    """Functions of one text, with all else bound: for one line, arguments are much of the cost.

    Attributes:
        ids: Gives `None` if one of them is refused.
        spans: Gives the tokens' starts and ends in characters. It may give `None` for a long text.
    """

    ids: Callable[[str | bytes], list[int] | None]
    count: Callable[[str | bytes], int]
    spans: Callable[[str | bytes], tuple[list[int], list[int]] | None] = lambda _: None


class Engine(ABC):
    """A direct engine. It needs only `encode` and `pieces`. It may be quicker at the rest."""

    name: ClassVar[str]

    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    @abstractmethod
    def encode(
        self,
        texts: Texts,
        allowed: np.ndarray,
        spans: SpanUnit | None = None,
        threads: int | None = None,
        need: Need | None = None,
    ) -> Tokens: ...

    @abstractmethod
    def pieces(self, texts: Texts, allowed: np.ndarray) -> list[list[Piece]]: ...

    def single_calls(
        self, allowed: np.ndarray, need: Need | None, refused: list[int]
    ) -> SingleCalls:
        """`refused` is ascending ids."""

        def ids(text: str | bytes) -> list[int] | None:
            row = self.encode([text], allowed, need=need).ids
            return None if np.isin(row, refused).any() else row.tolist()

        return SingleCalls(ids, lambda text: len(self.encode([text], allowed).ids))

    def count_pieces(self, batches: Iterable[Texts], allowed: np.ndarray) -> Counter[bytes]:
        """Added tokens are left out."""
        rows = (row for batch in batches for row in self.pieces(batch, allowed))
        return Counter(piece.text for row in rows for piece in row if not piece.is_added)

    def decode(self, ids: list[int] | np.ndarray, skips_special: bool, replaces: bool) -> Any:
        """Gives `str` if it `replaces` errors. Otherwise it gives `bytes`, or rejects an id."""
        errors = "replace" if replaces else "keep"
        stream = Stream(StreamRules.of(self._tables.spec, skips_special, errors))
        return stream.push(ids) + stream.finish()


class TracedEngine(ABC):
    """Adds ops to the graph that is being traced."""

    @abstractmethod
    def encode(
        self,
        strings: "tf.Tensor",
        allowed: np.ndarray,
        spans: SpanUnit | None = None,
        need: Need | None = None,
    ) -> "Sequence[tf.Tensor]":
        """From a vector of strings to row splits and ids, and with `spans`, starts and ends."""

    @abstractmethod
    def decode(
        self, ids: "tf.RaggedTensor", wanted: "tf.Tensor", skips_special: bool, errors: str
    ) -> "tf.Tensor":
        """A string for each row, of those of its ids that are `wanted`."""
